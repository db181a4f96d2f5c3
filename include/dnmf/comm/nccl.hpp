// A group of processes whose GPUs add up their sums through NCCL. Link dnmf::nccl.
#pragma once

#include <dnmf/comm/cuda_devices.hpp>
#include <dnmf/comm/nccl_watchdog.hpp>

#include <cstdlib>
#include <deque>

namespace dnmf {

struct NcclOptions {
  int device = -1;  ///< must be the backend's; the default is the same as CudaOptions'
  /// Connecting may take this long, and so may a sum, with the GPU's work that is ahead of it.
  double timeout_seconds = 1800;
};

namespace detail::gpu {

/// Why this process should not use its NCCL; or nothing. Up to 2.22 a sum is launched on the
/// caller's thread, where no time limit can end it. From 2.23 to 2.26.1, a communicator that is
/// made after a sum may crash. The variable makes every call block.
inline std::string fault_of_nccl() {
  int version = 0;
  check(ncclGetVersion(&version), "tell its version");
  if (version < 22602) return "NCCL is older than 2.26.2";
  const char* const blocks = std::getenv("NCCL_COMM_BLOCKING");
  return blocks != nullptr && std::strtol(blocks, nullptr, 10) != 0 ? "NCCL_COMM_BLOCKING is set"
                                                                    : "";
}

/// Owns one NCCL communicator.
class NcclConnection {
 public:
  /// Collective. Connects, and throws on all processes if any can't. Only then is `watchdog` given
  /// the communicator, so that a failure here leaves the others that it watches alone.
  NcclConnection(const MpiCommunicator& group, int device, std::shared_ptr<NcclWatchdog> watchdog)
      : watchdog_(std::move(watchdog)) {
    ncclUniqueId id{};
    std::optional<DeviceScope> scope;
    const Index free = together(group, [&] {
      scope.emplace(device);
      if (group.rank() == 0) check(ncclGetUniqueId(&id), "start");
      return free_device_bytes();
    });
    group.broadcast(std::as_writable_bytes(std::span{&id, 1}), 0);
    const Index longest = std::clamp<Index>(-max_of(group, -free) / 64, 4, 64_MiB) / 4;

    Stream stream;
    Owned<void*, cudaFree> zeros;
    // It aborts before those are freed.
    NcclWatchdog trial{group, device, watchdog_->timeout_seconds};
    together(group, [&] {
      void* memory = nullptr;
      check(cudaMalloc(&memory, 4 * longest), "allocate memory");
      zeros.reset(memory);
      stream = make_stream();
      zero_bytes(stream.get(), memory, 4 * longest);
    });
    together(group, [&] {
      initialise(trial, group, id);
      warm_up(trial, zeros.get(), longest, stream.get());
    });
    together(group, [&] {
      if (!trial.release(comm_)) trial.poll();
      watchdog_->watch(comm_);
    });
  }
  NcclConnection(const NcclConnection&) = delete;
  NcclConnection& operator=(const NcclConnection&) = delete;

  /// Collective. ncclCommDestroy alone would wait for the other processes with no time limit.
  ~NcclConnection() {
    PendingError ignored;  // A failure has aborted the communicator, and that frees it.
    ignored.attempt(
        [&] { watchdog_->complete(comm_, "end", [&] { return ncclCommFinalize(comm_); }); });
    if (watchdog_->release(comm_)) ncclCommDestroy(comm_);
  }

  void reduce(Reduction reduction, cudaStream_t stream) const {
    reduce(*watchdog_, reduction, stream);
  }

  /// The connection of a part, and the colours of all processes in the split that made it.
  struct Part {
    std::vector<int> colours;
    std::shared_ptr<NcclConnection> connection;  ///< none where MPI does the sums
  };
  std::deque<Part> parts;  ///< of the latest few splits

 private:
  void initialise(NcclWatchdog& trial, const MpiCommunicator& group, ncclUniqueId id) {
    constexpr const char* task = "connect (NCCL_DEBUG=WARN says why)";
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const ncclResult_t code =
        ncclCommInitRankConfig(&comm_, group.size(), id, group.rank(), &config);
    if (comm_ != nullptr) trial.watch(comm_);
    trial.complete(comm_, task, [&] { return code; });
  }

  /// NCCL connects and allocates for an algorithm when a sum first uses it, and it chooses the
  /// algorithm by the sum's length. So this makes sums of many lengths, and waits for them.
  void warm_up(NcclWatchdog& trial, void* zeros, Index longest, cudaStream_t stream) const {
    for (Index count = longest; count > 0; count /= 8) {
      reduce(trial, reduction_of(static_cast<float*>(zeros), count), stream);
    }
    Event ended;
    trial.guard([&] { record(ended = make_event(), stream); });
    for (bool happened = false; !happened; std::this_thread::yield()) {
      trial.guard([&] { happened = has_happened(ended); });
      trial.poll();
    }
  }

