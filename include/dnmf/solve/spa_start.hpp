// A start from the purest lines of A, by the successive projection algorithm (Gillis and Vavasis,
// 2014).
#pragma once

#include <dnmf/cpu/step.hpp>
#include <dnmf/solve/data_starts.hpp>

namespace dnmf::detail {
namespace linalg {

/// Takes the longest line of A, projects it out of all the others, and so on. A is never changed:
/// each step reads it once, for what the new direction takes from each length. All is collective.
template <Scalar T>
class Projections {
 public:
  /// With `is_affine`, each line gains a constant entry, so that a dark one stands out too. An
  /// empty line is no mixture of the others, and is never taken.
  Projections(const Operand<T>& a, Axis axis, Index rank, bool is_affine)
      : a_(a),
        axis_(axis),
        left_(a.template zeros<double>(a.local().along(axis), 1)),
        basis_(a.template zeros<double>(a.local().along(other(axis)), rank)),
        constants_(rank) {
    a.for_each_part(axis, [&](const Batch<T>& batch, Block place, Block part) {
      const Index first = place.along(axis).begin;
      for_each_entry_in(batch, part, [&](Index i, Index j, double value) {
        left_(first + (axis == Axis::rows ? i : j), 0) += value * value;
      });
    });
    a.sum_across(axis, left_);
    const double squares = a.total(axis, a.spill().sum(left_.values()));
    typical_length = std::sqrt(squares / a.matrix().shape().along(axis));
    constant_ = is_affine ? typical_length : 0;
    a.spill().for_each_row(left_.rows, [&](Index i) {
      left_(i, 0) = left_(i, 0) > 0 ? left_(i, 0) + constant_ * constant_ : -1;
    });
  }

  double typical_length = 0;

  /// Writes the next line to column c of `lines`, over the typical length, unless none is left.
  void take(Index c, const Owned<T>& lines) {
    const std::optional<Index> longest = find_longest();
    if (!longest) return;
    const Owned<T> line = read_line(*longest);
    a_.spill().for_each_row(line.rows, [&](Index j) {
      basis_(j, c) = line(j, 0) / typical_length;
      lines(j, c) = basis_(j, c);
    });
    if (c + 1 == basis_.cols) return;
    constants_[c] = constant_ / typical_length;
    orthonormalise(c);
    a_.spill().for_each_row(line.rows, [&](Index j) { line(j, 0) = basis_(j, c); });
    const Owned<T> along = a_.product(axis_, line.as_const());
    a_.spill().for_each_row(left_.rows, [&](Index i) {
      const double part = along(i, 0) + constant_ * constants_[c];
      if (left_(i, 0) >= 0) left_(i, 0) = std::max(left_(i, 0) - part * part, 0.0);
    });
  }

 private:
  /// The first of the lines that are the longest but for rounding. It is marked as taken.
  std::optional<Index> find_longest() {
    double most = -1;
    a_.spill().for_each_row(left_.rows, [&](Index i) { most = std::max(most, left_(i, 0)); });
    most = max_of(a_.comm(), most);
    if (most < 0) return std::nullopt;
    const double enough = std::max(most - resolution<T> * typical_length * typical_length, 0.0);
    const Range mine = a_.block().along(axis_);
    Index found = std::numeric_limits<Index>::max();
    a_.spill().for_each_row(left_.rows, [&](Index i) {
      if (left_(i, 0) >= enough) found = std::min(found, mine.begin + i);
    });
    found = -max_of(a_.comm(), -found);
    if (found >= mine.begin && found < mine.end) left_(found - mine.begin, 0) = -1;
    return found;
  }

  Owned<T> read_line(Index number) const {
    const Range across = a_.block().along(other(axis_));
    const Owned<T> line = a_.thin(across.size(), 1);
    const Block block =
        Block::oriented(axis_, a_.block().along(axis_).overlap({number, number + 1}), across);
    together(a_.comm(), [&] {
      if (block.empty()) return;
      BlockReader<T> reader{a_.matrix()};
      BatchSlot<T> slot;
      for_each_entry_in(reader.read(block, slot), Block::whole(block.shape()),
                        [&](Index i, Index j, T value) { line(i + j, 0) = value; });
    });
    a_.sum_across(other(axis_), line);
    return line;
  }

