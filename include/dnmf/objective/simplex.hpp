#pragma once

#include <string>

namespace dnmf {

/// The constraint that each row of W, or each column of H, sums to 1, as shares of a whole do. An
/// empty line of A gets zeros instead. It needs the rule Hals, Newton or AutoRule.
struct Simplex {
  static constexpr bool sums_to_one = true;

  std::string name() const { return "simplex"; }
};

}  // namespace dnmf
