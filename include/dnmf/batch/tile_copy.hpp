// A scratch copy of a streamed sparse block, in which each tile's entries lie together.
#pragma once

#include <dnmf/batch/plan.hpp>
#include <dnmf/matrix/block_reader.hpp>

namespace dnmf::detail {

/// A source of sparse lines must go through whole lines to give a part of them, so each tile would
/// cost as much as all the tiles beside it. This reads the source twice, and serves every pass.
///
/// The file begins with a Place for each tile. A tile has no offsets, since most of its lines may
/// be empty. Instead each entry says how many lines on it is from the one before, in as many groups
/// of seven bits as that takes. Its index and its value follow.
template <Scalar T>
class TileCopy {
 public:
  /// `reader` must outlive it. Lines are read whole as far as one tile's memory allows.
  TileCopy(BlockReader<T>& reader, const Cuts& cuts, const std::filesystem::path& folder)
      : reader_(reader),
        cuts_(cuts),
        major_(reader.major()),
        type_(reader.narrow_type()),
        tiles_(cuts.count(other(major_))),
        file_(File::scratch(folder)),
        end_(cuts.count(major_) * tiles_ * size_of<Place>) {}

  /// Of the source and of the copy, since this was last asked.
  Index take_bytes_read() { return std::exchange(bytes_read_, 0); }

  /// Makes the copy, with `slot` for room.
  void fill(BatchSlot<T>& slot) {
    for (Index band = 0; band < cuts_.count(major_); ++band) fill_band(band, slot);
  }

  /// The tile that has piece number `band` of the lines and number `part` across them.
  SparseView<T> read(Index band, Index part, BatchSlot<T>& slot) {
    Place place;
    file_.read((band * tiles_ + part) * size_of<Place>, &place, sizeof place);
    const Shape shape = local(cuts_.piece(major_, band), cuts_.piece(other(major_), part)).shape();
    const SparseArrays<T> out = slot.sparse(shape, place.entries, major_);
    std::array<std::byte, 64_KiB> bytes;
    Index line = out.offsets[0] = 0, e = 0;
    for (Range left = place.bytes; !left.empty();) {
      const Index count = std::min(left.size(), std::ssize(bytes));
      file_.read(left.begin, bytes.data(), count);
      const std::byte* next = bytes.data();
      const std::byte* const last = next + (count == left.size() ? count : count - longest_entry);
      for (; next < last; ++e) {
        for (Index step = take_step(next); step > 0; --step) out.offsets[++line] = e;
        out.indices[e] = take<SparseIndex>(next);
        out.values[e] = take_value(next);
      }
      left.begin += next - bytes.data();
    }
    std::fill(out.offsets + line + 1, out.offsets + shape.along(major_) + 1, e);
    bytes_read_ += place.bytes.size();
    return out.view();
  }

 private:
  /// Ten groups of seven bits hold any step.
  static constexpr Index longest_entry = 10 + sizeof(SparseIndex) + sizeof(T);

  struct Place {
    Range bytes;
    Index entries = 0;
  };

  /// One tile, while its band is copied.
  struct Progress {
    Place place;
    Index line = 0;  ///< of the last entry
    std::vector<std::byte> unwritten;
  };

  using EntryVisit = FunctionRef<void(Progress&, std::span<const std::byte>)>;

  Block local(Range lines, Range across) const { return Block::oriented(major_, lines, across); }
  Block global(Range lines, Range across) const {
    const Block mine = reader_.block();
    return local(lines.shifted(mine.along(major_).begin),
                 across.shifted(mine.along(other(major_)).begin));
  }

  /// The first walk finds how long each tile is, and the second writes them all at once.
  void fill_band(Index band, BatchSlot<T>& slot) {
    std::vector<Progress> tiles(tiles_);
    for_each_entry_of(band, tiles, slot, [](Progress& tile, std::span<const std::byte> entry) {
      tile.place.bytes.end += std::ssize(entry);
    });
    for (Progress& tile : tiles) {
      const Index begin = std::exchange(end_, end_ + tile.place.bytes.size());
      tile = {{{begin, begin}}, 0, {}};
    }
    const auto write = [&](Progress& tile) {
      file_.write(tile.place.bytes.end, tile.unwritten.data(), std::ssize(tile.unwritten));
      tile.place.bytes.end += std::ssize(tile.unwritten);
      tile.unwritten.clear();
    };
    const Index most_unwritten = divide_up(256_KiB, tiles_);
    for_each_entry_of(band, tiles, slot, [&](Progress& tile, std::span<const std::byte> entry) {
      tile.unwritten.insert(tile.unwritten.end(), entry.begin(), entry.end());
      ++tile.place.entries;
      if (std::ssize(tile.unwritten) >= most_unwritten) write(tile);
    });
    for (Index part = 0; part < tiles_; ++part) {
      write(tiles[part]);
      const bool overran = part + 1 < tiles_
                               ? tiles[part].place.bytes.end != tiles[part + 1].place.bytes.begin
                               : tiles[part].place.bytes.end != end_;
      if (overran) refuse("a source gave other entries when the same block was read again");
      file_.write((band * tiles_ + part) * size_of<Place>, &tiles[part].place, sizeof(Place));
    }
  }

