// The steps of an online fit.
#pragma once

#include <dnmf/online/checkpoint.hpp>
#include <dnmf/online/optimism.hpp>
#include <dnmf/select/statistics.hpp>
#include <dnmf/solve/any_backend.hpp>
#include <dnmf/solve/surveyed.hpp>

namespace dnmf::detail {

/// Each piece is solved for the modes, and the modes are updated from sums over the pieces. That
/// takes the noise off them, but is slow to turn them or to find a new one. So now and then the
/// reservoir gets a whole fit, and its modes are taken if they are clearly better. The sums are
/// converted to them or, if that would hold them back, begin again from the reservoir.
///
/// Every member is collective, but for the accessors.
template <Scalar T>
class Learner {
 public:
  /// `open` is a backend's automatic solver. See OnlineFit for the rest.
  Learner(OpenJob<T> open, int threads, const AnyCommunicator& comm, Index size,
          const OnlineOptions& options);

  DenseMatrix<T> add(const AnyMatrix<T>& piece);

  DenseMatrix<T> modes() const {
    const DenseBlock<T> tall = tall_modes();
    return {comm_, layout_, DenseBlock<T>{upright(kept(), tall.view()), tall.storage()}};
  }
  Index lines() const { return state_.counts.lines; }
  double relative_error() const { return error_; }

  void checkpoint(const std::filesystem::path& folder) { stored(folder).save(state_); }
  bool resume(const std::filesystem::path& folder) {
    OnlineState<T> found = empty_state();
    if (!stored(folder).load(found)) return false;
    state_ = std::move(found);
    return true;
  }

 private:
  struct Solved {
    DenseMatrix<T> coefficients;
    double loss = HUGE_VAL;
    double unexplained = 1;  ///< the share of the sum of squares
  };

  template <Element Value>
  static DenseView<Value> upright(Axis axis, DenseView<Value> tall) {
    return axis == Axis::rows ? tall : tall.transposed();
  }

  Axis adds() const { return options_.adds; }
  Axis kept() const { return other(options_.adds); }
  Index length() const { return layout_.shape().along(kept()); }
  Range own_rows() const { return layout_.range(comm_.rank(), kept()); }
  /// This process's rows of a factor. Those of H are on every process.
  FactorShare share_of(Axis axis) const {
    return {.comm = axis == Axis::rows ? comm_ : AnyCommunicator{SelfCommunicator{}},
            .rows = {},
            .scratch = {},
            .threads = threads_};
  }

  /// That of the modes.
  Layout checked_layout(Index size) const {
    Job job = job_;
    job.runs = {RunSpec{.rank = options_.rank}};
    const RuleTraits rule = together(comm_, [&] {
      if (!(options_.forget > 0 && options_.forget <= 1)) {
        refuse(option("forget"), " must be above 0 and at most 1, not ", options_.forget);
      }
      if (size < 0) refuse("a piece can't have ", size, " lines");
      check_run(job.runs[0], job.objective, {});
      RuleTraits traits = traits_of(Method{}, job.objective, options_.rank);
      check_job(job, traits);
      return traits;
    });
    if (max_of(comm_, options_.forget) != -max_of(comm_, -options_.forget)) {
      refuse("every process must give the same ", option("forget"));
    }
    check_agreement(comm_, job, rule);
    const Shape empty = kept() == Axis::rows ? Shape{size, 0} : Shape{0, size};
    const Layout layout = layout_of_blocks(comm_, empty, RowPartition{});
    if (layout.shape().along(kept()) == 0) refuse("the modes of an online fit can't be empty");
    return factor_layout(layout, kept(), options_.rank);
  }

  OnlineState<T> empty_state() const {
    return together(comm_, [&] {
      const Index own = own_rows().size();
      return OnlineState<T>{
          {own, length(), options_.rank, options_.beta, is_least_squares(job_.objective), threads_},
          {comm_, options_, own}};
    });
  }

  OnlineCheckpoint<T> stored(const std::filesystem::path& folder) const {
    const Words settings{word(length()), word(options_.rank), word(Index(adds())),
                         sizeof(T),      word(options_.beta), job_.objective.known.checksum()};
    return {comm_, folder, own_rows(), length(), kept() == Axis::cols, checksum_of(settings)};
  }

  void check(const AnyMatrix<T>& piece) const {
    if (piece.shape().along(kept()) != length()) {
      refuse("each piece must have ", length(), kept() == Axis::rows ? " rows" : " columns",
             ", and this one is ", piece.shape());
    }
    if (piece.layout().grid != layout_.grid ||
        piece.layout().bounds(kept()) != layout_.bounds(kept())) {
      refuse("each piece must be cut by rows, as the online fit was told at its start");
    }
  }

