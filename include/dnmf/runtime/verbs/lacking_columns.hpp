// Keeps a model's scale for new rows that lack some of its columns. A step that sizes rows has then
// seen only a part of each row and made it too large, so the model predicts the rest.
#pragma once

#include <dnmf/prepare/match.hpp>
#include <dnmf/runtime/verbs/fit_task.hpp>
#include <dnmf/solve/automatic/stand_ins.hpp>
#include <dnmf/solve/checkpoint.hpp>

namespace dnmf::detail {

/// Calls visit(lines, values) on pieces of a factor. Each line is a row of `values`.
inline void read_in_pieces(const GivenFactor& factor, Axis axis, Range lines, const Budget& budget,
                           FunctionRef<void(Range, DenseView<double>)> visit) {
  const Index k = factor.shape().along(other(axis));
  const Index most = budget.piece_bytes() / (size_of<double> * k) + 1;
  std::vector<double> values(std::min(most, lines.size()) * k);
  for_each_piece(lines, most, [&](Range some) {
    const DenseView<double> tall{values.data(), some.size(), k};
    factor.read(Block::oriented(axis, some, {0, k}), axis == Axis::rows ? tall : tall.transposed());
    visit(some, tall);
  });
}

/// The last step of a preparation that sizes rows, and what the later steps do to a value.
class LastSizing {
 public:
  /// Some step must size rows. `columns` is the number that H has.
  LastSizing(const Preparation& preparation, Index columns, const Budget& budget) {
    using enum PrepareStep::Kind;
    const std::vector<PrepareStep>& steps = preparation.steps;
    Picks of_h{columns};
    auto step = steps.rbegin();
    for (; !step->sizes_rows(); ++step) {
      if (step->selects()) of_h = step->kept.then(of_h, budget);
      if (step->kind == log1p) later_.push_back({.is_log = true});
      if (step->kind == scale) {
        later_.push_back({.divisors = picked(step->values, of_h, {0, columns}, budget)});
      }
    }
    std::ranges::reverse(later_);
    size = step->kind == total ? RowSize{.target = step->amount}
                               : RowSize{.norm = RowSize::Norm::length};
    const auto log = std::find_if(step, steps.rend(), [](auto& one) { return one.kind == log1p; });
    precedes_groups = std::any_of(steps.rbegin(), step, std::mem_fn(&PrepareStep::is_by_group));
    undoes_earlier_sizing = std::none_of(log, steps.rend(), std::mem_fn(&PrepareStep::sizes_rows));
  }

  RowSize size;
  /// It is false if a logarithm lies between this step and an earlier one that sizes rows.
  bool undoes_earlier_sizing = true;
  /// Whether a later step scales within groups. Its pooled divisors then stand for each group's.
  bool precedes_groups = false;

  /// Whether the later steps only multiply each column by a number.
  bool is_linear() const { return std::ranges::none_of(later_, &LaterStep::is_log); }

  /// Takes a value in column j of H through the later steps.
  double forward(double value, Index j) const {
    for (const LaterStep& step : later_) {
      value = step.is_log ? std::log1p(value) : value / step.divisors[j];
    }
    return value;
  }

  /// The inverse of `forward`.
  double back(double value, Index j) const {
    for (auto step = later_.rbegin(); step != later_.rend(); ++step) {
      value = step->is_log ? std::expm1(value) : value * step->divisors[j];
    }
    return value;
  }

  void evict() const {
    for (const LaterStep& step : later_) step.divisors.evict();
  }

 private:
  struct LaterStep {
    bool is_log = false;
    PerLine<double> divisors{};  ///< for each column of H, unless the step is a logarithm
  };

