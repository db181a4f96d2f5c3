// Products with compressed rows. Each reads 8 bytes and one padded row of a factor for a non-zero.
#pragma once

#include <dnmf/core/compact_rows.hpp>
#include <dnmf/core/step.hpp>
#include <dnmf/cpu/kernels/simd.hpp>

namespace dnmf::detail {

/// A factor's row is asked for this many entries before it is needed.
inline constexpr Index entries_ahead = 24;

/// Some rows of a sparse batch, or parts of them: row i has entries begins[i], ..., ends[i] − 1.
template <Scalar T>
struct SparseRows {
  Index rows = 0;
  const Index* begins = nullptr;
  const Index* ends = nullptr;
  const SparseIndex* indices = nullptr;
  const T* values = nullptr;  ///< entry e has values[e − first_value]
  Index first_value = 0;
  Index last_entry = 0;  ///< of the batch: how far `indices` may be read ahead

  /// For the entries of row i, the indices of those a little later, whose factor rows to ask for.
  DNMF_KERNEL const SparseIndex* later_indices(Index i) const {
    return indices + std::clamp<Index>(last_entry - ends[i], 0, entries_ahead);
  }
};

template <int Bytes>
DNMF_KERNEL void prefetch_row(const void* row) {
  DNMF_UNROLL for (int byte = 0; byte < Bytes; byte += 64) prefetch(row, byte);
}

/// Gathers x += a·y, or scatters y += aᵀ·x, holding the row of x in registers.
template <Scalar T, bool Scatter>
struct SparseProduct {
  SparseRows<T> a;
  DenseView<std::conditional_t<Scatter, const T, T>> x;
  DenseView<std::conditional_t<Scatter, T, const T>> y;

  template <int Bytes>
  DNMF_KERNEL void run() const {
    const SparseProduct local = *this;  // so that stores can't be taken to change the views
    const Index width = compact(x.cols, sizeof(T));
    if constexpr (Bytes > 16 && sizeof(T) == 4) {
      if (width == 4) return void(local.panel<Simd<T, 16>, 1>(0));
    }
    if constexpr (Bytes > 32) {
      // Each panel reads the entries again, so one of narrow vectors beats two of wide ones.
      using Narrow = Simd<T, 32>;
      if (width == 3 * Narrow::size) return void(local.panel<Narrow, 3>(0));
      if (width == 5 * Narrow::size) return void(local.panel<Narrow, 5>(0));
    }
    using V = Simd<T, Bytes>;
    Index column = 0;
    while (width - column >= 8 * V::size) column += local.panel<V, 8>(column);
    if (width - column == 5 * V::size) column += local.panel<V, 5>(column);
    if (width - column >= 4 * V::size) column += local.panel<V, 4>(column);
    if (width - column >= 3 * V::size) column += local.panel<V, 3>(column);
    if (width - column >= 2 * V::size) column += local.panel<V, 2>(column);
    if (width - column >= V::size) column += local.panel<V, 1>(column);
    if constexpr (Bytes > 32) {
      if (column < width) local.panel<Simd<T, 32>, 1>(column);
    }
  }

 private:
  /// A gather adds this many entries in registers at most, which keeps float's rounding small.
  static constexpr Index longest_sum = 4096;

  template <Vector V, int Vectors>
  DNMF_KERNEL Index panel(Index column) const {
    for (Index i = 0; i < a.rows; ++i) {
      for (Index e = a.begins[i], end = a.ends[i]; e < end; e += longest_sum) {
        stretch<V, Vectors>(i, {e, std::min(e + longest_sum, end)}, column);
      }
    }
    return Vectors * V::size;
  }

