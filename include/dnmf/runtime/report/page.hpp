// What a report says, and its HTML. Nothing here communicates.
#pragma once

#include <dnmf/runtime/model/model_state.hpp>
#include <dnmf/select/options.hpp>

namespace dnmf::detail::reporting {

/// A component's weights along the rows of the matrix (its column of W) or along its columns.
struct Loadings {
  enum class Look { list, bars, line, image };

  Look look = Look::list;
  std::vector<double> profile{};    ///< means over stretches or, for an image, over squares
  Shape drawn{};                    ///< of the profile
  std::array<std::string, 2> ends;  ///< what to write under its first and its last line
  std::vector<NamedFeature> top{};
};

struct Component {
  Index number = 0;  ///< from 1
  std::string name;  ///< where a catalogue gave one
  double share = 0;  ///< of the sum of W·H
  std::optional<double> stability{};
  Loadings rows{};
  Loadings cols{};
};

/// All texts are plain, and are escaped as they go into the page.
struct Page {
  std::string input;
  Shape shape;
  std::string rows_meaning;  ///< such as "rows" or "genes"
  std::string cols_meaning;
  std::string method;
  std::string command;

  std::optional<Index> rank{};
  std::string summary{};
  std::vector<Component> components{};  ///< the largest, if there are very many
  std::vector<LossPoint> history{};

  std::vector<RankScore> scores{};  ///< empty but for a search
  std::vector<Index> candidates{};
  double threshold = 0;
  bool is_consensus = false;

  std::string html() const;
};

/// The sections on the ranks of a search.
std::string rank_evidence(const Page& page);
std::string rank_table(const Page& page);

}  // namespace dnmf::detail::reporting
