// The penalty of a graph: its minimum, its layouts, and what it refuses.
#include <catch2/catch.hpp>
#include <dnmf/dnmf.hpp>

#include "support/cases.hpp"

namespace smooth_tests {

using namespace dnmf;
using Catch::Contains;
using test::Matrix, test::whole, test::world;

/// A ring with some chords, and uneven weights.
Matrix ring(Index size) {
  return test::tabulate(size, size, [&](Index i, Index j) {
    const Index gap = std::abs(i - j);
    return gap == 1 || gap == size - 1 || (gap == 7 && (i + j) % 3 == 0) ? 1 + (i + j) % 4 / 4.0
                                                                         : 0;
  });
}

Graph graph_of(const Matrix& weights) { return wrap(SelfCommunicator{}, weights.view()); }

/// Σ_j g_ij·(x_i − x_j)
Matrix laplacian_times(const Matrix& g, const Matrix& x) {
  return test::tabulate(x.rows, x.cols, [&](Index i, Index c) {
    double sum = 0;
    for (Index j = 0; j < x.rows; ++j) sum += g(i, j) * (x(i, c) - x(j, c));
    return sum;
  });
}

TEST_CASE(
    "every kind of rule ends where the gradient of the loss and the graph's penalty vanishes") {
  const Matrix a = test::planted(24, 15, 3, 1), h = test::planted(3, 15, 9, 2), g = ring(24);
  const double weight = 0.7;
  const auto check = [&](const auto& rule, double beta) {
    const Options options{
        .iterations = 1500, .tolerance = 0, .terms_w = {Smooth{graph_of(g), weight}}};
    const auto fit =
        transform(test::distribute<double>(a, test::Storage::row_major, test::row_grid()), h.view(),
                  rule, options);
    const Matrix w = whole(fit.w), e = w * h, pulls = laplacian_times(g, w);
    const Matrix slopes = test::tabulate(24, 15,
                                         [&](Index i, Index j) {
                                           return (e(i, j) - a(i, j)) * std::pow(e(i, j), beta - 2);
                                         }) *
                          transposed(h);
    double penalty = 0;
    for (std::size_t n = 0; n < w.values.size(); ++n) {
      REQUIRE(std::abs(std::min(w.values[n], slopes.values[n] + weight * pulls.values[n])) < 3e-3);
      penalty += weight / 2 * w.values[n] * pulls.values[n];
    }
    REQUIRE(fit.history.back().loss == Approx(fit.loss + penalty));
  };
  check(Hals{}, 2);
  check(Extrapolated<MuKl>{}, 1);
  check(Newton{1}, 1);
}

TEST_CASE("graphs on both factors give the same fit in every layout") {
  const Matrix a = test::planted(30, 22, 3, 3), rows = ring(30), cols = ring(22);
  const Options options{.rank = 3,
                        .iterations = 10,
                        .tolerance = 0,
                        .terms_w = {Smooth{graph_of(rows), 2}},
                        .terms_h = {Smooth{graph_of(cols), 0.5}}};
  const auto expected =
      factorize(wrap(SelfCommunicator{}, a.view()), Extrapolated<Hals>{}, options);
  for (const test::Case& each : test::some_cases(12, 1)) {
    CAPTURE(each.name);
    const auto fit = factorize(test::distribute<double>(a, each.storage, each.grid),
                               Extrapolated<Hals>{}, each.batcher, options);
    REQUIRE(distance(whole(fit.w), whole(expected.w)) < 1e-9);
    REQUIRE(distance(whole(fit.h), whole(expected.h)) < 1e-9);
  }
}

TEST_CASE("under the automatic solver a graph takes the noise off smooth modes, at any scale") {
  const Matrix modes = test::tabulate(
      120, 2, [](Index i, Index c) { return 1.1 + std::sin(i * M_PI / 60 + 2.0 * c); });
  const Matrix clean = modes * test::planted(2, 8, 9, 4), noise = test::random_matrix(120, 8, 5);
  const Matrix path =
      test::tabulate(120, 120, [](Index i, Index j) { return std::abs(i - j) == 1 ? 1 : 0; });
  const auto error = [&](double weight, double scale) {
    const Matrix a = test::tabulate(
        120, 8, [&](Index i, Index j) { return scale * clean(i, j) * (0.4 + noise(i, j)); });
    const auto fit =
        factorize(test::distribute<float>(a, test::Storage::row_major, test::row_grid()),
                  AutoRule{}, {.rank = 2, .terms_w = {Smooth{graph_of(path), weight}}});
    Matrix found = whole(fit.w) * whole(fit.h);
    for (double& value : found.values) value /= scale;
    return distance(found, clean);
  };
  const double smoothed = error(5, 1);
  REQUIRE(smoothed < 0.65 * error(0, 1));
  REQUIRE(error(5, 1e25) == Approx(smoothed).epsilon(0.05));
}

TEST_CASE("a graph that is lopsided, negative or of another size is refused") {
  const auto a =
      test::distribute<double>(test::planted(12, 9, 2, 1), test::Storage::csr, test::row_grid());
  const auto fitting = [&](const Matrix& g) {
    return factorize(a, Hals{}, {.rank = 2, .terms_w = {Smooth{graph_of(g)}}});
  };
  Matrix g = ring(12);
  g(11, 4) += 1;
  REQUIRE_THROWS_WITH(fitting(g), Contains("not symmetric"));
  g(11, 4) = -1;
  REQUIRE_THROWS_WITH(fitting(g), Contains("row 12, column 5"));
  REQUIRE_THROWS_WITH(fitting(ring(9)), Contains("needs one of 12 x 12"));
}

}  // namespace smooth_tests
