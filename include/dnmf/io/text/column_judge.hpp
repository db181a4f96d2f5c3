// Tells a column of numbers that describes a table's rows from one that measures them.
#pragma once

#include <dnmf/io/text/header_finder.hpp>

namespace dnmf::detail {

enum class ColumnVerdict { data, no_data, doubtful };

/// Where a column of numbers stands.
struct ColumnPlace {
  bool is_first = false;      ///< nothing but an unnamed index is before it
  bool is_leading = false;    ///< no data are before it
  bool follows_axis = false;  ///< as a month follows a year
  bool is_last = false;
};

/// A name never settles it alone, unless it has no other use: the column's numbers, or the rest of
/// the table, must show that it is not a word that is counted or a thing that is measured.
class ColumnJudge {
 public:
  ColumnJudge(const Margins& margins, const TableLayout& layout)
      : rows_(margins.rows.first(std::min<std::size_t>(margins.rows.size(), 256))),
        near_{margins.label_columns, std::min<Index>(layout.width, margins.label_columns + 32)} {
    for (Index cell = near_.begin; cell < near_.end; ++cell) {
      columns_.push_back(margins.is_text[cell] ? std::vector<double>{} : known_in(cell));
    }
    if (margins.header != nullptr) read_names(margins, layout);
    Index fractions = 0;
    for (const auto& column : columns_) {
      for (const double value : column) fractions += value == std::floor(value) ? -1 : 1;
    }
    has_reals_ = fractions > 0;
  }

  /// Whether the table says that its rows are features, such as genes.
  bool is_of_features() const { return is_of_features_ || has_chromosomes_; }

  ColumnVerdict judge(Index cell, Meaning name, ColumnPlace place) const {
    const FirstLine line = line_at(cell);
    if (line.values.empty()) return ColumnVerdict::data;
    if (const ColumnVerdict verdict = by_name(line, name, place); verdict != ColumnVerdict::data)
      return verdict;
    return place.is_first && line.is_spaced_as_axis() ? ColumnVerdict::doubtful
                                                      : ColumnVerdict::data;
  }

 private:
  using Role = Meaning::Role;
  using Use = Meaning::Use;

  static ColumnVerdict no_data_if(bool shown) {
    return shown ? ColumnVerdict::no_data : ColumnVerdict::data;
  }

  /// The numbers of a column, without its gaps and words.
  std::vector<double> known_in(Index cell) const {
    std::vector<double> values = numbers_down(rows_, cell);
    std::erase_if(values, [](double value) { return std::isnan(value); });
    return values;
  }

  FirstLine line_at(Index cell) const {
    FirstLine line{known_in(cell), {}};
    for (Index other = near_.begin; other < near_.end; ++other) {
      const auto& values = columns_[other - near_.begin];
      if (other != cell && !values.empty()) line.others.push_back(values);
    }
    return line;
  }

  void read_names(const Margins& margins, const TableLayout& layout) {
    Index numbered = 0;
    CellReader names = margins.header->cells();
    for (Index cell = layout.header_shift; cell < near_.end; ++cell) {
      const std::string_view name = names.next().content;
      const Meaning meaning = meaning_of(name);
      const bool is_no_word = meaning.use == Use::only || margins.is_text[cell];
      has_chromosomes_ |= meaning.role == Role::chromosome && is_no_word;
      is_of_features_ |= meaning.of_features && is_no_word && cell <= near_.begin;
      if (margins.is_text[cell] || meaning.role != Role::none) continue;
      numbered += std::ranges::any_of(name, is_digit) ? 1 : -1;
    }
    has_numbered_names_ = numbered > 0;
  }

  /// Whether whole numbers can't be the counts of one word among the counts of others.
  bool is_set_apart(const FirstLine& line) const {
    return has_reals_ ||
           (has_numbered_names_ && (line.is_out_of_scale() || are_evenly_spaced(line.values)));
  }

