// The search for the rank: which runs to do and to try again, and the answer.
#pragma once

#include <dnmf/select/ensemble.hpp>
#include <dnmf/select/verdict.hpp>

namespace dnmf::detail {

/// Every member is collective, and every branch is taken from numbers that all processes share.
template <Scalar T>
class Search {
 public:
  Search(const PreparedMatrix<T>& matrix, const BoundSolver<T>& solver,
         const SelectOptions& options)
      : ensemble_(matrix, solver, options, false),
        scheduler_(ensemble_.scheduler()),
        options_(ensemble_.settings.search),
        lines_(ensemble_.fitted().a.rows() + ensemble_.fitted().a.cols()),
        is_cut_(options_.max_rank < options.max_rank) {
    evidence_.highest_possible = ensemble_.highest_possible;
  }

  Selection<T> select() {
    Selection<T> found;
    try {
      const Verdict verdict = decide();
      found = Selection<T>{.rank = verdict.rank,
                           .reasons = verdict.reasons,
                           .candidates = verdict.candidates,
                           .unique = verdict.unique};
      if (is_cut_) {
        found.reasons += text(" The range was cut at ", options_.max_rank,
                              ", since no more rows or columns have an entry above zero.");
      }
    } catch (const SearchStopped&) {
      found.stopped = true;
      found.reasons = "The search was stopped before it had finished.";
    }
    found.scores = scores();
    if (!found.stopped) add_fits(found);
    found.resumed_runs = ensemble_.resumed_runs();
    found.expense = ensemble_.expense;
    return found;
  }

 private:
  /// What is kept of a finished rank.
  struct Finding : RankScore {
    ByAxis<DenseBlock<T>> factors;  ///< W alone
    std::vector<double> column_errors{};
    Index converged = 0;  ///< this, the history and the loss are the best run's
    std::vector<LossPoint> history{};
    double loss = std::nan("");
    double pilot_loss = std::nan("");

    void fields(Figures& visit) {
      visit(rank), visit(component_stability), visit(relative_error);
      visit(holdout_losses), visit(restarts), visit(left_out);
      visit(column_errors), visit(converged), visit(history);
      visit(runs), visit(loss), visit(pilot_loss);
    }
  };

  /// The runs of a rank in hand: for each, the best attempt so far.
  struct RankRuns {
    Index rank = 0;
    Index wanted = 0;  ///< how many it is to have
    std::vector<Trial<T>> trials{};
    std::vector<Trial<T>> first_attempts{};  ///< from which any more runs go on
    Index restarts = 0;
    std::optional<Finding> finding{};

    double best_loss() const { return std::ranges::min_element(trials, {}, &Trial<T>::loss)->loss; }
  };

  /// The loss of the best of a rank's first runs is what the next rank's gain is measured from.
  /// It is the same whichever other ranks are tried.
  static constexpr Index pilot_runs = 2;
  static constexpr Index first_folds = 3;

  /// A rank that has been given more runs has a record for each number of them, so that a resumed
  /// search meets the same evidence in the same order.
  static std::string name_of(Index rank, Index more_runs = 0) {
    return more_runs == 0 ? text("rank-", rank) : text("rank-", rank, ".runs-", more_runs);
  }
  bool is_published() const { return options_.criterion == Criterion::published; }

  /// Tries ranks until none is left that could change the verdict.
  Verdict decide() {
    const auto compare = [&](Index rank, Index rival) { return advantage_of(rank, rival); };
    const StabilityRule rule{evidence_, options_, compare};
    const bool by_stability = ensemble_.settings.can_hold_out;
    if (by_stability) {
      const StageTimer timer{ensemble_.expense.seconds, "checking"};
      evidence_.floor = ensemble_.floor();
    }
    Verdict verdict;
    for (auto ranks = first_ranks(evidence_, options_); !ranks.empty();
         ranks = next_ranks(evidence_, options_, verdict.rank)) {
      try_ranks(ranks);
      for (bool has_grown = by_stability; has_grown;) has_grown = run_more(rule.close_ranks());
      verdict = by_stability ? rule.verdict() : published_verdict(evidence_, options_);
    }
    return verdict;
  }

