// Sizes, ranges and blocks: the vocabulary of everything else.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <type_traits>

/// Marks a function or lambda that a GPU kernel may call too.
#ifdef __CUDACC__
#define DNMF_HOST_DEVICE __host__ __device__
#else
#define DNMF_HOST_DEVICE
#endif

// `omp simd` with these clauses, without which g++ leaves most loops scalar at -O2. clang needs no
// asking, and warns whenever it is asked in vain.
#if defined(__clang__) || defined(__CUDACC__)
#define DNMF_VECTORIZE(clauses)
#else
#define DNMF_PRAGMA(words) _Pragma(#words)
#define DNMF_VECTORIZE(clauses) DNMF_PRAGMA(omp simd clauses)
#endif

namespace dnmf {

/// Every size, offset and byte count.
using Index = std::int64_t;

/// The types that a factorisation computes in.
template <class T>
concept Scalar = std::same_as<T, float> || std::same_as<T, double>;

enum class Axis { rows, cols };

constexpr Axis other(Axis axis) { return axis == Axis::rows ? Axis::cols : Axis::rows; }

/// The indices begin, ..., end − 1.
struct Range {
  Index begin = 0;
  Index end = 0;

  DNMF_HOST_DEVICE constexpr Index size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool contains(Index i) const { return begin <= i && i < end; }
  constexpr Range shifted(Index by) const { return {begin + by, end + by}; }
  constexpr Range overlap(Range with) const {
    const Index first = std::max(begin, with.begin);
    return {first, std::max(first, std::min(end, with.end))};
  }
  bool operator==(const Range&) const = default;
};

struct Shape {
  Index rows = 0;
  Index cols = 0;

  constexpr Index along(Axis axis) const { return axis == Axis::rows ? rows : cols; }
  constexpr Index size() const { return rows * cols; }
  constexpr Shape transposed() const { return {cols, rows}; }
  bool operator==(const Shape&) const = default;
};

/// A rectangle of a matrix.
struct Block {
  Range rows;
  Range cols;

  static constexpr Block whole(Shape shape) { return {{0, shape.rows}, {0, shape.cols}}; }
  /// The block that spans `lines` along `axis` and `across` along the other axis.
  static constexpr Block oriented(Axis axis, Range lines, Range across) {
    return axis == Axis::rows ? Block{lines, across} : Block{across, lines};
  }

  constexpr Range along(Axis axis) const { return axis == Axis::rows ? rows : cols; }
  constexpr Shape shape() const { return {rows.size(), cols.size()}; }
  constexpr bool empty() const { return rows.empty() || cols.empty(); }
  constexpr Block transposed() const { return {cols, rows}; }
  constexpr Block overlap(Block with) const {
    return {rows.overlap(with.rows), cols.overlap(with.cols)};
  }
  /// This block, counted from the corner of `outer`.
  constexpr Block within(Block outer) const {
    return {rows.shifted(-outer.rows.begin), cols.shifted(-outer.cols.begin)};
  }
  bool operator==(const Block&) const = default;
};

inline namespace literals {
constexpr Index operator""_KiB(unsigned long long n) { return static_cast<Index>(n << 10U); }
constexpr Index operator""_MiB(unsigned long long n) { return static_cast<Index>(n << 20U); }
constexpr Index operator""_GiB(unsigned long long n) { return static_cast<Index>(n << 30U); }
}  // namespace literals

namespace detail {

/// A type that can be moved about as bytes.
template <class T>
concept Plain = std::is_trivially_copyable_v<T>;

template <Plain T>
inline constexpr Index size_of = sizeof(T);

DNMF_HOST_DEVICE constexpr Index divide_up(Index n, Index by) { return (n + by - 1) / by; }
DNMF_HOST_DEVICE constexpr Index round_up(Index n, Index to) { return divide_up(n, to) * to; }

/// Part number `part` of 0, ..., size − 1 cut into `parts` that differ by at most one.
constexpr Range even_part(Index size, Index parts, Index part) {
  const auto bound = [&](Index p) { return p * (size / parts) + std::min(p, size % parts); };
  return {bound(part), bound(part + 1)};
}

/// Calls `visit` on consecutive pieces of `range`, each at most `step` long.
template <std::invocable<Range> Visit>
void for_each_piece(Range range, Index step, const Visit& visit) {
  for (Index first = range.begin; first < range.end; first += step) {
    visit(Range{first, std::min(first + step, range.end)});
  }
}

}  // namespace detail
}  // namespace dnmf
