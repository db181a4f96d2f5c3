// Tells a list of row ID, column ID and value from a table of three or four columns, and a list of
// edges from a table of two.
#pragma once

#include <dnmf/io/text/header_finder.hpp>

namespace dnmf::detail {

/// The chance that two of the rows have the same thing in a cell.
inline double chance_of_equals(SampleRows rows, Index cell) {
  std::map<std::string_view, double> counts;
  double pairs = 0;
  for (const SampleRow& row : rows) pairs += counts[row.cell(cell).content]++;
  const auto count = static_cast<double>(rows.size());
  return pairs / (count * (count - 1) / 2);
}

/// Whether one cell comes in rising runs, and the other rises within each, as in a sorted list.
inline bool is_sorted_by(SampleRows rows, Index major, Index minor) {
  const auto slow = numbers_down(rows, major);
  const auto fast = numbers_down(rows, minor);
  for (std::size_t n = 1; n < rows.size(); ++n) {
    if (!(std::pair{slow[n - 1], fast[n - 1]} < std::pair{slow[n], fast[n]})) return false;
  }
  return rows.size() >= 6 && slow.front() < slow.back() &&
         3 * count_distinct(rows, major) <= 2 * std::ssize(rows);
}

/// Whether the first three cells of the rows look like a row ID, a column ID and a value: hardly a
/// pair of IDs comes twice, though single IDs do, and something sets the IDs apart from counts.
inline bool looks_like_triplets(const Margins& margins, Index first, Index width) {
  const SampleRows rows = margins.rows;
  const Index count = std::ssize(rows);
  if (count < 3 || width - first < 3 || margins.is_text[first + 2]) return false;
  const auto may_be_id = [&](Index cell) {
    return margins.is_text[cell] || are_whole(numbers_down(rows, cell));
  };
  const Index further =
      std::count(margins.is_text.begin() + first + 3, margins.is_text.end(), false);
  if (further > 1 || !may_be_id(first) || !may_be_id(first + 1)) return false;

  std::set<std::pair<std::string_view, std::string_view>> pairs;
  for (const SampleRow& row : rows) {
    pairs.emplace(row.cell(first).content, row.cell(first + 1).content);
  }
  const Index repeats = count - std::ssize(pairs);
  const Index row_ids = count_distinct(rows, first);
  const Index col_ids = count_distinct(rows, first + 1);
  const bool has_names = margins.header != nullptr && margins.header->size() >= width;
  const auto name = [&](Index cell) {
    return has_names ? margins.header->cell(cell).content : std::string_view{};
  };
  const auto is_named_as_id = [&](Index cell) {
    const Meaning::Role role = meaning_of(name(cell)).role;
    return role == Meaning::Role::id || (role == Meaning::Role::group && cell > first);
  };
  const bool is_named_so = is_named_as_id(first) && is_named_as_id(first + 1) &&
                           (further == 0 || meaning_of(name(first + 1)).role == Meaning::Role::id);
  const bool has_words = margins.is_text[first] || margins.is_text[first + 1];
  // Labels beside samples that are named alike, such as "s1" and "s2", make a table.
  const bool has_samples =
      (further == 1 && are_numbered_alike(name(first + 2), name(first + 3))) ||
      (!margins.is_text[first + 1] && are_numbered_alike(name(first + 1), name(first + 2)));
  if (has_samples && (has_words || is_named_so)) return false;
  const bool is_one_value = further == 0 && (is_named_so || margins.is_text[first + 1]);
  if (is_one_value && std::min(row_ids, col_ids) < count) return true;
  if (20 * repeats > count) return false;
  if (is_named_so) return further == 0 || std::min(row_ids, col_ids) < count;
  if (margins.is_text[first + 1]) {
    return !has_names && row_ids < count && (col_ids < count || 2 * row_ids <= count);
  }
  // With no header to say what it is, a whole number after a repeated word may be an ID.
  if (has_words && !has_names && row_ids < count && col_ids < count && repeats == 0) return true;

  if (!has_words &&
      (is_sorted_by(rows, first, first + 1) || is_sorted_by(rows, first + 1, first))) {
    return true;
  }
  // Two columns of counts would make the same pair about this often by chance.
  const double expected = 0.5 * static_cast<double>(count) * static_cast<double>(count - 1) *
                          chance_of_equals(rows, first) * chance_of_equals(rows, first + 1);
  if (expected >= 6 + 10 * static_cast<double>(repeats)) return true;
  // In a large list in no order pairs could hardly repeat, but the IDs are whole where the values
  // are not, or take many more values than ratings do.
  if (has_names || repeats > 0 || count < 20) return false;
  return !are_whole(numbers_down(rows, first + 2)) ||
         10 * count_distinct(rows, first + 2) < std::min(row_ids, col_ids);
}

enum class EdgeSigns { none, some, plain };

/// Whether a table of two columns looks like a list of edges: both hold IDs, which come again,
/// though hardly a pair of them does.
inline EdgeSigns signs_of_edges(const Margins& margins, Index width) {
  const SampleRows rows = margins.rows;
  const Index count = std::ssize(rows);
  const auto may_be_id = [&](Index cell) {
    return margins.is_text[cell] || are_whole(numbers_down(rows, cell));
  };
  if (width != 2 || count < 3 || !may_be_id(0) || !may_be_id(1)) return EdgeSigns::none;
  const bool has_names = margins.header != nullptr && margins.header->size() >= width;
  const bool ids_recur = std::min(count_distinct(rows, 0), count_distinct(rows, 1)) < count;
  if (has_names && ids_recur && names_ids(margins.header->cell(0).content) &&
      names_ids(margins.header->cell(1).content)) {
    return EdgeSigns::plain;
  }
  std::set<std::pair<std::string_view, std::string_view>> pairs;
  for (const SampleRow& row : rows) pairs.emplace(row.cell(0).content, row.cell(1).content);
  const Index repeats = count - std::ssize(pairs);
  // Labels that never come again name the rows of a table.
  const bool has_labels = (margins.is_text[0] && count_distinct(rows, 0) == count) ||
                          (margins.is_text[1] && count_distinct(rows, 1) == count) ||
                          are_evenly_spaced(numbers_down(rows, 0));
  if (20 * repeats > count || (has_names && has_labels)) return EdgeSigns::none;
  // Two columns of counts would make the same pair about this often by chance.
  const double expected = 0.5 * static_cast<double>(count) * static_cast<double>(count - 1) *
                          chance_of_equals(rows, 0) * chance_of_equals(rows, 1);
  if (is_sorted_by(rows, 0, 1) || is_sorted_by(rows, 1, 0) ||
      expected >= 6 + 10 * static_cast<double>(repeats)) {
    return EdgeSigns::plain;
  }
  const bool is_labelled = has_labels && (margins.is_text[0] || margins.is_text[1]);
  return count >= 10 && !is_labelled ? EdgeSigns::some : EdgeSigns::none;
}

}  // namespace dnmf::detail