  ColumnVerdict by_name(const FirstLine& line, Meaning name, ColumnPlace place) const {
    if (!name.is_id_or_axis() && !name.is_annotation() && name.role != Role::group) {
      return ColumnVerdict::data;
    }
    const Series values = line.values;
    if ((name.role == Role::id || name.role == Role::group) && !are_whole(values)) {
      return ColumnVerdict::data;
    }
    if (name.use == Use::only) {
      return no_data_if(has_reals_ || has_numbered_names_ || is_of_features() ||
                        2 * std::ranges::count(values, 0) < std::ssize(values));
    }
    if (name.is_annotation()) return as_annotation(values, name, place);
    if (name.role == Role::group) {
      if (!place.is_leading && !place.is_last) return ColumnVerdict::data;
      if (is_set_apart(line)) return ColumnVerdict::no_data;
      const bool is_often_absent = 4 * std::ranges::count(values, 0) >= std::ssize(values);
      return has_numbered_names_ && !is_often_absent ? ColumnVerdict::doubtful
                                                     : ColumnVerdict::data;
    }
    if (name.use == Use::quantity) {
      return no_data_if(place.is_leading && values.size() >= 4 &&
                        (line.is_alone_in(are_evenly_spaced) ||
                         (place.is_first && line.is_alone_in(looks_like_axis))));
    }
    if (place.is_leading) return as_id_or_axis(line, name.role, place);
    return no_data_if(looks_like_axis(values) || (name.role == Role::id && is_set_apart(line)));
  }

  ColumnVerdict as_annotation(Series values, Meaning name, ColumnPlace place) const {
    if (name.role == Role::description || name.role == Role::chromosome) {
      return no_data_if(is_of_features());
    }
    if (has_chromosomes_) return ColumnVerdict::no_data;
    if (name.role == Role::size && is_of_features_) return no_data_if(are_positive(values));
    // Lengths and positions run to hundreds of bases, and counts of one word seldom do.
    const bool is_large =
        2 * std::ranges::count_if(values, [](double n) { return n >= 200; }) > std::ssize(values);
    if (name.use == Use::quantity || !(place.is_leading || place.is_last) || !is_large ||
        !are_whole(values) || !are_positive(values)) {
      return ColumnVerdict::data;
    }
    return has_numbered_names_ ? ColumnVerdict::no_data : ColumnVerdict::doubtful;
  }

  /// Of a leading column whose name is an ordinary word.
  ColumnVerdict as_id_or_axis(const FirstLine& line, Role role, ColumnPlace place) const {
    const Series values = line.values;
    const Series start = values.first(std::min<std::size_t>(values.size(), 6));
    const bool comes_in_runs = std::ranges::is_sorted(values) && values.front() < values.back() &&
                               (place.is_first || values.size() >= 8) && values.size() >= 4;
    if (looks_like_axis(values) || comes_in_runs) return ColumnVerdict::no_data;
    if (start.size() == 6 && are_evenly_spaced(start)) return ColumnVerdict::no_data;
    if (is_set_apart(line) && are_whole(values)) return ColumnVerdict::no_data;
    if (role == Role::axis) {
      if (place.follows_axis || are_years(values)) return ColumnVerdict::no_data;
      if (place.is_first && are_ordered(values)) return ColumnVerdict::no_data;
    } else if (place.is_first ? are_distinct(values)
                              : values.size() >= 20 && line.is_alone_in(are_distinct)) {
      return ColumnVerdict::no_data;
    }
    // A word that is counted is absent from some rows, or about as common as the others.
    const bool may_name_rows = place.is_first
                                   ? std::ranges::count(values, values[0]) < std::ssize(values)
                                   : role == Role::id && are_distinct(values);
    return may_name_rows && are_whole(values) && are_positive(values) && line.is_out_of_scale()
               ? ColumnVerdict::doubtful
               : ColumnVerdict::data;
  }

  SampleRows rows_;
  Range near_;                                ///< the first cells after the labels
  std::vector<std::vector<double>> columns_;  ///< the numbers in each of those
  bool has_numbered_names_ = false;           ///< such as "s1" and "s2", which are no words
  bool has_reals_ = false;  ///< whether most of the numbers are fractions, which are no counts
  bool has_chromosomes_ = false;
  bool is_of_features_ = false;
};

}  // namespace dnmf::detail
