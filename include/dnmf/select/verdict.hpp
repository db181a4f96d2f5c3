// From what the runs of each rank showed to a choice, its reasons, and the ranks to try next.
#pragma once

#include <dnmf/select/floor.hpp>
#include <dnmf/select/measures.hpp>
#include <dnmf/select/statistics.hpp>

#include <iomanip>
#include <map>

namespace dnmf::detail {

/// What the verdict rests on.
struct Evidence {
  std::map<Index, RankScore> scores;  ///< of the ranks that were tried
  std::map<Index, double> losses;     ///< of the best run of those, and of the rank below each
  std::map<Index, std::vector<double>> column_errors;  ///< only where there is no hold-out
  Index highest_possible = largest_rank;               ///< the lines that are not empty
  std::optional<Floor> floor{};

  /// By how much a rank lowers the loss of the rank below it. It is NaN if one is not known.
  double gain(Index rank) const {
    if (!losses.contains(rank) || !losses.contains(rank - 1)) return std::nan("");
    return std::max(losses.at(rank - 1) - losses.at(rank), 0.0);
  }
  /// How sharply the loss curve bends at a rank: its gain over that of the next, or NaN.
  double bend(Index rank) const { return gain(rank) == 0 ? 0 : gain(rank) / gain(rank + 1); }
};

struct Verdict {
  std::optional<Index> rank;
  std::vector<Index> candidates;
  std::string reasons;
  bool unique = true;
};

/// For each bin of lines, the logarithm of a rival's held-out errors over a rank's. Errors below
/// 0.01% of the baseline's tell only of how far the runs had converged.
inline std::vector<double> log_ratios(const std::vector<double>& errors,
                                      const std::vector<double>& rival,
                                      const std::vector<double>& baseline) {
  const double least = 1e-4 * mean(baseline);
  std::vector<double> ratios;
  for (std::size_t bin = 0; bin < errors.size(); ++bin) {
    const double ours = errors[bin] + least, theirs = rival[bin] + least;
    if (ours > 0 && theirs > 0) ratios.push_back(std::log(theirs / ours));
  }
  return ratios;
}

/// How much better one rank predicts held-out entries than another, as the t statistic of the
/// `log_ratios`, so that no few lines can rule it. An odd row spoils the errors of every column and
/// an odd column those of every row, so the axis that favours the rank is taken.
inline double advantage(const LineBins& errors, const LineBins& rival, const LineBins& baseline) {
  const auto along = [&](Axis axis) {
    return t_statistic(log_ratios(errors[axis], rival[axis], baseline[axis]), 1e-4);
  };
  return std::max(along(Axis::rows), along(Axis::cols));
}

/// The geometric mean of the same ratios against the baseline, the other way up.
inline double share_of_baseline(const LineBins& errors, const LineBins& baseline) {
  const auto along = [&](Axis axis) {
    return std::exp(-mean(log_ratios(errors[axis], baseline[axis], baseline[axis])));
  };
  return std::min(along(Axis::rows), along(Axis::cols));
}

inline std::string two_places(double value) {
  return text(std::fixed, std::setprecision(2), value);
}

/// "rank 3", "ranks 3 and 5" or "ranks 1, 3 and 5".
inline std::string rank_list(std::vector<Index> ranks) {
  std::ranges::sort(ranks);
  std::string words = ranks.size() > 1 ? "ranks " : "rank ";
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    words += text(i == 0 ? "" : i + 1 == ranks.size() ? " and " : ", ", ranks[i]);
  }
  return words;
}

/// What to do about a choice at an end of the range.
inline std::string range_advice(const Evidence& evidence, const SelectOptions& options,
                                std::optional<Index> rank) {
  std::string advice;
  if (rank == options.max_rank && rank < evidence.highest_possible) {
    advice += " No higher rank was tried, so widen the range upward.";
  }
  if (rank.value_or(options.min_rank) == options.min_rank &&
      options.min_rank > baseline_rank(options) + 1) {
    advice += text(" The range begins at ", options.min_rank, ", so widen it downward.");
  }
  return advice;
}

