// Reads a Dataset through the one view of A: matched with its other inputs, masked and prepared.
#pragma once

#include <dnmf/io/text/encoding.hpp>
#include <dnmf/io/variables.hpp>
#include <dnmf/prepare/known_entries.hpp>
#include <dnmf/prepare/match.hpp>
#include <dnmf/prepare/prepare.hpp>
#include <dnmf/runtime/data/dataset_state.hpp>
#include <dnmf/runtime/data/groups.hpp>

namespace dnmf::detail {

DNMF_INLINE MatrixInfo aligned_info(MatrixInfo input, const Alignment& alignment) {
  input.shape = {alignment.input.rows.size(), alignment.input.cols.size()};
  input.rows.labels = picked_labels(input.rows.labels, alignment.input.rows);
  input.cols.labels = picked_labels(input.cols.labels, alignment.input.cols);
  return input;
}

DNMF_INLINE GivenFactor aligned_factor(const AnyCommunicator& comm, const GivenFactor& factor,
                                       Axis axis, const Alignment& alignment) {
  return together(comm, [&] {
    return picked_factor(factor, axis, alignment.factors.along(axis), alignment.budget);
  });
}

/// Matches the other inputs of a call with its matrix, one after another. Every member that finds
/// a match is collective.
class Aligner {
 public:
  Aligner(const Context& context, const MatrixInfo& input, const Settings& asked, Alignment start)
      : alignment(std::move(start)),
        context_(context),
        input_(input),
        by_name_(asked.text("match") == "name") {}

  Alignment alignment;

  /// With a matrix of the same shape, such as a mask. `picks` is its member of the alignment.
  void match_matrix(const OpenMatrix& other, const std::string& role, LinePicks& picks) {
    check_axes(other.info(), role);
    for (const Axis axis : {Axis::rows, Axis::cols}) {
      const auto lines = lines_of(other, axis, role);
      if (!(lines.labels && mine(axis).labels) && lines.size != mine(axis).size) {
        refuse(lines.name, " is ", other.shape(), ", and the matrix is ", input_.shape);
      }
      take(axis, find(lines, {.axis = axis}), picks);
    }
  }

  /// With a start or a catalogue. One without labels may have the lines of the whole input.
  Match find_factor(const GivenInputs& given, Axis axis) const {
    const auto lines = lines_of(*given.along(axis), axis, axis == Axis::rows ? "W" : "H");
    const Picks& kept = alignment.input.along(axis);
    if (!(lines.labels && mine(axis).labels) && lines.size == kept.among()) {
      return {Picks{kept.size()}, kept};
    }
    return find(lines, {.axis = axis, .fewest = given.rank});
  }

  /// With a model. Returns its steps, as they apply to the columns that are left.
  std::vector<PrepareStep> match_model(const ModelColumns& model, Index rank) {
    const Preparation& learnt = model.preparation;
    const Picks needed = together(context_.comm, [&] { return learnt.kept(alignment.budget); });
    const LabelledLines lines{needed.is_all() ? "the model" : "the model's input", learnt.columns,
                              by_name_ ? model.labels : LabelSource{}};
    take(Axis::cols, find(lines, {.axis = Axis::cols, .needed = needed, .fewest = rank}),
         alignment.factors);
    const Index shared = alignment.input.cols.size();
    if (shared < learnt.columns && learnt.uses_dropped_columns()) {
      context_.warn(text("the model's ", option("prepare"), " sized each row over ", learnt.columns,
                         " columns, and the new rows have only ", shared,
                         " of them, so their values are not on the same scale"));
    }
    of_model_ = std::exchange(alignment.factors.cols, Picks{shared});
    return together(context_.comm,
                    [&] { return restricted_steps(learnt.steps, of_model_, alignment.budget); });
  }
  /// Which of the model's columns those steps leave.
  const Picks& columns_of_model() const { return of_model_; }

  /// Keeps the lines of a match, and tells the user of it.
  void take(Axis axis, const Match& match, LinePicks& picks) {
    if (!match.remark.empty())
      match.warns ? context_.warn(match.remark) : context_.note(match.remark);
    keep(axis, match.mine);
    picks.along(axis) = match.theirs;
  }

  void keep(Axis axis, const Picks& kept) {
    together(context_.comm, [&] { alignment.keep(axis, kept); });
  }

