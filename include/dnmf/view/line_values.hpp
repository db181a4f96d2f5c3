// A number for each row, or each column, of a process's block.
#pragma once

#include <dnmf/comm/collective.hpp>
#include <dnmf/view/picks.hpp>

namespace dnmf::detail {

/// Zeros at first. In a scratch file, it gives its pages back by itself as it is gone through.
template <Reducible Value>
class LineValues {
 public:
  LineValues() = default;
  LineValues(Range range, const std::filesystem::path* spill_to)
      : lines(range), list(range.size(), spill_to) {}

  Range lines;  ///< in the whole matrix
  PerLine<Value> list;

  Value& operator[](Index line) const {
    if (line % piece == piece - 1) list.evict();
    return list[line - lines.begin];
  }

  /// Collective. Adds the values up over the processes that hold the same lines.
  void sum_over(const AnyCommunicator& sharers) const {
    for_each_piece(lines, piece, [&](Range some) {
      sum_in_place(sharers, std::span(&(*this)[some.begin], some.size()));
      list.evict();
    });
  }

  /// Collective. The sum of all lines' values, where a group has each line once.
  Value total(const AnyCommunicator& group) const {
    Value sum = 0;
    for (Index i = lines.begin; i < lines.end; ++i) sum += (*this)[i];
    return sum_of(group, sum);
  }

 private:
  static constexpr Index piece = 64_KiB;
};

}  // namespace dnmf::detail