/// NMFk's rule: the largest stable rank whose columns fit significantly better than those of the
/// stable rank before it.
inline Verdict published_verdict(const Evidence& evidence, const SelectOptions& options) {
  std::string reasons = options.criterion == Criterion::published
                            ? "By the published rule: "
                            : "This loss has no hold-out on a sparse matrix, so by the published "
                              "rule: ";
  std::optional<Index> chosen, before;
  std::string comparison = "no higher stable rank lowers the columns' errors significantly";
  for (const auto& [rank, score] : evidence.scores) {
    if (score.stability() < options.threshold) continue;
    if (!before) chosen = rank;
    if (before) {
      std::vector<double> changes = evidence.column_errors.at(rank);
      std::ranges::transform(changes, evidence.column_errors.at(*before), changes.begin(),
                             std::minus{});
      if (const double p = wilcoxon_p_value(changes); p <= 0.05) {
        chosen = rank;
        comparison = text(
            "it is the highest stable rank whose columns' errors are significantly below those of "
            "the stable rank before it (",
            *before, "; p ", p < 0.001 ? "< 0.001" : text("= ", std::setprecision(2), p), ")");
      }
    }
    before = rank;
  }
  reasons += chosen
                 ? text("rank ", *chosen, " has a stability of ",
                        two_places(evidence.scores.at(*chosen).stability()), ", and ", comparison)
                 : text("no rank reaches a stability of ", options.threshold);
  return {chosen, chosen ? std::vector{*chosen} : std::vector<Index>{},
          reasons + "." + range_advice(evidence, options, chosen)};
}

/// The default rule. Stability chooses: the answer is the highest stable rank, unless held-out
/// entries or an elbow below it veto that. But it is never below the count that a floor gives.
class StabilityRule {
 public:
  /// The `advantage` of the first rank over the second. It is asked only where it can matter.
  using Comparison = FunctionRef<double(Index, Index)>;

  StabilityRule(const Evidence& evidence, const SelectOptions& options, Comparison compare)
      : evidence_(evidence), options_(options), compare_(compare), base_(baseline_rank(options)) {}

  Verdict verdict() const {
    const Choice choice = choose();
    if (choice.is_by_floor) return on_floor(choice);
    return choice.rank > base_ ? accept(choice) : without_stable_rank(choice.vetoes);
  }

  /// The ranks whose stability more runs might move across the threshold, and so change the answer.
  /// The likeliest is first.
  std::vector<Index> close_ranks() const {
    const Index answer = choose().rank;
    std::vector<Index> close;
    for (Index vetoes = 0; const auto& [rank, score] : evidence_.scores) {
      if (rank < answer || rank == base_ || vetoes == tuning::most_vetoes) continue;
      const bool is_settled = errors_from_threshold(rank) >= tuning::settled_errors;
      if (is_settled && (rank == answer || !is_stable(rank))) continue;
      const bool matters = !is_settled && choose({rank}).rank != answer;
      if (matters) close.push_back(rank);
      vetoes = matters || rank == answer ? 0 : vetoes + 1;
    }
    std::ranges::sort(close, {}, [&](Index k) { return std::pair{errors_from_threshold(k), k}; });
    return close;
  }

 private:
  struct Choice {
    Index rank = 0;               ///< the baseline, if no higher rank will do
    Index below = 0;              ///< the stable rank before it
    std::vector<Index> beaten{};  ///< the ranks that it was found to predict better than
    std::string vetoes{};         ///< of higher stable ranks
    bool is_by_floor = false;
  };

  double stability(Index rank) const { return evidence_.scores.at(rank).stability(); }
  double needed(Index rank) const {
    return options_.threshold +
           (evidence_.scores.at(rank).runs > options_.runs ? tuning::close_margin : 0);
  }
  bool is_stable(Index rank) const { return stability(rank) >= needed(rank); }
  bool is_firm(Index rank) const {
    return stability(rank) >= options_.threshold + tuning::firm_margin;
  }

