// Turns an iteration's tallies into its loss on the device, so that the host need not wait for it.
#pragma once

#include <dnmf/cuda/kernels/launch.cuh>

namespace dnmf::detail::gpu {

/// note ← max(0, base + before + the tallies' slots), and the slots ← 0. It takes one block.
struct NoteLoss {
  static constexpr int threads = 256;
  using Shared = BlockSum;

  double* tallies[2];  ///< Either may be null.
  Index slots;
  double base;
  const double* before;  ///< or null
  double* note;

  __device__ void operator()(Shared& shared) const {
    double sum = 0;
#pragma unroll
    for (double* const tally : tallies) {
      for (Index slot = threadIdx.x; tally != nullptr && slot < slots; slot += threads) {
        sum += tally[slot];
        tally[slot] = 0;
      }
    }
    if (threadIdx.x == 0) *note = base + (before != nullptr ? *before : 0);
    shared.add_to(note, sum);
    if (threadIdx.x == 0 && *note < 0) *note = 0;
  }
};

}  // namespace dnmf::detail::gpu
