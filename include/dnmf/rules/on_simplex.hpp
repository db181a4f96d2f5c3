// The steps of Hals and Newton for rows that must sum to 1.
#pragma once

#include <dnmf/rules/rule.hpp>

namespace dnmf::detail {

/// Divides a row by its sum. A row of zeros stays so, unless it `fills` it with equal shares.
template <Factor View>
struct ScaleToSimplex {
  using T = typename View::value_type;
  View x;
  bool fills = false;

  DNMF_HOST_DEVICE void operator()(Index i) const {
    T* const row = x.row(i);
    const Index k = x.cols;
    T sum = 0;
    for (Index j = 0; j < k; ++j) sum += row[j];
    const bool is_empty = !(sum > T{1e-30F});
    const T by = is_empty ? 0 : 1 / sum, rest = is_empty && fills ? T{1} / static_cast<T>(k) : 0;
    for (Index j = 0; j < k; ++j) row[j] = row[j] * by + rest;
  }
};

/// SimplexProblems for one row, for a backend that has no kernel of its own for them.
template <Factor View, ConstFactor ConstView>
struct SolveOnSimplex {
  SimplexProblems<View, ConstView> all;
  /// Whether the row has its own Hessian, as in RowProblems. Then s is one row or none.
  bool has_own_hessian = false;
  double least = 0;  ///< the share of its value that each entry keeps

  DNMF_HOST_DEVICE double hessian(Index i, Index j, Index l) const {
    const Index at =
        all.p.cols - triangle(all.x.cols) + (l < j ? triangle(j) + l : triangle(l) + j);
    return (has_own_hessian ? all.p(i, at) : all.s(j, l)) + (j == l ? all.l2 : 0);
  }

  DNMF_HOST_DEVICE double slope(Index i, Index j) const {
    double sum = (has_own_hessian && all.s.rows > 0 ? all.s(0, j) : 0) - all.p(i, j);
    for (Index l = 0; l < all.x.cols; ++l) sum += hessian(i, j, l) * all.x(i, l);
    return sum;
  }

  DNMF_HOST_DEVICE void operator()(Index i, double* bounds) const {
    const View& x = all.x;
    for (Index j = 0; j < x.cols; ++j) bounds[j] = least * x(i, j);
    for (int sweep = 0; sweep < all.sweeps; ++sweep) {
      Index top = 0;
      for (Index j = 1; j < x.cols; ++j) top = x(i, j) > x(i, top) ? j : top;
      for (Index j = 0; j < x.cols; ++j) {
        if (j == top) continue;
        const double ends = (1 + all.damping) * (hessian(i, j, j) + hessian(i, top, top));
        const double curvature = ends - 2 * hessian(i, j, top) + 1e-300;
        const double wanted = (slope(i, top) - slope(i, j)) / curvature;
        const double moved = fmin(fmax(wanted, bounds[j] - x(i, j)), x(i, top) - bounds[top]);
        x(i, j) = fmax(x(i, j) + moved, 0.0);
        x(i, top) = fmax(x(i, top) - moved, 0.0);
      }
    }
  }
};

/// For rows that share the Gram matrix s.
template <Step S, Factor View, ConstFactor ConstView>
void solve_on_simplex(S& step, View x, ConstView p, ConstView s, int sweeps) {
  step.for_each_row(x.rows, ScaleToSimplex<View>{.x = x, .fills = true});
  const SimplexProblems<View, ConstView> problems{x, p, s, step.context.penalty.l2, sweeps};
  if constexpr (requires { step.solve_rows(problems); }) {
    step.solve_rows(problems);
  } else {
    step.for_each_row(x.rows, x.cols, SolveOnSimplex<View, ConstView>{problems});
  }
}

/// For rows that have Hessians of their own.
template <Step S, Factor View, ConstFactor ConstView>
void solve_on_simplex(S& step, const RowProblems<View, ConstView>& rows) {
  const auto& [x, p, s, penalty, fixed, least, sweeps] = rows;
  step.for_each_row(x.rows, ScaleToSimplex<View>{.x = x, .fills = true});
  step.for_each_row(x.rows, x.cols,
                    SolveOnSimplex<View, ConstView>{{x, p, s, penalty.l2, sweeps}, true, least});
}

}  // namespace dnmf::detail
