// The first lines of a table, and what they show: its delimiter, its width and its decimal mark.
#pragma once

#include <dnmf/io/options.hpp>
#include <dnmf/io/text/table_layout.hpp>

#include <cmath>
#include <map>
#include <span>

namespace dnmf::detail {

/// A record, and the kind of each of its cells.
struct SampleRow {
  SampleRow(Index at, std::string_view line, char between)
      : offset(at), record(line), delimiter(between) {
    for (CellReader reader = cells(); !reader.done();) {
      const Cell cell = reader.next();
      kinds.push_back(kind_of_cell(cell.content));
      if (kinds.back() != CellKind::number) continue;
      digits += std::ranges::count_if(cell.content, is_digit);
      bare_numbers += is_needlessly_quoted(cell) ? 0 : 1;
    }
  }

  static bool is_needlessly_quoted(Cell cell) {
    return cell.quoted && cell.content.find(',') == std::string_view::npos;
  }

  Index size() const { return std::ssize(kinds); }
  Index end() const { return offset + std::ssize(record) + 1; }
  CellKind at(Index cell) const { return cell < size() ? kinds[cell] : CellKind::empty; }
  Index count(CellKind kind, Index from = 0) const {
    return std::count(kinds.begin() + std::min(from, size()), kinds.end(), kind);
  }
  Index filled() const { return size() - count(CellKind::empty); }

  CellReader cells(Index from = 0) const {
    CellReader reader{record, delimiter};
    for (Index passed = 0; passed < from; ++passed) reader.next();
    return reader;
  }
  Cell cell(Index at) const { return cells(at).next(); }
  /// The cells from one on as numbers, with NaN for any other.
  std::vector<double> numbers(Index from, Index most = std::numeric_limits<Index>::max()) const {
    std::vector<double> values;
    for (CellReader reader = cells(from); !reader.done() && std::ssize(values) < most;) {
      values.push_back(parse_either_way(reader.next().content).value_or(std::nan("")));
    }
    return values;
  }

  Index offset;
  std::string_view record;
  char delimiter;
  std::vector<CellKind> kinds;
  Index digits = 0;        ///< in its numbers
  Index bare_numbers = 0;  ///< those that have no quotes, or need them for a comma
};

using SampleRows = std::span<const SampleRow>;

/// One cell of each row as a number, or NaN.
inline std::vector<double> numbers_down(SampleRows rows, Index cell) {
  std::vector<double> values;
  for (const SampleRow& row : rows) {
    values.push_back(parse_either_way(row.cell(cell).content).value_or(std::nan("")));
  }
  return values;
}

/// How many different things the rows hold in one cell.
inline Index count_distinct(SampleRows rows, Index cell) {
  std::set<std::string_view> seen;
  for (const SampleRow& row : rows) seen.insert(row.cell(cell).content);
  return std::ssize(seen);
}

/// Owns the text that its rows view. Comments, blank lines and dropped rows are not among them.
class TableSample {
 public:
  TableSample(const Text& source, const ReadOptions& options) : text_(source), options_(options) {
    read_start();
    layout.delimiter = options.delimiter != 0 ? options.delimiter : find_delimiter();
    rows = split(layout.delimiter);
    find_width();
    if (layout.width == 0) find_pairs_of_words();
    rows = split(layout.delimiter, layout.width);
    // A delimiter at the end of every line makes no column.
    for (; layout.width > 1 && is_empty_column(layout.width - 1); --layout.width) {
      ++layout.empty_ends;
    }
  }
  TableSample(const TableSample&) = delete;
  TableSample& operator=(const TableSample&) = delete;

  bool is_empty_column(Index cell) const {
    return std::ranges::all_of(rows, [&](const SampleRow& row) { return row.at(cell) == empty; });
  }

  TableLayout layout;  ///< with its delimiter and its width
  std::vector<SampleRow> rows;

 private:
  using enum CellKind;

