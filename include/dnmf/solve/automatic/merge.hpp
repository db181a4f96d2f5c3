// Brings a fit down to a lower rank by merging its components that are most alike (Guo and Holy,
// 2025). That ends at far better minima than fitting the lower rank from the start does.
#pragma once

#include <dnmf/core/small_inverse.hpp>
#include <dnmf/solve/automatic/tuning.hpp>
#include <dnmf/solve/fitted_factors.hpp>

#include <map>

namespace dnmf::detail {

/// The best single component in the place of two. Its weights are those of the two, in W and in H.
struct Merger {
  Index kept = 0;
  Index freed = 0;
  double cost = HUGE_VAL;  ///< half the squared norm of the change in W·H
  ByAxis<std::array<double, 2>> weights{{1, 0}, {1, 0}};
};

/// From the Gram matrices of W and of Hᵀ: an eigenproblem of 2 x 2.
inline Merger merger_of(DenseView<const double> w, DenseView<const double> h, Index i, Index j) {
  const double a = std::sqrt(w(i, i) * h(i, i)), b = std::sqrt(w(j, j) * h(j, j));
  if (b == 0) return {.kept = i, .freed = j, .cost = 0};
  if (a == 0) return {.kept = i, .freed = j, .cost = 0, .weights = {{0, 1}, {0, 1}}};
  const double in_w = std::min(w(i, j) / std::sqrt(w(i, i) * w(j, j)), 1.0);
  const double in_h = std::min(h(i, j) / std::sqrt(h(i, i) * h(j, j)), 1.0);
  const double half_trace = (a * a + b * b) / 2 + a * b * in_w * in_h;
  const double determinant = a * a * b * b * (1 - in_w * in_w) * (1 - in_h * in_h);
  const double larger =
      half_trace + std::sqrt(std::max(half_trace * half_trace - determinant, 0.0));

  // The leading singular vector, in terms of W's two columns at length 1.
  std::array u{a * a * in_w + a * b * in_h, std::max(larger - a * a - a * b * in_w * in_h, 0.0)};
  if (u[0] + u[1] == 0) u[0] = 1;
  const double length = std::sqrt(u[0] * u[0] + u[1] * u[1] + 2 * u[0] * u[1] * in_w);
  const double w_i = std::sqrt(w(i, i)), w_j = std::sqrt(w(j, j)), scale = a > b ? w_i : w_j;
  return {
      i,
      j,
      determinant / larger / 2,
      {{scale * u[0] / length / w_i, scale * u[1] / length / w_j},
       {w_i * (u[0] + u[1] * in_w) / length / scale, w_j * (u[1] + u[0] * in_w) / length / scale}}};
}

/// A component that is nearly a combination of others in one factor, so that they can take over its
/// part in the other factor. No single one of them need be like it.
struct Absorption {
  Index freed = 0;
  Axis axis = Axis::rows;  ///< of the factor that takes it over
  double cost = HUGE_VAL;
  std::vector<std::pair<Index, double>> shares{};
};

/// The components of a fit, as they are merged. Every member is collective.
template <Scalar T>
class Merging {
 public:
  Merging(const Problem<T>& whole, const Factorization<T>& fit, double beta)
      : whole_(whole), fit_(fit), beta_(beta) {
    const Index k = fit.w.cols();
    alive_.resize(k);
    std::iota(alive_.begin(), alive_.end(), 0);
    for (Index c = 0; c < k; ++c) parts_.rows.push_back({{c, 1}});
    parts_.cols = parts_.rows;
  }

  /// W and H at that rank. They are worked out as they are read, from the fit's own factors.
  ByAxis<GivenFactor> down_to(Index rank) {
    if (std::ssize(alive_) > rank) measure();
    while (std::ssize(alive_) > rank) {
      const Merger merger = cheapest_merger();
      const Absorption absorption = cheapest_absorption();
      tuning::absorption_margin* absorption.cost < merger.cost ? absorb(absorption) : merge(merger);
    }
    return {factor(Axis::rows, rank), factor(Axis::cols, rank)};
  }

  /// What the cheapest Merger would add to half the sum of squares that stands in for the loss.
  double least_cost() {
    measure();
    return cheapest_merger().cost;
  }

 private:
  void measure() {
    for (const Axis axis : both_axes) sums_[axis] = component_totals(fit_, axis);
    for (const Axis axis : both_axes) grams_[axis] = gram(axis);
  }

  /// Under a loss other than least squares, an error counts for less in a large line. Dividing each
  /// line by a power of its sum makes least squares a fair stand-in.
  DenseBlock<double> gram(Axis axis) const {
    const double power = std::clamp(beta_, 0.0, 2.0) / 2 - 1;
    const Index k = fit_.w.cols();
    const std::vector<double>& across = sums_[other(axis)];
    const double total =
        std::inner_product(across.begin(), across.begin() + k, sums_[axis].begin(), 0.0);
    const double mean = total / (axis == Axis::rows ? fit_.w.rows() : fit_.h.cols());
    const auto scale_of = [&](const T* x) {
      const double sum = power < 0 ? std::inner_product(x, x + k, across.begin(), 0.0) : 0;
      return (power < 0 ? std::pow(sum / mean + 0.1, power) : 1) * whole_.factor_scale(axis);
    };
    const DenseBlock<double> found = together(whole_.a.comm(), [&] {
      Workers workers{whole_.plan.threads, best_isa()};
      return group_summaries<T>(
          tall_factor(fit_, axis), Loss{}, workers, 1, [](Index) { return 0; }, scale_of);
    });
    const DenseView<double> all = found.mutable_view();
    const std::span numbers(all.data, all.rows * all.row_stride);
    sum_in_place(whole_.sharers[other(axis)], numbers);
    whole_.a.comm().broadcast(std::as_writable_bytes(numbers), 0);  // so that all choose alike
    return found;
  }

