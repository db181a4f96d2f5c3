// Shares an open file out among processes. It knows no format.
#pragma once

#include <dnmf/io/blocks/file_source.hpp>
#include <dnmf/matrix/dist_matrix.hpp>

namespace dnmf::detail {

/// How many entries lie in each of some equal bins of lines.
class LineCounts {
 public:
  LineCounts(Index lines, Index parts)
      : lines_(lines),
        shift_(std::bit_width<std::uint64_t>(lines / std::max<Index>(16384, 128 * parts))),
        counts_((lines >> shift_) + 1) {}

  void add(Index line) { ++counts_[line >> shift_]; }
  void take_offsets(const MatrixFile& file) {
    for (Index bin = 0, before = 0; bin < std::ssize(counts_); ++bin) {
      const Index end = file.arrays()->offsets.at(start(bin + 1));
      if (end < before || end > file.info().entries) refuse_offset(file.info(), start(bin + 1));
      counts_[bin] = end - std::exchange(before, end);
    }
  }

  /// Collective. Bounds that even out entries plus lines, since each line costs a factor's row.
  std::vector<Index> bounds(const AnyCommunicator& comm, Index parts) {
    sum_in_place(comm, counts_);
    counts_.push_back(0);
    std::exclusive_scan(counts_.begin(), counts_.end(), counts_.begin(), Index{0});
    auto bounds = balanced_bounds(std::ssize(counts_) - 1, parts,
                                  [&](Index bin) { return counts_[bin] + start(bin); });
    for (Index& bound : bounds) bound = start(bound);
    return bounds;
  }

 private:
  Index start(Index bin) const { return std::min(bin << shift_, lines_); }

