// Streams a process's block: from the file itself where it can, and else from a scratch copy.
#pragma once

#include <dnmf/io/blocks/read_narrow.hpp>
#include <dnmf/io/writing/appender.hpp>

namespace dnmf::detail {

/// Serves any block of a file, or of several, whose arrays are plain and, if they are sparse,
/// sorted.
template <Scalar T>
class FileSource final : public BatchSource<T> {
 public:
  /// The file holds the block `place` of the whole matrix.
  FileSource(FilePointer file, Block place)
      : file_(std::move(file)), place_(place), precision_(file_->info().name) {}

  bool is_sparse() const override { return file_->info().sparse; }
  Axis major() const override { return file_->info().major; }
  Index entries(Block block) const override {
    return std::min(most_entries(*file_, block.within(place_)), block.shape().size());
  }

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const Batch<T> batch = read_local(block.within(place_), slot);
    file_->info().stamp.check();
    return batch;
  }

  NarrowType narrow_type() const override { return narrow_type_of(file_->info()); }

  StoredBatch<T> read_stored(Block block, BatchSlot<T>& slot) override {
    if (!narrow_type()) return read(block, slot);
    const StoredBatch<T> batch = read_narrow_local(block.within(place_), slot);
    file_->info().stamp.check();
    return batch;
  }

  void read_ahead(Block block) override {
    if (file_->arrays() == nullptr) return;
    const Arrays& arrays = *file_->arrays();
    const Range lines = block.within(place_).along(major());
    const Range across = block.within(place_).along(other(major()));
    const Index width = file_->shape().along(other(major()));
    if (is_sparse()) {
      const Range stored = stored_range(*file_, lines);
      arrays.indices.read_ahead(stored);
      arrays.values.read_ahead(stored);
    } else if (2 * across.size() >= width) {
      arrays.values.read_ahead({lines.begin * width, lines.end * width});
    } else if (across.size() >= 16_KiB) {  // for shorter runs the hints cost more than they save
      for (Index line = lines.begin; line < lines.end; ++line) {
        arrays.values.read_ahead(across.shifted(line * width));
      }
    }
  }

 private:
  Batch<T> read_local(Block local, BatchSlot<T>& slot) {
    if (!is_sparse()) {
      const DenseView<T> out = slot.dense(local.shape(), major());
      read_dense_block(*file_, local, out, precision_);
      return out.as_const();
    }
    if (const auto lines = read_compressed(*file_, local, major(), slot, precision_)) return *lines;
    return build_sparse<T>(*file_, local, major(), {*file_, local}, slot, precision_);
  }

  StoredBatch<T> read_narrow_local(Block local, BatchSlot<T>& slot) {
    if (!is_sparse()) return read_narrow_dense(*file_, local, slot);
    if (const auto lines = read_narrow_compressed(*file_, local, major(), slot)) return *lines;
    BatchSlot<T> room;
    const auto wide = std::get<SparseView<T>>(read_local(local, room));
    if (const auto narrow = made_narrow(wide, narrow_type(), slot)) return *narrow;
    refuse(file_->info().name, " changed while it was being read");
  }

  FilePointer file_;
  Block place_;
  PrecisionGuard<T> precision_;
};

/// The source of a process that owns nothing. It is of the same kind as the others'.
template <Scalar T>
class EmptySource final : public BatchSource<T> {
 public:
  EmptySource(bool sparse, Axis major) : sparse_(sparse), major_(major) {}

  bool is_sparse() const override { return sparse_; }
  Axis major() const override { return major_; }
  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    if (!sparse_) return slot.dense(block.shape(), major_).as_const();
    const SparseArrays<T> none = slot.sparse(block.shape(), 0, major_);
    std::fill_n(none.offsets, block.along(major_).size() + 1, 0);
    return none.view();
  }

 private:
  bool sparse_;
  Axis major_;
};

/// All of a file, as numbers of type T or as `narrow` integers.
template <Number T>
Array array_in(File file, std::optional<NumberType> narrow = {}) {
  const NumberType type = narrow.value_or(NumberType::of<T>());
  const Index size = file.size() / type.bytes;
  return {std::make_shared<FileBytes>(std::move(file)), 0, size, type};
}

template <Scalar T>
FilePointer dense_scratch_copy(MatrixFile& file, Block block, const Workspace& room,
                               PrecisionGuard<T>& precision) {
  const Axis major = file.info().major;
  File copy = File::scratch(room.scratch);
  file.scan_tiles(block, [&](Block where, DenseView<const double> tile) {
    std::vector<T> values(tile.shape().size());
    const DenseView<T> converted = packed_view(values.data(), tile.shape(), major);
    precision.copy(where, tile, converted);
    const Block local = where.within(block);
    const bool by_rows = major == Axis::rows;
    write_tile<T>(copy, 0, block.along(other(major)).size(), by_rows ? local : local.transposed(),
                  by_rows ? converted : converted.transposed(), file.info().narrow);
  });
  return std::make_shared<PackedFile>(
      MatrixInfo{.name = file.info().name, .shape = block.shape(), .major = major},
      array_in<T>(std::move(copy), file.info().narrow));
}

