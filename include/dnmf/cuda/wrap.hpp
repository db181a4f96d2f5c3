// A DistMatrix whose blocks are in the application's GPU memory. Link dnmf::cuda.
#pragma once

#include <dnmf/core/cuda_runtime.hpp>
#include <dnmf/matrix/wrap.hpp>
#include <dnmf/view/device_scanner.hpp>

namespace dnmf {
namespace detail::gpu {

/// The GPU backend reads `entries` where they are. The CPU backend, and starts that are made from
/// the data, get copies on the host.
template <Scalar T>
class DeviceSource final : public BatchSource<T>, public OnKnownDevice {
 public:
  /// Waits for the device, and checks a sparse block's structure.
  DeviceSource(Batch<T, Device> entries, Block where) : on_device(entries), block(where) {
    if (block.empty()) return;
    const auto* sparse = std::get_if<SparseView<T, Device>>(&on_device);
    const auto attributes =
        attributes_of(sparse ? static_cast<const void*>(sparse->offsets) : dense().data);
    if (attributes.type != cudaMemoryTypeDevice) {
      refuse("a view of Device memory must point into memory from cudaMalloc");
    }
    device = attributes.device;
    const DeviceScope scope{device};
    check(cudaDeviceSynchronize(), "finish the application's work");
    if (sparse == nullptr) {
      const auto lines = major() == Axis::rows ? dense() : dense().transposed();
      if (lines.col_stride == 1 && (lines.rows == 1 || lines.row_stride >= lines.cols)) return;
      refuse("a dense block must be row-major or column-major, and its lines must not overlap");
    }
    offsets.resize(sparse->lines() + 1);
    fetch(offsets.data(), sparse->offsets, std::ssize(offsets));
    if (offsets[0] < 0 || !std::ranges::is_sorted(offsets)) {
      refuse("the offsets of a sparse block must not be negative, or fall");
    }
    BatchSlot<T> slot;
    for_each_piece({0, sparse->lines()}, 1024, [&](Range lines) {
      try {
        check_structure(fetch_structure(lines, slot).view());
      } catch (const Error& error) {
        if (lines.begin == 0) throw;
        throw Error(error.kind(), text(error.what(), " (counting from line ", lines.begin, ")"));
      }
    });
  }

  /// Of memory that dnmf has filled, and that `owners` keep.
  DeviceSource(Batch<T, Device> entries, Block where, int gpu,
               std::vector<std::shared_ptr<void>> owners, std::vector<Index> line_offsets = {})
      : on_device(entries),
        block(where),
        device(gpu),
        offsets(std::move(line_offsets)),
        owners_(std::move(owners)) {}

  const Batch<T, Device> on_device;
  const Block block;
  int device = 0;
  std::vector<Index> offsets;  ///< a copy of a sparse block's

  DenseView<const T, Device> dense() const { return std::get<0>(on_device); }
  SparseView<T, Device> sparse() const { return std::get<1>(on_device); }

  std::shared_ptr<void> make_current() const override {
    return std::make_shared<DeviceScope>(device);
  }

  bool is_sparse() const override { return on_device.index() == 1; }
  Axis major() const override { return is_sparse() ? sparse().major() : dense().major(); }

  Index entries(Block part) const override {
    if (!is_sparse() || part.empty()) return part.shape().size();
    const Range lines = part.within(block).along(major());
    return std::min(offsets[lines.end] - offsets[lines.begin], part.shape().size());
  }

  Batch<T> read(Block wanted, BatchSlot<T>& slot) override {
    const DeviceScope scope{device};
    const Block part = wanted.within(block);
    const Range lines = part.along(major()), across = part.along(other(major()));
    if (is_sparse()) {
      if (across.size() == block.along(other(major())).size()) return fetch_lines(lines, slot);
      return cut(fetch_lines(lines, whole_lines_),
                 Block::oriented(major(), {0, lines.size()}, across), slot);
    }
    const auto from = dense().slice(part);
    const Index pitch = major() == Axis::rows ? from.row_stride : from.col_stride;
    const Index width = across.size() * size_of<T>;
    const DenseView<T> to = slot.dense(part.shape(), major());
    check(cudaMemcpy2D(to.data, width, from.data, lines.size() > 1 ? pitch * size_of<T> : width,
                       width, lines.size(), cudaMemcpyDeviceToHost),
          "copy a block to the host");
    return to.as_const();
  }

 private:
  template <Plain Value>
  static void fetch(Value* to, const Value* from, Index count) {
    if (count == 0) return;
    check(cudaMemcpy(to, from, count * sizeof(Value), cudaMemcpyDeviceToHost),
          "copy a block to the host");
  }

  /// All but the values.
  SparseArrays<T> fetch_structure(Range lines, BatchSlot<T>& slot) const {
    const Index first = offsets[lines.begin], count = offsets[lines.end] - first;
    const auto to = slot.sparse(sparse().slice_lines(lines).shape(), count, major());
    for (Index i = 0; i <= lines.size(); ++i) to.offsets[i] = offsets[lines.begin + i] - first;
    fetch(to.indices, sparse().indices + first, count);
    return to;
  }

  SparseView<T> fetch_lines(Range lines, BatchSlot<T>& slot) const {
    const SparseArrays<T> to = fetch_structure(lines, slot);
    fetch(to.values, sparse().values + offsets[lines.begin], to.offsets[lines.size()]);
    return to.view();
  }

  std::vector<std::shared_ptr<void>> owners_;
  BatchSlot<T> whole_lines_;
};

template <Scalar T, Partition P>
DistMatrix<StreamedBlock<T>, P> wrap_on_device(const AnyCommunicator& comm, Batch<T, Device> mine,
                                               const P& partition) {
  const Layout layout = layout_of_blocks(comm, shape_of(mine), partition);
  const auto source = together(
      comm, [&] { return std::make_shared<DeviceSource<T>>(mine, layout.block(comm.rank())); });
  return {comm, layout, StreamedBlock<T>{source}};
}

}  // namespace detail::gpu

/// Collective. As `wrap` for host memory, but the Cuda backend computes on the blocks where they
/// are. It waits for the work that their GPU has been given, and leaves the current device as it
/// is.
template <detail::NamedPartition P = RowPartition, Element T>
DistMatrix<StreamedBlock<std::remove_const_t<T>>, P> wrap(const AnyCommunicator& comm,
                                                          DenseView<T, Device> mine,
                                                          const P& partition = {}) {
  return detail::gpu::wrap_on_device<std::remove_const_t<T>>(comm, mine.as_const(), partition);
}

/// As above, for sparse blocks. All three arrays are in device memory.
template <detail::NamedPartition P = RowPartition, Scalar T>
DistMatrix<StreamedBlock<T>, P> wrap(const AnyCommunicator& comm, SparseView<T, Device> mine,
                                     const P& partition = {}) {
  return detail::gpu::wrap_on_device<T>(comm, mine, partition);
}

}  // namespace dnmf
