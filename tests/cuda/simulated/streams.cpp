// Streams and events, and the device's account of itself.
#include "inside.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>
#include <memory>
#include <thread>

struct CUstream_st {
  std::deque<std::function<bool()>> work;
  int device = simulated::current_device;
};

struct CUevent_st {
  /// One recording. Whoever waits for it goes on doing so after the event is recorded again.
  struct Mark {
    bool reached = false;
    bool awaited = false;
    std::chrono::steady_clock::time_point time;
  };
  bool timed = false;
  std::shared_ptr<Mark> mark;
  int device = simulated::current_device;
};

namespace simulated {
namespace {

std::vector<CUstream_st*> streams;

/// Does one piece of work, of the first stream that can go on.
bool step() {
  return std::ranges::any_of(streams, [](CUstream_st* stream) {
    if (stream->work.empty() || (state.fatal == cudaSuccess && !stream->work.front()())) {
      return false;
    }
    stream->work.pop_front();
    return true;
  });
}

/// Some streams are starved for long stretches, and the rest are left as they are once `done`.
void run(const std::function<bool()>& done, Index most_steps) {
  if (done()) return;
  const DeviceSide side;
  const unsigned stretch = 1U << (state.random() % 4 * 3);
  for (Index steps = 0; steps < most_steps && !done(); ++steps) {
    if (steps % stretch == 0) std::ranges::shuffle(streams, state.random);
    if (!step()) return;
  }
}

cudaError_t block_until(const std::function<bool()>& done) {
  const auto over = [&] { return state.fatal != cudaSuccess || done(); };
  for (run(over, INT64_MAX); !over(); run(over, INT64_MAX)) {
    require(sums_queued > 0, "the host waits for something that can never happen");
    std::this_thread::yield();
  }
  return state.fatal;
}

cudaError_t wait_until(const std::function<bool()>& done) {
  ++state.counters.host_waits;
  return block_until(done);
}

cudaError_t query(const std::function<bool()>& done) {
  run(done, 1 + state.random() % 256);
  if (state.fatal != cudaSuccess) return state.fatal;
  return done() ? cudaSuccess : cudaErrorNotReady;
}

}  // namespace

void require(bool kept, const char* rule) {
  if (kept) return;
  std::fprintf(stderr, "simulated GPU (seed %u): %s\n", state.settings.seed, rule);
  std::abort();
}

void make_progress() {
  run([] { return false; }, 1 + state.random() % 32);
}

int device_of(cudaStream_t stream) { return stream->device; }

bool has_room(cudaStream_t stream) { return std::ssize(stream->work) < state.settings.queue_depth; }

cudaError_t enqueue_attempt(cudaStream_t stream, std::function<bool()> attempt) {
  require(std::ranges::count(streams, stream) == 1, "work needs a live stream, not the default");
  if (block_until([&] { return has_room(stream); }) != cudaSuccess) return state.fatal;
  stream->work.push_back(std::move(attempt));
  // Under half of the seeds nothing runs until the host waits.
  if (state.settings.seed % 2 == 1 && state.random() % 24 == 0) make_progress();
  return cudaSuccess;
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  return enqueue_attempt(stream, [held = std::move(work)] { return held(), true; });
}

void reset(const Settings& settings) {
  run([] { return false; }, INT64_MAX);
  require(sums_queued == 0, "an NCCL sum was left unfinished");
  state = {.settings = settings};
  current_device %= settings.devices;
  contexts = 0;
}

bool has_context(int device) { return (contexts >> device & 1U) != 0; }

const Counters& counters() { return state.counters; }

Index Counters::launches_of(const std::string& part_of_name) const {
  Index total = 0;
  for (const auto& [name, count] : launches) {
    if (name.find(part_of_name) != std::string::npos) total += count;
  }
  return total;
}

}  // namespace simulated

using namespace simulated;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  require(flags == cudaStreamNonBlocking, "only non-blocking streams are simulated");
  *stream = streams.emplace_back(new CUstream_st);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return wait_until([&] { return stream->work.empty(); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return query([&] { return stream->work.empty(); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const cudaError_t code = cudaStreamSynchronize(stream);
  std::erase(streams, stream);
  delete stream;
  return code;
}

cudaError_t cudaDeviceSynchronize() {
  return wait_until([] {
    return std::ranges::all_of(streams, [](cudaStream_t stream) {
      return stream->device != current_device || stream->work.empty();
    });
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return enqueue(stream, [=] { function(argument); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{(flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (event->device != stream->device) return cudaErrorInvalidResourceHandle;
  event->mark = std::make_shared<CUevent_st::Mark>();
  return enqueue(stream, [mark = event->mark] {
    mark->reached = true;
    mark->time = std::chrono::steady_clock::now();
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return enqueue_attempt(stream, [mark = event->mark] { return !mark || mark->reached; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return wait_until([&] { return !event->mark || event->mark->reached; });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (!event->mark) return state.fatal;
  // Polling an event that tells no time is a wait.
  if (!event->timed && !std::exchange(event->mark->awaited, true)) ++state.counters.host_waits;
  return query([&] { return event->mark->reached; });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t from, cudaEvent_t to) {
  if (!from->timed || !to->timed || !from->mark || !to->mark) return cudaErrorInvalidResourceHandle;
  if (!from->mark->reached || !to->mark->reached) return cudaErrorNotReady;
  *milliseconds =
      std::chrono::duration<float, std::milli>(to->mark->time - from->mark->time).count();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = state.settings.devices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= state.settings.devices) return cudaErrorInvalidDevice;
  current_device = device;
  contexts |= 1U << device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char* name, int length, int device) {
  std::snprintf(name, length, "0000:%02x:00.0", device);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int /*device*/) {
  const bool processors = which == cudaDevAttrMultiProcessorCount;
  require(processors || which == cudaDevAttrMaxSharedMemoryPerBlockOptin, "an unknown attribute");
  *value = processors ? state.settings.processors : most_shared_bytes;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {.name = "simulated GPU"};
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return state.fatal; }

const char* cudaGetErrorString(cudaError_t code) {
  return code == cudaErrorLaunchFailure ? "unspecified launch failure" : "a simulated error";
}
