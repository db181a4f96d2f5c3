// Paths that name several files: lists and patterns.
#pragma once

#include <dnmf/core/error.hpp>

#include <glob.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace dnmf {
namespace detail {

/// Whether two names differ only in their digits, as "s1" and "s2" do.
inline bool are_numbered_alike(std::string_view one, std::string_view another) {
  const auto is_numeral = [](char letter) { return letter >= '0' && letter <= '9'; };
  std::array stems{std::string{one}, std::string{another}};
  return std::erase_if(stems[0], is_numeral) > 0 && std::erase_if(stems[1], is_numeral) > 0 &&
         stems[0] == stems[1];
}

/// A name as its numbers, each after the text before it. The text after the last has −1.
using NameParts = std::vector<std::pair<std::string, double>>;

/// With `decimals`, "t_0.25" has one number. "1.2.3" always has three.
inline NameParts parts_of_name(const std::string& name, bool decimals) {
  constexpr const char* digits = "0123456789";
  NameParts parts;
  std::size_t at = 0;
  for (std::size_t first = 0; (first = name.find_first_of(digits, at)) != std::string::npos;) {
    const std::string run =
        name.substr(first, name.find_first_not_of(".0123456789", first) - first);
    const bool is_decimal =
        decimals && !(first == at + 1 && name[at] == '.' && at > 0) &&
        std::count(run.begin(), run.begin() + run.find_last_of(digits), '.') == 1;
    const std::size_t size =
        is_decimal ? run.find_last_of(digits) + 1 : std::min(run.find('.'), run.size());
    double number = 0;
    const char* const end = std::from_chars(run.data(), run.data() + size, number).ptr;
    parts.emplace_back(name.substr(at, first - at), number);
    at = first + (end - run.data());
  }
  parts.emplace_back(name.substr(at), -1);
  return parts;
}

/// The order in which part_9 comes before part_10, and t_0.25 before t_0.5. Where two names would
/// then be equal, as "2.1" and "2.10", their points part whole numbers.
inline void sort_naturally(std::span<std::filesystem::path> paths) {
  std::vector<std::pair<NameParts, std::filesystem::path>> keyed;
  for (const bool decimals : {true, false}) {
    keyed.clear();
    for (const auto& path : paths) keyed.emplace_back(parts_of_name(path.native(), decimals), path);
    std::ranges::sort(keyed);
    const auto are_confused = [](const auto& one, const auto& next) {
      return one.first == next.first && one.second != next.second;
    };
    if (std::ranges::adjacent_find(keyed, are_confused) == keyed.end()) break;
  }
  for (std::size_t n = 0; n < paths.size(); ++n) paths[n] = std::move(keyed[n].second);
}

/// The files that a path names. Unless a file has that very name, each of its lines is a path or a
/// pattern, as a shell's, whose matches come in natural order. Throws for a pattern with none.
inline std::vector<std::filesystem::path> files_named(const std::filesystem::path& path) {
  const std::string& all = path.native();
  std::error_code ignored;
  if (all.find_first_of("*?[\n") == std::string::npos || exists(path, ignored)) return {path};
  std::vector<std::filesystem::path> files;
  for (std::size_t at = 0; at < all.size();) {
    const std::string line = all.substr(at, all.find('\n', at) - at);
    at += line.size() + 1;
    if (line.find_first_of("*?[") == std::string::npos || std::filesystem::exists(line, ignored)) {
      if (!line.empty()) files.emplace_back(line);
      continue;
    }
    glob_t found{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> owner{&found, ::globfree};
    if (::glob(line.c_str(), GLOB_NOSORT, nullptr, &found) != 0) refuse("no file matches ", line);
    const auto first = files.insert(files.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    sort_naturally({first, files.end()});
  }
  if (files.empty()) refuse("the list of files is empty");
  return files;
}

}  // namespace detail

/// One path that names several files, in this order, for any call that reads a matrix.
/// `ReadOptions::stack`, or the setting `stack`, says how they lie.
inline std::filesystem::path file_list(std::span<const std::filesystem::path> paths) {
  std::string lines;
  for (const std::filesystem::path& path : paths) (lines += lines.empty() ? "" : "\n") += path;
  return lines;
}

/// Undoes a shell's order: each run of paths that differ only in their numbers is sorted by them.
inline std::vector<std::filesystem::path> in_natural_order(
    std::vector<std::filesystem::path> paths) {
  const auto words_of = [](const std::filesystem::path& path) {
    std::vector<std::string> words;
    for (auto& part : detail::parts_of_name(path.native(), true))
      words.push_back(std::move(part.first));
    return words;
  };
  for (auto first = paths.begin(); first != paths.end();) {
    const auto last = std::find_if(first + 1, paths.end(), [&](const std::filesystem::path& path) {
      return words_of(*first) != words_of(path);
    });
    detail::sort_naturally({std::exchange(first, last), last});
  }
  return paths;
}

}  // namespace dnmf
