// How much memory a process may take when it is not told.
#pragma once

#include <dnmf/core/address_space.hpp>
#include <dnmf/cpu/cores.hpp>

namespace dnmf::detail {

inline constexpr Index no_limit = std::numeric_limits<Index>::max();

/// What a control group has left below its limit. The cache of files counts as free, since the
/// system gives it up; that of a tmpfs doesn't.
inline Index free_in_group(const std::filesystem::path& folder) {
  const auto number = [&](const char* name) { return number_in(folder / name).value_or(no_limit); };
  const Index limit =
      std::min({number("memory.max"), number("memory.high"), number("memory.limit_in_bytes")});
  if (limit == no_limit) return no_limit;
  // Version 1 has other names.
  const auto current = number_in(folder / "memory.current");
  const std::string prefix = current ? "" : "total_";
  Index used = current ? *current : number_in(folder / "memory.usage_in_bytes").value_or(0);
  for (const char* cache : {"active_file", "inactive_file"}) {
    used -= number_in(folder / "memory.stat", prefix + cache).value_or(0);
  }
  return limit - std::clamp<Index>(used, 0, limit);
}

/// The bytes that the machine and this process's control groups have left. Tests give another
/// `root` for /proc and /sys.
inline Index free_memory(const std::filesystem::path& root = "/") {
  const auto available = number_in(root / "proc/meminfo", "MemAvailable:");
  Index least = available ? 1_KiB * *available : no_limit;
  for (const auto& folder : cgroup_folders("memory", root)) {
    least = std::min(least, free_in_group(folder));
  }
  return least;
}

/// The bytes that `ulimit -v` and `ulimit -d` leave for data. Up to half of what is not yet mapped
/// is kept for BLAS's buffer and for each thread's stack and heap.
inline Index free_address_space(int threads) {
  Index least = no_limit;
  for (const auto& [resource, key] : {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}}) {
    rlimit limit{};
    if (::getrlimit(resource, &limit) != 0 || limit.rlim_cur >= rlim_t{no_limit}) continue;
    const Index mapped = 1_KiB * number_in("/proc/self/status", key).value_or(0);
    const Index room = std::max<Index>(static_cast<Index>(limit.rlim_cur) - mapped, 0);
    const Index kept = blas_buffer_bytes + (threads - 1) * 72_MiB;
    least = std::min(least, room - std::min(kept, room / 2));
  }
  return least;
}

/// Collective. The cap of each process, which is the same on all: its share of four fifths of what
/// is free. The rest is left for the programs themselves and for the system.
inline Index default_memory_cap(const AnyCommunicator& comm) {
  const Index share = free_memory() / sharers_on_host(comm, "");
  const Index mine = std::min(share, free_address_space(omp_get_max_threads())) / 5 * 4;
  return -max_of(comm, -std::max(mine, 1_MiB));
}

}  // namespace dnmf::detail
