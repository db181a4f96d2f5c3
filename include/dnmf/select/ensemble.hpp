// What a search and a consensus share: checks, records, and the way from runs to a fit.
#pragma once

#include <dnmf/select/checks.hpp>
#include <dnmf/select/clusters.hpp>
#include <dnmf/select/floor.hpp>
#include <dnmf/select/refit.hpp>
#include <dnmf/select/scheduler.hpp>
#include <dnmf/select/sketch.hpp>
#include <dnmf/solve/older_formats.hpp>
#include <dnmf/solve/surveyed.hpp>

namespace dnmf::detail {

/// Many runs on one matrix, or on a sketch of it. Every member is collective, but for the
/// accessors.
template <Scalar T>
class Ensemble {
 public:
  /// Refuses unusable options and entries, and cuts the range to the lines that are not empty.
  Ensemble(const PreparedMatrix<T>& matrix, const BoundSolver<T>& solver, SelectOptions options,
           bool keeps_h)
      : settings(std::move(options), solver.rule.beta, keeps_h),
        progress_(settings.search.progress),
        matrix_(matrix),
        solver_(solver) {
    for (const char* stage : {"sampling", "runs", "clustering", "holdout", "finishing"}) {
      expense.seconds[stage] = 0;
    }
    settings.resources = solver.resources;
    check();
    take_sketch();
    SelectOptions& search = settings.search;
    if (settings.can_hold_out) {
      const auto affordable = static_cast<Index>(tuning::entries_of_close_runs / totals.nonzeros);
      settings.most_runs = std::max(search.runs, std::min(affordable, tuning::most_close_runs));
    }
    scheduler_.emplace(fitted(), solver, settings, records, progress_);
    shares_ = shares_of(matrix.a, scheduler_->shares().rows.scratch);
    if (!scheduler_->deals()) return;
    search.fixed_w = copied_to_all(search.fixed_w, Axis::rows);
    search.fixed_h = copied_to_all(search.fixed_h, Axis::cols);
  }

  RunSettings<T> settings;
  Survey totals;               ///< of what the runs fit
  Index highest_possible = 0;  ///< rank, or one more than the highest to try
  Records<T> records;
  Expense expense;

  Scheduler<T>& scheduler() { return *scheduler_; }
  const AnyCommunicator& comm() const { return matrix_.a.comm(); }
  /// What the runs fit: the sketch or, without one, the caller's matrix.
  const PreparedMatrix<T>& fitted() const { return sketch_ ? *sketch_ : matrix_; }
  /// The axis of which the runs have only some lines.
  std::optional<Axis> sketched_axis() const {
    if (expense.sampled_lines == 0) return std::nullopt;
    return Strategy::long_axis(matrix_.a.shape());
  }

  /// Counts runs that were found saved as a finished rank.
  void add_resumed(Index runs) { progress_.resumed += comm().rank() == 0 ? runs : 0; }
  Index resumed_runs() const { return sum_of<Index>(comm(), progress_.resumed); }

  /// Collective over the scheduler's matrix. The best trial should be the first.
  RunClusters<T> clusters(std::span<const Trial<T>* const> trials) const {
    std::vector<DenseBlock<T>> factors;
    std::vector<std::vector<double>> sizes;
    for (const Trial<T>* trial : trials) {
      factors.push_back(trial->factors.rows);
      sizes.push_back(trial->sizes);
    }
    return {scheduler_->shares().rows, factors, sizes, fixed_components(settings.search)};
  }

  /// Where the singular values of what the runs fit drop to a floor. They tell nothing of a matrix
  /// with gaps or weights, or of how many components there are beyond some fixed ones.
  std::optional<Floor> floor() const {
    const Objective& objective = settings.job.objective;
    const bool is_in_range = rescaling<T>(totals.largest, 2) == 1;
    if (!objective.known.is_plain() || objective.fixed_components() > 0 || !is_in_range) return {};
    const AnyMatrix<T>& a = fitted().a;
    const Plan plan = scheduler_->plan_of_one_run(workload_of(a));
    const DataStart how{
        .rank = std::min({settings.search.max_rank + tuning::floor_values, a.rows(), a.cols()}),
        .threads = plan.threads,
        .memory = Budget{plan.host_bytes}.scan_bytes(),
        .budget = plan.host_bytes + plan.spare_bytes / 2,
        .scratch = plan.scratch,
        .gpu = {solver_.resources.scanners, plan.spare_device_bytes}};
    return floor_of(singular_values(a, how), totals.squares, settings.search.noise);
  }

