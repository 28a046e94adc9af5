#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// Cuts a Dockerfile into instructions, without regard to what they mean.
namespace airlock::cli {

struct Heredoc {
  std::string opener;  // As in the instruction: <<-"EOF"
  std::string name;
  std::string body;  // Without its leading tabs, if the opener asks for that.
  bool is_quoted = false;
};

struct Instruction {
  size_t line = 0;
  std::string keyword;             // In upper case.
  std::vector<std::string> flags;  // The leading words that begin with "--".
  std::string text;                // The rest, with continued lines joined.
  std::vector<Heredoc> heredocs;
};

struct Instructions {
  char escape = '\\';
  std::vector<Instruction> all;
};

// An error names the line.
Result<Instructions> read_instructions(std::string_view text);

}  // namespace airlock::cli
