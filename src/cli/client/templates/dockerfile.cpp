#include "cli/client/templates/dockerfile.h"

#include <algorithm>
#include <array>
#include <boost/json/parse.hpp>
#include <set>

#include "base/text.h"
#include "cli/client/output.h"
#include "cli/client/templates/instructions.h"
#include "cli/client/templates/words.h"
#include "cli/typed_text.h"

namespace airlock::cli {
namespace {

using Argv = std::vector<std::string>;

constexpr size_t max_label_bytes = 100;

bool is_among(std::string_view word, std::string_view words) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

std::string platform() { return fmt::format("linux/{}", guest_architecture); }

// What may be used before FROM without being declared.
Scope platform_arguments() {
  Scope scope{.is_complete = true};
  for (const std::string side : {"BUILD", "TARGET"}) {
    scope.variables[side + "PLATFORM"] = platform();
    scope.variables[side + "OS"] = "linux";
    scope.variables[side + "ARCH"] = std::string(guest_architecture);
  }
  return scope;
}

std::string label_of(const Instruction& instruction) {
  std::string label = fmt::format("line {}: {}", instruction.line, instruction.keyword);
  for (const auto& flag : instruction.flags) label += " " + flag;
  for (const auto word : split_words(instruction.text, '\\')) label.append(" ").append(word);
  return printable(label, max_label_bytes);
}

// As in Docker, what is not a JSON list of strings is meant for a shell.
std::optional<Argv> json_form(std::string_view text) {
  if (!text.starts_with('[')) return std::nullopt;
  boost::system::error_code error;
  const auto list = boost::json::parse(text, error);
  if (error) return std::nullopt;
  Argv argv;
  for (const auto& item : list.get_array()) {
    if (!item.is_string()) return std::nullopt;
    argv.emplace_back(item.get_string());
  }
  return argv;
}

std::string_view after_first_word(std::string_view text) {
  return trim(text.substr(std::min(text.find_first_of(" \t"), text.size())));
}

// Docker would give it to a shell, to fail later and more darkly. `[ "$a" = b ]` is a shell's.
bool is_mistyped_list(std::string_view text) {
  if (!text.starts_with('[') || !text.ends_with(']') || json_form(text)) return false;
  const auto items = trim(text.substr(1));
  const auto first = items.substr(0, items.find_first_of(" \t"));
  const bool is_spaced = !text.substr(1).starts_with(items);
  return std::ranges::any_of(
      std::array{"\"", "'", "“", "”", "‘", "’"}, [&](const std::string& quote) {
        return is_spaced ? first.ends_with(quote + ",") : first.starts_with(quote);
      });
}

// The server gives every command to bash.
std::string as_script(const Argv& argv) {
  if (argv.empty()) return "";
  std::string script = "exec";
  for (const auto& word : argv) script += " " + shell_quote(word);
  return script;
}

std::string run_as_program(std::string_view text) {
  return fmt::format(R"(script=$(mktemp) && trap 'rm -f "$script"' EXIT && )"
                     R"(printf %s {} >"$script" && chmod +x "$script" && "$script")",
                     shell_quote(text));
}

bool is_remote(std::string_view source) {
  return source.find("://") != std::string_view::npos || source.starts_with("git@");
}

class Interpreter {
 public:
  Interpreter(char escape, const BuildArguments& arguments)
      : escape_(escape), arguments_(arguments) {}

