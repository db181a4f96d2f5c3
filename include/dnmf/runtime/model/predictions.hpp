// A model's estimates of single entries, and its lines by their labels.
#pragma once

#include <dnmf/assess/predict.hpp>
#include <dnmf/prepare/match.hpp>
#include <dnmf/runtime/model/model_state.hpp>

#include <unordered_map>

namespace dnmf {
namespace detail {

/// Calls use(Factors<T>), and throws unless the model has both factors.
template <std::invocable<const Factors<float>&> Use>
void with_both_factors(const ModelState& model, const char* purpose, const Use& use) {
  bool has_both = false;
  model.with_factors([&](const auto& factors) {
    has_both = factors.w.rows() > 0 && factors.h.cols() > 0;
    if (has_both) use(factors);
  });
  if (has_both) return;
  refuse(
      purpose, " needs a model that has both W and H",
      model.settings.verb() == "transform" ? ", and the folder of a transform has only one" : "");
}

}  // namespace detail

DNMF_INLINE std::vector<Index> Model::positions(Axis axis,
                                                const std::vector<std::string>& wanted) const {
  using namespace detail;
  if (!labels(axis)) refuse("the model's ", line_name(axis), "s have no labels");
  const LabelledLines asked{"the list", std::ssize(wanted), labels_from(wanted)};
  std::unordered_map<std::string, Index> found;
  std::vector<const Index*> places;
  all_labels(asked, [&](Index, std::string_view label) {
    places.push_back(&found.try_emplace(std::string{label}, unknown_line).first->second);
    return true;
  });
  all_labels(
      {"the model", shape().along(axis), labels(axis)}, [&](Index line, std::string_view label) {
        const auto entry = found.find(std::string{label});
        if (entry != found.end() && std::exchange(entry->second, line) != unknown_line) {
          refuse("the model has more than one ", line_name(axis), " labelled ", excerpt(label));
        }
        return true;
      });
  std::vector<Index> lines(places.size());
  std::ranges::transform(places, lines.begin(), [](const Index* place) { return *place; });
  return lines;
}

DNMF_INLINE std::vector<double> Model::predict(std::span<const Index> rows,
                                               std::span<const Index> columns) const {
  std::vector<double> estimates;
  detail::with_both_factors(*state_, "a prediction", [&](const auto& factors) {
    estimates = dnmf::predict(factors.w, factors.h, rows, columns);
  });
  return estimates;
}

DNMF_INLINE std::vector<Recommendation> Model::recommend(Index row, Index count,
                                                         std::span<const Index> excluded) const {
  std::vector<Recommendation> best;
  detail::with_both_factors(*state_, "a recommendation", [&](const auto& factors) {
    best = dnmf::recommend(factors.w, factors.h, row, count, excluded);
  });
  return best;
}

}  // namespace dnmf
