// A sweep that meets every entry of a batch: dense batches, and sparse ones whose zeros count.
#pragma once

#include <dnmf/cpu/blocking.hpp>
#include <dnmf/cpu/kernels/dots.hpp>
#include <dnmf/cpu/kernels/entrywise.hpp>
#include <dnmf/cpu/kernels/widen.hpp>
#include <dnmf/cpu/staged_sum.hpp>
#include <dnmf/cpu/sweep.hpp>
#include <dnmf/matrix/sparse.hpp>

namespace dnmf::detail {

/// Rows of a factor, in the forms that the products want.
template <Scalar T>
struct PackedFactor {
  DenseView<const T> rows;
  DenseView<const T> transposed;  ///< for vectors along A's lines, and for estimates
};

/// One thread's part of a sweep. It reads each entry from memory once, and a strip's worth of y and
/// q from cache for each strip.
///
/// The tiles are those of the strip as it is stored, s ≈ u·vᵀ, with contiguous rows. One product
/// sums along those rows and the other down them. Usually u is x and v is y; turned, they swap.
template <Scalar T>
class DenseSweep {
 public:
  DenseSweep(const Sweep<T>& sweep, const Blocking& blocking, PackedFactor<T> y, Worker& worker)
      : sweep_(sweep),
        blocking_(blocking),
        y_(y),
        worker_(worker),
        dense_(sweep.operands.a.dense()),
        cols_(y.rows.rows) {}

  void run(Range rows) {
    if (rows.empty()) return;
    const Index stage_rows = 256 * blocking_.strip_rows;
    const StagedSum<T> q = staged_q(rows.size() > stage_rows);
    for_each_piece(rows, stage_rows, [&](Range stage) {
      for_each_piece(stage, blocking_.strip_rows,
                     [&](Range strip) { run_strip(strip, rows.end, q.stage()); });
      q.end_stage();
    });
  }

 private:
  using Task = typename Entrywise<T>::Task;
  using Store = typename Multiply<T>::Store;
  using Visit = FunctionRef<void(DenseView<const T>, Block)>;

  template <Kernel K>
  auto call(const K& kernel) const {
    return detail::run(worker_.isa, kernel);
  }

  const PackedFactor<T>& u() const { return blocking_.turned ? y_ : x_; }
  const PackedFactor<T>& v() const { return blocking_.turned ? x_ : y_; }
  bool is_linear() const { return sweep_.loss.is_linear(); }

  /// A q that is formed column-major needs room of its own anyway. Another gets some only if its
  /// sums are long and it is small.
  StagedSum<T> staged_q(bool is_long) const {
    const DenseView<T> q = sweep_.q_of(worker_);
    if (!sweep_.forms_q()) return StagedSum<T>{q};
    if (blocking_.along_lines && !blocking_.turned) {
      return {q, worker_.isa, worker_.sums, spread_stride(q.rows, sizeof(T))};
    }
    const bool is_small = q.rows * q.row_stride * size_of<T> <= 128_KiB;
    return is_long && is_small ? StagedSum<T>{q, worker_.isa, worker_.summary} : StagedSum<T>{q};
  }

  /// A column-major matrix of zeros, for a product along A's lines that sums down the rows.
  DenseView<T> zeros_turned(Shape shape) const {
    const auto room =
        worker_.sums.matrix<T>(shape.transposed(), spread_stride(shape.rows, sizeof(T)));
    clear_rows(room);
    return room.transposed();
  }

