// Whole searches and consensuses: what they find, in every layout, and how they stop and resume.
#include <catch2/catch.hpp>
#include <dnmf/dnmf.hpp>

#include "support/cases.hpp"

namespace {

using namespace dnmf;
using Catch::Contains;
using test::Matrix, test::Storage, test::whole, test::world;

const Matrix three = test::planted(48, 30, 3, 1);
const Extrapolated<Hals> quick{{2}};

AnyMatrix<double> spread_out(const Matrix& a, Storage storage = Storage::row_major) {
  return test::distribute<double>(a, storage, test::row_grid());
}

/// Short runs of a set length, so that rounding can't move where one stops.
SelectOptions brief() {
  return {.min_rank = 2, .max_rank = 4, .runs = 5, .iterations = 30, .tolerance = 0};
}

void require_same(const Selection<double>& found, const Selection<double>& expected) {
  REQUIRE(found.rank == expected.rank);
  REQUIRE(found.reasons == expected.reasons);
  REQUIRE(distance(whole(found.fit->w), whole(expected.fit->w)) < 1e-6);
  REQUIRE(distance(whole(found.fit->h), whole(expected.fit->h)) < 1e-4);
}

TEST_CASE("a planted rank is found under each loss, rule and perturbation") {
  SelectOptions options{.min_rank = 2, .max_rank = 4, .runs = 6, .iterations = 200};
  const auto check = [&](const Selection<double>& found, double scale = 1) {
    CAPTURE(found.reasons);
    REQUIRE(found.rank == 3);
    REQUIRE(found.scores.size() == 3);
    REQUIRE(found.stability.size() == 3);
    Matrix product = whole(found.fit->w) * whole(found.fit->h);
    for (double& value : product.values) value /= scale;
    REQUIRE(distance(product, three) < 0.06);
  };
  check(select_rank(spread_out(three), quick, options));
  check(select_rank(spread_out(three, Storage::csr), Extrapolated{MuBeta{1.5}}, options));

  Matrix holed = three, counts = three;
  for (std::size_t e = 0; e < holed.values.size(); e += 17) holed.values[e] = std::nan("");
  options.missing = true;
  check(select_rank(spread_out(holed), Extrapolated{MuBeta{2}}, options));
  options.missing = false;

  for (double& value : counts.values) value = std::round(2000 * value);
  options.perturbation = Perturbation::poisson;
  check(select_rank(spread_out(counts, Storage::csr), Extrapolated<MuKl>{}, options), 2000);
  options.criterion = Criterion::published;
  check(select_rank(spread_out(counts), quick, options), 2000);
}

TEST_CASE("a few counts a row are enough to find a rank under KL") {
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): the test must repeat
  const Matrix counts = test::tabulate(120, 120, [&](Index i, Index j) {
    return random() % 1000 < (i % 3 == j % 3 ? 200U : 4U) ? 1 : 0;
  });
  const auto found = select_rank(spread_out(counts, Storage::csr), Extrapolated<MuKl>{},
                                 {.min_rank = 2, .max_rank = 4, .runs = 6, .iterations = 60});
  CAPTURE(found.reasons);
  REQUIRE(found.rank == 3);
}

TEST_CASE("noise has rank 1 or none, and an exact product has its own") {
  const auto noise = spread_out(test::random_matrix(40, 30, 2));
  REQUIRE(select_rank(noise, quick, {.max_rank = 3}).rank == 1);
  const auto none = select_rank(noise, quick, {.min_rank = 2, .max_rank = 3});
  REQUIRE((!none.rank && !none.fit && none.scores.size() == 2));
  for (const Index rank : {1, 2}) {
    const auto exact = spread_out(test::planted(40, rank, 2, 3) * test::planted(rank, 30, 2, 4));
    REQUIRE(select_rank(exact, quick, {.max_rank = 3, .runs = 5, .iterations = 200}).rank == rank);
  }
}

