// Attribution, intervals, errors and predictions, against what was planted and against plain loops.
#include "common.hpp"

#include <dnmf/assess/bootstrap.hpp>
#include <dnmf/assess/line_errors.hpp>

namespace test::runtime {

using Catch::Contains;

/// Collective.
Table<double> whole(const DenseMatrix<double>& matrix) {
  Table<double> all{matrix.rows(), matrix.cols()};
  detail::copy(gather(matrix).local().view(), all.view());
  return all;
}

/// Samples in rows, each of which has three of twelve components.
struct Counts {
  /// A count's variance is its mean, plus `dispersion` times that squared.
  explicit Counts(double dispersion) {
    const detail::Random random{7, detail::Purpose::planted_noise};
    detail::for_each_entry(catalogue.view(), [&](Index c, Index j, double) {
      catalogue.view()(c, j) = std::pow(random.uniform(-1 - c, j), 6) * 7 / 60;
    });
    for (Index i = 0; i < a.rows; ++i) {
      for (const Index c : {i % 4, 4 + i / 4 % 4, 8 + i / 16 % 4}) {
        amounts.view()(i, c) = 500 + 2000 * random.uniform(1000 + i, c);
      }
      for (Index j = 0; j < a.cols; ++j) {
        double mean = 0;
        for (Index c = 0; c < 12; ++c) mean += amounts.view()(i, c) * catalogue.view()(c, j);
        const double z = std::sqrt(dispersion) * random.normal(2000 + i, j);
        a.view()(i, j) = random.poisson(mean * std::exp(z - dispersion / 2), i, j);
      }
    }
  }

  Settings settings() { return {{"fixed_h", LabelledMatrix{catalogue.view()}}}; }

  Table<double> a{80, 60};
  Table<double> amounts{80, 12};
  Table<double> catalogue{12, 60};
};

/// The share of the entries above zero that their intervals include.
double coverage(const Model& model, const std::string& factor, const Table<double>& truth) {
  const auto low = whole(model.extra<double>(factor + "_low"));
  const auto high = whole(model.extra<double>(factor + "_high"));
  double covered = 0, count = 0;
  for (std::size_t n = 0; n < truth.values.size(); ++n) {
    if (truth.values[n] == 0) continue;
    covered += low.values[n] <= truth.values[n] && truth.values[n] <= high.values[n] ? 1 : 0;
    ++count;
  }
  return covered / count;
}

TEST_CASE("Attribution finds the components that are there, and its intervals cover them") {
  const double dispersion = GENERATE(0.0, 0.1);
  Counts counts{dispersion};
  const Dataset data{everyone(), counts.a.shared_out()};
  const Model model = attribute(data, counts.settings());
  const auto found = whole(model.w<double>());
  Index wrong = 0;
  for (std::size_t n = 0; n < found.values.size(); ++n) {
    wrong += (found.values[n] > 0) != (counts.amounts.values[n] > 0) ? 1 : 0;
  }
  CHECK(wrong < 20);
  const Model with_intervals = model.bootstrap(data);
  CHECK(coverage(with_intervals, "W", counts.amounts) > 0.88);
  CHECK(coverage(with_intervals, "W", counts.amounts) < 0.995);
  CHECK(gap(model.transform(data).w<double>(), model.w<double>()) < 1e-9);
  const Model plain = fit(data, counts.settings().set("loss", "kl"));
  CHECK(coverage(plain.bootstrap(data), "W", counts.amounts) > 0.88);
}

TEST_CASE("An attribution is the same by rows or by columns, whoever holds them") {
  Counts counts{0};
  const auto alone = attribute(wrap(SelfCommunicator{}, counts.a.view()), counts.catalogue.view());
  const Settings by_rows = counts.settings().set("partition", "column");
  CHECK(gap(attribute({everyone(), counts.a.view()}, by_rows).w<double>(), alone) < 1e-6);
  const Settings by_columns{{"fixed_w", LabelledMatrix{counts.catalogue.view().transposed()}}};
  auto h = whole(attribute({everyone(), counts.a.view().transposed()}, by_columns).h<double>());
  CHECK(gap<double>(wrap(SelfCommunicator{}, h.view().transposed()), alone) < 1e-6);
  CHECK_THROWS_WITH(attribute({everyone(), counts.a.view()}), Contains("one catalogue"));
  counts.a.view()(70, 3) = -1;
  CHECK_THROWS_WITH(attribute({everyone(), counts.a.view()}, by_rows),
                    Contains("row 71, column 4"));
}

TEST_CASE("What is not allowed stays zero, in the intervals of a saved model too") {
  Counts counts{0};
  Table<double> allowed{80, 12};
  for (Index n = 0; n < 80 * 12; ++n) allowed.values[n] = n % 5;
  const Dataset data{everyone(), counts.a.view()};
  const Folder folder;
  attribute(data, counts.settings().with({{"allowed", LabelledMatrix{allowed.view()}},
                                          {"output", folder / "model"},
                                          {"format", "csv"}}));
  Model::load(everyone(), folder / "model")
      .bootstrap(data, {{"runs", 10}, {"output", folder / "more"}});
  const auto high = whole(Model::load(everyone(), folder / "more").extra<double>("W_high"));
  for (Index n = 0; n < 80 * 12; n += 5) REQUIRE(high.values[n] == 0);
  CHECK(std::ranges::max(high.values) > 1000);
}

/// Three components that each have some columns to themselves, at sums of 1, with 20% noise.
struct Mixtures {
  Mixtures(Index rows, std::uint64_t seed) : w{rows, 3}, a{rows, 24} {
    const detail::Random random{seed, detail::Purpose::planted_noise};
    for (Index j = 0; j < 24; ++j) h.view()(j / 8, j) = (1.0 + j % 8) / 36;
    detail::for_each_entry(w.view(), [&](Index i, Index c, double) {
      w.view()(i, c) = std::max(random.uniform(-1 - i, c) - 0.4, 0.0);
    });
    detail::for_each_entry(a.view(), [&](Index i, Index j, double) {
      a.view()(i, j) = w.view()(i, j / 8) * h.view()(j / 8, j) * (0.8 + 0.4 * random.uniform(i, j));
    });
  }

