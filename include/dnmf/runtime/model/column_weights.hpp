// What a weighted model keeps of its weights, and how it gives them to new rows.
#pragma once

#include <dnmf/solve/given.hpp>
#include <dnmf/solve/prepared.hpp>

namespace dnmf::detail {

/// Collective. The geometric mean of each column's weights above zero, on every process.
template <Scalar T>
std::vector<double> typical_weights(const AnyMatrix<T>& weights) {
  const Index n = weights.cols();
  std::vector<double> sums;
  together(weights.comm(), [&] {
    sums.resize(2 * n);
    for_each_line<T>(weights, {}, [&](int, const Line<T>& line) {
      for (Index e = 0; e < line.size; ++e) {
        if (!(line.values[e] > 0)) continue;
        const Index j = line.place(e).second;
        sums[j] += std::log(line.values[e]);
        sums[n + j] += 1;
      }
    });
  });
  sum_in_place(weights.comm(), sums);
  for (Index j = 0; j < n; ++j) sums[j] = sums[n + j] > 0 ? std::exp(sums[j] / sums[n + j]) : 0;
  sums.resize(n);
  return sums;
}

/// A matrix whose entries are the weights of their columns.
template <Scalar T>
class ColumnWeights final : public BatchSource<T> {
 public:
  /// `weights` is 1 x n. With `only_stored`, the result stores the same entries as `a` does.
  ColumnWeights(const AnyMatrix<T>& a, const GivenFactor& weights, bool only_stored)
      : a_(a), is_sparse_(only_stored && a_.is_sparse()), weights_(a.block().cols.size()) {
    weights.read({{0, 1}, a.block().cols}, {weights_.data(), 1, std::ssize(weights_)});
  }

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const double* const of_column = weights_.data() + (block.cols.begin - a_.block().cols.begin);
    if (!is_sparse_) {
      const DenseView<T> out = slot.dense(block.shape(), major());
      for_each_entry(out, [&](Index i, Index j, T) { out(i, j) = static_cast<T>(of_column[j]); });
      return out.as_const();
    }
    const auto places = std::get<SparseView<T>>(a_.read(block, room_));
    const auto out = slot.sparse(block.shape(), places.entries(), places.compressed);
    Index count = out.offsets[0] = 0;
    for (Index line = 0; line < places.lines(); ++line) {
      for (Index e = places.offsets[line]; e < places.offsets[line + 1]; ++e, ++count) {
        out.indices[count] = places.indices[e];
        out.values[count] = of_column[places.compressed == Axis::rows ? places.indices[e] : line];
      }
      out.offsets[line + 1] = count;
    }
    return out.view();
  }
  bool is_sparse() const override { return is_sparse_; }
  Axis major() const override { return a_.major(); }
  Index entries(Block block) const override {
    return is_sparse_ ? a_.entries(block) : block.shape().size();
  }

 private:
  BlockReader<T> a_;
  bool is_sparse_;
  std::vector<double> weights_;
  BatchSlot<T> room_;
};

/// Collective. The matrix with such weights. It is streamed like them, so that the plan counts
/// both.
template <Scalar T>
PreparedMatrix<T> with_column_weights(const PreparedMatrix<T>& matrix, const GivenFactor& weights,
                                      bool only_stored) {
  const AnyMatrix<T>& a = matrix.a;
  const auto streamed = [&](std::shared_ptr<BatchSource<T>> source) {
    return AnyMatrix<T>{a.comm(), a.layout(), StreamedBlock<T>{std::move(source)}};
  };
  PreparedMatrix<T> weighted{streamed(std::make_shared<BlockReader<T>>(a)), matrix.batcher};
  weighted.weights = streamed(together(
      a.comm(), [&] { return std::make_shared<ColumnWeights<T>>(a, weights, only_stored); }));
  return weighted;
}

}  // namespace dnmf::detail
