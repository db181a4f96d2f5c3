// Batcher policies: how a process cuts its block in time, within its memory.
#pragma once

#include <dnmf/batch/memory.hpp>

#include <optional>

namespace dnmf {

/// A pure function of sizes. It must pick the same axis on every process; the loop then gives all
/// of them the finest cut that any asked for. It throws if nothing fits.
template <class B>
concept Batcher = std::copy_constructible<B> && requires(const B& batcher, const Workload& work) {
  { batcher.plan(work) } -> std::same_as<Plan>;
};

/// Caps are for each process, in bytes, and count what dnmf allocates. 0 means none.
struct BatchLimits {
  Index memory = 0;                 ///< of the backend: the GPU's, or the host's for Cpu
  Index host_memory = 0;            ///< of the host, with either backend
  Index batches = 0;                ///< at least this many (and as many tiles, if tiled)
  std::filesystem::path scratch{};  ///< for factors that don't fit; the temporary folder if empty
};

namespace detail {

/// The axis that the partition cuts; or else the one that storage or shape favours.
inline Axis colinear_axis(const Workload& work) {
  if ((work.grid.rows > 1) != (work.grid.cols > 1)) {
    return work.grid.rows > 1 ? Axis::rows : Axis::cols;
  }
  if (work.sparse || work.streamed) return work.major;
  const Shape block{work.shape.rows / work.grid.rows, work.shape.cols / work.grid.cols};
  return block.rows >= block.cols ? Axis::rows : Axis::cols;
}

/// Finds the plan with the least cutting and spilling that fits.
class Planner {
 public:
  enum class Tiling { never, if_needed, always };

  Planner(const Workload& work, const BatchLimits& limits, Axis axis)
      : work_(work),
        limits_(limits),
        on_device_(work.resources.device_memory > 0),
        host_cap_(lower(limits.host_memory, on_device_ ? 0 : limits.memory)),
        device_cap_(lower(work.resources.device_memory, on_device_ ? limits.memory : 0)),
        base_{.axis = axis, .threads = work.resources.threads, .scratch = limits.scratch} {
    if (limits.memory < 0 || limits.host_memory < 0 || limits.batches < 0) {
      refuse("a batcher's limits can't be negative");
    }
    if (!on_device_) return;
    const Index share = std::min(device_cap_ / work.resources.lanes, host_cap_) / 16;
    base_.workspace = std::clamp(share / 4_KiB * 4_KiB, least_workspace, 32_MiB);
  }

  Plan plan(Tiling tiling) const {
    std::vector<Plan> tried;
    for (const Plan& form : forms(tiling)) {
      if (tiling == Tiling::if_needed && !form.tiled && sums_are_too_large()) continue;
      // The finest cut of a sparse matrix is slow to measure, so it is not tried without need.
      for (const Index pieces : {Index{1}, most_batches(form)}) {
        if (fits(tried.emplace_back(cut(form, pieces)))) return keep_what_fits(coarsest(form));
      }
    }
    const Plan least = std::ranges::min(tried, {}, [&](const Plan& plan) {
      return std::max(1.0 * plan.host_bytes / host_cap_, 1.0 * plan.device_bytes / device_cap_);
    });
    const bool host = least.host_bytes > host_cap_;
    const Index need = host ? least.host_bytes : least.device_bytes;
    refuse(bytes_text(host ? host_cap_ : device_cap_), " of ", host ? "" : "device ",
           "memory is too little for this job: the least that would do is ", divide_up(need, 1_KiB),
           "K", tiling == Tiling::never ? ", or less with tiled batching" : "");
  }

 private:
  static constexpr Index unlimited = std::numeric_limits<Index>::max();
  /// A streamed batch of this size is still in the last-level cache when it is used.
  static constexpr Index streamed_batch = 8_MiB;
  /// A smaller upload doesn't fill the link.
  static constexpr Index uploaded_batch = 256_MiB;
  static constexpr Index least_workspace = 16_KiB;

  /// The choices that trade speed for memory. Plan says what each means.
  struct Form {
    bool tiled = false;
    bool thread_sums = false;
    bool x_resident = false;
    bool x_spilled = false;
    bool y_spilled = false;
  };

  static Index lower(Index a, Index b) {
    return std::min(a > 0 ? a : unlimited, b > 0 ? b : unlimited);
  }
  /// Whether the block is dense scalars in memory, which can be used where they lie.
  bool is_held_dense() const { return !work_.sparse && !work_.streamed && work_.narrow_bytes == 0; }
  Index x_rows() const { return std::max<Index>(work_.local.along(base_.axis), 1); }
  Index y_rows() const { return std::max<Index>(work_.local.along(other(base_.axis)), 1); }