  /// Gram-Schmidt, twice over. A line that the earlier ones span becomes zero.
  void orthonormalise(Index c) {
    for (int round = 0; round < 3; ++round) {
      std::vector<double> dots(c + 1);
      a_.spill().for_each_row(basis_.rows, [&](Index j) {
        for (Index l = 0; l <= c; ++l) dots[l] += basis_(j, l) * basis_(j, c);
      });
      a_.total(other(axis_), dots);
      for (Index l = 0; l <= c; ++l) dots[l] += constants_[l] * constants_[c];
      const double length = std::sqrt(dots[c]);
      const double scale = round < 2 ? 1 : length > resolution<T> ? 1 / length : 0;
      const auto project = [&](double* row) {
        row[c] = scale * (row[c] - std::inner_product(row, row + c, dots.begin(), 0.0));
      };
      a_.spill().for_each_row(basis_.rows, [&](Index j) { project(basis_.row(j)); });
      project(constants_.data());
    }
  }

  const Operand<T>& a_;
  Axis axis_;
  Owned<double> left_;  ///< the square of each line's length outside the basis; −1 once it is taken
  Owned<double> basis_;
  std::vector<double> constants_;  ///< the last entry of each vector of the basis
  double constant_ = 0;
};

/// Collective. For each line of A along `axis`, the non-negative mixture of the columns of `pure`
/// that is nearest to it.
template <Scalar T>
Owned<T> nearest_mixtures(const Operand<T>& a, Axis axis, const Owned<T>& pure) {
  constexpr int sweeps = 40;
  const Index k = pure.cols;
  const Owned<T> p = a.product(axis, pure.as_const()), x = a.thin(p.rows, k);
  const Owned<T> gram = padded_zeros<T>(k, k);
  Workers workers{a.threads(), best_isa()};
  a.spill().for_each_piece(
      pure.rows, [&](Range rows) { CpuStep<T>{workers[0]}.gram(pure.slice_rows(rows), gram); });
  sum_in_place(a.parts(other(axis)), std::span<T>(gram.data, k * gram.row_stride));
  a.spill().for_each_piece(x.rows, [&](Range piece) {
    workers.share(workers.size(), piece.size(), 96, [&](Worker& worker, Range part) {
      const Range rows = part.shifted(piece.begin);
      CpuStep<T>{worker}.coordinate_sweeps(x.slice_rows(rows), p.slice_rows(rows), gram, sweeps);
    });
  });
  return x;
}

}  // namespace linalg

/// Collective. H is the purest rows of A, and W their best mixtures. Where the lines of `simplex`
/// must be shares that sum to 1, the purest of those lines are taken, at their own size. Zeros
/// become small, so that a multiplicative rule can move them.
template <Scalar T>
FactorPair<T> spa_start(const AnyMatrix<T>& matrix, const DataStart& how) {
  const std::optional<Axis> simplex = how.simplex;
  constexpr double small = 1e-3;
  const Axis axis = simplex.value_or(Axis::rows);
  const Index line_bytes = 2 * padded(std::max<Index>(how.rank, 1), 4) * size_of<double> + 64;
  const auto a = linalg::operand_for(matrix, how, line_bytes, line_bytes);
  const auto pure = a.thin(a.local().along(other(axis)), how.rank);
  linalg::Projections<T> projections{a, axis, how.rank, simplex.has_value()};
  for (Index c = 0; c < how.rank; ++c) projections.take(c, pure);

  const auto finish = [&](Axis along, const linalg::Owned<T>& tall, double scale, double typical) {
    const linalg::Jitter jitter{how, along, a.block()};
    a.spill().for_each_entry(tall, [&](Index i, Index c, double value) {
      tall(i, c) = static_cast<T>(scale * std::max(value, small * typical * jitter(i, c)));
    });
    return linalg::as_factor(matrix, along, tall);
  };
  const double length = projections.typical_length, size = simplex ? length : std::sqrt(length);
  const auto shares =
      finish(axis, linalg::nearest_mixtures(a, axis, pure), 1 / size, length / how.rank);
  const auto lines =
      finish(other(axis), pure, size, 1 / std::sqrt(matrix.shape().along(other(axis))));
  return axis == Axis::rows ? FactorPair<T>{shares, lines} : FactorPair<T>{lines, shares};
}

}  // namespace dnmf::detail