  /// Whole lines, after the comments at the top: 64 KiB of them, and at least 16.
  void read_start() {
    TextWindow window{text_, offset_};
    Index quotes = 0;
    for (Index lines = 0; lines < 16 || std::ssize(start_) < 64_KiB || quotes % 2 != 0;) {
      const auto line = window.take_line();
      if (!line) break;
      if (line->find('\0') != std::string_view::npos) {
        refuse(text_.bytes->name(), " has zero bytes, and is in no known format: give ",
               option("encoding", "UTF-16"), " for text in that; unpack any compression but gzip;",
               " give raw binary ", option("raw_shape"));
      }
      const bool counts =
          !layout.is_empty(*line) && (!is_marked(*line) || starts_as_hash_label(*line));
      if (!counts && start_.empty()) {
        offset_ = window.offset();
        continue;
      }
      (start_ += *line) += text_.newline;
      lines += counts ? 1 : 0;
      quotes += std::ranges::count(*line, '"');
      if (std::ssize(start_) > (lines < 3 ? longest_line : 1_MiB)) break;
    }
  }

  /// Lines such as "#OTU,a,b" are taken if they have `width` cells, and any that start as comments
  /// are taken if no other line has a number.
  std::vector<SampleRow> split(char delimiter, Index width = 0) const {
    const TableLayout trial{.delimiter = delimiter};
    const std::string_view start = start_;
    std::vector<SampleRow> found;
    for (std::size_t at = 0; at < start.size();) {
      const auto record = start.substr(at, trial.record_end(start.substr(at), text_.newline));
      if (!trial.is_empty(record)) found.emplace_back(offset_ + at, record, delimiter);
      at += record.size() + 1;
    }
    const bool has_plain_rows = std::ranges::any_of(
        found, [](const SampleRow& row) { return !is_marked(row.record) && row.digits > 0; });
    std::erase_if(found, [&](const SampleRow& row) {
      if (row.at(0) == word && std::ranges::count(options_.drop_rows, row.cell(0).label()) > 0 &&
          !options_.triplets) {
        return true;
      }
      if (!is_marked(row.record)) return false;
      if (!has_plain_rows && row.digits > 0 && row.size() > 1) return false;
      return !starts_as_hash_label(row.record) || delimiter == ' ' || width < 2 ||
             row.size() != width;
    });
    return found;
  }

  /// How well a delimiter suits: the digits that it puts in numbers, and how many those are. It
  /// scores nothing unless it finds numbers in a third of the rows that have digits.
  static std::pair<Index, Index> score_of(SampleRows found) {
    std::pair<Index, Index> score;
    Index balance = 0;
    for (const SampleRow& row : found) {
      balance -= std::ranges::any_of(row.record, is_digit) ? 1 : 0;
      if (row.size() < 2 || row.digits == 0) continue;
      score = {score.first + row.digits, score.second + row.count(number)};
      balance += 3;
    }
    return balance >= 0 ? score : std::pair<Index, Index>{};
  }

  bool parts_into_pairs(char delimiter) const {
    return std::ranges::all_of(split(delimiter),
                               [](const SampleRow& row) { return row.size() == 2; });
  }

  /// Blanks find numbers within the names of edges such as "user 1,item 2". Another delimiter wins
  /// if it makes pairs of all lines, and is a tab or the only one to make rows of one length.
  char delimiter_within_names() const {
    const auto blanks = split(' ');
    const bool is_ragged = std::ranges::any_of(
        blanks, [&](const SampleRow& row) { return row.size() != blanks[0].size(); });
    for (const char delimiter : {'\t', ';', ',', '|'}) {
      if ((delimiter == '\t' || is_ragged) && parts_into_pairs(delimiter)) return delimiter;
    }
    return ' ';
  }

