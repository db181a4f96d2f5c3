// What a search refuses before it reads the matrix.
#pragma once

#include <dnmf/select/options.hpp>
#include <dnmf/solve/checks.hpp>

namespace dnmf::detail {

inline void check_search(const SelectOptions& options, double beta, Shape shape) {
  const Index largest = std::min({shape.rows, shape.cols, largest_rank});
  if (options.min_rank < 1 || options.max_rank < options.min_rank) {
    refuse("the ranks to try must rise from 1 or more, and ", options.min_rank, " to ",
           options.max_rank, " doesn't");
  }
  if (options.max_rank > largest) {
    refuse("a matrix of ", shape, " has no rank above ", largest, ", so ", options.max_rank,
           " is too high");
  }
  if (options.min_rank < fixed_components(options)) {
    refuse("the ", fixed_components(options), " fixed components count in the rank, so ",
           options.min_rank, " is too low");
  }
  // The default rule may count only half of the runs.
  const Index fewest = options.criterion == Criterion::witnesses ? 5 : 2, most = 4096;
  if (options.runs < fewest || options.runs > most) {
    refuse("the number of runs for each rank must be from ", fewest, " to ", most, ", not ",
           options.runs);
  }
  if (!(options.threshold >= -1 && options.threshold <= 1)) {
    refuse("the threshold of stability must be from -1 to 1, not ", options.threshold);
  }
  if (!(options.noise >= 0 && options.noise < 1)) {
    refuse("the noise must be at least 0 and below 1, not ", options.noise);
  }
  if (options.perturbation == Perturbation::poisson && beta <= 0) {
    refuse(option("perturbation", "poisson"),
           " draws zeros, whose loss is infinite under a beta of",
           " 0 or less, such as Itakura-Saito's: use ", option("perturbation", "uniform"));
  }
  if (options.iterations < 1) refuse("a search needs at least one iteration for each run");
  if (options.runs_at_once < 0) refuse("the number of runs at once can't be negative");
}

}  // namespace dnmf::detail
