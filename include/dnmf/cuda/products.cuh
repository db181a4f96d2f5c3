// The products and the loss of a tile, each by the kernel or library that suits it.
#pragma once

#include <dnmf/cuda/estimates.cuh>
#include <dnmf/cuda/kernels/two_parts.cuh>

namespace dnmf::detail::gpu {

/// p += a·y for an a in bf16. Tensor cores want y in bf16 too, so it goes as two halves side by
/// side, its rounding and the rest: that keeps 16 of its bits, and a is still read once.
inline void bf16_product(const Lane& lane, DenseTile<float> a, View<const float> y, View<float> p) {
  const Index half = padded(y.cols, sizeof(float)), width = 2 * half;
  const Index capacity = lane.scratch.bytes() / 2 - DeviceSizes::alignment;
  const Index depth = capacity / (width * 2) / 8 * 8, height = capacity / (width * 4) / 8 * 8;
  Arena scratch{lane.scratch};
  auto* const halves = scratch.take<Bfloat16>(depth * width);
  auto* const both = scratch.take<float>(height * width);
  for (Index left = 0; left < a.cols; left += depth) {
    const Range cols{left, std::min(left + depth, a.cols)};
    for_each(lane, {cols.size(), half}, [=] __device__(Index j, Index l) {
      const float value = y(left + j, l);
      const Bfloat16 rounded{value};
      halves[j * width + l] = rounded;
      halves[j * width + half + l] = Bfloat16{value - rounded};
    });
    for (Index top = 0; top < a.rows; top += height) {
      const Range rows{top, std::min(top + height, a.rows)};
      const View<float> sums{both, rows.size(), width};
      lane.multiply<float>(sums, a.slice({rows, cols}),
                           {halves, cols.size(), width, width, 1, true}, {.adds = false});
      for_each(lane, {rows.size(), y.cols}, [=] __device__(Index i, Index l) {
        p(top + i, l) += sums(i, l) + sums(i, half + l);
      });
    }
  }
}

template <Scalar T>
void add_half_squares(const Lane& lane, const Tile<T>& a, double* tally) {
  if (tally == nullptr) return;
  const auto* sparse = std::get_if<SparseTile<T>>(&a);
  add_half_squares(lane,
                   sparse ? DenseTile<T>{sparse->by_rows.values, 1, sparse->by_rows.entries}
                          : std::get<DenseTile<T>>(a),
                   tally);
}

template <Scalar T>
void linear_product(const Lane& lane, const TileOperands<T>& operands, View<T> p) {
  const Tile<T>& a = operands.a;
  const View<const T> x = operands.x, y = operands.y;
  if (const auto* sparse = std::get_if<SparseTile<T>>(&a)) {
    const Cusparse& library = *lane.cusparse;
    if (library.is_sound() && library.multiply(p, sparse->by_rows, y, lane.scratch)) return;
    return sparse_product(lane, {}, sparse->by_rows, x, y, p, nullptr);
  }
  const auto& dense = std::get<DenseTile<T>>(a);
  if constexpr (std::same_as<T, float>) {
    if (dense.is_bf16) return bf16_product(lane, dense, y, p);
  }
  lane.multiply(p, dense, DenseTile<T>::of(y), {.tf32 = lane.tf32});
}

/// The weight of each stored entry of a sparse tile, or null.
template <Scalar T>
const T* stored_weights(Loss loss, const TileOperands<T>& operands) {
  return loss.weighted ? std::get<SparseTile<T>>(*operands.weights).by_rows.values : nullptr;
}

/// Whether a tile is dense, and its weights too if it has any.
template <Scalar T>
bool is_dense(const TileOperands<T>& operands) {
  return std::holds_alternative<DenseTile<T>>(operands.a) &&
         std::holds_alternative<DenseTile<T>>(operands.weights.value_or(operands.a));
}

/// p += product(a, x, y). A lane's slots of a tally, if given, gain what Sweep::p_terms does.
template <Scalar T>
void add_product(const Lane& lane, Loss loss, const TileOperands<T>& operands, View<T> p,
                 double* terms) {
  const View<const T> x = operands.x, y = operands.y;
  const auto* sparse = loss.skips_absent() ? std::get_if<SparseTile<T>>(&operands.a) : nullptr;
  if (x.rows == 0 || y.rows == 0 || (sparse && sparse->by_rows.entries == 0)) return;
  if (loss.is_linear()) {
    add_half_squares(lane, operands.a, terms);
    return linear_product(lane, operands, p);
  }
  if (sparse && loss.can_leave_out()) {
    const T* const weights = stored_weights(loss, operands);
    return sparse_two_parts(lane, loss, sparse->by_rows, weights, x, y, p, terms);
  }
  if (sparse) return sparse_product(lane, loss, sparse->by_rows, x, y, p, terms);
  if (loss.can_leave_out() && is_dense(operands) && x.cols <= DenseTwoParts<T>::most_rank) {
    const auto weights = loss.weighted ? std::get<DenseTile<T>>(*operands.weights) : DenseTile<T>{};
    return dense_two_parts(lane, loss, std::get<DenseTile<T>>(operands.a), weights, x, y, p, terms);
  }
  if (loss.can_leave_out() || x.cols * size_of<T> > DeviceSizes::fused_row_bytes) {
    return product_from_estimates(lane, loss, operands, p, terms);
  }
  const auto& dense = std::get<DenseTile<T>>(operands.a);
  if constexpr (std::same_as<T, float>) {
    if (dense.is_bf16) return fused_ratio_product<T, Bfloat16>(lane, loss, dense, x, y, p, terms);
  }
  fused_ratio_product<T, T>(lane, loss, dense, x, y, p, terms);
}

/// See Sweep::measured. It never uses TF32.
template <Scalar T>
void add_loss(const Lane& lane, Loss loss, const TileOperands<T>& operands, double* tally) {
  if (operands.x.rows == 0 || operands.y.rows == 0) return;
  if (const auto* sparse = std::get_if<SparseTile<T>>(&operands.a); sparse && loss.skips_absent()) {
    const T* const weights = stored_weights(loss, operands);
    return add_sparse_loss(lane, loss, sparse->by_rows, weights, operands.x, operands.y, tally);
  }
  for_each_estimate(
      lane, operands, {.weighted = loss.weighted},
      [&](const Estimates<T>& piece, Block) { add_divergence(lane, loss, piece, tally); });
}

/// filter(a), in `arena`.
template <Scalar T>
Tile<T> filtered(const Lane& lane, const Tile<T>& a, PlacedFilter filter, Arena arena) {
  if (const auto* sparse = std::get_if<SparseTile<T>>(&a)) {
    return SparseTile<T>{filter_lines(lane, sparse->by_rows, filter, arena),
                         filter_lines(lane, sparse->by_cols, filter.across(), arena)};
  }
  const auto& dense = std::get<DenseTile<T>>(a);
  if (dense.shape().size() == 0) return a;
  if (dense.is_row_major()) return filter_rows(lane, dense, filter, arena);
  return filter_rows(lane, dense.transposed(), filter.across(), arena).transposed();
}

}  // namespace dnmf::detail::gpu
