#pragma once

#include <dnmf/objective/term.hpp>

#include <algorithm>
#include <vector>

namespace dnmf {

/// The penalty x·slopeᵀ + ½·x·curvature·xᵀ on each row x. A fit gives what its terms came to for a
/// row of W in this form, so that new rows can be penalised as its own were.
struct Quadratic {
  std::vector<double> slope{};      ///< k numbers
  std::vector<double> curvature{};  ///< k x k

  double value(const FactorSums& sums) const {
    const Index k = checked_rank(sums);
    double total = 0;
    for (Index j = 0; j < k; ++j) total += slope[j] * sums.columns[j];
    for (Index e = 0; e < k * k; ++e) total += curvature[e] * sums.gram(e / k, e % k) / 2;
    return total;
  }

  void add_bound(const FactorSums& sums, TermBound bound) const {
    const Index k = checked_rank(sums);
    for (Index j = 0; j < k; ++j) bound.slope[j] += slope[j];
    for (Index e = 0; e < k * k; ++e) bound.curvature(e / k, e % k) += curvature[e];
  }

  /// The same penalty after component c has become the old order[c] times scales[order[c]]. A
  /// component with a scale of 0 has been cleared, and keeps no penalty.
  Quadratic rescaled(std::span<const Index> order, std::span<const double> scales) const {
    const auto undo = [&](Index j) { return scales[j] > 0 ? 1 / scales[j] : 0; };
    Quadratic changed;
    for (const Index j : order) {
      changed.slope.push_back(slope[j] * undo(j));
      for (const Index l : order) {
        changed.curvature.push_back(curvature[j * order.size() + l] * undo(j) * undo(l));
      }
    }
    return changed;
  }

  /// The same as L1 and L2 penalties, if it treats all components alike.
  std::optional<Penalty> as_uniform() const {
    const Index k = std::ssize(slope);
    for (Index e = 0; e < std::ssize(curvature); ++e) {
      if (slope[e / k] != slope[0] || curvature[e] != (e / k == e % k ? curvature[0] : 0))
        return {};
    }
    return curvature.empty() ? Penalty{} : Penalty{slope[0], curvature[0]};
  }

  std::string name() const {
    std::string words = "quadratic";
    for (const double number : slope) words += detail::text(" ", number);
    for (const double number : curvature) words += detail::text(" ", number);
    return words;
  }

 private:
  Index checked_rank(const FactorSums& sums) const {
    const Index k = sums.rank();
    if (std::ssize(slope) != k || std::ssize(curvature) != k * k) {
      detail::refuse("a quadratic penalty of ", slope.size(), " components doesn't suit rank ", k);
    }
    return k;
  }
};

}  // namespace dnmf
