// The records of a delimited table, their cells, and the numbers in those.
#pragma once

#include <dnmf/io/text/lines.hpp>

#include <array>
#include <limits>

namespace dnmf::detail {

/// Where the quote that opens at `open` closes; a doubled quote stands for itself.
inline std::size_t closing_quote(std::string_view record, std::size_t open) {
  std::size_t close = record.find('"', open + 1);
  while (close != std::string_view::npos && record.substr(close).starts_with("\"\"")) {
    close = record.find('"', close + 2);
  }
  return close;
}

/// The first line end that is not within quotes. A quote opens only after one of `delimiters`.
inline std::size_t record_end(std::string_view held, char newline, std::string_view delimiters) {
  std::size_t end = held.find(newline);
  if (held.starts_with("# ")) return end;
  for (std::size_t at = 0; (at = held.substr(0, end).find('"', at)) != std::string_view::npos;
       ++at) {
    std::size_t before = at;
    const auto is_delimiter = [&] {
      return delimiters.find(held[before - 1]) != std::string::npos;
    };
    while (before > 0 && !is_delimiter() && held[before - 1] == ' ') --before;
    if (before > 0 && !is_delimiter()) continue;
    at = closing_quote(held, at);
    if (at == std::string_view::npos) return at;
    if (at > end) end = held.find(newline, at);
  }
  return end;
}

/// A cell without its padding and its quotes.
struct Cell {
  std::string_view content;
  bool quoted = false;

  std::string label() const {
    std::string plain;
    for (std::size_t at = 0; at < content.size(); at += quoted && content[at] == '"' ? 2 : 1) {
      plain += content[at];
    }
    return plain;
  }
};

/// Walks along a record. A delimiter of ' ' stands for any run of blanks.
class CellReader {
 public:
  CellReader(std::string_view record, char delimiter)
      : rest_(delimiter == ' ' ? trimmed(record) : record), delimiter_(delimiter) {
    if (rest_.ends_with('\r')) rest_.remove_suffix(1);
  }

  bool done() const { return done_; }

  Cell next() {
    const std::size_t open = rest_.find_first_not_of(' ');
    const bool opens = open != std::string_view::npos && rest_[open] == '"';
    const std::size_t close = opens ? closing_quote(rest_, open) : std::string_view::npos;
    std::size_t end = close == std::string_view::npos ? 0 : close;
    while (end < rest_.size() && !is_delimiter(rest_[end])) ++end;
    const std::string_view cell = trimmed(rest_.substr(0, end));
    pass(end);
    if (close == std::string_view::npos || cell.size() != close - open + 1) return {cell};
    return {cell.substr(1, cell.size() - 2), true};
  }

  /// Takes the next cell if it is a bare number in C's spelling, as nearly all are.
  bool next_number(double& value) {
    const std::size_t end =
        scan_number(rest_.data(), rest_.data() + rest_.size(), value) - rest_.data();
    if (end == 0 || (end < rest_.size() && !is_delimiter(rest_[end]))) return false;
    pass(end);
    return true;
  }

 private:
  bool is_delimiter(char letter) const {
    return letter == delimiter_ || (delimiter_ == ' ' && letter == '\t');
  }
  void pass(std::size_t end) {
    done_ = end == rest_.size();
    rest_.remove_prefix(done_ ? end : end + 1);
    while (delimiter_ == ' ' && !rest_.empty() && is_delimiter(rest_[0])) rest_.remove_prefix(1);
  }

  std::string_view rest_;
  char delimiter_;
  bool done_ = false;
};

inline Index count_cells(std::string_view record, char delimiter) {
  Index count = 0;
  for (CellReader cells{record, delimiter}; !cells.done(); cells.next()) ++count;
  return count;
}

/// The ways in which R, pandas, spreadsheets and databases say that a value is unknown.
inline bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 7> words{"na",  "n/a",  "#n/a", "<na>",
                                                  "nan", "null", "none"};
  cell = trimmed(cell);
  return cell.empty() || (cell.size() <= 4 && std::ranges::count(words, lower_case(cell)) > 0);
}

/// Whether a cell is what a spreadsheet writes where a formula has failed, such as #DIV/0!.
inline bool is_spreadsheet_error(std::string_view cell) {
  return cell == "#NAME?" || (cell.size() > 4 && cell.starts_with('#') && cell.ends_with('!'));
}

/// How a table spells numbers.
struct Spelling {
  char decimal = '.';
  bool grouped = false;  ///< whether the other mark may set off thousands, as in 1,234.5

  std::optional<double> parse(std::string_view cell) const {
    cell = trimmed(cell);
    // Spreadsheets in many languages set off thousands with a no-break space, narrow or not.
    for (const std::string_view space : {"\u00a0", "\u202f"}) {
      if (cell.find(space) == std::string_view::npos) continue;
      std::string marked{cell};
      for (std::size_t at = 0; (at = marked.find(space, at)) != std::string::npos;) {
        marked.replace(at, space.size(), 1, decimal == '.' ? ',' : '.');
      }
      return Spelling{decimal, true}.parse(marked);
    }
    const char group = decimal == '.' ? ',' : '.';
    if (decimal == '.' && cell.find(group) == std::string_view::npos) return parse_number(cell);
    std::string plain{cell};
    if (plain.find(group) != std::string::npos) {
      if (!grouped || !is_grouped(cell.substr(0, cell.find(decimal)), group)) return {};
      if (plain.find(group, plain.find(decimal)) != std::string::npos) return {};
      std::erase(plain, group);
    }
    std::ranges::replace(plain, decimal, '.');
    return parse_number(plain);
  }

 private:
  static bool is_grouped(std::string_view whole, char group) {
    if (whole.find_first_of("+-") == 0) whole.remove_prefix(1);
    if (whole.size() % 4 == 0 || whole[0] == '0') return false;
    for (std::size_t at = 0; at < whole.size(); ++at) {
      if ((whole.size() - at) % 4 == 0 ? whole[at] != group : !is_digit(whole[at])) return false;
    }
    return true;
  }
};

/// The number in a cell, with whichever decimal mark makes one of it.
inline std::optional<double> parse_either_way(std::string_view cell) {
  const auto value = Spelling{'.', true}.parse(cell);
  return value ? value : Spelling{',', true}.parse(cell);
}

enum class CellKind : char { empty, missing, number, word };

inline CellKind kind_of_cell(std::string_view cell) {
  if (trimmed(cell).empty()) return CellKind::empty;
  if (is_missing(cell)) return CellKind::missing;
  return parse_either_way(cell) ? CellKind::number : CellKind::word;
}

}  // namespace dnmf::detail