  /// Whether a rank's finding was among the records.
  bool take_saved(Index rank, Index more_runs = 0) {
    auto saved = ensemble_.records.template load<Finding>(scheduler_.shares_among_all(),
                                                          name_of(rank, more_runs), {rank, 0});
    if (!saved) return false;
    if (saved->runs == 0) saved->runs = options_.runs;  // Version 1 always did them all.
    ensemble_.add_resumed(saved->runs - (more_runs > 0 ? findings_.at(rank).runs : 0));
    keep(std::move(*saved));
    return true;
  }

  void try_ranks(const std::vector<Index>& ranks) {
    std::vector<Index> wanted;
    for (const Index rank : ranks) {
      if (!take_saved(rank)) wanted.push_back(rank);
    }
    work_left_ = options_.runs * RunId{options_.max_rank}.work();  // This is for the hold-outs.
    for (const Index rank : wanted) work_left_ += options_.runs * RunId{rank}.work();
    if (!is_published()) run_pilots(ranks, wanted);

    const Index half = is_published() ? options_.runs : divide_up(options_.runs, 2);
    const Index first = half >= 5 ? half : options_.runs;
    const Index together = divide_up(scheduler_.runs_to_fill(), first);
    for_each_piece({0, std::ssize(wanted)}, together, [&](Range part) {
      std::vector<RankRuns> group;
      for (Index i = part.begin; i < part.end; ++i) group.push_back({wanted[i], first});
      begin_together(group);
      finish_together(group, false);
      for (const RankRuns& runs : group) work_left_ -= options_.runs * RunId{runs.rank}.work();
    });
  }

  /// Doubles the runs of some ranks. It returns false if none may have more.
  bool run_more(const std::vector<Index>& ranks) {
    bool has_grown = false;
    for (const Index rank : ranks) {
      const Index had = findings_.at(rank).runs;
      const Index wanted = std::min(2 * had, ensemble_.settings.most_runs);
      if (wanted <= had) continue;
      has_grown = true;
      auto kept = kept_.extract(rank);
      if (take_saved(rank, wanted)) continue;
      std::vector<RankRuns> group{{rank, wanted}};
      if (kept) group[0].trials = std::move(kept.mapped());
      finish_together(group, true);
    }
    return has_grown;
  }

  /// Learns the loss of the rank below each, and that of each, where no other runs will show it.
  void run_pilots(const std::vector<Index>& ranks, const std::vector<Index>& wanted) {
    std::vector<RunId> ids;
    for (const Index rank : ranks) {
      for (const Index k : {rank - 1, rank}) {
        if (k < baseline_rank(options_) || std::ranges::count(wanted, k) > 0) continue;
        if (!pilot_losses_.emplace(k, HUGE_VAL).second) continue;
        for (Index run = 0; run < pilot_runs; ++run) ids.push_back({k, run});
      }
    }
    for (auto id = ids.begin(); const Trial<T>& trial : perform(ids)) {
      double& loss = pilot_losses_[id->rank];
      evidence_.losses[(id++)->rank] = loss = std::min(loss, trial.loss);
    }
  }

  std::vector<Trial<T>> perform(std::span<const RunId> ids) {
    const bool holds_out = !ids.empty() && ids[0].holds_out;
    const StageTimer timer{ensemble_.expense.seconds, holds_out ? "holdout" : "runs"};
    return scheduler_.perform(ids, holds_out ? work_left_ / 2 : work_left_);
  }

  /// Does the first runs of each rank. One that is plainly unstable by then has its finding, and
  /// the others want all of their runs.
  void begin_together(std::vector<RankRuns>& group) {
    add_runs(group);
    for (const RankRuns& runs : group) {
      pilot_losses_[runs.rank] = std::min(runs.trials[0].loss, runs.trials[pilot_runs - 1].loss);
    }
    if (group[0].wanted == options_.runs) return;
    conclude_where(group, [&](const RankRuns& runs) { return !are_most_stuck(runs); });
    const double hopeless = options_.threshold - tuning::hopeless_margin;
    for (RankRuns& runs : group) {
      if (runs.finding && runs.finding->stability() < hopeless) continue;
      runs.finding.reset();
      runs.wanted = options_.runs;
    }
  }

