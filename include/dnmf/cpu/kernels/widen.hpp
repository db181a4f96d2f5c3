// Turns narrow integers into scalars, in cache, just before the products use them. A fit has
// refused negative entries by then, so the kernel takes all integers for unsigned.
#pragma once

#include <dnmf/core/narrow.hpp>
#include <dnmf/cpu/kernels/simd.hpp>

namespace dnmf::detail {

template <Vector V, std::unsigned_integral Integer>
DNMF_KERNEL V load_widened(const Integer* from) {
  typename Simd<float, V::size * sizeof(float)>::Bits words{};
#ifdef DNMF_GUIDES_GCC  // which would take several shuffles, or one element at a time
  if constexpr (sizeof(V) > 16) {
    const auto& all = *reinterpret_cast<const Integer(*)[V::size]>(from);
    if constexpr (sizeof(Integer) == 1) asm("vpmovzxbd %1, %0" : "=v"(words) : "m"(all));
    if constexpr (sizeof(Integer) == 2) asm("vpmovzxwd %1, %0" : "=v"(words) : "m"(all));
    return {__builtin_convertvector(words, typename V::Native)};
  }
#endif
  DNMF_UNROLL for (int s = 0; s < V::size; ++s) words[s] = from[s];
  return {__builtin_convertvector(words, typename V::Native)};
}

/// to ← from. It reads one or two bytes for each entry, and writes a scalar.
template <Scalar T>
struct Widen {
  DenseView<T> to;
  NarrowValues from;
  Index stride = 0;  ///< from one of its rows, which are contiguous, to the next

  template <int Bytes>
  DNMF_KERNEL void run() const {
    using V = Simd<T, Bytes>;
    const Widen local = *this;  // so that stores can't be taken to change the views
    from.type.bytes == 1 ? local.rows<V, std::uint8_t>() : local.rows<V, std::uint16_t>();
  }

 private:
  /// Memory is asked for at least this many bytes of the tile before it is needed, in whole rows.
  static constexpr Index bytes_ahead = 4_KiB;

  template <Vector V, std::unsigned_integral Integer>
  DNMF_KERNEL void rows() const {
    constexpr Index cache_line = 64 / sizeof(Integer);
    const Index row_bytes = std::max(to.cols, cache_line) * size_of<Integer>;
    const Index ahead = divide_up(bytes_ahead, row_bytes) * stride * size_of<Integer>;
    for (Index i = 0; i < to.rows; ++i) {
      const auto* const in = from.as<Integer>() + i * stride;
      T* const out = to.row(i);
      Index j = 0;
      for (; j + cache_line <= to.cols; j += cache_line) {
        prefetch(in + j, ahead);
        DNMF_UNROLL for (Index v = 0; v < cache_line; v += V::size) {
          load_widened<V>(in + j + v).store(out + j + v);
        }
      }
      prefetch(in + j, ahead);
      for (; j + V::size <= to.cols; j += V::size) load_widened<V>(in + j).store(out + j);
      for (; j < to.cols; ++j) out[j] = in[j];
    }
  }
};

}  // namespace dnmf::detail
