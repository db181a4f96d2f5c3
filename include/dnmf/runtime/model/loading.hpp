// Makes a model from a result folder, or from its parts in memory. Either way it is a copy, which
// needs nothing of where it came from.
#pragma once

#include <dnmf/runtime/model/earlier_results.hpp>
#include <dnmf/runtime/model/model_state.hpp>
#include <dnmf/runtime/model/result_folder.hpp>
#include <dnmf/runtime/settings/placement.hpp>

namespace dnmf {
namespace detail {

/// Sets what a record says of some settings. Those that this release doesn't know are passed over.
inline void set_recorded(Settings& settings, const Json& recorded) {
  for (const auto& [name, value] : recorded.items()) {
    const Setting* row = find_setting(name, settings.verb());
    if (row == nullptr || !row->is_for(settings.verb()) || value.is_null()) continue;
    settings.set(name, value.is_string() ? value.get<std::string>() : value.dump());
  }
}

inline Settings recorded_settings(const Json& record) {
  const Json& recorded = record.at("settings");
  const char* verb = recorded.contains("model")        ? "transform"
                     : recorded.contains("ranks")      ? "select"
                     : recorded.contains("least_gain") ? "attribute"
                     : recorded.contains("runs")       ? "consensus"
                                                       : "fit";
  Settings settings = Settings{}.for_verb(verb);
  set_recorded(settings, recorded);
  set_recorded(settings, record.value("output", Json::object()));
  return settings;
}

/// A factor, or its spread, that is still in a file or in the caller's memory.
struct StoredFactor {
  std::variant<OpenMatrix, FactorTable> source;

  Shape shape() const {
    return std::visit([](const auto& stored) { return stored.shape(); }, source);
  }
  /// Of the rows of W (for Axis::rows), or of the columns of H.
  LabelSource labels(Axis axis) const {
    const auto* matrix = std::get_if<OpenMatrix>(&source);
    return matrix ? matrix->info().along(axis).labels : std::get<FactorTable>(source).labels();
  }
};

struct StoredFactors {
  std::optional<StoredFactor> w{};
  std::optional<StoredFactor> h{};

  const std::optional<StoredFactor>& along(Axis axis) const { return axis == Axis::rows ? w : h; }
  Shape shape(Axis axis) const { return along(axis) ? along(axis)->shape() : Shape{}; }
};

/// Builds models on one process, and doesn't communicate. The factors that it copies share one
/// allowance of memory, and go to scratch files beyond it.
class ModelBuilder {
 public:
  ModelBuilder(const Context& context, const Budget& budget)
      : context_(context), budget_(budget), room_(budget.list_bytes()) {}

  /// A model with no factors yet. `name` is the record's, for messages.
  std::shared_ptr<ModelState> recorded(RecordParser& parsed, const StoredFactors& factors,
                                       const std::string& name,
                                       const std::filesystem::path& folder = {}) const {
    Json& record = parsed.record;
    if (!record.is_object()) refuse(name, " does not hold a JSON object");
    try {
      if (const int version = record.at("format_version"); version > result_format_version) {
        refuse(name, " has format version ", version, ", and needs a newer dnmf");
      }
      upgrade_preparation(parsed);
      if (!folder.empty()) upgrade_output(record, folder);
      const auto model = std::make_shared<ModelState>(
          ModelState{context_, recorded_settings(record), described(record, factors), record});
      model->folder = folder;
      model->budget = budget_;
      model->stopped = record.value("stopped", false);
      if (factors.w || factors.h) {
        model->record["rank"] = factors.w ? factors.w->shape().cols : factors.h->shape().rows;
      }
      take_long_lists(*model, parsed, name);
      return model;
    } catch (const Json::exception& error) {
      refuse(name, " is not the record of a fit: ", error.what());
    }
  }

  /// Gives a model copies of its factors, in its own precision, and of their spreads. Each process
  /// gets a share of W's rows and all of H.
  void copy_factors(ModelState& model, const StoredFactors& factors, const StoredFactors& spreads) {
    if (!factors.w && !factors.h) return;
    const Index rank = model.record.at("rank");
    const auto as = [&]<Scalar T>(T) {
      const auto both = [&](const StoredFactors& stored) {
        return Factors<T>{copied<T>(stored.w, Axis::rows, rank),
                          copied<T>(stored.h, Axis::cols, rank)};
      };
      model.factors = both(factors);
      if (spreads.w || spreads.h) model.spreads = both(spreads);
    };
    for (const Axis axis : {Axis::rows, Axis::cols}) {
      if (!spreads.along(axis) || spreads.shape(axis) == factors.shape(axis)) continue;
      refuse(axis == Axis::rows ? "W" : "H", " is ", factors.shape(axis), " and its spread is ",
             spreads.shape(axis), ", so they are not of one model");
    }
    model.settings.text("precision") == "float64" ? as(double{}) : as(float{});
  }

