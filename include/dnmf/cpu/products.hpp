// Shares a sweep among threads, for a batch of any kind and orientation.
#pragma once

#include <dnmf/cpu/dense_sweep.hpp>
#include <dnmf/cpu/sparse_sweep.hpp>
#include <dnmf/matrix/layout.hpp>

namespace dnmf::detail {

/// The rows of every factor and product given must be contiguous and padded (see `compact`).
template <Scalar T>
class CpuProducts {
 public:
  explicit CpuProducts(int threads, Isa isa = best_isa()) : workers(threads, isa) {}

  /// p += a·y
  void multiply(const Batch<T>& a, DenseView<const T> y, DenseView<T> p) {
    run({.operands = {a, p, y}, .p = p});
  }

  /// With a q_copy_stride of 0 the threads share one q, and form it by columns, afterwards.
  void run(const Sweep<T>& sweep);

  Workers workers;

 private:
  static bool visits_only_non_zeros(const Sweep<T>& sweep) {
    return sweep.loss.skips_absent() && sweep.operands.a.sparse() != nullptr;
  }

  /// The same sweep with its q left out.
  static Sweep<T> without_q(Sweep<T> sweep) {
    sweep.q = {};
    return sweep;
  }
  /// Only the q of a sweep.
  static Sweep<T> only_q(Sweep<T> sweep) {
    sweep.measured = nullptr;
    sweep.update = nullptr;
    sweep.p = {};
    return sweep;
  }
  /// The sweep of aᵀ that does the same: p and q change places. It can't have an update.
  static Sweep<T> transposed(const Sweep<T>& sweep) {
    return {.loss = sweep.loss,
            .operands = sweep.operands.transposed(),
            .measured = sweep.measured,
            .p = sweep.q,
            .q = sweep.p,
            .p_terms = sweep.q_terms,
            .q_terms = sweep.p_terms};
  }

  void run_in_two_passes(const Sweep<T>& sweep);
  void run_by_rows(const Sweep<T>& sweep);
  void scatter_by_columns(const Sweep<T>& sweep);
  PackedFactor<T> pack(DenseView<const T> y, bool spreads, bool transposes);
  DenseView<const T> second_factor(const Sweep<T>& sweep);

