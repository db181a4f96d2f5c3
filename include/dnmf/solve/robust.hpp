// A fit that wild entries can't pull far: Huber's loss, by least squares whose weights are renewed.
#pragma once

#include <dnmf/solve/automatic/stand_ins.hpp>
#include <dnmf/solve/checkpoint.hpp>
#include <dnmf/solve/factorize.hpp>
#include <dnmf/solve/fitted_factors.hpp>
#include <dnmf/solve/outliers.hpp>

namespace dnmf {

/// An entry's scaled residual is r = (a − e)·√weight / scale. Its loss grows as r²/2 up to the
/// limit, and linearly beyond it.
struct Robust {
  double limit = 4;
  /// It is 1 where the weights are 1/σ². Unless it is given, it is the deviation that the median
  /// residual of the entries above zero implies.
  std::optional<double> scale{};
};

template <Scalar T>
struct RobustFactorization {
  /// Its loss and its error are those of plain least squares, and its history has Huber's loss.
  Factorization<T> fit;
  double scale = 1;
  /// Σ r²·min(1, limit/|r|), which receptor modelling calls Q(robust).
  double squares = 0;
  Index outliers = 0;  ///< the entries beyond the limit
};

namespace detail {

/// Throws for what can't be fitted robustly.
inline void check_robust(const Job& job, const Robust& robust) {
  for (const double number : {robust.limit, robust.scale.value_or(1)}) {
    if (std::isfinite(number) && number > 0) continue;
    refuse(option("robust"), " needs a finite number above 0, not ", number);
  }
  if (job.objective.beta != 2) refuse(option("robust"), " needs the Frobenius loss");
  if (job.objective.needs_reference()) {
    refuse(option("robust"), " can't go with ", option("min_volume"));
  }
  if (job.checkpoints.every_seconds > 0) {
    refuse(option("robust"), " can't go with ", option("checkpoint_every"),
           ", since its weights keep changing");
  }
}

/// The rounds of a robust fit. Every member is collective.
template <Scalar T>
class RobustFit {
 public:
  RobustFit(OpenJob<T> open, const PreparedMatrix<T>& matrix, Job job, Robust robust)
      : open_(std::move(open)), matrix_(matrix), job_(std::move(job)), robust_(robust) {
    together(comm(), [&] { check_robust(job_, robust_); });
    job_.objective.known.weighted = matrix.weights.has_value();
  }

  RobustFactorization<T> run() {
    const bool resumes = job_.checkpoints.resume && finds_checkpoint();
    Factorization<T> fit = opening();
    std::vector<LossPoint> history;
    double scale = robust_.scale.value_or(1);
    Residuals now;
    StopReason reason = StopReason::iterations;
    for (Index round = 0;; ++round) {
      if (fit.stop_reason == StopReason::stopped) {
        save_empty_checkpoint(comm(), job_.checkpoints.folder);
        return {std::move(fit), scale};
      }
      Reweighing<T> by{matrix_, fit, job_.objective.known.observed_only};
      if (!robust_.scale && round < scaling_rounds) scale = by.typical_residual();
      const Residuals before = std::exchange(now, by.residuals(robust_.limit * scale));
      history.push_back({iterations_, now.loss, clock_.seconds()});
      // Wild entries may make up most of the loss, so a change is set against the rest.
      const double slack = job_.stop.tolerance * fit.iterations * now.clipped_loss;
      if (round > 0 && job_.stop.tolerance > 0 && !rows_move_ &&
          std::abs(before.loss - now.loss) <= slack) {
        reason = StopReason::converged;
      }
      if (reason == StopReason::converged || iterations_ >= job_.stop.iterations) break;
      fit = next_round(by.matrix(robust_.limit * scale), fit);
    }
    fit = measured(fit);
    if (resumes) fit.resumed_from = 0;
    std::tie(fit.iterations, fit.stop_reason, fit.history) = std::tie(iterations_, reason, history);
    return {std::move(fit), scale, now.squares / scale / scale, static_cast<Index>(now.outliers)};
  }

 private:
  /// Weights are renewed after so many iterations.
  static constexpr Index round_iterations = 5;
  /// With one factor held, a round solves each row in at most so many, and counts as one.
  static constexpr Index held_iterations = 20;
  /// A row is then at rest once a round moves it by less than this many times the tolerance.
  static constexpr double row_slack = 100;
  /// The scale is estimated in so many rounds. It then stays, or a fit with many unknowns would
  /// shrink it without end.
  static constexpr Index scaling_rounds = 8;

  const AnyCommunicator& comm() const { return matrix_.a.comm(); }
  bool is_held() const { return job_.objective.fixed_components() == job_.rank(); }

  /// A robust fit that is stopped leaves an empty checkpoint, so this throws for any other.
  bool finds_checkpoint() const {
    bool found = false;
    for_each_checkpoint(comm(), job_.checkpoints.folder, [&](const OpenCheckpoint& checkpoint) {
      if (checkpoint.is_empty()) return found = true;
      refuse("the checkpoint ", checkpoint.file.path().string(), " is from a fit that was not",
             " robust: give the same settings as before, or start afresh without resuming");
    });
    return found;
  }

