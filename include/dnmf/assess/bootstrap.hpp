// Intervals for the entries of both factors, from fits of parts of the matrix.
#pragma once

#include <dnmf/assess/component_spread.hpp>
#include <dnmf/assess/draws.hpp>
#include <dnmf/solve/factorize.hpp>
#include <dnmf/view/line_values.hpp>
#include <dnmf/view/view.hpp>

namespace dnmf {

/// Every process must give the same options.
struct BootstrapOptions {
  Index runs = 100;
  Index block = 1;            ///< so many consecutive samples are drawn together
  Axis samples = Axis::rows;  ///< the lines that are independent of each other
  Index memory = 0;           ///< bytes that draws may be held in; 0 for no cap
  std::filesystem::path scratch{};
  /// Of a robust fit: its limit times its scale. A weighted residual counts as no more than this.
  double outlier_limit = HUGE_VAL;
};

/// 95% intervals for each entry, laid out like the factors. An end is infinite where a line has
/// too few entries to tell.
template <Scalar T>
struct Intervals {
  DenseMatrix<T> w_low;
  DenseMatrix<T> w_high;
  DenseMatrix<T> h_low;
  DenseMatrix<T> h_high;
  /// For each component, the share of the draws in which it came back; 1 for one that was held.
  std::vector<double> mapped;
  double share = 1;  ///< of the samples that a draw had
};

namespace detail {

inline void check_bootstrap(const BootstrapOptions& options) {
  constexpr Index most = 100'000;
  if (options.runs < 2 || options.runs > most) {
    refuse(option("runs"), " must be from 2 to ", most, ", not ", options.runs);
  }
  if (options.block < 1) refuse(option("block"), " must be 1 or more, not ", options.block);
}

/// The ends of the samples' factor, and those of the other one.
template <Scalar T>
Intervals<T> intervals_of(const Ends<T>& amounts, const Ends<T>& components,
                          std::vector<double> mapped, double share = 1) {
  const bool by_rows = amounts[0].axis == Axis::rows;
  const Ends<T>&w = by_rows ? amounts : components, &h = by_rows ? components : amounts;
  return {w[0].matrix, w[1].matrix, h[0].matrix, h[1].matrix, std::move(mapped), share};
}

/// Collective. The intervals of a model whose components were all held.
template <Scalar T>
Intervals<T> held_intervals(const Observations<T>& data, const Tall<T>& amounts,
                            const Tall<T>& known, const std::optional<Tall<T>>& allowed,
                            const Redrawing& how, const ShareDone& tell) {
  Catalogue<T> catalogue{known, allowed, data};
  return intervals_of<T>(redrawn_ends(data, catalogue, amounts, how, tell), {known, known},
                         std::vector<double>(known.width, 1));
}

/// Fits each draw from the model, under the model's own objective. Every member is collective.
template <Scalar T>
class Bootstrap {
 public:
  /// `job` has the model's objective, and its fixed components are the factors' first.
  Bootstrap(const PreparedMatrix<T>& matrix, const BoundSolver<T>& solver, Job job,
            const BootstrapOptions& options, const Budget& budget)
      : matrix_(matrix),
        solver_(solver),
        job_(std::move(job)),
        options_(options),
        data_{matrix.a, matrix.weights, job_.objective.beta, job_.objective.known, budget} {
    check_bootstrap(options);
    job_.measures = job_.normalize = job_.trace = false;
    job_.progress = {};
    job_.checkpoints = {};
    if (comm().size() > 1 || !solver.open_on_one_thread) return;
    // Only the calling thread may use the caller's communicator, even one of a single process.
    const auto alone = [](AnyMatrix<T>& a) { a = {SelfCommunicator{}, a.layout(), a.local()}; };
    alone(matrix_.a);
    if (matrix_.weights) alone(*matrix_.weights);
  }

