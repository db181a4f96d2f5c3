// Parses the rows and labels of a delimited table whose layout is known.
#pragma once

#include <dnmf/io/matrix_file.hpp>
#include <dnmf/io/pipeline.hpp>
#include <dnmf/io/text/table_survey.hpp>

namespace dnmf::detail {

class Table {
 public:
  /// Is given a thread's number, a record and its offset.
  using RecordVisitor = FunctionRef<void(int, std::string_view, Index)>;
  /// Is given a thread's number, and the rows that it has just visited.
  using SectionVisitor = FunctionRef<void(int, Range)>;

  Table(Text source, TableLayout layout, std::vector<TableSection> sections)
      : text_(std::move(source)), layout_(std::move(layout)), sections_(std::move(sections)) {}

  const TableLayout& layout() const { return layout_; }
  Shape shape() const { return {sections_.back().first_row, layout_.columns()}; }

  /// Visits some rows on `default_threads()` threads. After each section its thread calls `finish`
  /// beside the others, and then `deliver` in the order of the file.
  void scan(Range rows, RecordVisitor visit, SectionVisitor finish, SectionVisitor deliver) const {
    struct alignas(64) Piece {
      Index section = 0;
      std::string records;
    };
    std::vector<Piece> pieces(default_threads());
    Range left = sections_of(rows);
    const auto rows_for = [&](int thread) { return rows_of(pieces[thread].section).overlap(rows); };
    const auto fetch = [&](int thread) {
      if (left.empty()) return false;
      read_section(pieces[thread].section = left.begin++, pieces[thread].records);
      return true;
    };
    const auto work = [&](int thread) {
      for_each_row(pieces[thread].section, pieces[thread].records, rows,
                   [&](std::string_view record, Index offset) { visit(thread, record, offset); });
      finish(thread, rows_for(thread));
    };
    text_.with_line_numbers([&] {
      run_pipeline(std::ssize(pieces), fetch, work,
                   [&](int thread) { deliver(thread, rows_for(thread)); });
    });
  }

  /// Appends the values in some cells of a record. The rest of the row is left for the processes
  /// that own it to check.
  void parse_row(std::string_view record, Index offset, Range wanted,
                 std::vector<double>& values) const {
    CellReader cells{record, layout_.delimiter};
    for (Index at = 0; at < wanted.begin; ++at) cells.next();
    const bool has_points = layout_.spelling.decimal == '.';
    auto other = std::ranges::lower_bound(layout_.other_cells, wanted.begin);
    for (Index at = wanted.begin; at < wanted.end; ++at) {
      const Index end = other == layout_.other_cells.end() ? wanted.end : *other++;
      for (const Index stop = std::min(end, wanted.end); at < stop; ++at) {
        if (cells.done()) throw wrong_length(record, offset, layout_);
        double value = 0;
        if (!has_points || !cells.next_number(value)) value = parse_cell(cells.next(), offset, at);
        values.push_back(value);
      }
      if (at == wanted.end) break;
      if (cells.done()) throw wrong_length(record, offset, layout_);
      cells.next();
    }
    while (wanted.end == layout_.width && !cells.done()) {
      const Cell extra = cells.next();
      if (extra.content.starts_with('#') && !extra.quoted) break;
      if (!extra.content.empty()) throw wrong_length(record, offset, layout_);
    }
  }

  /// The cells that hold some columns. Those of the last column run to the end of the row.
  Range cells_of(Range cols) const {
    return {layout_.cell_of(cols.begin), layout_.cell_of(cols.end)};
  }

  /// The labels of some rows, or what else `of` takes from each.
  std::vector<std::string> row_labels(Range rows, std::string (TableLayout::*of)(std::string_view)
                                                      const = &TableLayout::label_of) {
    std::vector<std::string> labels;
    const Range sections = sections_of(rows);
    for (Index section = sections.begin; section < sections.end; ++section) {
      if (section != labelled_section_) read_section(section, labelled_records_);
      labelled_section_ = section;
      for_each_row(section, labelled_records_, rows, [&](std::string_view record, Index) {
        labels.push_back((layout_.*of)(record));
      });
    }
    return labels;
  }

  std::vector<std::string> column_labels(Range cols) {
    if (!names_) {
      TextWindow window{text_, *layout_.header_offset};
      const auto find_end = [&](std::string_view held) {
        return layout_.record_end(held, text_.newline);
      };
      header_ = window.take_until(find_end).value_or("");
    }
    const Range cells = cells_of(cols);
    if (!names_ || cells.begin < next_name_) {
      names_.emplace(header_, layout_.delimiter);
      next_name_ = layout_.header_shift;
    }
    std::vector<std::string> labels;
    for (; next_name_ < cells.end; ++next_name_) {
      const Cell name = names_->next();
      if (next_name_ >= cells.begin && layout_.is_value(next_name_)) labels.push_back(name.label());
    }
    return labels;
  }

 private:
  Range sections_of(Range rows) const {
    if (rows.empty()) return {};
    const auto after = [&](Index row) {
      return std::ranges::upper_bound(sections_, row, {}, &TableSection::first_row) -
             sections_.begin();
    };
    return {after(rows.begin) - 1, after(rows.end - 1)};
  }
  Range rows_of(Index section) const {
    return {sections_[section].first_row, sections_[section + 1].first_row};
  }
  void read_section(Index section, std::string& records) const {
    records.resize(sections_[section + 1].offset - sections_[section].offset);
    text_.bytes->read(sections_[section].offset, records.data(), std::ssize(records));
  }

  /// Calls visit(record, offset) on those of a section's rows that are wanted.
  void for_each_row(Index section, std::string_view records, Range wanted,
                    FunctionRef<void(std::string_view, Index)> visit) const {
    wanted = wanted.overlap(rows_of(section));
    std::size_t at = 0;
    for (Index row = rows_of(section).begin; row < wanted.end;) {
      if (at >= records.size()) refuse(text_.bytes->name(), " changed while it was being read");
      const auto record = records.substr(at, layout_.record_end(records.substr(at), text_.newline));
      if (layout_.kind_of(record) == LineKind::row && row++ >= wanted.begin) {
        visit(record, sections_[section].offset + at);
      }
      at += record.size() + 1;
    }
  }

  double parse_cell(Cell cell, Index offset, Index at) const {
    if (const auto value = layout_.spelling.parse(cell.content)) return *value;
    if (is_missing(cell.content)) return std::numeric_limits<double>::quiet_NaN();
    std::string advice;
    if (parse_either_way(cell.content)) {
      advice = " as this table spells them: see " + option("decimal");
    } else if (layout_.header_offset) {
      advice = text(": if its column is not data, give ", option("drop_columns"));
    } else if (offset == layout_.data_offset) {
      advice = text(": see ", option("header"), " and ", option("label_columns"));
    } else if (at == layout_.cell_of(0)) {
      advice = ": if it is a label, give " + option("label_columns");
    }
    throw TextFault(
        offset, text(", column ", at + 1, ": ", excerpt(cell.content), " is not a number", advice));
  }

  Text text_;
  TableLayout layout_;
  std::vector<TableSection> sections_;  ///< and one more for the end

  // Where labels were last read, since the next are likely to follow them.
  Index labelled_section_ = -1;
  std::string labelled_records_;
  std::string header_;
  std::optional<CellReader> names_;
  Index next_name_ = 0;
};

}  // namespace dnmf::detail
