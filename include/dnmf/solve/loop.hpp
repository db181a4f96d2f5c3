// The one loop: every rule, layout, batching and backend goes through it.
#pragma once

#include <dnmf/comm/shares.hpp>
#include <dnmf/solve/passes.hpp>
#include <dnmf/solve/unread_losses.hpp>

namespace dnmf::detail {

/// Does iterations, and nothing else: when to stop is the Solver's business.
template <Scalar T, Backend B>
class Loop : Passes<T, B> {
  using Base = Passes<T, B>;
  using Base::activity_, Base::cuts_, Base::engine_, Base::now_, Base::plan_, Base::problem_,
      Base::runs_;
  using Base::attempt, Base::find, Base::for_each_run, Base::sum_over, Base::timed, Base::x_axis,
      Base::y_axis;
  using E = typename Base::E;
  using View = typename Base::View;
  using Run = typename Base::Run;

 public:
  using Rule = typename Base::Rule;
  using Base::measure, Base::pending;

  /// Allocates all that the iterations need. Not collective.
  Loop(BoundEngine<T, B>& bound, const Problem<T>& problem, const Rule& rule,
       std::span<RunState<T>> states)
      : Base(bound, problem, rule, states),
        unread(engine_, runs_),
        shares_y_(shares_out_y(problem.work, problem.plan)),
        arrivals_(shares_y_ ? 128_KiB / size_of<T> : 0) {}

  UnreadLosses<T, E> unread;

  /// Collective. Updates W and then H, in every run that is still running.
  void iterate(Moment now) {
    const bool is_primed = std::exchange(primed_, true);
    now_ = now;
    const auto moves = [&](Axis axis) { return !problem_.is_frozen(axis); };
    const Index updates = moves(x_axis()) ? 1 : 0;
    if (plan_.tiled) {
      for (const Axis axis : both_axes) pass(axis, {.updates = moves(axis) ? 1 : 0});
    } else if (x_axis() == Axis::rows) {
      pass(x_axis(), {.updates = updates, .accumulates = moves(y_axis())});
      if (moves(y_axis())) update_y();
    } else {
      // X is H, so each pass forms the product for the W of the iteration after it.
      if (!is_primed) {
        // Folding empties the lanes of what they hold from before the factors changed.
        for_each_run([&](Run& run) { attempt([&] { engine_.fold(run.sums); }); });
        pass(x_axis(), {.accumulates = moves(y_axis())});
      }
      if (moves(y_axis())) update_y();
      pass(x_axis(), {.updates = updates, .accumulates = moves(y_axis()) && !now.last});
    }
  }

  /// Collective. Takes some steps in one factor alone, as iteration 0. Where that factor is cut
  /// with the batches, they all share one read of A.
  void solve_for(Axis axis, Index steps) {
    now_ = Moment{.first = true};
    primed_ = false;
    if (!plan_.tiled && axis == x_axis()) return pass(axis, {.updates = steps});
    for_each_run([&](Run& run) { attempt([&] { engine_.fold(run.sums); }); });
    for (; steps > 0; --steps, now_.first = false) {
      pass(plan_.tiled ? axis : x_axis(),
           {.updates = plan_.tiled ? 1 : 0, .accumulates = !plan_.tiled});
      if (!plan_.tiled) update_y();
    }
  }

  /// Collective. Writes the product for a factor of the only run, in one read of A, to padded rows.
  void product_for(Axis axis, DenseView<T> to) {
    now_ = {};
    primed_ = false;
    if (plan_.tiled || axis == x_axis()) return pass(axis, {.product_to = to});
    Run& run = runs_.front();
    attempt([&] { engine_.fold(run.sums); });
    pass(x_axis(), {.accumulates = true});
    attempt([&] { engine_.fold(run.sums); });
    const View product = run.sums.view(0).slice_rows({0, run.product_rows});
    sum_over(y_sharers(), 0, product);
    attempt([&] { engine_.fetch(to, product); });
  }

