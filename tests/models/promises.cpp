// What must hold for every model, whichever options make it up. The options are drawn from the
// table of settings, so a new one joins by itself.
#include "common.hpp"

#include <set>

namespace test::models {

/// A value for each setting of `fit` that shapes a model, as far as its row tells how to make one.
std::vector<Settings> ingredients(const LabelledMatrix& weights, const LabelledMatrix& graph) {
  const std::map<std::string, std::vector<Settings::Value>> spelt{
      {"loss", {"kl", "1.5"}}, {"prepare", {"total=20,scale"}},
      {"robust", {2}},         {"graph_h", {graph}},
      {"smooth_h", {}},        {"smooth_w", {}},
      {"weights", {weights}}};
  // These say how far to go or by which steps, and a fit that stops early promises nothing.
  const std::set<std::string> not_of_the_model{"tolerance", "stop",      "solver",
                                               "start",     "precision", "match"};
  std::vector<Settings> all;
  for (const Setting& row : all_settings()) {
    using enum Setting::Topic;
    const bool shapes = row.topic == model || row.topic == fitting || row.topic == preparation;
    std::vector<Settings::Value> values;
    if (spelt.contains(row.name)) {
      values = spelt.at(row.name);
    } else if (shapes && !not_of_the_model.contains(row.name)) {
      if (row.type == Setting::Type::flag) values = {true};
      if (row.type == Setting::Type::real) values = {0.3};
      values.insert(values.end(), row.choices.begin(), row.choices.end());
    }
    for (const Settings::Value& value : values) {
      if (row.is_for("fit")) all.push_back(Settings{}.set(row.name, value));
    }
  }
  return all;
}

double loss_of(const Matrix& a, const Matrix& e, const Matrix* weights, double beta) {
  double sum = 0;
  for (std::size_t n = 0; n < a.values.size(); ++n) {
    const double x = a.values[n], y = e.values[n];
    if (std::isnan(x)) continue;
    const double each = beta == 1 ? x * std::log(x / y) - x + y
                                  : (std::pow(x, beta) + (beta - 1) * std::pow(y, beta) -
                                     beta * x * std::pow(y, beta - 1)) /
                                        (beta * (beta - 1));
    sum += each * (weights ? weights->values[n] : 1);
  }
  return sum;
}

TEST_CASE("Any few options together give a model that keeps its promises") {
  const Matrix clean = planted(48, 18, 3, 1);
  const Matrix weights = tabulate(48, 18, [](Index, Index j) { return 1.0 + j % 4 * 3; });
  const Matrix graph =
      tabulate(18, 18, [](Index i, Index j) { return std::abs(i - j) == 1 ? 0.1 : 0; });
  const std::vector<Settings> all = ingredients(weights.view(), graph.view());
  REQUIRE(all.size() >= 15);
  std::mt19937 random{1};
  Index fitted = 0;
  for (std::size_t round = 0; round < 3 * all.size(); ++round) {
    const Settings settings = all[round % all.size()]
                                  .with(all[random() % all.size()])
                                  .with(all[random() % all.size()])
                                  .with({{"rank", 3}, {"tolerance", 1e-8}});
    std::string names;
    for (const auto& [name, value] : settings.given())
      names += name + "=" + settings.text(name) + " ";
    INFO(names);
    Matrix a = clean;
    if (settings.flag("missing")) a(0, 0) = std::nan("");
    const auto given = [&](Grid grid) {
      return settings.flag("observed_only") ? sparse(a, grid) : dense(a, grid);
    };
    std::optional<Model> model;
    try {
      model = fit_of(given(row_grid()), settings);
    } catch (const Error& error) {
      REQUIRE(error.kind() == Error::Kind::input);
      REQUIRE_THAT(error.what(), Contains("`"));  // It is refused by name.
      continue;
    }
    ++fitted;
    const Factors found = factors_of(*model);

    const Folder folder;
    model->save(folder / "model");
    const Context context{.comm = world()};
    const Model again =
        Model::load(context, folder / "model").transform({context, given(row_grid())});
    CHECK(distance(factors_of(again).w, found.w) < 0.01);

    if (!settings.has("prepare") && !settings.flag("scale_columns")) {
      const std::string loss = settings.text("loss");
      CHECK(model->number("loss") ==
            Approx(loss_of(a, found.w * found.h, settings.has("weights") ? &weights : nullptr,
                           loss == "kl"    ? 1
                           : loss == "1.5" ? 1.5
                                           : 2))
                .epsilon(1e-7));
    }

    const Settings few = settings.with(steps(3, 25));
    const Factors expected = factors_of(fit_of(given(row_grid()), few));
    const Settings batching = batchings()[round % 3];
    CHECK(gap(factors_of(fit_of(given(grids()[round % grids().size()]), few.with(batching))),
              expected) < 1e-5);
    CHECK(gap(factors_of(interrupted_fit_of(given(row_grid()), few, random() % 12)), expected) <
          1e-9);
  }
  CHECK(fitted > 2 * std::ssize(all));
}

TEST_CASE("A consensus transforms its own rows to its W") {
  const Matrix a = planted(48, 18, 3, 1);
  const Settings settings = GENERATE(Settings{{"l1_w", 0.5}, {"l1_h", 0.5}, {"normalize", true}},
                                     Settings{{"loss", "kl"}, {"l2_w", 1}, {"normalize_sum", "h"}},
                                     Settings{{"simplex", "w"}, {"min_volume", 0.05}});
  const Dataset data{{.comm = world()}, dense(a)};
  const Model model = consensus(data, settings.with({{"rank", 3}, {"runs", 4}}));
  CHECK(distance(factors_of(model.transform(data)).w, factors_of(model).w) < 1e-3);
}

TEST_CASE("A consensus has the penalty that a fit has, on one factor alone too") {
  const Dataset data{{.comm = world()}, dense(planted(48, 18, 3, 1))};
  const Settings settings{{"rank", 3}, {GENERATE("l2_w", "l1_h"), 0.3}};
  CHECK(consensus(data, settings.with({{"runs", 4}})).number("loss") ==
        Approx(fit(data, settings).number("loss")).epsilon(0.05));
}

TEST_CASE("Each rank that a search keeps transforms its own rows to its W") {
  const Dataset data{{.comm = world()}, dense(planted(48, 18, 2, 1))};
  const Model found = select(data, {{"ranks", "2:3"},
                                    {"runs", 5},
                                    {"keep_ranks", true},
                                    {"l2_w", 0.2},
                                    {"l2_h", 0.05},
                                    {"normalize", true}});
  REQUIRE(found.number("rank") == 2);
  for (const Model& kept : found.kept_ranks()) {
    CHECK(distance(factors_of(kept.transform(data)).w, factors_of(kept).w) < 1e-2);
  }
}

TEST_CASE("A stop at any stage of a large fit resumes to the unbroken one", "[long]") {
  const LabelledMatrix a = dense(planted(24'000, 20, 3, 1));
  const Settings settings = steps(3, 12).with({{"loss", GENERATE("frobenius", "kl")}});
  const Factors expected = factors_of(fit_of(a, settings));
  for (const Index calls : {0, 2, 5, 9}) {
    CHECK(gap(factors_of(interrupted_fit_of(a, settings, calls)), expected) < 1e-9);
  }
}

TEST_CASE("A near-exact fit in float32 reports the loss of its factors") {
  const double beta = GENERATE(0.0, 0.5, 1.0, 1.5, 2.0);
  const Matrix w = random_matrix(40, 2, 1), h = random_matrix(2, 30, 2), e = w * h;
  const Matrix a = tabulate(40, 30, [&](Index i, Index j) {
    return static_cast<float>(e(i, j) * (1 + (i * j % 5 - 2) * 3e-4));
  });
  const Model model = fit_of(distribute<float>(a, test::Storage::row_major, row_grid()),
                             steps(2, 0).with({{"loss", std::to_string(beta)},
                                               {"start_w", LabelledMatrix{w.view()}},
                                               {"start_h", LabelledMatrix{h.view()}}}));
  const Matrix found = whole(model.w<float>()) * whole(model.h<float>());
  CHECK(model.number("loss") ==
        Approx(loss_of(a, found, nullptr, beta == 0 ? 1e-5 : beta)).epsilon(1e-3));
}

TEST_CASE("An empty row, and a component that explains nothing, get zeros") {
  const Matrix h{3, 4, {5, 1, 0, 0, 0, 0, 2, 4, 0, 0, 0, 0}};
  const Settings settings{{"fixed_h", LabelledMatrix{h.view()}},
                          {"loss", GENERATE("frobenius", "kl", "1.5")}};
  const Matrix w = factors_of(fit_of(dense(Matrix{2, 4, {10, 2, 2, 4, 0, 0, 0, 0}}), settings)).w;
  CHECK(distance(w, Matrix{2, 3, {2, 1, 0, 0, 0, 0}}) < 1e-3);
  CHECK(w(0, 2) + w(1, 0) + w(1, 1) + w(1, 2) == 0);
  CHECK(factors_of(fit_of(dense(Matrix{1, 4}), settings)).w.values == std::vector<double>(3));
  CHECK(warnings_of(dense(Matrix{1, 4, {10, 2, 2, 4}}), settings).empty());
}

TEST_CASE("On the simplex only an empty line gets zeros, in any layout") {
  // Row 20 shares no column with either component, and row 21 is empty.
  const Matrix a = tabulate(
      22, 3, [](Index i, Index j) { return i < 21 && j == i / 10 ? (j < 2 ? 5.0 : 1.0) : 0.0; });
  const Settings settings{{"rank", 2}, {"loss", GENERATE("frobenius", "kl")}};
  for (const Grid grid : grids()) {
    for (const Settings& batching : batchings()) {
      const Settings both = settings.with(batching);
      const Matrix by_rows = factors_of(fit_of(sparse(a, grid), both.with({{"simplex", "w"}}))).w;
      const Matrix by_columns = transposed(
          factors_of(fit_of(dense(transposed(a), grid), both.with({{"simplex", "h"}}))).h);
      for (Index i = 0; i < a.rows; ++i) {
        CHECK(by_rows(i, 0) + by_rows(i, 1) == Approx(i < 21 ? 1 : 0));
        CHECK(by_columns(i, 0) + by_columns(i, 1) == Approx(i < 21 ? 1 : 0));
      }
    }
  }
}

TEST_CASE("A KL fit in float64 doesn't depend on the unit of the matrix") {
  const Matrix a = planted(30, 20, 3, 1);
  const double unit = GENERATE(1e-30, 1e-60, 1e30);
  const Matrix scaled = tabulate(30, 20, [&](Index i, Index j) { return unit * a(i, j); });
  const Settings settings{{"rank", 1}, {"loss", "kl"}, {"solver", GENERATE("auto", "newton")}};
  CHECK(fit_of(dense(scaled), settings).number("loss") / unit ==
        Approx(fit_of(dense(a), settings).number("loss")).epsilon(1e-3));
}

TEST_CASE("A strong penalty on one factor comes to its minimum under KL") {
  // With |h| = 1 each of the 20 entries e costs e - a log e + e * e / 2, so e + e * e = a.
  const Matrix a = tabulate(5, 4, [](Index, Index) { return 10'100.0; });
  const Settings settings{{"rank", 1}, {"loss", "kl"}, {GENERATE("l2_w", "l2_h"), 1}};
  CHECK(estimate_of(fit_of(dense(a), settings))(2, 2) == Approx(100).epsilon(0.01));
}

TEST_CASE("A penalty on one factor alone is not escaped by scale") {
  const LabelledMatrix a = dense(planted(60, 30, 3, 1));
  const Settings settings{{"l1_w", 1}, {"loss", GENERATE("frobenius", "kl")}};
  const Factors sooner = factors_of(fit_of(a, settings.with(steps(3, 200)))),
                later = factors_of(fit_of(a, settings.with(steps(3, 800))));
  CHECK(distance(later.w, sooner.w) < 0.01);
  const Matrix squares = later.h * transposed(later.h);
  for (Index c = 0; c < 3; ++c) CHECK(squares(c, c) == Approx(1));
}

}  // namespace test::models
