// The statistics, the clustering and the verdict, each on inputs whose answer is known.
#include <catch2/catch.hpp>
#include <dnmf/dnmf.hpp>

#include "support/cases.hpp"

namespace {

using namespace dnmf;
using namespace dnmf::detail;
using Catch::Contains;
using test::Matrix, test::world;

TEST_CASE("the assignment is as good as the best of all permutations") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const Index k = 1 + seed % 6;
    Matrix gain = test::random_matrix(k, k, seed);
    for (double& value : gain.values) value = seed % 4 == 0 ? std::round(2 * value) : value;
    const auto total = [&](const std::vector<Index>& rows) {
      double sum = 0;
      for (Index j = 0; j < k; ++j) sum += gain(rows[j], j);
      return sum;
    };
    std::vector<Index> rows(k);
    std::iota(rows.begin(), rows.end(), 0);
    const auto found = best_assignment(gain.view());
    REQUIRE(std::ranges::is_permutation(found, rows));
    double best = 0;
    do best = std::max(best, total(rows));
    while (std::ranges::next_permutation(rows).found);
    REQUIRE(total(found) == Approx(best));
  }
}

TEST_CASE("the signed-rank test gives the chances that counting gives") {
  REQUIRE(wilcoxon_p_value({-1, -2, -3, -4, -5}) == Approx(1 / 32.0));
  REQUIRE(wilcoxon_p_value({-1, -2, 3, -4, -5, 0, std::nan("")}) == Approx(5 / 32.0));
  REQUIRE(wilcoxon_p_value({-1, 1, -3}) == Approx(3 / 8.0));
  REQUIRE(wilcoxon_p_value({}) == 1);
  std::vector<double> many;  // ranks above 0 sum to 630, where chance expects 915 ± 135.84
  for (int i = 1; i <= 60; ++i) many.push_back(i % 3 == 0 ? i : -i);
  REQUIRE(wilcoxon_p_value(many) == Approx(0.01795).epsilon(0.01));
}

TEST_CASE("the columns of a matrix of any height are sorted") {
  for (Index rows = 1; rows <= 40; ++rows) {
    const Matrix given = test::random_matrix(rows, 5, rows);
    std::vector<double> values = given.values;
    const DenseView<double> sorted{values.data(), rows, 5};
    sort_columns(sorted);
    for (Index j = 0; j < 5; ++j) {
      std::vector<double> expected(rows);
      for (Index i = 0; i < rows; ++i) expected[i] = given(i, j);
      std::ranges::sort(expected);
      for (Index i = 0; i < rows; ++i) REQUIRE(sorted(i, j) == expected[i]);
      REQUIRE(quantile(sorted, j, 0.5) == Approx(median(expected)));
    }
  }
}

TEST_CASE("clusters undo each run's order and scale, and their silhouettes follow the definition") {
  const Index m = 30, k = 3, count = 5;
  const Matrix truth = test::planted(m, k, 9, 1, 0.5);
  const FactorShare share{world(), even_part(m, world().size(), world().rank()), m};
  std::vector<Matrix> copies;
  std::vector<DenseBlock<double>> runs;
  std::vector<std::vector<double>> sizes(count, std::vector<double>(k));
  for (Index r = 0; r < count; ++r) {
    const Matrix noise = test::random_matrix(m, k, r);
    copies.push_back(
        test::tabulate(m, k, [&](Index i, Index c) { return truth(i, c) * (1 + noise(i, c)); }));
    const auto w = runs.emplace_back(share.zeros<double>(k)).mutable_view();
    for_each_entry(w, [&](Index i, Index j, double) {
      w(i, j) = (1 + r * j) * copies[r](share.rows.begin + i, (j + r) % k);
    });
    for (Index j = 0; j < k; ++j) sizes[r][j] = k - (j + r) % k;
  }
  const RunClusters<double> clusters{share, runs, sizes};
  const auto medians = clusters.medians();
  const auto stability = clusters.stability();

  const auto length = [&](Index r, Index c) {
    return std::sqrt((transposed(copies[r]) * copies[r])(c, c));
  };
  for (Index c = 0; c < k; ++c) {
    double silhouette = 0;
    for (Index r = 0; r < count; ++r) {
      std::vector<double> away(k);
      for (Index s = 0; s < count; ++s) {
        const Matrix dots = transposed(copies[r]) * copies[s];
        for (Index d = 0; d < k; ++d) away[d] += 1 - dots(c, d) / length(r, c) / length(s, d);
      }
      const double within = std::exchange(away[c], HUGE_VAL) / (count - 1);
      const double nearest = std::ranges::min(away) / count;
      silhouette += (nearest - within) / std::max(nearest, within) / count;
    }
    REQUIRE(stability[c] == Approx(silhouette));

    std::optional<double> scale;
    for (Index i = share.rows.begin; i < share.rows.end; ++i) {
      std::vector<double> entries(count);
      for (Index r = 0; r < count; ++r) entries[r] = copies[r](i, c) / length(r, c);
      std::ranges::sort(entries);
      const double found = medians.view()(i - share.rows.begin, c), middle = entries[count / 2];
      if (!scale && middle > 0) scale = found / middle;
      REQUIRE(found == Approx(scale.value_or(0) * middle));
    }
  }
}

