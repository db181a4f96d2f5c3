// A factorisation on the GPU, real or simulated, for files that the host compiler builds.
#pragma once

#include <dnmf/cuda/options.hpp>
#include <dnmf/online/options.hpp>
#include <dnmf/select/options.hpp>
#include <dnmf/solve/solver.hpp>

#include "support/cases.hpp"

namespace test {

/// Call it first in a test. The simulated device takes its order of events from the seed.
void fresh_device(unsigned seed);

/// How many entries a large matrix has: 50 million on hardware.
Index large_entries();

enum class Rule {
  frobenius,
  kl,
  hals,
  beta,
  bpp,
  bcd,
  extrapolated_hals,
  extrapolated_kl,
  users,
  newton,
  automatic
};

struct Job {
  Rule rule = Rule::frobenius;
  double beta = 2;  ///< for Rule::beta, Rule::newton and Rule::automatic
  dnmf::Options options;
  dnmf::AnyBatcher batcher = dnmf::AutoBatcher{};
  std::optional<dnmf::CudaOptions> gpu = dnmf::CudaOptions{.threads = 1};  ///< else on the CPU
  dnmf::detail::Noise noise;
  std::optional<Matrix> weights;
  std::optional<Storage> weights_storage;
  /// If it is set, it is called after the iterations, and the matrix is then fitted again.
  std::function<void()> before_refit;

  Job on_cpu() const {
    Job job = *this;
    job.gpu.reset();
    job.batcher = dnmf::AutoBatcher{};
    return job;
  }
};

/// Collective.
template <dnmf::Scalar T>
dnmf::Factorization<T> fit(const dnmf::AnyMatrix<T>& a, const Job& job,
                           const std::optional<dnmf::AnyMatrix<T>>& weights = {});

/// Collective. A search by the automatic solver.
dnmf::Selection<float> searched(const dnmf::AnyMatrix<float>& a, const dnmf::SelectOptions& options,
                                bool on_gpu = true);

/// Collective.
dnmf::Resources gpu_resources();

/// Collective. The modes after some pieces.
Matrix online_modes(const std::vector<dnmf::AnyMatrix<double>>& pieces,
                    const dnmf::OnlineOptions& options, bool on_gpu);

template <dnmf::Scalar T>
dnmf::AnyMatrix<T> through(const dnmf::AnyCommunicator& comm, const dnmf::AnyMatrix<T>& a) {
  return {comm, a.layout(), a.local()};
}

template <dnmf::Scalar T>
Factors factors_of(const dnmf::Factorization<T>& found) {
  return {whole(found.w), whole(found.h)};
}

inline double distance(const Factors& found, const Factors& expected) {
  return std::max(distance(found.w, expected.w), distance(found.h, expected.h));
}

/// Another batcher's cuts, with less kept on the device than would fit.
struct Evicting {
  dnmf::AnyBatcher batcher;
  Index resident_batches = 0;
  bool x_resident = true;
  Index workspace = 16 * 1024;

  dnmf::Plan plan(const dnmf::Workload& work) const {
    dnmf::Plan plan = batcher.plan(work);
    plan.resident_batches = std::min(plan.resident_batches, resident_batches);
    plan.keeps_filtered = plan.keeps_filtered && plan.resident_batches == 1;
    plan.x_resident = x_resident;
    plan.workspace = workspace;
    return plan;
  }
};

}  // namespace test
