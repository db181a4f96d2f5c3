// One factor of one run, on a backend: its summary and its update.
#pragma once

#include <dnmf/solve/problem.hpp>
#include <dnmf/solve/row_work.hpp>
#include <dnmf/solve/term_work.hpp>

namespace dnmf::detail {

/// A padded view of the start of some room.
template <Scalar T, MemorySpace Space>
DenseView<T, Space> reshaped(DenseView<T, Space> room, Shape shape) {
  return {room.data, shape.rows, shape.cols, padded(shape.cols, sizeof(T))};
}

/// The iteration in hand.
struct Moment {
  Index iteration = 0;
  bool last = false;
  bool watched = false;  ///< whether the loss is gathered along the way
  bool first = false;    ///< see StepContext
};

/// With a hold-out, a row of group g must not see the other factor's rows of group g. So each group
/// has a summary of its own, and the rule is given the rows a group at a time, sorted into a copy.
template <Scalar T, Engine<T> E>
class Half {
 public:
  using Step = typename E::Step;
  using View = typename E::View;
  using ConstView = typename E::ConstView;
  using Rows = FactorRows<T, typename E::Space>;

  /// A lane's room for rows sorted by group.
  struct Room {
    typename E::Array factor;
    typename E::Array state;
    typename E::Array product;
  };

  /// `pieces` are the bounds of the ranges in which the factor will be visited.
  Half(E& engine, const Problem<T>& problem, const AnyRule<Step>& rule, RunState<T>& run, Axis axis,
       const std::vector<Index>& pieces, typename E::Tally& terms)
      : factor(engine.stage(run.factors[axis], axis)),
        engine_(engine),
        rule_(rule),
        run_(run),
        terms_(terms),
        traits_(traits_for(problem, rule, run.spec.rank)),
        loss_(problem.loss),
        axis_(axis),
        still_(problem.job.stop.by_rows ? std::sqrt(problem.job.stop.tolerance) / 10 : 0),
        least_(least_entry(problem, axis)),
        keeps_rows_(problem.job.stop.keeps_rows(problem.rule)),
        first_row_(problem.a.block().along(axis).begin),
        counts_(problem.counts(axis) ||
                (axis != problem.plan.axis && shares_out_y(problem.work, problem.plan))),
        context_{.side = side_of(axis),
                 .fixed = problem.fixed(axis),
                 .penalty = problem.penalty(axis),
                 .simplex = problem.objective.simplex() == axis},
        groups_(run.spec.holdout_fold && traits_.summary_rows > 0 ? Holdout::groups : 1),
        summaries_(engine.array({2 * summary_rows(), run.spec.rank})),
        is_bounded_(problem.objective.has_bounds()),
        bound_(engine.array({is_bounded_ ? run.spec.rank + 1 : 0, run.spec.rank})),
        strengths_(engine.array({problem.neighbours[axis] ? 1 : 0, run.spec.rank})),
        bounded_(engine.array(
            {is_bounded_ && loss_.is_linear() ? 2 * summary_rows() : 0, run.spec.rank})),
        order_(engine.indices(sort_by_group(problem.filter(run.spec).holdout, axis, pieces))),
        filled_lines_(
            engine.indices(context_.simplex ? problem.filled_lines : std::vector<Index>{})) {}

  typename E::Staged factor;

  /// For when the values of A have changed.
  void invalidate(const Problem<T>& problem) {
    if (context_.simplex) filled_lines_ = engine_.indices(problem.filled_lines);
  }

  bool is_grouped() const { return groups_ > 1; }
  /// Of all groups' summaries, one above another.
  Index summary_rows() const { return groups_ * traits_.summary_rows; }

  /// parts += the summaries of x, which is piece number `piece`, the rows `where`.
  void add_summary(int lane, Moment now, Index piece, Range where, View x, View parts, Room& room) {
    if (parts.rows == 0) return;
    const View sorted = is_grouped() ? move(lane, room.factor.view(), x, where, false) : x;
    for (Index g = 0; g < groups_; ++g) {
      const ConstView y = sorted.slice_rows(rows_of(piece, g, where));
      engine_.summarise(lane, y, of_group(parts, g), [&](Step& step, ConstView part, View s) {
        step.context = context(now, -1);
        rule_.summary(step, part, s);
      });
    }
  }

