// The GPU's results against the textbook's and the CPU's. These run on hardware too.
#include <dnmf/matrix/wrap.hpp>
#include <dnmf/objective/simplex.hpp>

#include "cuda/compare.hpp"

namespace {

using namespace dnmf;
using namespace test::on_gpu;
using test::fit, test::Case, test::Evicting, test::Job, test::Matrix, test::Method, test::Rule,
    test::Storage;

Job job_of(const Method& method, const test::Factors& start, Index iterations) {
  const Rule mu = method.beta == 2 ? Rule::frobenius : method.beta == 1 ? Rule::kl : Rule::beta;
  return {method.coordinates ? Rule::hals : mu,
          method.beta,
          {.rank = start.w.cols,
           .iterations = iterations,
           .tolerance = 0,
           .start_w = start.w.view(),
           .start_h = start.h.view(),
           .fixed_w = method.fixed_w,
           .fixed_h = method.fixed_h,
           .penalty_w = method.penalty_w,
           .penalty_h = method.penalty_h}};
}

test::Factors start_for(const Matrix& a, Index rank) {
  return {test::random_matrix(a.rows, rank, 1), test::random_matrix(rank, a.cols, 2)};
}

const std::array<Method, 4> textbook_methods{
    {{}, {.beta = 1}, {.coordinates = true}, {.beta = 1.5}}};

}  // namespace

TEST_CASE("Each rule follows the textbook on a GPU, in every storage, layout and batching") {
  const Matrix a = test::planted(31, 23, 4, 1, 0.6);
  const auto start = start_for(a, 5);
  const auto cases = test::every_case();
  for (std::size_t m = 0; m < textbook_methods.size(); ++m) {
    const Method& method = textbook_methods[m];
    const auto before = textbook_nmf(a, start, method, 2);
    const auto expected = textbook_nmf(a, before, method, 1);
    for (const Case& in : cases) {
      INFO("method " << m);
      const auto found = fit_somehow(a, in, job_of(method, start, 3));
      CHECK(distance(test::factors_of(found), expected) < 1e-9);
      CHECK(found.loss == Approx(divergence(a, expected.w * expected.h, method.beta)));
      REQUIRE(found.history.back().loss ==
              Approx(divergence(a, expected.w * before.h, method.beta)));
    }
  }
}

TEST_CASE("Penalties, fixed components and transforms follow the textbook on a GPU") {
  const Matrix a = test::planted(31, 23, 4, 3, 0.6);
  const auto start = start_for(a, 5);
  const auto [fixed_w, fixed_h] = GENERATE(table<int, int>({{2, 1}, {5, 0}, {0, 5}}));
  for (Method method : textbook_methods) {
    method = {method.beta, method.coordinates, {0.01, 0.2}, {0.03, 0.1}, fixed_w, fixed_h};
    for (const Case& in : test::some_cases(3, fixed_w + 2 * method.beta)) {
      const auto found = fit_somehow(a, in, job_of(method, start, 3));
      REQUIRE(distance(test::factors_of(found), textbook_nmf(a, start, method, 3)) < 1e-9);
    }
  }
}

TEST_CASE("The other rules, a user's own among them, give on a GPU what they give on the CPU") {
  const Matrix a = test::planted(31, 23, 4, 6, 0.8);
  const Options options{.rank = 4, .iterations = 6, .tolerance = 0, .seed = 3};
  for (const Rule rule :
       {Rule::bpp, Rule::bcd, Rule::extrapolated_hals, Rule::extrapolated_kl, Rule::users}) {
    require_as_on_cpu(a, {rule, 2, options}, test::some_cases(4, static_cast<int>(rule)));
  }
  for (const double beta : {-1.0, 0.0, 0.5, 3.0}) {
    require_as_on_cpu(test::planted(19, 26, 4, 2), {Rule::beta, beta, options},
                      test::some_cases(2, 9 + beta));
  }
}

TEST_CASE("Missing values, hold-outs, noise and rescaling are on a GPU as on the CPU") {
  Matrix a = test::planted(43, 37, 4, 5, 0.7);
  const Options options{.rank = 3, .iterations = 2, .tolerance = 0, .seed = 2};
  for (const Rule rule : {Rule::frobenius, Rule::kl, Rule::extrapolated_hals, Rule::beta}) {
    Job job{rule, 1.5, options};
    const auto cases = test::some_cases(3, static_cast<int>(rule));
    job.noise = {rule == Rule::kl ? detail::Noise::Kind::poisson : detail::Noise::Kind::uniform,
                 0.1,
                 {1, detail::Purpose::noise}};
    job.options.holdout_fold = 3;
    require_as_on_cpu(a, job,
                      rule == Rule::beta ? std::vector{one_batch(Storage::column_major)} : cases);
    const Matrix tiny = test::tabulate(43, 37, [&](Index i, Index j) { return 1e-22 * a(i, j); });
    require_as_on_cpu<float>(tiny, {rule, 1.5, options}, {cases[0]}, 1e-3);
  }
  for (std::size_t at = 0; at < a.values.size(); at += 4) a.values[at] = std::nan("");
  for (const double beta : {1.0, 2.0}) {
    Job job{Rule::beta, beta, options};
    job.options.missing = true;
    require_as_on_cpu(a, job, test::some_cases(5, beta));
  }
}

