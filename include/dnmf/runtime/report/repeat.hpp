// The commands that make a model again.
#pragma once

#include <dnmf/runtime/model/model_state.hpp>
#include <dnmf/runtime/report/page.hpp>

#include <iomanip>

namespace dnmf::detail::reporting {

/// As a POSIX shell reads it back. Bytes that a page can't show are written as escapes.
inline std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view{"_-+=:,./"}.find(letter) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  const bool is_shown = printable(word) == word && Json::parse(json_text(word)) == word;
  std::string quoted = is_shown ? "'" : "$'";
  for (const char letter : word) {
    const int byte = static_cast<unsigned char>(letter);
    quoted += !is_shown && !is_plain(letter)
                  ? text("\\", std::oct, std::setfill('0'), std::setw(3), byte)
              : letter == '\'' ? "'\\''"
                               : std::string{letter};
  }
  return quoted + "'";
}

/// Writes the commands of one model. What a program held in memory becomes a shell's variable.
class CommandWriter {
 public:
  CommandWriter(const ModelState& model, const Settings& output)
      : model_(model), record_(model.record), output_(output) {}

  /// The command lines that were typed or, for a program's calls, those that do the same.
  Repetition repetition() {
    const Json bootstrap = record_.value("bootstrap", Json::object());
    const auto typed = record_.value("command", Words{}),
               more = bootstrap.value("command", Words{});
    if (!typed.empty() && (bootstrap.empty() || !more.empty())) {
      return {as_typed(typed) + (more.empty() ? "" : "\n" + as_typed(more))};
    }
    const std::string verb = model_.settings.verb().empty() ? "fit" : model_.settings.verb();
    if (!record_.contains("input") || !find_verb(verb).is_command) return {};
    std::string lines = opening(verb) + own_flags(verb);
    if (verb == "transform" && record_.at("settings").value("model", "").empty()) {
      lines += " --model " + variable("model");
    }
    if (bootstrap.empty()) return {lines + ending(verb, "repeated"), variables_};
    Json asked = bootstrap.value("settings", bootstrap);
    asked.erase("model");
    asked["groups"] = record_.at("settings").value("groups", "");
    const bool is_kept = model_.settings.flag("keep_ranks");
    lines += " -o repeated\n" + opening("bootstrap") + " --model repeated" +
             (is_kept ? text("/rank-", record_.at("rank")) : "");
    lines += flags("bootstrap", asked);
    return {lines + ending("bootstrap", "repeated-intervals"), variables_};
  }

 private:
  using Words = std::vector<std::string>;

  std::string launcher() const {
    const int processes = record_.value("processes", 1);
    return processes > 1 ? text("mpirun -np ", processes, " dnmf") : "dnmf";
  }

  std::string as_typed(const Words& words) const {
    std::string line = launcher();
    for (const std::string& word : std::span{words}.subspan(1)) {
      if (word != "--resume") line += " " + shell_word(word);
    }
    return line;
  }

  /// The ending keeps it apart from the shell's own variables, such as GROUPS.
  std::string variable(std::string name) {
    name += "_path";
    for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
    if (std::ranges::count(variables_, name) == 0) variables_.push_back(name);
    return "\"$" + name + "\"";
  }

  /// The verb, the input, and how that is read.
  std::string opening(const std::string& verb) {
    const Json& input = record_.at("input");
    std::string line = launcher() + " " + verb;
    std::istringstream paths{input.value("path", "")};
    if (paths.view().empty()) return line + " " + variable("input");
    for (std::string path; std::getline(paths, path);) {
      line += " " + (path == in_memory ? variable("input")
                                       : shell_word(path.starts_with('-') ? "./" + path : path));
    }
    Json reading = input;
    reading.erase("format");  // This is the file's own, and not the setting of that name.
    return line + flags(verb, reading);
  }

  std::string ending(const std::string& verb, const std::string& folder) {
    Json wanted{{"report", true}};
    for (const char* name : {"format", "top", "image_shape", "image_order", "errors"}) {
      wanted[name] = json_of(output_, name);
    }
    return flags(verb, wanted) + " -o " + folder;
  }

  /// Naming a setting can matter even with its default, as a penalty of 0 does. What a transform
  /// inherits is left to its model.
  std::string own_flags(const std::string& verb) {
    Json values = record_.at("settings");
    const auto named = record_.value("named_settings", Words{});
    for (const Setting& row : all_settings()) {
      const bool is_inherited =
          verb == "transform" && row.add_term != nullptr && record_.contains("named_settings");
      if (is_inherited && std::ranges::count(named, row.name) == 0) values.erase(row.name);
    }
    return flags(verb, values, named);
  }

  /// Those of some recorded values that are settings of the verb, and are named or not its
  /// defaults.
  std::string flags(const std::string& verb, const Json& values, const Words& named = {}) {
    const Settings defaults = Settings{}.for_verb(verb);
    std::string line;
    for (const auto& [name, value] : values.items()) {
      const Setting* const row = find_setting(name, verb);
      if (row == nullptr || !row->is_for(verb) || value.is_null() || name == "device") continue;
      const bool is_blank = value.is_string() && value.get<std::string>().empty();
      const bool is_needed = std::ranges::count(named, name) > 0 && !is_blank;
      if (value == json_of(defaults, name) && !is_needed) continue;
      std::string flag = name == "rank" || name == "ranks" ? "-k" : "--" + name;
      std::ranges::replace(flag, '_', '-');
      const std::string word = value.is_string() ? value.get<std::string>() : value.dump();
      if (row->type == Setting::Type::flag) {
        line += " " + flag + (value == true ? "" : "=false");
      } else {
        line += " " + flag + (word.starts_with('-') ? "=" : " ") +
                (word == in_memory ? variable(name) : shell_word(word));
      }
    }
    return line;
  }

  static constexpr const char* in_memory = "(in memory)";

  const ModelState& model_;
  const Json& record_;
  const Settings& output_;
  Words variables_;
};

}  // namespace dnmf::detail::reporting
