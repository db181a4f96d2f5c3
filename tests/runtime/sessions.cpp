// A fit that is stepped, and refitted as its matrix changes.
#include "allocations.hpp"
#include "common.hpp"

namespace test::runtime {

using Catch::Contains;

TEST_CASE("Steps of any size add up to the whole fit") {
  auto a = planted(60, 20);
  const Dataset data{everyone(), a.shared_out()};
  Session session{data, ten_steps()};
  CHECK(session.step(3));
  CHECK(session.progress().iteration == 3);
  CHECK(gap(session.model(), fit(data, ten_steps({{"iterations", 3}}))) < 1e-10);
  session.solve();
  CHECK_FALSE(session.step());
  const Model expected = fit(data, ten_steps());
  CHECK(gap(session.model(), expected) < 1e-10);

  CHECK(session.block().rows == a.my_rows());
  Table<double> h{20, 3};
  session.copy_h(h.view().transposed());
  CHECK(h.view()(11, 2) == Approx(expected.h<double>().local().view()(2, 11)));
  CHECK_THROWS_WITH(session.copy_h(h.view()), Contains("is 3 x 20, not 20 x 3"));
  CHECK_THROWS_WITH(session.copy_h(Table<float>{3, 20}.view()), Contains("float64"));
}

/// Where a refit begins: at the model, with no entry below a thousandth of its component's mean.
Settings lifted_start(const Model& model) {
  const auto lifted = [](const DenseMatrix<double>& factor, Axis axis) {
    auto whole = gather(factor);
    const DenseView<double> all = whole.local().mutable_view();
    const DenseView<double> tall = axis == Axis::rows ? all : all.transposed();
    for (Index c = 0; c < tall.cols; ++c) {
      double sum = 0;
      for (Index i = 0; i < tall.rows; ++i) sum += tall(i, c);
      const double least = 1e-3 * sum / tall.rows;
      for (Index i = 0; i < tall.rows; ++i) tall(i, c) = std::max(tall(i, c), least);
    }
    return whole;
  };
  return {{"start_w", lifted(model.w<double>(), Axis::rows)},
          {"start_h", lifted(model.h<double>(), Axis::cols)}};
}

TEST_CASE("A refit is a warm start on the new values, however the solver gets at them") {
  auto a = planted(60, 20), next = planted(60, 20, 2);
  const auto source = std::make_shared<CountingSource>(a.view());
  const int route = GENERATE(0, 1, 2, 3);
  const Settings settings = ten_steps({{"scale_columns", route == 2}});
  const Dataset data{everyone(),
                     route == 1 ? source->matrix(source) : LabelledMatrix{a.view()},
                     {{"partition", route == 3 ? "column" : "row"}}};
  Session session{data, settings};
  session.solve();
  const Model before = session.model();

  std::ranges::copy(next.values, a.values.begin());
  session.refit();
  session.solve();
  const Model expected = fit({everyone(), next.view()}, settings.with(lifted_start(before)));
  const Model after = session.model();
  CHECK(gap(after, expected) < 1e-10);
  CHECK(after.number("relative_error") == Approx(expected.number("relative_error")));

  a.values[5] = -1;
  CHECK_THROWS_WITH(session.refit(), Contains("negative"));
}

TEST_CASE("A refit in mid-run drops what each thread had added up for the next iteration") {
  auto a = planted(600, 20), next = planted(600, 20, 2);
  const Settings settings = ten_steps({{"threads", 2}, {"partition", "column"}});
  const Dataset data{everyone(), a.view().transposed(), settings};
  Session session{data};
  session.step(3);
  const Model before = session.model();

  std::ranges::copy(next.values, a.values.begin());
  session.refit();
  session.solve();
  const Settings warm = settings.with(lifted_start(before));
  CHECK(gap(session.model(), fit({everyone(), next.view().transposed()}, warm)) < 1e-10);
}

TEST_CASE("A time step in the caller's own memory allocates nothing") {
  auto a = planted(60, 20);
  const auto next = planted(60, 20, 2);
  const std::string loss = GENERATE("frobenius", "kl");
  const Dataset data{everyone(), a.shared_out()};
  Session session{data, {{"rank", 3}, {"loss", loss}, {"iterations", 200}}};
  Table<double> w{a.my_rows().size(), 3};
  session.solve();
  const double first_loss = session.progress().loss.value_or(0);

  const Index before = allocations();
  std::ranges::copy(next.values, a.values.begin());
  session.refit();
  const Index in_refit = allocations() - before;
  session.solve();
  session.copy_w(w.view());
  const Progress now = session.progress();
  const Index in_all = allocations() - before;

  CHECK(before > 0);
  CHECK(in_refit == 0);
  CHECK(in_all == 0);
  CHECK(now.iteration > 0);
  CHECK(now.loss != first_loss);
}

TEST_CASE("A refit reads a streamed matrix once more than its iterations do") {
  auto a = planted(6000, 200);
  const auto source = std::make_shared<CountingSource>(a.view());
  Session session{{everyone(), source->matrix(source)}, ten_steps({{"memory", "3M"}})};
  session.solve();
  source->entries_read = 0;
  session.refit();
  session.solve();
  CHECK(source->entries_read == 11 * session.block().shape().size());
}

}  // namespace test::runtime
