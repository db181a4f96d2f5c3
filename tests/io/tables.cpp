// What in a table is data: nothing else is fitted, and nothing goes without a word.
#include "files.hpp"

#include <random>

namespace {

using namespace test;
using Catch::Contains;
using dnmf::ReadOptions;
using dnmf::detail::text;

Rows counts() { return {{5, 7}, {0, 3}, {9, 1}}; }

}  // namespace

TEST_CASE("columns and lines with no numbers are left out, and the counts remain") {
  const Folder folder;
  const std::string content =
      GENERATE(as<std::string>{}, "id,s1,group,s2\ng1,5,u,7\ng2,0,u,3\ng3,9,v,1\n",
               "s1,s2,id\n5,7,g1\n0,3,g2\n9,1,g3\n",
               "#1.2\n3\t2\nName\tDescription\ts1\ts2\ng1\tna\t5\t7\ng2\tna\t0\t3\ng3\tna\t9\t1\n",
               "#1.3\n3\t2\t1\t1\nid\tentrez\ts1\ts2\ndose\tna\t10\t20\n"
               "g1\t71\t5\t7\ng2\t12\t0\t3\ng3\t99\t9\t1\n",
               "!Series_title\t\"A study\"\n\n!Sample_channel_count\t\"1\"\t\"1\"\n!table_begin\n"
               "\"ID_REF\"\t\"s1\"\t\"s2\"\n\"g1\"\t5\t7\n\"g2\"\t0\t3\n\"g3\"\t9\t1\n!table_end\n",
               "# Program:counter\nGeneid\tChr\tStart\ts1\ts2\n"
               "g1\tc1;c1\t10;90\t5\t7\ng2\tc1\t4\t0\t3\ng3\tc2;c2\t7;8\t9\t1\n",
               "group,u,u\nid,s1,s2\ngene,,\ng1,5,7\ng2,0,3\ng3,9,1\n");
  CAPTURE(content);
  const Path path = put(folder / "a.txt", content);
  CHECK(rows_of(path) == counts());
  CHECK(labels_of(path, Axis::rows) == Labels{"g1", "g2", "g3"});
  CHECK(labels_of(path, Axis::cols) == Labels{"s1", "s2"});
  CHECK(rows_of(path, {}, dnmf::Block{{1, 3}, {1, 2}}) == Rows{{3}, {1}});
  CHECK(warnings_of(path).empty());
}

TEST_CASE("lines and columns without values are left out with a note") {
  const Folder folder;
  const auto [content, note] = GENERATE(table<std::string, std::string>({
      {"id,s1,s2\n,mg,mg\ng1,5,7\ng2,0,3\ng3,9,1\n", "line 2"},
      {"id,s1,s2\ntreatment,none yet,drug\ng1,5,7\ng2,0,3\ng3,9,1\n", "`skip_lines=1`"},
      {"id,s1,dose,s2\ng1,5,4uM,7\ng2,0,8uM,3\ng3,9,1uM,1\n", "column 'dose'"},
      {"id,s1,failed,s2\ng1,5,NA,7\ng2,0,NA,3\ng3,9,,1\n", "column 'failed'"},
      {"id,s1,s2\ng1,5,7\ng2,0,3\ng3,9,1\n\nSource: a lab,,\n", "line 6"},
  }));
  const Path path = put(folder / "a.csv", content);
  CHECK(rows_of(path) == counts());
  CHECK(labels_of(path, Axis::cols) == Labels{"s1", "s2"});
  CHECK_THAT(notes_of(path), Contains(note));
  CHECK(warnings_of(path).empty());
}

TEST_CASE("a line of empty cells that shifts unlabelled rows draws a warning") {
  const Folder folder;
  const Path path = put(folder / "a.csv", "s1,s2\n5,7\n,\n0,3\n9,1\n");
  CHECK(rows_of(path) == counts());
  CHECK_THAT(warnings_of(path), Contains("line 3"));
}