  /// Visits a band's entries in the form in which they are stored, each tile's in order.
  void for_each_entry_of(Index band, std::span<Progress> tiles, BatchSlot<T>& slot,
                         EntryVisit visit) {
    const Range lines = cuts_.piece(major_, band);
    const Range width{0, cuts_.along(other(major_)).back()};
    const Index room = reader_.bytes(global(lines, cuts_.piece(other(major_), 0)));
    const auto read_piece = [&](Range some, Range across) {
      bytes_read_ += reader_.stored_bytes(global(some, across));
      const Batch<T> piece = reader_.read(global(some, across), slot);
      const auto* const sparse = std::get_if<SparseView<T>>(&piece);
      if (sparse == nullptr || sparse->compressed != major_) {
        refuse("a sparse source's batches must be compressed along its major()");
      }
      deal_out(*sparse, some.begin - lines.begin, across.begin, tiles, visit);
    };
    for (Range next = lines; !next.empty(); next = {next.end, lines.end}) {
      const auto is_too_large = [&] { return reader_.bytes(global(next, width)) > room; };
      while (next.size() > 1 && is_too_large()) next.end -= next.size() / 2;
      if (!is_too_large()) {
        read_piece(next, width);
        continue;
      }
      for (Index part = 0; part < tiles_; ++part)
        read_piece(next, cuts_.piece(other(major_), part));
    }
  }

  /// `a` begins at `first_line` of its band, and at `first_index` of those lines.
  void deal_out(SparseView<T> a, Index first_line, Index first_index, std::span<Progress> tiles,
                EntryVisit visit) const {
    const std::vector<Index>& bounds = cuts_.along(other(major_));
    std::array<std::byte, longest_entry> entry{};
    for (Index i = 0; i < a.lines(); ++i) {
      auto end = bounds.begin() + 1;  // of the tile of the last entry
      for (Index e = a.offsets[i]; e < a.offsets[i + 1]; ++e) {
        const Index index = first_index + a.indices[e];
        if (index >= *end) end = std::upper_bound(end, bounds.end() - 1, index);
        Progress& tile = tiles[end - bounds.begin() - 1];
        std::byte* next = entry.data();
        put_step(next, first_line + i - std::exchange(tile.line, first_line + i));
        put(next, static_cast<SparseIndex>(index - end[-1]));
        put_value(next, a.values[e]);
        visit(tile, {entry.data(), next});
      }
    }
  }

  template <Plain Value>
  static void put(std::byte*& next, Value value) {
    std::memcpy(std::exchange(next, next + sizeof value), &value, sizeof value);
  }
  template <Plain Value>
  static Value take(const std::byte*& next) {
    Value value;
    std::memcpy(&value, std::exchange(next, next + sizeof value), sizeof value);
    return value;
  }

  static void put_step(std::byte*& next, std::uint64_t step) {
    for (; step >= 128; step >>= 7U) put(next, static_cast<std::uint8_t>(step | 128U));
    put(next, static_cast<std::uint8_t>(step));
  }
  static Index take_step(const std::byte*& next) {
    Index step = 0;
    for (int shift = 0;; shift += 7) {
      const auto group = take<std::uint8_t>(next);
      step += Index{group % 128} << shift;
      if (group < 128) return step;
    }
  }

  void put_value(std::byte*& next, T value) const {
    if (!type_) return put(next, value);
    type_.visit([&]<NarrowInteger Integer>(Integer) { put(next, static_cast<Integer>(value)); });
  }
  T take_value(const std::byte*& next) const {
    if (!type_) return take<T>(next);
    return type_.visit([&]<NarrowInteger Integer>(Integer) -> T { return take<Integer>(next); });
  }

  BlockReader<T>& reader_;
  const Cuts& cuts_;
  Axis major_;
  NarrowType type_;
  Index tiles_;  ///< in a band, which is one piece of the lines
  File file_;
  Index end_;  ///< of the file, so far
  Index bytes_read_ = 0;
};

}  // namespace dnmf::detail
