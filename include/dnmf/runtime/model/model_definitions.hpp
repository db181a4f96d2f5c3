// Answers questions about a model, and saves it.
#pragma once

#include <dnmf/core/version.hpp>
#include <dnmf/matrix/resplit.hpp>
#include <dnmf/runtime/model/model_state.hpp>
#include <dnmf/runtime/model/preparation_record.hpp>
#include <dnmf/runtime/model/result_folder.hpp>
#include <dnmf/runtime/settings/placement.hpp>

namespace dnmf {
namespace detail {

DNMF_INLINE Json new_record(Shape shape) {
  return {{"format_version", result_format_version},
          {"dnmf_version", DNMF_VERSION},
          {"rows", shape.rows},
          {"cols", shape.cols}};
}

DNMF_INLINE MatrixInfo snapshot_of(const AnyCommunicator& comm, const MatrixInfo& input,
                                   const Budget& budget) {
  return together(comm, [&] {
    MatrixInfo snapshot{.name = input.name, .shape = input.shape};
    for (const Axis axis : {Axis::rows, Axis::cols}) {
      const AxisInfo& lines = input.along(axis);
      snapshot.along(axis).meaning = lines.meaning;
      snapshot.along(axis).labels = owned_labels(lines.labels, input.shape.along(axis), budget);
    }
    return snapshot;
  });
}

DNMF_INLINE void write_record(const ModelState& model, const Settings& settings, TextSink out) {
  Json record = model.record;
  record["format_version"] = result_format_version;
  if (model.stopped) record["stopped"] = true;
  const MatrixInfo& matrix = model.matrix;
  if (!matrix.rows.meaning.empty()) record["meanings"]["rows"] = matrix.rows.meaning;
  if (!matrix.cols.meaning.empty()) record["meanings"]["columns"] = matrix.cols.meaning;
  // With these, a model that is loaded and saved again has the same files.
  for (const char* name : {"top", "report", "image_shape", "image_order"}) {
    if (settings.is_set(name)) record["output"][name] = json_of(settings, name);
  }
  const std::string head = json_text(record);
  out(std::string_view{head}.substr(0, head.rfind("\n}")));
  write_preparation(model.columns.preparation, out);
  write_column_weights(model.column_weights, out);
  out("\n}\n");
}

DNMF_INLINE Json json_of(const Settings& settings, std::string_view name) {
  using enum Setting::Type;
  const Setting::Type type = settings.about(name).type;
  if (type == flag) return settings.flag(name);
  if (type == integer) return settings.has(name) ? Json(settings.integer(name)) : Json();
  if (type == real) return settings.has(name) ? Json(settings.real(name)) : Json();
  return settings.text(name);
}

DNMF_INLINE Json describe_settings(const Settings& settings) {
  Json all = Json::object();
  for (const Setting& row : all_settings()) {
    const bool is_apart = row.topic == Setting::Topic::input || row.topic == Setting::Topic::output;
    if (row.is_for(settings.verb()) && !is_apart) all[row.name] = json_of(settings, row.name);
  }
  return all;
}

DNMF_INLINE GivenFactor whole_h(const ModelState& model) {
  GivenFactor whole;
  model.with_factors([&]<Scalar T>(const Factors<T>& factors) {
    const DenseMatrix<T>& h = factors.h;
    if (h.cols() > 0) whole = h.layout().is_cut(Axis::cols) ? GivenFactor{gather(h)} : h;
  });
  if (whole) return whole;
  if (model.folder.empty()) refuse("the model has no H, so it can't transform anything");
  refuse(model.folder.string(), " holds no H.npy, H.csv or H.h5: name the folder of a fit");
}

DNMF_INLINE void protect_model(const Context& context, const ModelState& model,
                               const Settings& settings) {
  together(context.comm, [&] {
    if (std::error_code absent; equivalent(model.folder, settings.text("output"), absent)) {
      refuse(option("output"),
             " names the model's own folder, and would overwrite it: choose another");
    }
  });
}

template <Scalar T>
const Factors<T>& factors_as(const ModelState& model) {
  if (const auto* factors = std::get_if<Factors<T>>(&model.factors)) return *factors;
  if (model.factors.index() == 0) refuse("the model has no factors, since no rank was found");
  refuse("the model's factors are ", model.settings.text("precision"), ", not float",
         8 * sizeof(T));
}

/// A model's settings under some of the output's.
inline Settings with_output(const ModelState& model, const Settings& given) {
  for (const auto& [name, value] : given.given()) {
    if (given.about(name).topic != Setting::Topic::output) {
      refuse(option(name), " can't be changed once the model is fitted");
    }
  }
  if (given.flag("errors") && !model.extras.contains("row_errors")) {
    refuse(option("errors"), " needs the matrix, so it must be given to the fit");
  }
  return model.settings.with(given);
}

/// Collective. The format that a folder has, if the model was loaded from it; else empty.
inline std::string format_of_own(const ModelState& model, const std::filesystem::path& folder) {
  std::string format;
  if (std::error_code absent; equivalent(model.folder, folder, absent)) {
    format = stored_format(folder, "H");
    if (format.empty()) format = stored_format(folder, "W");
  }
  broadcast(model.context.comm, format, 0);
  return format;
}

}  // namespace detail

DNMF_INLINE Index Model::rank() const {
  return std::isnan(number("rank")) ? 0 : static_cast<Index>(number("rank"));
}

DNMF_INLINE Shape Model::shape() const { return state_->matrix.shape; }

template <Scalar T>
const DenseMatrix<T>& Model::w() const {
  return detail::factors_as<T>(*state_).w;
}

template <Scalar T>
const DenseMatrix<T>& Model::h() const {
  return detail::factors_as<T>(*state_).h;
}

template <Scalar T>
const DenseMatrix<T>& Model::spread(Axis axis) const {
  const auto* spreads = std::get_if<detail::Factors<T>>(&state_->spreads);
  if (spreads == nullptr) detail::refuse("the model has no spread in float", 8 * sizeof(T));
  return axis == Axis::rows ? spreads->w : spreads->h;
}

DNMF_INLINE bool Model::has_spread() const { return state_->spreads.index() != 0; }

template <Scalar T>
const DenseMatrix<T>& Model::extra(std::string_view name) const {
  detail::factors_as<T>(*state_);
  const auto found = state_->extras.find(name);
  if (found != state_->extras.end()) return std::get<DenseMatrix<T>>(found->second);
  detail::refuse("the model has no ", name,
                 name.ends_with("_errors") ? ": fit it with " + detail::option("errors")
                 : name.ends_with("_low") || name.ends_with("_high") ? ", which a bootstrap gives"
                                                                     : "");
}

DNMF_INLINE std::vector<std::string> Model::extra_names() const {
  std::vector<std::string> names;
  for (const auto& [name, matrix] : state_->extras) names.push_back(name);
  return names;
}

DNMF_INLINE std::vector<Model> Model::kept_ranks() const {
  return std::vector<Model>(state_->kept_ranks.begin(), state_->kept_ranks.end());
}

#ifdef DNMF_PRECOMPILED
template const DenseMatrix<float>& Model::extra(std::string_view) const;
template const DenseMatrix<double>& Model::extra(std::string_view) const;
template const DenseMatrix<float>& Model::spread(Axis) const;
template const DenseMatrix<double>& Model::spread(Axis) const;
template const DenseMatrix<float>& Model::w() const;
template const DenseMatrix<double>& Model::w() const;
template const DenseMatrix<float>& Model::h() const;
template const DenseMatrix<double>& Model::h() const;
#endif

DNMF_INLINE const LabelSource& Model::labels(Axis axis) const {
  return state_->matrix.along(axis).labels;
}

DNMF_INLINE const LabelSource& Model::input_labels() const { return state_->columns.labels; }

DNMF_INLINE Index Model::input_columns() const { return state_->columns.preparation.columns; }

DNMF_INLINE std::vector<Index> Model::kept_columns() const {
  const detail::Picks kept = state_->columns.preparation.kept(state_->budget);
  std::vector<Index> positions(kept.size());
  for (Index n = 0; n < kept.size(); ++n) positions[n] = kept[n];
  return positions;
}

DNMF_INLINE std::vector<std::string> Model::component_names() const {
  return detail::component_labels(*state_)({0, rank()});
}

DNMF_INLINE std::vector<std::vector<NamedFeature>> Model::top(Axis axis, Index count) const {
  return detail::top_labels(*state_, axis, count);
}

DNMF_INLINE const Settings& Model::settings() const { return state_->settings; }

DNMF_INLINE std::string Model::record() const {
  // A folder has the labels of the dropped columns in a file. Here they go with the text.
  detail::ModelState model = *state_;
  const detail::ModelColumns& columns = model.columns;
  if (columns.labels && columns.preparation.columns != shape().cols) {
    model.record["input_labels"] = columns.labels({0, columns.preparation.columns});
  }
  std::string text;
  detail::write_record(model, model.settings, [&](std::string_view piece) { text += piece; });
  return text;
}

DNMF_INLINE double Model::number(std::string_view name) const {
  const detail::Json value = state_->record.value(std::string{name}, detail::Json());
  return value.is_boolean() ? value.get<bool>() : detail::number_of(value);
}

DNMF_INLINE bool Model::stopped() const { return state_->stopped; }

DNMF_INLINE void Model::save(const std::filesystem::path& folder, const Settings& settings) const {
  Settings all = detail::with_output(*state_, settings);
  if (!all.set("output", folder.string()).has("output")) detail::refuse("the folder has no name");
  const detail::ThreadScope threads{state_->context, all};
  if (!all.is_set("format")) all.set("format", detail::format_of_own(*state_, folder));
  detail::check_report(all, shape());
  detail::publish(*state_, all, *detail::open_results(state_->context, all));
}

DNMF_INLINE std::string Model::report(const Settings& settings) const {
  return detail::report_of(*state_, detail::with_output(*state_, settings));
}

}  // namespace dnmf