 private:
  /// Arrays whose axes lie in another order may still give matrices of one shape.
  void check_axes(const MatrixInfo& other, const std::string& role) const {
    const auto &mine = input_.dimensions, &theirs = other.dimensions;
    if (mine != theirs && std::ranges::is_permutation(mine, theirs)) {
      refuse("the ", role, " in ", other.name, " has the dimensions ", excerpts(theirs),
             ", and the matrix has them in the order ", excerpts(mine));
    }
    const bool has_labels = by_name_ && input_.rows.labels && other.rows.labels;
    if (!input_.sides.empty() && !other.sides.empty() && input_.sides != other.sides &&
        !has_labels) {
      refuse("the ", role, " in ", other.name, " is an array of ", sides_text(other.sides),
             ", and the matrix is one of ", sides_text(input_.sides));
    }
  }

  LabelledLines mine(Axis axis) const {
    const LabelSource& labels = input_.along(axis).labels;
    const Picks& kept = alignment.input.along(axis);
    return {input_.name, kept.size(), by_name_ && labels ? picked_labels(labels, kept) : nullptr};
  }

  static LabelledLines lines_of(const OpenMatrix& other, Axis axis, const std::string& role) {
    const MatrixInfo& info = other.info();
    return {other.file() ? text("the ", role, " in ", info.name) : info.name,
            info.shape.along(axis), info.along(axis).labels};
  }

  /// HDF5 holds only UTF-8, so labels are compared as it would spell them.
  static LabelledLines in_utf8(LabelledLines lines) {
    if (!lines.labels) return lines;
    lines.labels = [source = lines.labels](Range range) {
      std::vector<std::string> labels = source(range);
      for (std::string& label : labels) label = as_utf8(std::move(label));
      return labels;
    };
    return lines;
  }

  Match find(const LabelledLines& theirs, MatchRules rules) const {
    rules.budget = alignment.budget;
    return together(context_.comm,
                    [&] { return match_lines(in_utf8(mine(rules.axis)), in_utf8(theirs), rules); });
  }

