// Matches the components of each draw with those of the whole matrix, and gathers their spread.
#pragma once

#include <dnmf/assess/sample_intervals.hpp>
#include <dnmf/core/small_inverse.hpp>

namespace dnmf::detail {

/// How the components of the model have their scale.
struct ComponentScales {
  Index own = 0;           ///< so many of the first have one of their own, which a draw keeps
  bool by_length = false;  ///< whether the others are compared at equal lengths, or at equal sums
};

/// Sums over all lines of two factors x and y that are laid out alike.
template <Scalar T>
class CrossSums {
 public:
  /// Collective. Every process gets the same bits.
  CrossSums(const Tall<T>& x, const Tall<T>& y)
      : k_(x.width), lines_(x.matrix.shape().along(x.axis)), sums_(k_ * (k_ + 2)) {
    const auto add = [&](Index line) {
      for (Index c = 0; c < k_; ++c) {
        const double value = x(line, c);
        for (Index d = 0; d < k_; ++d) sums_[c * k_ + d] += value * y(line, d);
        sums_[k_ * k_ + c] += value;
        sums_[k_ * k_ + k_ + c] += y(line, c);
      }
    };
    if (x.counts()) for_each_evicting<4_KiB>(x.lines, add, x, y);
    sum_in_place(x.matrix.comm(), sums_);
    x.matrix.comm().broadcast(std::as_writable_bytes(std::span{sums_}), 0);
  }

  double operator()(Index c, Index d) const { return sums_[c * k_ + d]; }
  /// Of x's component.
  double sum(Index c) const { return sums_[k_ * k_ + c]; }
  /// The sum of the products of the two components' distances from their means.
  double centred(Index c, Index d) const {
    return (*this)(c, d) - sum(c) * sums_[k_ * k_ + k_ + d] / lines_;
  }

 private:
  Index k_;
  Index lines_;
  std::vector<double> sums_;
};

/// Every member is collective.
template <Scalar T>
class ComponentSpread {
 public:
  /// `refit` is what the draws vary about: the minimum nearest to `model` on the whole matrix.
  /// `shrinking` multiplies their distances from it.
  ComponentSpread(const Tall<T>& model, const Tall<T>& refit, ComponentScales scales, Index draws,
                  double shrinking, const Observations<T>& data)
      : model_(model),
        refit_(refit),
        scales_(scales),
        draws_(draws),
        shrinking_(shrinking),
        of_model_(model, model),
        of_refit_(refit, refit),
        tails_(draws),
        kept_(data.a.comm(), data.a.layout(), model.axis, k_ * tails_.size(), data.budget) {
    for (Index c = 0; c < k_; ++c) refit_scales_.push_back(scale_of(c, of_refit_, c));
  }

  /// For each component, the share of the draws in which it came back.
  std::vector<double> mapped() const {
    std::vector<double> shares(k_);
    for (Index c = 0; c < k_; ++c) shares[c] = 1.0 * returns_[c] / draws_;
    return shares;
  }

  /// As `normal_ends` takes it. A draw's components are nearly a mixture of the model's, and its
  /// amounts are those of the model under the inverse of that mixture.
  std::span<const double> mixing() const { return mixing_; }

  void add(const Tall<T>& draw) {
    const CrossSums<T> cross{refit_, draw}, own{draw, draw};
    const std::vector<Index> partners = match(cross, own);
    std::vector<double> scales(k_);
    for (Index c = 0; c < k_; ++c) scales[c] = scale_of(c, own, partners[c]);
    const auto add_line = [&](Index line) {
      for (Index c = 0; c < k_; ++c) {
        const double value = std::lerp(refit_scales_[c] * refit_(line, c),
                                       scales[c] * draw(line, partners[c]), shrinking_);
        tails_.add(&kept_.at(line, c * tails_.size()), added_, value);
      }
    };
    for_each_evicting<1_KiB>(draw.lines, add_line, draw, refit_, kept_);
    add_mixing(cross, own, partners, scales);
    ++added_;
  }