  /// From the quickest to the smallest.
  std::vector<Plan> forms(Tiling tiling) const {
    std::vector<Plan> forms;
    const bool sums = !on_device_ && thread_sums_pay();
    const std::array<Form, 6> all{{{.thread_sums = sums, .x_resident = true},
                                   {.x_resident = !on_device_},
                                   {.thread_sums = sums, .x_spilled = true},
                                   {.x_spilled = true},
                                   {.tiled = true, .x_resident = !on_device_},
                                   {.tiled = true, .x_spilled = true, .y_spilled = true}}};
    for (const Form& form : all) {
      if (tiling == (form.tiled ? Tiling::never : Tiling::always)) continue;
      Plan& plan = forms.emplace_back(base_);
      plan.tiled = form.tiled;
      plan.thread_sums = form.thread_sums;
      plan.x_resident = form.x_resident;
      plan.x_spilled = form.x_spilled;
      plan.y_spilled = form.y_spilled;
    }
    // As a last resort, a GPU tries each form again with hardly any workspace.
    for (Plan form : on_device_ ? forms : std::vector<Plan>{}) {
      form.workspace = least_workspace;
      forms.push_back(form);
    }
    return forms;
  }

  /// Each thread must fold its copy of Y's product, so that should be small beside its work. But
  /// threads that share one copy must each search every sparse row for their own columns. Where
  /// the factors outweigh A, the copies may together take only as much again.
  bool thread_sums_pay() const {
    const Extents job{work_, base_};
    const double copies = base_.threads * job.sums_bytes();
    if (copies <= std::max<double>(job.whole_bytes() / 4, 4_MiB)) return true;
    const double factors = job.scalar * work_.rank * (job.x_rows + job.y_rows);
    const bool is_hypersparse = factors > job.whole_bytes();
    const bool are_too_large = is_hypersparse && copies > std::max<double>(factors, 32_MiB);
    return work_.sparse && job.sums_bytes() <= 64.0 * x_rows() && !are_too_large;
  }

  /// A Newton product has k²/2 numbers for each row. Memory should stay of the order of the data.
  bool sums_are_too_large() const {
    const Extents job{work_, base_};
    return loss_of(work_).has_hessians() &&
           job.sums_bytes() > std::max<double>(2 * job.whole_bytes(), 256_MiB);
  }

  /// Tiles shorter than this would spend their time on everything but arithmetic.
  Index most_batches(const Plan& form) const {
    const Index most = form.tiled ? divide_up(std::max(x_rows(), y_rows()), 256) : x_rows();
    return std::max(most, limits_.batches);
  }

  Plan cut(Plan plan, Index pieces) const {
    plan.batches = std::min(pieces, x_rows());
    if (plan.tiled) {  // in squares
      const Index side = divide_up(std::max(x_rows(), y_rows()), pieces);
      const auto count = [&](Index size) {
        return std::min(size, std::max(limits_.batches, divide_up(size, side)));
      };
      plan.batches = count(x_rows());
      plan.tiles = count(y_rows());
    }
    plan.lanes = static_cast<int>(std::min<Index>(work_.resources.lanes, plan.batches));
    return measured(plan);
  }

  Plan measured(Plan plan) const {
    const Footprint peak = footprint({work_, plan});
    plan.host_bytes = static_cast<Index>(std::min(peak.host, 0x1p62));
    plan.device_bytes = static_cast<Index>(std::min(peak.device, 0x1p62));
    plan.spare_bytes = std::clamp<Index>(host_cap_ - plan.host_bytes, 0, Index{1} << 62);
    if (on_device_) plan.spare_device_bytes = std::max<Index>(device_cap_ - plan.device_bytes, 0);
    return plan;
  }

  bool fits(const Plan& plan) const {
    return plan.host_bytes <= host_cap_ && plan.device_bytes <= device_cap_;
  }

  /// How many batches suit the work, memory apart.
  Index wanted_batches(const Plan& form) const {
    const Extents job{work_, form};
    const bool is_whole =
        on_device_ || form.tiled || work_.groups > 1 || is_shared(work_.grid, form.axis);
    if (!loss_of(work_).has_hessians() || !is_whole) return batches_for_a(form);
    // Unless the sweep is fused, a batch's whole product is held at once.
    const double rows = form.tiled ? std::max(job.x_rows, job.y_rows) : job.x_rows;
    const double most = on_device_ ? uploaded_batch : 8 * streamed_batch;
    return std::max(batches_for_a(form), static_cast<Index>(rows * job.product_row / most) + 1);
  }