  /// The factors are laid out like the matrix. With `by_length`, components that have no scale of
  /// their own are compared at equal lengths, and otherwise at equal sums.
  Intervals<T> intervals(const ByAxis<DenseMatrix<T>>& model, bool by_length,
                         const ShareDone& tell) const {
    const Tall<T> amounts{model[axis_], axis_}, components{model[other(axis_)], other(axis_)};
    const Index k = amounts.width, samples = matrix_.a.shape().along(axis_);
    if (samples / 2 < k || samples / options_.block < 2) {
      refuse(samples, " ", line_name(axis_), "s are too few to draw from: a half of them must be ",
             "at least the rank, ", k, ", and at least the ", option("block"), ", ",
             options_.block);
    }
    const Factorization<T> refit = fit_from(solver_.open, matrix_, {model.rows, model.cols}, 1);
    const Draws draws{samples, options_.block, share_to_draw(amounts), job_.seed};
    const ComponentScales scales{job_.objective.simplex() ? k : job_.objective.fixed_components(),
                                 by_length};
    ComponentSpread<T> spread{components,    side(refit, other(axis_)), scales,
                              options_.runs, draws.shrinking(),         data_};
    matrix_.exchange_engine({});
    fit_draws(draws, refit, [&](Index draw, const Factorization<T>& fit) {
      spread.add(side(fit, other(axis_)));
      together(comm(), [&] {
        if (tell) tell(share_of_draws * (draw + 1.0) / options_.runs);
      });
    });
    Catalogue<T> learnt{components, std::nullopt, data_};
    const Ends<T> ends = normal_ends(data_, learnt, amounts, spread.mixing(),
                                     options_.outlier_limit, [&](double done) {
                                       if (tell) tell(std::lerp(share_of_draws, 1.0, done));
                                     });
    restrain(amounts, ends);
    const Ends<T> of_components = spread.ends(data_);
    open_where_unknown(of_components);
    return intervals_of(ends, of_components, spread.mapped(), draws.share());
  }

 private:
  /// A draw has at least so many entries for each unknown of the components, and so many samples
  /// that carry each component. Fits of such draws vary as the square root of their size says.
  static constexpr double entries_an_unknown = 100, carriers_a_component = 100;
  static constexpr double share_of_draws = 0.9;  ///< of the time, roughly

  /// Some of the samples, with their numbers in the whole matrix.
  struct Part {
    PreparedMatrix<T> matrix;
    Picks samples;
  };

  const AnyCommunicator& comm() const { return matrix_.a.comm(); }
  static Tall<T> side(const Factorization<T>& fit, Axis axis) {
    return {axis == Axis::rows ? fit.w : fit.h, axis};
  }

  Factorization<T> fit_from(const OpenJob<T>& open, const PreparedMatrix<T>& matrix,
                            const ByAxis<GivenFactor>& start, double share) const {
    Job job = job_;
    job.runs = {RunSpec{.rank = start.rows.shape().cols, .given = start}};
    // A term that needs a reference sizes itself for the matrix that it is given.
    if (!job.objective.needs_reference()) job.objective = job.objective.sampled(axis_, share);
    return std::move(open(matrix, job)->finish().front());
  }

  /// A half, or less where the matrix is so large that less will do. It reads the matrix once.
  double share_to_draw(const Tall<T>& amounts) const {
    const Index k = amounts.width;
    std::vector<double> sums(2 * k);
    amounts.for_each([&](Index line) {
      for (Index c = 0; c < k && amounts.counts(); ++c) {
        const double square = 1.0 * amounts(line, c) * amounts(line, c);
        sums[c] += square;
        sums[k + c] += square * square;
      }
    });
    sum_in_place(comm(), sums);
    const bool counts_zeros = data_.skips_absent();
    const Scan scan{data_.budget.threads, data_.budget.piece_bytes()};
    const auto evidence = sum_of_terms(matrix_.a, scan, [&](T value, Index, Index) {
      return value > 0 || (counts_zeros && value == 0) ? 1U : 0U;
    });
    double share =
        entries_an_unknown * k * matrix_.a.shape().along(other(axis_)) / (evidence + 1.0);
    for (Index c = 0; c < k; ++c) {
      if (sums[c] > 0)
        share = std::max(share, carriers_a_component * sums[k + c] / sums[c] / sums[c]);
    }
    // A power of two doesn't depend on the order of the sums.
    return max_of(comm(), std::min(std::exp2(std::ceil(std::log2(share))), 0.5));
  }

  /// Those of a part's samples that are wanted.
  Part narrowed(const Part& from, const Picks& wanted, bool holds, const Budget& budget) const {
    const AnyCommunicator& group = from.matrix.a.comm();
    const Picks kept = together(group, [&] {
      return Picks{wanted.size(), from.samples.size(), budget,
                   [&](Index n) { return from.samples.before(wanted[n]); }};
    });
    const auto select = [&](const AnyMatrix<T>& all) {
      MatrixView<T> view{all, budget};
      together(group, [&] { view.select(axis_, kept); });
      return holds ? view.held() : view.streamed();
    };
    Part part{{select(from.matrix.a), matrix_.batcher}, wanted};
    if (from.matrix.weights) part.matrix.weights = select(*from.matrix.weights);
    return part;
  }

