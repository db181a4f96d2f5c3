// The schedules that a checkpoint of version 1 may stand for.
#pragma once

#include <dnmf/solve/automatic/schedule.hpp>

namespace dnmf::detail::older {

/// That version has only a checksum of its rule's name, and was always written in the last stage.
/// So this gives a schedule of one stage, with the place 0, for each rule that it can have had.
inline std::vector<std::pair<Schedule, Index>> schedules(const Job& job, Index version) {
  using enum Steps::Kind;
  if (version > 1) return {};
  const Objective& objective = job.objective;
  const bool is_held = objective.fixed_components() == job.rank();
  std::vector<Steps> all;
  if (is_least_squares(objective)) {
    if (is_held) all.push_back({.kind = hals, .sweeps = 32});
    for (Index sweeps = 2; sweeps <= 6; ++sweeps) all.push_back({hals, sweeps, 1});
  } else {
    if (!objective.simplex()) all.push_back({.kind = mu, .extrapolated = 1});
    for (const Steps steps : {Steps{newton, 5, 1}, Steps{newton, 5, 0}, Steps{newton, 16, 0}}) {
      if (has_newton_steps(objective)) all.push_back(steps);
    }
  }
  std::vector<std::pair<Schedule, Index>> found;
  for (const Steps steps : all) {
    if (is_held) found.emplace_back(Schedule{{{Stage::Purpose::hold, steps}}}, 0);
    found.emplace_back(Schedule{{{Stage::Purpose::fit, steps}}}, 0);
  }
  return found;
}

}  // namespace dnmf::detail::older
