// A fit that the caller steps, and that can follow a matrix as it changes.
#pragma once

#include <dnmf/runtime/model/model.hpp>

namespace dnmf {
namespace detail {
class SessionState;
}

/// Every member is collective, and throws as `fit` does. It takes the settings of `fit`, and writes
/// nothing but checkpoints: save its model when that is wanted.
class Session {
 public:
  /// Reads the matrix if that has not been done, and makes the first factors.
  explicit Session(const Dataset& data, const Settings& settings = {});

  /// Does at most so many more iterations. It returns false once there are none left to do: the fit
  /// has converged, has reached its limit of iterations, or was stopped.
  bool step(Index iterations = 1);
  /// Does all the iterations that are left.
  void solve();

  /// Begins again from the present factors, after the caller has changed the matrix's values in
  /// place. Where the solver reads the caller's own memory, this costs one pass and allocates
  /// nothing. A matrix that was converted, masked, prepared or read from a source is read again.
  void refit();

  /// Writes a checkpoint now, and goes on. A session of the same matrix and settings goes on from
  /// it, on any number of processes, if its `output` is the folder and it is to `resume`.
  void checkpoint(const std::filesystem::path& folder) const;

  /// The iterations since the start or the last `refit`, and the latest loss. Not collective.
  Progress progress() const;
  /// The rows of W, and the columns of H, that this process has. Where the matrix has global
  /// numbers, they are the application's own, counted from 0. Not collective.
  Block block() const;
  /// Writes this process's part of W to the caller's memory, with any strides. T must be the
  /// scalar of the setting `precision`.
  template <Scalar T>
  void copy_w(DenseView<T> to) const;
  /// Likewise for H, whose part has k rows.
  template <Scalar T>
  void copy_h(DenseView<T> to) const;

  /// A copy of the fit as it stands, whose loss is measured in one pass.
  Model model() const;

 private:
  std::shared_ptr<detail::SessionState> state_;
};

}  // namespace dnmf
