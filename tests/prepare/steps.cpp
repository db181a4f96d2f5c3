// Views of A and the steps of a preparation, against the same arithmetic on a plain matrix.
#include <dnmf/prepare/prepare.hpp>

#include "linalg/matrices.hpp"

namespace {

using namespace dnmf;
using namespace dnmf::detail;
using namespace test::linalg;
using Catch::Matchers::Contains;
using test::Matrix;

const Budget budget{.memory = 1, .threads = 2};

Picks picks_of(const std::vector<Index>& lines, Index among) {
  return {std::ssize(lines), among, budget, [&](Index i) { return lines[i]; }};
}

Matrix part_of(const Matrix& a, const Picks& rows, const Picks& cols) {
  return tabulate(rows.size(), cols.size(), [&](Index i, Index j) { return a(rows[i], cols[j]); });
}

void check_same(const Matrix& found, const Matrix& expected) {
  REQUIRE(Shape{found.rows, found.cols} == Shape{expected.rows, expected.cols});
  Index wrong = 0;
  for_each_entry(expected.view(), [&](Index i, Index j, double value) {
    const bool same = std::isnan(value) ? std::isnan(found(i, j))
                                        : std::abs(found(i, j) - value) <= 1e-10 * std::abs(value);
    wrong += same ? 0 : 1;
  });
  CHECK(wrong == 0);
}

/// The sum of term(entry) over the known entries of a line.
double sum_along(const Matrix& a, Axis axis, Index line, FunctionRef<double(double)> term) {
  double sum = 0;
  for (Index n = 0; n < (axis == Axis::rows ? a.cols : a.rows); ++n) {
    const double value = axis == Axis::rows ? a(line, n) : a(n, line);
    if (!std::isnan(value)) sum += term(value);
  }
  return sum;
}

Matrix scaled(const Matrix& a, Axis axis, FunctionRef<double(Index)> factor) {
  std::vector<double> factors;
  while (std::ssize(factors) < (axis == Axis::rows ? a.rows : a.cols)) {
    factors.push_back(factor(std::ssize(factors)));
  }
  return tabulate(a.rows, a.cols,
                  [&](Index i, Index j) { return a(i, j) * factors[axis == Axis::rows ? i : j]; });
}

Matrix by_the_book(Matrix a, const std::string& steps) {
  using enum PrepareStep::Kind;
  const auto column = [&](Index j, FunctionRef<double(double)> term) {
    return sum_along(a, Axis::cols, j, term);
  };
  const auto known = [&](Index j) { return column(j, [](double) { return 1.0; }); };
  const auto nonzero = [&](Index j) {
    return column(j, [](double x) { return x != 0 ? 1. : 0.; });
  };
  for (const PrepareStep& step : parse_steps(steps)) {
    if (step.kind == clip || step.kind == log1p) {
      a = tabulate(a.rows, a.cols, [&](Index i, Index j) {
        return step.kind == log1p ? std::log1p(a(i, j)) : a(i, j) < 0 ? 0 : a(i, j);
      });
    } else if (step.kind == min_rows) {
      a = part_of(a, Picks{a.rows},
                  Picks::where(a.cols, {}, [&](Index j) { return nonzero(j) >= step.amount; }));
    } else if (step.kind == total) {
      a = scaled(a, Axis::rows, [&](Index i) {
        const double sum = sum_along(a, Axis::rows, i, [](double x) { return x; });
        return sum > 0 ? step.amount / sum : 1;
      });
    } else if (step.kind == tfidf) {
      a = scaled(a, Axis::cols,
                 [&](Index j) { return std::log((1 + known(j)) / (1 + nonzero(j))) + 1; });
      a = scaled(a, Axis::rows, [&](Index i) {
        const double squares = sum_along(a, Axis::rows, i, [](double x) { return x * x; });
        return squares > 0 ? 1 / std::sqrt(squares) : 1;
      });
    } else {
      a = scaled(a, Axis::cols, [&](Index j) {
        const double mean = column(j, [](double x) { return x; }) / known(j);
        const double squares = column(j, [&](double x) { return (x - mean) * (x - mean); });
        return squares > 0 ? std::sqrt(known(j) / squares) : 1;
      });
    }
  }
  return a;
}

/// Whole numbers, with an empty row, an empty column, and columns that get rarer.
Matrix counts(Index rows, Index cols) {
  const Matrix noise = uniform(rows, cols, 5);
  return tabulate(rows, cols, [&](Index i, Index j) {
    const double count = std::floor(9 * noise(i, j) - 8.0 * j / cols);
    return i == 2 || j == 1 ? 0 : std::max(count, 0.0);
  });
}

Matrix prepared(const AnyMatrix<double>& a, const std::string& steps, bool holds,
                const Learning& how = {}) {
  MatrixView<double> view{a, budget};
  learn(view, parse_steps(steps), how);
  if (!holds) finish_measuring(view, how);
  const AnyMatrix<double> result = holds ? view.held() : view.streamed();
  CHECK(BlockReader<double>{result}.is_sparse() == BlockReader<double>{a}.is_sparse());
  return collect(result);
}

}  // namespace

