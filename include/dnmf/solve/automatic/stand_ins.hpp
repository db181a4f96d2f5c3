// Easier problems that stand in for a job's own in its early stages.
#pragma once

#include <dnmf/solve/automatic/tuning.hpp>
#include <dnmf/solve/line_values.hpp>
#include <dnmf/solve/problem.hpp>

namespace dnmf::detail {

/// Another matrix, with a change made to each line as it is read. A plan keeps its batches where
/// there is room, and else the change is made again for each pass.
template <Scalar T>
class ChangedSource final : public BatchSource<T> {
 public:
  /// It gets a line, and where to write its new values.
  using Change = std::function<void(const Line<T>&, T*)>;

  ChangedSource(const AnyMatrix<T>& a, int threads, Change change)
      : a_(a), threads_(threads), change_(std::move(change)) {}

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const Batch<T> batch = a_.read(block, room_);
    const auto* const sparse = std::get_if<SparseView<T>>(&batch);
    if (sparse == nullptr) {
      const Axis major = std::get<DenseView<const T>>(batch).major();
      const DenseView<T> out = slot.dense(block.shape(), major);
      for_each_line<T>(batch, block, threads_, [&](int, const Line<T>& line) {
        change_(line, out.data + (line.number - block.along(major).begin) * line.size);
      });
      return out.as_const();
    }
    const Index first = sparse->offsets[0];
    const SparseArrays<T> out = slot.sparse(block.shape(), sparse->entries(), sparse->compressed);
    for (Index i = 0; i <= sparse->lines(); ++i) out.offsets[i] = sparse->offsets[i] - first;
    for_each_line<T>(batch, block, threads_, [&](int, const Line<T>& line) {
      const Index at = line.values - sparse->values - first;
      std::copy_n(line.indices, line.size, out.indices + at);
      change_(line, out.values + at);
    });
    return out.view();
  }
  bool is_sparse() const override { return a_.is_sparse(); }
  Axis major() const override { return a_.major(); }
  Index entries(Block block) const override { return a_.entries(block); }
  void read_ahead(Block block) override { a_.read_ahead(block); }

 private:
  BlockReader<T> a_;
  int threads_;
  Change change_;
  BatchSlot<T> room_;
};

template <Scalar T>
AnyMatrix<T> changed(const AnyMatrix<T>& a, int threads, typename ChangedSource<T>::Change change) {
  return {a.comm(), a.layout(),
          StreamedBlock<T>{std::make_shared<ChangedSource<T>>(a, threads, std::move(change))}};
}

/// The matrix with the square roots of its weights. Uneven weights make poor minima.
template <Scalar T>
PreparedMatrix<T> tempered(const PreparedMatrix<T>& matrix, int threads) {
  PreparedMatrix<T> easier{matrix.a, matrix.batcher};
  easier.weights = changed(*matrix.weights, threads, [](const Line<T>& line, T* to) {
    for (Index e = 0; e < line.size; ++e) to[e] = std::sqrt(line.values[e]);
  });
  return easier;
}

/// Least squares on a matrix whose lines are divided by the roots of their sums is near to the KL
/// loss on the matrix itself. Its iterations cost less, far fewer are needed, and its minima are
/// usually better. Every member is collective.
template <Scalar T>
class Standardised {
 public:
  Standardised(const Problem<T>& whole, const AnyMatrix<T>& a) : whole_(whole), a_(a) {
    together(a.comm(), [&] {
      for (const Axis axis : both_axes) {
        scales_[axis] = {a.block().along(axis),
                         is_spilled(whole.plan, axis) ? &whole.plan.scratch : nullptr};
      }
      if (add_on_device()) return;
      for_each_line<T>(a, {1, whole.scan.batch_bytes},
                       [&](int, const Line<T>& line) { add(line); });
    });
    for (const Axis axis : both_axes) {
      const LineValues<double>& sums = scales_[axis];
      sums.sum_over(whole.sharers[axis]);
      const double mean = sums.total(whole.sharers[other(axis)]) / a.shape().along(axis);
      // A nearly empty line would otherwise count for as much as any, and its noise with it.
      const double cushion = axis == Axis::rows ? tuning::row_cushion : tuning::column_cushion;
      for (Index i = sums.lines.begin; i < sums.lines.end; ++i) {
        sums[i] = mean > 0 ? 1 / std::sqrt(sums[i] / mean + cushion) : 1;
      }
    }
  }

