// One process's part of a factor's graph, and the exchange of its neighbours' rows.
#pragma once

#include <dnmf/core/compact_rows.hpp>
#include <dnmf/cpu/workers.hpp>
#include <dnmf/objective/graph.hpp>
#include <dnmf/view/survey.hpp>

#include <map>

namespace dnmf::detail {

/// For each row i of a strip, pull_i ← steepest·x_i − Σ_j g_ij·(x_i − x_j). Each component's
/// roughness gains ½·Σ_j g_ij·(x_i − x_j)². It moves each row, and one more for each edge.
template <Scalar T>
struct PullRows {
  Range rows;
  const Index* offsets;
  const Index* ends;  ///< of the edges: a row of x or, past its last, one of the ghosts
  const T* weights;
  DenseView<const T> x;
  const T* ghosts;  ///< with the stride of x
  DenseView<T> pulls;
  T steepest;
  double* roughness;

  template <int Bytes>
  DNMF_KERNEL void run() const {
    is_short_row(x.cols, sizeof(T)) ? in_parts<16>() : in_parts<32>();
  }

  /// The rows are padded to whole parts of so many bytes.
  template <int Bytes>
  DNMF_KERNEL void in_parts() const {
    using Part [[gnu::vector_size(Bytes), gnu::aligned(sizeof(T))]] = T;
    constexpr Index width = Bytes / sizeof(T);
    for (Index first = 0; first < x.cols; first += width) {
      const Index count = std::min(width, x.cols - first);
      Part squares{};
      for (Index i = rows.begin; i < rows.end; ++i) {
        const Part own = *reinterpret_cast<const Part*>(x.row(i) + first);
        Part pull = steepest * own;
        for (Index e = offsets[i]; e < offsets[i + 1]; ++e) {
          const Index j = ends[e];
          const T* const row = j < x.rows ? x.row(j) : ghosts + (j - x.rows) * x.row_stride;
          const Part gap = own - *reinterpret_cast<const Part*>(row + first);
          pull -= weights[e] * gap;
          squares += weights[e] * gap * gap;
        }
        for (Index c = 0; c < count && pulls.cols > 0; ++c) pulls.row(i)[first + c] = pull[c];
      }
      for (Index c = 0; c < count; ++c) roughness[first + c] += squares[c] / 2.0;
    }
  }
};

/// The edges are scaled so that no row's add up to more than 1.
template <Scalar T>
class Neighbours {
 public:
  /// Twice the largest degree bounds the Laplacian, so it is a curvature that suits every row.
  static constexpr double steepest = 2;

  /// What a call of `pull` needs, to be kept for the next.
  struct Room {
    std::vector<T> outgoing;
    std::vector<T> ghosts;
    std::vector<double> roughness;
  };

  /// Collective. `group` has one process for each range of `bounds`, in their order. Throws for a
  /// graph of another size, one that is not symmetric, or a weight that is negative or not finite.
  Neighbours(const Graph& graph, const AnyCommunicator& all, const AnyCommunicator& group,
             const std::vector<Index>& bounds, const char* factor)
      : group_(group), mine_{bounds[group.rank()], bounds[group.rank() + 1]} {
    std::array<std::uint64_t, 2> sums{};  // of each edge's checksum, and of its mirror image's
    std::vector<double> weights;
    together(all, [&] {
      if (graph.shape() != Shape{bounds.back(), bounds.back()}) {
        refuse("the graph of ", factor, " is ", graph.shape(),
               ", but the matrix as it is fitted needs ", "one of ",
               Shape{bounds.back(), bounds.back()});
      }
      weights = read(graph, factor, sums);
      find_partners(bounds);
    });
    sum_in_place(group, sums);
    if (sums[0] != sums[1]) {
      refuse("the graph of ", factor, " is not symmetric: give its sum with its transpose");
    }
    checksum = sums[0];
    degree = max_of(group, degree);
    for (const double weight : weights) weights_.push_back(static_cast<T>(weight / degree));
  }

  double degree = 0;           ///< the largest sum of a row's weights, as they were given
  std::uint64_t checksum = 0;  ///< the same in any layout

  /// Collective. Fills `pulls`, unless it is empty, as PullRows does. It returns the roughness of
  /// each component over the whole factor, which lies in the room.
  std::span<const double> pull(const DenseBlock<T>& factor, DenseView<T> pulls, int threads,
                               Room& room) const {
    static const Isa isa = best_isa();
    const DenseView<const T> x = factor.view();
    fetch_ghosts(x, room);
    const Index stride = x.cols + 16;  // keeps the threads' sums in different lines of the cache
    room.roughness.assign(threads * stride, 0);
    share_out(x.rows < 4096 ? 1 : threads, x.rows, [&](int thread, Range part) {
      const FlushSubnormals flush;
      for_each_piece(part, 256, [&](Range rows) {
        run(isa,
            PullRows<T>{rows, offsets_.data(), ends_.data(), weights_.data(), x, room.ghosts.data(),
                        pulls, T{steepest}, room.roughness.data() + thread * stride});
      });
    });
    const auto sums = std::span{room.roughness}.first(x.cols);
    for (Index e = stride; e < threads * stride; ++e)
      room.roughness[e % stride] += room.roughness[e];
    sum_in_place(group_, sums);
    return sums;
  }

