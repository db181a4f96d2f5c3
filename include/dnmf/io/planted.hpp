// Test matrices of known rank. Any block can be made on demand, and is the same whoever asks.
#pragma once

#include <dnmf/core/random.hpp>
#include <dnmf/io/matrix_file.hpp>
#include <dnmf/matrix/layout.hpp>
#include <dnmf/matrix/sparse.hpp>

namespace dnmf::detail {

struct Planting {
  Shape shape;
  Index rank = 1;
  double noise = 0.05;  ///< each entry is multiplied by a uniform factor in 1 ± noise
  std::uint64_t seed = 0;
  bool is_gaussian = false;  ///< whether W's columns are bell curves, and H is uniform
};

/// out[n] ← convert(u) for the uniform numbers u of a line's range, drawn four at a time.
template <std::invocable<double> Convert>
void draw_line(const Random& random, Index line, Range range, double* out, const Convert& convert) {
  for (Index at = range.begin; at < range.end;) {
    const auto four = random.bits(line, at / 4);
    const Index end = std::min(at / 4 * 4 + 4, range.end);
    for (; at < end; ++at) *out++ = convert(Random::unit(four.v[at % 4]));
  }
}

/// Mostly near zero, which makes components distinct.
inline double planted_weight(double uniform) { return uniform * uniform * uniform * uniform; }

/// The planted W and H, a line at a time.
class PlantedFactors {
 public:
  explicit PlantedFactors(const Planting& planting) : planting_(planting) {}

  /// The first `count` entries of a row of W. Gaussian features are those of Boureima et al.
  /// (2023): their means are evenly spaced, and each has fallen to 1/e halfway to the next.
  void row_of_w(Index row, Index count, double* out) const {
    if (!planting_.is_gaussian) return draw_line(of_w_, row, {0, count}, out, planted_weight);
    const double place = (row + 0.5) / planting_.shape.rows * count;
    for (Index c = 0; c < count; ++c) out[c] = std::exp(-std::pow(2 * (place - c - 0.5), 2));
  }

  void row_of_h(Index component, Range cols, double* out) const {
    draw_line(of_h_, component, cols, out, [&](double uniform) {
      return planting_.is_gaussian ? uniform : planted_weight(uniform);
    });
  }

 private:
  Planting planting_;
  Random of_w_{planting_.seed, Purpose::planted_w};
  Random of_h_{planting_.seed, Purpose::planted_h};
};

/// A matrix whose expectation is a product W H.
template <Scalar T>
class PlantedSource : public BatchSource<T> {
 public:
  /// Writes a whole row of W, for Axis::rows; or some columns of a row of H.
  virtual void true_row(Axis axis, Index row, Range cols, double* out) const = 0;
};

/// W, for Axis::rows, or H of such a matrix.
template <Scalar T>
class TrueFactor final : public BatchSource<T> {
 public:
  TrueFactor(std::shared_ptr<const PlantedSource<T>> a, Axis axis, Index rank)
      : a_(std::move(a)), axis_(axis), rank_(rank) {}

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const DenseView<T> out = slot.dense(block.shape());
    const Range made = axis_ == Axis::rows ? Range{0, rank_} : block.cols;
    std::vector<double> row(made.size());
    for (Index i = 0; i < out.rows; ++i) {
      a_->true_row(axis_, block.rows.begin + i, made, row.data());
      std::copy_n(row.data() + block.cols.begin - made.begin, out.cols, out.row(i));
    }
    return out.as_const();
  }

 private:
  std::shared_ptr<const PlantedSource<T>> a_;
  Axis axis_;
  Index rank_;
};

/// (W H) ∘ noise.
template <Scalar T>
class PlantedDense final : public PlantedSource<T> {
 public:
  explicit PlantedDense(const Planting& planting) : planting_(planting) {}

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const DenseView<T> out = slot.dense(block.shape());
    for_each_tile(block, Axis::rows, {128, tile_width}, default_threads(),
                  [&](int, Block where) { fill(where, out.slice(where.within(block))); });
    return out.as_const();
  }

  void true_row(Axis axis, Index row, Range cols, double* out) const override {
    axis == Axis::rows ? factors_.row_of_w(row, cols.end, out) : factors_.row_of_h(row, cols, out);
  }

 private:
  static constexpr Index tile_width = 256;

  void fill(Block where, DenseView<T> out) const {
    const Index rank = planting_.rank;
    std::vector<double> w(rank);
    std::vector<double> h(rank * out.cols);
    for (Index c = 0; c < rank; ++c) factors_.row_of_h(c, where.cols, &h[c * out.cols]);
    std::array<double, tile_width> noise;
    for (Index i = 0; i < out.rows; ++i) {
      factors_.row_of_w(where.rows.begin + i, rank, w.data());
      draw_line(of_noise_, where.rows.begin + i, where.cols, noise.data(),
                [&](double uniform) { return 1 + planting_.noise * (2 * uniform - 1); });
      std::array<double, tile_width> sums{};
      for (Index c = 0; c < rank; ++c) {
        DNMF_VECTORIZE()
        for (Index j = 0; j < out.cols; ++j) sums[j] += w[c] * h[c * out.cols + j];
      }
      for (Index j = 0; j < out.cols; ++j) out(i, j) = static_cast<T>(sums[j] * noise[j]);
    }
  }

  Planting planting_;
  PlantedFactors factors_{planting_};
  Random of_noise_{planting_.seed, Purpose::planted_noise};
};