TEST_CASE("outlying copies are left out of the median and the spread") {
  // Seven runs lie near the first axis, with a second entry of 0.01 to 0.07. Three lie elsewhere.
  const FactorShare share{world(), even_part(5, world().size(), world().rank()), 5};
  std::vector<DenseBlock<double>> runs;
  for (Index r = 0; r < 10; ++r) {
    std::array<double, 5> column{};
    if (r >= 7) column[r - 5] = 1;
    if (r < 7) column = {std::sqrt(1 - 1e-4 * (r + 1) * (r + 1)), 0.01 * (r + 1)};
    const auto w = runs.emplace_back(share.zeros<double>(1)).mutable_view();
    for (Index i = 0; i < w.rows; ++i) w(i, 0) = column[share.rows.begin + i];
  }
  RunClusters<double> clusters{share, runs, {10, std::vector<double>{1}}};
  REQUIRE(clusters.drop_outliers() == std::vector<Index>{3});
  const auto medians = clusters.medians(), spread = clusters.spread(Axis::rows, share, runs);
  if (!share.rows.contains(1)) return;
  REQUIRE(medians.view()(1 - share.rows.begin, 0) == Approx(0.04));
  REQUIRE(spread.view()(1 - share.rows.begin, 0) == Approx(0.03));
}

TEST_CASE("the errors on hidden entries are those that a plain loop gives, in every layout") {
  const Matrix a = test::planted(23, 17, 2, 1, 0.5);
  const Holdout holdout{3, 4};
  for (const test::Case& each : test::some_cases(6, 1)) {
    CAPTURE(each.name);
    const auto spread = test::distribute<double>(a, each.storage, each.grid);
    const auto fit = factorize(spread, Hals{}, {.rank = 2, .iterations = 2});
    const Matrix estimate = test::whole(fit.w) * test::whole(fit.h);
    LineBins expected{std::vector<double>(7), std::vector<double>(17)};
    for_each_entry(a.view(), [&](Index i, Index j, double value) {
      const double error = holdout.hides(i, j) ? std::pow(value - estimate(i, j), 2) : 0;
      expected.rows[i % 7] += error;
      expected.cols[j] += error;
    });
    const LineBins found = squared_errors(spread, fit, holdout, {7, 17}).errors;
    REQUIRE_THAT(found.rows, Catch::Approx(expected.rows).margin(1e-10));
    REQUIRE_THAT(found.cols, Catch::Approx(expected.cols).margin(1e-10));
  }
}

TEST_CASE("one row with a huge error doesn't decide which rank predicts better") {
  const Matrix noise = test::random_matrix(40, 40, 1);
  const auto errors = [&](double usual, double odd) {
    LineBins bins{std::vector<double>(40), std::vector<double>(40)};
    for_each_entry(noise.view(), [&](Index i, Index j, double value) {
      bins.rows[i] += value * (i == 7 ? odd : usual);
      bins.cols[j] += value * (i == 7 ? odd : usual);
    });
    return bins;
  };
  REQUIRE(advantage(errors(0.5, 1e4), errors(1, 1e3), errors(1, 1e3)) > tuning::decisive_advantage);
  REQUIRE(advantage(errors(1.1, 1.1), errors(1, 1), errors(1, 1)) < -tuning::decisive_advantage);
  REQUIRE(std::abs(advantage(errors(1e-12, 0), errors(2e-12, 0), errors(1, 1))) < 0.01);
}

struct Figure {
  double stability = 0;
  double gain = 0;   ///< of loss, over the rank before
  double skill = 0;  ///< one rank's advantage over another is the difference of theirs
};

