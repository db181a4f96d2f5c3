// A matrix that the caller already has, as the run-time layer takes it.
#pragma once

#include <dnmf/io/options.hpp>
#include <dnmf/matrix/compressed.hpp>
#include <dnmf/matrix/numbered.hpp>
#include <dnmf/matrix/own_block.hpp>

namespace dnmf {
namespace detail {

/// Marks a source that a model may share, and need not copy.
struct LastingLabels {
  LabelSource source;
  std::vector<std::string> operator()(Range range) const { return source(range); }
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

  /// A session of it takes and gives the application's own lines.
  template <LocalBlock Local>
  LabelledMatrix(const NumberedMatrix<Local>& matrix, LabelSource rows = {}, LabelSource cols = {})
      : state_(std::make_shared<const State>(State{AnyMatrix<typename Local::value_type>{matrix},
                                                   std::move(rows), std::move(cols),
                                                   matrix.numbering})) {}

  /// The same matrix, with other labels along an axis.
  LabelledMatrix with_labels(Axis axis, LabelSource labels) const {
    State changed = *state_;
    (axis == Axis::rows ? changed.rows : changed.cols) = std::move(labels);
    LabelledMatrix other = *this;
    other.state_ = std::make_shared<const State>(std::move(changed));
    return other;
  }

  const std::optional<Numbering>& numbering() const { return state_->numbering; }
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
    std::optional<Numbering> numbering{};
  };
  std::shared_ptr<const State> state_;
};

}  // namespace dnmf
