// Decides when an online fit should try new modes.
#pragma once

#include <dnmf/online/options.hpp>

namespace dnmf::detail {

/// The lines come in eras. One begins when they are explained much worse than those before, and new
/// modes are tried each time that it has doubled in length. A checkpoint stores this as it is.
struct Eras {
  Index age = 0;       ///< the lines of the present era
  Index tried_at = 0;  ///< its age at the last try
  double errors = 0;   ///< this and the next two are sums over the lines since the last try
  double squares = 0;
  double lines = 0;
  double excess = 0;    ///< of the latest lines' errors: a cumulative sum, as in Page's test (1954)
  double patience = 1;  ///< doubles with each era that has brought no new modes

  /// Takes a piece's squared error, its sum of squares, and its number of lines.
  void note(double error, double size, Index count, double forgetting, bool may_surprise) {
    const double usual = squares > 0 ? std::max(errors / squares, tuning::least_unexplained) : 1;
    const double margin =
        std::min(tuning::surprising_rise * usual, tuning::surprising_fall * (1 - usual));
    excess = std::max(excess + error - (usual + std::max(margin, 0.0)) * size, 0.0);
    if (may_surprise && excess * lines > patience * tuning::surprising_lines * usual * squares) {
      age = tried_at = 0;
      patience *= 2;
    }
    age += count;
    errors = forgetting * errors + error;
    squares = forgetting * squares + size;
    lines = forgetting * lines + static_cast<double>(count);
  }

  bool is_due() const { return age >= 2 * tried_at; }
  /// Whether the next try is the first of its era.
  bool is_new() const { return tried_at == 0; }

  /// What is usual now follows from the modes' error on the reservoir.
  void note_try(bool succeeded, double error, double size, Index count) {
    tried_at = age;
    errors = error, squares = size, lines = static_cast<double>(count), excess = 0;
    if (succeeded) patience = 1;
  }
};

}  // namespace dnmf::detail
