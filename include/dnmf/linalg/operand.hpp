// The passes over a matrix that the primitives are made of, in any layout and storage.
#pragma once

#include <dnmf/linalg/product.hpp>
#include <dnmf/linalg/spill.hpp>
#include <dnmf/matrix/resplit.hpp>

namespace dnmf::detail::linalg {

inline constexpr Index default_batch_bytes = 64_MiB;

/// Relative differences below this may be rounding, which depends on the layout, so they decide
/// nothing.
template <Scalar T>
inline constexpr double resolution = std::max(32.0 * std::numeric_limits<T>::epsilon(), 1e-12);

/// Calls visit(i, j, value) for the stored entries of `batch` that lie in `part`.
template <Scalar T, std::invocable<Index, Index, T> Visit>
void for_each_entry_in(const Batch<T>& batch, Block part, const Visit& visit) {
  if (const auto* dense = std::get_if<DenseView<const T>>(&batch)) {
    return for_each_entry(dense->slice(part), [&](Index i, Index j, T value) {
      visit(part.rows.begin + i, part.cols.begin + j, value);
    });
  }
  const auto& a = std::get<SparseView<T>>(batch);
  const bool by_rows = a.compressed == Axis::rows;
  const Range lines = part.along(a.compressed);
  const Range across = part.along(other(a.compressed));
  const bool whole = across.size() == a.shape().along(other(a.compressed));
  for (Index line = lines.begin; line < lines.end; ++line) {
    const Range entries =
        whole ? Range{a.offsets[line], a.offsets[line + 1]} : entries_within(a, line, across);
    for (Index e = entries.begin; e < entries.end; ++e) {
      visit(by_rows ? line : a.indices[e], by_rows ? a.indices[e] : line, a.values[e]);
    }
  }
}

/// Calls visit(j, value) for the stored entries of row i of a dense or row-compressed batch.
template <Scalar T, std::invocable<Index, double> Visit>
[[gnu::always_inline]] inline void for_each_in_row(const Batch<T>& batch, Index i,
                                                   const Visit& visit) {
  if (const auto* dense = std::get_if<DenseView<const T>>(&batch)) {
    const DenseView<const T> a = *dense;
    for (Index j = 0; j < a.cols; ++j) visit(j, a(i, j));
  } else {
    const SparseView<T> a = std::get<SparseView<T>>(batch);
    for (Index e = a.offsets[i]; e < a.offsets[i + 1]; ++e) visit(a.indices[e], a.values[e]);
  }
}

/// Some rows of a dense or row-compressed batch.
template <Scalar T>
Batch<T> rows_of(const Batch<T>& batch, Range rows) {
  if (const auto* dense = std::get_if<DenseView<const T>>(&batch)) return dense->slice_rows(rows);
  return std::get<SparseView<T>>(batch).slice_lines(rows);
}

/// Whether this process's batches are dense or row-compressed, and span the whole matrix's width.
template <Scalar T>
bool has_whole_rows(const AnyMatrix<T>& a) {
  const bool dense = std::holds_alternative<DenseBlock<T>>(a.local());
  return !a.layout().is_cut(Axis::cols) && (dense || BlockReader<T>{a}.major() == Axis::rows);
}

/// Collective. `a` itself if every process has whole rows (its own, or all), and else such a copy.
template <Scalar T>
AnyMatrix<T> with_whole_rows(const AnyMatrix<T>& a) {
  const bool suits = has_whole_rows(a) && a.layout().grid.cols == 1;
  if (max_of<Index>(a.comm(), suits ? 0 : 1) == 0) return a;
  const Layout layout = RowPartition{}.layout(a.shape(), a.comm().size());
  return {a.comm(), layout, resplit_block(a, layout, Axis::rows)};
}

inline void refuse_if_empty(const char* operation, Shape shape) {
  if (shape.rows == 0 || shape.cols == 0) {
    refuse(operation, " needs rows and columns, and the matrix is ", shape);
  }
}

/// Throws unless two operands are held by the same processes, as far as that can be seen.
inline void check_same_processes(const AnyCommunicator& one, const AnyCommunicator& another) {
  together(one, [&] {
    if (one.size() != another.size() || one.rank() != another.rank()) {
      refuse("the operands must be spread over the same processes");
    }
  });
}

/// The memory that a primitive may use beside A, and what it would like.
struct OperandBudget {
  Index bytes = 0;         ///< 0: no limit
  Index row_bytes = 0;     ///< of all its arrays together, for each of this process's rows
  Index column_bytes = 0;  ///< likewise, for each column
  std::filesystem::path scratch{};
};

/// A matrix, with the threads and memory to read it. Places count from the corner of this process's
/// block. Making one and every pass are collective, and what a visitor throws is thrown on all.
template <Scalar T>
class Operand {
 public:
  Operand(const AnyMatrix<T>& a, int threads, Index memory, const OperandBudget& budget = {})
      : a_(a),
        row_parts_(parts_of(a, Axis::rows)),
        col_parts_(parts_of(a, Axis::cols)),
        threads_(threads == 0 ? default_threads() : threads),
        memory_(memory == 0 ? default_batch_bytes : memory) {
    together(comm(), [&] {
      if (threads < 0) refuse("threads must not be negative, and is ", threads);
      if (memory < 0) refuse("memory must not be negative, and is ", memory);
    });
    keep_within(budget);
  }