TEST_CASE("numbers that a table shows to be no data are left out, and can be kept or dropped") {
  const Folder folder;
  const auto [content, rows, cols] = GENERATE(table<std::string, Labels, Labels>({
      {"Geneid,Chr,Start,End,Strand,Length,a,b\n"
       "g1,c,10,1000,+,990,5,7\ng2,c,10,1001,-,991,0,3\ng3,c,10,900,+,890,9,1\n",
       {},
       {"Start", "End", "Length"}},
      {"gene,a,b,length\nA,5,7,90\nB,0,3,12\nC,9,1,77\n", {}, {"length"}},
      {"gene,Entrez_Gene_Id,a,b\nA,7157,5,7\nB,0,0,3\nC,NA,9,1\n", {}, {"Entrez_Gene_Id"}},
      {"Wavelength (nm),a,b\n400.5,5,7\n401,0,3\n401.5,9,1\n", {}, {"Wavelength (nm)"}},
      {"id,a,b\n17,5,7\n3,0,3\n8,9,1\n", {}, {"id"}},
      {"x1,x2,class\n5,7,1\n0,3,0\n9,1,1\n", {}, {"class"}},
      {"id,total,a,b\ng1,12,5,7\ng2,3,0,3\ng3,10,9,1\nSumme,25,14,11\n", {"Summe"}, {"total"}},
      {"id,a,b\ng1,5,7\ng2,0,3\ng3,9,1\nMean,4.67,3.67\nSD,4.5,3.1\n", {"Mean", "SD"}, {}},
      {"id,a,b\ng1,5,7\ng2,0,3\nSubtotal,5,10\ng3,9,1\nTotal,14,11\n", {"Subtotal", "Total"}, {}},
      {"g1,5,7\nN_unmapped,90,80\ng2,0,3\ng3,9,1\n__ambiguous,4,2\nTotal,108,93\n",
       {"N_unmapped", "__ambiguous", "Total"},
       {}},
      {",a,b,__no_feature\ns1,5,7,90\ns2,0,3,80\ns3,9,1,70\n", {}, {"__no_feature"}},
      {"id,a,b\nm/z,400,410\ng1,5,7\ng2,0,3\ng3,9,1\n", {"m/z"}, {}},
  }));
  CAPTURE(content);
  const Path path = put(folder / "a.csv", content);
  CHECK(rows_of(path) == counts());
  CHECK(warnings_of(path).empty());
  for (const Labels& names : {rows, cols}) {
    for (const std::string& name : names) CHECK_THAT(notes_of(path), Contains(name));
  }
  CHECK(rows_of(path, {.drop_rows = rows, .drop_columns = cols}) == counts());
  CHECK(open(path, {.keep_rows = rows, .keep_columns = cols})->shape() ==
        dnmf::Shape{3 + std::ssize(rows), 2 + std::ssize(cols)});
}

TEST_CASE("an ID or an axis names the rows where nothing else does") {
  const Folder folder;
  const Path path = put(folder / "a.csv", "time,a,b\n0.5,5,7\n1,0,3\n2,9,1\nTotal,14,11\n");
  CHECK(rows_of(path) == counts());
  CHECK(labels_of(path, Axis::rows) == Labels{"0.5", "1", "2"});
  put(path, "sample,400,410\n7,5,7\n2,0,3\n4,9,1\n");
  CHECK(rows_of(path) == counts());
  CHECK(labels_of(path, Axis::cols) == Labels{"400", "410"});
}

