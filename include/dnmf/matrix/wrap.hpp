// A DistMatrix from what the application already has.
#pragma once

#include <dnmf/matrix/dist_matrix.hpp>
#include <dnmf/matrix/narrow.hpp>

namespace dnmf {
namespace detail {

/// Collective. The layout in which each process's block has the shape that it gives.
template <Partition P>
Layout layout_of_blocks(const AnyCommunicator& comm, Shape mine, const P& partition) {
  const auto shapes = gather_all(comm, mine);
  Layout layout = partition.layout(shapes[0], comm.size());
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    auto& bounds = axis == Axis::rows ? layout.row_bounds : layout.col_bounds;
    const std::size_t step = axis == Axis::rows ? layout.grid.cols : 1;
    for (std::size_t part = 0; part + 1 < bounds.size(); ++part) {
      bounds[part + 1] = bounds[part] + std::max<Index>(shapes[part * step].along(axis), 0);
    }
  }
  for (int rank = 0; rank < comm.size(); ++rank) {
    if (shapes[rank] != layout.block(rank).shape()) {
      refuse("the block of process ", rank, " is ", shapes[rank], " where its neighbours need ",
             layout.block(rank).shape());
    }
  }
  return layout;
}

/// Throws unless the view can be a row-major or column-major array.
template <StoredElement T, MemorySpace Space>
void check_strides(DenseView<T, Space> a) {
  if (a.rows < 0 || a.cols < 0) refuse("a dense block can't be ", a.shape());
  if (a.row_stride != 1 && a.col_stride != 1) {
    refuse("a dense block must be row-major or column-major: one stride must be 1");
  }
  if (a.rows == 0 || a.cols == 0) return;
  if (a.data == nullptr) refuse("a dense block of ", a.shape(), " has a null pointer");
  const auto lines = a.major() == Axis::rows ? a : a.transposed();
  if (lines.rows > 1 && lines.row_stride < lines.cols) {
    refuse("the leading dimension of a dense block of ", a.shape(), " is ", lines.row_stride,
           ", so its lines overlap: it must be at least ", lines.cols);
  }
}

/// A partition that doesn't depend on the shape, so that processes can bring their own blocks.
template <class P>
concept NamedPartition = Partition<P> && !std::same_as<P, AutoPartition>;

/// Collective.
template <Scalar T, NamedPartition P>
DistMatrix<StreamedBlock<T>, P> wrap_narrow(const AnyCommunicator& comm, const StoredBatch<T>& mine,
                                            const P& partition) {
  const Layout layout = layout_of_blocks(comm, mine.shape(), partition);
  const auto source = std::make_shared<NarrowSource<T>>(mine, layout.block(comm.rank()), Storage{});
  return {comm, layout, StreamedBlock<T>{source}};
}

/// What a GPU's memory becomes where no other `wrap` takes it, so that the error is a short one.
struct WithoutCuda {
  template <Element T>
  WithoutCuda(DenseView<T, Device> /*mine*/) {
    static_assert(!Element<T>,
                  "wrap takes Host memory; for Device memory, include <dnmf/cuda/wrap.hpp>");
  }
};

}  // namespace detail

inline void wrap(const AnyCommunicator& /*comm*/, detail::WithoutCuda /*mine*/) {}

/// Collective. A matrix whose blocks, in rank order and of any sizes, are the processes' own
/// buffers. Nothing is copied or written to; the buffers must outlive the matrix.
template <detail::NamedPartition P = RowPartition, Element T>
DistMatrix<DenseBlock<std::remove_const_t<T>>, P> wrap(const AnyCommunicator& comm,
                                                       DenseView<T> mine, const P& partition = {}) {
  detail::together(comm, [&] { detail::check_strides(mine); });
  return {comm, detail::layout_of_blocks(comm, mine.shape(), partition),
          DenseBlock<std::remove_const_t<T>>{mine.as_const()}};
}

/// As above, for sparse blocks, whose indices count from the block's own corner. Throws if they
/// are out of range or don't rise along each line.
template <detail::NamedPartition P = RowPartition, Scalar T>
DistMatrix<SparseBlock<T>, P> wrap(const AnyCommunicator& comm, SparseView<T> mine,
                                   const P& partition = {}) {
  detail::together(comm, [&] { detail::check_structure(mine); });
  return {comm, detail::layout_of_blocks(comm, mine.shape(), partition), SparseBlock<T>{mine}};
}

/// The same two for 8-bit or 16-bit integers, which stay as they are. A fit computes in T, and
/// widens a few rows at a time.
template <detail::NamedPartition P = RowPartition, Scalar T = float, StoredElement Integer>
  requires(!Element<Integer>)
DistMatrix<StreamedBlock<T>, P> wrap(const AnyCommunicator& comm, DenseView<Integer> mine,
                                     const P& partition = {}) {
  detail::together(comm, [&] { detail::check_strides(mine); });
  return detail::wrap_narrow(comm, StoredBatch<T>{mine.as_const()}, partition);
}

template <detail::NamedPartition P = RowPartition, Scalar T = float, NarrowInteger Integer>
DistMatrix<StreamedBlock<T>, P> wrap(const AnyCommunicator& comm, SparseView<Integer> mine,
                                     const P& partition = {}) {
  detail::together(comm, [&] { detail::check_structure(mine); });
  return detail::wrap_narrow(comm, StoredBatch<T>{mine}, partition);
}

/// A matrix of the given shape whose entries each process gets from its own `source`.
template <Scalar T, Partition P = AutoPartition>
DistMatrix<StreamedBlock<T>, P> stream(const AnyCommunicator& comm, Shape shape,
                                       std::shared_ptr<BatchSource<T>> source,
                                       const P& partition = {}) {
  return {comm, partition.layout(shape, comm.size()), StreamedBlock<T>{std::move(source)}};
}

}  // namespace dnmf
