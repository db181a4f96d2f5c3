// What one run holds on a backend.
#pragma once

#include <dnmf/solve/half.hpp>

namespace dnmf::detail {

/// One process's share of what an iteration watched.
struct Watched {
  double value = 0;            ///< as the run's Watch says
  double loss_of_nothing = 0;  ///< of W·H = 0, where that is known; else 0
};

template <Scalar T, Engine<T> E>
struct StagedRun {
  using Tally = typename E::Tally;
  static constexpr int most_measurements = 4;  ///< in one pass

  StagedRun(E& engine, const Problem<T>& problem, const AnyRule<typename E::Step>& rule,
            RunState<T>& held, const Cuts& cuts)
      : state(held),
        loss(problem.loss_for(held.spec)),
        filter(problem.filter(held.spec)),
        entry_terms(engine.tally()),
        row_terms(engine.tally()),
        w(engine, problem, rule, held, Axis::rows, cuts.rows, row_terms),
        h(engine, problem, rule, held, Axis::cols, cuts.cols, row_terms),
        product_rows(problem.plan.tiled ? 0 : problem.work.local.along(other(problem.plan.axis))),
        sums(engine.sums({product_rows + w.summary_rows(), product_columns()})) {
    for (int i = 0; i < most_measurements; ++i) measured.push_back(engine.tally());
    if (problem.plan.keeps_filtered) kept_room = engine.filter_room();
    if (!problem.objective.has_bounds()) return;
    const Shape table{held.spec.rank + 1, held.spec.rank};
    terms.emplace(
        StagedTerms{problem.bounds(held.spec), engine.array(table), padded_block<T>(table)});
  }

  Half<T, E>& half(Axis axis) { return axis == Axis::rows ? w : h; }
  Index product_columns() const { return loss.product_columns(state.spec.rank, sizeof(T)); }

  /// The rows of `sums` that follow Y's product. They travel with it, in one message.
  typename E::View summary_sums(int lane) const {
    return sums.view(lane).slice(
        {{product_rows, product_rows + w.summary_rows()}, {0, state.spec.rank}});
  }

  /// Whether this iteration adds the loss up from its terms.
  bool terms_wanted(Moment now) const { return now.watched && adds_up_terms(state.watch); }

  /// Where the product for the factor of `axis` leaves its terms of the loss, if it should.
  Tally* terms_of(Moment now, Axis axis) {
    return axis == Axis::cols && terms_wanted(now) && !constant_terms ? &entry_terms : nullptr;
  }

  Watched take_watched(E& engine) {
    if (already_read) return {*std::exchange(already_read, {}), constant_terms.value_or(0)};
    double sum = 0;
    if (adds_up_terms(state.watch)) {
      sum = constant_terms ? *constant_terms : engine.total(entry_terms);
      if (loss.is_linear()) constant_terms = sum;
      if (terms) sum += terms->value;
    }
    return {sum + engine.total(row_terms), constant_terms.value_or(0)};
  }

  /// For when the values of A have changed.
  void invalidate(const Problem<T>& problem) {
    loss = problem.loss_for(state.spec);
    constant_terms.reset();
    kept.reset();
    w.invalidate(problem), h.invalidate(problem);
  }

  /// The terms that reach the rule as bounds.
  struct StagedTerms {
    Bounds bounds;
    typename E::Array table;  ///< for a factor's sums
    DenseBlock<T> on_host;    ///< for those, and for a bound
    double value = 0;         ///< on process 0: that of the new W with the old H
    typename Neighbours<T>::Room for_graphs{};
  };

  RunState<T>& state;
  Loss loss;
  Filter filter;
  Tally entry_terms;
  Tally row_terms;
  std::optional<double> constant_terms;  ///< entry_terms, where it never changes: ½‖A‖²
  std::optional<double> already_read;    ///< what was watched, if UnreadLosses has fetched it
  std::vector<Tally> measured;
  Half<T, E> w;
  Half<T, E> h;
  Index product_rows;
  typename E::Sums sums;
  std::optional<StagedTerms> terms;
  ByAxis<bool> sums_are_stale{true, true};  ///< whether a factor has changed since they saw it
  std::optional<typename E::FilterRoom> kept_room;
  std::optional<typename E::Tile> kept;  ///< the run's own version of A, where the plan keeps one
};

}  // namespace dnmf::detail
