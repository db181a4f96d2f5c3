// The stream queue: a CUDA stream for each lane, and one more for sums over processes.
#pragma once

#include <dnmf/comm/communicator.hpp>
#include <dnmf/core/cuda_runtime.hpp>
#include <dnmf/core/function_ref.hpp>
#include <dnmf/core/storage.hpp>

#include <thread>
#include <vector>

namespace dnmf::detail::gpu {

/// Orders the streams among themselves, and is the only place where the host waits for them. It
/// hands out the memory and the events that they use, and must outlive the memory. No member
/// depends on the calling thread's current device, or changes it.
class StreamQueue {
 public:
  StreamQueue(int device, int lanes) : device_(device) {
    const DeviceScope scope{device};
    for (int stream = 0; stream <= lanes; ++stream) streams_.push_back(make_stream());
    mark_ = make_event();
  }
  StreamQueue(const StreamQueue&) = delete;
  StreamQueue& operator=(const StreamQueue&) = delete;
  ~StreamQueue() { synchronize(); }

  int device() const { return device_; }
  int lanes() const { return static_cast<int>(streams_.size()) - 1; }
  /// The number of the stream that carries every collective, so that they keep their order.
  int collective_lane() const { return lanes(); }
  cudaStream_t stream(int lane) const { return streams_[lane].get(); }

  Event event(unsigned flags = cudaEventDisableTiming) const {
    const DeviceScope scope{device_};
    return make_event(flags);
  }

  /// What `later` is given from now on follows what `earlier` has been given so far.
  void follow(int later, int earlier) {
    record(mark_, stream(earlier));
    check(cudaStreamWaitEvent(stream(later), mark_.get(), 0), "order two streams");
  }
  void fork() {
    for (int lane = 1; lane < lanes(); ++lane) follow(lane, 0);
  }
  void join() {
    for (int lane = 1; lane < lanes(); ++lane) follow(0, lane);
  }

  /// Has `comm` polled during every wait until the next `synchronize`: a collective that fails
  /// never ends. A fit frees memory, and so synchronises, before its communicators go.
  void watch(const AnyCommunicator& comm) {
    if (std::ranges::count(watched_, &comm) == 0) watched_.push_back(&comm);
  }

  /// Keeps what `work` throws until the next wait, for callers that must go on to a collective.
  /// False if it threw.
  bool defer_errors(FunctionRef<void()> work) {
    try {
      work();
      return true;
    } catch (const Error&) {
      if (!deferred_) deferred_ = std::current_exception();
      return false;
    }
  }

  void wait(const Event& event) {
    if (deferred_) std::rethrow_exception(deferred_);
    if (watched_.empty()) return check(cudaEventSynchronize(event.get()), "finish its work");
    // An aborted collective lets its stream go on with wrong values, so a poll must come last.
    for (bool happened = false; !happened; std::this_thread::yield()) {
      happened = has_happened(event);
      poll();
    }
  }

  /// Waits for what a lane has been given.
  void finish(int lane) {
    record(mark_, stream(lane));
    wait(mark_);
  }

  /// Waits until no stream uses any memory, whatever has gone wrong.
  void synchronize() noexcept {
    for (const Stream& owned : streams_) {
      const auto is_polled = [&] { return !watched_.empty() && defer_errors([&] { poll(); }); };
      while (is_polled() && cudaStreamQuery(owned.get()) == cudaErrorNotReady) {
        std::this_thread::yield();
      }
      cudaStreamSynchronize(owned.get());
    }
    defer_errors([&] { poll(); });
    watched_.clear();
  }

  /// Device memory, holding arbitrary values.
  Storage allocate(Index bytes) {
    if (bytes == 0) return {};
    const DeviceScope scope{device_};
    void* memory = nullptr;
    const cudaError_t code = cudaMalloc(&memory, bytes);
    if (code == cudaErrorMemoryAllocation) report_shortage(bytes);
    check(code, "allocate memory");
    allocated_ += bytes;
    return owning(memory, bytes, cudaFree);
  }

  /// Host memory that the device copies by itself.
  Storage allocate_pinned(Index bytes) {
    if (bytes == 0) return {};
    const DeviceScope scope{device_};
    void* memory = nullptr;
    check(cudaMallocHost(&memory, bytes), text("pin ", bytes_text(bytes), " on the host").c_str());
    return owning(memory, bytes, cudaFreeHost);
  }

  /// Pins host memory while the result lives; or leaves it as it is, if the system won't allow it.
  Storage pin(const Storage& host) {
    if (!host.can_be_pinned()) return {};
    const DeviceScope scope{device_};
    if (cudaHostRegister(host.data(), host.bytes(), cudaHostRegisterDefault) == cudaSuccess) {
      return owning(host.data(), host.bytes(), cudaHostUnregister);
    }
    cudaGetLastError();
    return {};
  }

 private:
  void poll() const {
    for (const AnyCommunicator* comm : watched_) comm->poll();
  }

  Storage owning(void* memory, Index bytes, cudaError_t (*release)(void*)) {
    const auto synchronize_and_release = [this, release](void* owned) {
      synchronize();
      release(owned);
    };
    return {{memory, synchronize_and_release}, bytes};
  }

  [[noreturn]] void report_shortage(Index bytes) const {
    cudaGetLastError();
    std::size_t free = 0, total = 0;
    cudaMemGetInfo(&free, &total);
    fail("out of GPU memory: ", bytes_text(bytes), " more was wanted after ",
         bytes_text(allocated_), ", and ", bytes_text(free), " of ", bytes_text(total),
         " is free; set a lower `device_memory`");
  }

  int device_;
  std::vector<Stream> streams_;
  Event mark_;
  std::vector<const AnyCommunicator*> watched_;
  std::exception_ptr deferred_;
  Index allocated_ = 0;
};

/// One of a queue's streams, with what a launch on it needs to know.
struct DeviceStream {
  DeviceStream(const StreamQueue& queue, int lane)
      : device(queue.device()),
        stream(queue.stream(lane)),
        processors(attribute(cudaDevAttrMultiProcessorCount)),
        shared_bytes(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)) {}

  int device;
  cudaStream_t stream;
  Index processors;    ///< the device's multiprocessors
  Index shared_bytes;  ///< the most shared memory that a block can have

  void clear(void* memory, Index bytes) const {
    const DeviceScope scope{device};
    zero_bytes(stream, memory, bytes);
  }

 private:
  Index attribute(cudaDeviceAttr which) const {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, device), "describe itself");
    return value;
  }
};

}  // namespace dnmf::detail::gpu
