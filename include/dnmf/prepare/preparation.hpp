// The steps that prepare a matrix, as users write them, and what they learn from it.
#pragma once

#include <dnmf/prepare/groups.hpp>

#include <charconv>
#include <cmath>
#include <string_view>
#include <vector>

namespace dnmf::detail {

/// Rows are samples, so what a step learns is of the columns, and holds for new rows too.
struct PrepareStep {
  /// `shared` is no step that users write: it keeps the columns that another input has too.
  enum class Kind { clip, min_rows, max_rows, variable, total, log1p, tfidf, scale, shared };
  static constexpr std::array<std::string_view, 9> names{
      "clip", "min-rows", "max-rows", "variable", "total", "log1p", "tfidf", "scale", "shared"};

  Kind kind = Kind::clip;
  double amount = 0;
  Picks kept{};              ///< by a step that selects, of the columns that reach it
  PerLine<double> values{};  ///< for each of those columns: tfidf's weight, scale's divisor
  /// Of `scale` within groups: each column's divisors in all groups, side by side. `values` then
  /// has the pooled ones.
  PerLine<double> group_values{};

  bool selects() const { return is_counted() || kind == Kind::max_rows || kind == Kind::shared; }
  bool changes_values() const { return !selects() && kind != Kind::clip; }
  bool learns_by_group() const { return kind == Kind::variable || kind == Kind::scale; }
  bool is_by_group() const { return group_values.size() > 0; }
  Index groups() const { return group_values.size() / values.size(); }
  bool has_values() const { return kind == Kind::tfidf || kind == Kind::scale; }
  /// Whether an entry's result depends on the rest of its row.
  bool sizes_rows() const { return kind == Kind::total || kind == Kind::tfidf; }

  /// Such as "total=10000".
  std::string spelling() const {
    std::string word{names[static_cast<int>(kind)]};
    if (!has_amount()) return word;
    if (is_counted()) return text(word, "=", static_cast<Index>(amount));
    std::array<char, 32> digits{};
    std::to_chars(digits.data(), digits.data() + digits.size() - 1, amount);
    return word + "=" + digits.data();
  }

  /// Throws for a word that is no step.
  static PrepareStep parse(std::string_view word) {
    const std::string_view name = word.substr(0, word.find('='));
    const auto found = std::find(names.begin(), names.end() - 1, name);
    if (found == names.end() - 1) {
      refuse("`prepare` has no step '", word, "': the steps are clip, min-rows=N, max-rows=F,",
             " variable=N, total=T, log1p, tfidf and scale, with commas between them");
    }
    PrepareStep step{static_cast<Kind>(found - names.begin())};
    if (!step.has_amount()) {
      if (name != word) refuse("the step ", name, " of `prepare` takes no number: '", word, "'");
      return step;
    }
    const std::string_view number = word.substr(std::min(name.size() + 1, word.size()));
    const char *const begin = number.data(), *const end = begin + number.size();
    const bool is_number = std::from_chars(begin, end, step.amount).ptr == end;
    if (step.kind == Kind::max_rows && !(is_number && step.amount > 0 && step.amount <= 1)) {
      refuse("the step max-rows of `prepare` needs a share above 0 and at most 1, as in",
             " max-rows=0.5, not '", word, "'");
    }
    const bool suits = step.is_counted()
                           ? step.amount == std::floor(step.amount) && step.amount < 1e18
                           : step.amount >= 1e-30 && step.amount <= 1e30;
    if (!(is_number && step.amount > 0 && suits)) {
      refuse("the step ", name, " of `prepare` needs ",
             step.is_counted() ? "a whole number above 0" : "a number from 1e-30 to 1e30",
             ", as in ", name, "=100, not '", word, "'");
    }
    return step;
  }

 private:
  bool is_counted() const { return kind == Kind::min_rows || kind == Kind::variable; }
  bool has_amount() const { return is_counted() || kind == Kind::max_rows || kind == Kind::total; }
};

/// The steps of a list such as "min-rows=3,tfidf", which may be empty.
inline std::vector<PrepareStep> parse_steps(std::string_view list) {
  constexpr std::size_t most = 32;
  std::vector<PrepareStep> steps;
  for (std::size_t begin = 0; !list.empty() && begin <= list.size();) {
    std::string word{list.substr(begin, list.find(',', begin) - begin)};
    begin += word.size() + 1;
    word.erase(0, word.find_first_not_of(' ')).erase(word.find_last_not_of(' ') + 1);
    steps.push_back(PrepareStep::parse(word));
    if (steps.size() > most) refuse("`prepare` takes at most ", most, " steps");
  }
  return steps;
}

/// What turned the columns of an input into those of a model's H. It is the same on all processes.
struct Preparation {
  Index columns = 0;  ///< of that input
  std::vector<PrepareStep> steps{};
  /// The groups that steps have divisors for. It is empty if those were files, which are always
  /// taken as new, since a path may come to hold other rows.
  std::vector<std::string> groups{};

  /// The input's columns that H has.
  Picks kept(const Budget& budget) const {
    Picks picks{columns};
    for (const PrepareStep& step : steps) {
      if (step.selects()) picks = picks.then(step.kept, budget);
    }
    return picks;
  }

  /// Whether the columns that H lacks have a part in the values of the others.
  bool uses_dropped_columns() const {
    const auto first = std::ranges::find_if(steps, &PrepareStep::sizes_rows);
    return std::any_of(first, steps.end(), [](const PrepareStep& step) {
      return step.selects() && !step.kept.is_all();
    });
  }
};

/// Learnt steps, as they apply to another input, whose column j is column columns[j] of the one
/// that they were learnt from. `columns` becomes the same for the columns that they keep.
inline std::vector<PrepareStep> restricted_steps(std::vector<PrepareStep> steps, Picks& columns,
                                                 const Budget& budget) {
  for (PrepareStep& step : steps) {
    if (columns.is_all()) columns = Picks{step.selects() ? step.kept.size() : columns.size()};
    if (columns.is_all()) continue;
    if (step.is_by_group()) {
      step.group_values =
          picked_by_group(step.group_values, step.groups(), columns, {0, columns.size()}, budget);
    }
    if (step.has_values()) step.values = picked(step.values, columns, {0, columns.size()}, budget);
    if (!step.selects()) continue;
    const Picks theirs = step.kept;
    step.kept = Picks::where(columns.size(), budget,
                             [&](Index j) { return theirs.find(columns[j]).has_value(); });
    columns = Picks{step.kept.size(), theirs.size(), budget,
                    [&](Index j) { return theirs.before(columns[step.kept[j]]); }};
  }
  return steps;
}

}  // namespace dnmf::detail