  std::vector<LaterStep> later_;
};

/// Predicts how much the columns that new rows lack would have added to the size of each row.
class LackingColumns {
 public:
  /// `shared` are the columns of `h` that the rows have. The processes that hold the same rows
  /// divide the other columns among them.
  LackingColumns(const GivenFactor& h, const Picks& shared, LastSizing sizing,
                 const AnyCommunicator& sharers, const Budget& budget)
      : sizing_(std::move(sizing)), budget_(budget), k_(h.shape().rows) {
    const PerLine<std::uint8_t> is_shared{h.shape().cols, budget};
    for_each_evicting({0, shared.size()}, [&](Index j) { is_shared[shared[j]] = 1; }, shared);
    lacking_ = Picks::where(h.shape().cols, budget, [&](Index j) { return is_shared[j] == 0; });
    mine_ = even_part(lacking_.size(), sharers.size(), sharers.rank());
    h_ = picked_factor(h, Axis::cols, lacking_, budget);
    if (sizing_.is_linear()) add_up_columns();
  }

  /// Adds this process's part of each row's RowSize::term, as it was at the step that sizes rows.
  void add_terms(const GivenFactor& w, const LineValues<double>& terms) const {
    for_each_line_piece(w, Axis::rows, terms.lines, [&](Range rows, DenseView<double> some_w) {
      const auto add = [&](FunctionRef<double(const double*)> term_of) {
        check_interruption();
        share_out(budget_.threads, rows.size(), [&](int, Range part) {
          for (Index i = part.begin; i < part.end; ++i) {
            terms[rows.begin + i] += term_of(some_w.row(i));
          }
        });
      };
      if (sizing_.is_linear()) {
        add([&](const double* row) { return linear_terms(row); });
        return;
      }
      for_each_line_piece(h_, Axis::cols, mine_, [&](Range cols, DenseView<double> some_h) {
        add([&](const double* row) { return terms_one_by_one(row, cols, some_h); });
      });
    });
  }

 private:
  bool is_sum() const { return sizing_.size.norm == RowSize::Norm::sum; }
  double dot(const double* x, const double* y) const {
    return std::inner_product(x, x + k_, y, 0.0);
  }

  void for_each_line_piece(const GivenFactor& factor, Axis axis, Range lines,
                           FunctionRef<void(Range, DenseView<double>)> visit) const {
    read_in_pieces(factor, axis, lines, budget_, [&](Range some, DenseView<double> values) {
      visit(some, values);
      sizing_.evict();
    });
  }

  /// With G the lacking columns of H taken back through the later steps, this finds G·1 for a sum
  /// and G·Gᵀ for a length. A row's cost then doesn't depend on how many columns it lacks.
  void add_up_columns() {
    sums_.resize(is_sum() ? k_ : k_ * k_);
    for_each_line_piece(h_, Axis::cols, mine_, [&](Range cols, DenseView<double> h) {
      for (Index j = 0; j < h.rows; ++j) {
        const double unit = sizing_.back(1, lacking_[cols.begin + j]);
        for (Index c = 0; c < k_; ++c) h(j, c) *= unit;
        for (Index n = 0; n < std::ssize(sums_); ++n) {
          sums_[n] += is_sum() ? h(j, n) : h(j, n / k_) * h(j, n % k_);
        }
      }
    });
  }

  double linear_terms(const double* w) const {
    if (is_sum()) return dot(w, sums_.data());
    double square = 0;
    for (Index c = 0; c < k_; ++c) square += w[c] * dot(w, &sums_[c * k_]);
    return square;
  }

  double terms_one_by_one(const double* w, Range cols, DenseView<double> h) const {
    double sum = 0;
    for (Index j = 0; j < h.rows; ++j) {
      // No entry exceeds the size of its row, but undoing a logarithm can overshoot without bound.
      const double value = sizing_.back(dot(w, h.row(j)), lacking_[cols.begin + j]);
      sum += sizing_.size.term(std::min(value, sizing_.size.target));
    }
    return sum;
  }

  LastSizing sizing_;
  Budget budget_;
  Index k_;
  Picks lacking_;  ///< of the model's columns
  Range mine_;     ///< of those
  GivenFactor h_;  ///< of the lacking columns only
  std::vector<double> sums_;
};

/// A factor for each of this process's rows, at the step that sizes them. It is right when the
/// row's entries and those predicted for it together have the size that the step gives.
class RowFactors {
 public:
  RowFactors(Range rows, const Budget& budget)
      : rows_(rows),
        budget_(budget),
        log_factors_(zeros()),
        last_steps_(zeros()),
        last_misfits_(zeros()) {}

