// Sparse matrices in the conventions of other libraries and languages.
#pragma once

#include <dnmf/matrix/wrap.hpp>

namespace dnmf {

/// Compressed rows or columns, as a SparseView is, but with offsets and indices of any width that
/// count from `base`. A line's indices may be in any order, and repeated entries are added up.
template <StoredElement T, std::integral Offset, std::integral Position = Offset>
struct CompressedView {
  Index rows = 0;
  Index cols = 0;
  const Offset* offsets = nullptr;
  const Position* indices = nullptr;
  const T* values = nullptr;
  Axis compressed = Axis::rows;
  int base = 0;  ///< 0, or 1 as in Fortran
};

template <StoredElement T, std::integral Offset, std::integral Position, std::semiregular... Rest>
CompressedView(Index, Index, const Offset*, const Position*, const T*, Rest...)
    -> CompressedView<T, Offset, Position>;

namespace detail {

/// Throws unless offsets never fall and indices stay in range. Tells whether each line's rise.
template <StoredElement T, std::integral Offset, std::integral Position>
bool check_compressed(const CompressedView<T, Offset, Position>& a) {
  const Shape shape{a.rows, a.cols};
  const char* line_name = a.compressed == Axis::rows ? "row " : "column ";
  if (a.rows < 0 || a.cols < 0) refuse("a sparse block can't be ", shape);
  if (a.base != 0 && a.base != 1) refuse("indices count from 0 or from 1, not from ", a.base);
  const Index lines = shape.along(a.compressed), width = shape.along(other(a.compressed));
  BatchSlot<float>{}.sparse(Block::oriented(a.compressed, {}, {0, width}).shape(), 0, a.compressed);
  if (lines == 0) return true;
  if (a.offsets == nullptr) refuse("a sparse block of ", shape, " has no offsets");
  const auto start = [&](Index line) { return static_cast<Index>(a.offsets[line]) - a.base; };
  if (start(0) < 0) refuse("the offsets of a sparse block begin below ", a.base);
  for (Index line = 0; line < lines; ++line) {
    if (start(line + 1) >= start(line)) continue;
    refuse("the offsets of a sparse block fall at its ", line_name, line + a.base);
  }
  if (start(lines) > start(0) && (a.indices == nullptr || a.values == nullptr)) {
    refuse("a sparse block with entries has a null pointer for its indices or its values");
  }
  bool rises = true;
  for (Index line = 0; line < lines; ++line) {
    for (Index e = start(line); e < start(line + 1); ++e) {
      if (const auto index = static_cast<Index>(a.indices[e]);
          index < a.base || index >= width + a.base) {
        refuse("index ", index, " in ", line_name, line + a.base, " of a sparse block is not from ",
               a.base, " to ", width - 1 + a.base);
      }
      rises = rises && (e == start(line) || a.indices[e - 1] < a.indices[e]);
    }
  }
  return rises;
}

/// The caller's values, with its offsets and indices converted where they are not dnmf's own.
template <Scalar T, std::integral Offset, std::integral Position>
AnyBlock<T> borrowed_block(const CompressedView<T, Offset, Position>& a, NarrowValues narrow,
                           Block mine) {
  struct Converted {
    std::vector<Index> offsets{0};
    std::vector<SparseIndex> indices;
  };
  const auto own = std::make_shared<Converted>();
  SparseView<T> view{a.rows, a.cols, own->offsets.data(), nullptr, a.values, a.compressed};
  const Storage keeper{{own, nullptr}, 0};  // has no bytes, so the block counts as the caller's
  if (view.lines() == 0) return held_block<T>({view, narrow}, mine, keeper);

  const auto from_zero = [&]<std::integral From, std::integral To>(const From* from, Index count,
                                                                   std::vector<To>& to) {
    if constexpr (std::same_as<From, To>) {
      if (a.base == 0) return from;
    }
    to.resize(count);
    for (Index n = 0; n < count; ++n) to[n] = static_cast<To>(from[n] - a.base);
    return static_cast<const To*>(to.data());
  };
  view.offsets = from_zero(a.offsets, view.lines() + 1, own->offsets);
  view.indices =
      from_zero(a.indices, view.entries() > 0 ? view.offsets[view.lines()] : 0, own->indices);
  return held_block<T>({view, narrow}, mine, keeper);
}

/// Sorts each batch as it is read, so that it always has the caller's present values.
template <Scalar T, std::integral Offset, std::integral Position>
class SortingSource final : public BatchSource<T> {
 public:
  SortingSource(const CompressedView<T, Offset, Position>& a, NarrowValues narrow, Block mine)
      : a_(a), narrow_(narrow), mine_(mine) {}

