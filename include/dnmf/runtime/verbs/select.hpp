// The verbs select and consensus.
#pragma once

#include <dnmf/runtime/data/graphs.hpp>
#include <dnmf/runtime/model/findings.hpp>
#include <dnmf/runtime/model/model_state.hpp>
#include <dnmf/runtime/model/record.hpp>
#include <dnmf/runtime/model/result_folder.hpp>
#include <dnmf/runtime/verbs/verbs.hpp>
#include <dnmf/select/consensus.hpp>
#include <dnmf/select/search.hpp>

namespace dnmf {
namespace detail {

/// What the settings say of the runs of either verb.
inline SelectOptions ensemble_options(const Context& context, const Settings& settings) {
  const std::map<std::string, Spread> spreads{
      {"auto", Spread::automatic}, {"runs", Spread::runs}, {"matrix", Spread::matrix}};
  auto options = options_of<SelectOptions>(settings);
  options.runs = settings.integer("runs");
  options.threshold = settings.real("threshold");
  if (settings.text("perturbation") == "poisson") options.perturbation = Perturbation::poisson;
  options.noise = settings.real("noise");
  options.spread = spreads.at(settings.text("spread"));
  options.runs_at_once = settings.integer("runs_at_once");
  options.samples = settings.text("sample") == "auto";
  options.checkpoints = checkpoints_of(context, settings);
  return options;
}

inline SelectOptions search_options(const Context& context, const Settings& settings) {
  SelectOptions options = ensemble_options(context, settings);
  std::tie(options.min_rank, options.max_rank) = settings.pair("ranks", ':');
  if (settings.text("rule") == "published") options.criterion = Criterion::published;
  options.coarse_to_fine = settings.flag("coarse_to_fine");
  options.keep_ranks = settings.flag("keep_ranks");
  return options;
}

inline Json describe_scores(const std::vector<RankScore>& scores) {
  Json all = Json::array();
  for (const RankScore& score : scores) {
    all.push_back({{"rank", score.rank},
                   {"stability", score.stability()},
                   {"component_stability", score.component_stability},
                   {"relative_error", score.relative_error},
                   {"holdout_losses", score.holdout_losses},
                   {"holdout_error", score.holdout_error.value_or(std::nan(""))},
                   {"runs", score.runs},
                   {"restarts", score.restarts},
                   {"left_out", score.left_out},
                   {"parents", score.parents},
                   {"parent_cosines", score.parent_cosines}});
  }
  return all;
}

/// Says how many components of a consensus can be relied on.
inline std::string consensus_reasons(const std::vector<double>& stability, Index runs,
                                     double threshold) {
  std::string weak;
  Index count = 0;
  for (std::size_t c = 0; c < stability.size(); ++c) {
    if (stability[c] < threshold) weak += text(count++ == 0 ? "" : ", ", c + 1);
  }
  const std::string opening = text("This is the consensus of ", runs, " runs. ");
  if (count == 0) {
    return text(opening, "Every component comes back from run to run (the least stability is ",
                two_places(std::ranges::min(stability)), ").");
  }
  return text(opening, count == 1 ? "Component " : "Components ", weak, count == 1 ? " is" : " are",
              " not stable (below ", threshold, "), so read ", count == 1 ? "it" : "them",
              " with care.");
}

/// Collective. Warns of each outlier, and lists them for the record.
inline Json tell_outliers(const ModelState& model, const std::vector<Outlier>& outliers) {
  Json all = Json::array();
  for (const Outlier& one : outliers) {
    const LabelSource& labels = model.matrix.along(one.axis).labels;
    const std::string label = together(model.context.comm, [&] {
      return labels ? labels({one.index, one.index + 1}).at(0) : std::string{};
    });
    model.context.warn(text(line_name(one.axis), " ", one.index + 1,
                            label.empty() ? "" : " (" + label.substr(0, 60) + ")",
                            " has a component almost to itself at rank ", one.rank,
                            ", so it is unlike the others: see whether it belongs in the matrix"));
    all.push_back({{"axis", one.axis == Axis::rows ? "rows" : "columns"},
                   {"index", one.index},
                   {"label", label},
                   {"rank", one.rank},
                   {"component", one.component}});
  }
  return all;
}

/// The steps of a call of either verb. Every member is collective.
template <Scalar T>
class EnsembleCall {
 public:
  /// Checks the settings, and loads the matrix.
  EnsembleCall(DatasetState& data, const Settings& settings, SelectOptions options,
               const GivenInputs& given)
      : data_(data),
        settings_(settings),
        method_(method_of(settings)),
        options_(std::move(options)),
        results_(checked_results(given)),
        names_(known_names(data.context, settings, given)),
        loaded_(data.load<T>(settings, {method_, largest_job(), given})),
        counted_(loaded_.matrix) {
    const Context& context = data.context;
    check_report(settings, loaded_.matrix.a.shape());
    // A matrix on a GPU is used in place, and is not read. An engine that is kept has the old
    // source.
    if (!workload_of(counted_.a).on_device) counter_ = count_reads(counted_.a);
    if (counter_) counted_.exchange_engine({});
    const auto align = [&](GivenFactor& fixed, Axis axis) {
      if (fixed) fixed = aligned_factor(context.comm, fixed, axis, loaded_.alignment);
    };
    align(options_.fixed_w, Axis::rows);
    align(options_.fixed_h, Axis::cols);
    bind_graphs(data, settings, loaded_.alignment, options_);
    if (context.progress) {
      options_.progress = [&](const SelectProgress& now) {
        return context.progress(
            {RunStatus::Stage::solving, now.fraction,
             text("k = ", now.rank, ", run ", now.run + 1,
                  now.run < options_.runs ? text(" of ", options_.runs) : " for a close call")});
      };
    }
    begin_stage(context, RunStatus::Stage::solving);
  }

