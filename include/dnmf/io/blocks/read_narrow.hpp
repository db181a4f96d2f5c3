// Reads a block of a file of 8-bit or 16-bit integers, and leaves them in their own type.
#pragma once

#include <dnmf/io/blocks/read_block.hpp>
#include <dnmf/matrix/narrow.hpp>

namespace dnmf::detail {

inline NarrowType narrow_type_of(const MatrixInfo& info) {
  return info.narrow ? NarrowType{info.narrow->bytes, info.narrow->kind == 'i'} : NarrowType{};
}

/// to ← some of an array's narrow integers, in this machine's byte order.
inline void read_narrow(const Array& values, Range range, std::byte* to) {
  if (range.empty()) return;
  values.read_bytes(range, to);
  if (values.type.kind == 'b') {
    DNMF_VECTORIZE()
    for (Index n = 0; n < range.size(); ++n) to[n] = std::min(to[n], std::byte{1});
  } else if (values.type.bytes == 2 && values.type.order != std::endian::native) {
    for (Index n = 0; n < range.size(); ++n) std::swap(to[2 * n], to[2 * n + 1]);
  }
}

/// A block of a dense file, in the file's order.
template <Scalar T>
StoredBatch<T> read_narrow_dense(MatrixFile& file, Block block, BatchSlot<T>& slot) {
  const Axis major = file.info().major;
  const NarrowArrays<T> out = slot.dense(narrow_type_of(file.info()), block.shape(), major);
  const Index width = block.along(other(major)).size();
  const auto corner_of = [&](Block place) {
    const Block local = place.within(block);
    return local.along(major).begin * width + local.along(other(major)).begin;
  };
  const auto read_run = [&](MatrixFile& part, Range values, Block place) {
    read_narrow(part.arrays()->values, values, out.value(corner_of(place)));
  };
  const auto take_tile = [&](Block place, DenseView<const double> tile) {
    const DenseView<const double> lines = major == Axis::rows ? tile : tile.transposed();
    std::vector<double> turned(lines.col_stride == 1 ? 0 : lines.shape().size());
    const DenseView<double> room{turned.data(), lines.rows, lines.cols};
    if (!turned.empty()) copy(lines, room);
    for (Index i = 0; i < lines.rows; ++i) {
      const double* const line = turned.empty() ? lines.row(i) : room.row(i);
      if (make_narrow(line, lines.cols, out.type, out.value(corner_of(place) + i * width)))
        continue;
      fail(file.info().name, " holds a value that is no ", file.info().narrow->name());
    }
  };
  read_dense_parts<T>(file, block, read_run, take_tile);
  return out.view();
}

/// As `read_compressed`.
template <Scalar T>
std::optional<StoredBatch<T>> read_narrow_compressed(const MatrixFile& file, Block block,
                                                     Axis major, BatchSlot<T>& slot) {
  NarrowArrays<T> out;
  const auto make_room = [&](Index entries) {
    out = slot.sparse(narrow_type_of(file.info()), block.shape(), entries, major);
    return out.pattern;
  };
  const auto read = [&](Range values, Index first) {
    read_narrow(file.arrays()->values, values, out.value(first));
    return true;
  };
  if (!read_whole_lines<T>(file, block, major, make_room, read)) return {};
  return out.view();
}

/// A copy of `a` in `slot`. Nothing, if a value doesn't fit, as a sum of repeated entries may not.
template <Scalar T>
std::optional<StoredBatch<T>> made_narrow(SparseView<T> a, NarrowType type, BatchSlot<T>& slot) {
  const NarrowArrays<T> out = slot.sparse(type, a.shape(), a.entries(), a.compressed);
  const Index first = copy_pattern(a, out.pattern);
  if (!make_narrow(a.values + first, a.entries(), type, out.values)) return {};
  return out.view();
}

/// A block in memory. A sparse one is compressed along `major`, and is of T if it must be.
template <Scalar T>
AnyBlock<T> read_narrow_block(MatrixFile& file, Block block, Axis major, const Workspace& room,
                              PrecisionGuard<T>& precision) {
  BatchSlot<T> slot;
  const auto held = [&](const StoredBatch<T>& a) { return held_block(a, block, slot.storage()); };
  if (!file.info().sparse) return held(read_narrow_dense(file, block, slot));
  if (const auto lines = read_narrow_compressed(file, block, major, slot)) return held(*lines);
  slot = {};
  const SparseBlock<T> wide = read_sparse_block(file, block, major, room, precision);
  const auto narrow = made_narrow(wide.view(), narrow_type_of(file.info()), slot);
  return narrow ? held(*narrow) : wide;
}

}  // namespace dnmf::detail