  /// Gives a model that has its factors a copy of one more matrix.
  void copy_extra(ModelState& model, const ExtraKind& kind, const StoredFactor& stored) {
    const Axis axis = kind.is_table ? Axis::rows : kind.lines;
    model.with_factors([&]<Scalar T>(const Factors<T>& factors) {
      const Index width = kind.is_table ? std::ssize(error_columns) : factors.w.cols();
      const Shape expected =
          Block::oriented(axis, {0, model.matrix.shape.along(kind.lines)}, {0, width}).shape();
      if (stored.shape() != expected) {
        refuse(kind.name, " is ", stored.shape(), ", and the model's would be ", expected);
      }
      model.extras.insert_or_assign(std::string{kind.name}, copied<T>(stored, axis, width));
    });
  }

  std::shared_ptr<ModelState> from_folder(const std::filesystem::path& folder, ModelExtent extent) {
    const std::filesystem::path path = folder / "run.json";
    std::error_code unknown;
    const auto written = last_write_time(path, unknown);
    std::ifstream file{path};
    if (!file) refuse("can't open ", path.string(), ": ", system_reason());
    RecordParser parsed{file, budget_};
    const StoredFactors factors = stored_in(folder, "", extent);
    const auto model = recorded(parsed, factors, path.string(), folder);
    read_labels(*model, factors, extent);
    const bool is_whole = extent.rows && extent.cols && extent.factors;
    if (extent.factors) {
      copy_factors(*model, factors,
                   is_whole ? stored_in(folder, "_spread", extent) : StoredFactors{});
    }
    if (is_whole) read_extras(*model);
    if (is_whole) read_kept_ranks(*model);
    // A run that replaces a result removes run.json first, and writes it last.
    if (last_write_time(path, unknown) != written) {
      refuse("the result in ", folder.string(), " was replaced while it was being read");
    }
    return model;
  }

 private:
  static MatrixInfo described(const Json& record, const StoredFactors& factors) {
    const auto &w = factors.w, &h = factors.h;
    if (w && h && w->shape().cols != h->shape().rows) {
      refuse("W is ", w->shape(), " and H is ", h->shape(), ", so they are not of one model");
    }
    const Json meanings = record.value("meanings", Json::object());
    return {.name = record.value("input", Json::object()).value("path", ""),
            .shape = {w ? w->shape().rows : record.value("rows", Index{0}),
                      h ? h->shape().cols : record.value("cols", Index{0})},
            .rows = {.meaning = meanings.value("rows", "")},
            .cols = {.meaning = meanings.value("columns", "")}};
  }

  /// The model holds them apart from its record, as it does all that `write_record` adds.
  static void take_long_lists(ModelState& model, RecordParser& parsed, const std::string& name) {
    try {
      model.columns.preparation = parsed.take_preparation(model.matrix.shape.cols);
      model.column_weights = parsed.take_column_weights(model.matrix.shape.cols);
    } catch (const std::exception& error) {
      refuse(name, " doesn't describe these factors: ", error.what());
    }
    for (const char* key :
         {"preparation", "column_weights", "input_labels", "output", "meanings", "stopped"}) {
      model.record.erase(key);
    }
  }

  template <Scalar T>
  DenseMatrix<T> copied(const std::optional<StoredFactor>& stored, Axis axis, Index rank) {
    const AnyCommunicator& comm = context_.comm;
    const Shape shape = stored ? stored->shape() : Block::oriented(axis, {}, {0, rank}).shape();
    const Layout layout = factor_layout(RowPartition{}.layout(shape, comm.size()), axis, rank);
    const Block mine = layout.block(comm.rank());
    const Index bytes = mine.shape().size() * size_of<T>;
    const Storage storage =
        bytes > room_ ? Storage::spilled(bytes, budget_.scratch) : Storage{bytes};
    if (bytes <= room_) room_ -= bytes;
    const DenseBlock<T> block{packed_view(storage.as<const T>(), mine.shape(), axis), storage};
    if (!stored || mine.empty()) return {comm, layout, block};

    if (const auto* table = std::get_if<FactorTable>(&stored->source)) {
      table->read(mine, block);
    } else {
      const GivenFactor factor = std::get<OpenMatrix>(stored->source).as_factor();
      BatchSlot<double> slot;
      for_each_piece(mine.along(axis), 128_KiB / rank + 1, [&](Range lines) {
        const Block where = Block::oriented(axis, lines, {0, rank});
        const DenseView<double> values = slot.dense(where.shape());
        factor.read(where, values);
        copy(values, block.mutable_view().slice(where.within(mine)));
        storage.evict();
      });
    }
    storage.evict();
    return {comm, layout, block};
  }