  Model select() {
    const Selection<T> found = search<T>(counted_, solver(), options_);
    const auto model = model_of(found.fit ? &*found.fit : nullptr, found.reasons, found.stability);
    model->record.update({{"candidates", found.candidates},
                          {"unique", found.unique},
                          {"scores", describe_scores(found.scores)}});
    for (auto score = found.scores.begin(); const Factorization<T>& fit : found.fits) {
      model->kept_ranks.push_back(model_of(&fit, "", (score++)->component_stability));
    }
    arrange(*model, found.outliers);
    for (auto score = found.scores.begin(); const auto& kept : model->kept_ranks) {
      explain(*kept, score->runs - score->left_out);
      ++score;
    }
    return finish(model, found.expense, found.resumed_runs, found.stopped);
  }

  Model consensus() {
    const auto found = find_consensus<T>(counted_, solver(), options_.max_rank, options_);
    const auto model = model_of(found.stopped ? nullptr : &*found.fit, "", found.stability);
    if (!found.stopped) {
      model->record["outlying_runs"] = found.outlying_runs;
      model->spreads = Factors<T>{*found.w_spread, *found.h_spread};
    }
    arrange(*model, found.outliers);
    if (!found.stopped) explain(*model, options_.runs);
    return finish(model, found.expense, found.resumed_runs, found.stopped);
  }

 private:
  std::shared_ptr<ResultFolder> checked_results(const GivenInputs& given) {
    if (given.w) options_.fixed_w = given.w->as_factor();
    if (given.h) options_.fixed_h = given.h->as_factor();
    check_search(options_, beta_of(settings_), data_.input.shape());
    check_report(settings_, data_.input.shape());
    return open_results(data_.context, settings_, data_.input.shape(), options_.min_rank);
  }

  Job largest_job() const {
    Job job = job_at_rank(settings_, options_.max_rank);
    job.runs.front().holdout_fold = 0;
    return job;
  }

  BoundSolver<T> solver() const {
    const auto bound = [&](const std::shared_ptr<const AnyBackend>& backend) -> OpenJob<T> {
      return [this, backend](const PreparedMatrix<T>& matrix, const Job& job) {
        return backend->open<T>(matrix, method_, job);
      };
    };
    const bool is_host = loaded_.backend->name == "cpu";
    return {.open = bound(loaded_.backend),
            .open_on_one_thread = is_host ? bound(cpu_backend(SelfCommunicator{}, 1)) : nullptr,
            .resources = loaded_.backend->resources(HUGE_VAL),
            .rule = traits_of(method_, largest_job().objective, options_.max_rank),
            .is_automatic = !method_};
  }

