// The one walk over the tiles of A, which serves all runs of a fit.
#pragma once

#include <dnmf/solve/bound_engine.hpp>
#include <dnmf/solve/shared_product.hpp>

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

/// What a pass does with each piece of its axis.
template <Scalar T>
struct PassTasks {
  Index updates = 0;         ///< of that piece of the axis's factor
  bool accumulates = false;  ///< the product and the summary that update Y
  std::span<const Measurement<T>> measurements{};
  std::optional<DenseView<T>> product_to{};  ///< on the host, for that factor's product
};

/// The runs on a backend, and the passes over A that the Loop makes its iterations of.
///
/// What may fail on one process alone is done under `attempt`, and collectives never are, so a
/// process that has failed keeps joining them until the next check raises its error everywhere.
template <Scalar T, Backend B>
class Passes {
 public:
  using E = typename B::template Engine<T>;
  using View = typename E::View;
  using Rule = AnyRule<typename E::Step>;
  using Run = StagedRun<T, E>;

  PendingError pending;

  /// This process's share of each, in one read of A. See Sweep::measured for a sparse one.
  std::vector<double> measure(std::span<const Measurement<T>> wanted) {
    std::vector<double> shares(wanted.size());
    walk(x_axis(), {.measurements = wanted});
    attempt([&] {
      for (std::size_t i = 0; i < wanted.size(); ++i)
        shares[i] = engine_.total(tally_for(wanted, i));
    });
    return shares;
  }

 protected:
  Passes(BoundEngine<T, B>& bound, const Problem<T>& problem, const Rule& rule,
         std::span<RunState<T>> states)
      : problem_(problem),
        plan_(problem.plan),
        cuts_(bound.tiles.cuts),
        activity_(bound.timeline.activity),
        engine_(bound.engine) {
    for (RunState<T>& state : states) {
      if (state.status != Standing::beaten)
        runs_.emplace_back(engine_, problem, rule, state, cuts_);
    }
    for (int lane = 0; lane < plan_.lanes; ++lane) lanes_.push_back(make_lane());
    team_.reserve(runs_.size());
  }

