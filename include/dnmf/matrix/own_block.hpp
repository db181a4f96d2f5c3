// A streamed DistMatrix whose blocks are the processes' own.
#pragma once

#include <dnmf/matrix/wrap.hpp>

namespace dnmf {
namespace detail {

/// Lets a source count from the corner of its process's block, and checks its sparse batches.
template <Scalar T>
class OwnBlockSource final : public BatchSource<T> {
 public:
  OwnBlockSource(std::shared_ptr<BatchSource<T>> source, Block mine)
      : source_(std::move(source)), mine_(mine) {}

  bool is_sparse() const override { return source_->is_sparse(); }
  Axis major() const override { return source_->major(); }
  Index entries(Block block) const override {
    return block.empty() ? 0 : source_->entries(block.within(mine_));
  }
  void read_ahead(Block block) override { source_->read_ahead(block.within(mine_)); }
  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const Batch<T> batch = source_->read(block.within(mine_), slot);
    if (const auto* sparse = std::get_if<SparseView<T>>(&batch)) check_structure(*sparse);
    return batch;
  }
  NarrowType narrow_type() const override { return source_->narrow_type(); }
  StoredBatch<T> read_stored(Block block, BatchSlot<T>& slot) override {
    const StoredBatch<T> stored = source_->read_stored(block.within(mine_), slot);
    if (stored.sparse()) check_structure(*stored.sparse(), stored.narrow);
    return stored;
  }

 private:
  std::shared_ptr<BatchSource<T>> source_;
  Block mine_;
};

}  // namespace detail

/// Collective. As `stream`, where the processes bring blocks of their own, in rank order, as they
/// do to `wrap`. Each has the shape `mine`, and its source counts from its corner. Reading throws
/// for a sparse batch whose indices are out of range or order.
template <Scalar T, detail::NamedPartition P>
AnyMatrix<T> stream_own_block(const AnyCommunicator& comm, Shape mine,
                              std::shared_ptr<BatchSource<T>> source, const P& partition) {
  const Layout layout = detail::layout_of_blocks(comm, mine, partition);
  return {comm, layout,
          StreamedBlock<T>{std::make_shared<detail::OwnBlockSource<T>>(std::move(source),
                                                                       layout.block(comm.rank()))}};
}

/// The same where each process brings some rows.
template <Scalar T>
AnyMatrix<T> stream_own_rows(const AnyCommunicator& comm, Shape mine,
                             std::shared_ptr<BatchSource<T>> source) {
  return stream_own_block(comm, mine, std::move(source), RowPartition{});
}

}  // namespace dnmf
