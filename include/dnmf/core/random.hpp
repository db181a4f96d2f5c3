// Random numbers that depend on what they are for and where, never on who draws them or when.
#pragma once

#include <dnmf/core/index.hpp>

#include <Random123/philox.h>

#include <cmath>

namespace dnmf::detail {

/// Keeps the streams of one seed apart. The numbers are part of what a seed means: never reuse one.
enum class Purpose : std::uint32_t {
  start_w = 1,
  start_h = 2,
  noise = 3,
  row_groups = 4,
  col_groups = 5,
  sketch = 6,
  centres = 7,
  planted_w = 8,
  planted_h = 9,
  planted_noise = 10,
  planted_places = 11,
  sample = 12,
  seeds = 13,
  reservoir = 20,
};

/// Scrambles 64 bits (the finaliser of SplitMix64).
[[gnu::always_inline]] DNMF_HOST_DEVICE constexpr std::uint64_t scramble(std::uint64_t n) {
  n = (n ^ (n >> 30U)) * 0xbf58476d1ce4e5b9U;
  n = (n ^ (n >> 27U)) * 0x94d049bb133111ebU;
  return n ^ (n >> 31U);
}

/// Philox4x32-10, keyed by seed, purpose and run, and counted by a global position (i, j).
class Random {
 public:
  Random() = default;
  Random(std::uint64_t seed, Purpose purpose, Index run = 0) : key_{{low(seed), high(seed)}} {
    const auto mixed = bits(run, static_cast<Index>(purpose));
    key_ = {{mixed.v[0], mixed.v[1]}};
  }

  /// 128 random bits, as v[0], ..., v[3].
  DNMF_HOST_DEVICE philox4x32_ctr_t bits(Index i, Index j) const {
    return philox4x32_R(10, {{low(i), high(i), low(j), high(j)}}, key_);
  }
  /// Uniform in (0, 1).
  DNMF_HOST_DEVICE double uniform(Index i, Index j = 0) const { return unit(bits(i, j).v[0]); }
  /// The same from one scramble, which is several times quicker, for noise on every entry of A.
  [[gnu::always_inline]] DNMF_HOST_DEVICE double quick_uniform(Index i, Index j) const {
    const std::uint64_t key = std::uint64_t{key_.v[0]} << 32U | key_.v[1];
    return unit(high(scramble(key + i * 0x9e3779b97f4a7c15U + j * 0xd1342543de82ef95U)));
  }
  /// Uniform in 0, ..., bound − 1.
  DNMF_HOST_DEVICE Index below(Index bound, Index i, Index j = 0) const {
    const auto drawn = bits(i, j);
    return static_cast<Index>((std::uint64_t{drawn.v[0]} << 32U | drawn.v[1]) % bound);
  }
  /// Standard normal, by Box and Muller's transform.
  DNMF_HOST_DEVICE double normal(Index i, Index j = 0) const {
    const auto drawn = bits(i, j);
    return std::sqrt(-2 * std::log(unit(drawn.v[0]))) * std::cos(two_pi * unit(drawn.v[1]));
  }
  /// Poisson, by inversion; above a mean of 100, a normal with the right skew (Cornish-Fisher).
  DNMF_HOST_DEVICE double poisson(double mean, Index i, Index j = 0) const {
    if (mean > 100) {
      const double z = normal(i, j);
      return std::floor(mean + z * std::sqrt(mean) + (z * z - 1) / 6 + 0.5);
    }
    double count = 0;
    double mass = std::exp(-mean);
    double left = uniform(i, j);
    while (left > mass && mass > 0) {
      left -= mass;
      mass *= mean / ++count;
    }
    return count;
  }

  bool operator==(const Random& with) const {
    return key_.v[0] == with.key_.v[0] && key_.v[1] == with.key_.v[1];
  }

  DNMF_HOST_DEVICE static double unit(std::uint32_t word) { return (word + 0.5) * 0x1p-32; }

 private:
  static constexpr double two_pi = 6.283185307179586;
  DNMF_HOST_DEVICE static std::uint32_t low(std::uint64_t n) { return n & 0xffffffffU; }
  DNMF_HOST_DEVICE static std::uint32_t high(std::uint64_t n) { return n >> 32U; }

  philox4x32_key_t key_{};
};

}  // namespace dnmf::detail
