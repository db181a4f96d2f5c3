// All that defines a fit's answer, as one value.
#pragma once

#include <dnmf/core/by_axis.hpp>
#include <dnmf/core/random.hpp>
#include <dnmf/objective/term.hpp>

#include <algorithm>
#include <bit>
#include <vector>

namespace dnmf::detail {

/// Which entries of A the loss sums over, and how.
struct Known {
  bool missing = false;        ///< whether NaN means unknown
  bool observed_only = false;  ///< whether what a sparse matrix doesn't store is unknown
  bool weighted = false;       ///< whether a matrix of weights comes with A

  /// Whether all entries count, and count alike.
  bool is_plain() const { return !missing && !observed_only && !weighted; }
  std::uint64_t checksum() const { return 4 * missing + 2 * observed_only + weighted; }
};

/// Samples, searches, checkpoints and transforms get the whole problem by copying this.
struct Objective {
  double beta = 2;  ///< of the loss
  Known known{};
  ByAxis<std::vector<AnyTerm>> terms{};
  ByAxis<Index> fixed{0, 0};  ///< how many leading components of each factor stay as given
  /// Whether a penalty on one factor alone is taken with the other's components at length 1. It
  /// has no minimum otherwise, since one factor can shrink while the other grows. A term that
  /// needs a reference is always taken so.
  bool fixes_scale = false;
  /// The share of the whole matrix's rows, and of its columns, that a sample has.
  ByAxis<double> shares{1, 1};

  /// The objective of a sample, whose minimum estimates this one's.
  Objective sampled(Axis axis, double share) const {
    Objective smaller = *this;
    smaller.shares[axis] *= share;
    return smaller;
  }

  /// The factor whose rows sum to 1.
  std::optional<Axis> simplex() const {
    for (const Axis axis : both_axes) {
      if (any_of(axis, &AnyTerm::sums_to_one)) return axis;
    }
    return std::nullopt;
  }

  /// A factor's term with a graph, or null.
  const AnyTerm* smoothing(Axis axis) const {
    const auto found = std::ranges::find_if(
        terms[axis], [](const AnyTerm& term) { return term.graph.has_value(); });
    return found == terms[axis].end() ? nullptr : &*found;
  }
  bool has_graph() const {
    return smoothing(Axis::rows) != nullptr || smoothing(Axis::cols) != nullptr;
  }

  bool has_terms() const { return !terms.rows.empty() || !terms.cols.empty(); }
  bool has_penalties() const {
    const auto is_penalty = [](const AnyTerm& term) { return !term.sums_to_one; };
    return std::ranges::any_of(terms.rows, is_penalty) ||
           std::ranges::any_of(terms.cols, is_penalty);
  }
  bool needs_reference() const {
    return any_of(Axis::rows, &AnyTerm::needs_reference) ||
           any_of(Axis::cols, &AnyTerm::needs_reference);
  }

  /// How many leading components have a fixed part, and so a scale of their own.
  Index fixed_components() const { return std::max(fixed.rows, fixed.cols); }

  /// The factor whose free components count as having length 1.
  std::optional<Axis> of_unit_length() const {
    if (simplex() || terms.rows.empty() == terms.cols.empty()) return std::nullopt;
    if (!fixes_scale && !needs_reference()) return std::nullopt;
    return terms.rows.empty() ? Axis::rows : Axis::cols;
  }

  /// Whether a term reaches the rules as a bound that is renewed for each half-step. The others
  /// reach them as a Penalty.
  bool is_bounded(const AnyTerm& term) const {
    return term.add_bound && (!term.uniform || of_unit_length());
  }
  bool has_bounds() const {
    const auto bounded = [&](const AnyTerm& term) { return is_bounded(term) || term.graph; };
    return std::ranges::any_of(terms.rows, bounded) || std::ranges::any_of(terms.cols, bounded);
  }

  /// The sum of a factor's uniform terms, as the caller gave them.
  Penalty uniform(Axis axis) const {
    Penalty sum;
    for (const AnyTerm& term : terms[axis]) {
      if (term.uniform) sum = {sum.l1 + term.uniform->l1, sum.l2 + term.uniform->l2};
    }
    return sum;
  }

  /// Those of them that the kernels apply. A sample's loss is a share of the whole one, and so must
  /// be the penalty on the factor that the sample has all of.
  Penalty penalty(Axis axis) const {
    const double share = of_unit_length() ? 0 : shares[other(axis)];
    return {share * uniform(axis).l1, share * uniform(axis).l2};
  }

  /// The names of the terms that are not uniform.
  std::string names_of_terms() const {
    std::string names;
    for (const Axis axis : both_axes) {
      for (const AnyTerm& term : terms[axis]) {
        if (!term.uniform) names += text(", ", term.name, axis == Axis::rows ? " on W" : " on H");
      }
    }
    return names;
  }

  /// Tells objectives apart. Checkpoints store it, so a new field may change it only where it is
  /// used.
  std::uint64_t checksum() const {
    std::uint64_t sum = 0;
    const auto add = [&](double value) {
      sum = scramble(sum + std::bit_cast<std::uint64_t>(value));
    };
    add(beta);
    for (const Axis axis : both_axes) {
      add(fixed[axis]), add(uniform(axis).l1), add(uniform(axis).l2);
    }
    for (const unsigned char letter : names_of_terms()) add(letter);
    return sum;
  }

 private:
  bool any_of(Axis axis, bool AnyTerm::* property) const {
    return std::ranges::any_of(terms[axis], property);
  }
};

}  // namespace dnmf::detail