  void begin_from(const GivenFactor& start) {
    together(comm_, [&] {
      check_given(start, kept(), layout_.shape(), options_.rank, 0);
      const Block mine = Block::oriented(kept(), own_rows(), {0, options_.rank});
      const DenseBlock<double> read{mine.shape()};
      start.read(mine, read.mutable_view());
      for_each_entry(read.view(), [](Index, Index, double value) {
        check_at_least_zero("each entry of the first modes", value);
      });
      state_.past.take(upright(kept(), read.view()));
    });
    state_.counts.has_modes = 1;
  }

  DenseBlock<T> tall_modes() const {
    const DenseBlock<T> tall{state_.past.modes.shape()};
    copy(state_.past.modes.view(), tall.mutable_view());
    return tall;
  }

  GivenFactor given_modes() const {
    const auto read = [this](Block block, DenseView<double> to) {
      const Range rows = block.along(kept()).shifted(-own_rows().begin);
      copy(upright(kept(), state_.past.modes.view().slice({rows, block.along(adds())})), to);
    };
    return {layout_.shape(), read};
  }

  /// The job from the modes and any coefficients.
  Job from_modes(const GivenFactor& coefficients) const {
    Job job = job_;
    job.runs = {RunSpec{.rank = options_.rank}};
    job.runs[0].given[kept()] = given_modes();
    job.runs[0].given[adds()] = coefficients;
    return job;
  }

  Solved solve(const PreparedMatrix<T>& matrix, bool penalises = true) const {
    if (state_.counts.has_modes == 0 || matrix.a.shape().size() == 0) {
      const Layout layout = factor_layout(matrix.a.layout(), adds(), options_.rank);
      return {{comm_, layout, DenseBlock<T>{layout.block(comm_.rank()).shape(), adds()}}};
    }
    Job job = from_modes({});
    job.objective.fixed[kept()] = options_.rank;
    job.objective.terms[kept()].clear();
    if (!penalises) job.objective.terms = {};
    const Factorization<T> fit = std::move(open_(matrix, job)->finish().front());
    return {adds() == Axis::rows ? fit.w : fit.h, fit.loss,
            fit.relative_error * fit.relative_error};
  }

  /// How many times the modes' penalty goes with lines of some weight.
  double share_of_penalty(double weight) const {
    return weight / (options_.penalises_each_line ? 1 : state_.counts.remembered);
  }

  /// Multiplies the sums by `decay`, adds those of some lines, and updates the modes.
  void learn(const PreparedMatrix<T>& matrix, const DenseMatrix<T>& coefficients, double decay) {
    Job job = from_modes(coefficients);
    job.objective.fixed[adds()] = options_.rank;
    job.objective.terms = {};
    job.effort = Effort::rough;
    job.stop.iterations = 0;
    const auto [product, scale] = open_(matrix, job)->product_for(kept());
    double& weight = state_.counts.weight;
    weight = decay * weight + static_cast<double>(matrix.a.shape().along(adds()));
    const Penalty penalty = job_.objective.uniform(kept());
    state_.past.add(decay, product.view(), scale, moments_of(coefficients).view(),
                    {share_of_penalty(weight) * penalty.l1, share_of_penalty(weight) * penalty.l2});
    // A penalty on the coefficients alone could be escaped by ever longer modes.
    if (!job_.objective.terms[adds()].empty() && job_.objective.terms[kept()].empty()) {
      state_.past.rescale(share_of(kept()).lengths(state_.past.modes));
    }
  }

  /// As Past has them.
  DenseBlock<double> moments_of(const DenseMatrix<T>& coefficients) const {
    const Index k = options_.rank;
    const DenseBlock<T> x = as_tall(coefficients);
    std::vector<double> sums = share_of(adds()).products(x, x);
    const std::vector<double> totals = share_of(adds()).added_up(column_totals(x));
    sums.insert(sums.end(), totals.begin(), totals.begin() + k);
    const DenseBlock<double> moments{Shape{k + 1, k}};
    std::ranges::copy(sums, moments.mutable_view().data);
    return moments;
  }

  DenseBlock<T> as_tall(const DenseMatrix<T>& coefficients) const {
    return DenseBlock<T>{upright(adds(), coefficients.local().view()),
                         coefficients.local().storage()};
  }