  /// On lane 0. Takes the bound for this factor's next update: the curvature, above the slope.
  void adopt_bound(DenseView<const T> bound) {
    engine_.put(bound_.view(), bound);
    const T* const slope = bound.row(bound.cols);
    common_slope_ =
        loss_.is_linear() ? std::max(*std::max_element(slope, slope + bound.cols), T{0}) : 0;
    context_.curvature = 0;
    for (Index j = 0; j < bound.cols; ++j)
      context_.curvature = std::max<double>(context_.curvature, bound(j, j));
    has_rest_ = std::any_of(bound.data, slope, [](T curvature) { return curvature < 0; });
  }
  /// Likewise, for a factor with a graph: see Bounds::strengths.
  void adopt_strengths(DenseView<const T> strengths) { engine_.put(strengths_.view(), strengths); }

  /// Where a graph's pulls are among some rows of the state: after the rule's own columns.
  template <MemorySpace Space>
  DenseView<T, Space> pulls_in(DenseView<T, Space> state) const {
    const Index columns = strengths_.view().rows * run_.spec.rank;
    return state.slice_cols({traits_.state_columns, traits_.state_columns + columns});
  }

  /// On lane 0. Takes the whole factor's summaries, for the other half's update.
  void adopt_summary(Moment now, View parts, const Half& across) {
    if (parts.rows == 0) return;
    engine_.for_rows(0, {1, 0}, [&](Step& step, Range) {
      step.for_each_row(traits_.summary_rows, CombineGroups<View>{parts, own(), seen(), groups_});
      step.context = context(now, -1);
      for (Index g = 0; g < groups_; ++g) {
        if (bounds_summary()) {
          step.for_each_row(parts.cols,
                            AddCurvature<View, ConstView>{for_update(g), of_group(seen(), g),
                                                          across.bound_.view(), rest(g)});
        }
        rule_.prepare(step, for_update(g));
      }
    });
  }

  /// On lane 0. The loss gains what it would be if A were zero: ½⟨WᵀW, HHᵀ⟩, or ⟨ΣW, ΣH⟩.
  void add_loss_of_zeros(const Half& across) {
    const Range rows{0, loss_.summary_rows(run_.spec.rank)};
    engine_.for_rows(0, {1, 0}, [&](Step& step, Range) {
      for (Index g = 0; g < groups_; ++g) {
        step.add_up(
            terms_, rows.size(),
            RowTerms<ConstView>{
                of_group(seen(), g), of_group(across.own(), g), loss_.summary_weight(), {}});
      }
    });
  }

  /// Updates a piece from its whole product p.
  void update(int lane, Moment now, Index piece, Range where, Rows x, View p, const Half& across,
              Room& room) {
    const Rows given = x;
    if (is_grouped()) {
      x = {move(lane, room.factor.view(), x.factor, where, false),
           move(lane, room.state.view(), x.state, where, false)};
      p = move(lane, room.product.view(), p, where, false);
    }
    for (Index g = 0; g < groups_; ++g) {
      const Range group = rows_of(piece, g, where);
      engine_.for_rows(lane, {group.size(), x.factor.cols}, [&](Step& step, Range part) {
        const Range rows = part.shifted(group.begin);
        update_rows(step, now, where, rows, x.slice(rows), p.slice_rows(rows), across, g);
      });
    }
    if (!is_grouped()) return;
    move(lane, room.factor.view(), given.factor, where, true);
    move(lane, room.state.view(), given.state, where, true);
  }

