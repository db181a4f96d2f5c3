// The verb transform.
#pragma once

#include <dnmf/matrix/resplit.hpp>
#include <dnmf/runtime/verbs/fit_task.hpp>
#include <dnmf/runtime/verbs/verbs.hpp>

namespace dnmf {
namespace detail {

/// The settings of the call, with those that define the model where it leaves them unsaid.
inline Settings inheriting(Settings settings, const ModelState& model) {
  for (const Setting& row : all_settings()) {
    if (row.defines_model() && row.is_for("transform") && !settings.is_set(row.name)) {
      settings.set(row.name, model.settings.value(row.name));
    }
  }
  if (inherits_gaps(settings, model)) settings.set("missing", true);
  return settings.set("model", model.folder.string());
}

/// Penalises new rows as the model's own were, whatever has become of its components' scale, unless
/// the call names a penalty of its own.
inline void inherit_penalty(FitTask& task, const Settings& asked, const ModelState& model) {
  const std::optional<Quadratic> penalty = recorded_w_penalty(model.record);
  const auto names_one = [&](const Setting& row) {
    return row.defines_model() && row.add_term && row.type == Setting::Type::real &&
           asked.is_set(row.name);
  };
  if (!penalty || std::ranges::any_of(all_settings(), names_one)) return;
  task.inherits_penalty = true;
  Terms& terms = task.options.terms_w;
  std::erase_if(terms.all, [](const AnyTerm& term) { return !term.sums_to_one && !term.graph; });
  if (const std::optional<Penalty> uniform = penalty->as_uniform()) {
    task.options.penalty_w = *uniform;
  } else {
    terms.add(*penalty);
  }
}

/// A copy of a model's W (for Axis::rows) or H with its labels, of which each process can read what
/// it needs for a matrix. That is all of it, unless the caller has shared the matrix out alike.
inline LabelledMatrix labelled_factor(const ModelState& model, Axis axis, const OpenMatrix& input) {
  const LabelSource &lines = model.matrix.along(axis).labels, names = component_labels(model);
  std::optional<LabelledMatrix> labelled;
  model.with_factors([&]<Scalar T>(const Factors<T>& factors) {
    DenseMatrix<T> factor = factors.along(axis);
    if (factor.shape().size() == 0) return;
    const std::optional<Layout> own = input.own_layout();
    const bool suits = own && !(lines && input.info().along(axis).labels) &&
                       factor_layout(*own, axis, factors.w.cols()) == factor.layout();
    if (factor.layout().is_cut(axis) && !suits) factor = gather(factor);
    labelled.emplace(factor, axis == Axis::rows ? lines : names,
                     axis == Axis::rows ? names : lines);
  });
  if (!labelled) refuse("the model has no ", axis == Axis::rows ? "W" : "H", " to hold fixed");
  return *labelled;
}

/// The typical weight of each of the model's columns, as 1 x n, unless new rows bring their own.
inline GivenFactor inherited_weights(const ModelState& model, const DatasetState& input) {
  const std::vector<double>& weights = model.column_weights;
  if (weights.empty() || input.weights) return {};
  return DenseView{weights.data(), 1, std::ssize(weights)};
}

/// Warns of terms that the call puts on the factor that it holds.
inline void tell_of_idle_terms(const Context& context, const Settings& asked) {
  const bool holds_w = new_axis(asked) == Axis::cols;
  for (const Setting& row : all_settings()) {
    if (row.add_term == nullptr || !row.is_for("transform")) continue;
    ByAxis<Terms> terms;
    row.add_term(asked, row.name, terms.rows, terms.cols);
    const auto weighs = [](const AnyTerm& term) { return term.weight != 0; };
    if (std::ranges::none_of(terms[holds_w ? Axis::rows : Axis::cols].all, weighs)) continue;
    context.warn(
        text(option(row.name), " changes nothing, since ", holds_w ? "W" : "H", " is held"));
  }
}

/// Whether the model is an attribution of samples that lie as the new ones do.
inline bool attributes(const ModelState& model, Axis samples) {
  return model.settings.verb() == "attribute" &&
         !model.record.at("settings")
              .value(samples == Axis::rows ? "fixed_h" : "fixed_w", "")
              .empty();
}

/// Collective. Attributes new samples as the model's own were.
inline Model attribute_like(const ModelState& model, const Dataset& data, Settings asked) {
  const Axis samples = new_axis(asked);
  for (const char* name : {"loss", "precision", "observed_only", "missing", "least_gain"}) {
    if (!asked.is_set(name)) asked.set(name, model.settings.value(name));
  }
  asked.set("new", {}).set("model", {});
  asked.set(samples == Axis::rows ? "fixed_h" : "fixed_w",
            labelled_factor(model, other(samples), data.state().input));
  return attribute_with(
      data, asked, samples == Axis::rows ? inherited_weights(model, data.state()) : GivenFactor{});
}

/// The model's steps that new columns can go through by themselves. Throws if one needs the rest of
/// their rows.
inline std::string steps_for_columns(const ModelState& model, const Settings& asked) {
  std::string list;
  for (const PrepareStep& step : model.columns.preparation.steps) {
    if (step.sizes_rows()) {
      refuse(option("new", "columns"), " can't go with a model whose ", option("prepare"), " has ",
             step.spelling(), ", since that step sized each row over the model's own columns");
    }
    if (step.is_by_group() && !asked.has("groups")) {
      refuse("the model was scaled within groups, so new columns need ", option("groups"), " too");
    }
    if (!step.selects()) list += (list.empty() ? "" : ",") + step.spelling();
  }
  return list;
}

/// The settings for new columns: what the model has on H stays, and what it has on W goes.
inline Settings inheriting_for_columns(const Settings& asked, const ModelState& model) {
  Settings settings = inheriting(asked, model);
  for (const char* name : {"l1_w", "l2_w"})
    settings.set(name, asked.is_set(name) ? asked.value(name) : 0.0);
  if (!asked.is_set("simplex") && settings.text("simplex") == "w") settings.set("simplex", {});
  const bool was_rescaled = model.settings.flag("normalize") || model.settings.has("normalize_sum");
  for (const char* name : {"l1_h", "l2_h"}) {
    if (asked.is_set("l1_h") || asked.is_set("l2_h") || model.settings.real(name) == 0) continue;
    if (was_rescaled) {
      refuse("the model was normalised, so its ", option(name),
             " doesn't suit new columns: give one");
    }
    settings.set(name, model.settings.value(name));
  }
  return settings.set("prepare", steps_for_columns(model, asked));
}

/// Collective.
inline Model transform_columns(const ModelState& model, DatasetState& input,
                               const Settings& asked) {
  const OpenMatrix w{input.context.comm, labelled_factor(model, Axis::rows, input.input),
                     "the model"};
  FitTask task = fit_task(input, inheriting_for_columns(asked, model).set("rank", w.shape().cols));
  task.given.w = w;
  // The scale of a weighted model's residuals tells nothing of new columns, which lack its weights.
  if (model.column_weights.empty()) task.robust_scale = number_at(model.record, "robust_scale");
  task.named = names_given(asked);
  task.options.fixed_w = w.shape().cols;
  task.names = model.record.value("components", std::vector<std::string>{});
  return carry_out(input, task);
}

}  // namespace detail

DNMF_INLINE Model Model::transform(const Dataset& data, const Settings& given) const {
  detail::DatasetState& input = data.state();
  const Settings asked = input.settings_for("transform", given);
  const Settings settings = detail::inheriting(asked, *state_);
  const detail::ThreadScope threads{input.context, settings};
  detail::protect_model(input.context, *state_, settings);
  const Axis axis = detail::new_axis(settings);
  if (detail::attributes(*state_, axis)) return detail::attribute_like(*state_, data, asked);
  if (detail::attributes(*state_, Axis::cols) && !asked.is_set("new")) {
    detail::refuse("the model's samples are columns, so new ones need ",
                   detail::option("new", "columns"));
  }
  detail::tell_of_idle_terms(input.context, asked);
  if (axis == Axis::cols) return detail::transform_columns(*state_, input, asked);

  const GivenFactor h = detail::whole_h(*state_);
  detail::FitTask task = detail::fit_task(input, settings.with({{"rank", h.shape().rows}}));
  task.options.fixed_h = h.shape().rows;
  task.model_h = h;
  detail::inherit_penalty(task, asked, *state_);
  task.model_weights = detail::inherited_weights(*state_, input);
  task.named = detail::names_given(asked);
  task.given.model = state_->columns;
  task.robust_scale = detail::number_at(state_->record, "robust_scale");
  task.names = state_->record.value("components", std::vector<std::string>{});
  return detail::carry_out(input, task);
}

}  // namespace dnmf