  void run_strip(Range strip, Index end, DenseView<T> q) {
    if (sweep_.skips && (*sweep_.skips)(strip)) return;
    strip_ = strip;
    packed_ = false;
    aim_ahead(end);
    take_x(sweep_.measured || (sweep_.forms_p() && !is_linear()));
    if (sweep_.measured) {
      for_each_tile(blocking_.along, [&](DenseView<const T> s, Block where) {
        sweep_.measured->add(
            worker_,
            entrywise(Task::divergence, s, estimate(s, where, Store::assign), weights_at(where)));
      });
    }
    if (sweep_.forms_p()) {
      const DenseView<T> p = sweep_.p_of(worker_, strip);
      if (blocking_.turned) {
        const DenseView<T> turned = zeros_turned(p.shape());
        add_down(turned, sweep_.p_terms);
        call(Pack<T>{p, turned, true});
      } else {
        add_along(p, sweep_.p_terms);
      }
      if (sweep_.update) (*sweep_.update)(worker_, strip, p);
    }
    if (!sweep_.forms_q()) return;
    take_x(true);
    if (!blocking_.along_lines) x_.rows = spread_copy(x_.rows);
    blocking_.turned ? add_along(q, sweep_.q_terms) : add_down(q, sweep_.q_terms);
  }

  void take_x(bool is_read) {
    x_.rows = sweep_.operands.x.slice_rows(strip_);
    if (!blocking_.turned || !is_read) return;
    const auto turned = worker_.entries.matrix<T>(x_.rows.shape().transposed(),
                                                  spread_stride(blocking_.strip_rows, sizeof(T)));
    call(Pack<T>{turned, x_.rows.transposed()});
    x_.transposed = turned;
  }

  /// Paces the fetching of the next strip so that it arrives as this one's products end.
  void aim_ahead(Index end) {
    ahead_ = {reinterpret_cast<std::uintptr_t>(&ahead_), 0};
    if (!blocking_.reads_ahead || strip_.end == end || dense_->row_stride > cols_ + cols_ / 4)
      return;
    const Index products = (sweep_.forms_p() ? 1 : 0) + (sweep_.forms_q() ? 1 : 0);
    if (products == 0) return;
    const Index bytes = 12 * static_cast<Index>(worker_.isa) / (products * sweep_.rank());
    const StoredBatch<T> next = sweep_.operands.a.slice({{strip_.end, end}, {0, cols_}});
    if (next.narrow) {
      ahead_ = {reinterpret_cast<std::uintptr_t>(next.narrow.data),
                std::min<Index>(64, divide_up(bytes * next.narrow.type.bytes, size_of<T>))};
    } else {
      ahead_ = {reinterpret_cast<std::uintptr_t>(next.dense()->data), std::min<Index>(64, bytes)};
    }
  }

  DenseView<const T> spread_copy(DenseView<const T> x) const {
    const auto copy = worker_.sums.matrix<T>(x.shape(), spread_stride(x.cols, sizeof(T)));
    const Range width{0, compact(x.cols, sizeof(T))};
    call(Pack<T>{copy.slice_cols(width), x.slice_cols(width)});
    return copy;
  }

  /// Calls visit(tile, where it is in s).
  void for_each_tile(Shape most, Visit visit) {
    if (blocking_.packs) return for_each_packed_tile(most, visit);
    if (sweep_.operands.a.narrow) return for_each_widened_tile(most, visit);
    const DenseView<const T> strip = dense_->slice_rows(strip_);
    const DenseView<const T> s = blocking_.turned ? strip.transposed() : strip;
    // The kernels read a row's padding, which is safe to do in A itself except near its end.
    const T* const last = &(*dense_)(dense_->rows - 1, dense_->cols - 1);
    for_each_piece({0, s.cols}, most.cols, [&](Range cols) {
      for_each_piece({0, s.rows}, most.rows, [&](Range rows) {
        const DenseView<const T> tile = s.slice({rows, cols});
        if (last - tile.row(tile.rows - 1) + 1 >= padded(tile.cols, sizeof(T))) {
          return visit(tile, {rows, cols});
        }
        const auto copy = worker_.edge.matrix<T>(tile.shape(), padded(tile.cols, sizeof(T)));
        call(Pack<T>{copy, tile});
        visit(copy, {rows, cols});
      });
    });
  }

