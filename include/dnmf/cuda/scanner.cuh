// The GPU's model of DeviceScanner, for a block in the application's device memory.
#pragma once

#include <dnmf/cuda/kernels/lines.cuh>
#include <dnmf/cuda/wrap.hpp>

namespace dnmf::detail::gpu {

/// Each member waits for its work, and frees its scratch.
template <Scalar T>
class CudaScanner final : public DeviceScanner<T> {
 public:
  explicit CudaScanner(const DeviceSource<T>& source)
      : source_(source), scope_(source.device), queue_(source.device, 1), lane_(queue_, 0) {}

  bool survey(const SurveyRules& rules, Index room, Survey& found) override {
    using K = SurveyLines<T>;
    const Index fitting = std::max<Index>(room / (K::warps * size_of<Survey>), 1);
    const Index blocks = std::min(blocks_of(walk()), fitting);
    std::vector<Survey> parts(blocks * K::warps);
    const Storage memory = queue_.allocate(std::ssize(parts) * size_of<Survey>);
    launch(lane_, blocks, K{walk(), rules, memory.as<Survey>()});
    download(parts.data(), memory.as<Survey>(), std::ssize(parts));
    for (const Survey& part : parts) found.merge(part);
    const bool needs_all = !rules.allows_zero && rules.absent_is_zero;
    return found.stored >= (needs_all ? source_.block.shape().size() : 0);
  }

  bool sum_lines(Axis axis, const EntryTerm<T>& term, Index room, double* sums) override {
    const bool is_along = axis == source_.major();
    const Index count = source_.block.along(axis).size();
    room -= (values_in(term.factors.rows) + values_in(term.factors.cols)) * size_of<T>;
    room -= (lines().count + lines().width) * size_of<double>;  // for scales and origins
    if (room < count * size_of<double>) return false;
    const Index fitting = std::min(room, most_scratch) / (count * size_of<double>);
    const Index wanted = is_along ? walk().splits : blocks_for(lane_, lines().count);
    const Index parts = std::clamp<Index>(fitting, 1, wanted);

    Arrays arrays;
    LineTerm<T> on_device = upload(term, arrays);
    const Storage memory = queue_.allocate(parts * count * size_of<double>);
    const View<double> all{memory.as<double>(), parts, count};
    const WarpWalk<T> pieces{lines(), parts};
    for (Index& column = on_device.column; column < term.sums(); ++column) {
      if (is_along) launch(lane_, blocks_of(pieces), SumAlongLines<T>{pieces, on_device, all.data});
      if (!is_along) sum_across_lines(lane_, on_device, all);
      add_parts<double>(lane_, all.slice_rows({0, 1}), all.row(1), parts - 1);
      download(sums + column * count, all.data, count);
    }
    return true;
  }

  std::shared_ptr<BatchSource<T>> copy(const ByAxis<ChosenLines>& chosen, Block where, Index room,
                                       EntryChange change) override {
    const Axis axis = source_.major();
    const ChosenLines &along = chosen[axis], &across = chosen[other(axis)];
    // The choices take 16 bytes a line, and a sparse copy's offsets 8 more.
    room -= 24 * (lines().count + lines().width + 1);
    const Index dense_bytes = source_.is_sparse() ? 0 : where.shape().size() * size_of<T>;
    if (room < dense_bytes) return nullptr;
    Arrays arrays;
    const Choice first = upload(along, arrays);
    if (source_.is_sparse())
      return sparse_copy(first, upload(inverse(across), arrays), change, where, room);
    const auto values = allocate_lasting<T>(where.shape().size());
    const View<T> out{values.get(), std::ssize(along.places), std::ssize(across.places)};
    copy_dense(lane_, lines(), first, upload(across, arrays), change, out);
    queue_.finish(0);
    const auto view = (axis == Axis::rows ? out : out.transposed()).as_const();
    return std::make_shared<DeviceSource<T>>(view, where, source_.device, Owners{values});
  }

 private:
  using Arrays = std::vector<Storage>;
  using Owners = std::vector<std::shared_ptr<void>>;

  /// For partial sums. It gives 128 blocks work on sparse lines that are 65536 wide.
  static constexpr Index most_scratch = 64_MiB;

  Lines<T> lines() const { return lines_of(source_); }
  static Lines<T> lines_of(const DeviceSource<T>& source) {
    const Axis axis = source.major();
    const Block block = source.block;
    const Index count = block.along(axis).size(), width = block.along(other(axis)).size();
    if (source.is_sparse()) {
      const SparseView<T, Device> a = source.sparse();
      return {axis, block, count, width, a.values, 0, a.offsets, a.indices};
    }
    const View<const T> a = axis == Axis::rows ? source.dense() : source.dense().transposed();
    return {axis, block, count, width, a.data, a.row_stride, nullptr, nullptr};
  }

