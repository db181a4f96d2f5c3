// dnmf inside a program that traps, passes bad buffers, or changes what it resumes.
#include <catch2/catch.hpp>
#include <dnmf/dnmf.hpp>

#include "support/cases.hpp"

#include <cfenv>

namespace {

using namespace dnmf;
using Catch::Contains;
using test::Matrix, test::Storage, test::world;

constexpr int fortran_traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;

/// While it lives, two threads trap as they would under -ffpe-trap=invalid,zero,overflow.
struct Trapping {
  Trapping() {
#pragma omp parallel num_threads(2)
    {
      std::feclearexcept(FE_ALL_EXCEPT);
      ::feenableexcept(fortran_traps);
    }
  }
  Trapping(const Trapping&) = delete;
  Trapping& operator=(const Trapping&) = delete;
  ~Trapping() {
#pragma omp parallel num_threads(2)
    ::fedisableexcept(fortran_traps);
  }
};

TEST_CASE("Nothing traps, and the application's traps and flags stay as they were") {
  Matrix values = test::planted(40, 30, 3, 1, 0.5);
  for (Index j = 0; j < values.cols; ++j) values(7, j) = 0;
  for (Index i = 0; i < values.rows; ++i) values(i, 3) = 0;
  const auto storage = GENERATE(Storage::row_major, Storage::csr);
  const auto a = test::distribute<float>(values, storage, test::row_grid());
  values(2, 2) = NAN;
  const auto holed = test::distribute<float>(values, storage, test::row_grid());

  const Trapping trapping;
  const int enabled = ::fegetexcept();  // none, on a processor that can't trap
  const Cpu cpu{{.threads = 2}};
  const Options options{.rank = 3, .iterations = 20};
  factorize(cpu, a, MuKl{}, options);
  factorize(cpu, a, Extrapolated{Hals{}}, {.rank = 3, .start = Start::nndsvd, .normalize = true});
  factorize(cpu, a, Bpp{}, {.rank = 3, .iterations = 20, .start = Start::kmeans});
  factorize(cpu, holed, MuBeta{1.5}, {.rank = 3, .iterations = 20, .missing = true});
  REQUIRE_THROWS_WITH(factorize(cpu, holed, Hals{}, options), Contains("NaN"));
  select_rank(cpu, a, Hals{}, {.max_rank = 2, .runs = 5, .iterations = 20});
  moments(holed, Axis::cols, {.threads = 2});
  scale_columns(holed, {.skip_nan = true, .threads = 2});
  cdist(a, Metric::euclidean, {.threads = 2});
  truncated_svd(a, {.rank = 3, .threads = 2});
  silhouettes(a, kmeans(a, {.clusters = 3, .threads = 2}).labels);
  REQUIRE(::fegetexcept() == enabled);
  REQUIRE(std::fetestexcept(fortran_traps) == 0);
}

TEST_CASE("wrap refuses what can't be an array, on every process") {
  const std::vector<float> values(12, 1);
  const float* const data = values.data();
  const bool is_last = world().rank() == world().size() - 1;
  const auto refused = [&](DenseView<const float> bad, const char* words) {
    REQUIRE_THROWS_WITH(wrap(world(), is_last ? bad : DenseView{data, 3, 4}), Contains(words));
  };
  refused({nullptr, 3, 4}, "null");
  refused({data, 3, 4, 3, 1}, "at least 4");
  refused({data, 3, 4, 1, 2}, "at least 3");
  refused({data, -3, 4}, "-3 x 4");
  REQUIRE(wrap(world(), DenseView<const float>{nullptr, 0, 4}).rows() == 0);
  REQUIRE(wrap(world(), DenseView{data, 1, 4, 1, 1}).cols() == 4);

  const std::array<Index, 2> offsets{0, 1};
  REQUIRE_THROWS_WITH(wrap(world(), SparseView<float>{1, 4}), Contains("null"));
  REQUIRE_THROWS_WITH(wrap(world(), SparseView<float>{1, 4, offsets.data(), nullptr, data}),
                      Contains("null"));
}

TEST_CASE("A checkpoint resumes with the same fixed components, and not with others") {
  const double scale = GENERATE(1.0, 1e20);
  const Index fixed = GENERATE(2, 4);
  const bool of_w = GENERATE(false, true);
  Matrix values = test::planted(31, 23, 4, 9);
  for (double& value : values.values) value *= scale;
  const auto a = test::distribute<float>(values, Storage::row_major, test::row_grid());
  Matrix known = of_w ? test::random_matrix(31, fixed, 1) : test::random_matrix(fixed, 23, 1);
  for (double& value : known.values) value *= std::sqrt(scale);
  known(1, 1) = 0;

  const test::Folder folder;
  Options options{.rank = 4, .iterations = 40, .tolerance = 0};
  (of_w ? options.start_w : options.start_h) = known.view();
  (of_w ? options.fixed_w : options.fixed_h) = fixed;
  options.checkpoints = {.folder = folder.path(), .resume = true};
  options.progress = [](const Progress& now) { return now.iteration < 20; };
  REQUIRE(factorize(a, Extrapolated{Hals{}}, options).stop_reason == StopReason::stopped);
  options.progress = nullptr;
  REQUIRE(factorize(a, Extrapolated{Hals{}}, options).resumed_from);
  known.values.back() *= 1.001;
  REQUIRE_THROWS_WITH(factorize(a, Extrapolated{Hals{}}, options), Contains("fixed"));
}

}  // namespace
