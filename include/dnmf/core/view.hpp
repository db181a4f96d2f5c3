// Non-owning views of dense and sparse matrices, typed by the memory that they point into.
#pragma once

#include <dnmf/core/index.hpp>

#include <algorithm>
#include <variant>

namespace dnmf {

struct Host {};    ///< memory that the CPU reads
struct Device {};  ///< memory of a GPU

template <class Space>
concept MemorySpace = std::same_as<Space, Host> || std::same_as<Space, Device>;

/// A scalar, const or not.
template <class T>
concept Element = Scalar<std::remove_const_t<T>>;

/// The integers in which a matrix may stay, to be widened only as it is used.
template <class T>
concept NarrowInteger = std::same_as<T, std::uint8_t> || std::same_as<T, std::int8_t> ||
                        std::same_as<T, std::uint16_t> || std::same_as<T, std::int16_t>;

/// What the values of a matrix may be stored as, const or not.
template <class T>
concept StoredElement = Element<T> || NarrowInteger<std::remove_const_t<T>>;

/// Entry (i, j) is data[i * row_stride + j * col_stride]. `DenseView{data, m, n}` is row-major;
/// `DenseView{data, m, n, 1, ld}` is column-major with leading dimension ld.
template <StoredElement T, MemorySpace Space = Host>
struct DenseView {
  using value_type = std::remove_const_t<T>;
  using space = Space;

  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index row_stride = cols;
  Index col_stride = 1;

  DNMF_HOST_DEVICE T& operator()(Index i, Index j) const {
    return data[i * row_stride + j * col_stride];
  }
  DNMF_HOST_DEVICE T* row(Index i) const { return data + i * row_stride; }
  Shape shape() const { return {rows, cols}; }
  /// The axis whose lines are contiguous: rows, for a row-major view.
  Axis major() const { return col_stride == 1 ? Axis::rows : Axis::cols; }
  DenseView transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  DenseView slice(Block block) const {
    T* corner = block.empty() ? data : &(*this)(block.rows.begin, block.cols.begin);
    return {corner, block.rows.size(), block.cols.size(), row_stride, col_stride};
  }
  DenseView slice_rows(Range range) const { return slice({range, {0, cols}}); }
  DenseView slice_cols(Range range) const { return slice({{0, rows}, range}); }
  DenseView<const T, Space> as_const() const { return {data, rows, cols, row_stride, col_stride}; }

  template <std::same_as<const T> Const>
  operator DenseView<Const, Space>() const {
    return as_const();
  }
};

template <StoredElement T, std::integral... Sizes>
DenseView(T*, Sizes...) -> DenseView<T>;

/// The position of a stored entry within its line. It limits the short side of one process's
/// sparse block, and nothing else, to 2³¹ − 1.
using SparseIndex = std::int32_t;

/// Compressed rows (CSR) or, where `compressed` is Axis::cols, compressed columns (CSC). Line i
/// holds entries offsets[i], ..., offsets[i + 1] − 1, whose indices rise; offsets[0] may be above
/// 0.
template <StoredElement T, MemorySpace Space = Host>
struct SparseView {
  using value_type = T;
  using space = Space;

  Index rows = 0;
  Index cols = 0;
  const Index* offsets = nullptr;
  const SparseIndex* indices = nullptr;
  const T* values = nullptr;
  Axis compressed = Axis::rows;

  Shape shape() const { return {rows, cols}; }
  Axis major() const { return compressed; }
  Index lines() const { return shape().along(compressed); }
  /// How many entries are stored.
  Index entries() const
    requires std::same_as<Space, Host>
  {
    return lines() == 0 ? 0 : offsets[lines()] - offsets[0];
  }
  SparseView transposed() const {
    return {cols, rows, offsets, indices, values, other(compressed)};
  }
  SparseView slice_lines(Range range) const {
    SparseView part = *this;
    (compressed == Axis::rows ? part.rows : part.cols) = range.size();
    part.offsets += range.begin;
    return part;
  }
};

template <StoredElement T, std::same_as<Axis>... Compressed>
SparseView(Index, Index, const Index*, const SparseIndex*, const T*, Compressed...)
    -> SparseView<T>;

/// A piece of A as the kernels get it.
template <Scalar T, MemorySpace Space = Host>
using Batch = std::variant<DenseView<const T, Space>, SparseView<T, Space>>;

namespace detail {

template <Scalar T, MemorySpace Space>
Shape shape_of(const Batch<T, Space>& batch) {
  return std::visit([](const auto& view) { return view.shape(); }, batch);
}

template <Scalar T, MemorySpace Space>
Batch<T, Space> transposed(const Batch<T, Space>& batch) {
  return std::visit([](const auto& view) { return Batch<T, Space>{view.transposed()}; }, batch);
}

/// A gapless view of `data` whose lines run along `major`.
template <Element T>
DenseView<T> packed_view(T* data, Shape shape, Axis major) {
  return major == Axis::rows ? DenseView<T>{data, shape.rows, shape.cols}
                             : DenseView<T>{data, shape.cols, shape.rows}.transposed();
}

/// to ← from, converting the scalar, in squares so that opposite layouts stay in cache.
template <StoredElement From, Scalar To>
void copy(DenseView<From> from, DenseView<To> to) {
  if (to.major() == Axis::cols) {
    from = from.transposed();
    to = to.transposed();
  }
  if (from.col_stride == 1 && to.col_stride == 1) {
    for (Index i = 0; i < to.rows; ++i) std::copy_n(from.row(i), to.cols, to.row(i));
    return;
  }
  constexpr Index side = 32;
  for_each_piece({0, to.rows}, side, [&](Range rows) {
    for_each_piece({0, to.cols}, side, [&](Range cols) {
      for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = cols.begin; j < cols.end; ++j) to(i, j) = static_cast<To>(from(i, j));
      }
    });
  });
}

/// Calls visit(i, j, value) for each stored entry, in the order of storage.
template <Element T, std::invocable<Index, Index, T> Visit>
void for_each_entry(DenseView<T> a, const Visit& visit) {
  if (a.major() == Axis::rows) {
    for (Index i = 0; i < a.rows; ++i) {
      for (Index j = 0; j < a.cols; ++j) visit(i, j, a(i, j));
    }
  } else {
    for (Index j = 0; j < a.cols; ++j) {
      for (Index i = 0; i < a.rows; ++i) visit(i, j, a(i, j));
    }
  }
}

template <Scalar T, std::invocable<Index, Index, T> Visit>
void for_each_entry(SparseView<T> a, const Visit& visit) {
  const bool by_rows = a.compressed == Axis::rows;
  for (Index line = 0; line < a.lines(); ++line) {
    for (Index e = a.offsets[line]; e < a.offsets[line + 1]; ++e) {
      const Index index = a.indices[e];
      visit(by_rows ? line : index, by_rows ? index : line, a.values[e]);
    }
  }
}

template <Scalar T, std::invocable<Index, Index, T> Visit>
void for_each_entry(const Batch<T>& a, const Visit& visit) {
  std::visit([&](const auto& view) { for_each_entry(view, visit); }, a);
}

}  // namespace detail
}  // namespace dnmf
