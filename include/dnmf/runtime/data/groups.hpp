// Finds each row's group where the setting `groups` says, and tells the user what is made of them.
#pragma once

#include <dnmf/io/text/label_lines.hpp>
#include <dnmf/matrix/lines.hpp>
#include <dnmf/prepare/preparation.hpp>
#include <dnmf/runtime/data/open_matrix.hpp>

#include <iomanip>
#include <unordered_map>

namespace dnmf::detail {

/// Throws for a row with no group, and for labels that name rows and not groups.
inline RowGroups groups_from(const LabelSource& labels, const MatrixInfo& input,
                             const Budget& budget) {
  constexpr Index most_groups = 64_KiB;
  const Index rows = input.shape.rows;
  RowGroups groups{.of_row = {rows, budget}};
  std::unordered_map<std::string, std::int32_t> numbers;
  for_each_piece({0, rows}, 8_KiB, [&](Range some) {
    for (Index row = some.begin; const std::string& label : labels(some)) {
      if (label.empty()) {
        refuse("row ", row + 1, " of ", input.name, " (counting from 1) has no group in ",
               option("groups"), ": give it one, or drop it");
      }
      const auto [found, is_new] = numbers.try_emplace(label);
      if (is_new) found->second = groups.add(as_utf8(label));
      ++groups.sizes[groups.of_row[row++] = found->second];
    }
    groups.of_row.evict();
    if (groups.count() > most_groups)
      refuse(option("groups"), " has over ", most_groups, " groups");
  });
  return groups;
}

inline LabelSource groups_in_file(const std::string& name, const MatrixInfo& input,
                                  const std::string& encoding) {
  if (std::error_code absent; !std::filesystem::exists(name, absent)) {
    if (input.cols.groups) {
      refuse(option("groups"), " is for rows, and ", excerpt(name), " gives the groups of the",
             " columns of ", input.name, ": see ", option("transpose"));
    }
    refuse(option("groups"), " takes a column of names or whole numbers in obs or in the table, or",
           " a file with a label on each line, but ", input.name, " has no such column ",
           excerpt(name), ", and there is no such file");
  }
  const auto lines = std::make_shared<LabelLines>(name, encoding);
  if (lines->count() == input.shape.rows) return field_of(lines, 0);
  refuse(name, " has ", lines->count(), " groups for the ", input.shape.rows, " rows of ",
         input.name,
         lines->count() == input.shape.cols
             ? ": they would suit its columns"
             : ": it must have no header, and no line for a row that is dropped");
}

/// Collective. A matrix of one column gives its row labels or, if it has none, its numbers.
inline LabelSource groups_in_memory(const AnyCommunicator& comm, const OpenMatrix& column,
                                    const MatrixInfo& input, const Budget& budget) {
  const Index rows = input.shape.rows;
  if (column.shape() != Shape{rows, 1}) {
    refuse(option("groups"), " must be one column, with a group for each of the ", rows,
           " rows of ", input.name, ", but it is ", column.shape());
  }
  if (column.info().rows.labels) return column.info().rows.labels;
  const AnyMatrix<double> mine =
      column.stream<double>(comm, {RowPartition{}.layout(column.shape(), comm.size())});
  const PerLine<double> numbers = together(comm, [&] {
    PerLine<double> all{rows, budget};
    for_each_line<double>(mine, {}, [&](int, const Line<double>& line) {
      for (Index e = 0; e < line.size; ++e) all[line.place(e).first] = line.values[e];
    });
    return all;
  });
  sum_in_place(comm, numbers.values());
  return [numbers](Range some) {
    std::vector<std::string> labels;
    for (const double number : numbers.values().subspan(some.begin, some.size())) {
      labels.push_back(std::isnan(number) ? "" : text(std::setprecision(15), number));
    }
    return labels;
  };
}

/// Collective. None, without the setting. A column of the input comes before a file of that name.
inline RowGroups open_groups(const Context& context, const Settings& settings,
                             const MatrixInfo& input) {
  if (!settings.has("groups")) return {};
  const Budget budget{settings.bytes("memory"), settings.text("scratch")};
  LabelSource labels = input.rows.groups;
  std::optional<OpenMatrix> column;
  if (std::holds_alternative<LabelledMatrix>(settings.value("groups"))) {
    column = open_setting(context, settings, "groups");
    labels = groups_in_memory(context.comm, *column, input, budget);
  }
  RowGroups groups = together(context.comm, [&] {
    if (!labels) labels = groups_in_file(settings.text("groups"), input, settings.text("encoding"));
    RowGroups found = groups_from(labels, input, budget);
    if (input.rows.groups) found.taken_from = settings.text("groups");
    if (column && column->info().cols.labels)
      found.taken_from = column->labels(Axis::cols, {0, 1})[0];
    return found;
  });
  context.note(
      text(groups.count(), groups.count() == 1 ? " group: " : " groups: ", excerpts(groups.names)));
  return groups;
}

/// Warns where the steps make little or nothing of the groups. `known` are those that a model has
/// scaled already, if the steps are a model's.
inline void tell_of_groups(const Context& context, const RowGroups& groups,
                           std::span<const PrepareStep> steps,
                           const std::vector<std::string>* known) {
  // The deviation of so many values is uncertain by a quarter.
  constexpr Index fewest_rows = 10;
  const bool is_used = known ? std::ranges::any_of(steps, &PrepareStep::is_by_group)
                             : std::ranges::any_of(steps, &PrepareStep::learns_by_group);
  if (groups.empty() && is_used && known) {
    refuse("the model was scaled within groups, so new rows need ", option("groups"),
           " too; if they are all of one new group, give them all one label, or give ",
           option("groups", "files"));
  }
  if (groups.empty()) return;
  if (!is_used) {
    if (known) return;
    return context.warn(text(option("groups"), " changes only the steps variable and scale of ",
                             option("prepare"), ": with neither, the groups are left as they are"));
  }
  const std::set<std::string> old =
      known ? std::set(known->begin(), known->end()) : std::set<std::string>{};
  std::vector<std::string> fresh, small;
  for (Index g = 0; g < groups.count(); ++g) {
    if (old.contains(groups.names[g])) continue;
    fresh.push_back(groups.names[g]);
    if (groups.sizes[g] < fewest_rows) small.push_back(groups.names[g]);
  }
  if (!known && groups.count() > 1 && groups.count() == groups.of_row.size()) {
    refuse(option("groups"), " gives each row a group of its own: ", excerpts(groups.names));
  }
  if (known && !fresh.empty()) {
    context.note("new to the model, and scaled by their own rows: the groups " + excerpts(fresh));
  }
  if (small.empty()) return;
  context.warn(text("with fewer than ", fewest_rows, " rows, these groups tell little of their",
                    " columns' deviations: ", excerpts(small)));
}

}  // namespace dnmf::detail
