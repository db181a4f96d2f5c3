// Every option of every front end, by name. The table itself is in settings/table.hpp.
#pragma once

#include <dnmf/core/option_name.hpp>
#include <dnmf/runtime/data/labelled_matrix.hpp>
#include <dnmf/runtime/linkage.hpp>

#include <map>

namespace dnmf {

class Settings;
struct Terms;

/// One row of the table. A name has several rows if its meaning or its default depends on the verb.
struct Setting {
  enum class Type {
    flag,
    integer,
    real,
    text,
    size,   ///< bytes, as a number or as text such as "512M"
    path,   ///< of a file or a folder
    matrix  ///< the path of a matrix, or a LabelledMatrix
  };
  enum class Topic {
    input,        ///< which matrix it is, and how to read it; fixed when a Dataset is made
    preparation,  ///< what is done to the matrix before it is fitted
    model,        ///< what defines the model; `transform` takes these from it unless they are set
    fitting,      ///< how the factors are found
    search,       ///< how the rank is found
    placement,    ///< where and in what pieces the work runs
    output,       ///< what is written, and where
    job           ///< the imagined job of `plan`, or the matrix of `generate`
  };

  std::string name;  ///< in lower case, with underscores
  Type type = Type::text;
  std::string default_value;  ///< as text; empty if there is none
  std::vector<std::string> verbs;
  Topic topic = Topic::fitting;
  std::string help;
  std::vector<std::string> choices{};  ///< if any, the only values allowed, in any letter case
  /// Where it stands for a penalty or a constraint, this adds that to the terms on W or on H.
  void (*add_term)(const Settings&, std::string_view name, Terms& on_w, Terms& on_h) = nullptr;

  bool is_for(std::string_view verb) const { return std::ranges::count(verbs, verb) > 0; }
  bool defines_model() const { return topic == Topic::model; }
};

/// Something that dnmf does, such as "fit".
struct Verb {
  std::string name;
  std::string summary;
  std::vector<std::string> needs;  ///< the settings that `run` can't do without
  bool is_command = true;          ///< false for one that only a program's own calls can drive
};

/// The table, in the order of the manual.
const std::vector<Setting>& all_settings();
const std::vector<Verb>& all_verbs();

/// The values of some settings; the others have their defaults. Every member throws Error for a
/// name that is not in the table. All processes must give a call the same settings.
class Settings {
 public:
  using Value = std::variant<std::monostate, bool, Index, double, std::string, LabelledMatrix>;

  Settings() = default;
  /// As in `Settings{{"rank", 8}, {"loss", "kl"}}`.
  Settings(std::initializer_list<std::pair<std::string, Value>> values);

  /// Takes a value of the setting's type, or text that spells one, and throws for any other. An
  /// empty Value or an empty text brings the default back.
  Settings& set(std::string_view name, const Value& value);
  /// These settings, overlaid with all that `more` sets.
  Settings with(const Settings& more) const;
  /// The same values, with that verb's defaults. Throws if one is set that the verb doesn't take.
  Settings for_verb(std::string_view verb) const;
  /// The verb whose defaults these are; empty for those of `fit`.
  const std::string& verb() const { return verb_; }

  /// The setting's row of the table.
  const Setting& about(std::string_view name) const;
  /// All that were set, by name.
  const std::map<std::string, Value, std::less<>>& given() const { return given_; }
  bool is_set(std::string_view name) const;
  /// Whether it is set or has a default.
  bool has(std::string_view name) const;
  Value value(std::string_view name) const;

  bool flag(std::string_view name) const;
  /// This and `real` throw if the setting has no value.
  Index integer(std::string_view name) const;
  double real(std::string_view name) const;
  /// Any value as text, which is empty if there is none.
  std::string text(std::string_view name) const;
  /// A size in bytes; 0 if there is none.
  Index bytes(std::string_view name) const;
  /// Two whole numbers above 0 around a separator, such as 1000x50 or 2:12.
  std::pair<Index, Index> pair(std::string_view name, char separator) const;

 private:
  std::map<std::string, Value, std::less<>> given_;
  std::string verb_;
};

/// A front end's spelling of an option, with a value unless that is empty.
using Speller = std::function<std::string(std::string_view name, std::string_view value)>;

/// A message or a help text for a front end's users. The library writes an option as `header` or
/// `header=yes`, and this spells each one anew. It also makes control characters harmless.
std::string respell(std::string_view message, const Speller& spell);

namespace detail {

/// Text from a file or a user, with its control characters made harmless for a terminal.
inline std::string printable(std::string words) {
  for (char& letter : words) {
    if (letter != '\n' && std::iscntrl(static_cast<unsigned char>(letter)) != 0) letter = '?';
  }
  return words;
}

/// The setting's row for a verb, or else its first row; null if there is no such setting.
const Setting* find_setting(std::string_view name, std::string_view verb = {});

/// Throws if there is none of that name.
const Verb& find_verb(std::string_view name);

}  // namespace detail
}  // namespace dnmf
