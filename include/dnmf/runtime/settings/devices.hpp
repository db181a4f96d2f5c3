// Opens the backend that the settings ask for.
#pragma once

#include <dnmf/runtime/data/gpu_arrays.hpp>
#include <dnmf/runtime/settings/cuda_module.hpp>
#include <dnmf/runtime/settings/placement.hpp>
#include <dnmf/solve/auto_rule.hpp>

#include <dlfcn.h>

#include <cstdlib>

namespace dnmf::detail {

inline const char* module_asked_for() { return std::getenv("DNMF_CUDA_MODULE"); }

/// Asks the driver alone, which costs a machine with no GPU nothing.
inline bool may_have_gpu() {
  if (module_asked_for() != nullptr) return true;
  void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW);
  const auto start =
      driver ? reinterpret_cast<int (*)(unsigned)>(::dlsym(driver, "cuInit")) : nullptr;
  return start != nullptr && start(0) == 0;
}

/// Collective. A function of the GPU module, which stays loaded for good.
inline void* module_entry(const Context& context, const AnyCommunicator& comm, const char* name) {
  return together(comm, [&] {
    const std::filesystem::path path =
        module_asked_for() ? module_asked_for() : context.cuda_module;
    if (path.empty()) {
      refuse("no GPU can be used: this dnmf was built without CUDA;",
             " put nvcc on PATH and build it again");
    }
    void* const module = ::dlopen(path.c_str(), RTLD_NOW);
    void* const entry = module ? ::dlsym(module, name) : nullptr;
    if (entry == nullptr) refuse("no GPU can be used: can't load ", ::dlerror());
    return entry;
  });
}

DNMF_INLINE LabelledMatrix wrap_on_gpu(const Context& context, const AnyCommunicator& comm,
                                       const GpuArray& mine) {
  void* const entry = module_entry(context, comm, "dnmf_wrap_cuda");
  std::optional<LabelledMatrix> matrix;
  reinterpret_cast<decltype(&dnmf_wrap_cuda)>(entry)(comm, mine, matrix);
  return *matrix;
}

/// Collective.
inline AnyBackend cuda_backend(const Context& context, const Settings& settings) {
  const auto open = reinterpret_cast<decltype(&dnmf_open_cuda)>(
      module_entry(context, context.comm, "dnmf_open_cuda"));
  const GpuRequest request{.threads = static_cast<int>(settings.integer("threads")),
                           .queue = static_cast<int>(settings.integer("queue")),
                           .tf32 = settings.flag("tf32"),
                           .bf16 = settings.flag("bf16"),
                           .collectives = settings.text("collectives")};
  std::optional<AnyBackend> backend;
  open(context.comm, request, backend);
  return *backend;
}

/// Roughly how long so many threads of the CPU would take. A run that may converge is taken to do
/// so in 100 iterations, and a search to try half of the ranks up to its largest.
inline double rough_cpu_seconds(const Settings& settings, const Workload& work, int threads) {
  const double multiply_adds_a_second = threads * (work.sparse ? 4e9 : 2e10);
  Index iterations = settings.integer("iterations");
  if (!settings.has("tolerance") || settings.real("tolerance") > 0) {
    iterations = std::min<Index>(iterations, 100);
  }
  const double runs = settings.has("runs") ? settings.integer("runs") * (work.rank + 1.0) / 2 : 1;
  return work_of(work) * iterations * runs / multiply_adds_a_second;
}

DNMF_INLINE bool tries_gpu(const Context& context, const Settings& settings, const Workload& work) {
  if (settings.text("device") != "auto") return settings.text("device") == "cuda";
  constexpr double seconds_to_start_cuda = 1;
  const bool has_gpu_option = settings.flag("tf32") || settings.flag("bf16") ||
                              settings.integer("queue") > 0 || settings.has("device_memory") ||
                              settings.text("collectives") == "nccl";
  const auto asked = static_cast<int>(settings.integer("threads"));
  const int threads = asked > 0 ? asked : fair_threads(context.comm);
  const double seconds = max_of(context.comm, rough_cpu_seconds(settings, work, threads));
  // Even the question whether there is a GPU starts its driver, so it comes last.
  if (!has_gpu_option && seconds < seconds_to_start_cuda) return false;
  return max_of<Index>(context.comm, !may_have_gpu()) == 0;
}

DNMF_INLINE std::shared_ptr<const AnyBackend> cpu_backend(const AnyCommunicator& comm,
                                                          int threads) {
  const Isa isa = best_isa();
  const char* vectors = isa == Isa::avx512 ? "AVX-512" : isa == Isa::avx2 ? "AVX2" : "portable";
  return std::make_shared<AnyBackend>(Cpu{{threads}}, "cpu", vectors, comm);
}

DNMF_INLINE std::shared_ptr<const AnyBackend> open_backend(const Context& context,
                                                           const Settings& settings,
                                                           bool with_gpu) {
  AnyBackend cpu = *cpu_backend(context.comm, static_cast<int>(settings.integer("threads")));
  try {
    if (with_gpu) return std::make_shared<AnyBackend>(cuda_backend(context, settings));
  } catch (const Error& error) {
    if (settings.text("device") == "cuda" || settings.text("collectives") == "nccl") throw;
    cpu.description += std::string{"; "} + error.what();
  }
  return std::make_shared<AnyBackend>(std::move(cpu));
}

}  // namespace dnmf::detail