  const Context& context_;
  const MatrixInfo& input_;
  bool by_name_;
  Picks of_model_;
};

/// The steps take rows for samples, so this throws if the file says that they are not.
inline void check_samples_are_rows(const MatrixInfo& input, std::span<const PrepareStep> steps,
                                   bool is_transposed) {
  const auto has_an_axis = [](const PrepareStep& step) {
    return step.selects() || step.has_values() || step.sizes_rows();
  };
  if (!holds_features(input.rows) || std::ranges::none_of(steps, has_an_axis)) return;
  refuse("preparing takes rows for samples, but the rows of ", input.name, " are its ",
         input.rows.meaning, is_transposed ? ": leave out " : ": add ", option("transpose"),
         ", or, if the rows are meant as samples, give ",
         option("feature_axis", is_transposed ? 0 : 1), is_transposed ? " in its place" : "");
}

/// Collective. Summed, two ratings of one item by one user would make a rating that nobody gave.
template <Scalar T>
void check_each_pair_is_once(const MatrixInfo& triplets, const AnyMatrix<T>& a,
                             bool has_all_lines) {
  const bool counts = a.layout().is_first_copy(a.comm().rank()) && !a.block().empty();
  const Index stored = sum_of<Index>(a.comm(), counts ? BlockReader<T>{a}.entries(a.block()) : 0);
  if (triplets.repeated_pair.empty() && (stored >= triplets.entries || !has_all_lines)) return;
  refuse(triplets.name, " has a pair of IDs more than once",
         triplets.repeated_pair.empty() ? "" : ", such as " + triplets.repeated_pair, ", and with ",
         option("observed_only"),
         " each is one known value: keep one line for each pair or, if their",
         " sum is meant, make a matrix of the file with dnmf convert");
}

/// Uncertainties are those of the input's own values, so this throws for a step that changes them.
inline void check_values_stay(std::span<const PrepareStep> steps) {
  const auto step = std::ranges::find_if(steps, &PrepareStep::changes_values);
  if (step == steps.end()) return;
  refuse(option("uncertainties"), " can't go with the step ", step->spelling(), " of ",
         option("prepare"), ", since they would no longer be those of the values: leave it out, or",
         " give ", option("weights"), " for the prepared values");
}

template <Scalar T>
MatrixView<T> DatasetState::view_beside(const MatrixView<T>& view, const OpenMatrix& other,
                                        const LinePicks& picks, Axis major) const {
  const Budget& budget = view.budget();
  const Reach reach{layout_to_pick_from(view.layout(), picks.rows, picks.cols), major,
                    budget.memory, budget.scratch};
  MatrixView<T> beside{other.stream<T>(view.comm(), reach), view.layout(), picks.rows, picks.cols,
                       budget};
  if (has_uncertainties() && &other == &*weights) beside.add(WeighByUncertainty{});
  return beside;
}

template <Scalar T>
std::vector<PrepareStep> DatasetState::prepare(const Context& readers, MatrixView<T>& view,
                                               std::vector<PrepareStep> steps, const Learning& how,
                                               const GivenInputs& given) const {
  if (given.model) return replay(view, std::move(steps), how, given.model->preparation.groups);
  steps = learn(view, std::move(steps), how);
  for (const PrepareStep& step : steps) {
    if (!step.selects()) continue;
    readers.note(
        text(step.spelling(), " keeps ", step.kept.size(), " of ", step.kept.among(), " columns"));
  }
  return steps;
}

template <Scalar T>
MatrixView<T> DatasetState::known_entries(const Context& readers, const Settings& asked,
                                          const Alignment& aligned, const Reading& reading) const {
  const OpenMatrix* const stores = pattern(asked);
  // Under a mask the input is streamed, so that it is never held beside the result.
  Reach reach = reading.reach;
  if ((mask || weights) && stores == nullptr) reach.major = input.info().major;
  MatrixView<T> view{mask || weights ? input.stream<T>(readers.comm, reach)
                                     : input.load<T>(readers.comm, reach, reading.streamed),
                     aligned.budget};
  if (stores == &input && input.info().format == "triplets") {
    check_each_pair_is_once(input.info(), view.input(),
                            !asked.has("drop_rows") && !asked.has("drop_columns"));
  }
  for (const Axis axis : both_axes) keep_lines(view, {}, axis, aligned.input.along(axis));

  std::vector<std::pair<const OpenMatrix*, const LinePicks*>> hiders;
  if (mask) hiders.emplace_back(&*mask, &aligned.mask);
  if (weights)
    hiders.emplace(stores == &*weights ? hiders.begin() : hiders.end(), &*weights,
                   &aligned.weights);
  for (const auto& [hider, picks] : hiders) {
    const MatrixView<T> beside = view_beside(view, *hider, *picks, reach.major);
    const bool is_last = hider == hiders.back().first;
    if (stores == nullptr) {
      view.hide(beside);
      if (!is_last) view = {view.streamed(), aligned.budget};
      continue;
    }
    const bool holds = is_last && !reading.streamed;
    const AnyMatrix<T> values = view.streamed(), shown = beside.streamed();
    view = {hider == stores ? joined(shown, values, Join::pattern_is_mask, holds, aligned.budget)
                            : joined(values, shown, Join::other_is_mask, holds, aligned.budget),
            aligned.budget};
  }
  return view;
}

DNMF_INLINE bool DatasetState::realign(const Settings& asked, const GivenInputs& given,
                                       Alignment& alignment) const {
  if (given.model || !alignment.suits_any_call) return false;
  Aligner aligner{context, input.info(), asked, alignment};
  std::vector<std::pair<Axis, Match>> matches;
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    if (!given.along(axis)) continue;
    if (!matches.emplace_back(axis, aligner.find_factor(given, axis)).second.mine.is_all()) {
      return false;
    }
  }
  for (const auto& [axis, match] : matches) aligner.take(axis, match, alignment.factors);
  alignment = aligner.alignment;
  alignment.bytes_read = 0;
  return true;
}

