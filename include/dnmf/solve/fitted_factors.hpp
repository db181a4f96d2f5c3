// The factors of one fit, on their way into another.
#pragma once

#include <dnmf/solve/factor_sums.hpp>

namespace dnmf::detail {

/// This process's rows of W (for Axis::rows) or of Hᵀ.
template <Scalar T>
DenseBlock<T> tall_factor(const Factorization<T>& fit, Axis axis) {
  if (axis == Axis::rows) return fit.w.local();
  return DenseBlock<T>{fit.h.local().view().transposed(), fit.h.local().storage()};
}

/// Collective. For each component, the sum of its entries in W (for Axis::rows) or H; and then for
/// each, the sum of their squares.
template <Scalar T>
std::vector<double> component_totals(const Factorization<T>& fit, Axis axis) {
  const DenseMatrix<T>& factor = axis == Axis::rows ? fit.w : fit.h;
  auto totals = column_totals(tall_factor(fit, axis));
  if (!factor.layout().is_first_copy(factor.comm().rank())) std::ranges::fill(totals, 0);
  sum_in_place(factor.comm(), totals);
  return totals;
}

/// A matrix laid out like a factor of the fit, with this process's part taken from `tall`.
template <Scalar T>
DenseMatrix<T> laid_out_like(const Factorization<T>& fit, Axis axis, const DenseBlock<T>& tall) {
  const DenseMatrix<T>& factor = axis == Axis::rows ? fit.w : fit.h;
  const auto view = axis == Axis::rows ? tall.view() : tall.view().transposed();
  return {factor.comm(), factor.layout(), DenseBlock<T>{view, tall.storage()}};
}

/// Moves a fit's factors to scratch files in a folder.
template <Scalar T>
void set_aside(Factorization<T>& fit, const std::filesystem::path& folder) {
  for (const Axis axis : both_axes) {
    const DenseBlock<T> held = tall_factor(fit, axis);
    const DenseBlock<T> spilled = padded_block<T>(held.shape(), &folder);
    for_each_part(spilled, [&](DenseView<T> to, Range rows) {
      copy(held.view().slice_rows(rows), to);
      held.storage().evict();
    });
    (axis == Axis::rows ? fit.w : fit.h) = laid_out_like(fit, axis, spilled);
  }
}

/// Collective. The next fit's plan counts on having the memory to itself. So this sets a fit aside,
/// unless so many fits like it take little of what its own plan had to spare.
template <Scalar T>
void make_room(Factorization<T>& fit, Index fits = 1) {
  const Index lines =
      tall_factor(fit, Axis::rows).shape().rows + tall_factor(fit, Axis::cols).shape().rows;
  const Index bytes = fits * lines * padded(fit.w.cols(), sizeof(T)) * size_of<T>;
  together(fit.w.comm(), [&] {
    if (bytes > std::max(fit.plan.spare_bytes / 2, 1_MiB)) set_aside(fit, fit.plan.scratch);
  });
}

}  // namespace dnmf::detail
