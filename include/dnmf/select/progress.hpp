// Tells the caller how far a search has come.
#pragma once

#include <dnmf/select/trial.hpp>

#include <atomic>

namespace dnmf::detail {

/// Every process throws this at the same point once the progress callback has asked for a stop. It
/// never leaves the search.
struct SearchStopped : std::exception {};

/// Work is counted in the units of RunId::work.
class SearchProgress {
 public:
  explicit SearchProgress(std::function<bool(const SelectProgress&)> callback)
      : callback_(std::move(callback)) {}

  /// Only the calling thread may report. `in_hand` is the work that unfinished runs have done.
  void report(RunId id, double in_hand = 0) {
    if (!callback_) return;
    const double share = (static_cast<double>(done) + in_hand) / std::max<Index>(planned, 1);
    fraction_ = std::clamp(share, fraction_, 1.0);
    SelectProgress progress{id.rank, id.run, fraction_, clock_.seconds()};
    if (fraction_ > 0) progress.seconds_left = progress.seconds * (1 - fraction_) / fraction_;
    reported_at_ = progress.seconds;
    if (!callback_(progress)) stopped = true;
  }
  void report_if_due(RunId id, double in_hand) {
    if (clock_.seconds() - reported_at_ > 0.1) report(id, in_hand);
  }

  Index planned = 0;
  std::atomic<Index> done = 0;
  std::atomic<Index> resumed = 0;  ///< runs that this process answers for, and found saved
  std::atomic<bool> stopped = false;

 private:
  std::function<bool(const SelectProgress&)> callback_;
  Stopwatch clock_;
  double fraction_ = 0;
  double reported_at_ = 0;
};

}  // namespace dnmf::detail
