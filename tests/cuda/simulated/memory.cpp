// Device memory, pinned memory, and copies between them.
#include "inside.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <memory>

namespace simulated {
namespace {

constexpr Index arena_bytes = Index{16} << 30;
constexpr Index guard_bytes = 256;
constexpr unsigned char poison = 0xff;  // NaN in any width, and −1 as an index

/// Runs of bytes that don't overlap.
struct Allocations {
  struct One {
    Index bytes = 0;
    int device = 0;
  };
  std::map<const char*, One> all;
  Index bytes = 0;

  const One* holding(const void* pointer, Index size = 1) const {
    const auto* first = static_cast<const char*>(pointer);
    auto after = all.upper_bound(first);
    if (after == all.begin()) return nullptr;
    --after;
    return first + size <= after->first + after->second.bytes ? &after->second : nullptr;
  }
  void add(const void* first, Index size) {
    ++state.counters.allocations;
    all[static_cast<const char*>(first)] = {size, current_device};
    bytes += size;
  }
  Index remove(const void* first) {
    const auto node = all.extract(static_cast<const char*>(first));
    require(!node.empty(), "memory is released that was not allocated that way");
    bytes -= node.mapped().bytes;
    return node.mapped().bytes;
  }
};

Allocations on_device, pinned, registered;
char* const arena = static_cast<char*>(
    ::mmap(nullptr, arena_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
Index opened_bytes = 0;
int sides = 0;

Index with_guard(Index bytes) { return (bytes + 2 * guard_bytes - 1) / guard_bytes * guard_bytes; }

bool is_pinned(const void* first, Index bytes) {
  return pinned.holding(first, bytes) || registered.holding(first, bytes);
}

struct Copy {
  void* to;
  std::size_t to_pitch;
  const void* from;
  std::size_t from_pitch;
  std::size_t width;
  std::size_t height;
  cudaMemcpyKind kind;

  Index span(std::size_t pitch) const { return (height - 1) * pitch + width; }

  /// Whether it can overlap other work: any side of it on the host is pinned.
  bool check() const {
    require(width <= to_pitch && width <= from_pitch, "a copy's lines are longer than its pitch");
    if (kind == cudaMemcpyDeviceToDevice) {
      require_on_device(to, span(to_pitch));
      require_on_device(from, span(from_pitch));
      return true;
    }
    const bool up = kind == cudaMemcpyHostToDevice;
    require(up || kind == cudaMemcpyDeviceToHost, "a copy must name its direction");
    require_on_device(up ? to : from, span(up ? to_pitch : from_pitch));
    require(!on_device.holding(up ? from : to), "a copy's host side is device memory");
    (up ? state.counters.bytes_to_device : state.counters.bytes_to_host) += width * height;
    return is_pinned(up ? from : to, span(up ? from_pitch : to_pitch));
  }

  void operator()() const {
    const DeviceSide side;
    for (std::size_t line = 0; line < height; ++line) {
      std::memcpy(static_cast<char*>(to) + line * to_pitch,
                  static_cast<const char*>(from) + line * from_pitch, width);
    }
  }
};

}  // namespace

DeviceSide::DeviceSide() {
  if (sides++ == 0) ::mprotect(arena, opened_bytes, PROT_READ | PROT_WRITE);
}

DeviceSide::~DeviceSide() {
  if (--sides == 0) ::mprotect(arena, opened_bytes, PROT_NONE);
}

void require_on_device(const void* first, Index bytes) {
  require(on_device.holding(first, bytes), "an array is not within one device allocation");
}

std::span<char> allocation_at(std::uintptr_t address) {
  const std::uintptr_t offset = address - reinterpret_cast<std::uintptr_t>(arena);
  if (offset >= arena_bytes || !on_device.holding(arena + offset)) return {};
  const auto& [first, one] = *std::prev(on_device.all.upper_bound(arena + offset));
  return {const_cast<char*>(first), static_cast<std::size_t>(one.bytes)};
}

Index bytes_in_use() { return on_device.bytes + pinned.bytes + registered.bytes; }

}  // namespace simulated

using namespace simulated;

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = state.settings.memory;
  *free = state.settings.memory - on_device.bytes - library_bytes;
  return state.fatal;
}

cudaError_t cudaMalloc(void** memory, std::size_t size) {
  const auto bytes = static_cast<Index>(size);
  if (on_device.bytes + library_bytes + bytes > state.settings.memory - state.settings.unreported) {
    return cudaErrorMemoryAllocation;
  }
  char* first = arena;
  for (const auto& [taken, one] : on_device.all) {
    if (taken - first >= with_guard(bytes)) break;
    first = const_cast<char*>(taken) + with_guard(one.bytes);
  }
  opened_bytes = std::max<Index>(opened_bytes, first + with_guard(bytes) - arena);
  const DeviceSide side;
  std::memset(first, poison, with_guard(bytes));
  on_device.add(*memory = first, bytes);
  state.counters.peak_bytes = std::max(state.counters.peak_bytes, on_device.bytes);
  return cudaSuccess;
}

// It waits for nothing, which CUDA's manual allows.
cudaError_t cudaFree(void* memory) {
  on_device.remove(memory);
  return state.fatal;
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
  pinned.add(*memory = std::memset(std::malloc(bytes), poison, bytes), bytes);
  state.counters.peak_pinned_bytes = std::max(state.counters.peak_pinned_bytes, pinned.bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  pinned.remove(memory);
  std::free(memory);
  return state.fatal;
}

cudaError_t cudaHostRegister(void* memory, std::size_t bytes, unsigned /*flags*/) {
  if (is_pinned(memory, 1)) return cudaErrorHostMemoryAlreadyRegistered;
  registered.add(memory, bytes);
  state.counters.registered_bytes += bytes;
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* memory) {
  registered.remove(memory);
  return state.fatal;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  *attributes = {is_pinned(pointer, 1) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered};
  if (const auto* one = on_device.holding(pointer))
    *attributes = {cudaMemoryTypeDevice, one->device};
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes, cudaStream_t stream) {
  require_on_device(memory, bytes);
  if (device_of(stream) != current_device) return cudaErrorInvalidResourceHandle;
  return enqueue(stream, [=] { std::memset(memory, value, bytes); });
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                              std::size_t from_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  const Copy copy{to, to_pitch, from, from_pitch, width, height, kind};
  const bool overlaps = copy.check();
  const cudaError_t code = enqueue(stream, copy);
  if (overlaps) return code;
  ++state.counters.pageable_copies;
  return cudaStreamSynchronize(stream);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

// The default stream doesn't wait for non-blocking ones.
cudaError_t cudaMemcpy2D(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                         std::size_t width, std::size_t height, cudaMemcpyKind kind) {
  const Copy copy{to, to_pitch, from, from_pitch, width, height, kind};
  copy.check();
  if (kind == cudaMemcpyDeviceToHost) state.counters.bytes_fetched += width * height;
  copy();
  return state.fatal;
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpy2D(to, bytes, from, bytes, bytes, 1, kind);
}
