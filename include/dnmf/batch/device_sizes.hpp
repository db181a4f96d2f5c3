// The sizes of the GPU backend's own buffers. It allocates by these, and the planner adds them up.
#pragma once

#include <dnmf/batch/plan.hpp>

#include <cmath>
#include <limits>

namespace dnmf::detail {

/// Of a tile of A, with a row for each row of X.
struct TileExtent {
  double rows = 0;
  double cols = 0;
  double entries = 0;  ///< that are stored, if it is sparse
};

/// In bytes, as doubles for the sake of Extents.
struct DeviceSizes {
  static constexpr Index alignment = 256;  ///< of each array within a buffer
  /// A kernel that adds to a tally has at most this many blocks, and each has a double in it.
  static constexpr Index tally_slots = 1024;
  static constexpr Index tallies_bytes = 6 * tally_slots * 8;  ///< of a run, on a lane
  static constexpr Index ring_slots = 8;
  /// Sums through the host go in pieces of this size, which all processes must agree on.
  static constexpr Index sum_bytes = 1_MiB;

  /// The longest row of a factor that the fused kernel for dense KL holds in registers.
  static constexpr Index fused_row_bytes = 256;

  const Workload& work;
  const Plan& plan;

  /// cuSPARSE counts in 32 bits.
  bool can_index(TileExtent tile) const {
    constexpr double most = std::numeric_limits<SparseIndex>::max();
    return !work.sparse || std::max({tile.rows, tile.cols, tile.entries}) < most;
  }

  /// Whether tiles are views of the caller's device memory.
  bool in_place() const {
    return work.on_device && (!work.sparse || (plan.axis == work.major && plan.tiles == 1));
  }

  /// Whether a dense A is kept in 16 bits.
  bool stores_bf16() const { return work.resources.device_scalar == 2 && work.scalar_bytes == 4; }

  /// A sparse tile is on the device twice, compressed along each axis, each time with an index
  /// of its entries' lines.
  double tile_bytes(TileExtent tile) const {
    if (!work.sparse)
      return in_place() ? 0 : dense_bytes(tile, stores_bf16() ? 2 : work.scalar_bytes);
    const double copies = in_place() ? 1 : 2;
    return aligned(copies * tile.entries * (work.scalar_bytes + 4) + 4.25 * tile.entries +
                   4 * (tile.rows + tile.cols + 6) + 9 * alignment);
  }

  /// A run's version of a tile, which shares a sparse one's indices.
  double filtered_bytes(TileExtent tile) const {
    if (!work.filtered) return 0;
    return work.sparse ? 2 * (tile.entries * work.scalar_bytes + alignment)
                       : dense_bytes(tile, work.scalar_bytes);
  }

  /// A lane's scratch. Kernels cut their work to fit it, down to a few rows or one k x k matrix.
  /// Only cuSPARSE's transposition can't: a plan estimates what that takes, and a lane asks it.
  double scratch_bytes(TileExtent tile, double asked_by_cusparse = 0) const {
    const bool has_squares = loss_of(work).is_linear() || loss_of(work).has_hessians();
    const double square = has_squares ? 8.0 * work.rank * work.rank : 0;
    return plan.workspace + 512 * padded(work.rank, 4) +
           std::max({square, estimate_bytes(tile), transposition_bytes(tile, asked_by_cusparse)});
  }

  /// A lane's pinned memory for a tile that has to be read, widened or cut out.
  double slot_bytes(TileExtent tile) const {
    const bool is_made = work.streamed || work.narrow_bytes > 0 || (work.sparse && plan.tiles > 1);
    if (in_place() || !is_made) return 0;
    if (!work.sparse) return tile.rows * tile.cols * work.scalar_bytes;
    const double lines = work.streamed && work.major != plan.axis ? tile.cols : tile.rows;
    return 8 * (lines + 1) + tile.entries * (work.scalar_bytes + 4);
  }

  /// From one line of a dense tile to the next, in entries.
  static Index pitch(Index length, Index scalar) {
    return length >= 64 ? round_up(length, 16 / scalar) : length;
  }

  /// Each of the pinned buffers through which other memory is uploaded.
  Index ring_slot_bytes() const { return plan.workspace / 4; }

 private:
  static double aligned(double bytes) { return std::ceil(bytes / alignment) * alignment; }

  /// For the pieces of x·yᵀ that a product stores. Large pieces keep the launches few.
  double estimate_bytes(TileExtent tile) const {
    const Loss loss = loss_of(work);
    const bool is_fused = work.sparse || work.rank * work.scalar_bytes <= fused_row_bytes;
    if (loss.is_linear() || (!loss.can_leave_out() && is_fused)) return 0;
    return std::min(7.0 * plan.workspace, 3 * tile.rows * tile.cols * work.scalar_bytes);
  }

  /// For a sort of the entries, and for an aligned copy of those that are the application's own.
  double transposition_bytes(TileExtent tile, double asked) const {
    if (!work.sparse) return 0;
    const double sorting = tile.entries * (16 + work.scalar_bytes) + 8 * (tile.rows + tile.cols);
    return std::max(sorting, asked) + (in_place() ? tile.entries * (work.scalar_bytes + 4) : 0);
  }

  /// Lines that are long enough to gain by it are padded to whole 16-byte vectors.
  static double dense_bytes(TileExtent tile, Index scalar) {
    const double lines = std::max(tile.rows >= 64 ? tile.cols : 0, tile.cols >= 64 ? tile.rows : 0);
    return aligned(tile.rows * tile.cols * scalar + 16 * lines);
  }
};

}  // namespace dnmf::detail
