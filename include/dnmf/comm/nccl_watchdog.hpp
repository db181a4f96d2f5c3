// Ends NCCL's sums on every process when one of them fails or takes too long.
#pragma once

#include <dnmf/comm/collective.hpp>
#include <dnmf/comm/mpi.hpp>
#include <dnmf/core/cuda_runtime.hpp>
#include <dnmf/core/function_ref.hpp>
#include <dnmf/core/timeline.hpp>

#include <nccl.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

namespace dnmf::detail::gpu {

/// A non-blocking communicator answers ncclInProgress to a call that it has accepted.
inline void check(ncclResult_t code, const char* task) {
  if (code == ncclSuccess || code == ncclInProgress) return;
  fail("NCCL failed to ", task, ": ", ncclGetErrorString(code));
}

/// Tells the other processes of a failure through MPI, since they may be waiting on their GPUs.
class FailureNotices {
 public:
  /// Collective.
  explicit FailureNotices(const MpiCommunicator& comm) : comm_(comm.handle()) {}
  FailureNotices(const FailureNotices&) = delete;
  FailureNotices& operator=(const FailureNotices&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the handle throws only once MPI has ended.
  ~FailureNotices() {
    if (mpi_has_ended()) return;
    while (receive()) continue;
    for (MPI_Request& request : requests_) MPI_Request_free(&request);
  }

  /// Only the first call sends anything.
  void send(const std::string& message) {
    if (!sent_.empty() || mpi_has_ended()) return;
    sent_ = message.substr(0, longest);
    for (int peer = 0; peer < comm_.size(); ++peer) {
      if (peer == comm_.rank()) continue;
      MPI_Isend(sent_.data(), static_cast<int>(sent_.size()), MPI_CHAR, peer, 0, comm_.handle(),
                &requests_.emplace_back(MPI_REQUEST_NULL));
    }
  }

  std::optional<std::string> receive() const {
    int arrived = 0;
    if (!mpi_has_ended())
      MPI_Iprobe(MPI_ANY_SOURCE, 0, comm_.handle(), &arrived, MPI_STATUS_IGNORE);
    if (arrived == 0) return std::nullopt;
    std::array<char, longest + 1> notice{};
    MPI_Recv(notice.data(), longest, MPI_CHAR, MPI_ANY_SOURCE, 0, comm_.handle(),
             MPI_STATUS_IGNORE);
    return notice.data();
  }

 private:
  static constexpr int longest = 240;  // short enough for any MPI to send at once

  static bool mpi_has_ended() {
    int finalised = 0;
    MPI_Finalized(&finalised);
    return finalised != 0;
  }

  MpiCommunicator comm_;
  std::string sent_;
  std::vector<MPI_Request> requests_;
};

/// Watches some non-blocking NCCL communicators, which fail together.
///
/// Any CUDA call can block behind a sum that never ends, so the time limit is kept by a thread. It
/// calls neither MPI nor CUDA, whose locks the blocked call may hold. NCCL forbids an abort during
/// another of its calls, so a mutex guards them all; none of them blocks.
class NcclWatchdog {
 public:
  /// Collective.
  NcclWatchdog(const MpiCommunicator& comm, int device, double timeout)
      : timeout_seconds(timeout), rank_(comm.rank()), device_(device), notices_(comm) {
    together(comm, [&] {
      const DeviceScope scope{device};
      counting_stream_ = make_stream();
      sum_ended_ = make_event();
      thread_ = std::jthread{[this](const std::stop_token& stop) { keep_watch(stop); }};
    });
  }
  NcclWatchdog(const NcclWatchdog&) = delete;
  NcclWatchdog& operator=(const NcclWatchdog&) = delete;
  ~NcclWatchdog() {
    thread_ = {};
    abort_all();
    cudaStreamSynchronize(counting_stream_.get());  // Its callbacks write to this object.
  }

  const double timeout_seconds;

  void watch(ncclComm_t comm) {
    const std::scoped_lock lock{mutex_};
    watched_.insert(comm);
    if (!failure_.empty()) abort_all();
  }

  /// Stops watching a communicator. False if it has been aborted, which frees it.
  bool release(ncclComm_t comm) {
    const std::scoped_lock lock{mutex_};
    return watched_.erase(comm) > 0;
  }

