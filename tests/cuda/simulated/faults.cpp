// The simulated device must be able to fail: the mistakes that it exists to catch.
#include <catch2/catch.hpp>
#include <dnmf/cuda/stream_queue.hpp>

#include "ptx/program.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>

namespace {

using namespace dnmf::detail::gpu;

/// Each of 64 threads passes its number to the one opposite, with a step in between. It gives the
/// sum of what the first and the last thread got.
float ends_of_reversed(const std::string& between, unsigned seed = 0, bool has_wait = true) {
  static std::list<std::string> modules;
  const std::string& module = modules.emplace_back(R"(
.extern .shared .align 16 .b8 room[];
.visible .entry reverse(.param .b64 out) {
  ld.param.u64 %rd1, [out];
  shl.b32 %r1, %tid.x, 2;
  add.s32 %r2, %r1, room;
  cvt.rn.f32.u32 %f1, %tid.x;
  st.shared.f32 [%r2], %f1;
  )" + between + R"(
  sub.s32 %r3, room, %r1;
  ld.shared.f32 %f2, [%r3+252];
  cvt.u64.u32 %rd2, %r1;
  add.s64 %rd3, %rd1, %rd2;
  st.global.f32 [%rd3], %f2;
})");
  simulated::reset({seed});
  StreamQueue queue{0, 2};
  const auto device = queue.allocate(256), host = queue.allocate_pinned(256);
  simulated::ptx::add_kernel(&module, module, "reverse");
  const cudaLaunchConfig_t config{
      .gridDim = 1, .blockDim = 64, .dynamicSmemBytes = 256, .stream = queue.stream(1)};
  void* out = device.data();
  std::array<void*, 1> arguments{static_cast<void*>(&out)};
  const DeviceScope scope{0};
  cudaLaunchKernelExC(&config, &module, arguments.data());
  if (has_wait) queue.join();
  copy_bytes(queue.stream(0), host.data(), device.data(), 256, cudaMemcpyDeviceToHost);
  queue.finish(0);
  return host.as<float>()[0] + host.as<float>()[63];
}

/// Of twenty seeds.
int right_answers(const std::string& between, bool has_wait) {
  int right = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    right += ends_of_reversed(between, seed, has_wait) == 63;
  }
  return right;
}

bool ends_the_process(const std::string& between) {
  const pid_t child = ::fork();
  if (child == 0) {
    std::signal(SIGABRT, [](int) { std::_Exit(3); });
    ::close(STDERR_FILENO);
    ends_of_reversed(between);
    std::_Exit(0);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  return WIFEXITED(status) && WEXITSTATUS(status) == 3;
}

}  // namespace

TEST_CASE("A missing barrier or event wait gives wrong answers on the simulated device") {
  CHECK(right_answers("bar.sync 0;", true) == 20);
  CHECK(right_answers("", true) == 0);
  CHECK(right_answers("bar.sync 0;", false) < 20);
}

TEST_CASE("The simulated device refuses an unknown instruction, and checks every access") {
  CHECK_THROWS_WITH(ends_of_reversed("atom.global.add.u32 %r4, [%rd1], 1;"),
                    "PTX has an unknown instruction: atom.global.add.u32");
  CHECK_FALSE(ends_the_process("ld.global.f32 %f3, [%rd1+252];"));
  CHECK(ends_the_process("ld.global.f32 %f3, [%rd1+256];"));
  CHECK(ends_the_process("ld.global.v2.f32 {%f3, %f4}, [%rd1+4];"));
  CHECK(ends_the_process("ld.shared.f32 %f3, [%r2+4];"));
  CHECK(ends_the_process("ld.global.f32 %f3, [%r2];"));
}
