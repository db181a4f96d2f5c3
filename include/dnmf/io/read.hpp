// A DistMatrix from a file, or from a pattern or a `file_list` of several, in any format that
// docs/formats.md lists.
#pragma once

#include <dnmf/io/load.hpp>
#include <dnmf/io/open.hpp>
#include <dnmf/io/paths.hpp>

namespace dnmf {
namespace detail {

/// Collective. A file, and how it is to be shared out.
struct BlockToRead {
  template <Partition P>
  BlockToRead(const AnyCommunicator& comm, const std::filesystem::path& path,
              const ReadOptions& options, const P& partition)
      : file(open_matrix(comm, path, options)),
        even(partition.layout(file->shape(), comm.size())),
        major(options.compressed.value_or(batch_axis(even))),
        room{options.memory, options.scratch} {}

  FilePointer file;
  Layout even;
  Axis major;
  Workspace room;
};

}  // namespace detail

/// What a file says of its matrix. Labels are read when they are asked for, by one thread at a
/// time.
struct FileInfo {
  std::string format;  ///< such as "NumPy" or "Matrix Market"
  Shape shape;
  bool sparse = false;
  LabelSource row_labels;
  LabelSource column_labels;
  std::vector<std::string> notes;     ///< what was assumed or changed, for the user to see
  std::vector<std::string> warnings;  ///< what may make a result wrong, and how to settle it
};

/// Reads only enough to know the shape, and doesn't communicate. Throws for a file that is missing,
/// unsound or ambiguous, as the calls below do on every process.
inline FileInfo read_info(const std::filesystem::path& path, const ReadOptions& options = {}) {
  const detail::MatrixInfo info = detail::open_matrix(path, options)->info();
  return {info.format,      info.shape, info.sparse,  info.rows.labels,
          info.cols.labels, info.notes, info.warnings};
}

/// Collective. Any file as a dense matrix, in the file's order. Throws for values that T would turn
/// into infinities or, all of them, into zeros.
template <Scalar T, Partition P = AutoPartition>
DistMatrix<DenseBlock<T>, P> read_dense(const AnyCommunicator& comm,
                                        const std::filesystem::path& path,
                                        const ReadOptions& options = {}, const P& partition = {}) {
  const detail::BlockToRead how{comm, path, options, partition};
  return detail::load_dense<T, P>(comm, *how.file, how.even, how.room);
}

/// Collective. Any file as a sparse matrix, with bounds that are moved to even out the non-zeros.
template <Scalar T, Partition P = AutoPartition>
DistMatrix<SparseBlock<T>, P> read_sparse(const AnyCommunicator& comm,
                                          const std::filesystem::path& path,
                                          const ReadOptions& options = {},
                                          const P& partition = {}) {
  const detail::BlockToRead how{comm, path, options, partition};
  return detail::load_sparse<T, P>(comm, *how.file, how.even, how.major, how.room);
}

/// Collective. `read_dense` or `read_sparse`, as the file is.
template <Scalar T, Partition P = AutoPartition>
AnyMatrix<T> read_matrix(const AnyCommunicator& comm, const std::filesystem::path& path,
                         const ReadOptions& options = {}, const P& partition = {}) {
  const detail::BlockToRead how{comm, path, options, partition};
  return detail::load_matrix<T>(comm, *how.file, how.even, how.major, how.room);
}

/// Collective. As `read_matrix`, but 8-bit and 16-bit integers are held as they are. The block is
/// then a StreamedBlock, which widens what is read of it to T.
template <Scalar T, Partition P = AutoPartition>
AnyMatrix<T> read_as_stored(const AnyCommunicator& comm, const std::filesystem::path& path,
                            const ReadOptions& options = {}, const P& partition = {}) {
  const detail::BlockToRead how{comm, path, options, partition};
  return detail::load_as_stored<T>(comm, *how.file, how.even, how.major, how.room);
}

/// Collective. As `read_matrix`, but the entries stay on disk and are read a batch at a time. A
/// file that can't be read by block is first copied to a scratch file, which goes with the matrix.
template <Scalar T, Partition P = AutoPartition>
AnyMatrix<T> stream_matrix(const AnyCommunicator& comm, const std::filesystem::path& path,
                           const ReadOptions& options = {}, const P& partition = {}) {
  const detail::BlockToRead how{comm, path, options, partition};
  return detail::stream_file<T>(comm, how.file, how.even, how.major, how.room);
}

}  // namespace dnmf