  Index batches_for_a(const Plan& form) const {
    if (limits_.batches > 0 || form.tiled) return std::max<Index>(limits_.batches, 1);
    const Extents job{work_, form};
    const auto pieces = [&](double size) {
      const bool widens = on_device_ || work_.filtered;
      return static_cast<Index>((widens ? job.whole_bytes() : job.stored_bytes()) / size) + 1;
    };
    if (on_device_) {
      // A dense block that fits is best kept whole. Else the lanes should leave most of the memory
      // to resident batches.
      const bool at_hand = is_held_dense() || (!work_.sparse && work_.on_device);
      if (at_hand && fits(cut(form, 1))) return 1;
      return pieces(std::clamp(device_cap_ / work_.resources.lanes / 8, 1_MiB, uploaded_batch));
    }
    const bool filters = work_.filtered && !can_keep_filtered();
    const double least = std::max<double>(streamed_batch, 2 * form.threads * job.sums_bytes());
    return work_.streamed || filters ? pieces(least * divide_up(form.threads, 4)) : 1;
  }

  /// Where a run's own copy of A is small, making it once beats making it each pass.
  bool can_keep_filtered() const {
    const double copies = work_.runs * Extents{work_, base_}.whole_bytes();
    if (!work_.filtered || (work_.streamed && !(on_device_ && work_.on_device))) return false;
    return copies <= (on_device_ ? device_cap_ : std::min<double>(2_GiB, host_cap_ / 2.0));
  }

  Plan coarsest(const Plan& form) const {
    Index low = std::min(wanted_batches(form), most_batches(form));
    Index high = low;
    while (!fits(cut(form, high))) {
      low = high + 1;
      high = std::min(2 * high, most_batches(form));
    }
    while (low < high) {
      const Index middle = low + (high - low) / 2;
      if (fits(cut(form, middle))) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return cut(form, high);
  }

  /// Spends what memory is left on not reading or filtering batches again.
  Plan keep_what_fits(Plan plan) const {
    if (plan.tiled) return plan;
    const auto take = [&](Plan wider) {
      wider = measured(wider);
      if (fits(wider)) plan = wider;
      return fits(wider);
    };
    Plan wider = plan;
    if (on_device_ || (work_.streamed && host_cap_ < unlimited)) {
      const double room =
          on_device_ ? device_cap_ - plan.device_bytes : host_cap_ - plan.host_bytes;
      const double each = std::max(resident_batch_bytes({work_, plan}), 1.0);
      wider.resident_batches = plan.batches;
      if (!take(wider)) {
        wider.resident_batches =
            static_cast<Index>(std::min<double>(room / each, plan.batches - 1));
        take(wider);
      }
    }
    wider = plan;
    wider.keeps_rounded = on_device_ && is_held_dense() && work_.resources.device_scalar == 2 &&
                          work_.scalar_bytes == 4 && plan.resident_batches < plan.batches;
    take(wider);
    wider = plan;
    wider.keeps_filtered =
        plan.batches == 1 && can_keep_filtered() && (!on_device_ || plan.resident_batches == 1);
    take(wider);
    return plan;
  }

  const Workload& work_;
  const BatchLimits& limits_;
  bool on_device_;
  Index host_cap_;
  Index device_cap_;
  Plan base_;
};

}  // namespace detail

/// Batches along the axis that the partition cuts: one sum over the processes an iteration.
struct ColinearBatcher {
  BatchLimits limits{};

  Plan plan(const Workload& work) const {
    using detail::Planner;
    return Planner{work, limits, detail::colinear_axis(work)}.plan(Planner::Tiling::never);
  }
};

/// Batches across that axis: one sum over the processes a batch, and the copied factor is the one
/// that need not be resident.
struct OrthogonalBatcher {
  BatchLimits limits{};

  Plan plan(const Workload& work) const {
    using detail::Planner;
    return Planner{work, limits, other(detail::colinear_axis(work))}.plan(Planner::Tiling::never);
  }
};

/// Tiles, for when neither factor fits. It reads A twice an iteration.
struct TiledBatcher {
  BatchLimits limits{};

  Plan plan(const Workload& work) const {
    using detail::Planner;
    return Planner{work, limits, work.major}.plan(Planner::Tiling::always);
  }
};

/// Batches along the storage of a sparse or streamed block, and else co-linear; tiles if it must.
struct AutoBatcher {
  BatchLimits limits{};

  Plan plan(const Workload& work) const {
    using detail::Planner;
    const Axis axis = work.sparse || work.streamed ? work.major : detail::colinear_axis(work);
    return Planner{work, limits, axis}.plan(Planner::Tiling::if_needed);
  }
};

/// Any Batcher, behind one type.
class AnyBatcher {
 public:
  template <class B>
    requires(!std::same_as<B, AnyBatcher>) && Batcher<B>
  AnyBatcher(B batcher)
      : plan_([held = std::move(batcher)](const Workload& work) { return held.plan(work); }) {}

  Plan plan(const Workload& work) const { return plan_(work); }

 private:
  std::function<Plan(const Workload&)> plan_;
};

}  // namespace dnmf
