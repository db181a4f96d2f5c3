// The one loop: every rule, layout, batching and backend goes through it.
#pragma once

#include <dnmf/comm/shares.hpp>
#include <dnmf/solve/bound_engine.hpp>
#include <dnmf/solve/unread_losses.hpp>

#include <list>

namespace dnmf::detail {

/// A loss to be measured exactly: that of a run's factors against some version of A.
template <Scalar T>
struct Measurement {
  const RunState<T>* run = nullptr;
  Filter filter;
  Loss loss;

  bool operator==(const Measurement&) const = default;
};

/// Does iterations, and nothing else: when to stop is the Solver's business.
///
/// What may fail on one process alone is done under `attempt`, and collectives never are, so a
/// process that has failed keeps joining them until the next check raises its error everywhere.
template <Scalar T, Backend B>
class Loop {
 public:
  using E = typename B::template Engine<T>;
  using View = typename E::View;
  using Tile = typename E::Tile;
  using Rule = AnyRule<typename E::Step>;

  /// Allocates all that the iterations need. Not collective.
  Loop(BoundEngine<T, B>& bound, const Problem<T>& problem, const Rule& rule,
       std::span<RunState<T>> states)
      : problem_(problem),
        plan_(problem.plan),
        cuts_(bound.tiles.cuts),
        activity_(bound.timeline.activity),
        engine_(bound.engine),
        shares_y_(shares_out_y(problem.work, problem.plan)),
        arrivals_(shares_y_ ? 128_KiB / size_of<T> : 0) {
    for (RunState<T>& state : states) {
      if (state.status != Standing::beaten)
        runs_.emplace_back(engine_, problem, rule, state, cuts_);
    }
    for (int lane = 0; lane < plan_.lanes; ++lane) lanes_.push_back(make_lane());
    unread.emplace(engine_, runs_);
  }