  LineValues<double> zeros() const {
    constexpr Index lists = 4;
    const bool spills = lists * rows_.size() * size_of<double> > budget_.list_bytes();
    return {rows_, spills ? &budget_.scratch : nullptr};
  }

  /// Corrects the factors, given the terms that were predicted with them, and returns how many
  /// were not yet right. The first step takes a row's size to be proportional to its factor. Later
  /// ones follow the secant of the logarithms, since that step alone can swing to and fro.
  Index correct(RowSize size, const LineValues<double>& lacking_terms) const {
    Index wrong = 0;
    for (Index i = rows_.begin; i < rows_.end; ++i) {
      const double own_terms = size.term(std::exp(log_factors_[i]) * size.target);
      const double misfit = -std::log(size.factor(own_terms + lacking_terms[i]));
      if (!(std::abs(misfit) > tolerance)) continue;
      ++wrong;
      const double slope = last_steps_[i] == 0 ? 1 : (misfit - last_misfits_[i]) / last_steps_[i];
      last_steps_[i] =
          std::min(-misfit / std::clamp(slope, least_slope, most_slope), -log_factors_[i]);
      last_misfits_[i] = misfit;
      log_factors_[i] += last_steps_[i];
    }
    return wrong;
  }

  /// Collective. The prepared rows, as they are with these factors. Column j is column shared[j] of
  /// H.
  template <Scalar T>
  AnyMatrix<T> applied_to(const AnyMatrix<T>& a, const LastSizing& sizing,
                          const Picks& shared) const {
    const auto change = [logs = log_factors_, sizing, shared, is_linear = sizing.is_linear()](
                            const Line<T>& line, T* to) {
      const bool is_row = line.axis == Axis::rows;
      const double of_line = is_row ? std::exp(logs[line.number]) : 1;
      for (Index e = 0; e < line.size; ++e) {
        const auto [i, j] = line.place(e);
        const double factor = is_row ? of_line : std::exp(logs[i]), value = line.values[e];
        to[e] = static_cast<T>(
            is_linear ? factor * value
                      : sizing.forward(factor * sizing.back(value, shared[j]), shared[j]));
      }
    };
    return edited<T>(a, budget_, change);
  }

 private:
  /// The share by which a row may miss its size. A solve leaves W about as uncertain.
  static constexpr double tolerance = 1e-3;
  /// The slope is least where W can't grow, and is then the share of the row that is there. It is
  /// greatest where one predicted entry fills the row, and is then the logarithm of that entry.
  static constexpr double least_slope = 0.25, most_slope = 16;