  Result<void> follow(const Instruction& instruction) {
    struct Rule {
      std::string_view keyword;
      Result<void> (Interpreter::*follow)(const Instruction&);
      std::string_view flags = {};
    };
    static constexpr auto rules = std::to_array<Rule>({
        {"ADD", &Interpreter::copy, "--chmod --chown --link"},
        {"ARG", &Interpreter::declare_arguments},
        {"CMD", &Interpreter::set_command},
        {"COPY", &Interpreter::copy, "--chmod --chown --link"},
        {"ENTRYPOINT", &Interpreter::set_entrypoint},
        {"ENV", &Interpreter::set_variables},
        {"FROM", &Interpreter::set_base, "--platform"},
        {"HEALTHCHECK", &Interpreter::set_health_check,
         "--interval --retries --start-interval --start-period --timeout"},
        {"RUN", &Interpreter::run},
        {"SHELL", &Interpreter::set_shell},
        {"USER", &Interpreter::set_user_or_folder},
        {"WORKDIR", &Interpreter::set_user_or_folder},
    });

    const std::string& keyword = instruction.keyword;
    if (is_among(keyword, "EXPOSE LABEL MAINTAINER STOPSIGNAL VOLUME")) return ok();
    if (keyword == "ONBUILD") return fail(Code::unsupported, "ONBUILD is not supported");
    const auto rule = std::ranges::find(rules, keyword, &Rule::keyword);
    if (keyword.find("\u00A0") != std::string::npos) {
      return fail(Code::invalid_argument, "it has a no-break space; use a plain one");
    }
    if (rule == rules.end()) {
      return fail(Code::invalid_argument, "{} is not an instruction", printable(keyword, 60));
    }
    if (!has_base() && !is_among(keyword, "ARG FROM")) {
      return fail(Code::invalid_argument, "{} must come after FROM", keyword);
    }
    for (const auto& flag : instruction.flags) {
      const std::string name = flag.substr(0, flag.find('='));
      if (is_among(name, rule->flags)) continue;
      return fail(Code::unsupported, "{} {} is not supported", keyword, printable(name, 60));
    }
    if (instruction.text.empty()) {
      return fail(Code::invalid_argument, "{} needs something after it", keyword);
    }
    const std::string_view text = instruction.text;
    if (is_mistyped_list(keyword == "HEALTHCHECK" ? after_first_word(text) : text)) {
      return fail(Code::invalid_argument,
                  R"(the list is not JSON: write ["a", "b"], with straight double quotes, )"
                  R"(\\ for a backslash, and no comma at its end)");
    }
    return (this->*rule->follow)(instruction);
  }

  Result<Recipe> finish() && {
    if (!has_base()) return fail(Code::invalid_argument, "there is no FROM line");
    Argv start = entrypoint_;
    if (entrypoint_takes_command_) start.insert(start.end(), command_.begin(), command_.end());
    if (names_start_) recipe_.start = as_script(start);
    for (const auto& [name, value] : arguments_) {
      if (!declared_.contains(name)) recipe_.unused_arguments.push_back(name);
    }
    return std::move(recipe_);
  }

 private:
  bool has_base() const { return !recipe_.base.empty(); }

  Result<Word> read(std::string_view text, Quotes quotes = Quotes::special) const {
    return read_word(text, escape_, has_base() ? stage_ : before_base_, quotes);
  }

  Result<std::string> value_of(std::string_view text, Quotes quotes = Quotes::special) const {
    TRY_LET(word, read(text, quotes));
    return word.value;
  }

  // Empty if the flag is not there.
  Result<Word> read_flag(const Instruction& instruction, const std::string& name) const {
    for (const auto& flag : instruction.flags) {
      if (flag.starts_with(name + "=")) return read(flag.substr(name.size() + 1));
      if (flag == name) return fail(Code::invalid_argument, "write {}=VALUE", name);
    }
    return Word();
  }

  void add_step(const Instruction& instruction, Argv arguments) {
    recipe_.steps.push_back({label_of(instruction), instruction.keyword, std::move(arguments)});
  }

  Argv through_shell(std::string_view script) const {
    Argv argv = shell_;
    argv.emplace_back(script);
    return argv;
  }

  Argv argv_of(std::string_view text) const {
    return json_form(text).value_or(through_shell(text));
  }

  Result<void> set_base(const Instruction& instruction) {
    if (has_base()) {
      return fail(Code::unsupported,
                  "a second FROM makes a multi-stage build, which is not supported; build the "
                  "image elsewhere and use --image");
    }
    const auto words = split_words(instruction.text, escape_);
    if (words.size() != 1 && (words.size() != 3 || to_lower(words[1]) != "as")) {
      return fail(Code::invalid_argument, "write FROM IMAGE, or FROM IMAGE AS NAME");
    }
    TRY_LET(flag, read_flag(instruction, "--platform"));
    TRY_LET(wanted, flag.value);
    if (!wanted.empty() && wanted != platform() && wanted != "linux/x86_64") {
      return fail(Code::unsupported, "sandboxes run {}, not {}", platform(), printable(wanted, 60));
    }
    TRY_LET(base, value_of(words[0]));
    if (base.empty() || base.ends_with(':')) {
      return fail(Code::invalid_argument, "{} comes to \"{}\"; is a --build-arg missing?",
                  printable(words[0], 100), printable(base, 100));
    }
    recipe_.base = base;
    recipe_.base_label = label_of(instruction);
    return ok();
  }

