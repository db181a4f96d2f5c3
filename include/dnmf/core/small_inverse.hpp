// The inverse of a Gram matrix of a factor, on the host.
#pragma once

#include <dnmf/core/function_ref.hpp>
#include <dnmf/core/view.hpp>

#include <cmath>
#include <utility>
#include <vector>

namespace dnmf::detail {

/// (G + ridge·I)⁻¹, by Gauss-Jordan elimination. That is positive definite, so no row need move and
/// no pivot is below the ridge.
class SmallInverse {
 public:
  SmallInverse(Index size, FunctionRef<double(Index, Index)> gram, double ridge)
      : size_(size), entries_(size * size) {
    const DenseView<double> m{entries_.data(), size, size};
    for_each_entry(m,
                   [&](Index j, Index l, double) { m(j, l) = gram(j, l) + (j == l ? ridge : 0); });
    for (Index j = 0; j < size; ++j) {
      const double pivot = std::max(m(j, j), ridge);
      log_determinant += std::log(pivot);
      m(j, j) = 1;
      for (Index l = 0; l < size; ++l) m(j, l) /= pivot;
      for (Index i = 0; i < size; ++i) {
        if (i == j) continue;
        const double share = std::exchange(m(i, j), 0);
        for (Index l = 0; l < size; ++l) m(i, l) -= share * m(j, l);
      }
    }
  }

  double operator()(Index j, Index l) const { return entries_[j * size_ + l]; }

  double log_determinant = 0;  ///< of G + ridge·I

 private:
  Index size_;
  std::vector<double> entries_;
};

}  // namespace dnmf::detail
