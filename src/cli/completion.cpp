#include "cli/completion.h"

#include <algorithm>

#include "cli/client/output.h"
#include "cli/client/remote.h"

namespace airlock::cli {
namespace {

using Parameter = Grammar::Parameter;
using Source = Completion::Source;

const Parameter* find_option(const Grammar& command, const std::string& word) {
  const auto found = std::ranges::find_if(
      command.options, [&](const auto& each) { return std::ranges::count(each.names, word) > 0; });
  return found == command.options.end() ? nullptr : &*found;
}

const Parameter* find_positional(const Grammar& command, size_t given) {
  for (const Parameter& each : command.positionals) {
    if (given < each.max_values) return &each;
    given -= each.max_values;
  }
  return nullptr;
}

void offer_values(const Parameter& parameter, Completion& completion) {
  const std::string& kind = parameter.type.empty() ? parameter.names.back() : parameter.type;
  if (kind == "FILE" || kind == "DIR" || kind == "SOURCE" || kind == "DESTINATION") {
    completion.more = Source::files;
  } else if (kind == "ID") {
    completion.more = Source::sandboxes;
  } else if (kind == "CHECKPOINT") {
    completion.more = Source::checkpoints;
  } else if (parameter.names.back() == "--template") {
    completion.more = Source::templates;
  } else if (kind == to_lower(kind) && kind.find('|') != std::string::npos) {
    for (const auto choice : split(kind, '|')) completion.words.emplace_back(choice, "");
  }
}

// It is the server's text, and is about to stand on a command line.
bool is_plain(std::string_view word) {
  return !word.empty() && word[0] != '-' &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_./") == std::string::npos;
}

Task<Result<void>> add_from_server(Layout layout, Completion& completion) {
  CO_TRY_LET(server, Remote::for_project(layout));
  std::string target = completion.more == Source::templates ? "/v2/templates" : "/v2/sandboxes";
  if (completion.more == Source::checkpoints) {
    CO_TRY_LET(id, SandboxId::parse(completion.sandbox));
    target = fmt::format("/airlock/v1/sandboxes/{}/checkpoints", id.str());
  }
  CO_TRY_LET(listing, co_await server.call("GET", target, {}, 2s));
  if (!listing.is_array()) co_return ok();
  for (const json::value& item : listing.get_array()) {
    if (completion.more == Source::sandboxes) {
      completion.words.emplace_back(text_of(item, "sandboxID"), text_of(item, "state"));
    } else if (completion.more == Source::checkpoints) {
      completion.words.emplace_back(text_of(item, "checkpointID"), text_of(item, "takenAt"));
    } else if (item.is_object()) {
      for (const auto& name : Fields(item.get_object()).strings("names")) {
        completion.words.emplace_back(name.substr(name.rfind('/') + 1), "");
      }
    }
  }
  std::erase_if(completion.words, [](const auto& each) { return !is_plain(each.first); });
  co_return ok();
}

}  // namespace

Completion complete(const Grammar& grammar, const std::vector<std::string>& words) {
  Completion completion;
  const Grammar* command = &grammar;
  const Parameter* awaiting = nullptr;
  size_t given = 0;
  for (size_t at = 0; at + 1 < words.size(); ++at) {
    const std::string& word = words[at];
    const auto inner = std::ranges::find(command->commands, word, &Grammar::name);
    if (awaiting != nullptr) {
      if (awaiting->names.back() == "--data-dir") completion.data_dir = word;
      awaiting = nullptr;
      continue;
    }
    if (word == "--") return {};
    if (word.starts_with('-')) {
      const Parameter* option = find_option(*command, word);
      if (option != nullptr && option->max_values > 0) awaiting = option;
    } else if (inner != command->commands.end()) {
      command = &*inner;
    } else if (command->takes_a_command && find_positional(*command, given) == nullptr) {
      return {};
    } else if (given++ == 0) {
      completion.sandbox = word;
    }
  }

  if (awaiting != nullptr) {
    offer_values(*awaiting, completion);
  } else if (!words.empty() && words.back().starts_with('-')) {
    for (const Parameter& option : command->options) {
      completion.words.emplace_back(option.names.back(), option.about);
    }
  } else if (const Parameter* next = find_positional(*command, given)) {
    offer_values(*next, completion);
    // There an ID is a key's.
    if (command->name == "rm" && std::ranges::count(words, "api-key") > 0) completion.more = {};
  } else {
    for (const Grammar& each : command->commands)
      completion.words.emplace_back(each.name, each.about);
  }
  return completion;
}

Result<int> print_completion(Layout layout, Completion completion) {
  if (completion.more == Source::files) return print(":files\n");
  if (!completion.data_dir.empty()) layout.root = completion.data_dir;
  if (completion.more != Source::none) std::ignore = run_loop(add_from_server(layout, completion));
  std::string text;
  for (const auto& [word, about] : completion.words) {
    text += fmt::format("{}\t{}\n", word, printable(about));
  }
  return print(text);
}

}  // namespace airlock::cli
