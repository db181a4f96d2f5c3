// Batches whose values stay 8-bit or 16-bit integers until they are used. The type is a run-time
// value, so only the few lines that widen are compiled for each.
#pragma once

#include <dnmf/core/view.hpp>

#include <cstddef>
#include <limits>

namespace dnmf {

/// One of the types that NarrowInteger admits, or none.
struct NarrowType {
  Index bytes = 0;
  bool is_signed = false;

  template <NarrowInteger Integer>
  static constexpr NarrowType of() {
    return {sizeof(Integer), std::is_signed_v<Integer>};
  }
  explicit operator bool() const { return bytes > 0; }
  bool operator==(const NarrowType&) const = default;

  /// Returns use(Integer{}), for the type that this names.
  template <std::invocable<std::uint8_t> Use>
  auto visit(const Use& use) const {
    if (bytes == 1) return is_signed ? use(std::int8_t{}) : use(std::uint8_t{});
    return is_signed ? use(std::int16_t{}) : use(std::uint16_t{});
  }
};

/// A pointer to integers of such a type, or to none.
struct NarrowValues {
  const std::byte* data = nullptr;
  NarrowType type{};

  template <NarrowInteger Integer>
  static NarrowValues of(const Integer* values) {
    return {reinterpret_cast<const std::byte*>(values), NarrowType::of<Integer>()};
  }
  template <NarrowInteger Integer>
  const Integer* as() const {
    return reinterpret_cast<const Integer*>(data);
  }

  explicit operator bool() const { return static_cast<bool>(type); }
  NarrowValues operator+(Index count) const { return {data + count * type.bytes, type}; }
  int operator[](Index n) const {
    return type.visit([&]<NarrowInteger Integer>(Integer) -> int { return as<Integer>()[n]; });
  }
};

/// A batch as it is stored. Where `narrow` is set, it stands in for the null pointer to the values
/// of `batch`, which still has the shape, and the strides or the offsets and indices.
template <Scalar T>
struct StoredBatch {
  StoredBatch() = default;
  template <std::convertible_to<Batch<T>> View>
  StoredBatch(const View& view, NarrowValues values = {}) : batch(view), narrow(values) {}
  template <NarrowInteger Integer>
  explicit StoredBatch(DenseView<const Integer> a)
      : batch(DenseView<const T>{nullptr, a.rows, a.cols, a.row_stride, a.col_stride}),
        narrow(NarrowValues::of(a.data)) {}
  template <NarrowInteger Integer>
  explicit StoredBatch(SparseView<Integer> a)
      : batch(SparseView<T>{a.rows, a.cols, a.offsets, a.indices, nullptr, a.compressed}),
        narrow(NarrowValues::of(a.values)) {}

  Batch<T> batch;
  NarrowValues narrow;

  /// Each is null if the batch is of the other kind.
  const DenseView<const T>* dense() const { return std::get_if<DenseView<const T>>(&batch); }
  const SparseView<T>* sparse() const { return std::get_if<SparseView<T>>(&batch); }

  Shape shape() const { return detail::shape_of(batch); }
  Axis major() const { return dense() ? dense()->major() : sparse()->major(); }

  /// A view of a block, which must hold whole lines of a sparse batch.
  StoredBatch slice(Block block) const {
    if (sparse()) return {sparse()->slice_lines(block.along(major())), narrow};
    if (!narrow) return dense()->slice(block);
    const Index down = dense()->row_stride, along = dense()->col_stride;
    return {DenseView<const T>{nullptr, block.rows.size(), block.cols.size(), down, along},
            narrow + (block.empty() ? 0 : block.rows.begin * down + block.cols.begin * along)};
  }

  friend StoredBatch transposed(const StoredBatch& a) {
    return {detail::transposed(a.batch), a.narrow};
  }

  /// The same integers, to be widened to another scalar.
  template <Scalar To>
  StoredBatch<To> widening_to() const {
    if (const auto* a = dense()) {
      return {DenseView<const To>{nullptr, a->rows, a->cols, a->row_stride, a->col_stride}, narrow};
    }
    const SparseView<T>& a = *sparse();
    return {SparseView<To>{a.rows, a.cols, a.offsets, a.indices, nullptr, a.compressed}, narrow};
  }
};

namespace detail {

/// to ← the first `count` values of `from`.
template <Scalar T>
void widen(NarrowValues from, Index count, T* to) {
  from.type.visit([&]<NarrowInteger Integer>(Integer) {
    const auto* const values = from.as<Integer>();
    DNMF_VECTORIZE()
    for (Index n = 0; n < count; ++n) to[n] = values[n];
  });
}

/// The other way. It returns false, having written anything at all, if a value doesn't fit.
template <Scalar T>
bool make_narrow(const T* from, Index count, NarrowType type, std::byte* to) {
  return type.visit([&]<NarrowInteger Integer>(Integer) {
    auto* const values = reinterpret_cast<Integer*>(to);
    constexpr T least = std::numeric_limits<Integer>::min();
    constexpr T most = std::numeric_limits<Integer>::max();
    int misfits = 0;
    DNMF_VECTORIZE(reduction(| : misfits))
    for (Index n = 0; n < count; ++n) {
      const T above = from[n] > least ? from[n] : least;
      const int whole = static_cast<int>(above < most ? above : most);
      values[n] = static_cast<Integer>(whole);
      misfits |= static_cast<T>(whole) != from[n] ? 1 : 0;
    }
    return misfits == 0;
  });
}

/// to ← a dense batch.
template <Scalar T>
void copy(const StoredBatch<T>& from, DenseView<T> to) {
  if (!from.narrow) return copy(*from.dense(), to);
  const DenseView<const T>& a = *from.dense();
  if (to.major() == Axis::cols) return copy(transposed(from), to.transposed());
  if (a.col_stride == 1) {
    for (Index i = 0; i < to.rows; ++i) widen(from.narrow + i * a.row_stride, to.cols, to.row(i));
    return;
  }
  from.narrow.type.visit([&]<NarrowInteger Integer>(Integer) {
    copy(DenseView{from.narrow.template as<Integer>(), a.rows, a.cols, a.row_stride, a.col_stride},
         to);
  });
}

}  // namespace detail
}  // namespace dnmf