  Factorization<T> solved(const PreparedMatrix<T>& matrix, Job job) {
    job.checkpoints = {};
    Factorization<T> fit = std::move(open_(matrix, job)->finish().front());
    matrix.exchange_engine({});
    bytes_read_ = fit.activity.bytes_read += bytes_read_;
    make_room(fit);
    return fit;
  }

  /// A fit of clipped entries, since a component would otherwise take a spike. With a factor held
  /// there is only one minimum, and no need.
  Factorization<T> opening() {
    Job job = job_;
    job.normalize = job.measures = false;
    if (is_held()) return solved(matrix_, job);
    // An engine that an earlier fit has left would keep memory that this one's plan counts on.
    matrix_.exchange_engine({});
    PreparedMatrix<T> milder{without_spikes(matrix_.a), matrix_.batcher};
    milder.weights = matrix_.weights;
    return solved(milder, job);
  }

  Job going_on_from(const Factorization<T>& fit, Index iterations) const {
    Job job = job_;
    job.runs.resize(1);
    job.runs[0].start = StartChoice{};
    job.runs[0].given = {fit.w, fit.h};
    job.stop.iterations = iterations;
    job.stop.criterion = {};
    job.progress = {};
    return job;
  }

  Factorization<T> next_round(const PreparedMatrix<T>& reweighted, const Factorization<T>& last) {
    const Index left = job_.stop.iterations - iterations_;
    Job job = going_on_from(last, is_held() ? held_iterations : std::min(round_iterations, left));
    job.objective.known.weighted = true;
    if (!is_held()) job.stop.tolerance = 0;
    job.normalize = job.measures = false;
    if (job_.progress) {
      job.progress = [&](const Progress& now) {
        return job_.progress({.iteration = iterations_ + (is_held() ? 0 : now.iteration),
                              .seconds = clock_.seconds()});
      };
    }
    Factorization<T> fit = solved(reweighted, job);
    fit.iterations = is_held() ? 1 : std::max<Index>(fit.iterations, 1);
    iterations_ += fit.iterations;
    rows_move_ = is_held() && has_moving_row(last, fit);
    return fit;
  }

  /// With one factor held, a row whose loss is nearly flat may have far to go when the sum of all
  /// has stopped falling.
  bool has_moving_row(const Factorization<T>& last, const Factorization<T>& fit) const {
    const Axis free = job_.objective.fixed.cols == job_.rank() ? Axis::rows : Axis::cols;
    const DenseBlock<T> before = tall_factor(last, free);
    const double least =
        std::max<double>(row_slack * job_.stop.tolerance, 64 * std::numeric_limits<T>::epsilon());
    bool moves = false;
    for_each_part(tall_factor(fit, free), [&](DenseView<T> x, Range rows) {
      for (Index i = 0; i < x.rows; ++i) {
        double step = 0, size = 0;
        for (Index c = 0; c < x.cols; ++c) {
          step += std::abs(x(i, c) - before.view()(rows.begin + i, c));
          size += x(i, c);
        }
        moves = moves || step > least * size;
      }
      before.storage().evict();
    });
    return max_of<Index>(comm(), moves ? 1 : 0) > 0;
  }

  /// The same factors, with the figures that they have under the caller's own weights.
  Factorization<T> measured(const Factorization<T>& last) {
    Factorization<T> fit = solved(matrix_, going_on_from(last, 0));
    fit.rule = last.rule;
    fit.activity = last.activity;
    fit.activity.bytes_read = bytes_read_;
    return fit;
  }

  OpenJob<T> open_;
  const PreparedMatrix<T>& matrix_;
  Job job_;
  Robust robust_;
  Stopwatch clock_;
  Index iterations_ = 0;
  Index bytes_read_ = 0;
  bool rows_move_ = false;
};

}  // namespace detail

/// Collective. As `factorize`, under Huber's loss. The rule must be for the Frobenius loss and take
/// weights, as AutoRule, Newton and MuBeta do. With `holding_h`, it is a robust `transform`.
template <Backend B, LocalBlock Local, Partition P,
          detail::RuleOrAutoOn<B, typename Local::value_type> Rule, Batcher Batching>
auto factorize_robustly(const B& backend, const DistMatrix<Local, P>& a, const Rule& rule,
                        const Batching& batcher, const Options& options, Robust robust = {}) {
  using namespace detail;
  using T = typename Local::value_type;
  const Job job = together(a.comm(), [&] { return job_of(options, beta_of(rule)); });
  const PreparedMatrix<T> matrix{a, batcher, options.weights};
  const auto open = [&](const PreparedMatrix<T>& each, const Job& part) {
    return open_with<B, T>(backend, each, rule, part);
  };
  return RobustFit<T>{open, matrix, job, robust}.run();
}

/// On the CPU, with AutoBatcher.
template <LocalBlock Local, Partition P, detail::RuleOrAutoOn<Cpu, typename Local::value_type> Rule>
auto factorize_robustly(const DistMatrix<Local, P>& a, const Rule& rule, const Options& options,
                        Robust robust = {}) {
  return factorize_robustly(Cpu{}, a, rule, AutoBatcher{}, options, robust);
}

}  // namespace dnmf
