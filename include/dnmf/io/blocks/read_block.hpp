// Reads a block of a MatrixFile into memory, by the shortest way that the file allows.
#pragma once

#include <dnmf/io/blocks/sorter.hpp>
#include <dnmf/matrix/blocks.hpp>
#include <dnmf/matrix/layout.hpp>

namespace dnmf::detail {

/// Visits the unbroken runs of a packed file's numbers that make up a block, on several threads:
/// visit(the numbers, the block that they are).
inline void for_each_run(const MatrixFile& file, Block block,
                         FunctionRef<void(Range, Block)> visit) {
  const Axis major = file.info().major;
  const Index width = file.shape().along(other(major));
  const Index wanted = block.along(other(major)).size();
  const Shape tile = strip_shape(major, wanted, 256_KiB);
  for_each_tile(block, major, tile, file.arrays()->values.threads(), [&](int, Block where) {
    const Range lines = where.along(major);
    const Range across = where.along(other(major));
    for_each_piece(lines, wanted == width ? lines.size() : 1, [&](Range run) {
      visit({run.begin * width + across.begin, (run.end - 1) * width + across.end},
            Block::oriented(major, run, across));
    });
  });
}

/// Whether every number of the array is safe in T without a look at it.
template <Scalar T>
bool needs_no_check(const Array& values) {
  return std::same_as<T, double> || values.type.kind != 'f' || values.type.fits_float();
}

/// Whether a block of a dense file is best read straight into place.
template <Scalar T>
bool reads_packed(const MatrixFile& file, Block block) {
  const Axis across = other(file.info().major);
  const Index skipped = file.shape().along(across) - block.along(across).size();
  return file.arrays() != nullptr && needs_no_check<T>(file.arrays()->values) &&
         (skipped == 0 || skipped * file.arrays()->values.type.bytes > 2_KiB);
}

/// Covers a block of a dense file, or of several. Where numbers can go straight to their place in a
/// gapless copy of it, this calls read_run(a file, its numbers, their place), and elsewhere
/// take_tile(place, values). Threads may call both at once.
template <Scalar T>
void read_dense_parts(MatrixFile& file, Block block,
                      FunctionRef<void(MatrixFile&, Range, Block)> read_run,
                      TileVisitor take_tile) {
  if (block.empty()) return;
  const auto read_part = [&](MatrixFile& part, Block stored, Block where) {
    const auto place_of = [&](Block some) {
      return Block{some.rows.shifted(where.rows.begin - stored.rows.begin),
                   some.cols.shifted(where.cols.begin - stored.cols.begin)};
    };
    const Axis major = file.info().major;
    // Numbers that pass unseen can't show a PrecisionGuard that the tiny ones of another file are
    // not all.
    const bool may_pass_unseen = &part == &file || file.info().single || std::same_as<T, double>;
    const bool is_gapless =
        part.info().major == major && where.along(other(major)) == block.along(other(major));
    if (is_gapless && may_pass_unseen && reads_packed<T>(part, stored)) {
      return for_each_run(
          part, stored, [&](Range values, Block some) { read_run(part, values, place_of(some)); });
    }
    part.scan_tiles(
        stored, [&](Block some, DenseView<const double> tile) { take_tile(place_of(some), tile); });
  };
  const bool has_parts = file.for_each_part(
      block,
      [&](const FilePointer& part, Block stored, Block where) { read_part(*part, stored, where); });
  if (!has_parts) read_part(file, block, block);
}

/// out ← a block of any file. `out` is gapless, with lines along the file's major axis.
template <Scalar T>
void read_dense_block(MatrixFile& file, Block block, DenseView<T> out,
                      PrecisionGuard<T>& precision) {
  if (block.empty()) return;
  if (file.info().sparse) {
    std::fill_n(out.data, out.shape().size(), T{0});
    return file.scan_entries(block, [&](std::span<Entry> entries) {
      for (const Entry& entry : entries) {
        T& sum = out(entry.row - block.rows.begin, entry.col - block.cols.begin);
        sum = precision({entry.row, entry.col, sum + entry.value});
      }
    });
  }
  const auto read_run = [&](MatrixFile& part, Range values, Block place) {
    part.arrays()->values.read(values, out.slice(place.within(block)).data);
  };
  read_dense_parts<T>(file, block, read_run, [&](Block place, DenseView<const double> tile) {
    precision.copy(place, tile, out.slice(place.within(block)));
  });
}

/// Whether the indices of some lines are in range and rise. It compares all neighbours at once,
/// and then forgives the falls that are where a line starts.
template <Scalar T>
bool indices_are_sound(const SparseArrays<T>& a, Range lines) {
  const Range stored{a.offsets[lines.begin], a.offsets[lines.end]};
  if (stored.empty()) return true;
  const auto width = static_cast<SparseIndex>(a.shape.along(other(a.compressed)));
  const SparseIndex* indices = a.indices;
  SparseIndex outside = indices[stored.begin] | (width - 1 - std::max(indices[stored.begin], 0));
  std::uint32_t falls = 0;
  DNMF_VECTORIZE(reduction(| : outside) reduction(+ : falls))
  for (Index e = stored.begin + 1; e < stored.end; ++e) {
    outside |= indices[e] | -static_cast<SparseIndex>(indices[e] >= width);
    falls += indices[e] <= indices[e - 1] ? 1 : 0;
  }
  for (Index line = lines.begin + 1; line < lines.end; ++line) {
    const Index e = a.offsets[line];
    if (e > stored.begin && e < a.offsets[line + 1] && indices[e] <= indices[e - 1]) --falls;
  }
  return outside >= 0 && falls == 0 && stored.size() <= std::numeric_limits<std::uint32_t>::max();
}

/// to ← some of an array's numbers; false if one overflows.
template <Scalar T>
bool read_values(const Array& values, Range range, T* to, PrecisionGuard<T>& precision) {
  if (needs_no_check<T>(values)) {
    values.read(range, to);
    return true;
  }
  std::array<double, 8192> wide;
  bool fits = true;
  for_each_piece(range, std::ssize(wide), [&](Range piece) {
    values.read(piece, wide.data());
    fits = fits && precision.copy(wide.data(), piece.size(), to + (piece.begin - range.begin));
  });
  return fits;
}

/// Reads whole lines of a compressed file into make_room(entries). The values are left to
/// read_some(their range in the file, the entry that they begin at), which tells whether they fit.
/// False, if the block is not such lines, or they need sorting, or hold an error that the slower
/// way will name.
template <Scalar T>
bool read_whole_lines(const MatrixFile& file, Block block, Axis major,
                      FunctionRef<SparseArrays<T>(Index)> make_room,
                      FunctionRef<bool(Range, Index)> read_some) {
  const Arrays* arrays = file.arrays();
  if (!file.info().sparse || arrays == nullptr || file.info().major != major || block.empty() ||
      block.along(other(major)).size() != file.shape().along(other(major))) {
    return false;
  }
  const Range lines = block.along(major);
  const Range stored = stored_range(file, lines);
  if (stored.size() > block.shape().size()) return false;
  const SparseArrays<T> out = make_room(stored.size());
  arrays->offsets.read({lines.begin, lines.end + 1}, out.offsets);
  if (!std::is_sorted(out.offsets, out.offsets + lines.size() + 1) ||
      Range{out.offsets[0], out.offsets[lines.size()]} != stored) {
    return false;
  }
  for (Index line = 0; line <= lines.size(); ++line) out.offsets[line] -= stored.begin;

  // Pieces are small enough to be checked while they are in cache.
  const auto pieces = balanced_bounds(lines.size(), stored.size() / 64_KiB + 1,
                                      [&](Index line) { return out.offsets[line]; });
  std::atomic<bool> sound = true;
  const auto read_pieces = [&](Range mine, bool indices, bool values) {
    for (Index piece = mine.begin; piece < mine.end && sound; ++piece) {
      const Range some{pieces[piece], pieces[piece + 1]};
      const Index first = out.offsets[some.begin];
      const Range range = Range{first, out.offsets[some.end]}.shifted(stored.begin);
      if (indices) arrays->indices.read(range, out.indices + first);
      if (indices && !indices_are_sound(out, some)) sound = false;
      if (values && !read_some(range, first)) sound = false;
    }
  };
  const Range all{0, std::ssize(pieces) - 1};
  if (arrays->is_plain()) {
    share_out(default_threads(), all.end, [&](int, Range mine) { read_pieces(mine, true, true); });
  } else {
    share_out(default_threads(), 2,
              [&](int, Range mine) { read_pieces(all, mine.contains(0), mine.contains(1)); });
  }
  return sound;
}

/// Whole lines of a compressed file, read straight into the slot; or nothing, as above.
template <Scalar T>
std::optional<SparseView<T>> read_compressed(const MatrixFile& file, Block block, Axis major,
                                             BatchSlot<T>& slot, PrecisionGuard<T>& precision) {
  SparseArrays<T> out;
  const auto make_room = [&](Index entries) {
    return out = slot.sparse(block.shape(), entries, major);
  };
  const auto read = [&](Range values, Index first) {
    return read_values(file.arrays()->values, values, out.values + first, precision);
  };
  if (!read_whole_lines<T>(file, block, major, make_room, read)) return {};
  return out.view();
}

/// Fills a slot with a block's entries.
template <Scalar T>
SparseView<T> build_sparse(const MatrixFile& file, Block block, Axis major, SortedEntries<T> sorted,
                           BatchSlot<T>& slot, PrecisionGuard<T>& precision) {
  const Index most = std::min(sorted.most(), block.shape().size());
  const SparseArrays<T> out = slot.sparse(block.shape(), most, major);
  const Index lines = block.along(major).size();
  Index stored = out.offsets[0] = 0;
  Index line = 0;
  Index before = -1;
  sorted.drain([&](Index next_line, Index index, double value) {
    for (; line < next_line; before = -1) out.offsets[++line] = stored;
    if (stored == most || index <= std::exchange(before, index)) {
      refuse(file.info().name, " changed while it was being read");
    }
    out.indices[stored] = static_cast<SparseIndex>(index);
    out.values[stored++] = sorted.converted(precision, line, index, value);
  });
  std::fill(out.offsets + line + 1, out.offsets + lines + 1, stored);
  return out.view();
}

/// A block of any file, compressed along `major`.
template <Scalar T>
SparseBlock<T> read_sparse_block(MatrixFile& file, Block block, Axis major, const Workspace& room,
                                 PrecisionGuard<T>& precision) {
  BatchSlot<T> slot;
  auto view = read_compressed(file, block, major, slot, precision);
  if (!view) {
    slot = {};
    view =
        build_sparse<T>(file, block, major, {file, block, major, room, precision}, slot, precision);
  }
  return SparseBlock<T>{*view, slot.storage()};
}

template <Scalar T>
DenseBlock<T> read_dense_block(MatrixFile& file, Block block, PrecisionGuard<T>& precision) {
  if (block.shape().size() > std::numeric_limits<Index>::max() / size_of<T>) {
    refuse(file.info().name, " is too large to be held dense: it is ", file.shape());
  }
  DenseBlock<T> dense{block.shape(), file.info().major};
  read_dense_block(file, block, dense.mutable_view(), precision);
  return dense;
}

/// Any block of a file, dense and in the file's order. It doesn't communicate.
template <Scalar T>
DenseBlock<T> read_block(MatrixFile& file, Block block) {
  PrecisionGuard<T> precision{file.info().name};
  return read_dense_block(file, block, precision);
}

}  // namespace dnmf::detail