  /// Calls `use` with the same update in the form that a fused sweep takes. Not with groups.
  bool with_update(Moment now, Range where, Rows x, const Half& across,
                   FunctionRef<bool(const Update<Step>&)> use) {
    const ConstView s = across.seen();
    const auto apply = [&](Step& step, Range rows, ConstView p) {
      update_rows(step, now, where, rows, x.slice(rows), p, across, 0);
    };
    const bool plain = traits_.is_ratio_update && context_.fixed == 0 && !is_bounded_ &&
                       !keeps_rows_ && !adds_terms(now) && !adds_change(now);
    const auto at_rest = [&](Range rows) {
      const HasMoved<ConstView> has_moved{x.factor, x.state, still_};
      for (Index i = rows.begin; i < rows.end; ++i) {
        if (has_moved(i) > 0) return false;
      }
      return true;
    };
    // A row's problem stays the same unless it has momentum or a bound. Only the host can look.
    const FunctionRef<bool(Range)> skips = at_rest;
    const bool may_skip = std::same_as<typename E::Space, Host> && still_ > 0 &&
                          traits_.state_columns == 0 && !is_bounded_ && now.iteration > 1;
    return use({apply, plain ? &s : nullptr, context_.penalty, may_skip ? &skips : nullptr});
  }

 private:
  static RuleTraits traits_for(const Problem<T>& problem, const AnyRule<Step>& rule, Index rank) {
    RuleTraits traits = rule.traits(rank);
    traits.summary_rows = std::max(traits.summary_rows, problem.loss.summary_rows(rank));
    return traits;
  }

  static double least_entry(const Problem<T>& problem, Axis axis) {
    if (problem.job.stop.test != StopTest::scikit_learn || problem.loss.beta >= 1) return 0;
    return std::numeric_limits<double>::epsilon() * problem.factor_scale(axis);
  }

  View own() const { return summaries_.view().slice_rows({0, summary_rows()}); }
  View seen() const { return summaries_.view().slice_rows({summary_rows(), 2 * summary_rows()}); }
  View of_group(View all, Index g) const {
    return all.slice_rows({g * traits_.summary_rows, (g + 1) * traits_.summary_rows});
  }

  /// Least squares takes a bound's curvature through the summary, in a copy, so that the loss can
  /// still be taken from the summary itself.
  bool bounds_summary() const { return is_bounded_ && loss_.is_linear(); }
  View for_update(Index g) const {
    return of_group(bounds_summary() ? bounded_.view() : seen(), g);
  }
  View rest(Index g) const {
    return bounds_summary() ? of_group(bounded_.view(), groups_ + g) : View{};
  }

  StepContext context(Moment now, Index row) const {
    StepContext context = context_;
    context.iteration = now.iteration;
    context.last = now.last;
    context.first = now.first;
    context.first_row = row < 0 || is_grouped() ? -1 : first_row_ + row;
    context.history = run_.history;
    context.unread = run_.unread;
    return context;
  }

  double cross_weight() const { return context_.side == Side::h && loss_.is_linear() ? -1 : 0; }
  bool adds_terms(Moment now) const {
    return now.watched && counts_ && adds_up_terms(run_.watch) &&
           (cross_weight() != 0 || context_.penalty.l1 + context_.penalty.l2 > 0);
  }
  bool adds_change(Moment now) const {
    const bool of_h = run_.watch == Watch::loss_after && context_.side == Side::h;
    return now.watched && counts_ && (run_.watch == Watch::change || of_h);
  }

