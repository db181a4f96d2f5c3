// From the medians of the runs' W to a fit of the caller's matrix.
#pragma once

#include <dnmf/select/factors.hpp>
#include <dnmf/select/tuning.hpp>
#include <dnmf/solve/automatic/schedule.hpp>
#include <dnmf/solve/fitting.hpp>

namespace dnmf::detail {

/// Fits of one matrix that begin from given factors. Every member is collective over that matrix.
template <Scalar T>
struct Refitter {
  const OpenJob<T>& open;
  const PreparedMatrix<T>& matrix;
  const Job& job;  ///< with no runs
  /// Where the results go, if the next fit's plan needs their memory.
  std::optional<std::filesystem::path> scratch;

  /// The best H for a W, of which `w` is this process's share. Medians have more zeros than any run
  /// has. Those are lifted where the loss needs it, or a column could have nothing to explain it.
  Factorization<T> h_for(const DenseBlock<T>& w, const FactorShare& share,
                         const GivenFactor& fixed_h) const {
    std::vector<double> least = share.added_up(column_totals(w));
    const double lift =
        job.objective.beta <= 1 ? slight_lift / static_cast<double>(share.all_rows) : 0;
    for (Index c = 0; c < w.shape().cols; ++c) least[c] *= c < job.objective.fixed.rows ? 0 : lift;
    const auto read = [&](Block block, DenseView<double> to) {
      for_each_entry(w.view().slice({block.rows.shifted(-share.rows.begin), block.cols}),
                     [&](Index i, Index c, double value) {
                       to(i, c) = std::max(value, least[block.cols.begin + c]);
                     });
      w.storage().evict();
    };
    return fitted(holding(Axis::rows, {{{matrix.a.rows(), w.shape().cols}, read}, fixed_h}));
  }

  /// The fit with its W solved for its H, so that it is what `transform` gives the same rows.
  Factorization<T> with_best_w(Factorization<T> fit) const {
    if (job.objective.fixed.rows == fit.w.cols()) return fit;
    return fitted(holding(Axis::cols, {fit.w, fit.h}));
  }

  /// The minimum that is nearest to a fit.
  Factorization<T> converged(const Factorization<T>& fit) const {
    Job free = from({fit.w, fit.h});
    free.effort = Effort::full;
    return fitted(free);
  }

  /// Solves the long factor for the short one of a sketch, and fits the short one to that. The
  /// short one then has what only the lines outside the sketch show.
  Factorization<T> from_sketch(const Factorization<T>& sketched) const {
    const Axis short_axis = other(Strategy::long_axis(matrix.a.shape()));
    ByAxis<GivenFactor> given;
    given[short_axis] = short_axis == Axis::rows ? sketched.w : sketched.h;
    Job asked = holding(short_axis, given);
    asked.measures = false;
    if (short_axis == Axis::rows) return fitted(asked);

    asked.stop.iterations = tuning::first_solves;
    const Factorization<T> first = fitted(asked);
    asked = from({first.w, first.h});
    asked.effort = Effort::rough;
    asked.measures = false;
    asked.stop.iterations = 0;
    const auto fitting = open(matrix, asked);
    fitting->solve_for(short_axis, 1);
    return kept(std::move(fitting->finish().front()));
  }

 private:
  Job from(const ByAxis<GivenFactor>& given) const {
    Job asked = job;
    const Index rank = std::max(given.rows.shape().cols, given.cols.shape().rows);
    asked.runs = {RunSpec{.rank = rank, .given = given}};
    asked.least_start = slight_lift;
    asked.stop.tolerance = Stop{}.tolerance;
    return asked;
  }

  Job holding(Axis held, const ByAxis<GivenFactor>& given) const {
    Job asked = from(given);
    asked.objective.fixed[held] = asked.rank();
    return asked;
  }

  Factorization<T> fitted(const Job& asked) const {
    return kept(std::move(open(matrix, asked)->finish().front()));
  }

  Factorization<T> kept(Factorization<T> fit) const {
    together(matrix.a.comm(), [&] {
      if (scratch) set_aside(fit, *scratch);
    });
    return fit;
  }
};

}  // namespace dnmf::detail
