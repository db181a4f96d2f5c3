// One row or column of a matrix, fitted to known components, with a model of its own noise.
#pragma once

#include <dnmf/assess/subset_search.hpp>

#include <array>

namespace dnmf::detail {

/// A known entry of a sample.
struct SampleEntry {
  Index position = 0;
  double value = 0;
  double weight = 1;  ///< of its loss
  double count = 1;   ///< how many entries it stands for, where zeros are thinned out
};

/// The beta divergence of the estimate e from the entry a.
inline double divergence(double a, double e, double beta) {
  if (beta == 2) return (a - e) * (a - e) / 2;
  if (a == 0) return beta == 1 ? e : std::pow(e, beta) / beta;
  if (e == 0 && beta <= 1) return HUGE_VAL;
  if (beta == 1) return a * std::log(a / e) - a + e;
  if (beta == 0) return a / e - std::log(a / e) - 1;
  return (std::pow(a, beta) + std::pow(e, beta - 1) * ((beta - 1) * e - beta * a)) /
         (beta * (beta - 1));
}

/// Room for one thread's work on one sample after another. Its unknowns are the candidates.
///
/// A loss stands for a kind of noise, such as Poisson's for KL, but real samples vary more than
/// that, and most where they are large. So an entry's variance is taken to be φ·v + ψ·e + α·e²,
/// where v is the loss's own and e the estimate, and φ, ψ and α are fitted to the sample's
/// residuals.
class SampleFit {
 public:
  /// `components` has a row for each position in a sample.
  SampleFit(DenseView<const double> components, double beta) : all_(components), beta_(beta) {}

  std::vector<Index> candidates;  ///< the components that the next sample may have
  SubsetSearch search;

  /// Begins on a sample, whose entries must outlive the work. It is false if they are all zero.
  bool take(std::span<const SampleEntry> entries) {
    entries_ = entries;
    const Index n = std::ssize(entries), k = std::ssize(candidates);
    rows_.resize(n * k);
    for (auto* list : {&values_, &estimates_, &variances_, &weights_, &targets_}) list->resize(n);
    double sum = count_ = 0;
    for (Index j = 0; j < n; ++j) {
      const double* const row = all_.row(entries[j].position);
      for (Index c = 0; c < k; ++c) rows_[j * k + c] = row[candidates[c]];
      values_[j] = entries[j].value;
      sum += entries[j].count * entries[j].value;
      count_ += entries[j].count;
    }
    mean_ = sum > 0 ? sum / count_ : 0;
    return sum > 0 && k > 0;
  }

  /// Fits all candidates, learns the noise, and leaves `search` posed with weights of 1 over each
  /// entry's variance.
  void pose_with_own_noise() {
    for (Index j = 0; j < size(); ++j) estimates_[j] = values_[j] + first_cushion * mean_;
    for (int round = beta_ == 2 ? 1 : 0; round < 2; ++round) {
      pose_with_loss();
      solve();
    }
    learn_noise();
    pose();
    solve();
    learn_noise();
    pose();
  }

  /// Minimises the loss over the candidates that `search` has chosen, by Newton's steps, and writes
  /// every component's amount.
  void fit_chosen(std::span<double> amounts) {
    std::vector<double> z;
    std::vector<Index> chosen;
    for (Index c = 0; c < std::ssize(candidates); ++c) {
      if (search[c] <= 0) continue;
      z.push_back(search[c]);
      chosen.push_back(candidates[c]);
    }
    candidates = chosen;
    if (!take(entries_)) return;
    double loss = loss_at(z);
    for (int step = 0; step < most_steps && newton_step(z, loss);) ++step;
    for (std::size_t c = 0; c < z.size(); ++c) amounts[candidates[c]] = z[c];
  }