  AnyMatrix<T> matrix() const {
    const auto copy = together(a_.comm(), [&] { return copy_on_device(); });
    if (copy) return {a_.comm(), a_.layout(), StreamedBlock<T>{copy}};
    return changed(a_, whole_.scan.threads, [scales = scales_](const Line<T>& line, T* to) {
      const double own = scales[line.axis][line.number];
      const LineValues<double>& across = scales[other(line.axis)];
      const double* const others = &across[line.first];
      for (Index e = 0; e < line.size; ++e) {
        to[e] = static_cast<T>(own * others[line.indices ? line.indices[e] : e] * line.values[e]);
      }
    });
  }

  /// Factors of the matrix as those of the stand-in or, with `back`, the other way.
  ByAxis<GivenFactor> converted(ByAxis<GivenFactor> factors, bool back) const {
    for (const Axis axis : both_axes) {
      if (!factors[axis]) continue;
      const auto read = [=, factor = factors[axis], scales = scales_[axis]](Block block,
                                                                            DenseView<double> to) {
        factor.read(block, to);
        const Index first = block.along(axis).begin;
        const DenseView<double> tall = axis == Axis::rows ? to : to.transposed();
        for (Index i = 0; i < tall.rows; ++i) {
          const double scale = back ? 1 / scales[first + i] : scales[first + i];
          for (Index c = 0; c < tall.cols; ++c) tall(i, c) *= scale;
        }
      };
      factors[axis] = {factors[axis].shape(), read};
    }
    return factors;
  }

 private:
  std::unique_ptr<DeviceScanner<T>> scanner() const {
    return scanner_of(a_, whole_.work.resources, whole_.plan);
  }
  /// The other half is for a sample, or for the stand-in's own fit.
  Index device_room() const { return whole_.plan.spare_device_bytes / 2; }

  bool add_on_device() const {
    const auto on_device = scanner();
    const auto add_up = [&](Axis axis) {
      return on_device->sum_lines(axis, {}, device_room(),
                                  &scales_[axis][scales_[axis].lines.begin]);
    };
    // The longer side needs the more room, so if that is done then so is the other.
    const Axis longer = a_.block().rows.size() > a_.block().cols.size() ? Axis::rows : Axis::cols;
    return on_device && add_up(longer) && add_up(other(longer));
  }

  std::shared_ptr<BatchSource<T>> copy_on_device() const {
    const auto on_device = scanner();
    if (!on_device) return nullptr;
    ByAxis<ChosenLines> chosen;
    for (const Axis axis : both_axes) {
      const Range lines = scales_[axis].lines;
      chosen[axis] = ChosenLines::all(lines.size());
      std::copy_n(&scales_[axis][lines.begin], lines.size(), chosen[axis].scales.begin());
    }
    return on_device->copy(chosen, a_.block(), device_room());
  }

  void add(const Line<T>& line) const {
    if (line.size == 0) return;
    double* const others = &scales_[other(line.axis)][line.first];
    double sum = 0;
    if (line.indices) {
      for (Index e = 0; e < line.size; ++e)
        sum += line.values[e], others[line.indices[e]] += line.values[e];
    } else {
      DNMF_VECTORIZE(reduction(+ : sum))
      for (Index e = 0; e < line.size; ++e) sum += line.values[e], others[e] += line.values[e];
    }
    scales_[line.axis][line.number] += sum;
  }

  const Problem<T>& whole_;
  AnyMatrix<T> a_;
  ByAxis<LineValues<double>> scales_;
};

}  // namespace dnmf::detail
