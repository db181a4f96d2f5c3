// Finds the rows and columns of a table that only sum up the others, or that describe them.
#pragma once

#include <dnmf/io/text/column_roles.hpp>

namespace dnmf::detail {

/// Is shown the start of every row, or of every column, in order, and finds those that are named as
/// a total or a mean and are that of the rest.
class SummaryFinder {
 public:
  explicit SummaryFinder(Index length) : length_(length), runs_{Sum{length}} {}

  void add_data(Series values) { runs_.back().add(values); }
  /// A total may or may not count a remainder, or a line that the options drop.
  void add_remainder(Series values) { remainders_.add(values); }
  void add_dropped(Series values) { dropped_.add(values); }
  /// Adds a line whose name is that of a summary. `key` is what `summaries` gives for it.
  void add_named(Index key, Meaning::Role role, Series values) {
    constexpr std::size_t most_named = 1024;
    if (named_.size() == most_named) return add_data(values);
    named_.push_back({key, role, Sum{length_}.add(values)});
    runs_.emplace_back(length_);
  }

  /// The keys of the summaries, in order.
  std::vector<Index> summaries() const {
    Sum data{length_};
    for (const Sum& run : runs_) data += run;
    Sum all_named{length_};
    for (const Named& line : named_) all_named += line.values;
    std::vector<bool> is_summary;
    is_summary.reserve(named_.size());
    for (std::size_t n = 0; n < named_.size(); ++n) {
      is_summary.push_back(sums_up(named_[n], runs_[n]) || sums_up(named_[n], runs_[n + 1]) ||
                           sums_up_all(named_[n], data, all_named));
    }
    // A median or a deviation is known by the summary that it stands beside.
    const auto spread = [&](std::size_t from, std::size_t to) {
      if (is_summary[from] && runs_[std::max(from, to)].lines == 0 &&
          named_[to].role != Meaning::Role::total) {
        is_summary[to] = true;
      }
    };
    for (std::size_t n = 1; n < named_.size(); ++n) spread(n - 1, n);
    for (std::size_t n = named_.size(); n-- > 1;) spread(n, n - 1);
    std::vector<Index> keys;
    for (std::size_t n = 0; n < named_.size(); ++n) {
      if (is_summary[n]) keys.push_back(named_[n].key);
    }
    return keys;
  }

 private:
  /// The sum of some lines, in which an unknown value counts as zero.
  struct Sum {
    explicit Sum(Index length) : values(length) {}

    Sum& add(Series line, double times = 1, Index count = 1) {
      for (std::size_t at = 0; at < line.size(); ++at) {
        if (!std::isnan(line[at])) values[at] += times * line[at];
      }
      lines += count;
      return *this;
    }
    void operator+=(const Sum& more) { add(more.values, 1, more.lines); }

    std::vector<double> values;
    Index lines = 0;
  };

  struct Named {
    Index key;
    Meaning::Role role;
    Sum values;
  };

  /// Printed values are rounded, so the two may differ by a hundredth.
  static bool sums_up(const Named& line, const Sum& rest) {
    const Series given = line.values.values;
    if (line.role == Meaning::Role::statistic || rest.lines < 2) return false;
    const bool is_mean = line.role == Meaning::Role::mean;
    if (is_mean && std::ranges::count(given, given[0]) == std::ssize(given)) return false;
    const double divisor = is_mean ? static_cast<double>(rest.lines) : 1;
    double size = 0;
    double difference = 0;
    for (std::size_t at = 0; at < given.size(); ++at) {
      size += std::abs(given[at]);
      difference += std::abs(given[at] - rest.values[at] / divisor);
    }
    return size > 0 && difference <= 0.01 * size;
  }

  bool sums_up_all(const Named& line, const Sum& data, Sum other_named) const {
    other_named.add(line.values.values, -1, -1);
    const std::array<const Sum*, 3> parts{&remainders_, &dropped_, &other_named};
    for (unsigned chosen = 0; chosen < 1U << parts.size(); ++chosen) {
      Sum rest = data;
      for (std::size_t n = 0; n < parts.size(); ++n) {
        if ((chosen >> n & 1U) != 0) rest += *parts[n];
      }
      if (sums_up(line, rest)) return true;
    }
    return false;
  }