TEST_CASE("a total is known after any drops, in a long table, and under other labels") {
  const Folder folder;
  const Path path = put(folder / "a.csv",
                        "id,a,b,c,Total\nx,1,2,3,6\ny,4,5,6,15\nz,7,8,0,15\nTotal,12,15,9,36\n");
  CHECK(rows_of(path, {.drop_rows = {"y"}, .drop_columns = {"b"}}) == Rows{{1, 3}, {7, 0}});
  for (const char* names : {"p\nq\nr\n", "p\nq\nr\ns\n"}) {
    const Path file = put(folder / "names.txt", names);
    CHECK(labels_of(path, Axis::rows, {.row_labels = file}) == Labels{"p", "q", "r"});
    CHECK(labels_of(path, Axis::cols, {.column_labels = file}) == Labels{"p", "q", "r"});
  }
  CHECK(open(path, {.keep_columns = {"a"}})->shape() == dnmf::Shape{3, 3});
  CHECK_THAT(refusal(path, {.keep_rows = {"total"}}), Contains("no row 'total'"));
  CHECK_THAT(refusal(path, {.drop_rows = {"x"}, .keep_rows = {"x"}}), Contains("both"));

  std::string content = "id,a,b\n";
  for (Index i = 0; i < 9000; ++i) content += text("row ", i, ",1,", i % 2, "\n");
  CHECK(open(put(path, content + "Total,9000,4500\n"))->shape().rows == 9000);
  CHECK(open(put(path, content + "Total,7000,4500\n"))->shape().rows == 9001);
}

TEST_CASE("what can't be told from the file is refused, with the option for each reading") {
  const Folder folder;
  struct Case {
    std::string content;
    std::string advice;
    ReadOptions as_no_data;
    ReadOptions as_data;
  };
  const Case each = GENERATE(Case{"k,a,b\n4000,5,7\n3998,0,3\n3996,9,1\n",
                                  "`label_columns=1`",
                                  {.label_columns = 1},
                                  {.keep_columns = {"k"}}},
                             Case{"1990,5,7\n1991,0,3\n1995,9,1\n",
                                  "`label_columns=0`",
                                  {.label_columns = 1},
                                  {.label_columns = 0}},
                             Case{"place,2019,2020\nu,5,7\nv,0,3\nw,9,1\n",
                                  "`header=yes`",
                                  {.header = true},
                                  {.header = false}},
                             Case{"id,length,a,b\nu,900,5,7\nv,1200,0,3\nw,450,9,1\n",
                                  "`drop_columns=length`",
                                  {.drop_columns = {"length"}},
                                  {.keep_columns = {"length"}}},
                             Case{"id,a,b\nu,5,7\n# x,1,1\nv,0,3\nw,9,1\n",
                                  "line 3",
                                  {.drop_rows = {"# x"}},
                                  {.keep_rows = {"# x"}}});
  CAPTURE(each.content);
  const Path path = put(folder / "a.csv", each.content);
  CHECK_THAT(refusal(path), Contains(each.advice));
  CHECK(rows_of(path, each.as_no_data) == counts());
  CHECK(open(path, each.as_data)->shape().size() > 6);
}

TEST_CASE("values that are spelled as words never vanish") {
  const Folder folder;
  const auto [content, place] = GENERATE(table<std::string, std::string>({
      {"id,s1,s2\ng0,err,bad\ng1,5,7\ng2,0,3\n", "line 2, column 2"},
      {"id,s1\nfirst,#VALUE!\nnext,5\nlast,3\n", "line 2, column 2"},
      {"a,b\n1,2\n#DIV/0!,#DIV/0!\n3,4\n", "line 3, column 1"},
      {"id,s1,share\ng1,5,4%\ng2,0,8%\n", "line 2, column 3"},
      {"id,share,s1\ng1,4%,5\ng2,8%,0\n", "line 2, column 2"},
      {"a,b,c\nn.d.,1,2\nn.d.,3,4\nn.d.,2,2\n0.5,1,1\n", "line 2, column 1"},
      {"#1.2\n3\t1\nName\tDescription\ts1\ng1\tna\t5\ng2\tna\t0\n", "promises 3 rows"},
  }));
  CHECK_THAT(refusal(put(folder / "a.csv", content)), Contains(place));
}

TEST_CASE("a name that a message offers for a command stays text") {
  const Folder folder;
  const auto advice = [&](const std::string& name) {
    return notes_of(put(folder / "a.csv", "id,a,b\nx,1,2\ny,3,4\n" + name + ",4,6\n"));
  };
  CHECK_THAT(advice("total $(x)"), Contains("`keep_rows='total $(x)'`"));
  CHECK_THAT(advice("total '; x"), Contains("; `keep_rows` "));
}

