// The time that the lanes spend on each phase, as the GPU measures it.
#pragma once

#include <dnmf/core/timeline.hpp>
#include <dnmf/cuda/stream_queue.hpp>

#include <nvtx3/nvToolsExt.h>

#include <deque>

namespace dnmf::detail::gpu {

/// Names an interval of the host's time for NVIDIA's profilers.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name) { nvtxRangePushA(name); }
  ~ProfilerRange() { nvtxRangePop(); }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
};

/// Brackets work with events, and reads them once they have happened, so that nothing waits.
class EventTimer {
  struct Interval {
    Event begin;
    Event end;
    Phase phase = Phase::read;
    int lane = 0;
  };

 public:
  /// Marks what is put on a lane while the scope exists. It never throws.
  class Scope {
   public:
    Scope(EventTimer& timer, int lane, Phase phase)
        : range_(phase_names[static_cast<int>(phase)]), timer_(timer) {
      timer.queue_.defer_errors([&] { interval_ = timer.begin(lane, phase); });
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      if (!interval_) return;
      cudaEventRecord(interval_->end.get(), timer_.queue_.stream(interval_->lane));
      timer_.unread_.push_back(std::move(interval_));
    }

   private:
    ProfilerRange range_;
    EventTimer& timer_;
    std::unique_ptr<Interval> interval_;
  };

  EventTimer(StreamQueue& queue, Timeline& timeline) : queue_(queue), timeline_(timeline) {
    record(origin_, queue.stream(0));
    queue.wait(origin_);
    origin_seconds_ = timeline.now();
  }
  EventTimer(const EventTimer&) = delete;
  EventTimer& operator=(const EventTimer&) = delete;
  ~EventTimer() {
    queue_.synchronize();
    queue_.defer_errors([&] { read(); });
  }

  /// Enters in the timeline what has ended.
  void read() {
    while (!unread_.empty() && has_happened(unread_.front()->end)) {
      const Interval& done = *spare_.emplace_back(std::move(unread_.front()));
      unread_.pop_front();
      const double begin = origin_seconds_ + seconds(origin_, done.begin);
      timeline_.record({done.phase, done.lane, begin, begin + seconds(done.begin, done.end)});
    }
  }

 private:
  static double seconds(const Event& from, const Event& to) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, from.get(), to.get()), "time its work");
    return milliseconds / 1e3;
  }

  std::unique_ptr<Interval> begin(int lane, Phase phase) {
    if (spare_.empty() && unread_.size() >= 1024) read();
    if (spare_.empty()) {
      spare_.push_back(std::make_unique<Interval>(
          Interval{queue_.event(cudaEventDefault), queue_.event(cudaEventDefault)}));
    }
    auto interval = std::move(spare_.back());
    spare_.pop_back();
    interval->phase = phase;
    interval->lane = lane;
    record(interval->begin, queue_.stream(lane));
    return interval;
  }

  StreamQueue& queue_;
  Timeline& timeline_;
  Event origin_ = queue_.event(cudaEventDefault);
  double origin_seconds_ = 0;
  std::deque<std::unique_ptr<Interval>> unread_;
  std::vector<std::unique_ptr<Interval>> spare_;
};

}  // namespace dnmf::detail::gpu
