// Drives the loop: starts, checks, stopping, tournaments, checkpoints and results.
#pragma once

#include <dnmf/solve/balance.hpp>
#include <dnmf/solve/checkpoint.hpp>
#include <dnmf/solve/exact_loss.hpp>
#include <dnmf/solve/finish.hpp>
#include <dnmf/solve/fitted_factors.hpp>
#include <dnmf/solve/fitting.hpp>
#include <dnmf/solve/reference.hpp>
#include <dnmf/solve/scikit_learn_test.hpp>

namespace dnmf::detail {

/// Every member is collective, and every branch is taken from numbers that all processes share.
template <Scalar T, Backend B>
class Solver final : public Fitting<T> {
 public:
  using Rule = typename Loop<T, B>::Rule;

  Solver(const B& backend, const PreparedMatrix<T>& matrix, Rule rule, const Job& job)
      : backend_(backend),
        problem_(matrix, job, rule.traits(job.rank()),
                 [&](double work) { return backend.resources(matrix.a.comm(), work); }),
        job_(problem_.job),
        comm_(problem_.a.comm()),
        rule_(std::move(rule)),
        judge_(problem_),
        checkpointer_(problem_),
        listens_(max_of<Index>(comm_, job_.progress || job_.checkpoints.every_seconds > 0) > 0),
        // A long iteration is followed by a poll of its own, so that a stop doesn't wait for ten.
        poll_every_(max_of(comm_, work_of(problem_.work)) > 1e10 ? 1 : judge_every) {
    together(comm_, [&] {
      for (const RunSpec& spec : job_.runs) {
        const RuleTraits traits = with_state_for(job_, rule_.traits(spec.rank), spec.rank);
        states_.push_back(empty_run(problem_, spec, traits.state_columns));
      }
      sums_.resize(2 * job_.rank());
    });
    if (job_.checkpoints.resume) resumed_from_ = checkpointer_.load(states_);
    iteration_ = resumed_from_.value_or(0);
    for (RunState<T>& run : states_) {
      if (!resumed_from_) start_run(problem_, run);
      if (!resumed_from_ && job_.least_start > 0) lift(run, job_.least_start);
      run.history.reserve(std::min<Index>(job_.stop.iterations / problem_.rule.check_every, 4095) +
                          1);
      if (!run.history.empty()) seconds_ = std::max(seconds_, run.history.back().seconds);
    }
    // The starts may be as large as the factors.
    for (RunState<T>& run : states_) run.spec.given = {};
    for (RunSpec& run : problem_.job.runs) run.given = {};
    earlier_seconds_ = saved_at_ = seconds_;
    stage();
  }

  bool step(Index count) override {
    const MaskedTraps masked;
    const auto seconds = [clock = Stopwatch{}, before = seconds_] {
      return before + clock.seconds();
    };
    for (; count > 0 && goes_on(); --count) {
      if (iteration_ == 0 && job_.stop.test == StopTest::scikit_learn && job_.stop.tolerance > 0) {
        scikit_learn_test_.emplace(*loop_, problem_, states_.front());
      }
      const bool last = ++iteration_ == job_.stop.iterations;
      const bool records = judge_.records(iteration_);
      for (RunState<T>* run : running_) run->watch = judge_.what_to_watch(*run);
      const bool watched = judge_.watches_rows() || (records && judge_.can_watch_loss());
      loop_->iterate({.iteration = iteration_, .last = last, .watched = watched});
      for (RunState<T>* run : running_) run->iterations = iteration_;
      const bool polls = listens_ && (last || iteration_ % poll_every_ == 0);
      if (leaves_losses_unread() && count > 1 && !last && !polls) continue;
      loop_->pending.attempt([&] { loop_->unread.read(seconds_, seconds); });
      seconds_ = seconds();
      if (records || watched) check(watched, records, seconds);
      if (is_due_for_balance(job_.objective, iteration_)) balance_runs();
      if (polls) poll();
    }
    return goes_on();
  }

  void solve_for(Axis axis, Index steps) override {
    const MaskedTraps masked;
    if (!problem_.is_frozen(axis)) loop_->solve_for(axis, steps);
    loop_->pending.raise_together(comm_);
  }

