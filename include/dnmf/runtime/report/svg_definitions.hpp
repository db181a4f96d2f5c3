// Draws the charts, profiles and images of a report.
#pragma once

#include <dnmf/runtime/report/svg.hpp>
#include <dnmf/runtime/settings/settings.hpp>

#include <cmath>
#include <iomanip>
#include <map>

namespace dnmf::detail::reporting {

inline std::string opening(Index width, Index height, const std::string& title) {
  return text("<svg viewBox='0 0 ", width, " ", height, "' role='img' aria-label='", escaped(title),
              "' font-family='Helvetica,Arial,sans-serif' font-size='12'>");
}

inline std::string at(double x, double y) {
  return text(std::fixed, std::setprecision(1), x, " ", y);
}

inline std::string stroke(const std::string& path, const char* colour, const char* more = "") {
  return text("<path d='", path, "' fill='none' stroke='", colour, "' ", more, "/>");
}

inline std::string label(double x, double y, const char* anchor, const std::string& words,
                         int turn = 0) {
  return text("<text transform='translate(", at(x, y), ") rotate(", turn, ")' text-anchor='",
              anchor, "' fill='#333'>", escaped(words), "</text>");
}

/// Round-ended strokes of no length.
inline std::string spots(const std::string& path, const char* colour, double width,
                         double opacity = 1) {
  const auto look =
      text("stroke-linecap='round' stroke-width='", width, "' opacity='", opacity, "'");
  return stroke(path, colour, look.c_str());
}

DNMF_INLINE std::vector<double> round_numbers(double low, double high, double most, double least) {
  const double wanted = std::max((high - low) / most, least);
  if (!std::isnormal(wanted) || wanted < 1e-15 * std::abs(high)) return {low};
  const double power = std::pow(10, std::floor(std::log10(wanted)));
  double step = 10 * power;
  for (const double factor : {5, 2, 1}) step = factor * power >= wanted ? factor * power : step;
  std::vector<double> numbers;
  for (auto n = std::llround(std::ceil(low / step)); n * step <= high; ++n) {
    numbers.push_back(n * step);
  }
  return numbers;
}

/// Such as 0.25, 10⁸ or 2.5·10⁻⁶.
inline std::string tick_text(double value) {
  std::string plain = rounded(value, 5);
  const std::size_t e = plain.find('e');
  if (e == std::string::npos) return plain;
  constexpr std::array raised{"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"};
  std::string out = plain.starts_with("1e") ? "10" : plain.substr(0, e) + "·10";
  for (const char digit : text(std::stoi(plain.substr(e + 1)))) {
    out += digit == '-' ? "⁻" : raised[digit - '0'];
  }
  return out;
}

/// Where values fall on a chart's upright axis, and which are written there.
class Upright {
 public:
  Upright(Chart::Scale scale, const std::vector<double>& values) : scale_(scale) {
    const auto [least, most] = std::ranges::minmax(values);
    if (scale == Chart::Scale::logarithmic && !(least > 0 && most > 100 * least)) {
      scale_ = Chart::Scale::linear;
    }
    const double span = std::max(warp(most) - warp(least), 1e-4 * std::abs(warp(most)));
    const double margin = span > 0 ? 0.06 * span : 1;
    low_ = warp(least) - margin;
    high_ = warp(most) + margin;
  }

  /// From 0 at the foot to 1 at the top.
  double share(double value) const { return (warp(value) - low_) / (high_ - low_); }

  std::vector<double> ticks() const {
    if (scale_ == Chart::Scale::linear) return round_numbers(low_, high_, 6);
    std::vector<double> ticks = round_numbers(low_, high_, 6, 1);
    for (double& tick : ticks) tick = std::pow(10, tick);
    return ticks;
  }

 private:
  double warp(double value) const {
    return scale_ == Chart::Scale::logarithmic ? std::log10(value) : value;
  }

