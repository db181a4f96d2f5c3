// The two ways in which writers go through a matrix: by dense rows, and by stored entries.
#pragma once

#include <dnmf/io/matrix_file.hpp>
#include <dnmf/io/writing/appender.hpp>
#include <dnmf/matrix/block_reader.hpp>

namespace dnmf::detail {

/// What goes into a file beside the numbers.
struct Naming {
  std::string name = "matrix";  ///< of the dataset, in HDF5
  LabelSource rows;
  LabelSource cols;

  /// The labels of a range or, where there are none, its positions.
  static std::vector<std::string> labels(const LabelSource& source, Range range) {
    if (source) return source(range);
    std::vector<std::string> positions;
    for (Index n = range.begin; n < range.end; ++n) positions.push_back(std::to_string(n));
    return positions;
  }
};

/// Any block of a process's share, as dense rows.
template <Scalar T>
class RowReader {
 public:
  explicit RowReader(const AnyMatrix<T>& a) : reader_(a) {
    if (const auto* dense = std::get_if<DenseBlock<T>>(&a.local())) storage_ = dense->storage();
  }

  /// A tile of about a million entries that is cheap both to read and to write by rows.
  Shape tile_shape() const {
    constexpr Index size = 1_MiB;
    const Shape mine = reader_.block().shape();
    if (reader_.major() == Axis::rows) return strip_shape(Axis::rows, mine.cols, size);
    const Index rows = std::clamp<Index>(std::max<Index>(1024, size / mine.cols), 1, mine.rows);
    return {rows, size / rows};
  }

  /// Valid until the next call.
  DenseView<const T> read(Block block) {
    const Batch<T> batch = reader_.read(block, slot_);
    const auto* dense = std::get_if<DenseView<const T>>(&batch);
    const DenseView<T> rows = rows_.dense(block.shape());
    if (dense != nullptr) {
      copy(*dense, rows);
    } else {
      std::fill_n(rows.data, block.shape().size(), T{0});
      for_each_entry(batch, [&](Index i, Index j, T value) { rows(i, j) = value; });
    }
    storage_.evict();
    return rows;
  }

 private:
  BlockReader<T> reader_;
  Storage storage_;
  BatchSlot<T> slot_;
  BatchSlot<T> rows_;
};

/// Writes this process's part of a matrix that lies row after row from byte `start` of a file.
template <Scalar T>
void write_rows(const File& file, Index start, const AnyMatrix<T>& a,
                std::optional<NumberType> narrow) {
  if (a.block().empty() || !a.layout().is_first_copy(a.comm().rank())) return;
  RowReader<T> rows{a};
  for_each_tile(a.block(), Axis::rows, rows.tile_shape(), 1, [&](int, Block where) {
    write_tile(file, start, a.cols(), where, rows.read(where), narrow);
  });
}

/// Calls visit(i, j, value) on a process's share, in the order of storage. The zeros of a dense
/// matrix are passed over; one that a sparse matrix stores is a known value, and is kept.
template <Scalar T, std::invocable<Index, Index, T> Visit>
void for_each_stored(const AnyMatrix<T>& a, const Visit& visit) {
  BlockReader<T> reader{a};
  const bool by_rows = reader.major() == Axis::rows;
  const bool keeps_zeros = reader.is_sparse();
  reader.for_each_batch(8_MiB, [&](const Batch<T>& batch, Block where) {
    for_each_entry(by_rows ? batch : transposed(batch), [&](Index line, Index index, T value) {
      if (value == 0 && !keeps_zeros) return;
      visit(where.rows.begin + (by_rows ? line : index),
            where.cols.begin + (by_rows ? index : line), value);
    });
  });
}

/// Fills `arrays` with a matrix that one process holds, and returns the axis of its lines and the
/// number of its entries.
template <Scalar T>
std::pair<Axis, Index> compress_into(CompressedScratch<T>& arrays, const AnyMatrix<T>& a) {
  const Axis major = BlockReader<T>{a}.major();
  if (a.shape().along(other(major)) > std::numeric_limits<SparseIndex>::max()) {
    refuse("a matrix of ", a.shape(), " has lines too long to be written sparse");
  }
  for_each_stored(a, [&](Index i, Index j, T value) {
    arrays.add(major == Axis::rows ? i : j, major == Axis::rows ? j : i, value);
  });
  return {major, arrays.finish(a.shape().along(major))};
}

}  // namespace dnmf::detail
