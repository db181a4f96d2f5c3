// The CPU backend: one lane, with OpenMP threads inside each call.
#pragma once

#include <dnmf/batch/engine.hpp>
#include <dnmf/cpu/cores.hpp>
#include <dnmf/cpu/filter.hpp>
#include <dnmf/cpu/products.hpp>
#include <dnmf/cpu/step.hpp>

namespace dnmf {

struct CpuOptions {
  /// 0 takes OMP_NUM_THREADS or a fair share of the cores it may run on, and fewer for a small job.
  int threads = 0;
};

namespace detail {
template <Scalar T>
class CpuEngine;
}

/// Computes on the host's cores, with the widest vectors that they have.
class Cpu {
 public:
  template <Scalar T>
  using Engine = detail::CpuEngine<T>;

  explicit Cpu(CpuOptions options = {}) : options_(options) {
    if (options.threads < 0 || options.threads > 4096) {
      detail::refuse("the number of threads must be from 1 to 4096, or 0 for the default");
    }
  }

  /// What it offers a job of `work` multiply-adds an iteration. Collective.
  Resources resources(const AnyCommunicator& comm, double work) const {
    const int worth =
        static_cast<int>(std::clamp<double>(work / 2e5, 1, detail::fair_threads(comm)));
    return {.threads = options_.threads > 0 ? options_.threads : worth};
  }

 private:
  CpuOptions options_;
};

namespace detail {

/// Reads a matrix's tiles, and keeps those that the plan makes resident.
template <Scalar T>
class HostFeeder {
 public:
  explicit HostFeeder(TileReader<T>& tiles)
      : tiles_(tiles), resident_(tiles.plan.resident_batches) {}

  StoredBatch<T> acquire(TileId id) {
    if (id.batch >= std::ssize(resident_)) return tiles_.read_stored(id, slot_);
    Resident& kept = resident_[id.batch];
    if (!kept.batch) kept.batch = tiles_.read_stored(id, kept.slot);
    return *kept.batch;
  }

  void invalidate() {
    for (Resident& kept : resident_) kept.batch.reset();
  }

 private:
  struct Resident {
    BatchSlot<T> slot;
    std::optional<StoredBatch<T>> batch;
  };

  TileReader<T>& tiles_;
  BatchSlot<T> slot_;
  std::vector<Resident> resident_;
};

template <Scalar T>
class CpuEngine {
 public:
  using Space = Host;
  using View = DenseView<T>;
  using ConstView = DenseView<const T>;
  using Tile = StoredBatch<T>;
  using Step = CpuStep<T>;
  using Tally = CpuTally;
  /// Room for one filtered batch.
  using FilterRoom = Scratch;
  using Indices = std::vector<Index>;

  /// Padded rows, zero at first.
  struct Array {
    DenseBlock<T> block;
    View view() const { return block.mutable_view(); }
  };

  /// A factor as the lanes reach it. A lane holds one range of it at a time.
  struct Staged {
    HostFactor<T> host;
    FactorRows<T, Host> acquire(int /*lane*/, Range rows) const { return host.rows().slice(rows); }
    void release(int /*lane*/, Range /*rows*/, bool /*written*/) const { host.evict(); }
    /// Brings the host's copy up to date.
    void download() const {}
    /// Takes the host's copy again, which has been changed since the last download.
    void upload() const {}
  };

  /// Padded rows that every lane and thread adds to, each in a copy of its own.
  struct Sums {
    Array copies;
    Index rows = 0;
    /// A lane's copy. After `fold`, that of lane 0 holds the total.
    View view(int /*lane*/) const { return copies.view().slice_rows({0, rows}); }
  };

  CpuEngine(const Cpu& /*backend*/, TileReader<T>& tiles, const Workload& /*work*/,
            Timeline& timeline)
      : tiles_(tiles), timeline_(timeline), products_(tiles.plan.threads), entries_(tiles) {
    if (tiles.weights()) weights_.emplace(*tiles.weights());
  }

