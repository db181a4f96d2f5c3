// Where a job's time goes.
#pragma once

#include <dnmf/core/timeline.hpp>

#include <map>
#include <string>

namespace dnmf {

using StageSeconds = std::map<std::string, double>;

namespace detail {

/// Adds the time from its birth to its death to a stage's.
class StageTimer {
 public:
  StageTimer(StageSeconds& all, const std::string& stage) : seconds_(all[stage]) {}
  ~StageTimer() { seconds_ += clock_.seconds(); }
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;

 private:
  double& seconds_;
  Stopwatch clock_;
};

}  // namespace detail
}  // namespace dnmf
