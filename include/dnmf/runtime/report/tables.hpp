// The parts of a report that show each group, and each sample of an attribution.
#pragma once

#include <dnmf/runtime/report/page_definitions.hpp>

#include <map>

namespace dnmf::detail::reporting {

DNMF_INLINE std::string group_table(const Page& page) {
  std::string rows = "<tr><th class='name'>Component";
  for (const Group& group : page.groups) {
    rows +=
        text("<th>", escaped(group.name), "<br>", tag("span", "note", text("n = ", group.rows)));
  }
  rows += "<th>Variance between groups<th></tr>";
  for (const Component& component : page.components) {
    std::string cells = tag("td", "name", escaped(component.title()));
    for (const double usage : component.usage) {
      cells += text("<td style='background:rgb(31 106 165/", decimals(0.6 * usage, 2), ")'>",
                    percent(usage), "</td>");
    }
    cells += tag("td", "", percent(component.explained));
    if (component.follows)
      cells += tag("td", "name weak", "follows " + escaped(*component.follows));
    rows += tag("tr", "", cells);
  }
  std::string note =
      "Each component's mean share of a row, in each group. A component follows the groups if they "
      "account for over half of the variance of that share.";
  if (std::ssize(page.groups) < page.group_count) {
    note += text(" Only the ", page.groups.size(), " largest of the ", page.group_count,
                 " groups are shown.");
  }
  return "<h2>Usage by group</h2>" + tag("p", "note", note) +
         tag("div", "scroll", tag("table", "", rows));
}

/// The largest components have a colour each, from Paul Tol's schemes, and the others are grey.
inline std::map<Index, const char*> colours_of(std::vector<Component> components) {
  constexpr std::array palette{"#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377",
                               "#ee7733", "#332288", "#44aa99", "#882255", "#999933", "#ffaabb"};
  std::ranges::sort(components, {},
                    [](const Component& one) { return std::pair{-one.share, one.number}; });
  std::map<Index, const char*> colours;
  for (std::size_t n = 0; n < std::min(components.size(), palette.size()); ++n) {
    colours[components[n].number] = palette[n];
  }
  return colours;
}

inline std::string amount_text(double amount) {
  if (!std::isfinite(amount)) return "∞";
  return amount >= 100 && amount < 1e9 ? decimals(amount, 0) : rounded(amount);
}

inline std::string sample_row(const Sample& sample, const std::map<Index, const char*>& colours) {
  std::string bar, parts;
  for (const Part& part : sample.parts) {
    const char* const colour = colours.contains(part.number) ? colours.at(part.number) : "#bbb";
    bar += text("<i style='background:", colour,
                ";width:", decimals(100 * part.amount / sample.total, 1), "%'></i>");
    parts += text("<span style='border-color:", colour, "'><b>", escaped(part.name), "</b> ",
                  amount_text(part.amount));
    if (const auto ends = part.interval) {
      parts += text(" (", amount_text(ends->first), "–", amount_text(ends->second), ")");
    }
    parts += "</span> ";
  }
  if (sample.unlisted > 0) parts += text("and ", sample.unlisted, " more");
  return tag("tr", "",
             tag("td", "name", escaped(sample.label)) + tag("td", "", amount_text(sample.total)) +
                 (sample.cosine ? tag("td", "", decimals(*sample.cosine, 3)) : "") +
                 tag("td", "", tag("div", "stack", bar)) + tag("td", "name parts", parts));
}

DNMF_INLINE std::string sample_table(const Page& page) {
  std::string rows =
      text("<tr><th class='name'>Sample<th>Total", page.samples[0].cosine ? "<th>Cosine" : "",
           "<th class='name'>Shares, from 0 to 100%<th class='name'>Amounts</tr>");
  const auto colours = colours_of(page.components);
  for (const Sample& sample : page.samples) rows += sample_row(sample, colours);
  std::string note = "An amount is the component's part of the sample's sum in W·H";
  note += page.has_intervals ? ", with its 95% interval in brackets." : ".";
  if (page.samples[0].cosine) {
    note += " A low cosine with its estimate marks a sample that the catalogue doesn't explain.";
  }
  if (std::ssize(page.samples) < page.sample_count) {
    note += text(" Only the first ", page.samples.size(), " of the ", page.sample_count,
                 " samples are shown.");
  }
  return "<h2>Samples</h2>" + tag("p", "note", note) + tag("div", "scroll", tag("table", "", rows));
}

}  // namespace dnmf::detail::reporting
