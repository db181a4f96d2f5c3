// How a dense sweep is cut for the caches.
#pragma once

#include <dnmf/core/narrow.hpp>
#include <dnmf/core/step.hpp>

#include <unistd.h>

namespace dnmf::detail {

/// Bytes of one core's data caches.
struct Caches {
  Index first = 32_KiB;
  Index second = 512_KiB;

  /// This host's, within bounds that keep a virtual machine's report from misleading.
  static Caches here() {
#ifdef _SC_LEVEL1_DCACHE_SIZE
    static const Caches found{std::clamp<Index>(::sysconf(_SC_LEVEL1_DCACHE_SIZE), 32_KiB, 64_KiB),
                              std::clamp<Index>(::sysconf(_SC_LEVEL2_CACHE_SIZE), 512_KiB, 2_MiB)};
    return found;
#else
    return {};
#endif
  }
};

/// A row stride of an odd number of cache lines, which spreads the rows over the cache's sets.
constexpr Index spread_stride(Index columns, Index scalar_bytes) {
  const Index line = 64 / scalar_bytes;
  return (divide_up(columns, line) | 1) * line;
}

/// A batch is cut into strips of rows, which stay in the second-level cache from one product to the
/// other, and a strip into tiles, whose operands stay in the first.
struct Blocking {
  /// Every register tile divides this, in both directions.
  static constexpr Index unit = 48;
  static constexpr Index most_packed_rows = 2 * unit;  ///< in a strip that is copied
  static constexpr Index most_kept = 1_MiB;  ///< entries of a copy that lasts for both products

  /// Whether the products' vectors lie along A's lines. Otherwise they lie along the rank.
  bool along_lines = false;
  /// Whether a column-major batch is used as it lies, so that the tiles are of its transpose.
  bool turned = false;
  bool packs = true;         ///< whether the strip is copied before use
  bool keeps_strip = true;   ///< whether the copy is kept from the first product for the second
  bool reads_ahead = false;  ///< whether the next strip is fetched during this one's products
  Index strip_rows = 0;
  Shape along;  ///< a tile of the product that sums along the stored lines
  Shape down;   ///< a tile of the one that sums over them; as wide as `along`, where packed

  /// `linear` is for plain products with A, and `outer` for those with a factor's outer products.
  template <Scalar T>
  static Blocking choose(const StoredBatch<T>& a, Index rank, bool linear, bool outer) {
    constexpr Index scalar_bytes = sizeof(T);
    const Caches caches = Caches::here();
    const auto* dense = a.dense();
    const bool by_rows = dense && dense->major() == Axis::rows, by_cols = dense && !by_rows;
    const auto fitting = [&](Index bytes, Index across, Index most) {
      return std::clamp(bytes / (across * scalar_bytes) / unit * unit, unit, most);
    };
    const Index cols = std::max<Index>(a.shape().cols, 1);
    // So long that this much of a transposed factor fills half the first cache.
    const Index line = fitting(caches.first / 2, rank, 8 * unit);
    Blocking made;
    if (outer) {
      made.strip_rows = most_packed_rows;
      const Index width = fitting(caches.second / 8, triangle(rank), 4 * unit);
      made.along = made.down = {made.strip_rows, width};
      made.keeps_strip = made.strip_rows * cols < most_kept;
      return made;
    }
    made.turned = by_cols && rank <= unit;
    made.along_lines = made.turned || (rank <= 24 && cols >= unit);
    made.packs = !made.turned && !(made.along_lines && by_rows);
    made.reads_ahead = by_rows && rank <= 64;
    if (const Index rows = fitting(caches.second / 2, cols, 20 * unit);
        made.turned && rows >= 4 * unit) {
      made.strip_rows = rows;
      made.along = {linear ? cols : unit / 2, rows};
      made.down = {2 * unit, linear ? rows : unit};
    } else if (made.turned) {
      // No strip that the cache holds has lines long enough to stream, so each product reads it
      // from further off, a few long lines at a time.
      made.strip_rows = fitting(caches.second / 4, rank, 85 * unit);
      made.along = {linear ? cols : 6, made.strip_rows};
      made.down = {rank <= 16 ? 8 : 16, made.strip_rows};
    } else if (made.packs) {
      // Each strip reads all of y and q, so it is taller where they are large.
      made.strip_rows = rank <= 64 && cols < 512 * unit ? unit : most_packed_rows;
      const Index width = fitting(caches.second / 2, rank, 4 * made.strip_rows);
      made.along = made.down = {made.strip_rows, made.along_lines ? line : width};
    } else {
      made.strip_rows = cols * scalar_bytes * unit > caches.second ? unit / 2 : unit;
      made.along = linear ? Shape{made.strip_rows, 16_KiB / scalar_bytes} : Shape{unit / 2, line};
      made.down = {made.strip_rows, linear ? cols : line};
    }
    if (a.narrow && !made.packs) made.widen(linear, cols);
    made.keeps_strip = made.packs && made.strip_rows * cols < most_kept;
    return made;
  }

 private:
  /// Narrow integers can't be used where they lie, so their tiles must be small enough to copy. The
  /// sizes are the quickest of those tried at a rank of 8, on lines of 200 to 100,000 entries.
  void widen(bool linear, Index cols) {
    if (turned) {
      strip_rows = 8 * unit;
      along = {linear ? unit : unit / 2, strip_rows};
      down = {unit, linear ? strip_rows : 2 * unit};
      return;
    }
    packs = true;
    const bool is_kept = strip_rows * cols < most_kept;
    along = down = {strip_rows, !linear ? along.cols : is_kept ? 2048 : 1024};
  }
};

}  // namespace dnmf::detail
