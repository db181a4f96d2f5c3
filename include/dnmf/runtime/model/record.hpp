// The parts of run.json, and the trace.
#pragma once

#include <dnmf/runtime/data/dataset_state.hpp>
#include <dnmf/runtime/model/model_state.hpp>
#include <dnmf/runtime/model/result_folder.hpp>
#include <dnmf/runtime/model/w_penalty.hpp>

namespace dnmf::detail {

/// A model with no factors yet, whose record has the version, the shape, the settings that repeat
/// the run, what the preparation learnt, and the times.
template <Scalar T>
std::shared_ptr<ModelState> new_model(const DatasetState& data, const Settings& settings,
                                      const Loaded<T>& loaded, double solve_seconds);

/// Collective. Gives a model a fit's factors, and what new rows need to be fitted as its own were.
template <Scalar T>
void adopt_fit(ModelState& model, const Factorization<T>& fit, const PreparedMatrix<T>& matrix);

/// Collective. Gives a model its errors in each row and column of the matrix that it was fitted to.
template <Scalar T>
void add_errors(ModelState& model, const PreparedMatrix<T>& matrix);

Json describe_plan(const Plan& plan, Grid grid, bool streamed);

/// Collective. The figures of a fit: rank, iterations, loss, history, plan, and time by phase.
template <Scalar T>
Json describe_fit(const Factorization<T>& fit, const AnyMatrix<T>& a, Index runs);

/// Collective. Writes every process's events for Perfetto or chrome://tracing.
void write_trace(const AnyCommunicator& comm, SharedFile& file,
                 const std::vector<TraceEvent>& events);

}  // namespace dnmf::detail
