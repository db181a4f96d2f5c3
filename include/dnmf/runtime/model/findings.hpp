// What a model's groups and uncertainties say of it, for run.json and for the user.
#pragma once

#include <dnmf/runtime/data/dataset_state.hpp>
#include <dnmf/runtime/model/model_state.hpp>
#include <dnmf/solve/factor_sums.hpp>

#include <iomanip>

namespace dnmf::detail {

/// A component follows the groups if they account for more than this share of the variance of its
/// usage. Chance alone gives about one over a group's mean number of rows, so there must be so
/// many.
inline constexpr double following_share = 0.5;
inline constexpr Index fewest_rows_to_follow = 10;

/// A component's usage in a row is its share of that row's sum in W·H. Empty rows have none.
class GroupUsage {
 public:
  /// Collective.
  template <Scalar T>
  GroupUsage(const Factors<T>& factors, const RowGroups& groups)
      : k_(factors.w.cols()), count_(groups.count()), sums_((count_ + 1) * (k_ + 1)) {
    const DenseMatrix<T>&w = factors.w, &h = factors.h;
    const auto counts = [](const DenseMatrix<T>& factor) {
      return factor.layout().is_first_copy(factor.comm().rank());
    };
    std::vector<double> sizes =
        column_totals(DenseBlock<T>{h.local().view().transposed(), h.local().storage()});
    if (!counts(h)) std::ranges::fill(sizes, 0);
    sum_in_place(h.comm(), sizes);
    const auto add = [&](Index i) {
      const DenseView<const T> all = w.local().view();
      const Index row = i - w.block().rows.begin, g = groups.of(i);
      double total = 0;
      for (Index c = 0; c < k_; ++c) total += all(row, c) * sizes[c];
      if (!(total > 0)) return;
      ++at(g, k_);
      for (Index c = 0; c < k_; ++c) {
        const double share = all(row, c) * sizes[c] / total;
        at(g, c) += share;
        at(count_, c) += share * share;
      }
    };
    if (counts(w)) for_each_evicting(w.block().rows, add, w.local().storage(), groups.of_row);
    sum_in_place(w.comm(), sums_);
  }

  /// A component's mean usage in each group.
  std::vector<double> means(Index c) {
    std::vector<double> all(count_);
    for (Index g = 0; g < count_; ++g) all[g] = at(g, c) / std::max(at(g, k_), 1.0);
    return all;
  }

  /// The share of the variance of a component's usage that lies between the groups.
  double explained(Index c) {
    double rows = 0, sum = 0, between = 0;
    for (Index g = 0; g < count_; ++g) {
      rows += at(g, k_);
      sum += at(g, c);
      between += at(g, c) * at(g, c) / std::max(at(g, k_), 1.0);
    }
    const double of_mean = sum * sum / std::max(rows, 1.0), all = at(count_, c) - of_mean;
    return all > 1e-9 * of_mean ? std::clamp((between - of_mean) / all, 0.0, 1.0) : 0;
  }

 private:
  /// For each group, each component's sum and then the number of rows. Last, the sums of squares.
  double& at(Index g, Index c) { return sums_[g * (k_ + 1) + c]; }

  Index k_;
  Index count_;
  std::vector<double> sums_;
};

/// Collective.
inline void record_groups(ModelState& model, const RowGroups& groups) {
  Json& record = model.record["groups"] = {{"names", groups.names}, {"rows", groups.sizes}};
  if (!groups.taken_from.empty()) record["taken_from"] = groups.taken_from;
  model.with_factors([&]<Scalar T>(const Factors<T>& factors) {
    GroupUsage usage{factors, groups};
    for (Index c = 0; c < factors.w.cols(); ++c) {
      const std::vector<double> means = usage.means(c);
      const double explained = usage.explained(c);
      const std::string& top = groups.names[std::ranges::max_element(means) - means.begin()];
      record["usage"].push_back(means);
      record["explained"].push_back(explained);
      const bool follows =
          explained > following_share && factors.w.rows() >= fewest_rows_to_follow * groups.count();
      record["follows"].push_back(follows ? Json(top) : Json());
    }
  });
}

inline void warn_of_followers(const ModelState& model) {
  constexpr Index most_named = 8;
  std::string list;
  Index c = 0, count = 0;
  for (const Json& group : model.record.at("groups").value("follows", Json::array())) {
    ++c;
    if (group.is_null() || ++count > most_named) continue;
    list += text(list.empty() ? "" : ", ", c, " (", excerpt(group.get<std::string>()), ")");
  }
  if (count == 0) return;
  model.context.warn(text(count == 1 ? "component " : "components ", list,
                          count > most_named ? " and others" : "",
                          count == 1 ? " follows" : " follow",
                          " the groups: that is an effect of the batch, unless the groups hold",
                          " different kinds of rows"));
}

/// Q = Σ((a − e)/σ)² is twice the loss. With the right rank and uncertainties, it is near the
/// number of fitted entries less that of the unknowns.
inline void record_q(ModelState& model, Index known_entries, ByAxis<Index> fixed) {
  Json& record = model.record;
  if (!record["rank"].is_number()) return;
  const Index k = record["rank"];
  const Json held_out = record.value("holdout_entries", Json());
  Index freedom = known_entries - (held_out.is_number() ? held_out.get<Index>() : 0);
  for (const Axis axis : both_axes) freedom -= (k - fixed[axis]) * model.matrix.shape.along(axis);
  record["q"] = 2 * number_at(record, "loss");
  record["q_expected"] = std::max<Index>(freedom, 0);
}

inline void tell_q(const ModelState& model) {
  const Json& record = model.record;
  if (!record.contains("q")) return;
  std::string line = text(std::setprecision(7), "Q = ", number_at(record, "q"));
  if (record.contains("q_robust")) {
    line += text(std::setprecision(7), " (robust: ", number_at(record, "q_robust"), ")");
  }
  model.context.note(text(line, ", against an expected ", record.at("q_expected").get<Index>()));
}

/// Collective. For a model whose components have their final order, and for its kept ranks. `fixed`
/// is how many components of each factor were given.
template <Scalar T>
void add_findings(ModelState& model, const DatasetState& data, const Loaded<T>& loaded,
                  ByAxis<Index> fixed) {
  const RowGroups& groups = loaded.alignment.groups;
  const auto add = [&](ModelState& one) {
    if (!groups.empty()) record_groups(one, groups);
    if (data.has_uncertainties()) record_q(one, loaded.known_entries, fixed);
  };
  add(model);
  for (const auto& kept : model.kept_ranks) add(*kept);
}

/// Says what `add_findings` has found.
inline void tell_findings(const ModelState& model) {
  if (model.record.contains("groups")) warn_of_followers(model);
  tell_q(model);
}

}  // namespace dnmf::detail