  /// It may form this process's part of a `product` where the block lies, or else return false.
  std::function<bool(Axis, DenseView<const T> y, DenseView<T> p)> multiply_in_place{};

  const AnyMatrix<T>& matrix() const { return a_; }
  const AnyCommunicator& comm() const { return a_.comm(); }
  /// The processes that, with this one, hold each part of `axis` once: sums along it go over them.
  const AnyCommunicator& parts(Axis axis) const {
    return axis == Axis::rows ? row_parts_ : col_parts_;
  }
  Block block() const { return a_.block(); }
  Shape local() const { return block().shape(); }
  int threads() const { return threads_; }
  Index memory() const { return memory_; }
  /// Every loop over an array from `zeros`, `thin` or `array` goes through this, or is in a pass.
  const Spill& spill() const { return spill_; }

  /// Collective. Zeros, or the same error everywhere.
  template <Scalar U>
  Owned<U> zeros(Index rows, Index cols) const {
    return together(comm(), [&] { return spill_.zeros<U>(rows, cols, cols); });
  }

  /// Collective. Zeros with padded rows, as products need them.
  Owned<T> thin(Index rows, Index cols) const {
    return together(comm(), [&] { return spill_.zeros<T>(rows, cols, padded(cols, size_of<T>)); });
  }

  /// Collective. A zeroed value for each of this process's lines along `axis`.
  template <Plain U>
  OwnedSpan<U> array(Axis axis) const {
    return together(comm(), [&] { return spill_.array<U>(local().along(axis)); });
  }

  /// Collective. Sums an array, whose rows go with `axis`, over the processes that hold those
  /// lines.
  template <Scalar U>
  void sum_across(Axis axis, const Owned<U>& tall) const {
    spill_.for_each_piece(tall.rows, [&](Range rows) {
      sum_in_place(parts(other(axis)),
                   std::span<U>(tall.row(rows.begin), rows.size() * tall.row_stride));
    });
  }

  /// Collective. Sums over the parts of `axis`. Every process gets the same bits, so it's safe to
  /// branch on them.
  void total(Axis axis, std::span<double> values) const {
    sum_in_place(parts(axis), values);
    comm().broadcast(std::as_writable_bytes(values), 0);
  }
  double total(Axis axis, double value) const {
    total(axis, {&value, 1});
    return value;
  }

  /// visit(batch, place), on batches that cover the block. A batch is at least one line, unless
  /// arrays are spilled: then it is a tile, no longer or wider than a piece of them.
  void for_each_batch(FunctionRef<void(const Batch<T>&, Block)> visit) const {
    together(comm(), [&] { read_batches(visit); });
  }

