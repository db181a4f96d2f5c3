// A DistMatrix from an application's own decomposition, whatever that is.
#pragma once

#include <dnmf/matrix/renumbering.hpp>
#include <dnmf/matrix/wrap.hpp>

namespace dnmf {

/// The global number, from 0, of each of a process's lines along an axis.
template <Axis Along>
struct LineIds {
  template <std::ranges::input_range Numbers>
    requires std::integral<std::ranges::range_value_t<Numbers>>
  explicit LineIds(const Numbers& numbers) : ids(std::begin(numbers), std::end(numbers)) {}

  std::vector<Index> ids;
};
using RowIds = LineIds<Axis::rows>;
using ColumnIds = LineIds<Axis::cols>;

/// How the lines of a matrix that are in the order of their global numbers relate to the
/// application's. Every member is collective, but for the accessors.
class Numbering {
 public:
  template <Axis Along>
  Numbering(const AnyCommunicator& comm, const LineIds<Along>& lines)
      : axis_(Along),
        plan_(std::make_shared<detail::Renumbering>(comm, lines.ids,
                                                    Along == Axis::rows ? "row" : "column")) {}

  Axis axis() const { return axis_; }
  /// How many of the lines the application has on this process.
  Index own_lines() const { return plan_->own(); }
  /// Those that this process has in order.
  Range share() const { return plan_->share(); }

  /// A copy in order of something that has the application's lines: a block of A, or of a factor.
  template <Element T>
  DenseMatrix<std::remove_const_t<T>> ordered(DenseView<T> own) const {
    check(own.shape(), [&] { detail::check_strides(own); });
    const Layout layout = layout_for(own.shape());
    const auto block = detail::together(plan_->comm(), [&] {
      return DenseBlock<std::remove_const_t<T>>{layout.block(plan_->comm().rank()).shape(), axis_};
    });
    plan_->to_order(tall(own.as_const(), axis_), tall(block.mutable_view(), axis_));
    return {plan_->comm(), layout, block};
  }

  /// Writes the application's lines of something in order, of which this process has its share.
  template <Scalar T>
  void copy_own(DenseView<const T> ordered, DenseView<T> own) const {
    check(own.shape(), [&] {
      if (tall(ordered, axis_).shape() == Shape{share().size(), tall(own, axis_).cols}) return;
      detail::refuse("a block of ", own.shape(),
                     " has no room for this process's part of a factor ", "whose share here is ",
                     ordered.shape());
    });
    plan_->to_own(tall(ordered, axis_), tall(own, axis_));
  }

  /// Copies the application's entries again, after it has changed their values in place.
  void refresh() const { refresh_(); }

  /// A copy in order of the application's block, which `refresh` then follows. `look` gives the
  /// block as it is at present, and is collective.
  template <Scalar T>
  DenseMatrix<T> follow(const std::function<DenseView<const T>()>& look) {
    const DenseMatrix<T> matrix = ordered(look());
    refresh_ = [look, plan = plan_, axis = axis_, block = matrix.local()] {
      plan->to_order(tall(look(), axis), tall(block.mutable_view(), axis));
    };
    return matrix;
  }

  template <Scalar T>
  DistMatrix<SparseBlock<T>> follow(const std::function<SparseView<T>()>& look) {
    const SparseView<T> own = look();
    check(own.shape(), [&] {
      detail::check_structure(own);
      if (own.compressed == axis_) return;
      detail::refuse("a sparse block must be compressed along the lines that are numbered");
    });
    const Layout layout = layout_for(own.shape());
    BatchSlot<T> slot;
    SparseArrays<T> arrays;
    plan_->to_order<T>(own, [&](Index entries) {
      return arrays = slot.sparse(layout.block(plan_->comm().rank()).shape(), entries, axis_);
    });
    refresh_ = [look, plan = plan_, slot, arrays] {
      plan->to_order<T>(look(), [&](Index entries) {
        if (entries == arrays.view().entries()) return arrays;
        detail::refuse("the values of a sparse block may change in place, but not their places");
      });
    };
    return {plan_->comm(), layout, SparseBlock<T>{arrays.view(), slot.storage()}};
  }

 private:
  template <Element T>
  static DenseView<T> tall(DenseView<T> view, Axis axis) {
    return axis == Axis::rows ? view : view.transposed();
  }

  void check(Shape own, detail::FunctionRef<void()> more) const {
    const Index across = own.along(other(axis_)), widest = detail::max_of(plan_->comm(), across);
    detail::together(plan_->comm(), [&] {
      const Shape needed = Block::oriented(axis_, {0, own_lines()}, {0, widest}).shape();
      if (own != needed) {
        detail::refuse("this process's block is ", own,
                       " where its numbers and the other blocks need ", needed);
      }
      more();
    });
  }

  Layout layout_for(Shape own) const {
    const int size = plan_->comm().size();
    if (axis_ == Axis::rows) return {{size, 1}, plan_->bounds(), {0, own.cols}};
    return {{1, size}, {0, own.rows}, plan_->bounds()};
  }

  Axis axis_;
  std::shared_ptr<const detail::Renumbering> plan_;
  std::function<void()> refresh_ = [] {};
};

/// A matrix whose lines are in the order of their global numbers. So are its factors, checkpoints
/// and saved models, which therefore suit any other decomposition.
template <LocalBlock Local>
struct NumberedMatrix : DistMatrix<Local> {
  Numbering numbering;

  /// Collective. Writes the application's own rows of W or, with ColumnIds, its columns of H.
  void copy_own(const DenseMatrix<typename Local::value_type>& factor,
                DenseView<typename Local::value_type> to) const {
    numbering.copy_own(factor.local().view(), to);
  }
};

/// Collective. A matrix of which each process has any rows, with their global numbers; or any
/// columns. The entries are copied into order. Throws unless each number from 0 up comes once.
template <Element T, Axis Along>
NumberedMatrix<DenseBlock<std::remove_const_t<T>>> wrap(const AnyCommunicator& comm,
                                                        DenseView<T> mine,
                                                        const LineIds<Along>& lines) {
  Numbering numbering{comm, lines};
  const auto matrix = numbering.follow<std::remove_const_t<T>>([mine] { return mine.as_const(); });
  return {matrix, numbering};
}

/// As above, for a sparse block that is compressed along those lines.
template <Scalar T, Axis Along>
NumberedMatrix<SparseBlock<T>> wrap(const AnyCommunicator& comm, SparseView<T> mine,
                                    const LineIds<Along>& lines) {
  Numbering numbering{comm, lines};
  const auto matrix = numbering.follow<T>([mine] { return mine; });
  return {matrix, numbering};
}

}  // namespace dnmf