  /// This process's share of what the last iteration watched in a run.
  Watched watched(const RunState<T>& state) {
    Watched found;
    attempt([&] { found = find(state).take_watched(engine_); });
    return found;
  }

  /// Brings the host's copy of a run's factors up to date.
  void download(const RunState<T>& state) {
    attempt([&] {
      for (const Axis axis : both_axes) find(state).half(axis).factor.download();
    });
  }

  /// Collective. Does the same for its rule's state, after `download`.
  void gather_state(const RunState<T>& state) {
    if (shares_y_) gather_shares(y_sharers(), state.factors[y_axis()].state.mutable_view());
  }

  /// Takes a run's factors from the host again, after they have been changed there.
  void upload(const RunState<T>& state) {
    primed_ = false;
    find(state).sums_are_stale = {true, true};
    attempt([&] {
      for (const Axis axis : both_axes) find(state).half(axis).factor.upload();
    });
  }

  /// Forgets all that was derived from the values of A, which have changed.
  void invalidate() {
    primed_ = false;
    attempt([&] {
      engine_.invalidate();
      for (Run& run : runs_) run.invalidate(problem_);
    });
  }

  /// Frees what a run holds on the backend.
  void drop(const RunState<T>& state) {
    runs_.remove_if([&](const Run& run) { return &run.state == &state; });
  }

 private:
  static constexpr bool is_on_host = std::same_as<typename E::Space, Host>;

  const AnyCommunicator& y_sharers() const { return problem_.sharers[y_axis()]; }
  /// The rows of a piece of a factor that this process updates.
  Range own_rows(Axis axis, Index piece) const {
    const Range all = cuts_.piece(axis, piece);
    return shares_y_ && axis == y_axis()
               ? share_of_rows(y_sharers(), all.size(), y_sharers().rank())
               : all;
  }
  /// Collective. One read of A, after what its tasks need of the factors as a whole.
  void pass(Axis axis, PassTasks<T> tasks) {
    for_each_run([&](Run& run) {
      if (tasks.updates > 0) renew_bound(run, axis);
      if (tasks.updates > 0) summarise(run, other(axis));
      if (tasks.accumulates) attempt([&] { engine_.clear(0, run.sums.view(0)); });
    });
    this->walk(axis, tasks);
  }

  /// Collective. Updates Y from what the last pass accumulated.
  void update_y() {
    for_each_run([&](Run& run) {
      attempt([&] {
        const auto scope = timed(0, y_axis());
        engine_.fold(run.sums);
      });
      const View sums = run.sums.view(0);
      const Range rest{shares_y_ ? run.product_rows : 0, sums.rows};
      if constexpr (is_on_host) {
        exchange_shares(sums.slice_rows({0, rest.begin}), [&](View products) {
          reduce_scatter<T>(y_sharers(), products, arrivals_);
        });
      }
      sum_over(y_sharers(), 0, sums.slice_rows(rest));
      renew_bound(run, y_axis());
      attempt([&] {
        const auto scope = timed(0, y_axis());
        adopt_summary(run, x_axis());
        Half<T, E>& y = run.half(y_axis());
        const Range mine = own_rows(y_axis(), 0);
        y.update(0, now_, 0, mine, y.factor.acquire(0, mine), sums.slice_rows(mine),
                 run.half(x_axis()), this->first_room());
        y.factor.release(0, mine, true);
      });
      exchange_shares(run.state.factors[y_axis()].factor.mutable_view(),
                      [&](DenseView<T> y) { gather_shares(y_sharers(), y); });
    });
  }

  /// Collective. Half of an allreduce of some rows, where Y is shared out.
  void exchange_shares(DenseView<T> rows, FunctionRef<void(DenseView<T>)> exchange) {
    if (!shares_y_) return;
    const auto scope = engine_.timed(0, Phase::communicate);
    activity_.bytes_reduced += rows.rows * rows.row_stride * size_of<T> / 2;
    exchange(rows);
  }

