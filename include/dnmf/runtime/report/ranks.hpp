// The parts of a report that compare the ranks of a search.
#pragma once

#include <dnmf/runtime/report/page_definitions.hpp>

#include <numeric>

namespace dnmf::detail::reporting {

inline std::string rank_charts(const Page& page) {
  const Chart plain{.x_title = "Rank k", .chosen = page.rank};
  Chart stability = plain, held_out = plain, error = plain;
  stability.y_title = "Stability (silhouette)";
  stability.y_shown = {0, 1, page.threshold};
  stability.level = page.threshold;
  held_out.y_title = "Held-out error (% of the baseline)";
  held_out.scale = error.scale = Chart::Scale::logarithmic;
  held_out.y_shown = {100};
  held_out.level = 100;
  error.y_title = "Relative error";
  for (const RankScore& score : page.scores) {
    const auto k = static_cast<double>(score.rank);
    stability.line.push_back({k, score.stability()});
    for (const double each : score.component_stability) stability.dots.push_back({k, each});
    error.line.push_back({k, score.relative_error});
    if (score.holdout_error) held_out.line.push_back({k, 100 * *score.holdout_error});
  }
  std::string figures =
      figure(stability,
             "<b>Do the same components come back in every run?</b> The line is the least stable "
             "component, the dots are the others, and the dashes are the threshold.");
  if (!held_out.line.empty()) {
    figures += figure(held_out,
                      "<b>Does the fit predict entries that it did not see?</b> Lower is better. "
                      "The baseline is rank 1, or the fixed components. Only the ranks that could "
                      "change the verdict are tested.");
  }
  return figures + figure(error,
                          "<b>How close is the fit?</b> ‖A − WH‖ / ‖A‖ of the best run. It falls "
                          "with k even for noise, so only a bend means anything.");
}

/// A row of components for each rank, each joined to its parent in the row above. A row is sorted
/// by its parents' places, so no lines cross.
inline std::string lineage_svg(const Page& page) {
  constexpr double width = 1100, margin = 60, step = 44;
  std::string lines, marks;
  std::vector<double> above;
  double y = step / 2;
  for (const RankScore& score : page.scores) {
    const bool has_parents = !above.empty() && std::ssize(score.parents) == score.rank;
    std::vector<Index> order(score.rank);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](Index c) {
      return std::pair{has_parents ? above.at(score.parents[c]) : 0, c};
    });
    std::vector<double> places(score.rank);
    const double gap = (width - margin) / static_cast<double>(score.rank);
    if (score.rank == page.rank) {
      lines += text("<rect y='", y - 14, "' width='", width, "' height='28' fill='#fbe6d4'/>");
    }
    marks += label(4, y + 4, "start", text("k = ", score.rank));
    for (double x = margin + gap / 2; const Index c : order) {
      places[c] = std::exchange(x, x + gap);
      if (has_parents) {
        const double cosine = score.parent_cosines.at(c);
        const std::string look = text("stroke-width='", rounded(0.4 + 3.6 * cosine * cosine), "'");
        const std::string from = at(above.at(score.parents[c]), y - step);
        lines += stroke("M" + from + "L" + at(places[c], y), "#999", look.c_str());
      }
      const bool is_stable = score.component_stability.at(c) >= page.threshold;
      marks += spots("M" + at(places[c], y) + "h0", is_stable ? "#a9cbe8" : "#f0ac7e",
                     std::min(20.0, 0.9 * gap));
      if (gap > 20) marks += label(places[c], y + 4, "middle", text(c + 1));
    }
    above = places;
    y += step;
  }
  std::string svg = opening(width, std::llround(y - step / 2), "How the components split");
  return svg.insert(4, " style='max-height:none'") + lines + marks + "</svg>";
}

DNMF_INLINE std::string rank_evidence(const Page& page) {
  std::string html = "<h2>Evidence</h2>" + tag("div", "three", rank_charts(page));
  Index components = 0;
  for (const RankScore& score : page.scores) components += score.rank;
  if (page.scores.back().parents.empty() || components > 10000) return html;
  return html + "<h2>How the components split</h2>" +
         tag("figure", "",
             lineage_svg(page) +
                 tag("figcaption", "",
                     "Each component is joined to the one most like it in the rank above, by a "
                     "line that is thicker the more alike their columns of W are. Blue ones are "
                     "stable and orange ones are not. A real component keeps its thick line as k "
                     "grows. The numbers are those of each rank's own model."));
}

DNMF_INLINE std::string rank_table(const Page& page) {
  const auto cell = [](const std::string& content) { return tag("td", "", content); };
  std::string rows =
      "<tr><th>k<th>Stability<th>Held-out error (%)<th>Relative error<th>Runs<th>Restarts"
      "<th>Runs left out<th></tr>";
  for (const RankScore& score : page.scores) {
    const bool is_chosen = score.rank == page.rank;
    const bool is_open = std::ranges::count(page.candidates, score.rank) > 0;
    rows +=
        tag("tr", is_chosen ? "chosen" : "",
            cell(text(score.rank)) + cell(decimals(score.stability(), 2)) +
                cell(score.holdout_error ? rounded(100 * *score.holdout_error, 4) : "–") +
                cell(text(std::showpoint, std::setprecision(4), score.relative_error)) +
                cell(text(score.runs)) + cell(text(score.restarts)) + cell(text(score.left_out)) +
                cell(is_chosen ? "chosen"
                     : is_open ? "open"
                               : ""));
  }
  return tag("table", "", rows);
}

}  // namespace dnmf::detail::reporting
