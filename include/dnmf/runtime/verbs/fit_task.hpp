// One fit, as `fit`, `transform` and a Session all ask it of the solver.
#pragma once

#include <dnmf/runtime/model/record.hpp>

namespace dnmf::detail {

struct FitTask {
  Settings settings;
  Method method;
  /// The starts in it are only those of a warm start; the others come from `given`.
  Options options;
  GivenInputs given{};
  GivenFactor model_h{};             ///< of a transform, in the model's order
  GivenFactor model_weights{};       ///< likewise: 1 x n, where the model's are to be used
  std::vector<std::string> names{};  ///< of the first components
  bool inherits_penalty = false;     ///< from the model
};

/// Whether a transform allows unknown entries because its model did. Only some solvers can.
inline bool inherits_gaps(const Settings& settings, const ModelState& model) {
  const std::string solver = settings.text("solver");
  return model.settings.flag("missing") && !settings.is_set("missing") &&
         (solver == "auto" || solver == "mu" || solver == "newton");
}

/// Collective. Opens the starts and the fixed components that the settings name.
FitTask fit_task(const DatasetState& data, const Settings& settings);

/// Throws for a task that the solver would refuse, before the matrix is read.
void check_task(const DatasetState& data, const FitTask& task);

/// Collective. The task's options, with its starts lined up with the matrix that was read for it.
Options aligned_options(const DatasetState& data, const FitTask& task, const Alignment& alignment);

/// Collective. Reads, solves and, if the settings name an output, saves.
Model carry_out(DatasetState& data, const FitTask& task);

/// Collective.
template <Scalar T>
Model fitted_model(const DatasetState& data, const FitTask& task, const Loaded<T>& loaded,
                   const Factorization<T>& fit, double solve_seconds) {
  const auto model = new_model(data, task.settings, loaded, solve_seconds);
  adopt_fit(*model, fit, loaded.matrix);
  model->stopped = fit.stop_reason == StopReason::stopped;
  model->record.update(describe_fit(fit, loaded.matrix.a, task.options.restarts));
  model->record["bytes_read"] =
      sum_of(data.context.comm, fit.activity.bytes_read + loaded.alignment.bytes_read);
  finish_components(*model, task.names);
  return Model{model};
}

}  // namespace dnmf::detail
