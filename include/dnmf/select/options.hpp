// What a search for the rank, or a consensus at one rank, is asked for, and what it gives back.
#pragma once

#include <dnmf/solve/options.hpp>

namespace dnmf {

enum class Criterion {
  witnesses,  ///< the highest stable rank that predicts held-out entries better than lower ones
  published   ///< NMFk's: the largest stable rank that lowers the columns' errors significantly
};

enum class Perturbation {
  uniform,  ///< each entry times a factor in 1 ± noise
  poisson   ///< each entry drawn afresh with itself as the mean; for counts
};

/// What the processes and threads of a search share out. The choice of rank doesn't depend on it.
enum class Spread {
  automatic,  ///< runs if the matrix is small and in memory, and else the matrix
  runs,       ///< every process holds all of A, and does runs of its own
  matrix      ///< A stays as it is, and several runs share each read of it
};

struct SelectProgress {
  Index rank = 0;       ///< in hand
  Index run = 0;        ///< of that rank, from 0
  double fraction = 0;  ///< of the runs planned so far; a coarse-to-fine search plans as it goes
  double seconds = 0;
  std::optional<double> seconds_left{};  ///< errs high, by allowing for restarts of stuck runs
};

/// Every process must give the same options.
struct SelectOptions {
  Index min_rank = 1;
  Index max_rank = 0;
  /// For each rank. One that is plainly unstable gets only half, and a close one gets more.
  Index runs = 10;
  Criterion criterion = Criterion::witnesses;
  double threshold = 0.6;  ///< the least stability of a stable rank
  Perturbation perturbation = Perturbation::uniform;
  double noise = 0.015;
  bool coarse_to_fine = false;  ///< tries a few ranks, and then closes in on the best

  Index iterations = 1000;  ///< this and the next five are as in Options, for each run
  double tolerance = 1e-4;
  std::uint64_t seed = 0;
  Penalty penalty_w{};
  Penalty penalty_h{};
  bool missing = false;

  Spread spread = Spread::automatic;
  Index runs_at_once = 0;  ///< that share each read of A; 0 for as many as suit the memory
  /// Called on the calling thread of each process that sets it; false from any stops the search.
  std::function<bool(const SelectProgress&)> progress{};
  /// With a folder, each finished rank is saved, and so is each run that took `every_seconds`.
  Checkpoints checkpoints{};
  bool keep_ranks = false;  ///< fills Selection::fits
  /// Leading columns of W, or rows of H, that every run holds as given. They count in the rank.
  GivenFactor fixed_w{};
  GivenFactor fixed_h{};
  bool observed_only = false;  ///< this and the rest are as in Options
  Weights weights{};
  Terms terms_w{};
  Terms terms_h{};
  StopCriterion stop{};
  /// Whether the runs of a large matrix may fit a weighted sample of its long side.
  bool samples = true;
};

namespace detail {

/// How many leading components have a fixed part.
inline Index fixed_components(const SelectOptions& options) {
  return std::max(options.fixed_w.shape().cols, options.fixed_h.shape().rows);
}

/// The rank that any other must predict better than.
inline Index baseline_rank(const SelectOptions& options) {
  return std::max<Index>(fixed_components(options), 1);
}

}  // namespace detail

/// What the runs of one rank showed.
struct RankScore {
  Index rank = 0;
  /// The mean silhouette, from −1 to 1, of each component's copies in the runs.
  std::vector<double> component_stability;
  double relative_error = 0;  ///< of the best run
  /// On the hidden entries of the first few folds. It is empty for a rank that the verdict didn't
  /// need to compare.
  std::vector<double> holdout_losses{};
  Index restarts = 0;  ///< of runs that ended clearly worse than the best
  Index left_out = 0;  ///< runs that fit worse than the best, and so don't count
  Index runs = 0;      ///< that were done, not counting restarts
  /// The typical row's or column's squared error on hidden entries, as a share of that of rank 1 or
  /// of the fixed components. Only ranks that were compared have one.
  std::optional<double> holdout_error{};
  /// For each component, the one most like it in the rank tried before. Empty for the first rank.
  std::vector<Index> parents{};
  std::vector<double> parent_cosines{};  ///< between the two columns of W

  /// That of the least stable component.
  double stability() const { return std::ranges::min(component_stability); }
};

/// A row or column that has a component almost to itself, as an odd sample does.
struct Outlier {
  Axis axis = Axis::rows;
  Index index = 0;  ///< from 0
  Index rank = 0;   ///< of the consensus in which it has that component
  Index component = 0;
};

/// What a search or a consensus took.
struct Expense {
  /// Of this process: checking, sampling, runs, clustering, holdout and finishing.
  StageSeconds seconds{};
  Index sampled_lines = 0;  ///< of the long side, that the runs fitted; 0 if they fitted all
};

/// All but the factors and the expense is the same on every process.
template <Scalar T>
struct Selection {
  std::optional<Index> rank;  ///< none if the data supports no rank of the range
  std::string reasons;        ///< a few sentences for people
  /// With a rank: H is fitted to the median of the runs' W, largest component first, and W is then
  /// solved for that H. The history is that of the best run.
  std::optional<Factorization<T>> fit{};
  std::vector<double> stability{};  ///< of each component of `fit`
  std::vector<RankScore> scores{};  ///< of the ranks that were tried, in order
  Index resumed_runs = 0;           ///< that were taken from a saved search
  bool stopped = false;             ///< by `progress`; there is then no rank
  std::vector<Index>
      candidates{};  ///< the ranks that the evidence leaves open, the chosen one first
  std::vector<Outlier> outliers{};
  std::vector<Factorization<T>> fits{};  ///< with `keep_ranks`, one like `fit` for each score
  /// False where the floor of the noise gives the rank, though the runs find different components.
  bool unique = true;
  Expense expense{};
};

/// All but the factors and the expense is the same on every process. Only `stopped` and
/// `resumed_runs` are set if `progress` stopped the runs.
template <Scalar T>
struct Consensus {
  /// H is fitted to the median of the runs' W, largest component first, and W is then solved for
  /// that H. The history is that of the best run.
  std::optional<Factorization<T>> fit{};
  std::vector<double> stability{};  ///< the mean silhouette of each component's copies in all runs
  /// For each component, how many of its copies lie far from the others. The median and the spread
  /// leave those out, unless all do.
  std::vector<Index> outlying_runs{};
  /// The interquartile range of each entry over the runs, laid out and scaled like the factors.
  std::optional<DenseMatrix<T>> w_spread{};
  std::optional<DenseMatrix<T>> h_spread{};
  std::vector<Outlier> outliers{};
  Index resumed_runs = 0;
  bool stopped = false;
  Expense expense{};
};

}  // namespace dnmf
