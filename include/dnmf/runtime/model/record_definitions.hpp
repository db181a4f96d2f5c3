// Writes the parts of run.json, and the trace.
#pragma once

#include <dnmf/runtime/model/column_weights.hpp>
#include <dnmf/runtime/model/record.hpp>

namespace dnmf::detail {

/// What run.json needs to read the same matrix again.
inline Json describe_input(const DatasetState& data, const Settings& asked) {
  const Settings& settings = data.settings;
  const MatrixInfo& info = data.input.info();
  Json input{{"path", settings.text("input")},
             {"format", info.format},
             {"sparse", data.is_sparse(asked)},
             {"transpose", settings.flag("transpose")},
             {"notes", info.notes},
             {"warnings", info.warnings}};
  for (const Setting& row : all_settings()) {
    if (row.topic != Setting::Topic::input || row.name == "input") continue;
    const bool is_raw = row.name.starts_with("raw_") && settings.has("raw_shape");
    if (is_raw || settings.is_set(row.name)) input[row.name] = json_of(settings, row.name);
  }
  return input;
}

template <Scalar T>
std::shared_ptr<ModelState> new_model(const DatasetState& data, const Settings& settings,
                                      const Loaded<T>& loaded, double solve_seconds) {
  const AnyBackend& backend = *loaded.backend;
  const Alignment& alignment = loaded.alignment;
  const MatrixInfo input = snapshot_of(data.context.comm, data.input.info(), alignment.budget);
  const MatrixInfo seen = aligned_info(input, alignment);
  Json record = new_record(seen.shape);
  record.update({{"command", data.context.command},
                 {"processes", data.context.comm.size()},
                 {"device", backend.name + " (" + backend.description + ")"},
                 {"input", describe_input(data, settings)},
                 {"settings", describe_settings(settings)},
                 {"named_settings", names_given(settings)},
                 {"seconds", {{"read", loaded.seconds}, {"solve", solve_seconds}, {"write", 0}}}});
  record["settings"]["device"] = backend.name;
  record["input"].update({{"rows", data.input.shape().rows}, {"cols", data.input.shape().cols}});
  // The model must not keep the caller's matrices, which may not outlive it.
  Settings kept = settings;
  for (const auto& [name, value] : settings.given()) {
    if (std::holds_alternative<LabelledMatrix>(value)) kept.set(name, {});
  }
  auto model = std::make_shared<ModelState>(ModelState{data.context, kept, seen, record});
  model->columns = {alignment.preparation, input.cols.labels};
  model->budget = alignment.budget;
  return model;
}

template <Scalar T>
void adopt_fit(ModelState& model, const Factorization<T>& fit, const PreparedMatrix<T>& matrix) {
  model.factors = Factors<T>{fit.w, fit.h};
  if (matrix.weights) model.column_weights = typical_weights(*matrix.weights);
  if (fit.w_penalty) record_w_penalty(model.record, *fit.w_penalty);
  if (model.settings.flag("errors") && fit.stop_reason != StopReason::stopped)
    add_errors(model, matrix);
}

DNMF_INLINE Json describe_plan(const Plan& plan, Grid grid, bool streamed) {
  return {{"grid", {grid.rows, grid.cols}},
          {"streamed", streamed},
          {"batch_axis", plan.axis == Axis::rows ? "rows" : "columns"},
          {"batches", plan.batches},
          {"tiled", plan.tiled},
          {"tiles", plan.tiles},
          {"resident_batches", plan.resident_batches},
          {"lanes", plan.lanes},
          {"threads", plan.threads},
          {"thread_sums", plan.thread_sums},
          {"spilled_factors", int{plan.x_spilled} + int{plan.y_spilled}},
          {"host_bytes", plan.host_bytes},
          {"device_bytes", plan.device_bytes}};
}

template <Scalar T>
Json describe_fit(const Factorization<T>& fit, const AnyMatrix<T>& a, Index runs) {
  const AnyCommunicator& comm = a.comm();
  Json history = Json::array();
  for (const LossPoint& point : fit.history) {
    history.push_back(
        {{"iteration", point.iteration}, {"loss", point.loss}, {"seconds", point.seconds}});
  }
  Json phases;
  double iterating = 0;
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
    phases[phase_names[phase]] = max_of(comm, fit.activity.seconds[phase]);
  }
  const Index first = fit.resumed_from.value_or(0);
  for (const LossPoint& point : fit.history) {
    if (point.iteration <= first) iterating = -point.seconds;
  }
  if (!fit.history.empty()) iterating += fit.history.back().seconds;

