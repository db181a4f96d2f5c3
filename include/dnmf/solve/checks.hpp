// Refusing options that make no sense, or that the processes don't agree on.
#pragma once

#include <dnmf/core/option_name.hpp>
#include <dnmf/rules/rule.hpp>
#include <dnmf/solve/job.hpp>

#include <bit>

namespace dnmf::detail {

/// The Gram matrix of a larger rank would not fit anywhere.
inline constexpr Index largest_rank = 65536;

inline void check_given(const GivenFactor& given, Axis axis, Shape a, Index rank, Index fixed) {
  const char* name = axis == Axis::rows ? "W" : "H";
  if (fixed < 0 || fixed > rank)
    refuse("can't fix ", fixed, " components of ", name, " at rank ", rank);
  if (!given) {
    if (fixed > 0) refuse("fixed components of ", name, " need their values, as a start");
    return;
  }
  const auto shape_for = [&](Index k) {
    return Block::oriented(axis, {0, a.along(axis)}, {0, k}).shape();
  };
  if (given.shape() != shape_for(rank) && (fixed == 0 || given.shape() != shape_for(fixed))) {
    refuse("the given ", name, " is ", given.shape(), ", but a matrix of ", a, " at rank ", rank,
           " needs one of ", shape_for(fixed > 0 ? fixed : rank));
  }
}

inline void check_at_least_zero(const std::string& name, double value) {
  if (!std::isfinite(value) || value < 0)
    refuse(name, " must be a number of 0 or more, not ", value);
}

inline void check_terms(const Objective& objective, const RuleTraits& rule) {
  for (const Axis axis : both_axes) {
    for (const AnyTerm& term : objective.terms[axis]) {
      check_at_least_zero(text("the weight of the penalty '", term.name, "'"), term.weight);
      if (term.graph && &term != objective.smoothing(axis))
        refuse("a factor can have only one graph");
      if (!term.sums_to_one) continue;
      if (objective.simplex() != axis) refuse(option("simplex"), " can't hold for both factors");
      if (rule.keeps_simplex) continue;
      refuse(option("simplex"), " can't go with the rule '", rule.name,
             "': it needs Hals, Newton or the automatic solver, under the Frobenius or KL loss");
    }
  }
  if (!objective.needs_reference()) return;
  const std::string volume = option("min_volume");
  const std::optional<Axis> simplex = objective.simplex();
  if (simplex ? std::ranges::any_of(objective.terms[*simplex], &AnyTerm::needs_reference)
              : !objective.of_unit_length()) {
    refuse(volume, " needs the other factor to fix the scale, so that must have ",
           option("simplex"), " or else no penalty");
  }
  if (objective.beta != 2) refuse(volume, " needs the Frobenius loss");
}

inline void check_scikit_learn_test(const Job& job, const RuleTraits& rule) {
  const std::string test = option("stop", "scikit-learn");
  const Objective& objective = job.objective;
  if (objective.has_bounds() || objective.simplex() || job.runs.size() > 1) {
    refuse(test, " can't go with ", option("restarts"), ", or with terms other than L1 and L2");
  }
  if (rule.name != "mu" && rule.name != "hals 1") {
    refuse(test, " needs ", option("solver", "hals"), " or mu");
  }
  if (job.checkpoints.resume || job.checkpoints.every_seconds > 0) {
    refuse(test, " can't go with checkpoints, which don't hold what it began with");
  }
}

/// All that can be checked without the matrix, or the runs.
inline void check_job(const Job& job, const RuleTraits& rule) {
  const Objective& objective = job.objective;
  check_at_least_zero("the number of iterations", job.stop.iterations);
  check_at_least_zero("the tolerance", job.stop.tolerance);
  check_at_least_zero("the time between checkpoints", job.checkpoints.every_seconds);
  if (!std::isfinite(rule.beta) || std::abs(rule.beta) > 4) {
    refuse("beta must be from -4 to 4, not ", rule.beta);
  }
  if (rule.check_every < 1 || 10 % rule.check_every != 0)
    refuse("a rule's check_every must divide 10");
  const Loss loss = rule.loss();
  if (!objective.known.is_plain() && !loss.can_leave_out()) {
    refuse(objective.known.weighted ? "weights" : "missing values",
           " need the rule MuBeta or Newton, not '", rule.name, "'");
  }
  if (loss.has_hessians() && !loss.is_frobenius() && !loss.is_kl()) {
    refuse("Newton steps are for the Frobenius and KL losses, not for a beta of ", rule.beta);
  }
  check_terms(objective, rule);
  if (job.stop.test == StopTest::scikit_learn) check_scikit_learn_test(job, rule);
  if (job.normalize && objective.fixed_components() > 0) {
    refuse("fixed components can't be normalised: that would change them");
  }
  if (job.normalize && objective.simplex()) {
    refuse(option("simplex"), " can't go with ", option("normalize"),
           ", which would undo its sums");
  }
  const Checkpoints& checkpoints = job.checkpoints;
  if (checkpoints.folder.empty() && (checkpoints.resume || checkpoints.every_seconds > 0)) {
    refuse("checkpoints need a folder");
  }
}

inline void check_run(const RunSpec& run, const Objective& objective, const Workload& work) {
  if (run.rank < 1 || run.rank > largest_rank) {
    refuse("the rank k must be from 1 to ", largest_rank, ", not ", run.rank);
  }
  for (const Axis axis : both_axes) {
    const Index fixed = objective.fixed[axis];
    check_given(run.given[axis], axis, work.shape, run.rank, fixed);
    if (objective.simplex() != axis || fixed == 0 || fixed == run.rank) continue;
    refuse(option("simplex"),
           " can't go with some fixed components of the same factor: fix those of the other");
  }
  const Known& known = objective.known;
  // Such a run is given the reference, which allows for gaps.
  const bool begins_at_reference =
      objective.needs_reference() && run.start == Start::spa && !run.given.rows && !run.given.cols;
  const bool has_gaps = (known.missing || known.observed_only) && !begins_at_reference;
  if (run.start != Start::random && (has_gaps || run.holdout_fold)) {
    refuse(
        "with missing or held-out entries the start must be random or given: the others would "
        "read those entries");
  }
  if (!run.holdout_fold) return;
  if (*run.holdout_fold < 0 || *run.holdout_fold >= Holdout::groups) {
    refuse("the hold-out fold must be from 0 to 9, not ", *run.holdout_fold);
  }
  if (work.sparse && !work.skips_absent) {
    refuse(
        "a hold-out on a sparse matrix needs the Frobenius or KL loss and no missing values, or ",
        option("observed_only"));
  }
}

/// Collective. Processes with different options would wait for each other for ever.
inline void check_agreement(const AnyCommunicator& comm, const Job& job, const RuleTraits& rule) {
  if (comm.size() == 1) return;
  const auto mix = [](std::initializer_list<double> values, std::uint64_t sum = 0) {
    for (const double value : values) sum = scramble(sum + std::bit_cast<std::uint64_t>(value));
    return sum;
  };
  std::uint64_t ranks = 0, starts = 0, folds = 0;
  for (const RunSpec& run : job.runs) {
    ranks = mix({1.0 * run.rank}, ranks);
    starts =
        mix({1.0 * Index(Start{run.start}), 1.0 * bool{run.given.rows}, 1.0 * bool{run.given.cols}},
            starts);
    folds = mix({1.0 * run.holdout_fold.value_or(-1)}, folds);
  }
  const Objective& objective = job.objective;
  const Checkpoints& saving = job.checkpoints;
  const std::vector<std::pair<const char*, std::uint64_t>> mine{
      {"numbers of restarts", job.runs.size()},
      {"ranks", ranks},
      {"rules", mix({rule.beta, 1.0 * Index(rule.product)}, std::hash<std::string>{}(rule.name))},
      {"numbers of iterations", job.stop.iterations},
      {"tolerances", mix({job.stop.tolerance, 1.0 * Index(job.stop.test)})},
      {"seeds", job.seed},
      {"starts", starts},
      {"numbers of fixed components",
       mix({1.0 * objective.fixed.rows, 1.0 * objective.fixed.cols})},
      {"penalties", objective.checksum()},
      {"settings for missing values", objective.known.checksum()},
      {"hold-out folds", folds},
      {"settings for normalising", job.normalize},
      {"settings for checkpoints", mix({1.0 * saving.resume, 1.0 * saving.folder.empty()})}};
  std::vector<std::uint64_t> first(mine.size());
  for (std::size_t n = 0; n < mine.size(); ++n) first[n] = mine[n].second;
  broadcast(comm, first, 0);
  together(comm, [&] {
    for (std::size_t n = 0; n < mine.size(); ++n) {
      if (mine[n].second == first[n]) continue;
      refuse("processes 0 and ", comm.rank(), " were given different ", mine[n].first,
             ": every process must give the same options");
    }
  });
}

}  // namespace dnmf::detail
