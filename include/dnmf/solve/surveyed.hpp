// The survey of a matrix, for a driver that needs it before or between its fits.
#pragma once

#include <dnmf/objective/objective.hpp>
#include <dnmf/solve/problem.hpp>

namespace dnmf::detail {

/// Collective. The matrix remembers it, so its fits don't read A for it again.
template <Scalar T>
Survey surveyed(const PreparedMatrix<T>& matrix, const Objective& objective,
                const Resources& resources) {
  const bool only_stored = objective.known.observed_only && workload_of(matrix.a).sparse;
  const SurveyRules rules{objective.known.missing, objective.beta > 0, !only_stored};
  std::vector<Survey> parts;
  return matrix.totals(rules, [&] {
    return survey(matrix.a, {resources.threads}, rules, parts, resources,
                  {.spare_device_bytes = 2_MiB});
  });
}

}  // namespace dnmf::detail