  /// Collective over the scheduler's matrix. The best H for a W of which this process has the
  /// scheduler's share.
  Factorization<T> refit_for_runs(const OpenJob<T>& open, const DenseBlock<T>& w) const {
    return h_for(refitter(open, scheduler_->matrix()), w);
  }

  /// The same, laid out like what the runs fit. With `converges`, both factors then go on to the
  /// nearest minimum.
  Factorization<T> draft(const DenseBlock<T>& w, bool converges = false) const {
    const Refitter<T> on_fitted = refitter(solver_.open, fitted());
    return converges ? on_fitted.converged(h_for(on_fitted, w)) : h_for(on_fitted, w);
  }

  /// Turns a draft into a fit of the caller's matrix, with the history of a run. That may need all
  /// of the memory, so it ends the runs: the scheduler and the sketch are gone after it.
  Factorization<T> result(Factorization<T> fit, const std::vector<LossPoint>& history,
                          bool converged) {
    scheduler_.reset();
    sketch_.reset();
    const Refitter<T> on_whole = refitter(solver_.open, matrix_);
    if (sketched_axis()) fit = on_whole.from_sketch(fit);
    // With one factor held, nothing would keep the other's components at length 1.
    Objective seen = settings.job.objective;
    seen.fixes_scale = solver_.is_automatic;
    if (seen.of_unit_length()) fit = on_whole.converged(fit);
    if (seen.of_unit_length() != Axis::rows) fit = on_whole.with_best_w(std::move(fit));
    fit.history = history;
    fit.iterations = history.back().iteration;
    fit.stop_reason = converged ? StopReason::converged : StopReason::iterations;
    return fit;
  }

  /// Room for something the size of a factor of the result.
  DenseBlock<T> zeros_like(Axis axis, Index rank) const {
    return together(comm(), [&] { return shares_[axis].template zeros<T>(rank); });
  }

 private:
  Refitter<T> refitter(const OpenJob<T>& open, const PreparedMatrix<T>& matrix) const {
    return {open, matrix, settings.job, shares_.rows.scratch};
  }

  Factorization<T> h_for(const Refitter<T>& on, const DenseBlock<T>& w) const {
    return on.h_for(w, scheduler_->shares().rows, settings.search.fixed_h);
  }

  Scan scan() const { return {solver_.resources.threads}; }

  /// Checks the options and the entries, and opens the records.
  void check() {
    const StageTimer timer{expense.seconds, "checking"};
    SelectOptions& search = settings.search;
    const AnyMatrix<T>& a = matrix_.a;
    Objective& objective = settings.job.objective;
    objective.known.weighted = matrix_.weights.has_value();
    together(a.comm(), [&] {
      check_search(search, objective.beta, a.shape());
      Job each = settings.job;
      each.checkpoints = search.checkpoints;
      check_job(each, solver_.rule);
      check_given(search.fixed_w, Axis::rows, a.shape(), search.max_rank, objective.fixed.rows);
      check_given(search.fixed_h, Axis::cols, a.shape(), search.max_rank, objective.fixed.cols);
    });
    const bool is_sparse = workload_of(a).sparse;
    const bool only_stored = objective.known.observed_only &= is_sparse;
    totals = surveyed(matrix_, objective, solver_.resources);
    if (totals.nonzeros == 0) {
      refuse("every entry of the matrix is zero: there is nothing to factorise");
    }
    highest_possible = filled_lines(a, scan(), totals.nonzeros, search.max_rank + 1);
    if (search.min_rank > highest_possible) {
      refuse("the matrix has no rank above ", highest_possible,
             ", since its other rows or columns are empty, so ", search.min_rank, " is too high");
    }
    search.max_rank = std::min(search.max_rank, highest_possible);
    settings.can_hold_out = search.criterion == Criterion::witnesses &&
                            !(is_sparse && !only_stored && solver_.rule.loss().can_leave_out());
    if (search.checkpoints.folder.empty()) return;
    const std::uint64_t input = fingerprint(a, scan(), only_stored, matrix_.is_computed);
    Words old;
    if (search.checkpoints.resume) {
      old.push_back(matrix_.is_computed ? fingerprint(a, scan(), only_stored) : input);
      if (only_stored && search.missing) old.push_back(older::fingerprint_with_nan(old[0], a));
    }
    records = {a.comm(), search.checkpoints, input, settings_checksum(), old};
  }

