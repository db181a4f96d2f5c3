// What a running simulation uses: global numbers, checkpoints, graphs and the online fit.
#include "common.hpp"

namespace test::runtime {

using Catch::Contains;

/// Every so many rows of a table, from the last to the first, which no layout of blocks gives.
struct Scattered {
  Scattered(Table<double>& a, int offset) {
    for (Index i = a.rows - 1; i >= 0; --i) {
      if ((i + offset) % world().size() == world().rank()) ids.push_back(i);
    }
    rows = {std::ssize(ids), a.cols};
    fill_from(a);
  }
  void fill_from(Table<double>& a) {
    for (Index i = 0; i < rows.rows; ++i)
      std::copy_n(a.view().row(ids[i]), a.cols, rows.view().row(i));
  }

  std::vector<Index> ids;
  Table<double> rows;
};

TEST_CASE("A session of numbered rows follows them, gives them back, and restarts with others") {
  const Folder folder;
  auto a = planted(30, 12), next = planted(30, 12, 2);
  Scattered first{a, 0}, second{next, 1};
  Session session{{everyone(), wrap(world(), first.rows.view(), RowIds{first.ids})}, ten_steps()};
  session.step(3);
  first.fill_from(next);
  session.refit();
  session.step(4);
  session.checkpoint(folder.path());
  session.solve();

  Session resumed{{everyone(), wrap(world(), second.rows.view(), RowIds{second.ids})},
                  ten_steps({{"output", folder.path().string()}, {"resume", true}})};
  CHECK(resumed.progress().iteration == 4);
  resumed.solve();
  CHECK(gap(resumed.model(), session.model()) < 1e-10);
  Table<double> w{resumed.block().rows.size(), 3};
  resumed.copy_w(w.view());
  const auto expected = gather(session.model().w<double>());
  for (Index i = 0; i < w.rows; ++i) {
    CHECK(w.view()(i, 1) == Approx(expected.local().view()(second.ids[i], 1)).margin(1e-10));
  }
}

TEST_CASE("Every fit sees the present values of a numbered matrix, and of its mask") {
  auto a = planted(30, 12), next = planted(30, 12, 2), ones = planted(30, 12);
  std::ranges::fill(ones.values, 1);
  Scattered mine{a, 0}, known{ones, 0};
  const LabelledMatrix matrix = wrap(world(), mine.rows.view(), RowIds{mine.ids});
  const Settings masked{
      {"mask", LabelledMatrix{wrap(world(), known.rows.view(), RowIds{known.ids})}}};
  const Dataset data{everyone(), matrix};
  Session session{{everyone(), matrix, masked}, {{"rank", 3}}};
  fit(data, ten_steps());
  mine.fill_from(next);
  CHECK(gap(fit(data, ten_steps()), fit({everyone(), next.view()}, ten_steps())) < 1e-10);

  next.view()(4, 5) = 9999, ones.view()(4, 5) = 0;
  mine.fill_from(next), known.fill_from(ones);
  session.refit();
  session.solve();
  CHECK(session.model().number("loss") < 1);
}

TEST_CASE("A checkpoint of a scaled matrix resumes in another layout, but not on another matrix") {
  const Folder folder;
  auto a = planted(300, 12);
  const Settings scaled = ten_steps({{"prepare", "total=100,scale"}});
  Session session{{everyone(), a.view()}, scaled.with({{"partition", "row"}})};
  session.step(3);
  session.checkpoint(folder.path());
  const Settings again =
      scaled.with({{"partition", "column"}, {"output", folder.path().string()}, {"resume", true}});
  CHECK(Session{{everyone(), a.view()}, again}.progress().iteration == 3);
  a.view()(7, 3) += 0.01;
  CHECK_THROWS_WITH((Session{{everyone(), a.view()}, again}), Contains("another input"));
}

TEST_CASE("The minimum volume takes its scale anew at a refit") {
  auto a = planted(30, 12);
  const Settings settings{{"rank", 3}, {"simplex", "w"}, {"min_volume", 0.1}, {"tolerance", 1e-8}};
  Session session{{everyone(), a.view()}, settings};
  session.solve();
  for (std::size_t n = 0; n < a.values.size(); ++n) a.values[n] += 0.3 * (n % 7 == 0);
  const Folder folder;
  session.refit();
  session.checkpoint(folder.path());
  Session resumed{{everyone(), a.view()},
                  settings.with({{"output", folder.path().string()}, {"resume", true}})};
  session.step(20), resumed.step(20);
  CHECK(gap(resumed.model(), session.model()) < 1e-8);
}

TEST_CASE("A graph goes with the lines that are kept, and must be in the matrix's order") {
  auto a = planted(30, 8);
  for (double& value : a.values) value += 0.01;
  for (Index i = 0; i < a.rows; ++i) a.view()(i, 0) = i == 0 ? 1 : 0;
  const auto path = [](Index size) {
    Table<double> graph{size, size};
    for (Index i = 1; i < size; ++i) graph.view()(i, i - 1) = graph.view()(i - 1, i) = 1;
    return graph;
  };
  auto all = path(8), kept = path(7);
  const auto smoothed = [&](Table<double>& graph) {
    return ten_steps({{"graph_h", graph.view()}, {"smooth_h", 3}});
  };
  const Dataset whole{everyone(), a.shared_out()};
  const Dataset fewer{everyone(), wrap(world(), a.view().slice({a.my_rows(), {1, 8}}))};
  const Model expected = fit(fewer, smoothed(kept));
  CHECK(gap(fit(whole, smoothed(all).set("prepare", "min-rows=2")), expected) < 1e-10);
  CHECK(gap(fit(fewer, ten_steps()), expected) > 1e-2);

  CHECK_THROWS_WITH(fit(whole, smoothed(kept)), Contains("must be 8 x 8"));
  CHECK_THROWS_WITH(fit(whole, ten_steps({{"smooth_w", 1}})), Contains("needs `graph_w`"));
  CHECK_THROWS_WITH(expected.bootstrap(fewer), Contains("`graph_h`"));
  const auto names = [](std::string last) {
    return labels_from({"a", "b", "c", "d", "e", "f", "g", std::move(last)});
  };
  CHECK_THROWS_WITH(
      fit({everyone(), {a.view(), {}, names("h")}},
          ten_steps({{"graph_h", LabelledMatrix{all.view(), names("z"), names("z")}}})),
      Contains("'z' where the matrix has 'h'"));
}

TEST_CASE("An online fit of snapshots is the same in any decomposition, across a restart") {
  const Folder folder;
  auto a = planted(30, 24);
  const Settings settings{{"rank", 3}, {"precision", "float64"}};
  const auto feed = [](Online& fit, Table<double>& rows, Index until) {
    std::vector<double> snapshot(rows.rows), coefficients(3);
    for (Index j = fit.lines(); j < until; ++j) {
      for (Index i = 0; i < rows.rows; ++i) snapshot[i] = rows.view()(i, j);
      fit.add(snapshot, coefficients);
    }
    return coefficients;
  };
  Online alone{Context{}, a.rows, settings};
  const std::vector<double> expected = feed(alone, a, 24);
  CHECK(alone.relative_error() < 0.02);

  Scattered first{a, 0}, second{a, 1};
  Online before{everyone(), RowIds{first.ids}, settings},
      after{everyone(), RowIds{second.ids}, settings};
  feed(before, first.rows, 10);
  before.checkpoint(folder.path());
  REQUIRE(after.resume(folder.path()));
  CHECK_THAT(feed(after, second.rows, 24), Catch::Approx(expected).margin(1e-4));
  Table<double> all{a.rows, 3};
  Table<float> own{second.rows.rows, 3};
  alone.copy_modes(all.view());
  after.copy_modes(own.view());
  for (Index i = 0; i < own.rows; ++i)
    CHECK(own.view()(i, 2) == Approx(all.view()(second.ids[i], 2)).margin(1e-4));

  // A piece that is shared out by rows has the same numbers.
  Online whole{everyone(), RowIds{second.ids}, settings},
      shared{everyone(), RowIds{second.ids}, settings};
  whole.add(second.rows.view());
  shared.add(wrap(world(), second.rows.view()));
  Table<float> same{second.rows.rows, 3};
  whole.copy_modes(own.view()), shared.copy_modes(same.view());
  CHECK(same.values == own.values);

  CHECK_THROWS_WITH(after.add(second.rows.view(), own.view()), Contains("is 3 x 24"));
  CHECK(after.lines() == 24);
  CHECK_THROWS_WITH(Online(everyone(), 3, {{"rank", 1}, {"simplex", "w"}}),
                    Contains("takes no `simplex`"));
}

}  // namespace test::runtime
