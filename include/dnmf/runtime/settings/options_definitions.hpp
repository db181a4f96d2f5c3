// Turns the settings that every solving verb shares into the solver's own terms.
#pragma once

#include <dnmf/runtime/settings/options.hpp>

#include <charconv>

namespace dnmf::detail {

DNMF_INLINE double beta_of(const Settings& settings) {
  std::string loss = settings.text("loss");
  for (char& letter : loss)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (loss == "frobenius") return 2;
  if (loss == "kl" || loss == "kullback-leibler") return 1;
  if (loss == "is" || loss == "itakura-saito") return 0;
  double beta = 0;
  const auto [end, error] = std::from_chars(loss.data(), loss.data() + loss.size(), beta);
  if (error != std::errc{} || end != loss.data() + loss.size()) {
    refuse(option("loss"), " takes frobenius, kl, is or a number (beta), not '", loss, "'");
  }
  return beta;
}

DNMF_INLINE ByAxis<Terms> terms_of(const Settings& settings) {
  ByAxis<Terms> terms;
  for (const Setting& row : all_settings()) {
    if (row.add_term) row.add_term(settings, row.name, terms.rows, terms.cols);
  }
  return terms;
}

DNMF_INLINE Method method_of(const Settings& settings) {
  using enum Steps::Kind;
  const std::map<std::string, Method> methods{
      {"auto", std::nullopt},
      {"mu", Steps{mu}},
      {"hals", Steps{hals, settings.has("simplex") ? 2 : 1}},
      {"bcd", Steps{bcd}},
      {"bpp", Steps{bpp}},
      {"newton", Steps{newton, Newton{}.sweeps}}};
  const std::string solver = option("solver", settings.text("solver"));
  const std::string loss = option("loss", settings.text("loss"));
  const Method method = methods.at(settings.text("solver"));
  const Job job = job_at_rank(settings, 1);
  const Objective& objective = job.objective;
  const Steps::Kind kind = method ? method->kind : mu;
  for (const char* name : {"uncertainties", "robust"}) {
    if (objective.beta == 2 || !settings.has(name) || settings.text(name) == "0") continue;
    refuse(option(name), " can't go with ", loss, ": use frobenius");
  }
  const std::string unsuited = objective.beta != 2            ? loss
                               : settings.real("robust") != 0 ? option("robust")
                               : objective.known.weighted     ? "weights or missing values"
                                                              : "missing values";
  if (kind == newton ? !has_newton_steps(objective) : kind != mu && !is_least_squares(objective)) {
    refuse(solver, " can't go with ", unsuited, ": use ", option("solver", "mu"), " or auto");
  }
  const RuleTraits rule = traits_of(method, objective, 1);
  if (objective.simplex()) {
    const std::string simplex = option("simplex");
    if (!has_newton_steps(objective))
      refuse(simplex, " can't go with ", loss, ": use frobenius or kl");
    if (!rule.keeps_simplex)
      refuse(simplex, " can't go with ", solver, ": use hals, newton or auto");
    if (settings.flag("normalize") || settings.has("normalize_sum")) {
      refuse(simplex, " can't go with ",
             option(settings.flag("normalize") ? "normalize" : "normalize_sum"),
             ", which would undo its sums");
    }
  }
  check_job(job, rule);
  return method;
}

DNMF_INLINE Checkpoints checkpoints_of(const Context& context, const Settings& settings) {
  if (settings.has("output")) {
    // Only the calling thread may give a message.
    const auto warn = [context, warned = std::make_shared<bool>()](const Error& error) {
      if (!call_state().is_caller || std::exchange(*warned, true)) return;
      context.warn(text("a checkpoint is lost, and the run goes on without it: ", error.what()));
    };
    return {settings.text("output"), settings.real("checkpoint_every"), settings.flag("resume"),
            warn};
  }
  if (settings.flag("resume") ||
      (settings.is_set("checkpoint_every") && settings.real("checkpoint_every") != 0)) {
    refuse("checkpoints need a folder: give ", option("output"));
  }
  return {};
}

}  // namespace dnmf::detail