  Settings settings() {
    return {{"start_h", LabelledMatrix{h.view()}}, {"normalize_sum", "h"}, {"tolerance", 1e-8}};
  }

  Table<double> w;
  Table<double> h{3, 24};
  Table<double> a;
};

TEST_CASE("Intervals of learnt factors are as wide as other samples show") {
  // The larger matrix has draws of fewer than half its rows.
  const Index rows = GENERATE(200, 3000);
  double squares = 0;
  for (std::uint64_t seed = 1; seed <= 8; ++seed) {
    Mixtures other{rows, seed};
    const auto h = whole(fit({{}, other.a.view()}, other.settings()).h<double>());
    for (Index j = 0; j < 24; ++j)
      squares += std::pow(h.values[j / 8 * 24 + j] - other.h.view()(j / 8, j), 2) / 8;
  }
  Mixtures one{rows, 0};
  const Dataset data{everyone(), one.a.shared_out()};
  const Model model = fit(data, one.settings()).bootstrap(data, {{"runs", 40}});
  auto low = whole(model.extra<double>("H_low")), high = whole(model.extra<double>("H_high"));
  double found = 0;
  for (Index j = 0; j < 24; ++j)
    found += std::pow((high.view()(j / 8, j) - low.view()(j / 8, j)) / 3.92, 2);
  CHECK(std::sqrt(found / squares) == Approx(1.05).margin(0.25));
  CHECK(coverage(model, "W", one.w) > 0.85);
  CHECK(nlohmann::json::parse(model.record())["mapped"] == std::vector{1.0, 1.0, 1.0});
}

TEST_CASE("Draws in blocks allow for rows that repeat their neighbours") {
  Mixtures mixtures{400, 0};
  for (Index i = 399; i > 0; --i)
    std::copy_n(mixtures.a.view().row(i / 8), 24, mixtures.a.view().row(i));
  const Dataset data{{}, mixtures.a.view()};
  const Model model = fit(data, mixtures.settings());
  const auto width = [&](Index block) {
    const Model found = model.bootstrap(data, {{"runs", 40}, {"block", block}});
    return gap(found.extra<double>("H_high"), found.extra<double>("H_low"));
  };
  CHECK(width(8) / width(1) == Approx(std::sqrt(8)).epsilon(0.35));
  CHECK_THROWS_WITH(width(201), Contains("`block`"));
}

TEST_CASE("A bootstrap is the same in any layout, and refuses another matrix") {
  Mixtures mixtures{90, 0};
  const Dataset data{everyone(), mixtures.a.view()};
  const Model model = fit(data, mixtures.settings());
  const Model by_rows = model.bootstrap(data, {{"runs", 6}});
  const Model by_columns =
      model.bootstrap(data, {{"runs", 6}, {"partition", "column"}, {"threads", 2}});
  for (const std::string& name : by_rows.extra_names()) {
    CHECK(gap(by_rows.extra<double>(name), by_columns.extra<double>(name)) < 1e-7);
  }
  CHECK_THROWS_WITH(model.bootstrap({everyone(), Mixtures{90, 1}.a.view()}),
                    Contains("was fitted to"));
  const Dataset weighted{
      everyone(), mixtures.a.view(), {{"weights", LabelledMatrix{mixtures.a.view()}}}};
  CHECK_THROWS_WITH(model.bootstrap(weighted), Contains("without `weights`"));
  CHECK_THROWS_WITH(model.extra<double>("H_low"), Contains("bootstrap"));
}

TEST_CASE("The templates' draws share a few reads of a streamed matrix") {
  Mixtures mixtures{90, 0};
  const auto source = std::make_shared<CountingSource>(mixtures.a.view());
  const auto a = stream<double>(world(), {90, 24}, source, RowPartition{});
  const Options options{.rank = 3};
  const auto fitted = factorize(a, AutoRule{}, options);
  const auto entries_read = [&](Index runs) {
    source->entries_read = 0;
    CHECK(bootstrap(a, fitted, AutoRule{}, options, {.runs = runs}).mapped ==
          std::vector{1.0, 1.0, 1.0});
    return source->entries_read;
  };
  const Index for_a_few = entries_read(8);
  CHECK(entries_read(24) < 1.2 * for_a_few);
  CHECK(line_errors(a, fitted.w, fitted.h).loss == Approx(fitted.loss));
}

TEST_CASE("Each line's errors are those of a plain loop, for a dense or a sparse matrix") {
  auto a = planted(30, 12);
  BatchSlot<double> slot;
  const SparseView<double> sparse =
      detail::compress<double>(a.view(), 1, slot).value_or(SparseView<double>{});
  const double beta = GENERATE(2.0, 1.0, 1.5);
  const Settings settings{{"rank", 2}, {"loss", beta}, {"errors", true}, {"partition", "column"}};
  for (const LabelledMatrix& matrix : {LabelledMatrix{a.view()}, LabelledMatrix{sparse}}) {
    const Model model = fit({everyone(), matrix}, settings);
    auto w = whole(model.w<double>()), h = whole(model.h<double>());
    auto errors = whole(model.extra<double>("column_errors"));
    for (Index j = 0; j < a.cols; ++j) {
      double aa = 0, ae = 0, ee = 0;
      for (Index i = 0; i < a.rows; ++i) {
        const double x = a.view()(i, j);
        const double e = w.view()(i, 0) * h.view()(0, j) + w.view()(i, 1) * h.view()(1, j);
        aa += x * x, ae += x * e, ee += e * e;
      }
      CHECK(errors.view()(j, 0) == Approx(aa > 0 ? std::sqrt((aa - 2 * ae + ee) / aa) : 0));
      CHECK(errors.view()(j, 1) == Approx(aa > 0 ? ae / std::sqrt(aa * ee) : 1));
    }
    auto of_rows = whole(model.extra<double>("row_errors"));
    double loss = 0;
    for (Index i = 0; i < a.rows; ++i) loss += of_rows.view()(i, 2);
    CHECK(loss == Approx(model.number("loss")));
  }
}

TEST_CASE("Predictions are entries of W H, and an unknown line is the mean one") {
  auto a = planted(30, 4);
  const LabelledMatrix labelled{a.view(), {}, labels_from({"a", "b", "2.0", "d"})};
  const Model model =
      fit({everyone(), labelled}, ten_steps({{"partition", GENERATE("row", "column")}}));
  auto w = whole(model.w<double>()), h = whole(model.h<double>());
  const auto entry = [&](Index i, Index j) {
    return w.view()(i, 0) * h.view()(0, j) + w.view()(i, 1) * h.view()(1, j) +
           w.view()(i, 2) * h.view()(2, j);
  };
  const std::vector<Index> columns = model.positions(Axis::cols, {"2", "x"});
  REQUIRE(columns == std::vector<Index>{2, unknown_line});
  const std::vector<double> found = model.predict(std::vector<Index>{29, 3}, columns);
  CHECK(found[0] == Approx(entry(29, 2)));
  CHECK(found[1] == Approx((entry(3, 0) + entry(3, 1) + entry(3, 2) + entry(3, 3)) / 4));
  CHECK_THROWS_WITH(model.predict(std::vector<Index>{30, 0}, columns), Contains("none is at 30"));

  const std::vector<Recommendation> best = model.recommend(3, 10, columns);
  REQUIRE(best.size() == 3);
  CHECK(std::ranges::is_sorted(best, std::greater{}, &Recommendation::score));
  for (const auto [column, score] : best) CHECK((column != 2 && score == Approx(entry(3, column))));
}

TEST_CASE("A model transforms its own columns to its H") {
  auto a = planted(30, 12);
  const Settings more =
      GENERATE(Settings{}, Settings{{"simplex", "h"}}, Settings{{"prepare", "scale"}},
               Settings{{"l2_w", 0.1}, {"l1_h", 0.1}});
  const Dataset data{everyone(), a.shared_out()};
  const Model model = fit(data, more.with({{"rank", 3}, {"tolerance", 1e-9}}));
  const Folder folder;
  model.transform(data, {{"new", "columns"}, {"output", folder / "new"}});
  const Model again = Model::load(everyone(), folder / "new");
  CHECK(again.w<double>().rows() == 0);
  CHECK(gap(again.h<double>(), model.h<double>()) < 1e-3);
  CHECK_THROWS_WITH(
      fit(data, {{"rank", 3}, {"prepare", "total=1"}}).transform(data, {{"new", "columns"}}),
      Contains("total=1"));
}

TEST_CASE("Someone who names a batch is pointed to groups") {
  CHECK_THROWS_WITH(Settings{}.set("batch", "donor"), Contains("`groups`"));
  CHECK_THROWS_WITH(Settings{}.set("batches", "donor"), Contains("`groups`"));
}

TEST_CASE("One wild entry doesn't widen a robust model's intervals") {
  Mixtures mixtures{90, 0};
  Settings settings = mixtures.settings().set("robust", 4);
  if (GENERATE(false, true))
    settings.set("start_h", {}).set("fixed_h", LabelledMatrix{mixtures.h.view()});
  const auto width = [&] {
    const Dataset data{everyone(), mixtures.a.view()};
    const Model model = fit(data, settings).bootstrap(data, {{"runs", 20}});
    return whole(model.extra<double>("W_high")).values[0] -
           whole(model.extra<double>("W_low")).values[0];
  };
  mixtures.a.view()(0, 1) += 0.03;
  const double with_a_small_one = width();
  mixtures.a.view()(0, 1) += 1;
  CHECK(width() < 1.5 * with_a_small_one);
}

TEST_CASE("A column with too few known entries has no upper end, and a share has one of 1") {
  Mixtures mixtures{90, 0};
  for (Index i = 2; i < 90; ++i) mixtures.a.view()(i, 4) = std::nan("");
  for (Index j = 0; j < 24; ++j)
    mixtures.a.view()(0, j) = mixtures.h.view()(0, j) * (0.7 + j % 2 * 0.5) + 0.002;
  const Dataset data{everyone(), mixtures.a.view(), {{"missing", true}}};
  const Model model = fit(data, mixtures.settings()).bootstrap(data, {{"runs", 6}});
  const auto is_open = [](double end) { return std::isinf(end); };
  CHECK(std::ranges::count_if(whole(model.extra<double>("H_high")).values, is_open) == 3);
  const Model shares =
      fit(data, {{"fixed_h", LabelledMatrix{mixtures.h.view()}}, {"simplex", "w"}});
  CHECK(std::ranges::max(whole(shares.bootstrap(data).extra<double>("W_high")).values) ==
        Approx(1));
}

TEST_CASE("A weighted attribution gives its own samples their amounts again") {
  Counts counts{0.1};
  Table<double> weights{80, 60};
  for (Index n = 0; n < 80 * 60; ++n) weights.values[n] = 1 + 50.0 * (n % 3);
  const Dataset weighted{
      everyone(), counts.a.view(), {{"weights", LabelledMatrix{weights.view()}}}};
  const Model model = attribute(weighted, counts.settings());
  CHECK(gap(model.transform({everyone(), counts.a.view()}).w<double>(), model.w<double>()) < 1e-4);
}

}  // namespace test::runtime
