// The verb bootstrap.
#pragma once

#include <dnmf/assess/bootstrap.hpp>
#include <dnmf/runtime/model/predictions.hpp>
#include <dnmf/runtime/verbs/attribute.hpp>
#include <dnmf/solve/robust.hpp>

namespace dnmf {
namespace detail {

/// The components that a model was given.
struct KnownComponents {
  std::optional<Axis> axis{};  ///< Axis::rows if they were given in W
  Index count = 0;
  std::vector<Index> order{};  ///< of all components, with the known ones first
};

inline KnownComponents known_components(const ModelState& model, Index rank) {
  const Json& settings = model.record.at("settings");
  const bool in_w = !settings.value("fixed_w", "").empty(),
             in_h = !settings.value("fixed_h", "").empty();
  if (in_w && in_h) {
    refuse("a model with both ", option("fixed_w"), " and ", option("fixed_h"),
           " has no bootstrap");
  }
  KnownComponents known{.order = model.record.value("known_components", std::vector<Index>{})};
  known.count = std::ssize(known.order);
  if (in_w || in_h) known.axis = in_w ? Axis::rows : Axis::cols;
  if (model.settings.verb() == "transform") known.axis = other(new_axis(model.settings));
  if (known.axis && known.count == 0) {
    if (model.settings.has("rank") && model.settings.verb() != "transform") {
      refuse("this model doesn't record which of its components were given: fit it again");
    }
    known.count = rank;
  }
  for (Index c = 0; c < rank; ++c) {
    if (std::ranges::count(known.order, c) == 0) known.order.push_back(c);
  }
  if (std::ssize(known.order) != rank) refuse("the model's known_components don't suit its rank");
  return known;
}

/// The settings of the call, with all that defines the model's answer. How far the model's own fit
/// went, and by which steps, is no part of that.
inline Settings as_fitted(Settings settings, const ModelState& model) {
  for (const char* graph : {"graph_w", "graph_h"}) {
    if (model.record.at("settings").value(graph, "").empty()) continue;
    refuse("bootstrap can't go with a model that has ", option(graph),
           ", whose lines are not independent");
  }
  for (const Setting& row : all_settings()) {
    const bool defines = row.defines_model() || row.add_term != nullptr || row.name == "missing" ||
                         row.name == "match" || row.name == "least_gain";
    const bool is_open = !settings.is_set(row.name) || row.name == "precision";
    if (defines && is_open && row.is_for(model.settings.verb())) {
      settings.set(row.name, model.settings.value(row.name));
    }
  }
  for (const char* name : {"mask", "weights", "uncertainties"}) {
    const bool had = model.record.value("input", Json::object()).contains(name);
    if (had == settings.has(name) || !model.record.contains("input")) continue;
    refuse("the model was fitted ", had ? "with " : "without ", option(name),
           ", so its bootstrap must be too");
  }
  return settings.set("model", model.folder.string());
}

/// Rows, unless the call or the model says that the samples are its columns.
inline Axis samples_of(const ModelState& model, const Settings& asked,
                       const KnownComponents& known) {
  if (const std::string named = asked.text("resample"); named != "auto") {
    return named == "rows" ? Axis::rows : Axis::cols;
  }
  if (known.axis) return other(*known.axis);
  if (holds_features(model.matrix.cols) || !model.settings.text("prepare").empty())
    return Axis::rows;
  const bool has_profiles_in_w =
      model.settings.text("normalize_sum") == "w" || model.settings.text("simplex") == "h";
  return holds_features(model.matrix.rows) || has_profiles_in_w ? Axis::cols : Axis::rows;
}

/// The steps of one call. Every member is collective.
template <Scalar T>
class BootstrapCall {
 public:
  BootstrapCall(const ModelState& model, const Factors<T>& factors, DatasetState& data,
                const Settings& settings)
      : model_(model),
        factors_(factors),
        context_(data.context),
        settings_(settings),
        known_(known_components(model, rank_)),
        options_(checked_options()),
        results_(open_results(context_, settings, model.matrix.shape, rank_)),
        loaded_(data.load<T>(settings, {method_of(settings), job_, model_as_given()})),
        seen_(observations_of(loaded_.matrix, settings, loaded_.alignment.budget)) {}

