// What the parts of the simulated device share.
#pragma once

#include "device.hpp"

#include <cuda_runtime.h>

#include <atomic>
#include <functional>
#include <random>
#include <span>

namespace simulated {

struct State {
  Settings settings;
  Counters counters;
  std::mt19937 random{settings.seed};
  cudaError_t fatal = cudaSuccess;
  Index launches = 0;
};

inline State state;
inline thread_local int current_device = 0;
inline std::atomic<unsigned> contexts = 0;  ///< a bit for each device
// An abort changes these two, and any thread may abort.
inline std::atomic<Index> sums_queued = 0;    ///< NCCL's that have not ended
inline std::atomic<Index> library_bytes = 0;  ///< the device memory that NCCL holds

inline constexpr int most_shared_bytes = 227 * 1024;

/// Ends the process unless a rule of CUDA's was kept.
void require(bool kept, const char* rule);
/// The bytes must lie within one allocation on the device.
void require_on_device(const void* first, Index bytes);

/// The allocation on the device that holds an address, or nothing.
std::span<char> allocation_at(std::uintptr_t address);

/// While one lives, device memory can be read and written.
class DeviceSide {
 public:
  DeviceSide();
  ~DeviceSide();
  DeviceSide(const DeviceSide&) = delete;
  DeviceSide& operator=(const DeviceSide&) = delete;
};

int device_of(cudaStream_t stream);
/// Whether a call can put work on a stream without blocking.
bool has_room(cudaStream_t stream);
/// Puts work on a stream. It is called again, later, for as long as it returns false.
cudaError_t enqueue_attempt(cudaStream_t stream, std::function<bool()> attempt);
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);
/// Does a little of what the streams have been given, as a device does while the host is busy.
void make_progress();

}  // namespace simulated