  Result<std::optional<Word>> argument_value(const std::string& name, std::string_view word) const {
    if (arguments_.contains(name)) return Word::literal(arguments_.at(name));
    if (word.size() > name.size()) return read(word.substr(name.size() + 1));
    if (!before_base_.variables.contains(name)) return std::nullopt;
    TRY_LET(inherited, before_base_.variables.at(name));
    return Word::literal(inherited);
  }

  Result<void> declare_arguments(const Instruction& instruction) {
    for (const auto word : split_words(instruction.text, escape_)) {
      const std::string name(word.substr(0, word.find('=')));
      if (name.empty()) return fail(Code::invalid_argument, "write ARG NAME, or ARG NAME=default");
      declared_.insert(name);
      TRY_LET(given, argument_value(name, word));
      if (!has_base()) {
        if (given) before_base_.variables[name] = given->value;
      } else if (given) {
        if (!set_by_env_.contains(name)) stage_.variables[name] = given->value;
        add_step(instruction, {name, given->for_server});
      } else {
        stage_.variables.try_emplace(name, "");
      }
    }
    return ok();
  }

  Result<void> set_variables(const Instruction& instruction) {
    const std::string_view text = instruction.text;
    const auto words = split_words(text, escape_);
    std::vector<std::pair<std::string_view, std::string_view>> pairs;
    if (words.size() > 1 && words[0].find('=') == std::string_view::npos) {
      pairs.emplace_back(words[0], trim(text.substr(words[0].size())));
    } else {
      for (const auto word : words) {
        const size_t equals = word.find('=');
        if (equals == std::string_view::npos) {
          return fail(Code::invalid_argument,
                      "{} has no value: write NAME=value, and quote a value that has spaces",
                      printable(word, 60));
        }
        pairs.emplace_back(word.substr(0, equals), word.substr(equals + 1));
      }
    }

    // Every value sees the variables as they were before this line.
    Scope after = stage_;
    Argv arguments;
    for (const auto& [name_text, value_text] : pairs) {
      TRY_LET(name, value_of(name_text));
      if (name.empty()) return fail(Code::invalid_argument, "a variable's name is empty");
      TRY_LET(word, read(value_text));
      after.variables[name] = word.value;
      set_by_env_.insert(name);
      arguments.insert(arguments.end(), {name, word.for_server});
    }
    stage_ = std::move(after);
    add_step(instruction, std::move(arguments));
    return ok();
  }

  Result<void> set_user_or_folder(const Instruction& instruction) {
    TRY_LET(word, read(instruction.text));
    add_step(instruction, {word.for_server});
    return ok();
  }

  std::string script_of(const Instruction& instruction) const {
    const auto& heredocs = instruction.heredocs;
    if (heredocs.empty()) return as_script(argv_of(instruction.text));
    std::string unspaced = instruction.text;
    std::erase(unspaced, ' ');
    if (unspaced == heredocs[0].opener) {
      const std::string& body = heredocs[0].body;
      return body.starts_with("#!") ? run_as_program(body) : as_script(through_shell(body));
    }
    std::string script = instruction.text + "\n";
    for (const auto& heredoc : heredocs) script += heredoc.body + heredoc.name + "\n";
    return as_script(through_shell(script));
  }

  Result<void> run(const Instruction& instruction) {
    const std::string script = script_of(instruction);
    if (script.empty()) return fail(Code::invalid_argument, "RUN needs a command");
    add_step(instruction, {script});
    return ok();
  }

  Result<std::string> read_mode(const Instruction& instruction) const {
    TRY_LET(flag, read_flag(instruction, "--chmod"));
    TRY_LET(text, flag.value);
    if (text.empty()) return "";
    const auto mode = parse_integer<unsigned>(text, 8);
    if (mode && *mode <= 07777) return fmt::format("{:04o}", *mode);
    return fail(Code::unsupported, "--chmod takes an octal mode such as 755, not \"{}\"",
                printable(text, 60));
  }

