// Many files as one matrix.
#include "files.hpp"

#include <dnmf/io/paths.hpp>

#include <sys/resource.h>

#include <numeric>

namespace {

using namespace test;
using Catch::Contains;
using dnmf::Block;
using dnmf::ReadOptions;
using dnmf::Shape;
using dnmf::detail::text;

/// Every third entry is zero, and the others tell their place.
Rows counted(Shape shape) {
  Rows rows(shape.rows);
  for (Index n = 0; n < shape.size(); ++n) {
    rows[n / shape.cols].push_back(n % 3 == 0 ? 0 : static_cast<double>(n));
  }
  return rows;
}

Rows transposed(const Rows& rows) {
  Rows columns(rows[0].size());
  for (const auto& row : rows) {
    for (std::size_t j = 0; j < row.size(); ++j) columns[j].push_back(row[j]);
  }
  return columns;
}

/// Collective. Writes some rows and columns of a matrix, in that order, with labels such as r3.
void put_part(const Path& path, const Rows& all, const std::vector<Index>& rows,
              const std::vector<Index>& cols) {
  Labels row_labels;
  Labels column_labels;
  std::string body = text(rows.size(), " ", cols.size(), " ", rows.size() * cols.size(), "\n");
  for (const Index i : rows) {
    row_labels.push_back(text("r", i));
    column_labels.clear();
    for (const Index j : cols) {
      column_labels.push_back(text("c", j));
      body += text(row_labels.size(), " ", column_labels.size(), " ", all[i][j], "\n");
    }
  }
  const Path market = put(path.parent_path() / "given.mtx",
                          "%%MatrixMarket matrix coordinate real general\n" + body);
  write(path, read(market), row_labels, column_labels);
}

std::vector<Index> lines_of(dnmf::Range range, bool reversed = false) {
  std::vector<Index> lines(range.size());
  std::iota(lines.begin(), lines.end(), range.begin);
  if (reversed) std::ranges::reverse(lines);
  return lines;
}

void check_in_any_layout(const Path& path, ReadOptions options, const Rows& expected) {
  for (const bool streamed : {false, true}) {
    options.transpose = false;
    const auto a = read(path, {.streamed = streamed, .options = options});
    CHECK(my_rows(a) == part_of(expected, a.block()));
    options.transpose = true;
    const auto b = read(path, {.streamed = streamed, .options = options});
    CHECK(my_rows(b) == part_of(transposed(expected), b.block()));
  }
}

}  // namespace

TEST_CASE("files of any format stack by rows, by columns or on a grid", "[shared]") {
  const Folder folder;
  const std::string suffix = GENERATE(".npy", ".npz", ".csv", ".h5ad");
  const Shape grid = GENERATE(Shape{11, 1}, Shape{1, 3}, Shape{2, 3});
  CAPTURE(suffix, grid);
  const Shape shape{13, 7};
  const Rows all = counted(shape);
  // Labelled files after the first of their band are in another order, and are joined by name.
  const bool has_labels = suffix == ".csv" || suffix == ".h5ad";
  for (Index n = 0; n < grid.size(); ++n) {
    const Index down = n / grid.cols;
    const Index across = n % grid.cols;
    put_part(
        folder / text("part_", n, suffix), all,
        lines_of(dnmf::detail::even_part(shape.rows, grid.rows, down), has_labels && across == 1),
        lines_of(dnmf::detail::even_part(shape.cols, grid.cols, across), has_labels && down == 1));
  }
  const Path pattern = folder / ("part_*" + suffix);
  const ReadOptions options{.stack = grid};
  check_in_any_layout(pattern, options, all);
  const Block inner{{1, 12}, {2, 6}};
  CHECK(rows_of(pattern, options, inner) == part_of(all, inner));
  if (!has_labels) return;
  CHECK(labels_of(pattern, Axis::rows, options).back() == "r12");
  CHECK(labels_of(pattern, Axis::cols, options) ==
        Labels{"c0", "c1", "c2", "c3", "c4", "c5", "c6"});
}

