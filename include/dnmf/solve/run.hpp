// One of the factorisations that share a call's reads of A.
#pragma once

#include <dnmf/batch/engine.hpp>
#include <dnmf/objective/bounds.hpp>
#include <dnmf/solve/options.hpp>

namespace dnmf::detail {

/// What sets one run apart from the others of its call.
struct RunSpec {
  Index rank = 1;
  Index number = 0;   ///< picks its random numbers
  Index contest = 0;  ///< runs of one contest play a tournament, and only its winner is returned
  StartChoice start{};
  ByAxis<GivenFactor> given{};  ///< W and H, or their fixed parts, in place of what `start` gives
  Noise noise{};
  std::optional<int> holdout_fold{};
  Reference reference{};  ///< for terms that need one
};

/// Stored in checkpoints.
enum class Standing { running = 0, converged = 1, beaten = 2 };

/// What an iteration adds up as it goes.
enum class Watch {
  loss,         ///< of the new W with the old H
  loss_after,   ///< of the new W with the new H; for Product::linear
  change,       ///< in that loss, which rounding doesn't blur; for Product::linear
  moving_rows,  ///< how many rows the step moved, under a Stop by rows
  gradient      ///< the sizes of the projected gradients that a sweep of HALS met
};

constexpr bool adds_up_terms(Watch watch) {
  return watch == Watch::loss || watch == Watch::loss_after;
}

/// All that a checkpoint holds of a run. Factors and losses are those of the rescaled A.
template <Scalar T>
struct RunState {
  RunSpec spec;
  ByAxis<HostFactor<T>> factors;
  Standing status = Standing::running;
  Index iterations = 0;
  std::vector<LossPoint> history{};
  Watch watch = Watch::loss;         ///< in the iteration in hand; it follows from the history
  std::span<const double> unread{};  ///< later losses than the history's; see UnreadLosses
};

}  // namespace dnmf::detail
