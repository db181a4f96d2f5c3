// Tables, Matrix Market and 10x folders.
#include "files.hpp"

#include <dnmf/io/text/lines.hpp>

#include <random>

namespace {

using namespace test;
using Catch::Contains;
using dnmf::detail::text;

std::string market(const std::string& kind, const std::string& body) {
  return "%%MatrixMarket matrix " + kind + "\n" + body;
}

}  // namespace

TEST_CASE("a table reads the same however a program saved it") {
  const Folder folder;
  const std::string content = GENERATE(
      as<std::string>{}, "1.5,0,2000\n3,4.25,0\n0,6,7", "1.5,0,2000\r3,4.25,0\r0,6,7\r",
      "\xef\xbb\xbf"
      "a,b,c\r\n1.5,0,2E3\r\n\r\n3,4.25,0\r\n0,6,+7\r\n,,\r\n",
      ",a,\"b, c\",d\n\"r,\n1\",1.5,0,2000\nr2, 3 ,\"4.25\",0\nr3,0,6,7\n",
      "Counts, by site;;;\n\nid;a;b;c\nw;1,5;0;2.000\nx;3;4,25;0\ny;0;6;7\n",
      "Year,2020\nid,a,b,c\nw,1.5,0,\"2,000\"\nx,3,4.25,0\ny,0,6,7\n",
      "a,b,c\n\"1,5\",0,2000\n3,\"4,25\",0\n0,6,7\n", "1,5 0 2000\n3 4,25 0\n0 6 7\n",
      "a\tb\tc\nsite 1\t1.5\t0\t2000\nsite 2\t3\t4.25\t0\nsite 3\t0\t6\t7\n",
      "\"a\" \"b\" \"c\"\n\"1\" 1.5 0 2000\n\"2\" 3 4.25 0\n\"3\" 0 6 7\n",
      "# saved by numpy\n  1.5 0 2000\n3   4.25\t0 # a remark\n# another\n0 6 7\n",
      ",0,1,2\n0,1.5,0,2000\n1,3,4.25,0\n2,0,6,7\n", "1.5,0,2000,\n3,4.25,0,\n0,6,7,\n",
      "#OTU ID\ta\tb\tc\n#1\t1.5\t0\t2000\nx\t3\t4.25\t0\ny\t0\t6\t7\n",
      "0,1,2\n1.5,0.0,2000.0\n3.0,4.25,0.0\n0.0,6.0,7.0\n",
      ",0,1,2\n7,1.5,0,2000\n2,3,4.25,0\n5,0,6,7\n",
      ",,a,b,c\nw,1,1.5,0,2000\nw,2,3,4.25,0\nx,1,0,6,7\n", "1,5;0;2\u00a0000\n3;4,25;0\n0;6;7\n",
      "1.5,0,2\u202f000.0\n3,4.25,0\n0,6,7\n", "w,1.5,0,2000,\n#x,3,4.25,0,\ny,0,6,7,\n",
      "id|name|a|b|c\n7|w|1.5|0|2000\n8|x|3|4.25|0\n9|y|0|6|7\n");
  CAPTURE(content);
  const Rows expected{{1.5, 0, 2000}, {3, 4.25, 0}, {0, 6, 7}};
  CHECK(rows_of(put(folder / "a.csv", content)) == expected);
  CHECK(rows_of(put(folder / "a.csv.gz", content)) == expected);
}

TEST_CASE("a table's labels are read without their quotes, and follow a transpose") {
  const Folder folder;
  const Path path =
      put(folder / "a.csv", "type,site,\"a \"\"1\"\"\",b\nC>A,x,1,2\n\"C,G\",y,3,4\n");
  CHECK(labels_of(path, Axis::rows) == Labels{"C>A x", "C,G y"});
  CHECK(labels_of(path, Axis::cols) == Labels{"a \"1\"", "b"});
  CHECK(labels_of(path, Axis::rows, {.transpose = true}) == Labels{"a \"1\"", "b"});
  CHECK(rows_of(path, {.transpose = true}) == Rows{{1, 3}, {2, 4}});
  CHECK_THAT(open(path)->info().notes.at(0), Contains("line 1 is the header and the first 2"));
}

