// A sweep that meets only the non-zeros of compressed rows.
#pragma once

#include <dnmf/cpu/blocking.hpp>
#include <dnmf/cpu/kernels/entrywise.hpp>
#include <dnmf/cpu/kernels/sparse.hpp>
#include <dnmf/cpu/kernels/widen.hpp>
#include <dnmf/cpu/staged_sum.hpp>
#include <dnmf/cpu/sweep.hpp>
#include <dnmf/matrix/sparse.hpp>

#include <array>

namespace dnmf::detail {

/// One thread's part of a sweep. A strip is gathered, updated and scattered while its indices, and
/// the rows of y that they name, are still in cache.
template <Scalar T>
class SparseSweep {
 public:
  /// `y_seconds` stands for y in the second part of p.
  SparseSweep(const Sweep<T>& sweep, Worker& worker, DenseView<const T> y_seconds = {})
      : sweep_(sweep), worker_(worker), a_(*sweep.operands.a.sparse()), y_seconds_(y_seconds) {}

  /// The whole sweep, for some rows.
  void run(Range rows) {
    // Where each row of q gains very many entries, a stage has a few hundred for each row.
    const DenseView<T> q = sweep_.q_of(worker_);
    const Index stage_entries = std::max<Index>(256 * q.rows, 16384);
    const bool in_stages = sweep_.forms_q() && entries(rows) > 256 * q.rows;
    const auto sum = in_stages ? StagedSum<T>{q, worker_.isa, worker_.sums} : StagedSum<T>{q};
    Index stage_begin = rows.begin;

    for_each_strip(rows, [&](Range strip) {
      if (sweep_.skips && (*sweep_.skips)(strip)) return;
      const SparseRows<T> a = whole(strip);
      if (sweep_.measured) sweep_.measured->add(worker_, measure(a, strip));
      if (sweep_.forms_p()) {
        const DenseView<T> p = sweep_.p_of(worker_, strip);
        gather(a, strip, p);
        if (sweep_.update) (*sweep_.update)(worker_, strip, p);
      }
      if (sweep_.forms_q()) scatter(a, strip, sum.stage());
      if (strip.end < rows.end && entries({stage_begin, strip.end}) < stage_entries) return;
      sum.end_stage();
      stage_begin = strip.end;
    });
  }

  /// Only q, for some columns of every row: threads can then share one q.
  void scatter_columns(Range cols) {
    std::array<Index, most_rows> begins{}, ends{};
    for_each_strip({0, a_.rows}, [&](Range strip) {
      for (Index i = 0; i < strip.size(); ++i) {
        const Range entries = entries_within(a_, strip.begin + i, cols);
        begins[i] = entries.begin;
        ends[i] = entries.end;
      }
      SparseRows<T> a = whole(strip);
      a.begins = begins.data();
      a.ends = ends.data();
      scatter(a, strip, sweep_.q);
    });
  }

 private:
  using Task = typename Entrywise<T>::Task;
  static constexpr Index most_rows = 48;

  DenseView<const T> x(Range strip) const { return sweep_.operands.x.slice_rows(strip); }
  DenseView<const T> y() const { return sweep_.operands.y; }
  Index entries(Range strip) const { return a_.offsets[strip.end] - a_.offsets[strip.begin]; }

  void for_each_strip(Range rows, FunctionRef<void(Range)> visit) const {
    // An estimate reads each row of y again, so they should fit in the second-level cache.
    const Index most_entries = sweep_.loss.is_linear()
                                   ? 16_KiB
                                   : Caches::here().second / 4 / (y().row_stride * size_of<T>);
    for (Range strip{rows.begin, rows.begin}; strip.end < rows.end;) {
      strip = {strip.end, std::min(strip.end + most_rows, rows.end)};
      while (strip.size() > 1 && entries(strip) > most_entries) strip.end -= strip.size() / 2;
      visit(strip);
    }
  }

  SparseRows<T> whole(Range strip) const {
    const Index* offsets = a_.offsets + strip.begin;
    return {.rows = strip.size(),
            .begins = offsets,
            .ends = offsets + 1,
            .indices = a_.indices,
            .values = values_of(sweep_.operands.a, strip, worker_.entries),
            .first_value = *offsets,
            .last_entry = a_.offsets[a_.rows] - 1};
  }

