// Lays a report out as HTML.
#pragma once

#include <dnmf/core/version.hpp>
#include <dnmf/runtime/report/page.hpp>
#include <dnmf/runtime/report/profile.hpp>

#include <iomanip>

namespace dnmf::detail::reporting {

inline constexpr const char* style = R"(
body{font:15px/1.45 Helvetica,Arial,sans-serif;color:#222;background:#fff;max-width:1120px;
margin:28px auto;padding:0 20px;print-color-adjust:exact}
h1{font-size:28px;margin:0}h2{font-size:18px;margin:28px 0 10px;border-bottom:1px solid #ccc}
h3{font-size:14px;margin:0 0 4px}h3 span{font-weight:400;color:#555}h3 span:before{content:"· "}.tiles span:before{content:""}
h3 .weak,td.weak{color:#b0430a}
p{margin:6px 0}.note,figcaption{color:#555;font-size:13px}.note{overflow-wrap:anywhere}
.verdict{border-left:4px solid #c8591b;background:#fdf5ee;padding:3px 14px;margin:14px 0}
.three,.two,.tiles{display:grid;gap:14px 22px;align-items:start}
.three{grid-template-columns:repeat(auto-fill,minmax(290px,1fr))}
.two{grid-template-columns:repeat(auto-fit,minmax(290px,1fr))}
.wide{grid-column:1/-1}.wide .top{columns:5}
.tiles{grid-template-columns:repeat(auto-fill,minmax(118px,1fr));margin:12px 0}
.tiles svg{border:1px solid #bbb}.tiles span{display:block;font-size:12px}
figure{margin:0;break-inside:avoid}svg{display:block;width:100%;max-height:400px}
section{margin:14px 0;break-inside:avoid}.three section{margin:0}
.details{display:flex;flex-wrap:wrap;gap:14px 40px;align-items:start}.details figure{width:358px}
table{border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums}
th,td{padding:2px 14px;text-align:right}th{border-bottom:1px solid #333}
.chosen{background:#fbe6d4;font-weight:700}
.top{columns:2;column-gap:12px;font-size:12px;margin:2px 0 0;padding:0;list-style-position:inside}
.top li{white-space:nowrap;overflow:hidden;text-overflow:ellipsis;padding:0 4px;margin-bottom:1px}
.name{text-align:left}.scroll{max-height:620px;overflow:auto}@media print{.scroll{max-height:none}}
.scroll th{position:sticky;top:0;background:#fff}th .note{font-weight:400}
.stack{display:flex;width:260px;height:14px}.stack i{box-shadow:inset -1px 0 #fff}
.parts span{white-space:nowrap;border-left:9px solid;padding:0 8px 0 4px}.parts{font-size:12px}
pre{background:#f4f4f4;padding:10px 14px;white-space:pre-wrap;overflow-wrap:anywhere}
)";

inline std::string tag(const std::string& name, const std::string& kind,
                       const std::string& content) {
  return text("<", name, kind.empty() ? "" : " class='" + kind + "'", ">", content, "</", name,
              ">\n");
}

inline std::string decimals(double value, int places) {
  return std::isfinite(value) ? text(std::fixed, std::setprecision(places), value) : "–";
}

inline std::string percent(double share) { return decimals(100 * share, 0) + "%"; }

inline std::string figure(const Chart& chart, const std::string& caption) {
  return tag("figure", "", chart.svg() + tag("figcaption", "", caption));
}

inline std::string heading(const Component& component, double threshold) {
  // The bootstrap warns below this too.
  constexpr double least_mapped = 0.8;
  std::string out = escaped(component.title()) + " " +
                    tag("span", "", decimals(100 * component.share, 1) + "% of the total");
  if (const auto stability = component.stability) {
    out +=
        tag("span", *stability < threshold ? "weak" : "", "stability " + decimals(*stability, 2));
  }
  if (const auto mapped = component.mapped) {
    out += tag("span", *mapped < least_mapped ? "weak" : "",
               "in " + percent(*mapped) + " of the draws");
  }
  if (component.follows) out += tag("span", "weak", "follows " + escaped(*component.follows));
  return tag("h3", "", out);
}

// The widths of a panel that has a third, a half and all of the page.
inline constexpr Index third_width = 358, half_width = 549, whole_width = 1120;

inline std::string top_list(const std::vector<NamedFeature>& top, const char* colour) {
  std::string labels;
  for (const NamedFeature& each : top) {
    if (!(each.score > 0)) break;
    const std::string end = percent(each.score / top[0].score);
    labels += text("<li style='background:linear-gradient(90deg,", colour, "33 ", end, ",#0000 ",
                   end, ")' title='score ", rounded(each.score), "'>",
                   escaped(each.label.substr(0, 200)), "</li>");
  }
  return labels.empty() ? "" : tag("ol", "top", labels);
}

inline std::string panel(const Loadings& weights, const std::string& title, const char* colour,
                         Index width) {
  const std::string drawing =
      weights.ruler.places.empty()
          ? tag("p", "note", escaped(title))
          : profile_svg({.values = weights.profile,
                         .low = weights.low,
                         .high = weights.high,
                         .ruler = weights.ruler,
                         .is_line = weights.look == Loadings::Look::line,
                         .is_logarithmic = weights.is_logarithmic,
                         .title = title + (weights.is_logarithmic ? " (logarithmic)" : ""),
                         .colour = colour,
                         .width = width});
  return tag("div", width == whole_width ? "wide" : "", drawing + top_list(weights.top, colour));
}

/// The panels of a component lie side by side, unless the names of their bars need more room.
inline Index panel_width(const Component& component) {
  // A panel's scale takes this much of its width.
  constexpr double margins = 66;
  const auto &rows = component.rows, &cols = component.cols;
  if (rows.look == Loadings::Look::image || cols.look == Loadings::Look::image) return third_width;
  const std::size_t names = std::max(rows.ruler.names.size(), cols.ruler.names.size());
  return names * least_named_step > half_width - margins ? whole_width : half_width;
}

inline std::string components_note(const Page& page) {
  std::string note =
      "Each drawing has its own scale, and neighbours are averaged where there are too many to "
      "draw. Each list ranks what sets the component apart from the others, by label or by "
      "position from 0.";
  if (page.has_intervals) {
    note += " Black lines and pale bands are 95% intervals, and very high ones are cut off.";
  }
  if (std::ssize(page.components) < page.rank) {
    note += text(" Only the ", page.components.size(), " largest components are shown",
                 page.samples.empty() ? "." : ", and none that no sample has.");
  }
  return tag("p", "note", note);
}

inline std::string components(const Page& page) {
  std::string tiles, sections;
  for (const Component& component : page.components) {
    const std::string title = heading(component, page.threshold);
    const Index width = panel_width(component);
    std::string panels;
    for (const Loadings* weights : {&component.rows, &component.cols}) {
      if (weights->look == Loadings::Look::image) {
        const std::string scale =
            "white 0, black " + rounded(std::ranges::max(weights->profile), 2);
        tiles +=
            tag("figure", "",
                image_svg(weights->profile, weights->drawn) + title + tag("figcaption", "", scale));
      } else if (weights == &component.rows) {
        panels += panel(*weights, "W: weights of the " + page.rows_meaning, blue, width);
      } else {
        panels += panel(*weights, "H: weights of the " + page.cols_meaning, orange, width);
      }
    }
    sections += tag("section", "", title + tag("div", "two", panels));
  }
  return "<h2>Components</h2>" + components_note(page) +
         (tiles.empty() ? sections : tag("div", "tiles", tiles) + tag("div", "three", sections));
}

inline std::string convergence(const Page& page) {
  Chart chart{"Iteration", "Loss", Chart::Scale::logarithmic};
  chart.marks_points = false;
  for (const LossPoint& point : page.history) {
    chart.line.push_back({static_cast<double>(point.iteration), point.loss});
  }
  const std::string caption =
      text(page.scores.empty() && !page.is_consensus ? "The loss"
                                                     : "The best run's loss, from its random start",
           ". If it is still falling at the end, allow more iterations.");
  return figure(chart, "<b>Convergence.</b> " + caption);
}

inline std::string title_of(const Page& page) {
  if (!page.rank) return "No rank found";
  if (page.is_consensus) return text("A consensus at k = ", *page.rank);
  if (!page.samples.empty()) return text("An attribution to ", *page.rank, " known components");
  if (page.scores.empty()) return text("A fit at k = ", *page.rank);
  std::string title = text("The rank is ", *page.rank);
  for (std::size_t i = 1; i < page.candidates.size(); ++i) {
    title += text(i == 1 ? ", or perhaps " : " or ", page.candidates[i]);
  }
  return page.is_unique ? title : title + ", but the components are not unique";
}

inline std::string how_to_repeat(const Repetition& repetition) {
  if (repetition.commands.empty()) return {};
  std::string note = "Run it in the folder where the first run began.";
  for (std::size_t n = 0; n < repetition.variables.size(); ++n) {
    note += (n == 0 ? " Save what the program held in memory, and give the path of each file in "
                      "its variable: "
                    : ", ") +
            repetition.variables[n];
  }
  if (!repetition.variables.empty()) note += ".";
  return "<h2>To repeat it</h2>" + tag("pre", "", escaped(repetition.commands)) +
         tag("p", "note", note);
}

DNMF_INLINE std::string Page::html() const {
  const std::string title = title_of(*this);
  std::string verdict = tag("p", "", escaped(summary));
  for (const std::string& finding : findings) verdict += tag("p", "", escaped(finding));
  const std::string about = text(input, ": ", shape.rows, " ", rows_meaning, " × ", shape.cols, " ",
                                 cols_meaning, ". ", method);
  const std::string details =
      (history.empty() ? "" : convergence(*this)) + (scores.empty() ? "" : rank_table(*this));
  return "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>"
         "<meta name='viewport' content='width=device-width'>" +
         tag("title", "", escaped(title + ": " + input)) + tag("style", "", style) +
         "</head><body>" + tag("h1", "", title) + tag("p", "note", escaped(about)) +
         tag("div", "verdict", verdict) + (scores.empty() ? "" : rank_evidence(*this)) +
         (groups.empty() ? "" : group_table(*this)) + (samples.empty() ? "" : sample_table(*this)) +
         (components.empty() ? "" : reporting::components(*this)) +
         (details.empty() ? "" : "<h2>Details</h2>" + tag("div", "details", details)) +
         how_to_repeat(repetition) +
         tag("p", "note", "Made by dnmf " DNMF_VERSION ". Every setting is in run.json.") +
         "</body></html>\n";
}

}  // namespace dnmf::detail::reporting
