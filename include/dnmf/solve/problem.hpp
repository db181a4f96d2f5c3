// A call's matrix and options, checked, planned and measured, before any backend is involved.
#pragma once

#include <dnmf/batch/batcher.hpp>
#include <dnmf/batch/sizes.hpp>
#include <dnmf/core/budget.hpp>
#include <dnmf/solve/checks.hpp>
#include <dnmf/solve/empty_lines.hpp>
#include <dnmf/solve/neighbours.hpp>
#include <dnmf/solve/prepared.hpp>

namespace dnmf::detail {

/// A rule's loss, on a matrix of this kind.
inline Loss loss_of(const RuleTraits& rule, const Workload& work, Known known) {
  return rule.loss().on({.sparse = work.sparse,
                         .missing = known.missing,
                         .observed_only = known.observed_only,
                         .weighted = known.weighted,
                         .holdout = work.groups > 1});
}

/// Adds to a matrix's workload what a rule and some runs ask of it.
inline Workload with_runs(Workload work, const RuleTraits& rule, std::span<const RunSpec> runs,
                          const Objective& objective = {}) {
  work.weighted = objective.known.weighted;
  work.runs = std::ssize(runs);
  for (const RunSpec& run : runs) {
    work.rank = std::max(work.rank, run.rank);
    if (run.holdout_fold) work.groups = Holdout::groups;
    work.filtered = work.filtered || work.groups > 1 || run.noise.kind != Noise::Kind::none;
  }
  const Loss loss = loss_of(rule, work, objective.known);
  work.product = rule.product;
  work.summary_rows = std::max(rule.summary_rows, loss.summary_rows(work.rank));
  // A bound takes a second copy of the summaries, and tables of its own.
  if (objective.has_bounds()) work.summary_rows = 2 * (work.summary_rows + work.rank + 1);
  work.state_columns = rule.state_columns;
  work.skips_absent = loss.skips_absent();
  return work;
}

/// Collective. The sizes of a matrix. The processes agree on what decides the batches' axis.
template <Scalar T>
Workload workload_of(const AnyMatrix<T>& a) {
  const auto reader = std::make_shared<BlockReader<T>>(a);
  const Block mine = a.block();
  const bool holds = !mine.empty();
  const bool by_cols = reader->major() == Axis::cols && (reader->is_sparse() || reader->streamed());
  std::array<Index, 4> any{holds && reader->is_sparse(), holds && reader->streamed(),
                           holds && by_cols, !a.layout().is_first_copy(a.comm().rank())};
  sum_in_place(a.comm(), any);
  if (any[3] > 0)
    refuse("a replicated matrix can't be factorised by several processes: resplit it");
  if (a.rows() == 0 || a.cols() == 0) refuse("the matrix is empty: it is ", a.shape());
  const auto entries = [reader, mine](Block part) {
    return reader->entries(
        {part.rows.shifted(mine.rows.begin), part.cols.shifted(mine.cols.begin)});
  };
  return {.shape = a.shape(),
          .grid = a.layout().grid,
          .local = mine.shape(),
          .sparse = any[0] > 0,
          .streamed = any[1] > 0,
          .on_device = dynamic_cast<const OnDevice*>(reader->streamed()) != nullptr,
          .major = any[2] > 0 ? Axis::cols : Axis::rows,
          .entries = entries,
          .scalar_bytes = sizeof(T),
          .narrow_bytes = reader->narrow_type().bytes};
}

/// Collective. This process's plan, cut as finely as any process needs.
inline Plan agreed_plan(const AnyCommunicator& comm, const AnyBatcher& batcher,
                        const Workload& work) {
  Plan plan = together(comm, [&] { return batcher.plan(work); });
  std::array<Index, 5> most{plan.tiled, plan.batches, plan.tiles, plan.axis == Axis::rows,
                            plan.axis == Axis::cols};
  comm.reduce(reduction_of(most.data(), most.size(), Reduction::Operation::max));
  if (most[3] == most[4]) refuse("the batcher chose different axes on different processes");
  const bool all_resident = plan.resident_batches == plan.batches;
  plan.tiled = most[0] > 0;
  plan.batches = std::clamp<Index>(work.local.along(plan.axis), 1, most[1]);
  plan.tiles = std::clamp<Index>(work.local.along(other(plan.axis)), 1, most[2]);
  plan.resident_batches = plan.tiled ? 0 : all_resident ? plan.batches : plan.resident_batches;
  plan.keeps_filtered = plan.keeps_filtered && !plan.tiled && plan.batches == 1;
  return plan;
}

/// A power of four that brings the largest entry near 1, where a run might leave T's range.
template <Scalar T>
double rescaling(double largest, double beta) {
  const int exponent = largest > 0 ? std::ilogb(largest) : 0;
  const double power = std::max({2.0, beta, 2 - beta});
  const double safe = std::numeric_limits<T>::max_exponent * 0.56;
  return std::abs(exponent) * power <= safe ? 1 : std::ldexp(1.0, -(exponent / 2 * 2));
}

/// Another source, with a count of the bytes that are read from it.
template <Scalar T>
class CountedSource final : public BatchSource<T> {
 public:
  explicit CountedSource(const AnyMatrix<T>& a) : reader_(a) {}

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    bytes += reader_.stored_bytes(block);
    return reader_.read(block, slot);
  }
  StoredBatch<T> read_stored(Block block, BatchSlot<T>& slot) override {
    bytes += reader_.stored_bytes(block);
    return reader_.read_stored(block, slot);
  }
  NarrowType narrow_type() const override { return reader_.narrow_type(); }
  bool is_sparse() const override { return reader_.is_sparse(); }
  Axis major() const override { return reader_.major(); }
  Index entries(Block block) const override { return reader_.entries(block); }
  void read_ahead(Block block) override { reader_.read_ahead(block); }

