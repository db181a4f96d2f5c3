// What the automatic solver will do: a pure function of a job's sizes and its objective.
#pragma once

#include <dnmf/solve/automatic/steps.hpp>
#include <dnmf/solve/stored.hpp>

namespace dnmf::detail {

/// One fit on the way to the answer. It begins from what the stage before it found. Checkpoints
/// store these fields as they are, so a change to them needs a new version of that format.
struct Stage {
  enum class Purpose : Index {
    fit = 0,
    temper = 1,  ///< The weights are evened out, since uneven ones make poor minima.
    rate = 2,    ///< Each line is solved for and rated, so that later samples get the unusual ones.
    hold = 3,    ///< One factor is wholly fixed, and each row of the other is a problem of its own.
    standardise = 4,  ///< Least squares on a scaled matrix stands in for the KL loss.
    mend = 5  ///< A round is played only where one row's misfit outweighs a component's use.
  };

  Purpose purpose = Purpose::fit;
  Steps steps{};
  Index stride = 1;  ///< It fits one line in so many of the long side.
  /// Components beyond the rank. Those that the next stage lacks are merged with their likes.
  Index spare = 0;
  /// Once it has converged, it adds components for ill-fitted lines, fits and merges them, and
  /// keeps the result if that is better. It ends when so many such rounds have gained nothing.
  Index rounds = 0;
  Index first_steps = 1;  ///< for lines that the stage before didn't have
  Index iterations = std::numeric_limits<Index>::max();  ///< at most, if the caller allows as many
  Index span = Stop{}.span;
  double slack = 1;  ///< multiplies the tolerance

  /// Whether its checkpoint has all that the rest of the schedule needs.
  bool can_resume() const { return purpose == Purpose::fit && stride == 1 && rounds == 0; }
};

/// The last stage fits the whole matrix at the rank that was asked for.
struct Schedule {
  std::vector<Stage> stages;

  void fields(Figures& visit) { visit(stages); }
};

/// Makes a job's schedule.
class Strategy {
 public:
  /// `evidence` is how many entries tell of the factors: the non-zeros, or the known ones.
  Strategy(Shape shape, double evidence, const Job& job)
      : shape_(shape), rank_(job.rank()), evidence_(evidence), job_(job) {}

  static Axis long_axis(Shape shape) { return shape.rows >= shape.cols ? Axis::rows : Axis::cols; }

  /// That share of the rank, as a number of spare components.
  static Index spare(double share, Index rank) {
    return std::max<Index>(std::lround(share * rank), tuning::fewest_spare);
  }

  Schedule schedule() const {
    Schedule made{stages()};
    for (Stage& stage : made.stages)
      stage.steps.head_start = is_one_of_many() ? 0 : tuning::head_start;
    return made;
  }

 private:
  using enum Steps::Kind;
  using Strides = std::span<const Index>;

  std::vector<Stage> stages() const {
    if (job_.effort == Effort::rough) return {{.steps = cheapest_steps()}};
    if (objective_.fixed_components() == rank_) return {held()};
    // A term that needs a reference is sized for this rank and this matrix.
    if (job_.stop.iterations == 0 || objective_.needs_reference() || has_given_start())
      return {last({})};
    if (job_.effort == Effort::on_sketch) return on_sketch();
    if (is_one_of_many()) return for_one_of_many();
    if (evidence_ < lines() && lines() * rank_ > tuning::large_factors) return {last({})};
    const std::vector<Index> strides = sample_strides();
    std::vector<Stage> all = strides.empty()         ? on_whole()
                             : standardises(strides) ? by_least_squares(strides)
                                                     : on_samples(strides);
    all.push_back(last(strides));
    return all;
  }

  // What the job is like.

  bool is_one_of_many() const {
    return job_.effort == Effort::one_of_many || job_.effort == Effort::on_sketch;
  }
  double lines() const { return 1.0 * shape_.rows + shape_.cols; }
  bool is_dense() const { return evidence_ >= tuning::dense_share * shape_.rows * shape_.cols; }
  /// The evidence for each unknown of the short factor, in a sample.
  double richness(Index stride) const {
    return evidence_ / stride / rank_ / shape_.along(other(long_axis(shape_)));
  }
  bool begins_at_random() const {
    return std::ranges::all_of(job_.runs,
                               [](const RunSpec& run) { return run.start == Start::random; });
  }
  /// Whether the caller has given more than the fixed components.
  bool has_given_start() const {
    return std::ranges::any_of(job_.runs, [&](const RunSpec& run) {
      return run.given.rows.shape().cols > objective_.fixed.rows ||
             run.given.cols.shape().rows > objective_.fixed.cols;
    });
  }

  // The steps.

  bool newton_pays() const {
    if (!has_newton_steps(objective_) || is_least_squares(objective_)) return false;
    if (objective_.simplex()) return true;
    if (!objective_.known.is_plain()) return rank_ <= tuning::newton_rank_with_gaps;
    if (evidence_ < 2 * rank_ * lines()) {
      return evidence_ < tuning::few_entries && rank_ <= tuning::newton_rank_if_sparse;
    }
    return rank_ <= (is_dense() ? tuning::newton_rank_if_dense : tuning::newton_rank_if_sparse);
  }

