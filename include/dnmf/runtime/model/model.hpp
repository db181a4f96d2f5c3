// What a fit or a search gives.
#pragma once

#include <dnmf/assess/predict.hpp>
#include <dnmf/runtime/data/dataset.hpp>

namespace dnmf {
namespace detail {
struct ModelState;
}

struct ModelParts;

/// A row or a column, and how far it sets one component apart.
struct NamedFeature {
  std::string label;  ///< its position, from 0, where there are no labels
  double score = 0;
};

/// Factors, with their labels, the settings that made them and the record of the run. Copies share
/// all of it. It owns what it has, and needs nothing of its Dataset, its files or its folder.
class Model {
 public:
  /// Collective. Reads all of the folder that `save`, or any front end, wrote. It takes the
  /// settings `memory` and `scratch`: what is large beside the cap goes to scratch files.
  static Model load(const Context& context, const std::filesystem::path& folder,
                    const Settings& settings = {});
  /// Collective. A model of a copy of factors that are whole on every process, such as a published
  /// catalogue. With the `record` of a model, it is that model again.
  static Model from_factors(const Context& context, const std::optional<LabelledMatrix>& w,
                            const LabelledMatrix& h, const Settings& settings = {},
                            const std::string& record = {});
  /// Collective. The same from all the parts of a model, for a front end that stores them itself.
  static Model from_parts(const Context& context, const ModelParts& parts);
  explicit Model(std::shared_ptr<detail::ModelState> state) : state_(std::move(state)) {}

  /// 0 if a search found no rank, and there are then no factors.
  Index rank() const;
  /// The rows of W and the columns of H.
  Shape shape() const;
  /// W, m x k, with this process's rows. T is float, or double if `precision` is float64. Throws
  /// for the other one, and if there are no factors.
  template <Scalar T>
  const DenseMatrix<T>& w() const;
  /// H, k x n, likewise.
  template <Scalar T>
  const DenseMatrix<T>& h() const;
  /// The interquartile range of each entry of W (for Axis::rows) or H over the runs. It throws
  /// unless the model has a spread, as one from `consensus` does.
  template <Scalar T>
  const DenseMatrix<T>& spread(Axis axis) const;
  bool has_spread() const;
  /// Another of its matrices, by the name of its file: "W_low", "W_high", "H_low" and "H_high" from
  /// `bootstrap`, and "W_allowed" or "H_allowed" from `attribute`, are laid out like that factor.
  /// "row_errors" and "column_errors" have a row for each line, with its relative error, cosine and
  /// loss. It throws for one that the model lacks.
  template <Scalar T>
  const DenseMatrix<T>& extra(std::string_view name) const;
  /// The names of those that it has.
  std::vector<std::string> extra_names() const;
  /// The consensus of each rank that a search tried, if it had `keep_ranks`.
  std::vector<Model> kept_ranks() const;
  /// Of the rows of W, or of the columns of H; empty if there are none.
  const LabelSource& labels(Axis axis) const;
  /// Of all the input's columns, before preparation dropped any; empty if there are none.
  const LabelSource& input_labels() const;
  /// How many columns the input had.
  Index input_columns() const;
  /// The position in the input of each column of H.
  std::vector<Index> kept_columns() const;
  /// Those of a catalogue, or else "component_1" and so on.
  std::vector<std::string> component_names() const;
  /// Collective. For each component, at most `count` rows or columns that set it apart most, best
  /// first. Throws unless the model has both W and H.
  std::vector<std::vector<NamedFeature>> top(Axis axis, Index count) const;

  const Settings& settings() const;
  /// The text of run.json.
  std::string record() const;
  /// A number of the record, such as "loss", "relative_error", "iterations" or "converged". It is
  /// NaN if the record has none of that name.
  double number(std::string_view name) const;
  /// Whether the Context's `progress` ended the run early. It was then not saved.
  bool stopped() const;

  /// Collective. Finds W for the rows of `data`, with H held fixed; or H for its columns, if the
  /// setting `new` says so. The settings that define the model are its own unless they are set.
  Model transform(const Dataset& data, const Settings& settings = {}) const;
  /// Collective. This model with 95% intervals. `data` is the matrix that it was fitted to.
  Model bootstrap(const Dataset& data, const Settings& settings = {}) const;

  /// The position of each label among the rows or the columns, or else `unknown_line`. Throws if
  /// they have no labels, or if more than one has a label that is wanted.
  std::vector<Index> positions(Axis axis, const std::vector<std::string>& wanted) const;
  /// Collective. As `dnmf::predict` and `dnmf::recommend`, with the model's factors.
  std::vector<double> predict(std::span<const Index> rows, std::span<const Index> columns) const;
  std::vector<Recommendation> recommend(Index row, Index count,
                                        std::span<const Index> excluded = {}) const;

  /// Collective. Writes the factors, run.json and any report, whole or not at all. It takes the
  /// settings of the output, such as `format` and `report`; the model's own are the defaults.
  void save(const std::filesystem::path& folder, const Settings& settings = {}) const;
  /// Collective. A page of HTML that needs no other file. It takes `image_shape`.
  std::string report(const Settings& settings = {}) const;

  detail::ModelState& state() const { return *state_; }

 private:
  std::shared_ptr<detail::ModelState> state_;
};

/// What `Model::from_parts` copies. The matrices are whole on every process.
struct ModelParts {
  std::optional<LabelledMatrix> w{};  ///< with the labels of its rows
  std::optional<LabelledMatrix> h{};  ///< with the labels of its columns
  std::optional<LabelledMatrix> w_spread{};
  std::optional<LabelledMatrix> h_spread{};
  LabelSource input_labels{};  ///< in place of the record's, which has them only as UTF-8
  std::vector<Model> kept_ranks{};
  Settings settings{};                             ///< over those of the record
  std::string record{};                            ///< as `Model::record` gave it
  std::map<std::string, LabelledMatrix> extras{};  ///< by the names that `Model::extra` takes
};

}  // namespace dnmf
