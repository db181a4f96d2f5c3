// The numbers that shape a search. They were set on planted and lifelike matrices
// (benchmarks/rank_accuracy.py), and on public ones of text, cells, spectra, images and a graph.
#pragma once

#include <dnmf/core/index.hpp>

namespace dnmf::detail::tuning {

// The sketch.

/// It has so many entries for each unknown of the short factor, and lines for each component. With
/// half as many entries, a programme that 0.3% of the cells have is lost under some seeds.
inline constexpr double sketch_richness = 64;
inline constexpr double sketch_lines = 250;
/// A run on fewer entries takes milliseconds, so a smaller sketch would save nothing.
inline constexpr double fewest_sketched = 1e6;
/// Drawing a sketch and solving for the lines that it lacks cost as much as a few whole runs.
inline constexpr Index least_sketch_stride = 3;
/// The fit that rates the lines has this many times fewer of them, and need only be rough.
inline constexpr Index pilot_thinning = 2;
inline constexpr Index pilot_iterations = 30;
inline constexpr double pilot_tolerance = 1e-3;
/// Iterations that bring new lines near enough for the short factor to be fitted to them.
inline constexpr Index first_solves = 2;

// The runs.

/// A run may trail the best by this share of what a component of pure noise would gain, and by this
/// share of what its rank gains over the one below.
inline constexpr double trailing_noise = 0.5;
inline constexpr double trailing_gain = 0.25;
/// A rank this far below the threshold after half of its runs gets no more, unless it is close.
inline constexpr double hopeless_margin = 0.5;
/// A close rank has its runs doubled up to this many, and to fewer where they would meet more
/// entries than this in an iteration of each.
inline constexpr Index most_close_runs = 80;
inline constexpr double entries_of_close_runs = 8e7;
/// About how many iterations a run takes, for forecasts and for the time that is left.
inline constexpr double usual_iterations = 60;
/// About how many runs' worth the held-out entries take, and how many iterations' worth is spent on
/// the whole matrix before and after the runs.
inline constexpr Index usual_folds = 6;
inline constexpr double usual_whole_passes = 15;

// The verdict.

/// A bend of this size is an elbow of the loss curve.
inline constexpr double elbow = 3;
/// The gains are level where the bends are below this.
inline constexpr double level_bend = 2;
/// Past an elbow, a rank needs this bend of its own. One just after the answer needs the second to
/// be a candidate, and a gain of at least the third times the answer's.
inline constexpr double bend_past_elbow = 1.6;
inline constexpr double promising_bend = 1.4;
inline constexpr double least_telling_gain = 0.01;
/// The advantage that a rank needs over the stable ones below it, that which it needs over the
/// baseline, and that which needs no more folds either way.
inline constexpr double clear_advantage = 1;
inline constexpr double significant_advantage = 2;
inline constexpr double decisive_advantage = 3;
/// A stability this far above the threshold is firm.
inline constexpr double firm_margin = 0.15;
/// The stability that is lost for each share of the runs that finds another solution.
inline constexpr double loss_for_dissent = 1.5;
/// A stability within so many standard errors of the threshold might fall on its other side.
inline constexpr double settled_errors = 2.3;
/// At this stability no run that counts dissents.
inline constexpr double unanimous = 0.95;
/// A rank that has needed more runs is stable only this far above the threshold, which is a
/// standard error with the most runs. Ranks that are just below it are common, and one would often
/// get over.
inline constexpr double close_margin = 0.075;
/// After so many ranks in a row that prediction would veto, higher ones are not asked about.
inline constexpr Index most_vetoes = 2;
inline constexpr std::size_t most_candidates = 3;

// The floor.

/// The last singular value above a floor is at least this many times the next. Its drop is also at
/// least the fall over the next few to this power, which the slow decay of images and spectra with
/// natural variation never gives.
inline constexpr double least_drop = 1.5;
inline constexpr Index floor_values = 4;
inline constexpr double floor_flatness = 4;
/// Leaving out the mean of uniform noise doubles the error, and that of other usual noise adds
/// less.
inline constexpr double offset_error = 2.1;
/// A fit under another loss than Frobenius has up to this many times the least squared error.
inline constexpr double floor_allowance = 1.25;

}  // namespace dnmf::detail::tuning
