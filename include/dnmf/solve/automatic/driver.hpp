// The automatic solver: a driver above the loop, which runs a Schedule. What it does depends on the
// matrix and the model, and never on the layout, the device or a clock.
#pragma once

#include <dnmf/solve/automatic/grow.hpp>
#include <dnmf/solve/automatic/merge.hpp>
#include <dnmf/solve/automatic/older_schedules.hpp>
#include <dnmf/solve/automatic/sample.hpp>
#include <dnmf/solve/automatic/stand_ins.hpp>
#include <dnmf/solve/checkpoint.hpp>
#include <dnmf/solve/fitting.hpp>

namespace dnmf::detail {

/// What the driver asks of a backend.
template <Scalar T>
struct Fitter {
  std::function<Resources(double work)> resources;
  std::function<std::unique_ptr<Fitting<T>>(const PreparedMatrix<T>&, Steps, const Job&)> open;
};

/// Every member is collective.
template <Scalar T>
class Automatic {
 public:
  Automatic(const Fitter<T>& fitter, const PreparedMatrix<T>& matrix, const Job& job)
      : fitter_(fitter),
        whole_(matrix, job, traits_of(plain_steps(job.objective), job.objective, job.rank()),
               fitter.resources),
        long_axis_(Strategy::long_axis(matrix.a.shape())),
        starts_(job.runs),
        schedule_(Strategy{matrix.a.shape(), evidence(), job}.schedule()) {}

  /// Does all stages but the last, and opens that.
  std::unique_ptr<Fitting<T>> open() {
    std::unique_ptr<Fitting<T>> fitting = job_.checkpoints.resume ? resumed() : nullptr;
    prelude_.seconds["checking"] = clock_.seconds();
    for (;; ++place_) {
      const StageTimer timer{prelude_.seconds, name_of_stage()};
      if (!fitting) fitting = open_stage(false);
      if (is_last()) break;
      std::vector<Factorization<T>> fits = std::exchange(fitting, nullptr)->finish();
      conclude(std::move(fits));
    }
    if (stage().purpose == mend) return mended(fitting->finish());
    prelude_.bytes_read += whole_.bytes_scanned();
    fitting->prelude = prelude_;
    return fitting;
  }

 private:
  using enum Stage::Purpose;

  const Stage& stage() const { return schedule_.stages.at(place_); }
  bool is_last() const { return place_ + 1 == std::ssize(schedule_.stages); }

  /// For the last stage, only solving for the lines that are new to it is done here.
  const char* name_of_stage() const {
    if (is_last()) return "new_lines";
    return stage().purpose == rate ? "rating" : stage().stride > 1 ? "samples" : "opening";
  }

  /// The entries that tell of the factors.
  double evidence() const {
    const Survey& totals = whole_.totals;
    return whole_.loss.observed_only ? totals.stored - totals.missing : totals.nonzeros;
  }

  /// The stage that a checkpoint was written in, with that checkpoint's schedule; or null.
  std::unique_ptr<Fitting<T>> resumed() {
    std::vector<std::pair<Schedule, Index>> candidates;
    for_each_checkpoint(whole_.a.comm(), job_.checkpoints.folder, [&](const OpenCheckpoint& found) {
      if (found.is_empty()) return prelude_.resumed = true;
      candidates = older::schedules(job_, found.version());
      if (const Course course = found.course(); !course.schedule.empty()) {
        Figures::into(candidates.emplace_back(Schedule{}, course.place).first, course.schedule);
      }
      if (candidates.empty()) candidates.emplace_back(schedule_, std::ssize(schedule_.stages) - 1);
      return true;
    });
    std::exception_ptr first_error;
    for (const auto& candidate : candidates) {
      std::tie(schedule_, place_) = candidate;
      prelude_.resumed = true;
      try {
        return open_stage(true);
      } catch (const Error& error) {
        if (error.kind() != Error::Kind::input) throw;
        if (!first_error) first_error = std::current_exception();
      }
    }
    if (first_error) std::rethrow_exception(first_error);
    return nullptr;
  }