  Index bytes = 0;

 private:
  BlockReader<T> reader_;
};

/// Puts a count on a streamed matrix's reads. It gives null for one in memory, a GPU's included.
template <Scalar T>
std::shared_ptr<CountedSource<T>> count_reads(AnyMatrix<T>& a) {
  if (!BlockReader<T>{a}.streamed() || device_source(a)) return nullptr;
  auto counted = std::make_shared<CountedSource<T>>(a);
  a = {a.comm(), a.layout(), StreamedBlock<T>{counted}};
  return counted;
}

/// After the rule's own state, a graph keeps each row's pull, and then a Stop may keep the row
/// as it was before the step.
inline RuleTraits with_state_for(const Job& job, RuleTraits rule, Index rank) {
  if (job.objective.has_graph()) rule.state_columns += rank;
  if (job.stop.keeps_rows(rule)) rule.state_columns += rank;
  return rule;
}

/// Collective. This process's part of a factor's graph, if it has one.
template <Scalar T>
std::optional<Neighbours<T>> neighbours_of(const AnyMatrix<T>& a, const Objective& objective,
                                           Axis axis) {
  const AnyTerm* const term = objective.smoothing(axis);
  if (term == nullptr) return std::nullopt;
  return Neighbours<T>{*term->graph, a.comm(), sharers_of(a.comm(), a.layout().grid, other(axis)),
                       a.layout().bounds(axis), axis == Axis::rows ? "W" : "H"};
}

