// Where AnnData, MuData, 10x Genomics and Loom keep the labels of a matrix.
#pragma once

#include <dnmf/io/hdf5/data.hpp>

#include <atomic>

#ifdef DNMF_WITH_HDF5
namespace dnmf::detail {

inline bool is_anndata(const Hdf5Node& group) { return group.find("obs") || group.find("var"); }

/// The innermost AnnData that holds a path. MuData, among others, keeps some in groups.
inline std::optional<Hdf5Node> anndata_of(const Hdf5Node& root, std::string path) {
  while (path.find('/') != std::string::npos) {
    path.resize(path.rfind('/'));
    if (auto group = root.find(path); group && group->find("obs")) return group;
  }
  return is_anndata(root) ? std::optional{root} : std::nullopt;
}

/// A node's path from a group that holds it.
inline std::string path_within(const Hdf5Node& group, const Hdf5Node& node) {
  return node.path().substr(group.path().empty() ? 0 : group.path().size() + 1);
}

/// Labels that are stored as positions in a list, which is read once, when it is first needed.
inline LabelSource categorical_labels(const Hdf5Node& codes, const Hdf5Node& list, Index count) {
  if (!holds_numbers(codes) || codes.sides() != std::vector{count} || list.sides().size() != 1) {
    return {};
  }
  const Index size = list.sides()[0];
  const LabelSource read_list = hdf5_labels(list, size);
  if (!read_list || size > count + 1_MiB) return {};
  const auto names = std::make_shared<std::vector<std::string>>();
  return [=, positions = hdf5_array(codes)](Range range) {
    if (names->empty() && size > 0) *names = read_list({0, size});
    std::vector<std::string> labels;
    for (Cursor<Index> next{positions, range}; std::ssize(labels) < range.size();) {
      const Index code = next.next();
      labels.push_back(code >= 0 && code < size ? (*names)[code] : "");
    }
    return labels;
  };
}

/// A column of one of AnnData's data frames: plain, nullable, or categorical in either layout.
inline LabelSource frame_column(const Hdf5Node& frame, const std::string& name, Index count) {
  const auto column = frame.find(name);
  if (!column) return {};
  const bool is_group = !column->is_dataset();
  const auto codes = is_group ? column->find("codes") : column;
  auto list = is_group ? column->find("categories") : frame.find("__categories/" + name);
  if (list && !list->is_dataset()) list = list->find("values");
  if (codes && list) return categorical_labels(*codes, *list, count);
  return hdf5_labels(is_group ? column->find("values") : column, count);
}

/// A data frame is a group with an index or, before AnnData 0.7, a table of records.
inline AxisInfo describe_frame(const Hdf5Node& owner, const std::string& name, Index count,
                               const std::string& groups) {
  AxisInfo axis{name == "obs" ? "observations" : "variables"};
  const auto frame = owner.find(name);
  if (!frame || frame->is_dataset()) {
    axis.labels = hdf5_labels(frame, count);
  } else {
    axis.labels = frame_column(*frame, frame->text_attribute("_index"), count);
    if (!groups.empty()) axis.groups = frame_column(*frame, groups, count);
    if (name == "obs") return axis;
    axis.types = frame_column(*frame, "feature_types", count);
    if (!axis.types) axis.types = frame_column(*frame, "feature_type", count);
  }
  return axis;
}

inline void describe_anndata(const Hdf5Node& owner, const std::string& path,
                             const std::string& groups, MatrixInfo& info) {
  info.format = "AnnData";
  const Shape shape = info.shape;
  const bool is_raw = path == "raw/X" || path == "raw.X";
  const bool is_main = path == "X" || path.starts_with("layers/");
  if (is_raw || is_main || path.starts_with("obs"))
    info.rows = describe_frame(owner, "obs", shape.rows, groups);
  if (is_main) info.cols = describe_frame(owner, "var", shape.cols, groups);
  if (is_raw) info.cols = describe_frame(owner, path.substr(0, 4) + "var", shape.cols, groups);
}

/// Whether there is a negative number among the first that a file stores.
inline bool starts_negative(MatrixFile& file) {
  std::atomic<bool> found = false;
  if (const Arrays* arrays = file.arrays()) {
    std::vector<double> values(std::min(arrays->values.size, 16_KiB));
    arrays->values.read({0, std::ssize(values)}, values.data());
    return std::ranges::any_of(values, [](double value) { return value < 0; });
  }
  file.scan_tiles(Block::whole(file.shape()).overlap(Block::whole({128, 128})),
                  [&](Block, DenseView<const double> tile) {
                    for_each_entry(tile, [&](Index, Index, double value) {
                      if (value < 0) found = true;
                    });
                  });
  return found;
}

/// X is often scaled, and the counts are then in a layer or in the raw matrix.
inline void point_to_layers(const Hdf5Node& owner, const Hdf5Node& node, MatrixFile& file) {
  if (path_within(owner, node) != "X") return;
  std::vector<std::string> paths{"raw/X", "raw.X"};
  if (const auto layers = owner.find("layers"); layers && !layers->is_dataset()) {
    for (const std::string& name : layers->descendants()) {
      if (name.find('/') == std::string::npos) paths.push_back("layers/" + name);
    }
  }
  std::string list;
  for (const std::string& path : paths) {
    if (const auto found = owner.find(path)) {
      list += (list.empty() ? "" : ", ") + option_with_names("variable", {found->path()});
    }
  }
  if (list.empty()) return;
  MatrixInfo& info = file.info_to_amend();
  if (starts_negative(file)) {
    info.warnings.push_back(
        "X has negative values, as scaled data do; the counts may be in another"
        " of the file's matrices: " +
        list);
  } else {
    info.notes.push_back("it has other matrices too: " + list);
  }
}

/// Adds the convention that the file follows, and the labels and groups that it puts beside the
/// matrix.
inline void describe_hdf5(const Hdf5Node& root, const Hdf5Node& node, const std::string& groups,
                          MatrixInfo& info) {
  const auto first_of = [](const std::optional<Hdf5Node>& group,
                           std::initializer_list<const char*> names, Index count) {
    LabelSource labels;
    for (const char* name : names) {
      if (group && !labels) labels = hdf5_labels(group->find(name), count);
    }
    return labels;
  };
  const auto [rows, cols] = info.shape;
  if (node.has_attribute("MATLAB_class")) return;
  if (!node.is_dataset() && node.find("barcodes")) {
    info.format = "10x Genomics";
    info.rows = {"features", first_of(node, {"features/name", "gene_names", "genes"}, rows),
                 first_of(node, {"features/feature_type"}, rows)};
    info.cols = {"barcodes", first_of(node, {"barcodes"}, cols)};
  } else if (const auto owner = anndata_of(root, node.path())) {
    describe_anndata(*owner, path_within(*owner, node), groups, info);
  } else if (const auto genes = root.find("row_attrs")) {
    info.rows = {
        "features",
        first_of(genes, {"Gene", "var_names", "gene_names", "gene_name", "Accession"}, rows),
        first_of(genes, {"feature_types"}, rows)};
    info.cols = {"barcodes", first_of(root.find("col_attrs"),
                                      {"CellID", "obs_names", "cell_names", "cell_id"}, cols)};
    if (!groups.empty())
      info.cols.groups = first_of(root.find("col_attrs"), {groups.c_str()}, cols);
  } else if (node.path().find('/') == std::string::npos) {
    info.rows.labels = first_of(root, {"row_labels"}, rows);
    info.cols.labels = first_of(root, {"column_labels"}, cols);
  }
}

}  // namespace dnmf::detail
#endif
