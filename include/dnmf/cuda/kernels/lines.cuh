// Kernels that walk a block as the application stores it, a line at a time.
#pragma once

#include <dnmf/cuda/kernels/sparse.cuh>
#include <dnmf/view/survey.hpp>

namespace dnmf::detail::gpu {

/// The rows or the columns of a block, dense or sparse.
template <Scalar T>
struct Lines {
  Axis axis;
  Block block;  ///< in the whole matrix
  Index count;
  Index width;
  const T* values;
  Index stride;          ///< of dense lines
  const Index* offsets;  ///< null for dense lines
  const SparseIndex* indices;

  /// Where a line's entries are in `values`.
  __device__ Range entries(Index line) const {
    if (offsets != nullptr) return {offsets[line], offsets[line + 1]};
    return {line * stride, line * stride + width};
  }
  __device__ Index index(Index line, Index entry) const {
    return offsets != nullptr ? indices[entry] : entry - line * stride;
  }
  /// An entry's row and column within the block.
  __device__ ByAxis<Index> place(Index line, Index entry) const {
    const Index across = index(line, entry);
    return axis == Axis::rows ? ByAxis<Index>{line, across} : ByAxis<Index>{across, line};
  }
};

/// Deals the lines out to warps. Where they are too few to fill the GPU, each is cut into `splits`
/// pieces that interleave. Piece number n is of line n mod count.
template <Scalar T>
struct WarpWalk {
  static constexpr int threads = 128;
  static constexpr int warps = threads / warp_size;

  Lines<T> lines;
  Index splits;

  __device__ static Index warp() { return Index{blockIdx.x} * warps + threadIdx.x / warp_size; }
  __device__ static Index step() { return Index{gridDim.x} * warps; }
  DNMF_HOST_DEVICE Index pieces() const { return lines.count * splits; }

  /// visit(line, entry) for this thread's entries of a piece.
  template <std::invocable<Index, Index> Visit>
  __device__ __forceinline__ void walk(Index piece, const Visit& visit) const {
    const Index line = piece % lines.count;
    const Range all = lines.entries(line);
    for (Index entry = all.begin + piece / lines.count * warp_size + threadIdx.x % warp_size;
         entry < all.end; entry += splits * warp_size) {
      visit(line, entry);
    }
  }
};

/// Each warp leaves a survey of its entries in `parts`, whose count of stored entries is NaN if the
/// rules forbid one. It reads the block once.
template <Scalar T>
struct SurveyLines : WarpWalk<T> {
  struct Shared {};

  SurveyRules rules;
  Survey* parts;

  __device__ void operator()(Shared& /*shared*/) const {
    const Lines<T>& lines = this->lines;
    Survey plain, all;  // The first can stay in registers, since no fold of it is picked out.
    for (Index piece = this->warp(); piece < this->pieces(); piece += this->step()) {
      this->walk(piece, [&](Index line, Index entry) {
        const T value = lines.values[entry];
        plain.add_entry(value, rules);
        if (!rules.allow(value)) plain.stored = NAN;
        if (!rules.first_fold.active()) return;
        const auto [i, j] = lines.place(line, entry);
        all.add_to_fold(value, lines.block.rows.begin + i, lines.block.cols.begin + j, rules);
      });
    }
    all.merge(plain);
#pragma unroll 1
    for (int bits = warp_size / 2; bits > 0; bits /= 2) all.merge(exchanged(all, bits));
    if (threadIdx.x % warp_size == 0) parts[this->warp()] = all;
  }

 private:
  __device__ static Survey exchanged(Survey survey, int bits) {
    double numbers[sizeof(Survey) / sizeof(double)];
    memcpy(numbers, &survey, sizeof survey);
    for (double& number : numbers) number = exchange_in_warp(number, bits);
    memcpy(&survey, numbers, sizeof survey);
    return survey;
  }
};

/// An EntryTerm whose arrays have been copied to the device.
template <Scalar T>
struct LineTerm {
  using Kind = typename EntryTerm<T>::Kind;

  Lines<T> lines;
  EntryTerm<T> term;
  Lines<T> weights{};  ///< with no values, if there are none
  Index column = 0;    ///< of a product

  __device__ double operator()(Index line, Index entry) const {
    const T value = lines.values[entry];
    if (term.kind == Kind::stored) return 1;
    const auto [i, j] = lines.place(line, entry);
    const Index at = weights.entries(line).begin + entry - lines.entries(line).begin;
    const double weight = weights.values != nullptr ? weights.values[at] : 1;
    if (term.factors.rows.cols > 0 && term.factors.cols.cols > 0)
      return of_fit(value, i, j, weight);
    if (std::isnan(value)) return 0;
    if (term.kind == Kind::nonzero) return value != 0 ? 1 : 0;
    if (term.kind == Kind::product) {
      const auto &x = term.factors.rows, &y = term.factors.cols;
      return 1.0 * value * (x.cols > 0 ? x(i, column) : y(j, column));
    }
    const double base = value * (term.row_scales != nullptr ? term.row_scales[i] : 1) -
                        (term.column_origins != nullptr ? term.column_origins[j] : 0);
    return weight * (term.power == 0 ? 1 : term.power == 1 ? base : base * base);
  }

