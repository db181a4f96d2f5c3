// The pieces of a process's block that a plan names, in host memory.
#pragma once

#include <dnmf/batch/tile_copy.hpp>
#include <dnmf/core/timeline.hpp>

namespace dnmf::detail {

/// Tile number `tile` of batch number `batch`.
struct TileId {
  Index batch = 0;
  Index tile = 0;
};

/// A's orientation is settled here: what `read` returns has a row for each row of X.
template <Scalar T>
class TileReader {
 public:
  /// Recompresses a sparse block in memory that runs across the batches.
  TileReader(const AnyMatrix<T>& a, Plan agreed, Cuts bounds, Timeline& timeline,
             const std::optional<AnyMatrix<T>>& weighted_by = {})
      : plan(std::move(agreed)),
        cuts(std::move(bounds)),
        reader_(aligned(a, plan.axis)),
        is_copy_(runs_across(a, plan.axis) || cuts_streamed_lines()),
        timeline_(timeline) {
    if (weighted_by) weights_ = std::make_unique<TileReader>(*weighted_by, plan, cuts, timeline);
  }

  const Plan plan;
  const Cuts cuts;

  BlockReader<T>& source() { return reader_; }
  /// The reader of the entries' weights, or null.
  TileReader* weights() const { return weights_.get(); }
  /// Whether it reads a copy, which doesn't follow changes to the matrix.
  bool is_copy() const { return is_copy_; }

  /// The tile's place in the whole of A.
  Block block(TileId id) const {
    const Axis axis = plan.axis;
    const Block mine = reader_.block();
    return Block::oriented(axis, cuts.piece(axis, id.batch).shifted(mine.along(axis).begin),
                           cuts.piece(other(axis), id.tile).shifted(mine.along(other(axis)).begin));
  }

  /// A view of A where that is possible, and else of `slot`.
  Batch<T> read(TileId id, BatchSlot<T>& slot, int lane = 0) {
    return fetch(id, slot, lane, &BlockReader<T>::read);
  }
  /// The same, but narrow integers may stay as they are.
  StoredBatch<T> read_stored(TileId id, BatchSlot<T>& slot) {
    return fetch(id, slot, 0, &BlockReader<T>::read_stored);
  }

 private:
  static bool runs_across(const AnyMatrix<T>& a, Axis axis) {
    const BlockReader<T> reader{a};
    return !reader.streamed() && reader.is_sparse() && reader.major() != axis;
  }

  static AnyMatrix<T> aligned(const AnyMatrix<T>& a, Axis axis) {
    if (!runs_across(a, axis)) return a;
    BatchSlot<T> unused, slot;
    const StoredBatch<T> whole = BlockReader<T>{a}.read_stored(a.block(), unused);
    const SparseView<T> turned = recompress(*whole.sparse(), slot, whole.narrow);
    return {a.comm(), a.layout(), SparseBlock<T>{turned, slot.storage()}};
  }

  /// Whether tiles come from a TileCopy. A GPU cuts a block in its own memory where it lies.
  bool cuts_streamed_lines() const {
    const BatchSource<T>* const source = reader_.streamed();
    return source != nullptr && source->is_sparse() && !reader_.block().empty() &&
           cuts.count(other(source->major())) > 1 && !dynamic_cast<const OnDevice*>(source);
  }

  template <std::copyable Tile>
  Tile fetch(TileId id, BatchSlot<T>& slot, int lane,
             Tile (BlockReader<T>::*read_block)(Block, BatchSlot<T>&)) {
    const auto upright = [&](const Tile& a) { return plan.axis == Axis::rows ? a : transposed(a); };
    if (!reader_.streamed()) return upright((reader_.*read_block)(block(id), slot));
    const Timeline::Scope scope{timeline_, Phase::read, lane};
    if (is_copy_) return upright(read_copy(id, slot));
    const Tile tile = (reader_.*read_block)(block(id), slot);
    timeline_.activity.bytes_read += reader_.stored_bytes(block(id));
    if (!plan.tiled) {
      const bool wraps = id.batch + 1 == cuts.count(plan.axis);
      reader_.read_ahead(block({wraps ? std::min(plan.resident_batches, id.batch) : id.batch + 1}));
    }
    return upright(tile);
  }

  SparseView<T> read_copy(TileId id, BatchSlot<T>& slot) {
    if (!copy_) {
      auto made = std::make_unique<TileCopy<T>>(reader_, cuts, plan.scratch);
      made->fill(slot);
      copy_ = std::move(made);
    }
    const SparseView<T> tile = reader_.major() == plan.axis ? copy_->read(id.batch, id.tile, slot)
                                                            : copy_->read(id.tile, id.batch, slot);
    timeline_.activity.bytes_read += copy_->take_bytes_read();
    return tile;
  }

  BlockReader<T> reader_;
  bool is_copy_;
  Timeline& timeline_;
  std::unique_ptr<TileCopy<T>> copy_;
  std::unique_ptr<TileReader> weights_;
};

}  // namespace dnmf::detail
