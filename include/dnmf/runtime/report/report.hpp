// Gathers what a report says, from a model alone.
#pragma once

#include <dnmf/runtime/model/components.hpp>
#include <dnmf/runtime/report/page.hpp>
#include <dnmf/runtime/report/svg.hpp>

#include <charconv>

namespace dnmf {
namespace detail::reporting {

// These keep a page to a few megabytes, whatever the matrix.
inline constexpr Index most_components = 64;
inline constexpr Index most_bars = 120;
inline constexpr Index most_points = 500;
inline constexpr Index most_pixels_a_side = 96;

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

/// As a POSIX shell reads it back.
inline std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view{"_-+=:,./"}.find(letter) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string{letter};
  return quoted + "'";
}

/// The command line of the run or, if it had none, the settings that it was given.
inline std::string how_to_repeat(const ModelState& model) {
  const auto words = model.record.value("command", std::vector<std::string>{});
  const int processes = model.record.value("processes", 1);
  std::string line;
  if (words.empty()) {
    for (const auto& [name, value] : model.settings.given()) {
      line += text(line.empty() ? "" : ", ", name, "=", shell_word(model.settings.text(name)));
    }
    return text(model.settings.verb(), " with ", line);
  }
  line = processes > 1 ? text("mpirun -np ", processes, " dnmf") : "dnmf";
  for (const std::string& word : std::span{words}.subspan(1)) {
    if (!word.ends_with("-resume")) line += " " + shell_word(word);
  }
  return line;
}

inline Page page_about(const ModelState& model) {
  const MatrixInfo& info = model.matrix;
  const double beta = beta_of(model.settings);
  const std::string loss = beta == 2   ? "Frobenius"
                           : beta == 1 ? "Kullback-Leibler"
                           : beta == 0 ? "Itakura-Saito"
                                       : text("Beta = ", beta);
  return {.input = info.name,
          .shape = info.shape,
          .rows_meaning = info.rows.meaning.empty() ? "rows" : info.rows.meaning,
          .cols_meaning = info.cols.meaning.empty() ? "columns" : info.cols.meaning,
          .method = loss + " loss",
          .command = how_to_repeat(model)};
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

/// What the first labels of an axis say of its order.
enum class Labelling { none, names, identifiers, scale };

/// Numbers that rise or fall are a scale if they have fractions, or if they are few and don't just
/// count the lines.
inline Labelling labelling_of(const LabelSource& source, Index count) {
  if (!source) return Labelling::none;
  std::vector<double> numbers;
  for (const std::string& label : source({0, std::min(count, 8_KiB)})) {
    const char* const end = label.data() + label.size();
    if (label.empty() || std::from_chars(label.data(), end, numbers.emplace_back()).ptr != end) {
      return Labelling::names;
    }
  }
  const bool is_monotone =
      std::ranges::is_sorted(numbers) || std::ranges::is_sorted(numbers, std::greater{});
  const bool are_whole = std::ranges::all_of(numbers, [](double x) { return x == std::floor(x); });
  const bool is_scale = is_monotone && (!are_whole || (count <= most_bars && numbers[0] > 1));
  return is_scale ? Labelling::scale : Labelling::identifiers;
}

/// Collective.
template <Scalar T>
void add_weights(const ModelState& model, const Settings& settings, const Factors<T>& factors,
                 Axis axis, std::vector<Component>& components) {
  using enum Loadings::Look;
  const LabelSource& labels = model.matrix.along(axis).labels;
  const Index n = model.matrix.shape.along(axis);
  Loadings common{.ends = {"1", text(n)}};
  const Labelling labelling = together(factors.w.comm(), [&] {
    if (labels)
      common.ends = {labels({0, 1})[0].substr(0, 20), labels({n - 1, n})[0].substr(0, 20)};
    return labelling_of(labels, n);
  });
  const bool is_ordered = labelling == Labelling::scale || varies_smoothly(factors, axis);
  const bool is_image = image_axis(settings, model.matrix.shape) == axis;
  common.look = is_image ? image : is_ordered ? line : n <= most_bars ? bars : list;

  const Shape whole = is_image ? image_shape(settings) : Shape{1, n};
  const Index shrink =
      divide_up(std::max(whole.rows, whole.cols), is_image ? most_pixels_a_side : most_points);
  common.drawn = {divide_up(whole.rows, shrink), divide_up(whole.cols, shrink)};
  const Axis major = settings.text("image_order") == "rows" ? Axis::rows : Axis::cols;
  const auto means = cell_means(factors, axis, {whole, common.drawn, major}, components);
  const bool is_listed = labelling == Labelling::names || (labels && common.look == bars);
  const auto top = top_labels(factors, axis, labels, common.look == list ? 20 : is_listed ? 10 : 0);
  for (std::size_t c = 0; Component& component : components) {
    Loadings& weights = (axis == Axis::rows ? component.rows : component.cols) = common;
    weights.profile = means[c++];
    weights.top = top[component.number - 1];
  }
}

/// Collective.
template <Scalar T>
void add_factors(const ModelState& model, const Settings& settings, const Factors<T>& factors,
                 Page& page) {
  if (factors.w.rows() == 0 || factors.h.cols() == 0) refuse("a report needs both W and H");
  const auto w = component_sums(factors, Axis::rows), h = component_sums(factors, Axis::cols);
  const double total = std::inner_product(w.begin(), w.end(), h.begin(), 0.0);
  const auto names = model.record.value("components", std::vector<std::string>{});
  std::vector<Component>& shown = page.components;
  for (Index c = 0; c < factors.w.cols(); ++c) {
    shown.push_back({.number = c + 1,
                     .name = c < std::ssize(names) ? names[c] : "",
                     .share = total > 0 ? w[c] * h[c] / total : 0});
  }
  if (std::ssize(shown) > most_components) {
    std::ranges::sort(shown, {},
                      [](const Component& one) { return std::pair{-one.share, one.number}; });
    shown.resize(most_components);
  }
  for (const Axis axis : {Axis::rows, Axis::cols})
    add_weights(model, settings, factors, axis, shown);
  page.rank = factors.w.cols();
}

/// Every early point of the history, and ever fewer of the later ones.
inline void add_history(const Json& record, Page& page) {
  const Json history = record.value("history", Json::array());
  for (std::size_t i = 0, next = 0; i < history.size(); ++i) {
    if (i < next && i + 1 < history.size()) continue;
    page.history.push_back({history[i].at("iteration"), number_at(history[i], "loss")});
    next = i + 1 + i / 40;
  }
}

inline void add_outcome(const Json& record, Page& page) {
  page.method += ".";
  if (!record.contains("iterations")) return;
  page.summary =
      text(record.value("converged", false) ? "It converged in " : "It stopped at the limit of ",
           record.at("iterations"), " iterations, with a relative error of ",
           rounded(number_at(record, "relative_error"), 4), " and a loss of ",
           rounded(number_at(record, "loss"), 6), ".");
  const double held_out = number_at(record, "holdout_loss");
  if (std::isnan(held_out)) return;
  page.summary += " The loss on the held-out entries is " + rounded(held_out, 6);
  if (const double mean = number_at(record, "holdout_mean_loss"); !std::isnan(mean)) {
    page.summary += text(", a mean of ", rounded(mean, 4), " for each, and their root mean square ",
                         "error is ", rounded(number_at(record, "holdout_rmse"), 4));
  }
  page.summary += ".";
}

inline void add_search(const ModelState& model, Page& page) {
  const Settings& settings = model.settings;
  page.is_consensus = !model.record.contains("scores");
  page.method += text("; ", settings.integer("runs"),
                      page.is_consensus ? " runs, " : " runs for each rank at most, ",
                      settings.text("perturbation") == "poisson"
                          ? "resampled as Poisson counts."
                          : text("perturbed by up to ", 100 * settings.real("noise"), "%."));
  page.summary = model.record.at("reasons");
  page.threshold = settings.real("threshold");
  page.candidates = model.record.value("candidates", std::vector<Index>{});
  for (const Json& score : model.record.value("scores", Json::array())) {
    const double held_out = number_at(score, "holdout_error");
    page.scores.push_back({.rank = score.at("rank"),
                           .component_stability = numbers_at(score, "component_stability"),
                           .relative_error = number_at(score, "relative_error"),
                           .restarts = score.at("restarts"),
                           .left_out = score.at("left_out"),
                           .runs = score.value("runs", settings.integer("runs")),
                           .parents = score.value("parents", std::vector<Index>{}),
                           .parent_cosines = numbers_at(score, "parent_cosines")});
    if (!std::isnan(held_out)) page.scores.back().holdout_error = held_out;
  }
  const auto stability = numbers_at(model.record, "stability");
  for (Component& each : page.components) each.stability = stability.at(each.number - 1);
}

}  // namespace detail::reporting

DNMF_INLINE void detail::check_report(const Settings& settings, Shape matrix) {
  if (settings.has("top") && settings.integer("top") < 1) {
    refuse(option("top"), " must be 1 or more, not ", settings.integer("top"));
  }
  reporting::image_axis(settings, matrix);
}

DNMF_INLINE std::string detail::report_of(ModelState& model, const Settings& settings) {
  using namespace reporting;
  Page page = page_about(model);
  model.with_factors([&](const auto& factors) { add_factors(model, settings, factors, page); });
  return together(model.context.comm, [&]() -> std::string {
    add_history(model.record, page);
    model.record.contains("reasons") ? add_search(model, page) : add_outcome(model.record, page);
    // Labels and paths may be in any encoding. Bytes that are not UTF-8 get replacement characters.
    return Json::parse(json_text(page.html()));
  });
}

}  // namespace dnmf
