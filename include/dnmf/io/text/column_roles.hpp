// Sorts the columns of a table into labels, values and those that are left out.
#pragma once

#include <dnmf/io/text/column_judge.hpp>

namespace dnmf::detail {

/// Whether a cell is a number with a sign or a unit, such as $5, <0.1, 12% or 3 mg. A name such as
/// 18S or 24h is not.
inline bool is_decorated_number(std::string_view cell) {
  const std::size_t first = cell.find_first_of("0123456789");
  if (first == std::string_view::npos || std::ranges::any_of(cell.substr(0, first), is_letter)) {
    return false;
  }
  const std::size_t end = cell.find_last_of("0123456789") + 1;
  if (end < cell.size() && is_letter(cell[end])) return false;
  std::string digits{cell.substr(first, end - first)};
  std::erase_if(digits, [](char letter) { return letter == ' ' || letter == '\''; });
  return parse_either_way(digits).has_value();
}

/// Whether a label is that of a counter's remainder. An ordinary word is one only where it is
/// marked, as in "__ambiguous", or where it follows another.
inline bool names_a_remainder(std::string_view label, Meaning meaning, bool follows_one) {
  if (meaning.role != Meaning::Role::remainder) return false;
  if (meaning.use == Meaning::Use::only) return label.find('_') != std::string_view::npos;
  return label.starts_with('_') || follows_one;
}

/// For a column that may be data with some bad cells, or may be no data at all.
inline TextFault mixed_column(Index offset, std::string_view cell, const LeftOutColumn& column,
                              const TableLayout& layout) {
  std::string advice = "remove it";
  if (column.reason == LeftOutColumn::Reason::label) {
    advice = "give " + option("label_columns", column.cell + 1);
  } else if (layout.header_offset) {
    advice = "give " + option_with_names("drop_columns", {column.name});
  }
  return {offset,
          text(", column ", column.cell + 1, ": ", excerpt(cell), " is in a column that has",
               " both numbers and words or units: if that is no data, ", advice,
               "; if it is, write plain numbers there, and NA for unknown ones")};
}

/// Fills in a layout's `label_cells`, `left_out` and `judged_cells`. Throws for a column that may
/// or may not be data.
class ColumnSorter {
 public:
  ColumnSorter(const Text& source, const ReadOptions& options, const Margins& margins,
               TableLayout& layout)
      : text_(source), options_(options), margins_(margins), layout_(layout) {
    std::optional<CellReader> names;
    if (margins.header != nullptr) names = margins.header->cells();
    const std::set<std::string> dropped(options.drop_columns.begin(), options.drop_columns.end());
    const std::set<std::string> kept(options.keep_columns.begin(), options.keep_columns.end());
    for (Index cell = 0; cell < layout.width; ++cell) {
      const bool has_name = names && cell >= layout.header_shift;
      Column column{cell, has_name ? names->next().label() : std::to_string(cell + 1)};
      column.is_named = has_name && !column.name.empty();
      if (has_name) column.meaning = meaning_of(column.name);
      if (column.is_named && column.name == options.groups && !options.triplets) {
        layout.group_cell = cell;
      }
      if (layout.group_cell == cell || (has_name && dropped.contains(column.name))) {
        leave_out(column, unwanted);
      } else if (options.triplets) {
        sort_for_triplets(column);
      } else if (has_name && kept.contains(column.name) && may_be_kept(cell)) {
        take_as_data();
      } else {
        cell < margins.label_columns ? sort_leading(column) : sort_other(column);
      }
    }
    layout.list_other_cells();
  }

  /// The first cell that is no index of pandas or R, which has no name over it.
  static Index first_named_cell(const Margins& margins, const TableLayout& layout) {
    const bool has_index = layout.width > 3 && margins.header != nullptr &&
                           (layout.header_shift > 0 || margins.header->at(0) == CellKind::empty);
    return has_index ? 1 : 0;
  }

  bool is_of_features() const { return judge_.is_of_features(); }

  /// The columns in which a number further down would show that the first lines misled.
  std::vector<LeftOutColumn> to_watch;

 private:
  using enum LeftOutColumn::Reason;

