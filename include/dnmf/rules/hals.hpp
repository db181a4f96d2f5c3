#pragma once

#include <dnmf/core/error.hpp>
#include <dnmf/rules/on_simplex.hpp>

namespace dnmf {

/// Hierarchical alternating least squares for ½‖A − WH‖² (Cichocki and Phan, 2009).
struct Hals {
  static constexpr auto product = Product::linear;  // p = a·y
  using SimplexUpdate = Hals;

  /// More than one reuses the costly p (Gillis and Glineur, 2012).
  int sweeps = 1;

  /// s += yᵀy
  void summary(Step auto& step, ConstFactor auto y, Factor auto s) const { step.gram(y, s); }

  /// For each j: x_j ← max(0, x_j + (p_j − x·s_j) / s_jj)
  void update(Step auto& step, Factor auto x, ConstFactor auto p, ConstFactor auto s) const {
    if (sweeps < 1) detail::refuse("HALS needs at least one sweep, not ", sweeps);
    const int count = detail::sweeps_at(step.context, sweeps);
    if (step.context.simplex) return detail::solve_on_simplex(step, x, p, s, count);
    step.coordinate_sweeps(x, p, s, count);
  }

  std::string name() const { return "hals " + std::to_string(sweeps); }
};

}  // namespace dnmf