  /// Runs either agree with most or find another solution, so the standard error of a stability is
  /// that of a share of them. It is taken halfway to the threshold.
  double errors_from_threshold(Index rank) const {
    const RankScore& score = evidence_.scores.at(rank);
    // The few best runs of a rank may agree by luck, unless the loss curve speaks for it too.
    const bool is_telling =
        4 * score.left_out <= score.runs || evidence_.bend(rank) >= tuning::elbow;
    if (is_telling && score.stability() >= std::max(tuning::unanimous, needed(rank)))
      return tuning::settled_errors;
    const double halfway = (score.stability() + needed(rank)) / 2;
    const double share = std::clamp((1 - halfway) / tuning::loss_for_dissent, 0.01, 0.5);
    const double variance = share * (1 - share) / std::max<Index>(score.runs - score.left_out, 1);
    return std::abs(score.stability() - needed(rank)) /
           (tuning::loss_for_dissent * std::sqrt(variance));
  }

  /// The count that a floor gives, or 0. That of the singular values holds if the runs reach it.
  /// Without one, the gains may level off after a rank that is nearly stable.
  Index floor_rank() const {
    const std::optional<Floor>& floor = evidence_.floor;
    if (floor && floor->rank > base_ && evidence_.scores.contains(floor->rank) &&
        evidence_.scores.at(floor->rank).relative_error <= floor->relative_error) {
      return floor->rank;
    }
    Index last = 0;
    for (const auto& [rank, score] : evidence_.scores) {
      const bool levels_off = evidence_.bend(rank) >= tuning::elbow &&
                              evidence_.bend(rank + 1) < tuning::level_bend &&
                              evidence_.bend(rank + 2) < tuning::level_bend;
      if (rank > base_ && levels_off &&
          score.stability() >= options_.threshold - tuning::firm_margin)
        last = rank;
    }
    return last;
  }

  /// Noise that is never negative has a mean, which is one more singular value above the floor. It
  /// follows the elbow of the true rank, and explains little more than the noise leaves.
  bool is_offset(Index floor, Index answer) const {
    if (floor != answer + 1 || !evidence_.floor || evidence_.floor->rank != floor) return false;
    return evidence_.scores.contains(answer) && !(evidence_.bend(answer) < tuning::elbow) &&
           evidence_.scores.at(answer).relative_error <
               tuning::offset_error * evidence_.floor->least_error;
  }

  /// The answer, or what it would be if some ranks were on the other side of the threshold.
  Choice choose(const std::set<Index>& flipped = {}) const {
    std::vector<Index> stable{base_};
    for (const auto& [rank, score] : evidence_.scores) {
      if (rank > base_ && is_stable(rank) != flipped.contains(rank)) stable.push_back(rank);
    }
    const Index floor = floor_rank();
    const bool may_rotate = std::ranges::count(stable, floor) == 0;

    Choice choice{base_};
    for (Index count = 0; stable.size() > 1; stable.pop_back()) {
      const Index rank = stable.back();
      std::vector<Index> beaten;
      const std::string objection = objection_to(stable, beaten);
      if (objection.empty()) {
        choice = {rank, stable[stable.size() - 2], beaten, choice.vetoes};
        break;
      }
      if (count++ < 3) {
        choice.vetoes += text(" Rank ", rank, " is stable (", two_places(stability(rank)),
                              "), but ", objection, ".");
      }
    }
    if (!may_rotate || floor <= choice.rank || is_offset(floor, choice.rank)) return choice;
    if (!(compare_(floor, choice.rank) > tuning::significant_advantage)) return choice;
    return {.rank = floor, .below = choice.rank, .is_by_floor = true};
  }

  /// Past an elbow, components go on fitting the small variations of measured data, and now and
  /// then all runs pick the same one. Such a rank gains about as much as the next does, or is only
  /// just stable and follows an unstable one.
  bool lies_past_elbow(Index rank, Index lower) const {
    if (!(evidence_.bend(lower) >= tuning::elbow) || evidence_.bend(rank) >= tuning::elbow)
      return false;
    return evidence_.bend(rank) < tuning::bend_past_elbow || (rank > lower + 1 && !is_firm(rank));
  }

