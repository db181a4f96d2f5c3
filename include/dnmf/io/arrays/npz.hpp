// NumPy's .npz: an archive of dense arrays, or one SciPy sparse matrix in any of its layouts.
#pragma once

#include <dnmf/io/arrays/npy.hpp>
#include <dnmf/io/arrays/zip.hpp>
#include <dnmf/io/foreign.hpp>

namespace dnmf::detail {

/// Entry e is values[e] at (rows[e], cols[e]).
inline FilePointer open_coordinates(const MatrixInfo& info, const Array& rows, const Array& cols,
                                    const Array& values) {
  if (rows.size != values.size || cols.size != values.size) {
    refuse(info.name, " is damaged: it has ", rows.size, " rows and ", cols.size, " columns for ",
           values.size, " values");
  }
  return listed_file(info, values, [=](EntryBuffer& out) {
    Cursor<Index> next_row{rows};
    Cursor<Index> next_col{cols};
    Cursor<double> next_value{values};
    for (Index entry = 0; entry < values.size; ++entry) {
      const Index row = next_row.next();
      const Index col = next_col.next();
      check_place(info, entry, row, col);
      out.add(row, col, next_value.next());
    }
  });
}

/// CSR whose entries are dense tiles.
inline FilePointer open_block_rows(const MatrixInfo& info, const Array& offsets,
                                   const Array& indices, const NpyHeader& data) {
  const Shape tile = data.shape.size() == 3 ? Shape{data.shape[1], data.shape[2]} : Shape{};
  if (tile.rows < 1 || tile.cols < 1 || data.fortran_order || info.shape.rows % tile.rows != 0 ||
      info.shape.cols % tile.cols != 0 || offsets.size != info.shape.rows / tile.rows + 1 ||
      indices.size != data.shape[0] || offsets.at(0) != 0 ||
      offsets.at(offsets.size - 1) != indices.size) {
    refuse(info.name, " is damaged: its blocks don't suit its shape of ", info.shape);
  }
  return listed_file(info, data.numbers(), [=](EntryBuffer& out) {
    Cursor<Index> next_offset{offsets, {1, offsets.size}};
    Cursor<Index> next_index{indices};
    Cursor<double> next_value{data.numbers()};
    for (Index row = 0, stored = 0; row < info.shape.rows; row += tile.rows) {
      const Index end = next_offset.next();
      if (end < stored) refuse(info.name, " is damaged: its offsets fall at row ", row);
      for (; stored < end; ++stored) {
        const Index index = next_index.next();
        if (index < 0 || index >= info.shape.cols / tile.cols) {
          refuse(info.name, " is damaged: row ", row, " has a block outside the matrix");
        }
        for (Index n = 0; n < tile.size(); ++n) {
          const double value = next_value.next();
          if (value != 0) out.add(row + n / tile.cols, index * tile.cols + n % tile.cols, value);
        }
      }
    }
  });
}

/// data(d, j) is at row j − offsets[d] of column j; what falls outside the matrix is padding.
inline FilePointer open_diagonals(const MatrixInfo& info, const Array& offsets,
                                  const NpyHeader& data) {
  if (data.shape.size() != 2 || data.shape[0] != offsets.size || offsets.type.kind != 'i') {
    refuse(info.name, " is damaged: its diagonals don't match their offsets");
  }
  return listed_file(info, data.numbers(), [=](EntryBuffer& out) {
    std::vector<Index> shifts;
    for (Cursor<Index> next{offsets}; std::ssize(shifts) < offsets.size;) {
      shifts.push_back(std::clamp(next.next(), -info.shape.rows, info.shape.cols));
    }
    const Array values = data.numbers();
    Cursor<double> next_value{values};
    for (Index n = 0; n < values.size; ++n) {
      const Index diagonal = data.fortran_order ? n % data.shape[0] : n / data.shape[1];
      const Index col = data.fortran_order ? n / data.shape[0] : n % data.shape[1];
      const double value = next_value.next();
      if (value != 0) out.add(col - shifts[diagonal], col, value);
    }
  });
}

#ifdef DNMF_WITH_LIBZIP

/// The arrays of an archive, by name.
class NpzArchive {
 public:
  explicit NpzArchive(const std::filesystem::path& path)
      : path_(path), archive_(std::make_shared<ZipArchive>(path)) {
    for (const std::string& name : archive_->names()) {
      if (name.ends_with(".zarray") || name.ends_with("zarr.json"))
        refuse_foreign(path, zarr_format);
      if (name.ends_with(".npy")) names_.push_back(name.substr(0, name.size() - 4));
    }
  }

  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const { return std::ranges::count(names_, name) > 0; }

