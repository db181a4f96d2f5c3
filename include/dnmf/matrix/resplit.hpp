// Moving a matrix from one layout to another.
#pragma once

#include <dnmf/matrix/block_reader.hpp>

namespace dnmf {
namespace detail {

/// The block of a matrix that a process is to get, by its rank.
using WantedBlocks = FunctionRef<Block(int)>;

/// What process `from` sends to process `to`. Of the copies of a block, the one in line with the
/// receiver sends it, which is the receiver itself if it has one.
inline Block piece_sent(const Layout& layout, WantedBlocks wanted, int from, int to) {
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    const bool in_line = layout.grid.position(from, axis) == layout.grid.position(to, axis);
    if (!layout.is_cut(axis) && !in_line) return {};
  }
  const Block piece = layout.block(from).overlap(wanted(to));
  return piece.empty() ? Block{} : piece;
}

/// to ← batch, zeros included.
template <Scalar T>
void copy_batch(const Batch<T>& batch, DenseView<T> to) {
  if (const auto* dense = std::get_if<DenseView<const T>>(&batch)) return copy(*dense, to);
  for_each_entry(to, [&](Index i, Index j, T) { to(i, j) = 0; });
  for_each_entry(batch, [&](Index i, Index j, T value) { to(i, j) = value; });
}

/// One sparse matrix in `slot` from pieces that tile it, each with its place. Pieces that share a
/// line come in order along it. The zeros of a dense piece are not stored. Those that a sparse one
/// stores are, since they may be all that tells a known zero from an unknown entry.
template <Scalar T>
SparseView<T> join(std::span<const std::pair<Batch<T>, Block>> pieces, Shape shape, Axis compressed,
                   BatchSlot<T>& slot) {
  const auto for_each_stored = [&](const auto& visit) {
    for (const auto& [batch, place] : pieces) {
      const Index first_line = place.along(compressed).begin;
      const Index first_index = place.along(other(compressed)).begin;
      const bool keeps_zeros = std::holds_alternative<SparseView<T>>(batch);
      for_each_entry(compressed == Axis::rows ? batch : transposed(batch),
                     [&](Index line, Index index, T value) {
                       if (value != 0 || keeps_zeros)
                         visit(first_line + line, first_index + index, value);
                     });
    }
  };
  std::vector<Index> next(shape.along(compressed) + 1);
  for_each_stored([&](Index line, Index, T) { ++next[line + 1]; });
  std::partial_sum(next.begin(), next.end(), next.begin());

  const auto out = slot.sparse(shape, next.back(), compressed);
  std::copy(next.begin(), next.end(), out.offsets);
  for_each_stored([&](Index line, Index index, T value) {
    out.indices[next[line]] = static_cast<SparseIndex>(index);
    out.values[next[line]++] = value;
  });
  return out.view();
}

/// Sends the first bytes of one slot while it receives those of another.
template <Scalar T>
void exchange_slots(const AnyCommunicator& comm, const BatchSlot<T>& out, Index out_bytes, int to,
                    const BatchSlot<T>& in, Index in_bytes, int from) {
  const auto bytes = [](const Storage& storage, Index count) {
    return std::span<std::byte>(storage.as<std::byte>(), count);
  };
  comm.exchange(bytes(out.storage(), out_bytes), to, bytes(in.storage(), in_bytes), from);
}

/// Collective. This process's wanted block of `a`, dense and row-major. In step s each process
/// sends to the one s ranks on.
template <Scalar T>
DenseBlock<T> fetch_dense(const AnyMatrix<T>& a, WantedBlocks wanted) {
  const AnyCommunicator& comm = a.comm();
  const Block mine = wanted(comm.rank());
  BlockReader<T> reader{a};
  BatchSlot<T> read, outgoing, incoming;
  DenseBlock<T> result = together(comm, [&] {
    DenseBlock<T> block{mine.shape()};
    const Block kept = piece_sent(a.layout(), wanted, comm.rank(), comm.rank());
    if (kept.empty()) return block;
    copy_batch(reader.read(kept, read), block.mutable_view().slice(kept.within(mine)));
    return block;
  });
  for (int step = 1; step < comm.size(); ++step) {
    const int to = (comm.rank() + step) % comm.size();
    const int from = (comm.rank() - step + comm.size()) % comm.size();
    const Block sent = piece_sent(a.layout(), wanted, comm.rank(), to);
    const Block received = piece_sent(a.layout(), wanted, from, comm.rank());
    const DenseView<T> piece = together(comm, [&] {
      if (!sent.empty()) copy_batch(reader.read(sent, read), outgoing.dense(sent.shape()));
      return incoming.dense(received.shape());
    });
    exchange_slots(comm, outgoing, sent.shape().size() * size_of<T>, to, incoming,
                   received.shape().size() * size_of<T>, from);
    copy(piece, result.mutable_view().slice(received.within(mine)));
  }
  return result;
}

/// Collective. As fetch_dense, for a sparse block compressed along the given axis.
template <Scalar T>
SparseBlock<T> fetch_sparse(const AnyMatrix<T>& a, WantedBlocks wanted, Axis compressed) {
  const AnyCommunicator& comm = a.comm();
  const Block mine = wanted(comm.rank());
  const auto bytes = [&](Block block, Index entries) {
    return block.empty() ? 0 : BatchSlot<T>::sparse_bytes(block.along(compressed).size(), entries);
  };
  BlockReader<T> reader{a};
  BatchSlot<T> read, outgoing;
  std::vector<BatchSlot<T>> incoming(comm.size());
  std::vector<std::pair<Batch<T>, Block>> pieces(comm.size());  // by sender, which is their order

  const Block kept = piece_sent(a.layout(), wanted, comm.rank(), comm.rank());
  together(comm, [&] {
    if (kept.empty()) return;
    pieces[comm.rank()] = {reader.read(kept, incoming[comm.rank()]), kept.within(mine)};
  });
  for (int step = 1; step < comm.size(); ++step) {
    const int to = (comm.rank() + step) % comm.size();
    const int from = (comm.rank() - step + comm.size()) % comm.size();
    const Block sent = piece_sent(a.layout(), wanted, comm.rank(), to);
    const Block received = piece_sent(a.layout(), wanted, from, comm.rank());
    const Index entries_out = together(comm, [&]() -> Index {
      if (sent.empty()) return 0;
      const std::pair piece{reader.read(sent, read), Block::whole(sent.shape())};
      return join<T>({&piece, 1}, sent.shape(), compressed, outgoing).entries();
    });
    Index entries_in = 0;
    comm.exchange(std::as_bytes(std::span{&entries_out, 1}), to,
                  std::as_writable_bytes(std::span{&entries_in, 1}), from);
    together(comm, [&] {
      if (received.empty()) return;
      pieces[from] = {incoming[from].sparse(received.shape(), entries_in, compressed).view(),
                      received.within(mine)};
    });
    exchange_slots(comm, outgoing, bytes(sent, entries_out), to, incoming[from],
                   bytes(received, entries_in), from);
  }
  return together(comm, [&] {
    read = outgoing = {};
    BatchSlot<T> whole;
    const SparseView<T> view = join<T>(pieces, mine.shape(), compressed, whole);
    return SparseBlock<T>{view, whole.storage()};
  });
}

/// Collective. Throws unless all processes give the same layout, and it suits them and the shape.
inline void check_layout(const AnyCommunicator& comm, const Layout& layout, Shape shape) {
  std::vector<Index> mine{layout.grid.rows, layout.grid.cols, std::ssize(layout.row_bounds)};
  mine.insert(mine.end(), layout.row_bounds.begin(), layout.row_bounds.end());
  mine.insert(mine.end(), layout.col_bounds.begin(), layout.col_bounds.end());
  std::vector<Index> first = mine;
  broadcast(comm, first, 0);
  together(comm, [&] {
    if (mine != first) refuse("the layout asked for differs from that of process 0");
    GridPartition{layout.grid.rows, layout.grid.cols}.layout(shape, comm.size());
    for (const Axis axis : {Axis::rows, Axis::cols}) {
      const auto& bounds = layout.bounds(axis);
      const bool counted = bounds.size() == 2 || std::ssize(bounds) == layout.grid.along(axis) + 1;
      if (!counted || bounds.front() != 0 || bounds.back() != shape.along(axis) ||
          !std::is_sorted(bounds.begin(), bounds.end())) {
        refuse("the ", axis == Axis::rows ? "row" : "column",
               " bounds of a layout must rise from 0", " to ", shape.along(axis),
               ", in one step or in one for each part of its grid");
      }
    }
  });
}

/// Collective. `a` in memory in another layout: sparse if any block of it is, and then compressed
/// along `compressed` or, without one, as it was.
template <Scalar T>
AnyBlock<T> resplit_block(const AnyMatrix<T>& a, const Layout& layout,
                          std::optional<Axis> compressed = {}) {
  check_layout(a.comm(), layout, a.shape());
  const auto wanted = [&](int rank) { return layout.block(rank); };
  const BlockReader<T> reader{a};
  if (max_of<Index>(a.comm(), reader.is_sparse()) == 0) return fetch_dense(a, wanted);
  const bool by_cols = !a.block().empty() && reader.is_sparse() && reader.major() == Axis::cols;
  const Axis as_it_was = max_of<Index>(a.comm(), by_cols) != 0 ? Axis::cols : Axis::rows;
  return fetch_sparse(a, wanted, compressed.value_or(as_it_was));
}

/// The block that holds in memory what a `Local` holds or yields.
template <LocalBlock Local>
using ResidentBlock =
    std::conditional_t<std::same_as<Local, StreamedBlock<typename Local::value_type>>,
                       AnyBlock<typename Local::value_type>, Local>;

}  // namespace detail

