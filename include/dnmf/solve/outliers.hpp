// What a robust fit needs to know of a matrix's entries: which are spikes, and how far each lies
// from a fit. These are passes on the host, outside the loop.
#pragma once

#include <dnmf/solve/automatic/stand_ins.hpp>
#include <dnmf/solve/fitted_factors.hpp>

namespace dnmf::detail {

/// Counts numbers above zero by their size, so that a quantile needs no sorting and adds up over
/// threads and processes. Each power of two has 32 bins.
class SizeHistogram {
 public:
  /// Numbers beyond the range of a float count as its ends.
  void add(double size) {
    const double most = std::numeric_limits<float>::max();
    ++counts_[std::bit_cast<std::uint32_t>(static_cast<float>(std::min(size, most))) >> shift];
  }

  /// Collective. The size below which that share of all threads' numbers lie; 0 if there are none.
  static double quantile(const AnyCommunicator& comm, std::span<SizeHistogram> threads,
                         double share) {
    std::vector<Index>& counts = threads.front().counts_;
    for (const SizeHistogram& other : threads.subspan(1)) {
      std::ranges::transform(counts, other.counts_, counts.begin(), std::plus{});
    }
    sum_in_place(comm, counts);
    double left = share * static_cast<double>(std::reduce(counts.begin(), counts.end()));
    for (std::uint32_t bin = 0; bin < counts.size(); left -= static_cast<double>(counts[bin++])) {
      if (counts[bin] == 0 || left > static_cast<double>(counts[bin])) continue;
      const double low = std::bit_cast<float>(bin << shift);
      const double high = std::bit_cast<float>((bin + 1) << shift);
      return std::lerp(low, high, left / static_cast<double>(counts[bin]));
    }
    return 0;
  }

 private:
  static constexpr unsigned shift = 18;

  std::vector<Index> counts_ = std::vector<Index>(1U << (31 - shift));
};

/// Collective. For each of this process's lines, the geometric mean of its entries above zero.
template <Scalar T>
ByAxis<LineValues<double>> typical_entries(const AnyMatrix<T>& a) {
  ByAxis<LineValues<double>> logs, counts;
  together(a.comm(), [&] {
    for (const Axis axis : both_axes) {
      logs[axis] = {a.block().along(axis), nullptr};
      counts[axis] = {a.block().along(axis), nullptr};
    }
    for_each_line<T>(a, {1, 1_MiB}, [&](int, const Line<T>& line) {
      for (Index e = 0; e < line.size; ++e) {
        if (!(line.values[e] > 0 && std::isfinite(line.values[e]))) continue;
        const double log = std::log(static_cast<double>(line.values[e]));
        const auto [i, j] = line.place(e);
        logs.rows[i] += log, logs.cols[j] += log;
        ++counts.rows[i], ++counts.cols[j];
      }
    });
  });
  for (const Axis axis : both_axes) {
    const AnyCommunicator sharers = sharers_of(a.comm(), a.layout().grid, axis);
    logs[axis].sum_over(sharers);
    counts[axis].sum_over(sharers);
    for (Index n = logs[axis].lines.begin; n < logs[axis].lines.end; ++n) {
      logs[axis][n] = std::exp(logs[axis][n] / std::max(counts[axis][n], 1.0));
    }
  }
  return logs;
}

/// Collective. The matrix with its highest entries cut down, each being set against what is typical
/// of its row and its column. An entry that a fit would refuse stays as it is.
template <Scalar T>
AnyMatrix<T> without_spikes(const AnyMatrix<T>& a) {
  // Spikes of up to a twentieth of the entries are all cut.
  constexpr double kept_share = 0.95;
  const int threads = default_threads();
  const ByAxis<LineValues<double>> typical = typical_entries(a);
  const double unit = typical.cols.total(sharers_of(a.comm(), a.layout().grid, Axis::rows)) /
                      static_cast<double>(a.cols());
  const auto expected = [typical, unit](const Line<T>& line, Index e) {
    const auto [i, j] = line.place(e);
    return typical.rows[i] / unit * typical.cols[j];
  };
  std::vector<SizeHistogram> ratios(threads);
  together(a.comm(), [&] {
    for_each_line<T>(a, {threads, 1_MiB}, [&](int thread, const Line<T>& line) {
      for (Index e = 0; e < line.size; ++e) {
        if (line.values[e] > 0) ratios[thread].add(line.values[e] / expected(line, e));
      }
    });
  });
  const double most = SizeHistogram::quantile(a.comm(), ratios, kept_share);
  return edited<T>(a, {}, [expected, most](const Line<T>& line, T* to) {
    for (Index e = 0; e < line.size; ++e) {
      const T value = line.values[e];
      const bool may_be_cut = value > 0 && std::isfinite(value);
      to[e] =
          may_be_cut ? static_cast<T>(std::min<double>(value, most * expected(line, e))) : value;
    }
  });
}

/// Sums over the known entries, of weighted residuals r with a limit.
struct Residuals {
  double loss = 0;          ///< Huber's
  double clipped_loss = 0;  ///< the same, with no r beyond the limit
  double squares = 0;       ///< Σ r²·min(1, limit/|r|)
  double outliers = 0;      ///< how many are beyond the limit
};

/// A matrix beside a fit of it. As a source, it gives each entry's weight times min(1, limit/|r|),
/// where r is the residual times the root of that weight.
template <Scalar T>
class Reweighing final : public BatchSource<T> {
 public:
  /// Without `only_stored`, the zeros of a sparse matrix have residuals too.
  Reweighing(const PreparedMatrix<T>& matrix, const Factorization<T>& fit, bool only_stored)
      : matrix_(matrix),
        a_(matrix.a),
        factors_{tall_factor(fit, Axis::rows), tall_factor(fit, Axis::cols)},
        is_sparse_(only_stored && a_.is_sparse()),
        rank_(fit.w.cols()),
        threads_(fit.plan.threads) {
    if (matrix.weights) weights_.emplace(*matrix.weights);
  }

