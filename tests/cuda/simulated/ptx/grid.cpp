// Runs a kernel. Blocks and warps go in a random order, and a warp runs as far as it can before the
// next one starts, so a missing barrier gives a wrong answer.
#include "program.hpp"

#include <algorithm>
#include <numeric>

namespace simulated::ptx {
namespace {

using Kind = Instruction::Kind;

/// Threads of a warp that are at the same instruction.
struct Path {
  int place = 0;
  Mask threads = 0;
};

void add_path(std::vector<Path>& paths, Path path) {
  if (path.threads == 0) return;
  const auto found = std::ranges::lower_bound(paths, path.place, std::greater{}, &Path::place);
  if (found == paths.end() || found->place != path.place) return void(paths.insert(found, path));
  found->threads |= path.threads;
}

class RunningWarp {
 public:
  RunningWarp(const Kernel& kernel, const Warp& warp) : code_(kernel.code), warp_(warp) {}

  void start(Word block) {
    warp_[block_index].fill(block);
    stopped_.assign({{0, ~0U}});
  }

  /// Until each thread has ended or is at a barrier. True if any is.
  bool run() {
    const auto is_in_warp = [&](Path path) { return code_[path.place].kind == Kind::whole_warp; };
    for (std::vector<Path> ready;; stopped_.front().place += 1) {
      ready = std::exchange(stopped_, {});
      // Under a quarter of the seeds, some threads run ahead of the rest, as a GPU's may.
      const Mask early = state.settings.seed % 4 == 3 ? state.random() : ~0U;
      for (const Mask part : {early, ~early}) {
        for (const Path path : ready) add_path(paths_, {path.place, path.threads & part});
        while (!paths_.empty()) follow_earliest();
      }
      if (std::ranges::none_of(stopped_, is_in_warp)) break;
      require(stopped_.front().threads == ~0U, "only part of a warp came to a shuffle");
      const Instruction& shuffle = code_[stopped_.front().place];
      if (shuffle.action != nullptr) shuffle.action(shuffle, warp_, ~0U);
    }
    for (Path& path : stopped_) ++path.place;
    return !stopped_.empty();
  }

 private:
  /// The threads that are furthest behind go first, so that those which have parted meet again.
  void follow_earliest() {
    auto [place, threads] = paths_.back();
    paths_.pop_back();
    const int next = paths_.empty() ? INT32_MAX : paths_.back().place;
    while (place < next) {
      const Instruction& now = code_[place];
      const Mask active = now.guard < 0 ? threads : threads & allowed(now);
      if (now.kind == Kind::plain) {
        if (active != 0) now.action(now, warp_, active);
      } else if (now.kind == Kind::branch && active == threads) {
        place = now.target - 1;
      } else if (active != 0) {
        if (now.kind == Kind::branch) add_path(paths_, {now.target, active});
        if (now.kind != Kind::branch && now.kind != Kind::exit) add_path(stopped_, {place, active});
        return add_path(paths_, {place + 1, threads & ~active});
      }
      ++place;
    }
    add_path(paths_, {place, threads});
  }

  Mask allowed(const Instruction& instruction) const {
    const Lanes& guard = warp_[instruction.guard];
    Word mask = 0;
    for (Word lane = 0; lane < warp_size; ++lane) mask |= (guard[lane] & 1U) << lane;
    return static_cast<Mask>(instruction.negated ? ~mask : mask);
  }

  const std::vector<Instruction>& code_;
  Warp warp_;
  std::vector<Path> paths_;    ///< that can go on, from the latest place to the earliest
  std::vector<Path> stopped_;  ///< at a barrier or a shuffle
};

void run_block(Word block, std::vector<RunningWarp>& warps) {
  std::vector<RunningWarp*> order;
  for (RunningWarp& warp : warps) order.emplace_back(&warp)->start(block);
  for (std::size_t waiting = 1; waiting > 0;) {
    std::ranges::shuffle(order, state.random);
    waiting = std::ranges::count_if(order, &RunningWarp::run);
    require(waiting == 0 || waiting == warps.size(), "only part of a block came to a barrier");
  }
}

}  // namespace

void run(Kernel& kernel, const cudaLaunchConfig_t& config, std::span<char> argument) {
  const Word threads = config.blockDim.x;
  static std::vector<Lanes> registers;
  registers.resize(std::max(registers.size(), threads / warp_size * kernel.registers));
  std::vector<char> shared(config.dynamicSmemBytes), local(threads * kernel.local_bytes);
  std::vector<RunningWarp> warps;
  for (Word first = 0; first < threads; first += warp_size) {
    Warp warp{&registers[first / warp_size * kernel.registers], kernel.constants.data()};
    const auto open = [&](Space space, std::span<char> bytes, Word stride = 0) {
      warp.regions[static_cast<int>(space)] = {window_of(space), bytes.size(), bytes.data(),
                                               stride};
    };
    open(Space::shared, shared);
    open(Space::argument, argument);
    open(Space::constant, kernel.constant_memory);
    open(Space::local, std::span{local}.subspan(first * kernel.local_bytes, kernel.local_bytes),
         kernel.local_bytes);
    std::iota(warp[thread_index].begin(), warp[thread_index].end(), first);
    warp[block_size].fill(threads);
    warp[grid_size].fill(config.gridDim.x);
    warps.emplace_back(kernel, warp);
  }
  std::vector<Word> blocks(config.gridDim.x);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::shuffle(blocks, state.random);
  for (const Word block : blocks) {
    std::ranges::fill(shared, -1);  // NaN in any width
    run_block(block, warps);
  }
}

}  // namespace simulated::ptx
