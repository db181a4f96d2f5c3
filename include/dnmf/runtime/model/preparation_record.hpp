// The parts of run.json whose lists are as long as the matrix is wide: a Preparation, and the
// weights of the columns. They are written and read apart from the rest, and never held as JSON.
#pragma once

#include <dnmf/prepare/preparation.hpp>
#include <dnmf/runtime/json.hpp>
#include <dnmf/runtime/model/label_list.hpp>

#include <deque>
#include <map>

namespace dnmf::detail {

/// The key of a step's list.
inline const char* list_key(const PrepareStep& step) {
  return step.selects() ? "kept" : step.kind == PrepareStep::Kind::scale ? "divisors" : "weights";
}

/// Writes item(0), ..., item(size − 1) in brackets.
template <Evictable... Lists>
void write_list(Index size, FunctionRef<std::string(Index)> item, TextSink out,
                const Lists&... lists) {
  out("[");
  for_each_piece({0, size}, 8_KiB, [&](Range some) {
    std::string numbers;
    for (Index n = some.begin; n < some.end; ++n) numbers += (n > 0 ? ", " : "") + item(n);
    out(numbers);
    (lists.evict(), ...);
  });
  out("]");
}

/// Writes a member that follows the last of a record, after a comma; nothing for no steps.
inline void write_preparation(const Preparation& preparation, TextSink out) {
  if (preparation.steps.empty()) return;
  out(text(",\n  \"preparation\": {\n    \"columns\": ", preparation.columns));
  if (!preparation.groups.empty()) out(",\n    \"groups\": " + Json(preparation.groups).dump());
  out(",\n    \"steps\": [");
  for (const char* before = "\n"; const PrepareStep& step : preparation.steps) {
    out(text(std::exchange(before, ",\n"), R"(      {"step": ")", step.spelling(), '"'));
    if (step.selects() || step.has_values()) {
      const auto item = [&](Index n) {
        return step.selects() ? std::to_string(step.kept[n]) : Json(step.values[n]).dump();
      };
      out(text(", \"", list_key(step), "\": "));
      write_list(step.selects() ? step.kept.size() : step.values.size(), item, out, step.kept,
                 step.values);
    }
    if (step.is_by_group()) {
      const PerLine<double>& all = step.group_values;
      out(", \"group_divisors\": ");
      write_list(all.size(), [&](Index n) { return Json(all[n]).dump(); }, out, all);
    }
    out("}");
  }
  out("\n    ]\n  }");
}

/// Likewise; nothing for no weights.
inline void write_column_weights(const std::vector<double>& weights, TextSink out) {
  if (weights.empty()) return;
  out(",\n  \"column_weights\": ");
  write_list(std::ssize(weights), [&](Index n) { return Json(weights[n]).dump(); }, out);
}

/// Parses a record, and keeps its long lists of numbers apart from it.
class RecordParser {
 public:
  /// The record is discarded if the text is not JSON.
  RecordParser(std::istream& in, Budget budget) : budget_(std::move(budget)) {
    std::string outer;
    int list_depth = -2;
    LongList<double>* list = nullptr;
    const auto divert = [&](int depth, Json::parse_event_t event, const Json& value) {
      using Event = Json::parse_event_t;
      if (event == Event::key && depth == 1) {
        outer = value;
        const bool is_list = outer == "column_weights" || outer == "column_scales";
        list_depth = is_list ? 1 : outer == "preparation" ? 4 : -2;
        list = nullptr;
      }
      if (event == Event::array_start && depth == list_depth) {
        list = &lists[outer].emplace_back(budget_);
      }
      if (event != Event::value || depth != list_depth + 1 || list == nullptr) return true;
      list->append(std::array{number_of(value)});
      return false;
    };
    record = Json::parse(in, divert, false);
  }

  Json record;
  /// The lists within each key of the record, in their order.
  std::map<std::string, std::deque<LongList<double>>> lists;

  /// Throws unless the steps lead to an H of so many columns.
  Preparation take_preparation(Index columns_of_h) {
    Preparation preparation{columns_of_h};
    Json steps = Json::array();
    if (record.contains("preparation")) {
      preparation.columns = record["preparation"].at("columns");
      preparation.groups = record["preparation"].value("groups", preparation.groups);
      steps = record["preparation"].at("steps");
    }
    Index columns = preparation.columns;
    for (const Json& recorded : steps) {
      const std::string word = recorded.at("step");
      PrepareStep& step = preparation.steps.emplace_back(
          word == "shared" ? PrepareStep{PrepareStep::Kind::shared} : PrepareStep::parse(word));
      if (step.selects() || step.has_values()) take_list(step, columns);
      if (recorded.contains("group_divisors"))
        take_group_list(step, std::ssize(preparation.groups));
      if (step.selects()) columns = step.kept.size();
    }
    if (columns != columns_of_h) {
      refuse("its preparation gives ", columns, " columns, but H has ", columns_of_h);
    }
    return preparation;
  }

  /// Empty if the record has none. Throws unless there is one for each column of H.
  std::vector<double> take_column_weights(Index columns_of_h) {
    const auto found = lists.extract("column_weights");
    if (found.empty()) return {};
    const LongList<double>& list = found.mapped().front();
    std::vector<double> weights(list.size());
    for_each_evicting({0, list.size()}, [&](Index n) { weights[n] = list[n]; }, list);
    const auto suits = [](double weight) { return weight >= 0 && std::isfinite(weight); };
    if (list.size() != columns_of_h || !std::ranges::all_of(weights, suits)) {
      refuse("its column_weights are not ", columns_of_h, " numbers of 0 or more");
    }
    return weights;
  }

 private:
  void take_list(PrepareStep& step, Index columns) {
    std::deque<LongList<double>>& left = lists["preparation"];
    if (left.empty()) refuse("its step ", step.spelling(), " has no list of ", list_key(step));
    const LongList<double>& list = left.front();
    const auto suits = [&](Index n) {
      if (!step.selects()) return list[n] > 0 && std::isnormal(list[n]);
      return list[n] > (n > 0 ? list[n - 1] : -1) && list[n] < std::min<double>(columns, 1e18) &&
             list[n] == std::floor(list[n]);
    };
    bool is_sound = step.selects() || list.size() == columns;
    for_each_evicting({0, list.size()}, [&](Index n) { is_sound = is_sound && suits(n); }, list);
    if (!is_sound) {
      refuse("the list of ", list_key(step), " of its step ", step.spelling(), " doesn't suit ",
             columns, " columns");
    }
    if (step.selects()) {
      step.kept = {list.size(), columns, budget_, [&](Index n) {
                     if (n % 64_KiB == 0) list.evict();
                     return static_cast<Index>(list[n]);
                   }};
    } else {
      step.values = {columns, budget_};
      for_each_evicting(
          {0, columns}, [&](Index n) { step.values[n] = list[n]; }, step.values, list);
    }
    left.pop_front();
  }

  /// `groups` is how many are named, which none are if they were files.
  void take_group_list(PrepareStep& step, Index groups) {
    std::deque<LongList<double>>& left = lists["preparation"];
    const Index columns = step.values.size(), size = left.empty() ? 0 : left.front().size();
    bool is_sound =
        columns > 0 && size > 0 && size % columns == 0 && (groups == 0 || size == groups * columns);
    if (is_sound) {
      step.group_values = {size, budget_};
      const auto take = [&](Index n) {
        const double divisor = step.group_values[n] = left.front()[n];
        is_sound = is_sound && divisor > 0 && std::isnormal(divisor);
      };
      for_each_evicting({0, size}, take, step.group_values, left.front());
    }
    if (!is_sound) refuse("its group_divisors don't suit its groups and ", columns, " columns");
    left.pop_front();
  }

  Budget budget_;
};

}  // namespace dnmf::detail
