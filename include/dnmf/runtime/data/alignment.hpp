// How the matrix that a fit sees lines up with its input, and with the other inputs of the fit.
#pragma once

#include <dnmf/prepare/preparation.hpp>
#include <dnmf/runtime/data/open_matrix.hpp>

namespace dnmf::detail {

/// The columns that a model was fitted on, and what was done to them.
struct ModelColumns {
  Preparation preparation{};
  LabelSource labels{};  ///< of the input's columns, before any were dropped
};

/// The inputs of one call that have lines in common with the matrix.
struct GivenInputs {
  std::optional<OpenMatrix> w{};  ///< a start or a catalogue
  std::optional<OpenMatrix> h{};
  /// A model's preparation, to be replayed in place of learning one.
  std::optional<ModelColumns> model{};
  Index rank = 1;

  const std::optional<OpenMatrix>& along(Axis axis) const { return axis == Axis::rows ? w : h; }
};

/// Which lines of another matrix go with those that a fit sees.
struct LinePicks {
  Picks rows;
  Picks cols;

  Picks& along(Axis axis) { return axis == Axis::rows ? rows : cols; }
  const Picks& along(Axis axis) const { return axis == Axis::rows ? rows : cols; }
};

/// It is the same on every process, but for `bytes_read`.
struct Alignment {
  Budget budget{};
  LinePicks input{};
  LinePicks mask{};
  LinePicks weights{};
  LinePicks factors{};  ///< the rows of a given W, and the columns of a given H or of a model's
  Preparation preparation{};
  RowGroups groups{};          ///< of the rows that the fit sees
  bool suits_any_call = true;  ///< whether the call's own inputs have left the matrix as it was
  Index bytes_read = 0;        ///< of a streamed input, to prepare it

  /// Keeps some of the lines that the fit sees.
  void keep(Axis axis, const Picks& kept) {
    for (LinePicks* lines : {&input, &mask, &weights, &factors}) {
      lines->along(axis) = lines->along(axis).then(kept, budget);
    }
  }
};

/// The name, shape and labels of what a fit sees of an input.
MatrixInfo aligned_info(MatrixInfo input, const Alignment& alignment);

/// Collective. The lines of a given W (for Axis::rows) or H that go with those of the fit.
GivenFactor aligned_factor(const AnyCommunicator& comm, const GivenFactor& factor, Axis axis,
                           const Alignment& alignment);

/// Collective. Opens the starts and the catalogues that the settings name.
GivenInputs open_given(const Context& context, const Settings& settings);

/// The names of a fit's first components, which are those of its catalogues. One that has none
/// there is empty.
std::vector<std::string> known_names(const Context& context, const Settings& settings,
                                     const GivenInputs& given);

/// The steps that the settings ask for. Throws for one that is misspelt.
inline std::vector<PrepareStep> steps_of(const Settings& settings) {
  std::vector<PrepareStep> steps = parse_steps(settings.text("prepare"));
  if (settings.flag("scale_columns")) steps.push_back({PrepareStep::Kind::scale});
  return steps;
}

}  // namespace dnmf::detail