  ScaledProduct<T> product_for(Axis axis) override {
    const MaskedTraps masked;
    const Shape shape{problem_.work.local.along(axis),
                      problem_.loss.product_columns(job_.rank(), sizeof(T))};
    const DenseBlock<T> product = together(comm_, [&] { return padded_block<T>(shape); });
    loop_->product_for(axis, product.mutable_view());
    loop_->pending.raise_together(comm_);
    return {product, problem_.factor_scale(axis) / problem_.loss_scale()};
  }

  void checkpoint(const std::filesystem::path& folder) override {
    const Timeline::Scope scope{bound_->timeline, Phase::checkpoint};
    download_all();
    for (const RunState<T>& run : states_) {
      if (run.status != Standing::beaten) loop_->gather_state(run);
    }
    checkpointer_.save(states_, iteration_, folder);
  }

  void refit() override {
    const MaskedTraps masked;
    problem_.survey_again();
    checkpointer_.forget_matrix();
    this->prelude = {};
    iteration_ = 0;
    seconds_ = earlier_seconds_ = saved_at_ = 0;
    stopped_ = false;
    resumed_from_.reset();
    for (RunState<T>& run : states_) {
      if (run.status == Standing::converged) run.status = Standing::running;
      run.iterations = 0;
      run.history.clear();
    }
    download_all();
    for (RunState<T>& run : states_) {
      if (run.status == Standing::beaten) continue;
      lift(run, slight_lift);
      loop_->upload(run);
    }
    const bool refers = job_.objective.needs_reference();
    if (refers) renew_references();
    if (refers || max_of<Index>(comm_, bound_->tiles.is_copy() ? 1 : 0) > 0) stage();
    loop_->invalidate();
    bound_->timeline.activity.passes = 0;
  }

  Progress progress() override {
    Progress progress{.iteration = iteration_, .seconds = seconds_ - earlier_seconds_};
    if (best().history.empty()) return progress;
    const double loss = best().history.back().loss;
    progress.loss = loss / problem_.loss_scale();
    if (problem_.minimises_squares() && !best().spec.holdout_fold) {
      progress.relative_error = std::sqrt(2 * loss / problem_.totals.squares);
    }
    return progress;
  }

  void copy_factor(Axis axis, DenseView<T> tall) override {
    loop_->download(best());
    loop_->pending.raise_together(comm_);
    const double undo = 1 / problem_.factor_scale(axis);
    for_each_part(best().factors[axis].factor, [&](DenseView<T> x, Range where) {
      for_each_entry(x,
                     [&](Index i, Index j, T value) { tall(where.begin + i, j) = value * undo; });
    });
  }

  std::vector<Factorization<T>> results() override { return hand_over_winners(false); }

  std::vector<Factorization<T>> finish() override {
    step(job_.stop.iterations);
    return hand_over_winners(true);
  }

 private:
  using Team = std::vector<RunState<T>*>;

  void lift(RunState<T>& run, double share) {
    lift_zeros(problem_, run, share, std::span{sums_}.first(run.spec.rank));
  }

  /// Puts the runs on the backend.
  void stage() {
    together(comm_, [&] {
      loop_.reset();
      bound_.reset();
      bound_ = BoundEngine<T, B>::take(backend_, problem_);
      loop_.emplace(*bound_, problem_, rule_, states_);
    });
  }

  /// For when the values of A have changed.
  void renew_references() {
    const auto open = [&](const PreparedMatrix<T>& a, const Job& each) {
      return std::make_unique<Solver>(backend_, a, rule_, each);
    };
    const Job renewed = with_references<T>(problem_.prepared, job_, open);
    for (std::size_t n = 0; n < states_.size(); ++n) {
      states_[n].spec.reference = renewed.runs[n].reference;
    }
  }

  bool is_stopped() const { return stopped_ || this->prelude.stopped; }

  /// It brings `running_` up to date.
  bool goes_on() {
    running_.clear();
    for (RunState<T>& run : states_) {
      if (run.status == Standing::running) running_.push_back(&run);
    }
    return !is_stopped() && iteration_ < job_.stop.iterations && !running_.empty();
  }

  RunState<T>& best() {
    return *std::ranges::min_element(states_, is_ahead<T>,
                                     [](const RunState<T>& run) { return &run; });
  }

  void download_all() {
    for (const RunState<T>& run : states_) {
      if (run.status != Standing::beaten) loop_->download(run);
    }
    loop_->pending.raise_together(comm_);
  }

