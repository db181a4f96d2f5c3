// How much better a fit of few lines looks on those lines than it is.
#pragma once

#include <dnmf/core/small_inverse.hpp>
#include <dnmf/select/measures.hpp>

namespace dnmf::detail {

/// Collective. The share of the loss that a fit gains by following the noise of its own lines along
/// `axis`. That is twice their mean leverage, weighted by their errors; and at least twice the
/// unknowns for each known entry, which is more where the lines are sparse.
template <Scalar T>
double optimism(const AnyMatrix<T>& a, const Factorization<T>& fit, Axis axis, const Gaps<T>& gaps,
                double known_entries) {
  const Index k = fit.w.cols(), lines = a.shape().along(axis);
  const Shape bins = Block::oriented(axis, {0, lines}, {0, 1}).shape();
  const std::vector<double> errors = squared_errors(a, fit, {}, bins, gaps).errors[axis];
  const FactorShare share = shares_of(a)[axis];
  const DenseBlock<T> x = tall_factor(fit, axis);
  std::vector<double> units = share.lengths(x);
  for (double& length : units) length = reciprocal(length);
  const std::vector<double> gram = share.products(x, x);
  const SmallInverse inverse{
      k, [&](Index j, Index l) { return gram[j * k + l] * units[j] * units[l]; }, 1e-6};
  double sum = 0;
  for_each_entry(x.view(), [&](Index i, Index j, double value) {
    for (Index l = 0; l < k; ++l) {
      sum += errors[share.rows.begin + i] * value * units[j] * inverse(j, l) * x.view()(i, l) *
             units[l];
    }
  });
  const double leverage =
      share.added_up({sum})[0] * reciprocal(std::accumulate(errors.begin(), errors.end(), 0.0));
  return 2 * std::max(leverage, 1.0 * k * a.shape().along(other(axis)) / known_entries);
}

}  // namespace dnmf::detail