  /// Each interval includes the model's own entry.
  Ends<T> ends(const Observations<T>& data) const {
    const Ends<T> ends = room_for_ends(model_, data);
    const auto find = [&](Index line) {
      for (Index c = 0; c < k_; ++c) {
        const auto [low, high] = tails_.ends(&kept_(line, c * tails_.size()));
        ends[0].at(line, c) = std::clamp<T>(low, 0, model_(line, c));
        ends[1].at(line, c) = std::max<T>(high, model_(line, c));
      }
    };
    for_each_evicting<1_KiB>(model_.lines, find, model_, kept_, ends[0], ends[1]);
    return ends;
  }

 private:
  /// A component has come back if its partner correlates with it this well, and with no other
  /// better.
  static constexpr double least_correlation = 0.8;

  /// What brings component d of a factor to the scale of the model's component c.
  double scale_of(Index c, const CrossSums<T>& own, Index d) const {
    if (c < scales_.own) return 1;
    if (own.sum(d) == 0) return 0;
    return scales_.by_length ? std::sqrt(of_model_(c, c) / own(d, d))
                             : of_model_.sum(c) / own.sum(d);
  }

  /// It is the cosine for a component that is nearly constant.
  double correlation(const CrossSums<T>& cross, const CrossSums<T>& own, Index c, Index d) const {
    if (cross(c, d) == 0) return -1;
    const double x = of_refit_.centred(c, c), y = own.centred(d, d);
    return x > 0.01 * of_refit_(c, c) && y > 0
               ? cross.centred(c, d) / std::sqrt(x * y)
               : cross(c, d) / std::sqrt(of_refit_(c, c) * own(d, d));
  }

  /// The draw's component for each of the model's. The best pairs are made first.
  std::vector<Index> match(const CrossSums<T>& cross, const CrossSums<T>& own) {
    std::vector<std::tuple<double, Index, Index>> pairs;
    for (Index c = 0; c < k_; ++c) {
      for (Index d = 0; d < k_; ++d) pairs.emplace_back(-correlation(cross, own, c, d), c, d);
    }
    std::ranges::sort(pairs);
    std::vector<Index> partners(k_, -1);
    std::vector<bool> is_taken(k_), was_offered(k_);
    for (const auto& [unlikeness, c, d] : pairs) {
      if (partners[c] < 0 && !is_taken[d]) {
        partners[c] = d;
        is_taken[d] = true;
        if (!was_offered[d] && -unlikeness >= least_correlation) ++returns_[c];
      }
      was_offered[d] = true;
    }
    return partners;
  }

  /// With X the refit and Y the draw, both as rows of components, amounts z become z·X·Yᵀ(Y·Yᵀ)⁻¹.
  void add_mixing(const CrossSums<T>& cross, const CrossSums<T>& own,
                  std::span<const Index> partners, std::span<const double> scales) {
    const auto length = [&](Index d) { return own(d, d) > 0 ? std::sqrt(own(d, d)) : 1; };
    const SmallInverse inverse{
        k_, [&](Index d, Index l) { return own(d, l) / length(d) / length(l); }, 1e-9};
    std::vector<double> change(k_);
    for (Index c = 0; c < k_; ++c) {
      const Index d = partners[c];
      for (Index from = 0; from < k_; ++from) {
        double share = 0;
        for (Index l = 0; l < k_; ++l) share += cross(from, l) / length(l) * inverse(l, d);
        share = scales[c] > 0 ? share / length(d) * refit_scales_[from] / scales[c] : 0;
        change[from] = shrinking_ * (share - (from == c ? 1 : 0));
      }
      for (Index n = 0; n < k_ * k_; ++n) {
        mixing_[c * k_ * k_ + n] += change[n / k_] * change[n % k_] / draws_;
      }
    }
  }

  Tall<T> model_;
  Tall<T> refit_;
  Index k_ = model_.width;
  ComponentScales scales_;
  Index draws_;
  double shrinking_;
  CrossSums<T> of_model_;
  CrossSums<T> of_refit_;
  Tails tails_;
  Tall<T> kept_;  ///< the tails of each entry
  std::vector<double> refit_scales_;
  std::vector<Index> returns_ = std::vector<Index>(k_);
  std::vector<double> mixing_ = std::vector<double>(k_ * k_ * k_);
  Index added_ = 0;
};

}  // namespace dnmf::detail