  /// Does the runs that each rank lacks, and begins stuck ones again while most are stuck.
  void finish_together(std::vector<RankRuns>& group, bool has_more_runs) {
    add_runs(group);
    for (RankRuns& runs : group) runs.first_attempts = runs.trials;
    for (Index attempt = 1; !is_published() && attempt < RunId::most_attempts; ++attempt) {
      perform(group, attempt, [&](const RankRuns& runs, Index run) {
        return are_most_stuck(runs) && runs.trials[run].loss > loss_limits(runs).second;
      });
    }
    conclude_where(group, [](const RankRuns&) { return true; });
    for (RankRuns& runs : group) {
      Index held = runs.wanted;
      for (const auto& [rank, trials] : kept_) held += std::ssize(trials);
      if (runs.wanted < ensemble_.settings.most_runs && held <= scheduler_.runs_to_keep()) {
        kept_[runs.rank] = std::move(runs.first_attempts);
      }
      save(std::move(*runs.finding), has_more_runs ? runs.wanted : 0);
    }
  }

  void add_runs(std::vector<RankRuns>& group) {
    perform(group, 0,
            [](const RankRuns& runs, Index run) { return run >= std::ssize(runs.trials); });
  }

  void conclude_where(std::vector<RankRuns>& group, FunctionRef<bool(const RankRuns&)> is_due) {
    const StageTimer timer{ensemble_.expense.seconds, "clustering"};
    scheduler_.for_each(std::ssize(group), [&](Index i, const OpenJob<T>& open) {
      if (!group[i].finding && is_due(group[i])) group[i].finding = conclude(group[i], open);
    });
  }

  /// Does the wanted runs of the ranks that have no finding yet.
  void perform(std::vector<RankRuns>& group, Index attempt,
               FunctionRef<bool(const RankRuns&, Index)> is_wanted) {
    std::vector<RunId> ids;
    for (const RankRuns& runs : group) {
      for (Index run = 0; !runs.finding && run < runs.wanted; ++run) {
        if (is_wanted(runs, run)) ids.push_back({runs.rank, run, attempt});
      }
    }
    for (auto id = ids.begin(); Trial<T>& trial : perform(ids)) {
      RankRuns& runs = *std::ranges::find(group, id->rank, &RankRuns::rank);
      const Index run = (id++)->run;
      if (attempt == 0) {
        runs.trials.push_back(std::move(trial));
        continue;
      }
      ++runs.restarts;
      if (trial.loss < runs.trials[run].loss) runs.trials[run] = std::move(trial);
    }
  }

  /// A run may trail the best by a part of what a component of pure noise would gain, which is its
  /// share of the loss, (m + n) / entries; and by a part of what this rank gains over the one
  /// below. A run above the lower of these limits is left out, and one above both is stuck.
  std::pair<double, double> loss_limits(const RankRuns& runs) const {
    if (is_published()) return {HUGE_VAL, HUGE_VAL};
    const double best = runs.best_loss(), lines = lines_;
    const double freedom = std::max(ensemble_.totals.nonzeros - runs.rank * lines, lines);
    const double by_noise = tuning::trailing_noise * best * lines / freedom;
    const auto below = pilot_losses_.find(runs.rank - 1);
    const double by_gain = below == pilot_losses_.end()
                               ? by_noise
                               : tuning::trailing_gain * std::max(below->second - best, 0.0);
    const double rounding = std::max<double>(std::numeric_limits<T>::epsilon(), 1e-12) *
                            energy_of(ensemble_.totals, ensemble_.settings.job.objective.beta);
    return {best + rounding + std::min(by_noise, by_gain),
            best + rounding + std::max(by_noise, by_gain)};
  }