TEST_CASE("options settle what can't be told from data") {
  const Folder folder;
  const Path years = put(folder / "a.csv", "7,2019,2020\n8,1,2\n9,3,4\n");
  CHECK(rows_of(years, {.header = false, .label_columns = 0}).size() == 3);
  CHECK(rows_of(years, {.header = true, .label_columns = 1}) == Rows{{1, 2}, {3, 4}});
  CHECK_THAT(refusal(years, {.label_columns = 3}), Contains("`label_columns`"));

  const Path marks = put(folder / "b.tsv", "1,234\t5\n6\t7\n");
  CHECK_THAT(refusal(marks), Contains("line 1, column 1") && Contains("`decimal=point`"));
  CHECK(rows_of(marks, {.decimal = '.'}) == Rows{{1234, 5}, {6, 7}});
  CHECK(rows_of(marks, {.decimal = ','}) == Rows{{1.234, 5}, {6, 7}});
}

TEST_CASE("numbers of any length are read to the nearest double") {
  std::mt19937_64 random{1};
  Index wrong = 0;
  for (int n = 0; n < 50'000; ++n) {
    std::string number(1 + random() % 22, '0');
    for (char& digit : number) digit += random() % 10;
    if (n % 3 > 0) number.insert(random() % (number.size() + 1), ".");
    if (n % 7 < 3) number += text(std::array{"e-", "E+", "e"}[n % 7], random() % 30);
    const std::string line = number + (n % 2 == 0 ? ""
                                                  : ",\xff"
                                                    "1234567");
    double value = 0;
    const char* end = dnmf::detail::scan_number(line.data(), line.data() + line.size(), value);
    wrong += end == line.data() + number.size() && value == std::stod(number) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("empty and NA cells are NaN, and other special values pass through") {
  const Folder folder;
  const double infinity = std::numeric_limits<double>::infinity();
  CHECK(rows_of(put(folder / "a.csv", "1,,NA\n#N/A,-2,inf\n1e-999,nan,3\n")) ==
        Rows{{1, unknown, unknown}, {unknown, -2, infinity}, {0, unknown, 3}});
}

TEST_CASE("a bad table is refused with its line and column") {
  const Folder folder;
  const auto [content, message] = GENERATE(table<std::string, std::string>({
      {"1,1,1\n1,1,1\n\n1,1\n1,1,1\n", "line 4, column 3: the row has 2"},
      {"1,1\n1,1,1\n1,1,1\n", "line 1, column 3"},
      {"1,1,1\n1,1,1\n1,1,1,5\n", "line 3, column 4"},
      {"a,b,c\n1,2,3\n4,five,6\n7,8,9\n", "line 3, column 2: 'five'"},
      {"1,x,3\n4,5,6\n7,8,9\n", "line 1, column 2: 'x'"},
      {"1,2,cat\n3,4,dog\n5,6\n", "line 3, column 3: the row has 2"},
      {"id,a,b\nx,1,2\nid,a,b\ny,3,4\n", "line 3, column 2: 'a'"},
      {"id,a,b\nx,1,2\nsome words\ny,3,4\n", "line 3, column 2: the row has 1"},
      {"id,a,b\nx,1,2\ny", "line 3, column 2: the row has 1"},
      {"1;2,5\n3;4.5\n", "line 2, column 2: '4.5'"},
      {"1,2\n3,1e999\n", "line 2, column 2"},
      {"a,b\n5.5,1,2\n3.5,4,5\n", "line 1: it has 2 names for 3 columns"},
      {"1,2\n\"3,4\n5,6\n", "line 2"},
      {"just,words\n", "no table of numbers"},
      {"# Created by Octave 8\n# type: sparse matrix\n1 1 5\n2 2 6\n", "-v7"},
      {"\n\n", "is empty"},
      {std::string{"1\0,\0", 4}, "no known format"},
  }));
  CHECK_THAT(refusal(put(folder / "a.csv", content)), Contains(message));
}

TEST_CASE("a long table is read in sections, and a late fault keeps its line", "[shared]") {
  const Folder folder;
  std::string content = "id,a,b\n";
  for (Index i = 0; i < 9000; ++i) content += text(std::string(60, 'r'), i, ",", i, ",0.5\n");
  const Path path = put(folder / GENERATE("a.csv", "a.csv.gz"), content);
  const auto file = open(path);
  REQUIRE(file->shape() == dnmf::Shape{9000, 2});
  CHECK(file->labels(Axis::rows, {8999, 9000}) == Labels{std::string(60, 'r') + "8999"});
  CHECK(rows_of(path)[7654] == std::vector{7654, 0.5});
  CHECK_THAT(refusal(put(path, content + "last,1,one\n")), Contains("line 9002, column 3"));
}

TEST_CASE("Matrix Market is read in every real kind and symmetry") {
  const Folder folder;
  const auto [content, expected] = GENERATE(table<std::string, Rows>({
      {market("coordinate real symmetric", "2 2 2\n1 1 2\n2 1 1.5"), {{2, 1.5}, {1.5, 0}}},
      {market("coordinate real skew-symmetric", "2 2 1\n2 1 3\n"), {{0, -3}, {3, 0}}},
      {market("coordinate pattern general", "2 2 2\r\n1 2\r\n2 1\r\n"), {{0, 1}, {1, 0}}},
      {market("Coordinate Integer General", "% a\n\n1 2 3\n1 2 1\n% b\n1 1 5\n1 2 2\n"), {{5, 3}}},
      {market("coordinate real general", "1 2 2\n1.0e0 1 +1.5D1\n1 2 .5\n"), {{15, 0.5}}},
      {market("array real general", "2 3\n1\n2\n3\n4\n5\n6\n"), {{1, 3, 5}, {2, 4, 6}}},
      {market("array real symmetric", "2 2\n2\n1\n3\n"), {{2, 1}, {1, 3}}},
      {market("array real skew-symmetric", "3 3\n1\n2\n3\n"), {{0, -1, -2}, {1, 0, -3}, {2, 3, 0}}},
  }));
  CHECK(rows_of(put(folder / "a.mtx", content)) == expected);
}

TEST_CASE("Matrix Market that contradicts its header is refused", "[shared]") {
  const Folder folder;
  const auto [body, message] = GENERATE(table<std::string, std::string>({
      {"3 3 3\n1 1 1.25\n2 2 1.25\n", "holds 2 of the 3"},
      {"3 3 1\n1 1 1\n2 2 1\n", "2 entries, more than the 1"},
      {"3 3 2\n1 1 1\n4 1 1\n", "line 4: row 4, column 1 is outside"},
      {"3 3 1\n0 1 1\n", "counts from 1"},
      {"3 3 1\n1 1 1,5\n", "line 3: '1,5' is not a number"},
      {"3 3 1\n1 1 1 1\n", "one word too many"},
      {"3 3 9000000000000\n1 1 1\n", "can't hold"},
      {"4000000000 4 1\n1 1 1\n", "limit on a side"},
      {"4000000000 4000000000 1\n1 1 1\n", "2^62"},
      {"", "ends within its header"},
  }));
  CHECK_THAT(refusal(put(folder / "a.mtx", market("coordinate real general", body))),
             Contains(message));
}

TEST_CASE("after a survey, a block of Matrix Market is read from its own part of the text",
          "[shared]") {
  const Folder folder;
  std::string body = "1000 2 1000\n";
  for (Index row = 1; row <= 1000; ++row) body += text(row, " 2 ", row, "\n% between\n");
  const std::string content = market("coordinate real general", body);
  const Path path = put(folder / "a.mtx", content);
  const auto file = open(path);
  Index seen = 0;
  file->survey(world(), [&](std::span<dnmf::detail::Entry> some) { seen += std::ssize(some); });
  CHECK(dnmf::detail::sum_of<Index>(world(), seen) == 1000);

  put(path, content.substr(0, content.size() / 2) + std::string(content.size() / 2, '?'));
  double sum = 0;
  file->scan_entries({{100, 300}, {0, 2}}, [&](std::span<dnmf::detail::Entry> some) {
    for (const auto& entry : some) sum += entry.value;
  });
  CHECK(sum == 100 * (101 + 300));
}

TEST_CASE("a list of entries with no banner is not taken for a table") {
  const Folder folder;
  CHECK_THAT(refusal(put(folder / "a.mtx", "2 2 1\n1 1 1\n")), Contains("banner"));
  CHECK_THAT(refusal(put(folder / "a.mtx", market("array complex general", "1 1\n1 1\n"))),
             Contains("complex"));
}

TEST_CASE("a gzip stream that is cut short is refused") {
  const Folder folder;
  const std::string packed = content_of(put(folder / "a.csv.gz", "1,2\n3,4\n5,6\n"));
  CHECK_THAT(refusal(put(folder / "b.csv", packed.substr(0, packed.size() - 6))),
             Contains("cut short"));
}

TEST_CASE("a 10x folder brings its gene names and barcodes") {
  const Folder folder;
  const std::string matrix = market("coordinate integer general", "2 2 2\n1 1 5\n2 2 1\n");
  CHECK_THAT(refusal(folder.path()), Contains("no matrix.mtx"));
  const Path path = put(folder / "s1_matrix.mtx.gz", matrix);
  put(folder / "s1_features.tsv.gz", "g1\tA\tGene Expression\ng2\tB\tGene Expression\n");
  put(folder / "s1_barcodes.tsv", "AAC-1\r\nAAG-1\r\n");
  CHECK(rows_of(folder.path()) == Rows{{5, 0}, {0, 1}});
  CHECK(labels_of(folder.path(), Axis::rows) == Labels{"A", "B"});
  CHECK(labels_of(path, Axis::cols) == Labels{"AAC-1", "AAG-1"});

  put(folder / "s2_matrix.mtx", matrix);
  put(folder / "s2_barcodes.tsv", "AAC-1\n");
  CHECK_THAT(refusal(folder.path()), Contains("s1_matrix.mtx.gz (2 x 2), s2_matrix.mtx"));
  CHECK_THAT(open(folder.path(), {.variable = "s2_matrix.mtx"})->info().warnings.at(1),
             Contains("1 lines for 2 columns"));
  CHECK_THAT(warnings_of(folder.path(), {.variable = "s2_matrix.mtx"}),
             Contains("s2_features.tsv"));
}

TEST_CASE("10x labels may have a header, quotes and R's row names") {
  const Folder folder;
  put(folder / "matrix.mtx", market("coordinate integer general", "2 2 2\n1 1 5\n2 2 1\n"));
  const auto [features, barcodes] = GENERATE(table<std::string, std::string>({
      {"id\tname\ng1\tA\ng2\tB\n", "barcode\nAC-1\nAG-1\n"},
      {"\"g1\"\t\"A\"\n\"g2\"\t\"B\"\n", "\"AC-1\"\n\"AG-1\"\n"},
      {"\"x\"\n\"1\"\t\"A\"\n\"2\"\t\"B\"\n", "\"x\"\n\"1\" \"AC-1\"\n\"2\" \"AG-1\"\n"},
      {"A\nB\n", "\"\",\"x\"\n\"1\",\"AC-1\"\n\"2\",\"AG-1\"\n"},
  }));
  put(folder / "features.tsv", features);
  put(folder / "barcodes.tsv", barcodes);
  CHECK(labels_of(folder.path(), Axis::rows) == Labels{"A", "B"});
  CHECK(labels_of(folder.path(), Axis::cols) == Labels{"AC-1", "AG-1"});
  CHECK(warnings_of(folder.path()).empty());
}

TEST_CASE("features of another type beside genes are left out, unless the options choose") {
  const Folder folder;
  put(folder / "matrix.mtx", market("coordinate integer general", "3 1 3\n1 1 5\n2 1 90\n3 1 1\n"));
  put(folder / "features.tsv",
      "g1\tA\tGene Expression\nx\tCD3\tAntibody Capture\ng2\tB\tGene Expression\n");
  put(folder / "barcodes.tsv", "AC-1\n");
  const Path& path = folder.path();
  CHECK(rows_of(path) == Rows{{5}, {1}});
  CHECK(labels_of(path, Axis::rows) == Labels{"A", "B"});
  CHECK_THAT(notes_of(path), Contains("`keep_rows='Antibody Capture'`"));
  CHECK(warnings_of(path).empty());
  CHECK(rows_of(path, {.drop_rows = {"Antibody Capture"}}) == Rows{{5}, {1}});
  CHECK(rows_of(path, {.drop_rows = {"Gene Expression"}}) == Rows{{90}});
  for (const char* name : {"Antibody Capture", "CD3"}) {
    CHECK(rows_of(path, {.keep_rows = {name}}) == Rows{{5}, {90}, {1}});
  }
  CHECK(labels_of(path, Axis::rows, {.row_labels = put(folder / "own.txt", "p\nq\nr\n")}) ==
        Labels{"p", "r"});

  put(folder / "features.tsv", "p1\tA\tPeaks\nx\tCD3\tAntibody Capture\np2\tB\tPeaks\n");
  CHECK_THAT(refusal(path), Contains("'Peaks'") && Contains("`drop_rows`"));
  CHECK(rows_of(path, {.drop_rows = {"Peaks"}}) == Rows{{90}});
  put(folder / "features.tsv", "g1\tA\tprotein_coding\ng3\tC\tlncRNA\ng2\tB\tprotein_coding\n");
  CHECK(rows_of(path).size() == 3);
}

TEST_CASE("a format that is not read is named") {
  const Folder folder;
  const std::string zeros(8, '\0');
  CHECK_THAT(refusal(put(folder / "a", "PAR1" + zeros + "PAR1")), Contains("Parquet"));
  CHECK_THAT(refusal(put(folder / "a", "RIFFsizeWAVEfmt " + zeros)), Contains("WAV"));
  CHECK(rows_of(put(folder / "a", "PAR1,1,2\nPAR2,3,4\n")) == Rows{{1, 2}, {3, 4}});
  put(folder / "zarr.json", "{}");
  CHECK_THAT(refusal(folder.path()), Contains("Zarr"));
}
