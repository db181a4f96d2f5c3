// NCCL's sums, over MPI. A sum holds its stream up until every process has come to it. A call only
// begins its work, which goes on as the communicator is polled, and the first sum connects.
#include "inside.hpp"

#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <list>
#include <memory>
#include <thread>

using namespace simulated;

struct ncclComm {
  std::vector<int> processes;  ///< by rank, their ranks in MPI_COMM_WORLD
  int tag = 0;
  int device = current_device;
  std::atomic<bool> aborted = false;
  std::atomic<ncclResult_t> state = ncclSuccess;
  std::function<ncclResult_t()> call;  ///< what is in progress
  Index connection = 0;                ///< its number, once it has come to its first sum
  Index bytes = 0;
  bool finalised = false;
};

namespace {

/// None is freed, since a stream may still hold a sum of one that was aborted.
std::list<ncclComm> communicators;
/// An aborted sum's message may be sent at any time, or never.
std::list<std::vector<char>> abandoned;
/// That of the sums which have not ended.
cudaStream_t network = nullptr;

struct Id {
  int root;
  int tag;
};

int world(int (*ask)(MPI_Comm, int*)) {
  int answer = 0;
  ask(MPI_COMM_WORLD, &answer);
  return answer;
}

/// Each process sends its values to all, and adds what it gets in the order of ranks.
class Sum {
 public:
  Sum(ncclComm& comm, void* data, Index count, bool wide)
      : comm_(comm), data_(static_cast<char*>(data)), bytes_(count * (wide ? 8 : 4)), wide_(wide) {
    ++sums_queued;
  }
  Sum(const Sum&) = delete;
  Sum& operator=(const Sum&) = delete;
  ~Sum() {
    --sums_queued;
    if (!sends_.empty()) abandoned.push_back(std::move(mine_));
  }

  bool attempt() {
    if (comm_.aborted) return true;
    if (mine_.empty()) start();
    while (received_ < comm_.processes.size() && receive(comm_.processes[received_])) ++received_;
    if (received_ < comm_.processes.size()) return false;
    int sent = 0;
    MPI_Testall(sends_.size(), sends_.data(), &sent, MPI_STATUSES_IGNORE);
    if (sent != 0) sends_.clear();
    return sent != 0;
  }

 private:
  void start() {
    mine_.assign(data_, data_ + bytes_);
    std::memset(data_, 0, bytes_);
    for (const int process : comm_.processes) {
      MPI_Isend(mine_.data(), bytes_, MPI_BYTE, process, comm_.tag, MPI_COMM_WORLD,
                &sends_.emplace_back());
    }
  }

  bool receive(int process) {
    int arrived = 0, bytes = 0;
    MPI_Status status{};
    MPI_Iprobe(process, comm_.tag, MPI_COMM_WORLD, &arrived, &status);
    if (arrived == 0) return false;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    require(bytes == bytes_, "the processes' NCCL sums differ in length or order");
    std::vector<char> theirs(bytes);
    MPI_Recv(theirs.data(), bytes, MPI_BYTE, process, comm_.tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Reduce_local(theirs.data(), data_, bytes / (wide_ ? 8 : 4), wide_ ? MPI_DOUBLE : MPI_FLOAT,
                     MPI_SUM);
    return true;
  }

  ncclComm& comm_;
  char* data_;
  Index bytes_;
  bool wide_;
  std::vector<char> mine_;
  std::vector<MPI_Request> sends_;
  std::size_t received_ = 0;
};

const std::thread::id host_thread = std::this_thread::get_id();

ncclResult_t begin(ncclComm& comm, std::function<ncclResult_t()> call) {
  require(!comm.aborted, "an NCCL communicator is used after its end");
  require(comm.state != ncclInProgress, "NCCL is called while its last call is in progress");
  comm.call = std::move(call);
  return comm.state = ncclInProgress;
}

ncclResult_t connect(ncclComm& comm) {
  if (comm.connection == 0) {
    comm.connection = ++state.counters.connections;
    std::size_t free = 0, total = 0;
    cudaMemGetInfo(&free, &total);
    if (std::cmp_less(free, state.settings.nccl_bytes)) return ncclUnhandledCudaError;
    library_bytes += comm.bytes = state.settings.nccl_bytes;
    if (comm.connection == state.settings.failing_connection) return ncclRemoteError;
  }
  return comm.connection == state.settings.silent_connection ? ncclInProgress : ncclSuccess;
}

}  // namespace

// A real device goes on while its host waits in MPI, and other processes may need it to.
int MPI_Allreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op operation,
                  MPI_Comm comm) {
  MPI_Request request = MPI_REQUEST_NULL;
  int code = PMPI_Iallreduce(from, to, count, type, operation, comm, &request);
  for (int done = 0; code == MPI_SUCCESS && done == 0;) {
    code = PMPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done == 0 && sums_queued > 0) make_progress();
  }
  return code;
}

