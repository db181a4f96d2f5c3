// A block of 8-bit or 16-bit integers in memory.
#pragma once

#include <dnmf/matrix/blocks.hpp>
#include <dnmf/matrix/sparse.hpp>

namespace dnmf::detail {

/// A copy of a batch of narrow integers, in `slot` and with values of type T.
template <Scalar T>
Batch<T> widened(const StoredBatch<T>& a, BatchSlot<T>& slot) {
  // Fewer values than this take less time than waking a thread does.
  const auto threads_for = [](Index values) { return values < 64_KiB ? 1 : default_threads(); };
  if (const SparseView<T>* const in = a.sparse()) {
    const SparseArrays<T> out = slot.sparse(in->shape(), in->entries(), in->compressed);
    const Index first = copy_pattern(*in, out);
    share_out(threads_for(in->entries()), in->entries(), [&](int, Range part) {
      widen(a.narrow + first + part.begin, part.size(), out.values + part.begin);
    });
    return out.view();
  }
  const Axis major = a.major();
  const DenseView<T> out = slot.dense(a.shape(), major);
  share_out(threads_for(a.shape().size()), a.shape().along(major), [&](int, Range lines) {
    const Block part = Block::oriented(major, lines, {0, a.shape().along(other(major))});
    copy(a.slice(part), out.slice(part));
  });
  return out.as_const();
}

/// The CPU's sweeps take the integers as they are, and all else reads them a piece at a time, as it
/// would any source. Threads may read at once.
template <Scalar T>
class NarrowSource final : public BatchSource<T> {
 public:
  /// `entries` are the block `place` of the whole matrix, in memory that `storage` owns or, without
  /// one, that the caller keeps alive.
  NarrowSource(const StoredBatch<T>& entries, Block place, Storage storage)
      : entries_(entries), place_(place), storage_(std::move(storage)) {}

  bool is_sparse() const override { return entries_.sparse() != nullptr; }
  Axis major() const override { return entries_.major(); }
  NarrowType narrow_type() const override { return entries_.narrow.type; }
  const Storage& storage() const { return storage_; }

  Index entries(Block block) const override {
    if (!is_sparse() || block.empty()) return block.shape().size();
    const Range lines = block.within(place_).along(major());
    return std::min(entries_.sparse()->slice_lines(lines).entries(), block.shape().size());
  }

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const StoredBatch<T> stored = read_stored(block, slot);
    return stored.narrow ? widened(stored, slot) : stored.batch;
  }

  StoredBatch<T> read_stored(Block block, BatchSlot<T>& slot) override {
    const Axis across = other(major());
    if (is_sparse() && block.along(across) != place_.along(across)) {
      return cut(*entries_.sparse(), block.within(place_), slot, entries_.narrow);
    }
    return entries_.slice(block.within(place_));
  }

 private:
  StoredBatch<T> entries_;
  Block place_;
  Storage storage_;
};

/// The block that holds a batch, which is `place` of the whole matrix.
template <Scalar T>
AnyBlock<T> held_block(const StoredBatch<T>& a, Block place, Storage storage = {}) {
  if (a.narrow) {
    return StreamedBlock<T>{std::make_shared<NarrowSource<T>>(a, place, std::move(storage))};
  }
  if (a.dense()) return DenseBlock<T>{*a.dense(), std::move(storage)};
  return SparseBlock<T>{*a.sparse(), std::move(storage)};
}

}  // namespace dnmf::detail