TEST_CASE("A tournament of starts picks the same winner on a GPU") {
  const Options options{.rank = 3, .iterations = 22, .tolerance = 0, .seed = 4, .restarts = 3};
  require_as_on_cpu(test::planted(21, 17, 5, 6, 0.8), {Rule::frobenius, 2, options},
                    test::some_cases(3, 2));
}

TEST_CASE("Terms that are worked out on the host reach every rule on a GPU") {
  const Matrix a = test::planted(30, 24, 3, 1);
  Job job{.rule = GENERATE(Rule::frobenius, Rule::kl, Rule::hals, Rule::beta, Rule::newton),
          .options = {.rank = 3, .iterations = 5, .tolerance = 0}};
  const double plain = fit_on_cpu(a, job).loss;
  const Quadratic term{{1, 2, 3}, {3, 1, -1, 1, 3, 1, -1, 1, 3}};
  job.options.terms_w = job.options.terms_h = {term};
  REQUIRE(fit_on_cpu(a, job).loss > 1.01 * plain);
  require_as_on_cpu(a, job, test::some_cases(3, 4), 1e-6);
}

TEST_CASE("A refit on a GPU sees the new values, wherever the old ones were kept") {
  const Matrix first = test::planted(31, 23, 4, 1), second = test::planted(31, 23, 4, 2);
  std::vector<float> values;
  const auto refitted = [&](Job job) {
    values.assign(first.values.begin(), first.values.end());
    job.before_refit = [&] { std::ranges::copy(second.values, values.begin()); };
    return fit<float>(wrap(test::world(), DenseView{values.data(), 31, 23}), job);
  };
  Job job{.rule = GENERATE(Rule::frobenius, Rule::kl),
          .options = {.rank = 3, .iterations = 2, .tolerance = 0}};
  const auto expected = refitted(job.on_cpu());
  for (const Index resident : {0, 2, 4}) {
    test::fresh_device(resident);
    job.batcher = Evicting{ColinearBatcher{{.batches = 4}}, resident};
    job.gpu->bf16 = resident == 2;
    require_same(refitted(job), expected, job.gpu->bf16 ? 1e-2 : 1e-4);
  }
}

TEMPLATE_TEST_CASE("The kernels agree with the CPU's at every width", "[kernels]", float, double) {
  const double within = sizeof(TestType) == 4 ? 3e-4 : 1e-9;
  const Matrix a = test::planted(270, 140, 4, 7, 0.3);
  for (const Index rank : {1, 8, 13, 32, 35, 67, 131}) {
    const Options options{.rank = rank, .iterations = 1, .tolerance = 0};
    const Storage dense = rank % 2 == 0 ? Storage::row_major : Storage::column_major;
    const Matrix& used = rank < 60 ? a : test::planted(40, 30, 4, 7, 0.3);
    require_as_on_cpu<TestType>(used, {Rule::kl, 1, options},
                                {one_batch(dense), one_batch(Storage::csr)}, within);
  }
  const Options options{.rank = 19, .iterations = 1, .tolerance = 0};
  require_as_on_cpu<TestType>(a, {Rule::hals, 2, options}, {one_batch(Storage::csc)}, 10 * within);
  require_as_on_cpu<TestType>(a, {Rule::beta, 0.5, options},
                              {one_batch(Storage::csr), one_batch(Storage::column_major)}, within);
}

TEST_CASE("A sparse matrix at rank 1 gives on a GPU what it gives on the CPU") {
  const Job job{.options = {.rank = 1, .iterations = 2, .tolerance = 0}};
  // There are five, since the simulated device changes its cuSPARSE from one to the next.
  require_as_on_cpu(test::planted(31, 23, 4, 6, 0.5), job, std::vector(5, one_batch(Storage::csr)));
}