 private:
  __device__ double of_fit(T value, Index i, Index j, double weight) const {
    const T *const x = term.factors.rows.row(i), *const y = term.factors.cols.row(j);
    const Index rank = term.factors.rows.cols;
    if (term.kind == Kind::unexplained) {
      Index l = 0;
      while (l < rank && (x[l] == 0 || y[l] == 0)) ++l;
      return value > 0 && l == rank ? 1 : 0;
    }
    const bool is_hidden =
        term.holdout.hides(lines.block.rows.begin + i, lines.block.cols.begin + j);
    if (term.kind == Kind::misfit) {
      return is_hidden ? 0 : weight * term.misfit(value, dot_of_rows<T, T>(x, y, rank));
    }
    if (term.holdout.active() && !is_hidden) return 0;
    const auto e = dot_of_rows<T, double>(x, y, rank);
    return (std::isnan(value) ? 0 : weight * (value - e) * (value - e)) -
           (term.less_zeros ? e * e : 0);
  }
};

/// sums[piece] ← the sum of that piece's terms.
template <Scalar T>
struct SumAlongLines : WarpWalk<T> {
  struct Shared {};

  LineTerm<T> term;
  double* sums;

  __device__ void operator()(Shared& /*shared*/) const {
    for (Index piece = this->warp(); piece < this->pieces(); piece += this->step()) {
      double sum = 0;
      this->walk(piece, [&](Index line, Index entry) { sum += term(line, entry); });
      sum = sum_over_team(sum, warp_size);
      if (threadIdx.x % warp_size == 0) sums[piece] = sum;
    }
  }
};

/// Each block takes sparse lines in turn, and adds their terms to its own row of `sums`, which
/// begins as zeros. The entries of one line never meet there, so no sum is atomic.
template <Scalar T>
struct SumAcrossSparseLines {
  static constexpr int threads = 128;
  struct Shared {};

  LineTerm<T> term;
  View<double> sums;

  __device__ void operator()(Shared& /*shared*/) const {
    for (Index line = blockIdx.x; line < term.lines.count; line += gridDim.x) {
      const Range all = term.lines.entries(line);
      for (Index entry = all.begin + threadIdx.x; entry < all.end; entry += threads) {
        sums(blockIdx.x, term.lines.indices[entry]) += term(line, entry);
      }
      __syncthreads();
    }
  }
};

/// The rows of `sums` add up to the sum of the terms at each index of the lines.
template <Scalar T>
void sum_across_lines(const DeviceStream& lane, LineTerm<T> term, View<double> sums) {
  if (term.lines.offsets != nullptr) {
    lane.clear(sums.data, values_in(sums) * size_of<double>);
    return launch(lane, sums.rows, SumAcrossSparseLines<T>{term, sums});
  }
  for_each(lane, sums.shape(), [=] __device__(Index part, Index index) {
    double sum = 0;
    for (Index line = part; line < term.lines.count; line += sums.rows) {
      sum += term(line, line * term.lines.stride + index);
    }
    sums(part, index) = sum;
  });
}

/// ChosenLines in device memory.
struct Choice {
  const Index* places;
  const double* scales;
};

template <Scalar T>
__device__ T changed_entry(T entry, double scale, EntryChange change) {
  const auto value = static_cast<T>(scale * entry);
  if (change == EntryChange::clip) return value < 0 ? 0 : value;
  if (change == EntryChange::none || !(value > 0)) return value;
  return change == EntryChange::root ? std::sqrt(value) : std::log1p(value);
}

/// out ← the chosen entries of dense lines, scaled and changed.
template <Scalar T>
void copy_dense(const DeviceStream& lane, Lines<T> lines, Choice along, Choice across,
                EntryChange change, View<T> out) {
  for_each(lane, out.shape(), [=] __device__(Index i, Index j) {
    const T value = lines.values[along.places[i] * lines.stride + across.places[j]];
    out(i, j) = changed_entry(value, along.scales[i] * across.scales[j], change);
  });
}

/// The same for sparse lines, with a thread for each. `across.places` has each old index's new one,
/// or −1. While `out` has no values, it only counts each line's entries, in the offset after it.
template <Scalar T>
void copy_sparse(const DeviceStream& lane, Lines<T> lines, Choice along, Choice across,
                 EntryChange change, SparseArrays<T> out) {
  for_each(lane, {out.shape.along(lines.axis), 1}, [=] __device__(Index i, Index) {
    const Range all = lines.entries(along.places[i]);
    Index next = out.values != nullptr ? out.offsets[i] : 0;
    for (Index entry = all.begin; entry < all.end; ++entry) {
      const Index j = across.places[lines.indices[entry]];
      if (j >= 0 && out.values != nullptr) {
        out.indices[next] = static_cast<SparseIndex>(j);
        out.values[next] =
            changed_entry(lines.values[entry], along.scales[i] * across.scales[j], change);
      }
      next += j >= 0 ? 1 : 0;
    }
    if (out.values == nullptr) out.offsets[i + 1] = next;
  });
}

}  // namespace dnmf::detail::gpu
