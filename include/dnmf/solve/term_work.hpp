// Puts a bound on the terms into a half-step's product and summary, on either backend. A rule then
// minimises the terms with the loss, and never knows of them.
#pragma once

#include <dnmf/core/step.hpp>

namespace dnmf::detail {

/// For least squares, where all rows share a Gram matrix: to ← from + the curvature. No entry may
/// be negative, or a multiplicative step would be too. So a negative one is moved to `rest`, for
/// AddBound to apply at the present x, and the diagonal gains as much, which keeps it a bound.
template <Factor View, ConstFactor ConstView>
struct AddCurvature {
  View to;
  ConstView from;
  ConstView bound;
  View rest;

  DNMF_HOST_DEVICE void operator()(Index j) const {
    double moved = 0;
    for (Index l = 0; l < to.cols; ++l) {
      const double sum = from(j, l) + bound(j, l);
      rest(j, l) = sum < 0 ? -sum : 0;
      to(j, l) = sum < 0 ? 0 : sum;
      moved += rest(j, l);
    }
    rest(j, j) += moved;
    to(j, j) += moved;
  }
};

/// Changes a row of p so that the rule's own step takes the bound into account.
template <Factor View, ConstFactor ConstView>
struct AddBound {
  Product product;
  ConstView x;
  View p;
  ConstView s;
  ConstView bound;  ///< the curvature, and below it the slope
  ConstView rest;   ///< see AddCurvature
  Penalty penalty;  ///< that the rule applies itself
  /// For least squares, the rule's L1 penalty includes this much of each slope. It is the largest
  /// one, so p only grows.
  double common_slope = 0;
  bool has_rest = true;  ///< false where no curvature is negative
  /// With a graph, the slope of row i loses pulls(i, j)·strengths(0, j); see PullRows.
  ConstView pulls{};
  ConstView strengths{};

  DNMF_HOST_DEVICE void operator()(Index i) const {
    if (product == Product::linear) return add_to_products(i);
    const Index k = x.cols;
    for (Index j = 0; j < k; ++j) {
      if (product == Product::newton) {
        p(i, j) -= slope_of(i, j);
        for (Index l = 0; l <= j; ++l) p(i, p.cols - triangle(k) + triangle(j) + l) += bound(j, l);
      } else {
        split(i, j);
      }
    }
  }

 private:
  /// Each part is a loop of its own, which most jobs skip or can do in vectors.
  DNMF_HOST_DEVICE void add_to_products(Index i) const {
    using T = std::remove_cvref_t<decltype(*p.data)>;
    const Index k = x.cols;
    T* const to = p.row(i);
    const T* const slopes = bound.row(k);
    const auto common = static_cast<T>(common_slope);
    if (pulls.cols > 0) {
      const T *const pull = pulls.row(i), *const strength = strengths.data;
      for (Index j = 0; j < k; ++j) to[j] += common - slopes[j] + pull[j] * strength[j];
    } else {
      for (Index j = 0; j < k; ++j) to[j] += common - slopes[j];
    }
    for (Index j = 0; has_rest && j < k; ++j) {
      double pull = 0;
      for (Index l = 0; l < k; ++l) pull += rest(j, l) * x(i, l);
      to[j] += pull;
    }
  }

  DNMF_HOST_DEVICE double slope_of(Index i, Index j) const {
    return bound(x.cols, j) - (pulls.cols > 0 ? pulls(i, j) * strengths(0, j) : 0);
  }

  /// A multiplicative step takes the gradient's positive part below, and its negative part above.
  ///
  /// The curvature's part grows with x. Held at its present value, it would make a strong penalty
  /// swing x to and fro for ever. So the step is the root r of below + curved·r = above / r, which
  /// is the bound's minimum under KL, and stops short of it under the other losses.
  DNMF_HOST_DEVICE void split(Index i, Index j) const {
    const Index k = x.cols;
    const double slope = slope_of(i, j);
    double curved = 0, pull = slope > 0 ? 0 : -slope;
    for (Index l = 0; l < k; ++l) {
      const double part = bound(j, l) * x(i, l);
      curved += part > 0 ? part : 0;
      pull -= part > 0 ? 0 : part;
    }
    const bool has_own_denominator = product == Product::beta;
    const double of_rule =
        (has_own_denominator ? p(i, p.cols - k + j) : s(0, j)) + penalty.l1 + penalty.l2 * x(i, j);
    const double above = p(i, j) + pull, below = of_rule + (slope > 0 ? slope : 0);
    const double whole = (below + sqrt(below * below + 4 * above * curved)) / 2;
    p(i, j) = above;
    if (!(whole > of_rule)) return;
    if (has_own_denominator) {
      p(i, p.cols - k + j) += whole - of_rule;
    } else {
      p(i, j) = above * (of_rule / whole);
    }
  }
};

}  // namespace dnmf::detail
