// The one dense product, in tiles of registers. Every dense step of an iteration is a call of it.
#pragma once

#include <dnmf/core/compact_rows.hpp>
#include <dnmf/core/step.hpp>
#include <dnmf/cpu/kernels/simd.hpp>

namespace dnmf::detail {

/// Memory to pull into cache while a product computes, a few bytes at each of its steps.
struct ReadAhead {
  std::uintptr_t next = 0;
  Index bytes_a_step = 0;

  /// A step is about a dozen vector multiply-adds.
  template <int MultiplyAdds>
  DNMF_KERNEL void step() {
    if constexpr (MultiplyAdds > 18) step<MultiplyAdds - 12>();
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may run past the end, as no pointer may
    __builtin_prefetch(reinterpret_cast<const void*>(next += bytes_a_step), 0, 2);
  }
};

/// c += a·b, c = a·b, or c = numerators ⊘ max(a·b, floor).
///
/// `a` has any strides and is read an entry at a time. The rows of b, c and the numerators are
/// contiguous and padded. All should be in cache: the callers do the blocking.
template <Scalar T>
struct Multiply {
  enum class Store { add, assign, divide };

  DenseView<T> c;
  DenseView<const T> a;
  DenseView<const T> b;
  Store store = Store::add;
  ReadAhead* ahead = nullptr;
  DenseView<const T> numerators{};
  T floor = 0;

  template <int Bytes>
  DNMF_KERNEL void run() const {
    using V = Simd<T, Bytes>;
    constexpr bool has_32_registers = Bytes == 64;
    const Index width = compact(c.cols, sizeof(T));
    if constexpr (Bytes > 16 && sizeof(T) == 4) {
      if (width == 4) return void(panel<Simd<T, 16>, 8, 1>(0));
    }
    Index column = 0;
    for (Index left = width / V::size; left > 0; left = (width - column) / V::size) {
      if (left == 1) {
        column += panel<V, 8, 1>(column);
      } else if (left == 2 || (!has_32_registers && (left == 4 || (left > 4 && c.rows > 48)))) {
        column += panel<V, 6, 2>(column);
      } else if (has_32_registers && (left == 4 || left == 8)) {
        column += panel<V, 6, has_32_registers ? 4 : 2>(column);
      } else {
        column += panel<V, has_32_registers ? 8 : 4, 3>(column);
      }
    }
    if constexpr (Bytes > 32) {
      if (column < width) panel<Simd<T, 32>, 8, 1>(column);
    }
  }

 private:
  /// Rows from `row` on, in tiles of `Rows` and then of ever fewer.
  template <Vector V, int Rows, int Vectors>
  DNMF_KERNEL Index panel(Index column, Index row = 0) const {
    for (; row + Rows <= c.rows; row += Rows) tile<V, Rows, Vectors>(row, column);
    if constexpr (Rows > 1)
      panel<V, (Rows > 4 ? 4 : Vectors == 3 ? Rows / 2 : 1), Vectors>(column, row);
    return Vectors * V::size;
  }

  template <Vector V, int Rows, int Vectors>
  DNMF_KERNEL void tile(Index row, Index column) const {
    V sums[Rows * Vectors];
    DNMF_UNROLL for (int s = 0; s < Rows * Vectors; ++s) sums[s] = V{};
    const T* from_a = a.row(row);
    const T* from_b = b.data + column;
    const Index a_down = a.row_stride, a_along = a.col_stride, b_down = b.row_stride;
    ReadAhead fetch = ahead ? *ahead : ReadAhead{reinterpret_cast<std::uintptr_t>(from_b)};

    for (Index left = a.cols; left > 0; --left, from_a += a_along, from_b += b_down) {
      fetch.step<Rows * Vectors>();
      V line[Vectors];
      DNMF_UNROLL for (int v = 0; v < Vectors; ++v) line[v] = V::load_once(from_b + v * V::size);
      DNMF_UNROLL for (int r = 0; r < Rows; ++r) {
        const V entry = V::all(from_a[r * a_down]);
        DNMF_UNROLL for (int v = 0; v < Vectors; ++v) {
          sums[r * Vectors + v].add_product(entry, line[v]);
        }
      }
    }
    if (ahead) *ahead = fetch;
    if (store == Store::divide) {
      finish<V, Rows, Vectors, true>(sums, c.row(row) + column, numerators.row(row) + column,
                                     numerators.row_stride);
    } else {
      finish<V, Rows, Vectors, false>(sums, c.row(row) + column,
                                      store == Store::add ? c.row(row) + column : zeros,
                                      store == Store::add ? c.row_stride : 0);
    }
  }

  /// out ← in + sums, or in ⊘ sums.
  template <Vector V, int Rows, int Vectors, bool Divides>
  DNMF_KERNEL void finish(const V* sums, T* out, const T* in, Index in_down) const {
    const Index down = c.row_stride;
    const V least = V::all(floor);
    DNMF_UNROLL for (int r = 0; r < Rows; ++r, out += down, in += in_down) {
      DNMF_UNROLL for (int v = 0; v < Vectors; ++v) {
        const V given = V::load(in + v * V::size), sum = sums[r * Vectors + v];
        (Divides ? given / sum.at_least(least) : given + sum).store(out + v * V::size);
      }
    }
  }

  alignas(64) static constexpr T zeros[256 / sizeof(T)]{};
};

}  // namespace dnmf::detail
