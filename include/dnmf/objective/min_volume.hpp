#pragma once

#include <dnmf/core/small_inverse.hpp>
#include <dnmf/objective/term.hpp>

namespace dnmf {

/// The penalty (λ/2)·logdet(I + XᵀX/δ), which draws the components together (Fu, Huang, Yang, Ma
/// and Sidiropoulos, 2016). It finds components that no line of A shows pure. The scale comes from
/// a Simplex on the other factor or, with none, from holding that factor's components at length 1.
///
/// λ is the weight times ‖A − WH‖²/k, and δ is a thousandth of a component's mean squared length.
/// Both are taken at the reference, so the weight is free of A's scale, and every run and every
/// resumption minimises the same thing.
struct MinVolume {
  static constexpr bool needs_reference = true;

  double weight = 0.05;

  double value(const FactorSums& sums) const {
    return lambda(sums) / 2 * inverse_of(sums).log_determinant;
  }

  /// The penalty is concave in XᵀX, so its tangent λ·(XᵀX + δI)⁻¹ bounds it.
  void add_bound(const FactorSums& sums, TermBound bound) const {
    const detail::SmallInverse inverse = inverse_of(sums);
    const Index k = sums.rank();
    for (Index e = 0; e < k * k; ++e) {
      bound.curvature(e / k, e % k) += lambda(sums) / delta(sums) * inverse(e / k, e % k);
    }
  }

  std::string name() const { return detail::text("volume ", weight); }

 private:
  double lambda(const FactorSums& sums) const {
    return weight * 2 * sums.reference_loss / sums.rank();
  }
  static double delta(const FactorSums& sums) {
    return 1e-3 * sums.reference_squares / sums.rank();
  }

  /// (I + XᵀX/δ)⁻¹
  static detail::SmallInverse inverse_of(const FactorSums& sums) {
    return {sums.rank(), [&](Index j, Index l) { return sums.gram(j, l) / delta(sums); }, 1};
  }
};

}  // namespace dnmf
