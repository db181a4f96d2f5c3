// The Kullback-Leibler product of a dense tile, with the ratio formed in registers.
#pragma once

#include <dnmf/cuda/kernels/entrywise.cuh>

namespace dnmf::detail::gpu {

/// out += (a ⊘ x·yᵀ)·y for a rank of at most Width, reading a once: 4·Width flops for each entry.
///
/// A thread keeps its rows of x and of the product in registers. The block brings a slab, a few
/// columns of a and rows of y, into shared memory at a time, so that a is read along its lines
/// whichever way they run, and each row of y is one broadcast. While it computes with one slab, the
/// next is on its way to registers. The columns are cut into splits where the rows alone would not
/// fill the GPU; each split then has an `out` of its own.
template <Scalar T, Plain Stored, int Width>
struct RatioProduct {
  static constexpr int threads = 128;
  static constexpr int rows_a_thread = Width * sizeof(T) <= 128 ? 2 : 1;
  static constexpr int rows_a_block = threads * rows_a_thread;
  /// The columns of a slab: a cache line of each row, or half of one where registers are short.
  static constexpr int depth = (Width * sizeof(T) < 128 ? 128 : 64) / sizeof(T);
  static constexpr int packets = Width / Packet<T>::size;

  struct Shared {
    Packet<T> y[depth * packets];
    T a[depth][rows_a_block + 128 / sizeof(T) / depth];  // The padding avoids bank conflicts.
    BlockSum sum;
  };

  DenseTile<T> a;
  View<const T> x;
  View<const T> y;
  View<T> out;
  Index splits;
  Index split_cols;
  Divergence<T> divergence;
  double* terms;

  __device__ void operator()(Shared& shared) const {
    const Index strips = divide_up(a.rows, rows_a_block);
    double sum = 0;
    for (Index item = blockIdx.x; item < strips * splits; item += gridDim.x) {
      sum += multiply_strip(shared, item % strips * rows_a_block, item / strips);
    }
    shared.sum.add_to(terms, sum);
  }

 private:
  using Rows = T[rows_a_thread][Width];
  static constexpr int packets_a_thread = divide_up(depth * packets, threads);

  /// What one thread loads of a slab. An entry is converted only when it is stored, since that
  /// has to wait for the load.
  struct Loads {
    Stored a[rows_a_thread][depth];
    Packet<T> y[packets_a_thread];
  };

  /// Load n of a thread's run r is at row i + r·threads + n·down and column j + n·across.
  struct Walk {
    int i, j, down, across;
  };

  /// Neighbouring threads load neighbouring entries, whichever way a's lines run.
  __device__ __forceinline__ Walk walk() const {
    const int thread = threadIdx.x;
    if (a.col_stride == 1) return {thread / depth, thread % depth, threads / depth, 0};
    return {thread, 0, 0, 1};
  }

  __device__ __forceinline__ double multiply_strip(Shared& shared, Index top, Index split) const {
    Rows mine, product;
    for_each_held(top, [&](int r, int l, Index i) {
      mine[r][l] = i < a.rows && l < x.cols ? x.row(i)[l] : 0;
      product[r][l] = 0;
    });
    double sum = 0;
    const Index begin = split * split_cols, end = std::min(begin + split_cols, a.cols);
    const auto cols_at = [&](Index left) { return int(std::min(Index{depth}, end - left)); };
    Loads next;
    load(next, top, begin, cols_at(begin));
    for (Index left = begin; left < end; left += depth) {
      store(next, shared);
      __syncthreads();
      if (left + depth < end) load(next, top, left + depth, cols_at(left + depth));
      if (top + threadIdx.x < a.rows) sum += add_columns(shared, cols_at(left), mine, product);
      __syncthreads();
    }
    for_each_held(top, [&](int r, int l, Index i) {
      if (i >= a.rows || l >= x.cols) return;
      T& to = out.row(split * a.rows + i)[l];
      to = (splits == 1 ? to : 0) + product[r][l];
    });
    return sum;
  }

  /// visit(r, l, i) for column l of this thread's r-th row, which is row i of a.
  template <std::invocable<int, int, Index> Visit>
  __device__ __forceinline__ static void for_each_held(Index top, const Visit& visit) {
#pragma unroll
    for (int r = 0; r < rows_a_thread; ++r) {
#pragma unroll
      for (int l = 0; l < Width; ++l) visit(r, l, top + r * threads + threadIdx.x);
    }
  }