  Array array(Shape shape) const { return {padded_block<T>(shape)}; }
  Indices indices(std::vector<Index> values) const { return values; }
  /// `host` is the factor that goes with `axis` of A.
  Staged stage(HostFactor<T> host, Axis /*axis*/) const { return {std::move(host)}; }
  Sums sums(Shape shape) const {
    const Shape all{sums_copies() * shape.rows, shape.cols};
    return {{zero_rows<T>(all, compact(shape.cols, sizeof(T)))}, shape.rows};
  }
  Tally tally() const { return Tally{tiles_.plan.threads}; }
  FilterRoom filter_room() const { return {}; }

  /// Marks what is put on a lane during the life of the result.
  Timeline::Scope timed(int lane, Phase phase) const { return {timeline_, phase, lane}; }
  /// Makes every lane follow what lane 0 has been given so far.
  void fork() const {}
  /// Makes lane 0 follow what every lane has been given so far.
  void join() const {}

  /// A tile, with a row for each row of X. It lasts until the lane's `release`.
  StoredBatch<T> acquire(int /*lane*/, TileId id) { return entries_.acquire(id); }
  /// The weights of that tile's entries, if they have any.
  std::optional<StoredBatch<T>> acquire_weights(int /*lane*/, TileId id) {
    return weights_ ? std::optional{weights_->acquire(id)} : std::nullopt;
  }
  /// Forgets the resident tiles, whose values have changed, and keeps their memory.
  void invalidate() {
    entries_.invalidate();
    if (weights_) weights_->invalidate();
  }
  void release(int /*lane*/) const {}

  /// filter(a), in `room`, for the tile that `acquire` gave.
  StoredBatch<T> filter(int /*lane*/, const StoredBatch<T>& a, TileId id, const Filter& filter,
                        FilterRoom& room) {
    return filtered(workers(), a, filter, tiles_.block(id), tiles_.plan.axis, room);
  }

  /// p += product(a, x, y), for a of any orientation. See Sweep for what `terms` gains.
  void product(int /*lane*/, Loss loss, const HostOperands<T>& operands, View p, Tally* terms) {
    products_.run({.loss = loss, .operands = operands, .p = p, .p_terms = terms});
  }

  /// The first rows of sums += product(aᵀ, y, x).
  void accumulate(int /*lane*/, Loss loss, const HostOperands<T>& operands, Sums& sums,
                  Tally* terms) {
    products_.run(into(sums, {.loss = loss, .operands = operands, .q_terms = terms}));
  }

  /// `product`, `update` and, given sums, `accumulate` in one read of a; or false, having done
  /// nothing. `update` writes the memory that operands.x views.
  bool sweep(int /*lane*/, Loss loss, const HostOperands<T>& operands, const Update<Step>& update,
             Sums* sums, Tally* p_terms, Tally* q_terms) {
    if (operands.a.sparse() != nullptr && operands.a.major() == Axis::cols) return false;
    const auto on_strip = [&](Worker& worker, Range rows, ConstView p) {
      Step step{worker};
      update.apply(step, rows, p);
    };
    const typename Sweep<T>::Update erased = on_strip;
    const Sweep<T> sweep{.loss = loss,
                         .operands = operands,
                         .update = &erased,
                         .p_terms = p_terms,
                         .q_terms = q_terms,
                         .skips = sums ? nullptr : update.are_at_rest};
    products_.run(sums ? into(*sums, sweep) : sweep);
    return true;
  }

  /// See Sweep::measured.
  void measure(int /*lane*/, Loss loss, const HostOperands<T>& operands, Tally& sum) {
    products_.run({.loss = loss, .operands = operands, .measured = &sum});
  }