ncclResult_t ncclGetVersion(int* version) {
  *version = state.settings.nccl_version;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static int serial = 0;
  const Id made{world(MPI_Comm_rank), ++serial * world(MPI_Comm_size) + world(MPI_Comm_rank)};
  std::memcpy(id->internal, &made, sizeof made);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId unique, int rank,
                                    ncclConfig_t* config) {
  const char* const blocks = std::getenv("NCCL_COMM_BLOCKING");  // It overrules the program.
  require((blocks ? std::strtol(blocks, nullptr, 10) : config->blocking) == 0,
          "a blocking NCCL communicator can't be aborted safely");
  const int version = state.settings.nccl_version;
  require(version >= 22300, "this NCCL launches a sum on the caller's thread, which may block");
  require(version >= 22602 || state.counters.sums.empty(),
          "this NCCL follows a stale pointer when it connects after a sum");
  Id id{};
  std::memcpy(&id, unique.internal, sizeof id);
  ncclComm& comm = communicators.emplace_back();
  comm.tag = id.tag;
  comm.processes.assign(size, id.root);
  if (world(MPI_Comm_rank) != id.root) {
    MPI_Send(&rank, 1, MPI_INT, id.root, id.tag, MPI_COMM_WORLD);
    MPI_Recv(comm.processes.data(), size, MPI_INT, id.root, id.tag, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
  } else {
    for (int joined = 1, theirs = 0; joined < size; ++joined) {
      MPI_Status status{};
      MPI_Recv(&theirs, 1, MPI_INT, MPI_ANY_SOURCE, id.tag, MPI_COMM_WORLD, &status);
      comm.processes.at(theirs) = status.MPI_SOURCE;
    }
    for (const int process : comm.processes) {
      if (process != id.root)
        MPI_Send(comm.processes.data(), size, MPI_INT, process, id.tag, MPI_COMM_WORLD);
    }
  }
  *made = &comm;
  return begin(comm, [] { return ncclSuccess; });
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  require(!comm->finalised, "an NCCL communicator is used after it was finalised");
  require(from == to && operation == ncclSum && (type == ncclFloat32 || type == ncclFloat64),
          "only sums of floats in place are simulated");
  require(sums_queued == 0 || stream == network,
          "NCCL sums on two streams may start in another order on another process");
  require_on_device(to, count * (type == ncclFloat64 ? 8 : 4));
  network = stream;
  state.counters.sums.push_back(count);
  const Index number = std::ssize(state.counters.sums);
  const bool fails = number == state.settings.failing_sum;
  const bool stalls = fails || number == state.settings.silent_sum;
  const auto sum = std::make_shared<Sum>(*comm, to, count, type == ncclFloat64);
  const auto attempt = [=] {
    if (fails) comm->state = ncclRemoteError;
    return stalls ? comm->aborted.load() : sum->attempt();
  };
  return begin(*comm, [=] {
    if (const ncclResult_t code = connect(*comm); code != ncclSuccess) return code;
    if (state.fatal == cudaSuccess && !has_room(stream)) return make_progress(), ncclInProgress;
    return enqueue_attempt(stream, attempt) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  require(!comm->aborted, "an NCCL communicator is polled after its end");
  // The simulated device is not safe for a second thread, which therefore only looks.
  const bool goes_on = std::this_thread::get_id() == host_thread && comm->state == ncclInProgress;
  if (goes_on && state.random() % 2 == 0) {
    ncclResult_t expected = ncclInProgress;
    comm->state.compare_exchange_strong(expected, comm->call());
    if (comm->state != ncclInProgress) comm->call = {};
  }
  *error = comm->state;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  require(!comm->aborted.exchange(true), "an NCCL communicator is ended twice");
  // NCCL makes its own device current, and then the one that the thread had.
  cudaSetDevice(std::exchange(current_device, comm->device));
  library_bytes -= comm->bytes;
  comm->call = {};
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return begin(*comm, [comm] { return comm->finalised = true, ncclSuccess; });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  require(comm->finalised, "ncclCommDestroy may block for ever unless ncclCommFinalize has ended");
  return ncclCommAbort(comm);
}

const char* ncclGetErrorString(ncclResult_t code) {
  return code == ncclRemoteError ? "a network error" : "a CUDA error";
}
