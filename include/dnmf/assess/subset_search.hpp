// Small non-negative least-squares problems, with a price on each unknown that is not zero.
#pragma once

#include <dnmf/core/view.hpp>

#include <cmath>
#include <span>
#include <vector>

namespace dnmf::detail {

/// Minimises Σ weight_j·(target_j − x_j·z)² over z ≥ 0. It keeps the normal equations swept on the
/// subset of unknowns that are not zero (Goodnight, 1979), so that the gain of adding, dropping or
/// swapping any of them can be read off, and making that move costs size² operations.
class SubsetSearch {
 public:
  /// Begins a problem with an empty subset. The rows of `x` must be contiguous.
  void pose(DenseView<const double> x, std::span<const double> weights,
            std::span<const double> targets) {
    size_ = x.cols;
    table_.assign(size_ * size_, 0);
    for (auto* list : {&right_, &feasible_, &units_, &pivots_}) list->assign(size_, 0);
    is_member_.assign(size_, 0);
    add_outer_products(x, weights, {table_.data(), size_, size_});
    double squares = 0;
    for (Index j = 0; j < x.rows; ++j) {
      const double target = weights[j] * targets[j];
      const double* const row = x.row(j);
      double* const right = right_.data();
      DNMF_VECTORIZE()
      for (Index c = 0; c < x.cols; ++c) right[c] += target * row[c];
      squares += target * targets[j];
    }
    least_gain_ = rounding_gain * squares;
    explained_ = 0;
    for (Index c = 0; c < size_; ++c) units_[c] = at(c, c) > 0 ? 1 / std::sqrt(at(c, c)) : 0;
    for (Index c = 0; c < size_; ++c) {
      right_[c] *= units_[c];
      for (Index d = 0; d <= c; ++d) at(d, c) = at(c, d) = at(c, d) * units_[c] * units_[d];
    }
    best_ = feasible_;
  }

  /// Finds the minimum, by Lawson and Hanson's active set.
  void solve() {
    settle();
    for (Index moves = 0; moves < most_moves(); ++moves) {
      Move best{.gain = least_gain_};
      for (Index c = 0; c < size_; ++c) {
        if (!is_member(c)) best.offer({gain_of(right_[c], at(c, c)), c});
      }
      if (best.enters < 0) break;
      make(best);
    }
    best_ = feasible_;
  }

  /// From the present subset, looks for the least sum of squares plus `price` for each member. One
  /// member always stays.
  void choose(double price) {
    settle();
    const auto score = [&] { return explained_ - price * static_cast<double>(members()); };
    double best_score = score();
    best_ = feasible_;
    // A move's gain leaves out the signs of the others, so it may disappoint. It is then barred.
    is_barred_.assign(size_, 0);
    for (Index moves = 0; moves < most_moves(); ++moves) {
      const Move move = best_move(price);
      if (move.enters < 0 && move.leaves < 0) break;
      const double before = score();
      make(move);
      if (score() <= before) is_barred_[move.enters >= 0 ? move.enters : move.leaves] = 1;
      if (score() <= best_score) continue;
      best_score = score();
      best_ = feasible_;
    }
  }

  /// Takes every unknown that the others don't stand for into the subset, whatever its sign.
  void admit_all() {
    for (Index c = 0; c < size_; ++c) {
      if (!is_member(c) && at(c, c) > least_pivot) sweep(c);
    }
  }

  /// Unknown c of what `solve` or `choose` found.
  double operator[](Index c) const { return best_[c] * units_[c]; }
  bool is_member(Index c) const { return is_member_[c] != 0; }
  Index members() const { return std::ranges::count(is_member_, 1); }
  /// An entry of the inverse of the members' Gram matrix.
  double inverse(Index c, Index d) const { return -table_[c * size_ + d] * units_[c] * units_[d]; }

  /// The Cholesky factor of a problem that has just been posed, row by row.
  void root(std::vector<double>& lower) const {
    lower = table_;
    const DenseView<double> l{lower.data(), size_, size_};
    for (Index c = 0; c < size_; ++c) {
      for (Index d = 0; d <= c; ++d) {
        const double left = l(c, d) - dot(l.row(c), l.row(d), d);
        if (d < c) l(c, d) = l(d, d) > 0 ? left / l(d, d) : 0;
        if (d == c) l(c, d) = left > least_pivot ? std::sqrt(left) : 0;
      }
    }
  }

  /// Changes the problem as noise in the targets would, where each weight is 1 over that noise's
  /// variance. `normals` has a normal number for each unknown.
  void perturb(std::span<const double> root, const double* normals, double size) {
    for (Index c = 0; c < size_; ++c) {
      const double noise = size * dot(&root[c * size_], normals, c + 1);
      if (!is_member(c)) right_[c] += noise;
      for (Index d = 0; is_member(c) && d < size_; ++d) right_[d] -= at(c, d) * noise;
    }
  }