  /// Adds `shared_` up over the processes, and raises there any error that one of them holds.
  void share() {
    const Timeline::Scope scope{bound_->timeline, Phase::communicate};
    shared_.push_back(loop_->pending ? 1 : 0);
    sum_in_place(comm_, shared_);
    if (shared_.back() > 0) loop_->pending.raise_together(comm_);
  }

  /// Notes the last iteration's losses on the device, if that can be done, and says whether the
  /// next may begin before they are read.
  bool leaves_losses_unread() {
    bool noted = false;
    if (judge_.allows_unread_losses())
      loop_->pending.attempt([&] { noted = loop_->unread.note(); });
    return noted && std::ranges::all_of(running_, [&](const RunState<T>* run) {
             return judge_.can_go_on_unread(*run);
           });
  }

  /// The time is taken once the losses have come, since only then has a device done the work.
  void check(bool watched, bool records, FunctionRef<double()> seconds) {
    shared_.clear();
    for (const RunState<T>* run : running_) {
      const Watched mine = watched ? loop_->watched(*run) : Watched{};
      shared_.insert(shared_.end(), {mine.value, mine.loss_of_nothing});
    }
    share();
    seconds_ = seconds();
    const auto total = [&](std::size_t r) { return Watched{shared_[2 * r], shared_[2 * r + 1]}; };

    Team unsure;
    for (std::size_t r = 0; records && r < running_.size(); ++r) {
      if (!judge_.record(*running_[r], total(r).value, seconds_)) unsure.push_back(running_[r]);
    }
    if (!unsure.empty()) {
      const std::vector<double> exact = objectives<T, B>(*loop_, problem_, unsure);
      for (std::size_t r = 0; r < unsure.size(); ++r) {
        unsure[r]->history.back().loss = exact[r];
        unsure[r]->history.back().seconds = seconds_ = seconds();
      }
    }
    for (std::size_t r = 0; r < running_.size(); ++r) {
      RunState<T>& run = *running_[r];
      const bool is_met = scikit_learn_test_ && scikit_learn_test_->is_met(*loop_, total(r).value);
      if (is_met || judge_.has_converged(run, total(r))) run.status = Standing::converged;
    }
    if (is_round(iteration_, job_.first_round)) play_round();
  }

  void balance_runs() {
    if (!problem_.rule.drifts || !judge_.can_watch_loss()) return;
    download_all();
    for (RunState<T>* run : running_) {
      if (run->status == Standing::running && balance(problem_, *run, sums_)) loop_->upload(*run);
    }
  }

  /// The worse half of each contest leaves.
  void play_round() {
    if (states_.size() == 1) return;
    for (const Team& contest : standings<T>(states_)) {
      for (RunState<T>* run : std::span{contest}.subspan(divide_up(contest.size(), 2))) {
        run->status = Standing::beaten;
        loop_->drop(*run);
        run->factors = {};
      }
    }
  }

  /// Tells of progress, hears a request to stop, and saves a checkpoint if one is due.
  void poll() {
    const Checkpoints& checkpoints = job_.checkpoints;
    const bool due =
        checkpoints.every_seconds > 0 && seconds_ - saved_at_ >= checkpoints.every_seconds;
    shared_.assign({0, due ? 1.0 : 0.0});
    loop_->pending.attempt([&] {
      if (job_.progress && !job_.progress(progress())) shared_[0] = 1;
    });
    share();
    if (!goes_on()) return;
    stopped_ = shared_[0] > 0;
    if ((!stopped_ && shared_[1] == 0) || checkpoints.folder.empty()) return;
    const Stopwatch saving;
    download_all();  // What goes wrong here is no fault of the file's, so it ends the run.
    try {
      checkpoint(checkpoints.folder);
    } catch (const Error& error) {
      // A run that could still finish is worth more than its checkpoint.
      if (stopped_ || error.kind() == Error::Kind::interrupted) throw;
      together(comm_, [&] {
        if (checkpoints.on_loss) checkpoints.on_loss(error);
      });
    }
    saved_at_ = seconds_ + saving.seconds();
  }

