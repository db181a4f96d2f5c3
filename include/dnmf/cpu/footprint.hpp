// The memory that the CPU backend takes under a plan.
#pragma once

#include <dnmf/batch/extents.hpp>
#include <dnmf/cpu/blocking.hpp>

namespace dnmf::detail {

/// What CpuProducts and its threads keep for one batch.
inline double cpu_scratch_bytes(const Extents& job) {
  const Workload& work = job.work;
  const Plan& plan = job.plan;
  const double strip_rows = std::min<double>(Blocking::most_packed_rows, job.longest_piece());
  const bool outer = loss_of(work).has_hessians();
  const double strips = plan.threads * strip_rows * job.product_row * (outer ? 3 : 1);
  const bool sparse = work.sparse && work.skips_absent;
  // Where a sweep may be transposed, X takes the place of Y.
  const bool turns = plan.tiled || (sparse ? work.major != plan.axis : !plan.thread_sums);
  const double rows_of_y = turns ? job.longest_piece() : job.tile_rows;
  if (sparse) return strips + (outer ? rows_of_y * job.product_row : 0);
  const double packed = std::min(strip_rows * job.tile_rows, 1.0 * Blocking::most_kept);
  return strips + (plan.threads * packed + rows_of_y * work.rank) * job.scalar;
}

inline Footprint cpu_footprint(const Extents& job) {
  const Workload& work = job.work;
  const Plan& plan = job.plan;
  const bool copies_tiles = work.streamed || (work.sparse && plan.tiles > 1);
  const bool unfused = plan.tiled || work.groups > 1 || is_shared(work.grid, plan.axis);
  const double tiles = copies_tiles ? job.matrices * (1 + plan.resident_batches) : 0;
  const double filtered = !work.filtered ? 0 : plan.keeps_filtered ? work.runs : plan.lanes;
  const double run = job.sums_bytes() * (plan.thread_sums ? plan.threads : 1) + job.order_bytes() +
                     (4 + plan.lanes) * job.summary_bytes();
  return {.host = job.loop_bytes() + tiles * job.slot_bytes + filtered * job.batch_bytes +
                  work.runs * run + (unfused ? job.products_bytes() : 0) + cpu_scratch_bytes(job) +
                  plan.threads * job.summary_bytes() / job.groups};
}

}  // namespace dnmf::detail
