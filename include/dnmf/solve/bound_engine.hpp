// A backend's engine with the tiles of one matrix, which can outlive a fit and serve the next.
#pragma once

#include <dnmf/solve/problem.hpp>

namespace dnmf::detail {

template <Scalar T, Backend B>
struct BoundEngine {
  /// Not collective.
  BoundEngine(const B& backend, const Problem<T>& problem)
      : timeline(problem.job.trace),
        work(problem.work),
        tiles(problem.prepared.a, problem.plan, Cuts{work, problem.plan}, timeline,
              problem.prepared.weights),
        engine(backend, tiles, work, timeline) {}

  /// The one that the matrix's last fit left, if that suits this one; or else a new one.
  static std::shared_ptr<BoundEngine> take(const B& backend, const Problem<T>& problem) {
    {
      const std::any kept = problem.prepared.exchange_engine({}).engine;
      const auto* found = std::any_cast<std::shared_ptr<BoundEngine>>(&kept);
      if (found && ((*found)->serves(problem) || (*found)->adapt_to(problem))) {
        (*found)->timeline.activity = {};
        return *found;
      }
    }
    return std::make_shared<BoundEngine>(backend, problem);
  }

  /// Whether it holds some of A, which a new one would have to read or upload again.
  bool is_worth_keeping() const { return tiles.plan.resident_batches > 0 || tiles.is_copy(); }

  Timeline timeline;
  Workload work;
  TileReader<T> tiles;
  typename B::template Engine<T> engine;

 private:
  /// Whether the problem's plan reads and keeps A as this engine does, its cuts apart.
  bool holds_alike(const Problem<T>& problem) const {
    const auto essentials = [](const Plan& plan, const Workload& load) {
      const Resources& offered = load.resources;
      return std::tuple{plan.axis,       plan.tiled,       plan.lanes,
                        plan.threads,    plan.thread_sums, plan.resident_batches,
                        plan.x_resident, plan.workspace,   plan.keeps_rounded,
                        load.weighted,   offered.device,   offered.device_scalar,
                        offered.rounding};
    };
    return essentials(tiles.plan, work) == essentials(problem.plan, problem.work) &&
           !timeline.tracing() && !problem.job.trace;
  }

  bool has_cuts_of(const Problem<T>& problem) const {
    const Cuts cuts{problem.work, problem.plan};
    return cuts.rows == tiles.cuts.rows && cuts.cols == tiles.cuts.cols;
  }

  bool serves(const Problem<T>& problem) const {
    return holds_alike(problem) && has_cuts_of(problem) && work.product == problem.work.product &&
           work.filtered == problem.work.filtered && work.rank >= problem.work.rank;
  }

  /// A GPU's engine can take another rank, product or filter and keep its tiles. The rank moves the
  /// cuts of a sparse block a little, and the old ones do as well.
  bool adapt_to(const Problem<T>& problem) {
    if constexpr (requires { engine.adapt_to(work); }) {
      const bool cuts_alike =
          tiles.plan.batches == problem.plan.batches && tiles.plan.tiles == problem.plan.tiles;
      if (!holds_alike(problem) || !cuts_alike) return false;
      engine.adapt_to(work = problem.work);
      return true;
    } else {
      return false;
    }
  }
};

}  // namespace dnmf::detail
