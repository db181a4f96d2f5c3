// The verb fit.
#pragma once

#include <dnmf/runtime/data/graphs.hpp>
#include <dnmf/runtime/model/column_weights.hpp>
#include <dnmf/runtime/model/model_state.hpp>
#include <dnmf/runtime/verbs/fit_task.hpp>
#include <dnmf/runtime/verbs/solving.hpp>
#include <dnmf/runtime/verbs/verbs.hpp>

#include <iomanip>

namespace dnmf {
namespace detail {

/// Collective. A model's W.npy or H.npy can't hold labels, so it takes those of its folder.
inline void add_model_labels(const Context& context, const Settings& settings,
                             const std::filesystem::path& path, Axis axis, OpenMatrix& factor) {
  const std::filesystem::path folder = absolute(path).parent_path();
  std::error_code ignored;
  const bool has_labels = path.filename() == (axis == Axis::rows ? "W.npy" : "H.npy") &&
                          exists(folder / "run.json", ignored) &&
                          exists(folder / text(line_name(axis), "_labels.txt"), ignored);
  if (max_of<Index>(context.comm, has_labels ? 1 : 0) == 0) return;
  const Model model =
      load_model(context, folder, settings,
                 {.rows = axis == Axis::rows, .cols = axis == Axis::cols, .factors = false});
  factor.set_labels(axis, model.labels(axis));
  factor.set_labels(other(axis), component_labels(model.state()));
}

DNMF_INLINE GivenInputs open_given(const Context& context, const Settings& settings) {
  const auto open = [&](std::string_view start, std::string_view fixed, Axis axis) {
    if (settings.has(start) && settings.has(fixed)) {
      refuse("give a factor a start or fixed components, not both");
    }
    const std::string_view name = settings.has(fixed) ? fixed : start;
    auto factor = open_setting(context, settings, name);
    if (factor && factor->file())
      add_model_labels(context, settings, settings.text(name), axis, *factor);
    return factor;
  };
  GivenInputs given{.w = open("start_w", "fixed_w", Axis::rows),
                    .h = open("start_h", "fixed_h", Axis::cols)};
  const Index components =
      std::max(given.w ? given.w->shape().cols : 0, given.h ? given.h->shape().rows : 0);
  given.rank = settings.has("rank") ? settings.integer("rank") : components;
  if (components == 0 && !settings.has("rank") && !settings.has("ranks")) {
    refuse(settings.verb(), " needs ", option("rank"));
  }
  return given;
}

inline RunStatus status_of(const Progress& now, Index iterations) {
  std::string line = text("iteration ", now.iteration);
  if (now.loss) {
    line += text(now.relative_error ? ", error " : ", loss ", std::setprecision(5),
                 now.relative_error.value_or(*now.loss));
  }
  return {RunStatus::Stage::solving, 1.0 * now.iteration / iterations, line, now};
}

DNMF_INLINE FitTask fit_task(const DatasetState& data, const Settings& settings) {
  const std::map<std::string, Start> starts{{"random", Start::random},
                                            {"nndsvd", Start::nndsvd},
                                            {"nndsvda", Start::nndsvda},
                                            {"kmeans", Start::kmeans},
                                            {"spa", Start::spa}};
  FitTask task{settings, method_of(settings), options_of<Options>(settings)};
  Options& options = task.options;
  task.given = open_given(data.context, settings);
  task.names = known_names(data.context, settings, task.given);
  options.rank = task.given.rank;
  if (settings.real("min_volume") > 0 && !settings.is_set("start") && !task.given.w &&
      !task.given.h) {
    task.settings.set("start", "spa");
  }
  options.start = starts.at(task.settings.text("start"));
  options.fixed_w = settings.has("fixed_w") ? task.given.w->shape().cols : 0;
  options.fixed_h = settings.has("fixed_h") ? task.given.h->shape().rows : 0;
  options.restarts = settings.integer("restarts");
  if (settings.has("holdout")) {
    options.holdout_fold =
        static_cast<int>(std::clamp<Index>(settings.integer("holdout"), -1'000'000, 1'000'000));
  }
  options.checkpoints = checkpoints_of(data.context, settings);
  if (settings.text("stop") == "scikit-learn") options.stop_test = StopTest::scikit_learn;
  options.trace = settings.has("trace");
  if (const auto& tell = data.context.progress) {
    options.progress = [tell, most = options.iterations](const Progress& now) {
      return tell(status_of(now, most));
    };
  }
  return task;
}

/// The task's options, with its starts as they were given.
inline Options given_options(const FitTask& task) {
  Options options = task.options;
  if (task.given.w && !options.start_w) options.start_w = task.given.w->as_factor();
  if (!options.start_h) options.start_h = task.given.h ? task.given.h->as_factor() : task.model_h;
  return options;
}

DNMF_INLINE Options aligned_options(const DatasetState& data, const FitTask& task,
                                    const Alignment& alignment) {
  Options options = given_options(task);
  const Index most = std::min(alignment.input.rows.size(), alignment.input.cols.size());
  // Known components are told apart by the other side, however few lines this one has.
  const bool is_held = std::max(options.fixed_w, options.fixed_h) == options.rank;
  if (!is_held && options.rank > most) {
    data.context.warn(text("k = ", options.rank, " is above the matrix's shorter side, ", most,
                           ", so the factors are not unique"));
  }
  const auto align = [&](GivenFactor& start, const GivenFactor& warm, Axis axis) {
    if (start && !warm) start = aligned_factor(data.context.comm, start, axis, alignment);
  };
  align(options.start_w, task.options.start_w, Axis::rows);
  align(options.start_h, task.options.start_h, Axis::cols);
  bind_graphs(data, task.settings, alignment, options);
  return options;
}

inline void check_options(const DatasetState& data, const FitTask& task) {
  const Options options = given_options(task);
  check_report(task.settings, data.input.shape());
  const Job job = job_of(options, task.settings);
  if (const auto robust = robust_of(data, task)) check_robust(job, *robust);
  check_job(job, traits_of(task.method, job.objective, options.rank));
  if (job.objective.needs_reference() && options.holdout_fold) {
    refuse(option("min_volume"), " can't go with ", option("holdout"),
           ": its scale comes from all of the entries");
  }
  if (task.method && task.method->kind == Steps::Kind::mu && options.start == Start::nndsvd) {
    data.context.warn(text("multiplicative steps never move the zeros of ",
                           option("start", "nndsvd"),
                           ", so the fit may end far from the best: nndsvda has no zeros"));
  }
  Workload work = data.expected_workload(task.settings, data.layout(task.settings));
  // Whether the lines of a start suit the matrix is found when they are matched.
  if (options.start_w) work.shape.rows = options.start_w.shape().rows;
  if (options.start_h) work.shape.cols = options.start_h.shape().cols;
  for (const RunSpec& run : job.runs) check_run(run, job.objective, work);
}

DNMF_INLINE void check_task(const DatasetState& data, const FitTask& task) {
  if (robust_of(data, task)) {
    refuse(option("robust"), " is for fit and transform, which renew its weights between solves");
  }
  check_options(data, task);
}

template <Scalar T>
void tell_outcome(const Context& context, const Factorization<T>& fit, const Options& options,
                  double seconds) {
  const bool converged = fit.stop_reason == StopReason::converged;
  context.note(text(converged ? "converged in " : "ran ", fit.iterations, " iterations, ",
                    std::setprecision(3), seconds, " s; relative error ", std::setprecision(6),
                    fit.relative_error));
  if (fit.holdout_rmse) {
    context.note(text("loss on the held-out entries: ", *fit.holdout_loss, ", a mean of ",
                      *fit.holdout_loss / fit.holdout_entries, " for each of ", fit.holdout_entries,
                      "; root mean square error ", *fit.holdout_rmse));
  } else if (fit.holdout_loss) {
    context.warn(text("this fold of ", option("holdout"), " hides no known entry: try another"));
  }
  if (std::isinf(fit.loss)) {
    context.warn(
        "the loss is infinite, since W H is 0 where the matrix is not: try another start, a higher "
        "rank or a lower penalty");
  }
  if (!converged && options.tolerance > 0 && fit.iterations > 0) {
    context.note("it had not converged: more " + option("iterations") + " may help");
  }
  // A known component that the matrix has no use for is an answer, and no fault.
  const Index known = std::max(options.fixed_w, options.fixed_h);
  if (fit.dead_components.empty() || fit.dead_components.back() < known) return;
  context.warn(text(
      fit.dead_components.size(), " of the ", options.rank,
      " components ended all zero (dead_components in run.json): try a lower rank or penalty"));
}

template <Scalar T>
Model carry_out_as(DatasetState& data, const FitTask& task) {
  const Context& context = data.context;
  const Settings& settings = task.settings;
  const Method& method = task.method;
  const auto results = open_results(context, settings, data.input.shape(), task.options.rank);
  std::optional<SharedFile> trace;
  if (task.options.trace) trace.emplace(context.comm, settings.text("trace"));

  Loaded<T> loaded =
      data.load<T>(settings, {method, job_of(given_options(task), settings), task.given});
  check_report(settings, loaded.matrix.a.shape());
  const Options options = aligned_options(data, task, loaded.alignment);
  Job job = job_of(options, settings);
  Known& known = job.objective.known;
  if (task.model_weights) {
    const GivenFactor weights =
        aligned_factor(context.comm, task.model_weights, Axis::cols, loaded.alignment);
    loaded.matrix = with_column_weights(loaded.matrix, weights, known.observed_only);
    known.weighted = true;
  }
  if (task.inherits_penalty && !known.observed_only) {
    job.objective.shares.cols =
        share_of_loss(context.comm, task.model_h, loaded.alignment, job.objective.beta);
  }
  // Allowing for gaps takes longer, and changes nothing where there are none.
  if (task.model_h && !method && !loaded.has_gaps) known = Known{.weighted = known.weighted};
  begin_stage(context, RunStatus::Stage::solving);
  const Stopwatch solving;
  TaskSolver<T> solver{data, task, loaded};
  const Factorization<T> fit = solver.solve(job);
  const double seconds = solving.seconds();
  try {
    if (trace) write_trace(context.comm, *trace, fit.activity.trace);
  } catch (const Error& error) {
    context.warn(text("the ", option("trace"), " is lost: ", error.what()));
  }
  trace.reset();

  if (settings.flag("errors")) loaded.matrix = solver.matrix();
  Model model = fitted_model(data, task, loaded, fit, seconds);
  solver.describe(model.state());
  if (model.stopped()) {
    if (!results) return model;
    context.warn(text("stopped early at iteration ", fit.iterations, ", with a checkpoint in ",
                      settings.text("output"), ": add ", option("resume"), " to go on"));
    return model;
  }
  if (results) publish(model.state(), settings, *results);
  tell_outcome(context, fit, options, seconds);
  tell_findings(model.state());
  return model;
}

DNMF_INLINE Model carry_out(DatasetState& data, const FitTask& task) {
  check_options(data, task);
  return is_double(task.settings) ? carry_out_as<double>(data, task)
                                  : carry_out_as<float>(data, task);
}

}  // namespace detail

DNMF_INLINE Model fit(const Dataset& data, const Settings& given) {
  const Settings settings = data.state().settings_for("fit", given);
  const detail::ThreadScope threads{data.context(), settings};
  return detail::carry_out(data.state(), detail::fit_task(data.state(), settings));
}

}  // namespace dnmf
