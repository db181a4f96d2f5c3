// What the loop itself does to a row, on either backend.
#pragma once

#include <dnmf/core/function_ref.hpp>
#include <dnmf/core/step.hpp>

namespace dnmf::detail {

/// Row i of `sorted` ← row order[i] of `rows`, or the other way, with as much padding as `rows`
/// has.
template <Factor View>
struct MoveRow {
  View sorted;
  View rows;
  const Index* order;
  bool back;

  DNMF_HOST_DEVICE void operator()(Index i) const {
    auto* const to = back ? rows.row(order[i]) : sorted.row(i);
    const auto* const from = back ? sorted.row(i) : rows.row(order[i]);
    for (Index j = 0; j < rows.row_stride; ++j) to[j] = from[j];
  }
};

template <Factor View>
struct CopyRow {
  View from;
  View to;
  bool adds = false;

  DNMF_HOST_DEVICE void operator()(Index i) const {
    for (Index j = 0; j < from.cols; ++j) to(i, j) = adds ? to(i, j) + from(i, j) : from(i, j);
  }
};

/// `parts` holds a summary for each group. Copies row i of each to `own`, and gives each group in
/// `seen` the sum over the groups that are not hidden from it: the others, if there are any.
///
/// A component that lies almost wholly in one group would be all but unseen by the rows that it is
/// hidden from, and those would give it any weight at all. So its size counts as at least a
/// quarter.
template <Factor View>
struct CombineGroups {
  View parts;
  View own;
  View seen;
  Index groups;

  DNMF_HOST_DEVICE void operator()(Index i) const {
    const Index rows = parts.rows / groups;
    for (Index j = 0; j < parts.cols; ++j) {
      double total = 0;
      for (Index g = 0; g < groups; ++g) total += parts(g * rows + i, j);
      for (Index g = 0; g < groups; ++g) {
        const auto part = own(g * rows + i, j) = parts(g * rows + i, j);
        const double least = rows == 1 || i == j ? total / 4 : 0;
        seen(g * rows + i, j) = groups == 1 ? part : total - part > least ? total - part : least;
      }
    }
  }
};

/// weight·⟨a_i, b_i⟩ + l1·sum(a_i) + l2·‖a_i‖²/2
template <ConstFactor View>
struct RowTerms {
  View a;
  View b;
  double weight;
  Penalty penalty;

  DNMF_HOST_DEVICE double operator()(Index i) const {
    double dot = 0, sum = 0, squares = 0;
    const auto *const first = a.row(i), *const second = b.row(i);
    const Index k = a.cols;
    DNMF_VECTORIZE(reduction(+ : dot, sum, squares))
    for (Index j = 0; j < k; ++j) {
      const double value = first[j];
      dot += value * second[j];
      sum += value;
      squares += value * value;
    }
    return weight * dot + penalty.l1 * sum + penalty.l2 / 2 * squares;
  }
};

/// sign·(½·x_i·s·x_iᵀ − x_i·p_iᵀ + the penalty on x_i), in double.
template <ConstFactor View>
struct RowLoss {
  View x;
  View p;
  View s;
  Penalty penalty;
  double sign;

  DNMF_HOST_DEVICE double operator()(Index i) const {
    double sum = RowTerms<View>{x, p, -1, penalty}(i);
    for (Index j = 0; j < x.cols; ++j) {
      for (Index l = 0; l < x.cols; ++l) sum += 0.5 * x(i, j) * s(j, l) * x(i, l);
    }
    return sign * sum;
  }
};

/// Calls `update`, and adds to the tally how much that changed the Frobenius loss. The rounding in
/// p and s is the same before and after, so it is felt only in proportion to the step.
template <ConstFactor View, Step S, std::movable Tally>
void add_change(S& step, Tally& tally, View x, View p, View s, FunctionRef<void()> update) {
  if constexpr (requires { step.add_change(tally, x, p, s, update); }) {
    step.add_change(tally, x, p, s, update);
  } else {
    step.add_up(tally, x.rows, RowLoss<View>{x, p, s, step.context.penalty, -1});
    update();
    step.add_up(tally, x.rows, RowLoss<View>{x, p, s, step.context.penalty, 1});
  }
}

/// 1 if row i has moved by more than a share of its own size, and else 0.
template <ConstFactor View>
struct HasMoved {
  View x;
  View before;
  double share;

  DNMF_HOST_DEVICE double operator()(Index i) const {
    double size = 0, moved = 0;
    for (Index j = 0; j < x.cols; ++j) {
      size += x(i, j);
      moved += std::fabs(x(i, j) - before(i, j));
    }
    return moved <= share * size ? 0 : 1;
  }
};

/// The sum of the sizes of the projected gradients that one sweep of coordinate descent met in row
/// i. A step is its gradient over its curvature, unless 0 cut it short.
template <ConstFactor View>
struct SweptGradient {
  View x;
  View before;
  View p;
  View s;
  Penalty penalty;
  Index fixed;

  DNMF_HOST_DEVICE double operator()(Index i) const {
    double sum = 0;
    for (Index j = fixed; j < x.cols; ++j) {
      const double old = before(i, j), now = x(i, j), curvature = s(j, j) + penalty.l2;
      double gradient = (old - now) * curvature;
      if (old > 0 && (now == 0 || curvature == 0)) {
        gradient = penalty.l1 + penalty.l2 * old - p(i, j);
        for (Index l = 0; l < x.cols; ++l) gradient += s(j, l) * (l < j ? x(i, l) : before(i, l));
      }
      sum += std::fabs(gradient);
    }
    return sum;
  }
};

/// Entries of row i that are below `least` become 0.
template <Factor View>
struct ClearBelow {
  View x;
  Index fixed;
  double least;

  DNMF_HOST_DEVICE void operator()(Index i) const {
    for (Index j = fixed; j < x.cols; ++j) {
      if (x(i, j) < least) x(i, j) = 0;
    }
  }
};

}  // namespace dnmf::detail
