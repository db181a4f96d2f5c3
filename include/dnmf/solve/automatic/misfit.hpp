// Which lines of a matrix a fit explains badly, or depends on most.
#pragma once

#include <dnmf/cpu/kernels/sparse.hpp>
#include <dnmf/solve/fitted_factors.hpp>
#include <dnmf/view/line_values.hpp>

namespace dnmf::detail {

/// Turns the estimates of some entries into their misfits.
template <Scalar T>
struct Misfits {
  const T* entries;
  T* estimates;
  Index count;
  Misfit<T> misfit;

  /// Returns their sum.
  template <int Bytes>
  DNMF_KERNEL double run() const {
    const T* const in = entries;
    T* const out = estimates;
    const Misfit<T> of = misfit;  // copied, since a store to `out` might change a member
    T sum = 0;
    DNMF_VECTORIZE(reduction(+ : sum))
    for (Index n = 0; n < count; ++n) {
      out[n] = of(in[n], out[n]);
      sum += out[n];
    }
    return sum;
  }
};

/// A matrix with a fit of it. Every member is collective.
template <Scalar T>
struct FittedMatrix {
  const Problem<T>& whole;  ///< of which the matrix may be a sample
  const AnyMatrix<T>& a;
  const std::optional<AnyMatrix<T>>& weights;
  const Factorization<T>& fit;
  double beta;      ///< of the loss that it was fitted under
  Holdout holdout;  ///< Its hidden entries are never looked at.
  ByAxis<DenseBlock<T>> factors{tall_factor(fit, Axis::rows), tall_factor(fit, Axis::cols)};

  const T* row_of(Axis axis, Index line) const {
    return factors[axis].view().row(line - a.block().along(axis).begin);
  }

  LineValues<double> zeros(Axis axis) const {
    const auto* folder = is_spilled(fit.plan, axis) ? &fit.plan.scratch : nullptr;
    return together(a.comm(), [&] { return LineValues<double>{a.block().along(axis), folder}; });
  }

  /// The weighted sum of each line's misfits. It reads the matrix once.
  LineValues<double> misfits(Axis axis) const {
    const LineValues<double> sums = zeros(axis);
    const bool has_zeros = BlockReader<T>{a}.is_sparse() && !whole.loss.observed_only;
    together(a.comm(), [&] {
      const Misfit<T> misfit{power(), whole.totals.scale, has_zeros};
      if (!add_on_device(misfit, axis, sums)) add_on_host(misfit, axis, sums);
      if (has_zeros) add_zeros(axis, sums);
    });
    sums.sum_over(whole.sharers[axis]);
    return sums;
  }

  /// This process's part of a row. Not collective.
  Batch<T> read_row(Index row, BatchSlot<T>& slot) const {
    const Block mine = a.block(), line{{row, row + 1}, mine.cols};
    BlockReader<T> reader{a};
    // The host would have to fetch every column that is compressed on a GPU.
    const auto scanner =
        reader.is_sparse() && reader.major() == Axis::cols ? this->scanner() : nullptr;
    if (!scanner) return reader.read(line, slot);
    const ByAxis<ChosenLines> chosen{{{row - mine.rows.begin}, {1.0}},
                                     ChosenLines::all(mine.cols.size())};
    const auto copy = scanner->copy(chosen, line, fit.plan.spare_device_bytes);
    return copy ? copy->read(line, slot) : reader.read(line, slot);
  }

  /// Each line's share of each component's sum of squares, added up. That is its leverage where the
  /// components are orthogonal, and it is large in any case for a line of a rare kind.
  LineValues<double> leverages(Axis axis) const {
    const Index k = fit.w.cols(), first = a.block().along(axis).begin;
    std::vector<double> inverses = component_totals(fit, axis);
    for (double& total : inverses) total = total > 0 ? 1 / total : 0;
    const LineValues<double> sums = zeros(axis);
    for_each_part(factors[axis], [&](DenseView<T> x, Range where) {
      for (Index i = 0; i < x.rows; ++i) {
        double sum = 0;
        for (Index j = 0; j < k; ++j) sum += 1.0 * x(i, j) * x(i, j) * inverses[k + j];
        sums[first + where.begin + i] = sum;
      }
    });
    return sums;
  }

  /// About what a misfit of 1 adds to the loss.
  double loss_of_a_misfit() const { return std::exp2(power() - 1); }

  /// The mean of a value over all lines of an axis.
  double mean(Axis axis, const LineValues<double>& values) const {
    return values.total(whole.sharers[other(axis)]) / a.shape().along(axis);
  }

 private:
  /// A long line is taken in pieces, which bounds a thread's memory.
  static constexpr Index longest = 2048;