  Range rows_;
  Budget budget_;
  LineValues<double> log_factors_;
  LineValues<double> last_steps_;
  LineValues<double> last_misfits_;
};

/// Collective. How much of the model's loss the columns that new rows have would carry. The model's
/// penalty must shrink by as much, to keep its balance with the loss.
inline double share_of_loss(const AnyCommunicator& comm, const GivenFactor& h,
                            const Alignment& alignment, double beta) {
  const Picks& shared = alignment.factors.cols;
  if (shared.size() == h.shape().cols) return 1;
  const auto sizes = [&](const GivenFactor& part) {
    std::vector<double> sums(h.shape().rows);
    const Range mine = even_part(part.shape().cols, comm.size(), comm.rank());
    together(comm, [&] {
      read_in_pieces(part, Axis::cols, mine, alignment.budget,
                     [&](Range, DenseView<double> columns) {
                       for_each_entry(columns, [&](Index, Index c, double value) {
                         sums[c] += std::pow(value, std::max(beta, 0.0));
                       });
                     });
    });
    sum_in_place(comm, sums);
    return sums;
  };
  const std::vector<double> all = sizes(h);
  const std::vector<double> kept =
      sizes(together(comm, [&] { return picked_factor(h, Axis::cols, shared, alignment.budget); }));
  double shares = 0, components = 0;
  for (std::size_t c = 0; c < all.size(); ++c) {
    if (kept[c] == 0) continue;
    shares += kept[c] / all[c];
    ++components;
  }
  return components > 0 ? shares / components : 1;
}

/// Whether the task is a transform whose rows were sized without some of the model's columns. Where
/// absent entries are unknown, the model's own rows were sized without theirs too.
inline bool lacks_sized_columns(const FitTask& task, const Alignment& alignment, const Job& job) {
  return task.given.model && !job.objective.known.observed_only &&
         alignment.factors.cols.size() < task.model_h.shape().cols &&
         std::ranges::any_of(task.given.model->preparation.steps, &PrepareStep::sizes_rows);
}

/// Collective. Solves such a transform, rescales its rows and solves it again until they have their
/// sizes, and returns the last solve. Each solve has another matrix, so none keeps a checkpoint,
/// and a transform that is stopped resumes from its beginning.
template <Scalar T>
Factorization<T> solve_at_models_scale(
    const Context& context, const FitTask& task, const Loaded<T>& loaded, Job job,
    FunctionRef<Factorization<T>(const PreparedMatrix<T>&, const Job&)> solve) {
  constexpr Index most_solves = 10;
  const AnyCommunicator& comm = context.comm;
  const AnyMatrix<T>& a = loaded.matrix.a;
  const Budget& budget = loaded.alignment.budget;
  const Picks& shared = loaded.alignment.factors.cols;
  const AnyCommunicator sharers = sharers_of(comm, a.layout().grid, Axis::rows);
  const LastSizing sizing = together(comm, [&] {
    return LastSizing{task.given.model->preparation, task.model_h.shape().cols, budget};
  });
  const LackingColumns lacking =
      together(comm, [&] { return LackingColumns{task.model_h, shared, sizing, sharers, budget}; });
  const RowFactors factors = together(comm, [&] { return RowFactors{a.block().rows, budget}; });
  if (!sizing.undoes_earlier_sizing) {
    context.warn(text("the model's ", option("prepare"), " sizes rows both before and after log1p,",
                      " and only the last such step allows for the columns that the new rows lack,",
                      " so their values are not quite on the same scale"));
  }
  if (sizing.precedes_groups) {
    context.warn(text("the model's ", option("prepare"),
                      " sizes rows and then scales within groups,",
                      " and the columns that the new rows lack are predicted as for an average",
                      " group, so their values are not quite on the same scale"));
  }
  // W is then proportional to its row, and the first correction is exact.
  const bool is_proportional =
      sizing.is_linear() && !job.objective.has_terms() && task.settings.real("robust") == 0;
  const Checkpoints checkpoints = std::exchange(job.checkpoints, {});

  PreparedMatrix<T> matrix = loaded.matrix;
  for (Index solves = 1, bytes_read = 0;; ++solves) {
    Factorization<T> fit = solve(matrix, job);
    matrix.forget();
    bytes_read = fit.activity.bytes_read += bytes_read;
    if (fit.stop_reason == StopReason::stopped) {
      save_empty_checkpoint(comm, checkpoints.folder);
      return fit;
    }
    if (is_proportional && solves > 1) return fit;

    const LineValues<double> terms = together(comm, [&] { return factors.zeros(); });
    together(comm, [&] { lacking.add_terms(fit.w, terms); });
    terms.sum_over(sharers);
    if (sum_of(comm, factors.correct(sizing.size, terms)) == 0) return fit;
    if (solves == most_solves) {
      context.warn(text("after ", solves, " solves, some rows are still not on the model's scale:",
                        " the columns that they have say too little about those that they lack"));
      return fit;
    }
    matrix = {factors.applied_to(a, sizing, shared), loaded.matrix.batcher};
    matrix.weights = loaded.matrix.weights;
  }
}

}  // namespace dnmf::detail
