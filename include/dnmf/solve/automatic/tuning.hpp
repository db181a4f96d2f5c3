// The numbers that shape the automatic solver. Each was set by whole fits of public matrices of
// text, cells, spectra, sound, images and a graph, at ranks from 8 to 64, and of planted ones with
// up to 134 million entries. A checkpoint stores its schedule, so any of them may change.
#pragma once

#include <dnmf/core/index.hpp>

namespace dnmf::detail::tuning {

// Steps.

/// A HALS sweep of a line costs about k·1.5 times what one entry of the product does, and sweeps
/// pay until they cost as much as the product. On spectra that is twice as quick as a tenth of it.
inline constexpr double sweep_cost = 1.5;
inline constexpr double fewest_sweeps = 2;
inline constexpr double most_sweeps = 24;
/// Extrapolation begins as if the loss had already fallen so many times, since most stages begin
/// near a minimum.
inline constexpr int head_start = 3;
/// See Lifted. Five times as much unsettles dense images.
inline constexpr double lift_share = 0.1;
/// The highest ranks at which Newton's steps beat multiplicative ones under KL: a step costs four
/// of those at k = 24 on a dense matrix and seven at k = 32, and a sparse one also misses the
/// cache.
inline constexpr Index newton_rank_if_dense = 24;
inline constexpr Index newton_rank_if_sparse = 12;
/// With gaps or weights, where the alternative is MuBeta; and with one factor held.
inline constexpr Index newton_rank_with_gaps = 64;
inline constexpr Index newton_rank_if_held = 128;
/// Newton's steps also need two entries for each unknown, unless there are fewer than this in all.
inline constexpr double few_entries = 1e4;
/// A matrix with a smaller share of non-zeros counts as sparse, however it is stored.
inline constexpr double dense_share = 0.25;
/// Sweeps on each row's problem with one factor held, of least squares and of Newton's quadratic.
inline constexpr Index held_sweeps = 32;
inline constexpr Index held_newton_sweeps = 4;
/// Rows that still move at this iteration of a held fit are solved by pivoting.
inline constexpr Index first_exact_iteration = 6;

// Samples.

/// The entries that a sample has for each unknown of the short factor: at most, and at least. The
/// only sample of a poor matrix may have as few as the last of these.
inline constexpr double richest_sample = 256;
inline constexpr double rich_sample = 24;
inline constexpr double poorest_sample = 2;
/// A sample of fewer entries takes as long to set up as to fit.
inline constexpr double fewest_sampled = 5e4;
inline constexpr std::size_t most_samples = 3;
/// What each of the two scores may add to a sample, as a share of its lines.
inline constexpr double boosted_share = 0.25;
/// Half-steps for lines that are new to a fit, after one sample; twice as many after more.
inline constexpr Index first_newton_steps = 3;
inline constexpr Index first_multiplicative_steps = 5;
inline constexpr Index rating_steps = 3;

// Better minima.

/// A random start has this share more components than the rank. That cuts the excess over the best
/// loss to a tenth on text and graphs, and raises it on samples of dense images.
inline constexpr double opening_spare = 0.3;
/// With fewer entries than lines, factors of more values than this are most of a job's memory and
/// time. Components to spare would double the memory, so there are none.
inline constexpr double large_factors = 4e6;
/// A round adds this share. Three times as many cost more and gain less.
inline constexpr double round_spare = 0.1;
inline constexpr Index fewest_spare = 2;
/// An Absorption may need negative entries, which are lost, so it must look this much cheaper than
/// a Merger. Finding one costs the cube of the rank, which this limits.
inline constexpr double absorption_margin = 4;
inline constexpr Index most_absorbing = 160;
/// The part of each row that a new component begins with, beside the mean of the others.
inline constexpr double seed_share = 0.05;
/// A stage plays as many fruitless rounds as its iterations' multiply-adds go into this, up to
/// `most_rounds`. A tiny fit then takes about a tenth of a second.
inline constexpr double work_for_a_round = 3e7;
inline constexpr Index most_rounds = 3;
inline constexpr Index most_fruitful_rounds = 2;  ///< beyond those
/// A round is fruitful if it gains this share of the loss, and is kept if it gains the second.
inline constexpr double fruitful_gain = 2e-3;
inline constexpr double least_gain = 1e-4;
/// A run of a search is mended if its worst row would gain this many times what a merger costs.
inline constexpr double mending_margin = 2;
/// With fewer entries for each unknown, rounds only fit a sample's noise.
inline constexpr double poorest_sample_for_rounds = 4;
/// What Standardised adds to each row's sum, and each column's, as a share of the mean one.
inline constexpr double row_cushion = 0.1;
inline constexpr double column_cushion = 1;
/// Least squares leaves many zeros that the KL loss doesn't want.
inline constexpr double lift_after_least_squares = 0.03;

// Stopping. A slack multiplies the tolerance.

/// Fits with components to spare are only needed roughly.
inline constexpr double opening_slack = 15;
inline constexpr double grown_slack = 50;
inline constexpr Index rough_iterations = 100;
inline constexpr Index brief_iterations = 20;  ///< for each of the many runs of a search
inline constexpr double smallest_sample_slack = 3;
inline constexpr double larger_sample_slack = 2;
/// For a stand-in, and for multiplicative steps on a poor sample, whose details are its noise.
inline constexpr double wide_slack = 10;
/// Multiplicative steps move a row of a held fit little, even where it has far to go.
inline constexpr double held_multiplicative_slack = 0.01;
/// A Newton step under KL gains as much as this many multiplicative ones.
inline constexpr double newton_slack = 4;
/// After a sample with this many entries for each unknown, the last stage has a slack of 1. The
/// richer the sample, the more of the slow stretches it has been through, so that grows in step.
inline constexpr double sample_for_slack = 60;

}  // namespace dnmf::detail::tuning