  StoredFactor stored_at(const std::filesystem::path& path, Axis axis) const {
    if (path.extension() == ".csv") return {FactorTable{path, axis, budget_}};
    return {OpenMatrix{path}};
  }

  /// Those whose files the record lists, and the user has not removed.
  void read_extras(ModelState& model) {
    for (const Json& file : model.record.value("files", Json::array())) {
      const std::filesystem::path name = file.is_string() ? file.get<std::string>() : "";
      const auto kind = std::ranges::find(extra_kinds, name.stem().string(), &ExtraKind::name);
      std::error_code absent;
      if (kind == extra_kinds.end() || name.has_parent_path() ||
          !exists(model.folder / name, absent))
        continue;
      copy_extra(model, *kind,
                 stored_at(model.folder / name, kind->is_table ? Axis::rows : kind->lines));
    }
  }

  /// W and H, with an ending such as "_spread", in whichever format they were written.
  StoredFactors stored_in(const std::filesystem::path& folder, const std::string& ending,
                          ModelExtent extent) const {
    const auto open = [&](const std::string& name, Axis axis) -> std::optional<StoredFactor> {
      const std::string format = stored_format(folder, name);
      if (format.empty()) return std::nullopt;
      return stored_at(folder / (name + "." + format), axis);
    };
    return {extent.rows ? open("W" + ending, Axis::rows) : std::nullopt,
            extent.cols ? open("H" + ending, Axis::cols) : std::nullopt};
  }

  /// From the factors' own files or from lists beside them, as the record's `labels` says.
  void read_labels(ModelState& model, const StoredFactors& factors, ModelExtent extent) const {
    const Json places = model.record.value("labels", Json::object());
    const auto read = [&](const std::string& key, const LabelSource& in_factor, Index count) {
      if (!places.contains(key)) {
        const LabelSource labels = owned_labels(in_factor, count, budget_);
        return stand_for_no_labels(labels, count) ? nullptr : labels;
      }
      if (places[key].is_null()) return LabelSource{};
      const std::string list = key + "_labels.txt";
      return places[key] == list ? read_label_list(model.folder / list, count, budget_)
                                 : owned_labels(in_factor, count, budget_);
    };
    MatrixInfo& matrix = model.matrix;
    if (factors.w)
      matrix.rows.labels = read("row", factors.w->labels(Axis::rows), matrix.shape.rows);
    if (!extent.cols) return;
    matrix.cols.labels =
        read("column", factors.h ? factors.h->labels(Axis::cols) : nullptr, matrix.shape.cols);
    const Index inputs = model.columns.preparation.columns;
    model.columns.labels =
        inputs == matrix.shape.cols ? matrix.cols.labels : read("input_column", {}, inputs);
  }

  /// Those whose folders the record lists, and the user has not removed.
  void read_kept_ranks(ModelState& model) {
    for (const Json& file : model.record.value("files", Json::array())) {
      const std::filesystem::path path = file.is_string() ? file.get<std::string>() : "";
      std::error_code absent;
      if (!is_inner_name(path) || !path.string().starts_with("rank-") ||
          path.filename() != "run.json" || !exists(model.folder / path, absent)) {
        continue;
      }
      const auto kept = from_folder(model.folder / path.parent_path(), {});
      if (kept->matrix.shape == model.matrix.shape && model.factors.index() != 0) {
        kept->matrix = model.matrix;  // so that all ranks share one copy of the labels
        kept->columns = model.columns;
      }
      model.kept_ranks.push_back(kept);
    }
  }

