// Factors, and matrices that are shaped like them, as rows that go with the lines of A.
#pragma once

#include <dnmf/io/matrix_file.hpp>
#include <dnmf/matrix/resplit.hpp>
#include <dnmf/solve/given.hpp>
#include <dnmf/view/picks.hpp>

namespace dnmf::detail {

/// This process's rows of W (for Axis::rows) or of Hᵀ, by their numbers in the whole factor.
template <Scalar T>
class Tall {
 public:
  Tall(const DenseMatrix<T>& factor, Axis along) : matrix(factor), axis(along) {}

  /// Collective. Zeros, with `width` of them for each line of a matrix that has the layout. They
  /// are in a scratch file if they are large beside the cap.
  Tall(const AnyCommunicator& comm, const Layout& layout, Axis along, Index width,
       const Budget& budget)
      : Tall(zeros(comm, factor_layout(layout, along, width), along, budget), along) {}

  DenseMatrix<T> matrix;
  Axis axis;
  Range lines = matrix.block().along(axis);
  Index width = matrix.shape().along(other(axis));

  const T& operator()(Index line, Index c) const { return view_(line - lines.begin, c); }
  /// Only for a matrix that was made here.
  T& at(Index line, Index c) const { return const_cast<T&>((*this)(line, c)); }
  DenseView<const T> view() const { return view_; }
  void evict() const { matrix.local().storage().evict(); }

  /// Calls visit(line) on this process's lines.
  void for_each(FunctionRef<void(Index)> visit) const {
    for_each_evicting<4_KiB>(lines, visit, *this);
  }
  /// Whether this process is the one that counts its lines, of those that hold them.
  bool counts() const { return matrix.layout().is_first_copy(matrix.comm().rank()); }

 private:
  static DenseMatrix<T> zeros(const AnyCommunicator& comm, const Layout& layout, Axis axis,
                              const Budget& budget) {
    const Shape shape = layout.block(comm.rank()).shape();
    const Index bytes = shape.size() * size_of<T>;
    const Storage storage = together(comm, [&] { return Storage{bytes, budget.spill_for(bytes)}; });
    return {comm, layout, DenseBlock<T>{packed_view(storage.as<const T>(), shape, axis), storage}};
  }

  DenseView<const T> view_ =
      axis == Axis::rows ? matrix.local().view() : matrix.local().view().transposed();
};

/// Collective. A copy of a given W (for Axis::rows) or H, laid out as that factor of `a`. Throws
/// for an entry that is negative or not finite, and calls the factor by `name`.
template <Scalar T>
Tall<T> factor_beside(const AnyMatrix<T>& a, const GivenFactor& given, Axis axis,
                      const std::string& name, const Budget& budget) {
  const Index k = given.shape().along(other(axis));
  if (given.shape().along(axis) != a.shape().along(axis) || k == 0) {
    refuse(name, " is ", given.shape(), ", which doesn't suit a matrix of ", a.shape());
  }
  const Tall<T> copy{a.comm(), a.layout(), axis, k, budget};
  together(a.comm(), [&] {
    BatchSlot<double> slot;
    for_each_piece(copy.lines, budget.piece_bytes() / (8 * k) + 1, [&](Range lines) {
      const Block where = Block::oriented(axis, lines, {0, k});
      const DenseView<double> values = slot.dense(where.shape(), axis);
      given.read(where, values);
      for_each_entry(values, [&](Index i, Index j, double value) {
        i += where.rows.begin, j += where.cols.begin;
        if (!(value >= 0) || !std::isfinite(static_cast<T>(value))) {
          refuse(name, " has ", value, " at row ", i + 1, ", column ", j + 1,
                 " (counting from 1), and its entries must be finite, and 0 or more");
        }
        (axis == Axis::rows ? copy.at(i, j) : copy.at(j, i)) = static_cast<T>(value);
      });
      copy.evict();
    });
  });
  return copy;
}

/// Collective. A copy of a factor, laid out as that of a matrix with another layout. Its component
/// c is the old order[c], or the same if there is no order.
template <Scalar To, Scalar From>
Tall<To> relaid(const Tall<From>& factor, const Layout& layout, const Budget& budget,
                std::span<const Index> order = {}) {
  const AnyCommunicator& comm = factor.matrix.comm();
  const Axis axis = factor.axis;
  const Index k = factor.width;
  const Tall<To> moved{comm, layout, axis, k, budget};
  const Index pieces = max_of(comm, moved.lines.size() * k * 8 / budget.piece_bytes() + 1);
  for (Index piece = 0; piece < pieces; ++piece) {
    const auto wanted = [&](int rank) {
      const Range all = layout.range(rank, axis);
      return Block::oriented(axis, even_part(all.size(), pieces, piece).shifted(all.begin), {0, k});
    };
    const DenseBlock<From> got = fetch_dense<From>(factor.matrix, wanted);
    const DenseView<const From> rows = axis == Axis::rows ? got.view() : got.view().transposed();
    const Index first = wanted(comm.rank()).along(axis).begin;
    for_each_entry(rows, [&](Index i, Index c, From) {
      moved.at(first + i, c) = static_cast<To>(rows(i, order.empty() ? c : order[c]));
    });
    factor.evict();
    moved.evict();
  }
  return moved;
}

/// Collective. All of a factor on every process, as contiguous rows of doubles.
template <Scalar T>
Tall<double> whole_in_doubles(const Tall<T>& factor, const Budget& budget) {
  const Layout everywhere{
      factor.matrix.layout().grid, {0, factor.matrix.rows()}, {0, factor.matrix.cols()}};
  return relaid<double>(factor, everywhere, budget);
}

}  // namespace dnmf::detail
