// The sizes that a plan gives to the pieces of a job, from which each backend reckons its memory.
#pragma once

#include <dnmf/batch/plan.hpp>

#include <cmath>

namespace dnmf::detail {

/// The peak of a plan, in bytes.
struct Footprint {
  double host = 0;
  double device = 0;
};

/// In double, since a plan may be for a matrix whose bytes 64 bits can't count.
struct Extents {
  Extents(const Workload& given, const Plan& planned) : work(given), plan(planned) {
    find_largest_batch();
  }

  const Workload& work;
  const Plan& plan;
  const double scalar = work.scalar_bytes;
  const double value_bytes = work.narrow_bytes > 0 ? work.narrow_bytes : scalar;
  const double x_rows = work.local.along(plan.axis);
  const double y_rows = work.local.along(other(plan.axis));
  const double tile_rows = divide_up(y_rows, plan.tiles);  ///< of Y, in one tile
  /// The bytes of a factor's row with its state, and those of a product's row.
  const double factor_row =
      scalar * (row_stride(work, work.rank) + row_stride(work, work.state_columns));
  const double product_row = scalar * product_stride(work);
  const double matrices = work.weighted ? 2 : 1;  ///< A, and its weights
  const double groups = work.groups;

  double batch_rows = 0;     ///< of X, in the largest batch
  double batch_bytes = 0;    ///< of the largest batch, or tile, of A
  double slot_bytes = 0;     ///< of that batch as the CPU reads it, where it may stay narrow
  double batch_entries = 0;  ///< the most that a sparse tile on a device stores

  bool on_device() const { return work.resources.device_memory > 0; }
  double longest_piece() const { return std::max(batch_rows, tile_rows); }
  /// The local block of A, in scalars; and as the host holds or reads it.
  double whole_bytes() const { return bytes_of(Block::whole(work.local), scalar); }
  double stored_bytes() const { return bytes_of(Block::whole(work.local), value_bytes); }
  /// What holding it takes, with any weights.
  double held_bytes() const { return stored_bytes() + (matrices - 1) * whole_bytes(); }
  /// Whether the plan cuts the lines of a sparse block short.
  bool cuts_lines() const {
    return work.sparse && (work.major == plan.axis ? plan.tiles : plan.batches) > 1;
  }
  /// What one pass reads of a streamed block, with no batch resident. See TileCopy for lines that
  /// are cut.
  double pass_bytes() const {
    if (!cuts_lines()) return stored_bytes();
    return work.entries(Block::whole(work.local)) * (value_bytes + 5);
  }
  /// A thread's or a lane's copy of Y's product.
  double sums_bytes() const { return plan.tiled ? 0 : y_rows * scalar * sums_stride(work); }
  /// One copy of a run's summaries.
  double summary_bytes() const { return groups * work.summary_rows * product_row; }
  double x_bytes() const { return work.runs * x_rows * factor_row; }
  double y_bytes() const { return work.runs * y_rows * factor_row; }

  /// A lane's p, and with groups its copies of x and p sorted by group.
  double products_bytes() const {
    const double p = plan.tiled ? work.runs * longest_piece() : batch_rows;
    const double sorted_row =
        scalar * (padded(work.rank, scalar) + padded(work.state_columns, scalar)) + product_row;
    return p * product_row + (groups > 1 ? longest_piece() * sorted_row : 0);
  }

  /// A run's rows in the order of their groups.
  double order_bytes() const { return groups > 1 ? 8 * (x_rows + y_rows) : 0; }

  /// What the host holds for any backend: the factors, and a sparse block that is recompressed.
  double loop_bytes() const {
    const bool recompresses = work.sparse && !work.streamed && work.major != plan.axis;
    return (plan.x_spilled ? work.runs * batch_rows * factor_row : x_bytes()) +
           (plan.y_spilled ? work.runs * tile_rows * factor_row : y_bytes()) +
           (recompresses ? matrices * whole_bytes() : 0);
  }

 private:
  double bytes_of(Block block, double value) const {
    const double lines = block.along(work.major).size();
    if (!work.sparse) return lines * block.along(other(work.major)).size() * value;
    // A part of some lines may hold all of their entries, and readers make room for that.
    const Range width{0, work.local.along(other(work.major))};
    const double entries =
        work.entries(Block::oriented(work.major, block.along(work.major), width));
    const double places = lines * block.along(other(work.major)).size();
    const double most = plan.tiled ? std::min(entries, places) : work.entries(block);
    return 8 * (lines + 1) + most * (value + 4);
  }

  void find_largest_batch() {
    // Weights may be of any type.
    const bool is_widened = work.narrow_bytes == 0 || work.weighted || cuts_lines();
    const auto measure = [&](Range lines) {
      batch_rows = std::max<double>(batch_rows, lines.size());
      const Range tile{0, static_cast<Index>(tile_rows)};
      const Block block = Block::oriented(plan.axis, lines, tile);
      batch_bytes = std::max(batch_bytes, bytes_of(block, scalar));
      slot_bytes = is_widened ? batch_bytes : std::max(slot_bytes, bytes_of(block, value_bytes));
      if (!work.sparse || !on_device()) return;
      // Any one tile may hold all the entries of its batch.
      const Block batch = Block::oriented(plan.axis, lines, {0, static_cast<Index>(y_rows)});
      batch_entries = std::max<double>(batch_entries, work.entries(batch));
    };
    if (!work.sparse || plan.batches > 4096) {  // too many to look at: allow for uneven rows
      measure({0, divide_up(x_rows, plan.batches)});
      if (work.sparse) batch_bytes = std::max(batch_bytes, 2 * whole_bytes() / plan.batches);
      if (work.sparse) slot_bytes = batch_bytes;
      batch_entries = std::max(batch_entries, batch_bytes / (scalar + 4));
      return;
    }
    const Cuts cuts{work, plan};
    for (Index batch = 0; batch < cuts.count(plan.axis); ++batch)
      measure(cuts.piece(plan.axis, batch));
    if (!on_device() || plan.batches == 1 || work.grid.rows * work.grid.cols == 1) return;
    // Another process may ask for a finer cut, whose largest batch can be a little larger.
    batch_rows += 1 + std::floor(batch_rows / 16);
    batch_entries += std::min(batch_entries, y_rows);
  }
};

}  // namespace dnmf::detail
