// Finds, in the first lines of a table, its header, its leading labels and its first row.
#pragma once

#include <dnmf/io/names.hpp>
#include <dnmf/io/text/patterns.hpp>
#include <dnmf/io/text/table_sample.hpp>

namespace dnmf::detail {

/// Whether a column's name is one that the ends of edges have, such as "source" or "node2".
inline bool names_ids(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_last_not_of("12") + 1);
  const std::string words = words_of(stem);
  const Meaning::Role role = meaning_of(stem).role;
  return role == Meaning::Role::id || words == "target" || words.starts_with("node");
}

/// What lies above and to the left of a table's values.
struct Margins {
  const SampleRow* header = nullptr;
  SampleRows rows;                 ///< the sample's rows of data
  Index label_columns = 0;         ///< the leading ones
  std::vector<bool> is_text;       ///< for each cell, whether words outnumber numbers there
  std::vector<std::string> notes;  ///< what was left out
};

/// Guesses what the options leave open, and throws where a wrong guess would go unnoticed. It adds
/// the places of the header and of the data to the sample's layout.
class HeaderFinder {
 public:
  HeaderFinder(const Text& source, const ReadOptions& options, TableSample& sample)
      : text_(source), options_(options), sample_(sample) {
    take_quoted_numbers_as_names();
    find_text_columns();
    labels_ = options.triplets ? 2 : options.label_columns.value_or(find_label_columns());
    if (options.triplets && width_ < 2) {
      refuse(name(), " has one column, and ", option("triplets"),
             " needs three: a row ID, a column ID and a value; or two, for a list of edges");
    }
    if (options.triplets && width_ == 2) {
      find_header_of_edges();
      return;
    }
    if (labels_ < 0 || labels_ >= width_) {
      refuse(name(), " has ", width_, " columns, so ", labels_, " of them can't be labels: check ",
             option("label_columns"));
    }
    find_header();
  }

  const Margins& margins() const { return found_; }

 private:
  using Row = SampleRow;
  using enum CellKind;

  const std::string& name() const { return text_.bytes->name(); }
  bool guesses_labels() const { return !options_.label_columns && !options_.triplets; }
  SampleRows rows_from(std::size_t first) const { return SampleRows{rows_}.subspan(first); }
  bool touches_next(std::size_t at) const { return rows_[at].end() == rows_[at + 1].offset; }

  /// R and Python's csv module quote names and not values, so "400" among bare numbers is a name.
  void take_quoted_numbers_as_names() {
    const auto has_bare = [](const Row& row) { return row.bare_numbers > 0; };
    const auto first_bare = std::ranges::find_if(rows_, has_bare);
    if (first_bare == rows_.end()) return;
    if (first_bare != rows_.begin() && options_.header.value_or(true)) {
      std::ranges::replace(std::prev(first_bare)->kinds, number, word);
    }
    const bool has_quoted_index = std::ranges::all_of(rows_, [&](const Row& row) {
      return !has_bare(row) || Row::is_needlessly_quoted(row.cell(0));
    });
    if (!has_quoted_index || !guesses_labels()) return;
    for (Row& row : rows_) row.kinds[0] = row.at(0) == number ? word : row.at(0);
  }

  void find_text_columns() {
    std::vector<int> balance(width_);
    for (const Row& row : rows_) {
      if (row.size() < width_ || row.count(number) == 0) continue;
      for (Index at = 0; at < width_; ++at) {
        balance[at] += row.at(at) == word ? 1 : row.at(at) == number ? -1 : 0;
      }
    }
    for (const int words : balance) found_.is_text.push_back(words > 0);
  }

  /// The leading columns of words, with any empty ones and one of whole numbers before them.
  Index find_label_columns() const {
    Index count = 0;
    while (count + 1 < width_ && sample_.is_empty_column(count)) ++count;
    if (count + 2 < width_ && found_.is_text[count + 1]) {
      const auto is_fraction = [](double value) { return value > std::floor(value); };
      const bool is_measured = std::ranges::any_of(numbers_down(rows_, count), is_fraction);
      if (!is_measured) ++count;
    }
    while (count + 1 < width_ && found_.is_text[count]) ++count;
    return count;
  }

