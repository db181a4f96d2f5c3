#pragma once

#include <dnmf/core/error.hpp>
#include <dnmf/rules/on_simplex.hpp>

namespace dnmf {
namespace detail {

/// A multiplicative step for one row, from its Newton product under KL. The step's numerator is
/// x·T, and its denominator is twice that, less b − s.
template <Factor View, ConstFactor ConstView>
struct ScaleRow {
  /// Beyond this factor, the denominator would be lost in the rounding of that difference.
  static constexpr double most_growth = 1000;

  RowProblems<View, ConstView> all;

  DNMF_HOST_DEVICE void operator()(Index i, double* above) const {
    const View& x = all.x;
    const Index k = x.cols;
    const auto* const t = all.p.row(i) + all.p.cols - triangle(k);
    for (Index j = 0; j < k; ++j) {
      above[j] = 0;
      for (Index l = 0; l < k; ++l) {
        above[j] += t[l < j ? triangle(j) + l : triangle(l) + j] * double{x(i, l)};
      }
    }
    for (Index j = all.fixed; j < k; ++j) {
      double below = 2 * above[j] - all.p(i, j) + all.penalty.l1 + all.penalty.l2 * x(i, j);
      if (all.s.rows > 0) below += all.s(0, j);
      if (below < above[j] / most_growth) below = above[j] / most_growth;
      if (below > 0 && above[j] >= 0) x(i, j) *= above[j] / below;
    }
  }
};

}  // namespace detail

/// A Newton step for each row, from the row's own Hessian (Lesens, Cohen and Uçar, 2026). Under
/// the Kullback-Leibler loss it needs several times fewer iterations than MuKl, at k²/2 for each
/// entry in place of k. Under the Frobenius loss it is least squares with missing values or
/// weights.
struct Newton {
  static constexpr auto product = Product::newton;  // p = [b, T]
  static constexpr double least_share = 0.1;
  using SimplexUpdate = Newton;

  double beta = 1;  ///< 1 or 2
  int sweeps = 5;   ///< of coordinate descent, on each row's quadratic

  /// s += the column sums of y, where those stand for the zeros of A
  void summary(Step auto& step, ConstFactor auto y, Factor auto s) const { step.column_sums(y, s); }

  /// x ← about the least of ½·z·T·zᵀ − z·(b − s)ᵀ. Far from its minimum the KL loss is no
  /// quadratic, so there an entry keeps at least a tenth of its value.
  template <Factor View, ConstFactor ConstView>
  void update(Step auto& step, View x, ConstView p, ConstView s) const {
    if (sweeps < 1) detail::refuse("a Newton step needs at least one sweep, not ", sweeps);
    const StepContext& context = step.context;
    const bool is_exact = detail::Loss{product, beta}.is_frobenius();
    const detail::RowProblems<View, ConstView> problems{
        .x = x,
        .p = p,
        .s = s,
        .penalty = context.penalty,
        .fixed = context.fixed,
        .least = is_exact ? 0 : least_share,
        .sweeps = is_exact ? detail::sweeps_at(context, sweeps) : sweeps};
    if (context.simplex) return detail::solve_on_simplex(step, problems);
    // Under KL a Newton step at most doubles a row, and a multiplicative one finds its scale.
    if (context.first && !is_exact) {
      return step.for_each_row(x.rows, x.cols, detail::ScaleRow<View, ConstView>{problems});
    }
    step.solve_rows(problems);
  }

  std::string name() const { return "newton " + std::to_string(sweeps); }
};

}  // namespace dnmf
