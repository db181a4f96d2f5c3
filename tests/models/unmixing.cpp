// The SPA start, the simplex and the minimum volume, against their definitions.
#include "common.hpp"

#include <numbers>

namespace test::models {

/// Mixtures of three spectra, in which no share is above `purest`, with noise of up to 0.5%.
struct Scene {
  explicit Scene(double purest, Index pixels = 400) : shares(random_matrix(pixels, 3, 1)) {
    for (Index i = 0; i < pixels; ++i) {
      // Each pixel lies on an edge of the simplex, or near one.
      const double along = 1 - purest + (2 * purest - 1) * (i / 3 % 21) / 20;
      const double inside = i < pixels / 2 ? 0 : (shares(i, 0) - 0.1) / 3;
      shares(i, i % 3) = along * (1 - inside);
      shares(i, (i + 1) % 3) = (1 - along) * (1 - inside);
      shares(i, (i + 2) % 3) = inside;
    }
    const Matrix clean = shares * spectra, noise = random_matrix(pixels, 30, 3);
    a = tabulate(pixels, 30,
                 [&](Index i, Index j) { return clean(i, j) * (0.994 + noise(i, j) / 100); });
  }

  /// In degrees, from the true spectrum that is furthest from every row of h.
  double worst_angle(const Matrix& h) const {
    const Matrix dots = spectra * transposed(h), ours = spectra * transposed(spectra),
                 theirs = h * transposed(h);
    double least = 1;
    for (Index c = 0; c < 3; ++c) {
      double nearest = 0;
      for (Index d = 0; d < 3; ++d)
        nearest = std::max(nearest, dots(c, d) / std::sqrt(ours(c, c) * theirs(d, d)));
      least = std::min(least, nearest);
    }
    return std::acos(least) * 180 / std::numbers::pi;
  }

