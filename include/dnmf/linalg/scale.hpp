// Scaling columns to unit variance, without centring, so that zeros and signs stay.
#pragma once

#include <dnmf/linalg/moments.hpp>
#include <dnmf/view/view.hpp>

namespace dnmf {

struct ScaleOptions {
  bool skip_nan = false;  ///< leave NaN entries out of the variance; otherwise they are refused
  /// Overwrite a block that dnmf owns, and so every copy of the matrix, instead of making another.
  /// A wrapped buffer is never written to.
  bool in_place = false;
  int threads = 0;   ///< 0: all that this process may use
  Index memory = 0;  ///< bytes for one batch of a streamed matrix; 0: 64 MiB
  /// With a `memory`, the columns' sums go to files in this folder if they take more than that.
  /// Empty for the system's temporary folder.
  std::string_view scratch{};
};

template <Scalar T>
struct ScaledColumns {
  AnyMatrix<T> matrix;
  /// What each of the n columns was divided by: its standard deviation, or 1 if it is constant
  /// but for rounding.
  std::vector<double> scales;
};

namespace detail::linalg {

/// The reciprocals of the scales of some columns. Throws unless all n scales can be divided by.
inline PerLine<double> reciprocals(std::span<const double> scales, Index n, Range wanted) {
  if (std::ssize(scales) != n) refuse("there are ", scales.size(), " scales for ", n, " columns");
  PerLine<double> factors{wanted.size(), nullptr};
  for (Index j = 0; j < n; ++j) {
    if (!std::isnormal(scales[j]) || scales[j] < 0) {
      refuse("the scale of column ", j, " is ", scales[j], ": it must be positive and finite");
    }
    if (wanted.contains(j)) factors[j - wanted.begin] = 1 / scales[j];
  }
  return factors;
}

template <Scalar T>
AnyMatrix<T> divide_columns(const AnyMatrix<T>& a, std::span<const double> scales, bool in_place) {
  const MaskedTraps masked;
  MatrixView<T> view{a, {}};
  together(a.comm(), [&] {
    view.add(ScaleLines{Axis::cols, reciprocals(scales, a.cols(), a.block().cols)});
  });
  const bool streams = std::holds_alternative<StreamedBlock<T>>(a.local());
  return streams ? view.streamed() : view.held(in_place);
}

/// Collective. What each of the n columns is divided by.
template <Scalar T>
std::vector<double> column_scales(const AnyMatrix<T>& matrix, const ScaleOptions& options) {
  const OperandBudget budget{.bytes = options.memory > 0 ? 2 * std::max(options.memory, 1_MiB) : 0,
                             .column_bytes = line_sums_bytes,
                             .scratch = options.scratch};
  const Operand<T> a{matrix, options.threads, options.memory, budget};
  const auto columns = sum_lines(a, Axis::cols, options.skip_nan);
  std::vector<double> scales = together(a.comm(), [&] {
    std::vector<double> mine(matrix.cols());
    const Index first = a.block().cols.begin;
    a.spill().for_each_row(std::ssize(columns), [&](Index j) {
      const double spread = columns[j].template spread<T>();
      if (!std::isfinite(spread)) refuse("column ", first + j, " holds NaN or infinity");
      mine[first + j] = spread > 0 ? spread : 1;
    });
    return mine;
  });
  a.total(Axis::cols, scales);
  return scales;
}

template <Scalar T>
ScaledColumns<T> scale_columns(const AnyMatrix<T>& matrix, const ScaleOptions& options) {
  const MaskedTraps masked;
  std::vector<double> scales = column_scales(matrix, options);
  return {linalg::divide_columns(matrix, scales, options.in_place), std::move(scales)};
}

}  // namespace detail::linalg

/// Collective. `a` with each column that varies scaled to unit variance, in the same layout and
/// storage; a streamed matrix is scaled as it is read. Throws if an entry is not finite.
template <LocalBlock Local, Partition P>
ScaledColumns<typename Local::value_type> scale_columns(const DistMatrix<Local, P>& a,
                                                        const ScaleOptions& options = {}) {
  return detail::linalg::scale_columns<typename Local::value_type>(a, options);
}

/// Collective. `a` with column j divided by scales[j], such as new rows by the scales of a fit.
/// Throws unless there are n scales, positive and finite.
template <LocalBlock Local, Partition P>
AnyMatrix<typename Local::value_type> divide_columns(const DistMatrix<Local, P>& a,
                                                     std::span<const double> scales,
                                                     const ScaleOptions& options = {}) {
  return detail::linalg::divide_columns<typename Local::value_type>(a, scales, options.in_place);
}

}  // namespace dnmf
