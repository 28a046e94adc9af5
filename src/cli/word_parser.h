#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <filesystem>

#include "base/text.h"
#include "cli/client/commands.h"
#include "cli/client/output.h"
#include "cli/completion.h"
#include "cli/near_words.h"

// CLI11 is slow to compile, so only main.cpp includes this.
namespace airlock::cli {

using CLI::App;
using Words = std::vector<std::string>;

// A command that passes on another's exit code fails with one that few programs use.
inline constexpr int failed = 1;
inline constexpr int misused = 2;
inline constexpr int failed_around_a_command = 125;

// Finds the command that the words name, runs it, and gives its exit code.
class WordParser {
 public:
  int run(Words words) {
    if (!words.empty() && words[0] == "__complete") {
      const auto completion = complete(grammar_of(app_), {words.begin() + 1, words.end()});
      return print_completion(layout_, completion).value_or(failed);
    }
    if (!words.empty() && words[0] == "help") {
      words.erase(words.begin());
      words.emplace_back("--help");
    }
    if (const auto stop = parse(std::move(words))) return *stop;
    const App& chosen = chosen_command();
    const auto action = actions_.find(&chosen);
    if (action == actions_.end()) {
      std::cerr << app_.help();
      return misused;
    }
    const auto exit_code = find_layout().and_then(action->second);
    if (exit_code) return *exit_code;
    tell(exit_code.error().message);
    return takes_a_command_.contains(&chosen) ? failed_around_a_command : failed;
  }

 protected:
  using Action = std::function<Result<int>()>;

  static Result<int> done(const Result<void>& outcome) {
    return outcome.map([] { return 0; });
  }

  void add_data_dir(App& command) {
    command
        .add_option("--data-dir", layout_.root, "Default: $AIRLOCK_DATA_DIR, or /var/lib/airlock")
        ->each([this](const std::string& /*path*/) { data_dir_named_ = true; })
        ->type_name("DIR");
  }

  App& add(App& parent, const std::string& name, const std::string& about, Action action) {
    App& command = *parent.add_subcommand(name, about);
    add_data_dir(command);
    if (action) actions_[&command] = std::move(action);
    return command;
  }

  static CLI::Option& add_text(App& command, const std::string& names, std::string& text,
                               const std::string& type, const std::string& about) {
    return *command.add_option(names, text, about)->type_name(type);
  }
  static CLI::Option& add_text(App& command, const std::string& names,
                               std::optional<std::string>& text, const std::string& type,
                               const std::string& about) {
    const auto keep = [&text](const std::string& word) { text = word; };
    return *command.add_option_function<std::string>(names, keep, about)->type_name(type);
  }
  // A repeated option. As a list, CLI11 would split "[2001:db8::1]".
  static CLI::Option& add_list(App& command, const char* name, Words& list, const char* type,
                               const char* about) {
    const auto keep = [&list](const std::string& word) { list.push_back(word); };
    return *command.add_option_function<std::string>(name, keep, about)
                ->trigger_on_parse()
                ->type_name(type);
  }

  App app_{"Self-hosted microVM sandboxes for AI agents", "airlock"};
  std::map<const App*, Action> actions_;
  std::set<const App*> takes_a_command_;
  const App* takes_a_secret_ = nullptr;

  Layout layout_{default_data_dir()};
  bool data_dir_named_ = false;
  CommandOptions command_;

 private:
  // What has no group is hidden.
  Grammar grammar_of(const App& command) const {
    Grammar grammar{.name = command.get_name(),
                    .about = command.get_description(),
                    .takes_a_command = takes_a_command_.contains(&command)};
    for (const CLI::Option* option : command.get_options()) {
      if (option->get_group().empty()) continue;
      Grammar::Parameter parameter{{},
                                   option->get_description(),
                                   option->get_type_name(),
                                   static_cast<size_t>(option->get_items_expected_max())};
      for (const auto& name : option->get_snames()) parameter.names.push_back("-" + name);
      for (const auto& name : option->get_lnames()) parameter.names.push_back("--" + name);
      if (option->get_positional()) parameter.names.push_back(option->get_name(true));
      (option->get_positional() ? grammar.positionals : grammar.options).push_back(parameter);
    }
    const auto is_shown = [](const App* inner) { return !inner->get_group().empty(); };
    for (const App* inner : command.get_subcommands(is_shown)) {
      grammar.commands.push_back(grammar_of(*inner));
    }
    return grammar;
  }

