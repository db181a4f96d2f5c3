// Saved work from every version of each format still resumes. The files in fixtures/ never change.
// To add a new version's, run `test_api [write]` and move the folder `written` there.
#include <catch2/catch.hpp>
#include <dnmf/dnmf.hpp>

#include "support/world.hpp"

namespace {

using namespace dnmf;
using std::filesystem::path;

constexpr Index saved_at = 10;

/// Of rank 2 but for a ripple; the same matrix on any number of processes.
template <Scalar T>
AnyMatrix<T> matrix() {
  const DenseBlock<T> whole{{12, 10}};
  for (Index i = 0; i < 12; ++i) {
    for (Index j = 0; j < 10; ++j) {
      whole.mutable_view()(i, j) = 16 * ((i % 4) * (j % 3) + (i % 3) * (j % 2)) + (i * j) % 2;
    }
  }
  const Layout layout = RowPartition{}.layout(whole.shape(), test::world().size());
  const auto mine = whole.view().slice(layout.block(test::world().rank()));
  return DenseMatrix<T>{test::world(), layout, DenseBlock<T>{mine, whole.storage()}};
}

/// HALS, with a state that counts each row's updates. It throws if the count was lost.
struct Counting : Hals {
  Index state_columns(Index /*rank*/) const { return 1; }
  std::string name() const { return "counting"; }