  /// How many cells of a kind a row has where values are expected.
  Index among_values(const Row& row, CellKind kind) const {
    Index count = 0;
    for (Index at = labels_; at < row.size(); ++at) {
      count += row.at(at) == kind && (at >= width_ || !found_.is_text[at]) ? 1 : 0;
    }
    return count;
  }

  /// Whether a row is meant as data, even if it has a word in it or is ragged.
  bool is_data(const Row& row) const {
    const Index numbers = among_values(row, number);
    const Index values = numbers + among_values(row, missing);
    const Index words = row.size() < width_ ? row.count(word) : among_values(row, word);
    if (values == 0) return row.at(0) == number && row.count(word) == 0;
    return numbers > 0 ? values >= words : words == 0;
  }

  /// Whether a row has all its cells, and nothing where values are expected.
  bool is_row_of_unknowns(const Row& row) const {
    return row.size() >= width_ && among_values(row, word) + among_values(row, number) == 0;
  }

  /// Whether a row has a name for each column of values, with or without names over the labels.
  bool is_header_sized(const Row& row) const {
    const Index values = width_ - labels_;
    const bool is_title = row.filled() == 1 && values > 1 && row.at(width_ - 1) == empty;
    if (is_title || is_row_of_unknowns(row)) return false;
    if (row.size() > row.count(empty, width_) + width_) return false;
    return row.size() >= width_ - 1 || row.size() == values;
  }

  /// The first row with values. A title may hold numbers too, if a header of words follows it.
  std::size_t first_with_values() const {
    std::size_t first =
        std::ranges::find_if(rows_, [&](const Row& row) { return is_data(row); }) - rows_.begin();
    for (std::size_t at = first + 1; at + 1 < std::min<std::size_t>(rows_.size(), 16); ++at) {
      const Row& above = rows_[at - 1];
      if (above.size() >= width_ && above.filled() >= width_ - 1) break;
      if (rows_[at].count(word) >= std::max<Index>(width_ - 1, 2) && !is_data(rows_[at])) {
        first = at + 1;
      }
    }
    if (first == rows_.size()) {
      refuse(name(), options_.triplets ? " has no numbers in its third column"
                                       : " holds no table of numbers");
    }
    while (first > 0 && is_spoilt_row(first - 1)) --first;
    return first;
  }

  /// Whether a line with words for values, just above a row, is itself a row and not names or
  /// units. It is then refused as any later one would be.
  bool is_spoilt_row(std::size_t at) const {
    const Row& row = rows_[at];
    if (row.size() < width_ || among_values(row, word) == 0) return false;
    const bool follows_names = at > 0 && is_header_sized(rows_[at - 1]);
    if (!follows_names && options_.header.value_or(false)) return false;
    CellReader cells = row.cells(labels_);
    while (!cells.done()) {
      if (is_spreadsheet_error(cells.next().content)) return true;
    }
    if (labels_ == 0 || row.at(0) == empty) return false;
    const std::string_view label = row.cell(0).content;
    if (!options_.triplets) {
      return follows_names && are_numbered_alike(label, rows_[at + 1].cell(0).content);
    }
    const auto has_same_id = [&](const Row& below) { return below.cell(0).content == label; };
    return follows_names || row.at(0) == number || row.at(1) == number ||
           (meaning_of(label).role == Meaning::Role::none &&
            std::ranges::any_of(rows_from(at + 1), has_same_id));
  }

  /// Whether a row reads 0, 1, 2, ... from one cell to its end, as pandas names columns.
  bool counts_columns(const Row& row, Index from) const {
    CellReader cells = row.cells(from);
    for (Index col = 0; !cells.done(); ++col) {
      if (cells.next().content != std::to_string(col)) return false;
    }
    return row.size() == width_ && row.size() - from >= 2;
  }

