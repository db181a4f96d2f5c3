// Uncertainties, wild entries, and ratings that are too few to fit without a penalty.
#include "common.hpp"

#include <dnmf/solve/robust.hpp>

namespace test::models::noisy {

constexpr Index rows = 50, cols = 24, rank = 2;
constexpr double sigma = 0.01;

Matrix filled(double value) {
  return tabulate(rows, cols, [=](Index, Index) { return value; });
}

Matrix clean() { return random_matrix(rows, rank, 1) * random_matrix(rank, cols, 2); }

bool is_wild(Index i, Index j) { return (7 * i + 3 * j) % 53 == 0; }

/// Its noise is uniform, with the deviation `sigma`.
Matrix measured(double spike) {
  const Matrix a = clean(), noise = random_matrix(rows, cols, 3);
  return tabulate(rows, cols, [&](Index i, Index j) {
    return a(i, j) + (noise(i, j) - 0.6) * sigma * std::sqrt(12) + (is_wild(i, j) ? spike : 0);
  });
}

TEST_CASE("Uncertainties are weights of one over their squares, and give Q") {
  const Matrix a = measured(0), spread = random_matrix(rows, cols, 5);
  const Matrix weights =
      tabulate(rows, cols, [&](Index i, Index j) { return std::pow(spread(i, j), -2); });
  const Model expected = fit_of(dense(a), steps(rank, 5).with({{"weights", dense(weights)}}));
  for (const Grid grid : grids()) {
    const Model found =
        fit_of(dense(a, grid), steps(rank, 5).with({{"uncertainties", dense(spread, grid)}}));
    CHECK(distance(estimate_of(found), estimate_of(expected)) < 1e-6);
    CHECK(found.number("q") == Approx(2 * expected.number("loss")));
  }

  Matrix sigmas = filled(sigma);
  sigmas(3, 4) = std::nan("");
  const auto with = [&](const Settings& more) {
    return fit_of(dense(a), more.with({{"rank", rank}, {"uncertainties", dense(sigmas)}}));
  };
  const Model model = with({});
  CHECK(model.number("q_expected") == rows * cols - 1 - rank * (rows + cols));
  CHECK(model.number("q") == Approx(model.number("q_expected")).epsilon(0.1));
  CHECK_THROWS_WITH(with({{"prepare", "scale"}}), Contains("can't go with the step scale"));
  CHECK_THROWS_WITH(with({{"loss", "kl"}}), Contains("`uncertainties` can't go with"));
  sigmas(40, 7) = 0;
  CHECK_THROWS_WITH(with({}), Contains("row 41, column 8"));
}

TEST_CASE("A robust fit ignores wild entries, in any layout, and so does its transform") {
  const double spike = GENERATE(5.0, 1e5);
  const Matrix a = measured(spike);
  const Settings robust{{"rank", rank}, {"robust", 4}};
  CHECK(distance(estimate_of(fit_of(dense(a), {{"rank", rank}})), clean()) > 0.2);
  const Model model = fit_of(dense(a), robust);
  CHECK(distance(estimate_of(model), clean()) < 0.01);
  CHECK(model.number("robust_scale") == Approx(sigma).epsilon(0.3));
  CHECK(model.number("outlying_entries") == 22);
  const Model again = model.transform({{.comm = world()}, dense(a)}, {});
  CHECK(again.number("robust_scale") == model.number("robust_scale"));
  CHECK(distance(factors_of(again).w, factors_of(model).w) < 1e-3);

  const Grid grid = grids()[grids().size() / 2];
  for (const auto storage : {test::Storage::csc, test::Storage::streamed_dense}) {
    const LabelledMatrix stored = distribute<double>(a, storage, grid);
    const Settings cut = robust.with(
        {{"batches", 3}, {"observed_only", storage == test::Storage::csc}, {"l2_w", 0}});
    CHECK(distance(estimate_of(fit_of(stored, cut)), estimate_of(model)) < 1e-3);
  }
}

TEST_CASE("The templates fit robustly too, and a fit that is stopped resumes") {
  const Matrix a = measured(50);
  const Options options{.rank = rank};
  const AnyMatrix<double> shared = distribute<double>(a, test::Storage::row_major, row_grid());
  const auto found = factorize_robustly(shared, AutoRule{}, options, {.scale = sigma});
  CHECK(distance(whole(found.fit.w) * whole(found.fit.h), clean()) < 0.01);
  CHECK(found.fit.loss == Approx(divergence(a, whole(found.fit.w) * whole(found.fit.h), 2)));

  const Folder folder;
  const Settings settings{{"rank", rank},
                          {"robust", 4},
                          {"uncertainties", dense(filled(sigma))},
                          {"output", folder / "fit"}};
  const auto stop = [](const RunStatus& now) { return !now.fit; };
  CHECK(fit({{.comm = world(), .progress = stop}, dense(a), settings}, {}).stopped());
  const Model model = fit_of(dense(a), settings.with({{"resume", true}}));
  CHECK(model.number("q_robust") == Approx(found.squares).epsilon(1e-3));
  CHECK_THROWS_WITH(fit_of(dense(a), settings.with({{"solver", "hals"}})), Contains("`robust`"));
  CHECK_THROWS_WITH(Session({{.comm = world()}, dense(a), settings}, {}), Contains("`robust`"));
}

TEST_CASE("Few ratings get a penalty that predicts about as well as the best") {
  constexpr Index users = 90, items = 60;
  const Matrix truth = random_matrix(users, rank, 6) * random_matrix(rank, items, 7);
  const Matrix noise = random_matrix(users, items, 8), chance = random_matrix(users, items, 9);
  const Matrix a = tabulate(users, items, [&](Index i, Index j) {
    return chance(i, j) < 0.3 ? truth(i, j) + noise(i, j) : 0;
  });
  const Matrix means = tabulate(users, items, [&](Index i, Index j) { return truth(i, j) + 0.6; });
  const Settings ratings{{"rank", 4}, {"observed_only", true}};
  const auto error_with = [&](double l2) {
    const Model fitted = fit_of(sparse(a), ratings.with({{"l2_w", l2}, {"l2_h", l2}}));
    return distance(estimate_of(fitted), means);
  };
  const Model model = fit_of(sparse(a, grids().front()), ratings);
  const double l2 = model.settings().real("l2_w"), error = distance(estimate_of(model), means);
  REQUIRE(l2 > 0);
  CHECK(error < 1.1 * std::min(error_with(l2 / 2), error_with(2 * l2)));
  CHECK(error < 0.5 * error_with(0));
  const Model again = model.transform({{.comm = world()}, sparse(a)}, {});
  CHECK(distance(factors_of(again).w, factors_of(model).w) < 2e-2);
}

}  // namespace test::models::noisy
