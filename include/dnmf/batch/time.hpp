// The time that a plan takes: a roofline for the arithmetic, latency and bandwidth for the sums.
#pragma once

#include <dnmf/batch/memory.hpp>
#include <dnmf/batch/sizes.hpp>

#include <bit>

namespace dnmf {

/// What one process gets while all of them work. Rates are a second, and for float.
struct Machine {
  Resources resources{};
  double flops = 1e11;             ///< in large dense products
  double memory_bandwidth = 2e10;  ///< bytes of A, from where the backend holds it
  double gather_bandwidth = 5e10;  ///< bytes of the factor rows that non-zeros name
  double disk_bandwidth = 2e9;
  double upload_bandwidth = 2e10;  ///< from the host to a GPU
  double network_bandwidth = 1e10;
  double network_latency = 2e-6;  ///< seconds
};

/// The first process's part of a job. Bytes moved and seconds are for one iteration.
struct Forecast {
  Grid grid;
  Plan plan;
  bool streamed = false;
  double peak_bytes = 0;  ///< of the host's memory, with the block of A if it is held
  double flops = 0;
  double bytes_read = 0;  ///< from a file or another source
  double bytes_uploaded = 0;
  double bytes_sent = 0;  ///< to other processes
  double compute_seconds = 0;
  double transfer_seconds = 0;  ///< reading and uploading
  double network_seconds = 0;
  double seconds_per_iteration = 0;
};

namespace detail {

class TimeModel {
 public:
  TimeModel(const Workload& work, const Plan& plan, const Machine& machine)
      : work_(work),
        plan_(plan),
        machine_(machine),
        extents_(work, plan),
        reads_(plan.tiled ? 2 : 1) {}

  Forecast forecast() const {
    const bool on_device = work_.resources.device_memory > 0;
    const double moves = reads_ * (1 - 1.0 * plan_.resident_batches / plan_.batches);
    Forecast made{work_.grid, plan_, work_.streamed};
    made.peak_bytes = plan_.host_bytes + (work_.streamed ? 0 : extents_.held_bytes());
    made.flops = 2 * work_of(work_);
    made.bytes_read = work_.streamed ? moves * extents_.matrices * extents_.pass_bytes() : 0;
    made.bytes_uploaded = on_device ? moves * extents_.whole_bytes() : 0;
    made.compute_seconds = compute_seconds();
    made.transfer_seconds = std::max((made.bytes_read + spilled_bytes()) / machine_.disk_bandwidth,
                                     made.bytes_uploaded / machine_.upload_bandwidth);
    for (const Axis axis : {Axis::rows, Axis::cols}) add_sums(made, axis);
    // Lanes overlap copying with computing. The host does both with the same cores.
    made.seconds_per_iteration =
        made.network_seconds + (plan_.lanes > 1
                                    ? std::max(made.compute_seconds, made.transfer_seconds)
                                    : made.compute_seconds + made.transfer_seconds);
    return made;
  }

  double compute_seconds() const {
    const Loss loss = loss_of(work_);
    const double products =
        loss.products_an_iteration(work_.rank) * entries_met(work_) * work_.runs;
    const double rate = machine_.flops / 2 * 4 / work_.scalar_bytes;  // of multiply-adds
    const double width = padded(work_.rank, work_.scalar_bytes);
    // A row's update and summary take a few passes over it, 2k² multiply-adds for a Gram matrix,
    // and several passes over a Hessian of its own.
    const double row = width * (12 + (loss.is_linear() ? 2 * work_.rank : 0)) +
                       20 * std::max(product_stride(work_) - 2 * width, 0.0);
    const double shares = shares_out_y(work_, plan_) ? work_.grid.along(plan_.axis) : 1;
    const double rows =
        work_.local.along(plan_.axis) + work_.local.along(other(plan_.axis)) / shares;
    const double updates = work_.runs * rows * (row / rate + host_row_seconds(rate));
    if (work_.sparse && work_.skips_absent) {
      const double line = std::max(64.0, width * work_.scalar_bytes);
      return products * (line / machine_.gather_bandwidth + host_miss_seconds(line)) + updates;
    }
    const double arithmetic =
        products * ((work_.rank > 24 ? width : work_.rank) + loss.entry_cost()) / rate;
    const double fetched = extents_.on_device() ? extents_.whole_bytes() : extents_.stored_bytes();
    const double fetching = reads_ * fetched / machine_.memory_bandwidth;
    // The two overlap, though not wholly where they are about equal.
    return std::pow(std::pow(arithmetic, 4) + std::pow(fetching, 4), 0.25) + updates;
  }