  /// The variance of each candidate's amount, where `z` minimises the loss and the signs are left
  /// out: the diagonal of G⁻¹·M·G⁻¹, with the loss's curvature G and the gradient's covariance M.
  /// It is infinite where the entries don't tell.
  void variances_at(std::span<const double> z, std::span<double> variances) {
    const Index k = std::ssize(candidates);
    estimate(z);
    pose_with_loss();
    search.admit_all();
    targets_ = weights_;
    learn_noise();
    for (Index j = 0; j < size(); ++j) {
      weights_[j] = targets_[j] * targets_[j] * variances_[j] / entries_[j].count;
    }
    table_.assign(k * k, 0);
    SubsetSearch::add_outer_products(rows(), weights_, {table_.data(), k, k});
    for (Index c = 0; c < k; ++c) {
      const auto part = [&](Index d) { return search.is_member(d) ? search.inverse(c, d) : 0; };
      double sum = 0;
      for (Index d = 0; d < k; ++d) {
        for (Index l = 0; l <= d; ++l)
          sum += (l < d ? 2 : 1) * part(d) * table_[d * k + l] * part(l);
      }
      variances[c] = search.is_member(c) && knows_noise() ? std::max(sum, 0.0) : HUGE_VAL;
    }
  }

  /// Whether the sample has more entries than its fit has used up.
  bool knows_noise() const { return freedom_ >= 1; }

  /// How much wider than the normal's a 95% interval is, since the noise was only estimated. This
  /// is Fisher's series for Student's t.
  double widening() const {
    const double x = 1 / std::max(freedom_, 1.0);
    return 1 + x * (1.21 + x * (1.44 + x * (1.30 + x * 1.53)));
  }

 private:
  /// Weights take an estimate to be at least this share of the sample's mean, so that a stray count
  /// where the fit has next to nothing can't decide it.
  static constexpr double least_estimate = 0.01;
  /// The share of the mean that is added to the entries, which stand in for the first estimates.
  static constexpr double first_cushion = 0.1;
  /// No variance is taken to be below this share of what the loss alone would give it.
  static constexpr double least_variance = 0.01;
  /// Noise below this share of an entry is the rounding of float32.
  static constexpr double least_noise = 1e-6;
  static constexpr int most_steps = 50;

  Index size() const { return std::ssize(entries_); }
  DenseView<const double> rows() const { return {rows_.data(), size(), std::ssize(candidates)}; }
  double floored(Index j) const { return std::max(estimates_[j], least_estimate * mean_); }
  /// e^(2 − β).
  double spread_of(double e) const {
    return beta_ == 2 ? 1 : beta_ == 1 ? e : std::pow(e, 2 - beta_);
  }
  double loss_variance(Index j) const { return spread_of(floored(j)) / entries_[j].weight; }

  void estimate(std::span<const double> z) {
    for (Index j = 0; j < size(); ++j) {
      estimates_[j] = SubsetSearch::dot(rows().row(j), z.data(), std::ssize(z));
    }
  }

  void pose() {
    for (Index j = 0; j < size(); ++j) weights_[j] = entries_[j].count / variances_[j];
    search.pose(rows(), weights_, values_);
  }

  void pose_with_loss() {
    for (Index j = 0; j < size(); ++j) variances_[j] = loss_variance(j);
    pose();
  }

  void solve() {
    search.solve();
    table_.resize(candidates.size());
    for (Index c = 0; c < std::ssize(table_); ++c) table_[c] = search[c];
    estimate(table_);
  }

  /// For each entry, the share of its noise that the fit has left in its residual.
  void find_shares_left() {
    members_.clear();
    for (Index c = 0; c < std::ssize(candidates); ++c) {
      if (search.is_member(c)) members_.push_back(c);
    }
    const Index k = std::ssize(members_);
    table_.resize(k * k + k);
    for (Index c = 0; c < k; ++c) {
      for (Index d = 0; d <= c; ++d) {
        table_[c * k + d] = (d < c ? 2 : 1) * search.inverse(members_[c], members_[d]);
      }
    }
    double* const x = table_.data() + k * k;
    shares_left_.resize(size());
    for (Index j = 0; j < size(); ++j) {
      double leverage = 0;
      for (Index c = 0; c < k; ++c) {
        x[c] = rows()(j, members_[c]);
        leverage += x[c] * SubsetSearch::dot(&table_[c * k], x, c + 1);
      }
      shares_left_[j] = std::max(1 - leverage / variances_[j], 1e-3);
    }
    freedom_ = count_ - static_cast<double>(k);
  }

