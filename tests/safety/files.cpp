// Drafts, and the limits that control groups set.
#include <catch2/catch.hpp>
#include <dnmf/comm/shared_file.hpp>
#include <dnmf/runtime/settings/limits.hpp>

#include "safety/files.hpp"

namespace {

using namespace dnmf;
using detail::SharedFile;
using test::names_in, test::put, test::world, test::Names;

TEST_CASE("No draft has the name of an earlier one, and each process writes its own bytes") {
  const test::Folder folder;
  std::set<std::string> used;
  for (int round = 0; round < 5; ++round) {
    SharedFile out{world(), folder / "a.bin"};
    REQUIRE(used.insert(out.draft_path()).second);
    const char letter = static_cast<char>('a' + world().rank());
    out.file().write(world().rank(), &letter, 1);
    out.publish();
    REQUIRE(test::content_of(folder / "a.bin") == std::string{"abcd"}.substr(0, world().size()));
    REQUIRE(names_in(folder) == Names{"a.bin"});
  }
}

TEST_CASE("Every process locks a part of a draft, so that NFS sends only the bytes written") {
  const test::Folder folder;
  const SharedFile out{world(), folder / "a.bin"};
  std::ifstream status{detail::text("/proc/self/fdinfo/", out.file().descriptor())};
  const std::string said{std::istreambuf_iterator<char>{status}, {}};
  REQUIRE_THAT(said, Catch::Contains("OFDLCK") && Catch::EndsWith(" 0 0\n"));
}

TEST_CASE("The drafts of killed runs are cleared up, and live ones and other files are not") {
  const test::Folder folder;
  SharedFile live{world(), folder / "a.bin"};
  for (const char* name : {".a.bin.0123456789abcdef.partial", ".a.bin.partial", ".a.bin.swp",
                           ".a.bin.0123456789abcdef.partial.npy.0123456789abcdef.partial",
                           ".a.bin.gz.0123456789abcdef.partial"}) {
    put(folder / name, "x");
  }
  SharedFile{world(), folder / "a.bin"}.publish();
  live.publish();
  REQUIRE(names_in(folder) == Names{".a.bin.gz.0123456789abcdef.partial", ".a.bin.swp", "a.bin"});
}

TEST_CASE("A file may have the longest name, and a failure names the file and not its draft") {
  const test::Folder folder;
  const std::string longest(255, 'w');
  SharedFile{world(), folder / longest}.publish();
  REQUIRE(names_in(folder) == Names{longest});
  REQUIRE_THROWS_WITH(SharedFile(world(), folder / "none/W.npy"), Catch::Contains("none/W.npy: "));
}

TEST_CASE("The tightest CPU quota of a group or its parents counts, in either version") {
  const test::Folder root;
  REQUIRE_FALSE(detail::cpu_quota(root.path()));
  put(root / "proc/self/cgroup", "0::/job/step\n");
  put(root / "sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  REQUIRE_FALSE(detail::cpu_quota(root.path()));
  put(root / "sys/fs/cgroup/cpu.max", "800000 100000\n");
  put(root / "sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  REQUIRE(detail::cpu_quota(root.path())->cores == 3);

  put(root / "proc/self/cgroup", "5:cpuset:/a\n4:cpu,cpuacct:/b\n");
  put(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  put(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  REQUIRE_FALSE(detail::cpu_quota(root.path()));
  put(root / "sys/fs/cgroup/cpu,cpuacct/b/cpu.cfs_quota_us", "50000\n");
  put(root / "sys/fs/cgroup/cpu,cpuacct/b/cpu.cfs_period_us", "100000\n");
  REQUIRE(detail::cpu_quota(root.path())->cores == 1);
}

TEST_CASE("Free memory is the least that the machine or a group has left, cached files apart") {
  const test::Folder root;
  put(root / "proc/meminfo", "MemTotal: 64 kB\nMemFree: 1 kB\nMemAvailable: 32 kB\n");
  put(root / "proc/self/cgroup", "0::/job/step\n");
  put(root / "sys/fs/cgroup/job/step/memory.max", "max\n");
  REQUIRE(detail::free_memory(root.path()) == 32_KiB);
  put(root / "sys/fs/cgroup/job/memory.max", "9000\n");
  put(root / "sys/fs/cgroup/job/memory.current", "7000\n");
  put(root / "sys/fs/cgroup/job/memory.stat", "shmem 2000\ninactive_file 300\nactive_file 200\n");
  REQUIRE(detail::free_memory(root.path()) == 2500);
  put(root / "sys/fs/cgroup/job/memory.high", "6000\n");
  REQUIRE(detail::free_memory(root.path()) == 0);

  put(root / "proc/self/cgroup", "4:memory:/slurm\n");
  put(root / "sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", "8000\n");
  put(root / "sys/fs/cgroup/memory/slurm/memory.usage_in_bytes", "5000\n");
  put(root / "sys/fs/cgroup/memory/slurm/memory.stat", "active_file 1\ntotal_active_file 1000\n");
  REQUIRE(detail::free_memory(root.path()) == 4000);
}

}  // namespace