  /// Collective.
  Residuals residuals(double limit) {
    struct alignas(64) Part : Residuals {};
    std::vector<Part> parts(threads_);
    const auto add = [&](int thread, const Seen& entry) {
      if (!entry.is_known()) return;
      Residuals& sums = parts[thread];
      const double r = entry.r, clipped = std::min(r, limit);
      sums.loss += clipped * (r - clipped / 2);
      sums.clipped_loss += clipped * clipped / 2;
      sums.squares += clipped * r;
      sums.outliers += r > limit ? 1 : 0;
    };
    together(matrix_.a.comm(), [&] { walk(a_.block(), nullptr, add); });
    std::array<double, 4> all{};
    for (const Residuals& part : parts) {
      all = {all[0] + part.loss, all[1] + part.clipped_loss, all[2] + part.squares,
             all[3] + part.outliers};
    }
    sum_in_place(matrix_.a.comm(), all);
    return {.loss = all[0], .clipped_loss = all[1], .squares = all[2], .outliers = all[3]};
  }

  /// Collective. The deviation of normal residuals with the same median size, over the entries
  /// above zero. It is never less than rounding leaves.
  double typical_residual() {
    constexpr double deviation_by_median = 1.4826,
                     rounding = 16 * std::numeric_limits<T>::epsilon();
    std::vector<SizeHistogram> sizes(threads_);
    const auto add = [&](int thread, const Seen& entry) {
      if (!entry.is_known() || entry.value == 0) return;
      sizes[thread].add(std::max(entry.r, rounding * entry.value * std::sqrt(entry.weight)));
    };
    together(matrix_.a.comm(), [&] { walk(a_.block(), nullptr, add); });
    const double median = SizeHistogram::quantile(matrix_.a.comm(), sizes, 0.5);
    return median > 0 ? deviation_by_median * median : 1;
  }

  /// The matrix with the new weights. It is streamed like them, so that a plan counts both.
  PreparedMatrix<T> matrix(double limit) const {
    const AnyMatrix<T>& a = matrix_.a;
    const auto weights = std::make_shared<Reweighing>(*this);
    weights->limit_ = limit;
    PreparedMatrix<T> both{
        {a.comm(), a.layout(), StreamedBlock<T>{std::make_shared<BlockReader<T>>(a)}},
        matrix_.batcher};
    both.weights = {a.comm(), a.layout(), StreamedBlock<T>{weights}};
    return both;
  }

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const auto reweighed = [&](const Seen& entry) {
      return static_cast<T>(entry.r > limit_ ? entry.weight * limit_ / entry.r : entry.weight);
    };
    if (!is_sparse_) {
      const DenseView<T> out = slot.dense(block.shape(), major());
      walk(block, nullptr,
           [&](int, const Seen& entry) { out.data[entry.place] = reweighed(entry); });
      return out.as_const();
    }
    const SparseArrays<T> out = slot.sparse(block.shape(), entries(block), major());
    std::fill_n(out.offsets, block.along(major()).size() + 1, 0);
    walk(block, out.offsets, [&](int, const Seen& entry) {
      out.indices[entry.place] = static_cast<SparseIndex>(entry.index);
      out.values[entry.place] = reweighed(entry);
    });
    return out.view();
  }
  bool is_sparse() const override { return is_sparse_; }
  Axis major() const override { return a_.major(); }
  Index entries(Block block) const override {
    return is_sparse_ ? a_.entries(block) : block.shape().size();
  }

