// New rows that lack some of a model's columns, where the model's preparation sizes rows.
#include "common.hpp"

namespace test::models::lacking {

constexpr Index rows = 24, cols = 18, rank = 3;

/// Copies of three rows in many sizes, so that it has rank 3 after any step that sizes rows.
Matrix three_kinds() {
  const Matrix kinds = random_matrix(rank, cols, 5);
  return tabulate(rows, cols, [&](Index i, Index j) {
    return (1.0 + i) * kinds(i % rank, j) * (j % rank == i % rank ? 6 : 1);
  });
}

/// Two thirds of the columns, backwards.
std::vector<Index> some_columns() { return {17, 15, 14, 13, 10, 9, 8, 6, 5, 4, 2, 0}; }

Matrix columns_of(const Matrix& a, const std::vector<Index>& kept) {
  return tabulate(a.rows, std::ssize(kept), [&](Index i, Index j) { return a(i, kept[j]); });
}

LabelledMatrix named(const Matrix& a, const std::vector<Index>& kept,
                     test::Storage storage = test::Storage::row_major, Grid grid = row_grid()) {
  std::vector<std::string> names(kept.size());
  std::ranges::transform(kept, names.begin(), [](Index j) { return "g" + std::to_string(j); });
  return {distribute<double>(columns_of(a, kept), storage, grid), {}, labels_from(names)};
}

LabelledMatrix named(const Matrix& a) {
  std::vector<Index> all(a.cols);
  std::iota(all.begin(), all.end(), 0);
  return named(a, all);
}

Model model_of(const Matrix& a, const std::string& prepare) {
  return fit_of(named(a), {{"rank", rank}, {"prepare", prepare}, {"tolerance", 1e-10}});
}

Matrix w_of(const Model& model, const LabelledMatrix& a, const Settings& settings = {}) {
  return factors_of(model.transform({{.comm = world()}, a, settings}, {{"tolerance", 1e-10}})).w;
}

TEST_CASE("New rows that lack some columns keep a penalised model's scale") {
  // Each column comes twice, so the first half carries exactly half of the loss.
  const Matrix once = three_kinds();
  const Matrix a = tabulate(rows, 2 * cols, [&](Index i, Index j) { return once(i, j % cols); });
  std::vector<Index> half(cols);
  std::iota(half.begin(), half.end(), 0);
  const Settings settings = GENERATE(Settings{{"l2_w", 0.5}}, Settings{{"l1_w", 2}, {"l1_h", 2}},
                                     Settings{{"l2_w", 0.5}, {"loss", "kl"}});
  const Model model = fit_of(named(a), settings.with({{"rank", rank}, {"tolerance", 1e-10}}));
  CHECK(distance(w_of(model, named(a, half)), factors_of(model).w) < 1e-2);
}

TEST_CASE("New rows that lack some columns keep the model's scale, in any layout and storage") {
  const Matrix a = three_kinds();
  for (const char* prepare :
       {"total=1", "tfidf", "total=1000,log1p", "total=50,scale", "tfidf,scale", "total=9,tfidf",
        "tfidf,log1p", "total=200,scale,log1p,scale"}) {
    INFO(prepare);
    const Model model = model_of(a, prepare);
    const Matrix expected = factors_of(model).w;
    for (const Grid grid : grids()) {
      for (const auto storage :
           {test::Storage::row_major, test::Storage::csc, test::Storage::streamed_csr}) {
        CHECK(distance(w_of(model, named(a, some_columns(), storage, grid)), expected) < 3e-3);
      }
    }
  }
}

TEST_CASE("They keep it in batches, with gaps, with weights and with a penalty") {
  const Matrix a = three_kinds();
  Matrix with_gap = a;
  with_gap(3, 9) = std::nan("");
  const Matrix weights = tabulate(rows, 12, [](Index i, Index j) { return 1.0 + (i + j) % 3; });
  for (const char* prepare : {"total=30,scale", "total=30,log1p"}) {
    INFO(prepare);
    const Model model = model_of(a, prepare);
    const Matrix expected = factors_of(model).w;
    const LabelledMatrix fewer = named(a, some_columns(), test::Storage::csr);
    for (const Settings& batching : batchings()) {
      CHECK(distance(w_of(model, fewer, batching), expected) < 3e-3);
    }
    CHECK(distance(w_of(model, named(a, some_columns()), {{"weights", dense(weights)}}), expected) <
          3e-3);
    CHECK(distance(w_of(model, fewer, {{"l2_w", 1e-5}}), expected) < 3e-3);
    const Settings gaps{{"missing", true}};
    CHECK(distance(w_of(model, named(with_gap, some_columns()), gaps),
                   w_of(model, named(with_gap), gaps)) < 1e-2);
  }
}

TEST_CASE("A divisor stays with its column when a later step drops others") {
  const Matrix full = three_kinds();
  const Matrix a = tabulate(rows, cols, [&](Index i, Index j) { return j == 0 ? 0 : full(i, j); });
  const Model model = model_of(a, "total=40,scale,min-rows=1");
  CHECK(distance(w_of(model, named(a, some_columns())), factors_of(model).w) < 3e-3);
}

TEST_CASE("The loss of such a transform is that of its last solve") {
  const Matrix a = planted(rows, cols, 6, 2);
  const Model model = model_of(a, "total=10");
  const Model found = model.transform({{.comm = world()}, named(a, some_columns())});
  const Matrix all = factors_of(found).w * factors_of(model).h;
  const Matrix given = columns_of(a, some_columns()), fitted = columns_of(all, some_columns());
  double loss = 0;
  for (Index i = 0; i < rows; ++i) {
    double share = 10, sum = 0;
    for (Index j = 0; j < cols; ++j) share -= all(i, j);
    for (Index j = 0; j < given.cols; ++j) share += fitted(i, j), sum += given(i, j);
    for (Index j = 0; j < given.cols; ++j) {
      loss += std::pow(given(i, j) * share / sum - fitted(i, j), 2) / 2;
    }
  }
  CHECK(found.number("loss") == Approx(loss).epsilon(1e-2));
}

TEST_CASE("Such a transform that is stopped resumes to the unbroken one") {
  const Matrix a = three_kinds();
  const Model model = model_of(a, "total=100,log1p");
  const LabelledMatrix fewer = named(a, some_columns());
  const Folder folder;
  const Settings saving{{"output", folder / "rows"}, {"solver", "mu"}, {"iterations", 200}};
  const auto until_it_iterates = [](const RunStatus& now) { return !now.fit; };
  REQUIRE(
      model.transform({{.comm = world(), .progress = until_it_iterates}, fewer}, saving).stopped());
  const Dataset data{{.comm = world()}, fewer};
  const Matrix resumed = factors_of(model.transform(data, saving.with({{"resume", true}}))).w;
  CHECK(distance(resumed, factors_of(model.transform(data, saving)).w) < 1e-9);
}

}  // namespace test::models::lacking
