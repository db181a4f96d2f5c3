// The defaults that the manual gives. A program that leaves an option out relies on them.
#include <catch2/catch.hpp>
#include <dnmf/cuda/options.hpp>
#include <dnmf/dnmf.hpp>
#include <dnmf/io/options.hpp>

namespace {

using namespace dnmf;

template <class... Primitive>
constexpr bool use_all_threads_and_default_batches =
    ((Primitive{}.threads == 0 && Primitive{}.memory == 0) && ...);
static_assert(
    use_all_threads_and_default_batches<DistanceOptions, KMeansOptions, LassoOptions, MatmulOptions,
                                        MomentsOptions, ScaleOptions, SvdOptions>);
static_assert(LassoOptions{}.fit_intercept && !LassoOptions{}.non_negative);
static_assert(!MomentsOptions{}.skip_nan && !ScaleOptions{}.skip_nan && !ScaleOptions{}.in_place);
static_assert(SvdOptions{}.power_iterations == 4);
static_assert(Penalty{}.l1 == 0 && Penalty{}.l2 == 0 && CpuOptions{}.threads == 0);
static_assert(DenseView<float>{nullptr, 2, 3}.row_stride == 3 &&
              DenseView<float>{}.col_stride == 1);
static_assert(SparseView<float>{}.compressed == Axis::rows);
static_assert(CudaOptions{}.queue_size == 3 && CudaOptions{}.device == -1 && !CudaOptions{}.tf32 &&
              !CudaOptions{}.bf16 && CudaOptions{}.threads == 0);

void check_no_checkpoints(const Checkpoints& checkpoints) {
  CHECK(checkpoints.folder.empty());
  CHECK(checkpoints.every_seconds == 0);
  CHECK(!checkpoints.resume);
}

bool is_zero(Penalty penalty) { return penalty.l1 == 0 && penalty.l2 == 0; }

TEST_CASE("A fit has the defaults of the manual") {
  const Options fit;
  CHECK(fit.rank == 0);
  CHECK(fit.iterations == 1000);
  CHECK(fit.tolerance == 1e-5);
  CHECK(fit.seed == 0);
  CHECK(fit.start == Start::random);
  CHECK((fit.fixed_w == 0 && fit.fixed_h == 0));
  CHECK(fit.restarts == 1);
  CHECK((is_zero(fit.penalty_w) && is_zero(fit.penalty_h)));
  CHECK((!fit.missing && !fit.holdout_fold && !fit.normalize && !fit.progress && !fit.trace));
  check_no_checkpoints(fit.checkpoints);

  const BatchLimits limits;
  CHECK((limits.memory == 0 && limits.host_memory == 0 && limits.batches == 0));
  CHECK(limits.scratch.empty());
}

TEST_CASE("A search has the defaults of the manual") {
  const SelectOptions search;
  CHECK((search.min_rank == 1 && search.max_rank == 0));
  CHECK(search.runs == 10);
  CHECK(search.criterion == Criterion::witnesses);
  CHECK(search.threshold == 0.6);
  CHECK(search.perturbation == Perturbation::uniform);
  CHECK(search.noise == 0.015);
  CHECK(search.iterations == 1000);
  CHECK(search.tolerance == 1e-4);
  CHECK(search.seed == 0);
  CHECK((is_zero(search.penalty_w) && is_zero(search.penalty_h)));
  CHECK((!search.coarse_to_fine && !search.missing && !search.progress));
  CHECK((search.spread == Spread::automatic && search.runs_at_once == 0));
  check_no_checkpoints(search.checkpoints);
}

TEST_CASE("Reading has the defaults of the manual") {
  const ReadOptions read;
  CHECK((read.variable.empty() && !read.transpose && !read.compressed));
  CHECK((!read.header && !read.label_columns && read.delimiter == 0 && read.decimal == 0));
  CHECK((!read.raw_shape && read.raw_major == Axis::rows && read.raw_offset == 0));
  CHECK(read.raw_type == "float32");
  CHECK((read.memory == 0 && read.scratch.empty()));
}

}  // namespace
