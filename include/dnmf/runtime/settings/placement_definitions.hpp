// Turns the settings of placement into a layout, a batcher and a choice to hold or stream.
#pragma once

#include <dnmf/batch/batcher.hpp>
#include <dnmf/cpu/cores.hpp>
#include <dnmf/runtime/settings/limits.hpp>
#include <dnmf/runtime/settings/placement.hpp>

namespace dnmf::detail {

DNMF_INLINE ThreadScope::ThreadScope(const Context& context, const Settings& settings)
    : before_(omp_get_max_threads()), interruption_(context.interrupted) {
  const Index asked = settings.integer("threads");
  if (asked < 0 || asked > 65536) {
    refuse(option("threads"), " must be from 1 to 65536, not ", asked);
  }
  const int fair = fair_threads(context.comm);
  omp_set_num_threads(asked > 0 ? static_cast<int>(asked) : fair);
}

DNMF_INLINE ThreadScope::ThreadScope(const Context& context, int threads)
    : before_(omp_get_max_threads()), interruption_(context.interrupted) {
  omp_set_num_threads(threads);
}

DNMF_INLINE ThreadScope::~ThreadScope() { omp_set_num_threads(before_); }

DNMF_INLINE Layout layout_of(const Settings& settings, Shape shape, int processes) {
  const std::string partition = settings.text("partition");
  if (partition == "auto") return AutoPartition{}.layout(shape, processes);
  if (partition == "row") return RowPartition{}.layout(shape, processes);
  if (partition == "column") return ColumnPartition{}.layout(shape, processes);
  if (partition.find_first_of("xX") == std::string::npos) {
    refuse(option("partition"), " takes auto, row, column or a grid such as 2x8, not '", partition,
           "'");
  }
  const auto [rows, cols] = settings.pair("partition", 'x');
  const auto side = [](Index n) { return static_cast<int>(std::min<Index>(n, INT32_MAX)); };
  return GridPartition{side(rows), side(cols)}.layout(shape, processes);
}

DNMF_INLINE AnyBatcher batcher_of(const Settings& settings, Index host_memory, bool on_gpu) {
  const BatchLimits limits{on_gpu ? settings.bytes("device_memory") : 0, host_memory,
                           settings.integer("batches"), settings.text("scratch")};
  const std::string batching = settings.text("batching");
  if (batching == "colinear") return ColinearBatcher{limits};
  if (batching == "orthogonal") return OrthogonalBatcher{limits};
  if (batching == "tiled") return TiledBatcher{limits};
  return AutoBatcher{limits};
}

DNMF_INLINE void check_placement(const Context& context, const Settings& settings) {
  if (const Index queue = settings.integer("queue"); queue < 0 || queue > 64) {
    refuse(option("queue"), " must be from 1 to 64, not ", queue);
  }
  if (const Index batches = settings.integer("batches"); batches < 0) {
    refuse(option("batches"), " must be 1 or more, not ", batches);
  }
  layout_of(settings, {}, context.comm.size());
  if (settings.has("scratch")) {
    together(context.comm, [&] { File::scratch(settings.text("scratch")); });
  }
}

DNMF_INLINE Index memory_cap(const Context& context, const Settings& settings) {
  return settings.has("memory") ? settings.bytes("memory") : default_memory_cap(context.comm);
}

DNMF_INLINE Index streaming_cap(const Context& context, const Settings& settings, Index cap) {
  const std::filesystem::path folder = scratch_folder(settings.text("scratch"));
  if (max_of<Index>(context.comm, is_in_memory(folder) ? 1 : 0) == 0) return cap;
  context.warn(text(folder.string(), " is a tmpfs, so any scratch files there take memory beyond ",
                    "the cap: give ", option("scratch"), " a folder on a disk"));
  return settings.has("memory") ? cap : cap / 2;
}

DNMF_INLINE Holding choose_holding(const Settings& settings, Workload work, Index cap) {
  // A sparse block is read into whichever form its batches want.
  const bool one_axis = (work.grid.rows > 1) != (work.grid.cols > 1);
  if (work.sparse && one_axis) work.major = colinear_axis(work);
  const Plan held = batcher_of(settings, 0, work.resources.device_memory > 0).plan(work);
  if (work.sparse) work.major = held.axis;
  if (work.sparse && settings.text("batching") == "orthogonal" && !one_axis)
    work.major = other(held.axis);

  const Extents sizes{work, held};
  const double bytes = sizes.held_bytes();
  // Sparse entries may need sorting, which leaves them scalars at first.
  const double while_reading =
      work.sparse ? bytes + std::max(2 * bytes, sizes.whole_bytes()) : bytes;
  work.streamed = std::max(while_reading, bytes + held.host_bytes) > cap;
  const Index matrix_bytes = work.streamed ? 0 : static_cast<Index>(bytes);
  return {work, matrix_bytes, cap - matrix_bytes};
}

}  // namespace dnmf::detail
