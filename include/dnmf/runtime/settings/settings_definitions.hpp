// Checks and converts the values of settings.
#pragma once

#include <dnmf/runtime/settings/settings.hpp>

#include <charconv>
#include <cmath>

namespace dnmf {
namespace detail::values {

using Value = Settings::Value;

/// ASCII letters in lower case, whatever the locale.
inline std::string lowered(std::string words) {
  for (char& letter : words) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  return words;
}

/// The shortest text that gives the value back.
inline std::string spelled(const Value& value) {
  if (const auto* words = std::get_if<std::string>(&value)) return *words;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "yes" : "no";
  if (const auto* whole = std::get_if<Index>(&value)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&value)) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), *real).ptr};
  }
  return std::holds_alternative<LabelledMatrix>(value) ? "(in memory)" : "";
}

template <class Number>
  requires std::is_arithmetic_v<Number>
std::optional<Number> number_in(std::string_view words) {
  if (words.starts_with('+')) words.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(words.data(), words.data() + words.size(), number);
  if (error != std::errc{} || end != words.data() + words.size()) return std::nullopt;
  return number;
}

/// Reads "512M" or "1.5G", in powers of 1024.
inline Index bytes_in(std::string_view name, const std::string& words) {
  double number = 0;
  const char* end = words.data() + words.size();
  std::string unit = lowered({std::from_chars(words.data(), end, number).ptr, end});
  std::erase(unit, ' ');
  if (unit.ends_with('b')) unit.resize(unit.size() - (unit.size() == 3 && unit[1] == 'i' ? 2 : 1));
  const auto power = unit.empty() ? 0 : std::string_view{" kmgtp"}.find(unit);
  const double bytes =
      unit.size() > 1 || power > 5 ? 0 : std::ldexp(number, 10 * static_cast<int>(power));
  if (std::isnan(bytes) || bytes < 1 || bytes > 0x1p62) {
    refuse(option(name), " takes a size such as 512M or 4G, not '", words, "'");
  }
  return static_cast<Index>(bytes);
}

/// For someone who means the batches that samples were measured in.
inline std::string about_batches() {
  return text(option("batches"), " cuts the matrix to save memory; for samples from several",
              " batches, give ", option("groups"));
}

/// The value in the type of the setting.
inline Value converted(const Setting& setting, const Value& value) {
  using Type = Setting::Type;
  const std::string words = spelled(value);
  const auto wanted = [&](std::string_view what) {
    return Error{Error::Kind::input,
                 text(option(setting.name), " takes ", what, ", not '", words, "'")};
  };
  const bool is_matrix = std::holds_alternative<LabelledMatrix>(value);
  if (is_matrix && setting.type != Type::matrix) refuse(option(setting.name), " takes no matrix");
  if (setting.type == Type::flag) {
    const std::string word = lowered(words);
    if (word == "yes" || word == "true" || word == "1") return true;
    if (word == "no" || word == "false" || word == "0") return false;
    throw wanted("yes or no");
  }
  if (setting.type == Type::integer) {
    if (const auto whole = number_in<Index>(words)) return *whole;
    const double real = number_in<double>(words).value_or(0.5);  // such as 1e6
    if (std::abs(real) <= 0x1p53 && real == std::floor(real)) return static_cast<Index>(real);
    if (setting.name == "batches") refuse(wanted("a whole number").what(), ". ", about_batches());
    throw wanted("a whole number");
  }
  if (setting.type == Type::real) {
    if (const auto real = number_in<double>(words)) return *real;
    throw wanted("a number");
  }
  if (setting.type == Type::size) bytes_in(setting.name, words);
  if (setting.choices.empty()) return is_matrix ? value : words;
  if (std::ranges::count(setting.choices, lowered(words)) > 0) return lowered(words);
  std::string list = setting.choices[0];
  for (std::size_t n = 1; n < setting.choices.size(); ++n) {
    list += (n + 1 == setting.choices.size() ? " or " : ", ") + setting.choices[n];
  }
  throw wanted(list);
}

template <class T>
  requires std::is_arithmetic_v<T>
T required(const Settings& settings, std::string_view name) {
  const Value value = settings.value(name);
  if (std::holds_alternative<std::monostate>(value)) refuse(option(name), " must be given");
  if (!std::holds_alternative<T>(value)) refuse(option(name), " has another type");
  return std::get<T>(value);
}

}  // namespace detail::values

DNMF_INLINE const Setting* detail::find_setting(std::string_view name, std::string_view verb) {
  const Setting* first = nullptr;
  for (const Setting& setting : all_settings()) {
    if (setting.name != name) continue;
    if (setting.is_for(verb)) return &setting;
    if (first == nullptr) first = &setting;
  }
  return first;
}

