// The drawings of a report. Each is a whole SVG element that needs no style sheet.
#pragma once

#include <dnmf/core/error.hpp>
#include <dnmf/runtime/linkage.hpp>

#include <array>
#include <optional>
#include <span>
#include <vector>

namespace dnmf::detail::reporting {

/// Any text, made safe between tags and inside a quoted attribute.
std::string escaped(const std::string& words);

/// To so many significant digits.
std::string rounded(double value, int digits = 3);

/// Colours that stay apart in grey and for the colour-blind.
inline constexpr const char* blue = "#1f6aa5";
inline constexpr const char* orange = "#c8591b";

struct Point {
  double x = 0;
  double y = 0;
};

struct Chart {
  enum class Scale {
    linear,
    logarithmic  ///< where the values are above 0 and span a factor of 100; else linear
  };

  std::string x_title;  ///< of whole numbers
  std::string y_title{};
  Scale scale = Scale::linear;
  std::vector<Point> line{};
  std::vector<Point> dots{};      ///< faint, behind the line
  std::vector<double> y_shown{};  ///< values that the axis must reach
  std::optional<double> level{};  ///< a dashed line across
  std::optional<double> chosen{};
  bool marks_points = true;

  /// Points that are not finite are left out.
  std::string svg() const;
};

/// At most about `most` multiples of 1, 2 or 5 times a power of ten, at least `least` apart.
std::vector<double> round_numbers(double low, double high, double most, double least = 0);

struct Tick {
  double place = 0;
  std::string text;
};

/// The level axis of a profile.
struct Ruler {
  std::vector<double> places{};  ///< of the values, in the unit of the ticks
  std::vector<Tick> ticks{};
  std::vector<std::string> names{};  ///< of bars; where they have room, they replace the ticks
};

/// The width that a bar needs for a name that can be read.
inline constexpr double least_named_step = 8.5;

struct Profile {
  std::span<const double> values;
  std::span<const double> low;  ///< the ends of their intervals, if they have any
  std::span<const double> high;
  Ruler ruler;
  bool is_line = false;  ///< or bars
  bool is_logarithmic = false;
  std::string title;
  const char* colour = blue;
  Index width = 0;
};

/// `values` row by row, from white for 0 to black for the largest.
std::string image_svg(std::span<const double> values, Shape shape);

}  // namespace dnmf::detail::reporting
