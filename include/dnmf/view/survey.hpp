// One look at every entry of A before a run: is it fit for NMF, and how large is it?
#pragma once

#include <dnmf/core/filter.hpp>
#include <dnmf/core/option_name.hpp>
#include <dnmf/cpu/kernels/totals.hpp>
#include <dnmf/matrix/lines.hpp>
#include <dnmf/view/device_scanner.hpp>

#include <bit>
#include <cmath>

namespace dnmf::detail {

/// Sums over some stored entries of A, times a scale. Those that are NaN count only as missing.
struct Totals {
  double sum = 0;
  double stored = 0;
  double missing = 0;

  DNMF_HOST_DEVICE void operator+=(const Totals& more) {
    sum += more.sum;
    stored += more.stored;
    missing += more.missing;
  }
};

struct SurveyRules {
  bool allows_nan = false;
  bool allows_zero = true;
  bool absent_is_zero = true;
  bool of_weights = false;  ///< whether the matrix is that of the weights
  Holdout first_fold{};
  double scale = 1;
  bool allows_negative = false;

  bool operator==(const SurveyRules&) const = default;

  template <Scalar T>
  DNMF_HOST_DEVICE bool allow(T value) const {
    if (std::isnan(value)) return allows_nan && !of_weights;
    return (value > 0 || (value == 0 ? allows_zero : allows_negative)) && !std::isinf(value);
  }
};

/// It is all doubles, so that processes can add it up as an array.
struct Survey : Totals {
  double squares = 0;
  double nonzeros = 0;
  std::array<Totals, Holdout::groups> folds{};  ///< of what each hides, where a hold-out was named
  double scale = 1;
  double largest = 0;  ///< not scaled

  /// To all but the folds.
  DNMF_HOST_DEVICE void add_entry(double value, const SurveyRules& rules) {
    const Totals one = totals_of(value, rules);
    *this += one;
    squares += one.sum * one.sum;
    nonzeros += value > 0 ? 1 : 0;
    if (value > largest) largest = value;
  }

  DNMF_HOST_DEVICE void add_to_fold(double value, Index i, Index j, const SurveyRules& rules) {
    const int fold = rules.first_fold.group(Axis::cols, j) - rules.first_fold.group(Axis::rows, i);
    folds[(fold + Holdout::groups) % Holdout::groups] += totals_of(value, rules);
  }

  /// Takes in the survey of other entries.
  DNMF_HOST_DEVICE void merge(const Survey& more) {
    *this += more;
    squares += more.squares;
    nonzeros += more.nonzeros;
    for (int fold = 0; fold < Holdout::groups; ++fold) folds[fold] += more.folds[fold];
    if (more.largest > largest) largest = more.largest;
  }

