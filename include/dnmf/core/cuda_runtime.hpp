// The CUDA runtime's errors and handles, each with one owner. Link dnmf::cuda.
#pragma once

#include <dnmf/core/error.hpp>

#include <cuda_runtime.h>

#include <memory>

namespace dnmf::detail::gpu {

inline void check(cudaError_t code, const char* task) {
  if (code == cudaSuccess) return;
  cudaGetLastError();  // so that the application doesn't meet it again
  fail("the GPU failed to ", task, ": ", cudaGetErrorString(code));
}

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { Destroy(handle); }
};

template <class Handle, auto Destroy>
  requires std::is_pointer_v<Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;

/// Makes a device the calling thread's while it lives, and then gives the thread its own back.
class DeviceScope {
 public:
  explicit DeviceScope(int device) : device_(device) {
    check(cudaGetDevice(&before_), "name its device");
    if (before_ != device) check(cudaSetDevice(device), "start");
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (before_ != device_) cudaSetDevice(before_);
  }

 private:
  int device_;
  int before_ = 0;
};

/// A stream that the application's default stream doesn't hold up.
inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return Stream{stream};
}

inline Event make_event(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "create an event");
  return Event{event};
}

inline void record(const Event& event, cudaStream_t stream) {
  check(cudaEventRecord(event.get(), stream), "record an event");
}

/// Whether all that an event follows has been done.
inline bool has_happened(const Event& event) {
  const cudaError_t code = cudaEventQuery(event.get());
  if (code != cudaErrorNotReady) check(code, "finish its work");
  return code == cudaSuccess;
}

inline cudaPointerAttributes attributes_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer), "look an address up");
  return attributes;
}

/// Whether the GPU can copy these host bytes by itself, while the host goes on.
inline bool is_pinned(const void* first, Index bytes) {
  return attributes_of(first).type == cudaMemoryTypeHost &&
         attributes_of(static_cast<const char*>(first) + bytes - 1).type == cudaMemoryTypeHost;
}

inline void copy_bytes(cudaStream_t stream, void* to, const void* from, Index bytes,
                       cudaMemcpyKind kind) {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream), "copy memory");
}

inline void zero_bytes(cudaStream_t stream, void* memory, Index bytes) {
  if (bytes > 0) check(cudaMemsetAsync(memory, 0, bytes, stream), "clear memory");
}

inline Index free_device_bytes() {
  std::size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total), "tell its free memory");
  return static_cast<Index>(free);
}

}  // namespace dnmf::detail::gpu
