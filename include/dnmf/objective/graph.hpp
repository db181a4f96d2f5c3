// A graph over the rows of a factor, from wherever it is.
#pragma once

#include <dnmf/matrix/block_reader.hpp>

namespace dnmf {

/// The weights of the edges, as a symmetric matrix. Each process asks only for the rows that it has
/// of the factor.
class Graph {
 public:
  using Edge = detail::FunctionRef<void(Index, Index, double)>;
  /// Calls edge(i, j, weight) for the entries of some rows. It must not communicate.
  using Reader = std::function<void(Range, Edge)>;

  Graph(Shape shape, Reader read) : shape_(shape), read_(std::move(read)) {}

  /// The whole graph, on every process. It must outlive the fit that it is given to.
  template <Scalar T>
  Graph(SparseView<T> whole)
      : Graph(AnyMatrix<T>{SelfCommunicator{}, RowPartition{}.layout(whole.shape(), 1),
                           SparseBlock<T>{whole}}) {
    detail::check_structure(whole);
  }

  /// A graph of which each process holds the same rows as of the factor, or more.
  template <LocalBlock Local, Partition P>
  Graph(const DistMatrix<Local, P>& matrix) : shape_(matrix.shape()) {
    using T = typename Local::value_type;
    read_ = [all = AnyMatrix<T>{matrix}](Range rows, Edge edge) {
      const Block wanted{rows, {0, all.cols()}};
      if (wanted.empty()) return;
      if (wanted.overlap(all.block()) != wanted) {
        detail::refuse(
            "a graph is not laid out like its factor: give each process all of it, or "
            "the rows that it has of the factor, with any global numbers");
      }
      BatchSlot<T> slot;
      detail::for_each_entry(detail::BlockReader<T>{all}.read(wanted, slot),
                             [&](Index i, Index j, T weight) { edge(rows.begin + i, j, weight); });
    };
  }

  Shape shape() const { return shape_; }
  void read(Range rows, Edge edge) const { read_(rows, edge); }

 private:
  Shape shape_;
  Reader read_;
};

}  // namespace dnmf
