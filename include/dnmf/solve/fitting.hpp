// A fit in progress, as the drivers above the loop see it, whatever its backend and rule.
#pragma once

#include <dnmf/rules/rule.hpp>
#include <dnmf/solve/job.hpp>
#include <dnmf/solve/prepared.hpp>

namespace dnmf::detail {

/// What a driver did before it opened a fit.
struct Prelude {
  Index bytes_read = 0;  ///< of a streamed A
  bool resumed = false;  ///< whether it began from a checkpoint
  bool stopped = false;  ///< whether it was asked to stop, so that the fit takes no step
  StageSeconds seconds{};
};

/// This process's rows of the rule's product for a factor, which `scale` puts in the caller's
/// units.
template <Scalar T>
struct ScaledProduct {
  DenseBlock<T> product;
  double scale = 1;
};

/// Every member is collective.
template <Scalar T>
class Fitting {
 public:
  virtual ~Fitting() = default;

  /// Does at most so many more iterations. It returns false once there are none left to do: every
  /// run has converged, the limit is reached, or the progress callback has asked for a stop.
  virtual bool step(Index iterations) = 0;

  /// Takes half-steps in one factor alone, which don't count as iterations. They suit rows that are
  /// new to the fit, and one is enough for least squares.
  virtual void solve_for(Axis axis, Index steps) = 0;

  /// The first part of a half-step of a job's only run, for a driver that takes the rest itself.
  virtual ScaledProduct<T> product_for(Axis axis) = 0;

  /// Writes a checkpoint now, and goes on.
  virtual void checkpoint(const std::filesystem::path& folder) = 0;

  /// Begins the count of iterations again from the present factors, after the values of A have
  /// changed in place. It reads A once, to check them.
  virtual void refit() = 0;

  /// The iteration and the watched loss of the best run. It reads nothing and is not collective.
  virtual Progress progress() = 0;

  /// Writes this process's rows of the best run's W, or its columns of H as rows, to `tall`. It
  /// doesn't read A, and doesn't normalise.
  virtual void copy_factor(Axis axis, DenseView<T> tall) = 0;

  /// The winner of each contest, in the order of their numbers, measured in one read of A. The
  /// factors are copies, so the fit may go on.
  virtual std::vector<Factorization<T>> results() = 0;

  /// Steps to the end and gives the same without a copy. Nothing may be called after it.
  virtual std::vector<Factorization<T>> finish() = 0;

  Prelude prelude;
};

/// For a driver that has had to take a job to its end, which only the runs of a search allow.
template <Scalar T>
class Finished final : public Fitting<T> {
 public:
  explicit Finished(std::vector<Factorization<T>> fits) : fits_(std::move(fits)) {}

  bool step(Index /*iterations*/) override { return false; }
  void solve_for(Axis /*axis*/, Index /*steps*/) override { refuse_more(); }
  ScaledProduct<T> product_for(Axis /*axis*/) override { refuse_more(); }
  void checkpoint(const std::filesystem::path& /*folder*/) override { refuse_more(); }
  void refit() override { refuse_more(); }
  Progress progress() override { return {fits_.front().iterations}; }
  void copy_factor(Axis /*axis*/, DenseView<T> /*tall*/) override { refuse_more(); }
  std::vector<Factorization<T>> results() override { return fits_; }
  std::vector<Factorization<T>> finish() override { return std::move(fits_); }

 private:
  [[noreturn]] static void refuse_more() {
    fail("the fit has finished, and has only its results left");
  }

  std::vector<Factorization<T>> fits_;
};

/// Collective. Checks, plans and starts a job, and keeps copies of the arguments.
template <Scalar T>
using OpenJob = std::function<std::unique_ptr<Fitting<T>>(const PreparedMatrix<T>&, const Job&)>;

/// A backend with a rule or the automatic solver, their types forgotten.
template <Scalar T>
struct BoundSolver {
  OpenJob<T> open;
  /// Any number of threads may call it at once. It is empty where the backend is not the host.
  OpenJob<T> open_on_one_thread{};
  Resources resources;  ///< all that the backend offers
  RuleTraits rule;      ///< at the largest rank
  bool is_automatic = false;
};

}  // namespace dnmf::detail
