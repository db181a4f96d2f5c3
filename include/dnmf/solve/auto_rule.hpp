// The automatic solver, for the templates.
#pragma once

#include <dnmf/solve/any_backend.hpp>
#include <dnmf/solve/factorize.hpp>

namespace dnmf {

/// Stands in the place of a rule, and leaves the steps to dnmf, as the command's default does. They
/// depend on the matrix and the options, never on the layout, and may improve in a later release.
struct AutoRule {
  double beta = 2;  ///< of the loss: 2 for Frobenius, 1 for Kullback-Leibler
};

namespace detail {

/// Collective.
template <Backend B, Scalar T>
std::unique_ptr<Fitting<T>> open_with(const B& backend, const PreparedMatrix<T>& matrix,
                                      const AutoRule& /*rule*/, const Job& job) {
  return open_method<B, T>(backend, matrix, std::nullopt, job);
}

inline RuleTraits traits_for(const AutoRule& /*rule*/, const Objective& objective, Index rank) {
  return traits_of(Method{}, objective, rank);
}

}  // namespace detail

#ifdef DNMF_PRECOMPILED
extern template detail::OpenMethod<Cpu, float> detail::open_method<Cpu, float>;
extern template detail::OpenMethod<Cpu, double> detail::open_method<Cpu, double>;
#endif

}  // namespace dnmf