  Factorization<T> fit_draw(const OpenJob<T>& open, const Part& part,
                            const Factorization<T>& refit) const {
    const Tall<T> amounts = side(refit, axis_);
    const auto read = [&](Block block, DenseView<double> to) {
      const Index first = block.along(axis_).begin, first_c = block.along(other(axis_)).begin;
      const DenseView<double> tall = axis_ == Axis::rows ? to : to.transposed();
      for_each_entry(tall, [&](Index i, Index c, double) {
        tall(i, c) = amounts(part.samples[first + i], first_c + c);
      });
      amounts.evict();
    };
    ByAxis<GivenFactor> start{refit.w, refit.h};
    start[axis_] = {Block::oriented(axis_, {0, part.samples.size()}, {0, amounts.width}).shape(),
                    read};
    return fit_from(open, part.matrix, start, 1.0 * part.samples.size() / part.samples.among());
  }

  /// How many draws the memory holds.
  Index draws_held(const Draws& draws) const {
    if (options_.memory == 0) return options_.runs + data_.budget.threads;
    const double bytes = BlockReader<T>{matrix_.a}.bytes(matrix_.a.block()) * draws.share() *
                         (matrix_.weights ? 2 : 1);
    return -max_of(comm(), -static_cast<Index>(options_.memory / (bytes + 1)));
  }

  /// Gives the fits in the order of the draws. Of a streamed matrix, one read fetches the samples
  /// of as many draws as the memory holds. A single process gives each of its threads a draw.
  void fit_draws(const Draws& draws, const Factorization<T>& refit,
                 FunctionRef<void(Index, const Factorization<T>&)> take) const {
    const Index held = draws_held(draws);
    const bool is_streamed =
        max_of<Index>(comm(), BlockReader<T>{matrix_.a}.streamed() ? 1 : 0) > 0;
    const bool pools = is_streamed && held >= 3;
    const bool spreads =
        comm().size() == 1 && solver_.open_on_one_thread && (pools || !is_streamed);
    const Index at_once = spreads ? std::clamp<Index>(held / 3, 1, data_.budget.threads) : 1;
    Budget budget = data_.budget;
    if (at_once > 1) budget.threads = 1;
    const auto samples_of = [&](Range some) {
      return together(comm(), [&] { return draws.samples_of(some, budget); });
    };
    const Part whole{matrix_, Picks{matrix_.a.shape().along(axis_)}};
    const bool holds_all = (held - at_once) * draws.share() >= 1;
    for_each_piece(
        {0, options_.runs}, pools && !holds_all ? held - at_once : options_.runs, [&](Range group) {
          const Part pool = pools ? narrowed(whole, samples_of(group), true, data_.budget) : whole;
          for_each_piece(group, at_once, [&](Range some) {
            std::vector<std::optional<Factorization<T>>> fits(some.size());
            const auto fit_one = [&](int n) {
              const Part part = narrowed(pool, samples_of({some.begin + n, some.begin + n + 1}),
                                         held > 0, budget);
              fits[n] =
                  fit_draw(at_once > 1 ? solver_.open_on_one_thread : solver_.open, part, refit);
            };
            at_once > 1 ? on_threads(static_cast<int>(some.size()), fit_one) : fit_one(0);
            for (Index n = 0; n < some.size(); ++n) take(some.begin + n, *fits[n]);
          });
        });
  }

  /// Amounts that were held have no spread, and those on the simplex are at most 1.
  void restrain(const Tall<T>& amounts, const Ends<T>& ends) const {
    const bool are_shares = job_.objective.simplex() == axis_;
    const auto restrain_line = [&](Index line) {
      for (Index c = 0; c < amounts.width; ++c) {
        T &low = ends[0].at(line, c), &high = ends[1].at(line, c);
        if (c < job_.objective.fixed[axis_]) low = high = amounts(line, c);
        if (are_shares) high = std::max(std::min<T>(high, 1), amounts(line, c));
      }
    };
    for_each_evicting<4_KiB>(amounts.lines, restrain_line, amounts, ends[0], ends[1]);
  }

