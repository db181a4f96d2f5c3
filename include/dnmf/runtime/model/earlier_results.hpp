// All that is needed only to open the results of earlier format versions.
//
// Version 1 has `column_scales` in place of a `preparation`, and may not say where its labels are.
// Versions 1 and 2 don't record the settings of their `output`.
#pragma once

#include <dnmf/runtime/model/factor_table.hpp>
#include <dnmf/runtime/model/preparation_record.hpp>

namespace dnmf::detail {

/// Gives a record the `preparation` that its `column_scales` stood for.
inline void upgrade_preparation(RecordParser& parsed) {
  auto scales = parsed.lists.extract("column_scales");
  parsed.record.erase("column_scales");
  if (scales.empty() || scales.mapped().front().size() == 0) return;
  parsed.record["preparation"] = {{"columns", scales.mapped().front().size()},
                                  {"steps", Json::array({Json{{"step", "scale"}}})}};
  parsed.lists["preparation"] = std::move(scales.mapped());
}

/// Gives a record the settings of its `output`, as far as the files of its folder show them.
inline void upgrade_output(Json& record, const std::filesystem::path& folder) {
  if (record.at("format_version") > 2) return;
  Json& output = record["output"] = Json::object();
  std::error_code absent;
  if (exists(folder / "report.html", absent)) output["report"] = true;
  if (!record.contains("files") || std::ranges::count(record["files"], Json("top.csv")) == 0 ||
      !exists(folder / "top.csv", absent)) {
    return;
  }
  std::string component;
  Index listed = 0, most = 1;
  for_each_cell(folder / "top.csv", [&](CellPlace at, std::string_view content) {
    if (at.cell > 0) return;
    listed = std::exchange(component, content) == content ? listed + 1 : 1;
    most = std::max(most, listed);
  });
  output["top"] = most;
}

/// Whether a factor's labels are only the positions that a table has where the fit had no labels.
/// It is asked where the record doesn't say.
inline bool stand_for_no_labels(const LabelSource& labels, Index count) {
  return labels && labels_count_from(0, {"the model", count, labels});
}

}  // namespace dnmf::detail