  Matrix spectra = random_matrix(3, 30, 2);
  Matrix shares;
  Matrix a;
};

Matrix minus(const Matrix& a, const Matrix& b) {
  return tabulate(a.rows, a.cols, [&](Index i, Index j) { return a(i, j) - b(i, j); });
}

TEST_CASE("SPA picks the pure rows, in every layout") {
  const Scene scene{1};
  const Settings start = steps(3, 0).with({{"start", "spa"}});
  const Factors first = factors_of(fit_of(dense(scene.a), start));
  CHECK(scene.worst_angle(first.h) < 0.5);
  for (const Case& in : some_cases(8, 1)) {
    INFO(in.name);
    CHECK(gap(factors_of(fit_of(distribute<double>(scene.a, in.storage, in.grid), start)), first) <
          1e-8);
  }
}

TEST_CASE("On the simplex, each row of W is the best that sums to 1") {
  const double beta = GENERATE(1, 2);
  const Scene scene{0.9, 60};
  const Matrix h = random_matrix(3, 30, 9);
  const Settings settings{{"loss", beta == 2 ? "frobenius" : "kl"}, {"tolerance", 1e-12}};
  const Matrix w =
      factors_of(fit_of(dense(scene.a),
                        settings.with({{"simplex", "w"}, {"fixed_h", LabelledMatrix{h.view()}}})))
          .w;
  const Matrix e = w * h, error = minus(e, scene.a);
  const Matrix slopes =
      tabulate(60, 30,
               [&](Index i, Index j) { return error(i, j) * std::pow(e(i, j), beta - 2); }) *
      transposed(h);
  for (Index i = 0; i < 60; ++i) {
    CHECK(w(i, 0) + w(i, 1) + w(i, 2) == Approx(1));
    // Every share that is above zero has the least slope.
    const double least = std::min({slopes(i, 0), slopes(i, 1), slopes(i, 2)});
    for (Index c = 0; c < 3; ++c) CHECK(w(i, c) * (slopes(i, c) - least) < 1e-4);
  }
  const Matrix known = transposed(h);
  const Model turned =
      fit_of(dense(transposed(scene.a)),
             settings.with({{"simplex", "h"}, {"fixed_w", LabelledMatrix{known.view()}}}));
  CHECK(distance(transposed(factors_of(turned).h), w) < 1e-4);
}

TEST_CASE("The minimum volume finds spectra that no pixel shows") {
  const Scene scene{0.8};
  const Settings unmix{{"rank", 3}, {"simplex", "w"}, {"min_volume", 0.05}};
  CHECK(scene.worst_angle(
            factors_of(fit_of(dense(scene.a), steps(3, 0).with({{"start", "spa"}}))).h) > 4);
  CHECK(scene.worst_angle(factors_of(fit_of(dense(scene.a), unmix)).h) < 1);

  // At a minimum Wᵀ·(A − WH) = λ·(HHᵀ + δI)⁻¹·H, and δ is small.
  const auto [w, h] = factors_of(fit_of(dense(scene.a), unmix.with(steps(3, 3000))));
  const Matrix pull = transposed(w) * minus(scene.a, w * h) * transposed(h);
  CHECK(pull(0, 0) > 0);
  CHECK(distance(pull, tabulate(3, 3, [&](Index c, Index d) { return c == d ? pull(0, 0) : 0; })) <
        0.05);

  const Settings twenty = unmix.with(steps(3, 20));
  const Factors expected = factors_of(fit_of(dense(scene.a), twenty));
  for (const Grid grid : grids()) {
    for (const Settings& batching : batchings()) {
      CHECK(gap(factors_of(fit_of(sparse(scene.a, grid), twenty.with(batching))), expected) < 1e-7);
    }
  }
  CHECK(gap(factors_of(interrupted_fit_of(dense(scene.a), twenty)), expected) < 1e-12);
  const Matrix larger = tabulate(400, 30, [&](Index i, Index j) { return 1000 * scene.a(i, j); });
  CHECK(distance(factors_of(fit_of(dense(larger), twenty)).w, expected.w) < 1e-7);
}

TEST_CASE("The minimum volume needs neither shares that sum to 1 nor every entry") {
  const Scene scene{0.8};
  const Matrix sizes = random_matrix(400, 1, 5), chance = random_matrix(400, 30, 6);
  const auto [on_simplex, gaps] =
      GENERATE(table<bool, double>({{false, 0}, {true, 0.2}, {false, 0.2}}));
  CAPTURE(on_simplex, gaps);
  const Matrix a = tabulate(400, 30, [&, closed = on_simplex, share = gaps](Index i, Index j) {
    const bool is_unknown = chance(i, j) < 0.1 + share || (share > 0 && i == 7);
    return is_unknown ? std::nan("") : scene.a(i, j) * (closed ? 1 : sizes(i, 0));
  });
  const Settings unmix{
      {"rank", 3}, {"min_volume", 0.05}, {"missing", gaps > 0}, {"simplex", on_simplex ? "w" : ""}};
  CHECK(scene.worst_angle(factors_of(fit_of(dense(a), unmix)).h) < 1.5);
  const Settings few = unmix.with(steps(3, 10));
  CHECK(distance(factors_of(fit_of(dense(a, grids().front()), few.with({{"batches", 3}}))).h,
                 factors_of(fit_of(dense(a), few)).h) < 1e-6);
}

TEST_CASE("Constraints that can't be kept are refused by name") {
  const LabelledMatrix a = dense(Scene{1, 20}.a);
  const Settings simplex{{"rank", 3}, {"simplex", "w"}};
  const Settings volume = simplex.with({{"min_volume", 0.05}});
  CHECK_THROWS_WITH(fit_of(a, {{"rank", 3}, {"min_volume", 0.05}, {"l1_w", 1}}),
                    Contains("`simplex` or else no penalty"));
  CHECK_THROWS_WITH(fit_of(a, simplex.with({{"min_volume", -1}})), Contains("0 or more"));
  CHECK_THROWS_WITH(fit_of(a, volume.with({{"loss", "kl"}})), Contains("Frobenius"));
  CHECK_THROWS_WITH(fit_of(a, simplex.with({{"solver", "mu"}})), Contains("use hals"));
  CHECK_THROWS_WITH(fit_of(a, simplex.with({{"normalize", true}})), Contains("undo its sums"));
}

}  // namespace test::models
