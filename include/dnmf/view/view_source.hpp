// The batches of a view of A, made from its input a small piece at a time.
#pragma once

#include <dnmf/view/steps.hpp>

namespace dnmf::detail {

/// All that defines a view: lines are picked, then entries are hidden, and then the steps run.
template <Scalar T>
struct ViewRecipe {
  AnyMatrix<T> input;
  Layout layout;  ///< of the view; each process's block of it lies in its block of the input
  Picks rows;
  Picks cols;
  std::shared_ptr<const ViewRecipe> mask{};  ///< laid out alike; its zeros hide entries
  std::vector<ViewStep> steps{};

  const Picks& picks(Axis axis) const { return axis == Axis::rows ? rows : cols; }
  Block block() const { return layout.block(input.comm().rank()); }
  /// Whether the view has the input's own entries, if perhaps with other values.
  bool keeps_entries() const {
    return rows.is_all() && cols.is_all() && !mask && layout == input.layout();
  }

  /// Runs the steps on a line, whose values must be writable.
  void edit(const Line<T>& line) const {
    for (const ViewStep& step : steps) std::visit(LineEditor<T>{line, block(), rows, cols}, step);
  }
  void evict() const {
    rows.evict();
    cols.evict();
    for (const ViewStep& step : steps) {
      if (const auto* scale = std::get_if<ScaleLines>(&step)) scale->factors.evict();
      if (const auto* within = std::get_if<ScaleWithinGroups>(&step)) {
        within->of_row.evict();
        within->factors.evict();
      }
      if (const auto* measure = std::get_if<MeasureRows>(&step)) measure->factors.evict();
    }
  }
};

/// A sparse input gives sparse batches, with its stored zeros, unless entries are hidden.
template <Scalar T>
class ViewSource final : public BatchSource<T> {
 public:
  /// The bytes that are read from a streamed input are added to `bytes_read`.
  ViewSource(ViewRecipe<T> recipe, Budget budget, std::shared_ptr<Index> bytes_read)
      : view_(std::move(recipe)),
        budget_(std::move(budget)),
        input_(view_.input),
        axis_(input_.major()),
        lines_(view_.picks(axis_)),
        across_(view_.picks(other(axis_))),
        bytes_read_(std::move(bytes_read)) {
    if (view_.mask) mask_ = std::make_unique<ViewSource>(*view_.mask, budget_, bytes_read_);
    if (!input_.is_sparse() || view_.block().empty()) return;
    if (!across_.is_all()) invert_across();
    if (!lines_.rises()) count_entries();
  }

  bool is_sparse() const override { return input_.is_sparse() && !mask_; }
  Axis major() const override { return axis_; }

  Index entries(Block block) const override {
    if (!is_sparse() || block.empty()) return block.shape().size();
    const Range lines = block.within(view_.block()).along(axis_);
    return std::min(block.shape().size(),
                    lines_.rises() ? input_.entries(origin_of(block))
                                   : entries_before_[lines.end] - entries_before_[lines.begin]);
  }

  void read_ahead(Block block) override {
    if (lines_.rises() && !block.empty()) input_.read_ahead(origin_of(block));
  }

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    return read(block, slot, entries(block));
  }

  /// For a caller who knows that the block stores no more than `most_entries`.
  Batch<T> read(Block block, BatchSlot<T>& slot, Index most_entries) {
    if (!is_sparse()) {
      const DenseView<T> out = slot.dense(block.shape(), axis_);
      for_each_run(block, [&](const Run& run) {
        const DenseView<T> part = out.slice(run.where.within(block));
        fill(run, axis_ == Axis::rows ? part : part.transposed());
      });
      return out.as_const();
    }
    const SparseArrays<T> out = slot.sparse(block.shape(), most_entries, axis_);
    std::fill_n(out.offsets, block.along(axis_).size() + 1, 0);
    for_each_run(block, [&](const Run& run) {
      fill(run, out, run.where.within(block).along(axis_).begin, most_entries);
    });
    return out.view();
  }

 private:
  /// Consecutive lines of the view, and the piece of the input that holds them.
  struct Run {
    Block where;
    Block origin;
    Batch<T> piece;  ///< with its lines as rows
  };

