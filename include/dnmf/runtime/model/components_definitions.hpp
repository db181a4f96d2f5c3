// Names, scales and orders a model's components, and lists their top features.
#pragma once

#include <dnmf/io/writing/text.hpp>
#include <dnmf/prepare/match.hpp>
#include <dnmf/runtime/model/components.hpp>
#include <dnmf/runtime/model/w_penalty.hpp>

namespace dnmf::detail {

/// What a component is called unless a catalogue names it.
inline std::string usual_name(Index component) { return text("component_", component + 1); }

DNMF_INLINE std::vector<std::string> names_of_components(const OpenMatrix& factor, Axis axis) {
  const MatrixInfo& info = factor.info();
  const LabelledLines names{info.name, info.shape.along(other(axis)),
                            info.along(other(axis)).labels};
  const bool only_count =
      !names.labels || labels_count_from(0, names) || labels_count_from(1, names);
  std::vector<std::string> all(names.size);
  if (only_count) return all;
  all_labels(names, [&](Index c, std::string_view name) {
    if (!name.starts_with("component_") || name.find_first_not_of("0123456789", 10) != name.npos) {
      all[c] = name;
    }
    return true;
  });
  return all;
}

DNMF_INLINE std::vector<std::string> known_names(const Context& context, const Settings& settings,
                                                 const GivenInputs& given) {
  const auto names_in = [&](const char* setting, Axis axis) {
    return together(context.comm, [&] {
      return settings.has(setting) ? names_of_components(*given.along(axis), axis)
                                   : std::vector<std::string>{};
    });
  };
  std::vector<std::string> names = names_in("fixed_w", Axis::rows);
  const std::vector<std::string> of_h = names_in("fixed_h", Axis::cols);
  names.resize(std::max(names.size(), of_h.size()));
  for (std::size_t c = 0; c < of_h.size(); ++c) {
    if (names[c].empty()) names[c] = of_h[c];
    if (of_h[c].empty() || names[c] == of_h[c]) continue;
    context.warn(text("components are paired by position, but number ", c + 1, " is ",
                      excerpt(names[c]), " in ", option("fixed_w"), " and ", excerpt(of_h[c]),
                      " in ", option("fixed_h")));
    break;
  }
  return names;
}

DNMF_INLINE LabelSource component_labels(const ModelState& model) {
  return [names = model.record.value("components", std::vector<std::string>{})](Range range) {
    std::vector<std::string> labels;
    for (Index c = range.begin; c < range.end; ++c) {
      labels.push_back(c < std::ssize(names) ? names[c] : usual_name(c));
    }
    return labels;
  };
}

/// The new place of each component, of which number c is now the old order[c].
inline std::vector<Index> places_in(const std::vector<Index>& order) {
  std::vector<Index> places(order.size());
  for (Index c = 0; c < std::ssize(order); ++c) places[order[c]] = c;
  return places;
}

/// Brings those of an object's lists that have an entry for each component into a new order.
inline void reorder_lists(Json& object, std::initializer_list<const char*> keys,
                          const std::vector<Index>& order) {
  for (const char* key : keys) {
    if (!object.contains(key) || object[key].size() != order.size()) continue;
    const Json old = object[key];
    for (std::size_t c = 0; c < order.size(); ++c) object[key][c] = old[order[c]];
  }
}

/// Brings what the record of a search or a consensus says of one rank into that rank's new order.
inline void reorder_evidence(Json& record, const std::vector<Index>& order) {
  if (order.empty() || !record.contains("outliers")) return;
  const std::vector<Index> places = places_in(order);
  for (Json& outlier : record["outliers"]) {
    if (outlier.at("rank") != order.size()) continue;
    outlier["component"] = places.at(outlier.at("component").get<Index>());
  }
  if (!record.contains("scores")) return;
  for (bool follows = false; Json& score : record["scores"]) {
    if (follows) {
      for (Json& parent : score.at("parents")) parent = places.at(parent.get<Index>());
    }
    follows = score.at("rank") == order.size();
    if (follows) reorder_lists(score, {"component_stability", "parents", "parent_cosines"}, order);
  }
}

/// Brings the parts of a record that speak of components into their new order.
inline void reorder_record(Json& record, const std::vector<Index>& order) {
  reorder_lists(record, {"stability", "outlying_runs"}, order);
  reorder_evidence(record, order);
  if (!record.contains("dead_components")) return;
  const std::vector<Index> places = places_in(order);
  Json& dead = record["dead_components"];
  for (Json& c : dead) c = places.at(c.get<Index>());
  std::sort(dead.begin(), dead.end());
}

/// Gives a record its components' names, their order if that has changed, and the places of
/// those that were given.
inline void record_components(Json& record, std::vector<std::string> names,
                              const std::vector<Index>& order) {
  if (!order.empty()) reorder_record(record, order);
  const Json& settings = record.at("settings");
  if (!settings.value("fixed_w", "").empty() || !settings.value("fixed_h", "").empty()) {
    std::vector<Index> known = places_in(order);
    known.resize(names.size());
    if (order.empty()) std::iota(known.begin(), known.end(), 0);
    record["known_components"] = known;
  }
  if (std::ranges::all_of(names, &std::string::empty)) return;
  names.resize(record.at("rank"));
  Json& listed = record["components"] = Json::array();
  for (Index c = 0; c < std::ssize(names); ++c) {
    const std::string& name = names[order.empty() ? c : order[c]];
    listed.push_back(name.empty() ? usual_name(c) : name);
  }
}

DNMF_INLINE std::vector<Index> finish_components(ModelState& model,
                                                 const std::vector<std::string>& names) {
  const bool by_length = model.settings.flag("normalize");
  const std::string sum = model.settings.text("normalize_sum");
  std::vector<Index> order;
  model.with_factors([&]<Scalar T>(const Factors<T>& factors) {
    if (by_length || !sum.empty()) {
      const Axis summed = sum == "w" ? Axis::rows : Axis::cols;
      const Rescaling change{factors, by_length,
                             sum.empty() ? std::nullopt : std::optional{summed}};
      change.apply(factors);
      if (const auto* spreads = std::get_if<Factors<T>>(&model.spreads)) change.apply(*spreads);
      order = change.order;
      if (const auto penalty = recorded_w_penalty(model.record)) {
        record_w_penalty(model.record, penalty->rescaled(order, change.divisors));
      }
    }
    record_components(model.record, names, order);
  });
  // A search's model of the rank that it chose has these same factors.
  for (const auto& kept : model.kept_ranks) {
    if (kept->record.at("rank") != model.record.at("rank")) {
      reorder_evidence(model.record, finish_components(*kept, names));
      continue;
    }
    record_components(kept->record, names, order);
    if (const auto penalty = recorded_w_penalty(model.record)) {
      record_w_penalty(kept->record, *penalty);
    }
  }
  return order;
}

template <Scalar T>
void check_for_top(const Factors<T>& factors) {
  if (factors.w.rows() == 0 || factors.h.cols() == 0) refuse("top features need both W and H");
}

DNMF_INLINE TopLabels top_labels(const ModelState& model, Axis axis, Index count) {
  TopLabels top;
  model.with_factors([&]<Scalar T>(const Factors<T>& factors) {
    check_for_top(factors);
    top = top_labels(factors, axis, model.matrix.along(axis).labels, count);
  });
  return top;
}

DNMF_INLINE void write_top_table(const ModelState& model, Index count, TextSink out) {
  const bool has_signatures = !model.record.at("settings").value("fixed_w", "").empty() ||
                              model.settings.text("normalize_sum") == "w";
  const bool by_rows =
      holds_features(model.matrix.rows) || (has_signatures && !holds_features(model.matrix.cols));
  const Axis axis = by_rows ? Axis::rows : Axis::cols;
  const LabelSource names = component_labels(model);
  const AnyCommunicator& comm = model.context.comm;
  const auto lines_of = [&](Index c, std::span<const Feature> features) {
    std::string lines;
    if (comm.rank() != 0) return lines;
    const std::string name = label_cell(names({c, c + 1})[0]);
    for (const Feature& each : features) {
      const std::string label = label_of(model.matrix.along(axis).labels, each);
      lines += text(name, ',', label_cell(label), ',', each.score, '\n');
    }
    return lines;
  };
  out("component,label,score\n");
  model.with_factors([&]<Scalar T>(const Factors<T>& factors) {
    check_for_top(factors);
    for_each_top(factors, axis, count, model.budget, [&](Index c, std::span<const Feature> best) {
      for_each_piece({0, std::ssize(best)}, 4_KiB, [&](Range some) {
        out(together(comm, [&] { return lines_of(c, best.subspan(some.begin, some.size())); }));
      });
    });
  });
}

}  // namespace dnmf::detail
