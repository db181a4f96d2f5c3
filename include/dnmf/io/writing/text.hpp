// Writes tables and Matrix Market, gzipped or not, with numbers that read back exactly.
#pragma once

#include <dnmf/io/text/lines.hpp>
#include <dnmf/io/writing/matrix_walk.hpp>

namespace dnmf::detail {

/// Call `finish` at the end: a destructor can't report a full disk.
class TextWriter {
 public:
  TextWriter(const File& file, [[maybe_unused]] bool gzipped) : file_(file) {
#ifdef DNMF_WITH_ZLIB
    if (gzipped) gzip_.reset(gzopen(file.path().c_str(), "wb3e"));
    if (gzipped && !gzip_) broke();
#endif
  }

  TextWriter& operator<<(std::string_view words) {
    held_ += words;
    if (std::ssize(held_) >= text_piece_bytes) flush();
    return *this;
  }
  TextWriter& operator<<(char letter) { return *this << std::string_view{&letter, 1}; }
  template <Number T>
  TextWriter& operator<<(T number) {
    std::array<char, 32> digits;
    return *this << std::string_view{digits.data(),
                                     std::to_chars(digits.data(), digits.data() + 32, number).ptr};
  }

  void finish() {
    flush();
#ifdef DNMF_WITH_ZLIB
    if (gzip_ && gzclose(gzip_.release()) != Z_OK) broke();
#endif
  }

 private:
  void flush() {
    check_interruption();
#ifdef DNMF_WITH_ZLIB
    if (gzip_ && !held_.empty() && gzwrite(gzip_.get(), held_.data(), held_.size()) <= 0) broke();
    if (gzip_) held_.clear();
#endif
    file_.write(written_, held_.data(), std::ssize(held_));
    written_ += std::ssize(held_);
    held_.clear();
  }
  [[noreturn]] void broke() const {
    fail("can't write ", file_.path().string(), ": ", system_reason());
  }

  const File& file_;
  Index written_ = 0;
  std::string held_;
#ifdef DNMF_WITH_ZLIB
  GzipHandle gzip_;
#endif
};

/// A label as a cell. One that a spreadsheet would take for a formula gets an apostrophe first.
inline std::string label_cell(const std::string& label) {
  const std::size_t first = label.find_first_not_of(" \t\r\n");
  const bool is_formula = first != std::string::npos && label.find_first_of("=+-@") == first &&
                          !(parse_number(label) && is_digit(label.back()));
  std::string cell = is_formula ? "'" + label : label;
  if (first == 0 && cell.find_first_of(",;\t\r\n\"#!") == std::string::npos) return cell;
  std::string quoted = "\"";
  for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

/// Writes a matrix that one process holds. If either axis has labels, both get them.
template <Scalar T>
void write_table(TextWriter& out, const AnyMatrix<T>& a, const Naming& naming, char delimiter) {
  const bool labelled = naming.rows || naming.cols;
  if (labelled) {
    for_each_piece({0, a.cols()}, 16_KiB, [&](Range cols) {
      for (const auto& label : Naming::labels(naming.cols, cols))
        out << delimiter << label_cell(label);
    });
    out << '\n';
  }
  RowReader<T> rows{a};
  Shape tile = strip_shape(Axis::rows, a.cols(), 1_MiB);
  tile.rows = std::min(tile.rows, 16_KiB);
  for_each_tile(a.block(), Axis::rows, tile, 1, [&](int, Block where) {
    const DenseView<const T> values = rows.read(where);
    const bool starts = labelled && where.cols.begin == 0;
    const auto labels =
        starts ? Naming::labels(naming.rows, where.rows) : std::vector<std::string>{};
    for (Index i = 0; i < values.rows; ++i) {
      if (starts) out << label_cell(labels[i]);
      for (Index j = 0; j < values.cols; ++j) {
        if (labelled || where.cols.begin + j > 0) out << delimiter;
        out << values(i, j);
      }
      if (where.cols.end == a.cols()) out << '\n';
    }
  });
  out.finish();
}

/// Writes the entries of a matrix that one process holds.
template <Scalar T>
void write_market(TextWriter& out, const AnyMatrix<T>& a) {
  Index count = 0;
  for_each_stored(a, [&](Index, Index, T) { ++count; });
  out << "%%MatrixMarket matrix coordinate real general\n";
  out << a.rows() << ' ' << a.cols() << ' ' << count << '\n';
  for_each_stored(
      a, [&](Index i, Index j, T value) { out << i + 1 << ' ' << j + 1 << ' ' << value << '\n'; });
  out.finish();
}

}  // namespace dnmf::detail