  const Context& context_;
  Budget budget_;
  Index room_;  ///< the bytes of factors that may still be held
};

DNMF_INLINE Model load_model(const Context& context, const std::filesystem::path& folder,
                             const Settings& settings, ModelExtent extent) {
  const ThreadScope threads{context, settings};
  const Budget budget{memory_cap(context, settings), settings.text("scratch")};
  finish_publishing(context.comm, folder);
  return together(context.comm,
                  [&] { return Model{ModelBuilder{context, budget}.from_folder(folder, extent)}; });
}

/// Collective.
inline StoredFactors stored_parts(const AnyCommunicator& comm,
                                  const std::optional<LabelledMatrix>& w,
                                  const std::optional<LabelledMatrix>& h, const std::string& of) {
  StoredFactors stored;
  if (w) stored.w = StoredFactor{OpenMatrix{comm, *w, of + "W"}};
  if (h) stored.h = StoredFactor{OpenMatrix{comm, *h, of + "H"}};
  return stored;
}

/// Gives a model copies of the labels of its parts. `record` may have those of the input.
inline void copy_labels(ModelState& model, const StoredFactors& factors, const ModelParts& parts,
                        const Json& record) {
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    if (!factors.along(axis)) continue;
    model.matrix.along(axis).labels = owned_labels(factors.along(axis)->labels(axis),
                                                   model.matrix.shape.along(axis), model.budget);
  }
  const Index inputs = model.columns.preparation.columns;
  const auto recorded = record.value("input_labels", std::vector<std::string>{});
  if (inputs == model.matrix.shape.cols) {
    model.columns.labels = model.matrix.cols.labels;
  } else if (parts.input_labels) {
    model.columns.labels = owned_labels(parts.input_labels, inputs, model.budget);
  } else if (std::ssize(recorded) == inputs) {
    model.columns.labels = labels_from(recorded);
  }
}

}  // namespace detail

DNMF_INLINE Model Model::load(const Context& context, const std::filesystem::path& folder,
                              const Settings& settings) {
  for (const auto& [name, value] : settings.given()) {
    if (name == "memory" || name == "scratch") continue;
    detail::refuse("loading a model takes only ", detail::option("memory"), " and ",
                   detail::option("scratch"), ", not ", detail::option(name));
  }
  return detail::load_model(context, folder, settings, {});
}

DNMF_INLINE Model Model::from_parts(const Context& context, const ModelParts& parts) {
  using namespace detail;
  const StoredFactors factors = stored_parts(context.comm, parts.w, parts.h, "");
  const StoredFactors spreads =
      stored_parts(context.comm, parts.w_spread, parts.h_spread, "the spread of ");
  std::vector<std::pair<ExtraKind, StoredFactor>> extras;
  for (const auto& [name, matrix] : parts.extras) {
    const auto kind = std::ranges::find(extra_kinds, name, &ExtraKind::name);
    if (kind == extra_kinds.end()) refuse("a model has no part called ", name);
    extras.emplace_back(*kind, StoredFactor{OpenMatrix{context.comm, matrix, name}});
  }
  const auto model = together(context.comm, [&] {
    const Budget budget{parts.settings.bytes("memory"), parts.settings.text("scratch")};
    std::istringstream text{parts.record};
    RecordParser parsed{text, budget};
    if (parts.record.empty()) {
      if (!parts.h) refuse("a model needs H or a record");
      parsed.record = new_record({factors.shape(Axis::rows).rows, factors.shape(Axis::cols).cols});
      parsed.record["settings"] = {
          {"precision", parts.h->entries().index() == 0 ? "float32" : "float64"}};
    }
    ModelBuilder builder{context, budget};
    const auto built = builder.recorded(parsed, factors, "the text");
    if (parts.record.empty() || !parts.settings.given().empty()) {
      built->settings = built->settings.with(parts.settings).for_verb(built->settings.verb());
      built->record["settings"].update(describe_settings(built->settings));
    }
    copy_labels(*built, factors, parts, parsed.record);
    builder.copy_factors(*built, factors, spreads);
    for (const auto& [kind, stored] : extras) builder.copy_extra(*built, kind, stored);
    return built;
  });
  for (const Model& kept : parts.kept_ranks) model->kept_ranks.push_back(kept.state_);
  if (parts.record.empty()) {
    finish_components(*model,
                      names_of_components(std::get<OpenMatrix>(factors.h->source), Axis::cols));
  }
  return Model{model};
}

DNMF_INLINE Model Model::from_factors(const Context& context,
                                      const std::optional<LabelledMatrix>& w,
                                      const LabelledMatrix& h, const Settings& settings,
                                      const std::string& record) {
  return from_parts(context, {.w = w, .h = h, .settings = settings, .record = record});
}

}  // namespace dnmf
