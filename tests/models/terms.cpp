// Terms, weights, sessions and searches, from the templates alone.
#include "common.hpp"

namespace test::models {

AnyMatrix<double> plain(const Matrix& a, Grid grid = row_grid()) {
  return distribute<double>(a, test::Storage::row_major, grid);
}

/// L1 and L2 in the form that any term has, so that they reach the rules as a bound.
struct Elastic {
  double value(const FactorSums& sums) const { return L1{0.4}.value(sums) + L2{0.7}.value(sums); }
  void add_bound(const FactorSums& sums, TermBound bound) const {
    L1{0.4}.add_bound(sums, bound);
    L2{0.7}.add_bound(sums, bound);
  }
  std::string name() const { return "elastic"; }
};

TEST_CASE("A term's bound takes each rule where the kernels' own penalty does") {
  const Matrix a = planted(31, 23, 3, 1);
  const double scale = GENERATE(1.0, 1e100);
  const Matrix scaled = tabulate(31, 23, [&](Index i, Index j) { return a(i, j) / scale; });
  const auto check = [&](const auto& rule) {
    Options kernels{.rank = 3, .iterations = 12, .tolerance = 0}, bounds = kernels;
    kernels.penalty_w = kernels.penalty_h = {0.4, 0.7};
    bounds.terms_w = bounds.terms_h = {Elastic{}};
    if (scale != 1) {
      // The term is shown the caller's units, whatever the run's own are.
      kernels.penalty_w = kernels.penalty_h = {.l2 = 0.7 / scale};
      bounds.terms_w = bounds.terms_h = {Quadratic{{0, 0}, {0.7 / scale, 0, 0, 0.7 / scale}}};
      kernels.rank = bounds.rank = 2;
    }
    const auto expected = factorize(plain(scaled), rule, kernels);
    INFO(expected.rule);
    for (const Grid grid : grids()) {
      const auto found =
          factorize(plain(scaled, grid), rule, ColinearBatcher{{.batches = 2}}, bounds);
      const Matrix w = whole(found.w), theirs = whole(expected.w);
      for (Index i = 0; i < w.rows; ++i) {
        CHECK(w(i, 0) * std::sqrt(scale) == Approx(theirs(i, 0) * std::sqrt(scale)).margin(1e-8));
      }
      CHECK(found.history.back().loss == Approx(expected.history.back().loss));
    }
  };
  check(Hals{}), check(MuFrobenius{}), check(Bpp{}), check(Extrapolated<Hals>{});
  if (scale == 1) check(Newton{1}), check(Newton{2});
}

TEST_CASE("Under a divergence, a multiplicative step never raises a strongly penalised loss") {
  const Matrix small = planted(31, 23, 3, 1);
  const Matrix a = tabulate(31, 23, [&](Index i, Index j) { return 1e6 * small(i, j); });
  const auto check = [&](const auto& rule) {
    const auto fit = factorize(plain(a), rule,
                               {.rank = 3,
                                .iterations = 60,
                                .tolerance = 0,
                                .terms_w = {Elastic{}},
                                .terms_h = {Elastic{}}});
    REQUIRE(fit.history.size() > 2);
    for (std::size_t i = 1; i < fit.history.size(); ++i) {
      CHECK(fit.history[i].loss <= fit.history[i - 1].loss * (1 + 1e-12));
    }
    // A step that swung to and fro would be elsewhere after one more iteration.
    const auto next = factorize(plain(a), rule,
                                {.rank = 3,
                                 .iterations = 61,
                                 .tolerance = 0,
                                 .terms_w = {Elastic{}},
                                 .terms_h = {Elastic{}}});
    CHECK(distance(whole(next.w), whole(fit.w)) < 0.02);
  };
  check(MuKl{}), check(MuBeta{0.5}), check(MuBeta{1.5});
}

TEST_CASE("Under a term that couples the components, every rule ends where the gradient is zero") {
  const Matrix a = planted(20, 15, 2, 1);
  const Quadratic term{{0.3, 0.1}, {40, -35, -35, 40}};
  const auto check = [&](const auto& rule, double beta) {
    const Matrix h = random_matrix(2, 15, 5);
    const auto fit = transform(plain(a), h.view(), rule,
                               {.iterations = 3000, .tolerance = 0, .terms_w = {term}});
    INFO(fit.rule);
    const Matrix w = whole(fit.w), e = w * h;
    const Matrix slopes = tabulate(20, 15,
                                   [&](Index i, Index j) {
                                     return (e(i, j) - a(i, j)) * std::pow(e(i, j), beta - 2);
                                   }) *
                          transposed(h);
    for (Index i = 0; i < 20; ++i) {
      for (Index c = 0; c < 2; ++c) {
        const double pull =
            term.slope[c] + term.curvature[2 * c] * w(i, 0) + term.curvature[2 * c + 1] * w(i, 1);
        CHECK(w(i, c) * (slopes(i, c) + pull) == Approx(0).margin(1e-5));
      }
    }
  };
  check(Hals{}, 2), check(MuFrobenius{}, 2), check(Bcd{}, 2), check(AutoRule{}, 2);
  check(MuKl{}, 1), check(MuBeta{1.5}, 1.5), check(Newton{1}, 1), check(AutoRule{1}, 1);
}

TEST_CASE("The templates fit weights, the simplex and the volume as the run-time layer does") {
  const Matrix a = planted(40, 20, 3, 1), weights = random_matrix(40, 20, 2);
  const auto weighted = factorize(plain(a), AutoRule{}, {.rank = 3, .weights = plain(weights)});
  CHECK(weighted.loss ==
        Approx(fit_of(dense(a), {{"rank", 3}, {"weights", dense(weights)}}).number("loss"))
            .epsilon(1e-3));
  const auto unmixed = factorize(
      plain(a), AutoRule{},
      {.rank = 3, .start = Start::spa, .terms_w = {Simplex{}}, .terms_h = {MinVolume{0.05}}});
  const Model model = fit_of(dense(a), {{"rank", 3}, {"simplex", "w"}, {"min_volume", 0.05}});
  CHECK(gap({whole(unmixed.w), whole(unmixed.h)}, factors_of(model)) < 1e-9);
  CHECK_THROWS_WITH(factorize(plain(a), MuKl{}, {.rank = 3, .terms_w = {Simplex{}}}),
                    Contains("`simplex`"));
  CHECK_THROWS_WITH(factorize(plain(a), Hals{}, {.rank = 3, .weights = plain(weights)}),
                    Contains("weights"));
}

TEST_CASE("A search takes the automatic solver and a term of the caller's own") {
  const auto a = plain(planted(60, 40, 3, 1));
  CHECK(select_rank(a, AutoRule{}, {.min_rank = 2, .max_rank = 4}).rank == 3);
  const auto bounded =
      consensus(a, Hals{}, 3, {.runs = 3, .terms_w = {Elastic{}}, .terms_h = {Elastic{}}});
  const auto uniform =
      consensus(a, Hals{}, 3, {.runs = 3, .penalty_w = {0.4, 0.7}, .penalty_h = {0.4, 0.7}});
  CHECK(distance(whole(bounded.fit->h), whole(uniform.fit->h)) < 1e-6);
}

TEST_CASE("A session follows new values, even where the old ones left zeros") {
  const auto blocks = [](Index shift) {
    return tabulate(12, 8, [=](Index i, Index j) {
      return (i / 6 + shift * (i % 2)) % 2 == j / 4 ? 1.0 + i + j : 0;
    });
  };
  const auto check = [&](const auto& rule) {
    Matrix a = blocks(0);
    const auto given = wrap(SelfCommunicator{}, a.view());
    FitSession session = open_session(
        given, rule, {.rank = 2, .penalty_w = {.l2 = 1e-9}, .penalty_h = {.l2 = 1e-9}});
    session.solve();
    std::ranges::copy(blocks(1).values, a.values.begin());
    session.refit();
    CHECK(session.step(1));
    session.solve();
    INFO(session.result().rule);
    CHECK(session.result().relative_error < 0.1);
    CHECK(std::isfinite(session.result().loss));
  };
  check(AutoRule{1}), check(MuKl{}), check(MuFrobenius{}), check(Newton{1}), check(Hals{});
}

TEST_CASE("A criterion of the caller's own ends a run, however many iterations it may take") {
  const auto after_thirty = [](std::span<const LossPoint> history) {
    return history.back().iteration >= 30;
  };
  const auto fit = factorize(plain(planted(20, 15, 2, 1)), Extrapolated<Hals>{},
                             {.rank = 2,
                              .iterations = std::numeric_limits<Index>::max(),
                              .tolerance = 0,
                              .stop = after_thirty});
  CHECK(fit.iterations == 30);
  CHECK(fit.stop_reason == StopReason::converged);
}

TEST_CASE("A checkpoint that can't be written doesn't end a run that goes on") {
  Index lost = 0;
  const Checkpoints nowhere{"/dev/null/folder", 1e-9, false, [&](const Error&) { ++lost; }};
  Options options{.rank = 2, .iterations = 40, .tolerance = 0, .checkpoints = nowhere};
  const auto a = plain(planted(20, 15, 2, 1));
  CHECK(factorize(a, Hals{}, options).iterations == 40);
  CHECK(lost == 3);
  options.progress = [](const Progress&) { return false; };
  CHECK_THROWS_AS(factorize(a, Hals{}, options), Error);
}

TEST_CASE("Runs that are dealt out to the processes keep a sparse matrix's known zeros") {
  const Matrix a = planted(30, 20, 2, 1);
  const Range mine = RowPartition{}.layout({30, 20}, world().size()).block(world().rank()).rows;
  const auto known_in = [&](const AnyCommunicator& comm, Range rows) {
    std::vector<Index> offsets{0};
    std::vector<SparseIndex> indices;
    std::vector<double> values;
    for (Index i = rows.begin; i < rows.end; ++i) {
      for (SparseIndex j = 0; j < 20; ++j) {
        if ((i + j) % 5 != 0) indices.push_back(j), values.push_back(i * j % 3 == 0 ? 0 : a(i, j));
      }
      offsets.push_back(std::ssize(indices));
    }
    const SparseView<double> view{rows.size(), 20, offsets.data(), indices.data(), values.data()};
    return consensus(wrap<RowPartition>(comm, view), AutoRule{}, 2,
                     {.runs = 3, .spread = Spread::runs, .observed_only = true})
        .fit->loss;
  };
  CHECK(known_in(world(), mine) == Approx(known_in(SelfCommunicator{}, {0, 30})).epsilon(1e-6));
}

}  // namespace test::models
