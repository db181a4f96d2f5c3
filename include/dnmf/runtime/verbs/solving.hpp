// The solves of one task. Most have just one, but a penalty may have to be chosen first, a robust
// fit renews its weights, and new rows that lack columns are rescaled.
#pragma once

#include <dnmf/runtime/verbs/lacking_columns.hpp>
#include <dnmf/solve/held_out_penalty.hpp>
#include <dnmf/solve/robust.hpp>

#include <iomanip>

namespace dnmf::detail {

/// None, unless the settings ask for a robust fit. Uncertainties set the residuals' scale, and so
/// does a robust model, unless the new rows bring weights that its own didn't have.
inline std::optional<Robust> robust_of(const DatasetState& data, const FitTask& task) {
  Robust robust{.limit = task.settings.real("robust")};
  if (robust.limit == 0) return std::nullopt;
  if (task.robust_scale > 0 && !data.weights) robust.scale = task.robust_scale;
  if (data.has_uncertainties()) robust.scale = 1;
  return robust;
}

/// Whether the task is a fit that leaves all but the rank to dnmf.
inline bool leaves_penalty_open(const FitTask& task, const Job& job) {
  const auto names_a_term = [&](const Setting& row) {
    return row.add_term != nullptr && task.settings.is_set(row.name);
  };
  return !task.method && job.stop.iterations > 0 && !job.objective.has_terms() &&
         !job.runs[0].given.rows && !job.runs[0].given.cols &&
         std::ranges::none_of(all_settings(), names_a_term);
}

/// Only `solve` is collective.
template <Scalar T>
class TaskSolver {
 public:
  TaskSolver(const DatasetState& data, const FitTask& task, const Loaded<T>& loaded)
      : data_(data), task_(task), loaded_(loaded) {}

  Factorization<T> solve(const Job& job) {
    if (lacks_sized_columns(task_, loaded_.alignment, job)) {
      const auto once = [&](const PreparedMatrix<T>& matrix, const Job& each) {
        matrix_ = matrix;
        return solve_once(matrix, each);
      };
      return solve_at_models_scale<T>(data_.context, task_, loaded_, job, once);
    }
    if (is_for_completion() && leaves_penalty_open(task_, job)) choose_penalty(job);
    if (penalty_.stopped) return stopped_at_start(job);
    if (penalty_.l2 == 0) return solve_once(loaded_.matrix, job);
    try {
      return solve_once(loaded_.matrix, with_l2(job, penalty_.l2));
    } catch (const Error& error) {
      // The checkpoint may be that of a fit with no penalty, which then goes on as it began.
      if (!job.checkpoints.resume || error.kind() != Error::Kind::input) throw;
      penalty_ = {};
      return solve_once(loaded_.matrix, job);
    }
  }

  /// The matrix that the last solve had.
  const PreparedMatrix<T>& matrix() const { return matrix_; }

  /// Adds to a model what was chosen or found on the way.
  void describe(ModelState& model) const {
    Json& record = model.record;
    record.update(of_robust_fit_);
    if (penalty_.errors.empty() || penalty_.stopped) return;
    for (const char* name : {"l2_w", "l2_h"}) {
      model.settings.set(name, penalty_.l2);
      record["settings"][name] = penalty_.l2;
    }
    for (const auto& [l2, error] : penalty_.errors) {
      record["penalties_tried"].push_back({{"l2", l2}, {"holdout_rmse", error}});
    }
  }

 private:
  OpenJob<T> opener() const {
    return [this](const PreparedMatrix<T>& matrix, const Job& job) {
      return loaded_.backend->open(matrix, task_.method, job);
    };
  }

  Factorization<T> solve_once(const PreparedMatrix<T>& matrix, const Job& job) {
    const std::optional<Robust> robust = robust_of(data_, task_);
    if (!robust) return std::move(opener()(matrix, job)->finish().front());
    RobustFactorization<T> found = RobustFit<T>{opener(), matrix, job, *robust}.run();
    if (found.fit.stop_reason == StopReason::stopped) return std::move(found.fit);
    of_robust_fit_ = {{"robust_scale", found.scale}, {"outlying_entries", found.outliers}};
    if (data_.has_uncertainties()) of_robust_fit_["q_robust"] = found.squares;
    data_.context.note(text(found.outliers, " entries lie beyond ", robust->limit,
                            " times a deviation of ", std::setprecision(3), found.scale,
                            matrix.weights ? " in the weighted residuals" : "",
                            ", and count linearly"));
    return std::move(found.fit);
  }

  /// Whether the unknown entries are the point, or at least most of the matrix.
  bool is_for_completion() const {
    const Shape shape = loaded_.matrix.a.shape();
    const bool has_zeros = data_.is_sparse(task_.settings) && !data_.pattern(task_.settings);
    return loaded_.has_gaps && !has_zeros &&
           (task_.settings.flag("observed_only") ||
            2.0 * loaded_.known_entries < 1.0 * shape.rows * shape.cols);
  }

  void choose_penalty(Job job) {
    const Context& context = data_.context;
    const StoredEntries entries = stored_entries(loaded_.matrix, job.rank());
    const bool is_asked = task_.settings.flag("observed_only");
    if (!(is_asked ? entries.are_few(job.rank()) : entries.has_poor_lines())) return;
    const std::string both = text(option("l2_w"), " and ", option("l2_h"));
    if (!entries.can_judge()) {
      return context.note(
          text("too few entries are known to choose a penalty on held-out ones, and",
               " with none, predictions may be wild: see ", both));
    }
    job.objective.known.weighted = loaded_.matrix.weights.has_value();
    penalty_ = PenaltySearch<T>{opener(), loaded_.matrix, job}.run(entries);
    if (penalty_.stopped || penalty_.errors.empty()) return;
    context.note(text("few entries are known for this rank, so ", both, " were chosen on held-out",
                      " ones, as ", std::setprecision(4), penalty_.l2,
                      "; giving either, even as 0, undoes that"));
  }

  /// For a search that was stopped. It begins again on resuming.
  Factorization<T> stopped_at_start(Job job) {
    const std::filesystem::path folder = std::exchange(job.checkpoints, {}).folder;
    job.stop.iterations = 0;
    job.progress = {};
    Factorization<T> fit = solve_once(loaded_.matrix, job);
    fit.stop_reason = StopReason::stopped;
    if (!task_.options.checkpoints.resume) save_empty_checkpoint(data_.context.comm, folder);
    return fit;
  }

  const DatasetState& data_;
  const FitTask& task_;
  const Loaded<T>& loaded_;
  PreparedMatrix<T> matrix_ = loaded_.matrix;
  PenaltyChoice penalty_;
  Json of_robust_fit_ = Json::object();
};

}  // namespace dnmf::detail
