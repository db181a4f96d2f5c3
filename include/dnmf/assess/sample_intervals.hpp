// Intervals for each sample's amounts, from that sample's own noise.
#pragma once

#include <dnmf/assess/attribute.hpp>

namespace dnmf::detail {

/// Intervals leave out this share of the draws on either side, or so many deviations of a normal.
inline constexpr double interval_tail = 0.025, interval_deviations = 1.96;

/// The most extreme few of some draws, from which the ends of their interval follow.
class Tails {
 public:
  explicit Tails(Index draws)
      : place_(std::max(interval_tail * (draws + 1.0) - 1, 0.0)),
        each_(std::min(static_cast<Index>(place_) + 2, draws)) {}

  /// How many numbers the tails of one quantity take.
  Index size() const { return 2 * each_; }

  /// Takes in the draw that `earlier` others came before.
  template <Scalar T>
  void add(T* tails, Index earlier, double value) const {
    for (const double sign : {1, -1}) {
      T* const least = tails + (sign > 0 ? 0 : each_);
      const auto entering = static_cast<T>(sign * value);
      Index at = std::min(earlier, each_);
      for (; at > 0 && entering < least[at - 1]; --at) {
        if (at < each_) least[at] = least[at - 1];
      }
      if (at < each_) least[at] = entering;
    }
  }

  template <Scalar T>
  std::pair<double, double> ends(const T* tails) const {
    const auto below = static_cast<Index>(place_);
    const auto end = [&](const T* least) {
      return std::lerp(1.0 * least[below], 1.0 * least[std::min(below + 1, each_ - 1)],
                       place_ - below);
    };
    return {end(tails), -end(tails + each_)};
  }

 private:
  double place_;  ///< of either end among the sorted draws, from 0
  Index each_;
};

/// The two ends for each entry of a factor.
template <Scalar T>
using Ends = std::array<Tall<T>, 2>;

template <Scalar T>
Ends<T> room_for_ends(const Tall<T>& factor, const Observations<T>& data) {
  const auto room = [&] {
    return Tall<T>{data.a.comm(), data.a.layout(), factor.axis, factor.width, data.budget};
  };
  return {room(), room()};
}

struct Redrawing {
  Index draws = 100;
  std::uint64_t seed = 0;
  bool chooses =
      false;  ///< whether the amounts are an attribution's, so that each draw chooses anew
  std::optional<double> least_gain{};
  double outlier_limit = HUGE_VAL;  ///< see BootstrapOptions
  bool are_shares = false;          ///< whether the amounts sum to 1
};

/// A sample's entries with their weighted residuals cut to a limit, in `room`. Least squares then
/// gives what a robust fit gave the entries themselves, and varies as that does (Huber, 1981).
template <Scalar T>
std::span<const SampleEntry> winsorised(std::span<const SampleEntry> entries,
                                        const Tall<T>& amounts, Index sample,
                                        const Tall<double>& components, double limit,
                                        std::vector<SampleEntry>& room) {
  if (std::isinf(limit)) return entries;
  room.assign(entries.begin(), entries.end());
  for (SampleEntry& entry : room) {
    double estimate = 0;
    for (Index c = 0; c < amounts.width; ++c)
      estimate += amounts(sample, c) * components(entry.position, c);
    const double reach = limit / std::sqrt(entry.weight);
    entry.value = std::clamp(entry.value, estimate - reach, estimate + reach);
  }
  return room;
}

/// Gives one sample after another fresh noise, and fits it again. The noise enters through the
/// normal equations, so a draw's cost doesn't depend on the sample's length.
class SampleRedraws {
 public:
  SampleRedraws(const Redrawing& how, std::span<const double> normals)
      : how_(how), normals_(normals), tails_(how.draws) {}

  /// Writes the low ends of the candidates and, a `width` later, their high ends.
  void find_ends(SampleFit& fit, Index sample, std::span<double> ends) {
    const Index k = std::ssize(fit.candidates), width = std::ssize(ends) / 2;
    fit.pose_with_own_noise();
    fit.search.root(root_);
    fit.search.solve();
    const double price = lenience * price_of_a_component(how_.least_gain, k);
    if (how_.chooses) fit.search.choose(price);
    kept_.resize(k * tails_.size());
    for (Index draw = 0; draw < how_.draws; ++draw) {
      const auto first = scramble(scramble(sample) + draw) % (normals_.size() - k);
      drawn_ = fit.search;
      drawn_.perturb(root_, &normals_[first], fit.widening());
      how_.chooses ? drawn_.choose(price) : drawn_.solve();
      for (Index c = 0; c < k; ++c) tails_.add(&kept_[c * tails_.size()], draw, drawn_[c]);
    }
    for (Index c = 0; c < k; ++c) {
      auto [low, high] = tails_.ends(&kept_[c * tails_.size()]);
      // With no choice, absent components take some noise from those that are there, in the fit and
      // again in its draws. So the truth may lie as far above the fit as the draws lie below it.
      if (!how_.chooses) high = std::max(high, 2 * fit.search[c] - low);
      ends[fit.candidates[c]] = fit.knows_noise() ? low : 0;
      ends[width + fit.candidates[c]] = fit.knows_noise() ? high : HUGE_VAL;
    }
  }

 private:
  /// A draw takes a component at this share of the usual price, so that one which the sample just
  /// failed to show gets an interval that reaches above zero.
  static constexpr double lenience = 0.5;

