// What a search and a consensus share: checks, records, and the way from runs to a fit.
#pragma once

#include <dnmf/select/clusters.hpp>
#include <dnmf/select/scheduler.hpp>
#include <dnmf/solve/older_formats.hpp>

namespace dnmf::detail {

inline void check_search(const SelectOptions& options, double beta, Shape shape) {
  const Index largest = std::min({shape.rows, shape.cols, largest_rank});
  if (options.min_rank < 1 || options.max_rank < options.min_rank) {
    refuse("the ranks to try must rise from 1 or more, and ", options.min_rank, " to ",
           options.max_rank, " doesn't");
  }
  if (options.max_rank > largest) {
    refuse("a matrix of ", shape, " has no rank above ", largest, ", so ", options.max_rank,
           " is too high");
  }
  if (options.min_rank < fixed_components(options)) {
    refuse("the ", fixed_components(options), " fixed components count in the rank, so ",
           options.min_rank, " is too low");
  }
  // The default rule may count only half of the runs.
  const Index fewest = options.criterion == Criterion::witnesses ? 5 : 2, most = 4096;
  if (options.runs < fewest || options.runs > most) {
    refuse("the number of runs for each rank must be from ", fewest, " to ", most, ", not ",
           options.runs);
  }
  if (!(options.threshold >= -1 && options.threshold <= 1)) {
    refuse("the threshold of stability must be from -1 to 1, not ", options.threshold);
  }
  if (!(options.noise >= 0 && options.noise < 1)) {
    refuse("the noise must be at least 0 and below 1, not ", options.noise);
  }
  if (options.perturbation == Perturbation::poisson && beta <= 0) {
    refuse(option("perturbation", "poisson"),
           " draws zeros, whose loss is infinite under a beta of",
           " 0 or less, such as Itakura-Saito's: use ", option("perturbation", "uniform"));
  }
  if (options.iterations < 1) refuse("a search needs at least one iteration for each run");
  if (options.runs_at_once < 0) refuse("the number of runs at once can't be negative");
}

/// Many runs on one matrix. Every member is collective, but for the accessors.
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
    SelectOptions& search = settings.search;
    const AnyMatrix<T>& a = matrix.a;
    Objective& objective = settings.job.objective;
    objective.known.weighted = matrix.weights.has_value();
    together(a.comm(), [&] {
      check_search(search, objective.beta, a.shape());
      Job each = settings.job;
      each.checkpoints = search.checkpoints;
      check_job(each, solver.rule);
      check_given(search.fixed_w, Axis::rows, a.shape(), search.max_rank, objective.fixed.rows);
      check_given(search.fixed_h, Axis::cols, a.shape(), search.max_rank, objective.fixed.cols);
    });
    const Scan scan{solver.resources.threads};
    const bool is_sparse = workload_of(a).sparse;
    const bool only_stored = objective.known.observed_only &= is_sparse;
    const SurveyRules rules{search.missing, solver.rule.loss().allows_zeros(), !only_stored};
    std::vector<Survey> parts;
    matrix.totals(rules, [&] { return survey(a, scan, rules, parts); });
    totals = matrix_totals(a, solver.rule.beta, search.max_rank + 1);
    if (totals.entries == 0) {
      refuse("every entry of the matrix is zero: there is nothing to factorise");
    }
    if (search.min_rank > totals.lines) {
      refuse("the matrix has no rank above ", totals.lines,
             ", since its other rows or columns are empty, so ", search.min_rank, " is too high");
    }
    search.max_rank = std::min(search.max_rank, totals.lines);
    settings.can_hold_out = search.criterion == Criterion::witnesses &&
                            !(is_sparse && !only_stored && solver.rule.loss().can_leave_out());
    if (!search.checkpoints.folder.empty()) {
      const std::uint64_t input = fingerprint(a, scan, only_stored);
      const bool may_be_old = only_stored && search.missing && search.checkpoints.resume;
      records = {a.comm(), search.checkpoints, input, settings_checksum(),
                 may_be_old ? older::fingerprint_with_nan(input, a) : input};
    }
    scheduler_.emplace(matrix, solver, settings, records, progress_);
    if (!scheduler_->deals()) return;
    search.fixed_w = copied_to_all(search.fixed_w, Axis::rows);
    search.fixed_h = copied_to_all(search.fixed_h, Axis::cols);
  }

  RunSettings<T> settings;
  MatrixTotals totals;
  Records<T> records;

  Scheduler<T>& scheduler() { return *scheduler_; }
  const AnyCommunicator& comm() const { return matrix_.a.comm(); }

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

  /// Collective over the scheduler's matrix. The best H for a W of which this process has the
  /// scheduler's share.
  Factorization<T> refit_for_runs(const OpenJob<T>& open, const DenseBlock<T>& w) const {
    return h_for(open, scheduler_->matrix(), w);
  }

  /// The same, laid out like the caller's matrix, with the history of a run. W is then solved for
  /// that H, so that it is what `transform` gives the same rows.
  Factorization<T> result(const DenseBlock<T>& w, const std::vector<LossPoint>& history,
                          bool converged) const {
    Factorization<T> fit = h_for(solver_.open, matrix_, w);
    if (settings.job.objective.fixed.rows < w.shape().cols) {
      fit = solved(solver_.open, matrix_, Axis::cols, {fit.w, fit.h});
    }
    fit.history = history;
    fit.iterations = history.back().iteration;
    fit.stop_reason = converged ? StopReason::converged : StopReason::iterations;
    return fit;
  }

 private:
  Factorization<T> h_for(const OpenJob<T>& open, const PreparedMatrix<T>& matrix,
                         const DenseBlock<T>& w) const {
    const Index rank = w.shape().cols, first = scheduler_->shares().rows.rows.begin;
    const auto read = [&](Block block, DenseView<double> to) {
      copy(w.view().slice({block.rows.shifted(-first), block.cols}), to);
      w.storage().evict();
    };
    return solved(open, matrix, Axis::rows,
                  {{{matrix.a.rows(), rank}, read}, settings.search.fixed_h});
  }

  /// A fit with all of one factor held.
  Factorization<T> solved(const OpenJob<T>& open, const PreparedMatrix<T>& matrix, Axis held,
                          const ByAxis<GivenFactor>& given) const {
    Job job = settings.job;
    job.runs = {{.rank = given.rows.shape().cols, .given = given}};
    job.objective.fixed[held] = job.rank();
    job.least_start = slight_lift;
    job.stop.tolerance = Stop{}.tolerance;  // The problem is convex, so it needs no set length.
    Factorization<T> fit = std::move(open(matrix, job)->finish().front());
    together(matrix.a.comm(), [&] { set_aside(fit, scheduler_->shares()); });
    return fit;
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
  std::optional<Scheduler<T>> scheduler_;
};

}  // namespace dnmf::detail
