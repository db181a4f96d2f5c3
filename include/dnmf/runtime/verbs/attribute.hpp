// The verb attribute.
#pragma once

#include <dnmf/assess/attribute.hpp>
#include <dnmf/prepare/match.hpp>
#include <dnmf/runtime/model/column_weights.hpp>
#include <dnmf/runtime/model/errors.hpp>
#include <dnmf/runtime/verbs/fit_task.hpp>
#include <dnmf/runtime/verbs/verbs.hpp>

#include <iomanip>

namespace dnmf {
namespace detail {

/// Tells the context's hook. Work that has no checkpoints is abandoned when the hook asks for a
/// stop.
inline ShareDone progress_of(const Context& context, const std::string& what) {
  return [&context, what](double share) {
    if (!context.progress || context.progress({RunStatus::Stage::solving, share, what})) return;
    throw Error{Error::Kind::interrupted, "stopped before the end, with nothing written"};
  };
}

inline std::optional<double> least_gain_of(const Settings& settings) {
  return settings.has("least_gain") ? std::optional{settings.real("least_gain")} : std::nullopt;
}

/// Which of their lines goes with each of mine. Throws if they lack one.
inline Picks lines_for_all(const LabelledLines& mine, const LabelledLines& theirs, Axis axis,
                           const Budget& budget) {
  const Match match = match_lines(mine, theirs, {.axis = axis, .budget = budget});
  if (match.mine.is_all()) return match.theirs;
  Index lacking = 0;
  while (lacking < match.mine.size() && match.mine[lacking] == lacking) ++lacking;
  refuse(theirs.name, " has no ", line_name(axis), " for ", quoted_label(mine, lacking), " of ",
         mine.name);
}

/// Collective. What is allowed, with the samples of `a` and the components of the catalogue.
template <Scalar T>
Tall<T> matched_allowed(const OpenMatrix& allowed, const OpenMatrix& catalogue, Axis samples,
                        const ModelState& model, const AnyMatrix<T>& a) {
  const bool by_name = model.settings.text("match") == "name";
  const auto lines_of = [&](const MatrixInfo& info) {
    return [&](Axis axis) {
      return LabelledLines{info.name, info.shape.along(axis),
                           by_name ? info.along(axis).labels : LabelSource{}};
    };
  };
  const GivenFactor matched = together(a.comm(), [&] {
    GivenFactor factor = allowed.as_factor();
    // The catalogue has its components along the axis that has the samples in the matrix.
    for (const auto& [axis, mine] : {std::pair{samples, lines_of(model.matrix)(samples)},
                                     {other(samples), lines_of(catalogue.info())(samples)}}) {
      const Picks picks = lines_for_all(mine, lines_of(allowed.info())(axis), axis, model.budget);
      factor = picked_factor(factor, axis, picks, model.budget);
    }
    return factor;
  });
  return factor_beside(a, matched, samples, allowed.info().name, model.budget);
}

/// Collective. How many components a sample has, in the mean.
template <Scalar T>
double mean_active(const Tall<T>& amounts) {
  Index active = 0;
  amounts.for_each([&](Index line) {
    for (Index c = 0; c < amounts.width && amounts.counts(); ++c)
      active += amounts(line, c) > 0 ? 1 : 0;
  });
  return 1.0 * sum_of(amounts.matrix.comm(), active) / amounts.matrix.shape().along(amounts.axis);
}

template <Scalar T>
Model attribute_as(DatasetState& data, const Settings& settings, const GivenInputs& given,
                   const GivenFactor& column_weights) {
  const Context& context = data.context;
  const Axis samples = given.w ? Axis::cols : Axis::rows, features = other(samples);
  const OpenMatrix& listed = *given.along(features);
  const std::optional<OpenMatrix> allowed = open_setting(context, settings, "allowed");
  const auto results = open_results(context, settings, data.input.shape(), given.rank);
  Loaded<T> loaded = data.load<T>(settings, {{}, job_at_rank(settings, given.rank), given});
  if (column_weights) {
    const GivenFactor aligned =
        aligned_factor(context.comm, column_weights, Axis::cols, loaded.alignment);
    loaded.matrix = with_column_weights(loaded.matrix, aligned, data.pattern(settings) != nullptr);
  }
  const auto model = new_model(data, settings, loaded, 0);
  const Observations<T> seen = observations_of(loaded.matrix, settings, model->budget);

  const Tall<T> known = factor_beside(
      seen.a, aligned_factor(context.comm, listed.as_factor(), features, loaded.alignment),
      features, listed.info().name, seen.budget);
  Catalogue<T> catalogue{known, std::nullopt, seen};
  if (allowed) {
    catalogue.allowed = matched_allowed(*allowed, listed, samples, *model, seen.a);
    model->extras.emplace(extra_name(samples, "allowed"), catalogue.allowed->matrix);
  }
  begin_stage(context, RunStatus::Stage::solving);
  const Stopwatch solving;
  const Tall<T> found =
      attribution(seen, catalogue, least_gain_of(settings), progress_of(context, "attributing"));
  const Factors<T> factors =
      given.w ? Factors<T>{known.matrix, found.matrix} : Factors<T>{found.matrix, known.matrix};
  const LineErrors<T> errors = ErrorPass<T>{seen, factors.w, factors.h}.measure();

  model->factors = factors;
  if (settings.flag("errors")) keep_errors(*model, errors);
  if (seen.weights) model->column_weights = typical_weights(*seen.weights);
  const double active = mean_active(found);
  model->record["seconds"]["solve"] = solving.seconds();
  model->record.update({{"rank", given.rank},
                        {"converged", true},
                        {"loss", errors.loss},
                        {"relative_error", errors.relative_error},
                        {"mean_active", active}});
  if (data.has_uncertainties()) {
    const Index unknowns = std::llround(active * seen.a.shape().along(samples));
    model->record["q"] = 2 * errors.loss;
    model->record["q_expected"] = std::max<Index>(loaded.known_entries - unknowns, 0);
  }
  finish_components(*model, known_names(context, settings, given));
  if (results) publish(*model, settings, *results);
  context.note(text(std::setprecision(3), "a ", line_name(samples), " has ", active, " of the ",
                    given.rank, " components in the mean; relative error ", errors.relative_error));
  if (std::isinf(errors.loss)) {
    context.warn(text("the loss is infinite, since some ", line_name(samples), " has an entry that",
                      " none of its components has: ", option("errors"), " shows which"));
  }
  return Model{model};
}

DNMF_INLINE Model attribute_with(const Dataset& data, const Settings& given,
                                 const GivenFactor& column_weights) {
  Settings settings = data.state().settings_for("attribute", given);
  if (settings.has("fixed_w") == settings.has("fixed_h")) {
    refuse("attribute needs one catalogue: ", option("fixed_w"), " if the samples are columns, or ",
           option("fixed_h"), " if they are rows");
  }
  if (settings.text("device") == "cuda") {
    refuse("attribute computes on the host, so it can't go with ", option("device", "cuda"));
  }
  settings.set("device", "cpu");
  if (settings.has("uncertainties") && !settings.is_set("loss")) settings.set("loss", "frobenius");
  const ThreadScope threads{data.context(), settings};
  method_of(settings);
  const GivenInputs inputs = open_given(data.context(), settings);
  return is_double(settings) ? attribute_as<double>(data.state(), settings, inputs, column_weights)
                             : attribute_as<float>(data.state(), settings, inputs, column_weights);
}

}  // namespace detail

DNMF_INLINE Model attribute(const Dataset& data, const Settings& given) {
  return detail::attribute_with(data, given, {});
}

}  // namespace dnmf