/// The figures are those of the ranks from 1 on, and the range begins at `first`.
Verdict verdict_on(const std::vector<Figure>& figures, Index first = 1) {
  Evidence evidence;
  double loss = 1000;
  for (Index rank = 1; const Figure& figure : figures) {
    evidence.losses[rank] = loss -= figure.gain;
    if (rank >= first)
      evidence.scores[rank] = {.rank = rank, .component_stability = {figure.stability}, .runs = 80};
    ++rank;
  }
  const SelectOptions options{.min_rank = first, .max_rank = std::ssize(figures), .runs = 80};
  const auto compare = [&](Index a, Index b) {
    return figures[a - 1].skill - figures[b - 1].skill;
  };
  return StabilityRule{evidence, options, compare}.verdict();
}

void require_verdict(const Verdict& verdict, std::optional<Index> rank, const std::string& words) {
  CAPTURE(verdict.reasons);
  REQUIRE(verdict.rank == rank);
  REQUIRE_THAT(verdict.reasons, Contains(words));
  if (rank) REQUIRE(verdict.candidates.at(0) == rank);
}

TEST_CASE("stability chooses, though prediction goes on improving") {
  const Verdict verdict = verdict_on({{1}, {0.2, 9, 9}, {1, 8, 18}, {-0.5, 3, 24}, {0, 3, 30}});
  require_verdict(verdict, 3, "No higher rank that was tried is stable");
  REQUIRE(verdict.candidates.size() == 1);
  REQUIRE_THAT(verdict.reasons, !Contains("widen") && !Contains("close call"));
}

TEST_CASE("prediction or an elbow vetoes a stable rank") {
  require_verdict(verdict_on({{1}, {1, 9, 9}, {0.9, 8, 4}, {0, 1, 0}}), 2, "better than rank 2");
  require_verdict(verdict_on({{1}, {1, 9, 9}, {1, 8, 3}, {1, 7, 5}}), 2, "Rank 4 is stable");
  require_verdict(verdict_on({{1}, {1, 90, 9}, {0.9, 5, 15}, {0, 4, 20}}), 2, "past the elbow");
  require_verdict(verdict_on({{1}, {1, 90, 9}, {0.9, 5, 15}, {0, 2, 20}}), 3, "stability 0.90");
}

TEST_CASE("a nearly stable rank at which the gains level off is the count, though not unique") {
  const auto with = [](double stability) {
    return verdict_on({{1}, {1, 90, 9}, {stability, 50, 18}, {0, 4, 19}, {0, 3, 19}, {0, 3, 19}});
  };
  require_verdict(with(0.5), 3, "not unique");
  require_verdict(with(0.2), 2, "come back");
}

TEST_CASE("a close call names the other ranks") {
  const auto candidates = [](const std::vector<Figure>& figures) {
    const Verdict verdict = verdict_on(figures);
    REQUIRE_THAT(verdict.reasons, Contains("close call"));
    return verdict.candidates;
  };
  using Ranks = std::vector<Index>;
  REQUIRE(candidates({{1}, {1, 9, 9}, {0.65, 8, 18}, {0, 4, 0}}) == Ranks{3, 2});
  REQUIRE(candidates({{1}, {1, 9, 9}, {1, 8, 11}, {0, 4, 0}}) == Ranks{3, 2});
  REQUIRE(candidates({{1}, {1, 9, 9}, {0.5, 4, 18}, {0, 4, 0}}) == Ranks{2, 3});
  REQUIRE(candidates({{1}, {1, 9, 9}, {0, 4, 9}, {0, 2, 0}}) == Ranks{2, 3});
}

TEST_CASE("the verdict can be 1, an end of the range, or none, and never an unstable rank") {
  require_verdict(verdict_on({{1}, {0.9, 1, -4}, {0.1, 1, -8}}), 1, "no structure");
  require_verdict(verdict_on({{1}, {0.9, 1, -4}, {0.1, 1, -8}}, 2), {}, "no structure");
  require_verdict(verdict_on({{1}, {0.1, 9, 9}, {0.1, 9, 18}}), {}, "there is structure");
  require_verdict(verdict_on({{1}, {1, 9, 9}, {1, 9, 18}}), 3, "upward");
  const Verdict alone = verdict_on({{1}, {1, 9, 9}, {1, 9, 18}, {1, 9, 27}}, 4);
  require_verdict(alone, 4, "better than rank 1. No higher rank was tried");
  require_verdict(alone, 4, "downward");
}

