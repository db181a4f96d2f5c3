// Sums over a factor's rows, on the host and in double, for the figures that a run reports.
#pragma once

#include <dnmf/cpu/step.hpp>
#include <dnmf/solve/starts.hpp>

namespace dnmf::detail {

/// For each column of a tall factor, its sum; and then for each, its sum of squares.
template <Scalar T>
std::vector<double> column_totals(const DenseBlock<T>& factor) {
  const Index k = factor.shape().cols;
  std::vector<double> totals(2 * k);
  for_each_part(factor, [&](DenseView<T> x, Range) {
    for_each_entry(x, [&](Index, Index j, double value) {
      totals[j] += value;
      totals[k + j] += value * value;
    });
  });
  return totals;
}

/// For each group of a factor's rows, one above another: their Gram matrix, or their column sums.
/// Each row is first multiplied by its `scale_of`.
template <Scalar T>
DenseBlock<double> group_summaries(
    const DenseBlock<T>& factor, const Loss& loss, Workers& workers, int groups,
    FunctionRef<int(Index)> group_of,
    std::type_identity_t<FunctionRef<double(const T*)>> scale_of = [](const T*) { return 1.0; }) {
  const Index k = factor.shape().cols, rows = loss.summary_rows(k);
  const auto all = padded_block<double>({workers.size() * groups * rows, k});
  for_each_part(factor, [&](DenseView<T> x, Range where) {
    workers.share(
        workers.worth(x.rows * k * rows), x.rows, 96 * groups, [&](Worker& worker, Range part) {
          const auto wide = worker.entries.matrix<double>({part.size(), k}, all.view().row_stride);
          const CpuStep<double> step{worker};
          for (int g = 0; g < groups; ++g) {
            Index count = 0;
            for (Index i = part.begin; i < part.end; ++i) {
              if (group_of(where.begin + i) != g) continue;
              const double scale = scale_of(x.row(i));
              std::transform(x.row(i), x.row(i) + k, wide.row(count++),
                             [=](T value) { return scale * value; });
            }
            const auto s = all.mutable_view().slice_rows(
                Range{0, rows}.shifted((worker.number * groups + g) * rows));
            if (loss.is_frobenius()) {
              step.gram(wide.slice_rows({0, count}), s);
            } else {
              step.column_sums(wide.slice_rows({0, count}), s);
            }
          }
        });
  });
  const auto total = all.mutable_view().slice_rows({0, groups * rows});
  for_each_entry(all.view().slice_rows({total.rows, all.shape().rows}),
                 [&](Index i, Index j, double value) { total(i % total.rows, j) += value; });
  return DenseBlock<double>{total, all.storage()};
}

/// The loss of a run's factors against zeros, over this process's block, or over its hidden
/// entries if there is a hold-out. It costs (m + n)·k² at most.
template <Scalar T>
double loss_of_zeros(const Problem<T>& problem, const RunState<T>& run, const Loss& loss,
                     Holdout holdout) {
  Workers workers{problem.plan.threads, best_isa()};
  const auto summaries = [&](Axis axis) {
    const Index first = problem.a.block().along(axis).begin;
    return group_summaries(
        run.factors[axis].factor, loss, workers, holdout.active() ? Holdout::groups : 1,
        [&](Index i) { return holdout.active() ? holdout.group(axis, first + i) : 0; });
  };
  const auto w = summaries(Axis::rows), h = summaries(Axis::cols);
  double dot = 0;
  for_each_entry(w.view(), [&](Index i, Index j, double value) { dot += value * h.view()(i, j); });
  return loss.summary_weight() * dot;
}

/// Whether a block on a GPU has an entry above 0 whose estimate is 0; or nothing, if the host must
/// look.
template <Scalar T>
std::optional<bool> finds_unexplained_on_device(const Problem<T>& problem, const RunState<T>& run) {
  const auto scanner = scanner_of(problem.a, problem.work.resources, problem.plan);
  if (!scanner) return std::nullopt;
  const Axis axis = BlockReader<T>{problem.a}.major();
  std::vector<double> counts(problem.a.block().along(axis).size());
  const EntryTerm<T> term{
      .kind = EntryTerm<T>::Kind::unexplained,
      .factors = {run.factors.rows.factor.view(), run.factors.cols.factor.view()}};
  if (!scanner->sum_lines(axis, term, problem.plan.spare_device_bytes, counts.data()))
    return std::nullopt;
  return std::ranges::max(counts) > 0;
}

/// Collective. Whether W·H is 0 where A is not, under a loss that this makes infinite. The kernels
/// don't show it, since they raise each estimate to a floor. A is read only if the factors have
/// enough zeros for it.
template <Scalar T>
bool has_infinite_loss(const Problem<T>& problem, const RunState<T>& run) {
  const RunSpec& spec = run.spec;
  if (!problem.loss.needs_support() || spec.holdout_fold || spec.noise != Noise{}) return false;
  const AnyCommunicator& comm = problem.a.comm();
  Index zeros = 0;
  for (const Axis axis : both_axes) {
    Index most = 0;
    for_each_part(run.factors[axis].factor, [&](DenseView<T> x, Range) {
      for (Index i = 0; i < x.rows; ++i)
        most = std::max<Index>(most, std::count(x.row(i), x.row(i) + x.cols, T{0}));
    });
    zeros += max_of(comm, most);
  }
  if (zeros < spec.rank) return false;

  std::atomic<bool> found = false;
  const Block mine = problem.a.block();
  together(comm, [&] {
    if (const std::optional<bool> known = finds_unexplained_on_device(problem, run)) {
      found = *known;
      return;
    }
    for_each_line<T>(problem.a, problem.scan, [&](int, const Line<T>& line) {
      const Axis across = other(line.axis);
      const T* const x =
          run.factors[line.axis].factor.view().row(line.number - mine.along(line.axis).begin);
      const DenseView<const T> all = run.factors[across].factor.view();
      const Index first = line.first - mine.along(across).begin;
      for (Index e = 0; e < line.size; ++e) {
        if (!(line.values[e] > 0)) continue;
        const T* const y = all.row(first + (line.indices ? line.indices[e] : e));
        Index j = 0;
        while (j < spec.rank && (x[j] == 0 || y[j] == 0)) ++j;
        if (j == spec.rank) found = true;
      }
      if (line.number % 4096 == 0) run.factors[line.axis].evict(), run.factors[across].evict();
    });
  });
  return max_of<Index>(comm, found ? 1 : 0) > 0;
}

/// Collective. A run's terms, which have been shown the host's copy of its factors.
template <Scalar T>
Bounds bounds_at(const Problem<T>& problem, const RunState<T>& run) {
  const Index k = run.spec.rank;
  Bounds bounds = problem.bounds(run.spec);
  for (const Axis axis : both_axes) {
    if (!problem.objective.has_bounds()) break;
    const DenseView<double> table = bounds.sums(axis);
    together(problem.a.comm(), [&] {
      Workers workers{problem.plan.threads, best_isa()};
      const DenseBlock<T>& factor = run.factors[axis].factor;
      copy(group_summaries(factor, Loss{}, workers, 1, [](Index) { return 0; }).view(),
           table.slice_rows({0, k}));
      std::copy_n(column_totals(factor).begin(), k, table.row(k));
    });
    sum_in_place(problem.sharers[other(axis)], std::span(table.data, table.shape().size()));
    if (!problem.neighbours[axis]) continue;
    typename Neighbours<T>::Room room;
    std::ranges::copy(
        problem.neighbours[axis]->pull(run.factors[axis].factor, {}, problem.plan.threads, room),
        bounds.smoothing[axis].roughness.begin());
  }
  return bounds;
}

/// Collective. This process's share of a run's penalties.
template <Scalar T>
double penalties(const Problem<T>& problem, const RunState<T>& run) {
  double sum = 0;
  if (problem.objective.has_bounds()) {
    Bounds bounds = bounds_at(problem, run);
    sum = together(problem.a.comm(), [&] { return bounds.evaluate(); }) / problem.a.comm().size();
  }
  for (const Axis axis : both_axes) {
    const Penalty penalty = problem.penalty(axis);
    if (!problem.counts(axis) || penalty.l1 + penalty.l2 == 0) continue;
    const auto totals = column_totals(run.factors[axis].factor);
    for (Index j = 0; j < run.spec.rank; ++j) {
      sum += penalty.l1 * totals[j] + penalty.l2 / 2 * totals[run.spec.rank + j];
    }
  }
  return sum;
}

}  // namespace dnmf::detail