  /// A search that was begun on the whole matrix goes on there.
  void take_sketch() {
    const SelectOptions& search = settings.search;
    const Objective& objective = settings.job.objective;
    const double evidence =
        objective.known.observed_only ? totals.stored - totals.missing : totals.nonzeros;
    const Index stride = sketch_stride(matrix_.a.shape(), evidence, objective, search.max_rank);
    if (stride == 1 || !may_sketch(search, settings.keeps_h) || records.has_whole_runs()) return;
    const StageTimer timer{expense.seconds, "sampling"};
    Job job = settings.job;
    job.runs = {RunSpec{.rank = search.max_rank, .given = {search.fixed_w, search.fixed_h}}};
    sketch_ = Sketcher<T>{matrix_, solver_, job}.take(stride, records);
    expense.sampled_lines = sketch_->a.shape().along(Strategy::long_axis(matrix_.a.shape()));
    totals = surveyed(*sketch_, objective, solver_.resources);
    settings.job.effort = Effort::on_sketch;
  }

  /// Calls visit(i, j, value) for the entries of a fixed factor that this process answers for.
  void for_each_fixed(const GivenFactor& given, Axis axis,
                      FunctionRef<void(Index, Index, double)> visit) const {
    const FactorShare share = shares_of(matrix_.a)[axis];
    together(comm(), [&] {
      if (!given || !share.counts) return;
      for_each_piece(share.rows, 4096, [&](Range lines) {
        const Block block = Block::oriented(axis, lines, {0, given.shape().along(other(axis))});
        const DenseBlock<double> part{block.shape()};
        given.read(block, part.mutable_view());
        for_each_entry(part.view(), [&](Index i, Index j, double value) {
          visit(block.rows.begin + i, block.cols.begin + j, value);
        });
      });
    });
  }

  GivenFactor copied_to_all(const GivenFactor& given, Axis axis) const {
    if (!given) return {};
    const DenseBlock<double> whole{given.shape()};
    const DenseView<double> to = whole.mutable_view();
    for_each_fixed(given, axis, [&](Index i, Index j, double value) { to(i, j) = value; });
    sum_in_place(comm(), std::span<double>(to.data, to.shape().size()));
    return {given.shape(),
            [whole](Block block, DenseView<double> out) { copy(whole.view().slice(block), out); }};
  }

  /// All that shapes a run. The range and the threshold may change on resuming.
  std::uint64_t settings_checksum() const {
    const SelectOptions& o = settings.search;
    const AnyMatrix<T>& a = matrix_.a;
    Words words{o.seed};
    for (const Index number :
         {a.rows(), a.cols(), size_of<T>, o.runs, Index(o.criterion), Index(o.perturbation),
          o.iterations, Index{o.missing}, Index{settings.can_hold_out}}) {
      words.push_back(number);
    }
    const Objective& objective = settings.job.objective;
    const Penalty w = objective.uniform(Axis::rows), h = objective.uniform(Axis::cols);
    for (const double number : {objective.beta, o.noise, o.tolerance, w.l1, w.l2, h.l1, h.l2}) {
      words.push_back(std::bit_cast<std::uint64_t>(number));
    }
    for (const unsigned char letter : solver_.rule.name + objective.names_of_terms())
      words.push_back(letter);

    // What version 1 could not ask for adds words only where it is used.
    if (settings.keeps_h) words.push_back(1);
    if (matrix_.weights) words.push_back(fingerprint(*matrix_.weights, {}));
    for (const Axis axis : both_axes) {
      if (const auto graph = neighbours_of(a, objective, axis)) words.push_back(graph->checksum);
      const GivenFactor& given = axis == Axis::rows ? o.fixed_w : o.fixed_h;
      if (!given) continue;
      std::uint64_t sum = 0;
      for_each_fixed(given, axis, [&](Index i, Index j, double value) {
        sum += checksum_term(value, i, 2 * j + Index(axis));
      });
      words.push_back(sum_of(comm(), sum));
    }
    return checksum_of(words);
  }

  SearchProgress progress_;
  const PreparedMatrix<T>& matrix_;
  const BoundSolver<T>& solver_;
  std::optional<PreparedMatrix<T>> sketch_;
  std::optional<Scheduler<T>> scheduler_;
  FactorShares shares_;  ///< of the caller's matrix
};

}  // namespace dnmf::detail