  /// The watched loss is that of the new W with the old H, so H's terms come before its update.
  /// x is the `rows` of a piece of the factor.
  void update_rows(Step& step, Moment now, Range piece, Range rows, Rows x, ConstView p,
                   const Half& across, Index g) const {
    const ConstView s = across.for_update(g);
    const auto add_terms = [&](Side side) {
      if (context_.side != side || !adds_terms(now)) return;
      step.add_up(terms_, p.rows,
                  RowTerms<ConstView>{x.factor, p, cross_weight(), context_.penalty});
    };
    step.context = context(now, piece.begin + rows.begin);
    step.state = x.state;
    add_terms(Side::h);
    if (is_bounded_) {
      // The product is the engine's own scratch, and nothing reads it after this update.
      const View changed{const_cast<T*>(p.data), p.rows, p.cols, p.row_stride};
      step.for_each_row(
          p.rows, AddBound<View, ConstView>{loss_.product, x.factor, changed, s, bound_.view(),
                                            across.rest(g), context_.penalty, common_slope_,
                                            has_rest_, pulls_in(x.state), strengths_.view()});
      step.context.penalty.l1 += common_slope_;
    }
    const Index kept = keeps_rows_ ? x.factor.cols : 0;
    const View before = x.state.slice_cols({x.state.cols - kept, x.state.cols});
    if (keeps_rows_) step.for_each_row(p.rows, CopyRow<View>{x.factor, before});
    const auto update = [&] {
      rule_.update(step, x.factor, p, s);
      if (least_ > 0) step.for_each_row(p.rows, ClearBelow<View>{x.factor, context_.fixed, least_});
      if (!context_.simplex) return;
      const Index* const order = is_grouped() ? order_.data() : nullptr;
      step.for_each_row(p.rows, ClearUnmarked<View>{x.factor, filled_lines_.data(), piece.begin,
                                                    rows.begin, order});
    };
    adds_change(now) ? add_change<ConstView>(step, terms_, x.factor, p, s, update) : update();
    add_terms(Side::w);
    if (!now.watched || !counts_) return;
    if (run_.watch == Watch::moving_rows) {
      step.add_up(terms_, p.rows, HasMoved<ConstView>{x.factor, before, still_});
    } else if (run_.watch == Watch::gradient) {
      step.add_up(
          terms_, p.rows,
          SweptGradient<ConstView>{x.factor, before, p, s, context_.penalty, context_.fixed});
    }
  }

  /// For each piece, its rows (counted from its start) in the order of their groups.
  std::vector<Index> sort_by_group(const Holdout& holdout, Axis axis,
                                   const std::vector<Index>& pieces) {
    std::vector<Index> order;
    for (std::size_t piece = 0; is_grouped() && piece + 1 < pieces.size(); ++piece) {
      for (int g = 0; g < groups_; ++g) {
        const Index begin = std::ssize(order) - pieces[piece];
        for (Index i = pieces[piece]; i < pieces[piece + 1]; ++i) {
          if (holdout.group(axis, first_row_ + i) == g) order.push_back(i - pieces[piece]);
        }
        group_rows_.push_back({begin, std::ssize(order) - pieces[piece]});
      }
    }
    return order;
  }

  Range rows_of(Index piece, Index g, Range where) const {
    return is_grouped() ? group_rows_[piece * groups_ + g] : Range{0, where.size()};
  }

  /// Sorts `rows` into `room`, or puts them back.
  View move(int lane, View room, View rows, Range where, bool back) const {
    const View sorted = reshaped(room, rows.shape());
    if (rows.cols == 0) return sorted;
    engine_.for_rows(lane, {rows.rows, 1}, [&](Step& step, Range part) {
      const Index* order = order_.data() + where.begin + part.begin;
      step.for_each_row(part.size(), MoveRow<View>{sorted.slice_rows(part), rows, order, back});
    });
    return sorted;
  }

  E& engine_;
  const AnyRule<Step>& rule_;
  const RunState<T>& run_;
  typename E::Tally& terms_;
  RuleTraits traits_;
  Loss loss_;
  Axis axis_;
  double still_;     ///< a row that moves by less than this share has converged
  double least_;     ///< smaller entries become 0; see StopTest
  bool keeps_rows_;  ///< as they were before each step, at the end of the state
  Index first_row_;
  bool counts_;  ///< whether the rows that it updates count in sums over the processes
  StepContext context_;
  Index groups_;
  typename E::Array summaries_;
  bool is_bounded_;
  typename E::Array bound_;
  typename E::Array strengths_;  ///< of a graph's pulls
  typename E::Array bounded_;  ///< the summaries with the other half's bound, and then their rests
  double common_slope_ = 0;
  bool has_rest_ = false;
  std::vector<Range> group_rows_;
  typename E::Indices order_;
  typename E::Indices filled_lines_;
};

}  // namespace dnmf::detail
