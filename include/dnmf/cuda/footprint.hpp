// The memory that the GPU backend takes under a plan. It needs no CUDA header.
#pragma once

#include <dnmf/batch/device_sizes.hpp>
#include <dnmf/batch/extents.hpp>
#include <dnmf/batch/sizes.hpp>

namespace dnmf::detail {

inline TileExtent device_tile(const Extents& job) {
  return {job.batch_rows, job.tile_rows, job.batch_entries};
}

/// What each resident batch adds on the device.
inline double device_batch_bytes(const Extents& job) {
  return job.matrices * DeviceSizes{job.work, job.plan}.tile_bytes(device_tile(job));
}

inline Footprint cuda_footprint(const Extents& job) {
  const Workload& work = job.work;
  const Plan& plan = job.plan;
  const DeviceSizes sizes{work, plan};
  const TileExtent tile = device_tile(job);
  // A lane's room for the rows of a run's factors that don't stay on the device.
  const double staged =
      ((plan.x_resident ? 0 : job.batch_rows) + (plan.tiled ? job.tile_rows : 0)) * job.factor_row;
  const double pinned = sizes.ring_slots * sizes.ring_slot_bytes() + sizes.sum_bytes +
                        plan.lanes * (job.matrices * sizes.slot_bytes(tile) + work.runs * staged);
  if (!sizes.can_index(tile)) return {job.loop_bytes() + pinned, HUGE_VAL};

  constexpr double unread_bytes = 5 * sizeof(double);  // of a run's latest losses
  const double run = 4 * job.summary_bytes() + job.order_bytes() + unread_bytes +
                     (plan.keeps_filtered ? sizes.filtered_bytes(tile) : 0);
  const double run_on_lane = job.sums_bytes() + job.summary_bytes() + staged + sizes.tallies_bytes;
  const double shared = (job.batch_rows + job.y_rows) * job.scalar *
                        padded(shared_columns(work, plan), work.scalar_bytes);
  const double lane = plan.workspace + sizes.scratch_bytes(tile) + job.products_bytes() + shared +
                      sizes.filtered_bytes(tile) + work.runs * run_on_lane;
  const double slots = plan.resident_batches == plan.batches ? 0 : plan.lanes;
  return {.host = job.loop_bytes() + pinned,
          .device = (plan.x_resident ? job.x_bytes() : 0) + (plan.tiled ? 0 : job.y_bytes()) +
                    work.runs * run + plan.lanes * lane +
                    (slots + plan.resident_batches) * device_batch_bytes(job)};
}

}  // namespace dnmf::detail
