// Which rows or columns of a matrix a view shows, and in what order.
#pragma once

#include <dnmf/core/budget.hpp>

#include <optional>
#include <span>

namespace dnmf::detail {

/// A value for each of some lines, zero at first. A long list lies in a scratch file, and takes
/// memory only between a touch and `evict`. Copies share the values.
template <Plain T>
class PerLine {
 public:
  PerLine() = default;
  PerLine(Index size, const Budget& budget) : PerLine(size, budget.spill_for(size * size_of<T>)) {}
  PerLine(Index size, const std::filesystem::path* spill_to)
      : storage_(size * size_of<T>, spill_to), size_(size) {}

  Index size() const { return size_; }
  T* data() const { return storage_.as<T>(); }
  T& operator[](Index line) const { return data()[line]; }
  std::span<T> values() const { return std::span<T>(data(), size_); }
  void evict() const { storage_.evict(); }

 private:
  Storage storage_;
  Index size_ = 0;
};

template <class List>
concept Evictable = requires(const List& list) { list.evict(); };

/// Calls visit(i) for each i of a range, and evicts the lists after every `stretch` calls.
template <Index stretch = 64_KiB, std::invocable<Index> Visit, Evictable... Lists>
void for_each_evicting(Range range, const Visit& visit, const Lists&... lists) {
  for_each_piece(range, stretch, [&](Range piece) {
    for (Index i = piece.begin; i < piece.end; ++i) visit(i);
    (lists.evict(), ...);
  });
}

/// The `stretch` for lists that are touched out of order, where each touch may map many pages.
inline constexpr Index scattered = 128;

/// Line i of a view is line picks[i] of what it shows. No line is picked twice.
class Picks {
 public:
  Picks() = default;
  /// All of so many lines, in order.
  explicit Picks(Index lines) : size_(lines), among_(lines) {}

  /// The lines pick(0), ..., pick(size − 1), out of `among`. They are asked for in that order.
  Picks(Index size, Index among, const Budget& budget, FunctionRef<Index(Index)> pick)
      : lines_(size, budget), size_(size), among_(among) {
    for_each_evicting(
        {0, size},
        [&](Index i) {
          lines_[i] = pick(i);
          rises_ = rises_ && (i == 0 || lines_[i - 1] < lines_[i]);
        },
        lines_);
    if (is_all()) lines_ = {};
  }

  /// Those of `among` lines that pass a test, in order.
  static Picks where(Index among, const Budget& budget, FunctionRef<bool(Index)> passes) {
    Index size = 0, next = 0;
    for (Index line = 0; line < among; ++line) size += passes(line) ? 1 : 0;
    if (size == among) return Picks{among};
    return {size, among, budget, [&](Index) {
              while (!passes(next)) ++next;
              return next++;
            }};
  }

  Index size() const { return size_; }
  Index among() const { return among_; }
  /// Whether the lines keep their order.
  bool rises() const { return rises_; }
  bool is_all() const { return rises_ && size_ == among_; }
  Index operator[](Index i) const { return is_all() ? i : lines_[i]; }
  void evict() const { lines_.evict(); }

  /// The shortest range that holds some of the picks.
  Range span_of(Range some) const {
    if (some.empty()) return {};
    if (rises_) return {(*this)[some.begin], (*this)[some.end - 1] + 1};
    const auto [least, most] =
        std::minmax_element(lines_.data() + some.begin, lines_.data() + some.end);
    return {*least, *most + 1};
  }

  /// Of picks that rise: how many come before a line.
  Index before(Index line) const {
    if (is_all()) return line;
    return std::lower_bound(lines_.data(), lines_.data() + size_, line) - lines_.data();
  }

  /// Of picks that rise: the place of a line among them, if it is picked.
  std::optional<Index> find(Index line) const {
    const Index place = before(line);
    return place < size_ && (*this)[place] == line ? std::optional{place} : std::nullopt;
  }

  /// The lines that `next` picks out of these.
  Picks then(const Picks& next, const Budget& budget) const {
    if (is_all() || next.is_all()) return is_all() ? next : *this;
    Picks both{next.size(), among_, budget, [&](Index i) { return (*this)[next[i]]; }};
    evict();
    next.evict();
    return both;
  }

 private:
  PerLine<Index> lines_;
  Index size_ = 0;
  Index among_ = 0;
  bool rises_ = true;
};

/// The values of some of the picks, from a list that begins at line `first`.
template <Plain T>
PerLine<T> picked(const PerLine<T>& list, const Picks& picks, Range some, const Budget& budget,
                  Index first = 0) {
  PerLine<T> found{some.size(), budget};
  const auto take = [&](Index i) { found[i - some.begin] = list[picks[i] - first]; };
  if (picks.rises()) {
    for_each_evicting(some, take, list, found, picks);
  } else {
    for_each_evicting<scattered>(some, take, list, found, picks);
  }
  return found;
}

/// The part of some picked columns, from a list that has `groups` values side by side for each
/// column and begins at column `first`.
inline PerLine<double> picked_by_group(const PerLine<double>& list, Index groups,
                                       const Picks& picks, Range some, const Budget& budget,
                                       Index first = 0) {
  if (groups == 1) return picked(list, picks, some, budget, first);
  PerLine<double> found{some.size() * groups, budget};
  const auto take = [&](Index j) {
    std::copy_n(&list[(picks[j] - first) * groups], groups, &found[(j - some.begin) * groups]);
  };
  for_each_evicting<scattered>(some, take, list, found, picks);
  return found;
}

}  // namespace dnmf::detail
