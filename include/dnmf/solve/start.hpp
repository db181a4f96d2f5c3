// How a fit's first factors are chosen.
#pragma once

#include <dnmf/view/device_scanner.hpp>

#include <filesystem>
#include <optional>
#include <tuple>

namespace dnmf {

enum class Start {
  random,   ///< uniform, with W·H as large as A on average
  nndsvd,   ///< from a truncated SVD; its zeros stay zero under multiplicative rules
  nndsvda,  ///< the same, with the zeros filled in
  kmeans,   ///< from a clustering of the rows
  spa       ///< H is the purest rows of A, found by successive projections
};

namespace detail {

struct DataStart {
  Index rank = 0;
  std::uint64_t seed = 0;
  Index run = 0;
  int threads = 0;   ///< 0: all that this process may use
  Index memory = 0;  ///< bytes for one batch of a streamed matrix; 0: 64 MiB
  Index budget = 0;  ///< bytes for the batches and all else that the start holds; 0: no limit
  std::filesystem::path scratch{};  ///< for what exceeds the budget
  std::optional<Axis> simplex{};    ///< the factor whose rows sum to 1
  DeviceRoom gpu{};                 ///< for a matrix that lies on one
};

/// W and H, laid out as the factors of A.
template <Scalar T>
using FactorPair = std::pair<DenseMatrix<T>, DenseMatrix<T>>;

template <Scalar T>
using MakeStart = FactorPair<T>(Start, const AnyMatrix<T>&, const DataStart&);

/// Collective. Any start but the random one. starts.hpp defines it.
template <Scalar T>
FactorPair<T> data_start(Start kind, const AnyMatrix<T>& a, const DataStart& how);

}  // namespace detail

/// A Start, to and from which it converts. It carries the code that makes the start, so a program
/// that never names one doesn't compile the SVD, k-means and SPA.
class StartChoice {
 public:
  StartChoice() = default;
  template <std::same_as<Start> Kind>
  StartChoice(Kind kind)
      : kind_(kind), makers_{&detail::data_start<float>, &detail::data_start<double>} {}

  operator Start() const { return kind_; }

  /// Collective. It is not for Start::random.
  template <Scalar T>
  detail::FactorPair<T> make(const AnyMatrix<T>& a, const detail::DataStart& how) const {
    return std::get<detail::MakeStart<T>*>(makers_)(kind_, a, how);
  }

 private:
  Start kind_ = Start::random;
  std::tuple<detail::MakeStart<float>*, detail::MakeStart<double>*> makers_{};
};

}  // namespace dnmf
