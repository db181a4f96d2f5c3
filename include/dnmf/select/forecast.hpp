// What a search will cost, before it is run.
#pragma once

#include <dnmf/select/sketch.hpp>

namespace dnmf::detail {

struct SearchForecast {
  Index stride = 1;  ///< of the sketch
  Index runs = 0;    ///< with those on held-out entries
  double seconds = 0;
};

/// `iteration(rank)` is the time of one on the whole matrix. How many a run takes depends on the
/// matrix, so the answer may be off by a factor of three.
inline SearchForecast forecast_search(Shape shape, double evidence, const Objective& objective,
                                      const SelectOptions& options,
                                      FunctionRef<double(Index)> iteration) {
  SearchForecast cost;
  if (may_sketch(options, false))
    cost.stride = sketch_stride(shape, evidence, objective, options.max_rank);
  const double usual = std::min<double>(tuning::usual_iterations, options.iterations);
  const auto add = [&](Index runs, Index rank) {
    cost.runs += runs;
    cost.seconds += usual * runs * iteration(rank) / cost.stride;
  };
  for (Index rank = options.min_rank; rank <= options.max_rank; ++rank) add(options.runs, rank);
  if (options.criterion == Criterion::witnesses) add(tuning::usual_folds, options.max_rank);
  cost.seconds += tuning::usual_whole_passes * iteration(options.max_rank);
  return cost;
}

}  // namespace dnmf::detail
