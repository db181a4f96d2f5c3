// Matching the rows or columns of two inputs by their labels. Nothing here communicates.
#pragma once

#include <dnmf/io/options.hpp>
#include <dnmf/solve/given.hpp>
#include <dnmf/view/picks.hpp>

#include <charconv>
#include <numeric>
#include <string_view>

namespace dnmf::detail {

/// The rows or the columns of one input.
struct LabelledLines {
  std::string name;  ///< for messages, such as "the model"
  Index size = 0;
  LabelSource labels{};  ///< empty if it has none
};

/// The lines that a matrix and another input share, in the matrix's order.
struct Match {
  Picks mine;            ///< of the matrix; they rise
  Picks theirs;          ///< of the other input, one for each of those
  std::string remark{};  ///< for the user; empty if the two agree
  bool warns = false;    ///< whether the remark tells of something lost or in doubt
};

struct MatchRules {
  Axis axis = Axis::cols;
  /// The other input's lines that are of use, if it is a model: a warning is due when some of them
  /// are absent. Otherwise it is due when the matrix loses lines.
  std::optional<Picks> needed{};
  Index fewest = 1;  ///< shared lines, where some are lost: the rank, for a factor
  Budget budget{};
};

/// Labels are read so many at a time.
inline constexpr Index labels_at_once = 8_KiB;

/// A label without the apostrophe that keeps a spreadsheet from taking it for a formula.
inline std::string_view without_guard(std::string_view label) {
  const std::size_t first = label.find_first_not_of(" \t\r\n", 1);
  const bool guarded = label.starts_with('\'') && first != std::string_view::npos &&
                       label.find_first_of("=+-@", 1) == first;
  return label.substr(guarded ? 1 : 0);
}

/// What labels are compared by. A date is the same with or without its midnight.
inline std::string_view compared_part(std::string_view label) {
  constexpr std::size_t date_letters = 10;
  const bool has_midnight = label.size() == date_letters + 9 && label.ends_with("00:00:00") &&
                            label[4] == '-' &&
                            (label[date_letters] == ' ' || label[date_letters] == 'T');
  return has_midnight ? label.substr(0, date_letters) : without_guard(label);
}

/// Programs write one number as 400 or 400.0, and with 15 digits or 17. This gives those one form.
inline void unify_decimals(std::vector<std::string>& labels) {
  constexpr int digits = std::numeric_limits<double>::digits10;
  for (std::string& label : labels) {
    if (!label.ends_with(".0") &&
        (std::ssize(label) <= digits + 1 || label.find('.') == label.npos))
      continue;
    double value = 0;
    const char* const end = label.data() + label.size();
    if (const auto read = std::from_chars(label.data(), end, value);
        read.ptr != end || read.ec != std::errc{} || std::abs(value) >= 1e15)
      continue;
    std::array<char, 32> form{};
    label.assign(
        form.data(),
        std::to_chars(form.data(), &form.back(), value, std::chars_format::general, digits).ptr);
  }
}

/// Whether test(line, label) holds for every line. It stops at the first that fails.
inline bool all_labels(const LabelledLines& lines,
                       FunctionRef<bool(Index, std::string_view)> test) {
  for (Index line = 0; line < lines.size;) {
    const Range some{line, std::min(line + labels_at_once, lines.size)};
    std::vector<std::string> labels = lines.labels(some);
    unify_decimals(labels);
    if (std::ssize(labels) != some.size()) refuse(lines.name, " lacks some of its labels");
    for (const std::string& label : labels) {
      if (!test(line++, compared_part(label))) return false;
    }
  }
  return true;
}

inline bool have_same_labels(const LabelledLines& one, const LabelledLines& another) {
  std::vector<std::string> theirs;
  return one.size == another.size && all_labels(one, [&](Index line, std::string_view label) {
           if (line % labels_at_once == 0) {
             theirs = another.labels({line, std::min(line + labels_at_once, another.size)});
             unify_decimals(theirs);
           }
           return label == compared_part(theirs.at(line % labels_at_once));
         });
}

/// Whether the labels only count the lines, from `first`, as programs write for want of names.
inline bool labels_count_from(Index first, const LabelledLines& lines) {
  return all_labels(lines, [&](Index line, std::string_view label) {
    return label == std::to_string(first + line);
  });
}

/// A label as 128 bits, and its line. The other input's lines are numbered after the matrix's.
struct LabelKey {
  std::array<std::uint64_t, 2> hash{};
  Index line = 0;