  /// Makes a call of NCCL's, and waits until `comm` has completed it. For a sum that means only
  /// that it is on its stream.
  void complete(ncclComm_t comm, const char* task, FunctionRef<ncclResult_t()> call) {
    ncclResult_t state = ncclInProgress;
    exclusively([&] { check(state = call(), task); });
    for (const Stopwatch clock; state == ncclInProgress; std::this_thread::yield()) {
      exclusively([&] {
        check(ncclCommGetAsyncError(comm, &state), "report its state");
        check(state, task);
        if (state == ncclInProgress) check_time(clock.seconds());
      });
    }
  }

  /// Starts the time limit of a sum that has just been put on `stream`. The callback that counts
  /// its end has a stream of its own, where it delays no work.
  void expect_end(cudaStream_t stream) {
    ++begun_;
    const auto count = [](void* ended) { ++*static_cast<std::atomic<Index>*>(ended); };
    guard([&] {
      record(sum_ended_, stream);
      check(cudaStreamWaitEvent(counting_stream_.get(), sum_ended_.get(), 0), "order two streams");
      check(cudaLaunchHostFunc(counting_stream_.get(), count, &ended_), "count a sum");
    });
  }

  /// Runs `work`. If it throws, the sums fail on every process.
  void guard(FunctionRef<void()> work) {
    try {
      work();
    } catch (const Error& error) {
      exclusively([&] { throw Error{error}; });
    }
  }

  /// Throws if the sums have failed on any process.
  void poll() {
    exclusively([&] { check_states(); });
  }

 private:
  /// Runs `work` unless the sums have failed, and throws if they have by its end.
  void exclusively(FunctionRef<void()> work) {
    const std::scoped_lock lock{mutex_};
    if (failure_.empty()) {
      failure_ = notices_.receive().value_or("");
      is_from_peer_ = !failure_.empty();
    }
    attempt(work);
    if (failure_.empty()) return;
    if (!is_from_peer_) notices_.send(failure_);
    abort_all();
    fail(failure_);
  }

  void attempt(FunctionRef<void()> work) {
    try {
      if (failure_.empty()) work();
    } catch (const Error& error) {
      failure_ = text(error.what(), ", in a sum on process ", rank_);
    }
  }

  void check_states() const {
    for (ncclComm_t comm : watched_) {
      ncclResult_t state = ncclSuccess;
      check(ncclCommGetAsyncError(comm, &state), "report its state");
      check(state, "finish");
    }
  }

  void check_time(double waited) const {
    if (waited > timeout_seconds) fail("NCCL got no answer in ", timeout_seconds, " s");
  }

  void keep_watch(const std::stop_token& stop) {
    const std::chrono::duration<double> period{std::min(timeout_seconds / 4, 1.0)};
    std::condition_variable_any sleep;
    std::unique_lock lock{mutex_};
    Stopwatch since_progress;
    Index awaited = 0;  // the number of the oldest sum that has not ended, or 0
    while (!sleep.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) {
      const Index ended = ended_, oldest = ended < begun_ ? ended + 1 : 0;
      if (std::exchange(awaited, oldest) != oldest) since_progress = {};
      if (awaited == 0) continue;
      attempt([&] {
        check_states();
        check_time(since_progress.seconds());
      });
      if (!failure_.empty()) return abort_all();
    }
  }

  /// All at once, since an abort waits for its own kernels, which may be queued behind another's.
  void abort_all() {
    std::vector<std::jthread> aborting;
    for (ncclComm_t comm : std::exchange(watched_, {})) {
      aborting.emplace_back([comm, device = device_] {
        cudaSetDevice(device);  // NCCL goes back to a thread's device, which opens a context there.
        ncclCommAbort(comm);
      });
    }
  }

  int rank_;
  int device_;
  FailureNotices notices_;
  Stream counting_stream_;
  Event sum_ended_;
  std::atomic<Index> begun_ = 0;
  std::atomic<Index> ended_ = 0;

  std::mutex mutex_;  ///< for NCCL's calls and the three members below
  std::set<ncclComm_t> watched_;
  std::string failure_;
  bool is_from_peer_ = false;

  std::jthread thread_;
};

}  // namespace dnmf::detail::gpu
