// The losses of a few iterations, kept on a device so that the host waits for them all at once.
// Rules that extrapolate read them there, so they take the same steps as if the host had waited.
#pragma once

#include <dnmf/solve/staged_run.hpp>

#include <list>

namespace dnmf::detail {

/// The host reads the losses at each iteration that is a multiple of this, if not sooner. It
/// divides judge_every, and is the default span of a Stop, which is as far as a stop can be
/// foreseen.
inline constexpr Index read_every = 5;

/// An engine on the host has nothing to wait for, and leaves no loss unread.
template <Scalar T, Engine<T> E>
class UnreadLosses {
 public:
  using Runs = std::list<StagedRun<T, E>>;

  UnreadLosses(E& /*engine*/, Runs& /*runs*/) {}
  bool note() { return false; }
  void read(double /*seconds_before*/, FunctionRef<double()> /*seconds*/) {}
};

template <Scalar T, Engine<T> E>
  requires std::same_as<typename E::Space, Device>
class UnreadLosses<T, E> {
 public:
  using Runs = std::list<StagedRun<T, E>>;

  UnreadLosses(E& engine, Runs& runs)
      : engine_(engine),
        runs_(runs),
        on_host_(runs.size() * read_every),
        notes_(engine.notes(std::ssize(on_host_))) {}

  /// Adds what the last iteration watched to each running run's `unread`. It does nothing and
  /// returns false if the loss of some run has a part that only the host can work out.
  bool note() {
    const auto needs_host = [](const Run& run) {
      return is_running(run) && (run.terms || run.state.history.empty() ||
                                 (run.loss.is_linear() && !run.constant_terms));
    };
    if (std::ranges::any_of(runs_, needs_host)) return false;
    for_each_running([&](Run& run, Index first) {
      std::span<const double>& unread = run.state.unread;
      double* const place = notes_.data() + first + unread.size();
      if (run.state.watch != Watch::change) {
        engine_.note(place, run.constant_terms.value_or(0), nullptr, run.row_terms,
                     run.constant_terms ? nullptr : &run.entry_terms);
      } else if (unread.empty()) {
        engine_.note(place, run.state.history.back().loss, nullptr, run.row_terms, nullptr);
      } else {
        engine_.note(place, 0, place - 1, run.row_terms, nullptr);
      }
      unread = {notes_.data() + first, unread.size() + 1};
    });
    return true;
  }

  /// Waits for the device. All but the last of a run's unread losses join its history, at even
  /// times up to the present, and the last is left for StagedRun::take_watched.
  void read(double seconds_before, FunctionRef<double()> seconds) {
    Index count = 0;
    for_each_running([&](Run& run, Index) { count = std::exchange(run.state.unread, {}).size(); });
    if (count == 0) return;
    engine_.read(notes_, on_host_);
    const double each = (seconds() - seconds_before) / count;
    for_each_running([&](Run& run, Index first) {
      std::vector<LossPoint>& history = run.state.history;
      for (Index n = 1; n < count; ++n) {
        history.push_back(
            {run.state.iterations - count + n, on_host_[first + n - 1], seconds_before + n * each});
      }
      const double before = run.state.watch == Watch::change ? history.back().loss : 0;
      run.already_read = on_host_[first + count - 1] - before;
    });
  }

 private:
  using Run = StagedRun<T, E>;

  static bool is_running(const Run& run) { return run.state.status == Standing::running; }

  /// visit(run, where its notes begin)
  void for_each_running(FunctionRef<void(Run&, Index)> visit) {
    for (Index first = 0; Run& run : runs_) {
      if (is_running(run)) visit(run, std::exchange(first, first + read_every));
    }
  }

  E& engine_;
  Runs& runs_;
  std::vector<double> on_host_;
  typename E::Notes notes_;
};

}  // namespace dnmf::detail