  Index capacity_for(const Survey& piece, Index lines) const {
    const double each = std::max(piece.stored / static_cast<double>(lines), 1.0);
    const double least = tuning::kept_for_a_component * static_cast<double>(options_.rank);
    const double entries =
        std::max(least * static_cast<double>(length()), tuning::fewest_kept_entries);
    return static_cast<Index>(std::max(least, std::min(entries / each, tuning::most_short_lines)));
  }

  bool has_unused_modes() const {
    const auto is_used = [&](Index j) { return state_.past.is_used(j); };
    const Index used = std::ranges::count_if(std::views::iota(Index{0}, options_.rank), is_used);
    return used < std::min(options_.rank, length()) && (!is_started_ || state_.counts.weight > 0);
  }

  /// The fit of a reservoir of so many lines. It goes on from the modes, unless those are of few
  /// lines or have just been surprised. The very first lines are themselves the best modes.
  Job renewal(Index count, const DenseMatrix<T>& coefficients) const {
    const OnlineCounts& counts = state_.counts;
    Job job = from_modes(coefficients);
    job.objective = job.objective.sampled(adds(), share_of_penalty(static_cast<double>(count)));
    job.stop = {tuning::renewal_iterations, tuning::renewal_tolerance};
    job.least_start = slight_lift;
    if (is_started_ && counts.weight == 0) return job;
    if (!has_unused_modes() && !counts.eras.is_new() && count < counts.lines) return job;
    job.runs = {RunSpec{.rank = std::min({options_.rank, count, length()})}};
    if (job.rank() < count) return job;
    const auto read_lines = [this](Block block, DenseView<double> to) {
      state_.reservoir.read(block.along(kept()).shifted(-own_rows().begin), upright(kept(), to));
    };
    const auto read_identity = [](Block block, DenseView<double> to) {
      for_each_entry(to, [&](Index i, Index j, double) {
        to(i, j) = block.rows.begin + i == block.cols.begin + j ? 1 : 0;
      });
    };
    job.runs[0].given[kept()] = {factor_layout(layout_, kept(), count).shape(), read_lines};
    job.runs[0].given[adds()] = {{count, count}, read_identity};
    job.stop.iterations = 1;
    return job;
  }

  /// Fits the reservoir, and takes its modes if they are better. It returns whether it did.
  bool renew() {
    OnlineCounts& counts = state_.counts;
    const PreparedMatrix<T> all{state_.reservoir.matrix(), AutoBatcher{}};
    const Index count = all.a.shape().along(adds());
    const Survey totals = surveyed(all, job_.objective, {threads_});
    if (totals.nonzeros == 0) return false;
    const Solved present = solve(all);
    const Job job = renewal(count, present.coefficients);
    const Factorization<T> fit = std::move(open_(all, job)->finish().front());

    // The present modes were not fitted to these lines' noise, unless these are all there are.
    const Gaps<T> gaps{job.objective.known.observed_only && workload_of(all.a).sparse};
    const double by_noise = optimism(all.a, fit, adds(), gaps, totals.stored - totals.missing);
    const double margin = std::min(by_noise, tuning::most_optimism) + tuning::least_renewal;
    const bool is_better =
        counts.weight == 0 || count == counts.lines || fit.loss < present.loss * (1 - margin);
    const double share = is_better ? fit.relative_error * fit.relative_error : present.unexplained;
    counts.eras.note_try(is_better, share * totals.squares, totals.squares, count);
    if (!is_better) return false;
    const DenseBlock<T> before = tall_modes(),
                        found = in_order_of(before, tall_factor(fit, kept()));
    counts.has_modes = 1;
    state_.past.take(found.view());
    const DenseMatrix<T> coefficients = solve(all).coefficients;
    if (count < counts.lines && counts.weight > 0) {
      state_.past.convert(before.view(), mixture_of(before).view());
      learn(all, coefficients, 1);
      if (solve(all).loss * (1 - margin) < fit.loss) return true;
      state_.past.take(found.view());
    }
    learn(all, coefficients, 0);
    return true;
  }

