// The CPU's model of Step: one thread's kernels for a strip of rows.
#pragma once

#include <dnmf/cpu/kernels/multiply.hpp>
#include <dnmf/cpu/kernels/newton.hpp>
#include <dnmf/cpu/kernels/pack.hpp>
#include <dnmf/cpu/kernels/simplex.hpp>
#include <dnmf/cpu/kernels/update.hpp>
#include <dnmf/cpu/workers.hpp>

namespace dnmf::detail {

/// For a row function that says `is_vectorized`, and so gains from the widest vectors.
template <std::invocable<Index> Work>
struct EachRow {
  Index rows;
  Work work;

  template <int Bytes>
  DNMF_KERNEL void run() const {
    const Work local = work;
    for (Index i = 0; i < rows; ++i) local(i);
  }
};

template <Scalar T>
class CpuStep {
 public:
  using View = DenseView<T>;
  using ConstView = DenseView<const T>;

  explicit CpuStep(Worker& worker) : worker_(worker) {}

  StepContext context;
  View state;

  void gram(ConstView y, View s) const;
  void column_sums(ConstView y, View s) const;
  void scale(View x, ConstView p, ConstView d) const;
  void scale_by_ratio(View x, ConstView p, ConstView s) const;
  void coordinate_sweeps(View x, ConstView p, ConstView s, int sweeps) const;
  void solve_rows(const RowProblems<View, ConstView>& problems) const;
  void solve_rows(const SimplexProblems<View, ConstView>& problems) const;
  /// Calls `update`, and adds to the tally how much that changed ½·x·s·xᵀ − x·pᵀ and the penalty.
  void add_change(CpuTally& tally, ConstView x, ConstView p, ConstView s,
                  FunctionRef<void()> update) const;

  template <std::invocable<Index> Work>
  void for_each_row(Index rows, const Work& work) const {
    if constexpr (requires { Work::is_vectorized; }) {
      run(worker_.isa, EachRow<Work>{rows, work});
    } else {
      for (Index i = 0; i < rows; ++i) work(i);
    }
  }

  template <std::invocable<Index, double*> Work>
  void for_each_row(Index rows, Index scratch_size, const Work& work) const {
    auto* scratch = worker_.step.take<double>(scratch_size);
    for (Index i = 0; i < rows; ++i) work(i, scratch);
  }

  /// tally += term(0) + ... + term(rows − 1)
  template <std::invocable<Index> Term>
  void add_up(CpuTally& tally, Index rows, const Term& term) const {
    double sum = 0;
    for (Index i = 0; i < rows; ++i) sum += term(i);
    tally.add(worker_, sum);
  }

 private:
  /// Rows that are summed in registers at a time, which keeps them in cache and rounding small.
  static constexpr Index depth = 96;

  /// Calls solve(xt, pt, room) on strips of x and p that are turned to lie across the vectors, and
  /// turns each xt back. `room` has `spare_rows` rows like theirs.
  template <std::invocable<DenseView<T>, DenseView<T>, DenseView<T>> Solve>
  void across_vectors(View x, ConstView p, Index spare_rows, const Solve& solve) const {
    constexpr Index most = CoordinateSweeps<T>::most_rows;
    const Index used = x.cols + p.cols;
    const View room = worker_.step.matrix<T>({used + spare_rows, most}, most);
    for_each_piece({0, x.rows}, most, [&](Range rows) {
      const View xt = room.slice({{0, x.cols}, {0, rows.size()}});
      const View pt = room.slice({{x.cols, used}, {0, rows.size()}});
      run(worker_.isa, Pack<T>{xt, x.slice_rows(rows).transposed()});
      run(worker_.isa, Pack<T>{pt, p.slice_rows(rows).transposed()});
      solve(xt, pt, room.slice_rows({used, room.rows}));
      run(worker_.isa, Pack<T>{x.slice_rows(rows), xt.transposed()});
    });
  }