  /// Of two free components.
  Merger cheapest_merger() const {
    const auto free = std::span{alive_}.subspan(whole_.objective.fixed_components());
    Merger best{.kept = alive_.front(), .freed = alive_.back()};
    for (std::size_t j = 0; j < free.size(); ++j) {
      for (const Index i : free.first(j)) {
        const Merger merger = merger_of(grams_.rows.view(), grams_.cols.view(), i, free[j]);
        if (merger.cost < best.cost) best = merger;
      }
    }
    return best;
  }

  Absorption cheapest_absorption() const {
    Absorption best;
    for (const Axis axis : both_axes) {
      const auto takers = std::span{alive_}.subspan(whole_.objective.fixed[axis]);
      const Index count = std::ssize(takers);
      if (count > tuning::most_absorbing) continue;
      const DenseView<const double> g = grams_[other(axis)].view();
      const auto length = [&](Index n) { return std::sqrt(g(takers[n], takers[n])) + 1e-150; };
      const auto cosine = [&](Index n, Index m) {
        return g(takers[n], takers[m]) / length(n) / length(m);
      };
      const SmallInverse inverse{count, cosine, 1e-9};
      for (Index n = 0; n < count; ++n) {
        const Index j = takers[n];
        const double cost = g(j, j) / inverse(n, n) * grams_[axis].view()(j, j) / 2;
        if (j < whole_.objective.fixed_components() || !(cost < best.cost)) continue;
        best = {j, axis, cost};
        for (Index m = 0; m < count; ++m) {
          if (m != n)
            best.shares.emplace_back(takers[m],
                                     -inverse(m, n) / inverse(n, n) * length(n) / length(m));
        }
      }
    }
    return best;
  }

  void merge(Merger merger) {
    const Index i = merger.kept, j = merger.freed;
    if (const auto shares = whole_.objective.simplex();
        shares && merger.cost > 0 && merger.cost < HUGE_VAL) {
      // The new component has the shares of both.
      const auto [first, second] = merger.weights[*shares];
      const std::vector<double>& sums = sums_[*shares];
      const double by = (sums[i] + sums[j]) / (first * sums[i] + second * sums[j]);
      for (const Axis axis : both_axes) {
        for (double& weight : merger.weights[axis]) weight *= axis == shares ? by : 1 / by;
      }
    }
    for (const Axis axis : both_axes)
      combine(axis, i, merger.weights[axis][0], j, merger.weights[axis][1]);
    std::erase(alive_, j);
  }

  void absorb(const Absorption& absorption) {
    for (const auto& [taker, share] : absorption.shares)
      combine(absorption.axis, taker, 1, absorption.freed, share);
    std::erase(alive_, absorption.freed);
  }

  /// In one factor, component i ← first·itself + second·component j.
  void combine(Axis axis, Index i, double first, Index j, double second) {
    const DenseView<double> g = grams_[axis].mutable_view();
    for (Index l = 0; l < g.rows; ++l) g(i, l) = first * g(i, l) + second * g(j, l);
    for (Index l = 0; l < g.rows; ++l) g(l, i) = first * g(l, i) + second * g(l, j);
    sums_[axis][i] = first * sums_[axis][i] + second * sums_[axis][j];
    for (auto& [part, weight] : parts_[axis][i]) weight *= first;
    for (const auto& [part, weight] : parts_[axis][j]) parts_[axis][i][part] += second * weight;
  }

  GivenFactor factor(Axis axis, Index rank) const {
    const DenseMatrix<T>& own = axis == Axis::rows ? fit_.w : fit_.h;
    std::vector<std::vector<std::pair<Index, double>>> parts;
    parts.reserve(rank);
    for (const Index c : alive_) parts.emplace_back(parts_[axis][c].begin(), parts_[axis][c].end());
    const auto read = [axis, parts, tall = tall_factor(fit_, axis),
                       first = own.block().along(axis).begin](Block block, DenseView<double> to) {
      const Range lines = block.along(axis), wanted = block.along(other(axis));
      if (axis == Axis::cols) to = to.transposed();
      for (Index i = 0; i < to.rows; ++i) {
        const T* const x = tall.view().row(lines.begin - first + i);
        for (Index c = 0; c < to.cols; ++c) {
          double sum = 0;
          for (const auto& [part, weight] : parts[wanted.begin + c]) sum += weight * x[part];
          to(i, c) = std::max(sum, 0.0);
        }
      }
      tall.storage().evict();
    };
    return {Block::oriented(axis, {0, own.shape().along(axis)}, {0, rank}).shape(), read};
  }

  const Problem<T>& whole_;
  const Factorization<T>& fit_;
  double beta_;
  std::vector<Index> alive_;  ///< the components that are left, in order
  /// For each component, the weights of those of the fit that it is made of.
  ByAxis<std::vector<std::map<Index, double>>> parts_;
  ByAxis<std::vector<double>> sums_;
  ByAxis<DenseBlock<double>> grams_;
};

}  // namespace dnmf::detail