  /// Regresses the squared residuals on the three terms. A square's own deviation is proportional
  /// to its variance, so each round weighs by the last one's result.
  void learn_noise() {
    constexpr Index terms = 3;
    find_shares_left();
    terms_.resize(size() * terms);
    squares_.resize(size());
    for (Index j = 0; j < size(); ++j) {
      const double e = floored(j), residual = values_[j] - estimates_[j];
      std::ranges::copy(std::array{loss_variance(j), e, e * e}, &terms_[j * terms]);
      squares_[j] = residual * residual / shares_left_[j];
    }
    for (int round = 0; round < 3; ++round) {
      for (Index j = 0; j < size(); ++j) {
        weights_[j] = entries_[j].count * shares_left_[j] / variances_[j] / variances_[j];
      }
      noise_.pose({terms_.data(), size(), terms}, weights_, squares_);
      noise_.solve();
      const std::array sizes{noise_[0], noise_[1], noise_[2]};
      double dispersion = 0;
      for (Index j = 0; j < size(); ++j) {
        variances_[j] = SubsetSearch::dot(&terms_[j * terms], sizes.data(), terms);
        dispersion += entries_[j].count * variances_[j] / terms_[j * terms] / count_;
      }
      for (Index j = 0; j < size(); ++j) {
        variances_[j] = std::max({variances_[j], least_variance * dispersion * terms_[j * terms],
                                  least_noise * least_noise * terms_[j * terms + 2]});
      }
    }
  }

  /// It leaves the estimates at z, above zero.
  double loss_at(std::span<const double> z) {
    estimate(z);
    double loss = 0;
    for (Index j = 0; j < size(); ++j) {
      estimates_[j] = std::max(estimates_[j], 1e-12 * mean_);
      loss += entries_[j].count * entries_[j].weight * divergence(values_[j], estimates_[j], beta_);
    }
    return loss;
  }

  /// Moves z toward the minimum of the loss's second-order model, as far as lowers the loss. It
  /// returns whether another step is worth taking.
  bool newton_step(std::vector<double>& z, double& loss) {
    for (Index j = 0; j < size(); ++j) {
      const double a = values_[j], e = estimates_[j];
      const double curvature = std::max(beta_ - 1 + (2 - beta_) * a / e, 1e-3);
      weights_[j] = entries_[j].count * entries_[j].weight * curvature / spread_of(e);
      targets_[j] = e + (a - e) / curvature;
    }
    search.pose(rows(), weights_, targets_);
    search.solve();
    table_.resize(z.size());
    for (int halvings = 0; halvings < 20; ++halvings) {
      double change = 0;
      for (Index c = 0; c < std::ssize(z); ++c) {
        table_[c] = z[c] + std::ldexp(search[c] - z[c], -halvings);
        change = std::max(change, std::abs(table_[c] - z[c]) / std::max({z[c], table_[c], 1e-300}));
      }
      // The loss can't tell a step this short from rounding, and it is the last that is needed.
      const bool is_last = change < 1e-6;
      const double after = loss_at(table_);
      if (after > loss && !is_last) continue;
      z = table_;
      loss = after;
      return !is_last;
    }
    return false;
  }

  DenseView<const double> all_;
  double beta_;
  std::span<const SampleEntry> entries_;
  double mean_ = 0;
  double count_ = 0;
  double freedom_ = 0;        ///< the degrees of freedom of the residuals
  std::vector<double> rows_;  ///< the candidates' values at each entry
  std::vector<double> values_, estimates_, variances_;
  // These are room for the steps above.
  std::vector<double> weights_, targets_, shares_left_, terms_, squares_, table_;
  std::vector<Index> members_;
  SubsetSearch noise_;
};

}  // namespace dnmf::detail
