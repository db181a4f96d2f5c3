// Tells a file's format from its first bytes.
#pragma once

#include <dnmf/comm/self.hpp>
#include <dnmf/io/arrays/matlab.hpp>
#include <dnmf/io/arrays/matlab4.hpp>
#include <dnmf/io/arrays/netcdf.hpp>
#include <dnmf/io/arrays/npz.hpp>
#include <dnmf/io/hdf5/open.hpp>
#include <dnmf/io/labels.hpp>
#include <dnmf/io/paths.hpp>
#include <dnmf/io/stack/open.hpp>
#include <dnmf/io/text/table_file.hpp>
#include <dnmf/io/text/tenx.hpp>

namespace dnmf::detail {

/// The formats that hold named matrices. Null for any other.
inline FilePointer open_container(const std::shared_ptr<Bytes>& bytes, std::string_view start,
                                  const ReadOptions& options) {
  const std::filesystem::path path = bytes->name();
  const std::string extension = lower_case(path.extension().string());
  const bool is_zip = start.starts_with("PK\3\4");
  const bool is_classic = start.starts_with("CDF") && start.find_first_of("\1\2\5") == 3;
  // Version 4 has no signature, but starts with a small integer.
  const bool is_matlab =
      (start.starts_with("MATLAB 5") && start.find('\0') != std::string::npos) ||
      (extension == ".mat" && start.substr(0, 128).find('\0') != std::string::npos);
  const bool is_hierarchical = is_hdf5(*bytes);
  if (!is_zip && !is_classic && !is_matlab && !is_hierarchical) return nullptr;
  if (!bytes->seeks())
    refuse(path.string(), " is in a format that can't be read gzipped: gunzip it");

  if (is_zip) return open_npz(path, options);
  if (is_classic) return open_netcdf(path, options, is_hierarchical);
  if (!is_hierarchical) return (start.find('\0') < 4 ? open_matlab4 : open_matlab)(bytes, options);
  const bool is_netcdf = extension == ".nc" || extension == ".nc4" || is_marked_netcdf(path);
  return is_netcdf ? open_netcdf(path, options, is_hierarchical) : open_hdf5(path, options);
}

inline void refuse_any_variable(const std::string& path, const ReadOptions& options) {
  if (options.variable.empty()) return;
  refuse(path, " holds one matrix, which has no name: leave out ", option("variable"));
}

inline FilePointer open_text(const std::shared_ptr<Bytes>& bytes, const ReadOptions& options) {
  const std::string start = bytes->text_at(0, 1_KiB);
  // Its lists of entries, and its matrices one after another, would pass for a table.
  if (start.starts_with("# Created by Octave")) {
    refuse(bytes->name(), " is in Octave's own text format: save it with -v7");
  }
  refuse_any_variable(bytes->name(), options);
  // Without its banner, a list of entries would pass for a table of three columns.
  const std::string name = lower_case(bytes->name());
  const bool is_named_market = name.ends_with(".mtx") || name.ends_with(".mtx.gz");
  if (starts_as_market(start) || (is_named_market && !options.triplets)) {
    return open_market_with_labels(bytes, options, false);
  }
  return open_table(bytes, options);
}

/// A vector is one line along `vector_axis`, if that is given.
inline FilePointer open_by_content(const std::filesystem::path& path, const ReadOptions& options,
                                   std::optional<Axis> vector_axis) {
  if (options.raw_shape) return open_raw(path, options);
  const auto bytes = open_bytes(path);
  const std::string start = bytes->text_at(0, 1_KiB);
  if (start.starts_with(npy_magic)) {
    refuse_any_variable(path, options);
    NpyHeader header = read_npy_header(bytes);
    if (vector_axis && header.shape.size() == 1) {
      header.shape.insert(vector_axis == Axis::rows ? header.shape.begin() : header.shape.end(), 1);
      header.fortran_order = vector_axis == Axis::cols;
    }
    return open_npy(header, options);
  }
  auto file = open_container(bytes, start, options);
  if (!file) {
    refuse_if_foreign(path, start);
    return open_text(decoded(bytes, options.encoding), options);
  }
  decode_labels(file->info_to_amend(), options.encoding);
  return file;
}

inline FilePointer open_as_stored(const std::filesystem::path& path, const ReadOptions& options,
                                  std::optional<Axis> vector_axis) {
  std::error_code ignored;
  if (!options.raw_shape && is_directory(path, ignored)) return open_tenx_folder(path, options);
  const FileStamp stamp = is_regular_file(path, ignored) ? FileStamp{path} : FileStamp{};
  auto file = open_by_content(path, options, vector_axis);
  file->info_to_amend().stamp = stamp;
  return file;
}

/// Throws for an option that would change the matrix, and that its format has not followed.
inline void check_options_apply(const MatrixInfo& info, const ReadOptions& options) {
  const bool is_table = info.format == "table" || info.format == "triplets";
  if (options.skip_lines < 0) refuse(option("skip_lines"), " can't be negative");
  if (!is_table && (options.triplets || options.skip_lines > 0)) {
    refuse(option(options.triplets ? "triplets" : "skip_lines"), " is for tables of text, and ",
           info.name, " is ", info.format);
  }
  const Index axis = options.feature_axis.value_or(1);
  if (!info.unfolded && axis != 0 && axis != 1) {
    refuse(info.name, " has two dimensions, so ", option("feature_axis"), " can only be 0 or 1");
  }
}

/// Collective. The files that a path names as the first process sees them, unless it is just the
/// path of one file, which may then be each process's own.
inline std::vector<std::filesystem::path> agree_on_files(const AnyCommunicator& comm,
                                                         const std::filesystem::path& path) {
  std::string names;
  together(comm, [&] {
    if (comm.rank() != 0) return;
    for (const auto& each : files_named(path)) {
      if (each != path) (names += each) += '\0';
    }
  });
  broadcast(comm, names, 0);
  if (names.empty()) return {path};
  std::vector<std::filesystem::path> paths;
  for (std::size_t at = 0; at < names.size(); at += paths.back().native().size() + 1) {
    paths.emplace_back(names.c_str() + at);
  }
  return paths;
}

/// Collective. A file, or a stack of them, with its labels and without the lines that are no data,
/// as it lies on the disk.
inline FilePointer open_upright(const AnyCommunicator& comm, const std::filesystem::path& path,
                                const ReadOptions& options) {
  const std::vector<std::filesystem::path> paths = agree_on_files(comm, path);
  std::optional<Axis> vector_axis;
  if (paths[0] != path) vector_axis = options.stack.cols == 1 ? Axis::rows : Axis::cols;
  const auto open_one = [options, vector_axis](const std::filesystem::path& one) {
    auto file = open_as_stored(one, options, vector_axis);
    check_options_apply(file->info(), options);
    vouch_for_labels(file->info_to_amend());
    if (options.groups == "files") {
      file->info_to_amend().rows.groups = file->info_to_amend().cols.groups = [one](Range lines) {
        return std::vector<std::string>(lines.size(), one.string());
      };
    }
    return file;
  };
  const bool is_list = path.native().find('\n') != std::string::npos;
  const std::string name =
      is_list ? text(paths[0].string(), " and ", paths.size() - 1, " more") : path.string();
  FilePointer file = paths.size() > 1 ? open_stack(comm, name, paths, options, open_one) : nullptr;
  return together(comm, [&] {
    if (!file) grid_of_files(options.stack, 1, name);
    if (!file) file = open_one(paths[0]);
    add_label_files(file->info_to_amend(), options);
    file = without_dropped_lines(std::move(file), options);
    warn_of_encoding(file->info_to_amend());
    return file;
  });
}

/// Turns a file as the options say. Their word on which axis has the features overrules the file's.
inline FilePointer turned_as_asked(FilePointer file, const ReadOptions& options) {
  MatrixInfo& info = file->info_to_amend();
  const bool has_features_in_rows = options.feature_axis == 0 && !info.unfolded;
  if (options.feature_axis && holds_features(has_features_in_rows ? info.cols : info.rows)) {
    info.rows.meaning = info.cols.meaning = "";
  }
  if (options.transpose == has_features_in_rows) return file;
  return std::make_shared<TransposedFile>(std::move(file));
}

/// Collective. Opens a matrix in any format that docs/formats.md lists, and reads only enough to
/// know its shape. Throws for a file that is missing, unsound or ambiguous.
inline FilePointer open_matrix(const AnyCommunicator& comm, const std::filesystem::path& path,
                               const ReadOptions& options) {
  auto file = open_upright(comm, path, options);
  together(comm, [&] { check_kept_names(file->info(), options); });
  return turned_as_asked(std::move(file), options);
}

/// The same for this process alone.
inline FilePointer open_matrix(const std::filesystem::path& path, const ReadOptions& options = {}) {
  return open_matrix(SelfCommunicator{}, path, options);
}

}  // namespace dnmf::detail
