// Products in two parts, as Product::beta and Product::newton have them, and the Newton step.
#pragma once

#include <dnmf/cuda/kernels/sparse.cuh>

namespace dnmf::detail::gpu {

/// What a column of a product takes from a row of y: its entry j, times its entry l if l ≥ 0.
struct Monomial {
  int j;
  int l = -1;

  /// That of a place in a lower triangle that is stored row by row.
  __device__ static Monomial in_triangle(Index place) {
    const auto j = static_cast<int>((std::sqrt(8.0 * place + 1) - 1) / 2);
    return {j, static_cast<int>(place - triangle(j))};
  }

  /// That of a column of a product with so many, whose second part begins at `second_part`.
  __device__ static Monomial of_column(int at, const Loss& loss, int second_part, Index columns) {
    if (at < second_part) return {at};
    if (at >= columns) return {0};
    return loss.product == Product::beta ? Monomial{at - second_part}
                                         : in_triangle(at - second_part);
  }

  template <Scalar T>
  __device__ T times(T coefficient, const T* row) const {
    return l < 0 ? coefficient * row[j] : coefficient * row[j] * row[l];
  }
};

/// Row i of `out` ← the lower triangle of y_iᵀ·y_i. With it a dense Newton product is a matrix
/// product.
template <Scalar T>
void outer_products(const Lane& lane, View<const T> y, View<T> out) {
  for_each(lane, out.shape(), [=] __device__(Index i, Index place) {
    out(i, place) = Monomial::in_triangle(place).times(T{1}, y.row(i));
  });
}

/// p += a product in two parts, over the stored entries of a. An entry costs one row of y from
/// memory, and a multiply-add for each column of p.
///
/// A warp walks a chunk of the entries, and leaves `carries` as SparseProduct does. Each thread
/// finds the coefficients of one of 32 entries, and then adds all 32 to its own columns of p. A
/// wider p is done in panels.
template <Scalar T>
struct SparseTwoParts {
  static constexpr int threads = 128;
  static constexpr int teams = threads / warp_size;
  static constexpr int columns_a_thread = 8;

  struct alignas(16) Entry {
    SparseIndex row;
    SparseIndex col;
    Coefficients<T> coefficients;
  };
  struct Shared {
    Entry entries[teams][warp_size];
    BlockSum sum;
  };

  Compressed<T> a;
  const T* weights;  ///< one for each entry, or null
  View<const T> x;
  View<const T> y;
  View<T> p;
  View<T> carries;
  Index chunk_size;
  Divergence<T> divergence;
  double* terms;

  __device__ void operator()(Shared& shared) const {
    double sum = 0;
    for (int first = 0; chunk() < carries.rows && first < p.cols;
         first += columns_a_thread * warp_size) {
      sum += walk(shared.entries[threadIdx.x / warp_size], first);
    }
    shared.sum.add_to(terms, sum);
  }

 private:
  using Sums = T[columns_a_thread];

  __device__ static Index chunk() { return Index{blockIdx.x} * teams + threadIdx.x / warp_size; }
  __device__ static int column(int first, int m) {
    return first + m * warp_size + threadIdx.x % warp_size;
  }
  __device__ int second_part() const { return static_cast<int>(padded(y.cols, sizeof(T))); }

  __device__ __forceinline__ double walk(Entry* entries, int first) const {
    Monomial monomials[columns_a_thread];
#pragma unroll
    for (int m = 0; m < columns_a_thread; ++m) {
      monomials[m] = Monomial::of_column(column(first, m), divergence.loss, second_part(), p.cols);
    }
    const Index begin = chunk() * chunk_size, end = std::min(begin + chunk_size, a.entries);
    SparseIndex row = a.line_of(begin);
    Sums sums = {};
    double terms_sum = 0;
    for (Index done = begin; done < end; done += warp_size) {
      const int count = static_cast<int>(std::min(Index{warp_size}, end - done));
      if (const int n = threadIdx.x % warp_size; n < count) {
        terms_sum += prepare(done + n, entries[n], terms && first == 0);
      }
      __syncwarp();
      for (int n = 0; n < count; ++n) {
        const Entry entry = entries[n];
        if (entry.row != row) flush(sums, row, first);
        row = entry.row;
#pragma unroll
        for (int m = 0; m < columns_a_thread; ++m) {
          if (first + m * warp_size >= p.cols) break;
          const auto [for_first, for_second] = entry.coefficients;
          sums[m] += monomials[m].times(column(first, m) < second_part() ? for_first : for_second,
                                        y.row(entry.col));
        }
      }
      __syncwarp();
    }
    flush(sums, row, first);
    return terms_sum;
  }

