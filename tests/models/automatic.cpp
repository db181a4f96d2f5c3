// The automatic solver: its samples, its stopping, and its ways out of a poor minimum.
#include "common.hpp"

#include <nlohmann/json.hpp>

namespace test::models {

TEST_CASE("A tall fit begins on samples, which are the same in every layout", "[long]") {
  const char* const loss = GENERATE("frobenius", "kl");
  const bool is_wide = GENERATE(false, true);
  const Matrix tall = planted(24'000, 20, 3, 1), a = is_wide ? transposed(tall) : tall;
  const Settings two = steps(3, 2).with({{"loss", loss}});
  const Model sampled = fit_of(dense(a), two);
  const Model converged = fit_of(dense(a), {{"rank", 3}, {"loss", loss}});
  CHECK(converged.number("iterations") <= 20);
  CHECK(converged.number("loss") <
        1.01 * fit_of(dense(a), two.with({{"iterations", 100}})).number("loss"));
  const AutoRule rule{.beta = two.text("loss") == "kl" ? 1.0 : 2.0};
  const auto direct = factorize(distribute<double>(a, test::Storage::row_major, row_grid()), rule,
                                {.rank = 3, .iterations = 2, .tolerance = 0});
  CHECK(gap({whole(direct.w), whole(direct.h)}, factors_of(sampled)) < 1e-5);
  for (const Grid grid : grids()) {
    CHECK(gap(factors_of(fit_of(sparse(a, grid), two.with({{"batches", 3}}))),
              factors_of(sampled)) < 1e-5);
  }
}

TEST_CASE("Under KL, rows that a sample left out find their own scale at once") {
  const Matrix even = planted(24'000, 20, 3, 1);
  const Matrix a = tabulate(even.rows, even.cols,
                            [&](Index i, Index j) { return even(i, j) * (i % 50 == 0 ? 1e4 : 1); });
  const Settings one = steps(3, 1).with({{"loss", "kl"}});
  for (const LabelledMatrix& given : {dense(a), sparse(a)}) {
    const Matrix found = estimate_of(fit_of(given, one));
    double worst = 0;
    for (Index i = 0; i < a.rows; ++i) {
      double entries = 0, estimates = 0;
      for (Index j = 0; j < a.cols; ++j) entries += a(i, j), estimates += found(i, j);
      worst = std::max(worst, std::abs(estimates - entries) / (entries + 1));
    }
    CHECK(worst < 0.3);
  }
}

TEST_CASE("Processes that share out the small factor take the same steps") {
  const char* const loss = GENERATE("frobenius", "kl");
  const Matrix a = planted(40, 5000, 4, 1, 0.3);
  const Settings twenty = steps(4, 20).with({{"loss", loss}, {"l1_h", 0.01}});
  const Settings by_rows = twenty.with({{"batching", "colinear"}, {"batches", 2}});
  const Model alone = fit_of(sparse(a, {1, world().size()}), twenty);
  const Model shared = fit_of(sparse(a), by_rows);
  CHECK(gap(factors_of(shared), factors_of(alone)) < 1e-6);
  CHECK(gap(factors_of(interrupted_fit_of(sparse(a), by_rows)), factors_of(shared)) == 0);
}

TEST_CASE("One large row doesn't keep the others from being fitted") {
  const Matrix a = tabulate(3, 3, [](Index i, Index j) { return i != j ? 0 : i == 2 ? 1e4 : 1; });
  const Matrix found =
      estimate_of(fit_of(dense(a), {{"rank", 3}, {"seed", GENERATE(range(0, 6))}}));
  CHECK(found(0, 0) == Approx(1).margin(0.01));
  CHECK(found(1, 1) == Approx(1).margin(0.01));
}

TEST_CASE("Every start ends with one component for each topic", "[long]") {
  // Six topics with words of their own, of which the first is common enough to draw a component.
  std::mt19937 random{1};
  Matrix a{12'000, 600};
  for (Index word = 0; word < 60 * a.rows; ++word) {
    const Index i = word / 60;
    a(i, i % 6 * 100 + static_cast<Index>(std::pow(101, random() / 0x1p32)) - 1) += 1;
  }
  const Settings six{{"rank", 6}, {"loss", GENERATE("frobenius", "kl")}};
  const LabelledMatrix counts = sparse(a);
  const double first = fit_of(counts, six).number("loss");
  for (int seed = 1; seed < 6; ++seed) {
    CHECK(fit_of(counts, six.with({{"seed", seed}})).number("loss") == Approx(first).epsilon(1e-3));
  }
}

TEST_CASE("A row's transform doesn't depend on the rows beside it") {
  const Matrix h{2, 4, {4, 3, 2, 1, 3, 3, 2, 2}};
  const Matrix rows{2, 4, {39, 30, 20, 11, 1e5, 0, 0, 1e5}};
  const Settings settings{{"loss", GENERATE("frobenius", "kl", "1.5")},
                          {"fixed_h", LabelledMatrix{h.view()}}};
  const Matrix w = factors_of(fit_of(dense(rows), settings)).w;
  CHECK(w(0, 0) == Approx(9).margin(0.09));
  CHECK(w(0, 1) == Approx(1).margin(0.09));
}

TEST_CASE("Progress is set against what the components can explain", "[long]") {
  // Each of k plain blocks has so few entries that its best component explains almost none of it.
  const Index size = 60'000, k = 4, each = 5;
  std::mt19937 random{1};
  std::vector<Index> offsets{0};
  std::vector<SparseIndex> indices;
  for (Index i = 0; i < size; ++i) {
    for (Index e = 0; e < each; ++e) {
      const Index part = size / k / each;
      indices.push_back(static_cast<SparseIndex>((i % k * each + e) * part + random() % part));
    }
    offsets.push_back(std::ssize(indices));
  }
  const std::vector<double> ones(indices.size(), 1);
  const LabelledMatrix a{
      SparseView<double>{size, size, offsets.data(), indices.data(), ones.data(), Axis::rows}};
  const auto explained = [&](const Settings& settings) {
    return size * each / 2.0 - fit_of(a, settings).number("loss");
  };
  CHECK(explained({{"rank", k}}) > 0.9 * explained(steps(k, 50)));
}

TEST_CASE("Sums over many rows keep their digits in float32") {
  const Index rows = 1'000'000;
  const Matrix a = tabulate(rows, 2, [](Index i, Index j) { return i % 2 == j ? 3.3 + j : 0; });
  const auto storage = GENERATE(test::Storage::csr, test::Storage::row_major);
  const Model model = fit_of(distribute<float>(a, storage, row_grid()),
                             steps(1, 3).with({{"loss", "kl"}, {"solver", "mu"}}));
  const Matrix w = whole(model.w<float>()), h = whole(model.h<float>());
  const double total = std::accumulate(w.values.begin(), w.values.end(), 0.0);
  CHECK(total * h(0, 0) == Approx(3.3 * rows / 2).epsilon(2e-4));
  CHECK(total * h(0, 1) == Approx(4.3 * rows / 2).epsilon(2e-4));
}

TEST_CASE("Zeros that a multiplicative solver can't move are warned of") {
  const Matrix a = planted(20, 10, 2, 1),
               w = tabulate(20, 2, [](Index i, Index) { return i == 0 ? 0 : 1; });
  const Settings kl{{"rank", 2}, {"loss", "kl"}, {"solver", "mu"}};
  CHECK_THAT(warnings_of(dense(a), kl.with({{"start", "nndsvd"}})), Contains("nndsvda"));
  CHECK_THAT(warnings_of(dense(a), kl.with({{"fixed_w", LabelledMatrix{w.view()}}})),
             Contains("loss is infinite"));
  CHECK(warnings_of(dense(a), kl).empty());
}

TEST_CASE("No component's scale runs off into one factor") {
  const Matrix a = tabulate(60, 50, [](Index i, Index j) {
    return std::exp(-0.45 * ((7 * i + 13 * j + i * i * j) % 29) * (1 + std::sin(i * j)));
  });
  const auto single = distribute<float>(a, test::Storage::row_major, row_grid());
  const Model model = fit_of(single, steps(4, 400).with({{"loss", "is"}, {"seed", 1}}));
  const Matrix w = whole(model.w<float>()), h = whole(model.h<float>());
  CHECK(std::abs(std::log10(std::ranges::max(w.values) / std::ranges::max(h.values))) < 10);
}

TEST_CASE("An entry that leaves zero doesn't overshoot a stiff graph") {
  const Matrix some = planted(30, 20, 6, 1, 0.7);
  const Matrix a = tabulate(30, 20, [&](Index i, Index j) { return 1 + 30 * some(i, j); });
  const Matrix chain = tabulate(30, 30, [](Index i, Index j) { return std::abs(i - j) == 1; });
  const Model model =
      fit_of(dense(a), steps(3, 600).with({{"loss", "is"}, {"graph_w", chain.view()}}));
  const auto history = nlohmann::json::parse(model.record())["history"];
  for (const auto& point : history)
    REQUIRE(point["loss"] < 1.01 * history[0]["loss"].get<double>());
}

TEST_CASE("Smoothed rows under a held H end at Newton's minimum") {
  const Matrix a = planted(30, 20, 5, 1), h = random_matrix(3, 20, 2);
  const Matrix chain = tabulate(30, 30, [](Index i, Index j) { return std::abs(i - j) == 1; });
  const Settings settings{{"loss", "kl"},
                          {"fixed_h", h.view()},
                          {"graph_w", chain.view()},
                          {"smooth_w", GENERATE(1, 10)},
                          {"iterations", 5000},
                          {"tolerance", 1e-9}};
  CHECK(gap(factors_of(fit_of(dense(a), settings)),
            factors_of(fit_of(dense(a), settings.with({{"solver", "newton"}})))) < 0.02);
}

TEST_CASE("Few known entries get the same penalty however the gaps are given") {
  const Matrix full = planted(150, 60, 3, 1), luck = random_matrix(150, 60, 2);
  const auto known = [&](double gap) {
    return tabulate(150, 60, [&](Index i, Index j) {
      return luck(i, j) < 0.2 ? full(i, j) + 3 * luck(i, j) + 0.1 : gap;
    });
  };
  const double expected =
      fit_of(sparse(known(0)), {{"rank", 3}, {"observed_only", true}}).settings().real("l2_w");
  CHECK(expected > 0);
  CHECK(fit_of(dense(known(NAN)), {{"rank", 3}, {"missing", true}}).settings().real("l2_w") ==
        Approx(expected).epsilon(0.2));
}

}  // namespace test::models