  /// Whether Newton's steps stand where MuKl's might have.
  bool replaces_ratios() const {
    return newton_pays() && objective_.known.is_plain() && !objective_.simplex();
  }

  /// The verdict of a search is calibrated on runs that take the plain steps.
  Steps least_squares_steps() const {
    if (job_.effort == Effort::one_of_many) return plain_steps(objective_);
    const double sweeps = std::clamp(evidence_ / lines() / rank_ / tuning::sweep_cost,
                                     tuning::fewest_sweeps, tuning::most_sweeps);
    return {.kind = hals, .sweeps = static_cast<Index>(sweeps), .extrapolated = 1};
  }

  Steps cheapest_steps() const {
    return is_least_squares(objective_) ? least_squares_steps()
                                        : Steps{.kind = lifted, .extrapolated = 1};
  }

  /// For a run that is near a minimum.
  Steps fine_steps() const {
    if (!newton_pays()) return cheapest_steps();
    return {.kind = newton, .sweeps = Newton{}.sweeps, .extrapolated = 1};
  }

  /// Far from a minimum, multiplicative steps gain as much as Newton's and cost far less.
  Steps coarse_steps() const { return replaces_ratios() ? cheapest_steps() : fine_steps(); }

  // The samples.

  /// Each sample's stride, from the smallest sample to the largest. Small or very sparse matrices
  /// get none. Nor does a hold-out, whose hidden entries a sample would see, or a graph over those
  /// lines.
  std::vector<Index> sample_strides() const {
    const auto holds_out = [](const RunSpec& run) { return run.holdout_fold.has_value(); };
    const Axis axis = long_axis(shape_);
    if (objective_.fixed[axis] > 0 || objective_.smoothing(axis) != nullptr ||
        std::ranges::any_of(job_.runs, holds_out)) {
      return {};
    }
    const auto suffices = [&](Index stride, double least) {
      return richness(stride) >= least && evidence_ / stride >= tuning::fewest_sampled;
    };
    // The only sample of a poor matrix is fitted many times over, so it is the smaller.
    Index stride = suffices(16, tuning::rich_sample) ? 4 : 8;
    while (richness(stride) > tuning::richest_sample) stride *= 2;
    if (!suffices(stride, tuning::poorest_sample)) return {};
    std::vector<Index> strides{stride};
    while (strides.size() < tuning::most_samples && suffices(stride *= 4, tuning::rich_sample)) {
      strides.insert(strides.begin(), stride);
    }
    return strides;
  }

  /// How many fruitless rounds are cheap enough on a sample.
  Index affordable_rounds(Index stride) const {
    if (stride > 1 && richness(stride) < tuning::poorest_sample_for_rounds) return 0;
    // A sparse kernel meets an entry in the time of about ten dense ones.
    const double entries = std::min(10 * evidence_, 1.0 * shape_.rows * shape_.cols);
    const double products = newton_pays() ? 5.0 + rank_ : is_least_squares(objective_) ? 2 : 4;
    const double work = (products * entries + 4.0 * fine_steps().sweeps * lines() * rank_) * rank_ *
                        std::ssize(job_.runs) / stride;
    // A start that was named is meant to decide the minimum, unless that is plainly a poor one.
    const double most = rank_ == 1 ? 0 : begins_at_random() ? tuning::most_rounds : 1;
    return static_cast<Index>(std::min(tuning::work_for_a_round / work, most));
  }

  // The stages.

  Stage held() const {
    const bool on_simplex = objective_.simplex().has_value();
    Steps steps{.kind = lifted, .extrapolated = 1};
    if (is_least_squares(objective_)) {
      steps = Steps{.kind = on_simplex ? hals : exact, .sweeps = tuning::held_sweeps};
    } else if (has_newton_steps(objective_) &&
               (on_simplex || rank_ <= tuning::newton_rank_if_held)) {
      steps = Steps{.kind = on_simplex ? newton : exact, .sweeps = tuning::held_newton_sweeps};
    }
    return {.purpose = Stage::Purpose::hold,
            .steps = steps,
            .slack = steps.kind == lifted ? tuning::held_multiplicative_slack : 1};
  }

  /// A random start is fitted roughly, with components to spare.
  Stage opening(Index stride) const {
    const bool overshoots = begins_at_random() && rank_ > 1;
    return {.purpose = objective_.known.weighted ? Stage::Purpose::temper : Stage::Purpose::fit,
            .steps = coarse_steps(),
            .stride = stride,
            .spare = overshoots ? spare(tuning::opening_spare, rank_) : 0,
            .iterations = tuning::rough_iterations,
            .slack = tuning::opening_slack};
  }

