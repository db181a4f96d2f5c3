// Goes through a table once, to find its layout, count its rows and account for all other lines.
#pragma once

#include <dnmf/io/text/summaries.hpp>
#include <dnmf/io/text/triplet_signs.hpp>

namespace dnmf::detail {

/// A run of whole records, which can be parsed apart from the others.
struct TableSection {
  Index offset = 0;
  Index first_row = 0;
};

inline TextFault wrong_length(std::string_view record, Index offset, const TableLayout& layout) {
  const Index count = count_cells(record, layout.delimiter);
  return {offset, text(", column ", std::min(count, layout.width) + 1, ": the row has ", count,
                       " cell(s) where the table has ", layout.width)};
}

class TableSurvey {
 public:
  TableSurvey(const Text& source, const ReadOptions& options) : text_(source), options_(options) {
    find_layout();
    find_sections();
    settle_columns();
    no_data_rows = row_judge_.no_data(text_, sections.back().first_row);
    describe_columns();
    describe_lines();
  }

  TableLayout layout;
  std::vector<TableSection> sections;         ///< and one more for the end
  std::set<std::string> dropped_rows;         ///< those of the options that were met
  std::map<Index, std::string> no_data_rows;  ///< which the table shows to be none, with labels
  bool is_of_features = false;                ///< whether the table says that its rows are features
  std::vector<std::string> notes;
  std::vector<std::string> warnings;

 private:
  using Reason = LeftOutColumn::Reason;

  /// Lines of one kind.
  struct Lines {
    Index count = 0;
    Index first_offset = 0;

    void add(Index offset) { first_offset = count++ == 0 ? offset : first_offset; }
  };

  /// Lines of prose that no row has followed yet.
  struct Footer {
    TableSection start;
    std::optional<TextFault> fault{};  ///< what is wrong with them, if they are rows after all
  };

  bool is_edge_list() const { return options_.triplets && layout.width == 2; }

  void find_layout() {
    TableSample sample{text_, options_};
    const HeaderFinder finder{text_, options_, sample};
    const Margins& margins = finder.margins();
    layout = sample.layout;
    notes = margins.notes;
    if (!options_.triplets && !options_.label_columns &&
        looks_like_triplets(margins, ColumnSorter::first_named_cell(margins, layout),
                            layout.width)) {
      refuse(text_.bytes->name(), " may be a list of row ID, column ID and value, or a table of ",
             layout.width, " columns: give ", option("triplets"), " if it is a list, or ",
             option("label_columns", margins.label_columns), " if not");
    }
    if (!options_.triplets && !options_.label_columns) check_for_edges(margins);
    const ColumnSorter sorter{text_, options_, margins, layout};
    watched_ = sorter.to_watch;
    is_of_features = sorter.is_of_features() && !options_.triplets;
    layout.spelling = options_.decimal != 0 ? Spelling{options_.decimal, true}
                                            : find_spelling(margins.rows, layout);
    if (margins.header != nullptr && !options_.triplets) {
      leave_out_summary_columns(margins, options_, layout);
    }
    layout.first_other_cells = layout.other_cells;
    layout.keeps_empty_rows = options_.missing && layout.label_cells.empty();
    if (!layout.label_cells.empty() && !options_.triplets) {
      layout.dropped_rows.insert(options_.drop_rows.begin(), options_.drop_rows.end());
    }
  }

  void check_for_edges(const Margins& margins) {
    const EdgeSigns signs = signs_of_edges(margins, layout.width);
    if (signs == EdgeSigns::none) return;
    const std::string doubt =
        text("may be a list of edges, or a table of 2 columns: give ", option("triplets"),
             " if it is a list, or ", option("label_columns", margins.label_columns), " if not");
    if (signs == EdgeSigns::plain) refuse(text_.bytes->name(), " ", doubt);
    warnings.push_back("it " + doubt);
  }

  void find_sections() {
    TextWindow window{text_, layout.data_offset};
    const auto find_end = [&](std::string_view held) {
      return layout.record_end(held, text_.newline);
    };
    sections = {{window.offset(), 0}};
    bool follows_gap = false;
    for (Index offset = window.offset(); const auto record = window.take_until(find_end);
         offset = window.offset()) {
      const LineKind kind = layout.kind_of(*record);
      if (kind == LineKind::row) {
        add_row(*record, offset, follows_gap);
      } else {
        others_[kind].add(offset);
        if (kind == LineKind::dropped) dropped_rows.insert(layout.label_of(*record));
      }
      follows_gap = kind == LineKind::blank || kind == LineKind::empty_cells;
    }
    sections.push_back(footer_ ? footer_->start : TableSection{window.offset(), rows_});
  }

  void add_row(std::string_view record, Index offset, bool follows_gap) {
    // Caught here, a short row can't make the shape claim more than the text holds.
    const bool is_short = std::ssize(record) + 1 < layout.width;
    if (is_prose(record, follows_gap || footer_) || (footer_ && layout.is_empty(record))) {
      if (!footer_) footer_.emplace(Footer{{offset, rows_}});
      if (is_short && !footer_->fault) footer_->fault = wrong_length(record, offset, layout);
      ++rows_;
      return;
    }
    if (footer_ && footer_->fault) throw TextFault(*footer_->fault);
    if (is_short) throw wrong_length(record, offset, layout);
    footer_.reset();
    if (offset - sections.back().offset >= text_piece_bytes) sections.push_back({offset, rows_});
    if (trimmed(record).starts_with("# ")) check_marked_row(record, offset);
    if (!watched_.empty()) watch_columns(record, offset);
    row_judge_.add(record, rows_);
    last_row_offset_ = offset;
    ++rows_;
  }

