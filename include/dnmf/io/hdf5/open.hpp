// Matrices in HDF5: plain datasets, AnnData, MuData, 10x Genomics, Loom and MATLAB v7.3.
#pragma once

#include <dnmf/io/hdf5/conventions.hpp>

namespace dnmf::detail {

/// The signature is at the start of the file, or after a block of the user's.
inline bool is_hdf5(Bytes& bytes) {
  for (Index at = 0; at < bytes.most() && at <= (bytes.seeks() ? 1_GiB : 512);
       at = std::max<Index>(2 * at, 512)) {
    if (bytes.text_at(at, 8) == "\x89HDF\r\n\x1a\n") return true;
  }
  return false;
}

#ifdef DNMF_WITH_HDF5

/// How a node holds a matrix, or a dense array of more dimensions.
struct Hdf5Matrix {
  std::vector<Index> sides;
  Axis major = Axis::rows;
  std::array<const char*, 2> structure{};  ///< the names of its offsets and indices, if sparse
};

inline std::optional<Hdf5Matrix> as_matlab_matrix(const Hdf5Node& node) {
  const std::string kind = node.text_attribute("MATLAB_class");
  const bool is_numeric = kind == "double" || kind == "single" || kind == "logical" ||
                          kind.starts_with("int") || kind.starts_with("uint");
  if (!is_numeric) return {};
  if (holds_numbers(node) && node.sides().size() >= 2) {
    const std::vector<Index> sides = node.sides();
    return Hdf5Matrix{{sides.rbegin(), sides.rend()}, Axis::cols};
  }
  const auto offsets = node.find("jc");
  const auto values = node.find("data");
  if (!offsets || offsets->sides().size() != 1 || (values && !holds_numbers(*values))) return {};
  return Hdf5Matrix{{node.number_attribute("MATLAB_sparse", 1)[0], offsets->sides()[0] - 1},
                    Axis::cols,
                    {"jc", "ir"}};
}

inline std::optional<Hdf5Matrix> as_matrix(const Hdf5Node& node) {
  if (node.has_attribute("MATLAB_class")) return as_matlab_matrix(node);
  if (node.is_dataset()) {
    if (!holds_numbers(node) || node.sides().size() < 2) return {};
    return Hdf5Matrix{node.sides()};
  }
  if (!node.find("indptr")) return {};
  for (const auto& [format_key, shape_key] :
       {std::pair{"encoding-type", "shape"}, std::pair{"h5sparse_format", "h5sparse_shape"}}) {
    const std::string format = node.text_attribute(format_key).substr(0, 3);
    if (format != "csr" && format != "csc") continue;
    const auto sides = node.number_attribute(shape_key, 2);
    return Hdf5Matrix{
        {sides[0], sides[1]}, format == "csr" ? Axis::rows : Axis::cols, {"indptr", "indices"}};
  }
  if (!node.find("shape") || !node.find("barcodes")) return {};
  const Array sides = hdf5_array(node.at("shape"));
  if (sides.size != 2) refuse(node.name(), " is damaged: its shape is not two numbers");
  return Hdf5Matrix{{sides.at(0), sides.at(1)}, Axis::cols, {"indptr", "indices"}};
}

/// Where a convention says which matrices are data, the others only describe those: an AnnData's
/// embeddings and graphs, or what CellBender has learnt beside its counts in 10x's layout.
inline void mark_helpers(const Hdf5Node& root, std::vector<Variable>& found) {
  const auto is_tenx = [&](const Variable& each) {
    const Hdf5Node node = root.at(each.name);
    return !node.is_dataset() && node.find("barcodes");
  };
  const bool has_tenx = std::ranges::any_of(found, is_tenx);
  const bool has_layers = root.text_attribute("encoding-type") == "anndata" ||
                          (is_anndata(root) && root.find("layers"));
  for (Variable& each : found) {
    const bool is_layer =
        each.name.starts_with("layers/") || each.name == "raw/X" || each.name == "raw.X";
    each.is_helper = has_layers ? !is_layer : has_tenx && !is_tenx(each);
  }
}

/// The array that is asked for, or else the usual one of the file's convention, or the only one.
inline Hdf5Node choose_matrix(const Hdf5Node& root, ReadOptions options) {
  std::string& wanted = options.variable;
  wanted.erase(0, wanted.find_first_not_of('/'));
  const auto x = is_anndata(root) ? root.find("X") : std::nullopt;
  if (wanted.empty() && x && x->text_attribute("encoding-type") != "null") wanted = "X";
  if (wanted.empty() && root.find("row_attrs") && root.find("matrix")) wanted = "matrix";
  if (const auto node = root.find(wanted)) {
    if (as_matrix(*node)) return *node;
    if (holds_numbers(*node) && node->sides().size() < 2) {
      refuse(node->name(), " is a ", node->sides().size(), "-dimensional array, not a matrix");
    }
  }
  // MuData keeps an AnnData for each modality, whose usual matrices are the ones to choose from.
  const bool wants_modality = wanted.empty() && is_anndata(root) && root.find("mod");
  std::vector<Variable> found;
  for (const std::string& path : root.descendants()) {
    const bool is_modality =
        path.starts_with("mod/") && path.ends_with("/X") && std::ranges::count(path, '/') == 2;
    if (path.starts_with('#') || (wants_modality && !is_modality)) continue;  // # is MATLAB's own
    const auto node = root.find(path);
    if (const auto matrix = node ? as_matrix(*node) : std::nullopt) {
      found.push_back({path, matrix->sides});
    }
  }
  mark_helpers(root, found);
  return root.at(choose_variable(root.file_name(), found, options));
}

inline FilePointer open_hdf5_sparse(const Hdf5Node& node, const Hdf5Matrix& matrix,
                                    MatrixInfo info) {
  const auto [offsets_name, indices_name] = matrix.structure;
  const Array offsets = hdf5_array(node.at(offsets_name));
  const auto entries = [&](const char* name) {
    // MATLAB leaves out the arrays of a matrix of zeros.
    if (!node.find(name) && offsets.size > 0 && offsets.at(offsets.size - 1) == 0) {
      return offsets.slice({});
    }
    info.held_bytes += 2 * node.at(name).chunk_bytes();
    return hdf5_array(node.at(name));
  };
  Arrays arrays{entries("data"), offsets, entries(indices_name)};
  return std::make_shared<CompressedFile>(std::move(info), std::move(arrays));
}

inline FilePointer open_hdf5(const std::filesystem::path& path, const ReadOptions& options) {
  const Hdf5Turn turn;
  const Hdf5Node root = Hdf5Node::root(path);
  if (root.has_attribute("dnmf_format_version") &&
      root.number_attribute("dnmf_format_version", 1)[0] > 1) {
    refuse(path.string(), " was written by a newer dnmf, in a layout that this one doesn't know");
  }
  const Hdf5Node node = choose_matrix(root, options);
  const Hdf5Matrix matrix = as_matrix(node).value();
  MatrixInfo info{.name = node.name(),
                  .format = node.has_attribute("MATLAB_class") ? "MATLAB v7.3" : "HDF5",
                  .shape = {matrix.sides[0], matrix.sides[1]},
                  .major = matrix.major};
  if (matrix.sides.size() > 2) return open_hdf5_unfolded(node, std::move(info), options);
  check_shape(node.name(), info.shape);
  describe_hdf5(root, node, options.groups, info);
  auto file = node.is_dataset() ? open_hdf5_dense(node, std::move(info))
                                : open_hdf5_sparse(node, matrix, std::move(info));
  if (const auto owner = anndata_of(root, node.path())) point_to_layers(*owner, node, *file);
  return file;
}

/// Whether netCDF wrote an HDF5 file. Its versions before 4.4 may leave no mark.
inline bool is_marked_netcdf(const std::filesystem::path& path) {
  const Hdf5Turn turn;
  const Hdf5Node root = Hdf5Node::root(path);
  return root.has_attribute("_NCProperties") || root.has_attribute("_nc3_strict");
}

#else

inline FilePointer open_hdf5(const std::filesystem::path& path, const ReadOptions& /*options*/) {
  refuse_without(path, "HDF5", "libhdf5-dev");
}
inline bool is_marked_netcdf(const std::filesystem::path& /*path*/) { return false; }

#endif

}  // namespace dnmf::detail
