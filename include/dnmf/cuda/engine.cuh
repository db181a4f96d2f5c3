// The GPU's model of Engine. CpuEngine says what each member is for.
#pragma once

#include <dnmf/cuda/kernels/notes.cuh>
#include <dnmf/cuda/kernels/sweep.cuh>
#include <dnmf/cuda/options.hpp>
#include <dnmf/cuda/products.cuh>
#include <dnmf/cuda/staged.hpp>
#include <dnmf/cuda/step.cuh>
#include <dnmf/cuda/tile_loader.cuh>

namespace dnmf::detail::gpu {

template <Scalar T>
class CudaEngine {
 public:
  using Space = Device;
  using View = gpu::View<T>;
  using ConstView = gpu::View<const T>;
  using Tile = gpu::Tile<T>;
  using Step = CudaStep<T>;
  using Tally = gpu::Tally;
  using Staged = gpu::Staged<T>;
  using FilterRoom = Storage;

  struct Array {
    Storage memory;
    Shape shape;
    View view() const {
      return {memory.as<T>(), shape.rows, shape.cols, padded(shape.cols, sizeof(T))};
    }
  };

  struct Indices {
    Storage memory;
    const Index* data() const { return memory.as<Index>(); }
  };

  /// Losses that the host has not read yet.
  struct Notes {
    Storage memory;
    double* data() const { return memory.as<double>(); }
  };

  struct Sums {
    Array copies;
    Index rows = 0;
    View view(int lane) const { return copies.view().slice_rows({lane * rows, (lane + 1) * rows}); }
  };

  CudaEngine(const CudaOptions& options, TileReader<T>& tiles, const Workload& work,
             Timeline& timeline)
      : tiles_(tiles),
        work_(as_stored(work, tiles)),
        plan_(with_workspace(tiles.plan)),
        tf32_(options.tf32),
        queue_(work.resources.device, plan_.lanes),
        timer_(queue_, timeline),
        transfers_(queue_, sizes()),
        loader_(queue_, transfers_, timer_, tiles, sizes(), timeline.activity) {
    if (TileReader<T>* const weights = tiles.weights()) {
      weights_loader_.emplace(queue_, transfers_, timer_, *weights,
                              DeviceSizes{as_weights(work, *weights), plan_}, timeline.activity);
    }
    make_lanes();
  }

  /// Sizes its buffers for other runs on the same tiles, which stay where they are.
  void adapt_to(const Workload& work) {
    work_ = as_stored(work, tiles_);
    make_lanes();
  }

  Array array(Shape shape) {
    return {zeros(shape.rows * padded(shape.cols, sizeof(T)) * size_of<T>), shape};
  }
  Indices indices(const std::vector<Index>& values) {
    const Storage memory = queue_.allocate(std::ssize(values) * size_of<Index>);
    transfers_.upload(0, memory.as<Index>(), values.data(), std::ssize(values));
    return {memory};
  }
  Staged stage(HostFactor<T> host, Axis axis) {
    const bool resident = axis == plan_.axis ? plan_.x_resident : !plan_.tiled;
    return {queue_, transfers_, std::move(host), resident, tiles_.cuts.longest(axis)};
  }
  Sums sums(Shape shape) { return {array({plan_.lanes * shape.rows, shape.cols}), shape.rows}; }
  Tally tally() { return {zeros(plan_.lanes * DeviceSizes::tally_slots * size_of<double>)}; }
  Notes notes(Index count) { return {zeros(count * size_of<double>)}; }
  FilterRoom filter_room() {
    return queue_.allocate(static_cast<Index>(sizes().filtered_bytes(loader_.largest)));
  }

  EventTimer::Scope timed(int lane, Phase phase) { return {timer_, lane, phase}; }
  void fork() { queue_.fork(); }
  void join() { queue_.join(); }

  Tile acquire(int lane, TileId id) { return loader_.acquire(lanes_[lane], id); }
  std::optional<Tile> acquire_weights(int lane, TileId id) {
    if (!weights_loader_) return std::nullopt;
    return weights_loader_->acquire(lanes_[lane], id);
  }
  /// The application may have written a matrix in device memory on any stream of its own.
  void invalidate() {
    const DeviceScope scope{queue_.device()};
    queue_.synchronize();
    if (work_.on_device) check(cudaDeviceSynchronize(), "finish the application's work");
    loader_.invalidate();
    if (weights_loader_) weights_loader_->invalidate();
  }
  void release(int /*lane*/) const {}

  Tile filter(int lane, const Tile& a, TileId id, const Filter& filter, FilterRoom& room) {
    const Block where = tiles_.block(id);
    const PlacedFilter placed{filter, where.rows.begin, where.cols.begin, plan_.axis == Axis::rows};
    return filtered(lanes_[lane], a, placed, Arena{room});
  }

  void product(int lane, Loss loss, const TileOperands<T>& operands, View p, Tally* terms) {
    add_product(lanes_[lane], loss, operands, p, slots(lane, terms));
  }

  void accumulate(int lane, Loss loss, const TileOperands<T>& operands, Sums& sums, Tally* terms) {
    product(lane, loss, operands.transposed(), sums.view(lane).slice_rows({0, operands.y.rows}),
            terms);
  }