  /// What lies outside a is loaded as 0.
  __device__ __forceinline__ void load(Loads& to, Index top, Index left, int cols) const {
    const auto [i, j, down, across] = walk();
    const int rows = static_cast<int>(std::min(Index{rows_a_block}, a.rows - top));
    const Index step = down * a.row_stride + across * a.col_stride;
#pragma unroll
    for (int r = 0; r < rows_a_thread; ++r) {
      const int below = rows - i - r * threads;
      const int in_rows = (below + threads / depth - 1) / (threads / depth);
      const int live = below <= 0 || j >= cols ? 0 : across == 1 ? cols : in_rows;
      const Stored* from = static_cast<const Stored*>(a.data) +
                           (top + i + r * threads) * a.row_stride + (left + j) * a.col_stride;
#pragma unroll
      for (int n = 0; n < depth; ++n, from += step) to.a[r][n] = n < live ? *from : Stored{};
    }
#pragma unroll
    for (int n = 0; n < packets_a_thread; ++n) {
      const int at = n * threads + threadIdx.x, row = at / packets;
      const int l = at % packets * Packet<T>::size;
      to.y[n] = row < cols && l < y.cols ? Packet<T>::load(y.row(left + row) + l) : Packet<T>{};
    }
  }

  __device__ __forceinline__ void store(const Loads& from, Shared& shared) const {
    const auto [i, j, down, across] = walk();
#pragma unroll
    for (int r = 0; r < rows_a_thread; ++r) {
#pragma unroll
      for (int n = 0; n < depth; ++n) {
        shared.a[j + n * across][i + r * threads + n * down] = from.a[r][n];
      }
    }
#pragma unroll
    for (int n = 0; n < packets_a_thread; ++n) {
      if (const int at = n * threads + threadIdx.x; at < depth * packets) shared.y[at] = from.y[n];
    }
  }

  __device__ __forceinline__ T add_columns(const Shared& shared, int cols, const Rows& mine,
                                           Rows& product) const {
    constexpr int size = Packet<T>::size;
    T sum = 0;
#pragma unroll 2
    for (int j = 0; j < cols; ++j) {
      Packet<T> row[packets];
#pragma unroll
      for (int v = 0; v < packets; ++v) row[v] = shared.y[j * packets + v];
#pragma unroll
      for (int r = 0; r < rows_a_thread; ++r) {
        T halves[2] = {};  // Two chains of dependent additions run side by side.
#pragma unroll
        for (int l = 0; l < Width; ++l) halves[l % 2] += mine[r][l] * row[l / size].at[l % size];
        const T entry = shared.a[j][r * threads + threadIdx.x];
        const T ratio = divergence.ratio(entry, halves[0] + halves[1]);
#pragma unroll
        for (int l = 0; l < Width; ++l) product[r][l] += ratio * row[l / size].at[l % size];
        if (terms) sum += divergence.log_term(entry, ratio);
      }
    }
    return sum;
  }
};

/// The columns in a split, a multiple of `unit`, with which `blocks` blocks finish soonest. They
/// take the items in waves, and an item costs its columns and about 64 more to begin and end.
inline Index best_split(Index strips, Index cols, Index unit, Index blocks, Index most_splits) {
  Index best = round_up(cols, unit);
  const auto cost = [&](Index width) {
    return divide_up(strips * divide_up(cols, width), blocks) * (width + 64);
  };
  for (Index waves = 1; waves <= 8; ++waves) {
    const Index splits = std::max<Index>(std::min(waves * blocks / strips, most_splits), 1);
    const Index width = round_up(divide_up(cols, splits), unit);
    if (cost(width) < cost(best)) best = width;
  }
  return best;
}

/// Cuts a tile's columns into splits, launches the kernel that make(out, splits, split_cols)
/// returns, and adds the splits' products to p.
template <Kernel K, Scalar T>
void in_splits(const Lane& lane, Shape a, View<T> p,
               std::type_identity_t<FunctionRef<K(View<T>, Index, Index)>> make) {
  const Index strips = divide_up(a.rows, K::rows_a_block), blocks = resident_blocks<K>(lane);
  const Index fitting = lane.scratch.bytes() / (values_in(p) * size_of<T>);
  const Index split_cols = best_split(strips, a.cols, 2 * K::depth, blocks, fitting);
  const Index splits = divide_up(a.cols, split_cols);
  const View<T> out = splits == 1 ? p : View<T>{lane.scratch.as<T>(), p.rows, p.cols, p.row_stride};
  launch(lane, std::min(blocks, strips * splits), make(out, splits, split_cols));
  if (splits > 1) add_parts<T>(lane, p, out.data, splits);
}

/// p += (a ⊘ x·yᵀ)·y, where a holds Stored and a row of x has at most
/// DeviceSizes::fused_row_bytes.
template <Scalar T, Plain Stored, int Width = 8>
void fused_ratio_product(const Lane& lane, Loss loss, DenseTile<T> a, View<const T> x,
                         View<const T> y, View<T> p, double* terms) {
  if constexpr (Width * size_of<T> < DeviceSizes::fused_row_bytes) {
    if (x.cols > Width) {
      return fused_ratio_product<T, Stored, 2 * Width>(lane, loss, a, x, y, p, terms);
    }
  }
  using K = RatioProduct<T, Stored, Width>;
  in_splits<K>(lane, a.shape(), p, [&](View<T> out, Index splits, Index split_cols) {
    return K{a, x, y, out, splits, split_cols, Divergence<T>{loss}, terms};
  });
}

}  // namespace dnmf::detail::gpu