 private:
  /// A process that holds some of the neighbours. By symmetry it needs just the rows that have
  /// them.
  struct Partner {
    int rank = 0;
    std::vector<Index> sent{};  ///< rows of this process, in order
    Range ghosts{};
  };

  /// Fills the offsets and the ends, which are still rows of the whole factor, and returns the
  /// weights.
  std::vector<double> read(const Graph& graph, const char* factor,
                           std::span<std::uint64_t, 2> sums) {
    struct Edge {
      Index from;
      Index to;
      double weight;
    };
    std::vector<Edge> edges;
    graph.read(mine_, [&](Index i, Index j, double weight) {
      if (!std::isfinite(weight) || weight < 0) {
        refuse("the graph of ", factor, " has ", weight, " at row ", i + 1, ", column ", j + 1,
               " (counting from 1): its weights must be finite and not negative");
      }
      if (i != j && weight > 0) edges.push_back({i, j, weight});
    });
    const auto place = [](const Edge& edge) { return std::pair{edge.from, edge.to}; };
    if (!std::ranges::is_sorted(edges, {}, place)) std::ranges::sort(edges, {}, place);
    offsets_.assign(mine_.size() + 1, 0);
    std::vector<double> weights;
    for (double sum = 0; const auto [i, j, weight] : edges) {
      sum = offsets_[i - mine_.begin + 1]++ == 0 ? weight : sum + weight;
      degree = std::max(degree, sum);
      ends_.push_back(j);
      weights.push_back(weight);
      sums[0] += checksum_term(static_cast<float>(weight), i, j);
      sums[1] += checksum_term(static_cast<float>(weight), j, i);
    }
    std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
    return weights;
  }

  /// Also turns the ends into local rows and ghosts.
  void find_partners(const std::vector<Index>& bounds) {
    const auto is_mine = [&](Index j) { return j >= mine_.begin && j < mine_.end; };
    std::vector<Index> ghosts;
    std::ranges::remove_copy_if(ends_, std::back_inserter(ghosts), is_mine);
    std::ranges::sort(ghosts);
    ghosts.erase(std::ranges::unique(ghosts).begin(), ghosts.end());
    const auto ghost_of = [&](Index j) {
      return std::ranges::lower_bound(ghosts, j) - ghosts.begin();
    };

    // In this order the pairs form rounds, so that no long chain of processes waits in turn.
    std::map<int, Partner> by_round;
    for (Index i = 0; i < mine_.size(); ++i) {
      for (Index& j : std::span{ends_}.subspan(offsets_[i], offsets_[i + 1] - offsets_[i])) {
        if (is_mine(j)) {
          j -= mine_.begin;
          continue;
        }
        const auto owner =
            static_cast<int>(std::ranges::upper_bound(bounds, j) - bounds.begin() - 1);
        Partner& partner = by_round[owner ^ group_.rank()];
        partner.rank = owner;
        partner.ghosts = {ghost_of(bounds[owner]), ghost_of(bounds[owner + 1])};
        if (partner.sent.empty() || partner.sent.back() != i) partner.sent.push_back(i);
        j = mine_.size() + ghost_of(j);
      }
    }
    for (auto& [round, partner] : by_round) partners_.push_back(std::move(partner));
    ghosts_ = std::ssize(ghosts);
  }

  void fetch_ghosts(DenseView<const T> x, Room& room) const {
    const Index stride = x.row_stride;
    room.ghosts.resize(ghosts_ * stride);
    for (const Partner& partner : partners_) {
      room.outgoing.clear();
      for (const Index i : partner.sent) {
        room.outgoing.insert(room.outgoing.end(), x.row(i), x.row(i) + stride);
      }
      const auto incoming = std::span{room.ghosts}.subspan(partner.ghosts.begin * stride,
                                                           partner.ghosts.size() * stride);
      group_.exchange(std::as_bytes(std::span{room.outgoing}), partner.rank,
                      std::as_writable_bytes(incoming), partner.rank);
    }
  }

  AnyCommunicator group_;
  Range mine_;
  std::vector<Index> offsets_;
  std::vector<Index> ends_;
  std::vector<T> weights_;
  std::vector<Partner> partners_;
  Index ghosts_ = 0;
};

}  // namespace dnmf::detail
