// One run of a search: a fit of a perturbed copy of A, or of A with a fold of its entries hidden.
#pragma once

#include <dnmf/select/measures.hpp>
#include <dnmf/solve/fitting.hpp>
#include <dnmf/solve/prepared.hpp>

#include <map>

namespace dnmf::detail {

/// Names a run, and so fixes its random numbers and its copy of A.
struct RunId {
  Index rank = 1;
  Index run = 0;      ///< or the fold that is hidden
  Index attempt = 0;  ///< above 0 where a stuck run is begun again
  bool holds_out = false;

  /// How many starts play a tournament for it.
  Index starts() const { return attempt == 0 || rank == 1 ? 1 : most_starts; }
  /// It is roughly in proportion to the run's time. A tournament drops most of its starts early.
  Index work() const { return (rank + 4) * (starts() > 1 ? 2 : 1); }
  std::string name() const {
    return holds_out ? text("rank-", rank, ".hidden-", run)
                     : text("rank-", rank, ".run-", run, ".attempt-", attempt);
  }

  static constexpr Index most_starts = 4;
  static constexpr Index most_attempts = 3;
};

/// What is kept of a run.
template <Scalar T>
struct Trial {
  ByAxis<DenseBlock<T>> factors{};  ///< this process's rows of W and Hᵀ, where they are needed
  double loss = 0;                  ///< by which runs are compared
  double relative_error = 0;
  double holdout_loss = 0;
  Index converged = 0;
  std::vector<double> sizes{};  ///< each component's part in the sum of W·H
  std::vector<LossPoint> history;
  LineBins holdout_errors{};

  void fields(std::invocable<double&> auto& visit) {
    visit(loss), visit(relative_error), visit(holdout_loss);
    visit(converged), visit(sizes), visit(history);
    visit(holdout_errors.rows), visit(holdout_errors.cols);
  }
};

/// The trials from the lowest loss to the highest.
template <Scalar T>
std::vector<const Trial<T>*> by_loss(const std::vector<Trial<T>>& trials) {
  std::vector<const Trial<T>*> sorted;
  sorted.reserve(trials.size());
  for (const Trial<T>& trial : trials) sorted.push_back(&trial);
  std::ranges::sort(sorted, {}, [](const Trial<T>* one) { return std::pair{one->loss, one}; });
  return sorted;
}

/// At most about 200 points, ending with the last; and fewer where very many runs each keep theirs.
inline std::vector<LossPoint> thinned(const std::vector<LossPoint>& history, Index runs) {
  const std::size_t density = runs > 200 ? 3 : 40;
  std::vector<LossPoint> kept;
  for (std::size_t i = 0; i < history.size(); i += 1 + i / density) kept.push_back(history[i]);
  if (!kept.empty() && kept.back().iteration < history.back().iteration) {
    kept.push_back(history.back());
  }
  return kept;
}

/// How every run of a search or a consensus goes.
template <Scalar T>
struct RunSettings {
  SelectOptions search;
  Job job;  ///< with no runs
  bool keeps_h = false;
  bool can_hold_out = false;
  Index most_runs = search.runs;  ///< of a rank that is a close call
  /// For each rank, where its runs with a hold-out begin. Those of other ranks begin at random.
  std::map<Index, ByAxis<GivenFactor>> starts{};
  Resources resources{};  ///< of the backend

  RunSettings(SelectOptions options, double beta, bool with_h)
      : search(std::move(options)), job(job_without_runs(search, beta)), keeps_h(with_h) {
    job.objective.fixed = {search.fixed_w.shape().cols, search.fixed_h.shape().rows};
    job.first_round = 30;
    job.effort = Effort::one_of_many;
  }

  /// The usual noise averages out over the many lines of a sketch, so there the runs differ by
  /// their starts alone, and can share their products.
  bool perturbs() const {
    if (search.perturbation == Perturbation::poisson) return true;
    return search.noise > (job.effort == Effort::on_sketch ? SelectOptions{}.noise : 0);
  }

  Gaps<T> gaps_of(const PreparedMatrix<T>& matrix) const {
    return {job.objective.known.observed_only, matrix.weights};
  }

