// Steps for a factor whose partner is held, so that each row is a problem of its own.
#pragma once

#include <dnmf/rules/bpp.hpp>
#include <dnmf/rules/hals.hpp>
#include <dnmf/rules/newton.hpp>

namespace dnmf::detail {

/// Coordinate descent creeps where components are alike, and then looks as if it had arrived. So
/// it only finds a row's support here, and pivoting solves the row.
struct ExactHals : Hals {
  template <Factor View, ConstFactor ConstView>
  void update(Step auto& step, View x, ConstView p, ConstView s) const {
    Hals::update(step, x, p, s);
    Bpp{}.update(step, x, p, s);
  }

  std::string name() const { return "exact " + Hals::name(); }
};

/// Moves a row to the least of its quadratic, or as far toward it as keeps a share of each entry.
template <Factor View, ConstFactor ConstView>
struct PivotRow {
  Pivoting<View, ConstView, true> solve;
  ConstView before;
  double least;

  DNMF_HOST_DEVICE void operator()(Index i, double* scratch) const {
    const View& x = solve.x;
    for (Index j = solve.fixed; j < x.cols; ++j) {
      if (x(i, j) <= 1.001 * least * before(i, j)) x(i, j) = 0;
    }
    solve(i, scratch);
    for (Index j = solve.fixed; j < x.cols; ++j) x(i, j) += least * (before(i, j) - x(i, j));
  }
};

/// The same for Newton's steps, once the first few have brought most rows to rest. It needs each
/// row as it was before the step, which a Stop by rows keeps at the end of the state.
struct ExactNewton : Newton {
  Index first_exact = 0;  ///< the iteration

  template <Factor View, ConstFactor ConstView>
  void update(Step auto& step, View x, ConstView p, ConstView s) const {
    Newton::update(step, x, p, s);
    const StepContext& context = step.context;
    if (context.iteration < first_exact) return;
    using Solve = Pivoting<View, ConstView, true>;
    const double least = Loss{product, beta}.is_frobenius() ? 0 : least_share;
    const View before = step.state.slice_cols({step.state.cols - x.cols, step.state.cols});
    step.for_each_row(
        x.rows, Solve::scratch_size(x.cols),
        PivotRow<View, ConstView>{{x, p, s, context.penalty, context.fixed}, before, least});
  }

  std::string name() const { return "exact " + Newton::name(); }
};

}  // namespace dnmf::detail
