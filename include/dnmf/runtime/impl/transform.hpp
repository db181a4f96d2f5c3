// The verb transform.
#pragma once

#include <dnmf/runtime/fit_task.hpp>

namespace dnmf {
namespace detail {

/// The settings of the call, with those that define the model where it leaves them unsaid.
inline Settings inheriting(Settings settings, const ModelState& model) {
  for (const Setting& row : all_settings()) {
    if (row.defines_model() && row.is_for("transform") && !settings.is_set(row.name)) {
      settings.set(row.name, model.settings.value(row.name));
    }
  }
  return settings.set("model", model.folder.string());
}

}  // namespace detail

DNMF_INLINE Model Model::transform(const Dataset& data, const Settings& given) const {
  using detail::refuse;
  detail::DatasetState& input = data.state();
  const Settings settings = detail::inheriting(input.settings_for("transform", given), *state_);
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
  task.given.model = state_->columns;
  task.names = state_->record.value("components", std::vector<std::string>{});
  return detail::carry_out(input, task);
}

}  // namespace dnmf