template <Scalar T>
struct Problem {
  /// Collective. `resources` is what the backend offers a job of so many multiply-adds.
  Problem(const PreparedMatrix<T>& matrix, Job asked, RuleTraits traits,
          FunctionRef<Resources(double)> resources)
      : prepared(matrix),
        a(matrix.a),
        job(std::move(asked)),
        rule(with_state_for(job, std::move(traits), job.rank())),
        work(checked_workload()),
        loss(loss_of(rule, work, objective.known)),
        // These come before the plan, since a new communicator may take a GPU's memory.
        sharers{sharers_of(a.comm(), work.grid, Axis::rows),
                sharers_of(a.comm(), work.grid, Axis::cols)} {
    for (const Axis axis : both_axes) neighbours[axis] = neighbours_of(a, objective, axis);
    counted_ = count_reads(a);
    const auto visit = make_device_current(a);
    work.resources = resources(work_of(work) / work.runs);
    Index& device_memory = work.resources.device_memory;
    if (device_memory > 0) device_memory = std::max(device_memory, matrix.idle_device_memory());
    plan = agreed_plan(a.comm(), matrix.batcher, work);
    scan = {plan.threads, Budget{plan.host_bytes}.scan_bytes()};

    if (matrix.weights) remembered(*matrix.weights, {.of_weights = true});
    totals = remembered(a, survey_rules(1));
    check_totals();
    if (const double scale = rescaling<T>(totals.largest, rule.beta); scale != 1) {
      totals = remembered(a, survey_rules(scale));
      work.filtered = true;
      plan = agreed_plan(a.comm(), matrix.batcher, work);
    }
    mark_lines();
  }

  Problem(const Problem&) = delete;
  Problem& operator=(const Problem&) = delete;

  /// Collective. For when the values of A have changed. The rescaling stays as it was.
  void survey_again() {
    prepared.forget();
    totals = survey(a, scan, survey_rules(totals.scale), survey_parts_, work.resources, plan);
    check_totals();
    if (rescaling<T>(totals.largest * totals.scale, rule.beta) != 1) {
      refuse("the matrix's largest entry is now ", totals.largest,
             ", too far from what it was for this precision: begin a new fit");
    }
    mark_lines();
  }

  /// Of a streamed A, outside the loop.
  Index bytes_scanned() const { return counted_ ? counted_->bytes : 0; }

  double known_entries() const {
    return (loss.observed_only ? totals.stored : 1.0 * a.rows() * a.cols()) - totals.missing;
  }

  /// Of the rescaled entries that a run sees.
  double mean(const RunSpec& run) const {
    if (totals.sum == 0) return 0;
    if (!run.holdout_fold) return totals.sum / known_entries();
    double seen = 0;  // added up, not subtracted, so that no bit depends on a hidden entry
    for (int fold = 0; fold < Holdout::groups; ++fold) {
      if (fold != *run.holdout_fold) seen += totals.folds[fold].sum;
    }
    return seen / (0.9 * known_entries());
  }

  Loss loss_for(const RunSpec& run) const {
    const double tiny = std::pow(std::numeric_limits<T>::epsilon(), 1.5);
    Loss floored = loss;
    floored.floor = std::max<double>(mean(run) * tiny, std::numeric_limits<T>::min());
    return floored;
  }

  Filter filter(const RunSpec& run) const {
    Filter made{
        .noise = run.noise, .scale = totals.scale, .hides_as_nan = !loss.zeros_from_summary};
    if (run.holdout_fold) made.holdout = {job.seed, *run.holdout_fold};
    return made;
  }

  /// Whether the runs minimise ½‖A − WH‖² and nothing else.
  bool minimises_squares() const {
    return loss.is_frobenius() && !loss.weighted && !objective.has_penalties();
  }

  /// The rescaled loss is the caller's times this.
  double loss_scale() const { return std::pow(totals.scale, rule.beta); }
  /// And a factor is the caller's times this. One whose rows sum to 1 is never rescaled.
  double factor_scale(Axis axis) const {
    const std::optional<Axis> simplex = objective.simplex();
    if (!simplex) return std::sqrt(totals.scale);
    return simplex == axis ? 1 : totals.scale;
  }

  /// The terms of a run, in its own units.
  Bounds bounds(const RunSpec& run) const {
    const Scales scales{loss_scale(), {factor_scale(Axis::rows), factor_scale(Axis::cols)}};
    Bounds made{objective, run.rank, scales, run.reference};
    for (const Axis axis : both_axes) {
      if (!neighbours[axis]) continue;
      made.smoothing[axis] = {neighbours[axis]->degree, Neighbours<T>::steepest,
                              std::vector<double>(run.rank)};
    }
    return made;
  }

