// A bounded sample of the lines that an online fit has seen, which is the same in any layout.
#pragma once

#include <dnmf/core/random.hpp>
#include <dnmf/matrix/block_reader.hpp>
#include <dnmf/matrix/wrap.hpp>
#include <dnmf/online/options.hpp>

namespace dnmf::detail {

/// Which line of the stream it is, and its claim to stay.
struct KeptName {
  Index number = 0;
  double priority = 0;
  Index is_sparse = 0;
};

/// The part of a line that goes with this process's rows of the modes.
template <Scalar T>
struct KeptLine : KeptName {
  std::vector<T> values{};
  std::vector<SparseIndex> places{};  ///< of a sparse line's values
};

/// It keeps the lines of the highest priority, which is a line's weight over a uniform random
/// number (Duffield, Lund and Thorup, 2007). Every member is collective.
template <Scalar T>
class Reservoir {
 public:
  /// `own` is how many entries of a line this process has.
  Reservoir(AnyCommunicator comm, const OnlineOptions& options, Index own)
      : comm_(std::move(comm)),
        adds_(options.adds),
        own_(own),
        aging_(-std::log(options.forget)),
        random_(options.seed, Purpose::reservoir) {}

  std::vector<KeptLine<T>> lines;  ///< in the order in which they came

  /// Offers the lines of a piece, of which the first is line `first` of the stream.
  void offer(const AnyMatrix<T>& piece, Index first, double boost, Index capacity) {
    const Index end = first + piece.shape().along(adds_);
    const bool is_sparse = max_of<Index>(comm_, BlockReader<T>{piece}.is_sparse() ? 1 : 0) > 0;
    const auto is_forgotten = [&](Index number) {
      return aging_ * static_cast<double>(end - 1 - number) > -std::log(tuning::forgotten);
    };
    std::erase_if(lines, [&](const KeptName& line) { return is_forgotten(line.number); });
    const double least = std::ssize(lines) < capacity
                             ? -HUGE_VAL
                             : std::ranges::min_element(lines, {}, &KeptName::priority)->priority;
    for (Index number = first; number < end; ++number) {
      const double priority =
          aging_ * static_cast<double>(number) + std::log(boost / random_.quick_uniform(number, 0));
      if (priority > least && !is_forgotten(number))
        lines.push_back({{number, priority, is_sparse ? 1 : 0}});
      if (std::ssize(lines) >= 2 * capacity) cut_to(capacity);
    }
    cut_to(capacity);
    const auto fresh = std::ranges::lower_bound(lines, first, {}, &KeptName::number);
    if (fresh != lines.end()) take(piece, first, {fresh, lines.end()});
  }

  /// A copy of the lines, cut by rows as a piece is.
  AnyMatrix<T> matrix() const {
    const Index count = std::ssize(lines);
    const Range mine =
        adds_ == Axis::cols ? Range{0, count} : even_part(count, comm_.size(), comm_.rank());
    const auto some = std::span{lines}.subspan(mine.begin, mine.size());
    const Shape shape = Block::oriented(adds_, {0, mine.size()}, {0, own_}).shape();
    const bool is_sparse = std::ranges::any_of(lines, &KeptName::is_sparse);
    const AnyBlock<T> block =
        together(comm_, [&] { return is_sparse ? sparse(some, shape) : dense(some, shape); });
    return {comm_, layout_of_blocks(comm_, shape, RowPartition{}), block};
  }

  /// Writes some of this process's entries of each line to a column of `to`, with zeros for gaps.
  /// It is not collective.
  void read(Range places, DenseView<double> to) const {
    for_each_entry(to, [&](Index i, Index j, double) { to(i, j) = 0; });
    for (Index j = 0; const KeptLine<T>& line : lines) {
      const auto before = [&](Index place) -> Index {
        return line.is_sparse != 0
                   ? std::ranges::lower_bound(line.places, place) - line.places.begin()
                   : place;
      };
      for (Index e = before(places.begin), end = before(places.end); e < end; ++e) {
        if (line.values[e] > 0)
          to((line.is_sparse != 0 ? line.places[e] : e) - places.begin, j) = line.values[e];
      }
      ++j;
    }
  }

 private:
  void cut_to(Index capacity) {
    if (std::ssize(lines) <= capacity) return;
    std::vector<std::pair<double, Index>> ranks;
    ranks.reserve(lines.size());
    for (const KeptName& line : lines) ranks.emplace_back(-line.priority, line.number);
    std::ranges::nth_element(ranks, ranks.begin() + capacity);
    std::erase_if(lines, [&](const KeptName& line) {
      return std::pair{-line.priority, line.number} >= ranks[capacity];
    });
  }

  /// Fills in the lines that are of this piece. Every process gets the whole of a row.
  void take(const AnyMatrix<T>& piece, Index first, std::span<KeptLine<T>> fresh) const {
    together(comm_, [&] {
      const Range mine = piece.block().along(adds_);
      std::vector<KeptLine<T>*> wanted(mine.size());
      for (KeptLine<T>& line : fresh) {
        const Index i = line.number - first - mine.begin;
        if (i >= 0 && i < mine.size()) wanted[i] = &line;
      }
      BatchSlot<T> slot;
      const Batch<T> batch = BlockReader<T>{piece}.read(piece.block(), slot);
      for_each_entry(adds_ == Axis::rows ? batch : transposed(batch),
                     [&](Index i, Index place, T value) {
                       if (wanted[i] == nullptr) return;
                       wanted[i]->values.push_back(value);
                       if (wanted[i]->is_sparse != 0)
                         wanted[i]->places.push_back(static_cast<SparseIndex>(place));
                     });
    });
    if (adds_ == Axis::cols || comm_.size() == 1) return;
    const std::vector<Index>& bounds = piece.layout().row_bounds;
    for (KeptLine<T>& line : fresh) {
      const auto owner = static_cast<int>(std::ranges::upper_bound(bounds, line.number - first) -
                                          bounds.begin() - 1);
      broadcast(comm_, line.values, owner);
      if (line.is_sparse != 0) broadcast(comm_, line.places, owner);
    }
  }

  AnyBlock<T> dense(std::span<const KeptLine<T>> some, Shape shape) const {
    DenseBlock<T> block{shape, adds_};
    for (T* to = block.mutable_view().data; const KeptLine<T>& line : some) {
      to = std::ranges::copy(line.values, to).out;
    }
    return block;
  }

  AnyBlock<T> sparse(std::span<const KeptLine<T>> some, Shape shape) const {
    Index entries = 0;
    for (const KeptLine<T>& line : some) entries += std::ssize(line.values);
    BatchSlot<T> slot;
    const SparseArrays<T> out = slot.sparse(shape, entries, adds_);
    out.offsets[0] = 0;
    for (Index i = 0; const KeptLine<T>& line : some) {
      SparseIndex* const places = out.indices + out.offsets[i];
      std::ranges::copy(line.values, out.values + out.offsets[i]);
      std::ranges::copy(line.places, places);
      if (line.is_sparse == 0) std::iota(places, places + own_, 0);
      out.offsets[i + 1] = out.offsets[i] + std::ssize(line.values);
      ++i;
    }
    return SparseBlock<T>{out.view(), slot.storage()};
  }

  AnyCommunicator comm_;
  Axis adds_;
  Index own_;
  double aging_;  ///< what each later line adds to a line's priority over this one's
  Random random_;
};

}  // namespace dnmf::detail
