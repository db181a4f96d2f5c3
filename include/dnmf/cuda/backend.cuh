// The GPU backend. Include it in a file that nvcc compiles, and link dnmf::cuda.
#pragma once

#include <dnmf/comm/cuda_devices.hpp>
#include <dnmf/cuda/engine.cuh>
#include <dnmf/cuda/scanner.cuh>
#include <dnmf/solve/auto_rule.hpp>

#include <atomic>

namespace dnmf {

/// Computes on an NVIDIA GPU, one for each process. Batches that don't stay on it go through a
/// queue of streams. Opening a fit makes its GPU the calling thread's current device, unless a
/// lone process's matrix has chosen that GPU. The fit's steps leave the current device as it is.
class Cuda {
 public:
  template <Scalar T>
  struct Engine : detail::gpu::CudaEngine<T> {
    Engine(const Cuda& backend, detail::TileReader<T>& tiles, const Workload& work,
           detail::Timeline& timeline)
        : detail::gpu::CudaEngine<T>(backend.options_, tiles, work, timeline) {}
  };

  explicit Cuda(CudaOptions options = {}) : options_(options), host_({options.threads}) {
    if (options.queue_size < 1 || options.queue_size > 64) {
      detail::refuse("the queue size must be from 1 to 64, not ", options.queue_size);
    }
  }

  /// What it offers a job: this process's share of the GPU's free memory, less what CUDA's
  /// libraries may take for themselves. Collective. Throws if no GPU can be used, saying why.
  Resources resources(const AnyCommunicator& comm, double work) const {
    using namespace detail::gpu;
    const int device =
        use_device(comm, options_.device >= 0 ? options_.device : placement_->device.load());
    const int users =
        std::max(users_of_device(comm, device, host_name()), placement_->users.load());
    if (comm.size() > 1) placement_->device = device;
    placement_->users = users;
    const Index share = detail::together(comm, free_bytes) / users;
    const Index reserve = std::min(512_MiB + options_.queue_size * 64_MiB, share / 2);
    static const detail::DeviceScanners scanners{{open_scanner<float>, open_scanner<double>}};
    return {.threads = host_.resources(comm, work).threads,
            .lanes = options_.queue_size,
            .device_memory = std::max<Index>(share - reserve, 1),
            .device = device,
            .device_scalar = options_.bf16 ? 2 : 0,
            .rounding = options_.tf32 || options_.bf16 ? tensor_core_rounding : 0,
            .scanners = &scanners};
  }

 private:
  /// Tensor cores truncate as they accumulate, so a long sum falls short by about this share.
  static constexpr double tensor_core_rounding = 0x1p-12;

  /// What a group of processes settled holds for its parts too, such as those of a rank search.
  struct Placement {
    std::atomic<int> device = -1;
    std::atomic<int> users = 1;
  };

  static Index free_bytes() {
    using namespace detail::gpu;
    cudaFuncAttributes attributes{};
    if (cudaFuncGetAttributes(&attributes, address_of_kernel<CoordinateSweeps<float>>()) !=
        cudaSuccess) {
      detail::refuse("this GPU can't run the program (", cudaGetErrorString(cudaGetLastError()),
                     "): build it with CMAKE_CUDA_ARCHITECTURES=native");
    }
    return free_device_bytes();
  }

  CudaOptions options_;
  Cpu host_;
  std::shared_ptr<Placement> placement_ = std::make_shared<Placement>();
};

#ifdef DNMF_PRECOMPILED
extern template detail::OpenFit<Cuda, float> detail::open_fit<Cuda, float>;
extern template detail::OpenFit<Cuda, double> detail::open_fit<Cuda, double>;
extern template detail::OpenMethod<Cuda, float> detail::open_method<Cuda, float>;
extern template detail::OpenMethod<Cuda, double> detail::open_method<Cuda, double>;
#endif

}  // namespace dnmf
