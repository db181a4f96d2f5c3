// Newton steps, weights and observed entries on the GPU, beside the CPU. These run on hardware too.
#include <dnmf/matrix/wrap.hpp>
#include <dnmf/objective/smooth.hpp>

#include "cuda/compare.hpp"

namespace test::on_gpu {
namespace {

const Options three_steps{.rank = 4, .iterations = 3, .tolerance = 0, .seed = 5};

/// Some of the cases that store the matrix sparsely.
std::vector<Case> sparse_cases(std::size_t count, unsigned seed) {
  std::vector<Case> cases = some_cases(every_case().size(), seed);
  std::erase_if(cases, [](const Case& in) {
    return in.storage != Storage::csr && in.storage != Storage::csc &&
           in.storage != Storage::streamed_csr;
  });
  cases.erase(cases.begin() + std::min(count, cases.size()), cases.end());
  return cases;
}

/// Uneven weights, which are 0 where `where` is.
Matrix weights_at(const Matrix& where) {
  return tabulate(where.rows, where.cols,
                  [&](Index i, Index j) { return where(i, j) == 0 ? 0 : 0.5 + (3 * i + j) % 4; });
}

TEST_CASE("Newton steps are on a GPU as on the CPU") {
  Matrix a = planted(31, 23, 4, 6, 0.8);
  const double beta = GENERATE(1, 2);
  Job job{Rule::newton, beta, three_steps};
  require_as_on_cpu(a, job, some_cases(8, beta), 1e-7);

  const Matrix known = random_matrix(1, a.cols, 3);
  job.options.start_h = known.view();
  job.options.fixed_h = 1;
  job.options.penalty_w = {0.01, 0.2};
  job.options.penalty_h = {0.03, 0.1};
  require_as_on_cpu(a, job, some_cases(3, 2 + beta), 1e-7);

  job.options = three_steps;
  job.options.holdout_fold = 2;
  require_as_on_cpu(
      a, job, beta == 1 ? some_cases(3, 5) : std::vector{one_batch(Storage::row_major)}, 1e-7);

  job.options = three_steps;
  job.options.missing = true;
  for (std::size_t at = 0; at < a.values.size(); at += 4) a.values[at] = std::nan("");
  require_as_on_cpu(a, job, some_cases(4, 6 + beta), 1e-7);
}

TEST_CASE("Weights and observed entries are on a GPU as on the CPU") {
  const Matrix a = planted(31, 23, 4, 7, 0.7);
  const auto [rule, beta] = GENERATE(table<Rule, double>(
      {{Rule::newton, 1}, {Rule::newton, 2}, {Rule::beta, 1}, {Rule::beta, 1.5}}));
  const auto seed = static_cast<unsigned>(2 * beta) + static_cast<unsigned>(rule);
  Job job{rule, beta, three_steps};
  const Factors plain = factors_of(fit_on_cpu(a, job));

  job.weights = weights_at(planted(31, 23, 4, 8, 0.8));
  REQUIRE(distance(factors_of(fit_on_cpu(a, job)), plain) > 1e-2);
  require_as_on_cpu(a, job, some_cases(4, seed), 1e-7);
  for (const Storage storage : {Storage::column_major, Storage::csr}) {
    job.weights_storage = storage;
    require_as_on_cpu(a, job, {one_batch(Storage::row_major), one_batch(Storage::csc)}, 1e-7);
  }

  job = {rule, beta, three_steps};
  job.options.observed_only = true;
  REQUIRE(distance(factors_of(fit_on_cpu(a, job)), plain) > 1e-2);
  require_as_on_cpu(a, job, sparse_cases(3, seed), 1e-7);
  job.weights = weights_at(a);
  require_as_on_cpu(a, job, sparse_cases(3, seed + 1), 1e-7);
  job.options.holdout_fold = 4;
  require_as_on_cpu(a, job, sparse_cases(2, seed + 2), 1e-7);
}

TEST_CASE("A graph's penalty is on a GPU as on the CPU") {
  const Matrix a = planted(31, 23, 4, 9, 0.8);
  const auto path = [](Index size) {
    return tabulate(size, size, [](Index i, Index j) { return std::abs(i - j) == 1 ? 1 : 0; });
  };
  const Matrix rows = path(31), cols = path(23);
  Job job{GENERATE(Rule::extrapolated_hals, Rule::kl), 2, three_steps};
  job.options.terms_w = {Smooth{wrap(SelfCommunicator{}, rows.view()), 2}};
  job.options.terms_h = {Smooth{wrap(SelfCommunicator{}, cols.view()), 0.5}};
  require_as_on_cpu(a, job, some_cases(4, static_cast<unsigned>(job.rule)), 1e-7);
}

TEST_CASE("An online fit is on a GPU as on the CPU") {
  fresh_device(1);
  const Matrix a = planted(24, 16, 2, 10);
  const OnlineOptions options{.rank = 2, .adds = GENERATE(Axis::rows, Axis::cols)};
  std::vector<AnyMatrix<double>> pieces;
  for (const Storage storage : {Storage::row_major, Storage::csr, Storage::csc}) {
    pieces.push_back(distribute<double>(a, storage, row_grid()));
  }
  REQUIRE(distance(online_modes(pieces, options, true), online_modes(pieces, options, false)) <
          1e-4);
}

TEMPLATE_TEST_CASE("Newton's kernels agree with the CPU's at every width", "[kernels]", float,
                   double) {
  const Matrix a = planted(70, 60, 40, 7, 0.7);
  // At rank 23 a row of the product is wider than one panel, and at 33 cuBLAS does a dense one.
  for (const Index rank : {1, 9, 23, 33}) {
    const Job job{Rule::newton, 1, {.rank = rank, .iterations = 1, .tolerance = 0}};
    require_as_on_cpu<TestType>(a, job,
                                {one_batch(rank < 33 ? Storage::csr : Storage::column_major),
                                 one_batch(Storage::row_major)},
                                sizeof(TestType) == 4 ? 2e-3 : 1e-8);
  }
}

TEST_CASE("The least scratch holds a row of Newton's product at a high rank") {
  Job job{Rule::newton, 2, {.rank = 200, .iterations = 1, .tolerance = 0, .penalty_w = {0, 1}}};
  job.options.observed_only = true;
  require_as_on_cpu(planted(4, 3, 2, 7, 0.7), job, {one_batch(Storage::csr)}, 1e-6);
}

TEMPLATE_TEST_CASE("Restarts and scikit-learn's test are on a GPU as on the CPU", "", float,
                   double) {
  const Matrix a = planted(31, 23, 4, 6);
  const double within = sizeof(TestType) == 4 ? 1e-3 : 1e-8;
  Job job{Rule::hals, 2, three_steps};
  job.options.restarts = 3;
  require_as_on_cpu<TestType>(a, job, some_cases(5, sizeof(TestType)), within);
  job.options = {.rank = 2, .tolerance = 0.02, .stop_test = StopTest::scikit_learn};
  require_as_on_cpu<TestType>(a, job, some_cases(1, 1), within);
  job.rule = Rule::beta;
  job.beta = 0.5;
  require_as_on_cpu<TestType>(a, job, some_cases(1, 2), within);
}

}  // namespace
}  // namespace test::on_gpu