  /// Returns the entry's term of the loss, if that is wanted.
  __device__ T prepare(Index at, Entry& entry, bool wants_term) const {
    const SparseIndex row = a.line_of(at), col = a.indices[at];
    const T value = a.values[at], weight = weights ? weights[at] : 1;
    const T e = dot_of_rows<T, T>(x.row(row), y.row(col), x.cols);
    entry = {row, col, divergence.coefficients(value, e, weight)};
    return wants_term ? divergence.term(value, e, weight) : 0;
  }

  __device__ __forceinline__ void flush(Sums& sums, SparseIndex row, int first) const {
    const bool is_carry = a.offsets[row] < chunk() * chunk_size;
    T* const to = is_carry ? carries.row(chunk()) : p.row(row);
#pragma unroll
    for (int m = 0; m < columns_a_thread; ++m) {
      if (const int at = column(first, m); at < p.cols) to[at] = sums[m] + (is_carry ? 0 : to[at]);
      sums[m] = 0;
    }
  }
};

/// There must be at least one entry.
template <Scalar T>
void sparse_two_parts(const Lane& lane, Loss loss, Compressed<T> a, const T* weights,
                      View<const T> x, View<const T> y, View<T> p, double* terms) {
  using K = SparseTwoParts<T>;
  in_chunks<K>(lane, a, p, [&](View<T> carries, Index chunk_size) {
    return K{a, weights, x, y, p, carries, chunk_size, Divergence<T>{loss}, terms};
  });
}

/// Solves RowProblems. A team of threads takes a row; each member alone reads and writes the
/// columns that fall to it, so they need only add up their slopes.
template <Scalar T>
struct NewtonSweeps {
  static constexpr int threads = 128;
  static constexpr int team = 8;
  static constexpr int rows_a_block = threads / team;
  struct Shared {};

  RowProblems<View<T>, View<const T>> all;
  View<T> bounds;  ///< a row for each team

  __device__ void operator()(Shared& /*shared*/) const {
    const Index mine = Index{blockIdx.x} * rows_a_block + threadIdx.x / team;
    const Index first_of_warp = mine / (warp_size / team) * (warp_size / team);
    for (Index done = 0; done + first_of_warp < all.x.rows; done += bounds.rows) {
      solve(done + mine, bounds.row(mine));
    }
  }

 private:
  /// A team that has no row only takes part in the shuffles.
  __device__ void solve(Index i, T* least) const {
    const int k = static_cast<int>(all.x.cols), member = threadIdx.x % team;
    const int owned = i < all.x.rows ? k : 0;
    T* const x = all.x.row(i);
    const T* const t = all.p.row(i) + all.p.cols - triangle(k);
    double trace = 0;
    for (int l = member; l < owned; l += team) {
      least[l] = static_cast<T>(all.least * x[l]);
      trace += t[triangle(l) + l];
    }
    trace = sum_over_team(trace, team);
    for (int sweep = 0; sweep < all.sweeps; ++sweep) {
      for (int j = static_cast<int>(all.fixed); j < k; ++j) {
        double slope = 0;
        for (int l = member; l < owned; l += team) {
          slope += t[l < j ? triangle(j) + l : triangle(l) + j] * double{x[l]};
        }
        slope = sum_over_team(slope, team);
        if (j >= owned || j % team != member) continue;
        slope += all.penalty.l1 + all.penalty.l2 * x[j] - all.p(i, j);
        if (all.s.rows > 0) slope += all.s(0, j);
        if (const double curvature = t[triangle(j) + j] + all.penalty.l2; curvature > 0) {
          const double moved = x[j] - slope / curvature;
          x[j] = moved > least[j] ? static_cast<T>(moved) : least[j];
        } else if (slope > 0 || trace == 0) {
          x[j] = 0;
        }
      }
    }
  }
};

template <Scalar T>
void solve_row_problems(const Lane& lane, const RowProblems<View<T>, View<const T>>& problems) {
  using K = NewtonSweeps<T>;
  const Index k = problems.x.cols;
  const Index fitting = lane.scratch.bytes() / (K::rows_a_block * k * size_of<T>);
  const Index blocks =
      std::min({divide_up(problems.x.rows, K::rows_a_block), fitting, resident_blocks<K>(lane)});
  launch(lane, blocks, K{problems, {lane.scratch.as<T>(), blocks * K::rows_a_block, k}});
}

}  // namespace dnmf::detail::gpu