  /// To reach a cell takes a walk along its row, so only so many columns get a close look.
  static constexpr Index most_looks = 64;

  struct Column {
    Index cell = 0;
    std::string name;
    bool is_named = false;
    Meaning meaning{};
  };

  /// The words of a column among the first rows.
  struct Words {
    std::set<std::string_view> distinct;
    Index count = 0;
    const SampleRow* first = nullptr;

    /// So few may stand for values, as "n.d." and "<LOD" do.
    bool are_few() const { return distinct.size() <= 3; }
    bool are_decorated_numbers() const {
      return count > 0 && std::ranges::all_of(distinct, is_decorated_number);
    }
  };

  Words words_in(Index cell) const {
    Words found;
    for (const SampleRow& row : margins_.rows) {
      if (row.at(cell) != CellKind::word) continue;
      found.distinct.insert(row.cell(cell).content);
      if (found.count++ == 0) found.first = &row;
    }
    return found;
  }
  bool has(Index cell, CellKind kind) const {
    return std::ranges::any_of(margins_.rows,
                               [&](const SampleRow& row) { return row.at(cell) == kind; });
  }
  bool tells_rows_apart(Index cell) const {
    return count_distinct(margins_.rows, cell) == std::ssize(margins_.rows);
  }
  /// Whether whole numbers are too many, or too well ordered, to be distinct by chance.
  bool numbers_rows(Index cell) const {
    return tells_rows_apart(cell) &&
           (margins_.rows.size() >= 20 || are_evenly_spaced(numbers_down(margins_.rows, cell)));
  }
  bool has_whole_labels() const {
    return std::ranges::any_of(layout_.label_cells,
                               [&](Index cell) { return tells_rows_apart(cell); });
  }
  /// Labels stay labels if the options count them, or if they hold no number.
  bool may_be_kept(Index cell) const {
    if (cell >= margins_.label_columns) return true;
    return !options_.label_columns && !margins_.is_text[cell];
  }

  void leave_out(const Column& column, LeftOutColumn::Reason reason) {
    layout_.left_out.push_back({column.cell, column.name, reason});
    if (reason == no_values) to_watch.push_back(layout_.left_out.back());
  }
  void take_as_label(const Column& column) {
    layout_.label_cells.push_back(column.cell);
    place_.is_first = place_.is_first && !column.is_named && margins_.header != nullptr &&
                      !margins_.is_text[column.cell];
  }
  void take_as_data() {
    place_ = {};
    follows_remainder_ = false;
  }

  void sort_for_triplets(const Column& column) {
    const Index taken = column.cell - std::ssize(layout_.left_out);
    if (column.cell < first_named_cell(margins_, layout_) || taken > 2) {
      leave_out(column, unwanted);
    } else if (taken < 2) {
      layout_.label_cells.push_back(column.cell);
    }
  }

  /// Of a column that lies among the labels.
  void sort_leading(const Column& column) {
    const Index cell = column.cell;
    if (options_.label_columns || (margins_.header != nullptr && !column.is_named)) {
      return take_as_label(column);
    }
    if (!has(cell, CellKind::word) && !has(cell, CellKind::number)) {
      return leave_out(column, no_values);
    }
    // An annotation is no part of a label that is complete without it.
    if (column.meaning.is_annotation() && has_whole_labels()) return leave_out(column, unwanted);
    if (!column.meaning.is_id_or_axis() && !column.meaning.is_annotation()) {
      if (column.is_named && !margins_.is_text[cell] && !numbers_rows(cell)) {
        return sort_other(column);
      }
      if (margins_.is_text[cell] && ++looks_ <= most_looks) check_label(column);
    }
    take_as_label(column);
  }

  /// Words that come first may stand for the values of a column of data.
  void check_label(const Column& column) {
    const Words found = words_in(column.cell);
    if (found.count == 0) return;
    const LeftOutColumn as_label{column.cell, column.name, label};
    const bool are_repeated = found.are_few() && found.count >= 2 * std::ssize(found.distinct);
    if ((are_repeated && has(column.cell, CellKind::number)) ||
        (found.are_decorated_numbers() && has_whole_labels())) {
      throw mixed_column(found.first->offset, found.first->cell(column.cell).content, as_label,
                         layout_);
    }
    if (are_repeated) to_watch.push_back(as_label);
  }

