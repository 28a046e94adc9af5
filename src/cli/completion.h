#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "model/layout.h"

// What the shells' scripts in deploy/completion ask for, with `airlock __complete WORD...`.
namespace airlock::cli {

// A command's words, as the parser knows them.
struct Grammar {
  struct Parameter {
    std::vector<std::string> names;  // {"-t", "--template"}, or a positional one's {"ID"}.
    std::string about;
    std::string type;       // "FILE", or "auto|qemu" for a choice.
    size_t max_values = 0;  // None for a flag.
  };

  std::string name;
  std::string about;
  std::vector<Parameter> options;
  std::vector<Parameter> positionals;
  std::vector<Grammar> commands;
  bool takes_a_command = false;  // Which is the sandbox's, and not ours to complete.
};

struct Completion {
  enum class Source { none, files, sandboxes, templates, checkpoints };

  std::vector<std::pair<std::string, std::string>> words;  // Each with what it is for.
  Source more = Source::none;
  std::string sandbox;  // Whose checkpoints.
  std::string data_dir;
};

// The last word is the one that is being typed, and may be empty. No word is left out for not
// beginning with it: that is the shell's job.
Completion complete(const Grammar& grammar, const std::vector<std::string>& words);

// "WORD<tab>ABOUT" on each line, or ":files". A server that does not answer soon is passed over.
Result<int> print_completion(Layout layout, Completion completion);

}  // namespace airlock::cli
