// Lays a report out as HTML.
#pragma once

#include <dnmf/core/version.hpp>
#include <dnmf/runtime/report/page.hpp>
#include <dnmf/runtime/report/svg.hpp>

#include <iomanip>

namespace dnmf::detail::reporting {

inline constexpr const char* style = R"(
body{font:15px/1.45 Helvetica,Arial,sans-serif;color:#222;background:#fff;max-width:1120px;
margin:28px auto;padding:0 20px;print-color-adjust:exact}
h1{font-size:28px;margin:0}h2{font-size:18px;margin:28px 0 10px;border-bottom:1px solid #ccc}
h3{font-size:14px;margin:0 0 4px}h3 span{font-weight:400;color:#555}h3 span:before{content:"· "}.tiles span:before{content:""}
h3 .weak{color:#b0430a}
p{margin:6px 0}.note,figcaption{color:#555;font-size:13px}.note{overflow-wrap:anywhere}
.verdict{border-left:4px solid #c8591b;background:#fdf5ee;padding:9px 14px;margin:14px 0}
.three,.two,.tiles{display:grid;gap:14px 22px;align-items:start}
.three{grid-template-columns:repeat(auto-fill,minmax(290px,1fr))}
.two{grid-template-columns:repeat(auto-fit,minmax(290px,1fr))}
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

inline std::string figure(const Chart& chart, const std::string& caption) {
  return tag("figure", "", chart.svg() + tag("figcaption", "", caption));
}

inline std::string heading(const Component& component, double threshold) {
  std::string out = (component.name.empty() ? text("Component ", component.number)
                                            : escaped(component.name.substr(0, 200))) +
                    " " + tag("span", "", decimals(100 * component.share, 1) + "% of the total");
  if (const auto stability = component.stability) {
    out +=
        tag("span", *stability < threshold ? "weak" : "", "stability " + decimals(*stability, 2));
  }
  return tag("h3", "", out);
}

inline std::string panel(const Loadings& weights, const std::string& title, const char* colour) {
  std::string labels;
  for (const NamedFeature& each : weights.top) {
    if (!(each.score > 0)) break;
    const std::string end = decimals(100 * each.score / weights.top[0].score, 0) + "%";
    labels += text("<li style='background:linear-gradient(90deg,", colour, "33 ", end, ",#0000 ",
                   end, ")' title='score ", rounded(each.score), "'>",
                   escaped(each.label.substr(0, 200)), "</li>");
  }
  const bool is_line = weights.look == Loadings::Look::line;
  const std::string drawing =
      weights.look == Loadings::Look::list
          ? tag("p", "note", escaped(title))
          : Profile{weights.profile, is_line, weights.ends, title, colour}.svg();
  return tag("div", "", drawing + (labels.empty() ? "" : tag("ol", "top", labels)));
}

inline std::string components(const Page& page) {
  std::string tiles, sections;
  for (const Component& component : page.components) {
    const std::string title = heading(component, page.threshold);
    std::string panels;
    for (const Loadings* weights : {&component.rows, &component.cols}) {
      if (weights->look == Loadings::Look::image) {
        tiles += tag("figure", "", image_svg(weights->profile, weights->drawn) + title);
      } else if (weights == &component.rows) {
        panels += panel(*weights, "W: " + page.rows_meaning, blue);
      } else {
        panels += panel(*weights, "H: " + page.cols_meaning, orange);
      }
    }
    sections += tag("section", "", title + tag("div", "two", panels));
  }
  std::string note =
      "Each drawing runs from 0 to its own largest value, with neighbours averaged where there are "
      "too many to draw. Each list ranks what sets the component apart from the others, "
      "by label or by position from 0.";
  if (std::ssize(page.components) < page.rank) {
    note += text(" Only the ", page.components.size(), " largest components are shown.");
  }
  return "<h2>Components</h2>" + tag("p", "note", note) +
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

DNMF_INLINE std::string Page::html() const {
  std::string title = !rank            ? "No rank found"
                      : is_consensus   ? text("A consensus at k = ", *rank)
                      : scores.empty() ? text("A fit at k = ", *rank)
                                       : text("The rank is ", *rank);
  for (std::size_t i = 1; rank && i < candidates.size(); ++i) {
    title += text(i == 1 ? ", or perhaps " : " or ", candidates[i]);
  }
  const std::string about = text(input, ": ", shape.rows, " ", rows_meaning, " × ", shape.cols, " ",
                                 cols_meaning, ". ", method);
  const std::string details =
      (history.empty() ? "" : convergence(*this)) + (scores.empty() ? "" : rank_table(*this));
  return "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>"
         "<meta name='viewport' content='width=device-width'>" +
         tag("title", "", escaped(title + ": " + input)) + tag("style", "", style) +
         "</head><body>" + tag("h1", "", title) + tag("p", "note", escaped(about)) +
         tag("p", "verdict", escaped(summary)) + (scores.empty() ? "" : rank_evidence(*this)) +
         (components.empty() ? "" : reporting::components(*this)) +
         (details.empty() ? "" : "<h2>Details</h2>" + tag("div", "details", details)) +
         "<h2>To repeat it</h2>" + tag("pre", "", escaped(command)) +
         tag("p", "note", "Made by dnmf " DNMF_VERSION ". Every setting is in run.json.") +
         "</body></html>\n";
}

}  // namespace dnmf::detail::reporting