  const App& chosen_command() const {
    const App* chosen = &app_;
    while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands().front();
    return *chosen;
  }

  bool ends_in_a_command(const Words& words) const {
    size_t at = 0;
    while (at < words.size() && words[at].starts_with('-')) at += words[at] == "--data-dir" ? 2 : 1;
    return at < words.size() && std::ranges::any_of(
                                    actions_,
                                    [&](const auto& action) {
                                      return action.first->get_prefix_command() &&
                                             action.first->get_name() == words[at];
                                    });
  }

  // Gives an exit code if there is nothing more to do.
  std::optional<int> parse(Words words) {
    // A command to run is kept from CLI11, which would take "[ -f a ]" for a list and split it.
    const auto dashes = ends_in_a_command(words) ? std::ranges::find(words, "--") : words.end();
    const Words tail(dashes, words.end());
    try {
      app_.parse(Words(std::make_reverse_iterator(dashes), words.rend()));
      take_rest(chosen_command(), tail);
      refuse_stray_words();
      return std::nullopt;
    } catch (const CLI::Success& help_or_version) {
      return app_.exit(help_or_version);
    } catch (const CLI::ParseError& error) {
      tell(fmt::format("{}; {}", printable(error.what()), advice(chosen_command())));
      return takes_a_command_.contains(&chosen_command()) ? failed_around_a_command : misused;
    }
  }

  std::string advice(const App& chosen) const {
    const Words strays = chosen.remaining();
    const bool is_ours =
        !strays.empty() && (strays[0].starts_with('-') || !actions_.contains(&chosen));
    if (const auto meant = is_ours ? meant_by(strays[0], grammar_of(chosen)) : std::nullopt) {
      return fmt::format("did you mean `{}`?", *meant);
    }
    std::string name;
    for (const App* at = &chosen; at != nullptr; at = at->get_parent()) {
      name.insert(0, at->get_name() + " ");
    }
    return fmt::format("see `{}--help`", name);
  }

  // The command to run begins after "--", or at the first word that is not ours.
  void take_rest(const App& chosen, const Words& tail) {
    if (!takes_a_command_.contains(&chosen)) return;
    Words& argv = command_.argv = chosen.remaining();
    if (!argv.empty() && argv[0].starts_with('-')) throw CLI::ExtrasError({argv[0]});
    if (!tail.empty()) argv.insert(argv.end(), tail.begin() + (argv.empty() ? 1 : 0), tail.end());
  }

  // CLI11 would quote them, and one may be the secret's value.
  void refuse_stray_words() const {
    const Words strays = takes_a_secret_->remaining();
    if (strays.empty()) return;
    if (strays[0].starts_with("--"))
      throw CLI::ExtrasError({strays[0].substr(0, strays[0].find('='))});
    throw CLI::ValidationError(
        "there is a word too many: the value goes on stdin, and each host needs its own --host");
  }

  Result<void> find_layout() {
    if (layout_.root.empty()) return fail(Code::invalid_argument, "--data-dir must not be empty");
    std::error_code error;
    layout_.root = std::filesystem::absolute(layout_.root, error);
    if (error) return wrap(error_from_errno(error.value()), "find the data directory");
    while (layout_.root.size() > 1 && layout_.root.ends_with('/')) layout_.root.pop_back();
    return ok();
  }

  static std::string default_data_dir() {
    const char* chosen = std::getenv("AIRLOCK_DATA_DIR");
    return chosen != nullptr && *chosen != '\0' ? chosen : "/var/lib/airlock";
  }
};

}  // namespace airlock::cli
