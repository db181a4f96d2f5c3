// From the text of a PTX module to a kernel's instructions.
#include "program.hpp"

#include <algorithm>
#include <deque>
#include <stdexcept>

namespace simulated::ptx {
namespace {

using Text = std::string_view;
using Tokens = std::vector<Text>;

[[noreturn]] void refuse(Text what, Text word) {
  throw std::runtime_error("PTX has " + std::string{what} + ": " + std::string{word});
}

/// Words, braces and semicolons. Other punctuation only separates them.
Tokens tokens_of(Text text) {
  Tokens tokens;
  for (std::size_t at = 0; (at = text.find_first_not_of(" \t\n,()[]|=", at)) != Text::npos;) {
    const std::size_t end = std::max(text.find_first_of(" \t\n,()[]|={};", at), at + 1);
    if (text.substr(at, 2) == "//") {
      at = text.find('\n', at);
      continue;
    }
    tokens.push_back(text.substr(at, end - at));
    at = end;
  }
  return tokens;
}

/// Such as 7, -1, 0x1f, 0f3F800000 or 0d3FF0000000000000.
Word number(Text word) {
  const bool is_float = word.starts_with("0f") || word.starts_with("0d");
  return std::stoull(std::string{word.substr(is_float ? 2 : 0)}, nullptr, is_float ? 16 : 0);
}

struct Variable {
  Text name;
  Word bytes = 0;
};

/// From a declaration such as `.param .align 8 .b8 name 16`.
Variable variable_of(std::span<const Text> words) {
  const auto type = words.begin() + (words[1] == ".align" ? 3 : 1);
  const bool is_array = type + 2 < words.end() && std::isdigit(type[2][0]) != 0;
  return {type[1], number(type->substr(2)) / 8 * (is_array ? number(type[2]) : 1)};
}

class Parser {
 public:
  explicit Parser(Text module) : module_(module) {}

  Kernel parse(Text name) {
    const Tokens tokens = definition_of(name);
    const auto body = std::ranges::find(tokens, "{");
    if (std::count(tokens.begin(), body, ".param") != 1) refuse("other than one argument", name);
    const Variable argument = variable_of({std::ranges::find(tokens, ".param"), body});
    kernel_.argument_bytes = argument.bytes;
    if (const auto most = std::find(tokens.begin(), body, ".maxntid"); most != body) {
      kernel_.most_threads = number(most[1]);
    }
    Function entry;
    entry.scopes[0][argument.name] = constant(window_of(Space::argument));
    add_body(entry, {body, tokens.end()});
    kernel_.code.push_back({.kind = Instruction::Kind::exit});
    return std::move(kernel_);
  }

 private:
  /// One inlined copy of a function.
  struct Function {
    std::deque<std::map<Text, int>> scopes{1};  ///< from the innermost to the outermost
    std::map<Text, int> labels;
    std::vector<std::pair<std::size_t, Text>> branches;
  };

  /// From the start of a function's heading to the end of its body.
  Tokens definition_of(Text name) const {
    const std::size_t at = module_.rfind(" " + std::string{name} + "(");
    if (at == Text::npos) refuse("no function", name);
    const std::size_t begin = module_.rfind('\n', at) + 1;
    std::size_t end = module_.find('{', at) + 1;
    for (int depth = 1; depth > 0; ++end) {
      depth += module_[end] == '{' ? 1 : module_[end] == '}' ? -1 : 0;
    }
    return tokens_of(module_.substr(begin, end - begin));
  }

  void add_body(Function& function, std::span<const Text> tokens) {
    for (auto at = tokens.begin(); at != tokens.end(); ++at) {
      if (*at == "{") {
        function.scopes.emplace_front();
      } else if (*at == "}") {
        function.scopes.pop_front();
      } else if (at->ends_with(':')) {
        function.labels[at->substr(0, at->size() - 1)] = static_cast<int>(kernel_.code.size());
      } else {
        const auto end = std::find(at, tokens.end(), ";");
        add_statement(function, {at, end});
        at = end;
      }
    }
    function.labels["ret"] = static_cast<int>(kernel_.code.size());
    for (const auto& [place, label] : function.branches) {
      kernel_.code[place].target = function.labels.at(label);
    }
  }

