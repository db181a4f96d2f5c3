// A DistMatrix to a file, which appears whole or not at all.
#pragma once

#include <dnmf/io/writing/format.hpp>
#include <dnmf/io/writing/gather.hpp>
#include <dnmf/io/writing/hdf5.hpp>
#include <dnmf/io/writing/numpy.hpp>
#include <dnmf/io/writing/text.hpp>

namespace dnmf {
namespace detail {

/// Writes a matrix that one process holds.
template <Scalar T>
void write_alone(const File& file, OutputFormat format, const AnyMatrix<T>& a,
                 const Naming& naming) {
  using enum OutputFormat::Kind;
#ifdef DNMF_WITH_LIBZIP
  if (format.kind == npz) return write_npz(file.path(), a, format.narrow);
#endif
#ifdef DNMF_WITH_HDF5
  if (format.kind == hdf5) return write_hdf5(file, a, naming, format.narrow);
  if (format.kind == anndata) return write_anndata(file, a, naming, format.narrow);
#endif
  TextWriter out{file, format.gzipped};
  if (format.kind == market) return write_market(out, a);
  write_table(out, a, naming, format.kind == csv ? ',' : '\t');
}

/// Throws unless there is room for a sparse matrix that one process holds. A source's count of its
/// entries may be only a bound, so they are counted where that bound would not fit.
template <Scalar T>
void check_room_for_entries(const std::filesystem::path& path, OutputFormat format,
                            const AnyMatrix<T>& a) {
  // Text has three numbers for each entry. Arrays are made in scratch files, and then copied.
  const double entry_bytes =
      format.is_text() ? format.least_bytes(3, 0) : 2.0 * (size_of<T> + size_of<SparseIndex>);
  const auto bound = static_cast<double>(BlockReader<T>{a}.entries(a.block()));
  const double room = free_space(path.parent_path());
  if (bound * entry_bytes <= room) return;
  double bytes = 0;
  for_each_stored(a, [&](Index, Index, T) {
    bytes += entry_bytes;
    if (bytes > room) check_free_space(path.parent_path(), bytes);
  });
}

/// Collective. Fills and syncs a draft. Only .npy is written by every process; for another format
/// they gather the matrix in a file, which the first then reads back piece by piece. So does one
/// process with a dense block, which may be spilled and lie the other way.
template <Scalar T>
void write_draft(const SharedFile& draft, OutputFormat format, const AnyMatrix<T>& a,
                 const Naming& naming) {
  const AnyCommunicator& comm = a.comm();
  together(comm, [&] {
    // The first process alone looks, before any other has begun to use the room up.
    if (comm.rank() != 0) return;
    const bool is_sparse = BlockReader<T>{a}.is_sparse();
    if (format.is_dense() || (format.is_hdf5() && !is_sparse)) {
      check_room(draft.draft_path(), format, a.shape().size(), sizeof(T));
    } else if (is_sparse && comm.size() == 1) {
      check_room_for_entries(draft.draft_path(), format, a);
    }
  });
  if (format.kind == OutputFormat::Kind::npy) {
    together(comm, [&] { write_npy(draft.file(), a, format.narrow); });
  } else if (comm.size() == 1 && !std::holds_alternative<DenseBlock<T>>(a.local())) {
    together(comm, [&] { write_alone(draft.file(), format, a, naming); });
  } else {
    with_gathered<T>(a, draft.draft_path().string() + ".gathered", [&](const AnyMatrix<T>& whole) {
      write_alone(draft.file(), format, whole, naming);
    });
  }
  draft.sync();
}

/// Collective. Writes a file, which appears whole or not at all.
template <Scalar T>
void write_file(const std::filesystem::path& path, OutputFormat format, const AnyMatrix<T>& a,
                const Naming& naming) {
  SharedFile draft{a.comm(), path};
  write_draft(draft, format, a, naming);
  draft.publish();
}

}  // namespace detail

/// Collective. Writes a matrix, such as a factor, in the format that the path's extension names
/// (docs/formats.md), on a file system that the processes share. Each writes its own part of a
/// .npy; any other format is written by the first, from a copy on the disk if there are several.
template <LocalBlock Local, Partition P>
void write_matrix(const std::filesystem::path& path, const DistMatrix<Local, P>& a,
                  const LabelSource& row_labels = {}, const LabelSource& column_labels = {}) {
  detail::write_file<typename Local::value_type>(path, detail::OutputFormat::of(path), a,
                                                 {.rows = row_labels, .cols = column_labels});
}

}  // namespace dnmf
