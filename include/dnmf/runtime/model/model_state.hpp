// What is behind a Model.
#pragma once

#include <dnmf/runtime/data/alignment.hpp>
#include <dnmf/runtime/data/open_matrix.hpp>
#include <dnmf/runtime/json.hpp>
#include <dnmf/runtime/model/extras.hpp>
#include <dnmf/runtime/model/label_list.hpp>
#include <dnmf/runtime/model/model.hpp>

namespace dnmf::detail {

class ResultFolder;

/// Of run.json, and so of a result folder. earlier_results.hpp says how the earlier ones differ.
inline constexpr int result_format_version = 3;

/// A model that lacks W has one with no rows, and one that lacks H has one with no columns.
template <Scalar T>
struct Factors {
  DenseMatrix<T> w;
  DenseMatrix<T> h;

  const DenseMatrix<T>& along(Axis axis) const { return axis == Axis::rows ? w : h; }
};

/// Nothing in it may refer to an input, a result file or the memory of the caller.
struct ModelState {
  Context context;
  Settings settings;  ///< for the verb that made it
  MatrixInfo matrix;  ///< the name, shape, labels and meanings of what was fitted
  Json record;
  std::variant<std::monostate, Factors<float>, Factors<double>> factors{};
  std::filesystem::path folder{};  ///< that it was loaded from
  bool stopped = false;
  decltype(factors) spreads{};  ///< of a consensus: each entry's interquartile range over the runs
  std::vector<std::shared_ptr<ModelState>> kept_ranks{};
  ModelColumns columns{};  ///< Its preparation is a part of run.json that `record` doesn't hold.
  /// The typical weight of each column of H, whole on every process. It is empty if the fit had no
  /// weights.
  std::vector<double> column_weights{};
  Budget budget{};  ///< on the memory of its lists
  Extras extras{};

  /// Calls use(Factors<T>) if there are factors.
  template <std::invocable<const Factors<float>&> Use>
  void with_factors(const Use& use) const {
    if (const auto* singles = std::get_if<Factors<float>>(&factors)) use(*singles);
    if (const auto* doubles = std::get_if<Factors<double>>(&factors)) use(*doubles);
  }
};

/// Collective. The name, shape, meanings and labels of a matrix, with no hold on where it lies.
MatrixInfo snapshot_of(const AnyCommunicator& comm, const MatrixInfo& input, const Budget& budget);

/// Which parts of a result folder are read. The spreads and the kept ranks come only with all.
struct ModelExtent {
  bool rows = true;     ///< W's side
  bool cols = true;     ///< H's side
  bool factors = true;  ///< the factors of those sides, and not just their labels
};

/// Collective. Of the settings, it takes `memory`, `scratch` and `threads`.
Model load_model(const Context& context, const std::filesystem::path& folder,
                 const Settings& settings, ModelExtent extent);

/// Collective. The model's H, of which every process can read any part. Throws if it has none.
GivenFactor whole_h(const ModelState& model);

/// The axis of the lines that a transform with these settings finds a factor for.
inline Axis new_axis(const Settings& settings) {
  return settings.text("new") == "columns" ? Axis::cols : Axis::rows;
}

/// Whether a model's files include W (for Axis::rows) or H. The factor that a transform holds is
/// that of another model, which has it.
inline bool saves_factor(const Settings& settings, Axis axis) {
  return settings.verb() != "transform" || axis == new_axis(settings);
}

/// Collective. Throws if the output would replace the model that it comes from.
void protect_model(const Context& context, const ModelState& model, const Settings& settings);

/// Collective. The verb `predict` or `recommend`, which the first process does.
void answer_for_entries(const Context& context, const Settings& settings);

/// The keys that open every run.json.
Json new_record(Shape shape);

/// The text of run.json, for files that are written with these settings.
void write_record(const ModelState& model, const Settings& settings, TextSink out);

/// Collective. Normalises a new model as its settings ask, and records the names of its first
/// components; an empty name is none. It returns their new order, or nothing if it has set none.
std::vector<Index> finish_components(ModelState& model, const std::vector<std::string>& names);

/// The names of the components of a given W (for Axis::rows) or H; empty where one is only counted.
std::vector<std::string> names_of_components(const OpenMatrix& factor, Axis axis);

LabelSource component_labels(const ModelState& model);

using TopLabels = std::vector<std::vector<NamedFeature>>;

/// Collective. For each component, the rows or columns that set it apart most, best first.
TopLabels top_labels(const ModelState& model, Axis axis, Index count);

/// Collective, and so is each call of `out`. The first process gives it the text of top.csv.
void write_top_table(const ModelState& model, Index count, TextSink out);

Json json_of(const Settings& settings, std::string_view name);

/// Those that a call has named, even if with their defaults.
inline std::vector<std::string> names_given(const Settings& settings) {
  std::vector<std::string> names;
  for (const auto& [name, value] : settings.given()) names.push_back(name);
  return names;
}

/// All settings of the verb, but for those of the input and of the output.
Json describe_settings(const Settings& settings);

/// Of the loss: 2 for Frobenius and 1 for Kullback-Leibler.
double beta_of(const Settings& settings);

/// Collective. Takes the folder `output`; null without that setting. Throws at once if the folder
/// can't be written, has no room for the factors of a `matrix` at `rank`, or holds an input that
/// would be lost.
std::shared_ptr<ResultFolder> open_results(const Context& context, const Settings& settings,
                                           Shape matrix = {}, Index rank = 0);

/// Collective. Writes a model's files as the settings of the output say, and gives them their
/// names.
void publish(ModelState& model, const Settings& settings, ResultFolder& results);

/// Throws for a `top` below 1, and unless the images of a report have as many pixels as the matrix
/// has rows or columns.
void check_report(const Settings& settings, Shape matrix);

/// Collective.
std::string report_of(ModelState& model, const Settings& settings);

}  // namespace dnmf::detail
