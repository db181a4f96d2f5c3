// The loss that a run minimises, and all that follows from it for the loop and the kernels.
#pragma once

#include <dnmf/core/index.hpp>

#include <cmath>
#include <limits>

namespace dnmf {

/// How a rule's p comes from a batch a, its rows x of one factor, and the other factor y.
enum class Product {
  linear,  ///< p = a·y, for the Frobenius loss
  ratio,   ///< p = (a ⊘ x·yᵀ)·y, at non-zeros only, for the Kullback-Leibler loss
  beta,    ///< p = [(a ∘ (x·yᵀ)^(β−2))·y, (x·yᵀ)^(β−1)·y], leaving out entries that are NaN
  /// p = [b, T], where ½·z·T·zᵀ − z·bᵀ is the row's loss to second order at z = x. T is its lower
  /// triangle, row by row, in the last k·(k + 1)/2 columns. Entries that are NaN are left out.
  newton
};

namespace detail {

/// Rows of factors, products and summaries are padded with zeros to whole 32-byte vectors. A
/// product in two parts is two such rows side by side.
DNMF_HOST_DEVICE constexpr Index padded(Index columns, Index scalar_bytes) {
  return round_up(columns, 32 / scalar_bytes);
}

/// The entries in the first n rows of a lower triangle.
DNMF_HOST_DEVICE constexpr Index triangle(Index n) { return n * (n + 1) / 2; }

/// Where a = e·(1 + d) and |d| is below this, the terms of a divergence cancel. It is then taken
/// from the series e^β·(d²/2)·(1 + (β − 2)·d/3·(1 + (β − 3)·d/4·(...))), up to d⁶.
template <Scalar T>
inline constexpr double series_reach = sizeof(T) == 4 ? 0x1p-4 : 0x1p-10;

/// An entry's curvature is cut to this, which keeps the sums within T's range.
template <Scalar T>
inline constexpr T most_curvature = static_cast<T>(sizeof(T) == 4 ? 1e30 : 1e290);

/// What one entry adds to a product in two parts: `first` times its row of y, and `second` times
/// that row again or, for Product::newton, times the row's outer product.
template <Scalar T>
struct Coefficients {
  T first;
  T second;
};

/// A beta divergence, with the product through which a rule meets it. Only this file and the
/// kernels tell one loss from another.
struct Loss {
  Product product = Product::linear;
  double beta = 2;   ///< 2 for Product::linear, 1 for Product::ratio
  double floor = 0;  ///< x·yᵀ is raised to this before a division; it follows the scale of A
  /// Whether the entries that a sparse matrix doesn't store are unknown. Otherwise they are zeros.
  bool observed_only = false;
  /// Whether the factors' summaries stand for the zeros of A, in the update and in the loss.
  bool zeros_from_summary = !can_leave_out();
  bool weighted = false;  ///< whether each entry's loss has a weight

  bool operator==(const Loss&) const = default;

  /// What a matrix is like, as far as a loss cares.
  struct Data {
    bool sparse = false;
    bool missing = false;  ///< whether NaN means unknown
    bool observed_only = false;
    bool weighted = false;
    bool holdout = false;
  };

  /// This loss, on such a matrix.
  Loss on(Data data) const {
    Loss fitted{product, beta, floor, data.observed_only && data.sparse};
    fitted.weighted = data.weighted;
    if (product == Product::newton && is_kl() && (data.sparse || data.holdout)) {
      fitted.zeros_from_summary = !data.missing && !data.observed_only && !data.weighted;
    }
    return fitted;
  }

  /// This loss as an exact pass measures it, which need not visit zeros whatever the product.
  Loss measured() const {
    Loss exact = *this;
    exact.zeros_from_summary = (is_frobenius() || is_kl()) && !observed_only && !weighted;
    return exact;
  }

  /// ½‖A − WH‖² over the same entries, with no weights.
  Loss frobenius() const { return Loss{product, 2, floor, observed_only}.measured(); }

  DNMF_HOST_DEVICE constexpr bool is_frobenius() const { return beta == 2; }
  DNMF_HOST_DEVICE constexpr bool is_kl() const { return beta == 1; }
  bool allows_zeros() const { return beta > 0; }
  /// Whether an estimate of 0 for an entry above 0 makes the loss infinite.
  bool needs_support() const { return beta <= 1; }
  /// Whether the product can leave entries out, and weigh them.
  constexpr bool can_leave_out() const {
    return product == Product::beta || product == Product::newton;
  }
  /// Whether a sparse batch is met at its stored entries alone.
  bool skips_absent() const { return zeros_from_summary || observed_only; }
  /// Whether a row of p holds the Hessian of its own loss, in k·(k + 1)/2 columns.
  constexpr bool has_hessians() const { return product == Product::newton; }
  /// Whether p is a·y, so that one Gram matrix serves all rows.
  constexpr bool is_linear() const { return product == Product::linear; }
  /// Whether p changes with x, so that each step toward a row's minimum needs it anew.
  constexpr bool product_reads_x() const { return product == Product::beta || !is_frobenius(); }

  /// The rows that a summary begins with: yᵀy, the column sums of y, or none.
  Index summary_rows(Index rank) const {
    if (!zeros_from_summary) return 0;
    return is_frobenius() ? rank : 1;
  }
  /// The loss against zeros is this times the inner product of the two factors' summaries.
  double summary_weight() const { return is_frobenius() ? 0.5 : 1; }

  /// The columns in the second part of a product, if it has one.
  Index second_columns(Index rank) const {
    if (!can_leave_out()) return 0;
    return product == Product::newton ? triangle(rank) : rank;
  }
  Index product_columns(Index rank, Index scalar_bytes) const {
    return can_leave_out() ? padded(rank, scalar_bytes) + second_columns(rank) : rank;
  }
  Index product_stride(Index rank, Index scalar_bytes) const {
    return padded(product_columns(rank, scalar_bytes), scalar_bytes);
  }

  /// How many times an iteration multiplies each entry that it meets by k numbers.
  double products_an_iteration(Index rank) const {
    return is_linear() ? 2 : 4 + 2.0 * second_columns(rank) / rank;
  }
  /// What the division or the power for an entry costs in each of those, in multiply-adds.
  double entry_cost() const {
    if (is_linear()) return 0;
    return product == Product::beta ? 13 : 2.5;
  }

  /// The size of the terms whose difference is the watched loss, given A's totals; or 0, where it
  /// is added up entry by entry.
  double cancelling_terms(double sum, double squares) const {
    if (!zeros_from_summary) return 0;
    return is_frobenius() ? squares / 2 : sum;
  }

  /// For an entry a with the estimate e, which has been raised to the floor.
  template <Scalar T>
  DNMF_HOST_DEVICE Coefficients<T> coefficients(T a, T e) const {
    if (product == Product::beta) {
      const T power = is_frobenius() ? e : is_kl() ? 1 : std::pow(e, static_cast<T>(beta - 1));
      return {a / e * power, power};
    }
    if (is_frobenius()) return {a, 1};
    const T curvature = a / e / e;
    return {2 * a / e - (zeros_from_summary ? 0 : 1),
            curvature < most_curvature<T> ? curvature : most_curvature<T>};
  }
};

}  // namespace detail
}  // namespace dnmf