  Scratch y_rows_;
  Scratch y_transposed_;
  Scratch y_outer_;
};

template <Scalar T>
void CpuProducts<T>::run(const Sweep<T>& sweep) {
  const bool sparse = visits_only_non_zeros(sweep);
  // Sparse kernels want compressed rows. Compressed columns are the compressed rows of aᵀ.
  if (sparse && sweep.operands.a.major() == Axis::cols) {
    return run(transposed(sweep));
  }
  const bool shares_q = sweep.q_copy_stride == 0 && workers.size() > 1;
  // Two large tables of scattered rows, y and q, would push each other out of the cache.
  const bool crowded = sparse && sweep.loss.is_linear() && !sweep.measured &&
                       sweep.q.rows * sweep.q.row_stride * size_of<T> > 4_MiB;
  if (sweep.forms_q() && (shares_q || crowded)) return run_in_two_passes(sweep);
  run_by_rows(sweep);
}

/// The first pass does all but q, and the second forms q. If the threads have a copy of q each,
/// they share out the rows again. If they have only one, each takes some columns of a.
template <Scalar T>
void CpuProducts<T>::run_in_two_passes(const Sweep<T>& sweep) {
  if (sweep.forms_p() || sweep.measured) run_by_rows(without_q(sweep));
  if (sweep.q_copy_stride > 0 || workers.size() == 1) return run_by_rows(only_q(sweep));
  if (visits_only_non_zeros(sweep)) return scatter_by_columns(sweep);
  run_by_rows(transposed(only_q(sweep)));
}

template <Scalar T>
void CpuProducts<T>::run_by_rows(const Sweep<T>& sweep) {
  const Index rows = sweep.operands.x.rows;
  const int threads = workers.size();
  if (rows == 0) return;
  if (visits_only_non_zeros(sweep)) {
    const SparseView<T>& a = *sweep.operands.a.sparse();
    // Updating a row costs about as much as this many non-zeros.
    const auto before = [&, row_cost = 4 + sweep.rank() / 4](Index i) {
      return a.offsets[i] - a.offsets[0] + i * row_cost;
    };
    const DenseView<const T> y_seconds = second_factor(sweep);
    workers.each(threads, [&](Worker& worker) {
      SparseSweep<T>{sweep, worker, y_seconds}.run(
          balanced_part(rows, threads, worker.number, before));
    });
    return;
  }
  const bool linear = !sweep.measured && sweep.loss.is_linear();
  const bool outer = !sweep.measured && sweep.loss.has_hessians();
  const Blocking blocking = Blocking::choose<T>(sweep.operands.a, sweep.rank(), linear, outer);
  const PackedFactor<T> y =
      pack(sweep.operands.y, !blocking.along_lines && sweep.forms_p(),
           !blocking.turned && (!linear || (blocking.along_lines && sweep.forms_p())));
  workers.each(threads, [&](Worker& worker) {
    DenseSweep<T>{sweep, blocking, y, worker}.run(even_part(rows, threads, worker.number));
  });
}

template <Scalar T>
void CpuProducts<T>::scatter_by_columns(const Sweep<T>& sweep) {
  const SparseView<T>& a = *sweep.operands.a.sparse();
  if (a.entries() == 0) return;
  // A sample of the indices tells which ranges of columns hold equal shares of the entries.
  std::array<SparseIndex, 1024> sample{};
  const Index size = std::min<Index>(std::ssize(sample), 16 * workers.size());
  for (Index s = 0; s < size; ++s) sample[s] = a.indices[a.offsets[0] + s * a.entries() / size];
  std::sort(sample.begin(), sample.begin() + size);
  const auto bound = [&](int thread) -> Index {
    if (thread == 0) return 0;
    return thread == workers.size() ? a.cols : sample[thread * size / workers.size()];
  };
  workers.each(workers.size(), [&](Worker& worker) {
    SparseSweep<T>{sweep, worker}.scatter_columns({bound(worker.number), bound(worker.number + 1)});
  });
}

template <Scalar T>
PackedFactor<T> CpuProducts<T>::pack(DenseView<const T> y, bool spreads, bool transposes) {
  const auto room = [](Scratch& scratch, Shape shape, bool wanted) {
    return wanted ? scratch.matrix<T>(shape, spread_stride(shape.cols, sizeof(T))) : DenseView<T>{};
  };
  const Index row_bytes = y.row_stride * size_of<T>;  // may collide in cache, or straddle its lines
  spreads = spreads && (row_bytes % 256 == 0 || (row_bytes > 64 && row_bytes % 64 != 0));
  const DenseView<T> rows = room(y_rows_, y.shape(), spreads);
  const DenseView<T> turned = room(y_transposed_, y.shape().transposed(), transposes);
  if (spreads || transposes) {
    workers.share(workers.worth(y.rows * y.cols), y.rows, 64, [&](Worker& worker, Range part) {
      const Block padded_part{part, {0, compact(y.cols, sizeof(T))}};
      if (spreads) detail::run(worker.isa, Pack<T>{rows.slice(padded_part), y.slice(padded_part)});
      if (transposes)
        detail::run(worker.isa, Pack<T>{turned.slice_cols(part), y.slice_rows(part).transposed()});
    });
  }
  return {spreads ? rows.as_const() : y, turned};
}

/// Sweep::second_factor of all of y, which a sparse product gathers from.
template <Scalar T>
DenseView<const T> CpuProducts<T>::second_factor(const Sweep<T>& sweep) {
  const DenseView<const T> y = sweep.operands.y;
  if (!sweep.loss.has_hessians() || !sweep.forms_p()) return y;
  const Index width = triangle(y.cols);
  const auto table = y_outer_.matrix<T>({y.rows, width}, padded(width, sizeof(T)));
  workers.share(workers.worth(y.rows * width), y.rows, 64, [&](Worker& worker, Range part) {
    const DenseView<const T> some = sweep.second_factor(worker, y.slice_rows(part));
    std::copy_n(some.data, some.rows * some.row_stride, table.row(part.begin));
  });
  return table;
}

#ifdef DNMF_PRECOMPILED
extern template class CpuProducts<float>;
extern template class CpuProducts<double>;
#endif

}  // namespace dnmf::detail