  const Workload work = workload_of(a);
  const double per_second =
      iterating > 0 && runs == 1 ? (fit.iterations - first) / iterating / 1e9 : std::nan("");
  const double bytes = BlockReader<T>{a}.bytes(a.block()) * (fit.plan.tiled ? 2.0 : 1.0);
  return {{"rank", fit.w.cols()},
          {"rule", fit.rule},
          {"iterations", fit.iterations},
          {"converged", fit.stop_reason == StopReason::converged},
          {"loss", fit.loss},
          {"relative_error", fit.relative_error},
          {"holdout_loss", fit.holdout_loss ? Json(*fit.holdout_loss) : Json()},
          {"holdout_entries", fit.holdout_loss ? Json(fit.holdout_entries) : Json()},
          {"holdout_mean_loss",
           fit.holdout_rmse ? Json(*fit.holdout_loss / fit.holdout_entries) : Json()},
          {"holdout_rmse", fit.holdout_rmse ? Json(*fit.holdout_rmse) : Json()},
          {"dead_components", fit.dead_components},
          {"resumed_from", fit.resumed_from ? Json(*fit.resumed_from) : Json()},
          {"plan", describe_plan(fit.plan, work.grid, work.streamed)},
          {"sparse", work.sparse},
          {"phase_seconds", phases},
          {"gflops", per_second * sum_of(comm, fit.activity.flops)},
          {"gigabytes_per_second", per_second * sum_of(comm, bytes)},
          {"bytes_read", sum_of(comm, fit.activity.bytes_read)},
          {"bytes_reduced", max_of(comm, fit.activity.bytes_reduced)},
          {"history", history}};
}

#ifdef DNMF_PRECOMPILED
template std::shared_ptr<ModelState> new_model(const DatasetState&, const Settings&,
                                               const Loaded<float>&, double);
template std::shared_ptr<ModelState> new_model(const DatasetState&, const Settings&,
                                               const Loaded<double>&, double);
template Json describe_fit(const Factorization<float>&, const AnyMatrix<float>&, Index);
template Json describe_fit(const Factorization<double>&, const AnyMatrix<double>&, Index);
template void adopt_fit(ModelState&, const Factorization<float>&, const PreparedMatrix<float>&);
template void adopt_fit(ModelState&, const Factorization<double>&, const PreparedMatrix<double>&);
#endif

DNMF_INLINE void write_trace(const AnyCommunicator& comm, SharedFile& file,
                             const std::vector<TraceEvent>& events) {
  const int rank = comm.rank();
  const Json name{{"name", "process_name"},
                  {"ph", "M"},
                  {"pid", rank},
                  {"args", {{"name", text("process ", rank)}}}};
  std::string mine = (rank == 0 ? "{\"traceEvents\":[\n" : ",\n") + name.dump();
  for (const TraceEvent& event : events) {
    const Json line{{"name", phase_names[static_cast<int>(event.phase)]},
                    {"ph", "X"},
                    {"pid", rank},
                    {"tid", event.lane},
                    {"ts", 1e6 * event.begin},
                    {"dur", 1e6 * (event.end - event.begin)}};
    mine += ",\n" + line.dump();
  }
  if (rank + 1 == comm.size()) mine += "\n]}\n";
  const auto sizes = gather_all(comm, std::ssize(mine));
  together(comm, [&] {
    file.file().write(std::accumulate(sizes.begin(), sizes.begin() + rank, Index{0}), mine.data(),
                      std::ssize(mine));
  });
  file.sync();
  file.publish();
}

}  // namespace dnmf::detail