  Penalty penalty(Axis axis) const {
    const Penalty given = objective.penalty(axis);
    const auto rescaled = [&](double weight, double power) {
      const double most = std::sqrt(std::numeric_limits<T>::max());
      const double exponent =
          rule.beta * std::log2(totals.scale) - power * std::log2(factor_scale(axis));
      return weight == 0 ? 0 : std::min(weight * std::exp2(exponent), most);
    };
    return {rescaled(given.l1, 1), rescaled(given.l2, 2)};
  }

  Index fixed(Axis axis) const { return objective.fixed[axis]; }
  bool is_frozen(Axis axis) const { return fixed(axis) == work.rank; }
  /// Whether this process is the one that counts its rows of a factor, of those that hold them.
  bool counts(Axis axis) const { return sharers[axis].rank() == 0; }

  PreparedMatrix<T> prepared;
  AnyMatrix<T> a;  ///< the prepared matrix, for all reading outside the loop
  Job job;
  const Objective& objective = job.objective;
  RuleTraits rule;  ///< at the largest rank
  Workload work;
  Loss loss;  ///< with no floor
  /// The processes that hold the same range of an axis, and so the same rows of its factor.
  ByAxis<AnyCommunicator> sharers;
  ByAxis<std::optional<Neighbours<T>>> neighbours;
  Plan plan;
  Scan scan;
  Survey totals;
  std::vector<Index> filled_lines;  ///< the marks for the factor on the simplex, if there is one

 private:
  /// Collective.
  void mark_lines() {
    const std::optional<Axis> axis = objective.simplex();
    if (axis) filled_lines = mark_filled_lines(a, *axis, scan, sharers[*axis]);
  }

  /// Collective.
  Workload checked_workload() const {
    const Workload found = with_runs(workload_of(a), rule, job.runs, objective);
    together(a.comm(), [&] {
      check_job(job, rule);
      for (const RunSpec& run : job.runs) check_run(run, objective, found);
      if (found.weighted) check_weights(loss_of(rule, found, objective.known));
    });
    check_agreement(a.comm(), job, rule);
    return found;
  }

  void check_weights(const Loss& weighted) const {
    const BlockReader<T> entries{a}, weights{*prepared.weights};
    const bool alike = weights.is_sparse() == entries.is_sparse() &&
                       weights.major() == entries.major() &&
                       (entries.streamed() || weights.streamed() ||
                        weights.entries(a.block()) == entries.entries(a.block()));
    if (prepared.weights->layout() != a.layout() || (weighted.observed_only && !alike)) {
      refuse("the weights must be laid out and stored like the matrix");
    }
  }

  SurveyRules survey_rules(double scale) const {
    const Holdout first_fold = work.groups > 1 ? Holdout{job.seed, 0} : Holdout{};
    return {.allows_nan = objective.known.missing,
            .allows_zero = loss.allows_zeros(),
            .absent_is_zero = !loss.observed_only,
            .first_fold = first_fold,
            .scale = scale};
  }

  Survey remembered(const AnyMatrix<T>& matrix, const SurveyRules& rules) {
    survey_parts_.reserve(scan.threads);
    return prepared.totals(
        rules, [&] { return survey(matrix, scan, rules, survey_parts_, work.resources, plan); });
  }

  void check_totals() const {
    // Empty lines have zeros for an answer, once the other factor is known.
    if (totals.largest == 0 && (is_frozen(Axis::rows) || is_frozen(Axis::cols))) return;
    if (totals.largest == 0)
      refuse("every entry of the matrix is zero: there is nothing to factorise");
    if (totals.largest < std::numeric_limits<T>::min()) {
      refuse("the matrix's largest entry, ", totals.largest, ", is too small for this precision");
    }
  }

  std::shared_ptr<CountedSource<T>> counted_;
  std::vector<Survey> survey_parts_;
};

}  // namespace dnmf::detail
