// What a batcher is told, and what it decides.
#pragma once

#include <dnmf/core/compact_rows.hpp>
#include <dnmf/core/step.hpp>
#include <dnmf/matrix/layout.hpp>

#include <filesystem>
#include <functional>

namespace dnmf {
namespace detail {
struct DeviceScanners;
}

/// What a backend offers a run.
struct Resources {
  int threads = 1;          ///< of the host
  int lanes = 1;            ///< batches in flight at once
  Index device_memory = 0;  ///< bytes; 0 where the host computes
  int device = 0;           ///< which GPU, as CUDA numbers them
  Index device_scalar = 0;  ///< bytes of an entry of a dense float A on the device, if not 4
  /// The relative error of the products with a dense float A, where it is above float's own.
  double rounding = 0;
  /// A GPU's kernels for what is done outside the loop to a block that lies in its memory.
  const detail::DeviceScanners* scanners = nullptr;
};

/// One process's part of a factorisation, in sizes alone.
struct Workload {
  Shape shape{};  ///< of the whole matrix
  Grid grid{};
  Shape local{};  ///< of this process's block
  bool sparse = false;
  bool streamed = false;
  bool on_device = false;   ///< whether the block is in a GPU's memory already
  Axis major = Axis::rows;  ///< the axis whose lines are stored together
  /// At most how many entries are stored in a part of the local block.
  std::function<Index(Block)> entries = [](Block block) { return block.shape().size(); };

  Index scalar_bytes = 4;
  Index rank = 1;  ///< the largest of any run
  Product product = Product::linear;
  Index summary_rows = 0;
  Index state_columns = 0;
  Index runs = 1;         ///< that share each read of A
  bool filtered = false;  ///< whether runs see A through a Filter
  /// Into which a factor's rows are sorted for each update, each with a summary of its own.
  Index groups = 1;
  Resources resources{};
  bool skips_absent = true;  ///< whether a sparse block is met at its stored entries alone
  bool weighted = false;     ///< whether a matrix of weights is read with A
  Index narrow_bytes = 0;    ///< of a value of A, if it stays a narrow integer on the host
};

/// How one process cuts its block in time. X is the factor cut with the batches, Y the other.
struct Plan {
  Axis axis = Axis::rows;  ///< batches are ranges of this axis of A: rows, where X is W
  bool tiled = false;      ///< whether Y is cut too, and each factor gets a pass of its own
  Index batches = 1;
  Index tiles = 1;  ///< in a batch
  int lanes = 1;
  int threads = 1;
  bool thread_sums = true;      ///< whether each thread has its own copy of Y's product
  bool keeps_filtered = false;  ///< whether each run keeps its own version of A
  Index resident_batches = 0;   ///< the first this many stay in the backend's memory once read
  bool x_resident = true;       ///< whether all of X stays in the backend's memory
  bool x_spilled = false;       ///< whether the host's copy of X is in a scratch file
  bool y_spilled = false;
  std::filesystem::path scratch{};  ///< where those files go
  Index workspace = 0;  ///< bytes that a GPU's lane keeps for cuBLAS, and again for other kernels

  Index host_bytes = 0;    ///< the peak, not counting a block of A that is already in memory
  Index device_bytes = 0;  ///< the peak
  /// What the cap on the host's memory leaves beyond that peak.
  Index spare_bytes = 0;
  /// Whether the host keeps, in 16 bits, the batches that don't stay on a GPU.
  bool keeps_rounded = false;
  /// What a GPU's free memory, or the cap on it, leaves beyond `device_bytes`.
  Index spare_device_bytes = 0;
};

namespace detail {

/// Whether other processes hold parts of the same lines of `axis`, so that products are summed.
inline bool is_shared(Grid grid, Axis axis) { return grid.along(other(axis)) > 1; }

/// Whether the host's copy of the factor of `axis` is in a scratch file.
inline bool is_spilled(const Plan& plan, Axis axis) {
  return axis == plan.axis ? plan.x_spilled : plan.y_spilled;
}

/// Where a plan cuts the local block.
struct Cuts {
  std::vector<Index> rows;
  std::vector<Index> cols;

  Cuts(const Workload& work, const Plan& plan) {
    for (const Axis axis : {Axis::rows, Axis::cols}) {
      const Index size = work.local.along(axis);
      const Index parts = std::clamp<Index>(axis == plan.axis ? plan.batches : plan.tiles, 1,
                                            std::max<Index>(size, 1));
      // Processes that sum each batch's product must cut alike, so they can't go by their entries.
      const bool by_entries = work.sparse && axis == work.major && !is_shared(work.grid, axis);
      const auto before = [&](Index line) {
        const Range across{0, work.local.along(other(axis))};
        return work.entries(Block::oriented(axis, {0, line}, across)) + line * work.rank;
      };
      (axis == Axis::rows ? rows : cols) =
          by_entries && parts > 1 ? balanced_bounds(size, parts, before) : even_bounds(size, parts);
    }
  }

  const std::vector<Index>& along(Axis axis) const { return axis == Axis::rows ? rows : cols; }
  Index count(Axis axis) const { return std::ssize(along(axis)) - 1; }
  Range piece(Axis axis, Index i) const { return {along(axis)[i], along(axis)[i + 1]}; }
  Index longest(Axis axis) const {
    Index most = 0;
    for (Index i = 0; i < count(axis); ++i) most = std::max(most, piece(axis, i).size());
    return most;
  }
};

/// As much of the loss as the sizes of its product depend on.
inline Loss loss_of(const Workload& work) { return {work.product}; }

/// How many values a row of a factor, of its state or of Y's sums takes, with its padding.
inline Index row_stride(const Workload& work, Index columns) {
  const bool on_device = work.resources.device_memory > 0;
  return on_device ? padded(columns, work.scalar_bytes) : compact(columns, work.scalar_bytes);
}

inline Index sums_stride(const Workload& work) {
  return row_stride(work, loss_of(work).product_columns(work.rank, work.scalar_bytes));
}

/// How many values a row of a product takes, with its padding.
inline Index product_stride(const Workload& work) {
  return loss_of(work).product_stride(work.rank, work.scalar_bytes);
}

}  // namespace detail
}  // namespace dnmf
