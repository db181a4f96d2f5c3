// Adds a preparation's steps to a view: learning them from its rows, or replaying them on new ones.
#pragma once

#include <dnmf/prepare/dispersion.hpp>
#include <dnmf/prepare/preparation.hpp>
#include <dnmf/prepare/statistics.hpp>

#include <map>

namespace dnmf::detail {

/// Collective. Keeps some lines of a view whose rows may still have to be measured.
template <Scalar T>
void keep_lines(MatrixView<T>& view, const Learning& how, Axis axis, const Picks& kept) {
  if (kept.is_all()) return;
  finish_measuring(view, how);
  together(view.comm(), [&] { view.select(axis, kept); });
}

/// Collective. Adds a step that has learnt what it needs.
template <Scalar T>
void add_step(MatrixView<T>& view, const Learning& how, const PrepareStep& step) {
  using enum PrepareStep::Kind;
  if (step.selects()) keep_lines(view, how, Axis::cols, step.kept);
  if (step.kind == clip) view.add(ClipEntries{});
  if (step.kind == log1p) view.add(LogEntries{});
  together(view.comm(), [&] {
    if (!step.has_values()) return;
    const Index groups = step.is_by_group() ? step.groups() : 1;
    const PerLine<double> factors =
        picked_by_group(step.is_by_group() ? step.group_values : step.values, groups,
                        Picks{view.shape().cols}, view.block().cols, view.budget());
    const auto invert = [&](Index j) { factors[j] = 1 / factors[j]; };
    if (step.kind == scale) for_each_evicting({0, factors.size()}, invert, factors);
    view.add(groups > 1 ? ViewStep{ScaleWithinGroups{groups, how.groups.of_row, factors}}
                        : ViewStep{ScaleLines{Axis::cols, factors}});
  });
  if (step.sizes_rows()) {
    const RowSize size = step.kind == total ? RowSize{.target = step.amount}
                                            : RowSize{.norm = RowSize::Norm::length};
    view.add(ScaleLines{Axis::rows, row_factors(view, how, size)});
  }
}

template <Scalar T>
void add_check(MatrixView<T>& view, const Learning& how, std::span<const PrepareStep> steps) {
  if (steps.empty()) return;
  const bool clips = std::ranges::count(steps, PrepareStep::Kind::clip, &PrepareStep::kind) > 0;
  view.add(CheckEntries{.allows_nan = how.allows_nan, .allows_negative = clips});
}

/// What one read can tell the first of some steps, and those after it that see the same values.
inline ColumnStatistics::Wanted statistics_for(std::span<const PrepareStep> steps) {
  using enum PrepareStep::Kind;
  ColumnStatistics::Wanted wanted{.dispersion = steps.front().kind == variable};
  for (const PrepareStep& step : steps) {
    wanted.counts =
        wanted.counts || step.kind == min_rows || step.kind == max_rows || step.kind == tfidf;
    wanted.divisors = wanted.divisors || step.kind == scale;
    if (!step.selects()) break;
  }
  return wanted;
}

/// Gives a step of `scale` its divisors within the groups. A group g has those that the step had
/// for its group earlier[g], or its own deviations where that is −1. A column that is constant in a
/// group gets the pooled divisor there.
inline void set_group_divisors(PrepareStep& step, const PerLine<double>& deviations,
                               std::span<const Index> earlier, const Budget& budget) {
  const Index groups = std::ssize(earlier), earlier_groups = step.groups();
  const PerLine<double> had =
      std::exchange(step.group_values, {step.values.size() * groups, budget});
  const auto set = [&](Index n) {
    const Index j = n / groups, from = earlier[n % groups];
    const double own = from >= 0 ? had[j * earlier_groups + from] : deviations[n];
    step.group_values[n] = own > 0 ? own : step.values[j];
  };
  for_each_evicting({0, step.group_values.size()}, set, step.group_values, step.values, deviations,
                    had);
}

/// Fills in what a step learns of the columns that reach it, in a view of so many rows.
inline void learn_step(PrepareStep& step, const ColumnStatistics& columns, Index rows,
                       const RowGroups& groups, const Budget& budget) {
  using enum PrepareStep::Kind;
  const PerLine<double>&known = columns.known, &nonzero = columns.nonzero;
  if (step.kind == scale) {
    step.values = columns.divisors;
    if (groups.empty()) return;
    set_group_divisors(step, columns.deviations, std::vector<Index>(groups.count(), -1), budget);
  } else if (step.kind == tfidf) {
    step.values = {known.size(), budget};
    const auto weigh = [&](Index j) {
      step.values[j] = std::log((1 + known[j]) / (1 + nonzero[j])) + 1;
    };
    for_each_evicting({0, known.size()}, weigh, step.values, known, nonzero);
  } else if (step.kind == variable) {
    step.kept = variable_columns(columns.means, columns.variances, groups, step.amount, budget);
  } else {
    step.kept = Picks::where(known.size(), budget, [&](Index j) {
      if (j % 64_KiB == 0) nonzero.evict();
      return step.kind == min_rows ? nonzero[j] >= step.amount
                                   : nonzero[j] / static_cast<double>(rows) <= step.amount;
    });
    if (step.kept.size() > 0) return;
    if (step.kind == max_rows) {
      refuse("the step ", step.spelling(), " of `prepare` keeps no column: each is non-zero in at",
             " least ", static_cast<Index>(std::ranges::min(nonzero.values())), " of the ", rows,
             " rows");
    }
    refuse("the step ", step.spelling(), " of `prepare` keeps no column: none is non-zero in more",
           " than ", static_cast<Index>(std::ranges::max(nonzero.values())), " rows");
  }
}

/// Collective. Adds steps to a view, and returns them with what they learnt. Steps that see the
/// same values share a read. Hold the view next, or call finish_measuring before streaming it.
template <Scalar T>
std::vector<PrepareStep> learn(MatrixView<T>& view, std::vector<PrepareStep> steps,
                               const Learning& how) {
  add_check(view, how, steps);
  std::optional<ColumnStatistics> columns;
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    if (step->selects() || step->has_values()) {
      const bool ranks = step->kind == PrepareStep::Kind::variable;
      together(view.comm(), [&] {
        if (ranks) check_room_to_rank(view.shape().cols, how.groups, view.budget());
      });
      if (!columns || (ranks && columns->means.size() == 0)) {
        columns = column_statistics(view, how, statistics_for({step, steps.end()}));
      }
      together(view.comm(),
               [&] { learn_step(*step, *columns, view.shape().rows, how.groups, view.budget()); });
    }
    add_step(view, how, *step);
    if (step->selects()) {
      together(view.comm(), [&] { columns->select(step->kept, view.budget()); });
      Index entries = 0;
      const PerLine<double>& stored = columns->stored;
      const auto add = [&](Index j) { entries += static_cast<Index>(stored[j]); };
      for_each_evicting({0, stored.size()}, add, stored);
      if (view.is_sparse()) view.limit_entries(entries);
    } else {
      columns.reset();
    }
  }
  return steps;
}

/// Collective. Adds learnt steps to a view of new rows. `known` names the groups that they have
/// divisors for, and any other group's take a read. It returns the steps with the divisors of the
/// new rows' groups. Afterwards, as for `learn`.
template <Scalar T>
std::vector<PrepareStep> replay(MatrixView<T>& view, std::vector<PrepareStep> steps,
                                const Learning& how, std::span<const std::string> known = {}) {
  std::map<std::string_view, Index> places;
  for (Index g = 0; g < std::ssize(known); ++g) places[known[g]] = g;
  std::vector<Index> earlier;
  earlier.reserve(how.groups.names.size());
  for (const std::string& name : how.groups.names) {
    earlier.push_back(places.try_emplace(name, -1).first->second);
  }
  add_check(view, how, steps);
  for (PrepareStep& step : steps) {
    if (step.is_by_group()) {
      const PerLine<double> deviations =
          std::ranges::count(earlier, -1) > 0
              ? column_statistics(view, how, {.divisors = true}).deviations
              : PerLine<double>{};
      together(view.comm(), [&] { set_group_divisors(step, deviations, earlier, view.budget()); });
    }
    add_step(view, how, step);
  }
  return steps;
}

}  // namespace dnmf::detail
