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
  return changed(a, threads, [expected, most](const Line<T>& line, T* to) {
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
        scan_{fit.plan.threads, std::clamp<Index>(fit.plan.host_bytes / 8, 4_KiB, 4_MiB)} {
    if (matrix.weights) weights_.emplace(*matrix.weights);
  }

  /// Collective.
  Residuals residuals(double limit) const {
    struct alignas(64) Part : Residuals {};
    std::vector<Part> parts(scan_.threads);
    for_each_residual([&](int thread, double, double r) {
      Residuals& sums = parts[thread];
      const double clipped = std::min(r, limit);
      sums.loss += clipped * (r - clipped / 2);
      sums.clipped_loss += clipped * clipped / 2;
      sums.squares += clipped * r;
      sums.outliers += r > limit ? 1 : 0;
    });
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
  double typical_residual() const {
    constexpr double deviation_by_median = 1.4826,
                     rounding = 16 * std::numeric_limits<T>::epsilon();
    std::vector<SizeHistogram> sizes(scan_.threads);
    for_each_residual([&](int thread, double value, double r) {
      if (value > 0) sizes[thread].add(std::max(r, rounding * value));
    });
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
    return filled(block, slot, [&](int, double, double weight, double r) {
      return r > limit_ ? weight * limit_ / r : weight;
    });
  }
  bool is_sparse() const override { return is_sparse_; }
  Axis major() const override { return a_.major(); }
  Index entries(Block block) const override {
    return is_sparse_ ? a_.entries(block) : block.shape().size();
  }

 private:
  /// Collective. Calls visit(thread, a·√weight, |r|) for each known entry.
  template <std::invocable<int, double, double> Visit>
  void for_each_residual(const Visit& visit) const {
    together(matrix_.a.comm(), [&] {
      Reweighing reader = *this;
      BatchSlot<T> slot;
      const Range lines = a_.block().along(major()), across = a_.block().along(other(major()));
      const Index line_bytes =
          entries(a_.block()) * 2 * size_of<T> / std::max<Index>(lines.size(), 1) + 8;
      for_each_piece(across.empty() ? Range{} : lines, scan_.batch_bytes / line_bytes + 1,
                     [&](Range some) {
                       reader.filled(Block::oriented(major(), some, across), slot,
                                     [&](int thread, double value, double weight, double r) {
                                       if (weight > 0 && !std::isnan(value)) {
                                         visit(thread, value * std::sqrt(weight), r);
                                       }
                                       return weight;
                                     });
                     });
    });
  }

  /// A batch like that of the weights, which holds make(thread, a, weight, |r|) for each entry.
  template <std::invocable<int, double, double, double> Make>
  Batch<T> filled(Block block, BatchSlot<T>& slot, const Make& make) {
    const auto by_lines = [&](Batch<T> batch) {
      return major() == Axis::rows ? batch : transposed(batch);
    };
    BatchSlot<T> a_room, weights_room;
    const Batch<T> values = by_lines(a_.read(block, a_room));
    const Batch<T> weights = weights_ ? by_lines(weights_->read(block, weights_room)) : values;
    const Block place = block.within(a_.block());
    const DenseView<const T> x = factors_[major()].view().slice_rows(place.along(major()));
    const DenseView<const T> y =
        factors_[other(major())].view().slice_rows(place.along(other(major())));
    const auto made = [&](int thread, Index i, Index j, T value, T given) {
      const double weight = weights_ ? given : 1;
      double estimate = 0;
      for (Index c = 0; c < x.cols; ++c) estimate += static_cast<double>(x(i, c)) * y(j, c);
      const double r = std::abs(value - estimate) * std::sqrt(weight);
      return static_cast<T>(make(thread, value, weight, r));
    };
    const Batch<T> batch = is_sparse_ ? stored(block, slot, values, weights, made)
                                      : whole(block, slot, values, weights, made);
    for (const Axis axis : both_axes) factors_[axis].storage().evict();
    return batch;
  }

  template <std::invocable<int, Index, Index, T, T> Make>
  Batch<T> stored(Block block, BatchSlot<T>& slot, const Batch<T>& values, const Batch<T>& weights,
                  const Make& make) const {
    const SparseView<T> a = std::get<SparseView<T>>(values), by = std::get<SparseView<T>>(weights);
    const SparseArrays<T> out = slot.sparse(block.shape(), a.entries(), major());
    for (Index i = 0; i <= a.lines(); ++i) out.offsets[i] = a.offsets[i] - a.offsets[0];
    share_out(scan_.threads, a.lines(), [&](int thread, Range part) {
      for (Index i = part.begin; i < part.end; ++i) {
        for (Index n = out.offsets[i]; n < out.offsets[i + 1]; ++n) {
          const Index j = out.indices[n] = a.indices[a.offsets[0] + n];
          out.values[n] =
              make(thread, i, j, a.values[a.offsets[0] + n], by.values[by.offsets[0] + n]);
        }
      }
    });
    return out.view();
  }

  template <std::invocable<int, Index, Index, T, T> Make>
  Batch<T> whole(Block block, BatchSlot<T>& slot, const Batch<T>& values, const Batch<T>& weights,
                 const Make& make) const {
    const DenseView<T> out = slot.dense(block.shape(), major());
    const DenseView<T> lines = major() == Axis::rows ? out : out.transposed();
    share_out(scan_.threads, lines.rows, [&](int thread, Range part) {
      for (Index i = part.begin; i < part.end; ++i) {
        for (Index j = 0; j < lines.cols; ++j) {
          lines(i, j) =
              make(thread, i, j, value_at(values, i, j), weights_ ? value_at(weights, i, j) : T{1});
        }
      }
    });
    return out.as_const();
  }

  PreparedMatrix<T> matrix_;
  BlockReader<T> a_;
  std::optional<BlockReader<T>> weights_;
  ByAxis<DenseBlock<T>> factors_;  ///< both tall
  bool is_sparse_;
  Scan scan_;
  double limit_ = 0;
};

}  // namespace dnmf::detail
