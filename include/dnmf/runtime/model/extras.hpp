// The matrices that a model may have beside its factors and their spreads.
#pragma once

#include <dnmf/matrix/dist_matrix.hpp>

#include <array>
#include <map>
#include <string_view>

namespace dnmf::detail {

struct ExtraKind {
  std::string_view name;  ///< which is its file's too
  Axis lines;             ///< of A, that it goes with
  /// Whether it is a table of errors, with a row for each of those lines. Otherwise it is shaped
  /// and laid out like their factor.
  bool is_table = false;
};

inline constexpr std::array<ExtraKind, 8> extra_kinds{{{"W_low", Axis::rows},
                                                       {"W_high", Axis::rows},
                                                       {"H_low", Axis::cols},
                                                       {"H_high", Axis::cols},
                                                       {"W_allowed", Axis::rows},
                                                       {"H_allowed", Axis::cols},
                                                       {"row_errors", Axis::rows, true},
                                                       {"column_errors", Axis::cols, true}}};

inline constexpr std::array error_columns{"relative_error", "cosine", "loss"};

/// By name, in the model's precision.
using Extras =
    std::map<std::string, std::variant<DenseMatrix<float>, DenseMatrix<double>>, std::less<>>;

/// Such as "W_low".
inline std::string extra_name(Axis axis, std::string_view ending) {
  return text(axis == Axis::rows ? "W_" : "H_", ending);
}

}  // namespace dnmf::detail
