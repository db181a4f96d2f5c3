// Paths that name several files: lists and patterns.
#pragma once

#include <dnmf/core/error.hpp>

#include <glob.h>

#include <algorithm>
#include <cstring>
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

/// The order in which part_9 comes before part_10.
inline bool is_naturally_before(const std::filesystem::path& one,
                                const std::filesystem::path& another) {
  return ::strverscmp(one.c_str(), another.c_str()) < 0;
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
    std::sort(first, files.end(), is_naturally_before);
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
  for (auto first = paths.begin(); first != paths.end();) {
    const auto last = std::find_if(first + 1, paths.end(), [&](const std::filesystem::path& path) {
      return !detail::are_numbered_alike(first->native(), path.native());
    });
    std::sort(std::exchange(first, last), last, detail::is_naturally_before);
  }
  return paths;
}

}  // namespace dnmf