  void sort_other(const Column& column) {
    if (has(column.cell, CellKind::number) && !margins_.is_text[column.cell]) {
      return sort_numbers(column);  // any words in a column of data will be refused
    }
    if (!has(column.cell, CellKind::word)) return leave_out(column, no_values);
    if (column.meaning.is_annotation() && column.meaning.use != Meaning::Use::quantity) {
      return leave_out(column, unwanted);
    }
    if (++looks_ > most_looks && !has(column.cell, CellKind::number)) {
      leave_out(column, words);
      return to_watch.push_back(layout_.left_out.back());
    }
    sort_words(column);
  }

  void sort_words(const Column& column) {
    const Index cell = column.cell;
    const Words found = words_in(cell);
    const bool may_be_data =
        !column.meaning.is_id_or_axis() && column.meaning.role != Meaning::Role::group;
    const bool has_signs = std::ranges::all_of(found.distinct, is_decorated_number);
    if (may_be_data && (has_signs || (found.are_few() && has(cell, CellKind::number)))) {
      throw mixed_column(found.first->offset, found.first->cell(cell).content, {cell, column.name},
                         layout_);
    }
    if (layout_.label_cells.empty() && !options_.label_columns && tells_rows_apart(cell)) {
      return take_as_label(column);
    }
    leave_out(column, words);
    if (may_be_data && found.are_few()) to_watch.push_back(layout_.left_out.back());
  }

  void sort_numbers(const Column& column) {
    if (names_a_remainder(column.name, column.meaning, follows_remainder_)) {
      follows_remainder_ = true;
      layout_.judged_cells.push_back(column.cell);
      return leave_out(column, remainder);
    }
    const ColumnVerdict verdict = verdict_on(column);
    if (verdict == ColumnVerdict::doubtful) refuse_doubtful(column);
    if (verdict == ColumnVerdict::data) return take_as_data();

    layout_.judged_cells.push_back(column.cell);
    const bool names_rows = place_.is_leading && column.meaning.role != Meaning::Role::group &&
                            column.meaning.role != Meaning::Role::size;
    if (names_rows && !options_.label_columns && !has_whole_labels()) {
      take_as_label(column);
      layout_.numeric_labels.push_back(column.name);
    } else {
      leave_out(column, described);
    }
    place_.is_first = false;
    place_.follows_axis = column.meaning.role == Meaning::Role::axis;
  }

  ColumnVerdict verdict_on(const Column& column) {
    const bool has_telling_name = column.meaning.is_id_or_axis() ||
                                  column.meaning.is_annotation() ||
                                  column.meaning.role == Meaning::Role::group;
    ColumnPlace place = place_;
    place.is_last = column.cell + 1 == layout_.width;
    place.is_first = place.is_first && !options_.label_columns;
    if (options_.label_columns == 0 || (place.is_last && place.is_leading) ||
        !(has_telling_name || place.is_first) || (++looks_ > most_looks && !place.is_last)) {
      return ColumnVerdict::data;
    }
    return judge_.judge(column.cell, column.meaning, place);
  }

  [[noreturn]] void refuse_doubtful(const Column& column) const {
    const bool has_names = margins_.header != nullptr;
    const bool could_be_labels = place_.is_first && !options_.label_columns;
    refuse(
        text_.bytes->name(), ": column ", has_names ? excerpt(column.name) : column.name,
        " may be data, or an axis, an ID or an annotation: give ",
        has_names ? option_with_names("keep_columns", {column.name}) : option("label_columns", 0),
        " if it is data, or ",
        could_be_labels ? option("label_columns", column.cell + 1)
                        : option_with_names("drop_columns", {column.name}),
        " if not");
  }

  const Text& text_;
  const ReadOptions& options_;
  const Margins& margins_;
  TableLayout& layout_;
  ColumnJudge judge_{margins_, layout_};
  ColumnPlace place_{.is_first = true, .is_leading = true};  ///< of the next column
  bool follows_remainder_ = false;
  Index looks_ = 0;
};

}  // namespace dnmf::detail