TEMPLATE_TEST_CASE("A few long rows and many empty ones are shared out in chunks", "[kernels]",
                   float, double) {
  const Matrix a = test::tabulate(90, 400, [](Index i, Index j) {
    return i == 3 || i == 89 || (i % 29 == 5 && j % 7 == 0) ? 1 + (i + j) % 5 : 0;
  });
  const Options options{.rank = 6, .iterations = 1, .tolerance = 0};
  require_as_on_cpu<TestType>(a, {Rule::kl, 1, options}, {one_batch(Storage::csr)}, 1e-3);
  require_as_on_cpu<TestType>(a, {Rule::hals, 2, options}, {one_batch(Storage::csr)}, 1e-3);
}

TEST_CASE("Neighbouring entries may lie more lines apart than 16 bits count", "[kernels]") {
  const Matrix a = test::tabulate(3, 66'000, [](Index i, Index j) {
    return j < 2 || j == 65'535 || j > 65'997 ? 1 + (i + j) % 5 : 0;
  });
  require_as_on_cpu(a, {Rule::kl, 1, {.rank = 2, .iterations = 1}}, {one_batch(Storage::csr)});
}

TEMPLATE_TEST_CASE("Block pivoting by many threads finds what one thread does", "[kernels]", float,
                   double) {
  for (const Index rank : {9, 40, 65, 129}) {
    const Matrix a = rank < 60 ? test::planted(27, 24, 60, 6, 0.8) : test::planted(3, 2, 2, 6);
    const auto start = start_for(a, rank);
    Job job = job_of({.penalty_w = {0.01, 0.2}, .penalty_h = {0, 0.1}, .fixed_h = 2}, start, 1);
    job.rule = Rule::bpp;
    require_as_on_cpu<TestType>(a, job, {one_batch(Storage::row_major)},
                                sizeof(TestType) == 4 ? 1e-3 : 1e-7);
  }
}

TEMPLATE_TEST_CASE("The kernels that take a row to a thread agree with the CPU's", "[kernels]",
                   float, double) {
  const Matrix a = test::planted(31, 23, 4, 6, 0.9), h = test::random_matrix(3, 23, 2);
  const Options plain{.rank = 3, .iterations = 3, .tolerance = 0, .seed = 3};
  Options held_out = plain, bounded = plain, on_simplex = plain, held = plain;
  held_out.holdout_fold = 1;
  bounded.terms_h = {Quadratic{{1, 2, 3}, {3, 1, -1, 1, 3, 1, -1, 1, 3}}};
  on_simplex.terms_w = {Simplex{}};
  held.start_h = h.view();
  held.fixed_h = 3;
  held.iterations = 7;
  for (const Job& job : std::vector<Job>{{Rule::bpp, 2, plain},
                                         {Rule::bcd, 2, plain},
                                         {Rule::users, 2, plain},
                                         {Rule::hals, 2, held_out},
                                         {Rule::hals, 2, bounded},
                                         {Rule::extrapolated_hals, 2, on_simplex},
                                         {Rule::newton, 1, on_simplex},
                                         {Rule::automatic, 1, held},
                                         {Rule::automatic, 1.5, held}}) {
    INFO("beta " << job.beta);
    require_as_on_cpu<TestType>(a, job, {one_batch(Storage::row_major)},
                                sizeof(TestType) == 4 ? 1e-3 : 1e-7);
  }
}

TEST_CASE("The fused kernel for KL reads bf16 at every width", "[kernels]") {
  const Matrix a = test::tabulate(20, 70, [](Index i, Index j) { return (i * j + i) % 11; });
  for (const Index rank : {3, 20, 40}) {
    Job job{Rule::kl, 1, {.rank = rank, .iterations = 1, .tolerance = 0}};
    job.gpu->bf16 = true;  // It holds these numbers exactly.
    require_as_on_cpu<float>(a, job, {one_batch(Storage::row_major)}, 1e-4);
  }
}

TEMPLATE_TEST_CASE("The one-read sweep agrees with the two products", "[kernels]", float, double) {
  for (const auto& [cols, rank] : {std::pair{2100, 8}, {4400, 3}, {9000, 5}}) {
    test::fresh_device(cols);
    const Matrix a = test::planted(29, cols / sizeof(TestType), 3, 8);
    const Job job{.options = {.rank = rank, .iterations = 3, .tolerance = 0, .penalty_w = {.1, .2}},
                  .batcher = Evicting{test::world().size() == 1 ? AnyBatcher{OrthogonalBatcher{}}
                                                                : ColinearBatcher{},
                                      0, true, 1_MiB}};
    const auto found =
        fit(test::distribute<TestType>(a, Storage::row_major, test::row_grid()), job);
    REQUIRE(found.plan.axis == Axis::rows);
    require_same(found, fit_on_cpu<TestType>(a, job), sizeof(TestType) == 4 ? 3e-4 : 1e-9);
  }
}

