// A fit of a matrix that arrives a piece at a time, in memory that doesn't grow.
#pragma once

#include <dnmf/online/learner.hpp>
#include <dnmf/solve/auto_rule.hpp>

namespace dnmf {

/// It keeps the modes, which are the factor that the pieces share, and gives each piece its part of
/// the other factor. Every member is collective unless it says otherwise, and throws as `factorize`
/// does. A piece that is refused leaves the fit as it was.
template <Scalar T>
class OnlineFit {
 public:
  /// `size` is how many rows this process has of each piece if columns are added, and the number of
  /// columns if rows are.
  template <Backend B>
  OnlineFit(const B& backend, const AnyCommunicator& comm, Index size, const OnlineOptions& options)
      : learner_(
            [backend](const detail::PreparedMatrix<T>& matrix, const detail::Job& job) {
              return detail::open_with<B, T>(backend, matrix, AutoRule{}, job);
            },
            backend.resources(comm, HUGE_VAL).threads, comm, size, options) {}

  /// On the CPU.
  OnlineFit(const AnyCommunicator& comm, Index size, const OnlineOptions& options)
      : OnlineFit(Cpu{}, comm, size, options) {}

  /// Learns from a piece that is cut by rows. It returns the piece's coefficients: its columns of
  /// H, or its rows of W.
  DenseMatrix<T> add(const AnyMatrix<T>& piece) { return learner_.add(piece); }

  /// A copy of W, or of H. Modes that nothing has needed yet are zero. Not collective.
  DenseMatrix<T> modes() const { return learner_.modes(); }
  /// How many columns, or rows, have been added. Not collective.
  Index lines() const { return learner_.lines(); }
  /// That of the latest piece, and 0 before the first since it began or resumed. Not collective.
  double relative_error() const { return learner_.relative_error(); }

  /// Writes all that is needed to go on, on any number of processes, to `online.dnmf` in a folder.
  void checkpoint(const std::filesystem::path& folder) { learner_.checkpoint(folder); }
  /// Goes on from a folder's checkpoint. It returns false, and changes nothing, if there is none.
  bool resume(const std::filesystem::path& folder) { return learner_.resume(folder); }

 private:
  detail::Learner<T> learner_;
};

}  // namespace dnmf
