// Every way to give a matrix leads to the same model, which can be saved, loaded and applied.
#include "common.hpp"

#include <dnmf/runtime/model/components.hpp>

namespace test::runtime {

using Catch::Contains;

/// Compressed lines of a table, in some other library's conventions.
template <std::integral Offset, std::integral Position>
struct Foreign {
  /// A shuffled one has its lines backwards, and each entry as two halves.
  Foreign(DenseView<double> a, Axis axis, int base, bool shuffled) {
    const auto lines = axis == Axis::rows ? a : a.transposed();
    offsets.push_back(base);
    for (Index i = 0; i < lines.rows; ++i) {
      for (Index n = 0; n < lines.cols * (shuffled ? 2 : 1); ++n) {
        const Index j = shuffled ? lines.cols - 1 - n % lines.cols : n;
        if (lines(i, j) == 0) continue;
        indices.push_back(static_cast<Position>(j + base));
        values.push_back(shuffled ? lines(i, j) / 2 : lines(i, j));
      }
      offsets.push_back(static_cast<Offset>(values.size() + base));
    }
    view = {a.rows, a.cols, offsets.data(), indices.data(), values.data(), axis, base};
  }

  std::vector<Offset> offsets;
  std::vector<Position> indices;
  std::vector<double> values;
  CompressedView<double, Offset, Position> view;
};

TEST_CASE("A file, memory and a source give the fit that the templates give") {
  auto a = planted(60, 20);
  const auto expected = factorize(wrap(world(), a.view().slice_rows(a.my_rows())), Hals{},
                                  {.rank = 3, .iterations = 10, .tolerance = 0});
  const Context context = everyone();
  const Model whole = fit({context, a.view()}, ten_steps());
  CHECK(gap(whole.w<double>(), expected.w) < 1e-10);
  CHECK(whole.number("loss") == Approx(expected.loss));
  CHECK_THROWS_WITH(whole.w<float>(), Contains("float64"));

  const Folder folder;
  convert({context, a.view()}, {{"output", folder / "a.npy"}});
  const auto source = std::make_shared<CountingSource>(a.view());
  auto single = planted<float>(60, 20);
  const Settings doubles{{"precision", "float64"}};
  for (const Dataset& data :
       {Dataset{context, a.shared_out()}, Dataset{context, a.view(), {{"partition", "column"}}},
        Dataset{context, single.shared_out(), doubles}, Dataset{context, folder / "a.npy", doubles},
        Dataset{context, source->matrix(source)}}) {
    CHECK(gap(fit(data, ten_steps()), whole) < 1e-10);
    CHECK(info(data).text == info({context, a.view()}).text);
  }
}

TEST_CASE("Sparse input may have indices of either width, from 0 or 1, in any order") {
  auto a = planted(60, 20);
  const Model expected = fit({everyone(), a.view()}, ten_steps());
  const Axis axis = GENERATE(Axis::rows, Axis::cols);
  const int base = GENERATE(0, 1);
  const bool shuffled = GENERATE(false, true);
  const Foreign<std::int32_t, std::int64_t> whole{a.view(), axis, base, shuffled};
  CHECK(gap(fit({everyone(), whole.view}, ten_steps()), expected) < 1e-10);

  const Foreign<std::int64_t, std::int32_t> mine{a.view().slice_rows(a.my_rows()), axis, base,
                                                 shuffled && world().rank() == 0};
  const AnyMatrix<double> wrapped = wrap(world(), mine.view);
  CHECK(gap(fit({everyone(), wrapped}, ten_steps()), expected) < 1e-10);
  const auto direct = factorize(wrapped, Hals{}, {.rank = 3, .iterations = 10, .tolerance = 0});
  CHECK(gap(direct.w, expected.w<double>()) < 1e-10);
  if (shuffled || mine.values.empty()) return;
  const auto view = std::get<SparseBlock<double>>(wrapped.local()).view();
  CHECK(view.values == mine.values.data());
  CHECK((view.indices == mine.indices.data()) == (base == 0));
}

TEST_CASE("Unsound sparse input is refused on every process, in the caller's own numbers") {
  const std::vector<int> offsets{1, 2, 3}, falling{1, 3, 2};
  const std::vector<int> indices{1, world().rank() == 0 ? 0 : 2};
  const std::vector<float> values{1, 1};
  const auto wrapped = [&](const std::vector<int>& starts, int base) {
    wrap(world(),
         CompressedView{2, 2, starts.data(), indices.data(), values.data(), Axis::rows, base});
  };
  CHECK_THROWS_WITH(wrapped(offsets, 1), Contains("index 0") && Contains("row 2"));
  CHECK_THROWS_WITH(wrapped(falling, 1), Contains("row 2"));
  CHECK_THROWS_WITH(wrapped(offsets, 2), Contains("2"));
}

TEST_CASE("A dataset is read once for many fits, and again when it is told of a change") {
  auto a = planted(60, 20);
  const auto source = std::make_shared<CountingSource>(a.view());
  const Dataset data{everyone(), source->matrix(source)};
  const Model first = fit(data, ten_steps());
  fit(data, ten_steps({{"rank", 4}, {"seed", 2}}));
  CHECK(detail::sum_of(world(), source->entries_read) == 60 * 20);

  for (double& value : a.values) value *= 3;
  data.forget_entries();
  CHECK(fit(data, ten_steps()).number("loss") == Approx(9 * first.number("loss")));
  CHECK_THROWS_WITH(fit(data, ten_steps({{"transpose", true}})), Contains("`transpose`"));
}

TEST_CASE("A source that doesn't fit the cap is streamed") {
  auto a = planted(3000, 200);
  const auto source = std::make_shared<CountingSource>(a.view());
  const Settings settings = ten_steps({{"iterations", 2}, {"threads", 1}});
  const Model model = fit({everyone(), source->matrix(source), {{"memory", "1M"}}}, settings);
  CHECK_THAT(model.record(), Contains("\"streamed\": true"));
  CHECK(gap(model, fit({everyone(), a.view()}, settings)) < 1e-10);
}

TEST_CASE("Starts, fixed components and masks may be in memory, and no input is written to") {
  auto a = planted(60, 20), h = planted(2, 20, 5), mask = planted(60, 20, 7);
  const auto before = a.values;
  const Model held = fit({everyone(), a.shared_out()},
                         ten_steps({{"fixed_h", h.view()}, {"scale_columns", true}}));
  CHECK(held.h<double>().local().view()(1, 7) == h.view()(1, 7));
  CHECK(a.values == before);

  const Model first = fit({everyone(), a.view()}, ten_steps());
  const Model on = fit({everyone(), a.view()},
                       ten_steps({{"start_w", first.w<double>()}, {"start_h", first.h<double>()}}));
  CHECK(gap(on, fit({everyone(), a.view()}, ten_steps({{"iterations", 20}}))) < 1e-10);

  const Settings mu = ten_steps({{"solver", "mu"}});
  const Model masked = fit({everyone(), a.shared_out(), {{"mask", mask.view()}}}, mu);
  for (std::size_t n = 0; n < a.values.size(); ++n) {
    if (mask.values[n] == 0) a.values[n] = std::nan("");
  }
  CHECK(gap(masked, fit({everyone(), a.view(), {{"missing", true}}}, mu)) < 1e-10);
}

TEST_CASE("A model is the same once saved and loaded, or rebuilt from its factors") {
  auto a = planted(30, 40), fresh = planted(9, 40, 3);
  std::vector<std::string> genes(40);
  for (int j = 0; j < 40; ++j) genes[j] = "gene" + std::to_string(j);
  const LabelledMatrix labelled{a.view(), {}, labels_from(genes)};
  const Model model =
      fit({everyone(), labelled}, {{"rank", 3}, {"loss", "kl"}, {"scale_columns", true}});
  const Dataset rows{everyone(), LabelledMatrix{fresh.view(), {}, labels_from(genes)}};
  const Model expected = model.transform(rows);
  CHECK(expected.settings().text("loss") == "kl");
  CHECK(expected.shape() == Shape{9, 40});
  CHECK(gap(expected.h<double>(), model.h<double>()) < 1e-12);

  const Folder folder;
  model.save(folder / "model", {{"format", "csv"}});
  const Model loaded = Model::load(everyone(), folder / "model");
  CHECK(gap(loaded.transform(rows), expected) < 1e-8);
  CHECK(gap(loaded, model) == 0);
  CHECK(loaded.labels(Axis::cols)({39, 40}).at(0) == "gene39");
  CHECK(loaded.number("loss") == model.number("loss"));
  CHECK_THAT(loaded.report(), Contains("k = 3") && Contains("gene"));

  const Model rebuilt = Model::from_factors(everyone(), gather(model.w<double>()),
                                            gather(model.h<double>()), {}, model.record());
  CHECK(gap(rebuilt.transform(rows), expected) < 1e-8);
  CHECK_THROWS_WITH(model.save(folder / "other", {{"loss", "is"}}), Contains("`loss`"));
  CHECK_THROWS_WITH(Model::load(everyone(), folder / "none"), Contains("run.json"));
}

TEST_CASE("A model keeps the labels that its source gave at the time, within the cap") {
  auto a = planted(3000, 4);
  std::string prefix(3000, 'a');
  const LabelSource rows = [&](Range range) {
    std::vector<std::string> labels;
    for (Index n = range.begin; n < range.end; ++n) labels.push_back(prefix + std::to_string(n));
    return labels;
  };
  const Model model =
      fit({everyone(), LabelledMatrix{a.view(), rows}}, ten_steps({{"memory", "8M"}}));
  const Model rebuilt = Model::from_factors(
      everyone(), LabelledMatrix{gather(model.w<double>()), rows}, gather(model.h<double>()));
  const std::vector<std::string> expected = rows({1000, 3000});
  prefix = "b";
  CHECK((model.labels(Axis::rows)({1000, 3000}) == expected));
  CHECK((rebuilt.labels(Axis::rows)({1000, 3000}) == expected));
}

TEST_CASE("A spread and the weights of the columns outlast saving, loading and rebuilding") {
  auto a = planted(30, 20);
  const Model model =
      consensus({everyone(), a.view()}, {{"rank", 3}, {"runs", 4}, {"partition", "column"}});
  std::vector<double>& weights = model.state().column_weights;
  for (int j = 0; j < 20; ++j) weights.push_back(std::pow(0.3, j));

  const Folder folder;
  model.save(folder / "model", {{"format", GENERATE("npy", "csv")}});
  Model::load(everyone(), folder / "model").save(folder / "model");
  const Model loaded = Model::load(everyone(), folder / "model", {{"memory", "1M"}});
  const Model rebuilt =
      Model::from_parts(everyone(), {.w = gather(loaded.w<double>()),
                                     .h = gather(loaded.h<double>()),
                                     .w_spread = gather(loaded.spread<double>(Axis::rows)),
                                     .h_spread = gather(loaded.spread<double>(Axis::cols)),
                                     .record = loaded.record()});
  CHECK(gap(rebuilt, model) == 0);
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    CHECK(gap(rebuilt.spread<double>(axis), model.spread<double>(axis)) == 0);
  }
  CHECK(rebuilt.state().column_weights == weights);
  CHECK(rebuilt.record() == loaded.record());
  CHECK_THROWS_WITH(Model::load(everyone(), folder / "model", {{"rank", 2}}), Contains("`rank`"));
}