TEST_CASE("ordinary tables are read whole, with no message") {
  const Folder folder;
  const auto check_whole = [&](const std::string& content, dnmf::Shape shape) {
    CAPTURE(content);
    const auto file = open(put(folder / "a.csv", content));
    CHECK(file->shape() == shape);
    CHECK(file->info().notes.size() == 1);  // the layout
    CHECK(file->info().warnings.empty());
  };
  std::mt19937_64 random{1};
  Labels words{"length", "start", "end", "total", "class", "time", "id", "year", "sample", "mean"};
  for (const dnmf::Shape shape : {dnmf::Shape{5, 4}, {12, 3}, {200, 3}, {30, 40}, {30, 1}}) {
    for (int form = 0; form < 9; ++form) {
      const bool has_header = form % 3 > 0;
      const bool has_labels = form % 3 > 1;
      std::string content = has_labels ? "id," : "";
      for (Index j = 0; has_header && j < shape.cols; ++j) {
        content += text("c", j, j + 1 < shape.cols ? "," : "\n");
      }
      for (Index n = 0; n < shape.size(); ++n) {
        if (has_labels && n % shape.cols == 0) content += text("r", n, ",");
        content += text(random() % std::array{4, 300, 1000}[form / 3], form >= 6 ? ".5" : "",
                        (n + 1) % shape.cols == 0 ? "\n" : ",");
      }
      check_whole(content, shape);
    }
  }
  for (std::size_t turn = 0; turn < words.size(); ++turn) {
    std::ranges::rotate(words, words.begin() + 1);
    std::string content;
    for (const std::string& word : words) content += "," + word;
    for (Index n = 0; n < 200; ++n) {
      content += text(n % 10 == 0 ? text("\ndocument ", n) : "", ",",
                      std::max<Index>(Index(random() % 5) - 2, 0));
    }
    check_whole(content, {20, 10});
    for (std::size_t n = 1; n + 1 < words.size(); ++n) {
      content.replace(content.find("," + words[n] + ",") + 1, words[n].size(), text("term", n));
    }
    check_whole(content, {20, 10});
  }
  check_whole("fish,length,width,weight\npike,48,5.1,700\nperch,22,3.3,130\nroach,19,3,87\n",
              {3, 3});
  check_whole("NO,NO2,O3\n12,40,31\n7,22,50\n30,61,12\n9,30,44\n", {4, 3});
  check_whole("id,a,b,TNMOC,Total N\nx,1,2,3,40\ny,4,5,9,31\nz,7,1,8,52\n", {3, 4});
  check_whole("age,name,a,b\n31,Ann,5,7\n45,Bob,0,3\n", {2, 3});
}

TEST_CASE("quotes and an empty corner show numbers to be names") {
  const Folder folder;
  const auto [content, rows] = GENERATE(table<std::string, Labels>({
      {"\"400\",\"350\"\n5,7\n0,3\n9,1\n", {}},
      {"\"id\",\"400\",\"350\"\n\"17\",5,7\n\"3\",0,3\n\"8\",9,1\n", {"17", "3", "8"}},
      {",400,350\n0.0,5,7\n0.5,0,3\n1.0,9,1\n", {"0.0", "0.5", "1.0"}},
  }));
  const Path path = put(folder / "a.csv", content);
  CHECK(rows_of(path) == counts());
  CHECK(labels_of(path, Axis::rows) == rows);
  CHECK(labels_of(path, Axis::cols) == Labels{"400", "350"});
  CHECK(rows_of(put(path, "0,1,2\n3,4.5,5\n")) == Rows{{0, 1, 2}, {3, 4.5, 5}});
}

TEST_CASE("a label may start as a comment does, and a comment among the rows is mentioned") {
  const Folder folder;
  const Path path =
      put(folder / "a.csv", ",a,b\n# of visits,5,7\n# a, remark\n##ing,0,3\n!x,9,1\n");
  CHECK(rows_of(path) == counts());
  CHECK(labels_of(path, Axis::rows) == Labels{"# of visits", "##ing", "!x"});
  CHECK_THAT(notes_of(path), Contains("as comments: line 3"));
  CHECK(rows_of(put(path, "tag,a,b\n#x,5,7\n#y,0,3\n#z,9,1\n")) == counts());
  CHECK(rows_of(put(path, "5,7\n# 1,2\n0,3\n9,1\n")) == counts());
}