  /// Whether a record is several words and no value, as a note under a table is. One that could be
  /// a label with unknown values must stand apart from the rows.
  bool is_prose(std::string_view record, bool stands_apart) const {
    if (is_edge_list() || rows_ == 0 || is_digit(record[0]) ||
        record.find(' ') == std::string_view::npos)
      return false;
    Index count = 0;
    for (CellReader cells{record, layout.delimiter}; !cells.done(); ++count) {
      const CellKind kind = kind_of_cell(cells.next().content);
      if (kind == CellKind::number || kind == CellKind::missing) return false;
    }
    return std::ranges::any_of(record, is_letter) &&
           record.find(text_.newline) == std::string_view::npos &&
           (count < layout.width || layout.label_cells.empty() || stands_apart);
  }

  /// A row's cells after "# " may be a row that was commented out. "# of visits" is a label.
  void check_marked_row(std::string_view record, Index offset) const {
    const std::string label = options_.triplets
                                  ? CellReader{record, layout.delimiter}.next().label()
                                  : layout.label_of(record);
    if (options_.label_columns || label.starts_with("# of ") ||
        std::ranges::count(options_.keep_rows, label) +
                std::ranges::count(options_.drop_rows, label) >
            0) {
      return;
    }
    throw TextFault(offset, text(": it may be a row, or a comment: give ",
                                 option_with_names("keep_rows", {label}), " if it is a row, or ",
                                 option_with_names("drop_rows", {label}), " if not"));
  }

  /// Looks for numbers in the columns where the first lines had none.
  void watch_columns(std::string_view record, Index offset) {
    CellReader cells{record, layout.delimiter};
    Index passed = 0;
    for (LeftOutColumn& column : watched_) {
      for (; passed < column.cell; ++passed) cells.next();
      const std::string_view cell = cells.next().content;
      ++passed;
      if (column.reason != Reason::no_values) {
        const bool is_word = cell.empty() || is_letter(cell[0]);
        if (!is_word && kind_of_cell(cell) == CellKind::number) {
          throw mixed_column(offset, cell, column, layout);
        }
      } else if (kind_of_cell(cell) == CellKind::word) {
        column.reason = Reason::words;
        found_words_.insert(column.cell);
      } else if (!cell.empty() && parse_either_way(cell)) {  // "nan" is a number too
        found_numbers_.insert(column.cell);
      }
    }
    if (found_numbers_.empty()) return;
    std::erase_if(watched_, [&](const LeftOutColumn& column) {
      return found_numbers_.contains(column.cell);
    });
  }

  void settle_columns() {
    for (LeftOutColumn& column : layout.left_out) {
      if (found_words_.contains(column.cell)) column.reason = Reason::words;
    }
    std::erase_if(layout.left_out, [&](const LeftOutColumn& column) {
      return found_numbers_.contains(column.cell) ||
             (column.reason == Reason::no_values && options_.missing);
    });
    layout.list_other_cells();
    if (layout.columns() == 0 && !(is_edge_list() && layout.label_cells.size() == 2))
      refuse(text_.bytes->name(), " has no column of numbers left");
  }

  void describe_columns() {
    std::map<Reason, std::vector<std::string>> names;
    for (const LeftOutColumn& column : layout.left_out) names[column.reason].push_back(column.name);
    if (!layout.numeric_labels.empty()) names[Reason::label] = layout.numeric_labels;
    const std::map<Reason, const char*> sayings{
        {Reason::unwanted, "left out"},
        {Reason::words, "left out, for holding words"},
        {Reason::no_values, "left out, for holding no values"},
        {Reason::described, "left out, as an ID, an axis or an annotation"},
        {Reason::remainder, "left out, as a counter's remainder"},
        {Reason::summary, "left out, for summing up the others"},
        {Reason::label, "taken as labels, for naming the rows"}};
    for (const auto& [reason, some] : names) {
      std::string note =
          text(sayings.at(reason), some.size() == 1 ? ": column " : ": columns ", excerpts(some));
      if (reason == Reason::no_values) note += text("; ", option("missing"), " undoes that");
      if (reason > Reason::no_values) {
        note += text("; ", option_with_names("keep_columns", some), " undoes that");
      }
      notes.push_back(note);
    }
  }

  std::string which(Lines lines) const {
    return text("line ", text_.line_at(lines.first_offset),
                lines.count > 1 ? text(" and ", lines.count - 1, " more") : "");
  }

  void describe_lines() {
    for (const auto& [kind, lines] : others_) {
      const bool has_rows_below = lines.first_offset < last_row_offset_;
      if (kind == LineKind::dropped) {
        notes.push_back("left out, as asked: " + which(lines));
      } else if (kind == LineKind::comment) {
        notes.push_back("left out, as comments: " + which(lines));
      } else if (kind == LineKind::empty_cells && layout.label_cells.empty()) {
        // With no labels, the rows below can no longer be told by their positions.
        (has_rows_below ? warnings : notes)
            .push_back(text("left out, as blank: ", which(lines), "; with ", option("missing"),
                            ", a line of empty cells is a row of unknown values"));
      } else if (kind == LineKind::empty_cells || has_rows_below) {
        notes.push_back("left out, as blank: " + which(lines));
      }
    }
    if (footer_) {
      notes.push_back("left out, as a note under the table: " +
                      which({rows_ - footer_->start.first_row, footer_->start.offset}));
    }
  }

  const Text& text_;
  const ReadOptions& options_;
  Index rows_ = 0;
  Index last_row_offset_ = 0;
  std::map<LineKind, Lines> others_;
  std::optional<Footer> footer_;
  RowJudge row_judge_{options_, layout};
  std::vector<LeftOutColumn> watched_;
  std::set<Index> found_numbers_;  ///< the watched cells that hold values after all
  std::set<Index> found_words_;    ///< and those that hold words
};

}  // namespace dnmf::detail