TEST_CASE("the answer is the same in every layout, whether runs or the matrix are shared out") {
  SelectOptions options = brief();
  options.criterion = GENERATE(Criterion::witnesses, Criterion::published);
  const auto alone = wrap(SelfCommunicator{}, three.view());
  const auto expected = select_rank(Cpu{{.threads = 1}}, alone, Hals{}, options);
  REQUIRE(expected.rank);
  for (const test::Case& each : test::some_cases(4, 5 + static_cast<int>(options.criterion))) {
    options.spread = options.spread == Spread::matrix ? Spread::runs : Spread::matrix;
    CAPTURE(each.name, options.spread);
    const auto a = test::distribute<double>(three, each.storage, each.grid);
    const Cpu cpu{{.threads = options.spread == Spread::runs ? 2 : 1}};
    require_same(select_rank(cpu, a, Hals{}, each.batcher, options), expected);
  }
}

TEST_CASE("runs that fit worse are kept out of the stability, or begun again if most do") {
  // Five blocks on a diagonal. At rank 4 a run may fit any four, and the widest is the weakest.
  // A few runs fall for it under the first seed, and most do under the second.
  const std::uint64_t seed = GENERATE(0, 3);
  const Matrix noise = test::random_matrix(30, 30, 1);
  const auto a = spread_out(test::tabulate(30, 30, [&](Index i, Index j) {
    const double value = i >= 24 ? 7.5 : i % 6 < 4 && j % 6 < 4 ? 15 : 0;
    return (i / 6 == j / 6 ? value : 0) + 0.1 * noise(i, j);
  }));
  SelectOptions options{.min_rank = 4, .max_rank = 4, .iterations = 100, .seed = seed};
  double furthest = 0;
  options.progress = [&](const SelectProgress& now) {
    furthest = std::max(furthest, now.fraction);
    return true;
  };
  const RankScore tended = select_rank(a, quick, options).scores[0];
  REQUIRE((furthest > 0 && furthest < 1));  // restarts count as work still to do
  options.criterion = Criterion::published;
  const RankScore left = select_rank(a, quick, options).scores[0];
  CAPTURE(seed, tended.left_out, tended.restarts);
  REQUIRE((seed == 0 ? tended.left_out : tended.restarts) > 0);
  REQUIRE(left.restarts + left.left_out == 0);
  REQUIRE(tended.stability() > 0.99);
  REQUIRE(left.stability() < 0.8);
}

TEST_CASE("components that can rotate are counted by the floor, and called not unique") {
  const Matrix peaks = test::tabulate(
      60, 4, [](Index i, Index c) { return std::exp(-std::pow((i - 21 - 6.0 * c) / 8, 2)); });
  const Matrix spectra =
      test::tabulate(4, 30, [](Index c, Index j) { return 2 + std::sin(0.1 * (c + 1) * j + c); });
  const Matrix noise = test::random_matrix(60, 30, 1), clean = peaks * spectra;
  const Matrix a =
      test::tabulate(60, 30, [&](Index i, Index j) { return clean(i, j) + noise(i, j) / 500; });
  const auto found =
      select_rank(spread_out(a), quick, {.max_rank = 6, .runs = 5, .iterations = 300});
  CAPTURE(found.reasons);
  REQUIRE((found.rank == 4 && !found.unique && found.fit->relative_error < 0.005));
  REQUIRE_THAT(found.reasons, Contains("not unique"));
}

TEST_CASE("the mean of noise that is never negative is not counted as a component") {
  const auto sharpened = [](Matrix x) {
    for (double& value : x.values) value = std::pow(value, 4);
    return x;
  };
  const Matrix clean =
      sharpened(test::random_matrix(90, 3, 1)) * sharpened(test::random_matrix(3, 40, 2));
  const Matrix noise = test::random_matrix(90, 40, 3);
  const Matrix a = test::tabulate(
      90, 40, [&](Index i, Index j) { return clean(i, j) + (noise(i, j) - 0.1) / 50; });
  REQUIRE(select_rank(spread_out(a), quick,
                      {.min_rank = 2, .max_rank = 4, .runs = 5, .iterations = 200})
              .rank == 3);
}