TEST_CASE("a floor is a drop of the singular values to a flat stretch, and a slow decay has none") {
  const auto rank_of = [](const std::vector<double>& values) {
    const auto floor = floor_of(values, 1e4, 0);
    return floor ? floor->rank : 0;
  };
  REQUIRE(rank_of({90, 20, 2, 0.5, 0.1, 0.099, 0.098, 0.096, 0.095}) == 4);
  REQUIRE(rank_of({90, 20, 2, 0, 0, 0, 0, 0}) == 3);
  REQUIRE(rank_of({90, 30, 12, 8, 4, 3.5, 3, 2.6, 2.4}) == 0);
  REQUIRE(rank_of({90, 20, 0.1, 0.1}) == 0);  // Two values don't show that the rest are flat.
}

TEST_CASE("more runs are wanted only where they could change the answer") {
  const auto close = [](const std::vector<double>& stabilities, Index runs, Index best,
                        Index left_out = 0) {
    Evidence evidence;
    for (Index rank = 1; const double stability : stabilities) {
      evidence.scores[rank] = {
          .rank = rank, .component_stability = {stability}, .left_out = left_out, .runs = runs};
      ++rank;
    }
    const SelectOptions options{.max_rank = std::ssize(stabilities), .runs = runs};
    const auto compare = [&](Index a, Index b) {
      return 9.0 * (std::min(a, best) - std::min(b, best));
    };
    return StabilityRule{evidence, options, compare}.close_ranks();
  };
  using Ranks = std::vector<Index>;
  REQUIRE(close({1, 0.5, 1, 0.4, -0.5, 0.55}, 10, 6) == Ranks{6, 4});
  REQUIRE(close({1, 0.5, 1, 0.4, -0.5, 0.55}, 80, 6) == Ranks{6});
  REQUIRE(close({1, 0.5, 1, 0.4, -0.5, 0.55}, 10, 3).empty());
  REQUIRE(close({1, 1, 0.7, -0.5}, 10, 3) == Ranks{3});
  REQUIRE(close({1, 1, 0.9, -0.9}, 4, 3) == Ranks{3});
  REQUIRE(close({1, 1, 0.98, -0.9}, 4, 3).empty());
  REQUIRE(close({1, 1, 0.98, -0.9}, 10, 3, 5) == Ranks{3});
}

TEST_CASE("the published rule wants a stable rank whose columns fit significantly better") {
  const auto verdict = [](double threshold) {
    const Evidence evidence{
        .scores = {{2, {2, {0.95}}}, {3, {3, {0.8}}}, {4, {4, {0.7}}}, {5, {5, {0.1}}}},
        .column_errors = {{2, {5, 6, 7, 8, 9, 10}},
                          {3, {2, 2, 2, 2, 2, 2}},
                          {4, {1, 3, 1, 3, 1, 3}},
                          {5, {0, 0, 0, 0, 0, 0}}}};
    return published_verdict(evidence, {2, 5, 10, Criterion::published, threshold});
  };
  require_verdict(verdict(0.6), 3, "p = 0.016");
  require_verdict(verdict(0.9), 2, "0.95");
  require_verdict(verdict(0.99), {}, "no rank reaches");
}

TEST_CASE("coarse to fine finds the one stable rank of a wide range in a quarter of the trials") {
  const SelectOptions options{.min_rank = 2, .max_rank = 80, .coarse_to_fine = true};
  const auto compare = [](Index, Index) { return 9.0; };
  for (Index truth = 2; truth <= 80; truth += 3) {
    Evidence evidence;
    Verdict verdict;
    for (auto ranks = first_ranks(evidence, options); !ranks.empty();
         ranks = next_ranks(evidence, options, verdict.rank)) {
      for (const Index k : ranks) {
        evidence.scores[k] = {
            .rank = k, .component_stability = {k == truth ? 1.0 : 0.0}, .runs = 10};
        for (const Index each : {k - 1, k}) {
          evidence.losses[each] = 9 + (truth - each) * (each < truth ? 1 : 0.02);
        }
      }
      verdict = StabilityRule{evidence, options, compare}.verdict();
    }
    REQUIRE(verdict.rank == truth);
    REQUIRE(evidence.scores.size() <= 20);
  }
}

}  // namespace
