// Times as the CF conventions store them: a number of units since a date, in one of six calendars.
#pragma once

#include <dnmf/io/text/lines.hpp>

#include <cmath>
#include <map>

namespace dnmf::detail {

struct Date {
  Index year = 0;
  Index month = 1;
  Index day = 1;

  auto operator<=>(const Date&) const = default;
};

inline Index divide_down(Index value, Index divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

/// Numbers the days, from an origin of its own.
class Calendar {
 public:
  /// Nothing for a name that CF doesn't give.
  static std::optional<Calendar> named(const std::string& name) {
    const std::map<std::string, Kind> kinds{{"", mixed},
                                            {"standard", mixed},
                                            {"gregorian", mixed},
                                            {"julian", julian},
                                            {"noleap", no_leap},
                                            {"365_day", no_leap},
                                            {"all_leap", all_leap},
                                            {"366_day", all_leap},
                                            {"360_day", even_months},
                                            {"proleptic_gregorian", gregorian}};
    const auto found = kinds.find(lower_case(name));
    return found == kinds.end() ? std::nullopt : std::optional{Calendar{found->second}};
  }

  Index number_of(Date date) const {
    if (kind_ == even_months) return 360 * date.year + 30 * (date.month - 1) + date.day;
    // A year that begins in March ends with its leap day.
    const Index year = date.year - (date.month <= 2 ? 1 : 0);
    const Index days = 365 * year + (153 * ((date.month + 9) % 12) + 2) / 5 + date.day;
    if (kind_ == no_leap) return days;
    if (kind_ == all_leap) return days + year;
    const bool is_julian = kind_ == julian || (kind_ == mixed && date < Date{1582, 10, 15});
    return days + divide_down(year, 4) +
           (is_julian ? -2 : divide_down(year, 400) - divide_down(year, 100));
  }

  Date date_of(Index number) const {
    Date date{divide_down(number, 365), 1, 1};
    for (Index leap = 1024; leap > 0; leap /= 4) {
      while (number_of(date) > number) date.year -= leap;
      while (number_of({date.year + leap, 1, 1}) <= number) date.year += leap;
    }
    while (date.month < 12 && number_of({date.year, date.month + 1, 1}) <= number) ++date.month;
    date.day += number - number_of(date);
    if (kind_ == mixed && date.year == 1582 && date.month == 10 && date.day > 4) date.day += 10;
    return date;
  }

 private:
  enum Kind { mixed, gregorian, julian, no_leap, all_leap, even_months };

  explicit Calendar(Kind kind) : kind_(kind) {}

  Kind kind_;
};

/// Turns stored times into labels that are the same whatever the units and their origin.
class TimeUnits {
 public:
  /// Nothing unless `units` are such as "hours since 1970-01-01 00:00:00 +01:00".
  static std::optional<TimeUnits> of(const std::string& units, const std::string& calendar_name) {
    const std::string words = lower_case(units);
    const std::size_t since = words.find(" since ");
    const auto calendar = Calendar::named(calendar_name);
    if (since == std::string::npos || !calendar) return {};
    TimeUnits found{*calendar};
    if (!found.read_unit(trimmed(std::string_view{words}.substr(0, since))) ||
        !found.read_origin(trimmed(std::string_view{words}.substr(since + 7)))) {
      return {};
    }
    return found;
  }

  /// "2020-01-31", or "2020-01-31 06:00:00" with any fraction of a second. It is the roundest time
  /// within `error` of the value. Nothing for a value that is no time.
  std::optional<std::string> label(double value, double error) const {
    constexpr double most_seconds = 1e15;
    if (!(std::abs(value) * (seconds_ + 31 * day_seconds * months_) < most_seconds)) return {};
    Index day = calendar_.number_of(origin_);
    long double seconds = static_cast<long double>(value) * seconds_;
    long double unit = seconds_;
    if (months_ > 0) {
      const double months = value * months_;
      const auto whole = static_cast<Index>(std::floor(months));
      day = day_after_months(whole);
      unit = day_seconds * (day_after_months(whole + 1) - day);
      seconds = (months - std::floor(months)) * unit;
    }
    seconds += origin_seconds_;
    for (const long double step : {3600.0L, 60.0L, 1.0L, 1e-3L, 1e-6L}) {
      const long double rounded = std::round(seconds / step) * step;
      if (std::abs(rounded - seconds) > error * unit) continue;
      seconds = rounded;
      break;
    }
    const long double days = std::floor(seconds / day_seconds);
    const Index nanoseconds = std::llround((seconds - days * day_seconds) * 1e9L);
    return spelled(day + static_cast<Index>(days), nanoseconds);
  }

 private:
  static constexpr Index day_seconds = 86400;

  explicit TimeUnits(Calendar calendar) : calendar_(calendar) {}

  bool read_unit(std::string_view name) {
    const std::map<std::string_view, long double> lengths{{"week", 7 * day_seconds},
                                                          {"day", day_seconds},
                                                          {"d", day_seconds},
                                                          {"hour", 3600},
                                                          {"hr", 3600},
                                                          {"h", 3600},
                                                          {"minute", 60},
                                                          {"min", 60},
                                                          {"second", 1},
                                                          {"sec", 1},
                                                          {"s", 1},
                                                          {"millisecond", 1e-3L},
                                                          {"msec", 1e-3L},
                                                          {"ms", 1e-3L},
                                                          {"microsecond", 1e-6L},
                                                          {"us", 1e-6L},
                                                          {"nanosecond", 1e-9L},
                                                          {"ns", 1e-9L}};
    if (name.size() > 2 && name.ends_with('s')) name.remove_suffix(1);
    months_ = name == "month" ? 1 : name == "year" ? 12 : 0;
    if (lengths.contains(name)) seconds_ = lengths.at(name);
    return months_ > 0 || seconds_ > 0;
  }

  bool read_origin(std::string_view rest) {
    const auto take = [&](std::string_view marks) {
      const bool has_mark = !rest.empty() && marks.find(rest[0]) != std::string_view::npos;
      if (has_mark) rest = trimmed(rest.substr(1));
      return has_mark;
    };
    const auto number = [&] {
      const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789."));
      rest.remove_prefix(digits.size());
      return std::min(parse_number(digits).value_or(0), 1e9);
    };
    const auto clock = [&] {
      double seconds = 3600 * number();
      if (take(":")) seconds += 60 * number();
      return take(":") ? seconds + static_cast<long double>(number()) : seconds;
    };
    const Index era = take("-") ? -1 : 1;
    if (rest.empty() || !is_digit(rest[0])) return false;
    origin_.year = era * static_cast<Index>(number());
    if (take("-")) origin_.month = static_cast<Index>(number());
    if (take("-")) origin_.day = static_cast<Index>(number());
    if (take(" t")) origin_seconds_ = clock();
    rest = trimmed(rest);
    if (rest == "z" || rest == "utc" || rest == "gmt") rest = {};
    const int zone_sign = rest.starts_with('-') ? -1 : 1;
    take("+-");
    const bool is_joined = rest.size() == 4 && std::ranges::all_of(rest, is_digit);  // as in +0530
    const auto joined = static_cast<Index>(is_joined ? number() : 0);
    const Index zone_minutes = joined / 100 * 60 + joined % 100;
    origin_seconds_ -= zone_sign * (is_joined ? 60 * zone_minutes : clock());
    return rest.empty() && std::abs(origin_.year) <= 1'000'000 && origin_.month >= 1 &&
           origin_.month <= 12 && origin_.day >= 1 && origin_.day <= 31;
  }

  Index day_after_months(Index count) const {
    const Index months = origin_.month - 1 + count;
    const Index years = divide_down(months, 12);
    return calendar_.number_of({origin_.year + years, months - 12 * years + 1, origin_.day});
  }

  std::string spelled(Index day, Index nanoseconds) const {
    const auto padded = [](Index number, std::size_t width) {
      const std::string digits = std::to_string(std::abs(number));
      return (number < 0 ? "-" : "") + std::string(width - std::min(width, digits.size()), '0') +
             digits;
    };
    constexpr Index billion = 1'000'000'000;
    const Date date = calendar_.date_of(day + nanoseconds / (day_seconds * billion));
    const Index seconds = nanoseconds / billion % day_seconds;
    const Index fraction = nanoseconds % billion;
    std::string label =
        padded(date.year, 4) + '-' + padded(date.month, 2) + '-' + padded(date.day, 2);
    if (seconds == 0 && fraction == 0) return label;
    label += ' ' + padded(seconds / 3600, 2) + ':' + padded(seconds / 60 % 60, 2) + ':' +
             padded(seconds % 60, 2);
    if (fraction == 0) return label;
    return label + '.' + (fraction % 1000 == 0 ? padded(fraction / 1000, 6) : padded(fraction, 9));
  }

  Calendar calendar_;
  long double seconds_ = 0;  ///< in a unit, if it has a fixed length
  int months_ = 0;           ///< in a unit, if it has not
  Date origin_;
  long double origin_seconds_ = 0;  ///< after its midnight in UTC
};

}  // namespace dnmf::detail
