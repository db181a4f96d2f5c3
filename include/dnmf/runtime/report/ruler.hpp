// What the labels of an axis say of its order, and what is written along it in a drawing.
#pragma once

#include <dnmf/io/options.hpp>
#include <dnmf/runtime/report/dates.hpp>

#include <charconv>

namespace dnmf::detail::reporting {

// These keep a page to a few megabytes, whatever the matrix.
inline constexpr Index most_bars = 120;
inline constexpr Index most_points = 500;

enum class Labelling {
  none,
  names,        ///< in no order, however smoothly the components vary along them
  numbered,     ///< names that differ only in a number that rises or falls, as band_1 and band_2 do
  identifiers,  ///< numbers that may only tell the lines apart
  scale,
  dates
};

inline bool is_monotone(const std::vector<double>& numbers) {
  return std::ranges::is_sorted(numbers) || std::ranges::is_sorted(numbers, std::greater{});
}

/// Empty unless every label is a finite number between the same two texts. Those must be empty too,
/// unless `in_words`.
inline std::vector<double> numbers_in(const std::vector<std::string>& labels, bool in_words) {
  std::vector<double> numbers;
  std::string common;
  for (const std::string& label : labels) {
    const std::size_t begin =
        in_words ? std::min(label.find_first_of("0123456789"), label.size()) : 0;
    double& number = numbers.emplace_back();
    const auto read = std::from_chars(label.data() + begin, label.data() + label.size(), number);
    const std::string rest = label.substr(0, begin) + label.substr(read.ptr - label.data());
    if (in_words && numbers.size() == 1) common = rest;
    if (read.ec != std::errc{} || !(std::abs(number) < 1e15) || rest != common) return {};
  }
  return numbers;
}

/// It goes by the first labels. Numbers that rise or fall are a scale if they have fractions, or if
/// they are few and don't just count the lines.
inline Labelling labelling_of(const LabelSource& source, Index count) {
  if (!source) return Labelling::none;
  const std::vector<std::string> labels = source({0, std::min(count, 8_KiB)});
  if (const auto numbers = numbers_in(labels, false); !numbers.empty()) {
    const bool are_whole =
        std::ranges::all_of(numbers, [](double x) { return x == std::floor(x); });
    const bool is_scale = !are_whole || (count <= most_bars && numbers[0] > 1);
    return is_monotone(numbers) && is_scale ? Labelling::scale : Labelling::identifiers;
  }
  if (!dates_in(labels).empty()) return Labelling::dates;
  const auto numbers = numbers_in(labels, true);
  return !numbers.empty() && is_monotone(numbers) ? Labelling::numbered : Labelling::names;
}

/// The first letters of a text, with an ellipsis if it has more than `most`.
inline std::string shortened(const std::string& words, Index most) {
  for (std::size_t at = 0; at < words.size(); ++at) {
    const bool begins_letter = (static_cast<unsigned char>(words[at]) & 0xc0U) != 0x80;
    if ((begins_letter && most-- == 0) || at > 1_KiB) return words.substr(0, at) + "…";
  }
  return words;
}

/// For `cells` drawn cells, which share `count` lines evenly. Dates and numbers give the cells
/// their places on a line, so that uneven steps and gaps show. Otherwise the cells are evenly
/// spaced.
inline Ruler ruler_of(const LabelSource& source, Index count, Index cells, bool is_line) {
  Ruler ruler;
  std::vector<std::string> labels;
  for (Index cell = 0; cell < cells; ++cell) {
    const Index middle = (2 * cell + 1) * count / (2 * cells);
    ruler.places.push_back(middle);
    if (source) labels.push_back(source({middle, middle + 1}).at(0));
  }
  const auto numbers = is_line ? numbers_in(labels, false) : std::vector<double>{};
  const auto days = is_line && numbers.empty() ? dates_in(labels) : std::vector<double>{};
  const auto& given = days.empty() ? numbers : days;
  // Dates in any order can be sorted, unless neighbours have been averaged.
  const bool are_places = !given.empty() && std::ranges::min(given) < std::ranges::max(given) &&
                          (is_monotone(given) || (!days.empty() && cells == count));
  if (are_places) ruler.places = given;
  const auto [first, last] = std::ranges::minmax(ruler.places);
  if (are_places && !days.empty()) {
    ruler.ticks = date_ticks(first, last);
  } else if (are_places || !source) {
    for (const double x : round_numbers(first, last, 7, are_places ? 0 : 1)) {
      ruler.ticks.push_back({x, rounded(x, 9)});
    }
  }
  if (ruler.ticks.size() < 2 && source && (!are_places || is_monotone(given))) {
    const auto at_line = [&](Index line, double place) {
      return Tick{place, shortened(source({line, line + 1}).at(0), 24)};
    };
    ruler.ticks = {at_line(0, ruler.places.front()), at_line(count - 1, ruler.places.back())};
  }
  if (is_line) return ruler;
  for (const std::string& label : labels) ruler.names.push_back(shortened(label, 22));
  return ruler;
}

}  // namespace dnmf::detail::reporting
