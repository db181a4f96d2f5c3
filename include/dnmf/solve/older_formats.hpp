// All that it takes to open what earlier releases stored: checkpoints of version 1, and saved
// searches of versions 1 and 2.
#pragma once

#include <dnmf/solve/stored.hpp>

namespace dnmf::detail::older {

/// Collective. The fingerprint of the same known entries as `mine` in a dense matrix, with NaN for
/// the rest. The first release held every matrix with a mask like that, so it can't have been huge.
template <Scalar T>
std::uint64_t fingerprint_with_nan(std::uint64_t mine, const AnyMatrix<T>& a) {
  if (1.0 * a.rows() * a.cols() > 1e10) return mine;
  const Block block = a.block();
  std::uint64_t all_nan = 0;
  for (Index i = block.rows.begin; i < block.rows.end; ++i) {
    for (Index j = block.cols.begin; j < block.cols.end; ++j) {
      all_nan += checksum_term(std::numeric_limits<T>::quiet_NaN(), i, j);
    }
  }
  return mine + sum_of(a.comm(), all_nan);
}

/// In version 1 of a checkpoint, a rule's name also told how it stopped and what terms it had.
template <Scalar T>
std::string rule_name(const Problem<T>& problem) {
  std::string name = (problem.job.stop.by_rows ? "row-wise " : "") + problem.rule.name;
  if (const auto axis = problem.objective.simplex()) {
    name += axis == Axis::rows ? ", simplex w" : ", simplex h";
  }
  for (const Axis axis : both_axes) {
    for (const AnyTerm& term : problem.objective.terms[axis]) {
      if (term.add_bound && !term.uniform) name += ", " + term.name;
    }
  }
  return name;
}

/// The checksum of the settings in version 1 of a checkpoint.
template <Scalar T>
std::uint64_t checkpoint_settings(const Problem<T>& problem) {
  const Objective& objective = problem.objective;
  const Penalty w = objective.uniform(Axis::rows), h = objective.uniform(Axis::cols);
  Words words{word(problem.a.rows()),
              word(problem.a.cols()),
              sizeof(T),
              word(objective.beta),
              word(problem.rule.state_columns),
              problem.job.seed,
              word(objective.fixed.rows),
              word(objective.fixed.cols),
              word(w.l1),
              word(w.l2),
              word(h.l1),
              word(h.l2)};
  for (const unsigned char letter : rule_name(problem)) words.push_back(letter);
  for (const RunSpec& run : problem.job.runs) {
    words.insert(words.end(), {word(run.rank), word(run.number), word(Index(Start{run.start})),
                               word<Index>(run.holdout_fold.value_or(-1))});
  }
  return checksum_of(words);
}

}  // namespace dnmf::detail::older