  Model run() const {
    const LinePicks& lines = loaded_.alignment.factors;
    if (!lines.rows.is_all() || !lines.cols.is_all() || seen_.a.shape() != model_.matrix.shape) {
      refuse(needs_own_matrix, "all of its rows and columns, in their order");
    }
    const ByAxis<DenseMatrix<T>> factors{beside_matrix(factors_.w, Axis::rows).matrix,
                                         beside_matrix(factors_.h, Axis::cols).matrix};
    const auto result = std::make_shared<ModelState>(model_);
    result->context = context_;
    result->folder.clear();
    check_errors(factors, *result);
    begin_stage(context_, RunStatus::Stage::solving);
    const Stopwatch solving;
    describe(known_.count == rank_ ? redrawn(factors) : refitted(factors), *result);
    result->record["bootstrap"]["seconds"] = solving.seconds();
    if (results_) publish(*result, output_settings(), *results_);
    return Model{result};
  }

 private:
  static constexpr const char* needs_own_matrix =
      "a bootstrap needs the matrix that the model was fitted to, with ";

  BootstrapOptions checked_options() const {
    const BootstrapOptions options{.runs = settings_.integer("runs"),
                                   .block = settings_.integer("block"),
                                   .samples = samples_of(model_, settings_, known_),
                                   .outlier_limit = outlier_limit()};
    check_bootstrap(options);
    const bool was_rescaled =
        model_.settings.flag("normalize") || model_.settings.has("normalize_sum");
    if (known_.count > 0 && known_.count < rank_ && was_rescaled &&
        job_.objective.has_penalties()) {
      refuse("normalising has changed the known components, so the model's penalties no longer",
             " suit them: bootstrap a fit without ", option("normalize"), " and ",
             option("normalize_sum"));
    }
    if (known_.count < rank_) return options;
    if (options.block > 1 || options.samples == known_.axis) {
      refuse("all of this model's components were given, so each sample is redrawn by itself:",
             " leave out ", option(options.block > 1 ? "block" : "resample"));
    }
    return options;
  }

  double outlier_limit() const {
    const double limit = settings_.real("robust") * number_at(model_.record, "robust_scale");
    return limit > 0 ? limit : HUGE_VAL;
  }

  /// Only its shape and its labels are used, to find the model's lines in the matrix.
  GivenInputs model_as_given() const {
    return {.w = OpenMatrix{context_.comm, {factors_.w, model_.matrix.rows.labels}, "the model"},
            .model = model_.columns,
            .rank = 1};
  }

  Tall<T> beside_matrix(const DenseMatrix<T>& factor, Axis axis) const {
    return relaid<T, T>({factor, axis}, seen_.a.layout(), seen_.budget, known_.order);
  }

  /// Another matrix of the same shape would give intervals that mean nothing.
  void check_errors(const ByAxis<DenseMatrix<T>>& factors, ModelState& result) const {
    const LineErrors<T> errors = ErrorPass<T>{seen_, factors.rows, factors.cols}.measure();
    const double recorded = number_at(model_.record, "relative_error");
    // The model's may have been measured in 16 bits on a GPU, or by a release that rounded more.
    const bool is_rough =
        model_.settings.flag("bf16") || model_.record.value("format_version", 1) < 3;
    const double found = errors.relative_error, squares = recorded * recorded;
    if (is_rough ? std::abs(found - recorded) > 0.02 * recorded + 0.005
                 : std::abs(found * found - squares) > 2e-4 * squares + 1e-6) {
      refuse(needs_own_matrix, "its relative error of ", std::setprecision(4), recorded,
             ", but the error on this one is ", errors.relative_error);
    }
    if (settings_.flag("errors")) keep_errors(result, errors);
  }

  Intervals<T> redrawn(const ByAxis<DenseMatrix<T>>& factors) const {
    const Axis samples = options_.samples;
    std::optional<Tall<T>> allowed;
    if (const auto found = model_.extras.find(extra_name(samples, "allowed"));
        found != model_.extras.end()) {
      allowed = beside_matrix(std::get<DenseMatrix<T>>(found->second), samples);
    }
    const Redrawing how{.draws = options_.runs,
                        .seed = job_.seed,
                        .chooses = model_.settings.verb() == "attribute",
                        .least_gain = least_gain_of(settings_),
                        .outlier_limit = options_.outlier_limit,
                        .are_shares = job_.objective.simplex() == samples};
    return held_intervals<T>(seen_, {factors[samples], samples},
                             {factors[other(samples)], other(samples)}, allowed, how,
                             progress_of(context_, "redrawing"));
  }

  /// The draws of a robust model are fitted robustly, at the model's scale.
  OpenJob<T> bound(const std::shared_ptr<const AnyBackend>& backend) const {
    auto open = [backend, method = method_of(settings_)](const PreparedMatrix<T>& matrix,
                                                         const Job& job) {
      return backend->open<T>(matrix, method, job);
    };
    Robust robust{.limit = settings_.real("robust")};
    if (robust.limit == 0) return open;
    if (const double scale = number_at(model_.record, "robust_scale"); scale > 0)
      robust.scale = scale;
    return [open, robust](const PreparedMatrix<T>& matrix, const Job& job) {
      return std::make_unique<Finished<T>>(
          std::vector{RobustFit<T>{open, matrix, job, robust}.run().fit});
    };
  }