TEST_CASE("a list keeps its order, and the options apply to the whole", "[shared]") {
  const Folder folder;
  const std::vector paths{put(folder / "b.csv", "id,a,note,b\nx,1,u,2\ny,3,v,4\n"),
                          put(folder / "a.csv", "id,b,a\nz,6,5\n")};
  const Path list = dnmf::file_list(paths);
  check_in_any_layout(list, {}, {{1, 2}, {3, 4}, {5, 6}});
  CHECK(rows_of(list, {.stack_by_position = true}).back() == std::vector<double>{6, 5});
  CHECK(rows_of(list, {.drop_rows = {"y"}, .drop_columns = {"note", "a"}}) == Rows{{2}, {6}});
  CHECK(labels_of(list, Axis::rows, {.row_labels = put(folder / "names", "p\nq\nr\n")}).back() ==
        "r");
  CHECK_THAT(refusal(list, {.drop_rows = {"w"}}), Contains("no row 'w'"));
  CHECK(dnmf::in_natural_order({"z", "p_10", "p_9", "a"}) ==
        std::vector<Path>{"z", "p_9", "p_10", "a"});
  for (const std::vector<Path>& sorted :
       {std::vector<Path>{"t_0.05.npy", "t_0.25.npy", "t_0.5.npy", "t_1.npy", "t_1.5.npy",
                          "t_10.npy"},
        std::vector<Path>{"out.2.1", "out.2.9", "out.2.10", "out.10.0"},
        std::vector<Path>{"v1.9.0", "v1.10.0", "v1.10.2"}}) {
    CHECK(dnmf::in_natural_order({sorted.rbegin(), sorted.rend()}) == sorted);
  }
}

TEST_CASE("a vector in a stack is a row or a column, and lists of triplets are joined") {
  const Folder folder;
  put(folder / "t1.npy", npy("|u1", "3,", "\1\2\3"));
  put(folder / "t2.npy", npy("|u1", "3,", "\4\5\6"));
  const Rows expected{{1, 2, 3}, {4, 5, 6}};
  CHECK(rows_of(folder / "t?.npy") == expected);
  CHECK(rows_of(folder / "t?.npy", {.stack = {1, 0}}) == transposed(expected));

  put(folder / "1.csv", "user,item,rating\nbob,tea,1\nann,jam,2\n");
  put(folder / "2.csv", "user,item,rating\ncy,oat,3\nann,tea,4\n");
  CHECK(rows_of(folder / "*.csv", {.triplets = true}) == Rows{{2, 0, 4}, {0, 0, 1}, {0, 3, 0}});
}

TEST_CASE("a file that doesn't fit a stack is named on every process", "[shared]") {
  const Folder folder;
  put(folder / "1.csv", "id,a,b\nx,1,2\n");
  put(folder / "2.csv", "id,a,b\ny,1,2\n");
  const auto [content, cause] = GENERATE(table<std::string, std::string>({
      {"id,a,c\nz,1,2\n", "'c'"},
      {"id,a,a\nz,1,2\n", "repeated"},
      {"id,a,b,c\nz,1,2,3\n", "1 x 3"},
      {"id,a,b\nz,1,2\nw,1,two\nv,1,2\n", "line 3"},
  }));
  put(folder / "3.csv", content);
  CHECK_THAT(refusal(folder / "*.csv"), Contains("3.csv") && Contains(cause));
  CHECK_THAT(refusal(folder / "*.csv", {.stack = {2, 2}}), Contains("3 files"));
  CHECK_THAT(refusal(folder / "1.csv", {.stack = {2, 2}}), Contains("1 file"));
  CHECK_THAT(refusal(folder / "*.npy"), Contains("no file matches"));
}

TEST_CASE("a stack streams in place, with few files open, and notices a change") {
  const Folder folder;
  for (int n = 0; n < 300; ++n)
    put(folder / text(n, ".npy"), npy("<f4", "1, 1", bytes_of<float>({1.0F * n})));
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few{dnmf::detail::entries_of("/proc/self/fd").size() + 32, before.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &few);
  const std::shared_ptr<void> restore{nullptr, [&](void*) { ::setrlimit(RLIMIT_NOFILE, &before); }};

  const auto a =
      read(folder / "*.npy", {.streamed = true, .options = {.scratch = folder / "none"}});
  CHECK(my_rows(a)[299] == std::vector{299.0});
  put(folder / "7.npy", npy("<f4", "2, 1", bytes_of<float>({1, 2})));
  CHECK_THAT(refusal([&] { my_rows(a); }), Contains("7.npy changed"));
}