  /// An array whose header alone will be read, or that is small.
  NpyHeader peek(const std::string& name) const { return open(archive_, name); }
  /// An array with a handle of its own, so that it can be read while another is.
  NpyHeader open(const std::string& name) const {
    return open(std::make_shared<ZipArchive>(path_), name);
  }

 private:
  NpyHeader open(const std::shared_ptr<ZipArchive>& archive, const std::string& name) const {
    const std::string member = name + ".npy";
    const std::string full_name = text(path_.string(), " (", name, ")");
    const zip_stat_t status = archive->examine(member);
    const bool stored = status.comp_method == ZIP_CM_STORE;
    File file = File::open(path_);
    if (std::cmp_greater(status.comp_size, file.size()) ||
        status.size > status.comp_size * (stored ? 1 : most_inflation)) {
      refuse(full_name, " is damaged: it claims ", status.size, " bytes, more than it can hold");
    }
    if (!stored) {
      return read_npy_header(
          std::make_shared<ZipMemberBytes>(archive, member, full_name, status.size));
    }
    const Index start = archive->start_of(member);
    NpyHeader header =
        read_npy_header(std::make_shared<FileBytes>(full_name, std::move(file)), start);
    if (header.type().is_known() &&
        std::cmp_greater(header.data_offset - start + header.numbers().size * header.type().bytes,
                         status.size)) {
      refuse(full_name, " is cut short, or its header is wrong: it holds ", status.size, " bytes");
    }
    return header;
  }

  std::filesystem::path path_;
  std::shared_ptr<ZipArchive> archive_;
  std::vector<std::string> names_;
};

/// The name of SciPy's layout, or nothing for any other archive.
inline std::string scipy_layout(const NpzArchive& archive) {
  if (!archive.has("format") || !archive.has("shape") || !archive.has("data")) return "";
  const NpyHeader format = archive.peek("format");
  if (format.type().bytes != 3) return "";
  std::string layout =
      format.bytes->text_at(format.data_offset, format.type().kind == 'U' ? 12 : 3);
  std::erase(layout, '\0');
  return layout;
}

inline FilePointer open_scipy(const std::string& path, const NpzArchive& archive,
                              const std::string& layout) {
  const Array sides = archive.peek("shape").numbers();
  if (sides.size != 2) refuse(path, " holds a ", sides.size, "-dimensional array, not a matrix");
  MatrixInfo info{.name = path, .format = "SciPy " + layout, .shape = {sides.at(0), sides.at(1)}};
  check_shape(path, info.shape);

  const auto numbers = [&](const char* name) { return archive.open(name).numbers(); };
  if (layout == "csr" || layout == "csc") {
    info.major = layout == "csr" ? Axis::rows : Axis::cols;
    return std::make_shared<CompressedFile>(
        info, Arrays{numbers("data"), numbers("indptr"), numbers("indices")});
  }
  if (layout == "coo" && archive.has("coords")) {
    const Array coords = numbers("coords");
    return open_coordinates(info, coords.slice({0, coords.size / 2}),
                            numbers("coords").slice({coords.size / 2, coords.size}),
                            numbers("data"));
  }
  if (layout == "coo")
    return open_coordinates(info, numbers("row"), numbers("col"), numbers("data"));
  if (layout == "bsr") {
    return open_block_rows(info, numbers("indptr"), numbers("indices"), archive.open("data"));
  }
  if (layout == "dia") return open_diagonals(info, numbers("offsets"), archive.open("data"));
  refuse(path, " is in the sparse layout ", excerpt(layout), ", which SciPy doesn't save");
}

inline FilePointer open_npz(const std::filesystem::path& path, const ReadOptions& options) {
  const NpzArchive archive{path};
  if (const std::string layout = scipy_layout(archive); !layout.empty()) {
    return open_scipy(path, archive, layout);
  }
  if (archive.has(options.variable)) return open_npy(archive.open(options.variable), options);
  if (archive.names().empty()) {
    refuse(path.string(), " is a zip archive with no NumPy array in it: unpack it or, if it is a",
           " workbook, save its sheet as CSV");
  }
  std::vector<Variable> found;
  for (const std::string& name : archive.names()) {
    const NpyHeader header = archive.peek(name);
    if (header.shape.size() >= 2 && header.type().is_known()) found.push_back({name, header.shape});
  }
  if (found.empty() && archive.has("indptr")) {
    refuse(path.string(), " doesn't say whether it is CSR or CSC: save it with save_npz");
  }
  return open_npy(archive.open(choose_variable(path, found, options)), options);
}

#else

inline FilePointer open_npz(const std::filesystem::path& path, const ReadOptions& /*options*/) {
  refuse_without(path, "libzip", "libzip-dev");
}

#endif

}  // namespace dnmf::detail
