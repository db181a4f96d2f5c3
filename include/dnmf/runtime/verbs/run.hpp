// Any verb from its settings alone, with its answer in words.
#pragma once

#include <dnmf/runtime/data/dataset_state.hpp>
#include <dnmf/runtime/model/model_state.hpp>
#include <dnmf/runtime/verbs/fit_task.hpp>
#include <dnmf/runtime/verbs/verbs.hpp>

namespace dnmf {
namespace detail {

/// Collective. Prints the top few labels of each component, if the axis has labels.
inline void print_top_labels(ModelState& model, Axis axis) {
  const AxisInfo& lines = model.matrix.along(axis);
  if (!lines.labels) return;
  const TopLabels top = top_labels(model, axis, 5);
  const auto names = model.record.value("components", std::vector<std::string>{});
  model.context.print(text("Top ",
                           lines.meaning.empty() ? text(line_name(axis), "s") : lines.meaning,
                           " of each component:"));
  for (std::size_t component = 0; component < top.size(); ++component) {
    std::string line;
    for (const NamedFeature& each : top[component]) {
      if (each.score > 0) line += (line.empty() ? "" : ", ") + each.label.substr(0, 60);
    }
    line = text("  ", names.empty() ? text(component + 1) : names[component], ": ", line);
    std::ranges::replace(line, '\n', ' ');
    model.context.print(line);
  }
}

/// Collective. Says what was found, and where it is.
inline void tell_results(const Model& model) {
  ModelState& state = model.state();
  const Context& context = state.context;
  if (context.quiet || model.stopped()) return;
  const bool is_search = state.record.contains("reasons");
  if (is_search) {
    context.print((model.rank() > 0 ? text("k = ", model.rank(), ". ") : "No rank found. ") +
                  state.record.at("reasons").get<std::string>());
  }
  const std::string& verb = state.settings.verb();
  if (verb != "transform" && verb != "attribute" && model.rank() > 0) {
    for (const Axis axis : {Axis::rows, Axis::cols}) print_top_labels(state, axis);
  }
  context.note("results are in " + state.settings.text("output") +
               (is_search ? "; open report.html there" : ""));
}

inline void tell_answer(const Context& context, const Settings& settings, const Answer& answer) {
  const std::string& lines = settings.flag("json") ? answer.json : answer.text;
  context.print(lines.substr(0, lines.size() - 1));
}

/// Collective.
inline Dataset named_dataset(const Context& context, const Settings& settings) {
  const Settings::Value input = settings.value("input");
  if (const auto* matrix = std::get_if<LabelledMatrix>(&input)) return {context, *matrix, settings};
  return {context, settings.text("input"), settings};
}

/// Reads the model's own file as its fit did, but for what the call says.
inline void read_as_fitted(Settings& settings, const ModelState& model) {
  const Json input = model.record.value("input", Json::object());
  const std::filesystem::path path = input.value("path", "");
  if (path.filename() != std::filesystem::path{settings.text("input")}.filename()) return;
  const std::string groups = model.record.at("settings").value("groups", "");
  if (!settings.has("groups") && groups != "(in memory)") settings.set("groups", groups);
  for (const auto& [name, value] : input.items()) {
    const Setting* const row = find_setting(name);
    if (row == nullptr || row->topic != Setting::Topic::input || settings.is_set(name) ||
        value == "(in memory)") {
      continue;
    }
    settings.set(name, value.is_string() ? value.get<std::string>() : value.dump());
  }
}

}  // namespace detail

DNMF_INLINE void run(std::string_view verb, const Context& context, const Settings& given) {
  using namespace detail;
  const Interruption interruption{context.interrupted};
  if (!find_verb(verb).is_command)
    refuse(verb, " has calls of its own, and can't be run from settings");
  Settings settings = given.for_verb(verb);
  for (const std::string& name : find_verb(verb).needs) {
    if (!settings.has(name)) refuse(verb, " needs ", option(name));
  }
  steps_of(settings);
  const auto data = [&] { return named_dataset(context, settings); };
  if (verb == "generate") return generate(context, settings);
  if (verb == "convert") return convert(data(), settings);
  if (verb == "predict" || verb == "recommend") return answer_for_entries(context, settings);
  if (verb == "info") return tell_answer(context, settings, info(data()));
  if (verb == "plan") {
    return tell_answer(context, settings,
                       settings.has("input") ? plan(data(), settings) : plan(context, settings));
  }

  // Opening a large table takes time, so settings that make no sense are refused before it.
  if (verb != "transform" && verb != "attribute") method_of(settings);
  check_placement(context, settings);
  if (verb == "fit") return tell_results(fit(data(), settings));
  if (verb == "select") return tell_results(select(data(), settings));
  if (verb == "consensus") return tell_results(consensus(data(), settings));
  if (verb == "attribute") return tell_results(attribute(data(), settings));
  const auto needs = [&](Axis axis) { return verb == "bootstrap" || axis != new_axis(settings); };
  const Model model = load_model(context, settings.text("model"), settings,
                                 {.rows = needs(Axis::rows), .cols = needs(Axis::cols)});
  // A table's empty lines are read as gaps only if that is known when it is opened.
  if (inherits_gaps(settings, model.state())) settings.set("missing", true);
  if (!settings.has("groups")) settings.set("groups", inherited_groups(model.state()));
  if (verb == "transform") return tell_results(model.transform(data(), settings));
  read_as_fitted(settings, model.state());
  model.bootstrap(data(), settings);
  context.note("results are in " + settings.text("output"));
}

}  // namespace dnmf
