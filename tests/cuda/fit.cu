// The rules' kernels. Built by nvcc for hardware, and by the host compiler for the simulated
// device.
#include "cuda/fit.hpp"

#include <dnmf/cuda/backend.cuh>
#include <dnmf/rules/bcd.hpp>
#include <dnmf/rules/bpp.hpp>
#include <dnmf/rules/extrapolated.hpp>
#include <dnmf/rules/hals.hpp>
#include <dnmf/rules/mu_beta.hpp>
#include <dnmf/rules/mu_frobenius.hpp>
#include <dnmf/rules/mu_kl.hpp>
#include <dnmf/rules/newton.hpp>

namespace test {

using namespace dnmf;

/// A user's own rule, with a lambda, scratch, state and the row's number: steps that shrink.
struct DampedRule {
  static constexpr auto product = Product::linear;

  Index state_columns(Index /*rank*/) const { return 1; }
  void summary(Step auto& step, ConstFactor auto y, Factor auto s) const { step.gram(y, s); }

  template <Step S, Factor View, ConstFactor ConstView>
  void update(S& step, View x, ConstView p, ConstView s) const {
    const View steps = step.state;
    const Index first_row = step.context.first_row;
    step.for_each_row(x.rows, x.cols, [=] DNMF_HOST_DEVICE(Index i, double* below) {
      const double damping = 1 + ++steps(i, 0) / (10 + first_row + i);
      for (Index j = 0; j < x.cols; ++j) {
        below[j] = 1e-12;
        for (Index l = 0; l < x.cols; ++l) below[j] += x(i, l) * s(l, j);
      }
      for (Index j = 0; j < x.cols; ++j) x(i, j) *= 1 + (p(i, j) / below[j] - 1) / damping;
    });
  }
};

template <Backend B, Scalar T>
detail::RuleFor<B, T> rule_of(const Job& job) {
  if (job.rule == Rule::frobenius) return MuFrobenius{};
  if (job.rule == Rule::kl) return MuKl{};
  if (job.rule == Rule::hals) return Hals{};
  if (job.rule == Rule::beta) return MuBeta{job.beta};
  if (job.rule == Rule::bpp) return Bpp{};
  if (job.rule == Rule::bcd) return Bcd{};
  if (job.rule == Rule::extrapolated_hals) return Extrapolated<Hals>{{2}};
  if (job.rule == Rule::extrapolated_kl) return Extrapolated<MuKl>{};
  if (job.rule == Rule::newton) return Newton{job.beta};
  return DampedRule{};
}

template <Backend B, Scalar T>
Factorization<T> fit_on(const B& backend, const detail::PreparedMatrix<T>& a, const Job& job) {
  const detail::RuleFor<B, T> rule = rule_of<B, T>(job);
  detail::Job asked = detail::job_of(job.options, rule.traits(1).beta);
  asked.objective.known.weighted = a.weights.has_value();
  for (detail::RunSpec& run : asked.runs) run.noise = job.noise;
  const auto fitting = detail::open_fit<B, T>(backend, a, rule, asked);
  if (job.change_matrix) {
    fitting->step(job.options.iterations);
    job.change_matrix();
    fitting->refit();
  }
  return fitting->finish()[0];
}

template <Scalar T>
Factorization<T> fit(const AnyMatrix<T>& a, const Job& job,
                     const std::optional<AnyMatrix<T>>& weights) {
  detail::PreparedMatrix<T> matrix{a, job.batcher};
  matrix.weights = weights;
  return job.gpu ? fit_on(Cuda{*job.gpu}, matrix, job) : fit_on(Cpu{{1}}, matrix, job);
}

template Factorization<float> fit(const AnyMatrix<float>&, const Job&,
                                  const std::optional<AnyMatrix<float>>&);
template Factorization<double> fit(const AnyMatrix<double>&, const Job&,
                                   const std::optional<AnyMatrix<double>>&);

}  // namespace test