  /// New modes, each in the place of the old one that it is most like, so that a mode's
  /// coefficients stay in their row. Where no penalty sets their scale, they get length 1.
  DenseBlock<T> in_order_of(const DenseBlock<T>& old, const DenseBlock<T>& found) const {
    const Index k = options_.rank, rank = found.shape().cols;
    const FactorShare share = share_of(kept());
    const std::vector<double> lengths = share.lengths(found), theirs = share.lengths(old);
    std::vector<double> cosines = share.products(found, old);
    for (Index e = 0; e < rank * k; ++e) cosines[e] *= reciprocal(lengths[e / k] * theirs[e % k]);
    cosines.resize(k * k);
    const std::vector<Index> source = best_assignment({cosines.data(), k, k});
    const DenseBlock<T> ordered{old.shape()};
    const DenseView<T> to = ordered.mutable_view();
    for_each_entry(to, [&](Index i, Index j, T) {
      if (source[j] >= rank) return;
      const double scale = job_.objective.has_terms() ? 1 : reciprocal(lengths[source[j]]);
      to(i, j) = static_cast<T>(found.view()(i, source[j]) * scale);
    });
    return ordered;
  }

  /// Row j has the coefficients of another mode j, on every process.
  DenseBlock<double> mixture_of(const DenseBlock<T>& others) const {
    const Index k = options_.rank, mine = adds() == Axis::cols || comm_.rank() == 0 ? k : 0;
    const auto lines = wrap(comm_, upright(kept(), others.view().slice_cols({0, mine})));
    const DenseBlock<T> found = as_tall(solve({lines, AutoBatcher{}}, false).coefficients);
    const DenseBlock<double> mixture{Shape{k, k}};
    if (comm_.rank() == 0) copy(found.view(), mixture.mutable_view());
    sum_in_place(comm_, std::span(mixture.mutable_view().data, k * k));
    return mixture;
  }

  OpenJob<T> open_;
  int threads_;
  AnyCommunicator comm_;
  OnlineOptions options_;
  bool is_started_ = bool{options_.start};  ///< from the caller's modes
  Job job_;                                 ///< with no runs
  Layout layout_;                           ///< of the modes
  OnlineState<T> state_;
  double error_ = 0;
};

template <Scalar T>
Learner<T>::Learner(OpenJob<T> open, int threads, const AnyCommunicator& comm, Index size,
                    const OnlineOptions& options)
    : open_(std::move(open)),
      threads_(threads),
      comm_(comm),
      options_(options),
      job_(job_without_runs(Options{.seed = options.seed,
                                    .penalty_w = options.penalty_w,
                                    .penalty_h = options.penalty_h,
                                    .missing = options.missing,
                                    .observed_only = options.observed_only},
                            options.beta)),
      layout_(checked_layout(size)),
      state_(empty_state()) {
  if (is_started_) begin_from(std::exchange(options_.start, {}));
}

template <Scalar T>
DenseMatrix<T> Learner<T>::add(const AnyMatrix<T>& piece) {
  const MaskedTraps masked;
  check(piece);
  const PreparedMatrix<T> matrix{piece, AutoBatcher{}};
  const Index lines = piece.shape().along(adds());
  if (lines == 0) return solve(matrix).coefficients;
  const Survey totals = surveyed(matrix, job_.objective, {threads_});
  Solved solved = solve(matrix);

  OnlineCounts& counts = state_.counts;
  double decay = std::pow(options_.forget, lines);
  if (counts.capacity == 0 && totals.nonzeros > 0) counts.capacity = capacity_for(totals, lines);
  counts.remembered = decay * counts.remembered + static_cast<double>(lines);
  counts.eras.note(solved.unexplained * totals.squares, totals.squares, lines, decay,
                   counts.lines >= tuning::lines_for_surprise * options_.rank);
  if (totals.nonzeros > 0) {
    const double boost = std::max(
        tuning::share_of_new * counts.remembered / static_cast<double>(counts.eras.age), 1.0);
    state_.reservoir.offer(piece, counts.lines, boost, counts.capacity);
  }
  counts.lines += lines;

  // The caller's modes stay until there are enough lines to improve on them.
  const bool is_early =
      std::ssize(state_.reservoir.lines) <= 2 * options_.rank && counts.lines <= counts.capacity;
  const bool waits = is_started_ && is_early && counts.weight == 0;
  const bool can_grow = (is_early || counts.has_modes == 0) && has_unused_modes() &&
                        solved.unexplained > tuning::least_unexplained;
  if (!waits && totals.nonzeros > 0 && (can_grow || counts.eras.is_due()) && renew()) {
    solved = solve(matrix);
    decay = std::max(tuning::share_of_past * counts.remembered / counts.weight, 1.0);
  }
  if (!waits && counts.has_modes != 0) learn(matrix, solved.coefficients, decay);
  error_ = totals.nonzeros > 0 ? std::sqrt(solved.unexplained) : 0;
  return solved.coefficients;
}

#ifdef DNMF_PRECOMPILED
extern template class Learner<float>;
extern template class Learner<double>;
#endif

}  // namespace dnmf::detail