/// Its values are `narrow` integers, unless a sum of repeated entries is too large for those.
template <Scalar T>
FilePointer sparse_scratch_copy(MatrixFile& file, Block block, Axis major, const Workspace& room,
                                PrecisionGuard<T>& precision,
                                std::optional<NumberType> narrow = {}) {
  // A block that is too wide for a slot is refused before the work.
  BatchSlot<T>{}.sparse(Block::oriented(major, {}, block.along(other(major))).shape(), 0, major);
  CompressedScratch<T> copy{room.scratch, 0, narrow};
  bool fits = true;
  {
    SortedEntries<T> sorted{file, block, major, room, precision};
    sorted.drain([&](Index line, Index index, double value) {
      fits = fits && (!narrow || narrow->holds(value));
      if (fits) copy.add(line, index, sorted.converted(precision, line, index, value));
    });
  }
  if (!fits) return sparse_scratch_copy(file, block, major, room, precision);
  copy.finish(block.along(major).size());
  return std::make_shared<CompressedFile>(
      MatrixInfo{.name = file.info().name, .shape = block.shape(), .major = major},
      Arrays{array_in<T>(std::move(copy.values), narrow), array_in<Index>(std::move(copy.offsets)),
             array_in<SparseIndex>(std::move(copy.indices))});
}

/// Whether reading the block again and again costs no more than reading a copy of it would.
inline bool streams_in_place(MatrixFile& file, Block block, Axis major) {
  const Axis across = other(file.info().major);
  if (file.arrays() == nullptr) {
    bool all_do = true;
    const auto look = [&](const FilePointer& part, Block stored, Block where) {
      const MatrixInfo& info = part->info();
      if (!all_do || part->arrays() == nullptr || !part->arrays()->is_plain()) {
        all_do = false;
      } else if (file.info().sparse) {
        // The entries then come in order, one file after another.
        all_do = info.sparse && file.info().major == major &&
                 where.along(across) == block.along(across) &&
                 streams_in_place(*part, stored, major);
      } else if (info.shape.size() > small_part && info.shape.along(file.info().major) > 1) {
        all_do = info.major == file.info().major && streams_in_place(*part, stored, major);
      }
    };
    return file.for_each_part(block, look) && all_do;
  }
  if (!file.arrays()->is_plain()) return false;
  const Index width = block.along(across).size();
  if (!file.info().sparse) return 2 * width >= file.shape().along(across) || width >= 1024;
  return width == file.shape().along(across) && is_sorted(file, major, block.along(major));
}

/// Shows `precision` a block's values until one of them proves that the matrix doesn't vanish.
template <Scalar T>
void sample_sizes(MatrixFile& file, Block block, PrecisionGuard<T>& precision) {
  const bool is_safe = file.arrays() != nullptr ? needs_no_check<T>(file.arrays()->values)
                                                : std::same_as<T, double> || file.info().single;
  if (is_safe) return;
  const Axis major = file.info().major;
  const Range lines = block.along(major);
  for (Index first = lines.begin, step = 1; first < lines.end && precision.largest() < vanishing;
       first += step, step *= 2) {
    const Range some = lines.overlap({first, first + step});
    file.scan_entries(
        Block::oriented(major, some, block.along(other(major))),
        [&](std::span<Entry> entries) { std::ranges::for_each(entries, std::ref(precision)); });
  }
}

/// A source of the block. A sparse one is compressed along `major`; a dense one keeps its order.
template <Scalar T>
std::shared_ptr<BatchSource<T>> stream_block(const FilePointer& file, Block block, Axis major,
                                             const Workspace& room, PrecisionGuard<T>& precision) {
  const MatrixInfo& info = file->info();
  if (block.empty()) {
    return std::make_shared<EmptySource<T>>(info.sparse, info.sparse ? major : info.major);
  }
  if (streams_in_place(*file, block, major)) {
    sample_sizes(*file, block, precision);
    return std::make_shared<FileSource<T>>(file, Block::whole(info.shape));
  }
  return std::make_shared<FileSource<T>>(
      info.sparse ? sparse_scratch_copy(*file, block, major, room, precision, info.narrow)
                  : dense_scratch_copy(*file, block, room, precision),
      block);
}

}  // namespace dnmf::detail
