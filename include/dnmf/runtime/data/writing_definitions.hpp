// Writes models and matrices, in every format.
#pragma once

#include <dnmf/io/paths.hpp>
#include <dnmf/io/write.hpp>
#include <dnmf/runtime/data/writing.hpp>
#include <dnmf/runtime/model/model_state.hpp>
#include <dnmf/runtime/model/result_folder.hpp>
#include <dnmf/select/record.hpp>
#include <dnmf/solve/checkpoint.hpp>

namespace dnmf::detail {

/// The files that some settings name for reading.
inline Paths inputs_of(const Settings& settings) {
  Paths inputs;
  for (const auto& [name, value] : settings.given()) {
    const Setting& row = settings.about(name);
    const auto* path = std::get_if<std::string>(&value);
    const bool is_file = row.type == Setting::Type::matrix || row.type == Setting::Type::path;
    if (!is_file || path == nullptr || row.topic == Setting::Topic::output || name == "scratch")
      continue;
    const bool may_be_pattern = row.type == Setting::Type::matrix && name != "groups";
    for (const auto& each : may_be_pattern ? files_named(*path) : Paths{*path}) {
      inputs.push_back(each);
      // A folder is a model's or 10x's, and may hold other things too.
      std::error_code absent;
      if (!is_directory(each, absent)) continue;
      for (const std::filesystem::path& entry : entries_of(each)) {
        const std::string file = entry.filename();
        const auto has = [&](const char* part) { return file.find(part) != std::string::npos; };
        const bool is_read = name == "model" ? std::ranges::count(result_names, file) > 0
                                             : has("matrix.mtx") || has("features.tsv") ||
                                                   has("genes.tsv") || has("barcodes.tsv");
        if (is_read) inputs.push_back(entry);
      }
    }
  }
  return inputs;
}

DNMF_INLINE void protect_inputs(const Context& context, const Settings& settings,
                                std::string_view name) {
  together(context.comm, [&] {
    if (context.comm.rank() == 0) protect(inputs_of(settings), settings.text(name));
  });
}

/// The shapes of the factors, as far as they are sure before the matrix is prepared.
inline std::vector<Shape> factor_shapes(const Settings& settings, Shape matrix, Index rank) {
  const bool may_lose_columns = std::ranges::any_of(settings.given(), [&](const auto& given) {
    return settings.about(given.first).topic == Setting::Topic::preparation;
  });
  if (!saves_factor(settings, Axis::rows)) return {{rank, matrix.cols}};
  if (may_lose_columns || settings.verb() == "transform") return {{matrix.rows, rank}};
  return {{matrix.rows, rank}, {rank, matrix.cols}};
}

DNMF_INLINE std::shared_ptr<ResultFolder> open_results(const Context& context,
                                                       const Settings& settings, Shape matrix,
                                                       Index rank) {
  if (settings.has("trace")) protect_inputs(context, settings, "trace");
  if (!settings.has("output")) return nullptr;
  const auto format = OutputFormat::of("W." + settings.text("format"));
  // The first process alone looks at the inputs, of which there may be thousands.
  const Paths inputs = together(
      context.comm, [&] { return context.comm.rank() == 0 ? inputs_of(settings) : Paths{}; });
  const auto results =
      std::make_shared<ResultFolder>(context.comm, settings.text("output"), inputs);
  together(context.comm, [&] {
    if (context.comm.rank() != 0) return;
    for (const char* name : listed_names) protect(inputs, results->folder() / name);
    check_room_for_dense(results->folder(), format, factor_shapes(settings, matrix, rank),
                         settings.text("precision") == "float64" ? 8 : 4);
  });
  return results;
}

/// Whether a factor's file gives a label back as it was. In CSV, an apostrophe at the start may be
/// taken for the one that guards a formula. HDF5 holds UTF-8 with no zero byte.
inline bool survives(std::string_view label, const std::string& format) {
  if (format == "csv") return !label.starts_with('\'');
  return label.find('\0') == std::string_view::npos && as_utf8(std::string{label}) == label;
}

/// Collective. Whether the factors' own files can hold some labels.
inline bool can_hold(const AnyCommunicator& comm, const std::string& format,
                     const LabelSource& labels, Index count) {
  if (format == "npy") return false;
  const Index lost = together(comm, [&] {
    Index found = 0;
    for_each_label_of(labels, comm.rank() == 0 ? count : 0,
                      [&](std::string_view label) { found += survives(label, format) ? 0 : 1; });
    return found;
  });
  return sum_of(comm, lost) == 0;
}

/// Collective. Writes the labels that the factors' own files can't hold, and records where all are.
inline void add_labels(ModelState& model, const Settings& settings, ResultFolder& results,
                       const std::string& place) {
  const std::string format = settings.text("format");
  Json places = Json::object();
  const auto add = [&](const std::string& key, const LabelSource& labels, Index count,
                       const std::string& factor) {
    places[key] = nullptr;
    if (!labels || count == 0 || model.factors.index() == 0) return;
    const bool is_apart = factor.empty() || !can_hold(model.context.comm, format, labels, count);
    const std::string name = is_apart ? key + "_labels.txt" : factor + "." + format;
    places[key] = name;
    if (!is_apart) return;
    results.add_long_text(place + name,
                          [&](TextSink out) { write_label_list(labels, count, out); });
  };
  const MatrixInfo& matrix = model.matrix;
  const ModelColumns& input = model.columns;
  if (saves_factor(settings, Axis::rows)) add("row", matrix.rows.labels, matrix.shape.rows, "W");
  if (saves_factor(settings, Axis::cols)) {
    add("column", matrix.cols.labels, matrix.shape.cols, "H");
    if (input.preparation.columns != matrix.shape.cols) {
      add("input_column", input.labels, input.preparation.columns, "");
    }
  }
  model.record["labels"] = places;
}

/// Collective. Writes the drafts of a model's files, run.json last. Their names begin with `place`,
/// which is empty or a subfolder with its slash.
inline void add_files(ModelState& model, const Settings& settings, ResultFolder& results,
                      const std::string& place) {
  const Stopwatch writing;
  const LabelSource components = component_labels(model);
  model.with_factors([&]<Scalar T>(const Factors<T>& factors) {
    const auto write = [&](const DenseMatrix<T>& matrix, const Naming& naming,
                           const std::string& format) {
      const std::string name = place + naming.name + "." + format;
      write_draft<T>(results.add(name), OutputFormat::of(name), matrix, naming);
    };
    const auto add = [&](const DenseMatrix<T>& factor, Axis axis, const std::string& name) {
      if (factor.shape().size() == 0 || !saves_factor(settings, axis)) return;
      const LabelSource& lines = model.matrix.along(axis).labels;
      write(factor,
            axis == Axis::rows ? Naming{name, lines, components} : Naming{name, components, lines},
            settings.text("format"));
    };
    add(factors.w, Axis::rows, "W");
    add(factors.h, Axis::cols, "H");
    if (const auto* spreads = std::get_if<Factors<T>>(&model.spreads)) {
      add(spreads->w, Axis::rows, "W_spread");
      add(spreads->h, Axis::cols, "H_spread");
    }
    for (const auto& [name, extra] : model.extras) {
      const ExtraKind kind = *std::ranges::find(extra_kinds, name, &ExtraKind::name);
      const DenseMatrix<T>& matrix = std::get<DenseMatrix<T>>(extra);
      const LabelSource columns = labels_from({error_columns.begin(), error_columns.end()});
      kind.is_table ? write(matrix, {name, model.matrix.along(kind.lines).labels, columns}, "csv")
                    : add(matrix, kind.lines, name);
    }
  });
  add_labels(model, settings, results, place);
  if (settings.has("top") && model.factors.index() != 0) {
    results.add_joint_text(place + "top.csv", [&](TextSink out) {
      write_top_table(model, settings.integer("top"), out);
    });
  }
  for (const auto& kept : model.kept_ranks) {
    add_files(*kept, settings, results, text(place, "rank-", kept->record["rank"], "/"));
  }
  if (model.record.contains("reasons") || settings.flag("report") || settings.has("image_shape")) {
    results.add_text(place + "report.html", report_of(model, settings));
  }
  model.record["seconds"]["write"] = writing.seconds();
  model.record["files"] = results.names_in(place);
  results.add_long_text(place + "run.json",
                        [&](TextSink out) { write_record(model, settings, out); });
}

DNMF_INLINE void publish(ModelState& model, const Settings& settings, ResultFolder& results) {
  begin_stage(model.context, RunStatus::Stage::writing);
  add_files(model, settings, results, "");
  results.publish();
  if (model.stopped || model.context.comm.rank() != 0) return;
  remove_checkpoints(results.folder());
  remove_saved_search(results.folder());
}

DNMF_INLINE void among_writers(const Context& context, const std::filesystem::path& path,
                               FunctionRef<void(const Context&)> work) {
  if (path.empty()) refuse(option("output"), " must be given");
  const auto format = OutputFormat::of(path);
  together(context.comm, [&] {
    std::error_code ignored;
    const auto folder = absolute(path).parent_path();
    if (is_directory(path, ignored)) refuse(path.string(), " is a folder");
    if (::access(folder.c_str(), W_OK) != 0) {
      refuse("can't write in the folder ", folder.string(), ": ", system_reason());
    }
  });
  if (format.kind == OutputFormat::Kind::npy) return work(context);
  together(context.comm, [&] {
    Context alone = context;
    alone.comm = SelfCommunicator{};
    if (context.comm.rank() == 0) work(alone);
  });
}

template <Scalar T>
void save_matrix(const Context& context, const std::filesystem::path& path, const AnyMatrix<T>& a,
                 const LabelSource& rows, const LabelSource& cols,
                 std::optional<NumberType> narrow) {
  auto format = OutputFormat::of(path);
  format.narrow = narrow;
  write_file(path, format, a, {.rows = rows, .cols = cols});
  std::error_code ignored;
  context.note(text("wrote ", path.string(), ": ", a.shape(), ", ",
                    narrow.value_or(NumberType::of<T>()).name(), ", ",
                    bytes_text(file_size(path, ignored))));
}

#ifdef DNMF_PRECOMPILED
template void save_matrix(const Context&, const std::filesystem::path&, const AnyMatrix<float>&,
                          const LabelSource&, const LabelSource&, std::optional<NumberType>);
template void save_matrix(const Context&, const std::filesystem::path&, const AnyMatrix<double>&,
                          const LabelSource&, const LabelSource&, std::optional<NumberType>);
#endif

}  // namespace dnmf::detail
