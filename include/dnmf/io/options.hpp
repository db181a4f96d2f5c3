// What a caller may say about a file.
#pragma once

#include <dnmf/core/view.hpp>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace dnmf {

/// What a file can't say for itself, and how to hold it. A format ignores what is not its own.
struct ReadOptions {
  std::string variable{};  ///< which matrix, in a file of several
  bool transpose = false;  ///< swap rows and columns

  std::optional<bool> header{};          ///< of a table: whether a line names the columns
  std::optional<Index> label_columns{};  ///< of a table: how many columns name the rows
  char delimiter = 0;                    ///< of a table: between cells, ' ' for any blanks
  char decimal = 0;                      ///< of a table: '.' or ','

  std::optional<Shape> raw_shape{};  ///< makes the file raw binary of this shape
  std::string raw_type = "float32";  ///< a NumPy name, such as "uint16" or ">f8"
  Axis raw_major = Axis::rows;       ///< the axis whose lines are contiguous
  Index raw_offset = 0;              ///< bytes before the first number

  /// The lines of a sparse block. Unless given, the axis that is cut, or else the longer one.
  std::optional<Axis> compressed{};
  /// Bytes for a process's sparse block and for sorting it. 0 is no limit, or 256 MiB in streaming.
  Index memory = 0;
  /// The folder for what exceeds `memory`; empty for the system's temporary folder.
  std::filesystem::path scratch{};

  // Below, rows and columns are the file's own, before any `transpose`.

  std::filesystem::path row_labels{};     ///< a file with a label on each line, one for each row
  std::filesystem::path column_labels{};  ///< likewise, for each column
  /// The rows to leave out: labels, feature types or, where there are no labels, positions from 0.
  std::vector<std::string> drop_rows{};
  std::vector<std::string> drop_columns{};  ///< likewise, the columns
  Index skip_lines = 0;                     ///< of a table: lines at its top that are no part of it
  /// Of a table: its first three columns are row ID, column ID and value. The IDs become labels.
  /// With only two columns, each value is 1.
  bool triplets = false;
  /// Of an array: the axis, from 0, that gives the columns. The others give the rows, in C order.
  std::optional<Index> feature_axis{};
  std::string
      encoding{};  ///< of text and labels, as iconv names it; empty leaves bytes as they are
  /// Of a table: values may be unknown, so that a row or a column with none is still data.
  bool missing = false;
  /// The rows that are data whatever they look like, named as in `drop_rows`.
  std::vector<std::string> keep_rows{};
  std::vector<std::string> keep_columns{};  ///< likewise, the columns
  /// Of several files: how many lie down and across, filled row by row. A side of 0 is as many as
  /// there are, so {0, 1} stacks them by rows and {1, 0} by columns.
  Shape stack{0, 1};
  bool stack_by_position = false;  ///< of several files: whether to join them without their labels
  /// Where the lines' groups are, if the file has that: a column of the table, which is then no
  /// data, or of AnnData's obs. "files" makes each file a group.
  std::string groups{};
};

/// Gives the labels of a range of rows or of columns. It is empty where there are none.
using LabelSource = std::function<std::vector<std::string>(Range)>;

}  // namespace dnmf
