// A Context whose processes and hooks are Python's.
#pragma once

#include "objects.hpp"

namespace dnmf::python {

/// A Communicator that calls a `dnmf._processes.Group`, so that this module links no MPI.
class Group {
 public:
  explicit Group(const nb::object& group)
      : rank_(nb::cast<int>(group.attr("rank"))),
        size_(nb::cast<int>(group.attr("size"))),
        group_(hold(group)) {}

  int rank() const { return rank_; }
  int size() const { return size_; }

  void reduce(Reduction reduction) const {
    constexpr std::array types{"float32", "float64", "int64", "uint64"};
    const nb::gil_scoped_acquire lock;
    const auto bytes = static_cast<std::size_t>(reduction.count * reduction.element_bytes());
    group_->attr("reduce")(buffer({static_cast<const std::byte*>(reduction.data), bytes}),
                           types.at(static_cast<std::size_t>(reduction.type)),
                           reduction.operation == Reduction::Operation::max);
  }
  void broadcast(std::span<std::byte> bytes, int root) const {
    const nb::gil_scoped_acquire lock;
    group_->attr("broadcast")(buffer(bytes), root);
  }
  void gather(std::span<const std::byte> mine, std::span<std::byte> all) const {
    const nb::gil_scoped_acquire lock;
    group_->attr("gather")(buffer(mine), buffer(all));
  }
  void exchange(std::span<const std::byte> out, int to, std::span<std::byte> in, int from) const {
    const nb::gil_scoped_acquire lock;
    group_->attr("exchange")(buffer(out), to, buffer(in), from);
  }
  Group split(int colour) const {
    const nb::gil_scoped_acquire lock;
    return Group{group_->attr("split")(colour)};
  }

 private:
  static nb::object buffer(std::span<const std::byte> bytes) {
    static char nothing = 0;
    char* data = reinterpret_cast<char*>(const_cast<std::byte*>(bytes.data()));
    PyObject* const view =
        PyMemoryView_FromMemory(bytes.empty() ? &nothing : data, std::ssize(bytes), PyBUF_WRITE);
    if (view == nullptr) throw nb::python_error{};
    return nb::steal(view);
  }

  int rank_;
  int size_;
  Held group_;
};

/// Lets Python's signal handlers run, and throws what they raise. Taking the lock from a busy
/// thread costs 5 ms, so it is done only ten times a second.
inline bool run_signal_handlers() {
  using Clock = std::chrono::steady_clock;
  static thread_local Clock::time_point next;
  if (Clock::now() < next) return false;
  const nb::gil_scoped_acquire lock;
  if (PyErr_CheckSignals() != 0) throw nb::python_error{};
  next = Clock::now() + std::chrono::milliseconds{100};
  return false;
}

/// Each of the first three may be None. The hooks are message(is_warning, text) and
/// progress(fraction, text).
inline Context make_context(const nb::object& group, const nb::object& message,
                            const nb::object& progress, bool hears_signals,
                            const nb::bytes& cuda_module) {
  Context context{.quiet = progress.is_none() && group.is_none(),
                  .cuda_module = from_bytes(cuda_module)};
  if (hears_signals) context.interrupted = run_signal_handlers;
  if (!group.is_none()) context.comm = Group{group};
  if (!message.is_none()) {
    context.message = [hook = hold(message)](const Message& line) {
      const nb::gil_scoped_acquire lock;
      (*hook)(line.kind == Message::Kind::warning, to_bytes(line.text));
    };
  }
  if (!progress.is_none()) {
    context.progress = [hook = hold(progress)](const RunStatus& now) {
      const nb::gil_scoped_acquire lock;
      (*hook)(now.fraction, to_bytes(now.text));
      return true;
    };
  }
  return context;
}

}  // namespace dnmf::python
