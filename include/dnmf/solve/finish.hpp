// From a finished run to the factors that the caller gets.
#pragma once

#include <dnmf/solve/exact_loss.hpp>

namespace dnmf::detail {

/// Collective. The length of each column of W, or of each row of H.
template <Scalar T>
std::vector<double> component_lengths(const Problem<T>& problem, const RunState<T>& run,
                                      Axis axis) {
  auto totals = column_totals(run.factors[axis].factor);
  totals.erase(totals.begin(), totals.begin() + run.spec.rank);
  sum_in_place(problem.sharers[other(axis)], totals);
  for (double& total : totals) total = std::sqrt(total);
  return totals;
}

/// Column j ← column order[j] times scales[order[j]].
template <Scalar T>
void rearrange(const DenseBlock<T>& factor, const std::vector<Index>& order,
               const std::vector<double>& scales) {
  std::vector<T> old(order.size());
  for_each_part(factor, [&](DenseView<T> x, Range) {
    for (Index i = 0; i < x.rows; ++i) {
      std::copy_n(x.row(i), x.cols, old.begin());
      for (Index j = 0; j < x.cols; ++j) x(i, j) = old[order[j]] * scales[order[j]];
    }
  });
}

/// A run with factors of its own, and no state.
template <Scalar T>
RunState<T> copy_of(const Problem<T>& problem, const RunState<T>& run) {
  RunState<T> copied = run;
  copied.factors = empty_run(problem, run.spec, 0).factors;
  for (const Axis axis : both_axes) {
    for_each_part(copied.factors[axis].factor, [&](DenseView<T> to, Range where) {
      copy(run.factors[axis].factor.view().slice_rows(where), to);
      run.factors[axis].evict();
    });
  }
  return copied;
}

/// How many known entries a fold hides.
template <Scalar T>
Index hidden_entries(const Problem<T>& problem, int fold) {
  const Totals& hidden = problem.totals.folds[fold];
  if (problem.loss.observed_only) return static_cast<Index>(hidden.stored - hidden.missing);
  const Holdout holdout{problem.job.seed, fold};
  ByAxis<std::array<Index, Holdout::groups>> sizes{};
  for (const Axis axis : both_axes) {
    // Each ten neighbours have one line in each group.
    const Index lines = problem.a.shape().along(axis), tens = lines / Holdout::groups;
    sizes[axis].fill(tens);
    for (Index i = tens * Holdout::groups; i < lines; ++i) ++sizes[axis][holdout.group(axis, i)];
  }
  return std::inner_product(sizes.rows.begin(), sizes.rows.end(), sizes.cols.begin(), Index{0}) -
         static_cast<Index>(hidden.missing);
}

/// Gives a fit its figures, in the caller's scale.
template <Scalar T>
void set_figures(Factorization<T>& fit, const Problem<T>& problem, const RunSpec& spec,
                 const FitLosses& figures) {
  fit.loss = figures.loss / problem.loss_scale();
  fit.relative_error =
      figures.squares > 0 ? std::sqrt(figures.squares / problem.totals.squares) : 0;
  if (!spec.holdout_fold) return;
  fit.holdout_loss = figures.hidden_loss / problem.loss_scale();
  fit.holdout_entries = hidden_entries(problem, *spec.holdout_fold);
  if (fit.holdout_entries == 0) return;
  fit.holdout_rmse = std::sqrt(figures.hidden_squares / fit.holdout_entries) / problem.totals.scale;
}

/// What each component's entries in each factor are multiplied by, on top of undoing the run's
/// rescaling. `lengths` are in the caller's units. A component that adds nothing to W·H is cleared.
template <Scalar T>
ByAxis<std::vector<double>> component_scales(const Problem<T>& problem,
                                             const ByAxis<std::vector<double>>& lengths) {
  const Objective& objective = problem.objective;
  const std::optional<Axis> unit = problem.job.normalize ? Axis::cols : objective.of_unit_length();
  ByAxis<std::vector<double>> scales;
  for (const Axis axis : both_axes) {
    for (Index j = 0; j < std::ssize(lengths.rows); ++j) {
      double scale = 1;
      if (unit && j >= objective.fixed_components()) {
        const double length = lengths[*unit][j] / std::sqrt(objective.shares[*unit]);
        scale = axis == *unit ? 1 / length : length;
      }
      const bool is_free = j >= objective.fixed[axis] && objective.simplex() != axis;
      scales[axis].push_back(is_free && lengths.rows[j] * lengths.cols[j] == 0 ? 0 : scale);
    }
  }
  return scales;
}

/// Collective. Undoes the rescaling, and normalises if asked. Leaves the figures of the fit unset.
template <Scalar T>
Factorization<T> hand_over(const Problem<T>& problem, RunState<T>& run) {
  const Index k = run.spec.rank;
  ByAxis<std::vector<double>> lengths;
  for (const Axis axis : both_axes) {
    lengths[axis] = component_lengths(problem, run, axis);
    for (double& length : lengths[axis]) length /= problem.factor_scale(axis);
  }
  const auto size = [&](Index j) { return lengths.rows[j] * lengths.cols[j]; };
  std::vector<Index> order(k), dead;
  std::iota(order.begin(), order.end(), 0);
  if (!std::ranges::all_of(order, [&](Index j) { return std::isfinite(size(j)); })) {
    fail("the factors overflowed: try float64, a smaller rank or another start");
  }
  if (problem.job.normalize) {
    std::ranges::sort(order, {}, [&](Index j) { return std::pair{-size(j), j}; });
  }
  for (Index j = 0; j < k; ++j) {
    if (size(order[j]) == 0) dead.push_back(j);
  }
  ByAxis<std::vector<double>> scales = component_scales(problem, lengths);
  std::optional<Quadratic> w_penalty;
  if (problem.objective.has_penalties()) {
    Bounds bounds = bounds_at(problem, run);
    together(problem.a.comm(), [&] { bounds.evaluate(); });
    w_penalty = bounds.on_w().rescaled(order, scales.rows);
  }

  const auto factor = [&](Axis axis) {
    const DenseBlock<T>& tall = run.factors[axis].factor;
    for (double& scale : scales[axis]) scale /= problem.factor_scale(axis);
    if (problem.job.normalize || std::ranges::count(scales[axis], 1) < k)
      rearrange(tall, order, scales[axis]);
    const auto view = axis == Axis::rows ? tall.view() : tall.view().transposed();
    return DenseMatrix<T>{problem.a.comm(), factor_layout(problem.a.layout(), axis, k),
                          DenseBlock<T>{view, tall.storage()}};
  };
  Factorization<T> fit{.w = factor(Axis::rows),
                       .h = factor(Axis::cols),
                       .iterations = run.iterations,
                       .history = run.history,
                       .dead_components = dead,
                       .plan = problem.plan};
  fit.rule = problem.rule.name + problem.objective.names_of_terms();
  fit.w_penalty = std::move(w_penalty);
  for (LossPoint& point : fit.history) point.loss /= problem.loss_scale();
  return fit;
}

}  // namespace dnmf::detail
