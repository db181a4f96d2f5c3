// Adds up a long sum in stages, without which float would lose its last digits.
#pragma once

#include <dnmf/cpu/kernels/pack.hpp>
#include <dnmf/cpu/kernels/update.hpp>
#include <dnmf/cpu/workers.hpp>

namespace dnmf::detail {

/// Terms are added to `stage()`, and `end_stage` moves them on to the total. Each stage begins at
/// zero, so no term is added to a sum of many more.
template <Scalar T>
class StagedSum {
 public:
  /// For a sum that is too short to need stages: its terms go straight to the total.
  explicit StagedSum(DenseView<T> total) : total_(total), stage_(total) {}

  /// `total` has padded rows, and so does the stage, which is taken from `room`.
  StagedSum(DenseView<T> total, Isa isa, Scratch& room)
      : total_(total), stage_(room.matrix<T>(total.shape(), total.row_stride)), isa_(isa) {
    clear_rows(stage_);
  }

  /// The stage is column-major, with this many values from one column to the next.
  StagedSum(DenseView<T> total, Isa isa, Scratch& room, Index column_stride)
      : total_(total),
        stage_(room.matrix<T>(total.shape().transposed(), column_stride).transposed()),
        isa_(isa),
        is_turned_(true) {
    clear_rows(stage_.transposed());
  }

  DenseView<T> stage() const { return stage_; }

  void end_stage() const {
    if (stage_.data == total_.data) return;
    if (!is_turned_) {
      return run(isa_, Drain<T>{total_.data, stage_.data, total_.rows * total_.row_stride});
    }
    run(isa_, Pack<T>{total_, stage_, true});
    clear_rows(stage_.transposed());
  }

 private:
  DenseView<T> total_;
  DenseView<T> stage_;
  Isa isa_ = Isa::portable;
  bool is_turned_ = false;
};

}  // namespace dnmf::detail
