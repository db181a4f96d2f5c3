// The groups that a matrix's rows fall into, such as the batches of an experiment.
#pragma once

#include <dnmf/view/picks.hpp>

#include <string>
#include <vector>

namespace dnmf::detail {

/// It is the same on every process. Where there are no groups, all rows count as group 0.
struct RowGroups {
  std::vector<std::string> names{};  ///< in the order of their first rows
  std::vector<Index> sizes{};        ///< how many rows each has
  PerLine<std::int32_t> of_row{};    ///< for all of the matrix's rows
  std::string taken_from{};          ///< the input's column that they are, or "files"; else empty

  bool empty() const { return names.empty(); }
  Index count() const { return std::max<Index>(std::ssize(names), 1); }
  Index of(Index row) const { return empty() ? 0 : of_row[row]; }

  /// How many of some rows each group has.
  std::vector<Index> sizes_among(Range rows) const {
    if (empty()) return {rows.size()};
    std::vector<Index> found(names.size());
    for_each_evicting(rows, [&](Index i) { ++found[of_row[i]]; }, of_row);
    return found;
  }

  /// The groups of some of the rows. A group that has none of them goes.
  RowGroups among(const Picks& rows, const Budget& budget) const {
    if (empty() || rows.is_all()) return *this;
    RowGroups fewer{.of_row = picked(of_row, rows, {0, rows.size()}, budget),
                    .taken_from = taken_from};
    std::vector<std::int32_t> places(names.size(), -1);
    const auto renumber = [&](Index i) {
      std::int32_t& place = places[fewer.of_row[i]];
      if (place < 0) place = fewer.add(names[fewer.of_row[i]]);
      ++fewer.sizes[fewer.of_row[i] = place];
    };
    for_each_evicting({0, rows.size()}, renumber, fewer.of_row);
    return fewer;
  }

  /// Adds a group with no rows yet, and returns its number.
  std::int32_t add(std::string name) {
    names.push_back(std::move(name));
    sizes.push_back(0);
    return static_cast<std::int32_t>(names.size() - 1);
  }
};

}  // namespace dnmf::detail
