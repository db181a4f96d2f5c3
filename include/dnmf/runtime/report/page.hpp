// What a report says, and its HTML. Nothing here communicates.
#pragma once

#include <dnmf/runtime/model/model_state.hpp>
#include <dnmf/runtime/report/svg.hpp>
#include <dnmf/select/options.hpp>

namespace dnmf::detail::reporting {

/// A component's weights along the rows of the matrix (its column of W) or along its columns.
struct Loadings {
  enum class Look { list, bars, line, image };

  Look look = Look::list;
  bool is_logarithmic = false;
  std::vector<double> profile{};  ///< means over stretches or, for an image, over squares
  std::vector<double> low{};      ///< the same of the intervals' ends, if the model has them
  std::vector<double> high{};
  Shape drawn{};  ///< of the profile
  Ruler ruler{};  ///< A list has one only to show the intervals of its top lines.
  std::vector<NamedFeature> top{};
};

struct Component {
  Index number = 0;  ///< from 1
  std::string name;  ///< where a catalogue gave one
  double share = 0;  ///< of the sum of W·H
  std::optional<double> stability{};
  std::optional<double> mapped{};  ///< the share of a bootstrap's draws in which it came back
  std::vector<double> usage{};     ///< in each of the page's groups
  double explained = 0;            ///< the share of its usage's variance that is between groups
  std::optional<std::string> follows{};
  Loadings rows{};
  Loadings cols{};

  Loadings& along(Axis axis) { return axis == Axis::rows ? rows : cols; }
  std::string title() const {
    return name.empty() ? text("Component ", number) : name.substr(0, 200);
  }
};

struct Group {
  std::string name;
  Index rows = 0;
};

/// A component that a sample has.
struct Part {
  Index number = 0;
  std::string name{};
  double amount = 0;  ///< of the sample's sum in W·H
  std::optional<std::pair<double, double>> interval{};
};

struct Sample {
  std::string label;
  double total = 0;
  std::optional<double> cosine;
  std::vector<Part> parts;  ///< the largest first
  Index unlisted = 0;       ///< how many more parts it has
};

struct Repetition {
  std::string commands{};                ///< empty if none can make the model
  std::vector<std::string> variables{};  ///< that stand in them for what a program held in memory
};

/// All texts are plain, and are escaped as they go into the page.
struct Page {
  std::string input;
  Shape shape;
  std::string rows_meaning;  ///< such as "rows" or "genes"
  std::string cols_meaning;
  std::string method;
  Repetition repetition;

  std::optional<Index> rank{};
  std::string summary{};
  std::vector<std::string> findings{};  ///< a paragraph each, under the summary
  std::vector<Component> components{};  ///< the largest, if there are very many
  std::vector<LossPoint> history{};

  std::vector<RankScore> scores{};  ///< empty but for a search
  std::vector<Index> candidates{};
  double threshold = 0;
  bool is_consensus = false;
  bool is_unique = true;

  bool has_intervals = false;
  std::vector<Group> groups{};  ///< the largest, if there are very many
  Index group_count = 0;
  std::vector<Sample> samples{};  ///< of an attribution: the first, if there are very many
  Index sample_count = 0;

  std::string html() const;
};

/// The sections on the ranks of a search.
std::string rank_evidence(const Page& page);
std::string rank_table(const Page& page);

/// The sections on the groups, and on the samples of an attribution.
std::string group_table(const Page& page);
std::string sample_table(const Page& page);

}  // namespace dnmf::detail::reporting
