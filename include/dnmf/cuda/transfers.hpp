// Copies between the host and the device, and sums over processes.
#pragma once

#include <dnmf/batch/device_sizes.hpp>
#include <dnmf/comm/collective.hpp>
#include <dnmf/core/threads.hpp>
#include <dnmf/cuda/stream_queue.hpp>

namespace dnmf::detail::gpu {

/// Pinned memory that the host and a stream use in turn.
class PinnedSlot {
 public:
  PinnedSlot(StreamQueue& queue, Index bytes)
      : queue_(&queue), memory_(queue.allocate_pinned(bytes)), last_use_(queue.event()) {}

  /// For a stream. The host must `wait` for it before it reads or writes.
  const Storage& memory() const { return memory_; }

  /// The copies that a lane has been given so far are the last to use it.
  void record_use(int lane) {
    record(last_use_, queue_->stream(lane));
    in_use_ = true;
  }

  /// Waits for those copies.
  const Storage& wait() {
    if (in_use_) queue_->wait(last_use_);
    in_use_ = false;
    return memory_;
  }

 private:
  StreamQueue* queue_;
  Storage memory_;
  Event last_use_;
  bool in_use_ = false;
};

/// A copy from ordinary memory would hold the host and the other lanes up, so such memory goes
/// through a ring of pinned buffers.
class Transfers {
 public:
  Transfers(StreamQueue& queue, const DeviceSizes& sizes)
      : queue_(queue), threads_(sizes.plan.threads), download_slot_(queue, DeviceSizes::sum_bytes) {
    for (Index slot = 0; slot < DeviceSizes::ring_slots; ++slot) {
      ring_.emplace_back(queue, sizes.ring_slot_bytes());
    }
  }

  /// Fills `count` values on the device, of which make(range, out) writes those of a range to
  /// out[0], out[1], and so on. Several threads call it.
  template <Plain Value>
  void upload_made(int lane, Value* to, Index count,
                   std::type_identity_t<FunctionRef<void(Range, Value*)>> make) {
    for_each_piece({0, count}, ring_[0].memory().bytes() / size_of<Value>, [&](Range piece) {
      PinnedSlot& slot = ring_[next_slot_++ % ring_.size()];
      auto* const pinned = slot.wait().template as<Value>();
      const Index bytes = piece.size() * size_of<Value>;
      share_out(std::clamp<Index>(bytes / 256_KiB, 1, threads_), piece.size(),
                [&](int, Range part) { make(part.shifted(piece.begin), pinned + part.begin); });
      copy_bytes(queue_.stream(lane), to + piece.begin, pinned, bytes, cudaMemcpyHostToDevice);
      slot.record_use(lane);
    });
  }

  /// Memory that is pinned already is read later, in the lane's order; other memory, at once.
  template <Plain Value>
  void upload(int lane, Value* to, const Value* from, Index count) {
    const Index bytes = count * size_of<Value>;
    if (count > 0 && is_pinned(from, bytes)) {
      return copy_bytes(queue_.stream(lane), to, from, bytes, cudaMemcpyHostToDevice);
    }
    upload_made(lane, to, count,
                [&](Range part, Value* out) { std::copy_n(from + part.begin, part.size(), out); });
  }

  /// Waits for a lane, and gives `use` each piece of some device values with its place among them.
  template <Plain Value>
  void download(int lane, const Value* from, Index count,
                std::type_identity_t<FunctionRef<void(Range, const Value*)>> use) {
    for_each_piece({0, count}, DeviceSizes::sum_bytes / size_of<Value>, [&](Range piece) {
      fetch(lane, from + piece.begin, piece.size() * size_of<Value>);
      use(piece, download_slot_.memory().template as<Value>());
    });
  }

  /// Collective. Adds device values up over a group, in a lane's order. A failure of this process
  /// alone is thrown by the next wait, so that the others are not left in the sum.
  template <Scalar T>
  void sum(int lane, const AnyCommunicator& comm, T* values, Index count) {
    const int collectives = queue_.collective_lane();
    bool ordered = true;
    queue_.defer_errors([&] { queue_.follow(collectives, lane); });
    queue_.defer_errors([&] {
      ordered = comm.reduce_on_device(reduction_of(values, count), queue_.stream(collectives));
    });
    if (ordered) {
      queue_.watch(comm);
      queue_.defer_errors([&] { queue_.follow(lane, collectives); });
      return;
    }
    const bool direct = comm.is_cuda_aware() && queue_.defer_errors([&] { queue_.finish(lane); });
    for_each_piece({0, count}, DeviceSizes::sum_bytes / size_of<T>, [&](Range piece) {
      if (direct) return comm.reduce(reduction_of(values + piece.begin, piece.size()));
      sum_on_host(lane, comm, values + piece.begin, piece.size());
    });
  }

 private:
  void fetch(int lane, const void* from, Index bytes) {
    copy_bytes(queue_.stream(lane), download_slot_.wait().data(), from, bytes,
               cudaMemcpyDeviceToHost);
    queue_.finish(lane);
  }

  template <Scalar T>
  void sum_on_host(int lane, const AnyCommunicator& comm, T* values, Index count) {
    auto* const pinned = download_slot_.memory().template as<T>();
    queue_.defer_errors([&] { fetch(lane, values, count * size_of<T>); });
    comm.reduce(reduction_of(pinned, count));
    queue_.defer_errors([&] {
      copy_bytes(queue_.stream(lane), values, pinned, count * size_of<T>, cudaMemcpyHostToDevice);
      download_slot_.record_use(lane);
    });
  }

  StreamQueue& queue_;
  int threads_;
  PinnedSlot download_slot_;
  std::vector<PinnedSlot> ring_;
  std::size_t next_slot_ = 0;
};

}  // namespace dnmf::detail::gpu
