// What a run's iterations should watch, how far that can be trusted, and whether the run is done.
#pragma once

#include <dnmf/solve/stopping.hpp>
#include <dnmf/solve/unread_losses.hpp>

namespace dnmf::detail {

/// It keeps nothing of a run but what is in the run's history, so a resumed run is judged alike.
template <Scalar T>
class Judge {
 public:
  explicit Judge(const Problem<T>& problem) : problem_(problem), stop_(problem.job.stop) {}

  /// The watched loss is a by-product of updating both factors.
  bool can_watch_loss() const {
    return !problem_.is_frozen(Axis::rows) && !problem_.is_frozen(Axis::cols) && !by_gradient_;
  }
  bool counts_moving_rows() const { return stop_.by_rows; }
  /// Whether every iteration watches how the rows move, and not the loss.
  bool watches_rows() const { return counts_moving_rows() || by_gradient_; }
  /// Whether an iteration gets a point of the history. A test of the gradient needs none.
  bool records(Index iteration) const {
    const bool is_wanted = !by_gradient_ || stop_.criterion;
    return iteration == stop_.iterations ||
           (iteration % problem_.rule.check_every == 0 && is_wanted);
  }

  /// In the run's next iteration.
  Watch what_to_watch(const RunState<T>& run) const {
    if (counts_moving_rows()) return Watch::moving_rows;
    if (by_gradient_) return Watch::gradient;
    if (!may_follow_changes()) return Watch::loss;
    const auto& history = run.history;
    const auto was_noisy = [&](std::size_t back) {
      return is_noisy(history[history.size() - back].loss);
    };
    if (history.empty()) return Watch::loss_after;
    if (!was_noisy(1)) return Watch::loss;
    return history.size() == 1 || was_noisy(2) ? Watch::change : Watch::loss_after;
  }

  /// Whether the losses may be left on the device for a while. Only the automatic solver's rules
  /// are known to read them there, and several processes must share theirs through the host.
  bool allows_unread_losses() const {
    return stop_.follows_changes && !stop_.criterion && !counts_moving_rows() && can_watch_loss() &&
           problem_.rule.check_every == 1 && problem_.a.comm().size() == 1;
  }

  /// Whether a run can take another iteration before its unread losses are known, since they could
  /// not end it, and are not expected to change what it watches.
  bool can_go_on_unread(const RunState<T>& run) const {
    return !run.unread.empty() && run.iterations % read_every != 0 && !may_have_settled(run) &&
           keeps_its_watch(run);
  }

  /// Adds a point to the run's history. If it returns false, that must be measured exactly.
  bool record(RunState<T>& run, double watched, double seconds) const {
    if (!std::isfinite(watched)) {
      fail("the loss overflowed at iteration ", run.iterations, ": try float64, or another start");
    }
    const double before = run.history.empty() ? HUGE_VAL : run.history.back().loss;
    const double loss = run.watch == Watch::change ? before + watched : watched;
    run.history.push_back({run.iterations, std::max(loss, 0.0), seconds});
    if (!can_watch_loss()) return false;
    const bool judges = run.iterations % judge_every == 0;
    if (run.watch == Watch::loss) return !judges || !is_lost_in_rounding(loss, resolution());
    // The changes are accurate, but their sum keeps the error of the loss that it began with.
    return !is_adrift(loss) || (!judges && loss > 0 && is_adrift(before));
  }

  bool has_converged(const RunState<T>& run, Watched watched) const {
    if (counts_moving_rows() && stop_.tolerance > 0 && (watched.value == 0 || stop_.is_exact))
      return true;
    if (run.history.empty() || run.history.back().iteration != run.iterations) return false;
    if (stop_.criterion && stop_.criterion(run.history)) return true;
    if (stop_.test != StopTest::loss) return false;
    const bool judges = run.iterations % judge_every == 0;
    const Convergence test{run.history, stop_.tolerance, watched.loss_of_nothing};
    // Rounding may keep a row moving for ever, but then the loss stops falling.
    if (counts_moving_rows()) return judges && test.has_stalled(10);
    if (judges && (test.is_flat() || test.has_stalled(problem_.rule.check_every == 1 ? 5 : 2))) {
      return true;
    }
    // With one factor held, least squares is convex and has no plateaus to wait out.
    if (!can_watch_loss()) return test.has_settled(problem_.loss.is_linear() ? 1 : stop_.span);
    const double loss = run.history.back().loss;
    const bool trusted =
        run.watch == Watch::loss ? !is_lost_in_rounding(loss / 2, resolution()) : !is_adrift(loss);
    return trusted && test.has_settled(stop_.span);
  }

 private:
  bool may_follow_changes() const {
    return (stop_.follows_changes || problem_.work.resources.rounding > 0) &&
           problem_.loss.is_linear() && problem_.rule.check_every == 1;
  }

  /// It can't have if the part of the span that is known has already changed too much. The least
  /// gain follows the loss, and can't double within a span that settles.
  bool may_have_settled(const RunState<T>& run) const {
    const Index known = stop_.span + 1 - std::ssize(run.unread);
    if (stop_.tolerance == 0 || known > std::ssize(run.history)) return false;
    if (known < 2) return true;
    const bool has_exact_squares = problem_.loss.is_linear() && run.spec.noise == Noise{};
    const Convergence test{run.history, stop_.tolerance,
                           has_exact_squares ? problem_.totals.squares / 2 : 0};
    const auto [least, most] = std::ranges::minmax(test.history.last(known), {}, &LossPoint::loss);
    return most.loss - least.loss <= 2 * stop_.span * test.least_gain();
  }

  /// It allows for the loss to rise by a tenth, or to fall by that and at twice its last rate.
  bool keeps_its_watch(const RunState<T>& run) const {
    if (!may_follow_changes()) return true;
    if (run.history.size() < 2 || run.watch == Watch::loss_after) return false;
    const double last = run.history.back().loss, before = run.history.rbegin()[1].loss;
    const double lowest =
        0.9 * last * std::pow(std::min(last / before, 1.0), 2 * run.unread.size());
    if (!(lowest > 0)) return false;
    return run.watch == Watch::loss ? !is_noisy(lowest)
                                    : is_noisy(1.1 * last) && !is_adrift(lowest);
  }

  /// The share of the loss by which a judged change differs from none.
  double resolution() const {
    const double tolerance = stop_.tolerance;
    return tolerance > 0 ? std::min(judge_every * tolerance, 0.1) : 0.1;
  }

  /// Whether rounding in the watched loss, a difference of terms as large as A, may hide a change
  /// of this share of it.
  bool is_lost_in_rounding(double loss, double share) const {
    const bool rounds = sizeof(T) == 4 && !problem_.work.sparse;
    const double epsilon = std::max<double>(std::numeric_limits<T>::epsilon(),
                                            rounds ? problem_.work.resources.rounding : 0);
    const Survey& totals = problem_.totals;
    return share * loss < 4 * epsilon * problem_.loss.cancelling_terms(totals.sum, totals.squares);
  }

  bool is_noisy(double loss) const { return is_lost_in_rounding(loss, 1e-4); }
  bool is_adrift(double loss) const { return is_lost_in_rounding(loss, 0.01); }

  const Problem<T>& problem_;
  const Stop& stop_;
  const bool by_gradient_ = stop_.by_gradient(problem_.rule);
};

}  // namespace dnmf::detail
