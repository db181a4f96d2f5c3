// Pairs of things, one for each factor.
#pragma once

#include <dnmf/core/index.hpp>

#include <array>

namespace dnmf::detail {

/// One thing for the rows of A, and so for W, and one for its columns.
template <std::movable Thing>
struct ByAxis {
  Thing rows;
  Thing cols{};

  Thing& operator[](Axis axis) { return axis == Axis::rows ? rows : cols; }
  const Thing& operator[](Axis axis) const { return axis == Axis::rows ? rows : cols; }
};

inline constexpr std::array both_axes{Axis::rows, Axis::cols};

}  // namespace dnmf::detail
