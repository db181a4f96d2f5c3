// Gathers what a report says, from a model alone.
#pragma once

#include <dnmf/runtime/report/outcome.hpp>
#include <dnmf/runtime/report/repeat.hpp>
#include <dnmf/runtime/report/samples.hpp>

namespace dnmf {
namespace detail::reporting {

// This keeps a page to a few megabytes, whatever the rank.
inline constexpr Index most_components = 64;

inline Page page_about(const ModelState& model, const Settings& settings) {
  const MatrixInfo& info = model.matrix;
  return {.input = info.name,
          .shape = info.shape,
          .rows_meaning = info.rows.meaning.empty() ? "rows" : info.rows.meaning,
          .cols_meaning = info.cols.meaning.empty() ? "columns" : info.cols.meaning,
          .method = method_text(model),
          .repetition = CommandWriter{model, settings}.repetition()};
}

/// Collective.
template <Scalar T>
void add_factors(const ModelState& model, const Settings& settings, const Factors<T>& factors,
                 Page& page) {
  if (factors.w.rows() == 0 || factors.h.cols() == 0) refuse("a report needs both W and H");
  const auto w = component_sums(factors, Axis::rows), h = component_sums(factors, Axis::cols);
  const double total = std::inner_product(w.begin(), w.end(), h.begin(), 0.0);
  const auto names = model.record.value("components", std::vector<std::string>{});
  std::vector<Component>& shown = page.components;
  for (Index c = 0; c < factors.w.cols(); ++c) {
    shown.push_back({.number = c + 1,
                     .name = c < std::ssize(names) ? names[c] : "",
                     .share = total > 0 ? w[c] * h[c] / total : 0});
  }
  const bool is_attribution = model.settings.verb() == "attribute";
  if (is_attribution) std::erase_if(shown, [](const Component& one) { return one.share == 0; });
  if (is_attribution || std::ssize(shown) > most_components) {
    std::ranges::sort(shown, {},
                      [](const Component& one) { return std::pair{-one.share, one.number}; });
    shown.resize(std::min(std::ssize(shown), most_components));
  }
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    add_loadings(model, settings, factors, axis, shown);
    page.has_intervals = page.has_intervals || interval_ends<T>(model, axis);
  }
  if (is_attribution) {
    const bool knows_w = !model.record.at("settings").value("fixed_w", "").empty();
    const Axis axis = knows_w ? Axis::cols : Axis::rows;
    page.samples = attributed_samples(model, factors, axis);
    page.sample_count = model.matrix.shape.along(axis);
  }
  page.rank = factors.w.cols();
}

}  // namespace detail::reporting

DNMF_INLINE void detail::check_report(const Settings& settings, Shape matrix) {
  if (settings.has("top") && settings.integer("top") < 1) {
    refuse(option("top"), " must be 1 or more, not ", settings.integer("top"));
  }
  reporting::image_axis(settings, matrix);
}

DNMF_INLINE std::string detail::report_of(ModelState& model, const Settings& settings) {
  using namespace reporting;
  Page page = together(model.context.comm, [&] { return page_about(model, settings); });
  model.with_factors([&](const auto& factors) { add_factors(model, settings, factors, page); });
  return together(model.context.comm, [&]() -> std::string {
    add_history(model.record, page);
    model.record.contains("reasons") ? add_search(model, page) : add_outcome(model.record, page);
    add_q(model.record, page);
    add_bootstrap(model.record, page);
    add_groups(model.record, page);
    // Labels and paths may be in any encoding. Bytes that are not UTF-8 get replacement characters.
    return Json::parse(json_text(page.html()));
  });
}

}  // namespace dnmf
