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
    const Index first = in.offsets[0];
    for (Index line = 0; line <= in.lines(); ++line) out.offsets[line] = in.offsets[line] - first;
    std::copy_n(in.indices + first, in.entries(), out.indices);
    std::copy_n(in.values + first, in.entries(), out.values);
    return out.view();
  }

 private:
  BlockReader<From> reader_;
};

/// Collective. A streamed matrix, read into memory in the same layout.
template <Scalar T>
AnyMatrix<T> held(const AnyMatrix<T>& a) {
  const auto read = [&]() -> AnyBlock<T> {
    BlockReader<T> reader{a};
    if (!reader.is_sparse() || a.block().empty()) {
      DenseBlock<T> block{a.block().shape(), reader.major()};
      copy_block(reader, a.block(), block.mutable_view());
      return block;
    }
    BatchSlot<T> slot;
    const auto view = std::get<SparseView<T>>(reader.read(a.block(), slot));
    // The source may have given a view of its own memory, so the block keeps the source alive too.
    const auto owners =
        std::make_shared<std::pair<Storage, AnyBlock<T>>>(slot.storage(), a.local());
    return SparseBlock<T>{view, {{owners, slot.storage().data()}, slot.storage().bytes()}};
  };
  return {a.comm(), a.layout(), together(a.comm(), read)};
}

}  // namespace dnmf::detail
