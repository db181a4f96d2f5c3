#pragma once

#include <dnmf/objective/term.hpp>

namespace dnmf {

/// The penalty (weight/2)·Σ g_ij·‖x_i − x_j‖² over the edges of a graph, each counted once (Cai,
/// He, Han and Huang, 2011). It draws the rows of neighbours together, as on a mesh.
struct Smooth {
  Graph graph;
  double weight = 1;

  std::string name() const { return detail::text("smooth ", weight); }
};

}  // namespace dnmf
