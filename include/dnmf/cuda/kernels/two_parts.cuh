// A dense tile's product in two parts, with the estimates and coefficients formed on the chip.
#pragma once

#include <dnmf/cuda/kernels/newton.cuh>
#include <dnmf/cuda/kernels/ratio.cuh>

namespace dnmf::detail::gpu {

/// out += a product in two parts, for a rank of at most 32. It stores nothing for an entry, and
/// reads a once for each 192 columns of the product: once up to a Newton step's rank 17, and twice
/// up to rank 25.
///
/// A block takes a strip of rows, and goes along it a slab of columns at a time. It first puts the
/// slab's coefficients, and what each of its rows of y gives to each column of the product, in
/// shared memory. Their matrix product is then added up in registers: a warp has eight rows, and
/// its threads take the columns in turn. Columns are cut into splits as for RatioProduct.
template <Scalar T>
struct DenseTwoParts {
  static constexpr int threads = 256;
  static constexpr int warps = threads / warp_size;
  static constexpr int most_rank = warp_size;  ///< so that only a thread's first column may be b's
  static constexpr int rows_a_warp = 8;
  static constexpr int rows_a_block = warps * rows_a_warp;
  static constexpr int columns_a_thread = 6;
  static constexpr int panel = columns_a_thread * warp_size;
  static constexpr int depth = 128 / sizeof(T);  ///< the columns of a slab: a cache line of a row
  static constexpr int size = Packet<T>::size;

  /// Each row has one packet to spare, which puts neighbouring rows on different banks.
  struct alignas(16) Shared {
    T x[rows_a_block][most_rank + size];
    T y[depth][most_rank + size];
    T coefficients[2][depth][rows_a_block + size];
    T monomials[depth][panel];
    BlockSum sum;
  };

  DenseTile<T> a;
  DenseTile<T> weights;  ///< with no data where each is 1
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
      for (int first = 0; first < out.cols; first += panel) {
        sum += multiply_strip(shared, item % strips * rows_a_block, item / strips, first);
      }
    }
    shared.sum.add_to(terms, sum);
  }

 private:
  using Sums = T[columns_a_thread][rows_a_warp];

  __device__ static int member() { return threadIdx.x % warp_size; }
  __device__ static int warp() { return threadIdx.x / warp_size; }
  __device__ int second_part() const { return static_cast<int>(padded(y.cols, sizeof(T))); }

  /// The panel of the product that begins at column `first`. Only the first gives terms.
  __device__ __forceinline__ double multiply_strip(Shared& shared, Index top, Index split,
                                                   int first) const {
    Monomial monomials[columns_a_thread];
#pragma unroll
    for (int m = 0; m < columns_a_thread; ++m) {
      monomials[m] = Monomial::of_column(first + m * warp_size + member(), divergence.loss,
                                         second_part(), out.cols);
    }
    const int rows = static_cast<int>(std::min(Index{rows_a_block}, a.rows - top));
    load_rows(shared.x, x, top, rows);
    Sums sums = {};
    double sum = 0;
    const Index end = std::min((split + 1) * split_cols, a.cols);
    for (Index left = split * split_cols; left < end; left += depth) {
      const int cols = static_cast<int>(std::min(Index{depth}, end - left));
      load_rows(shared.y, y, left, cols);
      __syncthreads();
      sum += form_coefficients(shared, {{top, top + rows}, {left, left + cols}}, first == 0);
      form_monomials(shared, monomials, cols, first);
      __syncthreads();
      if (warp() * rows_a_warp < rows) add_slab(shared, cols, first, sums);
    }
    store(sums, split * a.rows + top, rows, first);
    return sum;
  }

  __device__ void load_rows(T (*to)[most_rank + size], View<const T> factor, Index top,
                            int rows) const {
    if (member() >= second_part()) return;
    for (int i = warp(); i < rows; i += warps) to[i][member()] = factor.row(top + i)[member()];
  }

  /// Neighbouring threads read neighbouring entries, whichever way a's lines run.
  __device__ __forceinline__ T form_coefficients(Shared& shared, Block slab, bool has_terms) const {
    T sum = 0;
#pragma unroll 2
    for (int n = threadIdx.x; n < rows_a_block * depth; n += threads) {
      const int i = a.col_stride == 1 ? n / depth : n % rows_a_block;
      const int j = a.col_stride == 1 ? n % depth : n / rows_a_block;
      if (i >= slab.rows.size() || j >= slab.cols.size()) continue;
      const Index row = slab.rows.begin + i, col = slab.cols.begin + j;
      const T value = a(row, col), weight = weights.data ? weights(row, col) : 1;
      const T e = dot_of_rows<T, T>(shared.x[i], shared.y[j], x.cols);
      const auto [for_first, for_second] = divergence.coefficients(value, e, weight);
      shared.coefficients[0][j][i] = for_first;
      shared.coefficients[1][j][i] = for_second;
      if (terms && has_terms) sum += divergence.term(value, e, weight);
    }
    return sum;
  }

  __device__ __forceinline__ void form_monomials(Shared& shared, const Monomial* monomials,
                                                 int cols, int first) const {
    for (int j = warp(); j < cols; j += warps) {
#pragma unroll
      for (int m = 0; m < columns_a_thread; ++m) {
        if (first + m * warp_size >= out.cols) break;
        shared.monomials[j][m * warp_size + member()] = monomials[m].times(T{1}, shared.y[j]);
      }
    }
  }

  /// Rows beyond the strip's get any values, and are never stored.
  __device__ __forceinline__ void add_slab(const Shared& shared, int cols, int first,
                                           Sums& sums) const {
    const int first_part = first + member() < second_part() ? 0 : 1;
    for (int j = 0; j < cols; ++j) {
      Packet<T> held[rows_a_warp / size];
#pragma unroll
      for (int m = 0; m < columns_a_thread; ++m) {
        if (first + m * warp_size >= out.cols) break;
        const T* const from = shared.coefficients[m == 0 ? first_part : 1][j];
#pragma unroll
        for (int r = 0; m < 2 && r < rows_a_warp; r += size) {
          held[r / size] = Packet<T>::load(from + warp() * rows_a_warp + r);
        }
        const T monomial = shared.monomials[j][m * warp_size + member()];
#pragma unroll
        for (int r = 0; r < rows_a_warp; ++r) sums[m][r] += held[r / size].at[r % size] * monomial;
      }
    }
  }

  __device__ __forceinline__ void store(const Sums& sums, Index top, int rows, int first) const {
#pragma unroll
    for (int m = 0; m < columns_a_thread; ++m) {
#pragma unroll
      for (int r = 0; r < rows_a_warp; ++r) {
        const int i = warp() * rows_a_warp + r, column = first + m * warp_size + member();
        if (i >= rows || column >= out.cols) continue;
        T& to = out.row(top + i)[column];
        to = (splits == 1 ? to : 0) + sums[m][r];
      }
    }
  }
};

/// p += that product.
template <Scalar T>
void dense_two_parts(const Lane& lane, Loss loss, DenseTile<T> a, DenseTile<T> weights,
                     View<const T> x, View<const T> y, View<T> p, double* terms) {
  using K = DenseTwoParts<T>;
  in_splits<K>(lane, a.shape(), p, [&](View<T> out, Index splits, Index split_cols) {
    return K{a, weights, x, y, out, splits, split_cols, Divergence<T>{loss}, terms};
  });
}

}  // namespace dnmf::detail::gpu
