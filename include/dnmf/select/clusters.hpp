// What the W of several runs have in common: one-to-one clusters, their medians and silhouettes.
#pragma once

#include <dnmf/core/small_inverse.hpp>
#include <dnmf/linalg/blas.hpp>
#include <dnmf/select/factors.hpp>
#include <dnmf/select/statistics.hpp>

namespace dnmf::detail {

/// Sorts the columns of the runs' W into clusters that take one from each run, by cosine distance.
/// Every member is collective, and reads a piece of the rows at a time.
template <Scalar T>
class RunClusters {
 public:
  using ByRun = std::vector<std::vector<double>>;  ///< a figure for each column of each run

  /// The first run gives the first centres, so it should be the best. The clusters end up in the
  /// order of falling median `sizes`, but the first `fixed` columns keep their places.
  RunClusters(const FactorShare& share, std::vector<DenseBlock<T>> runs, const ByRun& sizes,
              Index fixed = 0)
      : share_(share), runs_(std::move(runs)), k_(runs_[0].shape().cols), fixed_(fixed) {
    for (const DenseBlock<T>& w : runs_) {
      for (double& weight : to_unit_.emplace_back(lengths_.emplace_back(share.lengths(w)))) {
        weight = reciprocal(weight);
      }
    }
    constexpr int most_rounds = 20;
    assign(runs_[0]);
    for (int round = 1; round < most_rounds; ++round) {
      if (!assign(combined(share_, runs_, to_unit_, middle))) break;
    }
    std::ranges::sort(std::span{clusters_}.subspan(fixed_), {}, [&](const Cluster& cluster) {
      return std::pair{-median_of(cluster, sizes), cluster[0].column};
    });
  }

  /// The mean silhouette of each cluster. A unit vector's mean cosine distance to a cluster follows
  /// from its product with the cluster's sum, so no pair is ever formed. A lone cluster is measured
  /// against the furthest possible one. Call it before `drop_outliers`.
  std::vector<double> stability() const {
    const DenseBlock<T> sums = combined(share_, runs_, to_unit_, total);
    const auto count = static_cast<double>(runs_.size());
    std::vector<double> means(k_);
    for (std::size_t r = 0; r < runs_.size(); ++r) {
      const std::vector<double> dots = share_.products(runs_[r], sums);
      for (Index own = 0; own < k_; ++own) {
        const Index j = clusters_[own][r].column;
        if (lengths_[r][j] == 0) continue;  // A dead component is like nothing, and scores 0.
        const auto dot = [&](Index c) { return dots[j * k_ + c] * to_unit_[r][j]; };
        const double within = std::max((count - dot(own)) / (count - 1), 0.0);
        double nearest = 1;
        for (Index c = 0; c < k_; ++c) {
          if (c != own) nearest = std::clamp(1 - dot(c) / count, 0.0, nearest);
        }
        constexpr double rounding = 1e-5;  // Without it, two copies of a column may look far apart.
        means[own] += (nearest - within) / std::max({nearest, within, rounding}) / count;
      }
    }
    return means;
  }

  /// The filter of cNMF (Kotliar et al., 2019). A member is an outlier if, at length 1, its mean
  /// distance to its nearest 0.3·runs fellows is 0.5 or more. A cluster of nothing but outliers
  /// keeps them. Returns how many each cluster had.
  std::vector<Index> drop_outliers() {
    const Index count = std::ssize(runs_), neighbours = std::max<Index>(3 * count / 10, 1);
    std::vector<Index> outliers;
    for (Cluster& cluster : clusters_) {
      Cluster kept;
      for_each_piece({0, count}, entries_at_once / count, [&](Range some) {
        std::vector<double> distances = cosines_within(cluster, some);
        for (double& each : distances) each = std::sqrt(std::max(2 - 2 * each, 0.0));
        for (Index r = some.begin; r < some.end; ++r) {
          const auto row = std::span{distances}.subspan((r - some.begin) * count, count);
          row[r] = HUGE_VAL;
          std::ranges::sort(row);
          if (std::accumulate(row.begin(), row.begin() + neighbours, 0.0) < 0.5 * neighbours) {
            kept.push_back(cluster[r]);
          }
        }
      });
      outliers.push_back(count - std::ssize(kept));
      if (!kept.empty()) cluster = kept;
    }
    return outliers;
  }

  /// The median of each cluster's members, each scaled to the median of their lengths.
  DenseBlock<T> medians() const { return combined(share_, runs_, to_common_length(), middle); }

