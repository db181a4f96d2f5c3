// The one view of A: every change that a matrix undergoes on its way into a fit.
#pragma once

#include <dnmf/view/on_device.hpp>

namespace dnmf::detail {

/// The layout that an input needs if its picked lines are to make a view with the layout `wanted`.
/// Where they are out of order, every process must reach all of them.
inline Layout layout_to_pick_from(Layout wanted, const Picks& rows, const Picks& cols) {
  const auto widen = [](std::vector<Index>& bounds, const Picks& picks) {
    if (!picks.rises()) bounds = {0, 0};
    for (Index& bound : bounds) bound = bound < picks.size() ? picks[bound] : picks.among();
    bounds.front() = 0;
    bounds.back() = picks.among();
  };
  widen(wanted.row_bounds, rows);
  widen(wanted.col_bounds, cols);
  return wanted;
}

/// A matrix with lines left out or reordered, entries hidden, and values changed. Describing one
/// reads nothing; `held` then applies it once, and `streamed` to each batch. Every process must
/// describe the same view. Only the calls that apply it are collective.
template <Scalar T>
class MatrixView {
 public:
  /// All of `a`, as it is.
  MatrixView(const AnyMatrix<T>& a, Budget budget)
      : MatrixView(a, a.layout(), Picks{a.rows()}, Picks{a.cols()}, std::move(budget)) {}

  /// Some lines of `a` in any order. `a` is laid out as layout_to_pick_from(layout, rows, cols).
  MatrixView(const AnyMatrix<T>& a, Layout layout, Picks rows, Picks cols, Budget budget)
      : recipe_{a, std::move(layout), std::move(rows), std::move(cols)},
        budget_(std::move(budget)) {}

  /// What `on_device` may use. Every process must have scanners, or none.
  DeviceRoom gpu{};

  const AnyMatrix<T>& input() const { return recipe_.input; }
  const AnyCommunicator& comm() const { return input().comm(); }
  const Layout& layout() const { return recipe_.layout; }
  Shape shape() const { return layout().shape(); }
  Block block() const { return recipe_.block(); }
  const Budget& budget() const { return budget_; }
  /// The input's lines that the view shows.
  const Picks& picks(Axis axis) const { return recipe_.picks(axis); }
  bool is_sparse() const { return !recipe_.mask && BlockReader<T>{input()}.is_sparse(); }
  bool changes_nothing() const { return recipe_.keeps_entries() && recipe_.steps.empty(); }
  /// How much of a streamed input this process has read through the view.
  Index bytes_read() const { return *bytes_read_; }

  /// Keeps some lines, in their order. Each stays with its process.
  void select(Axis axis, const Picks& kept) {
    if (!kept.is_all()) recipe_ = selected(std::move(recipe_), axis, kept);
  }

  /// Makes an entry NaN where `mask`, which has this view's layout, is zero or NaN. It takes
  /// effect before any step, and makes the view dense.
  void hide(const MatrixView& mask) {
    recipe_.mask = std::make_shared<ViewRecipe<T>>(mask.recipe_);
  }

  void add(ViewStep step) { recipe_.steps.push_back(std::move(step)); }

  /// Whether a MeasureRows waits for a read of whole rows, and the end of that wait.
  bool is_measuring() const { return std::ranges::any_of(recipe_.steps, is_measure); }
  void end_measuring() { std::erase_if(recipe_.steps, is_measure); }

  /// Tells the view that this process's block of it stores no more entries than this.
  void limit_entries(Index most) { most_entries_ = most; }

  /// Whether `held` could overwrite the input, and so needs no memory.
  bool fits_in_place() const {
    return recipe_.keeps_entries() && BlockReader<T>{input()}.storage().data() != nullptr;
  }

  /// At most how many bytes this process's block takes once it is held.
  Index bytes() const {
    if (!is_sparse()) return block().shape().size() * size_of<T>;
    const BlockReader<T> reader{input()};
    return BatchSlot<T>::sparse_bytes(block().along(reader.major()).size(),
                                      std::min(most_entries_, reader.entries(input().block())));
  }

