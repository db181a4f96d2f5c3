// Which lines of a table are its rows, and which of their cells are labels and values.
#pragma once

#include <dnmf/io/text/cells.hpp>

#include <set>

namespace dnmf::detail {

enum class LineKind { row, blank, empty_cells, comment, dropped };

/// Whether a line starts as comments do, and as some labels do too.
inline bool is_marked(std::string_view line) {
  line = trimmed(line);
  return line.starts_with('#') || line.starts_with('!');
}

/// Whether a line starts as "#OTU" and "#N/A" do, which is seldom how a comment starts.
inline bool starts_as_hash_label(std::string_view line) {
  line = trimmed(line);
  return line.size() > 1 && line[0] == '#' && line[1] != ' ' && line[1] != '#';
}

/// A column that holds neither values nor labels.
struct LeftOutColumn {
  enum class Reason {
    unwanted,  ///< by its name or its place, whatever it holds
    words,
    no_values,
    described,  ///< numbers that the table shows to be an ID, an axis or an annotation
    remainder,
    summary,
    label  ///< not left out, but part of the labels
  };
  Index cell = 0;
  std::string name;  ///< from the header or, if there is none, the column's number from 1
  Reason reason = Reason::words;
};

/// A cell is counted among all those of a row, and a column among the values alone.
struct TableLayout {
  char delimiter = ',';
  Spelling spelling{};
  Index width = 0;       ///< cells in a row
  Index empty_ends = 0;  ///< empty cells that end every line, beyond `width`

  std::vector<Index> label_cells{};       ///< rising
  std::vector<LeftOutColumn> left_out{};  ///< rising
  std::vector<Index> other_cells{};       ///< both of those, rising: all that are not values
  /// Rising. The columns of numbers that the table shows to be no data, whether labels or left out.
  std::vector<Index> judged_cells{};
  std::vector<std::string> numeric_labels{};  ///< the names of those of them that are labels

  std::optional<Index> group_cell{};  ///< which has each row's group, and is left out

  Index titles = 0;  ///< lines of text above the table
  std::optional<Index> header_offset{};
  Index header_shift = 0;  ///< the first cells, where a short header has no names for them
  Index data_offset = 0;

  /// `other_cells` as the first lines show them. Lines are told apart by these, which never change.
  std::vector<Index> first_other_cells{};
  bool keeps_empty_rows = false;
  std::set<std::string> dropped_rows{};

  Index columns() const { return width - std::ssize(other_cells); }
  Index cell_of(Index col) const {
    for (const Index cell : other_cells) col += cell <= col ? 1 : 0;
    return col;
  }
  bool is_value(Index cell) const {
    return cell < width && !std::ranges::binary_search(other_cells, cell);
  }
  /// Call it after a change to `label_cells` or `left_out`.
  void list_other_cells() {
    other_cells = label_cells;
    for (const LeftOutColumn& column : left_out) other_cells.push_back(column.cell);
    std::ranges::sort(other_cells);
  }

  std::size_t record_end(std::string_view held, char newline) const {
    return detail::record_end(held, newline,
                              delimiter == ' ' ? " \t" : std::string_view{&delimiter, 1});
  }

  /// Whether a record holds nothing but blanks, delimiters and quotes.
  bool is_empty(std::string_view record) const {
    return std::ranges::all_of(record, [&](char letter) {
      return is_blank(letter) || letter == delimiter || letter == '"' || letter == '\x1a';
    });
  }

  /// Of a record at or after `data_offset`.
  LineKind kind_of(std::string_view record) const {
    if (is_empty(record)) {
      const bool has_cells = delimiter != ' ' && count_cells(record, delimiter) >= width &&
                             (width > 1 || record.starts_with('"'));
      if (!has_cells) return LineKind::blank;
      return keeps_empty_rows ? LineKind::row : LineKind::empty_cells;
    }
    if (is_marked(record) && !is_marked_row(record)) return LineKind::comment;
    if (!dropped_rows.empty() && dropped_rows.contains(label_of(record))) return LineKind::dropped;
    return LineKind::row;
  }

  /// Several label cells make one label, with spaces between.
  std::string label_of(std::string_view record) const {
    std::string label;
    CellReader cells{record, delimiter};
    Index passed = 0;
    for (const Index cell : label_cells) {
      for (; passed < cell; ++passed) cells.next();
      const std::string part = cells.next().label();
      ++passed;
      label += (label.empty() || part.empty() ? "" : " ") + part;
    }
    return label;
  }

  /// Empty if it is unknown.
  std::string group_of(std::string_view record) const {
    CellReader cells{record, delimiter};
    for (Index passed = 0; passed < *group_cell; ++passed) cells.next();
    const Cell cell = cells.next();
    return cell.content == "NA" && !cell.quoted ? "" : cell.label();
  }

 private:
  /// A line that starts as a comment is a row if it has a row's cells, and values in them.
  bool is_marked_row(std::string_view record) const {
    Index count = 0;
    Index values = 0;
    Index words = 0;
    for (CellReader cells{record, delimiter}; !cells.done(); ++count) {
      const std::string_view cell = cells.next().content;
      const CellKind kind = kind_of_cell(cell);
      if (kind == CellKind::empty || std::ranges::binary_search(first_other_cells, count)) continue;
      ++(kind == CellKind::word && !is_spreadsheet_error(cell) ? words : values);
    }
    if (count != width && count != width + empty_ends) return false;
    // Such a row may have a fault, such as #DIV/0!, for which it must be refused.
    const bool may_hold_words = starts_as_hash_label(record) && delimiter != ' ';
    return values > 0 && (words == 0 || may_hold_words);
  }
};

}  // namespace dnmf::detail
