// Cutting and turning compressed-sparse matrices.
#pragma once

#include <dnmf/core/threads.hpp>
#include <dnmf/matrix/source.hpp>

#include <atomic>
#include <numeric>
#include <optional>
#include <vector>

namespace dnmf::detail {

/// The entries of a line whose indices lie in `wanted`.
template <Scalar T>
Range entries_within(SparseView<T> a, Index line, Range wanted) {
  const SparseIndex* end = a.indices + a.offsets[line + 1];
  const SparseIndex* first = std::lower_bound(a.indices + a.offsets[line], end, wanted.begin);
  return {first - a.indices, std::lower_bound(first, end, wanted.end) - a.indices};
}

/// One entry of a batch, which is 0 where none is stored.
template <Scalar T>
T value_at(const Batch<T>& a, Index i, Index j) {
  if (const auto* dense = std::get_if<DenseView<const T>>(&a)) return (*dense)(i, j);
  const SparseView<T>& sparse = std::get<SparseView<T>>(a);
  if (sparse.compressed == Axis::cols) std::swap(i, j);
  const Range found = entries_within(sparse, i, {j, j + 1});
  return found.empty() ? 0 : sparse.values[found.begin];
}

/// Copies the offsets, counted from 0, and the indices. Returns the place of a's first entry.
template <Scalar From, Scalar To>
Index copy_pattern(SparseView<From> a, const SparseArrays<To>& out) {
  const Index first = a.lines() > 0 ? a.offsets[0] : 0;
  out.offsets[0] = 0;
  for (Index line = 1; line <= a.lines(); ++line) out.offsets[line] = a.offsets[line] - first;
  std::copy_n(a.indices + first, a.entries(), out.indices);
  return first;
}

/// A block of `a`: a view where it holds whole lines, and else a copy in `slot`. It is always a
/// copy if `narrow` stands in for the values.
template <Scalar T>
SparseView<T> cut(SparseView<T> a, Block block, BatchSlot<T>& slot, NarrowValues narrow = {}) {
  const Range wanted = block.along(other(a.compressed));
  a = a.slice_lines(block.along(a.compressed));
  if (!narrow && wanted.size() == a.shape().along(other(a.compressed))) return a;

  Index entries = 0;
  for (Index line = 0; line < a.lines(); ++line) entries += entries_within(a, line, wanted).size();
  const auto out = slot.sparse(block.shape(), entries, a.compressed);
  Index stored = out.offsets[0] = 0;
  for (Index line = 0; line < a.lines(); ++line) {
    const Range kept = entries_within(a, line, wanted);
    for (Index e = kept.begin; e < kept.end; ++e, ++stored) {
      out.indices[stored] = static_cast<SparseIndex>(a.indices[e] - wanted.begin);
      out.values[stored] = narrow ? static_cast<T>(narrow[e]) : a.values[e];
    }
    out.offsets[line + 1] = stored;
  }
  return out.view();
}

/// The same matrix compressed along its other axis, built in `slot`. `narrow` may stand in for its
/// values.
template <Scalar T>
SparseView<T> recompress(SparseView<T> a, BatchSlot<T>& slot, NarrowValues narrow = {}) {
  const Axis axis = other(a.compressed);
  const Index lines = a.shape().along(axis);
  const auto out = slot.sparse(a.shape(), a.entries(), axis);

  // offsets[i + 1] counts line i, then points at its start, and at last at its end.
  std::fill_n(out.offsets, lines + 1, 0);
  for (Index n = 0; n < a.entries(); ++n) ++out.offsets[a.indices[a.offsets[0] + n] + 1];
  std::exclusive_scan(out.offsets, out.offsets + lines + 1, out.offsets, Index{0});
  for (Index line = 0; line < a.lines(); ++line) {
    for (Index e = a.offsets[line]; e < a.offsets[line + 1]; ++e) {
      const Index to = out.offsets[a.indices[e] + 1]++;
      out.indices[to] = static_cast<SparseIndex>(line);
      out.values[to] = narrow ? static_cast<T>(narrow[e]) : a.values[e];
    }
  }
  return out.view();
}

/// The non-zeros of a dense block, compressed along its lines in `slot`. Nothing, and soon, if they
/// are more than `share` of it.
template <Scalar T, StoredElement From>
std::optional<SparseView<T>> compress(DenseView<const From> a, double share, BatchSlot<T>& slot) {
  const DenseView<const From> lines = a.major() == Axis::rows ? a : a.transposed();
  if (lines.cols > std::numeric_limits<SparseIndex>::max()) return std::nullopt;
  const int threads = default_threads();
  std::vector<Index> before(threads + 1);
  std::atomic<bool> sparse = true;
  share_out(threads, lines.rows, [&](int thread, Range mine) {
    Index count = 0;
    for (Index i = mine.begin; i < mine.end && sparse; ++i) {
      const From* const line = lines.row(i);
      DNMF_VECTORIZE(reduction(+ : count))
      for (Index j = 0; j < lines.cols; ++j) count += line[j] != 0 ? 1 : 0;
      if (count > share * mine.size() * lines.cols) sparse = false;
    }
    before[thread + 1] = count;
  });
  if (!sparse) return std::nullopt;
  std::partial_sum(before.begin(), before.end(), before.begin());

  const auto out = slot.sparse(a.shape(), before.back(), a.major());
  out.offsets[0] = 0;
  share_out(threads, lines.rows, [&](int thread, Range mine) {
    for (Index i = mine.begin, stored = before[thread]; i < mine.end; out.offsets[++i] = stored) {
      for (Index j = 0; j < lines.cols; ++j) {
        if (lines.row(i)[j] == 0) continue;
        out.indices[stored] = static_cast<SparseIndex>(j);
        out.values[stored++] = lines.row(i)[j];
      }
    }
  });
  return out.view();
}

/// The same for a dense batch as it is stored.
template <Scalar T>
std::optional<SparseView<T>> compress(const StoredBatch<T>& a, double share, BatchSlot<T>& slot) {
  const DenseView<const T>& view = *a.dense();
  if (!a.narrow) return compress(view, share, slot);
  return a.narrow.type.visit([&]<NarrowInteger Integer>(Integer) {
    return compress(DenseView{a.narrow.template as<Integer>(), view.rows, view.cols,
                              view.row_stride, view.col_stride},
                    share, slot);
  });
}

/// Throws unless offsets never fall and each line's indices rise and stay in range. `narrow` may
/// stand in for the values.
template <StoredElement T>
void check_structure(SparseView<T> a, NarrowValues narrow = {}) {
  const char* line_name = a.compressed == Axis::rows ? "row " : "column ";
  const Index width = a.shape().along(other(a.compressed));
  if (a.rows < 0 || a.cols < 0) refuse("a sparse block can't be ", a.shape());
  if (a.lines() == 0) return;
  const bool has_values = a.values != nullptr || narrow.data != nullptr;
  if (a.offsets == nullptr || (a.entries() > 0 && (a.indices == nullptr || !has_values))) {
    refuse("a sparse block of ", a.shape(), " has a null pointer");
  }
  for (Index line = 0; line < a.lines(); ++line) {
    if (a.offsets[line] < 0 || a.offsets[line + 1] < a.offsets[line]) {
      refuse("the offsets of a sparse block fall at its ", line_name, line);
    }
  }
  for (Index line = 0; line < a.lines(); ++line) {
    Index before = -1;
    for (Index e = a.offsets[line]; e < a.offsets[line + 1]; before = a.indices[e++]) {
      if (a.indices[e] <= before || a.indices[e] >= width) {
        refuse("index ", a.indices[e], " in ", line_name, line,
               " of a sparse block is out of place:",
               " a line's indices must rise, from 0 to at most ", width - 1);
      }
    }
  }
}

}  // namespace dnmf::detail
