// A matrix that the caller already has, as the run-time layer takes it.
#pragma once

#include <dnmf/io/options.hpp>
#include <dnmf/matrix/compressed.hpp>

namespace dnmf {
namespace detail {

/// Marks a source that a model may share, and need not copy.
struct LastingLabels {
  LabelSource source;
  std::vector<std::string> operator()(Range range) const { return source(range); }
};

/// Lets a source count rows from its process's own first one, and checks its sparse batches.
template <Scalar T>
class OwnRowsSource final : public BatchSource<T> {
 public:
  OwnRowsSource(std::shared_ptr<BatchSource<T>> source, Block mine)
      : source_(std::move(source)), mine_(mine) {}

  bool is_sparse() const override { return source_->is_sparse(); }
  Axis major() const override { return source_->major(); }
  Index entries(Block block) const override {
    return block.empty() ? 0 : source_->entries(block.within(mine_));
  }
  void read_ahead(Block block) override { source_->read_ahead(block.within(mine_)); }
  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const Batch<T> batch = source_->read(block.within(mine_), slot);
    if (const auto* sparse = std::get_if<SparseView<T>>(&batch)) check_structure(*sparse);
    return batch;
  }
  NarrowType narrow_type() const override { return source_->narrow_type(); }
  StoredBatch<T> read_stored(Block block, BatchSlot<T>& slot) override {
    const StoredBatch<T> stored = source_->read_stored(block.within(mine_), slot);
    if (stored.sparse()) check_structure(*stored.sparse(), stored.narrow);
    return stored;
  }

 private:
  std::shared_ptr<BatchSource<T>> source_;
  Block mine_;
};

}  // namespace detail

/// Promises that a source owns all that it needs, and always gives the same labels. A model then
/// shares it, where it would copy the labels of any other.
inline LabelSource lasting_labels(LabelSource source) {
  if (!source) return {};
  return detail::LastingLabels{std::move(source)};
}

/// The labels of a list, which it keeps. An empty list gives no labels.
inline LabelSource labels_from(std::vector<std::string> list) {
  if (list.empty()) return {};
  const auto all = std::make_shared<const std::vector<std::string>>(std::move(list));
  return lasting_labels([all](Range range) {
    if (range.end > std::ssize(*all)) {
      detail::refuse("there are only ", all->size(), " labels, and the matrix needs more");
    }
    return std::vector<std::string>(all->begin() + range.begin, all->begin() + range.end);
  });
}

/// Collective. As `stream`, where each process brings some rows, of the shape `mine`, and its
/// source counts them from 0. Reading throws for a sparse batch whose indices are out of range or
/// order.
template <Scalar T>
AnyMatrix<T> stream_own_rows(const AnyCommunicator& comm, Shape mine,
                             std::shared_ptr<BatchSource<T>> source) {
  const Layout layout = detail::layout_of_blocks(comm, mine, RowPartition{});
  return {comm, layout,
          StreamedBlock<T>{std::make_shared<detail::OwnRowsSource<T>>(std::move(source),
                                                                      layout.block(comm.rank()))}};
}

/// A matrix in memory or behind a BatchSource, with the labels of all its rows and columns if it
/// has any. Nothing is copied or written to, so the entries must outlive whatever is given this.
///
/// It is either shared out among the processes of the Context, by `wrap` or `stream`, or whole on
/// each of them: a view, or a matrix over SelfCommunicator.
class LabelledMatrix {
 public:
  using Entries = std::variant<AnyMatrix<float>, AnyMatrix<double>>;

  template <LocalBlock Local, Partition P>
  LabelledMatrix(const DistMatrix<Local, P>& matrix, LabelSource rows = {}, LabelSource cols = {})
      : state_(std::make_shared<const State>(State{AnyMatrix<typename Local::value_type>{matrix},
                                                   std::move(rows), std::move(cols)})) {}
  template <StoredElement T>
  LabelledMatrix(DenseView<T> whole, LabelSource rows = {}, LabelSource cols = {})
      : LabelledMatrix(wrap(SelfCommunicator{}, whole), std::move(rows), std::move(cols)) {}
  template <StoredElement T>
  LabelledMatrix(SparseView<T> whole, LabelSource rows = {}, LabelSource cols = {})
      : LabelledMatrix(wrap(SelfCommunicator{}, whole), std::move(rows), std::move(cols)) {}
  template <StoredElement T, std::integral Offset, std::integral Position>
  LabelledMatrix(const CompressedView<T, Offset, Position>& whole, LabelSource rows = {},
                 LabelSource cols = {})
      : LabelledMatrix(wrap(SelfCommunicator{}, whole), std::move(rows), std::move(cols)) {}

  const Entries& entries() const { return state_->entries; }
  const LabelSource& labels(Axis axis) const {
    return axis == Axis::rows ? state_->rows : state_->cols;
  }
  /// Whether one is a copy of the other.
  bool operator==(const LabelledMatrix&) const = default;

 private:
  struct State {
    Entries entries;
    LabelSource rows;
    LabelSource cols;
  };
  std::shared_ptr<const State> state_;
};

}  // namespace dnmf
