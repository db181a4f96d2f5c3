// Gathers each component's weights along an axis, as few enough numbers to draw.
#pragma once

#include <dnmf/runtime/model/components.hpp>
#include <dnmf/runtime/report/page.hpp>
#include <dnmf/runtime/report/ruler.hpp>

namespace dnmf::detail::reporting {

inline constexpr Index most_pixels_a_side = 96;

/// How many top lines stand in place of a drawing, and how many go under one.
inline constexpr Index long_list_length = 20;
inline constexpr Index short_list_length = 10;

inline Shape image_shape(const Settings& settings) {
  const auto [rows, cols] = settings.pair("image_shape", 'x');
  return {rows, cols};
}

/// The axis whose entries are the pixels of an image; the rows, if either could be.
inline std::optional<Axis> image_axis(const Settings& settings, Shape matrix) {
  if (!settings.has("image_shape")) return std::nullopt;
  const Shape image = image_shape(settings);
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    const Index pixels = matrix.along(axis);
    if (pixels % image.rows == 0 && pixels / image.rows == image.cols) return axis;
  }
  refuse(option("image_shape", settings.text("image_shape")),
         " needs as many pixels as the matrix has rows (", matrix.rows, ") or columns (",
         matrix.cols, ")");
}

/// Where the entries of a component lie in its drawing.
struct Picture {
  Shape whole;  ///< one row high, for a profile
  Shape drawn;
  Axis major = Axis::rows;

  Index cell_of(Index place) const {
    const Index row = major == Axis::rows ? place / whole.cols : place % whole.rows;
    const Index col = major == Axis::rows ? place % whole.cols : place / whole.rows;
    return row * drawn.rows / whole.rows * drawn.cols + col * drawn.cols / whole.cols;
  }
};

/// Collective. Each component's means over the cells of a picture.
template <Scalar T>
std::vector<std::vector<double>> cell_means(const Factors<T>& factors, Axis axis, Picture picture,
                                            const std::vector<Component>& components) {
  const Index count = std::ssize(components);
  // Each cell's sums are followed by its number of entries.
  std::vector<double> sums(picture.drawn.size() * (count + 1));
  for_each_own_loading(factors, axis, [&](Index place, DenseView<const T> x) {
    double* sum = &sums[picture.cell_of(place) * (count + 1)];
    for (const Component& component : components) *sum++ += x(0, component.number - 1);
    ++*sum;
  });
  sum_in_place(factors.w.comm(), sums);
  std::vector<std::vector<double>> means(count);
  for (auto cell = sums.begin(); cell != sums.end(); cell += count + 1) {
    for (Index c = 0; c < count; ++c) means[c].push_back(cell[c] / cell[count]);
  }
  return means;
}

/// Collective. Whether, in the mean over the components, neighbours correlate by more than a half.
template <Scalar T>
bool varies_smoothly(const Factors<T>& factors, Axis axis) {
  const Index k = factors.w.cols(), n = factors.along(axis).shape().along(axis);
  std::vector<double> steps(k), before;
  for_each_own_loading(factors, axis, [&](Index, DenseView<const T> x) {
    for (Index c = 0; c < std::ssize(before); ++c) steps[c] += std::pow(x(0, c) - before[c], 2);
    before.resize(k);
    for (Index c = 0; c < k; ++c) before[c] = x(0, c);
  });
  sum_in_place(factors.w.comm(), steps);
  const auto sums = component_sums(factors, axis), squares = component_sums(factors, axis, 2);
  double excess = 0;
  for (Index c = 0; c < k; ++c) {
    const double variation = squares[c] - sums[c] * sums[c] / n;
    if (variation > 0) excess += 0.5 - steps[c] / (2 * variation);
  }
  return max_of<Index>(factors.w.comm(), n >= 16 && excess > 0 ? 1 : 0) > 0;
}

/// The ends of the intervals along one axis. Each stands for both factors.
template <Scalar T>
struct IntervalEnds {
  Factors<T> low;
  Factors<T> high;
};

template <Scalar T>
std::optional<IntervalEnds<T>> interval_ends(const ModelState& model, Axis axis) {
  const auto low = model.extras.find(extra_name(axis, "low"));
  const auto high = model.extras.find(extra_name(axis, "high"));
  if (low == model.extras.end() || high == model.extras.end()) return std::nullopt;
  const auto &lows = std::get<DenseMatrix<T>>(low->second),
             &highs = std::get<DenseMatrix<T>>(high->second);
  return IntervalEnds<T>{{lows, lows}, {highs, highs}};
}

