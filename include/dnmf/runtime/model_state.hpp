// What is behind a Model.
#pragma once

#include <dnmf/runtime/alignment.hpp>
#include <dnmf/runtime/json.hpp>
#include <dnmf/runtime/label_list.hpp>
#include <dnmf/runtime/model.hpp>
#include <dnmf/runtime/open_matrix.hpp>

namespace dnmf::detail {

class ResultFolder;

/// The latest of run.json, and so of a result folder. A result has the earliest version that can
/// tell all of it: 1, unless it has a `preparation`.
inline constexpr int result_format_version = 2;

/// A model that lacks W has one with no rows, and one that lacks H has one with no columns.
template <Scalar T>
struct Factors {
  DenseMatrix<T> w;
  DenseMatrix<T> h;

  const DenseMatrix<T>& along(Axis axis) const { return axis == Axis::rows ? w : h; }
};

struct ModelState {
  Context context;
  Settings settings;  ///< for the verb that made it
  MatrixInfo matrix;  ///< the name, shape, labels and meanings of what was fitted
  Json record;
  std::variant<std::monostate, Factors<float>, Factors<double>> factors{};
  /// The files of a loaded model, until they are read into `factors`.
  std::optional<OpenMatrix> stored_w{};
  std::optional<OpenMatrix> stored_h{};
  std::filesystem::path folder{};  ///< that it was loaded from
  bool stopped = false;
  decltype(factors) spreads{};  ///< of a consensus: each entry's interquartile range over the runs
  std::vector<std::shared_ptr<ModelState>> kept_ranks{};
  ModelColumns columns{};  ///< Its preparation is a part of run.json that `record` doesn't hold.
  /// The typical weight of each column of H, whole on every process. It is empty if the fit had no
  /// weights.
  std::vector<double> column_weights{};

  /// Collective, if there is anything to read.
  void read_stored();

  /// Collective. Calls use(Factors<T>) if there are factors.
  template <std::invocable<const Factors<float>&> Use>
  void with_factors(const Use& use) {
    read_stored();
    if (const auto* singles = std::get_if<Factors<float>>(&factors)) use(*singles);
    if (const auto* doubles = std::get_if<Factors<double>>(&factors)) use(*doubles);
  }
};

/// The keys that open every run.json.
Json new_record(Shape shape);

/// The text of run.json.
void write_record(const ModelState& model, TextSink out);

/// Collective. Normalises a new model as its settings ask, and records the names of its first
/// components; an empty name is none. It returns their new order, or nothing if it has set none.
std::vector<Index> finish_components(ModelState& model, const std::vector<std::string>& names);

/// The names of the components of a given W (for Axis::rows) or H; empty where one is only counted.
std::vector<std::string> names_of_components(const OpenMatrix& factor, Axis axis);

LabelSource component_labels(const ModelState& model);

struct NamedFeature {
  std::string label;  ///< its position, from 0, where there are no labels
  double score = 0;
};
using TopLabels = std::vector<std::vector<NamedFeature>>;

/// Collective. For each component, the rows or columns that set it apart most, best first.
TopLabels top_labels(ModelState& model, Axis axis, Index count);

/// Collective. The text of top.csv.
std::string top_table(ModelState& model, Index count);

Json json_of(const Settings& settings, std::string_view name);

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
