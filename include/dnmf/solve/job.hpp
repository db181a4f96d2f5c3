// What the solver is asked to do with a matrix, in its own terms.
#pragma once

#include <dnmf/objective/l1.hpp>
#include <dnmf/objective/l2.hpp>
#include <dnmf/rules/rule.hpp>
#include <dnmf/solve/run.hpp>

namespace dnmf::detail {

/// When a run has gone far enough.
struct Stop {
  Index iterations = 1000;
  double tolerance = 1e-5;
  StopCriterion criterion{};  ///< the caller's own, beside the tolerance
  Index span = 5;             ///< so many iterations in a row within the tolerance end a run
  /// Whether a Frobenius loss that rounding would blur is followed by its changes.
  bool follows_changes = false;
  /// With one factor held, whether the run goes on until every row of the other has come to rest,
  /// so that a large row can't end the fit for a small one.
  bool by_rows = false;
  bool is_exact = false;  ///< whether the rule gets to the minimum in one step
  StopTest test = StopTest::loss;

  /// Whether a run under this rule is judged by its projected gradient.
  bool by_gradient(const RuleTraits& rule) const {
    return test == StopTest::scikit_learn && tolerance > 0 && rule.name != "mu";
  }
  /// Whether each row is kept as it was before a step.
  bool keeps_rows(const RuleTraits& rule) const { return by_rows || by_gradient(rule); }
};

/// Where a job stands in the automatic solver's schedule. A checkpoint keeps it.
struct Course {
  std::vector<std::uint64_t> schedule{};  ///< empty for a rule that the caller chose
  Index place = 0;

  bool operator==(const Course&) const = default;
};

/// What a start that is near an answer is lifted to. That costs the answer a few iterations.
inline constexpr double slight_lift = 1e-3;

/// How much the automatic solver spends on a job.
enum class Effort {
  full,
  one_of_many,  ///< a run of a search, which must end where its start leads
  on_sketch,    ///< the same on a sketch, where a rare kind of line is easily missed
  rough         ///< the cheapest steps, and nothing else
};

struct Job {
  Objective objective{};
  std::vector<RunSpec> runs{};
  Stop stop{};
  std::uint64_t seed = 0;
  Index first_round = 20;         ///< of each contest; a multiple of 10
  StartChoice reference_start{};  ///< for terms that need a reference
  bool normalize = false;
  bool measures = true;  ///< whether the results get their figures, which costs a read of A
  /// Entries of the start are raised to this share of their component's mean; see lift_zeros.
  double least_start = 0;
  Effort effort = Effort::full;
  bool trace = false;
  std::function<bool(const Progress&)> progress{};
  Checkpoints checkpoints{};
  Course course{};

  Index rank() const { return std::ranges::max(runs, {}, &RunSpec::rank).rank; }
};

/// The fields that Options and SelectOptions share.
template <class O>
concept DefinesFit = requires(const O& options) {
  { options.terms_w } -> std::convertible_to<Terms>;
  { options.tolerance } -> std::convertible_to<double>;
};

/// A job with no runs yet, and no fixed components.
template <DefinesFit O>
Job job_without_runs(const O& options, double beta) {
  const auto terms_of = [](Penalty penalty, const Terms& more) {
    std::vector<AnyTerm> all{AnyTerm{L1{penalty.l1}}, AnyTerm{L2{penalty.l2}}};
    all.insert(all.end(), more.all.begin(), more.all.end());
    std::erase_if(all, [](const AnyTerm& term) { return term.weight == 0; });
    return all;
  };
  return {
      .objective = {.beta = beta,
                    .known = {options.missing, options.observed_only, options.weights.index() > 0},
                    .terms = {terms_of(options.penalty_w, options.terms_w),
                              terms_of(options.penalty_h, options.terms_h)}},
      .stop = {options.iterations, options.tolerance, options.stop},
      .seed = options.seed,
      .reference_start =
          options.terms_w.reference.value_or(options.terms_h.reference.value_or(StartChoice{}))};
}

/// Throws for a number of restarts that is out of range.
inline Job job_of(const Options& options, double beta) {
  constexpr Index most = 4096;
  if (options.restarts < 1 || options.restarts > most) {
    refuse("the number of restarts must be from 1 to ", most, ", not ", options.restarts);
  }
  Job job = job_without_runs(options, beta);
  job.objective.fixed = {options.fixed_w, options.fixed_h};
  for (Index number = 0; number < options.restarts; ++number) {
    const bool first = number == 0;
    job.runs.push_back({.rank = options.rank,
                        .number = number,
                        .start = first ? options.start : StartChoice{},
                        .given = {first || options.fixed_w > 0 ? options.start_w : GivenFactor{},
                                  first || options.fixed_h > 0 ? options.start_h : GivenFactor{}},
                        .holdout_fold = options.holdout_fold});
  }
  job.stop.test = options.stop_test;
  job.normalize = options.normalize;
  job.trace = options.trace;
  job.progress = options.progress;
  job.checkpoints = options.checkpoints;
  return job;
}

}  // namespace dnmf::detail