  static LabelKey of(std::string_view label, Index line) {
    std::uint64_t fnv = 0xcbf29ce484222325U;
    for (const unsigned char byte : label) fnv = (fnv ^ byte) * 0x100000001b3U;
    return {{std::hash<std::string_view>{}(label), fnv}, line};
  }
  auto operator<=>(const LabelKey&) const = default;
};

/// Calls visit(keys) for each label of two inputs, with the keys of the lines that bear it, in
/// order. Keys are dealt into small buckets, which are sorted one at a time.
inline void for_each_label(const LabelledLines& mine, const LabelledLines& theirs,
                           const Budget& budget,
                           FunctionRef<void(std::span<const LabelKey>)> visit) {
  const Index count = mine.size + theirs.size;
  const Index buckets = count * size_of<LabelKey> / (budget.list_bytes() / 2) + 1;
  const PerLine<LabelKey> keys{count, budget}, dealt{count, budget};
  std::vector<Index> ends(buckets + 1);
  for (Index line = 0; const LabelledLines* input : {&mine, &theirs}) {
    all_labels(*input, [&](Index, std::string_view label) {
      keys[line] = LabelKey::of(label, line);
      ++ends[keys[line].hash[0] % buckets + 1];
      if (++line % labels_at_once == 0) keys.evict();
      return true;
    });
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for_each_evicting<labels_at_once>(
      {0, count}, [&](Index n) { dealt[ends[keys[n].hash[0] % buckets]++] = keys[n]; }, keys,
      dealt);

  LabelKey* first = dealt.data();
  for (Index bucket = 0; bucket < buckets; ++bucket) {
    LabelKey* const end = dealt.data() + ends[bucket];
    std::sort(first, end);
    while (first != end) {
      LabelKey* const next =
          std::find_if(first, end, [&](const LabelKey& key) { return key.hash != first->hash; });
      visit({std::exchange(first, next), next});
    }
    dealt.evict();
  }
}

inline std::string quoted_label(const LabelledLines& lines, Index line) {
  return text("'", lines.labels({line, line + 1}).at(0).substr(0, 60), "'");
}

/// Pairs the lines that have the same label. Throws if a repeated one leaves the pair in doubt.
inline Match pair_labels(const LabelledLines& mine, const LabelledLines& theirs,
                         const MatchRules& rules) {
  const PerLine<Index> partners{mine.size, rules.budget};  // counted from 1
  Index paired = 0;
  for_each_label(mine, theirs, rules.budget, [&](std::span<const LabelKey> keys) {
    if (keys.front().line >= mine.size || keys.back().line < mine.size) return;
    if (keys.size() == 2) {
      partners[keys[0].line] = keys[1].line - mine.size + 1;
      if (++paired % scattered == 0) partners.evict();
      return;
    }
    const auto is_needed = [&](const LabelKey& key) {
      return key.line >= mine.size && (!rules.needed || rules.needed->find(key.line - mine.size));
    };
    if (std::ranges::none_of(keys, is_needed)) return;
    const bool in_mine = keys[1].line < mine.size;
    const Index first = in_mine ? keys[0].line : keys[1].line - mine.size;
    const Index second = in_mine ? keys[1].line : keys[2].line - mine.size;
    refuse(mine.name, " and ", theirs.name, " can't be matched by name: the label ",
           quoted_label(mine, keys[0].line), " is repeated in ", (in_mine ? mine : theirs).name,
           ", at ", rules.axis == Axis::rows ? "rows " : "columns ", first + 1, " and ", second + 1,
           " (counting from 1). Make the labels unique, or use `match=position`");
  });
  const auto partner = [&](Index line) {
    if (line % 64_KiB == 0) partners.evict();
    return partners[line] - 1;
  };
  const Picks kept =
      Picks::where(mine.size, rules.budget, [&](Index line) { return partner(line) >= 0; });
  return {kept,
          {kept.size(), theirs.size, rules.budget, [&](Index n) { return partner(kept[n]); }}};
}

/// Matches the lines of a matrix with those of a model, a catalogue, a start, a mask or weights:
/// by name if both have labels, and else by position. Throws if they share fewer than a quarter of
/// the shorter list or than `rules.fewest`, or if a label that they share is repeated.
inline Match match_lines(const LabelledLines& mine, const LabelledLines& theirs,
                         const MatchRules& rules) {
  const char* const lines = rules.axis == Axis::rows ? " rows" : " columns";
  Match by_position{Picks{mine.size}, Picks{mine.size}};
  if (!mine.labels || !theirs.labels) {
    if (mine.size == theirs.size) return by_position;
    refuse(theirs.name, " has ", theirs.size, lines, ", but ", mine.name, " has ", mine.size,
           "; only inputs that both have labels are matched by name");
  }
  if (have_same_labels(mine, theirs)) return by_position;

  Match match = pair_labels(mine, theirs, rules);
  const auto counts = [](const LabelledLines& input) {
    return labels_count_from(0, input) || labels_count_from(1, input);
  };
  if (mine.size == theirs.size && !match.mine.is_all() && (counts(mine) || counts(theirs))) {
    by_position.warns = match.mine.size() > 0 && !(counts(mine) && counts(theirs));
    by_position.remark = text("the", lines, " of ", mine.name, " and ", theirs.name,
                              " are matched by position, since the labels of ",
                              (counts(mine) ? mine : theirs).name, " only count them");
    return by_position;
  }

  const Index needed = rules.needed ? rules.needed->size() : theirs.size;
  Index shared = 0;
  for_each_evicting(
      {0, match.theirs.size()},
      [&](Index n) { shared += !rules.needed || rules.needed->find(match.theirs[n]) ? 1 : 0; },
      match.theirs);
  match.warns = shared < (rules.needed ? needed : mine.size);
  if (4 * shared < std::min(mine.size, needed) || (match.warns && shared < rules.fewest)) {
    refuse(mine.name, " and ", theirs.name, " share only ", shared, " of their ", mine.size,
           " and ", needed, lines, " by name, which is too few. Their labels begin with ",
           quoted_label(mine, 0), " and ", quoted_label(theirs, 0),
           ". Check that neither is transposed, or use `match=position` if the order is the same");
  }
  match.remark = text("matched", lines, " by name, and using the ", shared, " that ", mine.name,
                      " (", mine.size, ") and ", theirs.name, " (", needed, ") share");
  return match;
}

/// The labels of picks that rise. Where there are none and lines were left out, the positions
/// that the others had, from 0.
inline LabelSource picked_labels(LabelSource labels, const Picks& picks) {
  if (picks.is_all()) return labels;
  return [labels = std::move(labels), picks](Range wanted) {
    std::vector<std::string> found;
    for (Index n = wanted.begin; n < wanted.end;) {
      const Range some = picks.span_of({n, wanted.end}).overlap({0, picks[n] + labels_at_once});
      std::vector<std::string> read = labels ? labels(some) : std::vector<std::string>{};
      for (; n < wanted.end && picks[n] < some.end; ++n) {
        found.push_back(labels ? std::move(read.at(picks[n] - some.begin))
                               : std::to_string(picks[n]));
      }
    }
    picks.evict();
    return found;
  };
}

/// Some rows of W (for Axis::rows) or columns of H, in any order. The factor is read once, now.
inline GivenFactor picked_factor(const GivenFactor& factor, Axis axis, const Picks& picks,
                                 const Budget& budget) {
  if (picks.is_all()) return factor;
  const Index k = factor.shape().along(other(axis));
  const PerLine<double> tall{picks.among() * k, budget};
  for_each_piece({0, picks.among()}, budget.piece_bytes() / (8 * k) + 1, [&](Range lines) {
    const Block block = Block::oriented(axis, lines, {0, k});
    factor.read(block, packed_view(&tall[lines.begin * k], block.shape(), axis));
    tall.evict();
  });
  const auto read = [tall, picks, axis, k](Block block, DenseView<double> to) {
    const DenseView<double> lines = axis == Axis::rows ? to : to.transposed();
    for_each_evicting<scattered>(
        {0, lines.rows},
        [&](Index i) {
          const double* const line = &tall[picks[block.along(axis).begin + i] * k];
          for (Index j = 0; j < lines.cols; ++j)
            lines(i, j) = line[block.along(other(axis)).begin + j];
        },
        tall, picks);
  };
  return {Block::oriented(axis, {0, picks.size()}, {0, k}).shape(), read};
}

}  // namespace dnmf::detail
