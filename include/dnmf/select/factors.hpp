// Small operations on the factors of finished fits.
#pragma once

#include <dnmf/solve/fitted_factors.hpp>

namespace dnmf::detail {

/// The rows of W, or of Hᵀ, that this process has.
struct FactorShare {
  AnyCommunicator comm = SelfCommunicator{};
  Range rows;
  Index all_rows = 0;
  bool counts = true;  ///< false where another process answers for the same rows
  /// Where to keep a factor that the plan wouldn't hold in memory.
  std::optional<std::filesystem::path> scratch;
  int threads = 1;

  /// Work on a factor is shared out, unless each thread is busy with a rank of its own.
  int free_threads() const { return omp_in_parallel() != 0 ? 1 : threads; }

  template <Scalar T>
  DenseBlock<T> zeros(Index rank) const {
    return padded_block<T>({rows.size(), rank}, scratch ? &*scratch : nullptr);
  }

  /// Collective. Totals over these rows become totals over all.
  std::vector<double> added_up(std::vector<double> totals) const {
    if (!counts) std::ranges::fill(totals, 0);
    sum_in_place(comm, totals);
    return totals;
  }

  /// Collective. The length of each column.
  template <Scalar T>
  std::vector<double> lengths(const DenseBlock<T>& tall) const {
    std::vector<double> lengths = added_up(column_totals(tall));
    lengths.erase(lengths.begin(), lengths.begin() + tall.shape().cols);
    for (double& length : lengths) length = std::sqrt(length);
    return lengths;
  }

  /// Collective. xᵀy, row by row.
  template <Scalar T>
  std::vector<double> products(const DenseBlock<T>& x, const DenseBlock<T>& y) const {
    const Index width = y.shape().cols;
    const Index size = x.shape().cols * width;
    std::vector<double> all(free_threads() * size);
    for_each_part(x, [&](DenseView<T> part, Range where) {
      share_out(free_threads(), part.rows, [&](int thread, Range some) {
        for_each_entry(part.slice_rows(some), [&](Index i, Index j, double value) {
          if (value == 0) return;
          const T* across = y.view().row(where.begin + some.begin + i);
          double* sums = all.data() + thread * size + j * width;
          DNMF_VECTORIZE()
          for (Index c = 0; c < width; ++c) sums[c] += value * across[c];
        });
      });
      y.storage().evict();
    });
    for (Index e = size; e < std::ssize(all); ++e) all[e % size] += all[e];
    all.resize(size);
    return added_up(std::move(all));
  }
};

using FactorShares = ByAxis<FactorShare>;

/// Those of the factors of a matrix.
template <Scalar T>
FactorShares shares_of(const AnyMatrix<T>& a,
                       const std::optional<std::filesystem::path>& scratch = {}) {
  const auto share = [&](Axis axis) {
    return FactorShare{.comm = a.comm(),
                       .rows = a.block().along(axis),
                       .all_rows = a.shape().along(axis),
                       .counts = a.layout().grid.position(a.comm().rank(), other(axis)) == 0,
                       .scratch = scratch};
  };
  return {share(Axis::rows), share(Axis::cols)};
}

/// 1 / length, but 0 for a dead component.
inline double reciprocal(double length) { return length > 0 ? 1 / length : 0; }

/// Moves a fit's factors to scratch files where the shares name a folder, since the plan of the
/// next fit counts on having the memory to itself.
template <Scalar T>
void set_aside(Factorization<T>& fit, const FactorShares& shares) {
  if (shares.rows.scratch) set_aside(fit, *shares.rows.scratch);
}

}  // namespace dnmf::detail