  /// For a column-major strip, which is too tall to be kept, so each product widens it anew.
  void for_each_widened_tile(Shape most, Visit visit) {
    const StoredBatch<T> s = transposed(sweep_.operands.a.slice({strip_, {0, cols_}}));
    for_each_piece({0, s.shape().cols}, most.cols, [&](Range cols) {
      for_each_piece({0, s.shape().rows}, most.rows, [&](Range rows) {
        visit(widened(s.slice({rows, cols}), worker_.edge), {rows, cols});
      });
    });
  }

  /// A copy of a tile of narrow integers whose rows are contiguous.
  DenseView<const T> widened(const StoredBatch<T>& tile, Scratch& room) const {
    const auto wide = room.matrix<T>(tile.shape(), spread_stride(tile.shape().cols, sizeof(T)));
    call(Widen<T>{wide, tile.narrow, tile.dense()->row_stride});
    return wide;
  }

  void for_each_packed_tile(Shape most, Visit visit) {
    const Index tiles = blocking_.keeps_strip ? divide_up(cols_, most.cols) : 1;
    const Index stride = spread_stride(std::min(most.cols, cols_), sizeof(T));
    T* const room = worker_.entries.take<T>(tiles * most.rows * stride);
    for_each_piece({0, cols_}, most.cols, [&](Range cols) {
      const DenseView<T> tile{room + cols.begin / most.cols % tiles * most.rows * stride,
                              strip_.size(), cols.size(), stride};
      if (!packed_) pack(tile, sweep_.operands.a, {strip_, cols});
      visit(tile, {{0, strip_.size()}, cols});
    });
    packed_ = blocking_.keeps_strip;
  }

  /// tile ← a block of the batch, zeros included.
  void pack(DenseView<T> tile, const StoredBatch<T>& batch, Block block) const {
    if (batch.sparse()) return unpack(tile, *batch.sparse(), batch.narrow, block);
    const StoredBatch<T> part = batch.slice(block);
    if (!part.narrow) return call(Pack<T>{tile, *part.dense()});
    if (part.major() == Axis::rows)
      return call(Widen<T>{tile, part.narrow, part.dense()->row_stride});
    call(Pack<T>{tile, widened(transposed(part), worker_.turning).transposed()});
  }

  static void unpack(DenseView<T> tile, SparseView<T> a, NarrowValues narrow, Block block) {
    clear_rows(tile);
    if (a.compressed == Axis::cols) {
      a = a.transposed(), block = block.transposed(), tile = tile.transposed();
    }
    for (Index i = 0; i < tile.rows; ++i) {
      const Range entries = entries_within(a, block.rows.begin + i, block.cols);
      for (Index e = entries.begin; e < entries.end; ++e) {
        tile(i, a.indices[e] - block.cols.begin) = narrow ? static_cast<T>(narrow[e]) : a.values[e];
      }
    }
  }

  /// The weights of a tile's entries, if there are any.
  DenseView<const T> weights_at(Block where) const {
    if (!sweep_.loss.weighted) return {};
    const auto tile =
        worker_.weights.matrix<T>(where.shape(), spread_stride(where.cols.size(), sizeof(T)));
    const StoredBatch<T>& all = *sweep_.operands.weights;
    if (blocking_.turned) {
      pack(tile, transposed(all), {where.rows, where.cols.shifted(strip_.begin)});
    } else {
      pack(tile, all, {where.rows.shifted(strip_.begin), where.cols});
    }
    return tile;
  }

  /// Room for a tile's estimates. As many rows again follow it, for a product's second part.
  DenseView<T> room_for(Shape tile) const {
    return worker_.estimates
        .matrix<T>({2 * tile.rows, tile.cols}, spread_stride(tile.cols, sizeof(T)))
        .slice_rows({0, tile.rows});
  }

  /// u·vᵀ for a tile, or s ⊘ u·vᵀ.
  DenseView<T> estimate(DenseView<const T> s, Block where, Store store) const {
    const DenseView<T> out = room_for(s.shape());
    call(Multiply<T>{out, u().rows.slice_rows(where.rows), v().transposed.slice_cols(where.cols),
                     store, nullptr, s, static_cast<T>(sweep_.loss.floor)});
    return out;
  }

