// What a run of numbers suggests about a row or a column.
#pragma once

#include <dnmf/core/index.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <span>
#include <vector>

namespace dnmf::detail {

using Series = std::span<const double>;

inline bool are_whole(Series values) {
  return std::ranges::all_of(values, [](double value) { return value == std::floor(value); });
}

inline bool are_positive(Series values) {
  return std::ranges::all_of(values, [](double value) { return value > 0; });
}

/// A NaN makes it false.
inline bool are_distinct(Series values) {
  return std::ranges::none_of(values, [](double value) { return std::isnan(value); }) &&
         std::set<double>(values.begin(), values.end()).size() == values.size();
}

/// Whether the values only rise or only fall. A NaN makes it false.
inline bool are_ordered(Series values) {
  const auto always = [&](const auto& compare) {
    return std::ranges::adjacent_find(values, std::not_fn(compare)) == values.end();
  };
  return always(std::less{}) || always(std::greater{});
}

/// The steps of a long axis may drift and be rounded. Those of a short one must be equal, or chance
/// would give them too often.
inline bool are_evenly_spaced(Series values) {
  if (values.size() < 3 || !are_ordered(values)) return false;
  const double step = (values.back() - values.front()) / static_cast<double>(values.size() - 1);
  const double slack = (values.size() < 8 ? 0.02 : 0.3) * std::abs(step);
  return std::ranges::adjacent_find(values, [&](double before, double after) {
           return std::abs(after - before - step) > slack;
         }) == values.end();
}

inline bool are_years(Series values) {
  return are_whole(values) &&
         std::ranges::all_of(values, [](double value) { return value >= 1900 && value <= 2100; });
}

/// Whether numbers are in an order that chance would seldom give, as wavelengths and years are.
inline bool looks_like_axis(Series values) {
  if (values.size() < 2 || !are_ordered(values)) return false;
  return values.size() >= 6 || (values.size() >= 4 && are_evenly_spaced(values)) ||
         are_years(values);
}

/// The first row or column of a table, and some of those that follow it.
struct FirstLine {
  std::vector<double> values;
  std::vector<std::vector<double>> others;

  /// Whether it passes a test that most of the others fail.
  template <std::predicate<Series> Test>
  bool is_alone_in(const Test& test) const {
    return test(Series{values}) && 2 * std::ranges::count_if(others, test) < std::ssize(others);
  }

  /// Whether its mean is over three times that of the others, or under a third of it.
  bool is_out_of_scale() const {
    const auto mean = [](Series some) {
      return std::accumulate(some.begin(), some.end(), 0.0) / static_cast<double>(some.size());
    };
    double usual = 0;
    for (const Series some : others) usual += mean(some) / static_cast<double>(others.size());
    return mean(values) > 3 * usual || 3 * mean(values) < usual;
  }

  /// Whether it is spaced as an axis is, and as measurements never are. A short line must be years,
  /// or lie far above all the others.
  bool is_spaced_as_axis() const {
    if (values.size() < 2) return false;
    const auto is_far_below = [least = std::min(values.front(), values.back())](Series some) {
      return std::ranges::none_of(some, [&](double value) { return 10 * value >= least; });
    };
    if (are_ordered(values) && is_alone_in(are_years)) return true;
    return is_alone_in(are_evenly_spaced) &&
           (values.size() >= 5 ||
            (others.size() >= 2 && std::ranges::all_of(others, is_far_below)));
  }
};

}  // namespace dnmf::detail
