// Reads a factor back from the CSV that a model wrote. The layout is known, so nothing is guessed
// and no label is changed. A line of H may be longer than the memory cap, so only one cell is held.
#pragma once

#include <dnmf/io/text/lines.hpp>
#include <dnmf/matrix/blocks.hpp>
#include <dnmf/prepare/match.hpp>
#include <dnmf/runtime/model/label_list.hpp>

namespace dnmf::detail {

/// Where a cell lies. Both count from 0, and empty lines don't count.
struct CellPlace {
  Index line = 0;
  Index cell = 0;
  bool ends_line = false;
};

/// Calls visit(place, content) on each cell of a CSV file, in order.
inline void for_each_cell(const std::filesystem::path& path,
                          FunctionRef<void(CellPlace, std::string_view)> visit) {
  enum class State { bare, quoted, after_quote } state = State::bare;
  CellPlace place;
  std::string content;
  const auto take = [&](char mark) {
    const State before = std::exchange(state, State::bare);
    if (mark == '"') {
      const bool opens = before == State::bare && content.empty();
      if (before != State::quoted && !opens) content += '"';
      if (before == State::quoted) state = State::after_quote;
      if (before == State::after_quote || opens) state = State::quoted;
    } else if (mark == ',' || (mark == '\n' && (place.cell > 0 || !content.empty()))) {
      visit({place.line, place.cell, mark == '\n'}, content);
      place = mark == '\n' ? CellPlace{place.line + 1} : CellPlace{place.line, place.cell + 1};
      content.clear();
    }
  };
  const auto is_mark = [&](char letter) {
    return letter == '"' ||
           (state != State::quoted && (letter == ',' || letter == '\n' || letter == '\r'));
  };
  read_text(path, [&](std::string_view rest) {
    while (!rest.empty()) {
      const auto plain =
          static_cast<std::size_t>(std::ranges::find_if(rest, is_mark) - rest.begin());
      content += rest.substr(0, plain);
      if (plain == rest.size()) return;
      take(rest[plain]);
      rest.remove_prefix(plain + 1);
    }
  });
  if (state == State::quoted) refuse(path.string(), " is cut short: it ends within quotes");
  take('\n');
}

/// W (for Axis::rows) or H, under a header and beside a column of labels.
class FactorTable {
 public:
  /// Finds the shape, and the labels along the axis. Throws if the lines differ in length.
  FactorTable(std::filesystem::path path, Axis axis, const Budget& budget)
      : path_(std::move(path)) {
    LabelStore store{budget};
    for_each_cell(path_, [&](CellPlace at, std::string_view content) {
      const bool is_label =
          axis == Axis::rows ? at.line > 0 && at.cell == 0 : at.line == 0 && at.cell > 0;
      if (is_label) store.add(without_guard(content));
      if (!at.ends_line) return;
      if (at.line > 0 && at.cell != shape_.cols) {
        refuse(path_.string(), " has ", at.cell, " values in row ", at.line,
               ", and its header names ", shape_.cols);
      }
      shape_ = {at.line, at.cell};
    });
    if (shape_.size() == 0) refuse(path_.string(), " holds no matrix: its shape is ", shape_);
    labels_ = std::move(store).finish();
  }

  Shape shape() const { return shape_; }
  const LabelSource& labels() const { return labels_; }

  /// Fills a block of dnmf's own, which may be spilled.
  template <Scalar T>
  void read(Block wanted, const DenseBlock<T>& to) const {
    const DenseView<T> values = to.mutable_view();
    const Index between_evictions = 256_KiB / std::max<Index>(values.col_stride, 1) + 1;
    Index count = 0;
    for_each_cell(path_, [&](CellPlace at, std::string_view content) {
      const Index row = at.line - 1, col = at.cell - 1;
      if (!wanted.rows.contains(row) || !wanted.cols.contains(col)) return;
      values(row - wanted.rows.begin, col - wanted.cols.begin) = number<T>(at, trimmed(content));
      if (++count % between_evictions == 0) to.storage().evict();
    });
    if (count != wanted.shape().size()) refuse(path_.string(), " changed while it was being read");
  }

 private:
  template <Scalar T>
  T number(CellPlace at, std::string_view content) const {
    T value = 0;
    const char *const begin = content.data(), *const end = begin + content.size();
    if (const auto read = std::from_chars(begin, end, value);
        read.ec == std::errc{} && read.ptr == end) {
      return value;
    }
    if (const auto wide = parse_number(content)) return static_cast<T>(*wide);
    refuse(path_.string(), ", row ", at.line, ", column ", at.cell, ": ", excerpt(content),
           " is not a number");
  }

  std::filesystem::path path_;
  Shape shape_;
  LabelSource labels_;
};

}  // namespace dnmf::detail