  /// Makes any block of this process's share.
  std::shared_ptr<ViewSource<T>> source() const {
    return std::make_shared<ViewSource<T>>(recipe_, budget_, bytes_read_);
  }

  /// Collective. The view as a matrix whose batches are made when they are asked for.
  AnyMatrix<T> streamed() const {
    if (changes_nothing()) return input();
    return {comm(), layout(), together(comm(), [&] { return StreamedBlock<T>{source()}; })};
  }

  bool may_be_made_on_device() const { return suits_device(recipe_, gpu); }

  /// Collective. The view as a matrix on the GPUs that hold its input, if all of them can make it.
  std::optional<AnyMatrix<T>> on_device() const {
    if (gpu.scanners == nullptr) return std::nullopt;
    const auto made = together(comm(), [&] { return made_on_device(recipe_, gpu); });
    if (max_of<Index>(comm(), made ? 0 : 1) > 0) return std::nullopt;
    return AnyMatrix<T>{comm(), layout(), StreamedBlock<T>{made}};
  }

  /// Collective. The view as a matrix in memory. With `in_place`, a block that dnmf owns may be
  /// overwritten, and the view must not be used again. A wrapped buffer is never written to.
  AnyMatrix<T> held(bool in_place = false) const {
    return {comm(), layout(), together(comm(), [&]() -> AnyBlock<T> {
              if (changes_nothing() && !BlockReader<T>{input()}.streamed()) return input().local();
              return in_place && fits_in_place() ? overwritten() : copied();
            })};
  }

 private:
  static bool is_measure(const ViewStep& step) { return std::holds_alternative<MeasureRows>(step); }

  ViewRecipe<T> selected(ViewRecipe<T> view, Axis axis, const Picks& kept) const {
    const Index old_corner = view.block().along(axis).begin;
    for (Index& bound : axis == Axis::rows ? view.layout.row_bounds : view.layout.col_bounds) {
      bound = kept.before(bound);
    }
    (axis == Axis::rows ? view.rows : view.cols) = view.picks(axis).then(kept, budget_);
    if (view.mask) view.mask = std::make_shared<ViewRecipe<T>>(selected(*view.mask, axis, kept));
    const Range mine = view.block().along(axis);
    for (ViewStep& step : view.steps) {
      if (auto* const within = std::get_if<ScaleWithinGroups>(&step)) {
        if (axis == Axis::rows) {
          within->of_row = picked(within->of_row, kept, {0, kept.size()}, budget_);
        } else {
          within->factors =
              picked_by_group(within->factors, within->groups, kept, mine, budget_, old_corner);
        }
      }
      auto* const scale = std::get_if<ScaleLines>(&step);
      if (scale == nullptr || scale->axis != axis) continue;
      scale->factors = picked(scale->factors, kept, mine, budget_, old_corner);
    }
    return view;
  }

  AnyBlock<T> overwritten() const {
    for_each_line<T>(input(), {.threads = budget_.threads},
                     [&](int, const Line<T>& line) { recipe_.edit(line); });
    return input().local();
  }

  AnyBlock<T> copied() const {
    const auto batches = source();
    BatchSlot<T> slot;
    const Batch<T> whole =
        batches->read(block(), slot, std::min(most_entries_, batches->entries(block())));
    if (const auto* dense = std::get_if<DenseView<const T>>(&whole)) {
      return DenseBlock<T>{*dense, slot.storage()};
    }
    return SparseBlock<T>{std::get<SparseView<T>>(whole), slot.storage()};
  }

  ViewRecipe<T> recipe_;
  Budget budget_;
  Index most_entries_ = std::numeric_limits<Index>::max();
  std::shared_ptr<Index> bytes_read_ = std::make_shared<Index>(0);
};

/// Collective. A matrix with an edit made to each line as it is read.
template <Scalar T>
AnyMatrix<T> edited(const AnyMatrix<T>& a, const Budget& budget, EditLines<T> edit) {
  MatrixView<T> view{a, budget};
  view.add(ViewStep{std::in_place_type<EditLines<T>>, std::move(edit)});
  return view.streamed();
}

}  // namespace dnmf::detail
