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

/// Collective. Everything that forms a consensus comes through here.
template <Scalar T>
Consensus<T> find_consensus(const PreparedMatrix<T>& matrix, const BoundSolver<T>& solver,
                            Index rank, const SelectOptions& options) {
  const MaskedTraps masked;
  Ensemble<T> ensemble{matrix, solver, at_one_rank(options, rank), true};
  Scheduler<T>& scheduler = ensemble.scheduler();
  std::vector<RunId> ids;
  ids.reserve(options.runs);
  for (Index run = 0; run < options.runs; ++run) ids.push_back({rank, run});
  std::vector<Trial<T>> trials;
  try {
    trials = scheduler.perform(ids, 0);
  } catch (const SearchStopped&) {
    return {.resumed_runs = ensemble.resumed_runs(), .stopped = true};
  }

  Consensus<T> found{.resumed_runs = ensemble.resumed_runs()};
  const std::vector<const Trial<T>*> sorted = by_loss(trials);
  DenseBlock<T> medians;
  ByAxis<DenseBlock<T>> spreads;
  scheduler.for_each(1, [&](Index, const OpenJob<T>&) {
    RunClusters<T> clusters = ensemble.clusters(sorted);
    found.stability = clusters.stability();
    found.outlying_runs = clusters.drop_outliers();
    medians = clusters.medians();
    for (const Axis axis : both_axes) {
      std::vector<DenseBlock<T>> factors;
      factors.reserve(sorted.size());
      for (const Trial<T>* trial : sorted) factors.push_back(trial->factors[axis]);
      const FactorShare& share = scheduler.shares()[axis];
      const DenseBlock<T> all = clusters.spread(axis, share, factors);
      const Range mine = matrix.a.block().along(axis).shifted(-share.rows.begin);
      spreads[axis] = DenseBlock<T>{all.view().slice_rows(mine), all.storage()};
    }
  });
  const Factorization<T>& fit =
      found.fit.emplace(ensemble.result(medians, sorted[0]->history, sorted[0]->converged != 0));
  found.w_spread = laid_out_like(fit, Axis::rows, spreads.rows);
  found.h_spread = laid_out_like(fit, Axis::cols, spreads.cols);
  add_outliers(fit, found.outliers);
  return found;
}

#ifdef DNMF_PRECOMPILED
extern template FindConsensus<float> find_consensus<float>;
extern template FindConsensus<double> find_consensus<double>;
#endif

}  // namespace dnmf::detail
