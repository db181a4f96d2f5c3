// How far the rules that extrapolate should go.
#pragma once

#include <dnmf/core/step.hpp>

namespace dnmf::detail {

/// Nesterov's weights, begun again whenever the loss rises (O'Donoghue and Candès, 2015). They are
/// a function of the history alone, so they are the same in any layout and after a checkpoint.
/// Until the first rise, they begin at the second iteration as if there had been `head_start`
/// falls.
class Momentum {
 public:
  Momentum() = default;
  explicit Momentum(const StepContext& context, int head_start = 0)
      : unread_(context.unread.data()), count_(static_cast<int>(context.unread.size())) {
    const auto& history = context.history;
    for (std::size_t i = history.size(); i >= 2 && falls_ < horizon; --i, ++falls_) {
      if (history[i - 1].loss > history[i - 2].loss) break;
    }
    if (falls_ + 1 == std::ssize(history)) head_start_ = head_start;
    if (count_ > 0) last_ = history.back().loss;
  }

  /// The weight. Where some losses are unread, only the device can ask for it.
  DNMF_HOST_DEVICE operator double() const {
    int falls = falls_, head_start = head_start_;
    for (int n = 0; n < count_; ++n) {
      const bool rose = unread_[n] > (n == 0 ? last_ : unread_[n - 1]);
      if (rose || falls == horizon) head_start = 0;
      falls = rose ? 0 : falls + (falls < horizon ? 1 : 0);
    }
    falls += head_start;
    return falls / (falls + 3.0);
  }

 private:
  static constexpr int horizon = 60;  // which caps the weight near 0.95

  const double* unread_ = nullptr;
  int count_ = 0;
  double last_ = 0;
  int falls_ = 0;
  int head_start_ = 0;
};

}  // namespace dnmf::detail