/// Collective. A copy of `a` in any other layout, in memory even if `a` is streamed. Dense blocks
/// come out row-major and gapless; sparse ones keep their compressed axis and stored zeros.
/// Throws if the layout doesn't suit the matrix and its processes.
template <LocalBlock Local, Partition P>
DistMatrix<detail::ResidentBlock<Local>> resplit(const DistMatrix<Local, P>& a,
                                                 const Layout& layout) {
  using T = typename Local::value_type;
  if constexpr (std::same_as<Local, DenseBlock<T>> || std::same_as<Local, SparseBlock<T>>) {
    return {a.comm(), layout, std::get<Local>(detail::resplit_block<T>(a, layout))};
  } else {
    return {a.comm(), layout, detail::resplit_block<T>(a, layout)};
  }
}

/// As above, in the even layout of a partition.
template <LocalBlock Local, Partition P, Partition To>
DistMatrix<detail::ResidentBlock<Local>, To> resplit(const DistMatrix<Local, P>& a,
                                                     const To& partition) {
  const Layout layout =
      detail::together(a.comm(), [&] { return partition.layout(a.shape(), a.comm().size()); });
  return {a.comm(), layout, resplit(a, layout).local()};
}

/// Collective. The whole of `a` on every process.
template <LocalBlock Local, Partition P>
DistMatrix<detail::ResidentBlock<Local>, ReplicatedPartition> gather(
    const DistMatrix<Local, P>& a) {
  return resplit(a, ReplicatedPartition{});
}

}  // namespace dnmf
