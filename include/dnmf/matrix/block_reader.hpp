// One way to reach the entries of a block, however it is stored.
#pragma once

#include <dnmf/matrix/dist_matrix.hpp>
#include <dnmf/matrix/narrow.hpp>

namespace dnmf::detail {

/// This process's block of any matrix, as a source: scalars in memory are viewed, not copied.
template <Scalar T>
class BlockReader final : public BatchSource<T> {
 public:
  explicit BlockReader(const AnyMatrix<T>& a) : local_(a.local()), block_(a.block()) {}

  Block block() const { return block_; }
  /// The source of a streamed block; null for one in memory, even if it is of narrow integers.
  BatchSource<T>* streamed() const { return narrow() ? nullptr : source(); }

  /// What holds a block of scalars in memory that dnmf owns; else nothing.
  Storage storage() const {
    if (source()) return {};
    return dense() ? dense()->storage() : sparse()->storage();
  }
  /// How much memory of dnmf's own the block takes, whatever the type of its values.
  Index owned_bytes() const {
    const bool owns = (narrow() ? narrow()->storage() : storage()).data() != nullptr;
    return owns ? stored_bytes(block_) : 0;
  }

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    check_interruption();
    if (dense()) return dense()->view().slice(block.within(block_));
    if (sparse()) return cut(sparse()->view(), block.within(block_), slot);
    if (block.empty() && !narrow()) return slot.dense(block.shape()).as_const();
    const Batch<T> batch = source()->read(block, slot);
    check_shape_of(batch, block);
    return batch;
  }

  NarrowType narrow_type() const override {
    return source() ? source()->narrow_type() : NarrowType{};
  }
  StoredBatch<T> read_stored(Block block, BatchSlot<T>& slot) override {
    if (!narrow_type() || (block.empty() && !narrow())) return read(block, slot);
    check_interruption();
    const StoredBatch<T> stored = source()->read_stored(block, slot);
    check_shape_of(stored.batch, block);
    return stored;
  }

  bool is_sparse() const override { return source() ? source()->is_sparse() : !dense(); }

  Axis major() const override {
    if (source()) return source()->major();
    return dense() ? dense()->view().major() : sparse()->view().major();
  }

  Index entries(Block block) const override {
    if (block.empty() || dense()) return block.shape().size();
    if (source()) return source()->entries(block);
    const Block part = block.within(block_);
    const Range lines = part.along(major()), across = part.along(other(major()));
    if (block != block_ && lines.size() == sparse()->view().lines()) {
      return entries_before(across.end) - entries_before(across.begin);
    }
    return sparse()->view().slice_lines(lines).entries();
  }

  void read_ahead(Block block) override {
    if (source() && !block.empty()) source()->read_ahead(block);
  }

  /// The bytes that a block takes in a slot, after `read`.
  Index bytes(Block block) const { return bytes(block, sizeof(T)); }
  /// Those that it takes where it is stored, which are fewer for narrow integers.
  Index stored_bytes(Block block) const {
    return narrow_type() ? bytes(block, narrow_type().bytes) : bytes(block);
  }

  /// Calls visit(batch, where) on pieces that cover the block once, in the order of storage. A
  /// block of scalars in memory is one piece; others come in pieces of about `most_bytes` or less.
  void for_each_batch(Index most_bytes, FunctionRef<void(const Batch<T>&, Block)> visit) {
    if (block_.empty()) return;
    BatchSlot<T> slot;
    const Range lines = block_.along(major());
    const Range across = block_.along(other(major()));
    for (Range next{lines.begin, lines.end}; !next.empty(); next = {next.end, lines.end}) {
      const auto too_large = [&] {
        return bytes(Block::oriented(major(), next, across)) > most_bytes;
      };
      while (source() && next.size() > 1 && too_large()) next.end -= next.size() / 2;
      const Index step =
          source() && !is_sparse() && too_large() ? most_bytes / size_of<T> + 1 : across.size();
      for_each_piece(across, step, [&](Range piece) {
        const Block where = Block::oriented(major(), next, piece);
        visit(read(where, slot), where);
      });
    }
  }

 private:
  const DenseBlock<T>* dense() const { return std::get_if<DenseBlock<T>>(&local_); }
  const SparseBlock<T>* sparse() const { return std::get_if<SparseBlock<T>>(&local_); }
  BatchSource<T>* source() const {
    const auto* block = std::get_if<StreamedBlock<T>>(&local_);
    return block ? &block->source() : nullptr;
  }
  const NarrowSource<T>* narrow() const { return dynamic_cast<NarrowSource<T>*>(source()); }

  Index bytes(Block block, Index value_bytes) const {
    if (!is_sparse()) return block.shape().size() * value_bytes;
    return BatchSlot<T>::sparse_bytes(block.along(major()).size(), entries(block), value_bytes);
  }

  static void check_shape_of(const Batch<T>& batch, Block block) {
    if (shape_of(batch) == block.shape()) return;
    refuse("a source gave a batch of ", shape_of(batch), " for a block of ", block.shape());
  }

  /// How many entries of a sparse block have a lower index. They are counted when first asked for.
  Index entries_before(Index index) const {
    if (before_.empty()) {
      const SparseView<T> a = sparse()->view();
      before_.resize(a.shape().along(other(a.compressed)) + 1);
      for (Index e = a.offsets[0]; e < a.offsets[a.lines()]; ++e) ++before_[a.indices[e] + 1];
      std::partial_sum(before_.begin(), before_.end(), before_.begin());
    }
    return before_[index];
  }

  AnyBlock<T> local_;
  Block block_;
  mutable std::vector<Index> before_;
};

}  // namespace dnmf::detail