TEST_CASE("rows and columns of unknown values stay where values may be unknown") {
  const Folder folder;
  const Rows expected{{unknown, unknown}, {1, 2}, {unknown, unknown}, {3, 4}};
  for (const char* labelled : {"id,a,b\nw,,\nx,1,2\ny,,\nz,3,4\n", "w,,\nx,1,2\ny,NA,\nz,3,4\n"}) {
    CHECK(rows_of(put(folder / "a.csv", labelled)) == expected);
  }
  for (const char* bare : {"a,b\n,\n1,2\n,\n3,4\n", ",\n1,2\n,\n3,4\n"}) {
    const Path path = put(folder / "a.csv", bare);
    CHECK(rows_of(path, {.missing = true}) == expected);
    CHECK(rows_of(path) == Rows{{1, 2}, {3, 4}});
  }
  CHECK(rows_of(put(folder / "a.csv", "a,b,c\n1,,2\n"), {.missing = true}) ==
        Rows{{1, unknown, 2}});
}

TEST_CASE("a column is judged by the whole table, not by its first lines") {
  const Folder folder;
  std::string content = "id,a,late,remark,b\n";
  for (Index i = 0; i < 2000; ++i) content += text(std::string(40, 'r'), i, ",1,,,2\n");
  const Path path = put(folder / "a.csv", content + "last,1,8,fine,2\n");
  for (const bool missing : {false, true}) {
    CHECK(labels_of(path, Axis::cols, {.missing = missing}) == Labels{"a", "late", "b"});
  }
  CHECK(rows_of(path).back() == std::vector<double>{1, 8, 2});
}

TEST_CASE("a first column whose values start late is data") {
  const Folder folder;
  const std::string header = GENERATE("", "late,name,b\n");
  const std::string gap = GENERATE("", "NA", "n.d.");
  std::string content = header;
  for (Index i = 0; i < 2000; ++i) content += text(gap, ",", std::string(40, 'r'), i, ",2\n");
  const Path path = put(folder / "a.csv", content + "8,last,2\n");
  if (gap == "n.d.") {
    CHECK_THAT(refusal(path), Contains("`label_columns"));
  } else {
    CHECK(rows_of(path).back() == std::vector<double>{8, 2});
  }
}

TEST_CASE("triplets become a sparse matrix whose labels are the IDs", "[shared]") {
  const Folder folder;
  const std::string content =
      GENERATE(as<std::string>{},
               "user,item,rating,when\n196,tea,3,881\n22,jam,1,878\n196,jam,5,880\n7,oat,0,886\n",
               "196\ttea\t3\n22\tjam\t1\n196\tjam\t5\n7\toat\t0\n",
               ",u,i,r\n0,196,tea,3\n1,22,jam,1\n2,196,jam,5\n3,7,oat,0\n");
  const Path path = put(folder / "a.csv", content);
  const ReadOptions triplets{.triplets = true};
  const Rows expected{{0, 0, 0}, {1, 0, 0}, {5, 0, 3}};
  CHECK(rows_of(path, triplets) == expected);
  CHECK(labels_of(path, Axis::rows, triplets) == Labels{"7", "22", "196"});
  CHECK(labels_of(path, Axis::cols, triplets) == Labels{"jam", "oat", "tea"});
  CHECK(warnings_of(path, triplets).empty());
  CHECK(rows_of(path, {.drop_rows = {"22"}, .drop_columns = {"oat"}, .triplets = true}) ==
        Rows{{0, 0}, {5, 3}});
  CHECK_THAT(refusal(path), Contains("`triplets`"));
}

