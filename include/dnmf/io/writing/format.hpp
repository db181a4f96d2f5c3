// The formats that can be written, and the room that each takes on the disk.
#pragma once

#include <dnmf/io/arrays/array.hpp>

#include <cmath>
#include <optional>

namespace dnmf::detail {

struct OutputFormat {
  enum class Kind { npy, npz, market, csv, tsv, hdf5, anndata };
  Kind kind = Kind::npy;
  bool gzipped = false;
  std::optional<NumberType> narrow{};  ///< the integers that a binary format stores, if not reals

  /// Throws for a name that says no format, or one that this build lacks.
  static OutputFormat of(const std::filesystem::path& path) {
    using enum Kind;
    const bool gzipped = lower_case(path.extension().string()) == ".gz";
    const std::string extension = lower_case((gzipped ? path.stem() : path).extension().string());
    for (const auto& [name, kind] : {std::pair{".npy", npy},
                                     {".npz", npz},
                                     {".mtx", market},
                                     {".csv", csv},
                                     {".tsv", tsv},
                                     {".txt", tsv},
                                     {".h5", hdf5},
                                     {".hdf5", hdf5},
                                     {".h5ad", anndata}}) {
      const OutputFormat format{kind, gzipped};
      if (extension == name && (format.is_text() || !gzipped)) return format.built(path);
    }
    refuse("the name ", path.string(), " says no format that can be written: end it with .npy,",
           " .npz, .h5 or .h5ad, or with .mtx, .csv or .tsv and perhaps .gz");
  }

  bool is_text() const { return kind == Kind::market || kind == Kind::csv || kind == Kind::tsv; }
  bool is_hdf5() const { return kind == Kind::hdf5 || kind == Kind::anndata; }
  /// Whether it stores every entry, so that a sparse matrix is best read by rows.
  bool is_dense() const { return kind == Kind::npy || kind == Kind::csv || kind == Kind::tsv; }
  /// The fewest bytes that so many values can take. In text, each is a digit and a delimiter.
  double least_bytes(Index values, double value_bytes) const {
    if (narrow) value_bytes = static_cast<double>(narrow->bytes);
    if (is_text()) value_bytes = gzipped ? 2.0 / most_inflation : 2;
    return value_bytes * static_cast<double>(values);
  }

 private:
  OutputFormat built([[maybe_unused]] const std::string& name) const {
#ifndef DNMF_WITH_ZLIB
    if (gzipped) refuse_without(name, "zlib", "zlib1g-dev");
#endif
#ifndef DNMF_WITH_LIBZIP
    if (kind == Kind::npz) refuse_without(name, "libzip", "libzip-dev");
#endif
#ifndef DNMF_WITH_HDF5
    if (is_hdf5()) refuse_without(name, "HDF5", "libhdf5-dev");
#endif
    return *this;
  }
};

/// The bytes that are free on the disk of a folder, which need not exist yet. They are infinite on
/// a file system that states no size.
inline double free_space(const std::filesystem::path& folder) {
  std::error_code unknown;
  auto existing = absolute(folder / ".").lexically_normal();
  while (existing.has_relative_path() && !exists(existing, unknown)) {
    existing = existing.parent_path();
  }
  const auto disk = space(existing, unknown);
  return unknown || disk.capacity == 0 ? HUGE_VAL : static_cast<double>(disk.available);
}

/// Throws unless a folder has room for so many bytes.
inline void check_free_space(const std::filesystem::path& folder, double bytes) {
  if (const double room = free_space(folder); bytes > room) {
    fail("can't write in ", folder.empty() ? "." : folder.string(), ": the output takes at least ",
         bytes_text(bytes), ", and the disk has ", bytes_text(room), " free");
  }
}

/// Throws at once where a file of so many values would fill the disk in the end.
inline void check_room(const std::filesystem::path& path, OutputFormat format, Index values,
                       double value_bytes) {
  check_free_space(path.parent_path(), format.least_bytes(values, value_bytes));
}

/// Throws unless dense matrices, such as W and H, can all be written into a folder. Each passes
/// through a .npy, one at a time, on its way to any other format. It doesn't communicate.
inline void check_room_for_dense(const std::filesystem::path& folder, OutputFormat format,
                                 const std::vector<Shape>& shapes, double value_bytes) {
  double written = 0;
  double most = 0;
  for (const Shape shape : shapes) {
    written += format.least_bytes(shape.size(), value_bytes);
    const Index passing = format.kind == OutputFormat::Kind::npy ? 0 : shape.size();
    most = std::max(most, written + OutputFormat{}.least_bytes(passing, value_bytes));
  }
  check_free_space(folder, most);
}

}  // namespace dnmf::detail
