// Where and in what pieces a job runs.
#pragma once

#include <dnmf/batch/batcher.hpp>
#include <dnmf/runtime/context.hpp>
#include <dnmf/runtime/settings/settings.hpp>

namespace dnmf::detail {

class AnyBackend;

/// While it lives, the calling thread's OpenMP regions have the job's number of threads, no
/// floating-point operation traps, and the context can interrupt the work. Every entry to the
/// run-time layer makes one.
class ThreadScope {
 public:
  /// Collective.
  ThreadScope(const Context& context, const Settings& settings);
  ThreadScope(const Context& context, int threads);
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope();

 private:
  int before_;
  Interruption interruption_;
  MaskedTraps masked_;
};

/// Collective. Throws for settings of placement that make no sense.
void check_placement(const Context& context, const Settings& settings);

Layout layout_of(const Settings& settings, Shape shape, int processes);

/// With this cap on the host's memory, in place of the setting's.
AnyBatcher batcher_of(const Settings& settings, Index host_memory, bool on_gpu);

/// Collective. The setting `memory`, or else this process's share of its machine.
Index memory_cap(const Context& context, const Settings& settings);

/// Collective. The cap for a run that streams. If its scratch files would take memory too, this
/// warns, and leaves them half of a default cap.
Index streaming_cap(const Context& context, const Settings& settings, Index cap);

/// Whether a block is held or streamed, and what memory that leaves.
struct Holding {
  Workload work;           ///< with `streamed` and `major` settled
  Index matrix_bytes = 0;  ///< of the block, if it is held
  Index memory_left = 0;   ///< for the batcher
};

/// Holds the block if it fits under `cap` beside what the runs need.
Holding choose_holding(const Settings& settings, Workload work, Index cap);

/// Collective. Whether a GPU is asked for or, where the device is `auto`, worth trying.
bool tries_gpu(const Context& context, const Settings& settings, const Workload& work);

std::shared_ptr<const AnyBackend> cpu_backend(const AnyCommunicator& comm, int threads);

/// Collective. Throws if the device that is named can't be used, saying why.
std::shared_ptr<const AnyBackend> open_backend(const Context& context, const Settings& settings,
                                               bool with_gpu);

}  // namespace dnmf::detail
