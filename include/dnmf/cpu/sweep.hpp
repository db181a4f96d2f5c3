// What one sweep over a batch is asked to do.
#pragma once

#include <dnmf/core/narrow.hpp>
#include <dnmf/cpu/kernels/newton.hpp>
#include <dnmf/cpu/workers.hpp>

namespace dnmf::detail {

template <Scalar T>
using HostOperands = Operands<T, Host, StoredBatch<T>>;

/// For each strip of rows, while it is in cache, those of these steps that are set, in this order.
template <Scalar T>
struct Sweep {
  using Update = FunctionRef<void(Worker&, Range rows, DenseView<const T> p)>;

  Loss loss{};
  HostOperands<T> operands;

  /// Gains the loss of the batch. Where the summaries stand for the zeros, a sparse batch gives its
  /// loss less that of an all-zero batch, which costs only its non-zeros.
  CpuTally* measured = nullptr;
  /// p += product(a, x, y).
  DenseView<T> p{};
  /// Gets that product for each strip, in place of `p`, and changes the strip's rows of x.
  const Update* update = nullptr;
  /// q += product(aᵀ, y, x). Thread t adds to the copy that starts t * q_copy_stride further on.
  DenseView<T> q{};
  Index q_copy_stride = 0;

  /// These gain the loss as the two products meet the entries. Where the summaries stand for the
  /// zeros, they gain only the terms that need the entries: a²/2, or a·log(a/e) − a under KL.
  CpuTally* p_terms = nullptr;
  CpuTally* q_terms = nullptr;

  /// With an update and no q: strips of which this is true are left out.
  const FunctionRef<bool(Range)>* skips = nullptr;

  bool forms_p() const { return p.data != nullptr || update != nullptr; }
  bool forms_q() const { return q.data != nullptr; }
  Index rank() const { return operands.x.cols; }

  DenseView<T> q_of(const Worker& worker) const {
    DenseView<T> mine = q;
    mine.data += worker.number * q_copy_stride;
    return mine;
  }

  /// The second part of some rows of a product.
  DenseView<T> second_part(DenseView<T> product) const {
    return product.slice_cols({padded(rank(), sizeof(T)), product.cols});
  }

  /// What stands for some rows of a factor in the second part of a product.
  DenseView<const T> second_factor(Worker& worker, DenseView<const T> rows) const {
    if (!loss.has_hessians()) return rows;
    const Index width = triangle(rank());
    const auto outer = worker.outer.matrix<T>({rows.rows, width}, padded(width, sizeof(T)));
    run(worker.isa, OuterProducts<T>{outer, rows});
    return outer;
  }

  /// Where a strip's p is added: its rows of `p`, or zeroed scratch for `update`.
  DenseView<T> p_of(Worker& worker, Range rows) const {
    if (update == nullptr) return p.slice_rows(rows);
    const auto strip =
        worker.product.matrix<T>({rows.size(), loss.product_columns(rank(), sizeof(T))},
                                 loss.product_stride(rank(), sizeof(T)));
    clear_rows(strip);
    return strip;
  }
};

}  // namespace dnmf::detail
