// Chooses the L2 penalty of a matrix with few known entries, by how well it predicts hidden ones.
#pragma once

#include <dnmf/solve/fitting.hpp>
#include <dnmf/view/line_values.hpp>

#include <map>

namespace dnmf::detail {

/// What the known entries of a matrix with gaps are like. It is the same on every process.
struct StoredEntries {
  double count = 0;
  double mean = 0;
  double deviation = 0;
  double mean_weight = 1;
  ByAxis<double> lines{};       ///< that have any
  ByAxis<double> poor_lines{};  ///< of those, with fewer than two for each unknown

  /// Whether a fit with no penalty would predict much worse than one with the best. Fitting noise
  /// adds about (unknowns / entries) to the mean square error, and far more in a poor line.
  bool are_few(Index rank) const {
    constexpr double entries_for_each_unknown = 25;
    return count < entries_for_each_unknown * rank * (lines.rows + lines.cols) || has_poor_lines();
  }
  bool has_poor_lines() const {
    constexpr double share = 0.01;
    return poor_lines.rows > share * lines.rows || poor_lines.cols > share * lines.cols;
  }

  /// A tenth of fewer entries than this tells little of a penalty.
  bool can_judge() const { return count >= 300; }
};

/// Collective. It reads the matrix once, and any weights once.
template <Scalar T>
StoredEntries stored_entries(const PreparedMatrix<T>& matrix, Index rank) {
  const AnyMatrix<T>& a = matrix.a;
  ByAxis<LineValues<Index>> counts;
  std::array<double, 4> sums{};  // of 1, a, a² and the weight
  together(a.comm(), [&] {
    for (const Axis axis : both_axes) counts[axis] = {a.block().along(axis), nullptr};
    for_each_line<T>(a, {1, 1_MiB}, [&](int, const Line<T>& line) {
      for (Index e = 0; e < line.size; ++e) {
        const double value = line.values[e];
        if (!std::isfinite(value)) continue;
        const auto [i, j] = line.place(e);
        ++counts.rows[i], ++counts.cols[j];
        sums[0] += 1, sums[1] += value, sums[2] += value * value;
      }
    });
    if (!matrix.weights) return;
    for_each_line<T>(*matrix.weights, {1, 1_MiB}, [&](int, const Line<T>& line) {
      for (Index e = 0; e < line.size; ++e) sums[3] += line.values[e] > 0 ? line.values[e] : 0;
    });
  });
  sum_in_place(a.comm(), sums);
  StoredEntries found{.count = sums[0], .mean = sums[1] / std::max(sums[0], 1.0)};
  if (found.count == 0) return found;
  found.deviation = std::sqrt(std::max(sums[2] / found.count - found.mean * found.mean, 0.0));
  if (matrix.weights) found.mean_weight = sums[3] / found.count;
  for (const Axis axis : both_axes) {
    const AnyCommunicator sharers = sharers_of(a.comm(), a.layout().grid, axis);
    counts[axis].sum_over(sharers);
    Index any = 0, poor = 0;
    for (Index n = counts[axis].lines.begin; n < counts[axis].lines.end; ++n) {
      const Index entries = sharers.rank() == 0 ? counts[axis][n] : 0;
      any += entries > 0 ? 1 : 0;
      poor += entries > 0 && entries < 2 * rank ? 1 : 0;
    }
    found.lines[axis] = static_cast<double>(sum_of(a.comm(), any));
    found.poor_lines[axis] = static_cast<double>(sum_of(a.comm(), poor));
  }
  return found;
}

/// The job, with that penalty on both factors. Only the product of two such penalties matters.
inline Job with_l2(Job job, double weight) {
  for (const Axis axis : both_axes) {
    if (weight > 0) job.objective.terms[axis].emplace_back(L2{weight});
  }
  return job;
}

struct PenaltyChoice {
  double l2 = 0;
  std::map<double, double> errors{};  ///< the root mean square on hidden entries, by penalty tried
  bool stopped = false;               ///< by the caller, before anything was chosen
};

/// Walks along penalties that are powers of two, for as long as the error on a tenth of the entries
/// falls, and ends at the lowest point of a parabola. Every member is collective.
template <Scalar T>
class PenaltySearch {
 public:
  PenaltySearch(OpenJob<T> open, const PreparedMatrix<T>& matrix, const Job& job)
      : open_(std::move(open)), matrix_(matrix), job_(job) {
    job_.runs.resize(1);
    // A fold that the caller holds out must not choose the penalty that it is to judge.
    std::optional<int>& fold = job_.runs[0].holdout_fold;
    fold = (fold.value_or(-1) + 1) % Holdout::groups;
    job_.stop = Stop{.iterations = std::min(trial_iterations, job.stop.iterations),
                     .tolerance = trial_tolerance};
    job_.normalize = job_.trace = false;
    job_.checkpoints = {};
    if (!job.progress) return;
    job_.progress = [tell = job.progress](const Progress& now) {
      return tell({.seconds = now.seconds});
    };
  }

  PenaltyChoice run(const StoredEntries& entries) {
    // Noise of the entries' own deviation has about twice this spectral norm, and a penalty as
    // large as that norm would remove all of it.
    const double spread = std::max(entries.deviation, 1e-3 * entries.mean);
    const double guess = spread * entries.mean_weight *
                         std::pow(entries.mean, job_.objective.beta - 2) *
                         (std::sqrt(entries.count / entries.lines.rows) +
                          std::sqrt(entries.count / entries.lines.cols)) /
                         2;
    if (!std::isnormal(guess)) return choice_;
    const int first = std::ilogb(guess);
    const int step = score(first - 1) < score(first) ? -1 : 1;
    int best = step < 0 ? first - 1 : first;
    while (!choice_.stopped && std::abs(best - first) < farthest &&
           score(best + step) < score(best)) {
      best += step;
    }
    // An error that falls all the way down is that of a matrix with no noise.
    if (choice_.stopped || best == first - farthest) return choice_;
    const double below = score(best - 1), above = score(best + 1);
    const double curvature = below + above - 2 * score(best);
    const double shift = curvature > 0 ? std::clamp((below - above) / curvature / 2, -0.5, 0.5) : 0;
    // Whole quarters keep rounding, and so the layout, from changing the choice.
    choice_.l2 = std::exp2(best + std::round(4 * shift) / 4);
    return choice_;
  }

 private:
  static constexpr Index trial_iterations = 100;
  static constexpr double trial_tolerance = 1e-4;
  static constexpr int farthest = 12;  ///< in powers of two from the guess

  double score(int exponent) {
    if (scores_.contains(exponent) || choice_.stopped) return scores_[exponent];
    const double weight = std::exp2(exponent);
    const Factorization<T> fit = std::move(open_(matrix_, with_l2(job_, weight))->finish().front());
    choice_.stopped = fit.stop_reason == StopReason::stopped;
    const double error = choice_.errors[weight] = fit.holdout_rmse.value_or(0);
    // Under other losses, one entry with an estimate of zero would make the loss infinite.
    return scores_[exponent] = job_.objective.beta == 2 ? fit.holdout_loss.value_or(0) : error;
  }

  OpenJob<T> open_;
  const PreparedMatrix<T>& matrix_;
  Job job_;
  std::map<int, double> scores_;
  PenaltyChoice choice_;
};

}  // namespace dnmf::detail