  /// Whole lines are asked for where whole lines are wanted, since sources read those fastest.
  Range origin_across(Range wanted) const {
    const bool whole = !across_.is_all() && wanted == view_.block().along(other(axis_));
    return whole ? input_.block().along(other(axis_)) : across_.span_of(wanted);
  }
  Block origin_of(Block block) const {
    return Block::oriented(axis_, lines_.span_of(block.along(axis_)),
                           origin_across(block.along(other(axis_))));
  }

  void for_each_run(Block block, FunctionRef<void(const Run&)> visit) {
    if (block.empty()) return;
    const Range lines = block.along(axis_), across = block.along(other(axis_));
    const Range from = origin_across(across);
    for (Range next = lines; !next.empty(); next = {next.end, lines.end}) {
      if (!lines_.rises()) {
        next.end = next.begin + 1;
        while (next.end < lines.end && lines_[next.end] == lines_[next.end - 1] + 1) ++next.end;
      }
      const auto origin = [&] { return Block::oriented(axis_, lines_.span_of(next), from); };
      const auto bytes = [&] {
        return std::max(input_.bytes(origin()),
                        mask_ ? next.size() * across.size() * size_of<T> : 0);
      };
      while (next.size() > 1 && bytes() > budget_.piece_bytes()) next.end -= next.size() / 2;
      const Batch<T> piece = input_.read(origin(), piece_);
      if (input_.streamed()) *bytes_read_ += input_.stored_bytes(origin());
      visit({Block::oriented(axis_, next, across), origin(),
             axis_ == Axis::rows ? piece : transposed(piece)});
      view_.evict();
    }
  }

  /// Calls visit(line of the run, line of its piece), on threads if the run is worth it.
  template <std::invocable<Index, Index> Visit>
  void for_each_line_of(const Run& run, const Visit& visit) const {
    const Range lines = run.where.along(axis_);
    const Index first = run.origin.along(axis_).begin;
    const int threads = run.origin.shape().size() > 16_KiB ? budget_.threads : 1;
    share_out(threads, lines.size(), [&](int, Range part) {
      for (Index i = part.begin; i < part.end; ++i) visit(i, lines_[lines.begin + i] - first);
    });
  }

  /// Calls visit(index in the run, value) for the picked entries of a line of a sparse piece.
  template <std::invocable<Index, T> Visit>
  void for_each_picked(const Run& run, Index line, const Visit& visit) const {
    const SparseView<T> a = std::get<SparseView<T>>(run.piece);
    const Range across = run.where.along(other(axis_));
    const Index first = run.origin.within(input_.block()).along(other(axis_)).begin;
    const bool all = across_.is_all();
    for (Index e = a.offsets[line]; e < a.offsets[line + 1]; ++e) {
      const Index index = all ? a.indices[e] : places_[first + a.indices[e]] - across.begin;
      if (index >= 0 && index < across.size()) visit(index, a.values[e]);
    }
  }

  void edit(const Run& run, Index i, T* values, const SparseIndex* indices, Index size) const {
    view_.edit({.axis = axis_,
                .number = run.where.along(axis_).begin + i,
                .first = run.where.along(other(axis_)).begin,
                .values = values,
                .indices = indices,
                .size = size});
  }

  /// `out` has the run's lines as rows.
  void fill(const Run& run, DenseView<T> out) {
    const Index begin = run.where.along(other(axis_)).begin;
    const Index first = run.origin.along(other(axis_)).begin;
    const auto* dense = std::get_if<DenseView<const T>>(&run.piece);
    const Batch<T> mask = mask_ ? read_mask(run.where) : Batch<T>{};
    for_each_line_of(run, [&](Index i, Index line) {
      T* const values = out.row(i);
      if (dense == nullptr) {
        std::fill_n(values, out.cols, T{0});
        for_each_picked(run, line, [&](Index j, T value) { values[j] = value; });
      } else if (across_.is_all() && dense->col_stride == 1) {
        std::copy_n(dense->row(line), out.cols, values);
      } else {
        for (Index j = 0; j < out.cols; ++j) values[j] = (*dense)(line, across_[begin + j] - first);
      }
      if (mask_) hide(mask, i, {values, values + out.cols});
      edit(run, i, values, nullptr, out.cols);
    });
  }