  /// Whether each value of a row has a decimal mark or an exponent, as pandas writes reals.
  bool has_only_reals(const Row& row) const {
    CellReader cells = row.cells(labels_);
    for (Index at = labels_; !cells.done(); ++at) {
      const bool is_bare = cells.next().content.find_first_of(".,eE") == std::string_view::npos;
      if (is_bare && row.at(at) == number) return false;
    }
    return row.count(number, labels_) > 0;
  }

  /// Whether an empty first cell is the corner between numeric names, as pandas writes it, and not
  /// an unknown value. The names of the rows, or those of the columns, must look the part.
  bool is_corner(std::size_t at) const {
    const auto names = rows_[at].numbers(1);
    const auto index = numbers_down(rows_from(at + 1), 0);
    const auto values = numbers_down(rows_from(at + 1), 1);
    if (!are_distinct(names)) return false;
    if (looks_like_axis(names) && !looks_like_axis(rows_[at + 1].numbers(1))) return true;
    if (!are_distinct(index)) return false;
    if (looks_like_axis(index) || are_evenly_spaced(index)) return true;
    if (!are_whole(index)) return false;
    return (are_ordered(index) && are_ordered(names)) ||
           (index.size() >= 4 && are_whole(names) && !(are_whole(values) && are_distinct(values)));
  }

  static bool has_named_corner(const Row& row) {
    const Meaning corner = meaning_of(row.cell(0).content);
    return row.at(0) == word && corner.is_id_or_axis() && corner.use != Meaning::Use::quantity;
  }

  /// Numbers are names where their line has nothing over the labels, as in ",2019,2020", where they
  /// are "0,1,2" above nothing but reals, and where they are in order after a column's name, or
  /// after a name such as "wavelength" or "sample".
  bool is_header_of_numbers(std::size_t at) const {
    const Row& row = rows_[at];
    if (at + 1 == rows_.size()) return false;
    if (!options_.label_columns && row.at(0) == empty && counts_columns(row, 1)) return true;
    if (options_.triplets) return false;
    if (counts_columns(row, labels_) &&
        std::ranges::all_of(rows_from(at + 1),
                            [&](const Row& below) { return has_only_reals(below); })) {
      return true;
    }
    if (has_named_corner(row)) {
      const auto names = row.numbers(std::max<Index>(labels_, 1));
      const bool is_sure = meaning_of(row.cell(0).content).use == Meaning::Use::only;
      if (names.size() >= 2 && (is_sure ? are_distinct(names) : are_ordered(names))) return true;
    }
    if (labels_ > 0 && rows_[at + 1].at(labels_ - 1) != empty) {
      const bool is_short = row.size() == width_ - labels_ && row.at(0) == number;
      return is_short || row.at(labels_ - 1) == empty;
    }
    if (labels_ > 0 || row.size() < 2) return false;
    if (row.at(0) == word) return looks_like_axis(row.numbers(1));
    return guesses_labels() && row.at(0) == empty && is_corner(at);
  }

  /// Of the lines of names that end with `last`, such as groups, names and units, the one that
  /// tells the most columns apart. Of two it is the upper, since the other can be reached by
  /// skipping lines.
  std::size_t best_header(std::size_t last) const {
    const auto distinct = [&](const Row& row) {
      std::set<std::string_view> names{""};
      for (CellReader cells = row.cells(labels_); !cells.done();)
        names.insert(cells.next().content);
      return names.size();
    };
    std::size_t best = last;
    for (std::size_t at = last; at-- > 0;) {
      const Row& row = rows_[at];
      if (!touches_next(at) || !is_header_sized(row) || row.size() != rows_[last].size()) break;
      if (distinct(row) >= distinct(rows_[best])) best = at;
    }
    return best;
  }