  Worker& worker_;
};

template <Scalar T>
void CpuStep<T>::gram(ConstView y, View s) const {
  // In bands, each from its diagonal on; the lower triangle is then a mirror image.
  constexpr Index band = 24;
  const Index k = y.cols;
  for_each_piece({0, y.rows}, depth, [&](Range rows) {
    for_each_piece({0, k}, k > 2 * band ? band : k, [&](Range part) {
      const Range right{part.begin, k};
      run(worker_.isa, Multiply<T>{s.slice({part, right}), y.slice({rows, part}).transposed(),
                                   y.slice({rows, right})});
    });
  });
  for (Index i = band; k > 2 * band && i < k; ++i) {
    for (Index j = 0; j < i / band * band; ++j) s(i, j) = s(j, i);
  }
}

template <Scalar T>
void CpuStep<T>::column_sums(ConstView y, View s) const {
  const T one = 1;
  for_each_piece({0, y.rows}, depth, [&](Range rows) {
    run(worker_.isa,
        Multiply<T>{s.slice_rows({0, 1}), {&one, 1, rows.size(), 0, 0}, y.slice_rows(rows)});
  });
}

template <Scalar T>
void CpuStep<T>::scale(View x, ConstView p, ConstView d) const {
  if (d.rows < x.rows || d.rows == 1) d.row_stride = 0;
  run(worker_.isa, Scale<T>{x, p, d, context.penalty, context.fixed});
}

template <Scalar T>
void CpuStep<T>::scale_by_ratio(View x, ConstView p, ConstView s) const {
  const View d = worker_.step.matrix<T>(x.shape(), padded(x.cols, sizeof(T)));
  run(worker_.isa, Multiply<T>{d, x, s, Multiply<T>::Store::assign});
  scale(x, p, d);
}

template <Scalar T>
void CpuStep<T>::coordinate_sweeps(View x, ConstView p, ConstView s, int sweeps) const {
  across_vectors(x, p.slice_cols({0, x.cols}), 0, [&](View xt, View pt, View) {
    run(worker_.isa, CoordinateSweeps<T>{xt, pt, s, context.penalty, context.fixed, sweeps});
  });
}

template <Scalar T>
void CpuStep<T>::solve_rows(const RowProblems<View, ConstView>& problems) const {
  across_vectors(problems.x, problems.p, problems.x.cols, [&](View xt, View pt, View room) {
    RowSweeps<T> turned{problems, room};
    turned.problems.x = xt;
    turned.problems.p = pt;
    run(worker_.isa, turned);
  });
}

template <Scalar T>
void CpuStep<T>::solve_rows(const SimplexProblems<View, ConstView>& problems) const {
  const Index k = problems.x.cols;
  across_vectors(problems.x, problems.p, 2 * k, [&](View xt, View pt, View room) {
    SimplexSweeps<T> turned{problems, room.slice_rows({0, k}), room.slice_rows({k, 2 * k})};
    turned.problems.x = xt;
    turned.problems.p = pt;
    run(worker_.isa, turned);
  });
}

template <Scalar T>
void CpuStep<T>::add_change(CpuTally& tally, ConstView x, ConstView p, ConstView s,
                            FunctionRef<void()> update) const {
  const View room = worker_.before.matrix<T>({2 * x.rows, x.cols}, x.row_stride);
  const View before = room.slice_rows({0, x.rows}), ms = room.slice_rows({x.rows, room.rows});
  std::copy_n(x.data, x.rows * x.row_stride, before.data);
  update();
  const ConstView gram = s.slice_rows({0, x.cols});
  run(worker_.isa, Multiply<T>{ms, before, gram, Multiply<T>::Store::assign});
  run(worker_.isa, Multiply<T>{ms, x, gram});
  tally.add(worker_, run(worker_.isa, LossChange<T>{before, x, p, ms, context.penalty}));
}

#ifdef DNMF_PRECOMPILED
extern template class CpuStep<float>;
extern template class CpuStep<double>;
#endif

}  // namespace dnmf::detail