TEST_CASE("triplets of bare numbers are noticed, and faults in triplets are named") {
  const Folder folder;
  const Path path = put(folder / "a.txt", "1 4 2\n1 7 5\n2 1 3\n2 4 4\n3 2 1\n3 7 2\n");
  CHECK_THAT(refusal(path), Contains("`triplets`"));
  CHECK(open(path, {.label_columns = 0})->shape() == dnmf::Shape{6, 3});
  std::string shuffled;
  for (Index n = 0; n < 300; ++n) shuffled += text(n * 7 % 20, " ", n * 11 % 23, " ", n % 9, "\n");
  CHECK_THAT(refusal(put(path, shuffled)), Contains("`triplets`"));

  const ReadOptions triplets{.triplets = true};
  CHECK(rows_of(put(path, "a,x,1\nb,x,2\na,x,4\n"), triplets) == Rows{{5}, {2}});
  CHECK_THAT(warnings_of(path, triplets), Contains("'a' and 'x' comes more than once"));
  CHECK_THAT(refusal(put(path, "a,x,1\n,x,2\n"), triplets), Contains("line 2, column 1"));
  CHECK_THAT(refusal(put(path, "a,x,1\nb,x,two\nc,x,3\n"), triplets), Contains("line 2, column 3"));
  for (const char* first : {"u,i,r\nc,y,two\n", "\na,y,two\n", "\nc,y,#DIV/0!\n", "\n7,8,two\n"}) {
    CHECK_THAT(refusal(put(path, text(first, "a,x,1\nb,x,2\n")), triplets),
               Contains("line 2, column 3"));
  }
  CHECK_THAT(refusal(put(path, "1\n2\n"), triplets), Contains("needs three"));
}

TEST_CASE("a point that may set off thousands is refused, until the decimal mark is given") {
  const Folder folder;
  const Path path = put(folder / "a.tsv", "id\ta\tb\nx\t15\t2.000\ny\t0\t7\n");
  CHECK_THAT(refusal(path), Contains("line 2, column 3") && Contains("`decimal=comma`"));
  CHECK(rows_of(path, {.decimal = ','}) == Rows{{15, 2000}, {0, 7}});
  CHECK(rows_of(path, {.decimal = '.'}) == Rows{{15, 2}, {0, 7}});
  CHECK(rows_of(put(path, "1.125,2\n3,4.375\n")) == Rows{{1.125, 2}, {3, 4.375}});
  CHECK(warnings_of(put(folder / "b.tsv", "id\ta\tb\nx\t15\t2.000\ny\t3\t7.250\n")).empty());
}

TEST_CASE("a list of edges is read as triplets of value 1, and never taken for a table") {
  const Folder folder;
  const std::string content =
      GENERATE(as<std::string>{}, "# From\tTo\n1\t2\n1\t3\n1\t4\n2\t3\n2\t4\n3\t4\n",
               "source,target\n2,4\n1,2\n3,4\n1,3\n2,3\n1,4\n", "a b\na c\na d\nb c\nb d\nc d\n",
               "node1;node2\nn 1;n 2\nn 1;n 3\nn 1;n 4\nn 2;n 3\nn 2;n 4\nn 3;n 4\n",
               "user,item\nann,2\nann,3\nann,4\nbob,3\nbob,4\ncy,4\n");
  CAPTURE(content);
  const Path path = put(folder / "a.txt", content);
  CHECK(rows_of(path, {.triplets = true}) == Rows{{1, 1, 1}, {0, 1, 1}, {0, 0, 1}});
  CHECK_THAT(refusal(path), Contains("a list of") && Contains("`triplets`"));
}

TEST_CASE("a list of edges is refused if its first line is in doubt, or a line has other cells") {
  const Folder folder;
  const ReadOptions edges{.triplets = true};
  CHECK_THAT(refusal(put(folder / "a.csv", "ann,tea\nbob,jam\ncy,jam\n"), edges),
             Contains("`header=no`"));
  CHECK_THAT(refusal(put(folder / "b.csv", "1,2\n1,3\n2,3,7\n3,4\n"), edges), Contains("line 3"));
  CHECK_THAT(refusal(put(folder / "c.csv", "1,2\n1,3\n2\n3,4\n"), edges), Contains("line 3"));
}