  Intervals<T> refitted(const ByAxis<DenseMatrix<T>>& factors) const {
    BoundSolver<T> solver;
    solver.open = bound(loaded_.backend);
    if (loaded_.backend->name == "cpu")
      solver.open_on_one_thread = bound(cpu_backend(SelfCommunicator{}, 1));
    Job job = job_;
    if (known_.axis) job.objective.fixed[*known_.axis] = known_.count;
    BootstrapOptions options = options_;
    const BlockReader<T> reader{seen_.a};
    const Index held = reader.streamed() || loaded_.is_borrowed ? 0 : reader.bytes(seen_.a.block());
    options.memory = std::max<Index>((seen_.budget.memory - held * (seen_.weights ? 2 : 1)) / 3, 1);
    return Bootstrap<T>{loaded_.matrix, solver, job, options, seen_.budget}.intervals(
        factors, model_.settings.flag("normalize") && !model_.settings.has("normalize_sum"),
        progress_of(context_, "fitting draws"));
  }

  void describe(const Intervals<T>& found, ModelState& result) const {
    std::vector<Index> places(rank_);
    std::vector<double> mapped(rank_);
    for (Index c = 0; c < rank_; ++c) {
      places[known_.order[c]] = c;
      mapped[known_.order[c]] = found.mapped[c];
    }
    const auto keep = [&](const DenseMatrix<T>& end, Axis axis, const char* ending) {
      const Tall<T> moved =
          relaid<T, T>({end, axis}, factors_.along(axis).layout(), seen_.budget, places);
      result.extras.insert_or_assign(extra_name(axis, ending), moved.matrix);
    };
    keep(found.w_low, Axis::rows, "low");
    keep(found.w_high, Axis::rows, "high");
    keep(found.h_low, Axis::cols, "low");
    keep(found.h_high, Axis::cols, "high");
    result.record["mapped"] = mapped;
    result.record["bootstrap"] = {{"runs", options_.runs},
                                  {"block", options_.block},
                                  {"resample", text(line_name(options_.samples), "s")},
                                  {"share", found.share},
                                  {"seed", job_.seed},
                                  {"settings", describe_settings(settings_)},
                                  {"command", context_.command}};
    tell_of(mapped, found.share);
  }

  void tell_of(std::span<const double> mapped, double share) const {
    // The EPA's guide to receptor models asks for four draws in five.
    constexpr double least_mapped = 0.8;
    const char* const sample = line_name(options_.samples);
    context_.note(
        known_.count == rank_
            ? text("95% intervals from ", options_.runs, " draws of each ", sample, "'s noise")
            : text("95% intervals from ", options_.runs, " draws of ", std::setprecision(3),
                   100 * share, "% of the ", sample, "s"));
    std::string weak;
    for (Index c = 0; c < rank_; ++c) {
      if (mapped[c] < least_mapped) weak += text(weak.empty() ? "" : ", ", c + 1);
    }
    if (weak.empty()) return;
    context_.warn(text("these components came back in fewer than ", 100 * least_mapped,
                       "% of the draws, so the rank may be too high: ", weak));
  }

  Settings output_settings() const {
    Settings all = model_.settings;
    for (const auto& [name, value] : settings_.given()) {
      if (settings_.about(name).topic == Setting::Topic::output) all.set(name, value);
    }
    return all;
  }

  const ModelState& model_;
  const Factors<T>& factors_;
  const Context& context_;
  const Settings& settings_;
  Index rank_ = factors_.w.cols();
  Job job_ = job_at_rank(settings_, rank_);
  KnownComponents known_;
  BootstrapOptions options_;
  std::shared_ptr<ResultFolder> results_;
  Loaded<T> loaded_;
  Observations<T> seen_;
};

}  // namespace detail

DNMF_INLINE Model Model::bootstrap(const Dataset& data, const Settings& given) const {
  using namespace detail;
  const Settings settings = as_fitted(data.state().settings_for("bootstrap", given), *state_);
  const ThreadScope threads{data.context(), settings};
  if (data.context().comm.size() != state_->context.comm.size()) {
    refuse("the model and the matrix must be held by the same processes");
  }
  protect_model(data.context(), *state_, settings);
  std::optional<Model> result;
  with_both_factors(*state_, "a bootstrap", [&]<Scalar T>(const Factors<T>& factors) {
    result = BootstrapCall<T>{*state_, factors, data.state(), settings}.run();
  });
  return *result;
}

}  // namespace dnmf