 private:
  DNMF_HOST_DEVICE static Totals totals_of(double value, const SurveyRules& rules) {
    return std::isnan(value) ? Totals{0, 1, 1} : Totals{value * rules.scale, 1, 0};
  }
};

template <Scalar T>
void check_entry(T value, std::pair<Index, Index> place, const SurveyRules& rules) {
  const auto complain = [&](const std::string& what, const std::string& advice) {
    refuse(rules.of_weights ? "the weight" : "the entry", " at row ", place.first + 1, ", column ",
           place.second + 1, " (counting from 1) is ", what, ": ", advice);
  };
  if (rules.of_weights && !(std::isfinite(value) && value >= 0)) {
    complain(value < 0 ? text("negative (", value, ")") : text(value),
             "weights must be finite, and 0 or more");
  }
  if (std::isnan(value) && !rules.allows_nan) {
    complain("NaN or empty", "fill it in, or allow missing values with " + option("missing"));
  }
  if (value < 0)
    complain(text("negative (", value, ")"),
             "NMF needs entries of 0 or more, which " + option("prepare", "clip") + " gives");
  if (std::isinf(value)) complain("infinite", "NMF needs finite entries");
  if (value == 0 && !rules.allows_zero) {
    complain("zero", "a beta of 0 or less, such as Itakura-Saito's, needs entries above 0");
  }
}

template <Scalar T>
void survey_line(const Line<T>& line, const SurveyRules& rules, Survey& into) {
  static const Isa isa = best_isa();
  const LineTotals found = run(isa, AddUpLine<T>{line.values, line.size, rules.scale});
  if (!std::isfinite(found.sum) || found.least < 0 || !rules.allows_zero ||
      rules.first_fold.active()) {
    Survey each;
    for (Index e = 0; e < line.size; ++e) {
      const T value = line.values[e];
      const auto [i, j] = line.place(e);
      if (!rules.allow(value)) check_entry(value, {i, j}, rules);
      each.add_entry(value, rules);
      if (rules.first_fold.active()) each.add_to_fold(value, i, j, rules);
    }
    return into.merge(each);
  }
  into.sum += found.sum;
  into.stored += line.size;
  into.squares += found.squares;
  into.nonzeros += found.nonzeros;
  into.largest = std::max(into.largest, found.largest);
}

/// Collective. Throws for an entry that the rules forbid, naming its place. `parts` is room for one
/// survey a thread. A block on a GPU is read there, unless an entry has to be named.
template <Scalar T>
Survey survey(const AnyMatrix<T>& a, Scan scan, const SurveyRules& rules,
              std::vector<Survey>& parts, const Resources& resources = {}, const Plan& plan = {}) {
  parts.assign(scan.threads, {});
  together(a.comm(), [&] {
    const auto scanner = scanner_of(a, resources, plan);
    if (scanner && scanner->survey(rules, plan.spare_device_bytes, parts[0])) return;
    parts[0] = {};
    for_each_line<T>(a, scan, [&](int thread, const Line<T>& line) {
      if (line.indices && !rules.allows_zero && rules.absent_is_zero &&
          line.size < a.block().along(other(line.axis)).size()) {
        Line<T> dense = line;  // to name the first entry that is not stored
        dense.indices = nullptr;
        Index gap = 0;
        while (gap < line.size && line.indices[gap] == gap) ++gap;
        check_entry(T{0}, dense.place(gap), rules);
      }
      survey_line(line, rules, parts[thread]);
    });
  });
  Survey whole;
  for (const Survey& part : parts) whole.merge(part);
  const double largest = max_of(a.comm(), whole.largest);
  auto numbers = std::bit_cast<std::array<double, sizeof(Survey) / sizeof(double)>>(whole);
  sum_in_place(a.comm(), numbers);
  whole = std::bit_cast<Survey>(numbers);
  whole.scale = rules.scale;
  whole.largest = largest;
  return whole;
}

/// A value's part in a checksum that is a sum, and so the same however the values are shared out.
template <Scalar T>
std::uint64_t checksum_term(T value, std::uint64_t i, std::uint64_t j) {
  const auto bits =
      std::bit_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(value);
  return scramble((i * 0x9e3779b97f4a7c15U + j) * 0xd1342543de82ef95U + scramble(bits));
}

/// Collective. The sum of term(value, i, j) over the stored entries.
template <Scalar T, std::invocable<T, Index, Index> Term>
std::uint64_t sum_of_terms(const AnyMatrix<T>& a, Scan scan, const Term& term) {
  std::vector<std::uint64_t> parts(scan.threads);
  together(a.comm(), [&] {
    for_each_line<T>(a, scan, [&](int thread, const Line<T>& line) {
      std::uint64_t sum = 0;
      for (Index e = 0; e < line.size; ++e) {
        const auto [i, j] = line.place(e);
        sum += term(line.values[e], i, j);
      }
      parts[thread] += sum;
    });
  });
  return sum_of(a.comm(), std::accumulate(parts.begin(), parts.end(), std::uint64_t{0}));
}

/// A positive double with 12 bits of its fraction, rounded at a point that depends on its place.
template <Scalar T>
T coarsened(T value, Index i, Index j) {
  if constexpr (std::same_as<T, double>) {
    constexpr std::uint64_t dropped = (std::uint64_t{1} << 40) - 1;
    const auto bits = std::bit_cast<std::uint64_t>(value) + (checksum_term(T{0}, i, j) & dropped);
    if (value > 0) return std::bit_cast<T>(bits & ~dropped);
  }
  return value;
}

/// Collective. Tells one matrix from another, whatever its layout and storage. Where absent entries
/// are unknown, each stored one counts for more, so that a stored zero differs from none. A coarse
/// one overlooks the last bits, where those depend on the layout.
template <Scalar T>
std::uint64_t fingerprint(const AnyMatrix<T>& a, Scan scan, bool observed_only = false,
                          bool is_coarse = false) {
  return sum_of_terms(a, scan, [&](T value, Index i, Index j) {
    if (is_coarse) value = coarsened(value, i, j);
    const std::uint64_t term = value != 0 ? checksum_term(value, i, j) : 0;
    return observed_only ? term - checksum_term(std::numeric_limits<T>::quiet_NaN(), i, j) : term;
  });
}

}  // namespace dnmf::detail
