// Opens a Dataset, and holds or streams its matrix for a fit.
#pragma once

#include <dnmf/runtime/data/dataset_state.hpp>
#include <dnmf/runtime/data/gaps.hpp>
#include <dnmf/runtime/data/groups.hpp>
#include <dnmf/runtime/model/model_state.hpp>

namespace dnmf {
namespace detail {

/// Such as "507 rows (features: MIR1302, FAM138A, ...)".
inline std::string describe_matrix(const OpenMatrix& file, Axis axis) {
  const Index count = file.shape().along(axis);
  std::string about = file.info().along(axis).meaning;
  const char* before = about.empty() ? "" : ": ";
  for (const std::string& label : file.labels(axis, {0, std::min<Index>(count, 2)})) {
    about += std::exchange(before, ", ") + excerpt(label);
  }
  if (count > 2 && file.info().along(axis).labels) about += ", ...";
  return text(count, " ", line_name(axis), count == 1 ? "" : "s",
              about.empty() ? "" : " (" + about + ")");
}

inline std::string describe_matrix(const OpenMatrix& file) {
  const MatrixInfo& info = file.info();
  std::string lines =
      text(info.name, ": ", info.format, ", ", describe_matrix(file, Axis::rows), " by ",
           describe_matrix(file, Axis::cols), info.sparse ? ", sparse" : ", dense");
  for (const std::string& note : info.notes) lines += "\n  " + note;
  return lines;
}

/// Collective.
inline OpenMatrix open_input(const Context& context, const Settings& settings) {
  begin_stage(context, RunStatus::Stage::reading);
  if (!settings.has("input")) refuse(option("input"), " must be given");
  OpenMatrix input = *open_setting(context, settings, "input", read_options(settings));
  for (const auto& [name, value] : settings.given()) {
    const Setting& row = settings.about(name);
    if (!input.file() && row.topic == Setting::Topic::input && row.type != Setting::Type::matrix) {
      refuse(option(name), " is for a file, and the matrix is in memory");
    }
  }
  together(context.comm, [&] {
    if (context.comm.rank() == 0 && context.message) context.note(describe_matrix(input));
  });
  return input;
}

/// Collective. The CPU meets a non-zero of a sparse block in the time of about ten dense entries.
template <Scalar T>
AnyMatrix<T> compressed_if_quicker(const AnyMatrix<T>& dense, Index spare_memory) {
  BatchSlot<T> slot;
  const StoredBatch<T> mine = BlockReader<T>{dense}.read_stored(dense.block(), slot);
  const bool worth = dense.shape().size() > 1'000'000 &&
                     std::min(dense.rows(), dense.cols()) > 256 &&
                     spare_memory > mine.shape().size() * size_of<T> / 2;
  const auto sparse =
      together(dense.comm(), [&] { return worth ? compress(mine, 0.05, slot) : std::nullopt; });
  // All blocks must be compressed along one axis, and one that is a single line has both.
  const bool refuses = !sparse || std::min(mine.shape().rows, mine.shape().cols) < 2;
  if (max_of<Index>(dense.comm(), refuses ? 1 : 0) > 0) return dense;
  return {dense.comm(), dense.layout(), SparseBlock<T>{*sparse, slot.storage()}};
}

/// Collective. A file's labels are read along with its entries, since it may be written anew before
/// the fit ends. All models of the dataset then share them.
inline void read_labels(const AnyCommunicator& comm, OpenMatrix& file, const Budget& budget) {
  const MatrixInfo own = snapshot_of(comm, file.info(), budget);
  for (const Axis axis : {Axis::rows, Axis::cols}) file.set_labels(axis, own.along(axis).labels);
}

/// The values of some topics' settings as one text, to tell whether they have changed.
inline std::string fingerprint(const Settings& settings, Setting::Topic topic) {
  std::string all;
  for (const Setting& row : all_settings()) {
    if (row.topic == topic) all += settings.text(row.name) + '\n';
  }
  return all;
}

DNMF_INLINE DatasetState::DatasetState(const Context& job, const Settings& given)
    : context(job), settings(given), input(open_input(context, settings)) {
  const ReadOptions beside{.transpose = settings.flag("transpose")};
  mask = open_setting(context, settings, "mask", beside);
  if (has_uncertainties() && settings.has("weights")) {
    refuse("give ", option("weights"), " or ", option("uncertainties"), ", not both");
  }
  weights =
      open_setting(context, settings, has_uncertainties() ? "uncertainties" : "weights", beside);
  groups = open_groups(context, settings, input.info());
  if (!input.file() && !settings.is_set("precision")) {
    settings.set("precision", input.info().single ? "float32" : "float64");
  }
  opening_seconds_ = clock_.seconds();
}

DNMF_INLINE Settings DatasetState::settings_for(std::string_view verb,
                                                const Settings& given) const {
  Settings all = given.for_verb(verb);
  for (const auto& [name, value] : given.given()) {
    const bool is_fixed = all.about(name).topic == Setting::Topic::input || name == "groups";
    if (is_fixed && value != settings.value(name)) {
      refuse(option(name), " must be given to the Dataset, which is open already");
    }
  }
  for (const auto& [name, value] : settings.given()) {
    if (all.about(name).is_for(verb) && !all.is_set(name)) all.set(name, value);
  }
  if ((mask || weights) && all.about("missing").is_for(verb)) all.set("missing", true);
  return all;
}

DNMF_INLINE Layout DatasetState::layout(const Settings& asked) const {
  // The grid is chosen for the shape that the fit will see, as far as that is known.
  Shape seen = input.shape();
  for (const PrepareStep& step : steps_of(asked)) {
    if (step.kind == PrepareStep::Kind::variable)
      seen.cols = std::min<Index>(seen.cols, step.amount);
  }
  const Grid grid = layout_of(asked, seen, context.comm.size()).grid;
  const Layout even =
      GridPartition{grid.rows, grid.cols}.layout(input.shape(), context.comm.size());
  const std::optional<Layout> own = input.own_layout();
  if (own && asked.text("partition") != "auto" && own->grid != even.grid) {
    refuse("the matrix is already shared out on a grid of ", own->grid.rows, "x", own->grid.cols,
           ": leave out ", option("partition"), ", or resplit it");
  }
  return own.value_or(even);
}

DNMF_INLINE const OpenMatrix* DatasetState::pattern(const Settings& asked) const {
  if (!asked.about("observed_only").is_for(asked.verb())) return nullptr;
  if (asked.flag("observed_only") && input.info().sparse) return &input;
  if (asked.flag("observed_only") && !asked.flag("missing")) {
    refuse(option("observed_only"), " is for a sparse matrix, and ", input.info().name,
           " is dense, so all of its zeros would count as known: mark the unknown entries with",
           " NaN and ", option("missing"), ", or with ", option("mask"));
  }
  if (mask && mask->info().sparse) return &*mask;
  return weights && weights->info().sparse ? &*weights : nullptr;
}

DNMF_INLINE Workload DatasetState::expected_workload(const Settings& asked,
                                                     const Layout& in) const {
  const OpenMatrix* const known = pattern(asked);
  const MatrixInfo& stored = (known ? *known : input).info();
  const double density =
      stored.entries / std::max(1.0 * stored.shape.rows * stored.shape.cols, 1.0);
  Workload work = even_workload(in, is_sparse(asked) ? std::optional{density} : std::nullopt,
                                is_double(asked) ? 8 : 4);
  work.major = stored.major;
  work.weighted = weights.has_value();
  // What is masked or prepared is held as scalars.
  if (stored.narrow && !mask && !weights && steps_of(asked).empty()) {
    work.narrow_bytes = stored.narrow->bytes;
  }
  return work;
}

DNMF_INLINE void DatasetState::place(const Settings& asked, const Workload& work) {
  const bool on_gpu = tries_gpu(context, asked, work);
  const std::string key = text(on_gpu, fingerprint(asked, Setting::Topic::placement));
  if (key == placement_key_) return;
  forget_entries();
  check_placement(context, asked);
  backend_ = open_backend(context, asked, on_gpu);
  cap_ = memory_cap(context, asked);
  placement_key_ = key;
}

template <Scalar T>
Loaded<T> DatasetState::load(const Settings& asked, const LoadRequest& request) {
  const Stopwatch clock;
  const Layout even = layout(asked);
  const Job& job = request.job;
  const bool allows_gaps = job.objective.known.missing || job.objective.known.observed_only;
  const auto for_runs = [&](const Workload& bare) {
    return with_runs(bare, traits_of(request.method, job.objective, job.rank()), job.runs,
                     job.objective);
  };
  Workload work = for_runs(expected_workload(asked, even));
  place(asked, work);
  work.resources = backend_->resources(work_of(work));
  const bool on_gpu = work.resources.device_memory > 0;

  // The caller's own memory doesn't count against the cap.
  const bool is_borrowed = !mask && !weights && input.is_borrowed(sizeof(T));
  const Holding holding = together(context.comm, [&] {
    if (is_borrowed) return Holding{.work = work, .memory_left = cap_};
    Holding chosen = choose_holding(asked, work, cap_);
    // This refuses a hopeless cap before anything is read.
    batcher_of(asked, chosen.memory_left, on_gpu).plan(chosen.work);
    return chosen;
  });
  const bool streamed = max_of<Index>(context.comm, holding.work.streamed ? 1 : 0) > 0;
  const Axis major = holding.work.major;
  const bool compresses = work.skips_absent && !on_gpu && !streamed && !work.sparse &&
                          job.objective.known.is_plain() &&
                          !(is_borrowed && request.follows_changes);

  const std::string key =
      text(streamed, major == Axis::rows, compresses, asked.flag("missing"),
           asked.flag("observed_only"), fingerprint(asked, Setting::Topic::preparation));
  // Numbered entries are a copy, which only reading brings up to date.
  const auto* kept = input.numbering() ? nullptr : std::get_if<Loaded<T>>(&loaded_);
  if (max_of<Index>(context.comm, kept == nullptr || key != loaded_key_ ? 1 : 0) == 0) {
    Loaded<T> again = *kept;
    again.seconds = 0;
    if (realign(asked, request.given, again.alignment)) return again;
  }

  loaded_ = {};
  if (input.file()) read_labels(context.comm, input, {cap_, asked.text("scratch")});
  const Index cap = streamed ? streaming_cap(context, asked, cap_) : cap_;
  if (streamed) {
    context.note(text("streaming from the ", input.file() ? "file" : "source", ", within ",
                      bytes_text(cap), " a process"));
  }
  const auto fits = [&](const ViewSize& size) {
    Workload held = for_runs(
        even_workload(size.layout, size.sparse ? std::optional{0.0} : std::nullopt, sizeof(T)));
    held.major = size.major;
    held.resources = work.resources;
    const Index beside = batcher_of(asked, 0, on_gpu).plan(held).host_bytes;
    return size.bytes + std::max(size.input_bytes, beside) <= cap;
  };
  // Two prepared copies are on a GPU at once. They would not count against a cap on its memory.
  const DeviceRoom preparing_gpu{asked.has("device_memory") ? nullptr : work.resources.scanners,
                                 work.resources.device_memory / 3};
  ViewedMatrix<T> viewed =
      read<T>(context, asked, request.given,
              {{even, major, cap, asked.text("scratch")}, streamed, fits, preparing_gpu});
  AnyMatrix<T>& a = viewed.a;
  const bool is_held = BlockReader<T>{a}.streamed() == nullptr;
  if (streamed && is_held) context.note("the prepared matrix fits, and is held from here on");
  if (compresses && is_held) {
    a = compressed_if_quicker(a, cap - viewed.bytes_held);
    if (const BlockReader<T> reader{a}; reader.is_sparse())
      viewed.bytes_held = reader.bytes(a.block());
  }
  const Index left = std::max<Index>(cap - viewed.bytes_held, 1);
  const Index known =
      !allows_gaps
          ? a.shape().size()
          : tell_of_gaps(context, a, aligned_info(input.info(), viewed.alignment),
                         pattern(asked) != nullptr, {default_threads(), Budget{left}.scan_bytes()});
  const bool has_gaps = allows_gaps && (known < a.shape().size() || pattern(asked) != nullptr);
  // A transform allows gaps because its model did.
  if (allows_gaps && !has_gaps && input.info().sparse && !request.given.model) {
    context.warn(text("no entry of ", input.info().name, " is missing, and those that it doesn't",
                      " store are fitted as zeros: if they are unknown, add ",
                      option("observed_only")));
  }

  PreparedMatrix<T> matrix{{backend_->comm, a.layout(), a.local()},
                           batcher_of(asked, left, on_gpu)};
  matrix.weights = viewed.weights;
  matrix.is_computed = !viewed.alignment.preparation.steps.empty();
  const Loaded<T> loaded{.matrix = matrix,
                         .backend = backend_,
                         .alignment = viewed.alignment,
                         .is_borrowed = is_borrowed && !compresses && viewed.is_input &&
                                        (!work.sparse || input.own_layout() || even.grid == Grid{}),
                         .has_gaps = has_gaps,
                         .seconds = std::exchange(opening_seconds_, 0) + clock.seconds(),
                         .known_entries = known};
  loaded_ = loaded;
  loaded_key_ = key;
  return loaded;
}

#ifdef DNMF_PRECOMPILED
template Loaded<float> DatasetState::load(const Settings&, const LoadRequest&);
template Loaded<double> DatasetState::load(const Settings&, const LoadRequest&);
#endif

/// Collective.
inline std::shared_ptr<DatasetState> open_dataset(const Context& context,
                                                  const Settings& settings) {
  const ThreadScope threads{context, settings};
  return std::make_shared<DatasetState>(context, settings);
}

}  // namespace detail

DNMF_INLINE Dataset::Dataset(const Context& context, const std::filesystem::path& path,
                             Settings settings)
    : state_(detail::open_dataset(context, settings.set("input", path.string()))) {}

DNMF_INLINE Dataset::Dataset(const Context& context, const LabelledMatrix& matrix,
                             Settings settings)
    : state_(detail::open_dataset(context, settings.set("input", matrix))) {}

DNMF_INLINE const Context& Dataset::context() const { return state_->context; }

DNMF_INLINE const Settings& Dataset::settings() const { return state_->settings; }

DNMF_INLINE Shape Dataset::shape() const { return state_->input.shape(); }

DNMF_INLINE const LabelSource& Dataset::labels(Axis axis) const {
  return state_->input.info().along(axis).labels;
}

DNMF_INLINE void Dataset::forget_entries() const { state_->forget_entries(); }

}  // namespace dnmf