  char find_delimiter() const {
    char best = ' ';
    std::pair<Index, Index> best_score;
    for (const char delimiter : {'\t', ';', ',', '|'}) {
      if (start_.find(delimiter) == std::string::npos) continue;
      const auto score = score_of(split(delimiter));
      if (score > best_score) std::tie(best, best_score) = std::pair{delimiter, score};
    }
    if (best == ' ' && options_.triplets) return delimiter_within_names();
    if (best != ',' && best != '\t') return best;
    // Blanks win where they make numbers of everything: "1,5 2,5", or tabs mixed with spaces.
    const auto blanks = split(' ');
    const bool all_numbers = std::ranges::all_of(blanks, [&](const SampleRow& row) {
      return row.count(word) == 0 && row.size() == blanks[0].size();
    });
    return all_numbers && score_of(blanks).first > best_score.first ? ' ' : best;
  }

  /// The commonest length of the rows that hold numbers; of two, the longer.
  void find_width() {
    std::map<Index, Index> lengths;
    for (const SampleRow& row : rows) lengths[row.size()] += row.count(number) > 0 ? 1 : 0;
    Index most = 1;
    for (const auto& [length, count] : lengths) {
      if (count >= most) std::tie(layout.width, most) = std::pair{length, count};
    }
  }

  /// A text with no numbers can only be a list of edges between named nodes.
  void find_pairs_of_words() {
    const std::string& name = text_.bytes->name();
    if (rows.empty()) refuse(name, " is empty");
    for (const char delimiter : {'\t', ';', ',', '|', ' '}) {
      if (options_.delimiter != 0 && delimiter != options_.delimiter) continue;
      if (!parts_into_pairs(delimiter)) continue;
      layout.delimiter = delimiter;
      layout.width = 2;
      if (options_.triplets) return;
    }
    refuse(name, " holds no table of numbers",
           layout.width == 2 ? ": if it is a list of edges, give " + option("triplets") : "");
  }

  const Text& text_;
  const ReadOptions& options_;
  Index offset_ = text_.start;  ///< of `start_`
  std::string start_;
};

/// One value that makes sense with just one of the two marks settles which is the decimal. With
/// none, it throws for 1,234 and for a column that has both 15 and 2.000.
inline Spelling find_spelling(SampleRows rows, const TableLayout& layout) {
  Spelling spelling;
  std::optional<TextFault> doubt;
  std::map<Index, TextFault> with_points;
  std::set<Index> with_bare_numbers;
  bool may_be_grouped = true;
  for (const SampleRow& row : rows) {
    CellReader cells = row.cells();
    for (Index at = 0; !cells.done(); ++at) {
      const std::string_view cell = cells.next().content;
      if (!layout.is_value(at)) continue;
      const auto point = Spelling{'.', true}.parse(cell);
      const auto comma = Spelling{',', true}.parse(cell);
      if (point.has_value() != comma.has_value()) return {point ? '.' : ',', true};
      if (!point) continue;
      const auto either_way = [&] {
        return TextFault{
            row.offset,
            text(", column ", at + 1, ": ", excerpt(cell), " may be ", *point, " or ", *comma,
                 ": give ", option("decimal", "point"), " or ", option("decimal", "comma"))};
      };
      // Between commas, 2.125 is a fraction unless a zero that no fraction needs ends it.
      const bool may_be_thousands = layout.delimiter != ',' || cell.ends_with('0');
      if (point < comma && may_be_thousands && !with_points.contains(at)) {
        with_points.emplace(at, either_way());
      }
      if (point == comma && point > 0) with_bare_numbers.insert(at);
      if (point == comma && point >= 1000) may_be_grouped = false;
      if (cell.find(',') != std::string::npos) spelling.decimal = ',';
      const char doubtful = layout.delimiter == ';' ? '.' : ',';
      if (!doubt && cell.find(doubtful) != std::string::npos) doubt = either_way();
    }
  }
  if (doubt) throw TextFault(*doubt);
  for (const auto& [at, fault] : with_points) {
    if (spelling.decimal == '.' && may_be_grouped && with_bare_numbers.contains(at)) {
      throw TextFault(fault);
    }
  }
  return spelling;
}

}  // namespace dnmf::detail
