// One call for each thing that dnmf does. Each is collective, and throws the same Error on every
// process. A setting that the verb doesn't take is an error.
#pragma once

#include <dnmf/runtime/model/model.hpp>

namespace dnmf {

/// Factorises the matrix. With the setting `output` it keeps its checkpoints in that folder and
/// saves the model there, as `select` and `Model::transform` do.
Model fit(const Dataset& data, const Settings& settings = {});

/// Finds the rank among `ranks`, and factorises at it.
Model select(const Dataset& data, const Settings& settings = {});

/// Factorises the matrix `runs` times at `rank`, and gives the median of each component.
Model consensus(const Dataset& data, const Settings& settings = {});

/// Finds which few components of the catalogue `fixed_w` or `fixed_h` each sample has, and how much
/// of each. The others are exactly zero.
Model attribute(const Dataset& data, const Settings& settings = {});

/// The same facts for programs and for people.
struct Answer {
  std::string json;
  std::string text;
};

/// Predicts a fit's layout, memory and time.
Answer plan(const Dataset& data, const Settings& settings = {});
/// The same for a matrix that the settings `shape` and `density` describe.
Answer plan(const Context& context, const Settings& settings);

/// Counts and sums the entries, in bounded memory.
Answer info(const Dataset& data);

/// Writes the matrix to the file `output`, in bounded memory.
void convert(const Dataset& data, const Settings& settings = {});

/// Writes a matrix of known rank to the file `output`, in bounded memory.
void generate(const Context& context, const Settings& settings);

/// Does any verb from its settings alone, `input` and `output` among them, and gives its answer to
/// the Context's `message`. This is all that the command does.
void run(std::string_view verb, const Context& context, const Settings& settings);

}  // namespace dnmf
