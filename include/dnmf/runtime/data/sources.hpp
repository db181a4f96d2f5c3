// A matrix of the caller's in another precision, or read into memory.
#pragma once

#include <dnmf/io/matrix_file.hpp>
#include <dnmf/matrix/block_reader.hpp>

namespace dnmf::detail {

/// out ← a block of a matrix, a few megabytes at a time. `out` may have any strides.
template <Scalar From, Scalar To>
void copy_block(BlockReader<From>& reader, Block block, DenseView<To> out) {
  BatchSlot<From> slot;
  const Axis major = reader.major();
  const Shape tile = strip_shape(major, block.along(other(major)).size(), 512_KiB);
  for_each_tile(block, major, tile, 1, [&](int, Block where) {
    const DenseView<To> part = out.slice(where.within(block));
    const Batch<From> batch = reader.read(where, slot);
    if (const auto* dense = std::get_if<DenseView<const From>>(&batch)) return copy(*dense, part);
    for_each_entry(part, [&](Index i, Index j, To) { part(i, j) = 0; });
    for_each_entry(batch, [&](Index i, Index j, From value) { part(i, j) = value; });
  });
}

/// A matrix in another precision.
template <Scalar T, Scalar From>
class ConvertedSource final : public BatchSource<T> {
 public:
  explicit ConvertedSource(const AnyMatrix<From>& a) : reader_(a) {}

  bool is_sparse() const override { return reader_.is_sparse(); }
  Axis major() const override { return reader_.major(); }
  Index entries(Block block) const override { return reader_.entries(block); }
  void read_ahead(Block block) override { reader_.read_ahead(block); }

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    if (!is_sparse()) {
      const DenseView<T> out = slot.dense(block.shape(), major());
      copy_block(reader_, block, out);
      return out.as_const();
    }
    BatchSlot<From> room;
    const auto in = std::get<SparseView<From>>(reader_.read(block, room));
    const auto out = slot.sparse(in.shape(), in.entries(), in.compressed);
    std::copy_n(in.values + copy_pattern(in, out), in.entries(), out.values);
    return out.view();
  }

  NarrowType narrow_type() const override { return reader_.narrow_type(); }
  StoredBatch<T> read_stored(Block block, BatchSlot<T>& slot) override {
    const bool cuts_lines =
        is_sparse() && block.along(other(major())) != reader_.block().along(other(major()));
    if (!narrow_type() || cuts_lines || block.empty()) return read(block, slot);
    BatchSlot<From> same_room{slot.storage()};
    const StoredBatch<From> stored = reader_.read_stored(block, same_room);
    slot = BatchSlot<T>{same_room.storage()};
    return stored.narrow ? stored.template widening_to<T>() : read(block, slot);
  }

 private:
  BlockReader<From> reader_;
};

/// Whether a block is narrow integers in memory.
template <Scalar T>
bool is_held_narrow(const BlockReader<T>& reader) {
  return reader.narrow_type() && !reader.streamed();
}

/// A block of what `a` holds as narrow integers, for fits in T. It keeps `a` alive, and shares its
/// memory unless it cuts sparse lines short.
template <Scalar T, Scalar From>
AnyBlock<T> narrow_part(const AnyMatrix<From>& a, Block block) {
  BatchSlot<From> unused;
  const StoredBatch<T> all =
      BlockReader<From>{a}.read_stored(a.block(), unused).template widening_to<T>();
  BatchSlot<T> slot;
  const StoredBatch<T> part = NarrowSource<T>{all, a.block(), {}}.read_stored(block, slot);
  if (!part.narrow) return held_block(part, block, slot.storage());
  return held_block(part, block, {{std::make_shared<AnyBlock<From>>(a.local()), nullptr}, 0});
}

/// A matrix in the precision T. Nothing is copied.
template <Scalar T, Scalar From>
AnyMatrix<T> in_precision(const AnyMatrix<From>& a) {
  if (is_held_narrow(BlockReader<From>{a}))
    return {a.comm(), a.layout(), narrow_part<T>(a, a.block())};
  return {a.comm(), a.layout(), StreamedBlock<T>{std::make_shared<ConvertedSource<T, From>>(a)}};
}

/// Collective. A streamed matrix, read into memory in the same layout. Narrow integers stay so.
template <Scalar T>
AnyMatrix<T> held(const AnyMatrix<T>& a) {
  const auto read = [&]() -> AnyBlock<T> {
    BlockReader<T> reader{a};
    if ((!reader.is_sparse() && !reader.narrow_type()) || a.block().empty()) {
      DenseBlock<T> block{a.block().shape(), reader.major()};
      copy_block(reader, a.block(), block.mutable_view());
      return block;
    }
    BatchSlot<T> slot;
    const StoredBatch<T> whole = reader.read_stored(a.block(), slot);
    // The source may have given a view of its own memory, so the block keeps the source alive too.
    const auto owners =
        std::make_shared<std::pair<Storage, AnyBlock<T>>>(slot.storage(), a.local());
    return held_block(whole, a.block(), {{owners, slot.storage().data()}, slot.storage().bytes()});
  };
  return {a.comm(), a.layout(), together(a.comm(), read)};
}

}  // namespace dnmf::detail
