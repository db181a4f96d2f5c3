// What a view of A can do to the values of a line. Each step keeps zero as zero and NaN as NaN.
#pragma once

#include <dnmf/matrix/lines.hpp>
#include <dnmf/view/picks.hpp>

#include <cmath>
#include <functional>

namespace dnmf::detail {

/// Refuses an entry that later steps would hide or spread, by its place in the input.
struct CheckEntries {
  bool allows_nan = false;
  bool allows_negative = false;
};

/// a ← max(a, 0)
struct ClipEntries {};

/// a ← ln(1 + a), for positive entries.
struct LogEntries {};

/// a ← √a
struct RootEntries {};

/// Any other change, which only the host can make. It gets a line, and its values to overwrite. No
/// lines may be selected after it.
template <Scalar T>
using EditLines = std::function<void(const Line<T>&, T*)>;

/// a ← a times the factor of its row, or of its column.
struct ScaleLines {
  Axis axis = Axis::rows;
  PerLine<double> factors;  ///< of this process's lines
};

/// a ← a times the factor of its column in its row's group.
struct ScaleWithinGroups {
  Index groups = 1;
  PerLine<std::int32_t> of_row;  ///< for all of the view's rows
  PerLine<double> factors;       ///< of this process's columns, with the groups side by side
};

/// σ ← 1/σ², the weight of an entry with that uncertainty. A NaN gives 0, and a zero is refused.
struct WeighByUncertainty {};

/// A size that rows are to be given: a sum or a length, over the known entries.
struct RowSize {
  enum class Norm { sum, length };
  Norm norm = Norm::sum;
  double target = 1;

  double term(double value) const {
    return std::isnan(value) ? 0 : norm == Norm::sum ? value : value * value;
  }
  /// What a row whose terms add up to `total` is multiplied by. An empty row stays as it is.
  double factor(double total) const {
    return total > 0 ? target / (norm == Norm::sum ? total : std::sqrt(total)) : 1;
  }
};

/// Changes nothing, but writes down the factor that gives each row a size. It needs whole rows,
/// and lets a later step use the factors in the same read of A.
struct MeasureRows {
  RowSize size;
  PerLine<double> factors;  ///< of this process's rows
};

using ViewStep =
    std::variant<CheckEntries, ClipEntries, LogEntries, RootEntries, EditLines<float>,
                 EditLines<double>, ScaleLines, ScaleWithinGroups, WeighByUncertainty, MeasureRows>;

/// Runs steps on a line of a view, in place.
template <Scalar T>
struct LineEditor {
  const Line<T>& line;
  Block mine;  ///< this process's block of the view
  const Picks& rows;
  const Picks& cols;
  T* values = const_cast<T*>(line.values);

  void operator()(const CheckEntries& check) const {
    const T least = check.allows_negative ? std::numeric_limits<T>::lowest() : 0;
    for (Index e = 0; e < line.size; ++e) {
      const T value = values[e];
      if (value >= least && value <= std::numeric_limits<T>::max()) continue;
      if (std::isnan(value) && check.allows_nan) continue;
      const auto [i, j] = line.place(e);
      refuse("the entry at row ", rows[i] + 1, ", column ", cols[j] + 1, " (counting from 1) is ",
             std::isnan(value)   ? "NaN or empty: fill it in, or allow missing values (`missing`)"
             : std::isinf(value) ? "infinite: NMF needs finite entries"
                                 : text("negative (", value, "): NMF needs entries of 0 or more,",
                                        " which the step 'clip' of `prepare` gives"));
    }
  }

  void operator()(ClipEntries) const {
    for (Index e = 0; e < line.size; ++e) values[e] = values[e] < 0 ? 0 : values[e];
  }

  void operator()(LogEntries) const {
    for (Index e = 0; e < line.size; ++e) {
      if (values[e] > 0) values[e] = std::log1p(values[e]);
    }
  }

  void operator()(RootEntries) const {
    for (Index e = 0; e < line.size; ++e) values[e] = std::sqrt(values[e]);
  }

  template <Scalar Of>
  void operator()(const EditLines<Of>& edit) const {
    if constexpr (std::same_as<Of, T>) edit(line, values);
  }

  void operator()(const ScaleLines& scale) const {
    const Index corner = mine.along(scale.axis).begin;
    if (scale.axis == line.axis) {
      const double factor = scale.factors[line.number - corner];
      for (Index e = 0; e < line.size; ++e) values[e] *= factor;
      return;
    }
    const double* factors = scale.factors.data() + (line.first - corner);
    for (Index e = 0; e < line.size; ++e) values[e] *= factors[line.indices ? line.indices[e] : e];
  }

  void operator()(const ScaleWithinGroups& scale) const {
    for (Index e = 0; e < line.size; ++e) {
      const auto [i, j] = line.place(e);
      values[e] *= scale.factors[(j - mine.cols.begin) * scale.groups + scale.of_row[i]];
    }
  }

  void operator()(WeighByUncertainty) const {
    for (Index e = 0; e < line.size; ++e) {
      const double sigma = values[e], weight = std::isnan(sigma) ? 0 : 1 / sigma / sigma;
      if (sigma <= 0 || weight > std::numeric_limits<T>::max()) {
        const auto [i, j] = line.place(e);
        refuse("the uncertainty at row ", rows[i] + 1, ", column ", cols[j] + 1,
               " (counting from 1) is ", sigma,
               sigma > 0 ? ", which is too small for this `precision`"
                         : ": `uncertainties` must be above 0, or NaN for an unknown entry");
      }
      values[e] = static_cast<T>(weight);
    }
  }

  void operator()(const MeasureRows& measure) const {
    double total = 0;
    for (Index e = 0; e < line.size; ++e) total += measure.size.term(values[e]);
    measure.factors[line.number - mine.rows.begin] = measure.size.factor(total);
  }
};

}  // namespace dnmf::detail
