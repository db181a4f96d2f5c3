// The module that gives the run-time layer its GPUs.
#include <dnmf/core/option_name.hpp>
#include <dnmf/cuda/backend.cuh>
#include <dnmf/cuda/wrap.hpp>
#include <dnmf/runtime/data/gpu_arrays.hpp>
#include <dnmf/runtime/settings/cuda_module.hpp>
#ifdef DNMF_WITH_NCCL
#include <dnmf/comm/nccl.hpp>
#endif

namespace {

using dnmf::AnyCommunicator;

/// Collective. The job's processes, through NCCL; or why that can't be.
std::variant<AnyCommunicator, std::string> connect([[maybe_unused]] const AnyCommunicator& comm,
                                                   [[maybe_unused]] int device) {
#ifdef DNMF_WITH_NCCL
  if (const auto* given = comm.target<dnmf::NcclCommunicator>(); given && given->uses_nccl())
    return comm;
  const auto* const mpi = comm.target<dnmf::MpiCommunicator>();
  if (mpi == nullptr) return "NCCL needs an MpiCommunicator";
  try {
    const dnmf::NcclCommunicator nccl{mpi->handle(), {.device = device}};
    if (nccl.uses_nccl()) return AnyCommunicator{nccl};
    return nccl.why_mpi();
  } catch (const dnmf::Error& error) {
    return error.what();
  }
#else
  return "this dnmf was built without NCCL";
#endif
}

}  // namespace

void dnmf_open_cuda(const AnyCommunicator& comm, const dnmf::detail::GpuRequest& options,
                    std::optional<dnmf::detail::AnyBackend>& backend) {
  dnmf::CudaOptions settings{
      .tf32 = options.tf32, .bf16 = options.bf16, .threads = options.threads};
  if (options.queue > 0) settings.queue_size = options.queue;
  const dnmf::Cuda gpu{settings};
  const int number = gpu.resources(comm, 0).device;
  cudaDeviceProp card{};
  cudaGetDeviceProperties(&card, number);

  std::string detail = card.name;
  AnyCommunicator group = comm;
  if (comm.size() > 1 && options.collectives == "mpi") {
    detail += ", MPI";
  } else if (comm.size() > 1) {
    const auto connected = connect(comm, number);
    const auto* why_not = std::get_if<std::string>(&connected);
    if (why_not && options.collectives == "nccl") {
      dnmf::detail::refuse(dnmf::detail::option("collectives", "nccl"),
                           " can't be used: ", *why_not);
    }
    if (!why_not) group = std::get<AnyCommunicator>(connected);
    detail += why_not ? ", MPI since " + *why_not : ", NCCL";
  }
  backend.emplace(gpu, "cuda", detail, group);
}

void dnmf_wrap_cuda(const AnyCommunicator& comm, const dnmf::detail::GpuArray& mine,
                    std::optional<dnmf::LabelledMatrix>& matrix) {
  if (mine.index() == 0) {
    matrix.emplace(dnmf::wrap(comm, std::get<0>(mine)));
  } else {
    matrix.emplace(dnmf::wrap(comm, std::get<1>(mine)));
  }
}
