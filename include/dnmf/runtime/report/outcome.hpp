// Puts what a model's record says into the words and figures of a report.
#pragma once

#include <dnmf/runtime/model/findings.hpp>
#include <dnmf/runtime/report/page.hpp>
#include <dnmf/runtime/report/ruler.hpp>

#include <numeric>

namespace dnmf::detail::reporting {

/// The loss, and what decides how much each entry counts in it.
inline std::string method_text(const ModelState& model) {
  const double beta = beta_of(model.settings);
  std::string words = beta == 2   ? "Frobenius loss"
                      : beta == 1 ? "Kullback-Leibler loss"
                      : beta == 0 ? "Itakura-Saito loss"
                                  : text("Beta = ", beta, " loss");
  const Json input = model.record.value("input", Json::object());
  const Json settings = model.record.value("settings", Json::object());
  const auto add = [&](const Json& values, const char* name, const char* lead) {
    const std::string value = values.value(name, "");
    if (value.empty()) return;
    words += text(", ", lead, " ", value == "(in memory)" ? "a matrix in memory" : value);
  };
  add(input, "weights", "with the weights of");
  add(input, "uncertainties", "weighted by the uncertainties of");
  add(input, "mask", "masked by");
  if (settings.value("observed_only", false)) words += ", on the stored entries only";
  if (const double limit = number_at(settings, "robust"); limit > 0) {
    words += text(", robust beyond ", limit, " deviations");
  }
  add(settings, "prepare", "prepared by");
  return words;
}

/// Every early point of the history, and ever fewer of the later ones.
inline void add_history(const Json& record, Page& page) {
  const Json history = record.value("history", Json::array());
  for (std::size_t i = 0, next = 0; i < history.size(); ++i) {
    if (i < next && i + 1 < history.size()) continue;
    page.history.push_back({history[i].at("iteration"), number_at(history[i], "loss")});
    next = i + 1 + i / 40;
  }
}

inline void add_outcome(const Json& record, Page& page) {
  page.method += ".";
  const std::string errors =
      text("a relative error of ", rounded(number_at(record, "relative_error"), 4),
           " and a loss of ", rounded(number_at(record, "loss"), 6), ".");
  if (record.contains("mean_active")) {
    page.summary = text("A sample has ", rounded(number_at(record, "mean_active")),
                        " of the components in the mean, with ", errors);
  }
  if (!record.contains("iterations")) return;
  page.summary =
      text(record.value("converged", false) ? "It converged in " : "It stopped at the limit of ",
           record.at("iterations"), " iterations, with ", errors);
  const double held_out = number_at(record, "holdout_loss");
  if (std::isnan(held_out)) return;
  page.summary += " The loss on the held-out entries is " + rounded(held_out, 6);
  if (const double mean = number_at(record, "holdout_mean_loss"); !std::isnan(mean)) {
    page.summary += text(", a mean of ", rounded(mean, 4), " for each, and their root mean square ",
                         "error is ", rounded(number_at(record, "holdout_rmse"), 4));
  }
  page.summary += ".";
}

inline void add_search(const ModelState& model, Page& page) {
  const Settings& settings = model.settings;
  page.is_consensus = !model.record.contains("scores");
  page.method += text("; ", settings.integer("runs"),
                      page.is_consensus ? " runs, " : " runs for a rank, or as the table says, ",
                      settings.text("perturbation") == "poisson"
                          ? "resampled as Poisson counts."
                          : text("perturbed by up to ", 100 * settings.real("noise"), "%."));
  page.summary = model.record.at("reasons");
  page.is_unique = model.record.value("unique", Json()) != false;
  page.threshold = settings.real("threshold");
  page.candidates = model.record.value("candidates", std::vector<Index>{});
  for (const Json& score : model.record.value("scores", Json::array())) {
    const double held_out = number_at(score, "holdout_error");
    page.scores.push_back({.rank = score.at("rank"),
                           .component_stability = numbers_at(score, "component_stability"),
                           .relative_error = number_at(score, "relative_error"),
                           .restarts = score.at("restarts"),
                           .left_out = score.at("left_out"),
                           .runs = score.value("runs", settings.integer("runs")),
                           .parents = score.value("parents", std::vector<Index>{}),
                           .parent_cosines = numbers_at(score, "parent_cosines")});
    if (!std::isnan(held_out)) page.scores.back().holdout_error = held_out;
  }
  const auto stability = numbers_at(model.record, "stability");
  for (Component& each : page.components) each.stability = stability.at(each.number - 1);
}

inline void add_q(const Json& record, Page& page) {
  const double q = number_at(record, "q"), expected = number_at(record, "q_expected");
  if (std::isnan(q) || std::isnan(expected)) return;
  // Below this, a few wild entries or slightly low uncertainties account for the excess.
  constexpr double high_ratio = 2;
  std::string words =
      text("Q = ", rounded(q, 7), ", where ", std::llround(expected), " is expected");
  if (const double robust = number_at(record, "q_robust"); !std::isnan(robust)) {
    words += text(". The robust Q is ", rounded(robust, 7), ", with ",
                  record.value("outlying_entries", Index{0}), " outlying entries");
  }
  words += ".";
  if (expected > 0 && q > high_ratio * expected) {
    words += text(" Q is ", rounded(q / expected), " times its expected value, so the rank is too ",
                  "low, the uncertainties are too small, or some entries are wild.");
  }
  page.findings.push_back(words);
}

inline void add_bootstrap(const Json& record, Page& page) {
  if (!record.contains("bootstrap")) return;
  page.findings.push_back(
      text("The 95% intervals come from ", record["bootstrap"].at("runs"),
           " draws. They show how the answer would vary with other samples and ",
           "other noise, but not a wrong rank or other factors that fit as well."));
  const auto mapped = numbers_at(record, "mapped");
  const auto known = record.value("known_components", std::vector<Index>{});
  for (Component& each : page.components) {
    if (std::ranges::count(known, each.number - 1) == 0) each.mapped = mapped.at(each.number - 1);
  }
}

inline void add_groups(const Json& record, Page& page) {
  // More columns than these would make the table too wide to read.
  constexpr Index most_groups = 40;
  if (!record.contains("groups") || !record["groups"].contains("usage")) return;
  const Json& groups = record["groups"];
  const auto rows = groups.at("rows").get<std::vector<Index>>();
  page.group_count = std::ssize(rows);
  std::vector<Index> shown(rows.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::sort(shown, {}, [&](Index g) { return std::pair{-rows[g], g}; });
  shown.resize(std::min(page.group_count, most_groups));
  std::ranges::sort(shown);
  for (const Index g : shown)
    page.groups.push_back({shortened(groups.at("names").at(g), 40), rows[g]});

  std::string followers;
  for (Component& each : page.components) {
    const Index c = each.number - 1;
    for (const Index g : shown) each.usage.push_back(number_of(groups["usage"].at(c).at(g)));
    each.explained = number_of(groups.at("explained").at(c));
    if (groups.at("follows").at(c).is_null()) continue;
    each.follows = shortened(groups["follows"][c], 40);
    followers += text(each.title(), " follows the group ", *each.follows, ". ");
  }
  if (!followers.empty()) {
    followers += "That is an effect of the batch, unless the groups hold different kinds of rows.";
  } else if (page.shape.rows < fewest_rows_to_follow * page.group_count) {
    followers = "The groups are too small to tell whether a component follows them.";
  } else {
    followers = "No component follows the groups.";
  }
  page.findings.push_back(followers);
}

}  // namespace dnmf::detail::reporting
