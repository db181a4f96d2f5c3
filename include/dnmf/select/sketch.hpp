// The weighted sample of a large matrix's long side that the runs of a search fit in its place. A
// run only has to find the short factor, so its cost need not grow with the long side.
#pragma once

#include <dnmf/select/options.hpp>
#include <dnmf/select/record.hpp>
#include <dnmf/select/tuning.hpp>
#include <dnmf/solve/automatic/sample.hpp>
#include <dnmf/solve/automatic/schedule.hpp>
#include <dnmf/solve/fitting.hpp>

namespace dnmf::detail {

/// A sketch has one line in so many; 1 for none. `evidence` is how many entries tell of the
/// factors. A line that is drawn more readily is scaled down, which terms, a fixed long factor and
/// a loss that is nearly free of scale don't allow.
inline Index sketch_stride(Shape shape, double evidence, const Objective& objective, Index rank) {
  const Axis axis = Strategy::long_axis(shape);
  if (objective.has_terms() || objective.beta < 0.5 || objective.fixed[axis] > 0) return 1;
  const double unknowns = 1.0 * rank * shape.along(other(axis));
  const double entries = std::max(tuning::sketch_richness * unknowns, tuning::fewest_sketched);
  const auto stride = static_cast<Index>(
      std::min(evidence / entries, shape.along(axis) / tuning::sketch_lines / rank));
  return stride < tuning::least_sketch_stride ? 1 : stride;
}

/// The published rule is defined on the whole matrix, and a scaled line holds no counts to redraw.
inline bool may_sketch(const SelectOptions& options, bool is_consensus) {
  return options.samples && options.perturbation == Perturbation::uniform &&
         (is_consensus || options.criterion == Criterion::witnesses);
}

/// Draws a sketch. Every member is collective.
template <Scalar T>
class Sketcher {
 public:
  /// `job` has one run, of the highest rank that will be tried.
  Sketcher(const PreparedMatrix<T>& matrix, const BoundSolver<T>& solver, const Job& job)
      : solver_(solver),
        whole_(matrix, with_spare_components(job, matrix.a.shape()), solver.rule,
               [&](double) { return solver.resources; }),
        axis_(Strategy::long_axis(matrix.a.shape())) {}

  /// Takes the draw that the records have, unless it is far too small, so that a resumed search has
  /// the very same lines. From then on, the records are those of this sketch alone.
  PreparedMatrix<T> take(Index stride, Records<T>& records) const {
    const FactorShares shares = shares_of(whole_.a);
    std::optional<Draw> draw = records.template load<Draw>(shares, "sketch", {0, 0});
    if (!draw || draw->stride > 2 * stride) {
      draw = drawn(stride);
      records.try_to_save(shares, "sketch", *draw);
    }
    records.name_sketch(checksum_of(Figures::of(*draw)));

    const std::optional<LineValues<double>> boosts = together(whole_.a.comm(), [&] {
      LineValues<double> all{mine(),
                             is_spilled(whole_.plan, axis_) ? &whole_.plan.scratch : nullptr};
      for (Index i = mine().begin; i < mine().end; ++i) all[i] = 1;
      for (const auto [line, boost] : draw->boosted) {
        if (line >= mine().begin && line < mine().end) all[line] = static_cast<double>(boost);
      }
      return all;
    });
    return sampled(whole_, Sample{whole_, axis_, draw->stride, boosts});
  }

 private:
  struct Boosted {
    Index line = 0;
    Index boost = 0;
  };

  /// All that fixes a sketch, beside the seed.
  struct Draw {
    ByAxis<DenseBlock<T>> factors{};  ///< none
    Index stride = 1;
    std::vector<Boosted> boosted{};  ///< of the lines that were drawn

    void fields(Figures& visit) { visit(stride), visit(boosted); }
  };

  static Job with_spare_components(Job job, Shape shape) {
    Index& rank = job.runs.front().rank;
    rank = std::min({rank + Strategy::spare(tuning::opening_spare, rank), shape.rows, shape.cols,
                     largest_rank});
    job.stop = {tuning::pilot_iterations, tuning::pilot_tolerance};
    job.effort = Effort::rough;
    job.measures = false;
    return job;
  }

  Range mine() const { return whole_.a.block().along(axis_); }

  /// A rough fit of all lines, from one of a uniform sample. It reads the matrix twice.
  Factorization<T> pilot(Index stride) const {
    Job job = whole_.job;
    {
      const std::optional<LineValues<double>> uniform;
      const auto lines = sampled(whole_, Sample{whole_, axis_, stride, uniform});
      const Factorization<T> fit = std::move(solver_.open(lines, job)->finish().front());
      job.runs.front().given[other(axis_)] = axis_ == Axis::rows ? fit.h : fit.w;
    }
    job.stop.iterations = 0;
    const auto fitting = solver_.open(whole_.prepared, job);
    fitting->solve_for(axis_, is_least_squares(job.objective) ? 1 : tuning::rating_steps);
    return std::move(fitting->finish().front());
  }

  /// A uniform sample has too few lines of a rare kind, so it favours those that the pilot explains
  /// badly or depends on most.
  Draw drawn(Index stride) const {
    const std::optional<LineValues<double>> boosts = [&] {
      const Factorization<T> fit = pilot(tuning::pilot_thinning * stride);
      const auto most = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(stride)));
      return boosts_of(
          FittedMatrix<T>{whole_, whole_.a, whole_.prepared.weights, fit, whole_.loss.beta, {}},
          axis_, most);
    }();
    const Sample sample{whole_, axis_, stride, boosts};
    std::vector<Boosted> own;
    for (Index i = mine().begin; whole_.counts(axis_) && i < mine().end; ++i) {
      const auto boost = static_cast<Index>((*boosts)[i]);
      if (boost > 1 && sample.place_of(i) >= 0) own.push_back({i, boost});
    }
    Draw draw{.stride = stride};
    for (int process = 0; process < whole_.a.comm().size(); ++process) {
      std::vector<Boosted> theirs = own;
      broadcast(whole_.a.comm(), theirs, process);
      draw.boosted.insert(draw.boosted.end(), theirs.begin(), theirs.end());
    }
    return draw;
  }

  const BoundSolver<T>& solver_;
  const Problem<T> whole_;
  const Axis axis_;
};

}  // namespace dnmf::detail
