// A backend and a solver that are chosen at run time. What is behind them is compiled once.
#pragma once

#include <dnmf/solve/automatic/driver.hpp>
#include <dnmf/solve/solver.hpp>

namespace dnmf::detail {

/// The steps that the caller named, or none for the automatic solver.
using Method = std::optional<Steps>;

inline RuleTraits traits_of(const Method& method, const Objective& objective, Index rank) {
  return traits_of(method.value_or(plain_steps(objective)), objective, rank);
}

template <Backend B, Scalar T>
using OpenMethod = std::unique_ptr<Fitting<T>>(const B&, const PreparedMatrix<T>&, const Method&,
                                               Job);

/// Collective.
template <Backend B, Scalar T>
std::unique_ptr<Fitting<T>> open_method(const B& backend, const PreparedMatrix<T>& matrix,
                                        const Method& method, Job job) {
  const MaskedTraps masked;
  const auto open = [&](const PreparedMatrix<T>& a, Steps steps, const Job& each) {
    const auto erased = [](const auto& rule) { return RuleFor<B, T>{rule}; };
    return open_fit<B, T>(backend, a, with_rule(steps, each.objective, erased), each);
  };
  if (method) return open(matrix, *method, job);
  job.objective.fixes_scale = true;
  const Fitter<T> fitter{[&](double work) { return backend.resources(matrix.a.comm(), work); },
                         open};
  return Automatic<T>{fitter, matrix, job}.open();
}

/// Any Backend, behind one type.
class AnyBackend {
 public:
  template <Backend B>
  AnyBackend(const B& backend, std::string called, std::string described, AnyCommunicator group)
      : name(std::move(called)),
        description(std::move(described)),
        comm(std::move(group)),
        resources([backend, all = comm](double work) { return backend.resources(all, work); }),
        openers_{std::bind_front(&open_method<B, float>, backend),
                 std::bind_front(&open_method<B, double>, backend)} {}

  std::string name;         ///< "cpu" or "cuda"
  std::string description;  ///< such as the card and the collectives
  /// The job's processes, as the matrix should have them: through NCCL, where that is used.
  AnyCommunicator comm;
  /// Collective. What the backend offers a job of so many multiply-adds an iteration.
  std::function<Resources(double work)> resources;

  /// Collective. Checks, plans and starts a fit, which keeps copies of the arguments.
  template <Scalar T>
  std::unique_ptr<Fitting<T>> open(const PreparedMatrix<T>& matrix, const Method& method,
                                   const Job& job) const {
    return std::get<Opener<T>>(openers_)(matrix, method, job);
  }

 private:
  template <Scalar T>
  using Opener = std::function<std::unique_ptr<Fitting<T>>(const PreparedMatrix<T>&, const Method&,
                                                           const Job&)>;

  std::tuple<Opener<float>, Opener<double>> openers_;
};

}  // namespace dnmf::detail
