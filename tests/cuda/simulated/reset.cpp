// The simulated device's side of the tests that also run on hardware.
#include "cuda/fit.hpp"
#include "device.hpp"

void test::fresh_device(unsigned seed) {
  // Processes get different orders. Few multiprocessors make blocks loop, and many make them split.
  simulated::reset({.seed = seed + 1000 * world().rank(),
                    .memory = 16 << 20,
                    .processors = seed % 3 == 0 ? 1 : 3,
                    .cusparse_version = seed % 5 < 3 ? 12603 : 12703,
                    .greedy_cusparse = seed % 5 == 4});
}

test::Index test::large_entries() { return 10'000; }
