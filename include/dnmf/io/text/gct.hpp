// The Broad Institute's GCT: a table whose second line counts its annotations.
#pragma once

#include <dnmf/io/options.hpp>
#include <dnmf/io/text/cells.hpp>

namespace dnmf::detail {

/// If a text is GCT, adds to the options what its first lines say, and returns the shape that they
/// promise. Version 1.2 has one column of descriptions. Version 1.3 may have several, and rows of
/// them too, and either may hold numbers.
inline std::optional<Shape> read_gct_preamble(const Text& source, ReadOptions& options) {
  TextWindow window{source, source.start};
  const auto next_cells = [&](Index most) {
    std::vector<std::string> cells;
    CellReader reader{window.take_line().value_or(""), '\t'};
    while (std::ssize(cells) < most && !reader.done()) cells.push_back(reader.next().label());
    return cells;
  };
  const std::string version = next_cells(1)[0];
  if (version != "#1.2" && version != "#1.3") return {};
  std::array<Index, 4> counts{0, 0, 1, 0};  // rows, columns, and the annotations of each
  const auto given = next_cells(4);
  for (std::size_t n = 0; n < (version == "#1.2" ? 2 : 4); ++n) {
    const double count = n < given.size() ? parse_number(given[n]).value_or(-1) : -1;
    if (!(count >= 0 && count < 1e15)) return {};
    counts[n] = static_cast<Index>(count);
  }

  const auto names = next_cells(1 + counts[2]);
  options.label_columns = options.label_columns.value_or(1);
  for (Index n = std::max<Index>(*options.label_columns, 1); n < std::ssize(names); ++n) {
    if (std::ranges::count(options.keep_columns, names[n]) > 0) continue;
    options.drop_columns.push_back(names[n]);
  }
  for (Index n = 0; n < counts[3]; ++n) {
    const std::string label = next_cells(1)[0];
    if (label.empty()) break;
    const bool is_kept = std::ranges::count(options.keep_rows, label) > 0;
    is_kept ? void(++counts[0]) : options.drop_rows.push_back(label);
  }
  options.skip_lines = 2;
  options.header = true;
  options.delimiter = '\t';
  return Shape{counts[0], counts[1]};
}

}  // namespace dnmf::detail
