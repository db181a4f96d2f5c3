// Least-squares runs that see the same A multiply it by all of their factors at once, side by side.
// One run's thin product leaves most of a GPU idle, and reads A for it all the same.
#pragma once

#include <dnmf/batch/sizes.hpp>
#include <dnmf/solve/staged_run.hpp>

namespace dnmf::detail {

/// to ← from, or with `adds`, to += from. Neither need be padded.
template <Factor View, Engine<typename View::value_type> E>
void copy_rows(E& engine, int lane, View from, View to, bool adds = false) {
  engine.for_rows(lane, from.shape(), [&](typename E::Step& step, Range rows) {
    step.for_each_row(rows.size(), CopyRow<View>{from.slice_rows(rows), to.slice_rows(rows), adds});
  });
}

/// A lane's room for a team of runs: one wide array with the rows of a batch, and one with Y's.
template <Scalar T, Engine<T> E>
class SharedProduct {
 public:
  using View = typename E::View;
  using Team = std::span<StagedRun<T, E>* const>;

  /// The host's sweep gains more by keeping a strip of A in its cache for both products.
  static constexpr bool is_offered = std::same_as<typename E::Space, Device>;

  SharedProduct(E& engine, Index batch_rows, Index y_rows, Index width)
      : engine_(engine),
        x_(engine.array({width > 0 ? batch_rows : 0, width})),
        y_(engine.array({width > 0 ? y_rows : 0, width})) {}

  /// The most that the ranks of a team may add up to.
  Index width() const { return x_.view().cols; }

  /// Forms a·y for each run's y, given how many rows `a` has.
  void multiply(int lane, const typename E::Tile& a, Index rows, Team team, Axis y_axis) {
    const View p = whole(x_, rows, team), y = whole(y_, y_.view().rows, team);
    engine_.clear(lane, y);
    for (std::size_t r = 0; r < team.size(); ++r) {
      auto& own = team[r]->half(y_axis).factor;
      copy_rows(engine_, lane, own.acquire(lane, {0, y.rows}).factor, y.slice_cols(place(team, r)));
      own.release(lane, {0, y.rows}, false);
    }
    engine_.clear(lane, p);
    engine_.product(lane, team[0]->loss, {a, p, y}, p, nullptr);
  }

  /// Where a run finds its product, and then leaves its rows of X.
  View part(Index rows, Team team, std::size_t run) const {
    return whole(x_, rows, team).slice_cols(place(team, run));
  }

  /// Each run's sums gain aᵀ·x, for the x that it has left.
  void accumulate(int lane, const typename E::Tile& a, Index rows, Team team) {
    const View x = whole(x_, rows, team), q = whole(y_, y_.view().rows, team);
    const Operands<T, typename E::Space, typename E::Tile> operands{a, x, q};
    engine_.clear(lane, q);
    engine_.product(lane, team[0]->loss, operands.transposed(), q, nullptr);
    for (std::size_t r = 0; r < team.size(); ++r) {
      copy_rows(engine_, lane, q.slice_cols(place(team, r)),
                team[r]->sums.view(lane).slice_rows({0, q.rows}), /*adds=*/true);
    }
  }

 private:
  static Range place(Team team, std::size_t run) {
    Index first = 0;
    for (const auto* before : team.first(run)) first += before->state.spec.rank;
    return {first, first + team[run]->state.spec.rank};
  }
  static View whole(const typename E::Array& room, Index rows, Team team) {
    return reshaped(room.view(), {rows, place(team, team.size() - 1).end});
  }

  E& engine_;
  typename E::Array x_;
  typename E::Array y_;
};

}  // namespace dnmf::detail