DNMF_INLINE const Verb& detail::find_verb(std::string_view name) {
  const auto found = std::ranges::find(all_verbs(), name, &Verb::name);
  if (found == all_verbs().end()) refuse("dnmf has no verb '", name, "'");
  return *found;
}

DNMF_INLINE Settings::Settings(std::initializer_list<std::pair<std::string, Value>> values) {
  for (const auto& [name, value] : values) set(name, value);
}

DNMF_INLINE Settings& Settings::set(std::string_view name, const Value& value) {
  Setting setting = about(name);
  // Until the verb is known, a choice of any verb will do.
  for (const Setting& row : all_settings()) {
    if (!verb_.empty() || row.name != name) continue;
    for (const std::string& choice : row.choices) {
      if (std::ranges::count(setting.choices, choice) == 0) setting.choices.push_back(choice);
    }
  }
  if (detail::values::spelled(value).empty()) {
    given_.erase(setting.name);
  } else {
    given_.insert_or_assign(setting.name, detail::values::converted(setting, value));
  }
  return *this;
}

DNMF_INLINE Settings Settings::with(const Settings& more) const {
  Settings all = *this;
  for (const auto& [name, value] : more.given_) all.set(name, value);
  return all;
}

DNMF_INLINE Settings Settings::for_verb(std::string_view verb) const {
  Settings empty;
  empty.verb_ = detail::find_verb(verb).name;
  for (const auto& [name, value] : given_) {
    if (!empty.about(name).is_for(verb)) detail::refuse(verb, " takes no ", detail::option(name));
  }
  return empty.with(*this);
}

DNMF_INLINE const Setting& Settings::about(std::string_view name) const {
  const Setting* setting = detail::find_setting(name, verb_);
  if (setting != nullptr) return *setting;
  detail::refuse("dnmf has no setting '", name, "'",
                 name.starts_with("batch") ? ". " + detail::values::about_batches() : "");
}

DNMF_INLINE bool Settings::is_set(std::string_view name) const {
  return given_.contains(about(name).name);
}

DNMF_INLINE bool Settings::has(std::string_view name) const {
  return is_set(name) || !about(name).default_value.empty();
}

DNMF_INLINE Settings::Value Settings::value(std::string_view name) const {
  if (const auto found = given_.find(name); found != given_.end()) return found->second;
  const Setting& setting = about(name);
  if (setting.default_value.empty()) return setting.type == Setting::Type::flag ? false : Value{};
  return detail::values::converted(setting, setting.default_value);
}

DNMF_INLINE bool Settings::flag(std::string_view name) const {
  return detail::values::required<bool>(*this, name);
}

DNMF_INLINE Index Settings::integer(std::string_view name) const {
  return detail::values::required<Index>(*this, name);
}

DNMF_INLINE double Settings::real(std::string_view name) const {
  return detail::values::required<double>(*this, name);
}

DNMF_INLINE std::string Settings::text(std::string_view name) const {
  return detail::values::spelled(value(name));
}

DNMF_INLINE Index Settings::bytes(std::string_view name) const {
  return has(name) ? detail::values::bytes_in(name, text(name)) : 0;
}

DNMF_INLINE std::pair<Index, Index> Settings::pair(std::string_view name, char separator) const {
  if (!has(name)) detail::refuse(detail::option(name), " must be given");
  const std::string words = text(name);
  const std::size_t middle = std::min(detail::values::lowered(words).find(separator), words.size());
  const auto number = [&](std::size_t first, std::size_t count) {
    const auto part = std::string_view{words}.substr(std::min(first, words.size()), count);
    return detail::values::number_in<Index>(part).value_or(0);
  };
  const std::pair both{number(0, middle), number(middle + 1, words.size())};
  if (both.first < 1 || both.second < 1) {
    detail::refuse(detail::option(name), " takes two whole numbers above 0, as in 2", separator,
                   "8, not '", words, "'");
  }
  return both;
}

DNMF_INLINE std::string respell(std::string_view message, const Speller& spell) {
  std::string out;
  for (std::size_t open = 0; (open = message.find('`')) != std::string::npos;) {
    out += message.substr(0, open);
    message.remove_prefix(open + 1);
    const std::string_view inside = message.substr(0, message.find('`'));
    const std::string_view name = inside.substr(0, inside.find('='));
    if (inside.size() == message.size() || detail::find_setting(name) == nullptr) {
      out += '`';
      continue;
    }
    out += spell(name, inside.substr(std::min(name.size() + 1, inside.size())));
    message.remove_prefix(inside.size() + 1);
  }
  return detail::printable(out.append(message));
}

}  // namespace dnmf
