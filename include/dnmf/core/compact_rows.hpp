// The shorter padding that the CPU allows for rows of very few columns.
#pragma once

#include <dnmf/core/loss.hpp>

namespace dnmf::detail {

/// Whether a row fits a 16-byte vector of floats. Padded to 32 bytes, the factors of a matrix with
/// few non-zeros for its size would be mostly padding, and are most of its job's memory.
constexpr bool is_short_row(Index columns, Index scalar_bytes) {
  return scalar_bytes == 4 && columns <= 4;
}

/// How much of a padded row the CPU's kernels read and write. Its factors and sums have no more.
constexpr Index compact(Index columns, Index scalar_bytes) {
  return is_short_row(columns, scalar_bytes) ? round_up(columns, 4) : padded(columns, scalar_bytes);
}

}  // namespace dnmf::detail