  /// A line of the components with no more known entries than unknowns could be anything, though
  /// the draws may all agree on it. This reads a matrix with gaps once.
  void open_where_unknown(const Ends<T>& ends) const {
    const bool skips_absent = data_.skips_absent();
    if (!skips_absent && !job_.objective.known.missing) return;
    const Axis axis = other(axis_);
    const AnyMatrix<T>& a = matrix_.a;
    LineValues<Index> counts;  // of the known entries, or else of the unknown ones
    together(comm(), [&] {
      counts = {a.block().along(axis), nullptr};
      for_each_line<T>(a, {1, data_.budget.piece_bytes()}, [&](int, const Line<T>& line) {
        for (Index e = 0; e < line.size; ++e) {
          const auto [i, j] = line.place(e);
          if (std::isnan(line.values[e]) != skips_absent) ++counts[axis == Axis::rows ? i : j];
        }
      });
    });
    counts.sum_over(sharers_of(comm(), a.layout().grid, axis));
    const Index k = ends[0].width, fixed = job_.objective.fixed[axis];
    const T most = job_.objective.simplex() == axis ? 1 : std::numeric_limits<T>::infinity();
    const auto open = [&](Index line) {
      const Index known = skips_absent ? counts[line] : a.shape().along(axis_) - counts[line];
      for (Index c = fixed; c < k && known <= k - fixed; ++c) {
        ends[0].at(line, c) = 0, ends[1].at(line, c) = most;
      }
    };
    for_each_evicting<4_KiB>(ends[0].lines, open, ends[0], ends[1]);
  }

  PreparedMatrix<T> matrix_;
  const BoundSolver<T>& solver_;
  Job job_;
  BootstrapOptions options_;
  Axis axis_ = options_.samples;
  Observations<T> data_;
};

}  // namespace detail

/// Collective. Intervals for a fit of `a` that `rule` and `options` gave, on the CPU.
///
/// The components' come from fits of parts of the samples, and the amounts' from each sample's own
/// noise. If all of one factor was held, each sample's noise is drawn anew instead. Throws for a
/// number out of range, or too few samples.
template <LocalBlock Local, Partition P, detail::RuleOrAutoOn<Cpu, typename Local::value_type> Rule,
          Scalar T>
  requires std::same_as<T, typename Local::value_type>
Intervals<T> bootstrap(const DistMatrix<Local, P>& a, const Factorization<T>& fit, const Rule& rule,
                       const Options& options, const BootstrapOptions& draws = {}) {
  using namespace detail;
  const Job job = together(a.comm(), [&] {
    check_bootstrap(draws);
    if (options.normalize && options.fixed_w + options.fixed_h > 0) {
      refuse("a fit with fixed components must not be normalised before its bootstrap");
    }
    if (fit.w.layout() != factor_layout(a.layout(), Axis::rows, options.rank) ||
        fit.h.layout() != factor_layout(a.layout(), Axis::cols, options.rank)) {
      refuse("the fit is not one of this matrix, in this layout and at this rank");
    }
    return job_of(options, beta_of(rule));
  });
  const PreparedMatrix<T> matrix{a, AutoBatcher{}, options.weights};
  const Budget budget{draws.memory, draws.scratch};
  const ByAxis<DenseMatrix<T>> factors{fit.w, fit.h};
  for (const Axis held : both_axes) {
    if (job.objective.fixed[held] < options.rank) continue;
    return held_intervals<T>({a, matrix.weights, job.objective.beta, job.objective.known, budget},
                             {factors[other(held)], other(held)}, {factors[held], held}, {},
                             {.draws = draws.runs,
                              .seed = options.seed,
                              .outlier_limit = draws.outlier_limit,
                              .are_shares = job.objective.simplex() == other(held)},
                             {});
  }
  const auto on = [&](Cpu backend) -> OpenJob<T> {
    return [&rule, backend](const PreparedMatrix<T>& part, const Job& each) {
      return open_with<Cpu, T>(backend, part, rule, each);
    };
  };
  BoundSolver<T> solver;
  solver.open = on(Cpu{});
  solver.open_on_one_thread = on(Cpu{{.threads = 1}});
  return Bootstrap<T>{matrix, solver, job, draws, budget}.intervals(factors, options.normalize, {});
}

}  // namespace dnmf
