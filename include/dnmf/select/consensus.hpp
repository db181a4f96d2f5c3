// The consensus of many runs at one rank.
#pragma once

#include <dnmf/select/ensemble.hpp>

namespace dnmf::detail {

/// The options of a consensus. Every run counts, as under the published rule.
inline SelectOptions at_one_rank(SelectOptions options, Index rank) {
  if (rank < 1) refuse("the rank k must be 1 or more, not ", rank);
  options.min_rank = options.max_rank = rank;
  options.criterion = Criterion::published;
  return options;
}

template <Scalar T>
using FindConsensus = Consensus<T>(const PreparedMatrix<T>&, const BoundSolver<T>&, Index,
                                   const SelectOptions&);

/// What the runs have in common, and how they differ.
template <Scalar T>
struct Agreement {
  std::optional<Factorization<T>> draft{};
  ByAxis<DenseBlock<T>> spreads{};  ///< this process's rows, of a factor that the runs have whole
  std::vector<DenseBlock<T>> mixtures{};  ///< of one that they don't; see RunClusters::mixtures
};

/// Collective. Also gives `found` its stability and its outlying runs.
template <Scalar T>
Agreement<T> agreement_of(Ensemble<T>& ensemble, std::span<const Trial<T>* const> sorted,
                          Consensus<T>& found) {
  const StageTimer timer{ensemble.expense.seconds, "clustering"};
  Scheduler<T>& scheduler = ensemble.scheduler();
  Agreement<T> agreed;
  DenseBlock<T> medians;
  scheduler.for_each(1, [&](Index, const OpenJob<T>& open) {
    RunClusters<T> clusters = ensemble.clusters(sorted);
    found.stability = clusters.stability();
    found.outlying_runs = clusters.drop_outliers();
    medians = clusters.medians();
    for (const Axis axis : both_axes) {
      std::vector<DenseBlock<T>> factors;
      for (const Trial<T>* trial : sorted) factors.push_back(trial->factors[axis]);
      const FactorShare& share = scheduler.shares()[axis];
      if (ensemble.sketched_axis() == axis) {
        const DenseBlock<T> basis = axis == Axis::rows
                                        ? medians
                                        : tall_factor(ensemble.refit_for_runs(open, medians), axis);
        agreed.mixtures = clusters.mixtures(axis, share, factors, basis);
        continue;
      }
      const DenseBlock<T> all = clusters.spread(axis, share, factors);
      const Range mine = ensemble.fitted().a.block().along(axis).shifted(-share.rows.begin);
      agreed.spreads[axis] = DenseBlock<T>{all.view().slice_rows(mine), all.storage()};
    }
  });
  agreed.draft = ensemble.draft(medians);
  return agreed;
}

/// Collective. Everything that forms a consensus comes through here.
template <Scalar T>
Consensus<T> find_consensus(const PreparedMatrix<T>& matrix, const BoundSolver<T>& solver,
                            Index rank, const SelectOptions& options) {
  const MaskedTraps masked;
  Ensemble<T> ensemble{matrix, solver, at_one_rank(options, rank), true};
  std::vector<RunId> ids;
  ids.reserve(options.runs);
  for (Index run = 0; run < options.runs; ++run) ids.push_back({rank, run});
  std::vector<Trial<T>> trials;
  try {
    const StageTimer timer{ensemble.expense.seconds, "runs"};
    trials = ensemble.scheduler().perform(ids, 0);
  } catch (const SearchStopped&) {
    return {.resumed_runs = ensemble.resumed_runs(), .stopped = true};
  }

  Consensus<T> found{.resumed_runs = ensemble.resumed_runs()};
  Agreement<T> agreed = agreement_of<T>(ensemble, by_loss(trials), found);
  Trial<T> best = *by_loss(trials).front();
  best.factors = {}, trials.clear();
  {
    const StageTimer timer{ensemble.expense.seconds, "finishing"};
    const Factorization<T>& fit = found.fit.emplace(
        ensemble.result(std::move(*agreed.draft), best.history, best.converged != 0));
    if (const std::optional<Axis> axis = ensemble.sketched_axis()) {
      agreed.spreads[*axis] = ensemble.zeros_like(*axis, rank);
      together(matrix.a.comm(), [&] {
        RunClusters<T>::spread_of_mixtures(agreed.mixtures, tall_factor(fit, *axis),
                                           solver.resources.threads, agreed.spreads[*axis]);
      });
    }
    found.w_spread = laid_out_like(fit, Axis::rows, agreed.spreads.rows);
    found.h_spread = laid_out_like(fit, Axis::cols, agreed.spreads.cols);
    add_outliers(fit, found.outliers);
  }
  found.expense = ensemble.expense;
  return found;
}

#ifdef DNMF_PRECOMPILED
extern template FindConsensus<float> find_consensus<float>;
extern template FindConsensus<double> find_consensus<double>;
#endif

}  // namespace dnmf::detail
