// Keeps the scale of each component shared between the two factors.
#pragma once

#include <dnmf/solve/starts.hpp>

namespace dnmf::detail {

/// The loss stays the same if a component grows in one factor and shrinks in the other, so nothing
/// stops extrapolated multiplicative steps from running off that way. It is brought back once its
/// two sums differ by so many powers of 2.
inline constexpr int most_imbalance = 20;

/// Whether the runs are looked at after an iteration. The drift is at most about a factor of 2 an
/// iteration. Terms on both factors set the scale themselves.
inline bool is_due_for_balance(const Objective& objective, Index iteration) {
  return iteration % 20 == 0 && (!objective.has_terms() || objective.of_unit_length());
}

/// Collective. Evens out the components that have drifted, in the host's copy of a run's factors
/// and of the earlier ones that its state begins with. Powers of 2 do that without rounding. It
/// returns whether any had. `room` is for 2k numbers.
template <Scalar T>
bool balance(const Problem<T>& problem, RunState<T>& run, std::span<double> room) {
  const Index k = run.spec.rank;
  const ByAxis<std::span<double>> sums{room.first(k), room.subspan(k, k)};
  std::ranges::fill(room, 0);
  for (const Axis axis : both_axes) {
    if (!problem.counts(axis)) continue;
    for_each_part(run.factors[axis].factor, [&](DenseView<T> x, Range) {
      for_each_entry(x, [&](Index, Index j, double value) { sums[axis][j] += value; });
    });
  }
  sum_in_place(problem.a.comm(), room);
  const std::span<double> shifts = sums.rows;
  for (Index j = 0; j < k; ++j) {
    const double ratio = sums.rows[j] / sums.cols[j];
    const bool is_free = j >= problem.objective.fixed_components() && std::isnormal(ratio);
    const int half = is_free ? std::ilogb(ratio) / 2 : 0;
    shifts[j] = 2 * std::abs(half) > most_imbalance ? half : 0;
  }
  if (std::ranges::count(shifts, 0) == k) return false;

  for (const Axis axis : both_axes) {
    const auto shift = [&](DenseView<T> all, Range) {
      const DenseView<T> x = all.slice_cols({0, k});
      for_each_entry(x, [&](Index i, Index j, T value) {
        x(i, j) = std::ldexp(value, static_cast<int>(axis == Axis::rows ? -shifts[j] : shifts[j]));
      });
    };
    for_each_part(run.factors[axis].factor, shift);
    for_each_part(run.factors[axis].state, shift);
  }
  return true;
}

}  // namespace dnmf::detail