  bool are_most_stuck(const RankRuns& runs) const {
    const auto is_stuck = [limit = loss_limits(runs).second](double loss) { return loss > limit; };
    return 2 * std::ranges::count_if(runs.trials, is_stuck, &Trial<T>::loss) >
           std::ssize(runs.trials);
  }

  /// Collective over the scheduler's matrix. Clusters the runs that count, at least half of all.
  Finding conclude(const RankRuns& runs, const OpenJob<T>& open) const {
    std::vector<const Trial<T>*> counted = by_loss(runs.trials);
    const double limit = loss_limits(runs).first;
    while (2 * (counted.size() - 1) >= runs.trials.size() && counted.back()->loss > limit) {
      counted.pop_back();
    }
    const RunClusters<T> clusters = ensemble_.clusters(counted);
    const Trial<T>& best = *counted[0];
    Finding finding{{.rank = runs.rank,
                     .component_stability = clusters.stability(),
                     .relative_error = best.relative_error,
                     .restarts = runs.restarts,
                     .left_out = std::ssize(runs.trials) - std::ssize(counted),
                     .runs = std::ssize(runs.trials)},
                    {.rows = clusters.medians()}};
    finding.converged = best.converged;
    finding.history = best.history;
    finding.loss = best.loss;
    finding.pilot_loss = pilot_losses_.at(runs.rank);
    if (!ensemble_.settings.can_hold_out) {
      finding.column_errors = column_errors(
          scheduler_.matrix().a, ensemble_.refit_for_runs(open, finding.factors.rows),
          ensemble_.settings.gaps_of(scheduler_.matrix()), ensemble_.settings.resources);
    }
    return finding;
  }

  /// The finding takes the place of the rank's runs among the records.
  void save(Finding finding, Index more_runs) {
    const Index rank = finding.rank;
    const bool is_saved = ensemble_.records.try_to_save(scheduler_.shares_among_all(),
                                                        name_of(rank, more_runs), finding);
    for (Index i = 0;
         is_saved && ensemble_.comm().rank() == 0 && i < finding.runs * RunId::most_attempts; ++i) {
      ensemble_.records.forget(RunId{rank, i % finding.runs, i / finding.runs}.name());
    }
    keep(std::move(finding));
  }

  void keep(Finding finding) {
    const Index rank = finding.rank;
    evidence_.scores[rank] = finding;
    evidence_.column_errors[rank] = finding.column_errors;
    if (!std::isnan(finding.loss)) {
      evidence_.losses[rank] = finding.loss;
      pilot_losses_[rank] = finding.pilot_loss;
    }
    findings_[rank] = std::move(finding);
  }

  /// Compares two ranks on a few folds, and on all ten if that leaves a doubt.
  double advantage_of(Index rank, Index rival) {
    const Index baseline = baseline_rank(options_);
    const auto on = [&](Index folds, Index baseline_folds) {
      hold_out({{rank, folds}, {rival, folds}, {baseline, baseline_folds}});
      return advantage(holdout_errors(rank, folds), holdout_errors(rival, folds),
                       holdout_errors(baseline, baseline_folds));
    };
    const double first = on(first_folds, first_folds);
    return std::abs(first) < tuning::decisive_advantage ? on(Holdout::groups, first_folds) : first;
  }

  /// Gives each rank at least so many folds. They begin at the rank's consensus, so they are short
  /// and don't get stuck.
  void hold_out(const std::map<Index, Index>& folds) {
    std::vector<RunId> ids;
    std::vector<std::pair<Index, ByAxis<GivenFactor>*>> unstarted;
    for (const auto& [rank, count] : folds) {
      for (Index fold = std::ssize(folds_[rank]); fold < count; ++fold) {
        ids.push_back({.rank = rank, .run = fold, .holds_out = true});
      }
      if (rank > baseline_rank(options_) && !ensemble_.settings.starts.contains(rank)) {
        unstarted.emplace_back(rank, &ensemble_.settings.starts[rank]);
      }
    }
    scheduler_.for_each(std::ssize(unstarted), [&](Index i, const OpenJob<T>& open) {
      const auto fit =
          ensemble_.refit_for_runs(open, findings_.at(unstarted[i].first).factors.rows);
      *unstarted[i].second = {fit.w, fit.h};
    });
    for (auto id = ids.begin(); Trial<T>& trial : perform(ids)) {
      folds_[(id++)->rank].push_back(std::move(trial));
    }
  }