  bool is_sparse() const override { return true; }
  Axis major() const override { return a_.compressed; }
  Index entries(Block block) const override {
    const Range lines = block.within(mine_).along(major());
    return block.empty() ? 0 : start(lines.end) - start(lines.begin);
  }

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const Range lines = block.within(mine_).along(major());
    const Range wanted = block.within(mine_).along(other(major()));
    const auto out = slot.sparse(block.shape(), entries(block), major());
    Index stored = out.offsets[0] = 0;
    for (Index line = lines.begin; line < lines.end; ++line) {
      order_.clear();
      for (Index e = start(line); e < start(line + 1); ++e) {
        const Index index = static_cast<Index>(a_.indices[e]) - a_.base;
        if (wanted.contains(index)) order_.emplace_back(index - wanted.begin, e);
      }
      std::ranges::sort(order_);
      for (Index before = -1; const auto& [index, e] : order_) {
        if (std::exchange(before, index) != index) {
          out.indices[stored] = static_cast<SparseIndex>(index);
          out.values[stored++] = 0;
        }
        out.values[stored - 1] += narrow_ ? static_cast<T>(narrow_[e]) : a_.values[e];
      }
      out.offsets[line - lines.begin + 1] = stored;
    }
    return out.view();
  }

 private:
  Index start(Index line) const { return static_cast<Index>(a_.offsets[line]) - a_.base; }

  CompressedView<T, Offset, Position> a_;
  NarrowValues narrow_;
  Block mine_;
  std::vector<std::pair<Index, Index>> order_;  ///< a line's indices, and where each is stored
};

/// Collective. `narrow`, if it is set, stands in for the values. `rises` is what check_compressed
/// found.
template <Scalar T, std::integral Offset, std::integral Position, NamedPartition P>
AnyMatrix<T> wrap_compressed(const AnyCommunicator& comm,
                             const CompressedView<T, Offset, Position>& a, NarrowValues narrow,
                             bool rises, const P& partition) {
  const Layout layout = layout_of_blocks(comm, {a.rows, a.cols}, partition);
  const Block mine = layout.block(comm.rank());
  if (max_of<Index>(comm, rises ? 0 : 1) == 0) {
    return {comm, layout, together(comm, [&] { return borrowed_block(a, narrow, mine); })};
  }
  using Source = SortingSource<T, Offset, Position>;
  return {comm, layout, StreamedBlock<T>{std::make_shared<Source>(a, narrow, mine)}};
}

}  // namespace detail

/// Collective. As `wrap` of a SparseView, and its values may likewise change between calls.
///
/// While the indices of every line rise, the values are not copied. The offsets are, unless they
/// are 64-bit and count from 0, and so are the indices, unless they are 32-bit and count from 0.
/// Otherwise the matrix is a source, and a fit holds a sorted copy of as much as its memory allows.
template <detail::NamedPartition P = RowPartition, Scalar T, std::integral Offset,
          std::integral Position>
AnyMatrix<T> wrap(const AnyCommunicator& comm, const CompressedView<T, Offset, Position>& mine,
                  const P& partition = {}) {
  const bool rises = detail::together(comm, [&] { return detail::check_compressed(mine); });
  return detail::wrap_compressed(comm, mine, {}, rises, partition);
}

/// The same for 8-bit or 16-bit integers, which stay as they are while the indices rise.
template <detail::NamedPartition P = RowPartition, Scalar T = float, NarrowInteger Integer,
          std::integral Offset, std::integral Position>
AnyMatrix<T> wrap(const AnyCommunicator& comm,
                  const CompressedView<Integer, Offset, Position>& mine, const P& partition = {}) {
  const bool rises = detail::together(comm, [&] { return detail::check_compressed(mine); });
  const CompressedView<T, Offset, Position> pattern{
      mine.rows, mine.cols, mine.offsets, mine.indices, nullptr, mine.compressed, mine.base};
  return detail::wrap_compressed(comm, pattern, NarrowValues::of(mine.values), rises, partition);
}

}  // namespace dnmf