/// Collective. Gives each component's list a bar and an interval for each of its lines.
template <Scalar T>
void add_top_intervals(const Factors<T>& factors, const IntervalEnds<T>& ends, Axis axis,
                       std::vector<Component>& components) {
  std::vector<std::vector<Feature>> best(factors.w.cols());
  for_each_top(factors, axis, long_list_length, {},
               [&](Index c, std::span<const Feature> features) {
                 best[c].insert(best[c].end(), features.begin(), features.end());
               });
  std::multimap<Index, std::pair<Index, Index>> wanted;  // for a line, a component and a slot
  for (const Component& component : components) {
    for (const Feature& feature : best[component.number - 1]) {
      wanted.insert({feature.position, {component.number - 1, std::ssize(wanted)}});
    }
  }
  const auto gather = [&](const Factors<T>& some, std::vector<double> Loadings::* into) {
    std::vector<double> values(wanted.size());
    for_each_own_loading(some, axis, [&](Index line, DenseView<const T> x) {
      for (auto [at, end] = wanted.equal_range(line); at != end; ++at) {
        values[at->second.second] = x(0, at->second.first);
      }
    });
    sum_in_place(factors.w.comm(), values);
    for (auto next = values.begin(); Component& component : components) {
      const Index count = std::ssize(best[component.number - 1]);
      (component.along(axis).*into).assign(next, next + count);
      next += count;
    }
  };
  gather(factors, &Loadings::profile);
  gather(ends.low, &Loadings::low);
  gather(ends.high, &Loadings::high);
  for (Component& component : components) {
    Loadings& weights = component.along(axis);
    for (const NamedFeature& each : weights.top) {
      weights.ruler.places.push_back(std::ssize(weights.ruler.names));
      weights.ruler.names.push_back(shortened(each.label, 22));
    }
  }
}

/// Collective.
template <Scalar T>
Loadings::Look look_of(const Factors<T>& factors, Axis axis, Labelling labelling) {
  using enum Loadings::Look;
  const bool is_ordered = labelling == Labelling::scale || labelling == Labelling::dates ||
                          (labelling != Labelling::names && varies_smoothly(factors, axis));
  return is_ordered ? line : factors.along(axis).shape().along(axis) <= most_bars ? bars : list;
}

/// Collective.
template <Scalar T>
void add_loadings(const ModelState& model, const Settings& settings, const Factors<T>& factors,
                  Axis axis, std::vector<Component>& components) {
  using enum Loadings::Look;
  const AnyCommunicator& comm = factors.w.comm();
  const LabelSource& labels = model.matrix.along(axis).labels;
  const Index n = model.matrix.shape.along(axis);
  const Labelling labelling = together(comm, [&] { return labelling_of(labels, n); });
  const bool is_image = image_axis(settings, model.matrix.shape) == axis;
  Loadings common{.look = is_image ? image : look_of(factors, axis, labelling)};
  // Under such a loss the small values count as much as the large ones.
  common.is_logarithmic = common.look == line && beta_of(model.settings) <= 0;

  const Shape whole = is_image ? image_shape(settings) : Shape{1, n};
  const Index shrink =
      divide_up(std::max(whole.rows, whole.cols), is_image ? most_pixels_a_side : most_points);
  common.drawn = {divide_up(whole.rows, shrink), divide_up(whole.cols, shrink)};
  if (common.look == line || common.look == bars) {
    common.ruler =
        together(comm, [&] { return ruler_of(labels, n, common.drawn.cols, common.look == line); });
  }
  const Axis major = settings.text("image_order") == "rows" ? Axis::rows : Axis::cols;
  const auto means_of = [&](const Factors<T>& some) {
    return cell_means(some, axis, {whole, common.drawn, major}, components);
  };
  const auto ends = interval_ends<T>(model, axis);
  const auto means = means_of(factors);
  const auto low = ends ? means_of(ends->low) : decltype(means)(components.size());
  const auto high = ends ? means_of(ends->high) : decltype(means)(components.size());
  const bool is_listed = labelling == Labelling::names || labelling == Labelling::numbered ||
                         (labels && common.look == bars);
  const Index listed = common.look == list ? long_list_length : is_listed ? short_list_length : 0;
  const auto top = top_labels(factors, axis, labels, listed);
  for (std::size_t c = 0; c < components.size(); ++c) {
    Loadings& weights = components[c].along(axis) = common;
    weights.profile = means[c];
    weights.low = low[c];
    weights.high = high[c];
    weights.top = top[components[c].number - 1];
  }
  if (ends && common.look == list) add_top_intervals(factors, *ends, axis, components);
}

}  // namespace dnmf::detail::reporting
