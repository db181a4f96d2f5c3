// The graphs that the settings name, lined up with the matrix that a fit sees.
#pragma once

#include <dnmf/runtime/data/dataset_state.hpp>

namespace dnmf::detail {

/// A graph's rows and columns are the input's lines in their order, so labels can only confirm
/// that.
inline void check_graph(const OpenMatrix& graph, const OpenMatrix& input, Axis axis) {
  const Index lines = input.shape().along(axis);
  if (graph.shape() != Shape{lines, lines}) {
    refuse(graph.info().name, " is ", graph.shape(), ", but a graph over the ", lines, " ",
           line_name(axis), "s of the matrix must be ", Shape{lines, lines});
  }
  if (!input.info().along(axis).labels) return;
  for_each_piece({0, lines}, 64_KiB, [&](Range some) {
    const std::vector<std::string> wanted = input.labels(axis, some);
    for (const Axis side : both_axes) {
      const std::vector<std::string> found = graph.labels(side, some);
      const auto [theirs, ours] = std::ranges::mismatch(found, wanted);
      if (theirs == found.end()) continue;
      refuse(line_name(side), " ", some.begin + (theirs - found.begin()) + 1, " of ",
             graph.info().name, " is '", *theirs, "' where the matrix has '", *ours,
             "': put the graph in the matrix's order");
    }
  });
}

/// The edges among some of a graph's lines. What was last read is kept, since each stage and run of
/// a fit asks for the same rows, perhaps on several threads.
inline Graph picked_graph(const OpenMatrix& graph, const Picks& picks) {
  struct Edge {
    Index from;
    Index to;
    double weight;
  };
  struct Kept {
    std::mutex mutex;
    std::optional<Range> rows;
    std::vector<Edge> edges;
  };
  const auto read = [graph, picks, kept = std::make_shared<Kept>()](Range rows, Graph::Edge edge) {
    const std::scoped_lock lock{kept->mutex};
    if (kept->rows != rows) {
      std::vector<Index> places(picks.is_all() ? 0 : picks.among(), -1);
      for (Index i = 0; !picks.is_all() && i < picks.size(); ++i) places[picks[i]] = i;
      const auto place_of = [&](Index line) { return picks.is_all() ? line : places[line]; };
      kept->edges.clear();
      graph.for_each_stored(picks.span_of(rows), [&](Index i, Index j, double weight) {
        const Edge found{place_of(i), place_of(j), weight};
        if (weight != 0 && found.from >= rows.begin && found.from < rows.end && found.to >= 0) {
          kept->edges.push_back(found);
        }
      });
      kept->rows = rows;
    }
    for (const auto [from, to, weight] : kept->edges) edge(from, to, weight);
  };
  return {{picks.size(), picks.size()}, read};
}

/// Collective. Gives the terms that smooth a factor their graphs. A line that the fit leaves out
/// takes its edges with it.
template <DefinesFit O>
void bind_graphs(const DatasetState& data, const Settings& settings, const Alignment& alignment,
                 O& options) {
  for (const Axis axis : both_axes) {
    for (AnyTerm& term : (axis == Axis::rows ? options.terms_w : options.terms_h).all) {
      if (!term.graph) continue;
      const OpenMatrix graph =
          *open_setting(data.context, settings, axis == Axis::rows ? "graph_w" : "graph_h");
      together(data.context.comm, [&] { check_graph(graph, data.input, axis); });
      term.graph = picked_graph(graph, alignment.input.along(axis));
    }
  }
}

}  // namespace dnmf::detail
