// Writes a labelled matrix as plain HDF5 or as AnnData.
#pragma once

#include <dnmf/io/hdf5/node.hpp>
#include <dnmf/io/text/encoding.hpp>
#include <dnmf/io/writing/matrix_walk.hpp>

#ifdef DNMF_WITH_HDF5
namespace dnmf::detail {

/// Lays a file out. Datasets of numbers only get their place, which the caller fills by plain
/// writes; so they can be streamed later, and a full disk is met outside the library.
class Hdf5Writer {
 public:
  explicit Hdf5Writer(const File& file) : file_(file) {
    const Hdf5Id access = H5Pcreate(H5P_FILE_ACCESS);
#if H5_VERSION_GE(1, 10, 7)
    H5Pset_file_locking(access, false, true);
#endif
    id_ = checked(H5Fcreate(file.path().c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access));
  }

  Hdf5Id root() const { return checked(H5Gopen2(id_, "/", H5P_DEFAULT)); }
  Hdf5Id group(const std::string& name) const {
    return checked(H5Gcreate2(id_, name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  }

  Hdf5Id dataset(const std::string& name, hid_t type, const std::vector<hsize_t>& sides) const {
    const Hdf5Id creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
    H5Pset_obj_track_times(creation, false);
    const Hdf5Id space = H5Screate_simple(sides.size(), sides.data(), nullptr);
    return checked(H5Dcreate2(id_, name.c_str(), type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
  }

  /// A dataset with the numbers of a scratch file.
  void copy_array(const std::string& name, const File& from, NumberType type) const {
    const Index bytes = from.size();
    const Index start =
        H5Dget_offset(dataset(name, hdf5_type(type), {hsize_t(bytes / type.bytes)}));
    std::vector<char> buffer(1_MiB);
    for_each_piece({0, bytes}, 1_MiB, [&](Range piece) {
      from.read(piece.begin, buffer.data(), piece.size());
      file_.write(start + piece.begin, buffer.data(), piece.size());
    });
  }

  Hdf5Id labels(const std::string& name, const LabelSource& source, Index count) const {
    const Hdf5Id type = hdf5_string_type();
    Hdf5Id strings = dataset(name, type, {hsize_t(count)});
    const Hdf5Id space = H5Dget_space(strings);
    for_each_piece({0, count}, 16_KiB, [&](Range piece) {
      auto some = Naming::labels(source, piece);
      std::ranges::transform(some, some.begin(), as_utf8);
      std::vector<const char*> pointers(some.size());
      std::ranges::transform(some, pointers.begin(), &std::string::c_str);
      const hsize_t start = piece.begin;
      const hsize_t size = piece.size();
      H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, nullptr, &size, nullptr);
      const Hdf5Id packed = H5Screate_simple(1, &size, nullptr);
      checked(H5Dwrite(strings, type, packed, space, H5P_DEFAULT, pointers.data()));
    });
    return strings;
  }

  /// One value, or a list where `count` is given.
  void set(hid_t node, const char* key, hid_t type, const void* values,
           std::optional<hsize_t> count = {}) const {
    const Hdf5Id space = count ? H5Screate_simple(1, &*count, nullptr) : H5Screate(H5S_SCALAR);
    const Hdf5Id attribute = checked(H5Acreate2(node, key, type, space, H5P_DEFAULT, H5P_DEFAULT));
    if (count != 0) checked(H5Awrite(attribute, type, values));
  }
  void set(hid_t node, const char* key, const char* value) const {
    set(node, key, hdf5_string_type(), static_cast<const void*>(&value));
  }
  /// AnnData's mark on each thing that it stores.
  void set_encoding(hid_t node, const char* type, const char* version) const {
    set(node, "encoding-type", type);
    set(node, "encoding-version", version);
  }

  void finish() const { checked(H5Fflush(id_, H5F_SCOPE_LOCAL)); }

 private:
  hid_t checked(hid_t result) const {
    if (result < 0) fail("can't write ", file_.path().string(), ": ", hdf5_reason());
    return result;
  }

  Hdf5Turn turn_;
  const File& file_;
  Hdf5Id id_;
};

template <Scalar T>
void write_hdf5_matrix(const Hdf5Writer& out, const File& file, const std::string& name,
                       const AnyMatrix<T>& a, std::optional<NumberType> narrow) {
  const NumberType type = narrow.value_or(NumberType::of<T>());
  if (!BlockReader<T>{a}.is_sparse()) {
    const Hdf5Id dense = out.dataset(name, hdf5_type(type), {hsize_t(a.rows()), hsize_t(a.cols())});
    out.set_encoding(dense, "array", "0.2.0");
    return write_rows(file, H5Dget_offset(dense), a, narrow);
  }
  CompressedScratch<T> arrays{absolute(file.path()).parent_path(), 0, narrow};
  const Axis major = compress_into(arrays, a).first;
  const Hdf5Id group = out.group(name);
  out.set_encoding(group, major == Axis::rows ? "csr_matrix" : "csc_matrix", "0.1.0");
  out.set(group, "shape", H5T_NATIVE_INT64, std::array{a.rows(), a.cols()}.data(), 2);
  out.copy_array(name + "/data", arrays.values, type);
  out.copy_array(name + "/indices", arrays.indices, NumberType::of<SparseIndex>());
  out.copy_array(name + "/indptr", arrays.offsets, NumberType::of<Index>());
}

/// Writes a matrix that one process holds, with row_labels and column_labels where it has them.
template <Scalar T>
void write_hdf5(const File& file, const AnyMatrix<T>& a, const Naming& naming,
                std::optional<NumberType> narrow) {
  const Hdf5Writer out{file};
  const Index version = 1;
  out.set(out.root(), "dnmf_format_version", H5T_NATIVE_INT64, &version);
  if (naming.rows) out.labels("row_labels", naming.rows, a.rows());
  if (naming.cols) out.labels("column_labels", naming.cols, a.cols());
  write_hdf5_matrix(out, file, naming.name, a, narrow);
  out.finish();
}

/// Writes a matrix that one process holds as X, its rows as obs and its columns as var.
template <Scalar T>
void write_anndata(const File& file, const AnyMatrix<T>& a, const Naming& naming,
                   std::optional<NumberType> narrow) {
  const Hdf5Writer out{file};
  out.set_encoding(out.root(), "anndata", "0.1.0");
  const auto write_frame = [&](const std::string& name, const LabelSource& source, Index count) {
    const Hdf5Id frame = out.group(name);
    out.set_encoding(frame, "dataframe", "0.2.0");
    out.set(frame, "_index", "_index");
    out.set(frame, "column-order", H5T_NATIVE_DOUBLE, nullptr, 0);
    out.set_encoding(out.labels(name + "/_index", source, count), "string-array", "0.2.0");
  };
  write_frame("obs", naming.rows, a.rows());
  write_frame("var", naming.cols, a.cols());
  write_hdf5_matrix(out, file, "X", a, narrow);
  out.finish();
}

}  // namespace dnmf::detail
#endif
