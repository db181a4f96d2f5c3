#pragma once

#include <dnmf/objective/term.hpp>

namespace dnmf {

/// The penalty weight·‖X‖²/2, which keeps a factor small.
struct L2 {
  double weight = 0;

  double value(const FactorSums& sums) const {
    double squares = 0;
    for (Index j = 0; j < sums.rank(); ++j) squares += sums.gram(j, j);
    return weight / 2 * squares;
  }

  void add_bound(const FactorSums& sums, TermBound bound) const {
    for (Index j = 0; j < sums.rank(); ++j) bound.curvature(j, j) += weight;
  }

  Penalty penalty() const { return {.l2 = weight}; }
  std::string name() const { return detail::text("L2 ", weight); }
};

}  // namespace dnmf