  /// A boosted line is scaled so that it counts for less, which would change what terms make of it,
  /// and which a loss that is nearly free of scale would not feel.
  void add_rating(std::vector<Stage>& stages) const {
    if (objective_.beta < 0.5 || objective_.has_terms() || rank_ == 1) return;
    stages.push_back({.purpose = Stage::Purpose::rate,
                      .steps = coarse_steps(),
                      .first_steps = tuning::rating_steps,
                      .iterations = 0});
    if (stages.back().steps.kind == hals) stages.back().steps.sweeps = 1;
  }

  /// New lines are worth solving for only as exactly as the short factor is known.
  Index first_steps(Strides strides) const {
    return (newton_pays() ? tuning::first_newton_steps : tuning::first_multiplicative_steps) *
           (strides.size() > 1 ? 2 : 1);
  }

  Stage on_sample(Index stride, Strides strides) const {
    Stage stage{.steps = fine_steps(), .stride = stride, .first_steps = first_steps(strides)};
    stage.slack =
        stride == strides.front() ? tuning::smallest_sample_slack : tuning::larger_sample_slack;
    if (strides.size() == 1 && stage.steps.kind == lifted) stage.slack = tuning::wide_slack;
    return stage;
  }

  /// The runs of a search must end where their starts lead, or they would agree more than the
  /// matrix warrants. So they have no samples and nothing to spare, and only a plain fault is
  /// mended.
  std::vector<Stage> for_one_of_many() const {
    std::vector<Stage> stages;
    if (replaces_ratios() || objective_.known.weighted) {
      stages.push_back(opening(1));
      stages.back().spare = 0;
      stages.back().iterations = tuning::brief_iterations;
    }
    stages.push_back(mending());
    return stages;
  }

  Stage mending() const {
    Stage stage = last({});
    stage.purpose = Stage::Purpose::mend;
    stage.rounds = rank_ > objective_.fixed_components() + 1 ? 1 : 0;
    return stage;
  }

  /// A sketch's rare lines are scaled down, so one of them may not show that a run has missed their
  /// kind. Components to spare find it.
  std::vector<Stage> on_sketch() const {
    std::vector<Stage> stages{can_standardise() ? standardised(opening(1)) : opening(1)};
    if (can_standardise()) stages.push_back(standardised({}));
    stages.push_back(mending());
    return stages;
  }

  std::vector<Stage> on_whole() const {
    std::vector<Stage> stages{opening(1)};
    const Index rounds = affordable_rounds(1);
    if (rounds > 0) stages.push_back({.steps = fine_steps(), .rounds = rounds});
    return stages;
  }

  std::vector<Stage> on_samples(Strides strides) const {
    std::vector<Stage> stages{opening(strides.front())};
    add_rating(stages);
    stages.push_back(on_sample(strides.front(), strides));
    stages.back().rounds = affordable_rounds(strides.front());
    // Merging a dense matrix's components is as likely to harm as to help. A round finds out which.
    if (is_dense() && rank_ > 1) {
      stages.front().spare = 0;
      stages.back().rounds = std::max<Index>(stages.back().rounds, 1);
    }
    for (const Index stride : strides.subspan(1)) stages.push_back(on_sample(stride, strides));
    return stages;
  }

  bool can_standardise() const {
    return objective_.beta == 1 && objective_.known.is_plain() && !objective_.has_terms() &&
           objective_.fixed_components() == 0 && begins_at_random();
  }
  /// Rounds under the loss itself are better still, where they can be afforded.
  bool standardises(Strides strides) const {
    return can_standardise() && affordable_rounds(strides.front()) == 0;
  }

  Stage standardised(Stage stage) const {
    stage.purpose = Stage::Purpose::standardise;
    stage.steps = least_squares_steps();
    stage.slack = std::max(stage.slack, tuning::wide_slack);
    return stage;
  }

  /// Least squares stands in for the KL loss on all samples but the largest; or, if there is only
  /// one, on that and then on the whole matrix.
  std::vector<Stage> by_least_squares(Strides strides) const {
    std::vector<Stage> stages{standardised(opening(strides.front()))};
    add_rating(stages);
    for (const Index stride : strides.first(std::max<std::size_t>(strides.size() - 1, 1))) {
      stages.push_back(standardised({.stride = stride}));
    }
    stages.push_back(strides.size() == 1 ? standardised({}) : on_sample(strides.back(), strides));
    return stages;
  }

  Stage last(Strides strides) const {
    Stage stage{.steps = fine_steps(), .first_steps = first_steps(strides)};
    if (!strides.empty()) {
      stage.slack =
          std::clamp(richness(strides.back()) / tuning::sample_for_slack, 1.0, tuning::wide_slack);
    }
    if (replaces_ratios()) stage.slack = std::max(stage.slack, tuning::newton_slack);
    if (stage.slack >= 2) stage.span = strides.empty() ? 3 : 2;
    return stage;
  }

  Shape shape_;
  Index rank_;
  double evidence_;
  const Job& job_;
  const Objective& objective_ = job_.objective;
};

}  // namespace dnmf::detail
