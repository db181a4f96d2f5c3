// What a factorisation is asked for, and what it gives back.
#pragma once

#include <dnmf/batch/plan.hpp>
#include <dnmf/core/timeline.hpp>
#include <dnmf/objective/quadratic.hpp>
#include <dnmf/solve/given.hpp>
#include <dnmf/solve/stage_timer.hpp>
#include <dnmf/solve/start.hpp>

#include <optional>

namespace dnmf {

struct Progress {
  Index iteration = 0;
  std::optional<double> loss{};            ///< at the latest check, with penalties
  std::optional<double> relative_error{};  ///< where the loss gives it
  double seconds = 0;                      ///< that this call has spent iterating
};

struct Checkpoints {
  std::filesystem::path folder{};  ///< that all processes share; empty for no checkpoints
  double every_seconds = 0;        ///< 0: only when `progress` stops the run
  bool resume = false;             ///< from the folder's checkpoint, if it has one
  /// Called when a checkpoint can't be written, as on a full disk. The run goes on unless it was
  /// being stopped, and the last whole checkpoint stays. A search may call it from any thread.
  std::function<void(const Error&)> on_loss{};
};

/// Some penalties and constraints on one factor, such as `{Simplex{}, L2{0.1}}`.
struct Terms {
  template <Term... Each>
  Terms(const Each&... terms) {
    (add(terms), ...);
  }

  template <Term One>
  void add(const One& term) {
    all.emplace_back(term);
    if constexpr (requires { One::needs_reference; }) reference = StartChoice{Start::spa};
  }

  std::vector<detail::AnyTerm> all;
  std::optional<StartChoice> reference;
};

/// A weight for each entry's loss, laid out like A and of the same scalar; or none.
using Weights = std::variant<std::monostate, AnyMatrix<float>, AnyMatrix<double>>;

/// Whether a run with this history of losses has converged. It must answer alike on every process.
using StopCriterion = std::function<bool(std::span<const LossPoint>)>;

/// What the tolerance is a share of.
enum class StopTest {
  loss,  ///< the loss, by less than which share an iteration has lately lowered it
  /// As scikit-learn's NMF has it. Under `Hals{}` that is the first iteration's projected gradient.
  /// Under a multiplicative rule it is the error of the start, by less than which share ten
  /// iterations lower the error; and below β = 1, entries under 2⁻⁵² then become 0.
  scikit_learn
};

/// Every process must give the same options.
struct Options {
  Index rank = 0;
  Index iterations = 1000;  ///< at most
  /// Stop when the loss has lately fallen by less than this share an iteration. With 0, never.
  double tolerance = 1e-5;
  std::uint64_t seed = 0;
  StartChoice start{};    ///< a Start; random unless it is set
  GivenFactor start_w{};  ///< in place of what `start` gives
  GivenFactor start_h{};
  /// So many leading columns of W stay as in start_w, which then needs only those.
  Index fixed_w = 0;
  Index fixed_h = 0;   ///< likewise, for rows of H
  Index restarts = 1;  ///< starts in a tournament; all but the first are random
  Penalty penalty_w{};
  Penalty penalty_h{};
  bool missing = false;  ///< whether NaN means an unknown value; it needs MuBeta or Newton
  /// Hides a tenth of the entries from the fit. Folds 0 to 9 of a seed hide each entry once.
  std::optional<int> holdout_fold{};
  bool normalize = false;  ///< gives the rows of H length 1, and puts the largest component first
  /// Called every few iterations, on each process that sets it; false from any stops the run.
  std::function<bool(const Progress&)> progress{};
  Checkpoints checkpoints{};
  bool trace = false;  ///< fills Activity::trace
  /// Whether the entries that a sparse matrix doesn't store are unknown. It needs MuBeta or Newton.
  bool observed_only = false;
  Weights weights{};  ///< They need MuBeta or Newton.
  Terms terms_w{};    ///< beside `penalty_w`
  Terms terms_h{};
  StopCriterion stop{};  ///< asked at each check, beside the tolerance
  StopTest stop_test = StopTest::loss;
};

enum class StopReason { converged, iterations, stopped };

/// A ≈ w·h. The factors are laid out like A: each process has the rows of w and the columns of h
/// that go with its block. `plan` and `activity` are its own; the rest is the same on all.
template <Scalar T>
struct Factorization {
  DenseMatrix<T> w;
  DenseMatrix<T> h;
  /// ½‖A − WH‖² or the beta divergence, over the entries fitted and with no penalties. Under
  /// β ≤ 1 it is infinite if W·H is 0 where A is not.
  double loss = 0;
  double relative_error = 0;             ///< ‖A − WH‖ / ‖A‖, over the known entries
  std::optional<double> holdout_loss{};  ///< over the hidden entries
  Index iterations = 0;
  StopReason stop_reason = StopReason::iterations;
  std::vector<LossPoint> history;
  std::vector<Index> dead_components;   ///< those that add nothing to w·h
  std::optional<Index> resumed_from{};  ///< the iteration of the checkpoint
  Plan plan;
  Activity activity{};
  Index holdout_entries = 0;             ///< how many known entries were hidden
  std::optional<double> holdout_rmse{};  ///< the root of the mean square error on those
  std::string rule{};                    ///< the name of the rule that took the steps
  /// What the terms came to for a row of W, if there were any. As the only term of a `transform`,
  /// it penalises new rows as these were, whatever `normalize` or the other terms did to the scale.
  std::optional<Quadratic> w_penalty{};
  /// What this process spent on each stage of the automatic solver before the last.
  StageSeconds stage_seconds{};
};

}  // namespace dnmf
