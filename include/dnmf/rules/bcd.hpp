#pragma once

#include <dnmf/rules/momentum.hpp>
#include <dnmf/rules/rule.hpp>

namespace dnmf {
namespace detail {

/// One projected gradient step for one row, from a point ahead of it.
template <Factor View, ConstFactor ConstView>
struct ProximalStep {
  View x;
  View before;
  ConstView p;
  ConstView s;
  Penalty penalty;
  Index fixed;
  double weight;

  DNMF_HOST_DEVICE void operator()(Index i, double* ahead) const {
    const Index k = x.cols;
    for (Index j = 0; j < k; ++j) {
      ahead[j] = x(i, j) + (j < fixed ? 0 : weight * (x(i, j) - before(i, j)));
      before(i, j) = x(i, j);
    }
    for (Index j = fixed; j < k; ++j) {
      const double curvature = s(k, j) + penalty.l2;
      double slope = penalty.l1 + penalty.l2 * ahead[j] - p(i, j);
      for (Index l = 0; l < k; ++l) slope += s(j, l) * ahead[l];
      const double next = curvature > 0 ? ahead[j] - slope / curvature : x(i, j);
      x(i, j) = next > 0 ? next : 0;
    }
  }
};

/// The last row of s ← the sums of the rows above it.
template <Factor View>
struct SumGramRows {
  View s;

  DNMF_HOST_DEVICE void operator()(Index j) const {
    s(s.cols, j) = 0;
    for (Index l = 0; l < s.cols; ++l) s(s.cols, j) += s(j, l);
  }
};

}  // namespace detail

/// Block coordinate descent with extrapolation for ½‖A − WH‖² (Xu and Yin, 2013). Column j steps by
/// 1 / Σ_l s_jl, which bounds the curvature as the spectral norm does but needs no eigenvalue.
struct Bcd {
  static constexpr auto product = Product::linear;  // p = a·y
  static constexpr int check_every = 1;

  Index summary_rows(Index rank) const { return rank + 1; }
  Index state_columns(Index rank) const { return rank; }

  /// s += yᵀy
  void summary(Step auto& step, ConstFactor auto y, Factor auto s) const {
    step.gram(y, s.slice_rows({0, s.cols}));
  }

  template <Factor View>
  void prepare(Step auto& step, View s) const {
    step.for_each_row(s.cols, detail::SumGramRows<View>{s});
  }

  /// x ← max(0, z − (z·s − p) ⊘ Σs), where z = x + ω·(x − the x before)
  template <Factor View, ConstFactor ConstView>
  void update(Step auto& step, View x, ConstView p, ConstView s) const {
    const StepContext& context = step.context;
    step.for_each_row(
        x.rows, x.cols,
        detail::ProximalStep<View, ConstView>{x, step.state, p, s, context.penalty, context.fixed,
                                              detail::Momentum{context}});
  }

  std::string name() const { return "bcd"; }
};

}  // namespace dnmf