  /// Makes the matrix of the stage in hand. A sample is kept for as long as stages want the same.
  void take_matrix() {
    const Stage& now = stage();
    // An engine that another matrix's fit has left would keep memory that this one's plan counts
    // on. Drawing a sample sees to the whole matrix's.
    if (now.purpose == temper || now.purpose == standardise) {
      if (now.stride == 1) whole_.prepared.exchange_engine({});
      if (stride_ > 1) lines_.exchange_engine({});
    }
    matrix_ = whole_.prepared;
    standardised_.reset();
    if (now.stride != stride_) {
      stride_ = now.stride;
      lines_ = whole_.prepared;
      if (stride_ > 1) lines_ = sampled(whole_, Sample{whole_, long_axis_, stride_, boosts_});
      for (RunSpec& run : starts_) run.given[long_axis_] = {};
      has_new_lines_ = place_ > 0;
    }
    matrix_ = now.purpose == temper ? tempered(whole_, lines_) : lines_;
    if (now.purpose != standardise) return;
    standardised_.emplace(whole_, stride_ == 1 ? whole_.a : lines_.a);
    matrix_ = {standardised_->matrix(), lines_.batcher};
    for (RunSpec& run : starts_) run.given = standardised_->converted(run.given, false);
  }

  double beta() const { return standardised_ ? 2 : job_.objective.beta; }

  /// What the stage in hand asks of some runs.
  Job job_for(std::vector<RunSpec> runs) const {
    const Stage& now = stage();
    Job job = job_;
    job.runs = std::move(runs);
    job.objective = job_.objective.sampled(long_axis_, 1.0 / now.stride);
    job.objective.beta = beta();
    job.stop.iterations = std::min(job.stop.iterations, now.iterations);
    job.stop.span = now.span;
    job.stop.follows_changes = true;
    job.stop.by_rows = now.purpose == hold;
    job.stop.is_exact = now.steps.kind == Steps::Kind::exact && is_least_squares(job.objective) &&
                        !job.objective.has_bounds();
    if (job.stop.iterations > 0 && beta() != 2) {
      const bool follows_least_squares =
          place_ > 0 && schedule_.stages[place_ - 1].purpose == standardise;
      job.least_start = std::max(
          job.least_start, follows_least_squares ? tuning::lift_after_least_squares : slight_lift);
    }
    Schedule stored = schedule_;
    job.course = {Figures::of(stored), place_};
    job.checkpoints.resume = false;
    if (!is_last()) make_preliminary(job);
    job.stop.tolerance *= now.slack;
    return job;
  }

  /// Each run is on its own, it converges whatever the caller's tolerance, and it is not measured.
  void make_preliminary(Job& job) const {
    for (Index contest = 0; RunSpec& run : job.runs) run.contest = contest++;
    job.stop.iterations = std::min(job.stop.iterations, Stop{}.iterations);
    if (job.stop.tolerance == 0) job.stop.tolerance = Stop{}.tolerance;
    job.stop.criterion = {};
    job.normalize = job.measures = job.trace = false;
    if (!stage().can_resume()) job.checkpoints = {};
    if (!job.progress) return;
    job.progress = [tell = job.progress](const Progress& now) {
      return tell({.seconds = now.seconds});
    };
  }

  std::unique_ptr<Fitting<T>> open_stage(bool resumes) {
    take_matrix();
    Job job = job_for(starts_);
    for (std::size_t r = 0; r < starts_.size(); ++r) {
      job.runs[r].rank = job_.runs[r].rank + stage().spare;
      if (place_ > 0) job.runs[r].start = StartChoice{};
      starts_[r].given = job_.runs[r].given;
    }
    job.checkpoints.resume = resumes;
    auto fitting = fitter_.open(matrix_, stage().steps, job);
    if (std::exchange(has_new_lines_, false) && !prelude_.stopped) {
      const bool is_quadratic =
          job.objective.beta == 2 && stage().steps.kind != Steps::Kind::lifted;
      fitting->solve_for(long_axis_, is_quadratic ? 1 : stage().first_steps);
    }
    if (stage().purpose == hold && stage().steps.kind != Steps::Kind::lifted && beta() == 1 &&
        job.stop.iterations > 0 && !resumes) {
      // A multiplicative step gives a random row its scale, which Newton's would only double.
      const Axis free = whole_.is_frozen(Axis::rows) ? Axis::cols : Axis::rows;
      if (!job_.runs.front().given[free]) fitting->solve_for(free, 1);
    }
    return fitting;
  }

