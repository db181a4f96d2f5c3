// The over-dispersed columns of a matrix of counts, by the rule of cNMF (Kotliar et al., 2019).
#pragma once

#include <dnmf/prepare/groups.hpp>

#include <cmath>
#include <numeric>
#include <span>
#include <vector>

namespace dnmf::detail {

/// The value below which a share of some sorted values lies, interpolated as NumPy does.
inline double quantile_of_sorted(std::span<const double> sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], place - below);
}

/// The `count` places of the highest values, in no order. Of equal values, the first come first.
inline std::vector<Index> places_of_highest(std::span<const double> values, Index count) {
  std::vector<Index> places(values.size());
  std::iota(places.begin(), places.end(), 0);
  count = std::min(count, std::ssize(places));
  std::nth_element(places.begin(), places.begin() + count, places.end(), [&](Index a, Index b) {
    return values[a] != values[b] ? values[a] > values[b] : a < b;
  });
  places.resize(count);
  return places;
}

/// Each column's Fano factor f = variance / μ, over the a²μ + b that noise alone would give it.
/// a is the least coefficient of variation among the 20 columns of highest mean. b is the median f
/// of the columns whose μ and f both lie between their 10% and 90% quantiles. An empty column
/// gets −1.
inline std::vector<double> overdispersion(std::span<const double> means,
                                          std::span<const double> variances) {
  const Index n = std::ssize(means);
  std::vector<double> scores(n, -1), fanos, typical;
  const auto fano = [&](Index j) { return variances[j] / means[j]; };
  for (Index j = 0; j < n; ++j) {
    if (means[j] > 0) fanos.push_back(fano(j));
  }
  if (fanos.empty()) return scores;

  double a_squared = std::numeric_limits<double>::max();
  for (const Index j : places_of_highest(means, 20)) {
    if (means[j] > 0) a_squared = std::min(a_squared, fano(j) / means[j]);
  }
  const auto middle_of = [](std::vector<double> values) {
    std::ranges::sort(values);
    return [low = quantile_of_sorted(values, 0.1), high = quantile_of_sorted(values, 0.9)](
               double value) { return low < value && value < high; };
  };
  const auto is_middling_mean = middle_of({means.begin(), means.end()});
  const auto is_middling_fano = middle_of(fanos);
  for (Index j = 0; j < n; ++j) {
    if (means[j] > 0 && is_middling_mean(means[j]) && is_middling_fano(fano(j))) {
      typical.push_back(fano(j));
    }
  }
  if (typical.empty()) typical = fanos;
  std::ranges::sort(typical);
  const double b = quantile_of_sorted(typical, 0.5);

  for (Index j = 0; j < n; ++j) {
    const double expected = a_squared * means[j] + b;
    if (means[j] > 0) scores[j] = expected > 0 ? fano(j) / expected : fano(j);
  }
  return scores;
}

/// Each column's standing within the groups, which is higher for a better one. It comes from the
/// geometric mean of its places in their orders of over-dispersion, each counting as its rows do.
/// So a column that leads one group stays ahead of one that is middling in all.
inline std::vector<double> standing_in_groups(const PerLine<double>& means,
                                              const PerLine<double>& variances,
                                              const RowGroups& groups) {
  const Index n = means.size() / groups.count();
  std::vector<double> standing(n), own_means(n), own_variances(n);
  for (Index g = 0; g < groups.count(); ++g) {
    const auto take = [&](Index j) {
      own_means[j] = means[j * groups.count() + g];
      own_variances[j] = variances[j * groups.count() + g];
    };
    for_each_evicting<1_KiB>({0, n}, take, means, variances);
    const std::vector<double> scores = overdispersion(own_means, own_variances);
    std::vector<double> sorted = scores;
    std::ranges::sort(sorted);
    for (Index j = 0; j < n; ++j) {
      // Columns that differ only by rounding share the last of their places, in any layout.
      const double least = scores[j] - 1e-9 * std::abs(scores[j]);
      const auto place = sorted.end() - std::ranges::lower_bound(sorted, least);
      standing[j] -= static_cast<double>(groups.sizes[g]) * std::log(static_cast<double>(place));
    }
  }
  return standing;
}

/// Ranking holds six numbers for each column, or eight within groups. Throws if they are beyond the
/// cap.
inline void check_room_to_rank(Index columns, const RowGroups& groups, const Budget& budget) {
  const Index bytes = (groups.count() > 1 ? 8 : 6) * size_of<double> * columns;
  if (budget.memory == 0 || bytes <= std::max(budget.memory, 16_MiB)) return;
  refuse("the step 'variable' of `prepare` needs ", bytes_text(bytes), " to rank ", columns,
         " columns: raise `memory`, put min-rows before it, or use `transpose` if the columns are",
         " the samples");
}

/// The `count` most over-dispersed columns, or all if there are no more, in their own order.
inline Picks variable_columns(const PerLine<double>& means, const PerLine<double>& variances,
                              const RowGroups& groups, Index count, const Budget& budget) {
  const std::vector<double> scores = groups.count() > 1
                                         ? standing_in_groups(means, variances, groups)
                                         : overdispersion(means.values(), variances.values());
  std::vector<Index> best = places_of_highest(scores, count);
  std::ranges::sort(best);
  return {std::ssize(best), std::ssize(scores), budget, [&](Index i) { return best[i]; }};
}

}  // namespace dnmf::detail