TEST_CASE("Steps give the textbook's matrix in every layout and storage, held or streamed") {
  const std::string steps = GENERATE("min-rows=12,total=100,log1p", "total=7,min-rows=12,scale",
                                     "min-rows=9,tfidf", "tfidf,min-rows=12,total=3");
  CAPTURE(steps);
  const Matrix a = counts(23, 17), expected = by_the_book(a, steps);
  REQUIRE((expected.cols > 3 && expected.cols < 16));
  in_every_form(a, [&](const AnyMatrix<double>& matrix) {
    for (const bool holds : {false, true}) check_same(prepared(matrix, steps, holds), expected);
  });
}

TEST_CASE("A matrix of many pieces is prepared like a small one") {
  const Matrix a = counts(330, 110);
  const Matrix expected = by_the_book(a, "min-rows=150,total=10,scale");
  in_some_forms(a, [&](const AnyMatrix<double>& matrix) {
    check_same(prepared(matrix, "min-rows=150,total=10,scale", true), expected);
  });
}

TEST_CASE("Columns whose sums exceed the cap are learnt a strip at a time") {
  if (test::world().size() > 1) return;
  const Matrix a = counts(4, 120'000), expected = by_the_book(a, "total=10,scale");
  for (const Kept kept : {Kept::dense, Kept::csr}) {
    const Matrix found = prepared(spread(a, Cut::rows, kept), "total=10,scale", false);
    check_same(found, expected);
  }
}

TEST_CASE("NaN stays NaN and has no part in what is learnt, and clip leaves it alone") {
  const Matrix whole = affine(counts(23, 17), 1, -1);
  const Matrix a = tabulate(
      23, 17, [&](Index i, Index j) { return (i + 2 * j) % 7 == 0 ? std::nan("") : whole(i, j); });
  const std::string steps = "clip,min-rows=4,scale,tfidf";
  in_some_forms(a, [&](const AnyMatrix<double>& matrix) {
    check_same(prepared(matrix, steps, true, {.allows_nan = true}), by_the_book(a, steps));
  });
}

TEST_CASE("A bad entry is named by its place in the input, even in a column that is dropped") {
  const double bad = GENERATE(-2.0, std::nan(""), HUGE_VAL);
  const Matrix whole = counts(23, 17);
  const Matrix a =
      tabulate(23, 17, [&](Index i, Index j) { return i == 20 && j == 1 ? bad : whole(i, j); });
  CHECK_THROWS_WITH(prepared(spread(a), "min-rows=9,log1p", true), Contains("row 21, column 2"));
}

TEST_CASE("A column that is constant but for rounding is not scaled") {
  const Matrix a = tabulate(8, 2, [](Index i, Index j) {
    return j == 0 ? 4.0 * (i % 2) : i % 2 == 0 ? 0.3F : std::nextafter(0.3F, 1.0F);
  });
  MatrixView<double> view{spread(a), budget};
  const PerLine<double> divisors = learn(view, parse_steps("scale"), {.single = true})[0].values;
  CHECK(divisors[0] == 2);
  CHECK(divisors[1] == 1);
}

TEST_CASE("The variable columns are those that vary more than their mean explains") {
  const Matrix noise = uniform(200, 40, 8);
  const Matrix a = tabulate(200, 40, [&](Index i, Index j) {
    const double plain = std::round(5 + j + std::sqrt(5 + j) * (3 * noise(i, j) - 1.5));
    return j % 10 == 3 ? plain * (i % 4 == j / 10 ? 3 : 0) : plain;
  });
  in_some_forms(a, [&](const AnyMatrix<double>& matrix) {
    check_same(prepared(matrix, "variable=4,scale", false),
               by_the_book(part_of(a, Picks{200}, picks_of({3, 13, 23, 33}, 40)), "scale"));
  });
  CHECK(prepared(spread(a), "variable=41", true).cols == 40);
}

TEST_CASE("Steps that see the same values share a read, and rows are measured on the way") {
  const AnyMatrix<double> a = spread(counts(23, 17), Cut::rows, Kept::streamed);
  for (const auto& [steps, reads] : {std::pair{"clip,total=5,log1p", 0},
                                     {"min-rows=3,tfidf", 1},
                                     {"variable=17,scale", 1},
                                     {"total=5,log1p,scale", 1}}) {
    MatrixView<double> view{a, budget};
    learn(view, parse_steps(steps), {});
    CHECK(view.bytes_read() <= reads * a.block().shape().size() * 8);
    CHECK(view.bytes_read() >= reads * a.block().shape().size() * 7);
  }
}

TEST_CASE("Replaying on new rows with shuffled columns gives what the fit saw") {
  const std::string steps = "total=7,min-rows=12,scale,tfidf";
  const Matrix a = counts(23, 17), expected = by_the_book(a, steps);
  MatrixView<double> fitted{spread(a), budget};
  const std::vector<PrepareStep> learnt = learn(fitted, parse_steps(steps), {});

  const Picks rows = picks_of({0, 5, 6, 9, 22}, 23);
  const Picks columns{17, 17, budget, [](Index j) { return j * 5 % 17; }};
  in_some_forms(part_of(a, rows, columns), [&](const AnyMatrix<double>& fresh) {
    MatrixView<double> view{fresh, budget};
    Picks of_h = columns;
    replay(view, restricted_steps(learnt, of_h, budget), {});
    REQUIRE(of_h.size() == expected.cols);
    check_same(collect(view.held()), part_of(expected, rows, of_h));
  });
}

TEST_CASE("A mask whose lines are in another order hides the right entries") {
  const Matrix a = counts(9, 7), mask = uniform(11, 8, 3, 0.4);
  const bool rises = GENERATE(false, true);
  const Picks rows = picks_of(rises ? std::vector<Index>{0, 1, 3, 4, 5, 6, 7, 9, 10}
                                    : std::vector<Index>{9, 10, 0, 4, 3, 2, 7, 8, 5},
                              11);
  const Picks cols = picks_of(
      rises ? std::vector<Index>{1, 2, 3, 4, 5, 6, 7} : std::vector<Index>{6, 0, 1, 7, 4, 3, 2}, 8);
  const Matrix hidden = tabulate(
      9, 7, [&](Index i, Index j) { return mask(rows[i], cols[j]) == 0 ? std::nan("") : a(i, j); });
  const Picks later = picks_of({0, 2, 3, 6}, 7);
  in_some_forms(a, [&](const AnyMatrix<double>& matrix) {
    for (const Kept kept : all_storages) {
      const Layout layout = layout_to_pick_from(matrix.layout(), rows, cols);
      const MatrixView<double> arranged{spread_over<double>(test::world(), layout, mask, kept),
                                        matrix.layout(), rows, cols, budget};
      check_same(collect(arranged.streamed()), part_of(mask, rows, cols));
      MatrixView<double> view{matrix, budget};
      view.hide(arranged);
      view.select(Axis::cols, later);
      check_same(collect(view.held()), part_of(hidden, Picks{9}, later));
    }
  });
}

TEST_CASE("Stored zeros stay, and a wrapped buffer is never written to") {
  const std::array<Index, 3> offsets{0, 3, 5};
  const std::array<SparseIndex, 5> indices{0, 1, 2, 0, 2};
  const std::array values{0.0, -1.0, 4.0, 3.0, 0.0};
  const AnyMatrix<double> a{
      SelfCommunicator{},
      {{}, {0, 2}, {0, 3}},
      SparseBlock<double>{{2, 3, offsets.data(), indices.data(), values.data()}}};
  MatrixView<double> view{a, budget};
  learn(view, parse_steps("clip,scale"), {.observed_only = true});
  const AnyMatrix<double> result = view.held(true);
  const SparseView<double> found = std::get<SparseBlock<double>>(result.local()).view();
  CHECK(std::vector(found.values, found.values + found.entries()) ==
        std::vector{0., 0., 2., 2., 0.});
  CHECK(values[1] == -1);
}

TEST_CASE("A block that dnmf owns is prepared where it lies") {
  const Matrix a = counts(23, 17);
  for (const Kept kept : {Kept::dense, Kept::dense_by_cols, Kept::csr, Kept::csc}) {
    const AnyMatrix<double> matrix = spread(a, Cut::rows, kept);
    MatrixView<double> view{matrix, budget};
    learn(view, parse_steps("scale,total=2"), {});
    view.held(true);
    check_same(collect(matrix), by_the_book(a, "scale,total=2"));
  }
}

TEST_CASE("A list of steps is read back as it is written, and a wrong one is refused by name") {
  CHECK(parse_steps("").empty());
  CHECK(parse_steps("clip, total=1e4")[1].spelling() == "total=10000");
  CHECK(parse_steps("variable=2e5")[0].spelling() == "variable=200000");
  for (const std::string wrong : {"log", "shared", "total", "total=0", "total=nan", "variable=1.5",
                                  "min-rows=-1", "min-rows=3x", "scale=2"}) {
    CHECK_THROWS_WITH(parse_steps("clip," + wrong), Contains("'" + wrong + "'"));
  }
  CHECK_THROWS_WITH(parse_steps("clip,"), Contains("no step"));
  CHECK_THROWS_WITH(prepared(spread(counts(9, 7)), "min-rows=10", true), Contains("no column"));
}