  Result<CopySources> read_sources(const Instruction& instruction, const Argv& words) const {
    CopySources sources{.refuses_archives = instruction.keyword == "ADD"};
    for (const auto& heredoc : instruction.heredocs) {
      if (heredoc.name.find('/') != std::string::npos || is_among(heredoc.name, ". ..") ||
          std::ranges::count(words, heredoc.opener) == 0) {
        return fail(Code::invalid_argument, "write {} <<NAME DESTINATION", instruction.keyword);
      }
      TRY_LET(contents, heredoc.is_quoted ? heredoc.body : value_of(heredoc.body, Quotes::plain));
      sources.inline_files.push_back({heredoc.name, contents});
    }
    for (const auto& word : words) {
      if (std::ranges::count(instruction.heredocs, word, &Heredoc::opener) > 0) continue;
      TRY_LET(pattern, value_of(word));
      if (is_remote(pattern)) {
        return fail(Code::unsupported, "{} of a URL is not supported; download it with RUN",
                    instruction.keyword);
      }
      if (pattern.empty()) {
        return fail(Code::invalid_argument, "the source {} is empty; is a --build-arg missing?",
                    printable(word, 100));
      }
      sources.patterns.push_back(pattern);
    }
    return sources;
  }

  Result<void> copy(const Instruction& instruction) {
    const auto plain = split_words(instruction.text, escape_);
    Argv words = json_form(instruction.text).value_or(Argv(plain.begin(), plain.end()));
    if (words.size() < 2) {
      return fail(Code::invalid_argument, "{} needs a source and a destination",
                  instruction.keyword);
    }
    TRY_LET(destination, read(words.back()));
    words.pop_back();
    TRY_LET(sources, read_sources(instruction, words));
    TRY_LET(owner, read_flag(instruction, "--chown"));
    TRY_LET(mode, read_mode(instruction));
    recipe_.steps.push_back({label_of(instruction),
                             "COPY",
                             {destination.for_server, owner.for_server, mode},
                             std::move(sources)});
    return ok();
  }

  Result<void> set_shell(const Instruction& instruction) {
    shell_ = json_form(instruction.text).value_or(Argv());
    if (!shell_.empty()) return ok();
    return fail(Code::invalid_argument, R"(SHELL takes a JSON list, such as ["/bin/bash", "-c"])");
  }

  Result<void> set_command(const Instruction& instruction) {
    command_ = argv_of(instruction.text);
    names_start_ = true;
    return ok();
  }

  Result<void> set_entrypoint(const Instruction& instruction) {
    entrypoint_ = argv_of(instruction.text);
    names_start_ = true;
    entrypoint_takes_command_ = json_form(instruction.text).has_value();
    return ok();
  }

  Result<void> set_health_check(const Instruction& instruction) {
    const std::string_view text = instruction.text;
    const std::string kind = to_lower(text.substr(0, text.find_first_of(" \t")));
    const auto command = after_first_word(text);
    if (kind != (command.empty() ? "none" : "cmd")) {
      return fail(Code::invalid_argument, "write HEALTHCHECK CMD COMMAND, or HEALTHCHECK NONE");
    }
    recipe_.ready = command.empty() ? "" : as_script(argv_of(command));
    return ok();
  }

  char escape_;
  const BuildArguments& arguments_;
  Scope before_base_ = platform_arguments();
  Scope stage_;
  std::set<std::string> declared_, set_by_env_;
  Argv shell_ = {"/bin/sh", "-c"};
  Argv entrypoint_, command_;
  bool entrypoint_takes_command_ = true;
  bool names_start_ = false;
  Recipe recipe_;
};

}  // namespace

Result<Recipe> parse_dockerfile(std::string_view bytes, const BuildArguments& arguments) {
  TRY_LET(text, decode_text_file(bytes));
  TRY_LET(instructions, read_instructions(text));
  Interpreter interpreter(instructions.escape, arguments);
  for (const auto& instruction : instructions.all) {
    const auto followed = interpreter.follow(instruction);
    if (!followed) return wrap(followed.error(), "line {}", instruction.line);
  }
  return std::move(interpreter).finish();
}

}  // namespace airlock::cli