  /// visit(batch, place, part of the batch), on threads that each have their own lines of `axis`.
  void for_each_part(Axis axis, FunctionRef<void(const Batch<T>&, Block, Block)> visit) const {
    constexpr Index apart = 16;  // lines, so that threads' results don't share a cache line
    for_each_batch([&](const Batch<T>& batch, Block place) {
      const Block whole = Block::whole(place.shape());
      share_out(threads_, divide_up(whole.along(axis).size(), apart), [&](int, Range groups) {
        const Range lines = whole.along(axis).overlap({groups.begin * apart, groups.end * apart});
        visit(batch, place, Block::oriented(axis, lines, whole.along(other(axis))));
      });
    });
  }

  /// visit(thread, strip, rows), on strips of at most `height` that cover the rows from `first`.
  /// Needs `has_whole_rows`, and that nothing is spilled.
  void for_each_strip(Index height, FunctionRef<void(int, const Batch<T>&, Range)> visit,
                      Index first = 0) const {
    for_each_batch([&](const Batch<T>& batch, Block place) {
      const Range wanted = place.rows.overlap({first, place.rows.end});
      share_out(threads_, wanted.size(), [&](int thread, Range share) {
        for_each_piece(share.shifted(wanted.begin), height, [&](Range rows) {
          visit(thread, rows_of(batch, rows.shifted(-place.rows.begin)), rows);
        });
      });
    });
  }

  /// This process's rows of A·y (for Axis::rows) or of Aᵀ·y, from its rows of a `thin` y.
  Owned<T> product(Axis axis, DenseView<const T> y) const {
    const Owned<T> p = thin(local().along(axis), y.cols);
    Multiplier<T> multiplier{threads_, spare_bytes_};
    together(comm(), [&] {
      if (multiply_in_place && multiply_in_place(axis, y, p)) return;
      read_batches([&](const Batch<T>& batch, Block place) {
        multiplier.add(p.slice_rows(place.along(axis)),
                       axis == Axis::rows ? batch : transposed(batch),
                       y.slice_rows(place.along(other(axis))));
      });
    });
    sum_across(axis, p);
    return p;
  }

  /// As for_each_strip, with visit(strip, rows, those rows of A·y), while both are in cache.
  void for_each_product(DenseView<const T> y,
                        FunctionRef<void(const Batch<T>&, Range, DenseView<T>)> visit,
                        Index first = 0) const {
    constexpr Index height = 256;
    std::vector<Owned<T>> scratch(threads_);
    std::vector<Multiplier<T>> multipliers(threads_, Multiplier<T>{1});
    const auto multiply = [&](int thread, const Batch<T>& strip, Range rows) {
      Owned<T>& room = scratch[thread];
      if (room.rows < rows.size()) room = padded_zeros<T>(rows.size(), y.cols);
      const DenseView<T> p = room.slice_rows({0, rows.size()});
      clear_rows(p);
      multipliers[thread].add(p, strip, y);
      visit(strip, rows, p);
    };
    for_each_strip(height, multiply, first);
  }

 private:
  /// Collective. Spills if any process must, in pieces that suit them all.
  void keep_within(const OperandBudget& budget) {
    constexpr Index shortest_piece = 256;
    constexpr Index any = std::numeric_limits<Index>::max();
    // One batch may be read and another made from it, and a product may have copies as large.
    const Index room = budget.bytes - std::min(3 * memory_, budget.bytes / 2);
    const Index wanted = local().rows * budget.row_bytes + local().cols * budget.column_bytes;
    Index rows = any;
    if (budget.bytes > 0) spare_bytes_ = std::max(room - wanted, memory_);
    if (budget.bytes > 0 && wanted > room) {
      rows = std::max(room / (budget.row_bytes + budget.column_bytes), shortest_piece);
    }
    rows = -max_of(comm(), -rows);
    if (rows != any) spill_ = Spill{rows, budget.scratch};
  }

