// Easier problems that stand in for a job's own in its early stages.
#pragma once

#include <dnmf/solve/automatic/tuning.hpp>
#include <dnmf/solve/problem.hpp>
#include <dnmf/view/line_values.hpp>
#include <dnmf/view/view.hpp>

namespace dnmf::detail {

/// Collective. A matrix after some steps: a copy on the GPU that holds it, or else one that is
/// changed as it is read. A plan keeps the batches of that where there is room.
template <Scalar T>
AnyMatrix<T> changed(const Problem<T>& whole, const AnyMatrix<T>& a, std::vector<ViewStep> steps) {
  const Plan& plan = whole.plan;
  MatrixView<T> view{a, {16 * whole.scan.batch_bytes, plan.scratch, whole.scan.threads}};
  // The other half is for a sample, or for the stand-in's own fit.
  view.gpu = {whole.work.resources.scanners,
              plan.x_spilled || plan.y_spilled ? 0 : plan.spare_device_bytes / 2};
  for (ViewStep& step : steps) view.add(std::move(step));
  const std::optional<AnyMatrix<T>> copy = view.on_device();
  return copy ? *copy : view.streamed();
}

/// Collective. The matrix with the square roots of its weights. Uneven weights make poor minima.
template <Scalar T>
PreparedMatrix<T> tempered(const Problem<T>& whole, const PreparedMatrix<T>& matrix) {
  PreparedMatrix<T> easier{matrix.a, matrix.batcher};
  easier.weights = changed(whole, *matrix.weights, {RootEntries{}});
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
    return changed(
        whole_, a_,
        {ScaleLines{Axis::rows, scales_.rows.list}, ScaleLines{Axis::cols, scales_.cols.list}});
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
  bool add_on_device() const {
    const auto on_device = scanner_of(a_, whole_.work.resources, whole_.plan);
    const auto add_up = [&](Axis axis) {
      return on_device->sum_lines(axis, {}, whole_.plan.spare_device_bytes,
                                  scales_[axis].list.data());
    };
    // The longer side needs the more room, so if that is done then so is the other.
    const Axis longer = a_.block().rows.size() > a_.block().cols.size() ? Axis::rows : Axis::cols;
    return on_device && add_up(longer) && add_up(other(longer));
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
