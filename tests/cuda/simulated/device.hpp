// A simulated GPU, linked in place of CUDA's libraries. It shows logic and ordering, never speed.
//
// Streams run late, in a seeded order that only events constrain. Memory starts as NaN and is
// unreadable while the host runs. Kernels are nvcc's PTX, which is interpreted. A call or an access
// that breaks a documented rule ends the process with a message.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace simulated {

using Index = std::int64_t;

struct Settings {
  unsigned seed = 0;
  Index memory = 64 << 20;
  Index unreported = 0;  ///< bytes that another program takes after the free memory has been told
  int devices = 8;       ///< on the host
  int processors = 3;
  Index queue_depth = 1024;  ///< a call that finds this much work on its stream blocks

  int cusparse_version = 12603;  ///< CUDA 13.0's; 12703 is the first without its known faults
  bool greedy_cusparse = false;  ///< whether its product wants more scratch than anyone has
  Index sorting_bytes = 16;      ///< the scratch that its transposition wants for each entry
  double tensor_bias = 0;        ///< the share of a long sum that tensor cores lose
  Index nccl_bytes = 0;          ///< what an NCCL communicator takes at its first sum
  int nccl_version = 22602;      ///< the first without its known faults

  // Faults, counted from 1; 0 for never.
  Index fatal_launch = 0;  ///< from this launch on, all work is lost and every call fails
  Index failing_sum = 0;   ///< this NCCL sum never ends, and is reported as an asynchronous error
  Index silent_sum = 0;    ///< this one never ends, and nothing is reported
  Index failing_connection = 0;  ///< the first sum of this NCCL communicator can't connect
  Index silent_connection = 0;   ///< that of this one tries for ever
};

struct Counters {
  Index bytes_to_device = 0;
  Index bytes_to_host = 0;
  Index bytes_fetched = 0;    ///< of those, by copies on no stream, which is how A is downloaded
  Index bytes_stored = 0;     ///< in device memory, by dnmf's own kernels
  Index pageable_copies = 0;  ///< asynchronous ones, which would not overlap anything
  Index allocations = 0;      ///< of device or pinned memory
  Index host_waits = 0;
  Index peak_bytes = 0;
  Index peak_pinned_bytes = 0;
  Index registered_bytes = 0;
  Index connections = 0;                  ///< NCCL communicators that have come to their first sum
  Index products = 0;                     ///< by cuBLAS and cuSPARSE
  std::map<std::string, Index> launches;  ///< by the kernel's mangled name
  std::vector<Index> sums;                ///< the length of each NCCL sum, in order

  Index launches_of(const std::string& part_of_name) const;
};

/// A fresh device, with its counters at zero. Memory stays allocated.
void reset(const Settings& settings);
const Counters& counters();
/// Whether any thread has made a device current since the reset, which opens a context on it.
bool has_context(int device);
/// Of device and pinned memory.
Index bytes_in_use();

}  // namespace simulated
