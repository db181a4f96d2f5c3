// Which samples each draw of a bootstrap takes.
#pragma once

#include <dnmf/core/random.hpp>
#include <dnmf/view/picks.hpp>

#include <iterator>
#include <vector>

namespace dnmf::detail {

/// Takes a share of the blocks of consecutive samples, without replacement (Politis and Romano,
/// 1994). A half varies about the whole as much as a draw with replacement does, and costs less. A
/// smaller share s varies more, by the factor √((1 − s)/s).
class Draws {
 public:
  /// `share` is at most a half. There must be two blocks or more.
  Draws(Index samples, Index block, double share, std::uint64_t seed)
      : samples_(samples), block_(block), blocks_(divide_up(samples, block)), seed_(seed) {
    taken_ = std::clamp<Index>(static_cast<Index>(share * blocks_),
                               std::min(fewest_blocks, blocks_ / 2), blocks_ / 2);
  }

  double share() const { return 1.0 * taken_ / blocks_; }
  /// What brings a draw's distance from the whole to that of the whole from the truth.
  double shrinking() const { return std::sqrt(share() / (1 - share())); }

  /// The samples that any of some draws takes.
  Picks samples_of(Range draws, const Budget& budget) const {
    std::vector<Index> blocks;
    for (Index draw = draws.begin; draw < draws.end; ++draw) add_to(blocks, blocks_of(draw));
    const Index size =
        std::ssize(blocks) * block_ - std::max<Index>((blocks.back() + 1) * block_ - samples_, 0);
    return {size, samples_, budget,
            [&](Index n) { return blocks[n / block_] * block_ + n % block_; }};
  }

 private:
  /// A draw of fewer long blocks would be too unlike the whole.
  static constexpr Index fewest_blocks = 50;

  /// Both lists rise, with no repeats.
  static void add_to(std::vector<Index>& list, const std::vector<Index>& more) {
    std::vector<Index> both;
    std::ranges::set_union(list, more, std::back_inserter(both));
    list = std::move(both);
  }

  std::vector<Index> blocks_of(Index draw) const {
    // The solver's own samples have the runs from 0 upward.
    const Random random{seed_, Purpose::sample, -1 - draw};
    std::vector<Index> blocks;
    for (Index tries = 0; std::ssize(blocks) < taken_;) {
      std::vector<Index> more(taken_ - std::ssize(blocks));
      for (Index& block : more) block = random.below(blocks_, tries++);
      std::ranges::sort(more);
      more.erase(std::unique(more.begin(), more.end()), more.end());
      add_to(blocks, more);
    }
    return blocks;
  }

  Index samples_;
  Index block_;
  Index blocks_;
  std::uint64_t seed_;
  Index taken_ = 0;
};

}  // namespace dnmf::detail
