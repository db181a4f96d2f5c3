// Running one job on the GPU and on the CPU, and comparing the two.
#pragma once

#include <catch2/catch.hpp>
#include <dnmf/comm/nccl.hpp>
#include <dnmf/cuda/wrap.hpp>

#include "cuda/fit.hpp"

namespace test::on_gpu {

using namespace dnmf;

inline const NcclCommunicator& nccl() {
  static const auto* const comm = new NcclCommunicator{MPI_COMM_WORLD};  // MPI ends first
  REQUIRE(comm->uses_nccl());
  return *comm;
}

/// A copy of host values in device memory.
template <detail::Plain Value>
std::shared_ptr<Value> on_device(const Value* values, Index count) {
  void* memory = nullptr;
  REQUIRE(cudaMalloc(&memory, count * sizeof(Value)) == cudaSuccess);
  REQUIRE(cudaMemcpy(memory, values, count * sizeof(Value), cudaMemcpyHostToDevice) == cudaSuccess);
  return {static_cast<Value*>(memory), cudaFree};
}

/// A copy of a matrix's rows in the current device's memory, as an application would have it.
template <Scalar T>
class DeviceCopy {
 public:
  DeviceCopy(const Matrix& a, Storage storage) : host(distribute<T>(a, storage, row_grid())) {
    if (const auto* dense = std::get_if<DenseBlock<T>>(&host.local())) {
      const auto all = dense->view();
      view_ = DenseView<const T, Device>{copy(all.data, all.shape().size()), all.rows, all.cols,
                                         all.row_stride, all.col_stride};
      return;
    }
    const auto all = std::get<SparseBlock<T>>(host.local()).view();
    view_ = SparseView<T, Device>{all.rows,
                                  all.cols,
                                  copy(all.offsets, all.lines() + 1),
                                  copy(all.indices, all.entries()),
                                  copy(all.values, all.entries()),
                                  all.compressed};
  }

  const AnyMatrix<T> host;

  /// Collective.
  AnyMatrix<T> wrapped(const AnyCommunicator& comm = world()) const {
    return std::visit([&](const auto& view) -> AnyMatrix<T> { return wrap(comm, view); }, view_);
  }

 private:
  template <detail::Plain Value>
  const Value* copy(const Value* values, Index count) {
    return static_cast<const Value*>(arrays_.emplace_back(on_device(values, count)).get());
  }

  std::vector<std::shared_ptr<void>> arrays_;
  Batch<T, Device> view_;
};

inline Case one_batch(Storage storage) { return {"one batch", storage, row_grid(), AutoBatcher{}}; }

/// The job's weights, laid out like the matrix, and stored like it unless the job says otherwise.
template <Scalar T>
std::optional<AnyMatrix<T>> weights_of(const Job& job, const Case& in,
                                       const AnyCommunicator& comm) {
  if (!job.weights) return std::nullopt;
  const Storage storage = job.weights_storage.value_or(in.storage);
  return through(comm, distribute<T>(*job.weights, storage, in.grid));
}

/// Each call takes another order of events, queue size, residence and kind of collective.
template <Scalar T = double>
Factorization<T> fit_somehow(const Matrix& a, const Case& in, Job job) {
  static unsigned seed = 0;
  std::mt19937 random{++seed};
  UNSCOPED_INFO(in.name << "; seed " << seed);
  fresh_device(seed);
  job.gpu->queue_size = 1 + random() % 4;
  job.batcher = Evicting{in.batcher, static_cast<Index>(random() % 4), random() % 2 == 0};
  const auto matrix = distribute<T>(a, in.storage, in.grid);
  const AnyCommunicator comm = random() % 3 == 0 ? matrix.comm() : nccl();
  return fit(through(comm, matrix), job, weights_of<T>(job, in, comm));
}

template <Scalar T = double>
Factorization<T> fit_on_cpu(const Matrix& a, const Job& job) {
  const Case in = one_batch(job.options.observed_only ? Storage::csr : Storage::row_major);
  return fit(distribute<T>(a, in.storage, in.grid), job.on_cpu(), weights_of<T>(job, in, world()));
}

/// The same factors, reported losses and watched loss.
template <Scalar T>
void require_same(const Factorization<T>& found, const Factorization<T>& expected, double within) {
  CHECK(distance(factors_of(found), factors_of(expected)) < within);
  CHECK(found.iterations == expected.iterations);
  CHECK(found.loss == Approx(expected.loss).epsilon(within));
  CHECK(found.relative_error == Approx(expected.relative_error).epsilon(within));
  CHECK(found.holdout_loss.value_or(0) ==
        Approx(expected.holdout_loss.value_or(0)).epsilon(within));
  REQUIRE(found.history.back().loss == Approx(expected.history.back().loss).epsilon(10 * within));
}

template <Scalar T = double>
void require_as_on_cpu(const Matrix& a, const Job& job, const std::vector<Case>& cases,
                       double within = 1e-8) {
  INFO("rule " << static_cast<int>(job.rule) << ", rank " << job.options.rank);
  const auto expected = fit_on_cpu<T>(a, job);
  for (const Case& in : cases) require_same(fit_somehow<T>(a, in, job), expected, within);
}

}  // namespace test::on_gpu
