// The point at which a term such as the minimum volume takes its scale.
#pragma once

#include <dnmf/solve/fitted_factors.hpp>
#include <dnmf/solve/fitting.hpp>

namespace dnmf::detail {

/// A fit's W·H, as a dense matrix with the layout of the one that was fitted.
template <Scalar T>
class EstimateSource final : public BatchSource<T> {
 public:
  EstimateSource(const Factorization<T>& fit, Block mine)
      : w_(tall_factor(fit, Axis::rows)),
        h_(tall_factor(fit, Axis::cols)),
        mine_(mine),
        threads_(fit.plan.threads) {}

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const DenseView<T> out = slot.dense(block.shape());
    const DenseView<const T> w = w_.view().slice_rows(block.within(mine_).rows);
    const DenseView<const T> h = h_.view().slice_rows(block.within(mine_).cols);
    share_out(threads_, out.rows, [&](int, Range rows) {
      for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = 0; j < out.cols; ++j) {
          out(i, j) = std::inner_product(w.row(i), w.row(i) + w.cols, h.row(j), T{0});
        }
      }
    });
    w_.storage().evict();
    h_.storage().evict();
    return out.as_const();
  }

 private:
  DenseBlock<T> w_;
  DenseBlock<T> h_;  ///< tall
  Block mine_;
  int threads_;
};

/// Collective. A job's reference start at one rank, with the factor `solved` fitted to the other.
/// Such a start can't leave entries out, so with gaps or weights it is taken from a rough fit's
/// W·H.
template <Scalar T>
Factorization<T> reference_fit(const PreparedMatrix<T>& matrix, const Job& job, Index rank,
                               Axis solved, const OpenJob<T>& open) {
  const Stop rough{.iterations = 100, .tolerance = 1e-3};
  constexpr Index steps_with_gaps = 3;
  Job plain{.objective = {.beta = job.objective.beta, .known = job.objective.known},
            .seed = job.seed};
  std::ranges::copy_if(job.objective.terms[solved],
                       std::back_inserter(plain.objective.terms[solved]), &AnyTerm::sums_to_one);
  const auto begun = [&](const PreparedMatrix<T>& a, Known known, const RunSpec& run, Index steps) {
    Job start = plain;
    start.objective.known = known;
    start.runs = {run};
    start.stop.iterations = 0;
    const auto fitting = open(a, start);
    fitting->solve_for(solved, steps);
    return std::move(fitting->finish().front());
  };
  const RunSpec run{.rank = rank, .start = job.reference_start};
  if (job.objective.known.is_plain()) return begun(matrix, {}, run, 1);

  plain.runs = {RunSpec{.rank = rank}};
  plain.stop = rough;
  const AnyMatrix<T>& a = matrix.a;
  const auto estimate =
      std::make_shared<EstimateSource<T>>(open(matrix, plain)->finish().front(), a.block());
  matrix.exchange_engine({});
  const Factorization<T> start =
      begun({{a.comm(), a.layout(), StreamedBlock<T>{estimate}}, matrix.batcher}, {}, run, 1);
  return begun(matrix, job.objective.known, {.rank = rank, .given = {start.w, start.h}},
               steps_with_gaps);
}

/// Collective. Gives each run the Reference that its terms need. It is taken at the same start for
/// all runs of a rank, and a run that wants that start is given it.
template <Scalar T>
Job with_references(const PreparedMatrix<T>& matrix, Job job, const OpenJob<T>& open) {
  const std::optional<Axis> unit = job.objective.of_unit_length();
  const Axis solved = unit ? *unit : *job.objective.simplex();
  std::optional<Factorization<T>> fit;
  for (RunSpec& run : job.runs) {
    if (!fit || fit->w.cols() != run.rank) fit = reference_fit(matrix, job, run.rank, solved, open);
    run.reference = Reference{.loss = fit->loss};
    const ByAxis<std::vector<double>> totals{component_totals(*fit, Axis::rows),
                                             component_totals(*fit, Axis::cols)};
    for (const Axis axis : both_axes) {
      // A term sees its factor with the scale that one of unit length gives up.
      for (Index c = run.rank; c < 2 * run.rank; ++c) {
        run.reference.squares[axis] +=
            totals[axis][c] * (unit == other(axis) ? totals[*unit][c] : 1);
      }
    }
    if (run.start != Start::spa || run.given.rows || run.given.cols) continue;
    run.start = StartChoice{};
    run.given = {fit->w, fit->h};
  }
  return job;
}

}  // namespace dnmf::detail