  /// The columns of each factor that a run's trial holds.
  ByAxis<Index> widths(RunId id) const {
    return id.holds_out ? ByAxis<Index>{0, 0} : ByAxis<Index>{id.rank, keeps_h ? id.rank : 0};
  }

  /// Collective over the matrix, whose reads the runs share. It returns none if goes_on(iteration)
  /// stopped them. Either all of the runs hold entries out, or none does.
  std::vector<Trial<T>> perform(const OpenJob<T>& open, const PreparedMatrix<T>& matrix,
                                const FactorShares& shares, std::span<const RunId> ids,
                                FunctionRef<bool(Index)> goes_on) const {
    Job asked = job;
    asked.runs = runs_for(ids);
    if (ids[0].holds_out) asked.least_start = 10 * slight_lift, asked.seed = seed_of_folds;
    if (search.progress)
      asked.progress = [&](const Progress& now) { return goes_on(now.iteration); };
    std::vector<Factorization<T>> fits = open(matrix, asked)->finish();
    if (fits[0].stop_reason == StopReason::stopped) return {};
    together(matrix.a.comm(), [&] {
      for (Factorization<T>& fit : fits) set_aside(fit, shares);
    });
    std::vector<Trial<T>> trials;
    trials.reserve(ids.size());
    for (const RunId id : ids) trials.push_back(describe(matrix, id, fits[trials.size()]));
    if (ids[0].holds_out || search.criterion == Criterion::published || !perturbs()) return trials;

    // Each run fitted another copy, so they are compared on A itself.
    asked = job;
    asked.stop.iterations = 0;
    for (Index r = 0; const Factorization<T>& fit : fits) {
      asked.runs.push_back({.rank = fit.w.cols(), .contest = r++, .given = {fit.w, fit.h}});
    }
    for (Index r = 0; const auto& fit : open(matrix, asked)->finish()) trials[r++].loss = fit.loss;
    return trials;
  }

 private:
  /// The same entries are hidden under every seed, so that chance has less say in a verdict.
  static constexpr std::uint64_t seed_of_folds = 0;

  std::vector<RunSpec> runs_for(std::span<const RunId> ids) const {
    const bool counts = search.perturbation == Perturbation::poisson;
    std::vector<RunSpec> runs;
    for (Index contest = 0; const RunId id : ids) {
      RunSpec spec{.rank = id.rank,
                   .number = (id.rank << 32U) + (id.run << 8U) + (id.attempt << 4U),
                   .contest = contest++,
                   .given = {search.fixed_w, search.fixed_h}};
      if (id.holds_out) {
        spec.holdout_fold = static_cast<int>(id.run);
        if (starts.contains(id.rank)) spec.given = starts.at(id.rank);
      } else if (perturbs()) {
        spec.noise = {counts ? Noise::Kind::poisson : Noise::Kind::uniform, search.noise,
                      Random{search.seed, Purpose::noise, id.run}};
      }
      for (Index start = 0; start < id.starts(); ++start, ++spec.number) runs.push_back(spec);
    }
    return runs;
  }

  /// Collective.
  Trial<T> describe(const PreparedMatrix<T>& matrix, RunId id, const Factorization<T>& fit) const {
    const AnyMatrix<T>& a = matrix.a;
    Trial<T> trial{.loss = fit.loss,
                   .relative_error = fit.relative_error,
                   .holdout_loss = fit.holdout_loss.value_or(0),
                   .converged = fit.stop_reason == StopReason::converged,
                   .history = thinned(fit.history, search.runs)};
    if (id.holds_out) {
      constexpr Index most_bins = 256;
      const Shape bins{std::min(a.rows(), most_bins), std::min(a.cols(), most_bins)};
      trial.holdout_errors =
          squared_errors(a, fit, {seed_of_folds, id.run}, bins, gaps_of(matrix), resources).errors;
      return trial;
    }
    trial.factors.rows = tall_factor(fit, Axis::rows);
    if (keeps_h) trial.factors.cols = tall_factor(fit, Axis::cols);
    const auto w = component_totals(fit, Axis::rows), h = component_totals(fit, Axis::cols);
    for (Index j = 0; j < id.rank; ++j) trial.sizes.push_back(w[j] * h[j]);
    return trial;
  }
};

}  // namespace dnmf::detail
