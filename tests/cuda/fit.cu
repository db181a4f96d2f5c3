// The part of the tests that needs nvcc.
#include "cuda/fit.hpp"

#include <dnmf/cuda/backend.cuh>
#include <dnmf/online/online_fit.hpp>
#include <dnmf/select/select_rank.hpp>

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

detail::Method method_of(Rule rule) {
  using detail::Steps;
  using enum Steps::Kind;
  if (rule == Rule::automatic) return std::nullopt;
  if (rule == Rule::hals) return Steps{.kind = hals};
  if (rule == Rule::bpp) return Steps{.kind = bpp};
  if (rule == Rule::bcd) return Steps{.kind = bcd};
  if (rule == Rule::extrapolated_hals) return Steps{.kind = hals, .sweeps = 2, .extrapolated = 1};
  if (rule == Rule::newton) return Steps{.kind = newton, .sweeps = Newton{}.sweeps};
  return Steps{.kind = mu, .extrapolated = rule == Rule::extrapolated_kl};
}

template <Backend B, Scalar T>
std::unique_ptr<detail::Fitting<T>> open_on(const B& backend, const detail::PreparedMatrix<T>& a,
                                            const Job& job) {
  const bool has_beta =
      job.rule == Rule::beta || job.rule == Rule::newton || job.rule == Rule::automatic;
  const bool is_kl = job.rule == Rule::kl || job.rule == Rule::extrapolated_kl;
  detail::Job asked = detail::job_of(job.options, has_beta ? job.beta : is_kl ? 1 : 2);
  asked.objective.known.weighted = a.weights.has_value();
  for (detail::RunSpec& run : asked.runs) run.noise = job.noise;
  if (job.rule == Rule::users) return detail::open_fit<B, T>(backend, a, DampedRule{}, asked);
  return detail::open_method<B, T>(backend, a, method_of(job.rule), asked);
}

template <Scalar T>
Factorization<T> fit(const AnyMatrix<T>& a, const Job& job,
                     const std::optional<AnyMatrix<T>>& weights) {
  detail::PreparedMatrix<T> matrix{a, job.batcher};
  matrix.weights = weights;
  const auto fitting =
      job.gpu ? open_on(Cuda{*job.gpu}, matrix, job) : open_on(Cpu{{1}}, matrix, job);
  if (job.before_refit) {
    fitting->step(job.options.iterations);
    job.before_refit();
    fitting->refit();
  }
  return fitting->finish()[0];
}

Selection<float> searched(const AnyMatrix<float>& a, const SelectOptions& options, bool on_gpu) {
  return on_gpu ? select_rank(Cuda{{.threads = 1}}, a, AutoRule{}, options)
                : select_rank(Cpu{{1}}, a, AutoRule{}, options);
}

Resources gpu_resources() { return Cuda{{.threads = 1}}.resources(world(), 0); }

Matrix online_modes(const std::vector<AnyMatrix<double>>& pieces, const OnlineOptions& options,
                    bool on_gpu) {
  const Index size = pieces[0].block().along(other(options.adds)).size();
  auto online = on_gpu ? OnlineFit<double>{Cuda{{.threads = 1}}, world(), size, options}
                       : OnlineFit<double>{world(), size, options};
  for (const AnyMatrix<double>& piece : pieces) online.add(piece);
  return whole(online.modes());
}

template Factorization<float> fit(const AnyMatrix<float>&, const Job&,
                                  const std::optional<AnyMatrix<float>>&);
template Factorization<double> fit(const AnyMatrix<double>&, const Job&,
                                   const std::optional<AnyMatrix<double>>&);

}  // namespace test
