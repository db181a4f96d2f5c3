// Linux's control groups, through which schedulers and containers limit a process.
#pragma once

#include <dnmf/core/index.hpp>

#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

namespace dnmf::detail {

/// A file of the kernel's, whose numbers don't follow the application's locale.
inline std::ifstream kernel_file(const std::filesystem::path& path) {
  std::ifstream file;
  file.imbue(std::locale::classic());
  file.open(path);
  return file;
}

/// The number that a file begins with, or that follows the word `key` in it. Nothing if there is
/// none, as where a limit reads "max".
inline std::optional<Index> number_in(const std::filesystem::path& path,
                                      const std::string& key = "") {
  std::ifstream file = kernel_file(path);
  for (std::string word; word != key && file >> word;) continue;
  Index number = 0;
  return file >> number ? std::optional{number} : std::nullopt;
}

/// The folders of this process's group for a controller, such as "memory", and of the groups above
/// it, whose limits bind too. Tests give another `root` for /proc and /sys.
inline std::vector<std::filesystem::path> cgroup_folders(const std::string& controller,
                                                         const std::filesystem::path& root) {
  std::vector<std::filesystem::path> folders;
  std::ifstream groups{root / "proc/self/cgroup"};
  // A line is "0::/path" under version 2, and "4:cpu,cpuacct:/path" under version 1.
  for (std::string line; std::getline(groups, line);) {
    const std::size_t names_start = line.find(':') + 1, path_start = line.find(":/");
    if (path_start == std::string::npos || path_start < names_start) continue;
    const std::string names = line.substr(names_start, path_start - names_start);
    const bool controls = ("," + names + ",").find("," + controller + ",") != std::string::npos;
    if (!names.empty() && !controls) continue;
    folders.push_back(root / "sys/fs/cgroup" / names);
    for (const auto& step : std::filesystem::path{line.substr(path_start + 2)}) {
      folders.push_back(folders.back() / step);
    }
  }
  return folders;
}

/// How much processor time the processes of a control group may use between them.
struct CpuQuota {
  int cores = 0;  ///< rounded up
  std::filesystem::path group;
};

/// The tightest quota on this process, if there is one.
inline std::optional<CpuQuota> cpu_quota(const std::filesystem::path& root = "/") {
  std::optional<CpuQuota> tightest;
  for (const auto& folder : cgroup_folders("cpu", root)) {
    Index time = 0, period = 0;
    if (!(kernel_file(folder / "cpu.max") >> time >> period)) {
      time = number_in(folder / "cpu.cfs_quota_us").value_or(0);
      period = number_in(folder / "cpu.cfs_period_us").value_or(0);
    }
    if (time <= 0 || period <= 0) continue;
    const auto cores = static_cast<int>(std::min<Index>(divide_up(time, period), 1 << 20));
    if (!tightest || cores < tightest->cores) tightest = CpuQuota{cores, folder};
  }
  return tightest;
}

}  // namespace dnmf::detail
