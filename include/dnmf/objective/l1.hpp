#pragma once

#include <dnmf/objective/term.hpp>

#include <numeric>

namespace dnmf {

/// The penalty weight·sum(X), which makes a factor sparse.
struct L1 {
  double weight = 0;

  double value(const FactorSums& sums) const {
    return weight * std::accumulate(sums.columns.begin(), sums.columns.end(), 0.0);
  }

  void add_bound(const FactorSums& /*sums*/, TermBound bound) const {
    for (double& slope : bound.slope) slope += weight;
  }

  Penalty penalty() const { return {.l1 = weight}; }
  std::string name() const { return detail::text("L1 ", weight); }
};

}  // namespace dnmf