template <Scalar T>
ViewedMatrix<T> DatasetState::read(const Context& readers, const Settings& asked,
                                   const GivenInputs& given, const Reading& reading) const {
  input.refresh();
  if (mask) mask->refresh();
  if (weights) weights->refresh();
  const Reach& reach = reading.reach;
  const LinePicks all{Picks{input.shape().rows}, Picks{input.shape().cols}};
  Aligner aligner{readers,
                  input.info(),
                  asked,
                  {.budget = {reach.memory > 0 ? reach.memory : 256_MiB, reach.scratch},
                   .input = all,
                   .mask = all,
                   .weights = all,
                   .factors = all,
                   .preparation = {input.shape().cols}}};
  Alignment& aligned = aligner.alignment;

  // All that labels alone can settle comes before the matrix is read.
  if (mask) aligner.match_matrix(*mask, "mask", aligned.mask);
  if (weights) {
    aligner.match_matrix(*weights, has_uncertainties() ? "uncertainties" : "weights",
                         aligned.weights);
  }
  const LinePicks for_any_call = aligned.input;
  if (given.w) aligner.take(Axis::rows, aligner.find_factor(given, Axis::rows), aligned.factors);
  std::vector<PrepareStep> steps =
      given.model ? aligner.match_model(*given.model, given.rank) : steps_of(asked);
  if (!given.model) check_samples_are_rows(input.info(), steps, asked.flag("transpose"));
  if (has_uncertainties()) check_values_stay(steps);
  aligned.groups =
      together(readers.comm, [&] { return groups.among(aligned.input.rows, aligned.budget); });
  tell_of_groups(readers, aligned.groups, steps,
                 given.model ? &given.model->preparation.groups : nullptr);
  if (std::ranges::any_of(steps, &PrepareStep::learns_by_group) && groups.taken_from != "files") {
    aligned.preparation.groups = aligned.groups.names;
  }
  std::optional<Match> of_h;
  if (given.h && std::ranges::none_of(steps, &PrepareStep::selects)) {
    of_h = aligner.find_factor(given, Axis::cols);
  }

  MatrixView<T> view = known_entries<T>(readers, asked, aligned, reading);
  if (!weights) view.gpu = reading.gpu;
  const Learning how{.allows_nan = asked.flag("missing"),
                     .observed_only = pattern(asked) != nullptr,
                     .single = input.info().single,
                     .groups = aligned.groups};

  std::vector<PrepareStep>& done = aligned.preparation.steps;
  const auto note_shared = [&](const Picks& kept) {
    if (!kept.is_all()) done.push_back({.kind = PrepareStep::Kind::shared, .kept = kept});
  };
  note_shared(aligned.input.cols);
  for (const PrepareStep& step : prepare(readers, view, std::move(steps), how, given)) {
    done.push_back(step);
    if (step.selects()) aligner.keep(Axis::cols, step.kept);
  }
  aligned.suits_any_call = !given.model && aligned.input.rows.size() == for_any_call.rows.size();
  if (given.model) aligned.factors.cols = aligner.columns_of_model();
  if (given.h) {
    if (!of_h) of_h = aligner.find_factor(given, Axis::cols);
    aligner.take(Axis::cols, *of_h, aligned.factors);
    keep_lines(view, how, Axis::cols, of_h->mine);
    note_shared(of_h->mine);
    aligned.suits_any_call = aligned.suits_any_call && of_h->mine.is_all();
  }

  const BlockReader<T> source{view.input()};
  const Index input_bytes = source.owned_bytes();
  const bool is_free = view.changes_nothing() || view.fits_in_place();
  // Weights are held as a copy, even beside a matrix that is in the caller's memory.
  const Index copies = (is_free ? 0 : 1) + (weights && (!is_free || reading.streamed) ? 1 : 0);
  const bool fits = !(is_free && source.streamed()) &&
                    (copies == 0 || reading.fits({view.layout(), view.is_sparse(), source.major(),
                                                  copies * view.bytes(), input_bytes}));
  const auto on_device = view.changes_nothing() ? std::nullopt : view.on_device();
  const bool holds = max_of<Index>(readers.comm, fits && !on_device ? 0 : 1) == 0;
  if (!holds) finish_measuring(view, how);
  ViewedMatrix<T> viewed{on_device ? *on_device : holds ? view.held(true) : view.streamed()};
  viewed.is_input = view.changes_nothing() && !mask && !weights;
  viewed.bytes_held = holds && !is_free ? view.bytes() : input_bytes;
  if (weights) {
    const MatrixView<T> beside = view_beside(view, *weights, aligned.weights, source.major());
    viewed.weights = how.observed_only
                         ? joined(viewed.a, beside.streamed(), Join::values, holds, aligned.budget)
                     : holds ? beside.held()
                             : beside.streamed();
    if (holds) viewed.bytes_held += BlockReader<T>{*viewed.weights}.bytes(view.block());
  }
  aligned.bytes_read = view.bytes_read();
  viewed.alignment = std::move(aligned);
  return viewed;
}

#ifdef DNMF_PRECOMPILED
template ViewedMatrix<float> DatasetState::read(const Context&, const Settings&, const GivenInputs&,
                                                const Reading&) const;
template ViewedMatrix<double> DatasetState::read(const Context&, const Settings&,
                                                 const GivenInputs&, const Reading&) const;
#endif

}  // namespace dnmf::detail