TEST_CASE("A matrix that fills the GPU's grids gives what it gives on the CPU", "[.large]") {
  test::fresh_device(1);
  const Index entries = test::large_entries(), cols = 5000, row_entries = 100;
  std::minstd_rand random;
  std::vector<float> values(entries);
  for (float& value : values) value = 1 + random() % 9;
  std::vector<Index> offsets{0};
  std::vector<SparseIndex> indices(entries);
  for (Index at = 0; at < entries; ++at) {
    const Index band = at % row_entries;  // Every other row has the first column.
    indices[at] = at % (2 * row_entries) == 0 ? 0 : (band * cols + random() % cols) / row_entries;
    if (band + 1 == row_entries) offsets.push_back(at + 1);
  }
  const AnyMatrix<float> dense =
      wrap(test::world(), DenseView{values.data(), entries / cols, cols});
  const AnyMatrix<float> sparse =
      wrap(test::world(),
           SparseView{entries / row_entries, cols, offsets.data(), indices.data(), values.data()});
  for (const auto& [a, rule, rank] : {std::tuple{&sparse, Rule::frobenius, 32},
                                      {&sparse, Rule::kl, 32},
                                      {&dense, Rule::kl, 8},
                                      {&dense, Rule::kl, 72}}) {
    INFO("rule " << static_cast<int>(rule) << ", rank " << rank);
    const Job job{rule, 2, {.rank = rank, .iterations = 2, .tolerance = 0}};
    const auto found = fit(*a, job);
    require_same(found, fit(*a, job.on_cpu()), 1e-3);
    CHECK(distance(test::factors_of(fit(*a, job)), test::factors_of(found)) == 0);
  }
}

TEST_CASE("With bf16 the fit is that of the rounded matrix, and with TF32 it is close",
          "[kernels]") {
  const Matrix a = test::planted(190, 50, 4, 9);
  const Matrix rounded = test::tabulate(a.rows, a.cols, [&](Index i, Index j) {
    int exponent = 0;
    const double fraction = std::frexp(static_cast<float>(a(i, j)), &exponent);
    return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
  });
  for (const Rule rule : {Rule::frobenius, Rule::kl, Rule::beta}) {
    Job job{rule, 1.5, {.rank = 12, .iterations = 2, .tolerance = 0}};
    const auto start = start_for(a, 12);
    job.options.start_w = start.w.view();
    job.options.start_h = start.h.view();
    job.gpu->bf16 = true;
    const auto expected = test::factors_of(fit_on_cpu<float>(rounded, job));
    const auto exact = test::factors_of(fit_on_cpu<float>(a, job));
    for (const Storage storage : {Storage::row_major, Storage::column_major}) {
      const auto found = test::factors_of(fit_somehow<float>(a, one_batch(storage), job));
      CHECK(distance(found, expected) < 1e-5);
      CHECK(distance(found, exact) > 2e-5);
    }
    job.gpu = {.tf32 = true};
    CHECK(distance(test::factors_of(fit_somehow<float>(a, one_batch(Storage::row_major), job)),
                   exact) < 2e-3);
  }
}

TEST_CASE("Empty lines, spare components and processes that own nothing make no NaN on a GPU") {
  const Matrix a{2, 3, {3, 0, 5, 0, 0, 0}};
  for (const Rule rule : {Rule::frobenius, Rule::kl, Rule::hals, Rule::beta}) {
    for (const Case& in : test::some_cases(4, static_cast<int>(rule))) {
      const auto [w, h] =
          test::factors_of(fit_somehow<float>(a, in, {rule, 1.5, {.rank = 3, .iterations = 5}}));
      REQUIRE(distance(w * h, a) < 0.05);
    }
  }
}

TEST_CASE("One plan gives the same bits whatever order the streams run in") {
  const Matrix a = test::planted(61, 47, 4, 10, 0.5);
  for (const auto& [rule, storage] : {std::pair{Rule::frobenius, Storage::streamed_dense},
                                      {Rule::frobenius, Storage::csr},
                                      {Rule::kl, Storage::streamed_csr}}) {
    const Job job{.rule = rule,
                  .options = {.rank = 4, .iterations = 3},
                  .batcher = Evicting{ColinearBatcher{{.batches = 7}}, 2, false}};
    std::optional<test::Factors> first;
    for (unsigned seed = 1; seed < 100; seed += 15) {  // which vary the order alone
      test::fresh_device(seed);
      const auto matrix =
          test::through(nccl(), test::distribute<float>(a, storage, test::row_grid()));
      const auto found = test::factors_of(fit(matrix, job));
      if (!first) first = found;
      REQUIRE(distance(found, *first) == 0);
    }
  }
}