  /// With the view's lines as rows.
  Batch<T> read_mask(Block block) {
    Batch<T> mask = mask_->read(block, mask_piece_);
    if (mask_->is_sparse() && mask_->major() != axis_) {
      mask = recompress(std::get<SparseView<T>>(mask), turned_mask_);
    }
    return axis_ == Axis::rows ? mask : transposed(mask);
  }

  /// Puts NaN wherever row i of a mask has a zero, a NaN or no entry.
  static void hide(const Batch<T>& mask, Index i, std::span<T> values) {
    Index next = 0;
    const auto hide_before = [&](Index end) {
      for (; next < end; ++next) values[next] = std::numeric_limits<T>::quiet_NaN();
    };
    const auto keep = [&](Index, Index j, T flag) {
      if (flag == 0 || std::isnan(flag)) return;
      hide_before(j);
      ++next;
    };
    if (const auto* dense = std::get_if<DenseView<const T>>(&mask)) {
      for_each_entry(dense->slice_rows({i, i + 1}), keep);
    } else {
      for_each_entry(std::get<SparseView<T>>(mask).slice_lines({i, i + 1}), keep);
    }
    hide_before(std::ssize(values));
  }

  /// The run begins at line `first` of `out`, whose earlier lines are filled.
  void fill(const Run& run, const SparseArrays<T>& out, Index first, Index most_entries) {
    Index* const offsets = out.offsets + first;
    const Index lines = run.where.along(axis_).size();
    const SparseView<T> piece = std::get<SparseView<T>>(run.piece);
    for_each_line_of(run, [&](Index i, Index line) {
      Index count = across_.is_all() ? piece.offsets[line + 1] - piece.offsets[line] : 0;
      if (!across_.is_all()) for_each_picked(run, line, [&](Index, T) { ++count; });
      offsets[i + 1] = count;
    });
    std::partial_sum(offsets, offsets + lines + 1, offsets);
    if (offsets[lines] > most_entries) refuse("a source gave more entries than it had announced");

    for_each_line_of(run, [&](Index i, Index line) {
      T* const values = out.values + offsets[i];
      SparseIndex* const indices = out.indices + offsets[i];
      Index size = 0;
      const auto store = [&](Index index, T value) {
        indices[size] = static_cast<SparseIndex>(index);
        values[size++] = value;
      };
      if (across_.is_all()) {
        size = offsets[i + 1] - offsets[i];
        std::copy_n(piece.indices + piece.offsets[line], size, indices);
        std::copy_n(piece.values + piece.offsets[line], size, values);
      } else if (across_.rises()) {
        for_each_picked(run, line, store);
      } else {
        std::vector<std::pair<Index, T>> entries;
        for_each_picked(run, line,
                        [&](Index index, T value) { entries.emplace_back(index, value); });
        std::ranges::sort(entries, {}, &std::pair<Index, T>::first);
        for (const auto& [index, value] : entries) store(index, value);
      }
      edit(run, i, values, indices, size);
    });
  }

  void invert_across() {
    const Range from = input_.block().along(other(axis_));
    places_ = {from.size(), budget_};
    for_each_evicting({0, from.size()}, [&](Index j) { places_[j] = -1; }, places_);
    for_each_evicting(
        view_.block().along(other(axis_)), [&](Index j) { places_[across_[j] - from.begin] = j; },
        places_, across_);
  }

  void count_entries() {
    const Range lines = view_.block().along(axis_), from = input_.block().along(other(axis_));
    entries_before_ = {lines.size() + 1, budget_};
    for_each_evicting(
        {0, lines.size()},
        [&](Index i) {
          const Range line = lines_.span_of(Range{i, i + 1}.shifted(lines.begin));
          entries_before_[i + 1] =
              entries_before_[i] + input_.entries(Block::oriented(axis_, line, from));
        },
        entries_before_, lines_);
  }

  ViewRecipe<T> view_;
  Budget budget_;
  BlockReader<T> input_;
  Axis axis_;  ///< that lines run along
  Picks lines_;
  Picks across_;
  PerLine<Index> places_;          ///< for each index of a sparse input, the view's, or −1
  PerLine<Index> entries_before_;  ///< each line of the view, where lines are out of order
  std::unique_ptr<ViewSource> mask_;
  BatchSlot<T> piece_;
  BatchSlot<T> mask_piece_;
  BatchSlot<T> turned_mask_;
  std::shared_ptr<Index> bytes_read_;
};

}  // namespace dnmf::detail
