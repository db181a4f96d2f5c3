// Gathers the components that each sample of an attribution has.
#pragma once

#include <dnmf/runtime/report/loadings.hpp>

namespace dnmf::detail::reporting {

// These keep a page to a few megabytes, and what is gathered for it to a few more.
inline constexpr Index most_samples = 2000;
inline constexpr Index most_sample_amounts = 256_KiB;
inline constexpr Index most_parts = 12;

/// Collective. The cosine between each of the first `count` lines and its estimate; empty if the
/// model has no errors.
template <Scalar T>
std::vector<double> first_cosines(const ModelState& model, Axis axis, Index count) {
  const auto found = model.extras.find(axis == Axis::rows ? "row_errors" : "column_errors");
  if (found == model.extras.end()) return {};
  constexpr Index column = 1;
  static_assert(std::string_view{error_columns[column]} == "cosine");
  const DenseMatrix<T>& table = std::get<DenseMatrix<T>>(found->second);
  std::vector<double> cosines(count);
  for_each_own_loading<T>({table, table}, Axis::rows, [&](Index line, DenseView<const T> x) {
    if (line < count) cosines[line] = x(0, column);
  });
  sum_in_place(table.comm(), cosines);
  return cosines;
}

/// Collective. The first samples, which lie along `axis`.
template <Scalar T>
std::vector<Sample> attributed_samples(const ModelState& model, const Factors<T>& factors,
                                       Axis axis) {
  const Index k = factors.w.cols();
  const Index count = std::min(
      {model.matrix.shape.along(axis), most_samples, std::max<Index>(most_sample_amounts / k, 1)});
  const std::vector<double> sizes = component_sums(factors, other(axis));
  const auto gathered = [&](const Factors<T>& some) {
    std::vector<double> amounts(count * k);
    for_each_own_loading(some, axis, [&](Index line, DenseView<const T> x) {
      for (Index c = 0; c < k && line < count; ++c) amounts[line * k + c] = x(0, c) * sizes[c];
    });
    sum_in_place(factors.w.comm(), amounts);
    return amounts;
  };
  const auto ends = interval_ends<T>(model, axis);
  const auto amounts = gathered(factors), cosines = first_cosines<T>(model, axis, count);
  const auto low = ends ? gathered(ends->low) : std::vector<double>{};
  const auto high = ends ? gathered(ends->high) : std::vector<double>{};
  return together(factors.w.comm(), [&] {
    const std::vector<std::string> names = component_labels(model)({0, k});
    std::vector<Sample> samples(count);
    for (Index line = 0; line < count; ++line) {
      Sample& sample = samples[line];
      sample.label = shortened(label_of(model.matrix.along(axis).labels, {.position = line}), 40);
      if (!cosines.empty()) sample.cosine = cosines[line];
      for (Index c = 0, at = line * k; c < k; ++c, ++at) {
        if (!(amounts[at] > 0)) continue;
        sample.total += amounts[at];
        sample.parts.push_back(
            {.number = c + 1, .name = shortened(names[c], 40), .amount = amounts[at]});
        if (ends) sample.parts.back().interval = {low[at], high[at]};
      }
      std::ranges::sort(sample.parts, {},
                        [](const Part& part) { return std::pair{-part.amount, part.number}; });
      sample.unlisted = std::max<Index>(std::ssize(sample.parts) - most_parts, 0);
      sample.parts.resize(sample.parts.size() - sample.unlisted);
    }
    return samples;
  });
}

}  // namespace dnmf::detail::reporting
