// Counts components by the singular values, where those drop to a flat floor of noise. That holds
// even if the components can rotate, and so differ from run to run.
#pragma once

#include <dnmf/select/tuning.hpp>

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

namespace dnmf::detail {

struct Floor {
  Index rank = 0;          ///< how many singular values are above it
  double least_error = 0;  ///< the relative error of the best fit of that rank, of any signs
  /// A fit of that rank is on the floor if its relative error is below this.
  double relative_error = 0;
};

/// The highest floor that the leading singular values show. `squares` is ‖A‖², and `noise` is the
/// relative error that the runs' perturbation may add.
inline std::optional<Floor> floor_of(std::span<const double> values, double squares, double noise) {
  for (Index rank = std::ssize(values) - tuning::floor_values; rank >= 1; --rank) {
    const double last = values[rank - 1], next = values[rank];
    const double fall = next > 0 ? next / values[rank + tuning::floor_values - 1] : 1;
    if (!(last / next >= std::max(tuning::least_drop, std::pow(fall, tuning::floor_flatness)))) {
      continue;
    }
    double left = squares;
    for (const double value : values.first(rank)) left -= value * value;
    const double allowed = tuning::floor_allowance * std::max(left, 0.0) / squares +
                           std::max(last * last / squares, noise * noise);
    return Floor{rank, std::sqrt(std::max(left, 0.0) / squares), std::sqrt(allowed)};
  }
  return std::nullopt;
}

}  // namespace dnmf::detail