TEST_CASE("the runs of a long matrix fit a sketch, which keeps a rare kind of line") {
  const Axis axis = world().size() == 1 ? Axis::rows : Axis::cols;
  const Matrix profiles =
      test::tabulate(3, 64, [](Index c, Index j) { return j % 3 == c ? 1 : 1e-4; });
  const auto entry = [&](Index i, Index j) {
    return profiles(i >= 99'950 ? 2 : i % 2, j) * (1 + (i * 7 + j * j) % 11 / 500.0) * (1 + i % 5);
  };
  const Matrix tall = test::tabulate(100'000, 64, entry);
  const auto a = test::distribute<float>(axis == Axis::rows ? tall : transposed(tall),
                                         Storage::row_major, test::row_grid());
  const auto found = consensus(a, AutoRule{}, 3, {.runs = 3, .iterations = 50});
  REQUIRE((found.expense.sampled_lines > 10'000 && found.expense.sampled_lines < 25'000));
  REQUIRE(std::ranges::min(found.stability) > 0.95);
  REQUIRE(found.fit->relative_error < 0.01);
  const auto& [of_long, spread] = axis == Axis::rows ? std::tie(found.fit->w, *found.w_spread)
                                                     : std::tie(found.fit->h, *found.h_spread);
  const Matrix factor = whole(of_long), spreads = whole(spread);
  const double rare = axis == Axis::rows ? factor(99'999, 2) : factor(2, 99'999);
  REQUIRE(rare > 100 * (axis == Axis::rows ? factor(4, 2) : factor(2, 4)));
  REQUIRE((std::ranges::max(spreads.values) > 0 &&
           std::ranges::max(spreads.values) < 0.1 * std::ranges::max(factor.values)));
}

TEST_CASE("a consensus of thin counts leaves no entry unexplained") {
  std::mt19937 random{2};  // NOLINT(bugprone-random-generator-seed): the test must repeat
  const Matrix counts =
      test::tabulate(80, 120, [&](Index, Index) { return random() % 50 == 0 ? 1 : 0; });
  const auto found = consensus(spread_out(counts, Storage::csr), AutoRule{GENERATE(1.0, 0.5)}, 8,
                               {.runs = 5, .iterations = 60});
  REQUIRE(std::isfinite(found.fit->loss));
}

TEST_CASE("one odd row or column is named, and doesn't hide the rank") {
  Matrix a = three;
  for (Index j = 0; j < a.cols; ++j) a(20, j) = j % 7 == 0 ? 30 * three(20, j) + 30 : 0;
  const Axis axis = GENERATE(Axis::rows, Axis::cols);
  const auto found = select_rank(spread_out(axis == Axis::rows ? a : transposed(a)), quick,
                                 {.max_rank = 5, .runs = 6, .iterations = 200});
  CAPTURE(found.reasons);
  REQUIRE(found.rank == 4);
  REQUIRE(found.outliers.size() == 1);
  REQUIRE((found.outliers[0].axis == axis && found.outliers[0].index == 20));
}

TEST_CASE("every rank can be kept, and each component has a parent in the rank before") {
  const auto found =
      select_rank(spread_out(three), quick,
                  {.min_rank = 2, .max_rank = 5, .iterations = 200, .keep_ranks = true});
  REQUIRE((found.rank == 3 && found.fits.size() == 4 && found.scores[0].parents.empty()));
  REQUIRE(distance(whole(found.fits[1].h), whole(found.fit->h)) == 0);
  const Matrix low = whole(found.fits[0].w), high = whole(found.fits[1].w);
  for (Index c = 0; c < 3; ++c) {
    const auto cosine = [&](Index p) {
      return (transposed(high) * low)(c, p) /
             std::sqrt((transposed(high) * high)(c, c) * (transposed(low) * low)(p, p));
    };
    REQUIRE(found.scores[1].parents[c] == (cosine(1) > cosine(0) ? 1 : 0));
    REQUIRE(
        found.scores[1].parent_cosines[c] ==
        Approx(std::max(cosine(0), cosine(1))).epsilon(0.01));  // They are of the runs' medians.
  }
  // Only a rank that could be chosen needs all of its runs and a hold-out.
  REQUIRE((found.scores[1].runs == 10 && !found.scores[1].holdout_losses.empty()));
  REQUIRE((found.scores[3].runs == 5 && found.scores[3].holdout_losses.empty()));
}

TEST_CASE("the range is cut to the rows and columns that are not empty") {
  const auto a = spread_out(
      test::tabulate(48, 30, [](Index i, Index j) { return i % 16 == 0 ? three(i, j) : 0; }));
  const auto found = select_rank(a, quick, {.max_rank = 8, .runs = 5, .iterations = 20});
  REQUIRE(found.scores.back().rank == 3);
  REQUIRE_THAT(found.reasons, Contains("cut at 3") && !Contains("upward"));
  REQUIRE_THROWS_WITH(consensus(a, quick, 4), Contains("no rank above 3"));
}

TEST_CASE("fixed components stay first and unchanged, and the search counts the others") {
  const Matrix w = test::planted(48, 3, 9, 7, 0.5), h = test::planted(3, 30, 9, 8, 0.5);
  const Matrix noise = test::random_matrix(48, 30, 9), product = w * h;
  const auto a = spread_out(test::tabulate(
      48, 30, [&](Index i, Index j) { return product(i, j) * (1 + noise(i, j) / 20); }));
  SelectOptions options{.max_rank = 4, .runs = 5, .iterations = 200};
  options.spread = GENERATE(Spread::runs, Spread::matrix);
  const bool fixes_w = GENERATE(false, true);
  if (fixes_w) options.fixed_w = w.view().slice_cols({2, 3});
  if (!fixes_w) options.fixed_h = h.view().slice_rows({2, 3});
  const auto found = select_rank(a, quick, options);
  CAPTURE(found.reasons);
  REQUIRE(found.rank == 3);
  const Matrix given = fixes_w ? w : transposed(h);
  const Matrix kept = fixes_w ? whole(found.fit->w) : transposed(whole(found.fit->h));
  for (Index i = 0; i < kept.rows; ++i) REQUIRE(kept(i, 0) == Approx(given(i, 2)).margin(1e-12));
}

TEST_CASE("a consensus is the same in every layout, and its spread is small where it is stable") {
  SelectOptions options{.runs = 6, .iterations = 60, .tolerance = 0};
  const auto expected = consensus(wrap(SelfCommunicator{}, three.view()), quick, 3, options);
  REQUIRE(std::ranges::min(expected.stability) > 0.9);
  REQUIRE(distance(whole(expected.fit->w) * whole(expected.fit->h), three) < 0.06);
  const auto sum = [](const DenseMatrix<double>& x) {
    const Matrix all = whole(x);
    return std::accumulate(all.values.begin(), all.values.end(), 0.0);
  };
  for (const double share : {sum(*expected.w_spread) / sum(expected.fit->w),
                             sum(*expected.h_spread) / sum(expected.fit->h)}) {
    REQUIRE((share > 0 && share < 0.1));
  }
  for (const test::Case& each : test::some_cases(4, 9)) {
    options.spread = options.spread == Spread::matrix ? Spread::runs : Spread::matrix;
    CAPTURE(each.name, options.spread);
    const auto a = test::distribute<double>(three, each.storage, each.grid);
    const auto found = consensus(Cpu{{.threads = 1}}, a, quick, each.batcher, 3, options);
    REQUIRE(distance(whole(found.fit->w), whole(expected.fit->w)) < 1e-6);
    REQUIRE(distance(whole(*found.w_spread), whole(*expected.w_spread)) < 1e-4);
    REQUIRE(distance(whole(*found.h_spread), whole(*expected.h_spread)) < 1e-4);
  }
}

TEST_CASE("a stopped consensus saves even its quick runs, and resumes in another layout") {
  const test::Folder folder;
  SelectOptions options{.runs = 6, .iterations = 20, .tolerance = 0};
  const auto expected = consensus(spread_out(three), Hals{}, 4, options);
  options.spread = Spread::matrix;
  options.runs_at_once = 1;
  options.checkpoints = {.folder = folder.path(), .every_seconds = 1000, .resume = true};
  options.progress = [](const SelectProgress& now) { return now.run < 4; };
  const auto by_columns = test::distribute<double>(three, Storage::csc, {1, world().size()});
  REQUIRE(consensus(by_columns, Hals{}, 4, options).stopped);

  options.spread = Spread::runs;
  options.progress = {};
  const auto resumed = consensus(spread_out(three), Hals{}, 4, options);
  REQUIRE(resumed.resumed_runs == 4);
  REQUIRE(distance(whole(resumed.fit->w), whole(expected.fit->w)) < 1e-6);
  REQUIRE(distance(whole(*resumed.h_spread), whole(*expected.h_spread)) < 1e-4);
}

TEST_CASE("eight runs of a streamed matrix share each read") {
  struct Counted final : BatchSource<double> {
    Batch<double> read(Block block, BatchSlot<double>& /*slot*/) override {
      entries += block.shape().size();
      return three.view().slice(block);
    }
    double entries = 0;
  };
  const auto reads = [](Index runs_at_once, Index iterations) {
    const auto source = std::make_shared<Counted>();
    select_rank(stream<double>(world(), {three.rows, three.cols}, source), Hals{},
                {.max_rank = 1,
                 .runs = 8,
                 .iterations = iterations,
                 .tolerance = 0,
                 .runs_at_once = runs_at_once});
    return source->entries;
  };
  // The difference leaves out what is read once: the checks of the input, and the last fit of H.
  const auto for_more_iterations = [&](Index at_once) {
    return reads(at_once, 60) - reads(at_once, 40);
  };
  const double shared = for_more_iterations(0);
  REQUIRE(shared > 0);
  REQUIRE(for_more_iterations(1) == 8 * shared);
}

TEST_CASE("a stopped search resumes, in another layout, without repeating a finished run") {
  const test::Folder folder;
  const auto a = spread_out(three);
  SelectOptions options = brief();
  const auto expected = select_rank(a, Hals{}, options);

  options.spread = Spread::matrix;
  options.runs_at_once = 1;
  options.checkpoints = {folder.path()};
  options.progress = [](const SelectProgress& now) { return now.rank < 3 || now.run < 2; };
  const auto stopped = select_rank(a, Hals{}, options);
  REQUIRE((stopped.stopped && !stopped.rank));

  options.checkpoints.resume = true;
  SelectOptions other = options;
  other.seed = 1;
  REQUIRE_THROWS_WITH(select_rank(a, Hals{}, other), Contains("other settings"));
  REQUIRE_THROWS_WITH(select_rank(spread_out(test::planted(48, 30, 3, 2)), Hals{}, options),
                      Contains("another input"));

  const bool damaged = GENERATE(false, true);
  detail::together(world(), [&] {
    if (damaged && world().rank() == 0) resize_file(folder / "search-state/rank-2.dnmf", 500);
  });
  options.spread = Spread::runs;
  options.progress = [](const SelectProgress& now) {
    return now.fraction >= 0 && now.fraction <= 1;
  };
  const auto resumed = select_rank(a, Hals{}, options);
  REQUIRE(resumed.resumed_runs == (damaged ? 4 : 9));  // 2 runs of rank 1, 5 of 2, and 2 of 3
  require_same(resumed, expected);
}

TEST_CASE("a search that makes no sense is refused before any run") {
  const auto refuses = [](SelectOptions options, const char* words, const Matrix& a = three) {
    options.progress = [](const SelectProgress&) -> bool { throw std::logic_error("it began"); };
    REQUIRE_THROWS_WITH(select_rank(spread_out(a), Hals{}, options), Contains(words));
  };
  refuses({.max_rank = 31}, "no rank above 30");
  refuses({.min_rank = 4, .max_rank = 3}, "must rise");
  refuses({.max_rank = 3, .runs = 4}, "number of runs");
  refuses({.max_rank = 3, .threshold = std::nan("")}, "threshold");
  refuses({.max_rank = 3, .noise = 1}, "noise");
  refuses({.max_rank = 3}, "is zero", Matrix{8, 8});
  Matrix negative = three;
  negative(47, 2) = -1;
  refuses({.max_rank = 3}, "row 48, column 3", negative);
}

}  // namespace
