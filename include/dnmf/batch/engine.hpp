// What the loop asks of a backend.
#pragma once

#include <dnmf/batch/tile_reader.hpp>
#include <dnmf/core/filter.hpp>

namespace dnmf {
namespace detail {

/// Rows of a factor in a backend's memory, with the rule's state for them.
template <Scalar T, MemorySpace Space>
struct FactorRows {
  DenseView<T, Space> factor;
  DenseView<T, Space> state;

  FactorRows slice(Range rows) const { return {factor.slice_rows(rows), state.slice_rows(rows)}; }
};

/// Rows of zeros on the host, `stride` values apart; in a scratch file, if a folder is given.
template <Scalar T>
DenseBlock<T> zero_rows(Shape shape, Index stride,
                        const std::filesystem::path* spill_to = nullptr) {
  const Index bytes = shape.rows * stride * size_of<T>;
  const Storage storage{bytes, spill_to};
  return DenseBlock<T>{{storage.as<const T>(), shape.rows, shape.cols, stride}, storage};
}

/// The same, padded for any backend.
template <Scalar T>
DenseBlock<T> padded_block(Shape shape, const std::filesystem::path* spill_to = nullptr) {
  return zero_rows<T>(shape, padded(shape.cols, sizeof(T)), spill_to);
}

/// A factor and its rule's state on the host.
template <Scalar T>
struct HostFactor {
  DenseBlock<T> factor;
  DenseBlock<T> state;

  FactorRows<T, Host> rows() const { return {factor.mutable_view(), state.mutable_view()}; }
  void evict() const {
    factor.storage().evict();
    state.storage().evict();
  }
};

/// Updating some rows, in the terms of a backend's Step.
template <Step S>
struct Update {
  /// Updates rows `rows` of x, given their product.
  FunctionRef<void(S&, Range rows, typename S::ConstView p)> apply;
  /// Set where `apply` would do step.scale_by_ratio(x, p, s) with no fixed column and nothing else,
  /// so that a backend may use a fused kernel of its own.
  const typename S::ConstView* ratio_summary = nullptr;
  Penalty penalty;
  /// If it is set, a sweep that accumulates nothing may skip rows of which this is true.
  const FunctionRef<bool(Range rows)>* are_at_rest = nullptr;
};

/// A backend at work on one matrix, on one process. Work is put on numbered lanes: that of one lane
/// runs in order, and lanes may overlap. Only `total`, `fetch` and `Staged::download` wait for it.
/// Nothing is allocated on a device once the first iteration has begun. CpuEngine says what each
/// member does.
template <class E, class T>
concept Engine =
    Scalar<T> && Step<typename E::Step> &&
    requires(E& engine, int lane, typename E::View x, typename E::ConstView y, Loss loss,
             Operands<T, typename E::Space, typename E::Tile> operands, typename E::Sums& sums,
             typename E::Tally& tally, typename E::Staged& staged, typename E::FilterRoom& room,
             const Update<typename E::Step>& update, const AnyCommunicator& comm,
             FunctionRef<void(typename E::Step&, Range)> on_rows,
             FunctionRef<void(typename E::Step&, typename E::ConstView, typename E::View)> add) {
      // Memory.
      { engine.array(Shape{}).view() } -> std::same_as<typename E::View>;
      { engine.indices(std::vector<Index>{}) } -> std::same_as<typename E::Indices>;
      { engine.sums(Shape{}).view(lane) } -> std::same_as<typename E::View>;
      { engine.tally() } -> std::same_as<typename E::Tally>;
      { engine.filter_room() } -> std::same_as<typename E::FilterRoom>;
      engine.fetch(DenseView<T>{}, y);
      engine.put(x, DenseView<const T>{});
      // Factors.
      { engine.stage(HostFactor<T>{}, Axis{}) } -> std::same_as<typename E::Staged>;
      { staged.acquire(lane, Range{}) } -> std::same_as<FactorRows<T, typename E::Space>>;
      staged.release(lane, Range{}, true);
      staged.download();
      // Tiles of A.
      { engine.acquire(lane, TileId{}) } -> std::same_as<typename E::Tile>;
      {
        engine.filter(lane, operands.a, TileId{}, Filter{}, room)
      } -> std::same_as<typename E::Tile>;
      { engine.acquire_weights(lane, TileId{}) } -> std::same_as<std::optional<typename E::Tile>>;
      engine.release(lane);
      engine.invalidate();
      // Lanes.
      engine.fork();
      engine.join();
      engine.timed(lane, Phase{});
      // Arithmetic.
      engine.product(lane, loss, operands, x, &tally);
      engine.accumulate(lane, loss, operands, sums, &tally);
      { engine.sweep(lane, loss, operands, update, &sums, &tally, &tally) } -> std::same_as<bool>;
      engine.measure(lane, loss, operands, tally);
      engine.for_rows(lane, Shape{}, on_rows);
      engine.summarise(lane, y, x, add);
      engine.clear(lane, x);
      // Sums over lanes and processes.
      engine.fold(sums);
      engine.sum(lane, comm, x);
      { engine.total(tally) } -> std::same_as<double>;
    };

}  // namespace detail

/// Where a factorisation computes: Cpu or Cuda.
template <class B>
concept Backend = detail::Engine<typename B::template Engine<float>, float> &&
                  requires(const B& backend, const AnyCommunicator& comm) {
                    { backend.resources(comm, 0.0) } -> std::same_as<Resources>;
                  };

}  // namespace dnmf