 private:
  /// An entry of a block.
  struct Seen {
    Index place = 0;  ///< among the entries of a batch of the block
    Index index = 0;  ///< along its line
    double value = 0;
    double weight = 1;
    double r = 0;  ///< the size of its weighted residual

    bool is_known() const { return weight > 0 && !std::isnan(value); }
  };

  /// Calls visit(thread, Seen) for each entry of a block, and fills in any `offsets` of its lines.
  /// It reads a small piece at a time, since no plan counts the memory for that.
  template <std::invocable<int, Seen> Visit>
  void walk(Block block, Index* offsets, const Visit& visit) {
    constexpr Index entries_for_a_thread = 32_KiB;
    if (block.empty()) return;
    const Range lines = block.along(major()), across = block.along(other(major()));
    const Index most_lines =
        entries_for_a_thread * threads_ / (entries(block) / lines.size() + 1) + 1;
    BatchSlot<T> a_room, weights_room;
    Index passed = 0;
    for_each_piece(lines, most_lines, [&](Range some) {
      const Block piece = Block::oriented(major(), some, across);
      const Batch<T> values = a_.read(piece, a_room);
      const Batch<T> weights = weights_ ? weights_->read(piece, weights_room) : values;
      const auto* const stored = is_sparse_ ? &std::get<SparseView<T>>(values) : nullptr;
      const auto end_of = [&](Index line) {
        return passed +
               (stored ? stored->offsets[line] - stored->offsets[0] : line * across.size());
      };
      share_out(threads_, some.size(), [&](int thread, Range part) {
        for (Index line = part.begin; line < part.end; ++line) {
          for (Index place = end_of(line); place < end_of(line + 1); ++place) {
            visit(thread, seen(piece, values, weights, line, place - end_of(line), place));
          }
          if (offsets) offsets[some.begin - lines.begin + line + 1] = end_of(line + 1);
        }
      });
      passed = end_of(some.size());
      for (const Axis axis : both_axes) factors_[axis].storage().evict();
    });
  }

  /// Entry number n of a line of a piece.
  Seen seen(Block piece, const Batch<T>& values, const Batch<T>& weights, Index line, Index n,
            Index place) const {
    const bool by_rows = major_ == Axis::rows;
    const auto of = [&](const Batch<T>& batch) {
      if (!is_sparse_) return by_rows ? value_at(batch, line, n) : value_at(batch, n, line);
      const SparseView<T>& stored = std::get<SparseView<T>>(batch);
      return stored.values[stored.offsets[line] + n];
    };
    const auto* const stored = is_sparse_ ? &std::get<SparseView<T>>(values) : nullptr;
    Seen entry{.place = place,
               .index = stored ? stored->indices[stored->offsets[line] + n] : n,
               .value = of(values),
               .weight = weights_ ? of(weights) : 1};
    const Block corner = piece.within(a_.block());
    const T* const w = factors_.rows.view().row(corner.rows.begin + (by_rows ? line : entry.index));
    const T* const h = factors_.cols.view().row(corner.cols.begin + (by_rows ? entry.index : line));
    double estimate = 0;
    for (Index c = 0; c < rank_; ++c) estimate += static_cast<double>(w[c]) * h[c];
    entry.r = std::abs(entry.value - estimate) * std::sqrt(entry.weight);
    return entry;
  }

  PreparedMatrix<T> matrix_;
  BlockReader<T> a_;
  std::optional<BlockReader<T>> weights_;
  ByAxis<DenseBlock<T>> factors_;  ///< both tall
  bool is_sparse_;
  Axis major_ = a_.major();
  Index rank_;
  int threads_;
  double limit_ = 0;
};

}  // namespace dnmf::detail
