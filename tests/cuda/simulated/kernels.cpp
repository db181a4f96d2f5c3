// The calls with which nvcc's host code registers and launches kernels.
#include "ptx/program.hpp"

#include <cstdio>
#include <cstring>
#include <optional>
#include <set>

namespace simulated {
namespace {

struct Registered {
  std::string_view module;
  std::string_view name;
  std::optional<ptx::Kernel> decoded;  ///< at its first launch
  std::size_t allowed_shared = 48 * 1024;
};

/// With SIMULATED_GPU_RUNS_ALL set, a program fails unless it has launched every kernel that it
/// has.
struct Registry {
  std::map<const void*, Registered> kernels;

  Registry() = default;
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;
  ~Registry() {
    if (std::getenv("SIMULATED_GPU_RUNS_ALL") == nullptr) return;
    std::set<std::string_view> all, missed;
    for (const auto& [address, kernel] : kernels) all.insert(kernel.name);
    missed = all;
    for (const auto& [address, kernel] : kernels) {
      if (kernel.decoded) missed.erase(kernel.name);
    }
    for (const auto name : missed) {
      std::fprintf(stderr, "never launched: %s\n", std::string{name}.c_str());
    }
    std::fprintf(stderr, "%zu of %zu kernels were run\n", all.size() - missed.size(), all.size());
    if (!missed.empty()) std::_Exit(1);
  }
};

/// Kernels are registered before this file's own variables are made.
std::map<const void*, Registered>& kernels() {
  static Registry registry;
  return registry.kernels;
}

/// The PTX in one of nvcc's containers, whose header ends with the size of the rest.
std::string_view ptx_in(const char* fat_binary) {
  std::uint64_t size = 0;
  std::memcpy(&size, fat_binary + 8, sizeof size);
  std::string_view text{fat_binary + 16, size};
  const std::size_t target = text.find("\n.address_size 64\n");
  if (target == std::string_view::npos) return {};
  return text.substr(target, text.find('\0', target) - target);
}

}  // namespace

void ptx::add_kernel(const void* address, std::string_view module, std::string_view name) {
  kernels()[address] = {module, name};
}

}  // namespace simulated

using namespace simulated;

// NOLINTBEGIN(bugprone-reserved-identifier): nvcc chose these names.
extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) { return static_cast<void**>(wrapper); }
void __cudaRegisterFatBinaryEnd(void** /*wrapper*/) {}
void __cudaUnregisterFatBinary(void** /*wrapper*/) {}
char __cudaInitModule(void** /*wrapper*/) { return 1; }

/// A wrapper's second word points to the container.
void __cudaRegisterFunction(void** wrapper, const char* address, char* /*device_function*/,
                            const char* name, int /*thread_limit*/, uint3*, uint3*, dim3*, dim3*,
                            int*) {
  static std::map<void**, std::string_view> modules;
  if (!modules.contains(wrapper)) modules[wrapper] = ptx_in(static_cast<const char*>(wrapper[1]));
  ptx::add_kernel(address, modules[wrapper], name);
}
void __cudaRegisterVar(void**, char*, char*, const char*, int, std::size_t, int, int) {}

// A kernel's stub names these, but only a launch with <<< >>> calls it.
cudaError_t __cudaPopCallConfiguration(dim3*, dim3*, std::size_t*, void*) { std::abort(); }
cudaError_t __cudaGetKernel(cudaKernel_t*, const void*) { std::abort(); }
cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, std::size_t, cudaStream_t) {
  std::abort();
}
}
// NOLINTEND(bugprone-reserved-identifier)

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* address,
                                void** arguments) {
  Registered& known = kernels().at(address);
  require(!known.module.empty(), "the program has no PTX, or nvcc has compressed it");
  if (!known.decoded) known.decoded = ptx::parse(known.module, known.name);
  ptx::Kernel& kernel = *known.decoded;
  const dim3 grid = config->gridDim, block = config->blockDim;
  require(grid.x > 0 && block.x > 0 && block.x <= kernel.most_threads &&
              block.x % ptx::warp_size == 0 && grid.y * grid.z * block.y * block.z == 1,
          "a launch needs a line of blocks, of whole warps and within the kernel's bounds");
  require(config->dynamicSmemBytes <= known.allowed_shared,
          "a kernel has more shared memory than it was allowed");
  if (device_of(config->stream) != current_device) return cudaErrorInvalidResourceHandle;
  ++state.counters.launches[std::string{known.name}];
  if (++state.launches == state.settings.fatal_launch) state.fatal = cudaErrorLaunchFailure;
  const auto* const first = static_cast<const char*>(arguments[0]);
  std::vector<char> argument(first, first + kernel.argument_bytes);
  return enqueue(config->stream, [&kernel, launch = *config, argument]() mutable {
    ptx::run(kernel, launch, argument);
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute which, int value) {
  if (which != cudaFuncAttributeMaxDynamicSharedMemorySize || value > most_shared_bytes) {
    return cudaErrorInvalidValue;
  }
  kernels().at(kernel).allowed_shared = value;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* /*kernel*/,
                                                                   int threads,
                                                                   std::size_t shared_bytes,
                                                                   unsigned /*flags*/) {
  *blocks = std::min<int>(512 / threads, most_shared_bytes / (shared_bytes + 1024));
  return state.fatal;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel,
                                                          int threads, std::size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads,
                                                                shared_bytes, 0);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/, const void* /*kernel*/) {
  return state.fatal;
}