  PendingError pending;
  std::optional<UnreadLosses<T, E>> unread;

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
    now_ = {.first = true};
    primed_ = false;
    if (!plan_.tiled && axis == x_axis()) return pass(axis, {.updates = steps});
    for_each_run([&](Run& run) { attempt([&] { engine_.fold(run.sums); }); });
    for (; steps > 0; --steps, now_.first = false) {
      pass(plan_.tiled ? axis : x_axis(),
           plan_.tiled ? Tasks{.updates = 1} : Tasks{.accumulates = true});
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

  /// This process's share of each, in one read of A. See Sweep::measured for a sparse one.
  std::vector<double> measure(std::span<const Measurement<T>> wanted) {
    std::vector<double> shares(wanted.size());
    pass(x_axis(), {.measurements = wanted});
    attempt([&] {
      for (std::size_t i = 0; i < wanted.size(); ++i)
        shares[i] = engine_.total(tally_for(wanted, i));
    });
    return shares;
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
  using Run = StagedRun<T, E>;
  using RunHalf = Half<T, E>;
  using Tally = typename E::Tally;
  using TileOperands = Operands<T, typename E::Space, Tile>;

  static constexpr bool is_on_host = std::same_as<typename E::Space, Host>;

  struct Lane {
    std::vector<typename E::Array> products;  ///< one, or one for each run if tiled
    typename RunHalf::Room room;
    typename E::FilterRoom filtered;
  };

  /// What a pass does with each piece of its axis.
  struct Tasks {
    Index updates = 0;         ///< of that piece of the axis's factor
    bool accumulates = false;  ///< the product and the summary that update Y
    std::span<const Measurement<T>> measurements{};
    std::optional<DenseView<T>> product_to{};  ///< on the host, for that factor's product
  };

  /// A tile on its lane, in a pass over the pieces of `axis`.
  struct Visit {
    int lane = 0;
    Axis axis = Axis::rows;
    TileId id;
    bool is_first = true;  ///< of its piece's tiles
    bool is_last = true;
    Tile a{};
    std::optional<Tile> weights{};
  };

  Axis x_axis() const { return plan_.axis; }
  Axis y_axis() const { return other(plan_.axis); }
  const AnyCommunicator& y_sharers() const { return problem_.sharers[y_axis()]; }
  /// The rows of a piece of a factor that this process updates.
  Range own_rows(Axis axis, Index piece) const {
    const Range all = cuts_.piece(axis, piece);
    return shares_y_ && axis == y_axis()
               ? share_of_rows(y_sharers(), all.size(), y_sharers().rank())
               : all;
  }
  Index piece_of(const Visit& at, Axis axis) const {
    return axis == x_axis() ? at.id.batch : at.id.tile;
  }
  void attempt(FunctionRef<void()> work) { pending.attempt(work); }
  auto timed(int lane, Axis axis) {
    return engine_.timed(lane, axis == Axis::rows ? Phase::update_w : Phase::update_h);
  }

  Run& find(const RunState<T>& state) {
    return *std::ranges::find_if(runs_, [&](const Run& run) { return &run.state == &state; });
  }

  void for_each_run(FunctionRef<void(Run&)> visit) {
    for (Run& run : runs_) {
      if (run.state.status == Standing::running) visit(run);
    }
  }

  Lane make_lane() {
    const Workload& work = problem_.work;
    const Index longest = std::max(cuts_.longest(Axis::rows), cuts_.longest(Axis::cols));
    const Index width = product_stride(work), sorted = work.groups > 1 ? longest : 0;
    Lane lane{{},
              {engine_.array({sorted, work.rank}), engine_.array({sorted, work.state_columns}),
               engine_.array({sorted, width})},
              engine_.filter_room()};
    for (std::size_t i = 0; i < (plan_.tiled ? runs_.size() : 1); ++i) {
      lane.products.push_back(
          engine_.array({plan_.tiled ? longest : cuts_.longest(x_axis()), width}));
    }
    return lane;
  }

  /// Collective. One read of A, for all runs. The pieces of `axis` are dealt out to the lanes in
  /// order, and each is a row of tiles: just one, unless the plan is tiled.
  void pass(Axis axis, Tasks tasks) {
    const bool computes = tasks.updates > 0 || tasks.accumulates || tasks.product_to;
    if (!computes && tasks.measurements.empty()) return;
    for_each_run([&](Run& run) {
      if (tasks.updates > 0) renew_bound(run, axis);
      if (tasks.updates > 0) summarise(run, other(axis));
      if (tasks.accumulates) attempt([&] { engine_.clear(0, run.sums.view(0)); });
    });
    ++activity_.passes;
    attempt([&] { engine_.fork(); });
    for (Index piece = 0; piece < cuts_.count(axis); ++piece) {
      for (Index across = 0; across < cuts_.count(other(axis)); ++across) {
        const TileId id = axis == x_axis() ? TileId{piece, across} : TileId{across, piece};
        Visit at{.lane = static_cast<int>(piece % plan_.lanes),
                 .axis = axis,
                 .id = id,
                 .is_first = across == 0,
                 .is_last = across + 1 == cuts_.count(other(axis))};
        attempt([&] {
          at.a = engine_.acquire(at.lane, at.id);
          at.weights = engine_.acquire_weights(at.lane, at.id);
          measure_tile(at, tasks.measurements);
        });
        auto room = lanes_[at.lane].products.begin();
        for_each_run([&](Run& run) {
          if (computes) compute(at, run, tasks, (plan_.tiled ? room++ : room)->view());
        });
        attempt([&] { engine_.release(at.lane); });
      }
    }
    attempt([&] { engine_.join(); });
  }

  /// Collective. One run's work on one tile: a single sweep where it can be, and else in steps.
  void compute(const Visit& at, Run& run, Tasks tasks, View room) {
    const int lane = at.lane;
    const Axis axis = at.axis, across = other(axis);
    RunHalf &x = run.half(axis), &y = run.half(across);
    const Index piece = piece_of(at, axis);
    const Range where = cuts_.piece(axis, piece),
                y_rows = cuts_.piece(across, piece_of(at, across));
    const View p = reshaped(room, {where.size(), run.product_columns()});
    Tally *const x_terms = run.terms_of(now_, axis), *const y_terms = run.terms_of(now_, across);
    const bool can_fuse = !plan_.tiled && problem_.sharers[axis].size() == 1 && !x.is_grouped();
    typename RunHalf::Rows rows;
    TileOperands operands;
    bool fused = false;

    attempt([&] {
      rows = x.factor.acquire(lane, where);
      const auto held = y.factor.acquire(lane, y_rows).factor;
      const Tile a = filtered(at, run, run.filter);
      operands = axis == x_axis() ? TileOperands{a, rows.factor, held, at.weights}
                                  : TileOperands{a, held, rows.factor, at.weights}.transposed();
    });
    if (tasks.product_to) export_product(at, run, operands, p, tasks.product_to->slice_rows(where));
    Moment now = now_;
    for (Index left = tasks.updates; left > 0; --left, now.first = false) {
      attempt([&] {
        const auto scope = timed(lane, axis);
        auto* const sums = tasks.accumulates && left == 1 ? &run.sums : nullptr;
        fused = can_fuse && x.with_update(now, where, rows, y, [&](const auto& update) {
          return engine_.sweep(lane, run.loss, operands, update, sums, x_terms, y_terms);
        });
        if (fused) return;
        if (at.is_first) engine_.clear(lane, p);
        engine_.product(lane, run.loss, operands, p, x_terms);
      });
      if (!at.is_last) continue;
      sum_over(problem_.sharers[axis], lane, p);
      attempt([&] {
        const auto scope = timed(lane, axis);
        if (!fused) x.update(lane, now, piece, where, rows, p, y, lanes_[lane].room);
      });
    }
    attempt([&] {
      const auto scope = timed(lane, tasks.updates > 0 ? axis : across);
      if (tasks.accumulates) {
        if (!fused) engine_.accumulate(lane, run.loss, operands, run.sums, y_terms);
        x.add_summary(lane, now_, piece, where, rows.factor, run.summary_sums(lane),
                      lanes_[lane].room);
      }
      y.factor.release(lane, y_rows, false);
      x.factor.release(lane, where, tasks.updates > 0 && at.is_last);
    });
  }

  /// Collective. Adds a tile's part to its piece's product, and writes that once it is whole.
  void export_product(const Visit& at, Run& run, const TileOperands& operands, View p,
                      DenseView<T> to) {
    attempt([&] {
      if (at.is_first) engine_.clear(at.lane, p);
      engine_.product(at.lane, run.loss, operands, p, nullptr);
    });
    if (!at.is_last) return;
    sum_over(problem_.sharers[at.axis], at.lane, p);
    attempt([&] { engine_.join(), engine_.fetch(to, p), engine_.fork(); });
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
        RunHalf& y = run.half(y_axis());
        const Range mine = own_rows(y_axis(), 0);
        y.update(0, now_, 0, mine, y.factor.acquire(0, mine), sums.slice_rows(mine),
                 run.half(x_axis()), lanes_[0].room);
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
      run.half(axis).add_summary(0, now_, piece, where, rows, parts, lanes_[0].room);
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
    RunHalf& half = run.half(axis);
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

  /// Collective. Adds rows up over some processes.
  void sum_over(const AnyCommunicator& group, int lane, View rows) {
    if (group.size() == 1 || rows.rows == 0) return;
    activity_.bytes_reduced += rows.rows * rows.row_stride * size_of<T>;
    engine_.sum(lane, group, rows);
  }

  /// The tile through a filter. A run may keep what its own filter gives.
  Tile filtered(const Visit& at, Run& run, const Filter& filter) {
    if (filter.changes_nothing()) return at.a;
    if (!run.kept_room || filter != run.filter) {
      return engine_.filter(at.lane, at.a, at.id, filter, lanes_[at.lane].filtered);
    }
    if (!run.kept) run.kept = engine_.filter(at.lane, at.a, at.id, filter, *run.kept_room);
    return *run.kept;
  }

  /// A run's measurements take its tallies in turn.
  Tally& tally_for(std::span<const Measurement<T>> wanted, std::size_t i) {
    const auto earlier = std::ranges::count(wanted.first(i), wanted[i].run, &Measurement<T>::run);
    return find(*wanted[i].run).measured.at(earlier);
  }

  void measure_tile(const Visit& at, std::span<const Measurement<T>> wanted) {
    const Range x_rows = cuts_.piece(x_axis(), at.id.batch),
                y_rows = cuts_.piece(y_axis(), at.id.tile);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const auto scope = engine_.timed(at.lane, Phase::measure);
      Run& run = find(*wanted[i].run);
      auto &x = run.half(x_axis()).factor, &y = run.half(y_axis()).factor;
      const TileOperands operands{
          filtered(at, run, wanted[i].filter), x.acquire(at.lane, x_rows).factor,
          y.acquire(at.lane, y_rows).factor, wanted[i].loss.weighted ? at.weights : std::nullopt};
      engine_.measure(at.lane, wanted[i].loss, operands, tally_for(wanted, i));
      y.release(at.lane, y_rows, false);
      x.release(at.lane, x_rows, false);
    }
  }

  const Problem<T>& problem_;
  const Plan& plan_;
  const Cuts& cuts_;
  Activity& activity_;
  E& engine_;
  const bool shares_y_;
  std::vector<T> arrivals_;  ///< room for a piece of another process's sums
  std::list<Run> runs_;
  std::vector<Lane> lanes_;
  Moment now_;
  bool primed_ = false;
};

}  // namespace dnmf::detail
