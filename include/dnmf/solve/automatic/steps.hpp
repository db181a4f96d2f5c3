// The one place where steps that are chosen at run time become a rule's type.
#pragma once

#include <dnmf/objective/objective.hpp>
#include <dnmf/rules/bcd.hpp>
#include <dnmf/rules/exact.hpp>
#include <dnmf/rules/extrapolated.hpp>
#include <dnmf/rules/lifted.hpp>
#include <dnmf/rules/mu_beta.hpp>
#include <dnmf/rules/mu_frobenius.hpp>
#include <dnmf/rules/mu_kl.hpp>
#include <dnmf/solve/automatic/tuning.hpp>

namespace dnmf::detail {

/// A rule, by name. Checkpoints store these numbers, so never reuse one.
struct Steps {
  enum class Kind : Index { mu = 0, hals = 1, bcd = 2, bpp = 3, newton = 4, lifted = 5, exact = 6 };

  Kind kind = Kind::hals;
  Index sweeps = 1;        ///< of HALS, or on each row's quadratic
  Index extrapolated = 0;  ///< 1 or 0. Lifted steps always are; BCD, BPP and exact ones never.
  Index head_start = 0;    ///< see Extrapolated

  bool operator==(const Steps&) const = default;
};

inline bool has_newton_steps(const Objective& objective) {
  return objective.beta == 2 || objective.beta == 1;
}

/// Whether one Gram matrix serves all rows.
inline bool is_least_squares(const Objective& objective) {
  return objective.beta == 2 && objective.known.is_plain();
}

/// use(rule), which must give one type for all rules.
template <std::invocable<Hals> Use>
auto with_rule(Steps steps, const Objective& objective, const Use& use) {
  using enum Steps::Kind;
  const auto head_start = static_cast<int>(steps.head_start);
  const auto as_asked = [&]<NamesProduct Rule>(const Rule& rule) {
    return steps.extrapolated != 0 ? use(Extrapolated<Rule>{rule, head_start}) : use(rule);
  };
  const double beta = objective.beta;
  const auto sweeps = static_cast<int>(steps.sweeps);
  const bool is_plain_kl = beta == 1 && objective.known.is_plain();
  if (steps.kind == hals) return as_asked(Hals{sweeps});
  if (steps.kind == newton) return as_asked(Newton{beta, sweeps});
  if (steps.kind == bcd) return use(Bcd{});
  if (steps.kind == bpp) return use(Bpp{});
  if (steps.kind == exact) {
    if (is_least_squares(objective)) return use(ExactHals{{sweeps}});
    return use(ExactNewton{{beta, sweeps}, tuning::first_exact_iteration});
  }
  if (steps.kind == lifted) {
    if (is_plain_kl) return use(Extrapolated<Lifted<MuKl>>{{{}, tuning::lift_share}, head_start});
    return use(Extrapolated<Lifted<MuBeta>>{{{beta}, tuning::lift_share}, head_start});
  }
  if (is_least_squares(objective)) return use(MuFrobenius{});
  return is_plain_kl ? as_asked(MuKl{}) : as_asked(MuBeta{beta});
}

inline RuleTraits traits_of(Steps steps, const Objective& objective, Index rank) {
  return with_rule(steps, objective, [&](const auto& rule) { return traits_of(rule, rank); });
}

/// What stands for the automatic solver where its schedule is not known yet: in checks, in the
/// choice between holding and streaming, and in the name that a saved search has for its rule.
inline Steps plain_steps(const Objective& objective) {
  using enum Steps::Kind;
  if (is_least_squares(objective)) return {.kind = hals, .sweeps = 2, .extrapolated = 1};
  if (objective.simplex() && has_newton_steps(objective)) {
    return {.kind = newton, .sweeps = Newton{}.sweeps, .extrapolated = 1};
  }
  return {.kind = mu, .extrapolated = 1};
}

}  // namespace dnmf::detail