  /// Why the last of the stable ranks can't be the answer, or nothing.
  std::string objection_to(std::span<const Index> stable, std::vector<Index>& beaten) const {
    const Index rank = stable.back(), below = stable[stable.size() - 2];
    if (below > base_ && lies_past_elbow(rank, below)) {
      return text("it lies past the elbow of the error at rank ", below);
    }
    if (const Index floor = floor_rank(); floor > 0 && floor < rank && !is_firm(rank) &&
                                          evidence_.bend(floor) >= tuning::elbow &&
                                          !(evidence_.bend(rank) >= tuning::elbow)) {
      return text("only just, and it lies past the floor of the error at rank ", floor);
    }
    bool decided = false;
    for (Index i = std::ssize(stable) - 2; i >= 0; --i) {
      if (decided && i > 0) continue;
      const double advantage = compare_(rank, stable[i]);
      if (!(advantage > (i == 0 ? tuning::significant_advantage : tuning::clear_advantage))) {
        return text("it doesn't predict held-out entries clearly better than rank ", stable[i]);
      }
      beaten.push_back(stable[i]);
      decided = advantage >= tuning::decisive_advantage;
    }
    return "";
  }

  /// Whether a rank is stable, or stands out on the loss curve: a little if it comes right after
  /// `chosen`, and else as an elbow. Bends among gains that are next to nothing don't count.
  bool is_promising(Index rank, Index chosen) const {
    if (is_stable(rank)) return true;
    if (evidence_.gain(rank) < tuning::least_telling_gain * evidence_.gain(chosen)) return false;
    return evidence_.bend(rank) >= (rank == chosen + 1 ? tuning::promising_bend : tuning::elbow);
  }

  static void add_candidate(Index rank, std::vector<Index>& candidates) {
    if (candidates.size() == tuning::most_candidates) return;
    if (std::ranges::count(candidates, rank) == 0) candidates.push_back(rank);
  }

  /// Adds the answers that another seed might give, the likeliest first. A close answer may fall to
  /// a rank that is close too, and so on down.
  void add_close_candidates(std::vector<Index>& candidates) const {
    std::vector<std::pair<double, Index>> answers;  // each after its squared standard errors
    const auto squared_errors = [&](Index rank) {
      return std::pow(errors_from_threshold(rank), 2);
    };
    for (const Index close : close_ranks())
      answers.emplace_back(squared_errors(close), choose({close}).rank);
    std::set<Index> fallen;
    double sum = 0;
    for (Index rank = choose().rank; rank > base_ && is_stable(rank) && !fallen.contains(rank);) {
      sum += squared_errors(rank);
      if (sum >= std::pow(tuning::settled_errors, 2)) break;
      fallen.insert(rank);
      rank = choose(fallen).rank;
      answers.emplace_back(sum, rank);
    }
    std::ranges::sort(answers);
    for (const auto& [errors, answer] : answers) {
      if (evidence_.scores.contains(answer)) add_candidate(answer, candidates);
    }
  }

  /// Adds the promising ranks above `chosen` whose advantage over it is more than `least`.
  void add_higher_candidates(Index chosen, double least, std::vector<Index>& candidates) const {
    for (const auto& [rank, score] : evidence_.scores) {
      if (rank <= chosen || candidates.size() == tuning::most_candidates) continue;
      if (is_promising(rank, chosen) && compare_(rank, chosen) > least) {
        add_candidate(rank, candidates);
      }
    }
  }

  Verdict concluded(std::optional<Index> rank, const std::vector<Index>& candidates,
                    std::string reasons) const {
    const std::vector<Index> others(candidates.begin() + (rank ? 1 : 0), candidates.end());
    if (!others.empty()) {
      reasons += text(rank ? " It is a close call: the" : " The", " evidence leaves ",
                      rank_list(others), " open.");
    }
    return {rank, candidates, reasons + range_advice(evidence_, options_, rank)};
  }

  Verdict on_floor(const Choice& choice) const {
    const Index rank = choice.rank;
    std::vector<Index> candidates{rank};
    add_close_candidates(candidates);
    Verdict verdict = concluded(
        rank, candidates,
        text("There are ", rank, " components: after so many the error drops to a flat floor, ",
             "and rank ", rank, " predicts held-out entries better than rank ", choice.below,
             ". But they are not unique: the runs fit alike with different components (stability ",
             two_places(stability(rank)), "), so don't interpret one of them without a constraint ",
             "or some known components."));
    verdict.unique = false;
    return verdict;
  }

