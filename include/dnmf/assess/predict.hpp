// Single entries of W·H, and the largest of a row.
#pragma once

#include <dnmf/assess/tall.hpp>

namespace dnmf {

/// Stands for a row or a column that the model lacks. The mean of its factor is used for it.
inline constexpr Index unknown_line = -1;

/// A column, and the model's estimate for it.
struct Recommendation {
  Index column = unknown_line;
  double score = 0;
};

namespace detail {

/// Collective. Some lines of a factor on every process, one after another.
template <Scalar T>
class LineFetcher {
 public:
  explicit LineFetcher(const Tall<T>& factor) : factor_(factor) {}

  std::vector<double> fetch(std::span<const Index> lines) {
    const Index k = factor_.width, count = factor_.matrix.shape().along(factor_.axis);
    std::vector<double> values(lines.size() * k);
    for (Index n = 0; n < std::ssize(lines); ++n) {
      if (lines[n] < unknown_line || lines[n] >= count) {
        refuse("the model has ", count, " ", line_name(factor_.axis), "s, so none is at ", lines[n],
               " (counting from 0)");
      }
      if (lines[n] == unknown_line && mean_part_.empty()) find_mean_part(count);
      if (lines[n] == unknown_line) std::ranges::copy(mean_part_, &values[n * k]);
      if (!factor_.counts() || !factor_.lines.contains(lines[n])) continue;
      for (Index c = 0; c < k; ++c) values[n * k + c] = factor_(lines[n], c);
    }
    factor_.evict();
    sum_in_place(factor_.matrix.comm(), values);
    return values;
  }

 private:
  void find_mean_part(Index count) {
    mean_part_.resize(factor_.width);
    if (!factor_.counts()) return;
    factor_.for_each([&](Index line) {
      for (Index c = 0; c < factor_.width; ++c) mean_part_[c] += 1.0 * factor_(line, c) / count;
    });
  }

  Tall<T> factor_;
  std::vector<double> mean_part_;  ///< what this process's lines add to the mean
};

}  // namespace detail

/// Collective. The entries of W·H at the pairs (rows[n], columns[n]), which must be the same on
/// every process. Throws for a position out of range, other than `unknown_line`.
template <Scalar T>
std::vector<double> predict(const DenseMatrix<T>& w, const DenseMatrix<T>& h,
                            std::span<const Index> rows, std::span<const Index> columns) {
  if (rows.size() != columns.size()) {
    detail::refuse("there are ", rows.size(), " rows for ", columns.size(), " columns");
  }
  const Index k = w.cols();
  detail::LineFetcher<T> of_w{{w, Axis::rows}}, of_h{{h, Axis::cols}};
  std::vector<double> estimates;
  detail::for_each_piece({0, std::ssize(rows)}, 64_KiB / k + 1, [&](Range some) {
    const std::vector<double> x = of_w.fetch(rows.subspan(some.begin, some.size()));
    const std::vector<double> y = of_h.fetch(columns.subspan(some.begin, some.size()));
    for (Index n = 0; n < some.size(); ++n) {
      estimates.push_back(std::inner_product(&x[n * k], &x[n * k] + k, &y[n * k], 0.0));
    }
  });
  return estimates;
}

/// Collective. At most `count` columns with the largest estimates in a row, best first, without
/// those that are `excluded`. All processes give the same arguments, and get the same answer.
template <Scalar T>
std::vector<Recommendation> recommend(const DenseMatrix<T>& w, const DenseMatrix<T>& h, Index row,
                                      Index count, std::span<const Index> excluded = {}) {
  if (count < 1) detail::refuse("the number of recommendations must be 1 or more, not ", count);
  count = std::min(count, h.cols());
  const std::vector<double> x = detail::LineFetcher<T>{{w, Axis::rows}}.fetch({&row, 1});
  std::vector<Index> barred(excluded.begin(), excluded.end());
  std::ranges::sort(barred);
  std::vector<Recommendation> best;
  const auto keep_best = [&] {
    std::erase_if(best, [](const Recommendation& one) { return one.column == unknown_line; });
    const auto end = best.begin() + std::min(count, std::ssize(best));
    std::ranges::partial_sort(
        best, end, {}, [](const Recommendation& one) { return std::pair{-one.score, one.column}; });
    best.erase(end, best.end());
  };
  const detail::Tall<T> columns{h, Axis::cols};
  columns.for_each([&](Index j) {
    if (!columns.counts() || std::ranges::binary_search(barred, j)) return;
    double score = 0;
    for (Index c = 0; c < columns.width; ++c) score += x[c] * columns(j, c);
    best.push_back({j, score});
    if (std::ssize(best) > 2 * count + 1_KiB) keep_best();
  });
  keep_best();
  best.resize(count);
  const std::vector<Recommendation> mine = best;
  best.resize(count * w.comm().size());
  w.comm().gather(std::as_bytes(std::span{mine}), std::as_writable_bytes(std::span{best}));
  keep_best();
  return best;
}

}  // namespace dnmf
