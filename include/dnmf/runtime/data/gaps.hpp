// Tells the user what the unknown entries of a matrix leave undetermined.
#pragma once

#include <dnmf/core/by_axis.hpp>
#include <dnmf/matrix/lines.hpp>
#include <dnmf/runtime/context.hpp>
#include <dnmf/runtime/data/open_matrix.hpp>

#include <atomic>

namespace dnmf::detail {

/// Collective. Names the lines that have no known entry. `seen` marks this process's that do.
inline void warn_of_unknown_lines(const Context& context, const AnyCommunicator& sharers,
                                  const LabelSource& labels, Axis axis, Range mine,
                                  std::span<const std::uint8_t> seen) {
  constexpr Index none = std::numeric_limits<Index>::max();
  Index count = 0, first = none;
  for_each_piece({0, mine.size()}, 64_KiB, [&](Range part) {
    std::vector<Index> anywhere(seen.begin() + part.begin, seen.begin() + part.end);
    sum_in_place(sharers, anywhere);
    const Index at = std::ranges::find(anywhere, 0) - anywhere.begin();
    if (at < part.size()) first = std::min(first, mine.begin + part.begin + at);
    if (sharers.rank() == 0) count += std::ranges::count(anywhere, 0);
  });
  count = sum_of(context.comm, count);
  if (count == 0) return;
  first = -max_of(context.comm, -first);
  const std::string label = together(context.comm, [&] {
    return labels ? " (" + excerpt(labels({first, first + 1}).at(0)) + ")" : std::string{};
  });
  const std::string others =
      text(" and ", count - 1, " other ", line_name(axis), count > 2 ? "s" : "");
  context.warn(text(line_name(axis), " ", first + 1, label, count > 1 ? others + " have" : " has",
                    " no known entry, so nothing can be learnt or predicted there"));
}

/// Collective. It reads the matrix once. `info` describes the matrix as it is fitted. It returns
/// how many entries are known.
template <Scalar T>
Index tell_of_gaps(const Context& context, const AnyMatrix<T>& a, const MatrixInfo& info,
                   bool absent_is_unknown, Scan scan) {
  const Block mine = a.block();
  ByAxis<std::vector<std::uint8_t>> seen;
  std::atomic<Index> stored = 0, unknown = 0;
  const bool has_zeros = !absent_is_unknown && BlockReader<T>{a}.is_sparse();
  together(context.comm, [&] {
    for (const Axis axis : both_axes) seen[axis].resize(mine.along(axis).size(), has_zeros ? 1 : 0);
    const auto mark = [&](Axis axis, Index line) {
      const std::atomic_ref flag{seen[axis][line - mine.along(axis).begin]};
      if (flag.load(std::memory_order_relaxed) == 0) flag.store(1, std::memory_order_relaxed);
    };
    for_each_line<T>(a, scan, [&](int, const Line<T>& line) {
      Index known = 0;
      for (Index e = 0; e < line.size; ++e) {
        if (std::isnan(line.values[e])) continue;
        ++known;
        mark(other(line.axis), line.first + (line.indices ? line.indices[e] : e));
      }
      if (known > 0) mark(line.axis, line.number);
      stored += line.size;
      unknown += line.size - known;
    });
  });
  for (const Axis axis : both_axes) {
    warn_of_unknown_lines(context, sharers_of(context.comm, a.layout().grid, axis),
                          info.along(axis).labels, axis, mine.along(axis), seen[axis]);
  }
  return sum_of(context.comm, (has_zeros ? mine.shape().size() : stored.load()) - unknown);
}

}  // namespace dnmf::detail