  std::shared_ptr<ModelState> model_of(const Factorization<T>* fit, const std::string& reasons,
                                       const std::vector<double>& stability) const {
    auto model = new_model(data_, settings_, loaded_, solving_.seconds());
    if (fit) adopt_fit(*model, *fit, loaded_.matrix);
    const Json figures = fit ? describe_fit(*fit, loaded_.matrix.a, 0) : Json::object();
    Json& record = model->record;
    record.update({{"bytes_read", sum_of(data_.context.comm, loaded_.alignment.bytes_read +
                                                                 (counter_ ? counter_->bytes : 0))},
                   {"rank", figures.value("rank", Json())},
                   {"reasons", reasons},
                   {"stability", stability}});
    for (const char* name : {"rule", "iterations", "loss", "relative_error", "dead_components",
                             "resumed_from", "plan"}) {
      record[name] = figures.value(name, Json());
    }
    record.update({{"converged", figures.value("converged", false)},
                   {"history", figures.value("history", Json::array())}});
    return model;
  }

  /// Gives the components their names, scale and order. Only then may a sentence number them.
  void arrange(ModelState& model, const std::vector<Outlier>& outliers) const {
    model.record["outliers"] = tell_outliers(model, outliers);
    finish_components(model, names_);
    add_findings(model, data_, loaded_,
                 {options_.fixed_w.shape().cols, options_.fixed_h.shape().rows});
    tell_findings(model);
  }

  void explain(ModelState& consensus, Index runs) const {
    consensus.record["reasons"] =
        consensus_reasons(numbers_at(consensus.record, "stability"), runs, options_.threshold);
  }

  Model finish(const std::shared_ptr<ModelState>& model, const Expense& expense, Index resumed_runs,
               bool stopped) const {
    const Context& context = data_.context;
    model->stopped = stopped;
    model->record["resumed_runs"] = resumed_runs;
    model->record["sampled_lines"] = expense.sampled_lines;
    for (const auto& [stage, seconds] : expense.seconds) {
      model->record["stage_seconds"][stage] = max_of(context.comm, seconds);
    }
    if (results_ && stopped) {
      context.warn(text("stopped early, with the finished runs saved in ", settings_.text("output"),
                        ": add ", option("resume"), " to go on"));
    } else if (results_) {
      publish(*model, settings_, *results_);
    }
    if (resumed_runs > 0) context.note(text("took ", resumed_runs, " runs as saved"));
    return Model{model};
  }

  DatasetState& data_;
  const Settings& settings_;
  Method method_;
  SelectOptions options_;
  std::shared_ptr<ResultFolder> results_;
  std::vector<std::string> names_;
  Loaded<T> loaded_;
  PreparedMatrix<T> counted_;  ///< the same matrix, with its reads counted if it is streamed
  std::shared_ptr<CountedSource<T>> counter_;
  Stopwatch solving_;
};

}  // namespace detail

DNMF_INLINE Model select(const Dataset& data, const Settings& given) {
  using namespace detail;
  const Settings settings = data.state().settings_for("select", given);
  const ThreadScope threads{data.context(), settings};
  const SelectOptions options = search_options(data.context(), settings);
  const GivenInputs inputs = open_given(data.context(), settings);
  return is_double(settings)
             ? EnsembleCall<double>{data.state(), settings, options, inputs}.select()
             : EnsembleCall<float>{data.state(), settings, options, inputs}.select();
}

DNMF_INLINE Model consensus(const Dataset& data, const Settings& given) {
  using namespace detail;
  const Settings settings = data.state().settings_for("consensus", given);
  const ThreadScope threads{data.context(), settings};
  const GivenInputs inputs = open_given(data.context(), settings);
  const SelectOptions options =
      at_one_rank(ensemble_options(data.context(), settings), inputs.rank);
  return is_double(settings)
             ? EnsembleCall<double>{data.state(), settings, options, inputs}.consensus()
             : EnsembleCall<float>{data.state(), settings, options, inputs}.consensus();
}

}  // namespace dnmf