  void read_batches(FunctionRef<void(const Batch<T>&, Block)> visit) const {
    BlockReader<T> reader{a_};
    const auto visit_here = [&](const Batch<T>& batch, Block where) {
      visit(batch, where.within(block()));
      spill_.evict();
    };
    if (spill_.is_active()) return for_each_tile(reader, visit_here);
    const Index line = reader.is_sparse() ? 0 : local().along(other(reader.major())) * size_of<T>;
    reader.for_each_batch(std::max(memory_, line), visit_here);
  }

  void for_each_tile(BlockReader<T>& reader,
                     FunctionRef<void(const Batch<T>&, Block)> visit) const {
    if (block().empty()) return;
    const Axis major = reader.major();
    const Index side = spill_.piece_rows();
    BatchSlot<T> slot;
    if (!reader.is_sparse()) {
      return for_each_piece(block().along(other(major)), side, [&](Range across) {
        const Index height = std::clamp<Index>(memory_ / (across.size() * size_of<T>), 1, side);
        for_each_piece(block().along(major), height, [&](Range lines) {
          const Block tile = Block::oriented(major, lines, across);
          visit(reader.read(tile, slot), tile);
        });
      });
    }
    // A sparse line is stored whole, so it is read once and cut here.
    reader.for_each_batch(memory_, [&](const Batch<T>& batch, Block where) {
      const auto* sparse = std::get_if<SparseView<T>>(&batch);
      const Axis axis = sparse ? sparse->major() : major;
      const Range all = where.along(axis);
      const auto is_too_large = [&](Range lines) {
        return sparse && lines.size() > 1 &&
               sparse->slice_lines(lines.shifted(-all.begin)).entries() * (size_of<T> + 4) >
                   memory_;
      };
      for (Range lines{all.begin, all.begin}; lines.end < all.end;) {
        lines = all.overlap({lines.end, lines.end + side});
        while (is_too_large(lines)) lines.end -= lines.size() / 2;
        for_each_piece(where.along(other(axis)), side, [&](Range across) {
          const Block tile = Block::oriented(axis, lines, across), part = tile.within(where);
          visit(sparse ? Batch<T>{cut(*sparse, part, slot)}
                       : Batch<T>{std::get<DenseView<const T>>(batch).slice(part)},
                tile);
        });
      }
    });
  }

  static AnyCommunicator parts_of(const AnyMatrix<T>& a, Axis axis) {
    if (!a.layout().is_cut(axis)) return SelfCommunicator{};
    return sharers_of(a.comm(), a.layout().grid, other(axis));
  }

  AnyMatrix<T> a_;
  AnyCommunicator row_parts_;
  AnyCommunicator col_parts_;
  int threads_;
  Index memory_;
  Index spare_bytes_ = std::numeric_limits<Index>::max();
  Spill spill_;
};

/// Collective. The sum along `axis` of a symmetric matrix, whose lower triangle `add` gives to one
/// accumulator for each thread.
template <Scalar T>
Owned<double> symmetric_total(const Operand<T>& a, Axis axis, Index size,
                              FunctionRef<void(std::span<const Owned<double>>)> add) {
  std::vector<Owned<double>> sums;
  together(a.comm(), [&] {
    for (int thread = 0; thread < a.threads(); ++thread) sums.emplace_back(size, size);
  });
  add(sums);
  const Owned<double>& total = sums[0];
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j <= i; ++j) {
      for (int thread = 1; thread < a.threads(); ++thread) total(i, j) += sums[thread](i, j);
      total(j, i) = total(i, j);
    }
  }
  a.total(axis, total.values());
  return total;
}

/// This process's rows of W (for Axis::rows) or of Hᵀ, as that factor of `a`.
template <Scalar T>
DenseMatrix<T> as_factor(const AnyMatrix<T>& a, Axis axis, const Owned<T>& tall) {
  const DenseView<const T> view =
      axis == Axis::rows ? tall.as_const() : tall.as_const().transposed();
  return {a.comm(), factor_layout(a.layout(), axis, tall.cols), DenseBlock<T>{view, tall.storage}};
}

}  // namespace dnmf::detail::linalg
