// Functions of an entry a of the matrix and its estimate e = (x·yᵀ)_ij.
#pragma once

#include <dnmf/core/filter.hpp>
#include <dnmf/cuda/kernels/update.cuh>

namespace dnmf::detail::gpu {

/// To two units in the last place for a float, in a fifth of the instructions of an exact division.
template <Scalar T>
__device__ T quotient(T a, T b) {
  if constexpr (sizeof(T) == 4) {
    return __fdividef(a, b);
  } else {
    return a / b;
  }
}

/// The arithmetic of a loss. An entry may be NaN, for unknown, only where that is said.
template <Scalar T>
struct Divergence {
  Loss loss;
  T beta;
  T floor;

  explicit Divergence(Loss given) : loss(given), beta(given.beta), floor(given.floor) {}

  __device__ T floored(T e) const { return e > floor ? e : floor; }
  __device__ T ratio(T a, T e) const { return quotient(a, floored(e)); }

  /// a·log(a/e) − a: the Kullback-Leibler divergence less its e.
  __device__ static T log_term(T a, T ratio) { return a * safe_log(ratio) - a; }

  /// e^(β−1)
  __device__ T power_less_one(T e) const {
    if (beta == 2) return e;
    if (beta == 1) return 1;
    return beta == 0 ? 1 / e : std::pow(e, beta - 1);
  }

  __device__ T operator()(T a, T exact) const {
    if (beta == 2) return (a - exact) * (a - exact) / 2;
    const T e = floored(exact);
    if (const T d = (a - e) / e; e == exact && std::fabs(d) < series_reach<T>) {
      T sum = 1;
      for (int n = 6; n >= 3; --n) sum = 1 + (beta + 1 - n) / n * d * sum;
      return e * power_less_one(e) * d * d / 2 * sum;
    }
    if (beta == 1) return a * safe_log(a / e) + (exact - a);
    if (beta == 0) return (a / e - 1) - safe_log(a / e);
    const T a_power = a > 0 ? a * power_less_one(a) : 0;
    return (a_power + ((beta - 1) * e - beta * a) * power_less_one(e)) / (beta * (beta - 1));
  }

  /// What an entry, known or not, adds to a product in two parts.
  __device__ Coefficients<T> coefficients(T a, T e, T weight) const {
    if (!(a >= 0)) return {0, 0};
    const auto [first, second] = loss.coefficients(a, floored(e));
    return {weight * first, weight * second};
  }

  /// What an entry, known or not, adds to the terms of a product that is not linear.
  __device__ T term(T a, T e, T weight) const {
    if (!(a >= 0)) return 0;
    return loss.zeros_from_summary ? log_term(a, ratio(a, e)) : weight * (*this)(a, e);
  }

 private:
  __device__ static T safe_log(T value) {
    return std::log(value > least_normal<T> ? value : least_normal<T>);
  }
};

/// A piece of a batch with its estimates e, and for a product in two parts one more matrix.
template <Scalar T>
struct Estimates {
  DenseTile<T> a;
  DenseTile<T> weights;  ///< with no data where each is 1
  View<T> e;
  View<T> spare;
  bool is_transposed = false;  ///< whether all four are of aᵀ, since that is what is row-major

  __device__ T weight(Index i, Index j) const { return weights.data ? weights(i, j) : 1; }
  /// One of them, with a row for each row of the batch.
  View<T> upright(View<T> matrix) const { return is_transposed ? matrix.transposed() : matrix; }
};

/// The tally gains the weighted divergence of the entries that are not NaN.
template <Scalar T>
void add_divergence(const Lane& lane, Loss loss, Estimates<T> piece, double* tally) {
  const Divergence<T> divergence{loss};
  add_up(lane, piece.e.shape(), tally, [=] __device__(Index i, Index j) -> double {
    const T a = piece.a(i, j);
    return a >= 0 ? piece.weight(i, j) * divergence(a, piece.e(i, j)) : 0;
  });
}

/// e ← a/e for Product::ratio; for a product in two parts, e and spare ← its coefficients. `terms`
/// gains what Sweep::p_terms does.
template <Scalar T>
void form_coefficients(const Lane& lane, Loss loss, Estimates<T> piece, double* terms) {
  const Divergence<T> divergence{loss};
  add_up(lane, piece.e.shape(), terms, [=] __device__(Index i, Index j) -> double {
    const T a = piece.a(i, j), e = piece.e(i, j), weight = piece.weight(i, j);
    if (piece.spare.data == nullptr) {
      piece.e(i, j) = divergence.ratio(a, e);
    } else {
      const auto [first, second] = divergence.coefficients(a, e, weight);
      piece.e(i, j) = first;
      piece.spare(i, j) = second;
    }
    return terms ? divergence.term(a, e, weight) : 0;
  });
}

/// The tally gains the sum of a²/2.
template <Scalar T>
void add_half_squares(const Lane& lane, DenseTile<T> entries, double* tally) {
  const DenseTile<T> a = entries.is_row_major() ? entries : entries.transposed();
  add_up(lane, a.shape(), tally, [=] __device__(Index i, Index j) -> double {
    const double value = a(i, j);
    return value * value / 2;
  });
}

/// A filter for the lines of one tile, which knows where they lie in A.
struct PlacedFilter {
  Filter filter;
  Index first_row;
  Index first_col;
  bool lines_are_rows;

  PlacedFilter across() const { return {filter, first_row, first_col, !lines_are_rows}; }

  template <Scalar T>
  __device__ T operator()(T value, Index line, Index index) const {
    return filter(value, first_row + (lines_are_rows ? line : index),
                  first_col + (lines_are_rows ? index : line));
  }
};

/// filter(a) in `arena`, for a row-major a.
template <Scalar T>
DenseTile<T> filter_rows(const Lane& lane, DenseTile<T> a, PlacedFilter filter, Arena& arena) {
  const Index pitch = DeviceSizes::pitch(a.cols, sizeof(T));
  const View<T> out{arena.take<T>(a.rows * pitch), a.rows, a.cols, pitch};
  for_each(lane, a.shape(),
           [=] __device__(Index i, Index j) { out(i, j) = filter(a(i, j), i, j); });
  return DenseTile<T>::of(out);
}

/// filter(a), with its values in `arena`.
template <Scalar T>
Compressed<T> filter_lines(const Lane& lane, Compressed<T> a, PlacedFilter filter, Arena& arena) {
  T* const values = arena.take<T>(a.entries);
  for_each(lane, {a.entries, 1}, [=] __device__(Index entry, Index) {
    values[entry] = filter(a.values[entry], a.line_of(entry), a.indices[entry]);
  });
  a.values = values;
  return a;
}

}  // namespace dnmf::detail::gpu
