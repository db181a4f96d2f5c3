// The two steps that a Newton product adds: the outer products of a factor's rows, and each row's
// own quadratic problem.
#pragma once

#include <dnmf/core/compact_rows.hpp>
#include <dnmf/core/step.hpp>
#include <dnmf/cpu/kernels/simd.hpp>

namespace dnmf::detail {

/// Row i of `out` ← the lower triangle of y_iᵀ·y_i, row by row. It may write up to a vector past
/// the last row of `out`, so threads must not share one.
template <Scalar T>
struct OuterProducts {
  DenseView<T> out;
  DenseView<const T> y;

  template <int Bytes>
  DNMF_KERNEL void run() const {
    if constexpr (Bytes > 16) {
      if (is_short_row(y.cols, sizeof(T))) return run<16>();
    }
    using V = Simd<T, std::min(Bytes, 32)>;
    const OuterProducts local = *this;
    const Index width = padded(out.cols, sizeof(T));
    for (Index i = 0; i < local.y.rows; ++i) {
      const T* const row = local.y.row(i);
      T* to = local.out.row(i);
      for (Index j = width - 32 / size_of<T>; j < width; j += V::size) V{}.store(to + j);
      // Each row of the triangle overwrites what the one before it wrote past its end.
      for (Index j = 0; j < local.y.cols; to += ++j) {
        const V entry = V::all(row[j]);
        for (Index l = 0; l <= j; l += V::size) (entry * V::load(row + l)).store(to + l);
      }
    }
  }
};

/// RowProblems for 48 rows at most, which lie across the vectors: x and p are transposed.
template <Scalar T>
struct RowSweeps {
  RowProblems<DenseView<T>, DenseView<const T>> problems;
  DenseView<T> bounds;  ///< room for as much as x

  template <int Bytes>
  DNMF_KERNEL void run() const {
    using V = Simd<T, Bytes>;
    const RowSweeps local = *this;
    const DenseView<T> x = problems.x;
    for (Index i = 0; i < x.cols; i += 3 * V::size) {
      V traces[3]{};
      for (Index j = 0; j < x.rows; ++j) {
        DNMF_UNROLL for (int v = 0; v < 3; ++v) {
          const Index at = i + v * V::size;
          (V::all(problems.least) * V::load(x.row(j) + at)).store(bounds.row(j) + at);
          traces[v] = traces[v] + V::load(local.hessian(j, j) + at);
        }
      }
      for (int sweep = 0; sweep < problems.sweeps; ++sweep) {
        for (Index j = problems.fixed; j < x.rows; ++j) local.descend<V>(j, i, traces);
      }
    }
  }

 private:
  DNMF_KERNEL const T* hessian(Index j, Index l) const {
    return problems.p.row(problems.p.rows - triangle(problems.x.rows) + triangle(j) + l);
  }

  template <Vector V>
  DNMF_KERNEL void add_to(V (&slopes)[3], const T* curvatures, const T* x) const {
    DNMF_UNROLL for (int v = 0; v < 3; ++v) {
      slopes[v].add_product(V::load(curvatures + v * V::size), V::load(x + v * V::size));
    }
  }

  template <Vector V>
  DNMF_KERNEL void descend(Index j, Index i, const V (&traces)[3]) const {
    const DenseView<T> x = problems.x;
    const V start = V::all(problems.penalty.l1 + (problems.s.rows > 0 ? problems.s(0, j) : 0));
    const V l2 = V::all(problems.penalty.l2), tiny = V::all(std::numeric_limits<T>::min());
    V slopes[3]{start, start, start}, later[3]{};
    for (Index l = 0; l <= j; ++l) add_to<V>(slopes, hessian(j, l) + i, x.row(l) + i);
    for (Index l = j + 1; l < x.rows; ++l) add_to<V>(later, hessian(l, j) + i, x.row(l) + i);
    DNMF_UNROLL for (int v = 0; v < 3; ++v) {
      const Index at = i + v * V::size;
      const V old = V::load(x.row(j) + at), curvature = V::load(hessian(j, j) + at) + l2;
      const V slope = slopes[v] + later[v] + (l2 * old - V::load(problems.p.row(j) + at));
      const V moved = (old - slope / curvature).at_least(V::load(bounds.row(j) + at));
      const V flat = V{}.where_above(slope, V{}, old.where_above(traces[v], V{}, V{}));
      moved.where_above(curvature, tiny, flat).store(x.row(j) + at);
    }
  }
};

}  // namespace dnmf::detail
