// A fit that the caller steps, for the templates.
#pragma once

#include <dnmf/solve/factorize.hpp>

namespace dnmf {

/// A fit that runs beside an application, and can follow a matrix as its values change. Every
/// member is collective unless it says otherwise, and throws as `factorize` does.
template <Scalar T>
class FitSession {
 public:
  explicit FitSession(std::unique_ptr<detail::Fitting<T>> fitting) : fitting_(std::move(fitting)) {}

  /// Does at most so many more iterations. It returns false once there are none left to do: the fit
  /// has converged, has reached its limit of iterations, or was stopped.
  bool step(Index iterations = 1) { return fitting_->step(iterations); }
  /// Does all the iterations that are left.
  void solve() { step(std::numeric_limits<Index>::max()); }
  /// Takes half-steps in one factor, with the other held. They don't count as iterations.
  void solve_for(Side side, Index steps = 1) { fitting_->solve_for(detail::axis_of(side), steps); }
  /// Begins again from the present factors, after the caller has changed the matrix's values in
  /// place. It costs one read of the matrix.
  void refit() { fitting_->refit(); }
  /// Writes a checkpoint now. A session of the same matrix and options goes on from it, on any
  /// number of processes, if its `checkpoints` name the folder and say `resume`.
  void checkpoint(const std::filesystem::path& folder) { fitting_->checkpoint(folder); }

  /// The iterations since the start or the last `refit`, and the latest loss. Not collective.
  Progress progress() const { return fitting_->progress(); }
  /// A copy of the fit as it stands, whose loss is measured in one read of the matrix.
  Factorization<T> result() const { return std::move(fitting_->results().front()); }

 private:
  std::unique_ptr<detail::Fitting<T>> fitting_;
};

/// Collective. Begins what `factorize` would do with the same arguments.
template <Backend B, LocalBlock Local, Partition P,
          detail::RuleOrAutoOn<B, typename Local::value_type> Rule, Batcher Batching>
FitSession<typename Local::value_type> open_session(const B& backend, const DistMatrix<Local, P>& a,
                                                    const Rule& rule, const Batching& batcher,
                                                    const Options& options) {
  using T = typename Local::value_type;
  return FitSession<T>{detail::open_options<B, T>(backend, a, rule, batcher, options)};
}

/// On the CPU, with AutoBatcher.
template <LocalBlock Local, Partition P, detail::RuleOrAutoOn<Cpu, typename Local::value_type> Rule>
auto open_session(const DistMatrix<Local, P>& a, const Rule& rule, const Options& options) {
  return open_session(Cpu{}, a, rule, AutoBatcher{}, options);
}

}  // namespace dnmf
