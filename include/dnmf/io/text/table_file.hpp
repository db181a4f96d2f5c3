// Delimited text: CSV, TSV and blank-separated tables, with or without a header and labels.
#pragma once

#include <dnmf/io/subset.hpp>
#include <dnmf/io/text/gct.hpp>
#include <dnmf/io/text/triplets.hpp>

namespace dnmf::detail {

class TableFile final : public MatrixFile {
 public:
  TableFile(MatrixInfo info, std::shared_ptr<Table> table)
      : MatrixFile(std::move(info)), table_(std::move(table)) {}

  void scan_tiles(Block block, TileVisitor visit) override {
    if (block.empty()) return;
    struct alignas(64) Piece {
      std::vector<double> values;
    };
    std::vector<Piece> pieces(default_threads());
    const Range cells = table_->cells_of(block.cols);
    const auto parse = [&](int thread, std::string_view record, Index offset) {
      table_->parse_row(record, offset, cells, pieces[thread].values);
    };
    const auto pass_on = [&](int thread, Range rows) {
      std::vector<double>& values = pieces[thread].values;
      if (!rows.empty()) visit({rows, block.cols}, {values.data(), rows.size(), block.cols.size()});
      values.clear();
    };
    table_->scan(block.rows, parse, pass_on, [](int, Range) {});
  }

 private:
  std::shared_ptr<Table> table_;
};

/// The layout in words, with the options that would change it.
inline std::string describe_layout(const Text& source, const TableLayout& layout) {
  const char delimiter = layout.delimiter;
  const std::string between = delimiter == ' '    ? "blanks"
                              : delimiter == '\t' ? "tabs"
                                                  : excerpt({&delimiter, 1});
  std::string note = "cells are split at " + between;
  if (layout.spelling.decimal == ',') note += ", with decimal commas";
  if (layout.empty_ends > 0) note += "; the empty cells that end every line make no column";
  if (layout.titles > 0) note += text("; ", layout.titles, " line(s) of text skipped at the top");
  note += layout.header_offset
              ? text("; line ", source.line_at(*layout.header_offset), " is the header")
              : "; there is no header";
  const auto& cells = layout.label_cells;
  if (cells.empty()) {
    note += " and no column holds labels";
  } else if (cells.size() == 1) {
    note += cells[0] == 0 ? " and the first column" : text(" and column ", cells[0] + 1);
    note += " holds labels";
  } else {
    note += text(" and ", cells.back() + 1 == std::ssize(cells) ? "the first " : "", cells.size(),
                 " columns hold labels");
  }
  return text(note, " (see ", option("header"), " and ", option("label_columns"), ")");
}

/// The positions of the judged columns among all the columns of numbers.
inline std::vector<Index> judged_positions(const TableLayout& layout) {
  std::vector<Index> positions;
  for (const Index cell : layout.judged_cells) {
    const Index others_before =
        std::ranges::lower_bound(layout.other_cells, cell) - layout.other_cells.begin();
    positions.push_back(cell - others_before + std::ssize(positions));
  }
  return positions;
}

/// A table without the rows that it shows to be no data, which come with their labels.
inline FilePointer without_rows(FilePointer file, const std::map<Index, std::string>& rows) {
  if (rows.empty()) return file;
  MatrixInfo& info = file->info_to_amend();
  std::vector<std::string> labels;
  for (const auto& [row, label] : rows) {
    info.rows.left_out.push_back(row);
    info.rows.dropped.insert(label);
    labels.push_back(label);
  }
  const std::string keep = option_with_names("keep_rows", labels);
  if (std::ssize(rows) == info.shape.rows) {
    refuse(info.name, " has no row of data, but only ", excerpts(labels), ": see ", keep);
  }
  info.notes.push_back(
      text("left out, for summing up or describing the data: ", rows.size() == 1 ? "row " : "rows ",
           excerpts(labels), "; ", keep, " undoes that"));
  KeptLines kept{info.rows.left_out};
  return std::make_shared<SubsetFile>(std::move(file), std::move(kept), KeptLines{{}});
}

/// A table leaves out the rows and columns that the options name in it, since those may hold words.
inline FilePointer open_table(const std::shared_ptr<Bytes>& bytes, ReadOptions options) {
  // Where labels come from another file, so do the names of what is to be dropped.
  if (!options.row_labels.empty()) options.drop_rows.clear();
  if (!options.column_labels.empty()) options.drop_columns.clear();
  const bool is_whole = options.drop_rows.empty();
  Text source{bytes};
  std::optional<Shape> promised;
  std::optional<TableSurvey> survey;
  source.with_line_numbers([&] {
    if (options.skip_lines == 0) promised = read_gct_preamble(source, options);
    source = after_lines(source, options.skip_lines);
    survey.emplace(source, options);
  });

  const TableLayout& layout = survey->layout;
  const auto table = std::make_shared<Table>(source, layout, std::move(survey->sections));
  MatrixInfo info{.name = bytes->name(), .notes = survey->notes, .warnings = survey->warnings};
  info.notes.insert(info.notes.begin(), describe_layout(source, layout));
  info.rows.dropped = survey->dropped_rows;
  for (const LeftOutColumn& column : layout.left_out) {
    if (layout.header_offset) info.cols.dropped.insert(column.name);
  }
  if (options.triplets) return open_triplets(table, std::move(info));

  info.format = "table";
  info.shape = table->shape();
  info.seekable = bytes->seeks();
  if (!layout.label_cells.empty()) {
    info.rows.labels = [table](Range rows) { return table->row_labels(rows); };
  }
  if (layout.group_cell) {
    info.rows.groups = [table](Range rows) {
      return table->row_labels(rows, &TableLayout::group_of);
    };
  }
  if (layout.header_offset) {
    info.cols.labels = [table](Range cols) { return table->column_labels(cols); };
  }
  if (promised || survey->is_of_features) info.rows.meaning = "features";
  info.cols.left_out = judged_positions(layout);
  if (promised && is_whole && promised->rows != info.shape.rows) {
    const std::string counts =
        text("line 2 promises ", promised->rows, " rows, and there are ", info.shape.rows);
    if (promised->rows > info.shape.rows) {
      refuse(info.name, " is cut short: ", counts, "; if those are all, correct that line");
    }
    info.notes.push_back(counts);
  }
  return without_rows(std::make_shared<TableFile>(std::move(info), table), survey->no_data_rows);
}

}  // namespace dnmf::detail
