// Writes .npy, each process its own part of one file, and SciPy's .npz.
#pragma once

#include <dnmf/io/arrays/npy.hpp>
#include <dnmf/io/arrays/zip.hpp>
#include <dnmf/io/writing/matrix_walk.hpp>

namespace dnmf::detail {

/// Enough for any header that is written here, so that data can be written before its header.
inline constexpr Index npy_header_bytes = 128;

/// The header of an array in C order. `shape` is what Python puts between the brackets.
inline std::string npy_header(const std::string& descr, const std::string& shape) {
  std::string header = text(npy_magic, '\1', '\0', char{npy_header_bytes - 10}, '\0', "{'descr': '",
                            descr, "', 'fortran_order': False, 'shape': (", shape, "), }");
  header.resize(npy_header_bytes - 1, ' ');
  return header + '\n';
}

inline std::string npy_header(NumberType type, const std::string& shape) {
  const char order = type.bytes == 1 ? '|' : std::endian::native == std::endian::little ? '<' : '>';
  return npy_header(text(order, type.kind, type.bytes), shape);
}

/// Writes this process's part of the file. Every process must call it.
template <Scalar T>
void write_npy(const File& file, const AnyMatrix<T>& a, std::optional<NumberType> narrow = {}) {
  const std::string header = npy_header(narrow.value_or(NumberType::of<T>()),
                                        std::to_string(a.rows()) + ", " + std::to_string(a.cols()));
  if (a.comm().rank() == 0) file.write(0, header.data(), npy_header_bytes);
  write_rows(file, npy_header_bytes, a, narrow);
}

#ifdef DNMF_WITH_LIBZIP

/// Writes a matrix that one process holds as CSR or CSC, uncompressed so that it can be streamed.
/// libzip replaces the file at `path`.
template <Scalar T>
void write_npz(const std::filesystem::path& path, const AnyMatrix<T>& a,
               std::optional<NumberType> narrow) {
  CompressedScratch<T> arrays{absolute(path).parent_path(), npy_header_bytes, narrow};
  const auto [major, entries] = compress_into(arrays, a);
  const std::array sides{a.rows(), a.cols()};
  const std::string format = npy_header("|S3", "") + (major == Axis::rows ? "csr" : "csc");
  const std::string shape = npy_header(NumberType::of<Index>(), "2,") +
                            std::string{reinterpret_cast<const char*>(&sides), sizeof sides};

  std::unique_ptr<zip_t, ZipRelease> archive{
      zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr)};
  const auto check = [&](bool succeeded) {
    if (succeeded) return;
    fail("can't write ", path.string(), ": ",
         archive ? zip_strerror(archive.get()) : system_reason());
  };
  check(archive != nullptr);
  const auto add = [&](const char* name, zip_source_t* source) {
    const Index member = zip_file_add(archive.get(), name, source, 0);
    if (member < 0) zip_source_free(source);
    check(member >= 0 && zip_set_file_compression(archive.get(), member, ZIP_CM_STORE, 0) == 0);
    zip_file_set_mtime(archive.get(), member, 0x20000000, 0);  // so that the bytes repeat
  };
  const auto add_array = [&](const char* name, const File& file, Index size, NumberType type) {
    file.write(0, npy_header(type, std::to_string(size) + ",").data(), npy_header_bytes);
    std::FILE* stream = ::fdopen(::dup(file.descriptor()), "rb");
    check(stream != nullptr);
    add(name, zip_source_filep(archive.get(), stream, 0, -1));
  };
  add_array("indices.npy", arrays.indices, entries, NumberType::of<SparseIndex>());
  add_array("indptr.npy", arrays.offsets, a.shape().along(major) + 1, NumberType::of<Index>());
  add("format.npy", zip_source_buffer(archive.get(), format.data(), format.size(), 0));
  add("shape.npy", zip_source_buffer(archive.get(), shape.data(), shape.size(), 0));
  add_array("data.npy", arrays.values, entries, narrow.value_or(NumberType::of<T>()));
  // All the copying is done by zip_close, which asks this whether to give up.
  const auto is_interrupted = [](zip_t*, void*) {
    try {
      check_interruption();
    } catch (...) {
      return 1;
    }
    return 0;
  };
  zip_register_cancel_callback_with_state(archive.get(), is_interrupted, nullptr, nullptr);
  const bool is_written = zip_close(archive.get()) == 0;
  if (!is_written) check_interruption();
  check(is_written);
  std::ignore = archive.release();
  File::open(path).sync();
}

#endif

}  // namespace dnmf::detail
