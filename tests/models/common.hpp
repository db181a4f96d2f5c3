// What the tests of the models share: fits of textbook matrices through the run-time layer.
#pragma once

#include <dnmf/dnmf.hpp>
#include <dnmf/runtime.hpp>

#include <catch2/catch.hpp>

#include "support/cases.hpp"

namespace test::models {

using namespace dnmf;
using Catch::Contains;

/// Collective.
inline LabelledMatrix dense(const Matrix& a, Grid grid = row_grid()) {
  return distribute<double>(a, test::Storage::row_major, grid);
}

/// Collective. It stores no zero.
inline LabelledMatrix sparse(const Matrix& a, Grid grid = row_grid()) {
  return distribute<double>(a, test::Storage::csr, grid);
}

inline Model fit_of(const LabelledMatrix& a, const Settings& settings) {
  return fit({{.comm = world()}, a, settings}, {});
}

/// Collective. The warnings of a fit, on every process.
inline std::string warnings_of(const LabelledMatrix& a, const Settings& settings) {
  std::string all;
  const auto keep = [&](const Message& one) { all += one.text + '\n'; };
  fit({{.comm = world(), .message = keep, .quiet = true}, a, settings}, {});
  detail::broadcast(world(), all, 0);
  return all;
}

inline Factors factors_of(const Model& model) {
  return {whole(model.w<double>()), whole(model.h<double>())};
}

inline Matrix estimate_of(const Model& model) {
  const Factors found = factors_of(model);
  return found.w * found.h;
}

inline double gap(const Factors& found, const Factors& expected) {
  return std::max(distance(found.w, expected.w), distance(found.h, expected.h));
}

inline Settings steps(Index rank, Index iterations) {
  return {{"rank", rank}, {"iterations", iterations}, {"tolerance", 0}};
}

/// Ways to cut a block into batches.
inline std::vector<Settings> batchings() {
  return {Settings{}, Settings{{"batches", 3}}, Settings{{"batching", "tiled"}, {"batches", 2}}};
}

/// Every grid that the processes can form.
inline std::vector<Grid> grids() {
  std::vector<Grid> all;
  for (int rows = 1; rows <= world().size(); ++rows) {
    if (world().size() % rows == 0) all.push_back({rows, world().size() / rows});
  }
  return all;
}

/// Collective. A fit that is stopped and then resumed. The stop comes at its first chance in the
/// last stage, or sooner, after so many reports of progress.
inline Model interrupted_fit_of(const LabelledMatrix& a, const Settings& settings,
                                Index reports = std::numeric_limits<Index>::max()) {
  const Folder folder;
  const Settings saving = settings.with({{"output", folder / "fit"}});
  const auto until_it_iterates = [&](const RunStatus& now) {
    return !now.fit || (now.fit->iteration == 0 && reports-- > 0);
  };
  REQUIRE(fit({{.comm = world(), .progress = until_it_iterates}, a, saving}, {}).stopped());
  Model resumed = fit_of(a, saving.with({{"resume", true}}));
  REQUIRE(resumed.number("resumed_from") >= 0);
  return resumed;
}

}  // namespace test::models
