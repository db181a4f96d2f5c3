// The verb transform.
#pragma once

#include <dnmf/runtime/verbs/fit_task.hpp>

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
  std::erase_if(terms.all, [](const AnyTerm& term) { return !term.sums_to_one; });
  if (const std::optional<Penalty> uniform = penalty->as_uniform()) {
    task.options.penalty_w = *uniform;
  } else {
    terms.add(*penalty);
  }
}

}  // namespace detail

DNMF_INLINE Model Model::transform(const Dataset& data, const Settings& given) const {
  using detail::refuse;
  detail::DatasetState& input = data.state();
  const Settings asked = input.settings_for("transform", given);
  const Settings settings = detail::inheriting(asked, *state_);
  const detail::ThreadScope threads{input.context, settings};
  const GivenFactor h = detail::whole_h(*state_);
  detail::together(input.context.comm, [&] {
    std::error_code ignored;
    if (equivalent(state_->folder, settings.text("output"), ignored)) {
      refuse(detail::option("output"),
             " names the model's own folder, and would overwrite it: choose another");
    }
  });

  detail::FitTask task = detail::fit_task(input, settings.with({{"rank", h.shape().rows}}));
  task.options.fixed_h = h.shape().rows;
  task.model_h = h;
  detail::inherit_penalty(task, asked, *state_);
  if (const std::vector<double>& weights = state_->column_weights;
      !weights.empty() && !input.weights) {
    task.model_weights = DenseView{weights.data(), 1, std::ssize(weights)};
  }
  task.given.model = state_->columns;
  task.names = state_->record.value("components", std::vector<std::string>{});
  return detail::carry_out(input, task);
}

}  // namespace dnmf
