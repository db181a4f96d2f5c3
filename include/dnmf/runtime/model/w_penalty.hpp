// What a model's terms came to for a row of W, as run.json has it.
#pragma once

#include <dnmf/objective/quadratic.hpp>
#include <dnmf/runtime/json.hpp>

namespace dnmf::detail {

/// A curvature that is diagonal is written as its diagonal.
inline void record_w_penalty(Json& record, const Quadratic& penalty) {
  const Index k = std::ssize(penalty.slope);
  std::vector<double> diagonal(k);
  bool is_diagonal = true;
  for (Index e = 0; e < k * k; ++e) {
    if (e / k == e % k) diagonal[e / k] = penalty.curvature[e];
    is_diagonal = is_diagonal && (e / k == e % k || penalty.curvature[e] == 0);
  }
  record["w_penalty"] = {{"slope", penalty.slope},
                         {"curvature", is_diagonal ? diagonal : penalty.curvature}};
}

inline std::optional<Quadratic> recorded_w_penalty(const Json& record) {
  if (!record.contains("w_penalty")) return std::nullopt;
  const Json& stored = record.at("w_penalty");
  Quadratic penalty{numbers_at(stored, "slope"), numbers_at(stored, "curvature")};
  const Index k = std::ssize(penalty.slope);
  if (std::ssize(penalty.curvature) != k) return penalty;
  const std::vector<double> diagonal = std::exchange(penalty.curvature, std::vector<double>(k * k));
  for (Index j = 0; j < k; ++j) penalty.curvature[j * k + j] = diagonal[j];
  return penalty;
}

}  // namespace dnmf::detail
