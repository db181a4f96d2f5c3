// Preparing within groups of rows, and what a model says of them.
#include "common.hpp"

namespace test::models::groups {

constexpr Index rows = 50, cols = 12;

Index group_of(Index i) { return i * i % 5 % 3 == 0 ? 0 : i % 2 + 1; }

/// Each group has a gain of its own in each column.
Matrix batches() {
  const Matrix clean = planted(rows, cols, 3, 4, 0.7), gains = random_matrix(3, cols, 9);
  return tabulate(rows, cols, [&](Index i, Index j) {
    return clean(i, j) * std::pow(gains(group_of(i), j), 2);
  });
}

LabelledMatrix numbers(Index count, const std::function<Index(Index)>& of) {
  return dense(tabulate(count, 1, [&](Index i, Index) { return 1.0 * of(i); }));
}

Matrix scaled_within(const Matrix& a) {
  return tabulate(a.rows, a.cols, [&](Index row, Index j) {
    double count = 0, sum = 0, squares = 0;
    for (Index i = 0; i < a.rows; ++i) {
      if (group_of(i) != group_of(row)) continue;
      count += 1, sum += a(i, j), squares += a(i, j) * a(i, j);
    }
    return a(row, j) / std::sqrt(squares / count - sum * sum / count / count);
  });
}

Settings within() { return {{"groups", numbers(rows, group_of)}, {"prepare", "scale"}}; }

TEST_CASE("Columns are scaled within each group, in any layout and storage") {
  const Matrix a = batches();
  const Settings few = steps(3, 4).with({{"solver", "hals"}});
  const Factors expected = factors_of(fit_of(dense(scaled_within(a)), few));
  const Settings choosing = few.with(within()).with({{"prepare", "variable=7,scale"}});
  const Model chosen = fit_of(dense(a), choosing);
  for (const Grid grid : grids()) {
    for (const auto storage :
         {test::Storage::column_major, test::Storage::csc, test::Storage::streamed_csr}) {
      const LabelledMatrix stored = distribute<double>(a, storage, grid);
      CHECK(gap(factors_of(fit_of(stored, few.with(within()))), expected) < 1e-9);
      CHECK(gap(factors_of(fit_of(stored, choosing)), factors_of(chosen)) < 1e-9);
    }
  }
}

TEST_CASE("A column that only tells the groups apart is not variable within them") {
  const Matrix noise = random_matrix(rows, cols, 2);
  const Matrix a = tabulate(rows, cols, [&](Index i, Index j) {
    if (j == 3) return group_of(i) == 0 ? 30.0 : 1.0;
    return j == 8 ? 20 * noise(i, j) : 10 + noise(i, j);
  });
  const Settings one{{"rank", 1}, {"prepare", "variable=1"}};
  CHECK(fit_of(dense(a), one).kept_columns() == std::vector<Index>{3});
  CHECK(fit_of(dense(a), within().with(one)).kept_columns() == std::vector<Index>{8});
}

TEST_CASE("A saved model scales a known group as it did, and a new one by its own rows") {
  const Matrix a = batches();
  const Folder folder;
  fit_of(dense(a), within().with({{"rank", 3}, {"tolerance", 1e-12}, {"output", folder / "m"}}));
  const Model model = Model::load({.comm = world()}, folder / "m");
  const Matrix w = factors_of(model).w;
  const auto w_of = [&](const Matrix& x, const Settings& settings) {
    return factors_of(model.transform({{.comm = world()}, dense(x), settings}, {})).w;
  };
  const auto some = [](const Matrix& all) {
    return tabulate(6, all.cols, [&](Index i, Index j) { return all(i + 2, j); });
  };
  const auto known = [](Index i) { return group_of(i + 2); };
  CHECK(distance(w_of(some(a), {{"groups", numbers(6, known)}}), some(w)) < 1e-4);

  const Matrix louder = tabulate(
      rows, cols, [&](Index i, Index j) { return a(i, j) * (group_of(i) == 1 ? 2.0 + j : 1); });
  const auto renamed = [](Index i) { return group_of(i) == 1 ? 7 : group_of(i); };
  CHECK(distance(w_of(louder, {{"groups", numbers(rows, renamed)}}), w) < 1e-4);
  CHECK_THROWS_WITH(w_of(a, {}), Contains("scaled within groups"));
}

TEST_CASE("A component that follows a group is named, and groups that make no sense are refused") {
  const Matrix a = tabulate(rows, cols, [](Index i, Index j) {
    return (1.0 + i % 4) * ((j < 6) == (group_of(i) == 2) ? 1 : 0);
  });
  const Settings settings = within().with({{"rank", 2}});
  CHECK_THAT(warnings_of(dense(a), settings), Contains("('2')") && Contains("follow the groups"));
  CHECK(warnings_of(dense(batches()), settings).empty());
  const auto with = [&](const LabelledMatrix& groups) {
    return fit_of(dense(a), settings.with({{"groups", groups}}));
  };
  CHECK_THROWS_WITH(with(numbers(rows - 1, group_of)), Contains("each of the 50 rows"));
  CHECK_THROWS_WITH(with(numbers(rows, std::identity{})), Contains("a group of its own"));
}

}  // namespace test::models::groups