  void find_header() {
    std::size_t first = first_with_values();
    std::optional<std::size_t> header;
    for (std::size_t at = 0; at < first; ++at) {
      if (is_header_sized(rows_[at])) header = at;
    }
    if (!options_.header.value_or(true)) {
      if (header && rows_[*header].size() >= width_) first = *header;
      header.reset();
    } else if (header) {
      header = best_header(*header);
    } else if (options_.header || is_header_of_numbers(first)) {
      header = first++;
    }
    if (first == rows_.size()) refuse(name(), " has a header and no rows");

    first = with_rows_of_unknowns(first, header);
    layout_.data_offset = header      ? rows_[first - 1].end()
                          : first > 0 ? rows_[first].offset
                                      : text_.start;
    layout_.titles = header.value_or(first);
    found_.rows = rows_from(first);
    if (header) {
      take_header(*header, first);
    } else if (!options_.header && !options_.triplets && may_be_header(first)) {
      throw TextFault(rows_[first].offset,
                      text(": its numbers may be data, or the names of the columns: give ",
                           option("header", "no"), " if they are data, or ",
                           option("header", "yes"), " if not"));
    }
  }

  /// Whether the first of some pairs of IDs names the columns. Throws if nothing tells.
  bool edges_have_header() const {
    const Row& first = rows_[0];
    const SampleRows below = rows_from(1);
    if (first.count(number) > 0 || below.empty()) return false;
    const auto is_an_id = [&](Index cell) {
      const std::string_view word = first.cell(cell).content;
      return std::ranges::any_of(below, [&](const Row& row) {
        return row.cell(0).content == word || row.cell(1).content == word;
      });
    };
    if (is_an_id(0) || is_an_id(1)) return false;
    if (below[0].count(number) > 0 ||
        (names_ids(first.cell(0).content) && names_ids(first.cell(1).content)))
      return true;
    const auto is_like_next = [&](Index cell) {
      return are_numbered_alike(first.cell(cell).content, below[0].cell(cell).content);
    };
    if (is_like_next(0) && is_like_next(1)) return false;
    throw TextFault(first.offset, text(": it may be an edge, or the names of the columns: give ",
                                       option("header", "no"), " if it is an edge, or ",
                                       option("header", "yes"), " if not"));
  }

  void find_header_of_edges() {
    const bool has_header = options_.header ? *options_.header : edges_have_header();
    if (has_header && rows_.size() == 1) refuse(name(), " has a header and no rows");
    found_.rows = rows_from(has_header ? 1 : 0);
    layout_.data_offset = has_header ? rows_[0].end() : text_.start;
    if (has_header) take_header(0, 1);
  }

  /// Whether a first row of numbers is so unlike the others that it can't be taken for data.
  bool may_be_header(std::size_t at) const {
    const Row& row = rows_[at];
    const SampleRows below = rows_from(at + 1);
    if (below.empty()) return false;
    if (labels_ > 0 && row.at(0) == word &&
        are_numbered_alike(row.cell(0).content, below[0].cell(0).content)) {
      return false;
    }
    const auto from_cell = [&](Index cell) {
      constexpr Index most_cells = 256;
      FirstLine line{row.numbers(cell, most_cells), {}};
      for (const Row& each : below.first(std::min<std::size_t>(below.size(), 64))) {
        line.others.push_back(each.numbers(cell, most_cells));
      }
      return line;
    };
    const auto is_axis = [](const FirstLine& line) {
      return line.is_spaced_as_axis() || (line.values.size() >= 8 && line.is_alone_in(are_ordered));
    };
    const FirstLine line = from_cell(labels_);
    // Where the rows are named by numbers too, the corner holds any number or none.
    if (is_axis(line) || (labels_ == 0 && width_ > 6 && is_axis(from_cell(1)))) return true;
    if (labels_ == 0 && row.at(0) == empty && width_ > 2 && below.size() >= 3) {
      const auto are_ids = [](Series some) { return are_whole(some) && are_distinct(some); };
      return are_ids(row.numbers(1)) && are_ids(numbers_down(below, 0));
    }
    if (!are_whole(line.values) || !are_distinct(line.values)) return false;
    if (has_named_corner(row)) return true;
    if (below.size() < 3 || line.values.size() < 3) return false;
    if (line.values.size() >= 4 && counts_columns(row, labels_)) {
      return line.is_alone_in(are_evenly_spaced);
    }
    return (line.values.size() >= 5 || are_ordered(line.values)) &&
           std::ranges::none_of(line.others, [](Series some) {
             return std::ranges::all_of(some,
                                        [](double value) { return !(value > std::floor(value)); });
           });
  }

