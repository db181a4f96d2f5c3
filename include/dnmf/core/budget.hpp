// How a process's memory is shared out among the work that a plan doesn't count.
#pragma once

#include <dnmf/core/storage.hpp>
#include <dnmf/core/threads.hpp>

namespace dnmf::detail {

/// What scanning, preparing, matching labels or assessing a model may use.
struct Budget {
  Index memory = 0;                 ///< the cap on this process's data; 0 for none
  std::filesystem::path scratch{};  ///< the folder for what exceeds it
  int threads = default_threads();

  /// How much of a matrix is read at a time, to be looked at once.
  Index scan_bytes() const { return memory > 0 ? std::clamp(memory / 4, 4_KiB, 8_MiB) : 8_MiB; }
  /// How much of it is changed at a time, which takes several copies.
  Index piece_bytes() const { return memory > 0 ? std::clamp(memory / 16, 64_KiB, 4_MiB) : 4_MiB; }
  /// The longest list that stays in memory.
  Index list_bytes() const { return memory > 0 ? std::max(memory / 16, 6_MiB) : Index{1} << 62; }
  /// The room for running sums, which can't spill, and take another read if they don't fit.
  Index sums_bytes() const { return std::max(list_bytes(), memory / 4); }
  /// The folder for a list of so many bytes, or null if it stays in memory.
  const std::filesystem::path* spill_for(Index bytes) const {
    return bytes > list_bytes() ? &scratch : nullptr;
  }
};

}  // namespace dnmf::detail
