#pragma once

#include <dnmf/rules/rule.hpp>

#include <cmath>
#include <limits>

namespace dnmf {
namespace detail {

/// Minimises ½·x·(s + l2·I)·xᵀ − x·(p − l1)ᵀ over x ≥ 0, for one row, in double. With `OwnHessian`
/// it solves RowProblems instead, with a `least` of 0.
template <Factor View, ConstFactor ConstView, bool OwnHessian = false>
struct Pivoting {
  View x;
  ConstView p;
  ConstView s;
  Penalty penalty;
  Index fixed;

  static Index scratch_size(Index k) { return k * (k + 4); }

  DNMF_HOST_DEVICE void operator()(Index i, double* scratch) const {
    const Index k = x.cols;
    const Row row{i, scratch, scratch + k, scratch + 2 * k, scratch + 3 * k, scratch + 4 * k};
    for (Index j = fixed; j < k; ++j) {
      row.target[j] = p(i, j) - penalty.l1 - (OwnHessian && s.rows > 0 ? s(0, j) : 0);
      for (Index l = 0; l < fixed; ++l) row.target[j] -= hessian(row, j, l) * double{x(i, l)};
      row.free[j] = x(i, j) > 0 ? 1 : 0;  // the last solution is a good guess
    }
    // Swap all the wrong variables while that helps, with three tries to spare; else just the last.
    Index fewest = k + 1;
    for (Index round = 0, spare = 3; round < 10 * k + 10; ++round) {
      solve(row);
      Index wrong = 0, last = 0;
      for (Index j = fixed; j < k; ++j) {
        row.wrong[j] = is_wrong(row, j) ? 1 : 0;
        if (row.wrong[j] > 0) ++wrong, last = j;
      }
      if (wrong == 0) break;
      spare = wrong < fewest ? 3 : spare - 1;
      fewest = wrong < fewest ? wrong : fewest;
      for (Index j = spare < 0 ? last : fixed; j <= last; ++j) {
        if (row.wrong[j] > 0) row.free[j] = 1 - row.free[j];
      }
    }
    for (Index j = fixed; j < k; ++j) {
      // A dead component keeps its value, so that the other factor can bring it back.
      if (hessian(row, j, j) + penalty.l2 > 0) x(i, j) = row.solution[j] > 0 ? row.solution[j] : 0;
    }
  }

 private:
  static constexpr double rounding = 8 * std::numeric_limits<typename View::value_type>::epsilon();

  struct Row {
    Index number;
    double* target;
    double* solution;
    double* free;  ///< 1 for a variable that is not held at zero
    double* wrong;
    double* lower;  ///< the Cholesky factor of the free variables' part of s, k x k
  };

  DNMF_HOST_DEVICE double hessian(const Row& row, Index j, Index l) const {
    if (!OwnHessian) return s(j, l);
    return p(row.number, p.cols - triangle(x.cols) + (l < j ? triangle(j) + l : triangle(l) + j));
  }

  DNMF_HOST_DEVICE bool is_wrong(const Row& row, Index j) const {
    if (row.free[j] > 0) return row.solution[j] < 0;
    double pull = 0;
    for (Index l = fixed; l < x.cols; ++l) pull += hessian(row, j, l) * row.solution[l];
    return row.target[j] - pull > rounding * std::fabs(pull);
  }

  /// Least squares in the free variables. One that depends on those before it is left at zero.
  DNMF_HOST_DEVICE void solve(const Row& row) const {
    const Index k = x.cols;
    for (Index j = fixed; j < k; ++j) {
      double* const mine = row.lower + j * k;
      row.solution[j] = mine[j] = 0;
      if (row.free[j] == 0) continue;
      double pivot = hessian(row, j, j) + penalty.l2, rest = row.target[j];
      for (Index l = fixed; l < j; ++l) {
        const double* const theirs = row.lower + l * k;
        mine[l] = 0;
        if (theirs[l] == 0) continue;
        double value = hessian(row, j, l);
        for (Index m = fixed; m < l; ++m) value -= mine[m] * theirs[m];
        mine[l] = value / theirs[l];
        pivot -= mine[l] * mine[l];
        rest -= mine[l] * row.solution[l];
      }
      if (pivot <= rounding * hessian(row, j, j)) continue;
      mine[j] = std::sqrt(pivot);
      row.solution[j] = rest / mine[j];
    }
    for (Index j = k - 1; j >= fixed; --j) {
      const double* const mine = row.lower + j * k;
      if (mine[j] == 0) continue;
      row.solution[j] /= mine[j];
      for (Index l = fixed; l < j; ++l) row.solution[l] -= mine[l] * row.solution[j];
    }
  }
};

}  // namespace detail

/// Alternating non-negative least squares for ½‖A − WH‖², each half solved exactly by block
/// principal pivoting (Kim and Park, 2011). A row costs up to k³.
struct Bpp {
  static constexpr auto product = Product::linear;  // p = a·y

  /// s += yᵀy
  void summary(Step auto& step, ConstFactor auto y, Factor auto s) const { step.gram(y, s); }

  /// x ← argmin over x ≥ 0 of ½·x·s·xᵀ − x·pᵀ
  template <Factor View, ConstFactor ConstView>
  void update(Step auto& step, View x, ConstView p, ConstView s) const {
    if constexpr (requires { step.pivot_rows(x, p, s); }) {  // A GPU shares a row among threads.
      if (step.pivot_rows(x, p, s)) return;
    }
    using Row = detail::Pivoting<View, ConstView>;
    step.for_each_row(x.rows, Row::scratch_size(x.cols),
                      Row{x, p, s, step.context.penalty, step.context.fixed});
  }

  std::string name() const { return "bpp"; }
};

}  // namespace dnmf