  void update(Step auto& step, Factor auto x, ConstFactor auto p, ConstFactor auto s) const {
    step.coordinate_sweeps(x, p, s, 1);
    for (Index i = 0; i < x.rows; ++i) {
      if (++step.state(i, 0) != step.context.iteration) throw std::logic_error("state was lost");
    }
  }
};

void for_each_checkpoint(const auto& visit) {
  visit("mu_kl", matrix<float>(), MuKl{});
  visit("bcd", matrix<float>(), Bcd{});
  visit("extrapolated_hals", matrix<double>(), Extrapolated{Hals{}});
  visit("counting", matrix<double>(), Counting{});
}

Options fitting(const path& folder, Index iterations) {
  return {.rank = 2,
          .iterations = iterations,
          .tolerance = 0,
          .seed = 7,
          .checkpoints = {.folder = folder, .resume = true}};
}

SelectOptions searching(const path& folder) {
  return {.max_rank = 3,
          .runs = 5,
          .iterations = 200,
          .seed = 7,
          .spread = Spread::matrix,
          .checkpoints = {.folder = folder, .resume = true}};
}

void copy_fixtures(const std::string& version, const test::Folder& to) {
  detail::together(test::world(), [&] {
    if (test::world().rank() != 0) return;
    copy(path{DNMF_FIXTURES} / version, to.path(), std::filesystem::copy_options::recursive);
  });
}

TEST_CASE("A checkpoint of version 1 gives back its factors, history and state") {
  const std::map<std::string, double> losses{
      {"mu_kl", 133.73}, {"bcd", 4666.99}, {"extrapolated_hals", 1.82028}, {"counting", 1.57573}};
  const test::Folder folder;
  copy_fixtures("version_1", folder);
  for_each_checkpoint([&](const char* name, const auto& a, const auto& rule) {
    CAPTURE(name);
    const auto saved = factorize(a, rule, fitting(folder / name, saved_at));
    CHECK(saved.resumed_from == saved_at);
    CHECK(saved.loss == Approx(losses.at(name)).epsilon(1e-3));
    REQUIRE(!saved.history.empty());
    CHECK(saved.history.back().iteration == saved_at);

    const auto further = factorize(a, rule, fitting(folder / name, 100));
    CHECK(further.resumed_from == saved_at);
    CHECK(further.loss <= saved.loss * 1.0001);
  });
}

TEST_CASE("A checkpoint of version 1 from the automatic solver goes on with the steps it had") {
  const test::Folder folder;
  copy_fixtures("version_1", folder);
  const auto check = [&](const char* name, Shape shape, AutoRule rule, Options options,
                         double loss) {
    CAPTURE(name);
    const DenseBlock<float> whole{shape};
    detail::for_each_entry(whole.view(), [&](Index i, Index j, float) {
      whole.mutable_view()(i, j) = 16 * ((i % 4) * (j % 3) + (i % 3) * (j % 2)) + (i * j) % 2 + 1;
    });
    const Layout layout = RowPartition{}.layout(shape, test::world().size());
    const auto mine = whole.view().slice(layout.block(test::world().rank()));
    const DenseMatrix<float> a{test::world(), layout, DenseBlock<float>{mine, whole.storage()}};
    options.rank = 2;
    options.iterations = saved_at;
    options.seed = 7;
    options.checkpoints = {.folder = folder / "auto" / name, .resume = true};
    const auto saved = factorize(a, rule, options);
    CHECK(saved.resumed_from == saved_at);
    CHECK(saved.loss == Approx(loss).epsilon(1e-3));
    options.iterations = 50;
    const auto further = factorize(a, rule, options);
    CHECK(further.resumed_from == saved_at);
    CHECK(further.history.back().loss <= 1.001 * saved.history.back().loss);
  };
  const std::vector<float> h{1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1, 3, 1};
  check("samples", {640, 640}, {}, {}, 12999.9);
  check("newton", {12, 10}, {1}, {}, 7.57117);
  check("penalised", {12, 10}, {}, {.penalty_w = {.l1 = 0.5}, .penalty_h = {.l2 = 0.25}}, 4.16951);
  check("volume", {12, 10}, {},
        {.start = Start::spa, .terms_w = {Simplex{}}, .terms_h = {MinVolume{0.05}}}, 3921.58);
  check("held", {12, 10}, {1}, holding_h(DenseView{h.data(), 2, 10}), 648.772);
}

TEST_CASE("A checkpoint of version 2 goes on from its place in its own schedule") {
  const test::Folder folder;
  copy_fixtures("version_2", folder);
  const auto fit = factorize(matrix<double>(), AutoRule{1}, fitting(folder / "auto", 2 * saved_at));
  CHECK(fit.resumed_from == saved_at);
  CHECK(fit.history.size() == 2 * saved_at);
  CHECK(fit.history.back().loss <= 1.001 * fit.history[saved_at - 1].loss);
}

TEST_CASE("A saved search of version 1 is taken up where it stopped") {
  const test::Folder folder;
  copy_fixtures("version_1", folder);
  const auto found = select_rank(matrix<float>(), Hals{}, searching(folder.path()));
  CHECK(found.resumed_runs >= 10);
  CHECK(found.rank == 2);
}

/// Adds the matrix's columns, five at a time, from where it had got to until there are so many.
OnlineFit<double> online_until(Index lines, const path& folder) {
  const AnyMatrix<double> a = matrix<double>();
  const auto mine = std::get<DenseBlock<double>>(a.local()).view();
  OnlineFit<double> fit{test::world(), mine.rows, {.rank = 2, .beta = 1}};
  fit.resume(folder);
  while (fit.lines() < lines)
    fit.add(wrap(test::world(), mine.slice_cols({fit.lines(), fit.lines() + 5})));
  return fit;
}

TEST_CASE("An online fit's checkpoint of version 1 goes on") {
  const test::Folder folder;
  copy_fixtures("version_1", folder);
  CHECK(online_until(0, folder / "online").lines() == 5);
  CHECK(online_until(10, folder / "online").relative_error() < 0.03);
}

TEST_CASE("Fixtures of the present formats can be written", "[.][write]") {
  const path folder = "written";
  REQUIRE(!exists(folder));
  for_each_checkpoint([&](const char* name, const auto& a, const auto& rule) {
    Options options = fitting(folder / name, 100);
    options.progress = [](const Progress& now) { return now.iteration < saved_at; };
    const auto fit = factorize(a, rule, options);
    REQUIRE(fit.iterations == saved_at);
    WARN(name << " has the loss " << fit.loss);
  });
  Options automatic = fitting(folder / "auto", 100);
  automatic.progress = [](const Progress& now) { return now.iteration < saved_at; };
  REQUIRE(factorize(matrix<double>(), AutoRule{1}, automatic).iterations == saved_at);
  online_until(5, folder / "online").checkpoint(folder / "online");
  SelectOptions options = searching(folder);
  options.progress = [](const SelectProgress& now) { return now.rank < 3; };
  REQUIRE(select_rank(matrix<float>(), Hals{}, options).stopped);
}

}  // namespace
