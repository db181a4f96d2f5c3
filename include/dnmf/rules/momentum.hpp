// How far the rules that extrapolate should go.
#pragma once

#include <dnmf/core/step.hpp>

namespace dnmf::detail {

/// Nesterov's weights, begun again whenever the loss rises (O'Donoghue and Candès, 2015). They are
/// a function of the history alone, so they are the same in any layout and after a checkpoint.
/// Until the first rise, they begin at the second iteration as if there had been `head_start`
/// falls.
inline double momentum(const StepContext& context, int head_start = 0) {
  const auto& history = context.history;
  constexpr std::size_t horizon = 60;  // which caps the weight near 0.95
  std::size_t falls = 0;
  for (std::size_t i = history.size(); i >= 2 && falls < horizon; --i, ++falls) {
    if (history[i - 1].loss > history[i - 2].loss) break;
  }
  if (falls + 1 == history.size()) falls += head_start;
  return static_cast<double>(falls) / static_cast<double>(falls + 3);
}

}  // namespace dnmf::detail
