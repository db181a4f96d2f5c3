#include "flags.hpp"

#include <CLI/CLI.hpp>

namespace cli {
namespace {

using dnmf::Setting;

std::string long_flag(std::string_view name) {
  std::string flag = "--" + std::string{name};
  std::ranges::replace(flag, '_', '-');
  return flag;
}

/// What people call the option: its short flag or its place on the line, if it has one.
std::string usual_name(std::string_view name) {
  if (name == "rank" || name == "ranks") return "-k";
  if (name == "output") return "-o";
  return name == "input" ? "INPUT" : long_flag(name);
}

/// All names of a setting, as the parser takes them.
std::string names_of(const Setting& setting, const dnmf::Verb& verb) {
  if (setting.name == "ranks" && verb.name == "plan") return long_flag(setting.name);
  const std::string usual = usual_name(setting.name);
  return usual.size() == 2 ? usual + "," + long_flag(setting.name) : usual;
}

const char* type_name(Setting::Type type) {
  using enum Setting::Type;
  if (type == integer) return "INT";
  if (type == real) return "FLOAT";
  if (type == size) return "SIZE";
  return type == text ? "TEXT" : "PATH";
}

/// The last path of `convert` is its output.
void set_paths(std::vector<std::filesystem::path> paths, const dnmf::Verb& verb,
               dnmf::Settings& settings) {
  if (verb.name == "convert") {
    if (paths.size() < 2) throw CLI::RequiredError{"OUTPUT"};
    const std::filesystem::path output = paths.back();
    paths.pop_back();
    std::error_code ignored;
    // A shell's pattern with no output after it would have its last match overwritten.
    if (paths.size() > 1 && exists(output, ignored) &&
        output.extension() == paths.back().extension()) {
      throw dnmf::Error{dnmf::Error::Kind::input,
                        "the output " + output.string() +
                            " exists, and may be one of the inputs: remove it, or name another"};
    }
    settings.set("output", output.string());
  }
  settings.set("input", dnmf::file_list(dnmf::in_natural_order(std::move(paths))).string());
}

void declare_input(CLI::App& parser, const Setting& setting, const dnmf::Verb& verb,
                   dnmf::Settings& settings) {
  const auto set = [&](const std::vector<std::string>& words) {
    set_paths({words.begin(), words.end()}, verb, settings);
  };
  std::string help = with_flags(setting.help);
  if (verb.name == "convert")
    help += "\nThen OUTPUT. " + dnmf::Settings{}.for_verb(verb.name).about("output").help;
  parser.add_option_function<std::vector<std::string>>("INPUT", set, help)
      ->type_name("PATH")
      ->required(std::ranges::count(verb.needs, setting.name) > 0);
}

void declare(CLI::App& parser, const Setting& setting, const dnmf::Verb& verb,
             dnmf::Settings& settings) {
  if (setting.name == "input") return declare_input(parser, setting, verb, settings);
  if (setting.name == "output" && verb.name == "convert") return;
  const std::string names = names_of(setting, verb);
  const std::string help = with_flags(setting.help);
  if (setting.type == Setting::Type::flag) {
    parser.add_flag_function(
        names, [&](std::int64_t times) { settings.set(setting.name, times > 0); }, help);
    return;
  }
  const auto set = [&](const std::string& value) {
    // The -k of `plan` is a fit's rank or a search's range.
    const bool is_range =
        verb.name == "plan" && setting.name == "rank" && value.find(':') != std::string::npos;
    settings.set(is_range ? "ranks" : setting.name, value);
  };
  CLI::Option* option = parser.add_option_function<std::string>(names, set, help);
  option->type_name(type_name(setting.type));
  option->required(std::ranges::count(verb.needs, setting.name) > 0);
  if (setting.default_value != "0") option->default_str(setting.default_value);
  if (!setting.choices.empty()) option->transform(CLI::IsMember(setting.choices, CLI::ignore_case));
}

/// Throws the library's advice for a flag such as --batch or --batch-key.
void explain_batch(const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    if (word.starts_with("--batch")) dnmf::Settings{}.about(word.substr(2, word.find('=') - 2));
  }
}

}  // namespace

Request parse(int count, char** words) {
  Request request;
  CLI::App app{"Distributed non-negative matrix factorisation: A ~ W H", "dnmf"};
  app.set_version_flag("--version", "dnmf " DNMF_VERSION);
  app.require_subcommand(0, 1);
  for (const dnmf::Verb& verb : dnmf::all_verbs()) {
    if (!verb.is_command) continue;
    CLI::App* parser = app.add_subcommand(verb.name, verb.summary);
    for (const Setting& setting : dnmf::all_settings()) {
      if (setting.is_for(verb.name)) declare(*parser, setting, verb, request.settings);
    }
    parser->add_flag("-q,--quiet", request.quiet, "Print only warnings and errors");
  }
  const auto misuse = [](const std::string& what) {
    return dnmf::Error{dnmf::Error::Kind::input, what};
  };
  try {
    app.parse(count, words);
  } catch (const CLI::Success& question) {
    std::ostringstream answer;
    app.exit(question, answer);
    return {.text = answer.str()};
  } catch (const CLI::ParseError& error) {
    explain_batch({words, words + count});
    throw misuse(std::string{error.what()} + " (see --help)");
  }
  if (app.get_subcommands().empty()) throw misuse("name a command\n" + app.help());
  request.verb = app.get_subcommands().front()->get_name();
  return request;
}

std::string with_flags(std::string_view message) {
  return dnmf::respell(message, [](std::string_view name, std::string_view value) {
    return usual_name(name) + (value.empty() ? "" : " ") + std::string{value};
  });
}

}  // namespace cli
