// 10x Genomics' folders: a Matrix Market file, with its features and barcodes in files beside it.
#pragma once

#include <dnmf/io/foreign.hpp>
#include <dnmf/io/text/label_lines.hpp>
#include <dnmf/io/text/market.hpp>
#include <dnmf/io/variables.hpp>

namespace dnmf::detail {

/// What is before "matrix.mtx" or "matrix.mtx.gz" in a path that ends so.
inline std::optional<std::string> tenx_prefix(std::string path) {
  if (path.ends_with(".gz")) path.resize(path.size() - 3);
  if (!path.ends_with("matrix.mtx")) return {};
  return path.substr(0, path.size() - std::strlen("matrix.mtx"));
}

/// The file of features, or of barcodes, that lies beside a matrix.
inline std::optional<std::string> find_tenx_labels(const std::string& prefix, Axis axis) {
  for (const std::string name : {"features.tsv", "features.tsv.gz", "genes.tsv", "genes.tsv.gz",
                                 "barcodes.tsv", "barcodes.tsv.gz"}) {
    std::error_code ignored;
    const bool suits = name.starts_with("barcodes") == (axis == Axis::cols);
    if (suits && std::filesystem::exists(prefix + name, ignored)) return prefix + name;
  }
  return {};
}

/// A line of features has an ID, a name and a type, or just the first one or two. Where the options
/// give other labels, the types still count, and a file that can't give them goes unmentioned.
inline void add_tenx_labels(const std::string& prefix, Axis axis, const ReadOptions& options,
                            MatrixInfo& info) {
  const bool of_rows = axis == Axis::rows;
  const auto warn = [&](const std::string& fault) {
    if (!(of_rows ? options.row_labels : options.column_labels).empty()) return;
    info.warnings.push_back(text(fault, ", so the ", line_name(axis), "s have no labels: ",
                                 option(of_rows ? "row_labels" : "column_labels"), " gives some"));
  };
  const auto path = find_tenx_labels(prefix, axis);
  if (!path) return warn(text("there is no ", prefix, of_rows ? "features.tsv" : "barcodes.tsv"));
  const auto lines = std::make_shared<LabelLines>(*path, options.encoding);
  const Index wanted = info.shape.along(axis);
  if (lines->count() == wanted + 1) {
    lines->skip_header();
    info.notes.push_back(text("the first line of ", *path, " is taken as a header"));
  } else if (lines->count() != wanted) {
    return warn(
        text(*path, " has ", lines->count(), " lines for ", wanted, " ", line_name(axis), "s"));
  }
  info.format = "10x Genomics";
  info.rows.meaning = "features";
  info.cols.meaning = "barcodes";
  info.along(axis).labels = field_of(lines, of_rows ? 1 : 0);
  if (of_rows && lines->fields() >= 3) info.rows.types = field_of(lines, 2);
}

/// Opens a Matrix Market file, with the labels of any 10x files beside it. A folder should have
/// them.
inline FilePointer open_market_with_labels(const std::shared_ptr<Bytes>& bytes,
                                           const ReadOptions& options, bool is_in_folder) {
  return open_market(bytes, [&](Shape shape) {
    MatrixInfo info{.name = bytes->name(), .format = "Matrix Market", .shape = shape};
    const auto prefix = tenx_prefix(bytes->name());
    if (!prefix || !(is_in_folder || find_tenx_labels(*prefix, Axis::rows) ||
                     find_tenx_labels(*prefix, Axis::cols))) {
      return info;
    }
    for (const Axis axis : {Axis::rows, Axis::cols}) add_tenx_labels(*prefix, axis, options, info);
    return info;
  });
}

/// The matrix may be one level down, as Cell Ranger 2 puts it in a folder named for the genome.
inline FilePointer open_tenx_folder(const std::filesystem::path& folder,
                                    const ReadOptions& options) {
  namespace fs = std::filesystem;
  std::vector<fs::path> matrices;
  std::error_code error;
  for (fs::recursive_directory_iterator next{folder, fs::directory_options::skip_permission_denied,
                                             error};
       next != end(next); next.increment(error)) {
    if (next.depth() > 0) next.disable_recursion_pending();
    if (tenx_prefix(next->path())) matrices.push_back(next->path());
  }
  if (matrices.empty()) {
    for (const char* mark : {"zarr.json", ".zarray", ".zgroup"}) {
      if (exists(folder / mark, error)) refuse_foreign(folder, zarr_format);
    }
    refuse(folder.string(), " is a folder with no matrix.mtx or matrix.mtx.gz: name a file in it");
  }
  // A file that was unpacked may still have its .gz beside it.
  std::ranges::sort(matrices);
  const auto repeats = std::ranges::unique(matrices, {}, tenx_prefix);
  matrices.erase(repeats.begin(), repeats.end());

  std::vector<Variable> found;
  for (const fs::path& path : matrices) {
    const Text source{decoded(open_bytes(path), options.encoding)};
    source.with_line_numbers([&] {
      found.push_back(
          Variable::of(path.lexically_relative(folder), read_market_header(source).shape));
    });
  }
  const fs::path chosen = folder / choose_variable(folder, found, options);
  const FileStamp stamp{chosen};
  auto file = open_market_with_labels(decoded(open_bytes(chosen), options.encoding), options, true);
  file->info_to_amend().stamp = stamp;
  return file;
}

}  // namespace dnmf::detail
