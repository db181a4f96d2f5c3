// The settings that every solving verb shares, in the solver's own terms.
#pragma once

#include <dnmf/runtime/context.hpp>
#include <dnmf/runtime/data/open_matrix.hpp>
#include <dnmf/solve/any_backend.hpp>

namespace dnmf::detail {

/// Of the loss: 2 for Frobenius and 1 for Kullback-Leibler.
double beta_of(const Settings& settings);

/// Throws for a solver that doesn't suit the loss, or a number out of range.
Method method_of(const Settings& settings);

/// None, without an output folder. The user is warned once of any that can't be written.
Checkpoints checkpoints_of(const Context& context, const Settings& settings);

/// The terms that the settings give each factor.
ByAxis<Terms> terms_of(const Settings& settings);

/// Options or SelectOptions, with the fields that the two share set.
template <DefinesFit O>
O options_of(const Settings& settings) {
  const Index seed = settings.integer("seed");
  if (seed < 0) refuse(option("seed"), " must be 0 or more, not ", seed);
  const ByAxis<Terms> terms = terms_of(settings);
  return {.iterations = settings.integer("iterations"),
          .tolerance = settings.real("tolerance"),
          .seed = static_cast<std::uint64_t>(seed),
          .missing = settings.flag("missing") || hides_entries(settings),
          .observed_only = settings.flag("observed_only") || hides_entries(settings),
          .terms_w = terms.rows,
          .terms_h = terms.cols};
}

/// The job of some options. Its weights are those that the settings name, or a robust fit's own.
inline Job job_of(const Options& options, const Settings& settings) {
  Job job = job_of(options, beta_of(settings));
  job.objective.known.weighted = weighs_entries(settings) || settings.real("robust") != 0;
  return job;
}

/// A job of one run, for checks and forecasts.
inline Job job_at_rank(const Settings& settings, Index rank) {
  Options options = options_of<Options>(settings);
  options.rank = rank;
  return job_of(options, settings);
}

inline bool is_double(const Settings& settings) { return settings.text("precision") == "float64"; }

}  // namespace dnmf::detail