  void reduce(NcclWatchdog& watchdog, Reduction reduction, cudaStream_t stream) const {
    constexpr std::array types{ncclFloat32, ncclFloat64, ncclInt64, ncclUint64};
    const ncclDataType_t type = types[static_cast<int>(reduction.type)];
    const ncclRedOp_t operation =
        reduction.operation == Reduction::Operation::sum ? ncclSum : ncclMax;
    watchdog.complete(comm_, "start", [&] {
      return ncclAllReduce(reduction.data, reduction.data, reduction.count, type, operation, comm_,
                           stream);
    });
    watchdog.expect_end(stream);
  }

  std::shared_ptr<NcclWatchdog> watchdog_;
  ncclComm_t comm_ = nullptr;
};

}  // namespace detail::gpu

/// The processes of an MPI communicator, each with a GPU. Sums of GPU memory are ordered on a
/// stream and go through NCCL; all else goes through MPI. Once a sum has failed, every later one
/// throws: make a new communicator. All processes must destroy their last copy together.
class NcclCommunicator : public MpiCommunicator {
 public:
  /// Collective. Makes this process's GPU the current device, and has NCCL connect and take its
  /// memory. Throws if there is no GPU, or if NCCL can't connect.
  explicit NcclCommunicator(MPI_Comm comm, NcclOptions options = {}) : MpiCommunicator(comm) {
    using namespace detail::gpu;
    if (!(options.timeout_seconds > 0)) detail::refuse("NCCL's time limit must be above 0");
    device_ = use_device(host(), options.device);
    const char* pretended = std::getenv("NCCL_HOSTID");
    const int users = users_of_device(host(), device_, pretended ? pretended : host_name());
    std::string mine = detail::together(host(), fault_of_nccl);
    if (users > 1) mine = "some processes share a GPU";
    const auto reasons = detail::gather_all(host(), mine.size());
    const auto longest = std::ranges::max_element(reasons);
    if (*longest > 0) {
      mine.resize(*longest);
      broadcast(std::as_writable_bytes(std::span{mine}),
                static_cast<int>(longest - reasons.begin()));
      why_mpi_ = mine;
      return;
    }
    watchdog_ = std::make_shared<NcclWatchdog>(host(), device_, options.timeout_seconds);
    if (size() > 1) connection_ = std::make_shared<NcclConnection>(host(), device_, watchdog_);
  }

  /// False where MPI does the sums: where two processes share a GPU, which NCCL doesn't allow;
  /// where NCCL is older than 2.26.2, or NCCL_COMM_BLOCKING is set; and in a part that could not
  /// connect.
  bool uses_nccl() const { return watchdog_ && (connection_ || size() == 1); }
  /// Which of those it was, if the communicator as it was made uses no NCCL.
  const std::string& why_mpi() const { return why_mpi_; }

  /// Collective. A split like one of the last few uses that one's connections again.
  NcclCommunicator split(int colour) const {
    NcclCommunicator part{*this};
    static_cast<MpiCommunicator&>(part) = host().split(colour);
    if (!connection_) return part;
    auto& parts = connection_->parts;
    const auto colours = detail::gather_all(host(), colour);
    auto found = std::ranges::find(parts, colours, &Connection::Part::colours);
    if (found == parts.end()) {
      if (parts.size() == kept_splits) parts.pop_front();
      found = parts.insert(parts.end(), {colours, part.try_to_connect()});
    }
    part.connection_ = found->connection;
    return part;
  }

  /// Collective. Puts a reduction of device memory on a CUDA stream, and doesn't wait for it.
  bool reduce_on_device(Reduction reduction, void* stream) const {
    if (!connection_) return uses_nccl();
    watchdog_->guard([&] {
      const int device = detail::gpu::attributes_of(reduction.data).device;
      if (device == device_) return;
      detail::fail("the communicator uses GPU ", device_, " but the backend uses GPU ", device);
    });
    connection_->reduce(reduction, static_cast<cudaStream_t>(stream));
    return true;
  }

  /// Call it while waiting for such a stream, and once more when the wait is over. If a reduction
  /// has failed on any process or passed the time limit, it ends the reductions and throws.
  void poll() const {
    if (watchdog_) watchdog_->poll();
  }

 private:
  using Connection = detail::gpu::NcclConnection;

  /// A grid needs two, and each holds device memory.
  static constexpr std::size_t kept_splits = 4;

  const MpiCommunicator& host() const { return *this; }

  std::shared_ptr<Connection> try_to_connect() const {
    try {
      return size() > 1 ? std::make_shared<Connection>(host(), device_, watchdog_) : nullptr;
    } catch (const Error&) {
      return nullptr;
    }
  }

  int device_ = 0;
  std::string why_mpi_;
  std::shared_ptr<detail::gpu::NcclWatchdog> watchdog_;
  std::shared_ptr<Connection> connection_;
};

}  // namespace dnmf