  struct LineRoom {
    std::vector<T> estimates = std::vector<T>(longest + 16);
    std::vector<SparseIndex> every_index = count_up();
    BatchSlot<T> weights;
  };

  static std::vector<SparseIndex> count_up() {
    std::vector<SparseIndex> indices(longest + 2 * entries_ahead);
    for (Index n = 0; n < std::ssize(indices); ++n) indices[n] = static_cast<SparseIndex>(n);
    return indices;
  }

  int power() const { return beta >= 1.5 ? 0 : beta >= 0.5 ? 1 : 2; }

  std::unique_ptr<DeviceScanner<T>> scanner() const {
    return scanner_of(a, whole.work.resources, fit.plan);
  }

  bool add_on_device(const Misfit<T>& misfit, Axis axis, const LineValues<double>& sums) const {
    const auto on_device = scanner();
    EntryTerm<T> term{.kind = EntryTerm<T>::Kind::misfit,
                      .factors = {factors.rows.view(), factors.cols.view()},
                      .misfit = misfit,
                      .holdout = holdout};
    return on_device && weigh(term, a, weights, whole.loss.observed_only) &&
           on_device->sum_lines(axis, term, fit.plan.spare_device_bytes, &sums[sums.lines.begin]);
  }

  void add_on_host(const Misfit<T>& misfit, Axis axis, const LineValues<double>& sums) const {
    Scan scan = whole.scan;
    // Threads would share the sums, or the source of the weights.
    if (BlockReader<T>{a}.major() != axis || weights) scan.threads = 1;
    std::vector<LineRoom> rooms(scan.threads);
    for_each_line<T>(a, scan, [&](int thread, const Line<T>& line) {
      add_line(line, misfit, rooms[thread], axis, sums);
      if (line.number % 1024 == 0) factors.rows.storage().evict(), factors.cols.storage().evict();
    });
  }

  void add_line(Line<T> line, const Misfit<T>& of, LineRoom& room, Axis axis,
                const LineValues<double>& sums) const {
    static const Isa isa = best_isa();
    const Axis across = other(line.axis);
    const Range places = a.block().along(across);
    const Block strip = Block::oriented(line.axis, Range{line.number, line.number + 1}, places);
    const Batch<T> weighing =
        weights ? BlockReader<T>{*weights}.read(strip, room.weights) : Batch<T>{};
    for (Index left = line.size; left > 0; left -= line.size) {
      line.size = std::min(left, longest);
      const Index begin = 0;
      const SparseRows<T> entries{
          1,           &begin, &line.size,   line.indices ? line.indices : room.every_index.data(),
          line.values, 0,      line.size - 1};
      const DenseView<const T> y = factors[across].view();
      T* const misfit = room.estimates.data();
      run(isa, SampleEstimates<T>{entries,
                                  {row_of(line.axis, line.number), 1, y.cols, y.row_stride},
                                  y.slice_rows({line.first - places.begin, y.rows}),
                                  misfit});
      double sum = run(isa, Misfits<T>{line.values, misfit, line.size, of});
      if (weights || holdout.active() || line.axis != axis) {
        sum = 0;
        for (Index e = 0; e < line.size; ++e) {
          const auto [i, j] = line.place(e);
          if (holdout.hides(i, j)) continue;
          const double weight =
              weights ? value_at(weighing, i - strip.rows.begin, j - strip.cols.begin) : 1;
          (line.axis == axis ? sum : sums[axis == Axis::rows ? i : j]) += weight * misfit[e];
        }
      }
      if (line.axis == axis) sums[line.number] += sum;
      line.values += line.size;
      line.indices ? void(line.indices += line.size) : void(line.first += line.size);
    }
  }

  /// What the lines would have if they were all zeros: the sum of their estimates, or its square.
  void add_zeros(Axis axis, const LineValues<double>& sums) const {
    Workers workers{whole.plan.threads, best_isa()};
    const Loss loss{Product::linear, power() == 0 ? 2.0 : 1.0};
    const auto held =
        group_summaries(factors[other(axis)], loss, workers, 1, [](Index) { return 0; });
    const DenseView<const double> s = held.view();
    const double scale = std::pow(whole.totals.scale, loss.beta);
    for_each_part(factors[axis], [&](DenseView<T> x, Range where) {
      share_out(whole.plan.threads, x.rows, [&](int, Range part) {
        for (Index i = part.begin; i < part.end; ++i) {
          double sum = 0;
          for (Index j = 0; j < s.rows; ++j) {
            const double by = loss.is_frobenius() ? x(i, j) : 1;
            if (by > 0) sum += by * std::inner_product(s.row(j), s.row(j) + x.cols, x.row(i), 0.0);
          }
          sums[sums.lines.begin + where.begin + i] += scale * sum;
        }
      });
    });
  }
};

}  // namespace dnmf::detail
