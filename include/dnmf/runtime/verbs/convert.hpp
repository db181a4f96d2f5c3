// The verb convert.
#pragma once

#include <dnmf/io/writing/format.hpp>
#include <dnmf/runtime/data/dataset_state.hpp>
#include <dnmf/runtime/data/writing.hpp>
#include <dnmf/runtime/verbs/verbs.hpp>

namespace dnmf {
namespace detail {

template <Scalar T>
void convert_as(const Context& writers, const DatasetState& data, const Settings& settings) {
  const std::filesystem::path output = settings.text("output");
  const MatrixInfo& info = data.input.info();
  // Lines stay as they are stored, if they are, unless the output needs rows.
  const bool has_lines = !data.input.file() || data.input.file()->arrays() != nullptr;
  const bool keeps_lines = has_lines && !OutputFormat::of(output).is_dense();
  const bool is_too_wide = info.shape.cols > std::numeric_limits<SparseIndex>::max();
  const Reach reach{
      .layout =
          data.input.own_layout().value_or(RowPartition{}.layout(info.shape, writers.comm.size())),
      .major = keeps_lines || is_too_wide ? info.major : Axis::rows,
      .memory = settings.bytes("memory"),
      .scratch = settings.has("scratch") ? std::filesystem::path{settings.text("scratch")}
                                         : absolute(output).parent_path()};
  const auto never = [](const ViewSize&) { return false; };
  const ViewedMatrix<T> viewed = data.read<T>(writers, settings, {}, {reach, true, never});
  const MatrixInfo seen = aligned_info(info, viewed.alignment);
  const bool keeps_type =
      settings.text("precision") == "auto" && !data.mask && steps_of(settings).empty();
  save_matrix(writers, output, viewed.a, seen.rows.labels, seen.cols.labels,
              keeps_type ? info.narrow : std::nullopt);
}

}  // namespace detail

DNMF_INLINE void convert(const Dataset& data, const Settings& given) {
  const detail::DatasetState& state = data.state();
  const Settings settings = state.settings_for("convert", given);
  if (state.weights) {
    detail::refuse("convert takes no ",
                   detail::option(state.has_uncertainties() ? "uncertainties" : "weights"),
                   ": convert each file in turn");
  }
  const std::string precision = settings.text("precision");
  const bool single = precision == "auto" ? state.input.info().single : precision == "float32";
  detail::protect_inputs(state.context, settings, "output");
  detail::among_writers(state.context, settings.text("output"), [&](const Context& writers) {
    const detail::ThreadScope threads{writers, settings};
    const bool is_shared_out = state.input.own_layout() || (state.mask && state.mask->own_layout());
    if (is_shared_out && writers.comm.size() == 1) {
      detail::refuse("a matrix that is shared out converts only to .npy: use write_matrix");
    }
    (single ? detail::convert_as<float> : detail::convert_as<double>)(writers, state, settings);
  });
}

}  // namespace dnmf
