// The library's front door.
#pragma once

#include <dnmf/cpu/backend.hpp>
#include <dnmf/rules/mu_frobenius.hpp>
#include <dnmf/solve/solver.hpp>

namespace dnmf {

/// An update rule that backend B can run on scalars T.
template <class R, class B, class T>
concept RuleOn = UpdateRule<R, typename B::template Engine<T>::Step>;

struct AutoRule;

namespace detail {

/// An update rule, or AutoRule, which runs wherever the library's own rules do. Written as a
/// disjunction, it would keep the compiler from saying what a faulty rule lacks.
template <class R, class B, class T>
concept RuleOrAutoOn = RuleOn<std::conditional_t<std::same_as<R, AutoRule>, MuFrobenius, R>, B, T>;

/// The loss that a rule, or AutoRule, minimises.
template <std::copy_constructible Rule>
double beta_of(const Rule& rule) {
  if constexpr (NamesProduct<Rule>) {
    return loss_of(rule).beta;
  } else {
    return rule.beta;
  }
}

template <NamesProduct Rule>
RuleTraits traits_for(const Rule& rule, const Objective& /*objective*/, Index rank) {
  return traits_of(rule, rank);
}

/// Collective. This and `traits_for` have overloads for AutoRule, in auto_rule.hpp.
template <Backend B, Scalar T>
std::unique_ptr<Fitting<T>> open_with(const B& backend, const PreparedMatrix<T>& matrix,
                                      const RuleFor<B, T>& rule, const Job& job) {
  return open_fit<B, T>(backend, matrix, rule, job);
}

/// Collective.
template <Backend B, Scalar T, RuleOrAutoOn<B, T> Rule>
std::unique_ptr<Fitting<T>> open_options(const B& backend, const AnyMatrix<T>& a, const Rule& rule,
                                         const AnyBatcher& batcher, const Options& options) {
  const Job job = together(a.comm(), [&] { return job_of(options, beta_of(rule)); });
  return open_with<B, T>(backend, PreparedMatrix<T>{a, batcher, options.weights}, rule, job);
}

}  // namespace detail

/// Collective. Finds non-negative W and H with A ≈ W·H.
///
/// Throws Error, the same on every process, for a negative, infinite or NaN entry, an all-zero
/// matrix, an option that makes no sense, a cap that no plan fits, or a failure along the way.
template <Backend B, LocalBlock Local, Partition P,
          detail::RuleOrAutoOn<B, typename Local::value_type> Rule, Batcher Batching>
Factorization<typename Local::value_type> factorize(const B& backend, const DistMatrix<Local, P>& a,
                                                    const Rule& rule, const Batching& batcher,
                                                    const Options& options) {
  using T = typename Local::value_type;
  return std::move(
      detail::open_options<B, T>(backend, a, rule, batcher, options)->finish().front());
}

/// With AutoBatcher.
template <Backend B, LocalBlock Local, Partition P,
          detail::RuleOrAutoOn<B, typename Local::value_type> Rule>
auto factorize(const B& backend, const DistMatrix<Local, P>& a, const Rule& rule,
               const Options& options) {
  return factorize(backend, a, rule, AutoBatcher{}, options);
}

/// On the CPU.
template <LocalBlock Local, Partition P, detail::RuleOrAutoOn<Cpu, typename Local::value_type> Rule,
          Batcher Batching>
auto factorize(const DistMatrix<Local, P>& a, const Rule& rule, const Batching& batcher,
               const Options& options) {
  return factorize(Cpu{}, a, rule, batcher, options);
}

/// On the CPU, with AutoBatcher.
template <LocalBlock Local, Partition P, detail::RuleOrAutoOn<Cpu, typename Local::value_type> Rule>
auto factorize(const DistMatrix<Local, P>& a, const Rule& rule, const Options& options) {
  return factorize(Cpu{}, a, rule, AutoBatcher{}, options);
}

/// Options that make `factorize` find only W, for the given H.
inline Options holding_h(GivenFactor h, Options options = {}) {
  options.rank = options.fixed_h = h.shape().rows;
  options.start_h = std::move(h);
  return options;
}

/// Collective. The W of new rows under a model's H, which is held fixed. For another backend or a
/// batcher, give `holding_h(h, options)` to `factorize`.
template <LocalBlock Local, Partition P, detail::RuleOrAutoOn<Cpu, typename Local::value_type> Rule>
auto transform(const DistMatrix<Local, P>& a, GivenFactor h, const Rule& rule,
               Options options = {}) {
  return factorize(a, rule, holding_h(std::move(h), std::move(options)));
}

#ifdef DNMF_PRECOMPILED
extern template detail::OpenFit<Cpu, float> detail::open_fit<Cpu, float>;
extern template detail::OpenFit<Cpu, double> detail::open_fit<Cpu, double>;
#endif

}  // namespace dnmf
