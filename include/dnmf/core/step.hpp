// What an update rule and a backend know of each other.
#pragma once

#include <dnmf/core/loss.hpp>
#include <dnmf/core/view.hpp>

#include <optional>
#include <span>

namespace dnmf {

/// Which factor. Both are kept tall: a row of side h is a column of H.
enum class Side { w, h };

/// The loss gains l1·sum(F) + l2·‖F‖²/2.
struct Penalty {
  double l1 = 0;
  double l2 = 0;
};

/// The loss, with its penalties, at a check.
struct LossPoint {
  Index iteration = 0;
  double loss = 0;
  double seconds = 0;  ///< since the first iteration began
};

/// Where in a run a step is taken.
struct StepContext {
  Side side = Side::w;  ///< the factor being updated or summarised
  Index iteration = 0;  ///< from 1; 0 while rows that are new to a fit are solved for
  bool last = false;    ///< whether the count of iterations ends with this one
  Index first_row = 0;  ///< of x in the whole factor; −1 with a hold-out, which regroups the rows
  Index fixed = 0;      ///< an update must leave this many leading columns of x as they are
  Penalty penalty{};    ///< on this side
  std::span<const LossPoint> history{};  ///< of earlier iterations, in host memory
  bool first = false;    ///< whether this is the first step of iteration 0, from a random start
  bool simplex = false;  ///< whether each row of x must sum to 1
  /// The losses after those of `history`, in a GPU's memory. Only the automatic solver leaves any.
  std::span<const double> unread{};
  double curvature = 0;  ///< the most that terms other than `penalty` have along any one component
};

namespace detail {

template <class View>
inline constexpr bool is_dense_view = false;
template <Element T, MemorySpace Space>
inline constexpr bool is_dense_view<DenseView<T, Space>> = true;

}  // namespace detail

/// Rows of a factor, a product or a summary, in a backend's memory, to be read.
template <class View>
concept ConstFactor = detail::is_dense_view<View>;

/// The same, to be written.
template <class View>
concept Factor = ConstFactor<View> && Scalar<std::remove_pointer_t<decltype(View::data)>>;

/// A backend's kernels, for some rows of a factor. The updates honour context.penalty and
/// context.fixed, and make an entry 0 where its denominator is 0.
///
///     step.gram(y, s)                     s += yᵀy
///     step.column_sums(y, s)              s += 1ᵀy
///     step.scale(x, p, d)                 x ← x ∘ p ⊘ d; d has x's rows, or one row for all
///     step.scale_by_ratio(x, p, s)        x ← x ∘ p ⊘ (x·s)
///     step.coordinate_sweeps(x, p, s, n)  n times, for each j:
///                                         x_j ← max(0, x_j + (p_j − x·s_j) / s_jj)
///     step.for_each_row(rows, f)          f(i) for i = 0, ..., rows − 1, in any order
///     step.for_each_row(rows, n, f)       f(i, scratch), with room for n doubles in scratch
///     step.state                          the rule's own columns for the rows of x, 0 at first
///
/// For a GPU, f must be DNMF_HOST_DEVICE and hold its views by value.
template <class S>
concept Step = requires(S& step, typename S::View x, typename S::ConstView y) {
  { step.context } -> std::convertible_to<StepContext>;
  { step.state } -> std::convertible_to<typename S::View>;
  step.gram(y, x);
  step.column_sums(y, x);
  step.scale(x, y, y);
  step.scale_by_ratio(x, y, y);
  step.coordinate_sweeps(x, y, y, 1);
};

namespace detail {

/// The factor whose rows go with an axis of A.
constexpr Side side_of(Axis axis) { return axis == Axis::rows ? Side::w : Side::h; }
constexpr Axis axis_of(Side side) { return side == Side::w ? Axis::rows : Axis::cols; }

/// For each row, which sums to 1: `sweeps` sweeps on ½·z·s·zᵀ − z·pᵀ + l2·‖z‖²/2, from z = x. In a
/// sweep each entry in turn trades with the one that was largest, so that the sum stays.
template <Factor View, ConstFactor ConstView>
struct SimplexProblems {
  View x;
  ConstView p;
  ConstView s;
  double l2 = 0;
  int sweeps = 1;
  /// Keeps the curvature between two equal components above its rounding error.
  double damping = 16 * std::numeric_limits<typename View::value_type>::epsilon();
};

/// For each row: `sweeps` sweeps of coordinate descent on ½·z·T·zᵀ − z·(b − s)ᵀ and the penalty,
/// from z = x and with z ≥ least·x. p holds b and T as Product::newton has them. s is one row or
/// none. An entry with no curvature keeps its value, unless it slopes up or the row's T is zero.
template <Factor View, ConstFactor ConstView>
struct RowProblems {
  View x;
  ConstView p;
  ConstView s;
  Penalty penalty;
  Index fixed = 0;
  double least = 0;
  int sweeps = 1;
};

/// A batch with the factors' rows that go with it: a ≈ x·yᵀ.
template <Scalar T, MemorySpace Space, std::copyable Tile = Batch<T, Space>>
struct Operands {
  Tile a;
  DenseView<const T, Space> x;
  DenseView<const T, Space> y;
  std::optional<Tile> weights{};  ///< of a's entries

  Operands transposed() const {
    using detail::transposed;  // or that of a backend's own kind of tile
    return {transposed(a), y, x, weights ? std::optional{transposed(*weights)} : std::nullopt};
  }
};

}  // namespace detail
}  // namespace dnmf