  void add_statement(Function& function, std::span<const Text> words) {
    if (words[0] == ".reg") {  // A numbered register is made when it is first used.
      for (const Text name : words.subspan(2)) function.scopes[0][name] = kernel_.registers++;
    } else if (words[0] == ".local" || words[0] == ".param") {
      const Variable variable = variable_of(words);
      function.scopes[0][variable.name] = constant(window_of(Space::local) + kernel_.local_bytes);
      kernel_.local_bytes += (variable.bytes + 15) / 16 * 16;
    } else if (words[0] == "call.uni") {
      add_call(function, words.subspan(1));
    } else if (words[0] != ".pragma") {
      add_instruction(function, words);
    }
  }

  /// The words are the result's place, the function and its arguments' places.
  void add_call(Function& caller, std::span<const Text> words) {
    const Tokens tokens = definition_of(words[1]);
    const auto body = std::ranges::find(tokens, "{");
    Function called;
    std::size_t given = 0;
    for (auto at = tokens.begin(); (at = std::find(at, body, ".param")) != body; ++at) {
      called.scopes[0][variable_of({at, body}).name] = operand(caller, words[given]);
      given += given == 0 ? 2 : 1;
    }
    add_body(called, {body, tokens.end()});
  }

  void add_instruction(Function& function, std::span<const Text> words) {
    Instruction made;
    if (words[0].starts_with('@')) {
      made.negated = words[0][1] == '!';
      made.guard = operand(function, words[0].substr(made.negated ? 2 : 1));
      words = words.subspan(1);
    }
    if (words[0] == "bra" || words[0] == "bra.uni" || words[0] == "ret") {
      made.kind = Instruction::Kind::branch;
      function.branches.emplace_back(kernel_.code.size(), words.back());
      return kernel_.code.push_back(made);
    }
    std::string shape;
    for (const Text word : words.subspan(1)) {
      const bool is_brace = word == "{" || word == "}";
      shape += is_brace ? word[0] : 'x';
      const std::size_t plus = word.find('+');
      if (plus != Text::npos) made.offset = number(word.substr(plus + 1));
      if (!is_brace) made.operands.push_back(operand(function, word.substr(0, plus)));
    }
    if (!decode(words[0], shape, made)) refuse("an unknown instruction", words[0]);
    kernel_.code.push_back(made);
  }

  int operand(Function& function, Text word) {
    if (word[0] == '-' || std::isdigit(word[0]) != 0) return constant(number(word));
    for (const auto& scope : function.scopes) {
      if (const auto found = scope.find(word); found != scope.end()) return found->second;
    }
    constexpr std::array<Text, 4> names{"%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x"};
    if (const auto* found = std::ranges::find(names, word); found != names.end()) {
      return static_cast<int>(found - names.begin());
    }
    const bool is_numbered = word[0] == '%' && std::isdigit(word.back()) != 0;
    return function.scopes.back()[word] =
               is_numbered ? kernel_.registers++ : constant(address_of(word));
  }

  /// Of the dynamic shared memory, or of one of the module's tables.
  Word address_of(Text name) {
    const std::size_t at = module_.find(" " + std::string{name} + "[");
    if (at == Text::npos) refuse("an unknown name", name);
    const std::size_t begin = module_.rfind('\n', at);
    const Tokens words = tokens_of(module_.substr(begin, module_.find(';', at) + 1 - begin));
    if (words[0] == ".extern" && words[1] == ".shared") return window_of(Space::shared);
    const auto values = std::ranges::find(words, "{");
    if (values == words.end() || words[3] != ".b8") refuse("an unknown kind of variable", name);
    std::vector<char>& memory = kernel_.constant_memory;
    const std::size_t first = (memory.size() + 15) / 16 * 16;
    memory.resize(first + variable_of(words).bytes);
    std::transform(values + 1, words.end() - 2, &memory[first], number);
    return window_of(Space::constant) + first;
  }

  int constant(Word value) {
    const auto [found, is_new] = constants_.emplace(value, ~static_cast<int>(constants_.size()));
    if (is_new) kernel_.constants.emplace_back().fill(value);
    return found->second;
  }

  Text module_;
  Kernel kernel_;
  std::map<Word, int> constants_;
};

}  // namespace

Kernel parse(std::string_view module, std::string_view name) { return Parser{module}.parse(name); }

}  // namespace simulated::ptx