  /// Adds Σ weight_j·x_jᵀ·x_j to the lower triangle of `sum`.
  static void add_outer_products(DenseView<const double> x, std::span<const double> weights,
                                 DenseView<double> sum) {
    for (Index j = 0; j < x.rows; j += 4) {
      const auto row = [&](Index n) { return x.row(std::min(j + n, x.rows - 1)); };
      const auto weight = [&](Index n) { return j + n < x.rows ? weights[j + n] : 0; };
      const double *const p = row(0), *const q = row(1), *const r = row(2), *const s = row(3);
      const double wp = weight(0), wq = weight(1), wr = weight(2), ws = weight(3);
      for (Index c = 0; c < x.cols; ++c) {
        const double pc = wp * p[c], qc = wq * q[c], rc = wr * r[c], sc = ws * s[c];
        double* const to = sum.row(c);
        DNMF_VECTORIZE()
        for (Index d = 0; d <= c; ++d) to[d] += (pc * p[d] + qc * q[d]) + (rc * r[d] + sc * s[d]);
      }
    }
  }

  static double dot(const double* x, const double* y, Index size) {
    double sum = 0;
    DNMF_VECTORIZE(reduction(+ : sum))
    for (Index c = 0; c < size; ++c) sum += x[c] * y[c];
    return sum;
  }

 private:
  /// An unknown with less than this share of its squares to itself repeats the members.
  static constexpr double least_pivot = 1e-10;
  /// Gains below this share of the targets' squares may be rounding.
  static constexpr double rounding_gain = 1e-22;

  struct Move {
    double gain = 0;
    Index enters = -1;
    Index leaves = -1;

    void offer(const Move& another) {
      if (another.gain > gain) *this = another;
    }
  };

  double& at(Index c, Index d) { return table_[c * size_ + d]; }
  Index most_moves() const { return 4 * size_ + 8; }
  static double gain_of(double gradient, double pivot) {
    return gradient > 0 && pivot > least_pivot ? gradient * gradient / pivot : 0;
  }

  /// The cheapest member goes first if it is not worth its price. Only then may another come in.
  Move best_move(double price) {
    const auto worth = [&](Index d) { return right_[d] * right_[d] / -at(d, d); };
    Move best{.gain = least_gain_ + 1e-6 * price};
    const Index count = members();
    for (Index d = 0; d < size_ && count > 1; ++d) {
      if (is_member(d) && is_barred_[d] == 0) best.offer({price - worth(d), -1, d});
    }
    if (best.leaves >= 0) return best;
    for (Index d = -1; d < size_; ++d) {
      if (d >= 0 && !is_member(d)) continue;
      const double cost = d < 0 ? price : worth(d);
      for (Index c = 0; c < size_; ++c) {
        if (is_member(c) || is_barred_[c] != 0) continue;
        const double link = d < 0 ? 0 : at(d, c), share = d < 0 ? 0 : link / at(d, d);
        const double gradient = right_[c] - (d < 0 ? 0 : share * right_[d]);
        best.offer({gain_of(gradient, at(c, c) - share * link) - cost, c, d});
      }
    }
    return best;
  }

  void make(const Move& move) {
    if (move.leaves >= 0) sweep(move.leaves);
    if (move.enters >= 0) sweep(move.enters);
    settle();
  }

  /// Goes from the last point that had no negative unknown toward the subset's own minimum, and
  /// drops each member that reaches zero on the way.
  void settle() {
    for (;;) {
      Index first = -1;
      double reach = 1;
      for (Index c = 0; c < size_; ++c) {
        if (!is_member(c) || right_[c] > 0) continue;
        const double way = feasible_[c] > 0 ? feasible_[c] / (feasible_[c] - right_[c]) : 0;
        if (way > reach) continue;
        first = c;
        reach = way;
      }
      for (Index c = 0; c < size_; ++c) {
        feasible_[c] = is_member(c) ? (1 - reach) * feasible_[c] + reach * right_[c] : 0;
      }
      if (first < 0) return;
      sweep(first);
    }
  }

  /// Takes an unknown into the subset, or out of it.
  void sweep(Index p) {
    const double pivot = at(p, p), sign = is_member(p) ? -1 : 1, own = right_[p];
    std::copy_n(&at(p, 0), size_, pivots_.begin());
    const double* const line = pivots_.data();
    const Index size = size_;
    for (Index c = 0; c < size; ++c) {
      const double share = line[c] / pivot;
      double* const row = &at(c, 0);
      DNMF_VECTORIZE()
      for (Index d = 0; d < size; ++d) row[d] -= share * line[d];
      right_[c] -= share * own;
    }
    for (Index c = 0; c < size; ++c) at(c, p) = at(p, c) = sign * line[c] / pivot;
    at(p, p) = -1 / pivot;
    right_[p] = sign * own / pivot;
    explained_ += own * own / pivot;
    is_member_[p] ^= 1U;
  }

  Index size_ = 0;
  std::vector<double> table_;     ///< the swept Gram matrix, which began with a diagonal of ones
  std::vector<double> right_;     ///< a member's value, or another unknown's gradient
  std::vector<double> feasible_;  ///< the present point
  std::vector<double> best_;
  std::vector<double> units_;   ///< of each unknown
  std::vector<double> pivots_;  ///< room for a row
  std::vector<std::uint8_t> is_member_;
  std::vector<std::uint8_t> is_barred_;
  double explained_ = 0;  ///< of the sum of squares, up to a constant
  double least_gain_ = 0;
};

}  // namespace dnmf::detail
