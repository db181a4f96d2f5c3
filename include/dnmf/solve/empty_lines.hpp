// The lines of A that have nothing above zero. On the simplex their rows of the factor get zeros:
// shares of the components would mean nothing there, and would draw one of them toward zero.
#pragma once

#include <dnmf/core/step.hpp>
#include <dnmf/matrix/lines.hpp>

#include <atomic>

namespace dnmf::detail {

/// A word of marks has one bit for each of so many lines.
inline constexpr Index marks_per_word = 32;

/// Collective. Marks those of this process's lines along `axis` that have an entry above zero, here
/// or with any of the `sharers`, which hold the rest of them.
template <Scalar T>
std::vector<Index> mark_filled_lines(const AnyMatrix<T>& a, Axis axis, Scan scan,
                                     const AnyCommunicator& sharers) {
  const Range mine = a.block().along(axis);
  std::vector<Index> marks;
  together(a.comm(), [&] {
    marks.resize(mine.size() / marks_per_word + 1);
    for_each_line<T>(a, scan, [&](int, const Line<T>& line) {
      for (Index e = 0; e < line.size; ++e) {
        if (!(line.values[e] > 0)) continue;
        const auto [row, col] = line.place(e);
        const Index i = (axis == Axis::rows ? row : col) - mine.begin;
        const Index bit = Index{1} << i % marks_per_word;
        const std::atomic_ref word{marks[i / marks_per_word]};
        if ((word.load(std::memory_order_relaxed) & bit) == 0) word.fetch_or(bit);
        if (line.axis == axis) break;
      }
    });
  });
  if (sharers.size() == 1) return marks;

  // A communicator can add, but has no bitwise or. So the bits travel as counts, a piece at a time.
  constexpr Index piece = 4096;
  std::vector<float> counts;
  for (Index first = 0; first < mine.size(); first += piece) {
    counts.resize(std::min(piece, mine.size() - first));
    for (Index i = first; float& count : counts) {
      count = static_cast<float>(marks[i / marks_per_word] >> i % marks_per_word & 1);
      ++i;
    }
    sum_in_place(sharers, counts);
    for (Index i = first; const float count : counts) {
      if (count > 0) marks[i / marks_per_word] |= Index{1} << i % marks_per_word;
      ++i;
    }
  }
  return marks;
}

/// Gives zeros to a row whose line has no mark.
template <Factor View>
struct ClearUnmarked {
  View x;
  const Index* marks;
  Index piece_begin;   ///< the first line of the piece that x is a part of
  Index offset;        ///< of x in that piece
  const Index* order;  ///< of the piece's lines, if its rows have been sorted; else null

  DNMF_HOST_DEVICE void operator()(Index i) const {
    const Index line = piece_begin + (order ? order[piece_begin + offset + i] : offset + i);
    if ((marks[line / marks_per_word] >> line % marks_per_word & 1) != 0) return;
    for (Index j = 0; j < x.cols; ++j) x(i, j) = 0;
  }
};

}  // namespace dnmf::detail
