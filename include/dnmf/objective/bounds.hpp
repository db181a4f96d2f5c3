// Turns an objective's terms into the quadratics that a half-step adds to each row's problem.
#pragma once

#include <dnmf/objective/objective.hpp>
#include <dnmf/objective/quadratic.hpp>

namespace dnmf::detail {

/// How a run's numbers relate to the caller's: each is the caller's times its scale here.
struct Scales {
  double loss = 1;
  ByAxis<double> factors{1, 1};
};

/// See FactorSums.
struct Reference {
  double loss = 0;
  ByAxis<double> squares{0, 0};
};

/// A factor's graph, as Neighbours shows it.
struct Smoothing {
  double degree = 0;                ///< what its weights were divided by
  double steepest = 0;              ///< the curvature that suits every row, with those weights
  std::vector<double> roughness{};  ///< of each component: Σ g_ij·(x_i − x_j)² over the edges
};

/// The terms of one run. The caller fills in `sums`, in the run's own units, and calls `evaluate`.
/// Nothing is allocated after construction, but by the terms themselves.
class Bounds {
 public:
  Bounds(const Objective& objective, Index rank, Scales scales, Reference reference)
      : objective_(objective), rank_(rank), scales_(scales), reference_(reference) {
    for (Table* table : {&sums_.rows, &sums_.cols, &bounds_.rows, &bounds_.cols, &shown_}) {
      table->resize((rank + 1) * rank);
    }
    multipliers_.resize(rank);
    for (const Axis axis : both_axes) strengths_[axis].resize(rank);
  }

  /// A factor's Gram matrix, and below it one row with the sums of its columns.
  DenseView<double> sums(Axis axis) { return view(sums_[axis]); }
  /// The curvature for a factor's rows, and below it one row with the slope.
  DenseView<double> bound(Axis axis) { return view(bounds_[axis]); }

  /// The caller fills this in too, for a factor with a graph.
  ByAxis<Smoothing> smoothing;
  /// What each component of a row's pull is multiplied by, to be taken off its slope.
  std::span<const double> strengths(Axis axis) const { return strengths_[axis]; }

  /// Renews both bounds, and returns the value of the terms that they stand for.
  double evaluate() {
    for (const Axis axis : both_axes) std::ranges::fill(bounds_[axis], 0);
    double value = 0;
    for (const Axis axis : both_axes) {
      if (!objective_.terms[axis].empty()) value += evaluate(axis);
    }
    return value * loss_scale();
  }

  /// All that the terms add to a row of W, uniform ones too, as of the last `evaluate`. A new row
  /// has no neighbours, so a graph adds nothing.
  Quadratic on_w() {
    const Penalty uniform = objective_.penalty(Axis::rows);
    const double by = scales_.factors.rows;
    const DenseView<double> found = bound(Axis::rows);
    Quadratic all;
    for (Index j = 0; j < rank_; ++j) {
      all.slope.push_back(found(rank_, j) * by / scales_.loss + uniform.l1);
      for (Index l = 0; l < rank_; ++l) {
        const double of_graph = j == l ? smoothing.rows.steepest * strengths_.rows[j] : 0;
        all.curvature.push_back((found(j, l) - of_graph) * by * by / scales_.loss +
                                (j == l ? uniform.l2 : 0));
      }
    }
    return all;
  }

 private:
  using Table = std::vector<double>;

  DenseView<double> view(Table& table) const { return {table.data(), rank_ + 1, rank_}; }
  double loss_scale() const {
    return scales_.loss * objective_.shares.rows * objective_.shares.cols;
  }
  bool moves_scale(Axis axis, Index j) const {
    return objective_.of_unit_length() == other(axis) && j >= objective_.fixed_components();
  }

  /// The factor as its terms see it: whole, in the caller's units, and with any scale that the
  /// other factor gives up.
  FactorSums shown(Axis axis) {
    const Axis across = other(axis);
    for (Index j = 0; j < rank_; ++j) {
      const double length =
          std::sqrt(sums(across)(j, j) / objective_.shares[across]) / scales_.factors[across];
      multipliers_[j] = (moves_scale(axis, j) ? length : 1) / scales_.factors[axis];
    }
    const DenseView<double> table = view(shown_);
    for_each_entry(sums(axis), [&](Index j, Index l, double sum) {
      table(j, l) = sum * multiplier(j) * multiplier(l) / objective_.shares[axis];
    });
    return {{table.row(rank_), static_cast<std::size_t>(rank_)},
            table.slice_rows({0, rank_}),
            reference_.loss,
            reference_.squares[axis]};
  }

  double multiplier(Index j) const { return j < rank_ ? multipliers_[j] : 1; }

  /// What turns a component's roughness, in the run's units, into twice its penalty.
  double graph_weight(Axis axis, Index j) const {
    const AnyTerm* const term = objective_.smoothing(axis);
    return term ? term->weight * smoothing[axis].degree * multiplier(j) * multiplier(j) : 0;
  }
  double roughness(Axis axis, Index j) const {
    return objective_.smoothing(axis) ? graph_weight(axis, j) * smoothing[axis].roughness[j] : 0;
  }

  double evaluate(Axis axis) {
    const FactorSums seen = shown(axis);
    const DenseView<double> own = bound(axis);
    double value = 0;
    for (const AnyTerm& term : objective_.terms[axis]) {
      if (!objective_.is_bounded(term)) continue;
      value += term.value(seen);
      term.add_bound(seen, {{own.row(rank_), seen.columns.size()}, own.slice_rows({0, rank_})});
    }
    for (Index j = 0; j < rank_; ++j) value += roughness(axis, j) / 2;
    // The terms grow with the length of the other factor's component, and so pull on that too.
    for (Index j = 0; j < rank_; ++j) {
      const double squares = sums(other(axis))(j, j);
      if (!moves_scale(axis, j) || squares == 0) continue;
      double growth = own(rank_, j) * seen.columns[j] + roughness(axis, j);
      for (Index l = 0; l < rank_; ++l) growth += own(j, l) * seen.gram(j, l);
      bound(other(axis))(j, j) = std::max(growth, 0.0) * loss_scale() / squares;
    }
    for_each_entry(own, [&](Index j, Index l, double entry) {
      own(j, l) = entry * multiplier(j) * multiplier(l) * loss_scale() / objective_.shares[axis];
    });
    for (Index j = 0; j < rank_; ++j) {
      strengths_[axis][j] = graph_weight(axis, j) * loss_scale();
      own(j, j) += smoothing[axis].steepest * strengths_[axis][j];
    }
    return value;
  }

  const Objective& objective_;
  Index rank_;
  Scales scales_;
  Reference reference_;
  ByAxis<Table> sums_;
  ByAxis<Table> bounds_;
  ByAxis<Table> strengths_;
  Table shown_;
  std::vector<double> multipliers_;
};

}  // namespace dnmf::detail