  /// The interquartile range of the same or, given the runs' Hᵀ, of its columns scaled to match.
  DenseBlock<T> spread(Axis axis, const FactorShare& share,
                       const std::vector<DenseBlock<T>>& factors) const {
    return combined(share, factors, to_common_scale(axis), interquartile_range);
  }

  /// For the factor of which the runs have only a sketch: each cluster's members, a row each, as
  /// the mixtures of the columns of `basis` that come nearest to them.
  std::vector<DenseBlock<T>> mixtures(Axis axis, const FactorShare& share,
                                      const std::vector<DenseBlock<T>>& factors,
                                      const DenseBlock<T>& basis) const {
    const std::vector<double> lengths = share.lengths(basis), gram = share.products(basis, basis);
    const auto unit = [&](Index j) { return reciprocal(lengths[j]); };
    const SmallInverse inverse{
        k_, [&](Index j, Index l) { return gram[j * k_ + l] * unit(j) * unit(l); }, 1e-6};
    const ByRun weights = to_common_scale(axis);
    ByRun products;
    for (const DenseBlock<T>& factor : factors) products.push_back(share.products(factor, basis));
    std::vector<DenseBlock<T>> all;
    for (const Cluster& cluster : clusters_) {
      const auto to = all.emplace_back(Shape{std::ssize(cluster), k_}).mutable_view();
      for_each_entry(to, [&](Index r, Index j, T) {
        const auto [run, column] = cluster[r];
        double sum = 0;
        for (Index l = 0; l < k_; ++l)
          sum += inverse(j, l) * unit(l) * products[run][column * k_ + l];
        to(r, j) = static_cast<T>(sum * unit(j) * weights[run][column]);
      });
    }
    return all;
  }

  /// The interquartile range of those mixtures of a whole factor's columns. It is not collective.
  static void spread_of_mixtures(std::span<const DenseBlock<T>> mixtures,
                                 const DenseBlock<T>& factor, int threads,
                                 const DenseBlock<T>& result) {
    for_each_part(result, [&](DenseView<T> to, Range where) {
      share_out(threads, to.rows, [&](int, Range part) {
        std::vector<T> room, columns;
        for_each_piece(part, longest_strip, [&](Range strip) {
          columns.resize(to.cols * strip.size());
          const DenseView<T> x{columns.data(), to.cols, strip.size()};
          copy(factor.view().slice_rows(strip.shifted(where.begin)).transposed(), x);
          for (Index c = 0; c < to.cols; ++c) {
            const DenseView<T> members = mixed(mixtures[c].view(), x, room);
            interquartile_range(members);
            for (Index i = 0; i < x.cols; ++i) to(strip.begin + i, c) = members(0, i);
          }
        });
      });
      factor.storage().evict();
    });
  }

 private:
  struct Member {
    Index run = 0;
    Index column = 0;
    bool operator==(const Member&) const = default;
  };
  using Cluster = std::vector<Member>;

  /// This bounds what is gathered at a time, however many runs there are.
  static constexpr Index entries_at_once = 256_KiB;

  static constexpr Index longest_strip = 256;

  /// max(mixtures·x, 0), in `room`.
  static DenseView<T> mixed(DenseView<const T> mixtures, DenseView<T> x, std::vector<T>& room) {
    room.assign(mixtures.rows * x.cols, 0);
    const DenseView<T> members{room.data(), mixtures.rows, x.cols};
    for_each_entry(mixtures, [&](Index r, Index j, T share) {
      T *const to = members.row(r), *const from = x.row(j);
      DNMF_VECTORIZE()
      for (Index i = 0; i < x.cols; ++i) to[i] += share * from[i];
    });
    for (T& value : room) value = value > 0 ? value : 0;
    return members;
  }

  // Each of these combines the entries of each column of `members` into its first.
  static void total(DenseView<T> members) {
    for_each_entry(members.slice_rows({1, members.rows}),
                   [&](Index, Index i, T value) { members(0, i) += value; });
  }
  static void middle(DenseView<T> members) {
    sort_columns(members);
    for (Index i = 0; i < members.cols; ++i) members(0, i) = quantile(members, i, 0.5);
  }
  static void interquartile_range(DenseView<T> members) {
    sort_columns(members);
    for (Index i = 0; i < members.cols; ++i) {
      members(0, i) = quantile(members, i, 0.75) - quantile(members, i, 0.25);
    }
  }