TEST_CASE("Top features that are found in several turns are those of one") {
  auto w = planted(140'000, 2), h = planted(2, 3);
  for (double& value : w.values) value += 0.01;
  for (double& value : h.values) value += 0.01;
  const Model model = Model::from_factors(everyone(), w.view(), h.view());
  const auto positions = [&](Index memory) {
    std::vector<Index> all;
    detail::for_each_top(detail::Factors<double>{model.w<double>(), model.h<double>()}, Axis::rows,
                         135'000, {memory}, [&](Index, std::span<const detail::Feature> some) {
                           for (const auto& each : some) all.push_back(each.position);
                         });
    return all;
  };
  const std::vector<Index> at_once = positions(0);
  CHECK(at_once.size() == 270'000);
  CHECK((positions(1_MiB) == at_once));
}

TEST_CASE("The application's locale changes no setting, file or record") {
  struct Grouping : std::numpunct<char> {
    std::string do_grouping() const override { return "\3"; }
    char do_thousands_sep() const override { return '.'; }
    char do_decimal_point() const override { return ','; }
  };
  struct Restoring {
    std::locale before;
    ~Restoring() { std::locale::global(before); }
  };
  auto a = planted(4, 1200);
  const Settings settings = ten_steps({{"seed", 123456}, {"prepare", "variable=1100,scale"}});
  const Settings output{{"format", "csv"}, {"top", 1100}};
  const Folder folder;
  const auto top_table = [&](const char* name) {
    fit({everyone(), a.view()}, settings).save(folder / name, output);
    CHECK(Model::load(everyone(), folder / name).shape() == Shape{4, 1100});
    std::ifstream file{folder / name / "top.csv"};
    return std::string{std::istreambuf_iterator<char>{file}, {}};
  };
  const std::string expected = top_table("classic");
  const Restoring restoring{std::locale::global(std::locale{std::locale{}, new Grouping})};
  CHECK((top_table("grouped") == expected));
}

TEST_CASE("A catalogue alone makes a model that can transform") {
  auto h = planted(3, 20, 4);
  for (Index c = 0; c < 3; ++c) h.view()(c, c) += 1;
  const Model catalogue = Model::from_factors(everyone(), std::nullopt, h.view());
  CHECK(catalogue.rank() == 3);
  const auto w = gather(catalogue.transform({everyone(), h.view()}).w<double>());
  detail::for_each_entry(w.local().view(), [](Index i, Index j, double value) {
    CHECK(value == Approx(i == j ? 1 : 0).margin(1e-5));
  });
}

TEST_CASE("A search and a plan need no file") {
  auto a = planted(90, 40);
  const Dataset data{everyone(), a.shared_out()};
  CHECK(select(data, {{"ranks", "2:4"}}).rank() == 3);
  CHECK_THROWS_WITH(fit(data, {{"rank", 2}, {"resume", true}}), Contains("folder"));
  CHECK_THROWS_WITH(plan(data, {{"rank", 2}, {"shape", "9x9"}}), Contains("shape"));
}

}  // namespace test::runtime