  LineBins holdout_errors(Index rank, Index folds) const {
    LineBins sums = folds_.at(rank)[0].holdout_errors;
    for (const Trial<T>& fold : std::span{folds_.at(rank)}.subspan(1, folds - 1)) {
      for (const Axis axis : both_axes) add_to(sums[axis], fold.holdout_errors[axis]);
    }
    return sums;
  }

  /// It ends the runs.
  void add_fits(Selection<T>& found) {
    const StageTimer timer{ensemble_.expense.seconds, "finishing"};
    kept_.clear();
    ensemble_.settings.starts.clear();
    // An odd line that has no component of its own at the chosen rank gets one at the next.
    const auto is_telling = [&](Index rank) {
      return found.rank == rank ||
             (found.rank == rank - 1 && findings_.at(rank).stability() >= options_.threshold);
    };
    std::map<Index, Factorization<T>> drafts;
    for (const auto& [rank, finding] : findings_) {
      // The medians of components that rotate need not fit as any run does.
      const bool converges = found.rank == rank && !found.unique;
      if (!is_telling(rank) && !options_.keep_ranks) continue;
      drafts.emplace(rank, ensemble_.draft(finding.factors.rows, converges));
    }
    for (auto& [rank, draft] : drafts) {
      const Finding& finding = findings_.at(rank);
      auto fit = ensemble_.result(std::move(draft), finding.history, finding.converged != 0);
      if (is_telling(rank)) add_outliers(fit, found.outliers);
      if (options_.keep_ranks) found.fits.push_back(fit);
      if (found.rank != rank) continue;
      found.stability = finding.component_stability;
      found.fit = std::move(fit);
    }
  }

  std::vector<RankScore> scores() const {
    std::vector<RankScore> all;
    for (const Finding* before = nullptr; const auto& [rank, finding] : findings_) {
      RankScore& score = all.emplace_back(finding);
      if (folds_.contains(rank) && !folds_.at(rank).empty()) {
        score.holdout_error =
            share_of_baseline(holdout_errors(rank, first_folds),
                              holdout_errors(baseline_rank(options_), first_folds));
        score.holdout_losses.clear();
        for (const auto& fold : folds_.at(rank)) score.holdout_losses.push_back(fold.holdout_loss);
      }
      if (before) {
        add_parents(scheduler_.shares().rows, finding.factors.rows, before->factors.rows, score);
      }
      before = &finding;
    }
    return all;
  }

  Ensemble<T> ensemble_;
  Scheduler<T>& scheduler_;
  const SelectOptions& options_;
  Index lines_;  ///< m + n
  bool is_cut_;
  Index work_left_ = 0;
  Evidence evidence_;
  std::map<Index, Finding> findings_;
  std::map<Index, double> pilot_losses_;
  std::map<Index, std::vector<Trial<T>>> folds_;
  /// The runs of ranks that may get more. Those that there is no room for are done again.
  std::map<Index, std::vector<Trial<T>>> kept_;
};

template <Scalar T>
using SearchFor = Selection<T>(const PreparedMatrix<T>&, const BoundSolver<T>&,
                               const SelectOptions&);

/// Collective. Everything that chooses a rank comes through here.
template <Scalar T>
Selection<T> search(const PreparedMatrix<T>& matrix, const BoundSolver<T>& solver,
                    const SelectOptions& options) {
  const MaskedTraps masked;
  return Search<T>{matrix, solver, options}.select();
}

#ifdef DNMF_PRECOMPILED
extern template SearchFor<float> search<float>;
extern template SearchFor<double> search<double>;
#endif

}  // namespace dnmf::detail