  Redrawing how_;
  std::span<const double> normals_;
  Tails tails_;
  SubsetSearch drawn_;
  std::vector<double> root_, kept_;
};

/// Collective. Intervals for amounts that were found with the catalogue held. Each includes the
/// amount itself.
template <Scalar T>
Ends<T> redrawn_ends(const Observations<T>& data, Catalogue<T>& catalogue, const Tall<T>& amounts,
                     const Redrawing& how, const ShareDone& tell) {
  const Index k = amounts.width;
  // Each draw takes a stretch of these, which is far quicker than making its own.
  std::vector<double> normals(16_KiB + k);
  const Random random{how.seed, Purpose::noise, -1};
  for (Index n = 0; n < std::ssize(normals); ++n) normals[n] = random.normal(n);
  std::vector<SampleRedraws> redraws(data.budget.threads, SampleRedraws{how, normals});
  std::vector<std::vector<SampleEntry>> tamed(data.budget.threads);
  const auto find = [&](int thread, Index sample, std::span<const SampleEntry> entries,
                        std::span<double> ends) {
    SampleFit& fit = catalogue.fit_for(thread, sample);
    entries = winsorised(entries, amounts, sample, catalogue.components, how.outlier_limit,
                         tamed[thread]);
    if (fit.take(entries)) redraws[thread].find_ends(fit, sample, ends);
    for (const Index c : fit.candidates) {
      if (entries.empty()) ends[k + c] = HUGE_VAL;
      if (how.are_shares) ends[k + c] = std::min(ends[k + c], 1.0);
      ends[c] = std::min<double>(ends[c], amounts(sample, c));
      ends[k + c] = std::max<double>(ends[k + c], amounts(sample, c));
    }
  };
  const Ends<T> ends = room_for_ends(amounts, data);
  Samples<T>{data, amounts.axis}.for_each(ends, find, tell, [&] {
    catalogue.evict();
    amounts.evict();
  });
  return ends;
}

/// Positions that stand for all the zeros of a long sample, each for so many. One that is large in
/// some component is sure to be among them. It is empty where there is little to save.
inline std::vector<SampleEntry> thinned_positions(const Tall<double>& components) {
  const Index k = components.width;
  const double wanted = 256.0 + 16.0 * k;
  std::vector<SampleEntry> kept;
  if (components.lines.size() <= 2 * wanted) return kept;
  std::vector<double> sums(k), squares(k);
  components.for_each([&](Index j) {
    for (Index c = 0; c < k; ++c) {
      sums[c] += components(j, c);
      squares[c] += components(j, c) * components(j, c);
    }
  });
  double due = 0.5;
  components.for_each([&](Index j) {
    double share = 1.0 / components.lines.size();
    for (Index c = 0; c < k; ++c) {
      const double x = components(j, c);
      if (x > 0) share += (x / sums[c] + x * x / squares[c]) / k;
    }
    const double chance = std::min(wanted * share / 3, 1.0);
    due += chance;
    if (due < 1) return;
    due -= 1;
    kept.push_back({.position = j, .count = 1 / chance});
  });
  return kept;
}

/// Collective. Intervals for amounts whose components were learnt with them. To the variance from a
/// sample's own noise it adds that from the components: for amount c of a sample z, that is
/// z·mixing[c]·zᵀ, with k x k numbers in `mixing` for each c.
template <Scalar T>
Ends<T> normal_ends(const Observations<T>& data, Catalogue<T>& learnt, const Tall<T>& amounts,
                    std::span<const double> mixing, double outlier_limit, const ShareDone& tell) {
  const Index k = amounts.width;
  std::vector<std::vector<double>> rooms(data.budget.threads, std::vector<double>(3 * k));
  std::vector<std::vector<SampleEntry>> tamed(data.budget.threads);
  const auto find = [&](int thread, Index sample, std::span<const SampleEntry> entries,
                        std::span<double> ends) {
    SampleFit& fit = learnt.fit_for(thread, sample);
    const Index alive = std::ssize(fit.candidates);
    const std::span<double> room{rooms[thread]}, z = room.first(k), own = room.subspan(k, alive),
                                                 variances = room.subspan(2 * k, alive);
    for (Index c = 0; c < k; ++c) ends[c] = ends[k + c] = z[c] = amounts(sample, c);
    for (Index n = 0; n < alive; ++n) own[n] = z[fit.candidates[n]];
    std::ranges::fill(variances, entries.empty() ? HUGE_VAL : 0);
    entries = winsorised(entries, amounts, sample, learnt.components, outlier_limit, tamed[thread]);
    if (fit.take(entries)) fit.variances_at(own, variances);
    for (Index n = 0; n < alive; ++n) {
      const Index c = fit.candidates[n];
      double variance = variances[n] * fit.widening() * fit.widening();
      for (Index d = 0; d < k; ++d) {
        if (z[d] > 0) variance += z[d] * SubsetSearch::dot(&mixing[(c * k + d) * k], z.data(), k);
      }
      const double reach = interval_deviations * std::sqrt(std::max(variance, 0.0));
      ends[c] = std::max(z[c] - reach, 0.0);
      ends[k + c] = z[c] + reach;
    }
  };
  const Ends<T> ends = room_for_ends(amounts, data);
  Samples<T> samples{data, amounts.axis};
  samples.thinned_zeros = thinned_positions(learnt.components);
  samples.for_each(ends, find, tell, [&] {
    learnt.evict();
    amounts.evict();
  });
  return ends;
}

}  // namespace dnmf::detail
