// What a search measures of A and of a fit, outside the loop.
#pragma once

#include <dnmf/select/factors.hpp>
#include <dnmf/select/options.hpp>

#include <set>

namespace dnmf::detail {

/// About Σ aᵝ / 2. The loss of a fit that is off by a share s is about s² times it.
inline double energy_of(const Survey& totals, double beta) {
  if (beta >= 2) return std::pow(totals.squares / totals.nonzeros, beta / 2) * totals.nonzeros / 2;
  return std::pow(totals.sum / totals.nonzeros, beta) * totals.nonzeros / 2;
}

/// Collective. The rows that are not empty, or the columns if those are fewer, but no more than
/// `enough`. It reads A only if that has too few non-zeros to tell.
template <Scalar T>
Index filled_lines(const AnyMatrix<T>& a, Scan scan, double nonzeros, Index enough) {
  if (nonzeros > (enough - 1.0) * std::max(a.rows(), a.cols())) return enough;
  std::vector<ByAxis<std::set<Index>>> parts(scan.threads);
  together(a.comm(), [&] {
    for_each_line<T>(a, scan, [&](int thread, const Line<T>& line) {
      auto& [rows, cols] = parts[thread];
      if (std::min(std::ssize(rows), std::ssize(cols)) >= enough) return;
      for (Index e = 0; e < line.size; ++e) {
        if (!(line.values[e] > 0)) continue;
        if (std::ssize(rows) < enough) rows.insert(line.place(e).first);
        if (std::ssize(cols) < enough) cols.insert(line.place(e).second);
      }
    });
  });
  Index lines = enough;
  for (const Axis axis : both_axes) {
    std::set<Index> used;
    for (auto& part : parts) used.merge(part[axis]);
    if (max_of(a.comm(), std::ssize(used)) >= enough) continue;
    for (int process = 0; process < a.comm().size(); ++process) {
      std::vector<Index> theirs(used.begin(), used.end());
      broadcast(a.comm(), theirs, process);
      used.insert(theirs.begin(), theirs.end());
    }
    lines = std::min(lines, std::ssize(used));
  }
  return lines;
}

/// Sums over the rows and over the columns of a matrix. Line i goes to bin i modulo their number.
using LineBins = ByAxis<std::vector<double>>;

inline void add_to(std::vector<double>& sums, const std::vector<double>& more) {
  std::ranges::transform(sums, more, sums.begin(), std::plus{});
}

struct SquaredErrors {
  LineBins errors;   ///< Σ (a − w·h)²
  LineBins squares;  ///< Σ a², where there is no hold-out
};

/// What says how much each entry of a matrix counts, beside its being NaN.
template <Scalar T>
struct Gaps {
  bool observed_only = false;
  std::optional<AnyMatrix<T>> weights{};
};

/// Not collective. Adds the stored entries' part of `squared_errors`, or returns false unless the
/// block is on a GPU that has room.
template <Scalar T>
bool add_errors_on_device(const AnyMatrix<T>& a, const Factorization<T>& fit, Holdout holdout,
                          const Gaps<T>& gaps, const Resources& resources, SquaredErrors& to) {
  const auto scanner = scanner_of(a, resources, fit.plan);
  const ByAxis<DenseBlock<T>> tall{tall_factor(fit, Axis::rows), tall_factor(fit, Axis::cols)};
  EntryTerm<T> squares{.power = 2};
  if (!scanner || !weigh(squares, a, gaps.weights, gaps.observed_only)) return false;
  const EntryTerm<T> errors{.kind = EntryTerm<T>::Kind::squared_error,
                            .factors = {tall.rows.view(), tall.cols.view()},
                            .holdout = holdout,
                            .less_zeros = !gaps.observed_only && !gaps.weights,
                            .weights = squares.weights};
  SquaredErrors sums = to;
  const auto add = [&](const EntryTerm<T>& term, Axis axis, std::vector<double>& bins) {
    const Range lines = a.block().along(axis);
    std::vector<double> each(lines.size());
    if (!scanner->sum_lines(axis, term, fit.plan.spare_device_bytes, each.data())) return false;
    for (Index i = lines.begin; i < lines.end; ++i) bins[i % bins.size()] += each[i - lines.begin];
    return true;
  };
  for (const Axis axis : both_axes) {
    if (!add(errors, axis, sums.errors[axis])) return false;
    if (!holdout.active() && !add(squares, axis, sums.squares[axis])) return false;
  }
  to = std::move(sums);
  return true;
}

/// Collective. Sums over the known entries that a hold-out hides, or all if it is not active.
template <Scalar T>
SquaredErrors squared_errors(const AnyMatrix<T>& a, const Factorization<T>& fit, Holdout holdout,
                             Shape bins, const Gaps<T>& gaps = {},
                             const Resources& resources = {}) {
  int threads = fit.plan.threads;
  const Index k = fit.w.cols();
  const Block mine = a.block();
  const ByAxis<DenseBlock<T>> tall{tall_factor(fit, Axis::rows), tall_factor(fit, Axis::cols)};
  const LineBins zeros{std::vector<double>(bins.rows), std::vector<double>(bins.cols)};
  // Threads would share the source of the weights, or each need a long list of bins.
  if (gaps.weights || bins.rows + bins.cols > 64_KiB) threads = 1;
  std::vector<SquaredErrors> parts(threads, {zeros, zeros});
  ByAxis<std::vector<std::uint8_t>> groups;

  const bool stores_all = gaps.observed_only || gaps.weights;
  BatchSlot<T> slot;

  // Unless every known entry is stored, the errors are first summed as if A were zero, from the
  // Gram matrix of each group of lines.
  const auto add_errors_of_zeros = [&](Axis axis) {
    std::vector<double> grams((holdout.active() ? Holdout::groups : 1) * k * k);
    for_each_part(tall[other(axis)], [&](DenseView<T> y, Range where) {
      for_each_entry(y, [&](Index j, Index p, double value) {
        double* gram = &grams[(groups[other(axis)][where.begin + j] * k + p) * k];
        for (Index q = 0; q < k; ++q) gram[q] += value * y(j, q);
      });
    });
    for_each_part(tall[axis], [&](DenseView<T> x, Range where) {
      const Index first = mine.along(axis).begin + where.begin;
      share_out(threads, x.rows, [&](int thread, Range part) {
        for (Index i = part.begin; i < part.end; ++i) {
          const double* gram = &grams[groups[axis][where.begin + i] * k * k];
          double sum = 0;
          for (Index p = 0; p < k; ++p, gram += k) {
            if (x(i, p) > 0) sum += x(i, p) * std::inner_product(gram, gram + k, x.row(i), 0.0);
          }
          parts[thread].errors[axis][(first + i) % bins.along(axis)] += sum;
        }
      });
    });
  };
  // Then they are put right at each stored entry.
  const auto add_stored = [&](int thread, const Line<T>& line) {
    SquaredErrors& sums = parts[thread];
    const Block strip = Block::oriented(line.axis, Range{line.number, line.number + 1},
                                        mine.along(other(line.axis)));
    const Batch<T> weights =
        gaps.weights ? BlockReader<T>{*gaps.weights}.read(strip, slot) : Batch<T>{};
    for (Index e = 0; e < line.size; ++e) {
      const auto [i, j] = line.place(e);
      if (groups.rows[i - mine.rows.begin] != groups.cols[j - mine.cols.begin]) continue;
      const T* w = tall.rows.view().row(i - mine.rows.begin);
      const T* h = tall.cols.view().row(j - mine.cols.begin);
      const double value = line.values[e];
      double estimate = 0;
      for (Index p = 0; p < k; ++p) estimate += 1.0 * w[p] * h[p];
      const double weight =
          gaps.weights ? value_at(weights, i - strip.rows.begin, j - strip.cols.begin) : 1;
      const bool known = !std::isnan(value);
      const double error = known ? weight * (value - estimate) * (value - estimate) : 0;
      for (const auto& [axis, index] : {std::pair{Axis::rows, i}, std::pair{Axis::cols, j}}) {
        const Index bin = index % bins.along(axis);
        sums.errors[axis][bin] += stores_all ? error : error - estimate * estimate;
        sums.squares[axis][bin] += known && !holdout.active() ? weight * value * value : 0;
      }
    }
    if (line.number % 1024 == 0) tall.rows.storage().evict(), tall.cols.storage().evict();
  };
  together(a.comm(), [&] {
    for (const Axis axis : both_axes) {
      for (Index i = mine.along(axis).begin; i < mine.along(axis).end; ++i) {
        groups[axis].push_back(holdout.active() ? holdout.group(axis, i) : 0);
      }
    }
    for (const Axis axis : both_axes) {
      if (!stores_all) add_errors_of_zeros(axis);
    }
    if (add_errors_on_device(a, fit, holdout, gaps, resources, parts[0])) return;
    for_each_line<T>(a, {threads}, add_stored);
  });
  SquaredErrors& sums = parts[0];
  for (const Axis axis : both_axes) {
    for (const SquaredErrors& part : std::span{parts}.subspan(1)) {
      add_to(sums.errors[axis], part.errors[axis]);
      add_to(sums.squares[axis], part.squares[axis]);
    }
    sum_in_place(a.comm(), sums.errors[axis]);
    sum_in_place(a.comm(), sums.squares[axis]);
    for (double& error : sums.errors[axis]) error = std::max(error, 0.0);
  }
  return sums;
}

/// Collective. ‖a_j − W·h_j‖ / ‖a_j‖ for each column j, over the known entries; 0 for an empty one.
template <Scalar T>
std::vector<double> column_errors(const AnyMatrix<T>& a, const Factorization<T>& fit,
                                  const Gaps<T>& gaps, const Resources& resources = {}) {
  const SquaredErrors sums = squared_errors(a, fit, {}, {1, a.cols()}, gaps, resources);
  std::vector<double> errors(a.cols());
  for (Index j = 0; j < a.cols(); ++j) {
    errors[j] = std::sqrt(sums.errors.cols[j] * reciprocal(sums.squares.cols[j]));
  }
  return errors;
}

/// Collective. Adds the lines that hold 95% of a component's sum of squares, unless they are in
/// `outliers` already. Along an axis with few lines for each component, that is nothing odd.
template <Scalar T>
void add_outliers(const Factorization<T>& fit, std::vector<Outlier>& outliers) {
  const Index k = fit.w.cols();
  for (const Axis axis : both_axes) {
    const DenseMatrix<T>& factor = axis == Axis::rows ? fit.w : fit.h;
    if (factor.shape().along(axis) < 5 * k) continue;
    const std::vector<double> totals = component_totals(fit, axis);
    std::vector<Index> owners(k, -1);
    for_each_part(tall_factor(fit, axis), [&](DenseView<T> x, Range where) {
      const Index first = factor.block().along(axis).begin + where.begin;
      for_each_entry(x, [&](Index i, Index c, double value) {
        if (value * value > 0.95 * totals[k + c]) owners[c] = first + i;
      });
    });
    factor.comm().reduce(reduction_of(owners.data(), k, Reduction::Operation::max));
    for (Index c = 0; c < k; ++c) {
      const auto is_same = [&](Outlier one) { return one.axis == axis && one.index == owners[c]; };
      if (owners[c] < 0 || std::ranges::any_of(outliers, is_same)) continue;
      outliers.push_back({.axis = axis, .index = owners[c], .rank = k, .component = c});
    }
  }
}

/// Collective. Matches each column of a rank's W with the one most like it in the rank before.
template <Scalar T>
void add_parents(const FactorShare& share, const DenseBlock<T>& w, const DenseBlock<T>& before,
                 RankScore& score) {
  const std::vector<double> lengths = share.lengths(w), theirs = share.lengths(before);
  std::vector<double> products = share.products(w, before);
  for (std::size_t c = 0; c < lengths.size(); ++c) {
    const auto cosines = std::span{products}.subspan(c * theirs.size(), theirs.size());
    for (std::size_t p = 0; p < theirs.size(); ++p)
      cosines[p] *= reciprocal(lengths[c] * theirs[p]);
    const auto nearest = std::ranges::max_element(cosines);
    score.parents.push_back(nearest - cosines.begin());
    score.parent_cosines.push_back(*nearest);
  }
}

}  // namespace dnmf::detail
