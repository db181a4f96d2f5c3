// Fits of pieces as they arrive: how good they are, their layouts, and their checkpoints.
#include <catch2/catch.hpp>
#include <dnmf/dnmf.hpp>

#include "support/cases.hpp"

namespace online_tests {

using namespace dnmf;
using Catch::Contains;
using test::Matrix, test::Storage, test::whole, test::world;

constexpr Index length = 40, components = 4;

/// Rows that mix some modes, with 15% noise. The last mode is absent before row `late`.
Matrix lines_of(Index count, Index late, unsigned seed) {
  std::mt19937 random{seed};
  const auto uniform = [&] { return (random() % 1000 + 0.5) / 1000; };
  const Matrix modes =
      test::tabulate(components, length, [&](Index, Index) { return std::pow(uniform(), 4); });
  Matrix a = test::tabulate(count, components,
                            [&](Index i, Index c) {
                              return c + 1 == components && i < late ? 0 : std::pow(uniform(), 3);
                            }) *
             modes;
  for (double& value : a.values) value *= 0.85 + 0.3 * uniform();
  return a;
}

/// Feeds an online fit the rows of a matrix, as rows or as columns.
struct Feeder {
  explicit Feeder(const OnlineOptions& options, Storage storage = Storage::row_major)
      : adds(options.adds), storage(storage), fit(world(), size(), options) {}

  Index size() const {
    return adds == Axis::rows ? length : piece(Matrix{1, length}, {0, 1}).block().rows.size();
  }
  AnyMatrix<double> piece(const Matrix& a, Range rows) const {
    const Matrix part =
        test::tabulate(rows.size(), a.cols, [&](Index i, Index j) { return a(rows.begin + i, j); });
    return test::distribute<double>(adds == Axis::rows ? part : transposed(part), storage,
                                    test::row_grid());
  }
  void feed(const Matrix& a, Range rows, Index step) {
    detail::for_each_piece(rows, step, [&](Range some) { fit.add(piece(a, some)); });
  }
  Matrix modes() const {
    return adds == Axis::rows ? whole(fit.modes()) : transposed(whole(fit.modes()));
  }

  Axis adds;
  Storage storage;
  OnlineFit<double> fit;
};

double error_of(const Matrix& modes, const Matrix& a, double beta, bool missing = false) {
  return transform(wrap(SelfCommunicator{}, a.view()), modes.view(), AutoRule{beta},
                   {.missing = missing})
      .relative_error;
}

TEST_CASE("one pass comes near a fit of all, and finds a component that appears halfway") {
  const auto [beta, adds, step, missing] =
      GENERATE(table<double, Axis, Index, bool>({{2, Axis::rows, 50, false},
                                                 {1, Axis::cols, 20, false},
                                                 {2, Axis::cols, 4, false},
                                                 {1.5, Axis::rows, 100, true}}));
  CAPTURE(beta, step);
  Matrix a = lines_of(600, 300, 1);
  for (std::size_t e = 0; missing && e < a.values.size(); e += 7) a.values[e] = std::nan("");
  Feeder online{{.rank = components, .adds = adds, .beta = beta, .missing = missing}};
  online.feed(a, {0, a.rows}, step);
  const auto all = factorize(wrap(SelfCommunicator{}, a.view()), AutoRule{beta},
                             {.rank = components, .missing = missing});
  REQUIRE(online.fit.lines() == a.rows);
  REQUIRE(error_of(online.modes(), a, beta, missing) < 1.05 * all.relative_error);
}

TEST_CASE("forgetting lets the modes follow a change") {
  const Matrix old = lines_of(400, 0, 2), recent = lines_of(200, 0, 3);
  const auto error = [&](double forget) {
    Feeder online{{.rank = components, .forget = forget}};
    online.feed(old, {0, old.rows}, 100);
    online.feed(recent, {0, recent.rows}, 20);
    return error_of(online.modes(), recent, 2);
  };
  const double forgetting = error(0.97);
  REQUIRE(forgetting < 0.1);
  REQUIRE(forgetting < 0.9 * error(1));
}

TEST_CASE("a piece's coefficients explain it with the modes, from the first snapshot on") {
  const Matrix a = lines_of(6, 0, 4);
  Feeder online{{.rank = components}};
  REQUIRE(whole(online.fit.add(online.piece(Matrix{1, length}, {0, 1}))).values ==
          std::vector<double>(components));
  for (Index i = 0; i < components; ++i) {
    const Matrix coefficients = whole(online.fit.add(online.piece(a, {i, i + 1})));
    const Matrix snapshot = test::tabulate(1, length, [&](Index, Index j) { return a(i, j); });
    REQUIRE(distance(transposed(coefficients) * online.modes(), snapshot) < 0.02);
  }
}

TEST_CASE("a resumed online fit ends as the unbroken one does, whatever the storage") {
  const test::Folder folder;
  const Matrix a = lines_of(120, 0, 5);
  const OnlineOptions options{.rank = components,
                              .adds = GENERATE(Axis::rows, Axis::cols),
                              .beta = GENERATE(2.0, 1.0),
                              .forget = 0.99};
  Feeder unbroken{options}, resumed{options, Storage::csc};
  REQUIRE(!resumed.fit.resume(folder.path()));
  unbroken.feed(a, {0, 60}, 30);
  unbroken.fit.checkpoint(folder.path());
  unbroken.feed(a, {60, 120}, 20);
  REQUIRE((resumed.fit.resume(folder.path()) && resumed.fit.lines() == 60));
  resumed.feed(a, {60, 120}, 20);
  REQUIRE(distance(resumed.modes(), unbroken.modes()) < 1e-4);
  REQUIRE_THROWS_WITH(Feeder({.rank = 2}).fit.resume(folder.path()), Contains("other settings"));
}

TEST_CASE("a bad piece is refused, and the online fit goes on as if it had not come") {
  Matrix a = lines_of(40, 0, 6);
  Feeder spared{{.rank = components}}, tried{{.rank = components}};
  spared.feed(a, {0, 40}, 20);
  tried.feed(a, {0, 20}, 20);
  Matrix negative = a;
  negative(1, 33) = -1;
  REQUIRE_THROWS_WITH(tried.feed(negative, {0, 2}, 2), Contains("row 34, column 2"));
  REQUIRE_THROWS_WITH(tried.feed(Matrix{1, 9}, {0, 1}, 1), Contains("must have 40 rows"));
  tried.feed(a, {20, 40}, 20);
  REQUIRE(tried.modes().values == spared.modes().values);
  REQUIRE_THROWS_WITH(Feeder({.rank = 2, .forget = 0}), Contains("forget"));
}

}  // namespace online_tests