TEST_CASE("A matrix in the application's device memory is used where it is") {
  test::fresh_device(1);
  const Matrix a = test::planted(31, 23, 4, 11, 0.6);
  Job job{Rule::kl, 1, {.rank = 3, .iterations = 3, .start = Start::nndsvda}};
  const auto expected = fit_on_cpu(a, job);
  const auto require_fits = [&](const AnyMatrix<double>& matrix) {
    const auto whole = fit(matrix, job);
    REQUIRE(whole.activity.bytes_uploaded == 0);
    require_same(whole, expected, 1e-6);
    for (const Case& in : test::some_cases(4, 3)) {
      Job batched = job;
      batched.batcher = Evicting{in.batcher, 1};
      require_same(fit(matrix, batched), expected, 1e-6);
    }
  };
  detail::gpu::use_device(test::world(), -1);
  for (const Storage storage : {Storage::row_major, Storage::column_major}) {
    const auto host = test::distribute<double>(a, storage, test::row_grid());
    const auto view = std::get<DenseBlock<double>>(host.local()).view();
    const auto values = on_device(view.data, view.shape().size());
    require_fits(wrap(nccl(), DenseView<double, Device>{values.get(), view.rows, view.cols,
                                                        view.row_stride, view.col_stride}));
    REQUIRE_THROWS_WITH(
        wrap(nccl(), DenseView<const double, Device>{view.data, view.rows, view.cols}),
        Catch::Contains("cudaMalloc"));
  }
  for (const Storage storage : {Storage::csr, Storage::csc}) {
    const auto host = test::distribute<double>(a, storage, test::row_grid());
    const auto view = std::get<SparseBlock<double>>(host.local()).view();
    const auto offsets = on_device(view.offsets, view.lines() + 1);
    const auto indices = on_device(view.indices, view.entries());
    const auto values = on_device(view.values, view.entries());
    SparseView<double, Device> mine{view.rows,     view.cols,    offsets.get(),
                                    indices.get(), values.get(), view.compressed};
    require_fits(wrap(nccl(), mine));
    (storage == Storage::csr ? mine.cols : mine.rows) = 2;
    REQUIRE_THROWS_WITH(wrap(nccl(), mine), Catch::Contains("out of place"));
  }
}

TEST_CASE("A checkpoint from one device resumes on the other") {
  const Matrix a = test::planted(31, 23, 4, 12, 0.7);
  const Job unbroken{Rule::extrapolated_hals, 2, {.rank = 4, .iterations = 14, .tolerance = 0}};
  const auto expected = fit_on_cpu(a, unbroken);
  for (unsigned trial = 0; trial < 4; ++trial) {
    const test::Folder folder;
    const auto run = [&](const Job& job, bool on_gpu) {
      return on_gpu ? fit_somehow(a, test::some_cases(1, trial)[0], job) : fit_on_cpu(a, job);
    };
    Job job = unbroken;
    job.options.checkpoints = {folder.path(), 0, true};
    job.options.progress = [](const Progress&) { return false; };
    REQUIRE(run(job, trial > 0).stop_reason == StopReason::stopped);
    job.options.progress = {};
    const auto resumed = run(job, trial == 0);
    REQUIRE(resumed.resumed_from == 10);
    require_same(resumed, expected, 1e-8);
  }
}

TEST_CASE("A trace shows each lane's reads, uploads and kernels, one after another") {
  test::fresh_device(2);
  const auto a = test::distribute<float>(test::planted(40, 20, 3, 13), Storage::streamed_dense,
                                         test::row_grid());
  const auto found =
      fit(test::through(nccl(), a), {.options = {.rank = 3, .iterations = 2, .trace = true},
                                     .batcher = Evicting{ColinearBatcher{{.batches = 6}}}});
  for (int lane = 0; lane < 3; ++lane) {
    std::map<Phase, int> counts;
    double free_at = 0;
    for (const TraceEvent& event : found.activity.trace) {
      if (event.lane != lane) continue;
      ++counts[event.phase];
      if (event.phase == Phase::read || event.phase == Phase::communicate) continue;  // the host's
      REQUIRE(event.begin >= free_at - 1e-5);
      REQUIRE((free_at = event.end) >= event.begin);
    }
    CHECK(counts[Phase::read] == 2 * found.activity.passes);
    CHECK(counts[Phase::upload] == 2 * found.activity.passes);
    CHECK(counts[Phase::update_w] >= 4);
    CHECK(counts[Phase::measure] == 2);
  }
}