  /// Moves the first row up over those that have a label and no values. Two kinds of line only look
  /// so: a title that stands apart, and the name of pandas' index under several lines of names.
  std::size_t with_rows_of_unknowns(std::size_t first, std::optional<std::size_t> header) const {
    const std::size_t top = header ? *header + 1 : 0;
    const std::size_t with_values = first;
    while (first > top && is_row_of_unknowns(rows_[first - 1]) &&
           (header || touches_next(first - 1))) {
      --first;
    }
    const bool follows_names = first >= 2 && is_header_sized(rows_[first - 2]) &&
                               touches_next(first - 2) && first + 1 == with_values;
    return header && follows_names && !options_.missing ? with_values : first;
  }

  void take_header(std::size_t at, std::size_t first) {
    const Row& header = rows_[at];
    const bool is_short = header.size() < width_;
    if (labels_ == 0 && guesses_labels() && width_ > 1) {
      const auto index = numbers_down(found_.rows, 0);
      const bool is_index = rows_[first].cell(0).quoted || (are_whole(index) && are_ordered(index));
      if (is_short && !is_index) refuse_short_header(header);
      // A name among numbers, as in "time/wavelength,400,410", is a corner too.
      const bool has_corner = header.at(0) == word && header.count(number, 1) == width_ - 1 &&
                              width_ > 2 && are_ordered(index);
      if (is_short || has_corner || header.at(0) == empty) labels_ = 1;
    }
    // Under several empty cells, as in ",,a,b", pandas puts the levels of an index.
    while (guesses_labels() && !is_short && header.at(0) == empty && labels_ + 1 < width_ &&
           header.at(labels_) == empty) {
      ++labels_;
    }
    found_.header = &header;
    layout_.header_offset = header.offset;
    layout_.header_shift = std::max<Index>(width_ - header.size(), 0);
    if (layout_.header_shift > labels_) refuse_short_header(header);
    if (first > at + 1) describe_lines_below_header(at, first);
  }

  /// Words there are units, groups or more names.
  void describe_lines_below_header(std::size_t header, std::size_t first) {
    const Row& next = rows_[header + 1];
    const Index line = text_.line_at(next.offset);
    std::string said = text("left out, for holding no values: line ", line,
                            first > header + 2 ? text(" and ", first - header - 2, " more") : "",
                            ", under the header");
    if (!is_row_of_unknowns(next)) {
      said += text("; if line ", line, " names the columns, give ", option("skip_lines", line - 1));
    }
    found_.notes.push_back(said);
  }

  [[noreturn]] void refuse_short_header(const Row& header) const {
    throw TextFault(header.offset,
                    text(": it has ", header.size(), " names for ", width_, " columns: give ",
                         option("label_columns"), " if rows start with labels, or ",
                         option("header", "no"), " for a title"));
  }

  const Text& text_;
  const ReadOptions& options_;
  TableSample& sample_;
  TableLayout& layout_ = sample_.layout;
  std::vector<Row>& rows_ = sample_.rows;
  Index width_ = layout_.width;
  Margins found_;
  Index& labels_ = found_.label_columns;
};

}  // namespace dnmf::detail