  Index length_;
  std::vector<Sum> runs_;  ///< of the data before each named line, and after the last
  std::vector<Named> named_;
  Sum remainders_{length_};
  Sum dropped_{length_};
};

/// A summary is tested on so many of its values.
inline constexpr Index summary_length = 32;

inline double value_or_nan(Cell cell, const TableLayout& layout) {
  return layout.spelling.parse(cell.content).value_or(std::nan(""));
}

/// Leaves out the columns that sum up the others in the first rows.
inline void leave_out_summary_columns(const Margins& margins, const ReadOptions& options,
                                      TableLayout& layout) {
  std::map<Index, std::pair<std::string, Meaning>> named;
  CellReader names = margins.header->cells();
  for (Index cell = layout.header_shift; cell < layout.width; ++cell) {
    const Cell name = names.next();
    if (!layout.is_value(cell)) continue;
    const Meaning meaning = meaning_of(name.content);
    if (meaning.is_summary()) named[cell] = {name.label(), meaning};
  }
  if (named.empty()) return;

  std::vector<CellReader> rows;
  for (const SampleRow& row : margins.rows) {
    if (std::ssize(rows) < summary_length) rows.push_back(row.cells());
  }
  SummaryFinder finder{std::ssize(rows)};
  std::vector<double> values(rows.size());
  auto left_out = layout.left_out.begin();
  for (Index cell = 0; cell < layout.width; ++cell) {
    for (std::size_t n = 0; n < rows.size(); ++n) values[n] = value_or_nan(rows[n].next(), layout);
    if (const auto found = named.find(cell); found != named.end()) {
      finder.add_named(cell, found->second.second.role, values);
    } else if (layout.is_value(cell)) {
      finder.add_data(values);
    } else if (left_out != layout.left_out.end() && left_out->cell == cell) {
      const LeftOutColumn& column = *left_out++;
      if (column.reason == LeftOutColumn::Reason::remainder) finder.add_remainder(values);
      if (column.reason == LeftOutColumn::Reason::unwanted && !margins.is_text[cell] &&
          meaning_of(column.name).role == Meaning::Role::none) {
        finder.add_dropped(values);
      }
    }
  }
  for (const Index cell : finder.summaries()) {
    const std::string& name = named.at(cell).first;
    if (std::ranges::count(options.keep_columns, name) > 0) continue;
    layout.left_out.push_back({cell, name, LeftOutColumn::Reason::summary});
    layout.judged_cells.push_back(cell);
  }
  std::ranges::sort(layout.left_out, {}, &LeftOutColumn::cell);
  std::ranges::sort(layout.judged_cells);
  layout.list_other_cells();
}

/// Is shown every row of a table, and finds those that are no data.
class RowJudge {
 public:
  RowJudge(const ReadOptions& options, const TableLayout& layout)
      : options_(options), layout_(layout) {}

  void add(std::string_view record, Index row) {
    if (layout_.label_cells.empty() || options_.triplets) return;
    if (!has_telling_label(record, row)) return;
    const std::string label = layout_.label_of(record);
    const Meaning meaning = meaning_of(label);
    if (names_a_remainder(label, meaning, remainders_.contains(row - 1))) {
      remainders_[row] = label;
    } else if (meaning.is_summary()) {
      named_[row] = label;
    } else if (row == std::ssize(described_) && describes_columns(record, meaning)) {
      described_[row] = label;
    }
  }

  /// The rows to leave out, with their labels. Totals take another read of the table.
  std::map<Index, std::string> no_data(const Text& source, Index rows) const {
    std::map<Index, std::string> found = remainders_;
    found.insert(described_.begin(), described_.end());
    // Far inside a long table, "total" is a word that is counted.
    const auto may_be_summary = [&](const auto& line) {
      return rows <= short_table || line.first < 16 || line.first >= rows - 16;
    };
    if (std::ranges::any_of(named_, may_be_summary)) {
      for (const Index row : find_summaries(source, rows)) found[row] = named_.at(row);
    }
    std::erase_if(found, [&](const auto& line) {
      return std::ranges::count(options_.keep_rows, line.second) > 0;
    });
    return found;
  }

 private:
  static constexpr Index short_table = 4096;

  /// Every row passes through here, so far down a table only the start of a label is looked at.
  bool has_telling_label(std::string_view record, Index row) const {
    if (row >= short_table && layout_.label_cells.back() == 0) return filter_.knows_start(record);
    CellReader cells{record, layout_.delimiter};
    Index passed = 0;
    return std::ranges::any_of(layout_.label_cells, [&](Index cell) {
      for (; passed < cell; ++passed) cells.next();
      ++passed;
      return filter_.knows(cells.next().content);
    });
  }

  std::vector<double> first_values(std::string_view record) const {
    std::vector<double> values;
    CellReader cells{record, layout_.delimiter};
    for (Index cell = 0; cell < layout_.width && std::ssize(values) < summary_length; ++cell) {
      const Cell next = cells.next();
      if (layout_.is_value(cell)) values.push_back(value_or_nan(next, layout_));
    }
    return values;
  }

  /// Whether a row at the top holds an ID of each column, or its place along an axis.
  bool describes_columns(std::string_view record, Meaning name) const {
    if (!name.is_id_or_axis() || !layout_.header_offset) return false;
    const std::vector<double> values = first_values(record);
    if (name.use == Meaning::Use::quantity) return values.size() >= 5 && are_evenly_spaced(values);
    if (name.use == Meaning::Use::word) return looks_like_axis(values);
    return values.size() >= 2 && are_distinct(values) &&
           (name.role == Meaning::Role::axis || are_whole(values));
  }

  std::vector<Index> find_summaries(const Text& source, Index rows) const {
    SummaryFinder finder{std::min(layout_.columns(), summary_length)};
    TextWindow window{source, layout_.data_offset};
    const auto find_end = [&](std::string_view held) {
      return layout_.record_end(held, source.newline);
    };
    for (Index row = 0; const auto record = window.take_until(find_end);) {
      const LineKind kind = layout_.kind_of(*record);
      if (kind == LineKind::dropped && !meaning_of(layout_.label_of(*record)).is_summary()) {
        finder.add_dropped(first_values(*record));
      }
      if (kind != LineKind::row || row == rows) continue;
      const std::vector<double> values = first_values(*record);
      if (const auto found = named_.find(row); found != named_.end()) {
        finder.add_named(row, meaning_of(found->second).role, values);
      } else if (remainders_.contains(row)) {
        finder.add_remainder(values);
      } else if (!described_.contains(row)) {
        finder.add_data(values);
      }
      ++row;
    }
    return finder.summaries();
  }

  const ReadOptions& options_;
  const TableLayout& layout_;
  const NameFilter& filter_ = NameFilter::one();
  std::map<Index, std::string> remainders_;
  std::map<Index, std::string> named_;      ///< as summaries, which they may not be
  std::map<Index, std::string> described_;  ///< the IDs and axes at the top
};

}  // namespace dnmf::detail
