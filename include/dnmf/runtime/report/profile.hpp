// Draws a component's weights along an axis, as a line or as bars.
#pragma once

#include <dnmf/runtime/report/svg_definitions.hpp>

#include <numeric>

namespace dnmf::detail::reporting {

class ProfileDrawing {
 public:
  explicit ProfileDrawing(const Profile& profile)
      : profile_(profile), ruler_(profile.ruler), count_(std::ssize(profile.values)) {
    const auto [first, last] = std::ranges::minmax(ruler_.places);
    const double margin = profile.is_line && last > first ? 0 : 0.6;
    first_ = first - margin;
    last_ = last + margin;
    // An interval may be far higher than any value, or have no upper end. It is then cut off.
    const double highest = std::ranges::max(profile.values);
    most_ = highest;
    for (const double high : profile.high) {
      if (std::isfinite(high)) most_ = std::max(most_, std::min(high, 2 * highest));
    }
    if (!(most_ > 0 && std::isfinite(most_))) most_ = 1;
  }

  std::string svg() const {
    std::string out = label(left, 12, "start", profile_.title);
    for (const double tick : heights()) {
      out += stroke(text("M", at(left, y(tick)), "H", right_), "#e4e4e4") +
             label(left - 5, y(tick) + 4, "end", tick_text(tick));
    }
    out += stroke(text("M", at(left, foot), "H", right_), "#333");
    out += profile_.is_line ? line() : bars();
    if (ruler_.names.empty() || step() < least_named_step) {
      return opening(profile_.width, foot + 22, profile_.title) + out + ticks() + "</svg>";
    }
    const double size = std::min(11.0, step());
    std::size_t longest = 0;
    out += text("<g font-size='", rounded(size), "'>");
    for (Index i = 0; i < count_; ++i) {
      out += label(x(ruler_.places[i]) + size / 3, foot + 4, "end", ruler_.names[i], -90);
      longest = std::max(longest, ruler_.names[i].size());
    }
    const auto height = std::llround(foot + 10 + 0.64 * size * std::min<std::size_t>(longest, 30));
    return opening(profile_.width, height, profile_.title) + out + "</g></svg>";
  }

 private:
  static constexpr double left = 58, top = 22, foot = 112;
  static constexpr int decades = 4;  ///< of a logarithmic scale

  double x(double place) const {
    return left + (right_ - left) * (place - first_) / (last_ - first_);
  }
  double y(double value) const {
    const double share = value < most_ ? value / most_ : 1;
    if (!profile_.is_logarithmic) return foot - (foot - top) * share;
    return top + (foot - top) * (share > 0 ? std::min(-std::log10(share) / decades, 1.0) : 1);
  }
  double step() const { return (right_ - left) / count_; }

  /// The values that are written on the upright axis.
  std::vector<double> heights() const {
    if (!profile_.is_logarithmic) return round_numbers(0, most_, 5);
    std::vector<double> all(decades);
    for (int n = 0; n < decades; ++n) all[n] = std::pow(10, std::floor(std::log10(most_)) - n);
    return all;
  }

  /// The cells from left to right, in stretches that have no wide gap within them.
  std::vector<std::vector<Index>> stretches() const {
    const std::vector<double>& places = ruler_.places;
    std::vector<Index> order(count_);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](Index i) { return std::pair{places[i], i}; });
    const double wide = (last_ - first_) * std::max(0.02, 5.0 / count_);
    std::vector<std::vector<Index>> all;
    for (const Index i : order) {
      if (all.empty() || places[i] - places[all.back().back()] > wide) all.emplace_back();
      all.back().push_back(i);
    }
    return all;
  }

  std::string line() const {
    std::string path, band;
    for (std::vector<Index>& cells : stretches()) {
      const auto through = [&](std::span<const double> values) {
        std::string points;
        for (const Index i : cells) points += " " + at(x(ruler_.places[i]), y(values[i]));
        return points;
      };
      path += "M" + through(profile_.values) + "h0";
      if (profile_.high.empty()) continue;
      band += "M" + through(profile_.high);
      std::ranges::reverse(cells);
      band += through(profile_.low) + "Z";
    }
    if (!band.empty())
      band = text("<path d='", band, "' fill='", profile_.colour, "' opacity='0.3'/>");
    return band + stroke(path, profile_.colour,
                         "stroke-width='1.2' stroke-linejoin='round' stroke-linecap='round'");
  }

  std::string bars() const {
    std::string path, whiskers;
    for (Index i = 0; i < count_; ++i) {
      const auto between = [&](double low, double high) {
        const double length = y(low) - y(high);
        return length < 0.05 ? ""
                             : text("M", at(x(ruler_.places[i]), y(low)), "v-", rounded(length));
      };
      path += between(0, profile_.values[i]);
      if (!profile_.high.empty()) whiskers += between(profile_.low[i], profile_.high[i]);
    }
    const std::string look = text("stroke-width='", rounded(std::min(0.75 * step(), 40.0)), "'");
    return stroke(path, profile_.colour, look.c_str()) +
           (whiskers.empty() ? "" : stroke(whiskers, "#000", "stroke-width='1.2'"));
  }

  std::string ticks() const {
    std::string out;
    for (const Tick& tick : ruler_.ticks) {
      const double place = x(tick.place), half = 3.4 * std::ssize(tick.text);
      out += stroke(text("M", at(place, foot), "v4"), "#333") +
             label(std::min(std::max(place, half), profile_.width - half), foot + 17, "middle",
                   tick.text);
    }
    return out;
  }

  const Profile& profile_;
  const Ruler& ruler_;
  Index count_;
  double right_ = profile_.width - 8;
  double first_ = 0;
  double last_ = 0;
  double most_ = 0;
};

inline std::string profile_svg(const Profile& profile) { return ProfileDrawing{profile}.svg(); }

}  // namespace dnmf::detail::reporting
