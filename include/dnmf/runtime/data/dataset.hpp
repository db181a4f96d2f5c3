// The matrix of a job.
#pragma once

#include <dnmf/io/paths.hpp>
#include <dnmf/runtime/context.hpp>
#include <dnmf/runtime/settings/settings.hpp>

namespace dnmf {
namespace detail {
class DatasetState;
}

/// A matrix with its labels. The first fit reads it or chooses to stream it, and checks it; later
/// fits, searches and sessions find that done. Copies share all of this, and one thread may use
/// them at a time.
///
/// Its settings say how to read it. Any others are the defaults of the calls that are given it.
class Dataset {
 public:
  /// Collective. Opens a file, or a pattern or a `file_list` of several, and notes what was taken
  /// as its rows and columns.
  Dataset(const Context& context, const std::filesystem::path& path, Settings settings = {});
  /// Collective. The entries are not copied unless the settings ask for another precision, a mask
  /// or some preparation. Unless it is set, the precision is the matrix's own.
  Dataset(const Context& context, const LabelledMatrix& matrix, Settings settings = {});

  const Context& context() const;
  const Settings& settings() const;
  Shape shape() const;
  /// Empty if the rows, or the columns, have no labels.
  const LabelSource& labels(Axis axis) const;

  /// Must be called, on every process, once the caller has changed the entries in its memory.
  void forget_entries() const;

  detail::DatasetState& state() const { return *state_; }

 private:
  std::shared_ptr<detail::DatasetState> state_;
};

}  // namespace dnmf
