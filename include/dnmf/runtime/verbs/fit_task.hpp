// One fit, as `fit`, `transform` and a Session all ask it of the solver.
#pragma once

#include <dnmf/runtime/model/findings.hpp>
#include <dnmf/runtime/model/record.hpp>

namespace dnmf::detail {

struct FitTask {
  Settings settings;
  Method method;
  /// The starts in it are only those of a warm start; the others come from `given`.
  Options options;
  GivenInputs given{};
  GivenFactor model_h{};               ///< of a transform, in the model's order
  GivenFactor model_weights{};         ///< likewise: 1 x n, where the model's are to be used
  std::vector<std::string> names{};    ///< of the first components
  bool inherits_penalty = false;       ///< from the model
  double robust_scale = std::nan("");  ///< of the model's residuals, if it was fitted robustly
  /// The settings that the call gave, where others are inherited.
  std::optional<std::vector<std::string>> named{};
};

/// Whether a transform allows unknown entries because its model did. Only some solvers can.
inline bool inherits_gaps(const Settings& settings, const ModelState& model) {
  const std::string solver = settings.text("solver");
  return model.settings.flag("missing") && !settings.is_set("missing") &&
         (solver == "auto" || solver == "mu" || solver == "newton");
}

/// Where new rows have their groups, unless the call says: where the model's own rows had theirs.
/// It is empty if the model has no need of groups, or if they were not in its input.
inline std::string inherited_groups(const ModelState& model) {
  const bool needs =
      std::ranges::any_of(model.columns.preparation.steps, &PrepareStep::is_by_group);
  return needs ? model.record.value("groups", Json::object()).value("taken_from", "") : "";
}

/// Collective. Opens the starts and the fixed components that the settings name.
FitTask fit_task(const DatasetState& data, const Settings& settings);

/// Throws for a task that one open fit of the solver can't do, before the matrix is read.
void check_task(const DatasetState& data, const FitTask& task);

/// Collective. The task's options, with its starts lined up with the matrix that was read for it.
Options aligned_options(const DatasetState& data, const FitTask& task, const Alignment& alignment);

/// Collective. Reads, solves and, if the settings name an output, saves.
Model carry_out(DatasetState& data, const FitTask& task);

/// Collective. The verb attribute, with 1 x n weights for the catalogue's columns, or none.
Model attribute_with(const Dataset& data, const Settings& given, const GivenFactor& column_weights);

/// Collective.
template <Scalar T>
Model fitted_model(const DatasetState& data, const FitTask& task, const Loaded<T>& loaded,
                   const Factorization<T>& fit, double solve_seconds) {
  const auto model = new_model(data, task.settings, loaded, solve_seconds);
  adopt_fit(*model, fit, loaded.matrix);
  if (task.named) model->record["named_settings"] = *task.named;
  model->stopped = fit.stop_reason == StopReason::stopped;
  model->record.update(describe_fit(fit, loaded.matrix.a, task.options.restarts));
  model->record["bytes_read"] =
      sum_of(data.context.comm, fit.activity.bytes_read + loaded.alignment.bytes_read);
  double last = solve_seconds;
  for (const char* stage : {"checking", "samples", "rating", "opening", "new_lines"}) {
    const double seconds = fit.stage_seconds.contains(stage) ? fit.stage_seconds.at(stage) : 0;
    model->record["stage_seconds"][stage] = seconds;
    last -= seconds;
  }
  model->record["stage_seconds"]["last"] = std::max(last, 0.0);
  finish_components(*model, task.names);
  add_findings(*model, data, loaded, {task.options.fixed_w, task.options.fixed_h});
  return Model{model};
}

}  // namespace dnmf::detail