  /// Collective. parts ← what add(piece, where, its rows) adds to them, over the whole of a factor.
  void sum_rows(Run& run, Axis axis, View parts, FunctionRef<void(Index, Range, View)> add) {
    auto& factor = run.half(axis).factor;
    attempt([&] {
      const auto scope = timed(0, other(axis));
      engine_.clear(0, parts);
      for (Index piece = 0; parts.rows > 0 && piece < cuts_.count(axis); ++piece) {
        const Range where = own_rows(axis, piece);
        add(piece, where, factor.acquire(0, where).factor);
        factor.release(0, where, false);
      }
    });
    sum_over(shares_y_ && axis == y_axis() ? problem_.a.comm() : problem_.sharers[other(axis)], 0,
             parts);
  }

  /// Collective. Summarises the whole of a factor, for the update of the other.
  void summarise(Run& run, Axis axis) {
    const View parts = run.summary_sums(0);
    sum_rows(run, axis, parts, [&](Index piece, Range where, View rows) {
      run.half(axis).add_summary(0, now_, piece, where, rows, parts, this->first_room());
    });
    attempt([&] { adopt_summary(run, axis); });
  }

  /// Collective. Shows the terms both factors, and gives one of them its bound for an update.
  void renew_bound(Run& run, Axis axis) {
    if (!run.terms) return;
    auto& terms = *run.terms;
    const View table = terms.table.view();
    const DenseView<T> on_host = terms.on_host.mutable_view();
    const auto add = [k = table.cols](typename E::Step& step, typename E::ConstView y, View s) {
      step.gram(y, s.slice_rows(Range{0, k}));
      step.column_sums(y, s.slice_rows(Range{k, k + 1}));
    };
    for (const Axis each : both_axes) {
      if (!std::exchange(run.sums_are_stale[each], each == axis)) continue;
      sum_rows(run, each, table,
               [&](Index, Range, View rows) { engine_.summarise(0, rows, table, add); });
      attempt([&] {
        engine_.fetch(on_host, table);
        copy(on_host, terms.bounds.sums(each));
      });
      if (problem_.neighbours[each]) renew_pulls(run, each);
    }
    attempt([&] {
      const double value = terms.bounds.evaluate();
      if (axis == Axis::cols && problem_.a.comm().rank() == 0) terms.value = value;
      copy(terms.bounds.bound(axis), on_host);
      run.half(axis).adopt_bound(on_host);
      if (!problem_.neighbours[axis]) return;
      std::ranges::copy(terms.bounds.strengths(axis), on_host.data);
      run.half(axis).adopt_strengths(on_host.slice_rows({0, 1}));
    });
  }

  /// Collective. Shows the terms how rough a factor is, and gives each row its neighbours' pull.
  /// The host does that, so a GPU's copy of the factor goes there and back.
  void renew_pulls(Run& run, Axis axis) {
    Half<T, E>& half = run.half(axis);
    const HostFactor<T>& host = run.state.factors[axis];
    attempt([&] { half.factor.download(); });
    std::ranges::copy(
        problem_.neighbours[axis]->pull(host.factor, half.pulls_in(host.state.mutable_view()),
                                        plan_.threads, run.terms->for_graphs),
        run.terms->bounds.smoothing[axis].roughness.begin());
    host.evict();
    attempt([&] { half.factor.upload(); });
  }

  void adopt_summary(Run& run, Axis axis) {
    run.half(axis).adopt_summary(now_, run.summary_sums(0), run.half(other(axis)));
    if (axis == Axis::rows && run.terms_wanted(now_) && problem_.a.comm().rank() == 0) {
      run.w.add_loss_of_zeros(run.h);
    }
  }

  const bool shares_y_;
  std::vector<T> arrivals_;  ///< room for a piece of another process's sums
  bool primed_ = false;
};

}  // namespace dnmf::detail
