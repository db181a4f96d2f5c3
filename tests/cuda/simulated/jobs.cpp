// Whole jobs on the simulated device: which GPU and libraries they use, and what crosses the link.
#include <dnmf/prepare/prepare.hpp>

#include "cuda/compare.hpp"
#include "device.hpp"

namespace test::on_gpu {
namespace {

using simulated::counters;

int current_device() {
  int device = -1;
  cudaGetDevice(&device);
  return device;
}

const Matrix small = planted(48, 36, 6, 1, 0.6);

TEST_CASE("A fit goes on after its caller has made another GPU current, and leaves it so") {
  simulated::reset({.cusparse_version = 12703});
  const auto a = distribute<double>(small, GENERATE(Storage::row_major, Storage::csr), row_grid());
  Job job{.options = {.rank = 3, .iterations = 12}, .batcher = OrthogonalBatcher{{.batches = 2}}};
  job.before_refit = [] { cudaSetDevice(7); };
  job.options.progress = [](const Progress&) { return cudaSetDevice(7) == cudaSuccess; };
  const auto expected = fit(a, job.on_cpu());
  cudaSetDevice(0);
  require_same(fit(a, job), expected, 1e-8);
  CHECK(current_device() == 7);
  cudaSetDevice(0);
}

TEST_CASE("A lone process fits a matrix on the GPU that holds it, and keeps its current one") {
  if (world().size() > 1) return;
  simulated::reset({});
  cudaSetDevice(5);
  const DeviceCopy<double> a{small, GENERATE(Storage::row_major, Storage::csr)};
  cudaSetDevice(0);
  const AnyMatrix<double> wrapped = a.wrapped();
  CHECK(current_device() == 0);
  const Job job{.rule = Rule::automatic, .options = {.rank = 3}};
  require_same(fit(wrapped, job), fit(a.host, job.on_cpu()), 1e-6);
  CHECK(current_device() == 0);
}

TEST_CASE("An NCCL that may crash, or block beyond the time limit, leaves the sums to MPI") {
  const int version = GENERATE(22203, 22501, 22602);
  simulated::reset({.nccl_version = version});
  if (version == 22602) ::setenv("NCCL_COMM_BLOCKING", "1", 1);
  const NcclCommunicator comm{MPI_COMM_WORLD};
  CHECK_FALSE(comm.split(0).uses_nccl());
  ::unsetenv("NCCL_COMM_BLOCKING");
  const auto a = distribute<double>(small, Storage::row_major, row_grid());
  const Job job{.options = {.rank = 3, .iterations = 2}};
  require_same(fit(through(comm, a), job), fit(a, job.on_cpu()), 1e-8);
}

TEST_CASE("Aborting NCCL opens no context on another process's GPU") {
  if (world().size() == 1) return;
  simulated::reset({.failing_connection = 1});
  CHECK_THROWS(NcclCommunicator{MPI_COMM_WORLD});
  CHECK(simulated::has_context(0) == (world().rank() == 0));
}

TEST_CASE("The sparse product of CUDA 13.1.0 is not used") {
  const auto products_of = [](int version) {
    simulated::reset({.cusparse_version = version});
    fit(distribute<float>(small, Storage::csr, row_grid()),
        {.options = {.rank = 3, .iterations = 2}});
    return counters().products;
  };
  CHECK(products_of(12702) == products_of(12603));
  CHECK(products_of(12703) > products_of(12603));
}

TEST_CASE("The history's times are those at which the device had done the iterations") {
  simulated::reset({});  // Under this seed nothing runs until the host waits.
  const auto a = distribute<float>(planted(200, 150, 3, 1), Storage::row_major, row_grid());
  const Job job{.rule = Rule::kl, .options = {.rank = 3, .iterations = 10}};
  fit(a, job);  // The host's time to decode the kernels would hide the fault.
  const auto found = fit(through(NcclCommunicator{MPI_COMM_WORLD}, a), job);
  const auto seconds = [&](Phase phase) { return found.activity.seconds[static_cast<int>(phase)]; };
  CHECK(found.history.back().seconds >= seconds(Phase::update_w) + seconds(Phase::update_h));
}

/// The counters of a fit of a matrix on the device, whose result must be the CPU's.
template <Scalar T>
simulated::Counters fit_in_place(const Matrix& values, Storage storage, const Job& job) {
  detail::gpu::use_device(world(), -1);
  simulated::reset({.seed = 2, .memory = 256_MiB});
  const DeviceCopy<T> a{values, storage};
  const AnyMatrix<T> wrapped = a.wrapped(nccl());
  simulated::reset({.seed = 2, .memory = 256_MiB});
  require_same(fit(wrapped, job), fit(a.host, job.on_cpu()), sizeof(T) == 4 ? 2e-3 : 1e-7);
  return counters();
}

TEMPLATE_TEST_CASE("A default fit of a matrix on the device copies none of it over the link", "",
                   float, double) {
  const bool is_sparse = GENERATE(false, true), is_wide = sizeof(TestType) == 4;
  if (world().size() > (is_sparse ? 1 : 2)) return;
  const Storage storage = is_sparse ? (is_wide ? Storage::csr : Storage::csc) : Storage::row_major;
  // It is just large enough to be sampled.
  const Matrix a = planted(is_wide ? 400 : 1200, is_wide ? 1200 : 400, 3, 1, 0.9);
  const auto counted =
      fit_in_place<TestType>(a, storage, {Rule::automatic, 2, {.rank = 2, .tolerance = 0.05}});
  CHECK(counted.launches_of("copy_dense") + counted.launches_of("copy_sparse") >= 2);
  // The seeds of new components are a few rows of the sample.
  CHECK(counted.bytes_fetched < 32_KiB);
  if (world().size() > 1) return;
  CHECK(counted.bytes_fetched > 0);
  // The factors cross for each stage. A has 1.8 MiB or more, and its sample is read many times.
  CHECK(counted.bytes_to_device < 900_KiB);
  CHECK(counted.bytes_to_host < 900_KiB);
}

TEST_CASE("The scaled copies on which least squares stands in for KL are made on the device") {
  if (world().size() > 1) return;
  const auto counted = fit_in_place<double>(planted(720, 700, 30, 1, 0.9), Storage::column_major,
                                            {Rule::automatic, 1, {.rank = 25, .iterations = 1}});
  CHECK(counted.launches_of("copy_dense") == 5);  // two samples, a copy of each, and one of A
  CHECK(counted.bytes_fetched == 0);
}

TEMPLATE_TEST_CASE("Entries on the device are checked and added up as on the host", "", float,
                   double) {
  simulated::reset({.seed = 3});
  detail::gpu::use_device(world(), -1);
  const Storage storage =
      GENERATE(Storage::row_major, Storage::column_major, Storage::csr, Storage::csc);
  Matrix values = planted(70, 5, 2, 1, 0.8);
  values.values[67 * 5 + 3] = std::nan("");
  const DeviceCopy<TestType> a{values, storage};
  Job job{Rule::beta, 2, {.rank = 2, .iterations = 1, .missing = true}};
  if (storage == Storage::row_major) job.options.holdout_fold = 4;
  const auto found = fit(a.wrapped(), job), expected = fit(a.host, job.on_cpu());
  require_same(found, expected, 1e-4);
  CHECK(found.holdout_entries == expected.holdout_entries);
  job.options.missing = false;
  CHECK_THROWS_WITH(fit(a.wrapped(), job),
                    Catch::Contains("row 68, column 4 (counting from 1) is NaN"));
  job = {Rule::beta, 0, {.rank = 2, .missing = true}};
  CHECK_THROWS_WITH(fit(a.wrapped(), job), Catch::Contains("is zero"));
}

TEST_CASE("An entry on the device that no component explains makes the KL loss infinite") {
  simulated::reset({});
  detail::gpu::use_device(world(), -1);
  const Matrix w{3, 2, {1, 0, 0, 1, 1, 1}}, h{2, 2, {1, 0, 0, 1}};
  const Job job{
      Rule::kl, 1, {.rank = 2, .iterations = 1, .start_w = w.view(), .start_h = h.view()}};
  for (const double corner : {0, 1}) {
    const DeviceCopy<double> a{Matrix{3, 2, {1, corner, 0, 1, 1, 1}}, Storage::csr};
    CHECK(std::isinf(fit(a.wrapped(), job).loss) == (corner > 0));
  }
}

TEMPLATE_TEST_CASE("The host waits for one default iteration in five, and the steps are the same",
                   "", float, double) {
  if (world().size() > 1) return;
  const auto a = distribute<TestType>(planted(60, 40, 12, 1), Storage::row_major, row_grid());
  const Matrix w = random_matrix(60, 5, 1), h = random_matrix(5, 40, 2);
  Job job{
      Rule::automatic, GENERATE(1.0, 2.0), {.rank = 5, .start_w = w.view(), .start_h = h.view()}};
  const auto waits_in = [&](Index iterations) {
    simulated::reset({});
    Job counted = job;
    counted.options.iterations = iterations;
    counted.options.tolerance = 0;
    fit(a, counted);
    return counters().host_waits;
  };
  CHECK(waits_in(40) - waits_in(20) == 4);

  // A criterion must be shown each loss at once.
  const auto found = fit(a, job);
  job.options.stop = [](std::span<const LossPoint>) { return false; };
  const auto expected = fit(a, job);
  REQUIRE(found.history.size() == expected.history.size());
  CHECK(distance(factors_of(found), factors_of(expected)) == 0);
  CHECK_FALSE(std::ranges::is_sorted(found.history, std::greater{}, &LossPoint::loss));
  CHECK(std::ranges::is_sorted(found.history, {}, &LossPoint::seconds));
}

TEST_CASE("A whole search uploads a matrix that fits once") {
  if (world().size() > 1) return;
  simulated::reset({});
  const auto a = distribute<float>(planted(40, 30, 2, 1), Storage::csr, row_grid());
  SelectOptions options{.min_rank = 1, .max_rank = 3, .runs = 5, .iterations = 30};
  options.spread = GENERATE(Spread::matrix, Spread::automatic);
  CHECK(searched(a, options).rank == 2);
  CHECK(counters().launches_of("with_line_index") == 4);  // Each upload of a sparse tile has four.
}

TEST_CASE("A dense Newton step stores nothing for an entry, and calls no library") {
  if (world().size() > 1) return;
  const auto a = distribute<float>(planted(256, 512, 3, 1), Storage::row_major, row_grid());
  const auto after = [&](Index iterations) {
    simulated::reset({.processors = 1});
    fit(a, {Rule::newton, 1, {.rank = 4, .iterations = iterations, .tolerance = 0}});
    return counters();
  };
  const simulated::Counters one = after(1), two = after(2);
  CHECK(two.bytes_stored - one.bytes_stored < 2 * a.block().shape().size());
  CHECK(two.products == one.products);
}

TEST_CASE("A search of a matrix on the device finds its floor and its held-out errors there") {
  if (world().size() > 2) return;
  simulated::reset({});
  detail::gpu::use_device(world(), -1);
  const Storage storage = world().size() == 1 ? Storage::csr : Storage::column_major;
  const DeviceCopy<float> a{planted(40, 30, 2, 1, 0.9), storage};
  const AnyMatrix<float> wrapped = a.wrapped();
  simulated::reset({});
  const SelectOptions options{.min_rank = 2, .max_rank = 2, .runs = 5, .iterations = 20};
  const auto found = searched(wrapped, options), expected = searched(a.host, options, false);
  CHECK(counters().bytes_fetched == 0);
  REQUIRE(found.scores[0].holdout_error);
  CHECK(*found.scores[0].holdout_error == Approx(*expected.scores[0].holdout_error).epsilon(0.01));
}

TEST_CASE("Weights on the device are sampled and evened out there") {
  if (world().size() > 1) return;
  simulated::reset({.memory = 256_MiB});
  const Matrix values = planted(1200, 400, 3, 1), uneven = random_matrix(1200, 400, 2);
  const DeviceCopy<float> a{values, Storage::row_major}, weights{uneven, Storage::row_major};
  const Job job{Rule::automatic, 2, {.rank = 2, .iterations = 2, .tolerance = 0.05}};
  require_same(fit<float>(a.wrapped(), job, weights.wrapped()),
               fit<float>(a.host, job.on_cpu(), weights.host), 2e-3);
  CHECK(counters().bytes_fetched < 32_KiB);
}

TEMPLATE_TEST_CASE("A matrix on the device is prepared there", "", float, double) {
  simulated::reset({});
  detail::gpu::use_device(world(), -1);
  Matrix values = planted(24, 40, 3, 1, 0.6);
  values(3, 5) = -1;
  values(7, 2) = std::nan("");
  const DeviceCopy<TestType> a{values, GENERATE(Storage::row_major, Storage::csc)};
  const auto steps = detail::parse_steps("clip,min-rows=13,variable=20,total=10,log1p,scale,tfidf");
  detail::MatrixView<TestType> there{a.wrapped(), {.threads = 1}}, here{a.host, {.threads = 1}};
  there.gpu = {gpu_resources().scanners, 1_MiB};
  const Index fetched = counters().bytes_fetched;
  learn(there, steps, {.allows_nan = true});
  learn(here, steps, {.allows_nan = true});
  const auto found = there.on_device();
  REQUIRE(found);
  CHECK(counters().bytes_fetched == fetched);
  const Job job = Job{Rule::beta, 2, {.rank = 2, .iterations = 2, .missing = true}}.on_cpu();
  require_same(fit(*found, job), fit(here.held(), job), 1e-4);

  detail::MatrixView<TestType> bad{a.wrapped(), {.threads = 1}};
  bad.gpu = there.gpu;
  CHECK_THROWS_WITH(learn(bad, detail::parse_steps("scale"), {.allows_nan = true}),
                    Catch::Contains("row 4, column 6"));
}

TEST_CASE("Runs that see the same matrix share its products") {
  const auto a = distribute<float>(small, Storage::csr, row_grid());
  const auto products_in = [&](Index iterations) {
    simulated::reset({});
    fit(a, {Rule::hals, 2, {.rank = 3, .iterations = iterations, .tolerance = 0, .restarts = 5}});
    return counters().launches_of("SparseProduct");
  };
  CHECK(products_in(6) - products_in(2) == 2 * 4);
}

}  // namespace
}  // namespace test::on_gpu
