// Weights, masks and observed entries, against plain loops over whole matrices.
#include "common.hpp"

namespace test::models {

/// About 60% of them are between 0.1 and 1.1, and the rest are 0.
Matrix some_weights(Index rows, Index cols) {
  const Matrix chance = random_matrix(rows, cols, 5), size = random_matrix(rows, cols, 6);
  return tabulate(rows, cols,
                  [&](Index i, Index j) { return chance(i, j) < 0.7 ? size(i, j) : 0; });
}

Matrix where_known(const Matrix& weights, const Matrix& known, double unknown) {
  return tabulate(known.rows, known.cols,
                  [&](Index i, Index j) { return weights(i, j) > 0 ? known(i, j) : unknown; });
}

/// A step in every row of x, for a ≈ x·yᵀ: multiplicative, or five sweeps on Newton's quadratic.
Matrix weighted_step(const Matrix& a, const Matrix& weights, Matrix x, const Matrix& y, double beta,
                     bool newton) {
  const Matrix e = x * transposed(y), before = x;
  const auto times_y = [&](const std::function<double(Index, Index)>& entry) {
    return tabulate(a.rows, a.cols, [&](Index i, Index j) { return weights(i, j) * entry(i, j); }) *
           y;
  };
  const Matrix up =
      times_y([&](Index i, Index j) { return a(i, j) * std::pow(e(i, j), beta - 2); });
  const Matrix down = times_y([&](Index i, Index j) { return std::pow(e(i, j), beta - 1); });
  if (!newton) {
    return tabulate(x.rows, x.cols,
                    [&](Index i, Index c) { return x(i, c) * up(i, c) / down(i, c); });
  }
  for (Index i = 0; i < x.rows; ++i) {
    const Matrix hessian =
        tabulate(x.cols, y.rows,
                 [&](Index c, Index j) {
                   return weights(i, j) * (beta == 2 ? 1 : a(i, j) / e(i, j) / e(i, j)) * y(j, c);
                 }) *
        y;
    for (Index visit = 0; visit < 5 * x.cols; ++visit) {
      const Index c = visit % x.cols;
      double slope = down(i, c) - up(i, c);
      for (Index d = 0; d < x.cols; ++d) slope += hessian(c, d) * (x(i, d) - before(i, d));
      x(i, c) = std::max(x(i, c) - slope / hessian(c, c), beta == 2 ? 0 : before(i, c) / 10);
    }
  }
  return x;
}

TEST_CASE("Weighted steps are those of the plain formulas, however the weights are given") {
  const double beta = GENERATE(1, 2);
  const bool newton = GENERATE(false, true);
  const Matrix a = planted(41, 29, 3, 1), weights = some_weights(41, 29);
  const Matrix ones = where_known(weights, tabulate(41, 29, [](Index, Index) { return 1; }), 0);
  const Matrix everywhere = tabulate(41, 29, [](Index, Index) { return 1; });
  // One step from here is no first step, which takes fewer sweeps.
  const Factors start = textbook_nmf(a, {random_matrix(41, 3, 2), random_matrix(3, 29, 3)}, {}, 5);
  const auto expected = [&](const Matrix& by) {
    Factors now = start;
    for (int step = 0; step < 3; ++step) {
      now.w = weighted_step(a, by, now.w, transposed(now.h), beta, newton);
      now.h = transposed(
          weighted_step(transposed(a), transposed(by), transposed(now.h), now.w, beta, newton));
    }
    return now;
  };
  const Factors weighted = expected(weights), masked = expected(ones), plain = expected(everywhere);
  const Matrix spoilt = where_known(weights, a, 1e6), stored = where_known(weights, a, 0);

  for (const Grid grid : grids()) {
    for (const Settings& batching : batchings()) {
      const Settings shared =
          steps(3, 3).with(batching).with({{"loss", beta == 2 ? "frobenius" : "kl"},
                                           {"solver", newton ? "newton" : "mu"},
                                           {"start_w", LabelledMatrix{start.w.view()}},
                                           {"start_h", LabelledMatrix{start.h.view()}}});
      const auto found = [&](const LabelledMatrix& input, const Settings& more) {
        return factors_of(fit_of(input, shared.with(more)));
      };
      INFO("beta " << beta << ", newton " << newton << ", grid " << grid.rows << ", batches "
                   << shared.text("batches"));
      CHECK(gap(found(dense(a, grid), {}), plain) < 1e-8);
      CHECK(gap(found(sparse(a, grid), {}), plain) < 1e-8);
      for (const LabelledMatrix& input : {dense(spoilt, grid), sparse(spoilt, grid)}) {
        CHECK(gap(found(input, {{"weights", dense(weights, grid)}}), weighted) < 1e-8);
        CHECK(gap(found(input, {{"weights", sparse(weights, grid)}}), weighted) < 1e-8);
        CHECK(gap(found(input, {{"mask", sparse(weights, grid)}}), masked) < 1e-8);
        CHECK(gap(found(input, {{"mask", dense(ones, grid)},
                                {"weights", dense(where_known(weights, weights, 3), grid)}}),
                  weighted) < 1e-8);
      }
      CHECK(gap(found(sparse(stored, grid), {{"observed_only", true}}), masked) < 1e-8);
      CHECK(gap(found(sparse(stored, grid),
                      {{"observed_only", true},
                       {"weights", dense(where_known(weights, weights, 3), grid)}}),
                weighted) < 1e-8);
    }
  }
}

TEST_CASE("A cap that has room for a matrix, but not for its weights too, streams both") {
  const Matrix a = planted(4000, 30, 3, 1), weights = random_matrix(4000, 30, 2);
  const Settings settings = steps(3, 2).with({{"weights", dense(weights)}, {"solver", "mu"}});
  const Factors expected = factors_of(fit_of(dense(a), settings));
  for (const double matrices : {1.3, 1.6, 1.9, 2.2}) {
    const auto cap = static_cast<Index>(matrices * 8 * 4000 * 30 / world().size());
    CHECK(gap(factors_of(fit_of(dense(a), settings.with({{"memory", cap}}))), expected) < 1e-9);
  }
}

TEST_CASE("Observed entries predict the others, in a fit, a hold-out, a transform and a search",
          "[long]") {
  const char* const loss = GENERATE("frobenius", "kl");
  const auto peaked = [](const Matrix& x) {
    return tabulate(x.rows, x.cols, [&](Index i, Index j) { return std::pow(x(i, j), 4); });
  };
  const Matrix a = peaked(random_matrix(90, 3, 1)) * peaked(random_matrix(3, 70, 2));
  const LabelledMatrix known = sparse(where_known(some_weights(90, 70), a, 0));
  const Settings settings{{"rank", 3}, {"loss", loss}, {"observed_only", true}};
  const Model model = fit_of(known, settings);
  CHECK(distance(estimate_of(model), a) < 0.01);
  CHECK(fit_of(known, settings.with({{"holdout", 0}})).number("holdout_rmse") < 0.01);
  CHECK(distance(estimate_of(model.transform({{.comm = world()}, known})), a) < 0.01);
  const Settings search{{"ranks", "2:4"}, {"runs", 5}, {"loss", loss}, {"observed_only", true}};
  CHECK(select({{.comm = world()}, known}, search).rank() == 3);

  const Settings twenty = settings.with(steps(3, 20));
  CHECK(gap(factors_of(interrupted_fit_of(known, twenty)), factors_of(fit_of(known, twenty))) == 0);
}

TEST_CASE("Gaps that can't be fitted as meant are named") {
  const Matrix a = planted(12, 9, 2, 1);
  Matrix weights = tabulate(12, 9, [](Index i, Index) { return i == 4 ? 0 : 1; });
  const Settings two{{"rank", 2}};
  CHECK_THAT(warnings_of(dense(a), two.with({{"weights", sparse(weights)}})),
             Contains("row 5 has no known entry"));
  CHECK_THAT(warnings_of(sparse(where_known(weights, a, 0)), two.with({{"missing", true}})),
             Contains("observed_only"));
  CHECK_THROWS_WITH(fit_of(dense(a), two.with({{"observed_only", true}})), Contains("is dense"));
  CHECK_THROWS_WITH(fit_of(dense(a), two.with({{"weights", dense(transposed(weights))}})),
                    Contains("9 x 12"));
  CHECK_THROWS_WITH(fit_of(dense(a), two.with({{"weights", dense(weights)}, {"solver", "hals"}})),
                    Contains("can't go with"));
  weights(2, 3) = -1;
  for (const LabelledMatrix& bad : {dense(weights), sparse(weights)}) {
    CHECK_THROWS_WITH(fit_of(dense(a), two.with({{"weights", bad}})),
                      Contains("weight at row 3, column 4"));
  }
}

}  // namespace test::models
