// A matrix with what one fit of it can leave for the next.
#pragma once

#include <dnmf/batch/batcher.hpp>
#include <dnmf/solve/options.hpp>
#include <dnmf/view/survey.hpp>

#include <any>
#include <mutex>

namespace dnmf::detail {

/// Copies share the check of the entries and the batches that are resident on a backend, so a
/// search or a series of fits pays for those once. Threads may fit one at the same time.
template <Scalar T>
class PreparedMatrix {
 public:
  PreparedMatrix(AnyMatrix<T> matrix, AnyBatcher batching)
      : a(std::move(matrix)), batcher(std::move(batching)) {}

  /// Collective. Throws for weights of another scalar.
  PreparedMatrix(AnyMatrix<T> matrix, AnyBatcher batching, const Weights& given)
      : PreparedMatrix(std::move(matrix), std::move(batching)) {
    together(a.comm(), [&] {
      if (const auto* same = std::get_if<AnyMatrix<T>>(&given)) weights = *same;
      if (given.index() > 0 && !weights) refuse("the weights must have the matrix's scalar");
    });
  }

  AnyMatrix<T> a;
  AnyBatcher batcher;
  /// Of each entry's loss, laid out like `a`. Where absent entries are unknown, it stores the same
  /// entries as `a` does.
  std::optional<AnyMatrix<T>> weights;
  /// Whether the entries were scaled by sums, whose last bits depend on the layout.
  bool is_computed = false;

  /// Drops all that was kept, which frees its memory. Call it when the values of `a` have changed.
  void forget() const {
    const std::scoped_lock lock{kept_->mutex};
    kept_->surveys.clear();
    kept_->engine = {};
  }

  /// The survey under these rules. Unless it has been asked for before, it is make(), which is
  /// collective.
  Survey totals(const SurveyRules& rules, FunctionRef<Survey()> make) const {
    const std::scoped_lock lock{kept_->mutex};
    for (const auto& [asked, found] : kept_->surveys) {
      if (asked == rules) return found;
    }
    return kept_->surveys.emplace_back(rules, make()).second;
  }

  /// An engine that a fit has finished with.
  struct IdleEngine {
    std::any engine;
    Index device_memory = 0;  ///< that was free before it took its share
  };

  /// Leaves an engine for the next fit, and returns the one that was there.
  IdleEngine exchange_engine(IdleEngine engine) const {
    const std::scoped_lock lock{kept_->mutex};
    return std::exchange(kept_->engine, std::move(engine));
  }

  /// What a GPU would have free without the idle engine; 0 if there is none.
  Index idle_device_memory() const {
    const std::scoped_lock lock{kept_->mutex};
    return kept_->engine.device_memory;
  }

 private:
  struct Kept {
    std::mutex mutex;
    std::vector<std::pair<SurveyRules, Survey>> surveys;
    IdleEngine engine;
  };

  std::shared_ptr<Kept> kept_ = std::make_shared<Kept>();
};

}  // namespace dnmf::detail