  /// Calls work(step, part) on parts that cover `shape.rows` rows of `shape.cols` columns.
  void for_rows(int /*lane*/, Shape shape, FunctionRef<void(Step&, Range)> work) {
    workers().share(threads_for(shape), shape.rows, 96, [&](Worker& worker, Range rows) {
      Step step{worker};
      work(step, rows);
    });
  }

  /// Calls add(step, part of y, some s) so that s gains the summary of y.
  void summarise(int /*lane*/, ConstView y, View s, FunctionRef<void(Step&, ConstView, View)> add) {
    const int threads = y.rows < 8 * s.rows ? 1 : threads_for(y.shape());
    const auto part_of = [&](Worker& worker) {
      return worker.number == 0 ? s : worker.summary.matrix<T>(s.shape(), s.row_stride);
    };
    workers().share(threads, y.rows, y.rows, [&](Worker& worker, Range rows) {
      Step step{worker};
      const auto sum = rows.size() > longest_sum
                           ? StagedSum<T>{part_of(worker), worker.isa, worker.before}
                           : StagedSum<T>{part_of(worker)};
      for_each_piece(rows, longest_sum, [&](Range some) {
        add(step, y.slice_rows(some), sum.stage());
        sum.end_stage();
      });
    });
    drain(s, threads, [&](int number) { return part_of(workers()[number]).data; });
  }

  /// Zeroes padded rows.
  void clear(int /*lane*/, View rows) {
    workers().share(workers().worth(rows.rows * rows.row_stride), rows.rows, rows.rows,
                    [&](Worker&, Range part) { clear_rows(rows.slice_rows(part)); });
  }

  /// On lane 0: adds the other copies to its own, in order, and zeroes them.
  void fold(Sums& sums) {
    const View all = sums.copies.view();
    drain(sums.view(0), sums_copies(), [&](int copy) { return all.row(copy * sums.rows); });
  }

  /// Collective. Adds padded rows up over a group.
  void sum(int lane, const AnyCommunicator& comm, View rows) {
    const auto scope = timed(lane, Phase::communicate);
    comm.reduce(reduction_of(rows.data, rows.rows * rows.row_stride));
  }

  /// Waits for lane 0, and copies a few padded rows to the host.
  void fetch(DenseView<T> to, ConstView from) const { copy(from, to); }
  /// On lane 0: the other way.
  void put(View to, DenseView<const T> from) const { copy(from, to); }

  /// What a tally has gained on all lanes since it was last asked.
  double total(Tally& tally) const { return tally.take(); }

 private:
  /// A summary of more rows is added up in stages.
  static constexpr Index longest_sum = 16384;

  Workers& workers() { return products_.workers; }
  int sums_copies() const { return tiles_.plan.thread_sums ? tiles_.plan.threads : 1; }
  int threads_for(Shape shape) { return workers().worth(shape.size() * (shape.cols + 16.0) / 4); }

  Sweep<T> into(Sums& sums, Sweep<T> sweep) const {
    sweep.q = sums.view(0).slice_rows({0, sweep.operands.y.rows});
    sweep.q_copy_stride = sums_copies() > 1 ? sums.rows * sweep.q.row_stride : 0;
    return sweep;
  }

  /// total += copy(1) + ... + copy(count − 1), which become zero. Threads share out the rows.
  void drain(View total, int count, FunctionRef<T*(int)> copy) {
    if (count == 1) return;
    const Index stride = total.row_stride;
    const int threads = workers().worth(count * total.rows * stride);
    workers().share(threads, total.rows, 256, [&](Worker& worker, Range rows) {
      for (int number = 1; number < count; ++number) {
        run(worker.isa, Drain<T>{total.row(rows.begin), copy(number) + rows.begin * stride,
                                 rows.size() * stride});
      }
    });
  }

  TileReader<T>& tiles_;
  Timeline& timeline_;
  CpuProducts<T> products_;
  HostFeeder<T> entries_;
  std::optional<HostFeeder<T>> weights_;
};

}  // namespace detail
}  // namespace dnmf