/// Rows of (nearly) equally many non-zeros, whose expectation has the planted rank. Each component
/// is a band of columns; a row deals its entries among the bands by its weights in W, spreads them
/// at random over each band, and gives each its column's weight in H, times noise.
template <Scalar T>
class PlantedSparse final : public PlantedSource<T> {
 public:
  PlantedSparse(const Planting& planting, Index entries) : planting_(planting), entries_(entries) {}

  bool is_sparse() const override { return true; }
  Index entries(Block block) const override {
    return std::min(before(block.rows.end) - before(block.rows.begin), block.shape().size());
  }

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const Block lines{block.rows, {0, planting_.shape.cols}};
    const SparseArrays<T> out =
        (block == lines ? slot : lines_).sparse(lines.shape(), entries(lines));
    for (Index i = 0, first = before(block.rows.begin); i <= block.rows.size(); ++i) {
      out.offsets[i] = before(block.rows.begin + i) - first;
    }
    share_out(default_threads(), block.rows.size(), [&](int, Range mine) {
      std::vector<double> weights(band_count());
      for (Index i = mine.begin; i < mine.end; ++i) {
        fill_row(block.rows.begin + i, weights, {out.offsets[i], out.offsets[i + 1]}, out);
      }
    });
    return cut(out.view(), block.within(lines), slot);
  }

  /// A row of W has how many entries each band is expected to get, and H what one of those is
  /// expected to add to each column. That is close while rows fill little of a band.
  void true_row(Axis axis, Index row, Range cols, double* out) const override {
    std::fill_n(out, cols.size(), 0.0);
    if (axis == Axis::rows) {
      factors_.row_of_w(row, band_count(), out);
      const double scale =
          (before(row + 1) - before(row)) / std::accumulate(out, out + band_count(), 0.0);
      for (Index c = 0; c < band_count(); ++c) out[c] *= scale;
    } else if (row < band_count()) {
      const Range band = even_part(planting_.shape.cols, band_count(), row);
      const Range wanted = band.overlap(cols);
      for (Index j = wanted.begin; j < wanted.end; ++j) {
        out[j - cols.begin] = weight_of(j) / band.size();
      }
    }
  }

 private:
  Index band_count() const { return std::min(planting_.rank, planting_.shape.cols); }
  double weight_of(Index col) const {
    return 1 + 4 * planted_weight(Random::unit(scramble(h_key_ + col) >> 32U));
  }

  /// How many entries the rows before this one have.
  Index before(Index row) const {
    return static_cast<Index>(static_cast<__int128>(entries_) * row / planting_.shape.rows);
  }

  void fill_row(Index row, std::vector<double>& weights, Range left,
                const SparseArrays<T>& out) const {
    if (left.empty()) return;
    const Index bands = std::ssize(weights);
    factors_.row_of_w(row, bands, weights.data());
    double weight_left = std::accumulate(weights.begin(), weights.end(), 0.0);
    const double rounding = of_noise_.uniform(row);
    for (Index c = 0; c < bands && !left.empty(); weight_left -= weights[c++]) {
      const Range band = even_part(planting_.shape.cols, bands, c);
      const double share = weights[c] < weight_left ? weights[c] / weight_left : 1;
      const Index count =
          std::clamp(static_cast<Index>(share * static_cast<double>(left.size()) + rounding),
                     std::max<Index>(left.size() - (planting_.shape.cols - band.end), 0),
                     std::min(left.size(), band.size()));
      if (count > 0) fill_band(row, band, {left.begin, left.begin + count}, out);
      left.begin += count;
    }
  }

  /// One entry in each of some equal stretches of the band, so that they rise with no sorting.
  void fill_band(Index row, Range band, Range stored, const SparseArrays<T>& out) const {
    const Index stretch = band.size() / stored.size();
    const Index longer = band.size() % stored.size();
    for (Index n = 0, first = band.begin; n < stored.size(); ++n) {
      const std::uint64_t length = stretch + (n < longer ? 1 : 0);
      const auto drawn = of_places_.bits(row, first);
      const Index col = first + static_cast<Index>(drawn.v[0] * length >> 32U);
      out.indices[stored.begin + n] = static_cast<SparseIndex>(col);
      out.values[stored.begin + n] = static_cast<T>(
          weight_of(col) * (1 + planting_.noise * (2 * Random::unit(drawn.v[1]) - 1)));
      first += length;
    }
  }

  Planting planting_;
  Index entries_;
  PlantedFactors factors_{planting_};
  Random of_noise_{planting_.seed, Purpose::planted_noise};
  Random of_places_{planting_.seed, Purpose::planted_places};
  std::uint64_t h_key_ = Random{planting_.seed, Purpose::planted_h}.below(Index{1} << 62U, 0);
  BatchSlot<T> lines_;
};

}  // namespace dnmf::detail
