// The components of finished factors: their sizes, their scale and order, and their top features.
#pragma once

#include <dnmf/runtime/model/model_state.hpp>

#include <numeric>

namespace dnmf::detail {

/// Calls visit(position, weights) for each of this process's rows of W (for Axis::rows) or columns
/// of H. The weights are a view of 1 x k.
template <Scalar T, std::invocable<Index, DenseView<const T>> Visit>
void for_each_loading(const Factors<T>& factors, Axis axis, const Visit& visit) {
  const DenseBlock<T>& block = factors.along(axis).local();
  const DenseView<const T> tall = axis == Axis::rows ? block.view() : block.view().transposed();
  const Index first = factors.along(axis).block().along(axis).begin;
  for_each_piece({0, tall.rows}, 128_KiB / (tall.cols + 1) + 1, [&](Range piece) {
    for (Index i = piece.begin; i < piece.end; ++i) visit(first + i, tall.slice_rows({i, i + 1}));
    block.storage().evict();
  });
}

/// As for_each_loading, such that each line is visited on just one process.
template <Scalar T, std::invocable<Index, DenseView<const T>> Visit>
void for_each_own_loading(const Factors<T>& factors, Axis axis, const Visit& visit) {
  const DenseMatrix<T>& factor = factors.along(axis);
  if (factor.layout().is_first_copy(factor.comm().rank())) for_each_loading(factors, axis, visit);
}

/// Collective. For each component, the sum of its weights in W (for Axis::rows) or H, each to the
/// power 1 or 2. Every process gets the same bits.
template <Scalar T>
std::vector<double> component_sums(const Factors<T>& factors, Axis axis, int power = 1) {
  std::vector<double> sums(factors.w.cols());
  for_each_own_loading(factors, axis, [&](Index, DenseView<const T> x) {
    for (Index c = 0; c < x.cols; ++c) sums[c] += power == 2 ? 1.0 * x(0, c) * x(0, c) : x(0, c);
  });
  sum_in_place(factors.w.comm(), sums);
  factors.w.comm().broadcast(std::as_writable_bytes(std::span{sums}), 0);
  return sums;
}

/// A change of the components that leaves W·H as it is.
struct Rescaling {
  std::vector<Index> order;      ///< component c is the old order[c]
  std::vector<double> divisors;  ///< of each old one's part of H, and factors of its part of W

  /// Collective. `by_length` gives H's rows length 1 and puts the largest component first. `summed`
  /// makes each sum to 1 in W (for Axis::rows) or in H instead.
  template <Scalar T>
  Rescaling(const Factors<T>& factors, bool by_length, std::optional<Axis> summed)
      : order(factors.w.cols()) {
    std::iota(order.begin(), order.end(), 0);
    if (by_length) {
      const std::vector<double> w = component_sums(factors, Axis::rows, 2);
      divisors = component_sums(factors, Axis::cols, 2);
      for (const Index c : order) divisors[c] = w[c] > 0 ? std::sqrt(divisors[c]) : 0;
      const auto size = [&](Index c) { return std::pair{-std::sqrt(w[c]) * divisors[c], c}; };
      std::ranges::sort(order, {}, size);
    }
    if (!summed) return;
    divisors = component_sums(factors, *summed);
    for (double& sum : divisors) sum = sum == 0 ? 1 : summed == Axis::cols ? sum : 1 / sum;
  }

  /// In place: dnmf must own both factors. A divisor of 0 clears its component.
  template <Scalar T>
  void apply(const Factors<T>& factors) const {
    std::vector<double> old(order.size());
    for (const Axis axis : {Axis::rows, Axis::cols}) {
      for_each_loading(factors, axis, [&](Index, DenseView<const T> x) {
        for (Index c = 0; c < x.cols; ++c) {
          const double divisor = divisors[c];
          old[c] = divisor == 0 ? 0 : axis == Axis::rows ? x(0, c) * divisor : x(0, c) / divisor;
        }
        for (Index c = 0; c < x.cols; ++c) const_cast<T&>(x(0, c)) = static_cast<T>(old[order[c]]);
      });
    }
  }
};

/// A row or column, and how far it sets one component apart.
struct Feature {
  double score = -std::numeric_limits<double>::infinity();
  Index position = -1;

  bool operator<(const Feature& other) const {
    return score != other.score ? score > other.score : position < other.position;
  }
};

/// The deviance p·ln(p/q) − p + q of a line's share p of a component from its share q of all of
/// W·H, negated where p is the smaller. It is near 0 for a line that is large everywhere.
inline double distinction(double p, double q) {
  const double deviance = p * std::log(p / q) - p + q;
  return p > q ? deviance : -deviance;
}

/// Scores the rows of W (for Axis::rows) or the columns of H. Every member is collective.
template <Scalar T>
class FeatureRanking {
 public:
  FeatureRanking(const Factors<T>& factors, Axis axis)
      : factors_(factors),
        axis_(axis),
        own_(component_sums(factors, axis)),
        others_(component_sums(factors, other(axis))),
        total_(std::inner_product(own_.begin(), own_.end(), others_.begin(), 0.0)) {
    for (std::size_t c = 0; c < own_.size(); ++c) alive_ += own_[c] * others_[c] > 0 ? 1 : 0;
  }

