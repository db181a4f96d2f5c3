// The updates of a factor's rows, and sums of padded rows.
#pragma once

#include <dnmf/core/compact_rows.hpp>
#include <dnmf/core/step.hpp>
#include <dnmf/cpu/kernels/simd.hpp>

namespace dnmf::detail {

/// x ← x ⊘ (d + l1 + l2·x) ∘ p from column `fixed` on. Dividing first keeps it in range.
template <Scalar T>
struct Scale {
  DenseView<T> x;
  DenseView<const T> p;
  DenseView<const T> d;  ///< a row stride of 0 serves all rows with one
  Penalty penalty;
  Index fixed = 0;

  template <int Bytes>
  DNMF_KERNEL void run() const {
    if constexpr (Bytes > 16) {
      if (is_short_row(x.cols, sizeof(T))) return run<16>();
    }
    using V = Simd<T, std::min(Bytes, 32)>;
    const Scale local = *this;
    const V l1 = V::all(penalty.l1), l2 = V::all(penalty.l2);
    const V least = V::all(std::numeric_limits<T>::min());
    for (Index j = 0; j < x.cols; j += V::size) {
      const V last_fixed = V::all(fixed - 1 - j);
      for (Index i = 0; i < local.x.rows; ++i) {
        const V old = V::load(local.x.row(i) + j);
        const V below = V::load(local.d.row(i) + j) + l1 + l2 * old;
        const V scaled = (old / below * V::load(local.p.row(i) + j)).where_above(below, least, V{});
        scaled.where_above(V::lane_numbers(), last_fixed, old).store(local.x.row(i) + j);
      }
    }
  }
};

/// Coordinate descent on 48 rows at most, which lie across the vectors: x and p are transposed.
/// The slopes of four coordinates are formed at once, and corrected as each one moves.
template <Scalar T>
struct CoordinateSweeps {
  static constexpr Index most_rows = 48;

  DenseView<T> xt;
  DenseView<const T> pt;
  DenseView<const T> s;  ///< symmetric, with padded rows
  Penalty penalty;
  Index fixed = 0;
  int sweeps = 1;

  template <int Bytes>
  DNMF_KERNEL void run() const {
    using V = Simd<T, Bytes>;
    const CoordinateSweeps local = *this;
    for (int sweep = 0; sweep < sweeps; ++sweep) {
      for (Index j = fixed / 4 * 4; j < xt.rows; j += 4) {
        for (Index i = 0; i < xt.cols; i += 3 * V::size) local.descend<V>(j, i);
      }
    }
  }

 private:
  template <Vector V>
  DNMF_KERNEL void descend(Index first, Index i) const {
    V slopes[4][3];
    DNMF_UNROLL for (int n = 0; n < 12; ++n) slopes[n / 3][n % 3] = V::all(penalty.l1);
    for (Index l = 0; l < xt.rows; ++l) {
      V x[3];
      DNMF_UNROLL for (int v = 0; v < 3; ++v) x[v] = V::load_once(xt.row(l) + i + v * V::size);
      add_to<V>(slopes, 0, s.row(l) + first, x);
    }
    DNMF_UNROLL for (int c = 0; c < 4; ++c) {
      const Index j = first + c;
      if (j < fixed || j >= xt.rows) continue;
      const T curvature = s.row(j)[j] + static_cast<T>(penalty.l2);
      if (curvature < std::numeric_limits<T>::min()) continue;  // a dead component
      const V step = V::all(1 / curvature);
      V moves[3];
      DNMF_UNROLL for (int v = 0; v < 3; ++v) {
        const Index at = i + v * V::size;
        const V old = V::load(xt.row(j) + at);
        const V slope = slopes[c][v] + (V::all(penalty.l2) * old - V::load(pt.row(j) + at));
        const V moved = (old - slope * step).at_least(V{});
        moved.store(xt.row(j) + at);
        moves[v] = moved - old;
      }
      add_to<V>(slopes, c + 1, s.row(j) + first, moves);
    }
  }

  /// slopes[c] += weights[c]·x, from c = `from` on.
  template <Vector V>
  DNMF_KERNEL static void add_to(V (&slopes)[4][3], int from, const T* weights, const V (&x)[3]) {
    DNMF_UNROLL for (int c = from; c < 4; ++c) {
      const V weight = V::all(weights[c]);
      DNMF_UNROLL for (int v = 0; v < 3; ++v) slopes[c][v].add_product(weight, x[v]);
    }
  }
};

/// The sum over the rows of (x − before)·(½·ms − p + l1 + ½·l2·(x + before)), where ms is
/// (x + before)·s. That is how much a step changed the Frobenius loss, and nothing cancels in it.
template <Scalar T>
struct LossChange {
  DenseView<const T> before;
  DenseView<const T> x;
  DenseView<const T> p;
  DenseView<const T> ms;
  Penalty penalty;

  template <int Bytes>
  DNMF_KERNEL double run() const {
    if constexpr (Bytes > 16) {
      if (is_short_row(x.cols, sizeof(T))) return run<16>();
    }
    using V = Simd<T, std::min(Bytes, 32)>;
    const V half = V::all(0.5), l1 = V::all(penalty.l1), l2 = V::all(penalty.l2);
    V sum{};
    for (Index i = 0; i < x.rows; ++i) {
      for (Index j = 0; j < x.cols; j += V::size) {
        const V then = V::load(before.row(i) + j), now = V::load(x.row(i) + j);
        const V pull = half * (V::load(ms.row(i) + j) + l2 * (now + then));
        sum.add_product(now - then, pull - V::load(p.row(i) + j) + l1);
      }
    }
    return sum.sum();
  }
};

/// to += from, and from ← 0, over `count` values, which are whole padded rows.
template <Scalar T>
struct Drain {
  T* to;
  T* from;
  Index count;

  template <int Bytes>
  DNMF_KERNEL void run() const {
    using V = Simd<T, std::min(Bytes, 32)>;
    if constexpr (Bytes > 16) {
      if (count % V::size != 0) return run<16>();
    }
    const Drain local = *this;
    for (Index i = 0; i < local.count; i += V::size) {
      (V::load(local.to + i) + V::load(local.from + i)).store(local.to + i);
      V{}.store(local.from + i);
    }
  }
};

}  // namespace dnmf::detail