  /// With `ends`, the runs give up their own factors, and the engine is left for the next fit.
  std::vector<Factorization<T>> hand_over_winners(bool ends) {
    const MaskedTraps masked;
    Team winners;
    for (const Team& contest : standings<T>(states_)) winners.push_back(contest.front());
    std::vector<FitLosses> figures(winners.size());
    if (job_.measures) figures = fit_losses<T, B>(*loop_, problem_, winners);
    if (!job_.measures) download_all();
    Activity activity = bound_->timeline.activity;
    if (ends) release_engine();

    std::vector<Factorization<T>> fits;
    for (std::size_t r = 0; r < winners.size(); ++r) {
      RunState<T> run =
          ends ? *winners[r] : together(comm_, [&] { return copy_of(problem_, *winners[r]); });
      const bool infinite = job_.measures && has_infinite_loss(problem_, run);
      if (run.history.empty() && run.iterations > 0) {
        run.history.push_back({run.iterations, figures[r].loss, seconds_});
      }
      Factorization<T>& fit = fits.emplace_back(hand_over(problem_, run));
      set_figures(fit, problem_, run.spec, figures[r]);
      if (infinite) fit.loss = HUGE_VAL;
      // Factors of zeros are then no minimum, but one that is out of the scalar's range.
      if (infinite && std::ssize(fit.dead_components) == run.spec.rank && run.iterations > 0 &&
          job_.objective.has_penalties() && job_.objective.fixed_components() == 0) {
        refuse("the penalty is too large for this precision, and every component fell to zero:",
               " lower it, or use float64");
      }
      if (run.status == Standing::converged) fit.stop_reason = StopReason::converged;
      if (is_stopped()) fit.stop_reason = StopReason::stopped;
      fit.stage_seconds = this->prelude.seconds;
      fit.resumed_from = this->prelude.resumed ? resumed_from_.value_or(0) : resumed_from_;
    }
    activity.flops = 2 * work_of(problem_.work);
    activity.bytes_read += problem_.bytes_scanned() + this->prelude.bytes_read;
    for (Factorization<T>& fit : fits) fit.activity = activity;
    return fits;
  }

  void release_engine() {
    loop_.reset();
    if (bound_->is_worth_keeping()) {
      problem_.prepared.exchange_engine({bound_, bound_->work.resources.device_memory});
    }
    bound_.reset();
  }

  const B backend_;
  Problem<T> problem_;
  const Job& job_;
  const AnyCommunicator& comm_;
  const Rule rule_;
  const Judge<T> judge_;
  Checkpointer<T> checkpointer_;
  const bool listens_;
  const Index poll_every_;

  std::vector<RunState<T>> states_;
  std::shared_ptr<BoundEngine<T, B>> bound_;
  std::optional<Loop<T, B>> loop_;
  std::optional<ScikitLearnTest<T, B>> scikit_learn_test_;
  Team running_;
  std::vector<double> shared_;  ///< the numbers of a check or a poll
  std::vector<double> sums_;    ///< room for two numbers a component
  std::optional<Index> resumed_from_;
  Index iteration_ = 0;
  double seconds_ = 0;          ///< spent iterating, before a checkpoint too
  double earlier_seconds_ = 0;  ///< those before the checkpoint
  double saved_at_ = 0;
  bool stopped_ = false;
};

template <Backend B, Scalar T>
using RuleFor = AnyRule<typename B::template Engine<T>::Step>;

template <Backend B, Scalar T>
using OpenFit = std::unique_ptr<Fitting<T>>(const B&, const PreparedMatrix<T>&,
                                            const RuleFor<B, T>&, const Job&);

/// Collective. Everything that factorises comes through here.
template <Backend B, Scalar T>
std::unique_ptr<Fitting<T>> open_fit(const B& backend, const PreparedMatrix<T>& matrix,
                                     const RuleFor<B, T>& rule, const Job& job) {
  const MaskedTraps masked;
  const auto open = [&](const PreparedMatrix<T>& a,
                        const Job& each) -> std::unique_ptr<Fitting<T>> {
    return std::make_unique<Solver<T, B>>(backend, a, rule, each);
  };
  together(matrix.a.comm(), [&] { check_job(job, rule.traits(job.rank())); });
  const bool refers = max_of<Index>(matrix.a.comm(), job.objective.needs_reference() ? 1 : 0) > 0;
  if (refers) check_agreement(matrix.a.comm(), job, rule.traits(job.rank()));
  return open(matrix, refers ? with_references<T>(matrix, job, open) : job);
}

}  // namespace dnmf::detail