  /// For each of some components, its `count` best features among those that rank below `after`,
  /// best first, without those that it lacks. A lone component's score is its share.
  std::vector<std::vector<Feature>> best(Range components, Index count, Feature after) const {
    const AnyCommunicator& comm = factors_.w.comm();
    std::vector<std::vector<Feature>> heaps(components.size());
    together(comm, [&] {
      for_each_own_loading(factors_, axis_, [&](Index position, DenseView<const T> x) {
        double q = 0;
        for (Index c = 0; c < x.cols; ++c) q += x(0, c) * (others_[c] / total_);
        for (Index c = components.begin; c < components.end; ++c) {
          if (!(x(0, c) > 0 && others_[c] > 0)) continue;
          const double p = x(0, c) / own_[c];
          const Feature feature{alive_ > 1 ? distinction(p, q) : p, position};
          if (after < feature) offer(heaps[c - components.begin], count, feature);
        }
      });
    });
    for (std::vector<Feature>& heap : heaps) {
      if (comm.size() > 1) {
        std::vector<Feature> all(count * comm.size());
        heap.resize(count);
        comm.gather(std::as_bytes(std::span{heap}), std::as_writable_bytes(std::span{all}));
        heap.clear();
        for (const Feature& feature : all) {
          if (feature.position >= 0) offer(heap, count, feature);
        }
      }
      std::sort_heap(heap.begin(), heap.end());
    }
    return heaps;
  }

 private:
  /// Keeps the `count` best in a heap that has its worst on top.
  static void offer(std::vector<Feature>& heap, Index count, Feature feature) {
    if (std::ssize(heap) == count) {
      if (!(feature < heap.front())) return;
      std::pop_heap(heap.begin(), heap.end());
      heap.pop_back();
    }
    heap.push_back(feature);
    std::push_heap(heap.begin(), heap.end());
  }

  const Factors<T>& factors_;
  Axis axis_;
  std::vector<double> own_;     ///< each component's sum along the axis
  std::vector<double> others_;  ///< and in the other factor
  double total_;                ///< of W·H
  Index alive_ = 0;
};

/// Collective, and so is each call of visit(component, features). Gives each component's `count`
/// best features, in order. Where they would not fit the budget, it reads the factor several times,
/// and a component's features may then come in several calls.
template <Scalar T>
void for_each_top(const Factors<T>& factors, Axis axis, Index count, const Budget& budget,
                  FunctionRef<void(Index, std::span<const Feature>)> visit) {
  count = std::min(count, factors.along(axis).shape().along(axis));
  if (count <= 0) return;
  const FeatureRanking<T> ranking{factors, axis};
  // A heap may take twice its size as it grows, and is then gathered from every process.
  const Index room =
      std::max<Index>(budget.list_bytes() / size_of<Feature> / (factors.w.comm().size() + 2), 1);
  for_each_piece({0, factors.w.cols()}, std::max<Index>(room / count, 1), [&](Range components) {
    Feature after{.score = HUGE_VAL};
    for (Index left = count; left > 0; left -= room) {
      const auto lists = ranking.best(components, std::min(left, room), after);
      for (Index n = 0; n < components.size(); ++n) visit(components.begin + n, lists[n]);
      // Only a component that is ranked alone has more than one turn.
      if (std::ssize(lists[0]) < room) break;
      after = lists[0].back();
    }
  });
}

/// Its position, from 0, where there are no labels.
inline std::string label_of(const LabelSource& source, Feature feature) {
  const Index position = feature.position;
  return source ? source({position, position + 1}).at(0) : std::to_string(position);
}

/// Collective. For each component, its `count` best features with their labels.
template <Scalar T>
TopLabels top_labels(const Factors<T>& factors, Axis axis, const LabelSource& source, Index count) {
  std::vector<std::vector<Feature>> best(factors.w.cols());
  for_each_top(factors, axis, count, {}, [&](Index c, std::span<const Feature> features) {
    best[c].insert(best[c].end(), features.begin(), features.end());
  });
  return together(factors.w.comm(), [&] {
    TopLabels top(best.size());
    for (std::size_t c = 0; c < best.size(); ++c) {
      for (const Feature& each : best[c]) top[c].push_back({label_of(source, each), each.score});
    }
    return top;
  });
}

}  // namespace dnmf::detail
