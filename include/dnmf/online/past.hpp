// The modes of an online fit, and the sums over the pieces so far that they are the best for
// (Mairal, Bach, Ponce and Sapiro, 2010; Lefèvre, Bach and Févotte, 2011).
#pragma once

#include <dnmf/online/options.hpp>
#include <dnmf/rules/hals.hpp>
#include <dnmf/solve/factor_sums.hpp>

namespace dnmf::detail {

/// Y is this process's rows of the modes, and X the coefficients of all lines so far. Everything is
/// in double, whatever the pieces are in. Nothing here communicates.
class Past {
 public:
  /// `length` is that of a whole mode.
  Past(Index rows, Index length, Index rank, double beta, bool is_least_squares, int threads)
      : modes(padded_block<double>({rows, rank})),
        above(padded_block<double>({rows, rank})),
        below(padded_block<double>({is_least_squares ? 0 : rows, rank})),
        moments(padded_block<double>({rank + 1, rank})),
        is_least_squares_(is_least_squares),
        power_(beta < 1 ? 2 - beta : std::max(beta - 1, 1.0)),
        least_(tuning::least_mode / std::sqrt(length)),
        workers_(threads, best_isa()) {}

  DenseBlock<double> modes;
  /// Under least squares, AᵀX. Otherwise Y is a power of `above` over `below`, which sum the two
  /// parts of a multiplicative step.
  DenseBlock<double> above;
  DenseBlock<double> below;
  DenseBlock<double> moments;  ///< XᵀX, and below it one row with the sums of X's columns

  Index rank() const { return modes.shape().cols; }
  bool is_least_squares() const { return is_least_squares_; }
  bool is_used(Index component) const { return moments.view()(component, component) > 0; }

  /// Multiplies the sums by `decay`, and adds a piece's. Its `product` for the modes is to be
  /// multiplied by `scale`, and `more` are its moments. Then the modes are updated.
  template <Scalar T>
  void add(double decay, DenseView<const T> product, double scale, DenseView<const double> more,
           Penalty penalty) {
    const DenseView<double> all = moments.mutable_view();
    for_each_entry(all,
                   [&](Index j, Index l, double sum) { all(j, l) = decay * sum + more(j, l); });
    const Index k = rank();
    for_each_strip([&](Worker& worker, Range rows) {
      for (Index i = rows.begin; i < rows.end; ++i) {
        double *const y = modes.mutable_view().row(i), *const top = above.mutable_view().row(i);
        const T* const p = product.row(i);
        if (is_least_squares_) {
          for (Index j = 0; j < k; ++j) top[j] = decay * top[j] + scale * p[j];
          continue;
        }
        double* const bottom = below.mutable_view().row(i);
        for (Index j = 0; j < k; ++j) {
          // A product with only one part leaves the other to the sums of X.
          bottom[j] = decay * bottom[j] +
                      (product.cols == k ? more(k, j) : scale * p[product.cols - k + j]);
          top[j] = decay * top[j] + scale * p[j] * raised(y[j], power_);
          if (!(bottom[j] > 0)) continue;
          y[j] = std::max(raised(top[j] / (bottom[j] + penalty.l1 + penalty.l2 * y[j]), 1 / power_),
                          least_);
        }
      }
      if (is_least_squares_) sweep(worker, rows, penalty);
    });
  }

  /// Takes other modes. The sums must then be converted, or be given a decay of 0.
  template <Scalar T>
  void take(DenseView<const T> others) {
    const DenseView<double> y = modes.mutable_view();
    for_each_entry(others, [&](Index i, Index j, double value) {
      y(i, j) = is_least_squares_ ? value : std::max(value, least_);
    });
  }

  /// Turns the sums for some old modes into those for the present ones, of which row j of `mixture`
  /// comes nearest to old mode j. The coefficients X become X·mixture.
  template <Scalar T>
  void convert(DenseView<const T> old, DenseView<const double> mixture) {
    const Index k = rank();
    const DenseView<double> all = moments.mutable_view();
    std::vector<double> room(k);
    for (Index j = 0; j <= k; ++j) mix(all.slice_rows({j, j + 1}), mixture, room);
    for (Index j = 0; j < k; ++j) mix(all.slice({{0, k}, {j, j + 1}}).transposed(), mixture, room);
    for_each_strip([&](Worker&, Range rows) {
      std::vector<double> own_room(k);
      for (Index i = rows.begin; i < rows.end; ++i) {
        const DenseView<double> top = above.mutable_view().slice_rows({i, i + 1});
        const double* const y = modes.view().row(i);
        // Each old mode is one line to the new ones, with the weight that it had.
        for (Index j = 0; j < k && !is_least_squares_; ++j) {
          const double estimate = std::inner_product(y, y + k, mixture.row(j), 0.0);
          top(0, j) = estimate > 0 ? below.view()(i, j) * old(i, j) / estimate : 0;
        }
        mix(top, mixture, own_room);
        if (is_least_squares_) continue;
        for (Index j = 0; j < k; ++j) top(0, j) *= raised(y[j], power_);
        mix(below.mutable_view().slice_rows({i, i + 1}), mixture, own_room);
      }
    });
  }

  /// Divides each mode by its length, and multiplies its coefficients in the sums by that.
  void rescale(std::span<const double> lengths) {
    const auto by = [&](Index j) { return j < rank() && lengths[j] > 0 ? lengths[j] : 1; };
    const auto multiply = [](const DenseBlock<double>& block, const auto& factor) {
      const DenseView<double> x = block.mutable_view();
      for_each_entry(x, [&](Index i, Index j, double value) { x(i, j) = value * factor(i, j); });
    };
    multiply(moments, [&](Index j, Index l) { return by(j) * by(l); });
    multiply(modes, [&](Index, Index j) { return 1 / by(j); });
    multiply(below, [&](Index, Index j) { return by(j); });
    multiply(above,
             [&](Index, Index j) { return is_least_squares_ ? by(j) : raised(by(j), 1 - power_); });
  }

 private:
  static double raised(double value, double power) {
    return power == 1 ? value : std::pow(value, power);
  }

  /// row ← row·mixture
  static void mix(DenseView<double> row, DenseView<const double> mixture, std::span<double> room) {
    std::ranges::fill(room, 0);
    for_each_entry(mixture, [&](Index j, Index l, double share) { room[l] += row(0, j) * share; });
    for (Index l = 0; l < row.cols; ++l) row(0, l) = room[l];
  }

  void for_each_strip(FunctionRef<void(Worker&, Range)> work) {
    workers_.share(workers_.worth(1.0 * modes.shape().size() * rank()), modes.shape().rows, 96,
                   work);
  }

  void sweep(Worker& worker, Range rows, Penalty penalty) const {
    CpuStep<double> step{worker};
    step.context.penalty = penalty;
    step.coordinate_sweeps(modes.mutable_view().slice_rows(rows), above.view().slice_rows(rows),
                           moments.view().slice_rows({0, rank()}), tuning::online_sweeps);
  }

  bool is_least_squares_;
  double power_;  ///< of Y in a multiplicative step's bound
  double least_;
  Workers workers_;
};

}  // namespace dnmf::detail
