// Writes binary numbers from start to end, a large piece at a time.
#pragma once

#include <dnmf/core/file.hpp>
#include <dnmf/core/view.hpp>
#include <dnmf/io/arrays/array.hpp>

#include <cstring>
#include <optional>
#include <span>
#include <vector>

namespace dnmf::detail {

/// Calls visit(Stored{}) with the type in which values are written: a narrow integer, or else T.
template <Scalar T, std::invocable<T> Visit>
void with_stored_type(std::optional<NumberType> narrow, const Visit& visit) {
  if (!narrow) return visit(T{});
  if (narrow->bytes == 1) return narrow->kind == 'i' ? visit(std::int8_t{}) : visit(std::uint8_t{});
  narrow->kind == 'i' ? visit(std::int16_t{}) : visit(std::uint16_t{});
}

/// Throws for a value that a narrow integer can't hold, as a sum of repeated entries may be.
template <Number Stored, Scalar T>
Stored stored_as(T value) {
  if constexpr (std::integral<Stored>) {
    using Limits = std::numeric_limits<Stored>;
    if (!(value >= Limits::min() && value <= Limits::max())) {
      refuse("the value ", value, " doesn't fit the input's own type: give ",
             option("precision", "float32"));
    }
  }
  return static_cast<Stored>(value);
}

/// Call `flush` at the end: a destructor can't report a full disk.
class Appender {
 public:
  explicit Appender(const File& file, Index start = 0) : file_(file), written_(start) {}

  template <Plain T>
  void put(const T& value) {
    if (used_ + size_of<T> > std::ssize(held_)) flush();
    std::memcpy(held_.data() + used_, &value, sizeof value);
    used_ += size_of<T>;
  }
  void flush() {
    file_.write(written_, held_.data(), used_);
    written_ += std::exchange(used_, 0);
  }

 private:
  const File& file_;
  Index written_;
  std::vector<char> held_ = std::vector<char>(256_KiB);
  Index used_ = 0;
};

/// Writes a tile whose rows are contiguous at its place among a file's rows of `width` numbers.
template <Scalar T>
void write_tile(const File& file, Index start, Index width, Block where, DenseView<const T> tile,
                std::optional<NumberType> narrow = {}) {
  const bool gapless = tile.cols == width && tile.row_stride == width;
  for_each_piece({0, tile.rows}, gapless ? tile.rows : 1, [&](Range run) {
    const Index first = (where.rows.begin + run.begin) * width + where.cols.begin;
    const std::span values{tile.row(run.begin), static_cast<std::size_t>(run.size() * tile.cols)};
    if (!narrow) return file.write(start + first * size_of<T>, values.data(), values.size_bytes());
    with_stored_type<T>(narrow, [&]<Number Stored>(Stored) {
      std::vector<Stored> stored(values.size());
      std::ranges::transform(values, stored.begin(), stored_as<Stored, T>);
      file.write(start + first * size_of<Stored>, stored.data(), stored.size() * sizeof(Stored));
    });
  });
}

/// The three arrays of a compressed matrix, each in a scratch file, made from entries in order.
template <Scalar T>
class CompressedScratch {
 public:
  /// Each array starts at byte `start` of its file.
  explicit CompressedScratch(const std::filesystem::path& folder, Index start = 0,
                             std::optional<NumberType> narrow = {})
      : values(File::scratch(folder)),
        offsets(File::scratch(folder)),
        indices(File::scratch(folder)),
        narrow_(narrow),
        next_value_(values, start),
        next_offset_(offsets, start),
        next_index_(indices, start) {}

  void add(Index line, Index index, T value) {
    for (; lines_ <= line; ++lines_) next_offset_.put(entries_);
    next_index_.put(static_cast<SparseIndex>(index));
    with_stored_type<T>(narrow_,
                        [&]<Number Stored>(Stored) { next_value_.put(stored_as<Stored>(value)); });
    ++entries_;
  }
  /// Returns the number of entries.
  Index finish(Index lines) {
    for (; lines_ <= lines; ++lines_) next_offset_.put(entries_);
    for (Appender* next : {&next_value_, &next_offset_, &next_index_}) next->flush();
    return entries_;
  }

  File values;
  File offsets;
  File indices;

 private:
  std::optional<NumberType> narrow_;
  Appender next_value_;
  Appender next_offset_;
  Appender next_index_;
  Index lines_ = 0;
  Index entries_ = 0;
};

}  // namespace dnmf::detail
