// What an online fit is asked for.
#pragma once

#include <dnmf/solve/options.hpp>

namespace dnmf {

/// Every process must give the same options.
struct OnlineOptions {
  Index rank = 0;
  /// What each piece adds to A. With columns, such as snapshots, the modes are W and each process
  /// has its own rows. With rows, the modes are H and each process has all of it.
  Axis adds = Axis::cols;
  double beta = 2;  ///< of the loss: 2 for Frobenius, 1 for Kullback-Leibler
  /// Each new line multiplies the weight of all before it by this.
  double forget = 1;
  std::uint64_t seed = 0;  ///< this and the next four are as in Options
  Penalty penalty_w{};
  Penalty penalty_h{};
  bool missing = false;
  bool observed_only = false;
  /// Whether the penalty on the modes is added for each line, and not once for all of them.
  bool penalises_each_line = false;
  GivenFactor start{};  ///< the first modes; without it, they come from the first pieces
};

namespace detail::tuning {

// These were set on planted rows and snapshots, in pieces of 1 to 5000 lines.

/// The reservoir has so many lines for each component. A fit of it alone then has an error about 3%
/// above that of all lines. Short or sparse lines cost little, so it has more of those.
inline constexpr double kept_for_a_component = 16;
inline constexpr double fewest_kept_entries = 65536;
inline constexpr double most_short_lines = 4096;
/// Each doubling of an era's length brings about this share of the reservoir, however late it is.
inline constexpr double share_of_new = 0.06;
/// A line leaves the reservoir when forgetting has cut its weight to this.
inline constexpr double forgotten = 0.1;
/// Where the sums begin again, the reservoir counts for this share of the past. More would keep its
/// noise for longer, and less would let modes drift that the latest lines don't use.
inline constexpr double share_of_past = 0.25;
/// New modes must lower the reservoir's loss by this share, beyond what fitting its noise gains.
inline constexpr double least_renewal = 0.02;
inline constexpr double most_optimism = 0.5;
inline constexpr double renewal_tolerance = 1e-4;
inline constexpr Index renewal_iterations = 100;
/// With fewer lines for each component, a fit explains their noise too, and all else surprises it.
inline constexpr Index lines_for_surprise = 4;
/// Sweeps on the modes after each piece, under least squares.
inline constexpr int online_sweeps = 3;
/// Under the other losses no entry of a mode falls below this share of the usual one, or an entry
/// that the first pieces lack could never come back.
inline constexpr double least_mode = 1e-6;
/// A piece's error is in excess where it is this share above the usual one, or where the part that
/// is explained is the second share below its usual size.
inline constexpr double surprising_rise = 0.5;
inline constexpr double surprising_fall = 0.3;
/// The excess must add up to the usual error of so many lines.
inline constexpr double surprising_lines = 8;
/// A share below this is rounding, or what a fit's tolerance leaves.
inline constexpr double least_unexplained = 1e-7;

}  // namespace detail::tuning
}  // namespace dnmf