  Verdict accept(const Choice& choice) const {
    const auto& [rank, below, beaten, vetoes, is_by_floor] = choice;
    std::vector<Index> candidates{rank};
    add_close_candidates(candidates);
    if (evidence_.scores.contains(below) && compare_(rank, below) < tuning::decisive_advantage) {
      add_candidate(below, candidates);
    }
    add_higher_candidates(rank, -tuning::significant_advantage, candidates);
    const bool is_highest = vetoes.empty() && rank < evidence_.scores.rbegin()->first;
    return concluded(
        rank, candidates,
        text("The components of rank ", rank, " come back from run to run (stability ",
             two_places(stability(rank)), "), and it predicts held-out entries better than ",
             rank_list(beaten), ".", is_highest ? " No higher rank that was tried is stable." : "",
             vetoes));
  }

  /// The answer is the baseline, but only if there is no sign of structure beyond it.
  Verdict without_stable_rank(const std::string& vetoes) const {
    const bool tried_base = evidence_.scores.contains(base_) && is_stable(base_);
    const auto next = evidence_.scores.upper_bound(base_);
    std::vector<Index> candidates;
    std::string reasons = text("Only rank ", base_, " was tried.");
    if (next != evidence_.scores.end()) {
      reasons =
          text("No rank above ", base_, " that was tried is ",
               vetoes.empty() ? "stable" : "both stable and of use for prediction", ".", vetoes);
      if (!is_stable(next->first) && compare_(next->first, base_) > tuning::significant_advantage) {
        add_close_candidates(candidates);
        add_higher_candidates(base_, tuning::significant_advantage, candidates);
        return concluded(
            std::nullopt, candidates,
            text(reasons, " Yet rank ", next->first, " predicts held-out entries better than rank ",
                 base_, ", so there is structure that the runs resolve in different ways."));
      }
      if (!is_stable(next->first)) {
        reasons += text(" Rank ", next->first,
                        " doesn't predict held-out entries clearly better than rank ", base_, ".");
      }
      if (next->first == base_ + 1) {
        reasons += fixed_components(options_) > 0
                       ? " So no structure was found beyond the fixed components."
                       : " So no structure was found beyond a scale for each row and column.";
      }
    }
    if (!tried_base) return concluded(std::nullopt, candidates, reasons);
    candidates.push_back(base_);
    add_close_candidates(candidates);
    add_higher_candidates(base_, 0, candidates);
    return concluded(base_, candidates, reasons);
  }

  const Evidence& evidence_;
  const SelectOptions& options_;
  Comparison compare_;
  Index base_;
};

/// All of the range or, from coarse to fine, five ranks spread over it and that of any floor.
inline std::vector<Index> first_ranks(const Evidence& evidence, const SelectOptions& options) {
  const Index span = options.max_rank - options.min_rank;
  const Index steps = options.coarse_to_fine ? std::min<Index>(span, 4) : span;
  std::vector<Index> ranks{options.min_rank};
  for (Index step = 1; step <= steps; ++step) {
    ranks.push_back(options.min_rank + step * span / steps);
  }
  const Index floor = evidence.floor ? evidence.floor->rank : 0;
  const auto above = std::ranges::lower_bound(ranks, floor);
  if (above != ranks.begin() && above != ranks.end() && *above != floor) ranks.insert(above, floor);
  return ranks;
}

/// The middle of each gap that lies beside the choice so far or the highest stable rank, or over
/// which the gain falls as it does at an elbow.
inline std::vector<Index> next_ranks(const Evidence& evidence, const SelectOptions& options,
                                     std::optional<Index> chosen) {
  Index highest_stable = options.min_rank;
  for (const auto& [rank, score] : evidence.scores) {
    if (score.stability() >= options.threshold) highest_stable = rank;
  }
  std::vector<Index> ranks;
  for (Index low = options.min_rank; const auto& [high, score] : evidence.scores) {
    if (high > low + 1 && (chosen == low || chosen == high || highest_stable == low ||
                           evidence.gain(std::max(low, baseline_rank(options) + 1)) >
                               tuning::elbow * evidence.gain(high))) {
      ranks.push_back((low + high) / 2);
    }
    low = high;
  }
  return ranks;
}

}  // namespace dnmf::detail