 private:
  /// About what a process has of the last-level cache.
  static constexpr double cache_bytes = 16_MiB;

  static double share_beyond_cache(double bytes) {
    return 1 - cache_bytes / std::max(bytes, cache_bytes);
  }

  /// What a row of a factor costs the host beside its arithmetic: its part of the calls for a
  /// strip, and about four trips to or from memory. Both were measured at ranks of 4 and 16, on ten
  /// million lines that were nearly all empty.
  double host_row_seconds(double multiply_add_rate) const {
    if (extents_.on_device()) return 0;
    constexpr double overhead_in_multiply_adds = 220, trips = 4;
    const double far = share_beyond_cache(extents_.x_bytes() + extents_.y_bytes());
    return overhead_in_multiply_adds / multiply_add_rate +
           far * trips * extents_.factor_row / machine_.memory_bandwidth;
  }

  /// What a non-zero waits for its row of Y, of `line` bytes, where the cache can't hold them all.
  /// Measured likewise, the wait is that for two more lines of the cache.
  double host_miss_seconds(double line) const {
    if (extents_.on_device()) return 0;
    const double table = extents_.tile_rows * row_stride(work_, work_.rank) * extents_.scalar;
    return share_beyond_cache(table) * (line + 2 * 64) / machine_.memory_bandwidth;
  }

  /// A spilled factor is read and written once, and once more for each piece of the other.
  double spilled_bytes() const {
    const double x = plan_.x_spilled ? extents_.x_bytes() * (plan_.tiled ? 2 + plan_.tiles : 2) : 0;
    return x + (plan_.y_spilled ? extents_.y_bytes() * (2 + plan_.batches) : 0);
  }

  /// The sums over the processes that share a range of `axis`: the product for that range's rows of
  /// a factor, and the summary of the other factor. An allreduce over p processes sends each number
  /// 2 (p − 1) / p times, in 2 log₂ p steps. Where Y is shared out, its rows come back in place of
  /// their products, and each process sends to every other.
  void add_sums(Forecast& made, Axis axis) const {
    const unsigned sharers = work_.grid.along(other(axis));
    const double rows = work_.local.along(axis) + work_.summary_rows * 1.0 * work_.groups;
    const bool is_shared = axis != plan_.axis && shares_out_y(work_, plan_);
    const bool is_in_sums = axis != plan_.axis && !plan_.tiled;
    const double product = is_in_sums ? sums_stride(work_) : product_stride(work_);
    const double row = product + (is_shared ? row_stride(work_, work_.rank) : product);
    const double sent = work_.runs * rows * row * work_.scalar_bytes * (sharers - 1) / sharers;
    const double steps = std::bit_width(sharers - 1) + (is_shared ? sharers - 1 : 0);
    const Index messages = axis == plan_.axis ? plan_.batches + 1
                           : plan_.tiled      ? plan_.tiles + 1
                                              : 1;
    made.bytes_sent += sent;
    made.network_seconds += sent / machine_.network_bandwidth +
                            machine_.network_latency * work_.runs * messages * 2 * steps;
  }

  const Workload& work_;
  const Plan& plan_;
  const Machine& machine_;
  Extents extents_;
  double reads_;
};

}  // namespace detail
}  // namespace dnmf