  bool sweep(int lane, Loss loss, const TileOperands<T>& operands, const Update<Step>& update,
             Sums* sums, Tally* p_terms, Tally* q_terms) {
    const auto* a = std::get_if<DenseTile<T>>(&operands.a);
    if (!loss.is_linear() || !update.ratio_summary || !sums) return false;
    if (a == nullptr || a->is_bf16 || a->col_stride != 1) return false;
    const ConstView x = operands.x;
    const SweepOperands<T> sweep{{static_cast<const T*>(a->data), a->rows, a->cols, a->row_stride},
                                 {const_cast<T*>(x.data), x.rows, x.cols, x.row_stride},
                                 operands.y,
                                 *update.ratio_summary,
                                 sums->view(lane).slice_rows({0, operands.y.rows}),
                                 ScaleEntry<T>{update.penalty}};
    if (!frobenius_sweep(lanes_[lane], sweep)) return false;
    for (Tally* terms : {p_terms, q_terms}) {
      add_half_squares(lanes_[lane], operands.a, slots(lane, terms));
    }
    return true;
  }

  void measure(int lane, Loss loss, const TileOperands<T>& operands, Tally& sum) {
    add_loss(lanes_[lane], loss, operands, slots(lane, &sum));
  }

  void for_rows(int lane, Shape shape, FunctionRef<void(Step&, Range)> work) {
    Step step{lanes_[lane]};
    if (shape.rows > 0) work(step, {0, shape.rows});
  }

  void summarise(int lane, ConstView y, View s, FunctionRef<void(Step&, ConstView, View)> add) {
    Step step{lanes_[lane]};
    if (y.rows > 0) add(step, y, s);
  }

  void clear(int lane, View rows) { lanes_[lane].clear(rows.data, values_in(rows) * size_of<T>); }

  void fold(Sums& sums) {
    if (plan_.lanes == 1) return;
    const View others = sums.copies.view().slice_rows({sums.rows, plan_.lanes * sums.rows});
    add_parts<T>(lanes_[0], sums.view(0), others.data, plan_.lanes - 1);
    clear(0, others);
  }

  void sum(int lane, const AnyCommunicator& comm, View rows) {
    const auto scope = timed(lane, Phase::communicate);
    transfers_.sum(lane, comm, rows.data, values_in(rows));
  }

  void fetch(DenseView<T> to, ConstView from) {
    transfers_.download(0, from.data, values_in(from), [&](Range piece, const T* values) {
      std::copy_n(values, piece.size(), to.data + piece.begin);
    });
  }
  void put(View to, DenseView<const T> from) {
    transfers_.upload<T>(0, to.data, from.data, values_in(to));
  }

  double total(Tally& tally) {
    double sum = 0;
    transfers_.download(0, tally.of(lanes_[0]), plan_.lanes * DeviceSizes::tally_slots,
                        [&](Range piece, const double* slots) {
                          sum = std::accumulate(slots, slots + piece.size(), sum);
                        });
    lanes_[0].clear(tally.slots.data(), tally.slots.bytes());
    timer_.read();
    return sum;
  }

  /// As `total` of one or two tallies, but with no wait: see NoteLoss.
  void note(double* place, double base, const double* before, Tally& tally, Tally* another) {
    launch(lanes_[0], 1,
           NoteLoss{{slots(0, &tally), slots(0, another)},
                    plan_.lanes * DeviceSizes::tally_slots,
                    base,
                    before,
                    place});
  }
  void read(const Notes& notes, std::span<double> to) {
    transfers_.download(0, notes.data(), std::ssize(to), [&](Range piece, const double* values) {
      std::copy_n(values, piece.size(), to.begin() + piece.begin);
    });
    timer_.read();
  }

 private:
  /// The workload is sparse if any process's block is, but buffers are for this one's.
  static Workload as_stored(Workload work, TileReader<T>& tiles) {
    work.sparse = tiles.source().is_sparse();
    work.streamed = tiles.source().streamed() != nullptr;
    return work;
  }

  /// The weights are stored in their own way, and are never rounded.
  static Workload as_weights(Workload work, TileReader<T>& weights) {
    work.on_device = dynamic_cast<const OnDevice*>(weights.source().streamed()) != nullptr;
    work.major = weights.source().major();
    work.resources.device_scalar = 0;
    return as_stored(work, weights);
  }

  /// An application's own Batcher need not know of it.
  static Plan with_workspace(Plan plan) {
    if (plan.workspace < 16_KiB) plan.workspace = 4_MiB;
    return plan;
  }

  void make_lanes() {
    Workload both = work_;
    TileExtent largest = loader_.largest;
    if (weights_loader_) {
      both.sparse = both.sparse || tiles_.weights()->source().is_sparse();
      largest.entries = std::max(largest.entries, weights_loader_->largest.entries);
    }
    lanes_.clear();
    for (int lane = 0; lane < plan_.lanes; ++lane) {
      lanes_.emplace_back(queue_, lane, DeviceSizes{both, plan_}, largest, tf32_);
    }
  }

  DeviceSizes sizes() const { return {work_, plan_}; }
  double* slots(int lane, Tally* tally) const { return tally ? tally->of(lanes_[lane]) : nullptr; }

  Storage zeros(Index bytes) {
    Storage memory = queue_.allocate(bytes);
    lanes_[0].clear(memory.data(), bytes);
    return memory;
  }

  TileReader<T>& tiles_;
  Workload work_;
  Plan plan_;
  bool tf32_;
  StreamQueue queue_;
  EventTimer timer_;
  Transfers transfers_;
  TileLoader<T> loader_;
  std::optional<TileLoader<T>> weights_loader_;
  std::vector<Lane> lanes_;
};

}  // namespace dnmf::detail::gpu
