// Finding the rank, and the consensus of many runs at one rank.
#pragma once

#include <dnmf/select/consensus.hpp>
#include <dnmf/select/search.hpp>
#include <dnmf/solve/factorize.hpp>

namespace dnmf {
namespace detail {

/// Collective.
template <Scalar T, Backend B, RuleOrAutoOn<B, T> Rule>
BoundSolver<T> bind_solver(const AnyCommunicator& comm, const B& backend, const Rule& rule,
                           const SelectOptions& options, Index largest_rank) {
  const auto bound = [&](const B& on) -> OpenJob<T> {
    return [=](const PreparedMatrix<T>& matrix, const Job& job) {
      return open_with<B, T>(on, matrix, rule, job);
    };
  };
  BoundSolver<T> solver{
      .open = bound(backend),
      .resources = backend.resources(comm, HUGE_VAL),
      .rule = traits_for(rule, job_without_runs(options, beta_of(rule)).objective, largest_rank),
      .is_automatic = std::same_as<Rule, AutoRule>};
  if constexpr (std::same_as<B, Cpu>) solver.open_on_one_thread = bound(Cpu{{.threads = 1}});
  return solver;
}

}  // namespace detail

/// Collective. Factorises A several times at each rank of a range, and chooses the highest rank
/// whose components come back each time and help to predict entries that the fit did not see.
///
/// Throws Error, the same on every process, as `factorize` does; for too few runs or a range past
/// the matrix's size; and on resuming a search of another input or other settings.
template <Backend B, LocalBlock Local, Partition P,
          detail::RuleOrAutoOn<B, typename Local::value_type> Rule, Batcher Batching>
Selection<typename Local::value_type> select_rank(const B& backend, const DistMatrix<Local, P>& a,
                                                  const Rule& rule, const Batching& batcher,
                                                  const SelectOptions& options) {
  using T = typename Local::value_type;
  return detail::search<T>(
      {a, batcher, options.weights},
      detail::bind_solver<T, B>(a.comm(), backend, rule, options, options.max_rank), options);
}

/// With AutoBatcher.
template <Backend B, LocalBlock Local, Partition P,
          detail::RuleOrAutoOn<B, typename Local::value_type> Rule>
auto select_rank(const B& backend, const DistMatrix<Local, P>& a, const Rule& rule,
                 const SelectOptions& options) {
  return select_rank(backend, a, rule, AutoBatcher{}, options);
}

/// On the CPU.
template <LocalBlock Local, Partition P, detail::RuleOrAutoOn<Cpu, typename Local::value_type> Rule,
          Batcher Batching>
auto select_rank(const DistMatrix<Local, P>& a, const Rule& rule, const Batching& batcher,
                 const SelectOptions& options) {
  return select_rank(Cpu{}, a, rule, batcher, options);
}

/// On the CPU, with AutoBatcher.
template <LocalBlock Local, Partition P, detail::RuleOrAutoOn<Cpu, typename Local::value_type> Rule>
auto select_rank(const DistMatrix<Local, P>& a, const Rule& rule, const SelectOptions& options) {
  return select_rank(Cpu{}, a, rule, AutoBatcher{}, options);
}

/// Collective. Factorises A `options.runs` times at one rank, and gives the median of each
/// component over the runs, with its stability and the spread of its entries. The options that only
/// choose a rank are ignored. It throws as `select_rank` does.
template <Backend B, LocalBlock Local, Partition P,
          detail::RuleOrAutoOn<B, typename Local::value_type> Rule, Batcher Batching>
Consensus<typename Local::value_type> consensus(const B& backend, const DistMatrix<Local, P>& a,
                                                const Rule& rule, const Batching& batcher,
                                                Index rank, const SelectOptions& options = {}) {
  using T = typename Local::value_type;
  return detail::find_consensus<T>(
      {a, batcher, options.weights},
      detail::bind_solver<T, B>(a.comm(), backend, rule, options, rank), rank, options);
}

/// On the CPU, with AutoBatcher.
template <LocalBlock Local, Partition P, detail::RuleOrAutoOn<Cpu, typename Local::value_type> Rule>
auto consensus(const DistMatrix<Local, P>& a, const Rule& rule, Index rank,
               const SelectOptions& options = {}) {
  return consensus(Cpu{}, a, rule, AutoBatcher{}, rank, options);
}

}  // namespace dnmf