  template <Vector V, int Vectors>
  DNMF_KERNEL void stretch(Index i, Range entries, Index column) const {
    // A short row is gathered into two sums, or each multiply-add would wait for the one before.
    constexpr int sums = !Scatter && Vectors <= 2 ? 2 : 1;
    auto* const x_row = x.row(i) + column;
    V held[sums * Vectors];
    DNMF_UNROLL for (int v = 0; v < sums * Vectors; ++v) {
      held[v] = Scatter ? V::load(x_row + v * V::size) : V{};
    }
    const SparseIndex* const later = a.later_indices(i);
    Index e = entries.begin;
    for (; e + sums <= entries.end; e += sums) {
      DNMF_UNROLL for (int s = 0; s < sums; ++s)
          meet<V, Vectors>(held + s * Vectors, e + s, later, column);
    }
    if constexpr (sums > 1) {
      if (e < entries.end) meet<V, Vectors>(held, e, later, column);
      DNMF_UNROLL for (int v = 0; v < Vectors; ++v) held[v] = held[v] + held[Vectors + v];
    }
    if constexpr (!Scatter) {
      DNMF_UNROLL for (int v = 0; v < Vectors; ++v) {
        (V::load(x_row + v * V::size) + held[v]).store(x_row + v * V::size);
      }
    }
  }

  template <Vector V, int Vectors>
  DNMF_KERNEL void meet(V* held, Index e, const SparseIndex* later, Index column) const {
    prefetch_row<Vectors * sizeof(V)>(y.row(later[e]) + column);
    const V value = V::all(a.values[e - a.first_value]);
    auto* const y_row = y.row(a.indices[e]) + column;
    DNMF_UNROLL for (int v = 0; v < Vectors; ++v) {
      V far = V::load(y_row + v * V::size);
      if constexpr (Scatter) {
        far.add_product(value, held[v]);
        far.store(y_row + v * V::size);
      } else {
        held[v].add_product(value, far);
      }
    }
  }
};

/// estimates[e − first_value] ← (x·yᵀ)_ij for each entry e = (i, j), summed as `Sum`. It may write
/// up to a vector past each row's estimates.
template <Scalar T, Scalar Sum = T>
struct SampleEstimates {
  SparseRows<T> a;
  DenseView<const T> x;
  DenseView<const T> y;
  Sum* estimates = nullptr;

  template <int Bytes>
  DNMF_KERNEL void run() const {
    using V = Simd<Sum, std::min(Bytes, 32)>;  // padded rows are whole vectors of this width
    const SampleEstimates local = *this;
    if constexpr (V::size > 4) {
      if (is_short_row(x.cols, sizeof(T))) return local.sample<Simd<Sum, 16>, 1>(1);
    }
    const Index vectors = compact(x.cols, sizeof(T)) / V::size;
    if (vectors == 1) return local.sample<V, 1>(1);
    if (vectors == 2) return local.sample<V, 2>(2);
    if (vectors == 4) return local.sample<V, 4>(4);
    local.sample<V, 0>(vectors);
  }

 private:
  template <Vector V>
  DNMF_KERNEL static V load(const T* from) {
    return {
        __builtin_convertvector(Simd<T, V::size * sizeof(T)>::load(from).v, typename V::Native)};
  }

  /// A vector of entries at a time. `Known` is `vectors` for the few that get an unrolled loop.
  template <Vector V, int Known>
  DNMF_KERNEL void sample(Index vectors) const {
    for (Index i = 0; i < a.rows; ++i) {
      const T* const x_row = x.row(i);
      for (Index e = a.begins[i], end = a.ends[i]; e < end; e += V::size) {
        SparseIndex last_few[V::size]{};
        const SparseIndex* columns = a.indices + e;
        const SparseIndex* later = columns + entries_ahead;
        if (e + entries_ahead + V::size > a.last_entry) {
          std::copy_n(columns, std::min(V::size, end - e), last_few);
          columns = later = last_few;
        }
        prefetch(a.values + (e - a.first_value), 512);  // for the kernel that follows
        V sums[V::size];
        DNMF_UNROLL for (int s = 0; s < V::size; ++s) {
          prefetch_row<(Known > 0 ? Known : 8) * V::size * sizeof(T)>(y.row(later[s]));
          sums[s] = load<V>(x_row) * load<V>(y.row(columns[s]));
        }
        for (Index v = V::size; v < (Known > 0 ? Known : vectors) * V::size; v += V::size) {
          const V x_part = load<V>(x_row + v);
          DNMF_UNROLL for (int s = 0; s < V::size; ++s) sums[s].add_product(
              x_part, load<V>(y.row(columns[s]) + v));
        }
        V::sum_each(sums).store(estimates + (e - a.first_value));
      }
    }
  }
};

}  // namespace dnmf::detail