  Index lines_;
  int shift_;
  std::vector<Index> counts_;
};

/// Collective. The same grid, with its bounds moved to even out the non-zeros.
inline Layout balanced_layout(const AnyCommunicator& comm, MatrixFile& file, Layout layout) {
  if (!layout.is_cut(Axis::rows) && !layout.is_cut(Axis::cols)) return layout;
  const MatrixInfo& info = file.info();
  LineCounts rows{info.shape.rows, layout.grid.rows};
  LineCounts cols{info.shape.cols, layout.grid.cols};
  if (info.sparse && file.arrays() != nullptr && !layout.is_cut(other(info.major))) {
    together(comm, [&] {
      if (comm.rank() == 0) (info.major == Axis::rows ? rows : cols).take_offsets(file);
    });
  } else {
    file.survey(comm, [&](std::span<Entry> entries) {
      for (const Entry& entry : entries) {
        rows.add(entry.row);
        cols.add(entry.col);
      }
    });
  }
  if (layout.is_cut(Axis::rows)) layout.row_bounds = rows.bounds(comm, layout.grid.rows);
  if (layout.is_cut(Axis::cols)) layout.col_bounds = cols.bounds(comm, layout.grid.cols);
  return layout;
}

/// The axis that batches run along: the one that is cut, or else the longer.
inline Axis batch_axis(const Layout& layout) {
  if (layout.is_cut(Axis::rows) == layout.is_cut(Axis::cols)) return longer_axis(layout.shape());
  return layout.is_cut(Axis::rows) ? Axis::rows : Axis::cols;
}

/// Collective. Returns read(block, precision) for this process's block, unless the matrix vanishes.
template <Scalar T, std::invocable<Block, PrecisionGuard<T>&> Read>
auto read_share(const AnyCommunicator& comm, const MatrixFile& file, const Layout& layout,
                const Workspace& room, const Read& read) {
  if (room.memory > 0 && file.info().held_bytes > room.memory) {
    refuse(file.info().name, " can't be read in less than ", bytes_text(file.info().held_bytes),
           ", more memory than is allowed: turn it into .npy, .npz or .h5 with dnmf convert");
  }
  PrecisionGuard<T> precision{file.info().name};
  auto local = together(comm, [&] {
    auto block = read(layout.block(comm.rank()), precision);
    file.info().stamp.check();
    return block;
  });
  precision.check_largest(max_of(comm, precision.largest()));
  return local;
}

/// Collective.
template <Scalar T, Partition P = AutoPartition>
DistMatrix<DenseBlock<T>, P> load_dense(const AnyCommunicator& comm, MatrixFile& file,
                                        const Layout& layout, const Workspace& room = {}) {
  return {comm, layout,
          read_share<T>(comm, file, layout, room, [&](Block mine, PrecisionGuard<T>& precision) {
            return read_dense_block(file, mine, precision);
          })};
}

/// What `room` leaves for sorting a sparse block, once that is held.
template <Scalar T>
Workspace room_to_sort(Workspace room, const MatrixInfo& info, Index lines, int processes) {
  const Index block_bytes = BatchSlot<T>::sparse_bytes(lines, info.entries / processes);
  if (room.memory > 0) room.memory = std::max<Index>(room.memory - block_bytes, 1);
  return room;
}

/// Collective. `room.memory` is for the block and for sorting it.
template <Scalar T, Partition P = AutoPartition>
DistMatrix<SparseBlock<T>, P> load_sparse(const AnyCommunicator& comm, MatrixFile& file,
                                          const Layout& even, Axis major,
                                          const Workspace& room = {}) {
  const Layout layout = balanced_layout(comm, file, even);
  const auto read = [&](Block mine, PrecisionGuard<T>& precision) {
    const Workspace left =
        room_to_sort<T>(room, file.info(), mine.along(major).size(), comm.size());
    return read_sparse_block(file, mine, major, left, precision);
  };
  return {comm, layout, read_share<T>(comm, file, layout, room, read)};
}

/// Collective.
template <Scalar T>
AnyMatrix<T> load_matrix(const AnyCommunicator& comm, MatrixFile& file, const Layout& even,
                         Axis major, const Workspace& room = {}) {
  if (file.info().sparse) return load_sparse<T>(comm, file, even, major, room);
  return load_dense<T>(comm, file, even, room);
}

/// Collective. As `load_matrix`, but 8-bit and 16-bit integers stay as they are.
template <Scalar T>
AnyMatrix<T> load_as_stored(const AnyCommunicator& comm, MatrixFile& file, const Layout& even,
                            Axis major, const Workspace& room = {}) {
  if (!file.info().narrow) return load_matrix<T>(comm, file, even, major, room);
  const Layout layout = file.info().sparse ? balanced_layout(comm, file, even) : even;
  const auto read = [&](Block mine, PrecisionGuard<T>& precision) {
    const Workspace left =
        room_to_sort<T>(room, file.info(), mine.along(major).size(), comm.size());
    return read_narrow_block(file, mine, major, left, precision);
  };
  return {comm, layout, read_share<T>(comm, file, layout, room, read)};
}

/// Collective.
template <Scalar T>
AnyMatrix<T> stream_in_layout(const AnyCommunicator& comm, const FilePointer& file,
                              const Layout& layout, Axis major, const Workspace& room) {
  auto source =
      read_share<T>(comm, *file, layout, room, [&](Block mine, PrecisionGuard<T>& precision) {
        const Workspace bounded{room.memory > 0 ? room.memory : 256_MiB, room.scratch};
        return stream_block(file, mine, major, bounded, precision);
      });
  return {comm, layout, StreamedBlock<T>{std::move(source)}};
}

/// Collective.
template <Scalar T>
AnyMatrix<T> stream_file(const AnyCommunicator& comm, const FilePointer& file, const Layout& even,
                         Axis major, const Workspace& room) {
  const Layout layout = file->info().sparse ? balanced_layout(comm, *file, even) : even;
  return stream_in_layout<T>(comm, file, layout, major, room);
}

}  // namespace dnmf::detail