  /// The values in a strip of a batch. Narrow integers are widened in `room`.
  const T* values_of(const StoredBatch<T>& batch, Range strip, Scratch& room) const {
    const SparseView<T> rows = batch.sparse()->slice_lines(strip);
    if (!batch.narrow) return rows.values + rows.offsets[0];
    const DenseView<T> wide{room.take<T>(rows.entries()), 1, rows.entries()};
    detail::run(worker_.isa, Widen<T>{wide, batch.narrow + rows.offsets[0], wide.cols});
    return wide.data;
  }

  void gather(const SparseRows<T>& a, Range strip, DenseView<T> p) const {
    const auto [first, second] = coefficients(a, strip, sweep_.p_terms);
    detail::run(worker_.isa, SparseProduct<T, false>{first, p.slice_cols({0, y().cols}), y()});
    if (!sweep_.loss.can_leave_out()) return;
    detail::run(worker_.isa, SparseProduct<T, false>{second, sweep_.second_part(p), y_seconds_});
  }

  void scatter(const SparseRows<T>& a, Range strip, DenseView<T> q) const {
    const auto [first, second] = coefficients(a, strip, sweep_.q_terms);
    detail::run(worker_.isa, SparseProduct<T, true>{first, x(strip), q});
    if (!sweep_.loss.can_leave_out()) return;
    const DenseView<const T> seconds = sweep_.second_factor(worker_, x(strip));
    detail::run(worker_.isa, SparseProduct<T, true>{second, seconds, sweep_.second_part(q)});
  }

  /// Runs a task on each stretch of entries that lie together.
  double entrywise(Task task, const SparseRows<T>& a, Range strip, T* estimates,
                   T* seconds = nullptr) const {
    const T* const weights = sweep_.loss.weighted
                                 ? values_of(*sweep_.operands.weights, strip, worker_.weights)
                                 : nullptr;
    double total = 0;
    for (Index i = 0; i < a.rows;) {
      const Index first = a.begins[i] - a.first_value;
      for (++i; i < a.rows && a.begins[i] == a.ends[i - 1];) ++i;
      const Index count = a.ends[i - 1] - a.first_value - first;
      total +=
          detail::run(worker_.isa, Entrywise<T>{task,
                                                sweep_.loss,
                                                {a.values + first, 1, count},
                                                {estimates + first, 1, count},
                                                seconds ? seconds + first : nullptr,
                                                {weights ? weights + first : nullptr, 1, count},
                                                sweep_.measured != nullptr});
    }
    return total;
  }

  /// The rows with the values that multiply the factor in each part of their product.
  std::array<SparseRows<T>, 2> coefficients(const SparseRows<T>& a, Range strip,
                                            CpuTally* terms) const {
    const Loss& loss = sweep_.loss;
    std::array parts{a, a};
    if (loss.is_linear() && !terms) return parts;
    const Index room = entries(strip) + Storage::alignment;  // a vector may overhang
    T* const estimates = worker_.estimates.take<T>(2 * room);
    const auto run_task = [&](Task task) {
      return entrywise(task, a, strip, estimates, estimates + room);
    };
    if (loss.is_linear()) {
      terms->add(worker_, run_task(Task::half_square));
      return parts;
    }
    if (terms || loss.product_reads_x()) {
      detail::run(worker_.isa, SampleEstimates<T>{a, x(strip), y(), estimates});
    }
    if (!loss.can_leave_out()) {
      run_task(Task::ratio);
      if (terms) terms->add(worker_, run_task(Task::log_ratio));
    } else {
      const Task term = loss.zeros_from_summary ? Task::log_term : Task::divergence;
      if (terms) terms->add(worker_, run_task(term));
      run_task(Task::coefficients);
    }
    parts[0].values = estimates;
    parts[1].values = estimates + room;
    return parts;
  }

  double measure(const SparseRows<T>& a, Range strip) const {
    if (sweep_.loss.zeros_from_summary) return loss_less_zeros(a, strip);
    T* const estimates = worker_.estimates.take<T>(entries(strip));
    detail::run(worker_.isa, SampleEstimates<T>{a, x(strip), y(), estimates});
    return entrywise(Task::divergence, a, strip, estimates);
  }

  /// In double, since most of it cancels against the loss of the zeros.
  double loss_less_zeros(const SparseRows<T>& a, Range strip) const {
    auto* const estimates = worker_.estimates.take<double>(entries(strip));
    detail::run(worker_.isa, SampleEstimates<T, double>{a, x(strip), y(), estimates});
    return detail::run(worker_.isa,
                       LossLessZeros<T>{sweep_.loss, a.values, estimates, entries(strip)});
  }

  const Sweep<T>& sweep_;
  Worker& worker_;
  SparseView<T> a_;
  DenseView<const T> y_seconds_;
};

}  // namespace dnmf::detail
