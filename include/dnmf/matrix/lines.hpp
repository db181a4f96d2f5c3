// The way to walk through a matrix outside the loop: a line at a time, on several threads.
#pragma once

#include <dnmf/core/threads.hpp>
#include <dnmf/matrix/block_reader.hpp>

namespace dnmf::detail {

/// The stored entries of one row or column.
template <Scalar T>
struct Line {
  Axis axis;     ///< Axis::rows for a row
  Index number;  ///< in the whole matrix
  Index first;   ///< the place in the whole matrix of index 0
  const T* values;
  const SparseIndex* indices;  ///< null for a dense line
  Index size;

  std::pair<Index, Index> place(Index e) const {
    const Index index = first + (indices ? indices[e] : e);
    return axis == Axis::rows ? std::pair{number, index} : std::pair{index, number};
  }
};

/// How to go through A once, outside the loop.
struct Scan {
  int threads = 1;
  Index batch_bytes = 8_MiB;
};

/// Calls visit(thread, line) for each line of a batch, which is the block `where` of its matrix.
template <Scalar T>
void for_each_line(const Batch<T>& batch, Block where, int threads,
                   FunctionRef<void(int, const Line<T>&)> visit) {
  const auto* dense = std::get_if<DenseView<const T>>(&batch);
  const auto* sparse = std::get_if<SparseView<T>>(&batch);
  const Axis axis = dense ? dense->major() : sparse->major();
  const Range lines = where.along(axis), across = where.along(other(axis));
  share_out(threads, lines.size(), [&](int thread, Range part) {
    for (Index i = part.begin; i < part.end; ++i) {
      if (i % 1024 == 0) check_interruption();
      Line<T> line{axis, lines.begin + i, across.begin, nullptr, nullptr, across.size()};
      if (dense) {
        line.values = axis == Axis::rows ? dense->row(i) : dense->transposed().row(i);
      } else {
        line.values = sparse->values + sparse->offsets[i];
        line.indices = sparse->indices + sparse->offsets[i];
        line.size = sparse->offsets[i + 1] - sparse->offsets[i];
      }
      visit(thread, line);
    }
  });
}

/// The same for each line, or part of a line, of this process's block.
template <Scalar T>
void for_each_line(const AnyMatrix<T>& a, Scan scan, FunctionRef<void(int, const Line<T>&)> visit) {
  BlockReader<T>{a}.for_each_batch(scan.batch_bytes, [&](const Batch<T>& batch, Block where) {
    for_each_line<T>(batch, where, scan.threads, visit);
  });
}

}  // namespace dnmf::detail