  /// Takes what a stage found as the starts of the next.
  void conclude(std::vector<Factorization<T>> fits) {
    note(fits.front());
    for (std::size_t r = 0; r < fits.size(); ++r) improve(job_.runs[r], fits[r]);
    if (stage().purpose == rate)
      boosts_ =
          boosts_of(fitted(job_.runs[0], fits[0]), long_axis_, schedule_.stages[place_ + 1].stride);
    if (prelude_.stopped) {
      if (!stage().can_resume()) save_empty_checkpoint(whole_.a.comm(), job_.checkpoints.folder);
      place_ = std::ssize(schedule_.stages) - 2;
    }
    for (std::size_t r = 0; r < fits.size(); ++r) {
      make_room(fits[r], std::ssize(starts_));
      const Index rank = job_.runs[r].rank + schedule_.stages[place_ + 1].spare;
      starts_[r].given = Merging<T>{whole_, fits[r], beta()}.down_to(rank);
      if (standardised_) starts_[r].given = standardised_->converted(starts_[r].given, true);
    }
  }

  void note(const Factorization<T>& fit) {
    prelude_.stopped = prelude_.stopped || fit.stop_reason == StopReason::stopped;
    if (stride_ == 1 && !standardised_) prelude_.bytes_read += fit.activity.bytes_read;
  }

  FittedMatrix<T> fitted(const RunSpec& run, const Factorization<T>& fit) const {
    return {whole_,          stride_ == 1 && !standardised_ ? whole_.a : matrix_.a,
            matrix_.weights, fit,
            beta(),          whole_.filter(run).holdout};
  }

  Factorization<T> fit_from(RunSpec run, const ByAxis<GivenFactor>& start, bool is_rough) {
    run.rank = start.rows.shape().cols;
    run.start = StartChoice{};
    run.given = start;
    Job job = job_for({run});
    if (is_rough) {
      job.stop.tolerance *= tuning::grown_slack / stage().slack;
      job.stop.iterations = std::min(job.stop.iterations, tuning::rough_iterations);
    }
    Factorization<T> fit = std::move(fitter_.open(matrix_, stage().steps, job)->finish().front());
    note(fit);
    return fit;
  }

  /// The winners of the last stage's contests, after its rounds.
  std::unique_ptr<Fitting<T>> mended(std::vector<Factorization<T>> fits) {
    for (Index contest = 0; Factorization<T>& fit : fits) {
      note(fit);
      improve(*std::ranges::find(job_.runs, contest++, &RunSpec::contest), fit);
    }
    if (prelude_.stopped) fits.front().stop_reason = StopReason::stopped;
    return std::make_unique<Finished<T>>(std::move(fits));
  }

  /// Plays the stage's rounds.
  void improve(const RunSpec& run, Factorization<T>& best) {
    const Index most = stage().rounds > 0 ? stage().rounds + tuning::most_fruitful_rounds : 0;
    for (Index round = 0, failures = 0; round < most && failures < stage().rounds; ++round) {
      if (prelude_.stopped || best.stop_reason != StopReason::converged) return;
      if (stage().purpose == mend && !wastes_a_component(fitted(run, best))) return;
      const auto start =
          grown(fitted(run, best), Strategy::spare(tuning::round_spare, run.rank), round);
      const Factorization<T> larger = fit_from(run, start, true);
      if (prelude_.stopped) return;
      Factorization<T> fit =
          fit_from(run, Merging<T>{whole_, larger, beta()}.down_to(run.rank), false);
      const double before = best.history.back().loss, after = fit.history.back().loss;
      if (after > before * (1 - tuning::fruitful_gain)) ++failures;
      if (after < before * (1 - tuning::least_gain)) best = std::move(fit);
    }
  }

  Stopwatch clock_;  // first, so that it times the check of the entries
  const Fitter<T>& fitter_;
  const Problem<T> whole_;  ///< under the plain rule
  const Job& job_ = whole_.job;
  const Axis long_axis_;
  std::vector<RunSpec> starts_;  ///< of the next stage
  Schedule schedule_;
  Index place_ = 0;
  Prelude prelude_;

  PreparedMatrix<T> lines_ = whole_.prepared;   ///< all of A, or a sample
  PreparedMatrix<T> matrix_ = whole_.prepared;  ///< those lines, or what stands in for them
  Index stride_ = 1;
  std::optional<Standardised<T>> standardised_;
  bool has_new_lines_ = false;
  std::optional<LineValues<double>> boosts_;
};

}  // namespace dnmf::detail
