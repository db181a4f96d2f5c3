// Sparse matrices of known entries: one matrix's values, at the places that another stores.
#pragma once

#include <dnmf/core/threads.hpp>
#include <dnmf/matrix/block_reader.hpp>
#include <dnmf/view/picks.hpp>

#include <cmath>

namespace dnmf::detail {

/// What a stored entry of the pattern becomes. A mask's zero or NaN makes an entry NaN.
enum class Join {
  values,           ///< the other matrix's value
  pattern_is_mask,  ///< the same, where the pattern lets it be seen
  other_is_mask     ///< its own value, where the other matrix lets it be seen
};

/// Batches that store what a sparse pattern stores. The two matrices have one layout.
template <Scalar T>
class JoinedSource final : public BatchSource<T> {
 public:
  JoinedSource(const AnyMatrix<T>& pattern, const AnyMatrix<T>& other, Join join, Budget budget)
      : pattern_(pattern), other_(other), join_(join), budget_(std::move(budget)) {}

  bool is_sparse() const override { return true; }
  Axis major() const override { return pattern_.major(); }
  Index entries(Block block) const override { return pattern_.entries(block); }
  void read_ahead(Block block) override { pattern_.read_ahead(block); }

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const Axis axis = major();
    const Range lines = block.along(axis), across = block.along(other(axis));
    const SparseArrays<T> out = slot.sparse(block.shape(), entries(block), axis);
    std::fill_n(out.offsets, lines.size() + 1, 0);
    // A piece of a sparse matrix that is stored the other way costs as much to read as all of it.
    const bool has_cheap_pieces = !other_.is_sparse() || other_.major() == axis;
    for (Range next = lines; !block.empty() && !next.empty(); next = {next.end, lines.end}) {
      const auto piece = [&] { return Block::oriented(axis, next, across); };
      const auto bytes = [&] { return pattern_.bytes(piece()) + other_.bytes(piece()); };
      while (has_cheap_pieces && next.size() > 1 && bytes() > budget_.piece_bytes()) {
        next.end -= next.size() / 2;
      }
      fill(piece(), out, next.begin - lines.begin);
    }
    return out.view();
  }

 private:
  /// The piece begins at line `first` of `out`, whose earlier lines are filled.
  void fill(Block piece, const SparseArrays<T>& out, Index first) {
    const auto places = std::get<SparseView<T>>(pattern_.read(piece, pattern_piece_));
    const Batch<T> read = other_.read(piece, other_piece_);
    const Batch<T> values = major() == Axis::rows ? read : transposed(read);
    const Index shift = out.offsets[first] - places.offsets[0];
    share_out(budget_.threads, places.lines(), [&](int, Range part) {
      for (Index line = part.begin; line < part.end; ++line) {
        out.offsets[first + line + 1] = places.offsets[line + 1] + shift;
        for (Index e = places.offsets[line]; e < places.offsets[line + 1]; ++e) {
          out.indices[e + shift] = places.indices[e];
          out.values[e + shift] =
              joined(places.values[e], value_at(values, line, places.indices[e]));
        }
      }
    });
  }

  T joined(T own, T theirs) const {
    if (join_ == Join::values) return theirs;
    if (join_ == Join::other_is_mask) std::swap(own, theirs);
    return own == 0 || std::isnan(own) ? std::numeric_limits<T>::quiet_NaN() : theirs;
  }

  BlockReader<T> pattern_;
  BlockReader<T> other_;
  Join join_;
  Budget budget_;
  BatchSlot<T> pattern_piece_;
  BatchSlot<T> other_piece_;
};

/// Collective. The join of two matrices, held in memory or made a batch at a time.
template <Scalar T>
AnyMatrix<T> joined(const AnyMatrix<T>& pattern, const AnyMatrix<T>& other, Join join, bool holds,
                    const Budget& budget) {
  return {pattern.comm(), pattern.layout(), together(pattern.comm(), [&]() -> AnyBlock<T> {
            const auto source = std::make_shared<JoinedSource<T>>(pattern, other, join, budget);
            if (!holds) return StreamedBlock<T>{source};
            BatchSlot<T> slot;
            const auto whole = std::get<SparseView<T>>(source->read(pattern.block(), slot));
            return SparseBlock<T>{whole, slot.storage()};
          })};
}

}  // namespace dnmf::detail
