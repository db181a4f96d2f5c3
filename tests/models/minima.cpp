// Matrices on which a fit from one random start would say "converged" of a poor answer.
#include "common.hpp"

namespace test::models {

TEST_CASE("A class of one row in 500 gets its component, with a gap or without", "[long]") {
  const bool has_gap = GENERATE(false, true);
  const int seed = GENERATE(range(0, 3));
  const Matrix flat = random_matrix(5, 60, seed), noise = random_matrix(12'000, 60, 9);
  const auto class_of = [](Index i) { return i % 500 == 77 ? 4 : i % 4; };
  Matrix a = tabulate(12'000, 60, [&](Index i, Index j) {
    return std::pow(flat(class_of(i), j), 4) * (0.97 + noise(i, j) / 20);
  });
  if (has_gap) a(0, 0) = std::nan("");
  const Matrix e =
      estimate_of(fit_of(dense(a), {{"rank", 5}, {"missing", has_gap}, {"seed", seed}}));
  double errors = 0, squares = 0;
  for (Index j = 0; j < 60; ++j)
    errors += std::pow(e(77, j) - a(77, j), 2), squares += a(77, j) * a(77, j);
  CHECK(std::sqrt(errors / squares) < 0.05);
}

TEST_CASE("Uneven weights are fitted at least as well as by the true factors") {
  const int seed = GENERATE(range(0, 8));
  const Matrix truth = random_matrix(40, 3, seed) * random_matrix(3, 20, seed + 100);
  const Matrix spread = random_matrix(40, 20, seed + 200),
               noise = random_matrix(40, 20, seed + 300);
  const Matrix weights =
      tabulate(40, 20, [&](Index i, Index j) { return std::pow(10, 2 + 4 * spread(i, j)); });
  double true_loss = 0;
  const Matrix a = tabulate(40, 20, [&](Index i, Index j) {
    true_loss += std::pow(noise(i, j) - 0.5, 2) / 2;
    return truth(i, j) + (noise(i, j) - 0.5) / std::sqrt(weights(i, j));
  });
  CHECK(fit_of(dense(a), {{"rank", 3}, {"weights", dense(weights)}}).number("loss") < true_loss);
}

TEST_CASE("A blank pixel gets zeros, and takes no material") {
  const Matrix h{3, 4, {5, 3, 2, 3, 2, 5, 3, 3, 3, 2, 5, 3}}, mixes = random_matrix(100, 3, 1);
  const Matrix w = tabulate(100, 3, [&](Index i, Index c) {
    if (i <= 3) return i == c ? 1.0 : 0.0;
    return mixes(i, c) / (mixes(i, 0) + mixes(i, 1) + mixes(i, 2));
  });
  const Model model = fit_of(dense(w * h), {{"rank", 3}, {"simplex", "w"}, {"min_volume", 0.05}});
  const Matrix found = factors_of(model).w;
  CHECK(found(3, 0) + found(3, 1) + found(3, 2) == 0);
  CHECK(model.number("relative_error") < 1e-2);
}

TEST_CASE("Exposures to a large catalogue of like signatures are exact") {
  const Index size = GENERATE(30, 80);
  const Matrix own = random_matrix(96, size, 1), shared = random_matrix(96, 1, 2);
  const Matrix known = tabulate(96, size, [&](Index i, Index c) {
    return c < 10 ? shared(i, 0) + own(i, c) / 2 : std::pow(own(i, c), 6);
  });
  const Matrix exposures =
      tabulate(size, 6, [](Index c, Index j) { return c % 9 == j ? 100.0 + c : 0; });
  const Settings settings{{"fixed_w", LabelledMatrix{known.view()}},
                          {"loss", GENERATE("frobenius", "kl")}};
  CHECK(distance(factors_of(fit_of(dense(known * exposures), settings)).h, exposures) < 1e-3);
}

TEST_CASE("Zeros in a start don't lock the automatic solver, at any rank") {
  const Index k = GENERATE(2, 30);
  const Matrix a =
      tabulate(2 * k, 2 * k, [](Index i, Index j) { return i / 2 == j / 2 ? 1.0 + i % 2 : 0; });
  const Matrix w = tabulate(2 * k, k, [](Index i, Index c) { return i == 2 * c ? 1 : 0; }),
               h = transposed(w);
  const Settings settings{
      {"loss", "kl"}, {"start_w", LabelledMatrix{w.view()}}, {"start_h", LabelledMatrix{h.view()}}};
  CHECK(fit_of(dense(a), settings).number("relative_error") < 1e-2);
}

TEST_CASE("A schedule follows from the sizes and the objective") {
  using detail::Stage, detail::Steps;
  const auto stages = [](Shape shape, double density, const Options& options, double beta) {
    const detail::Job job = detail::job_of(options, beta);
    return detail::Strategy{shape, density * shape.size(), job}.schedule().stages;
  };
  const auto has = [](const std::vector<Stage>& all, Stage::Purpose purpose) {
    return std::ranges::count(all, purpose, &Stage::purpose) > 0;
  };
  const double beta = GENERATE(0.0, 1.0, 2.0);
  const Index rank = GENERATE(1, 8, 100);
  for (const Shape shape : {Shape{50, 40}, Shape{1'000'000, 2000}, Shape{300, 5'000'000}}) {
    const std::vector<Stage> all = stages(shape, 0.1, {.rank = rank}, beta);
    CHECK(all.back().can_resume());
    CHECK(all.back().spare == 0);
    CHECK(all.back().steps.kind != Steps::Kind::mu);  // whose steps can't leave zero
    CHECK((all.front().stride > 1) == (shape.size() > 1'000'000));
    CHECK(has(all, Stage::Purpose::standardise) <= (beta == 1));
    for (const Stage& stage : stages(shape, 0.1, {.rank = rank, .holdout_fold = 0}, beta))
      CHECK(stage.stride == 1);
  }
  const GivenFactor h{{rank, 40}, [](Block, DenseView<double>) {}};
  CHECK(stages({50, 40}, 1, {.rank = rank, .start_h = h}, beta).size() == 1);
  CHECK(has(stages({50, 40}, 1, holding_h(h), beta), Stage::Purpose::hold));
}

}  // namespace test::models