  double entrywise(Task task, DenseView<const T> s, DenseView<T> estimates = {},
                   DenseView<const T> weights = {}) const {
    T* seconds = task == Task::coefficients ? estimates.row(estimates.rows) : nullptr;
    return call(Entrywise<T>{task, sweep_.loss, s, estimates, seconds, weights,
                             sweep_.measured != nullptr});
  }

  /// What multiplies the factor in this tile's product.
  DenseView<const T> coefficients(DenseView<const T> s, Block where, CpuTally* terms) const {
    const Loss& loss = sweep_.loss;
    if (is_linear()) {
      if (terms) terms->add(worker_, entrywise(Task::half_square, s));
      return s;
    }
    if (!loss.can_leave_out()) {
      const DenseView<T> ratios = estimate(s, where, Store::divide);
      if (terms) terms->add(worker_, entrywise(Task::log_ratio, s, ratios));
      return ratios;
    }
    const DenseView<T> out =
        terms || loss.product_reads_x() ? estimate(s, where, Store::assign) : room_for(s.shape());
    const DenseView<const T> weights = weights_at(where);
    const Task term = loss.zeros_from_summary ? Task::log_term : Task::divergence;
    if (terms) terms->add(worker_, entrywise(term, s, out, weights));
    entrywise(Task::coefficients, s, out, weights);
    return out;
  }

  /// On each tile, calls add(a part of c, its coefficients, where, whether it is the second part).
  template <std::invocable<DenseView<T>, DenseView<const T>, Block, bool> Add>
  void for_each_part(Shape most, DenseView<T> c, CpuTally* terms, const Add& add) {
    for_each_tile(most, [&](DenseView<const T> s, Block where) {
      DenseView<const T> by = coefficients(s, where, terms);
      add(c.slice_cols({0, sweep_.rank()}), by, where, false);
      if (!sweep_.loss.can_leave_out()) return;
      by.data = by.row(by.rows);
      add(sweep_.second_part(c), by, where, true);
    });
  }

  /// c += coefficients·v
  void add_along(DenseView<T> c, CpuTally* terms) {
    const auto add = [&](DenseView<T> part, DenseView<const T> by, Block where, bool second) {
      part = part.slice_rows(where.rows);
      if (blocking_.along_lines) {
        return call(Dots<T>{part, by, v().transposed.slice_cols(where.cols), &ahead_});
      }
      const DenseView<const T> rows = v().rows.slice_rows(where.cols);
      call(Multiply<T>{part, by, second ? sweep_.second_factor(worker_, rows) : rows, Store::add,
                       &ahead_});
    };
    for_each_part(blocking_.along, c, terms, add);
  }

  /// c += coefficientsᵀ·u, where c is column-major if the vectors lie along A's lines.
  void add_down(DenseView<T> c, CpuTally* terms) {
    const DenseView<const T> seconds = sweep_.second_factor(worker_, u().rows);
    const auto add = [&](DenseView<T> part, DenseView<const T> by, Block where, bool second) {
      const DenseView<const T> factor = (second ? seconds : u().rows).slice_rows(where.rows);
      part = part.slice_rows(where.cols);
      call(blocking_.along_lines
               ? Multiply<T>{part.transposed(), factor.transposed(), by, Store::add, &ahead_}
               : Multiply<T>{part, by.transposed(), factor, Store::add, &ahead_});
    };
    for_each_part(blocking_.down, c, terms, add);
  }

  const Sweep<T>& sweep_;
  const Blocking& blocking_;
  PackedFactor<T> y_;
  Worker& worker_;
  const DenseView<const T>* dense_;
  Index cols_;
  Range strip_;
  PackedFactor<T> x_;  ///< the strip's rows
  bool packed_ = false;
  ReadAhead ahead_;
};

}  // namespace dnmf::detail
