// Stops a run where scikit-learn's NMF would. See StopTest.
#pragma once

#include <dnmf/solve/exact_loss.hpp>
#include <dnmf/solve/judge.hpp>

namespace dnmf::detail {

/// For a job's only run. Every member is collective.
template <Scalar T, Backend B>
class ScikitLearnTest {
 public:
  /// The run must not have taken a step yet.
  ScikitLearnTest(Loop<T, B>& loop, const Problem<T>& problem, const RunState<T>& run)
      : problem_(problem), run_(run), by_gradient_(problem.job.stop.by_gradient(problem.rule)) {
    if (!by_gradient_) first_ = last_ = error(loop);
  }

  /// After an iteration, and given what it watched.
  bool is_met(Loop<T, B>& loop, double watched) {
    const double tolerance = problem_.job.stop.tolerance;
    if (by_gradient_) {
      if (run_.iterations == 1) first_ = watched;
      return watched <= tolerance * first_;
    }
    if (run_.iterations % judge_every != 0) return false;
    const double before = std::exchange(last_, error(loop));
    return before - last_ < tolerance * first_;
  }

 private:
  /// The root of the loss, with no penalties.
  double error(Loop<T, B>& loop) const {
    const Measurement<T> own{&run_, problem_.filter(run_.spec),
                             problem_.loss_for(run_.spec).measured()};
    ExactLosses<T> exact{problem_};
    exact.ask(own);
    exact.measure(loop);
    return std::sqrt(exact[own]);
  }

  const Problem<T>& problem_;
  const RunState<T>& run_;
  bool by_gradient_;
  double first_ = 0;
  double last_ = 0;
};

}  // namespace dnmf::detail