  Chart::Scale scale_;
  double low_ = 0;
  double high_ = 0;
};

DNMF_INLINE std::string escaped(const std::string& words) {
  const std::map<char, const char*> entities{
      {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}, {'\'', "&#39;"}};
  std::string safe;
  for (const char letter : printable(words)) {
    safe += entities.contains(letter) ? entities.at(letter) : std::string{letter};
  }
  return safe;
}

DNMF_INLINE std::string rounded(double value, int digits) {
  return text(std::setprecision(digits), value);
}

DNMF_INLINE std::string Chart::svg() const {
  constexpr double left = 68, right = 350, top = 10, foot = 222;
  const auto finite = [](std::vector<Point> points) {
    std::erase_if(points, [](Point point) { return !std::isfinite(point.y); });
    return points;
  };
  const auto joined = finite(line), loose = finite(dots);
  if (joined.empty()) return {};
  std::vector<double> heights = y_shown;
  for (const auto* points : {&joined, &loose}) {
    for (const Point point : *points) heights.push_back(point.y);
  }
  const Upright upright{scale, heights};
  const double margin = std::max(0.5, 0.03 * (line.back().x - line.front().x));
  const double first = line.front().x - margin, last = line.back().x + margin;
  const auto x = [&](double value) {
    return left + (right - left) * (value - first) / (last - first);
  };
  const auto y = [&](double value) { return foot + (top - foot) * upright.share(value); };
  const auto across = [&](double value) { return text("M", at(left, y(value)), "H", right); };

  std::string out = opening(360, 264, y_title + " against " + x_title);
  if (chosen)
    out += stroke(text("M", at(x(*chosen), top), "V", foot), "#fbe6d4", "stroke-width='14'");
  for (const double tick : upright.ticks()) {
    out += stroke(across(tick), "#e4e4e4") + label(left - 6, y(tick) + 4, "end", tick_text(tick));
  }
  for (const double tick : round_numbers(first, last, marks_points ? 12 : 6, 1)) {
    out += stroke(text("M", at(x(tick), foot), "v4"), "#333") +
           label(x(tick), foot + 17, "middle", text(std::llround(tick)));
  }
  out += stroke(text("M", at(left, top), "V", foot, "H", right), "#333") +
         label((left + right) / 2, foot + 36, "middle", x_title) +
         label(12, (top + foot) / 2, "middle", y_title, -90);
  if (level) out += stroke(across(*level), "#555", "stroke-dasharray='5 4'");

  std::string faint, path, marks, choice;
  for (const Point point : loose) faint += text("M", at(x(point.x), y(point.y)), "h0");
  for (const Point point : joined) {
    const std::string place = at(x(point.x), y(point.y));
    path += (path.empty() ? "M" : "L") + place;
    if (marks_points || joined.size() == 1)
      (point.x == chosen ? choice : marks) += "M" + place + "h0";
  }
  return out + spots(faint, blue, 4, 0.3) + stroke(path, blue, "stroke-width='1.8'") +
         spots(marks, blue, 6) + spots(choice, orange, 9) + "</svg>";
}

DNMF_INLINE std::string image_svg(std::span<const double> values, Shape shape) {
  constexpr int darkest = 15;
  const double most = std::ranges::max(values);
  const auto shade = [&](Index i, Index j) {
    return most > 0 ? std::lround(darkest * values[i * shape.cols + j] / most) : 0;
  };
  std::array<std::string, darkest + 1> paths;  // a stroke for each stretch of one shade
  for (Index i = 0; i < shape.rows; ++i) {
    for (Index j = 0, end = 0; j < shape.cols; j = end) {
      while (end < shape.cols && shade(i, end) == shade(i, j)) ++end;
      paths[shade(i, j)] += text("M", j, " ", i, ".5H", end);
    }
  }
  std::string out = opening(shape.cols, shape.rows, "The component as an image");
  for (int level = 1; level <= darkest; ++level) {
    const auto grey =
        text("#", std::hex, std::setfill('0'), std::setw(3), 0x111 * (darkest - level));
    if (!paths[level].empty())
      out += stroke(paths[level], grey.c_str(), "shape-rendering='crispEdges'");
  }
  return out + "</svg>";
}

}  // namespace dnmf::detail::reporting
