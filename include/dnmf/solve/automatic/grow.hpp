// Adds components to a fit, begun from the rows that it explains worst.
#pragma once

#include <dnmf/solve/automatic/merge.hpp>
#include <dnmf/solve/automatic/misfit.hpp>
#include <dnmf/solve/automatic/tuning.hpp>

namespace dnmf::detail {

/// Collective. Some different rows: the one with the largest misfit in the first round, and others
/// with a chance in proportion to theirs. There are fewer if the other rows fit exactly.
template <Scalar T>
std::vector<Index> ill_fitted_rows(const FittedMatrix<T>& fitted, Index count, Index round) {
  const AnyCommunicator& comm = fitted.a.comm();
  const Random random{fitted.whole.job.seed, Purpose::seeds, round};
  const LineValues<double> misfits = fitted.misfits(Axis::rows);
  std::vector<Index> rows;
  while (std::ssize(rows) < count) {
    const bool takes_worst = round == 0 && rows.empty();
    double most = 0;
    Index row = 0;
    for (Index i = misfits.lines.begin; i < misfits.lines.end; ++i) {
      if (!(misfits[i] > 0)) continue;
      const double luck = takes_worst ? 1 : random.quick_uniform(i, std::ssize(rows));
      if (misfits[i] > most * luck) most = misfits[i] / luck, row = i;
    }
    const double largest = max_of(comm, most);
    if (largest == 0) break;
    rows.push_back(-max_of(comm, most == largest ? -row : -fitted.a.rows()));
    if (misfits.lines.contains(rows.back())) misfits[rows.back()] = 0;
  }
  return rows;
}

/// Collective. Whether a component would plainly be of more use for the worst row than where it is.
template <Scalar T>
bool wastes_a_component(const FittedMatrix<T>& fitted) {
  const Problem<T>& whole = fitted.whole;
  const double cost =
      Merging<T>{whole, fitted.fit, fitted.beta}.least_cost() *
      std::pow(whole.totals.sum / whole.known_entries(), std::clamp(fitted.beta, 0.0, 2.0) - 2);
  // A row's loss is a part of the whole one, which is known without reading A.
  if (!(tuning::mending_margin * cost < fitted.fit.loss * whole.loss_scale() / 4)) return false;
  const LineValues<double> misfits = fitted.misfits(Axis::rows);
  double most = 0;
  for (Index i = misfits.lines.begin; i < misfits.lines.end; ++i) most = std::max(most, misfits[i]);
  const double excess = max_of(fitted.a.comm(), most) - fitted.mean(Axis::rows, misfits);
  return tuning::mending_margin * cost < excess * fitted.loss_of_a_misfit();
}

/// Collective. This process's part of what a row has beyond its estimate, where that is known.
template <Scalar T>
void add_leftovers(const FittedMatrix<T>& fitted, Index row, DenseView<double> column) {
  const Block mine = fitted.a.block(), line{{row, row + 1}, mine.cols};
  if (!mine.rows.contains(row) || mine.cols.empty()) return;
  BatchSlot<T> slot, other_slot;
  const Batch<T> weights =
      fitted.weights ? BlockReader<T>{*fitted.weights}.read(line, other_slot) : Batch<T>{};
  const T* const w = fitted.row_of(Axis::rows, row);
  // A component on the simplex is a whole row, and not a part of one.
  const Index taken_off = fitted.whole.objective.simplex() == Axis::rows ? 0 : fitted.fit.w.cols();
  for_each_entry(fitted.read_row(row, slot), [&](Index, Index j, double entry) {
    if (fitted.holdout.hides(row, mine.cols.begin + j)) return;
    if (fitted.weights && value_at(weights, 0, j) == 0) return;
    const T* const h = fitted.row_of(Axis::cols, mine.cols.begin + j);
    const double left = entry - std::inner_product(w, w + taken_off, h, 0.0);
    if (left > 0) column(j, 0) = left;
  });
}

/// Collective. The fit's W and H with `count` more components. In H each is the leftovers of an
/// ill-fitted row, or zeros if there is none, and in W it has a small share of every row.
template <Scalar T>
ByAxis<GivenFactor> grown(const FittedMatrix<T>& fitted, Index count, Index round) {
  const std::vector<Index> rows = ill_fitted_rows(fitted, count, round);
  const Problem<T>& whole = fitted.whole;
  const Index k = fitted.fit.w.cols();
  const Range places = fitted.a.block().cols;
  const DenseBlock<double> seeds = together(fitted.a.comm(), [&] {
    DenseBlock<double> found{{places.size(), count}};
    for (Index c = 0; c < std::ssize(rows); ++c) {
      add_leftovers(fitted, rows[c], found.mutable_view().slice_cols({c, c + 1}));
    }
    return found;
  });
  const DenseView<double> h = seeds.mutable_view();
  sum_in_place(whole.sharers[Axis::cols], std::span(h.data, h.shape().size()));

  // Each gets the mean sum of the others in H, unless its own size is the point.
  const std::vector<double> sums = component_totals(fitted.fit, Axis::cols);
  const double usual = std::accumulate(sums.begin(), sums.begin() + k, 0.0) / k;
  std::vector<double> own(count);
  for_each_entry(h, [&](Index, Index c, double value) { own[c] += value; });
  sum_in_place(whole.sharers[Axis::rows], own);
  if (whole.objective.simplex() != Axis::rows) {
    for_each_entry(h, [&](Index j, Index c, double value) {
      h(j, c) = own[c] > 0 ? usual * value / own[c] : 0;
    });
  }

  const auto read_w = [=, old = fitted.factors.rows, first = fitted.a.block().rows.begin](
                          Block block, DenseView<double> to) {
    for (Index i = 0; i < to.rows; ++i) {
      const T* const w = old.view().row(block.rows.begin - first + i);
      const double share = tuning::seed_share * std::inner_product(w, w + k, sums.begin(), 0.0) /
                           (usual + 1e-300) / k;
      for (Index c = block.cols.begin; c < block.cols.end; ++c)
        to(i, c - block.cols.begin) = c < k ? w[c] : share;
    }
    old.storage().evict();
  };
  const auto read_h = [=, old = fitted.factors.cols](Block block, DenseView<double> to) {
    for_each_entry(to, [&](Index i, Index j, double) {
      const Index c = block.rows.begin + i, at = block.cols.begin - places.begin + j;
      to(i, j) = c < k ? old.view()(at, c) : seeds.view()(at, c - k);
    });
  };
  return ByAxis<GivenFactor>{{{fitted.a.rows(), k + count}, read_w},
                             {{k + count, fitted.a.cols()}, read_h}};
}

}  // namespace dnmf::detail