  WarpWalk<T> walk() const {
    const Index warps = blocks_for(lane_, DeviceSizes::tally_slots) * WarpWalk<T>::warps;
    const Index most = divide_up(lines().width, warp_size);
    return {lines(), std::min(divide_up(warps, lines().count), most)};
  }
  Index blocks_of(const WarpWalk<T>& walk) const {
    return blocks_for(lane_, divide_up(walk.pieces(), walk.warps));
  }

  /// With the new place of each index in place of the old ones.
  ChosenLines inverse(const ChosenLines& chosen) const {
    ChosenLines turned{std::vector<Index>(lines().width, -1), chosen.scales};
    for (Index place = 0; const Index old : chosen.places) turned.places[old] = place++;
    return turned;
  }

  std::shared_ptr<BatchSource<T>> sparse_copy(Choice along, Choice across, EntryChange change,
                                              Block where, Index room) {
    const Axis axis = source_.major();
    std::vector<Index> offsets(where.along(axis).size() + 1);
    const auto starts = allocate_lasting<Index>(std::ssize(offsets));
    SparseArrays<T> out{where.shape(), axis, starts.get()};
    copy_sparse(lane_, lines(), along, across, change, out);
    download(offsets.data() + 1, out.offsets + 1, std::ssize(offsets) - 1);
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    if (offsets.back() * (size_of<T> + size_of<SparseIndex>) > room) return nullptr;

    const auto indices = allocate_lasting<SparseIndex>(offsets.back());
    const auto values = allocate_lasting<T>(offsets.back());
    out.indices = indices.get();
    out.values = values.get();
    copy_bytes(lane_.stream, out.offsets, offsets.data(), std::ssize(offsets) * size_of<Index>,
               cudaMemcpyHostToDevice);
    copy_sparse(lane_, lines(), along, across, change, out);
    queue_.finish(0);
    const SparseView<T, Device> view{out.shape.rows, out.shape.cols, out.offsets,
                                     out.indices,    out.values,     axis};
    return std::make_shared<DeviceSource<T>>(view, where, source_.device,
                                             Owners{starts, indices, values}, std::move(offsets));
  }

  /// Memory that may outlive the queue. It is never null.
  template <Plain Value>
  static std::shared_ptr<Value> allocate_lasting(Index count) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, std::max<Index>(count, 1) * sizeof(Value)), "allocate memory");
    return {static_cast<Value*>(memory), cudaFree};
  }

  template <Plain Value>
  const Value* upload(const Value* from, Index count, Arrays& arrays) {
    const Storage& memory = arrays.emplace_back(queue_.allocate(count * size_of<Value>));
    copy_bytes(lane_.stream, memory.data(), from, memory.bytes(), cudaMemcpyHostToDevice);
    return memory.as<Value>();
  }
  Choice upload(const ChosenLines& chosen, Arrays& arrays) {
    return {upload(chosen.places.data(), std::ssize(chosen.places), arrays),
            upload(chosen.scales.data(), std::ssize(chosen.scales), arrays)};
  }

  LineTerm<T> upload(const EntryTerm<T>& term, Arrays& arrays) {
    LineTerm<T> made{lines(), term};
    for (const Axis axis : both_axes) {
      DenseView<const T>& factor = made.term.factors[axis];
      factor.data = upload(factor.data, values_in(factor), arrays);
    }
    const Shape shape = source_.block.shape();
    if (term.row_scales) made.term.row_scales = upload(term.row_scales, shape.rows, arrays);
    if (term.column_origins)
      made.term.column_origins = upload(term.column_origins, shape.cols, arrays);
    if (term.weights) made.weights = lines_of(static_cast<const DeviceSource<T>&>(*term.weights));
    return made;
  }

  template <Plain Value>
  void download(Value* to, const Value* from, Index count) {
    copy_bytes(lane_.stream, to, from, count * size_of<Value>, cudaMemcpyDeviceToHost);
    queue_.finish(0);
  }

  const DeviceSource<T>& source_;
  DeviceScope scope_;
  StreamQueue queue_;
  DeviceStream lane_;
};

template <Scalar T>
using OpenScanner = std::unique_ptr<DeviceScanner<T>>(const BatchSource<T>&);

/// The source must be a DeviceSource.
template <Scalar T>
std::unique_ptr<DeviceScanner<T>> open_scanner(const BatchSource<T>& source) {
  return std::make_unique<CudaScanner<T>>(static_cast<const DeviceSource<T>&>(source));
}

#ifdef DNMF_PRECOMPILED
extern template OpenScanner<float> open_scanner<float>;
extern template OpenScanner<double> open_scanner<double>;
#endif

}  // namespace dnmf::detail::gpu
