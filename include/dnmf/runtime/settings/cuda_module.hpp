// What the run-time layer asks of its GPU module. CUDA's libraries take ten times the command's own
// memory, so they are loaded with the module, and only when a GPU is wanted.
#pragma once

#include <dnmf/solve/any_backend.hpp>

namespace dnmf::detail {

struct GpuRequest {
  int threads = 0;
  int queue = 0;  ///< streams; 0 for the backend's default
  bool tf32 = false;
  bool bf16 = false;
  std::string collectives = "auto";  ///< "nccl" or "mpi"
};

}  // namespace dnmf::detail

/// Collective. Throws if no GPU can be used, saying why.
extern "C" void dnmf_open_cuda(const dnmf::AnyCommunicator& comm,
                               const dnmf::detail::GpuRequest& request,
                               std::optional<dnmf::detail::AnyBackend>& backend);
