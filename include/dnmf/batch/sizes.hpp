// The sizes of a job whose matrix is not at hand, and the work in it.
#pragma once

#include <dnmf/batch/plan.hpp>

#include <optional>

namespace dnmf::detail {

/// The first process's workload, for a matrix that is dense or has its non-zeros spread evenly.
inline Workload even_workload(const Layout& layout, std::optional<double> density,
                              Index scalar_bytes) {
  const auto entries = [share = density.value_or(1)](Block part) {
    return static_cast<Index>(std::min(share * part.rows.size() * part.cols.size(), 0x1p62));
  };
  return {.shape = layout.shape(),
          .grid = layout.grid,
          .local = layout.block(0).shape(),
          .sparse = density.has_value(),
          .entries = entries,
          .scalar_bytes = scalar_bytes};
}

/// Whether the processes that hold the same rows of Y each update a share of them. That pays on the
/// host, once a share is large beside a message's latency. Every process finds the same.
inline bool shares_out_y(const Workload& work, const Plan& plan) {
  const Axis axis = other(plan.axis);
  const Index rows = work.shape.along(axis) / work.grid.rows / work.grid.cols;
  return work.grid.along(plan.axis) > 1 && work.resources.device_memory == 0 && !plan.tiled &&
         work.groups == 1 && rows * work.rank * work.scalar_bytes >= 32_KiB;
}

/// The columns of the widest product that runs share on a GPU; 0 if they share none. At this
/// width a product is bound by arithmetic, so a wider one would gain nothing.
inline Index shared_columns(const Workload& work, const Plan& plan) {
  constexpr Index most = 256;
  const bool shares = work.resources.device_memory > 0 && work.runs > 1 && !plan.tiled &&
                      loss_of(work).is_linear() && 2 * work.rank <= most;
  return shares ? std::min(work.runs * work.rank, most) : 0;
}

/// The entries that a pass computes with.
inline double entries_met(const Workload& work) {
  return work.sparse && work.skips_absent ? work.entries(Block::whole(work.local))
                                          : 1.0 * work.local.rows * work.local.cols;
}

/// Multiply-adds in this process's part of an iteration.
inline double work_of(const Workload& work) {
  const Loss loss = loss_of(work);
  const double rows = loss.is_linear() ? work.local.rows + work.local.cols : 0;
  return (loss.products_an_iteration(work.rank) * entries_met(work) + 2 * rows * work.rank) *
         work.rank * work.runs;
}

}  // namespace dnmf::detail