  /// Collective. One read of A, for all runs. The pieces of `axis` are dealt out to the lanes in
  /// order, and each is a row of tiles: just one, unless the plan is tiled.
  void walk(Axis axis, PassTasks<T> tasks) {
    const bool computes = tasks.updates > 0 || tasks.accumulates || tasks.product_to;
    if (!computes && tasks.measurements.empty()) return;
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
        if (computes) compute_all(at, tasks);
        attempt([&] { engine_.release(at.lane); });
      }
    }
    attempt([&] { engine_.join(); });
  }

  Axis x_axis() const { return plan_.axis; }
  Axis y_axis() const { return other(plan_.axis); }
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

  /// Collective. Adds rows up over some processes.
  void sum_over(const AnyCommunicator& group, int lane, View rows) {
    if (group.size() == 1 || rows.rows == 0) return;
    activity_.bytes_reduced += rows.rows * rows.row_stride * size_of<T>;
    engine_.sum(lane, group, rows);
  }

  typename Half<T, E>::Room& first_room() { return lanes_[0].room; }

  const Problem<T>& problem_;
  const Plan& plan_;
  const Cuts& cuts_;
  Activity& activity_;
  E& engine_;
  std::list<Run> runs_;
  Moment now_;

 private:
  using Tile = typename E::Tile;
  using Tasks = PassTasks<T>;
  using RunHalf = Half<T, E>;
  using Tally = typename E::Tally;
  using TileOperands = Operands<T, typename E::Space, Tile>;

  struct Lane {
    std::vector<typename E::Array> products;  ///< one, or one for each run if tiled
    typename RunHalf::Room room;
    typename E::FilterRoom filtered;
    SharedProduct<T, E> shared;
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

  Index piece_of(const Visit& at, Axis axis) const {
    return axis == x_axis() ? at.id.batch : at.id.tile;
  }

  Lane make_lane() {
    const Workload& work = problem_.work;
    const Index longest = std::max(cuts_.longest(Axis::rows), cuts_.longest(Axis::cols));
    const Index width = product_stride(work), sorted = work.groups > 1 ? longest : 0;
    Lane lane{
        {},
        {engine_.array({sorted, work.rank}), engine_.array({sorted, work.state_columns}),
         engine_.array({sorted, width})},
        engine_.filter_room(),
        {engine_, cuts_.longest(x_axis()), cuts_.longest(y_axis()), shared_columns(work, plan_)}};
    for (std::size_t i = 0; i < (plan_.tiled ? runs_.size() : 1); ++i) {
      lane.products.push_back(
          engine_.array({plan_.tiled ? longest : cuts_.longest(x_axis()), width}));
    }
    return lane;
  }

  /// Collective. Every run's work on one tile. Neighbours that see the same version of it share
  /// their products, where the plan has room for that.
  void compute_all(const Visit& at, Tasks tasks) {
    Lane& lane = lanes_[at.lane];
    auto room = lane.products.begin();
    Index columns = 0;
    const auto finish_team = [&] {
      if (team_.size() == 1) compute(at, *team_[0], tasks, (plan_.tiled ? room++ : room)->view());
      if constexpr (SharedProduct<T, E>::is_offered) {
        if (team_.size() > 1) compute_team(at, tasks, room->view());
      }
      team_.clear();
      columns = 0;
    };
    // A run takes its terms of the loss from a product of its own.
    const auto may_share = [&](Run& run) {
      return tasks.updates <= 1 && run.terms_of(now_, Axis::cols) == nullptr;
    };
    for_each_run([&](Run& run) {
      const bool joins = !team_.empty() && columns + run.state.spec.rank <= lane.shared.width() &&
                         run.filter == team_[0]->filter && may_share(run) && may_share(*team_[0]);
      if (!joins) finish_team();
      team_.push_back(&run);
      columns += run.state.spec.rank;
    });
    finish_team();
  }

  /// Collective.
  void compute_team(Visit at, Tasks tasks, View room) {
    SharedProduct<T, E>& shared = lanes_[at.lane].shared;
    const Index rows = cuts_.piece(x_axis(), at.id.batch).size();
    attempt([&] {
      const auto scope = timed(at.lane, x_axis());
      at.a = filtered(at, *team_[0], team_[0]->filter);
      if (tasks.updates > 0) shared.multiply(at.lane, at.a, rows, team_, y_axis());
    });
    for (std::size_t r = 0; r < team_.size(); ++r) {
      compute(at, *team_[r], tasks, room, shared.part(rows, team_, r));
    }
    attempt([&] {
      const auto scope = timed(at.lane, tasks.updates > 0 ? x_axis() : y_axis());
      if (tasks.accumulates) shared.accumulate(at.lane, at.a, rows, team_);
    });
  }

  /// Collective. One run's work on one tile: a single sweep where it can be, and else in steps.
  /// `shared` is its part of a shared product, which is left with its rows of X.
  void compute(const Visit& at, Run& run, Tasks tasks, View room, std::optional<View> shared = {}) {
    const int lane = at.lane;
    const Axis axis = at.axis, across = other(axis);
    RunHalf &x = run.half(axis), &y = run.half(across);
    const Index piece = piece_of(at, axis);
    const Range where = cuts_.piece(axis, piece),
                y_rows = cuts_.piece(across, piece_of(at, across));
    const View p = reshaped(room, {where.size(), run.product_columns()});
    Tally *const x_terms = run.terms_of(now_, axis), *const y_terms = run.terms_of(now_, across);
    const bool can_fuse =
        !plan_.tiled && problem_.sharers[axis].size() == 1 && !x.is_grouped() && !shared;
    typename RunHalf::Rows rows;
    TileOperands operands;
    bool fused = false;

    attempt([&] {
      rows = x.factor.acquire(lane, where);
      const auto held = y.factor.acquire(lane, y_rows).factor;
      const Tile a = shared ? at.a : filtered(at, run, run.filter);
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
        shared ? copy_rows(engine_, lane, *shared, p)
               : engine_.product(lane, run.loss, operands, p, x_terms);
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
        if (shared) copy_rows(engine_, lane, rows.factor, *shared);
        if (!fused && !shared) engine_.accumulate(lane, run.loss, operands, run.sums, y_terms);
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

  std::vector<Lane> lanes_;
  std::vector<Run*> team_;  ///< the runs whose turn it is on a tile
};

}  // namespace dnmf::detail
