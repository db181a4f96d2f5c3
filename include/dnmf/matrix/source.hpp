// Matrices that are not held but read, a batch at a time.
#pragma once

#include <dnmf/core/narrow.hpp>
#include <dnmf/core/storage.hpp>

#include <limits>

namespace dnmf {

/// A sparse matrix to be filled in; see SparseView for what the arrays mean.
template <Scalar T>
struct SparseArrays {
  Shape shape;
  Axis compressed = Axis::rows;
  Index* offsets = nullptr;
  SparseIndex* indices = nullptr;
  T* values = nullptr;

  SparseView<T> view() const {
    return {shape.rows, shape.cols, offsets, indices, values, compressed};
  }
};

/// A batch of narrow integers to be filled in.
template <Scalar T>
struct NarrowArrays {
  /// It has no values. A dense batch has no offsets either, and gapless lines along `compressed`.
  SparseArrays<T> pattern;
  std::byte* values = nullptr;
  NarrowType type;

  std::byte* value(Index n) const { return values + n * type.bytes; }
  StoredBatch<T> view() const {
    if (pattern.offsets != nullptr) return {pattern.view(), {values, type}};
    return {detail::packed_view<const T>(nullptr, pattern.shape, pattern.compressed),
            {values, type}};
  }
};

/// Room for one batch, used again for the next. With a GPU it is pinned memory. Each request ends
/// the life of the one before; what it returns holds arbitrary values.
template <Scalar T>
class BatchSlot {
 public:
  BatchSlot() = default;
  explicit BatchSlot(detail::Storage storage) : storage_(std::move(storage)) {}

  /// Room for a dense batch whose lines run along `major`.
  DenseView<T> dense(Shape shape, Axis major = Axis::rows) {
    reserve(shape.size() * detail::size_of<T>);
    return detail::packed_view(storage_.as<T>(), shape, major);
  }

  /// Room for a sparse batch of at most `entries` entries.
  SparseArrays<T> sparse(Shape shape, Index entries, Axis compressed = Axis::rows) {
    SparseArrays<T> room = pattern(shape, entries, compressed, sizeof(T));
    room.values = reinterpret_cast<T*>(room.offsets + shape.along(compressed) + 1);
    return room;
  }

  /// The same two, for values that stay narrow integers.
  NarrowArrays<T> dense(NarrowType type, Shape shape, Axis major) {
    reserve(shape.size() * type.bytes);
    return {{shape, major}, storage_.as<std::byte>(), type};
  }
  NarrowArrays<T> sparse(NarrowType type, Shape shape, Index entries, Axis compressed) {
    const SparseArrays<T> room = pattern(shape, entries, compressed, type.bytes);
    return {room, reinterpret_cast<std::byte*>(room.offsets + shape.along(compressed) + 1), type};
  }

  static constexpr Index sparse_bytes(Index lines, Index entries, Index value_bytes = sizeof(T)) {
    constexpr Index index_bytes = sizeof(SparseIndex);
    return (lines + 1) * detail::size_of<Index> +
           detail::round_up(entries * value_bytes, index_bytes) + entries * index_bytes;
  }

  const detail::Storage& storage() const { return storage_; }

 private:
  /// The values lie between the offsets and the indices.
  SparseArrays<T> pattern(Shape shape, Index entries, Axis compressed, Index value_bytes) {
    if (const Index width = shape.along(other(compressed));
        width > std::numeric_limits<SparseIndex>::max()) {
      detail::refuse("a sparse block may be at most 2147483647 wide, and this one is ", width,
                     ": cut that axis over more processes");
    }
    const Index bytes = sparse_bytes(shape.along(compressed), entries, value_bytes);
    reserve(bytes);
    return {shape, compressed, storage_.as<Index>(),
            storage_.as<SparseIndex>(bytes - entries * detail::size_of<SparseIndex>)};
  }

  void reserve(Index bytes) {
    if (storage_.data() != nullptr && bytes <= storage_.bytes()) return;
    storage_ = {};
    storage_ = detail::Storage{bytes};
  }

  detail::Storage storage_;
};

/// Yields blocks of a matrix on demand: a file, a generator, a simulation's output. Blocks are in
/// the whole matrix's coordinates, and lie within this process's share. Calls come from one thread
/// and must not communicate; what they throw is raised on every process.
template <Scalar T>
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  /// The block, built in `slot` or in memory that outlives the source's use. The same block must
  /// always give the same values.
  virtual Batch<T> read(Block block, BatchSlot<T>& slot) = 0;

  /// Whether `read` gives sparse batches, compressed along `major()`.
  virtual bool is_sparse() const { return false; }
  /// The axis whose lines are cheap to read whole.
  virtual Axis major() const { return Axis::rows; }
  /// At most how many entries `read` stores for the block. A sparse source must override it.
  virtual Index entries(Block block) const { return block.shape().size(); }
  /// A hint that the block is read next.
  virtual void read_ahead(Block /*block*/) {}

  /// The integers in which the source stores its values, if they are narrow.
  virtual NarrowType narrow_type() const { return {}; }
  /// As `read`, but a source that names such a type must leave the values in it. Only a sparse
  /// block that cuts its lines short may still be widened.
  virtual StoredBatch<T> read_stored(Block block, BatchSlot<T>& slot) { return read(block, slot); }
};

namespace detail {

/// Marks a source whose entries lie in a GPU's memory, where that backend uses them in place.
struct OnDevice {};

}  // namespace detail
}  // namespace dnmf
