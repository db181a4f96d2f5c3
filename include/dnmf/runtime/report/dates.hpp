// Reads labels as dates, and marks an axis of time.
#pragma once

#include <dnmf/runtime/report/svg.hpp>

#include <chrono>
#include <cmath>
#include <iomanip>

namespace dnmf::detail::reporting {

inline constexpr std::array<std::string_view, 12> month_names{
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

/// The numbers in a date, in the order that they are written. A month's name is one of them.
struct DateFields {
  std::vector<int> numbers{};
  std::optional<std::size_t> named_month{};
  std::optional<bool> is_afternoon{};
  bool begins_with_year = false;

  /// False if the word, which is all digits or all letters, can be no part of a date.
  bool take(std::string word) {
    if (std::isdigit(static_cast<unsigned char>(word[0])) != 0) {
      begins_with_year = numbers.empty() ? word.size() == 4 : begins_with_year;
      numbers.push_back(std::stoi(word.substr(0, 9)));
      return true;
    }
    for (char& letter : word) letter = static_cast<char>(letter | ' ');
    if (word == "am" || word == "pm") is_afternoon = word == "pm";
    if (word == "am" || word == "pm" || word == "t" || word == "z" || word == "utc") {
      return numbers.size() >= 3;
    }
    word[0] = static_cast<char>(word[0] - ' ');
    const auto month = std::ranges::find(month_names, word.substr(0, 3));
    if (month == month_names.end() || named_month || numbers.size() > 1) return false;
    named_month = numbers.size();
    numbers.push_back(static_cast<int>(month - month_names.begin()) + 1);
    return true;
  }
};

inline std::optional<DateFields> date_fields(std::string_view label) {
  const auto is_digit = [](unsigned char letter) { return std::isdigit(letter) != 0; };
  const auto is_letter = [](unsigned char letter) { return std::isalpha(letter) != 0; };
  DateFields fields;
  for (auto at = label.begin(); at != label.end();) {
    if (std::string_view{"-/.,:+ "}.find(*at) != std::string_view::npos) {
      ++at;
      continue;
    }
    const auto end = is_digit(*at) ? std::find_if_not(at, label.end(), is_digit)
                                   : std::find_if_not(at, label.end(), is_letter);
    if (end == at || !fields.take({at, end})) return std::nullopt;
    at = end;
  }
  return fields;
}

inline double day_number(int year, int month, int day) {
  using namespace std::chrono;
  const year_month_day date = std::chrono::year{year} / month / day;
  return date.ok() ? static_cast<double>(sys_days{date}.time_since_epoch().count()) : std::nan("");
}

/// In days since 1970, or NaN. It reads 2005-06, Jun 2005, 2005-06-30, 30-Jun-05 and 6/30/2005 or
/// 30.6.2005, perhaps with a time of day.
inline double date_in(std::string_view label, bool day_first) {
  const auto fields = date_fields(label);
  if (!fields || fields->numbers.size() < 2) return std::nan("");
  std::vector<int> n = fields->numbers;
  const bool has_no_day = n.size() == 2;
  n.resize(6);
  if (!fields->begins_with_year) {
    if (has_no_day) n = {n[0], 1, n[1], 0, 0, 0};
    if (fields->named_month ? fields->named_month == 1 : day_first && !has_no_day) {
      std::swap(n[0], n[1]);
    }
    std::rotate(n.begin(), n.begin() + 2, n.begin() + 3);
    const bool may_be_short = fields->named_month || label.find('/') != std::string_view::npos;
    if (n[0] < 100 && may_be_short && !has_no_day) n[0] += n[0] < 69 ? 2000 : 1900;
  } else if (has_no_day) {
    n[2] = 1;
  }
  if (fields->is_afternoon) n[3] = n[3] % 12 + (*fields->is_afternoon ? 12 : 0);
  if (n[0] < 1600 || n[0] > 2400 || n[1] > 12 || n[2] > 31 || n[3] > 24) return std::nan("");
  return day_number(n[0], n[1], n[2]) + (n[3] + (n[4] + n[5] / 60.0) / 60) / 24;
}

/// In days since 1970; empty unless every label is a date. Where the day and the month could be
/// either way round, the reading whose longest step is shorter wins.
inline std::vector<double> dates_in(const std::vector<std::string>& labels) {
  std::vector<double> best;
  double best_step = HUGE_VAL;
  for (const bool day_first : {false, true}) {
    std::vector<double> days;
    double step = 0;
    for (const std::string& label : labels) {
      const double day = date_in(label, day_first);
      if (std::isnan(day)) break;
      if (!days.empty()) step = std::max(step, std::abs(day - days.back()));
      days.push_back(day);
    }
    if (days.size() < labels.size() || step >= best_step) continue;
    best = days;
    best_step = step;
  }
  return best;
}

inline std::chrono::year_month_day date_of(double day) {
  return std::chrono::sys_days{std::chrono::days{std::llround(std::floor(day))}};
}

/// Such as "30 Jun", followed by `more`.
inline std::string day_text(double day, const std::string& more) {
  const auto date = date_of(day);
  return text(unsigned{date.day()}, " ", month_names[unsigned{date.month()} - 1], " ", more);
}

/// At most five, at round times between two days.
inline std::vector<Tick> date_ticks(double first, double last) {
  constexpr double most = 4.5, minutes_a_day = 1440, days_a_month = 30.4;
  const auto step_among = [&](std::initializer_list<int> steps, double unit) {
    const auto fits = [&](int step) { return step * unit * most >= last - first; };
    const int* const found = std::ranges::find_if(steps, fits);
    return found == steps.end() ? 0 : *found;
  };
  std::vector<Tick> ticks;
  if (const int step = step_among({1, 2, 5, 15, 30, 60, 180, 360, 720}, 1 / minutes_a_day)) {
    for (auto minute = step * std::llround(std::ceil(first * minutes_a_day / step));
         minute <= last * minutes_a_day; minute += step) {
      const double day = minute / minutes_a_day;
      const auto of_day = std::llround((day - std::floor(day)) * minutes_a_day);
      const std::string clock = text(of_day / 60, of_day % 60 < 10 ? ":0" : ":", of_day % 60);
      ticks.push_back({day, day_text(day, clock)});
    }
  } else if (const int days = step_among({1, 2, 4, 7, 14}, 1)) {
    for (auto day = std::llround(std::ceil(first)); day <= last; day += days) {
      ticks.push_back({1.0 * day, day_text(day, text(int{date_of(day).year()}))});
    }
  } else {
    const int months = step_among({1, 2, 3, 4, 6, 12, 24, 60, 120, 240, 600, 2400}, days_a_month);
    for (int month = 12 * int{date_of(first).year()} / months * months;; month += months) {
      const double day = day_number(month / 12, month % 12 + 1, 1);
      if (!(day <= last)) break;
      const std::string name = months < 12 ? text(month_names[month % 12], " ") : "";
      if (day >= first) ticks.push_back({day, text(name, month / 12)});
    }
  }
  return ticks;
}

}  // namespace dnmf::detail::reporting
