// The memory that a plan takes, as its backend states it.
#pragma once

#include <dnmf/cpu/footprint.hpp>
#include <dnmf/cuda/footprint.hpp>

namespace dnmf::detail {

/// The two footprints are plain arithmetic, so a plan can be made for a GPU where there is none.
inline Footprint footprint(const Extents& job) {
  return job.on_device() ? cuda_footprint(job) : cpu_footprint(job);
}

/// What each resident batch adds to the backend's memory.
inline double resident_batch_bytes(const Extents& job) {
  return job.on_device() ? device_batch_bytes(job) : job.matrices * job.slot_bytes;
}

}  // namespace dnmf::detail
