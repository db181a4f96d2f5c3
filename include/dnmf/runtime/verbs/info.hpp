// The verb info.
#pragma once

#include <dnmf/io/load.hpp>
#include <dnmf/runtime/data/dataset_state.hpp>
#include <dnmf/runtime/verbs/verbs.hpp>

namespace dnmf {
namespace detail {

/// NaN is counted as itself alone: it is no non-zero, and no part of the sum.
struct EntryCounts {
  Index nonzeros = 0;
  Index negatives = 0;
  Index nans = 0;
  Index infinities = 0;
  double sum = 0;

  void add(double value) {
    nans += std::isnan(value) ? 1 : 0;
    if (std::isnan(value)) return;
    nonzeros += value != 0 ? 1 : 0;
    negatives += value < 0 ? 1 : 0;
    infinities += std::isinf(value) ? 1 : 0;
    sum += value;
  }
  void add(const EntryCounts& more) {
    nonzeros += more.nonzeros;
    negatives += more.negatives;
    nans += more.nans;
    infinities += more.infinities;
    sum += more.sum;
  }
};

/// Repeated entries are summed first, as they are for `fit`.
inline EntryCounts count_block(MatrixFile& file, Block block) {
  EntryCounts counts;
  if (file.info().sparse) {
    PrecisionGuard<double> unchanged{file.info().name};
    SortedEntries<double> sorted{file, block, file.info().major, {1_GiB}, unchanged};
    sorted.drain([&](Index, Index, double value) { counts.add(value); });
    return counts;
  }
  std::mutex adding;
  file.scan_tiles(block, [&](Block, DenseView<const double> tile) {
    EntryCounts part;
    for_each_entry(tile, [&](Index, Index, double value) { part.add(value); });
    const std::scoped_lock lock{adding};
    counts.add(part);
  });
  return counts;
}

/// Collective. The counts of this process's share.
inline EntryCounts count_share(const AnyCommunicator& comm, const OpenMatrix& input) {
  if (input.file()) {
    return together(comm,
                    [&] { return count_block(*input.file(), share_to_scan(comm, input.info())); });
  }
  const Layout layout =
      input.own_layout().value_or(RowPartition{}.layout(input.shape(), comm.size()));
  BlockReader<double> reader{input.stream<double>(comm, {layout})};
  EntryCounts counts;
  together(comm, [&] {
    reader.for_each_batch(8_MiB, [&](const Batch<double>& batch, Block) {
      for_each_entry(batch, [&](Index, Index, double value) { counts.add(value); });
    });
  });
  return counts;
}

}  // namespace detail

DNMF_INLINE Answer info(const Dataset& data) {
  using detail::text;
  const detail::DatasetState& state = data.state();
  if (state.mask || state.weights) {
    detail::refuse("info takes no ", detail::option(state.mask ? "mask" : "weights"),
                   ": ask about each file in turn");
  }
  const detail::ThreadScope threads{state.context, state.settings};
  const AnyCommunicator& comm = state.context.comm;
  detail::EntryCounts counts;
  for (const auto& part : detail::gather_all(comm, detail::count_share(comm, state.input))) {
    counts.add(part);
  }

  const detail::MatrixInfo& about = state.input.info();
  detail::Json facts{{"rows", about.shape.rows},       {"cols", about.shape.cols},
                     {"nonzeros", counts.nonzeros},    {"sum", counts.sum},
                     {"negatives", counts.negatives},  {"nans", counts.nans},
                     {"infinities", counts.infinities}};
  std::string lines;
  for (const auto& [key, value] : facts.items()) {
    lines += text(key, std::string(12 - key.size(), ' '),
                  std::isfinite(value.get<double>()) ? value.dump() : text(counts.sum), "\n");
  }
  facts["format"] = about.format;
  facts["sparse"] = about.sparse;
  facts["row_labels"] = about.rows.labels != nullptr;
  facts["column_labels"] = about.cols.labels != nullptr;
  facts["notes"] = about.notes;
  facts["warnings"] = about.warnings;
  return {facts.dump(2, ' ', true, detail::Json::error_handler_t::replace) + '\n', lines};
}

}  // namespace dnmf