  static double median_of(const Cluster& cluster, const ByRun& figures) {
    std::vector<double> values;
    for (const auto [run, column] : cluster) values.push_back(figures[run][column]);
    return median(values);
  }

  ByRun to_common_length() const {
    ByRun weights = to_unit_;
    for (const Cluster& cluster : clusters_) {
      const double length = median_of(cluster, lengths_);
      for (const auto [run, column] : cluster) weights[run][column] *= length;
    }
    return weights;
  }

  /// What scales the runs' W in that way, or their H to match.
  ByRun to_common_scale(Axis axis) const {
    ByRun weights = to_common_length();
    for (std::size_t r = 0; axis == Axis::cols && r < weights.size(); ++r) {
      for (double& weight : weights[r]) weight = reciprocal(weight);
    }
    return weights;
  }

  /// Calls use(c, members, where) for each of some clusters and each strip of the factors. Row r of
  /// `members` is the part `where` of the cluster's member r, times its weight.
  static void for_each_strip(std::span<const Cluster> clusters,
                             const std::vector<DenseBlock<T>>& factors, const ByRun& weights,
                             int threads, FunctionRef<void(Index, DenseView<T>, Range)> use) {
    const Index strip_rows = std::min(entries_at_once / std::ssize(factors), longest_strip);
    share_out(threads, factors[0].shape().rows, [&](int, Range part) {
      std::vector<T> room(factors.size() * strip_rows);
      for_each_piece(part, strip_rows, [&](Range where) {
        for (Index c = 0; c < std::ssize(clusters); ++c) {
          const DenseView<T> members{room.data(), std::ssize(clusters[c]), where.size()};
          for (Index r = 0; const auto [run, column] : clusters[c]) {
            const auto from = factors[run].view().slice_rows(where);
            const double weight = weights[run][column];
            for (Index i = 0; i < from.rows; ++i) members(r, i) = from(i, column) * weight;
            ++r;
          }
          use(c, members, where);
        }
        for (const DenseBlock<T>& factor : factors) factor.storage().evict();
      });
    });
  }

  /// A factor whose column c combines the weighted members of cluster c, entry by entry.
  DenseBlock<T> combined(const FactorShare& share, const std::vector<DenseBlock<T>>& factors,
                         const ByRun& weights, void (&combine)(DenseView<T>)) const {
    DenseBlock<T> result = together(share.comm, [&] { return share.zeros<T>(k_); });
    const int threads = share.scratch ? 1 : share.free_threads();
    for_each_strip(clusters_, factors, weights, threads,
                   [&](Index c, DenseView<T> members, Range where) {
                     combine(members);
                     const DenseView<T> to = result.mutable_view().slice_rows(where);
                     for (Index i = 0; i < to.rows; ++i) to(i, c) = members(0, i);
                     if (c + 1 == k_) result.storage().evict();
                   });
    return result;
  }

  /// Between some of a cluster's members and all of them.
  std::vector<double> cosines_within(const Cluster& cluster, Range some) const {
    const linalg::Owned<T> gram{some.size(), std::ssize(cluster)};
    for_each_strip({&cluster, 1}, runs_, to_unit_, 1, [&](Index, DenseView<T> members, Range) {
      linalg::gemm<T>(gram, members.slice_rows(some), members.transposed());
    });
    return share_.added_up({gram.values().begin(), gram.values().end()});
  }

  /// Matches each run's columns with the centres. It returns false if nothing moved.
  bool assign(const DenseBlock<T>& centres) {
    const std::vector<double> lengths = share_.lengths(centres);
    std::vector<Cluster> clusters(k_);
    for (Index r = 0; r < std::ssize(runs_); ++r) {
      std::vector<double> cosines = share_.products(runs_[r], centres);
      for (Index e = 0; e < k_ * k_; ++e) {
        cosines[e] *= to_unit_[r][e / k_] * reciprocal(lengths[e % k_]);
      }
      for (Index c = 0; c < fixed_; ++c) cosines[c * k_ + c] = 3;  // No exchange could gain more.
      for (Index c = 0; const Index column : best_assignment({cosines.data(), k_, k_})) {
        clusters[c++].push_back({r, column});
      }
    }
    return clusters != std::exchange(clusters_, clusters);
  }

  const FactorShare& share_;
  std::vector<DenseBlock<T>> runs_;
  Index k_;
  Index fixed_;
  ByRun lengths_;
  ByRun to_unit_;  ///< what gives each column length 1
  std::vector<Cluster> clusters_;
};

}  // namespace dnmf::detail
