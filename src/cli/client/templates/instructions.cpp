#include "cli/client/templates/instructions.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "cli/client/templates/words.h"

namespace airlock::cli {
namespace {

using Lines = std::vector<std::string_view>;

bool says_nothing(std::string_view line) {
  return trim(line).empty() || trim(line).starts_with('#');
}

// Directives count only at the very top.
Result<char> find_escape(const Lines& lines) {
  for (size_t at = 0; at < lines.size(); ++at) {
    const auto line = trim(lines[at]);
    const size_t equals = line.find('=');
    if (!line.starts_with('#') || equals == std::string_view::npos) break;
    const std::string name = to_lower(trim(line.substr(1, equals - 1)));
    if (name == "syntax" || name == "check") continue;
    if (name != "escape") break;
    const auto value = trim(line.substr(equals + 1));
    if (value == "\\" || value == "`") return value.front();
    return fail(Code::invalid_argument, "line {}: the escape character must be \\ or `", at + 1);
  }
  return '\\';
}

// Takes the mark off a line that goes on in the next.
bool strip_continuation(std::string_view& line, char escape) {
  const size_t last = line.find_last_not_of(" \t");
  if (last == std::string_view::npos || line[last] != escape) return false;
  if (last > 0 && line[last - 1] == escape) return false;
  line = line.substr(0, last);
  return true;
}

std::string take_joined_lines(const Lines& lines, size_t& next, char escape) {
  std::string joined;
  while (next < lines.size()) {
    std::string_view line = lines[next++];
    if (says_nothing(line)) continue;
    const bool goes_on = strip_continuation(line, escape);
    joined += line;
    if (!goes_on) break;
  }
  return joined;
}

Instruction cut_up(std::string_view text, size_t line, char escape) {
  text = trim(text);
  Instruction instruction{line, std::string(text.substr(0, text.find_first_of(" \t")))};
  for (char& c : instruction.keyword) {
    c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  }
  text = trim(text.substr(instruction.keyword.size()));
  for (const auto word : split_words(text, escape)) {
    if (!word.starts_with("--")) break;
    instruction.flags.emplace_back(word);
    text = trim(text.substr(word.size()));
  }
  instruction.text = text;
  return instruction;
}

bool is_in_heredoc_name(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' || c == '-';
}

std::vector<Heredoc> find_heredocs(std::string_view text) {
  std::vector<Heredoc> heredocs;
  const auto words = split_words(text, '\\');
  bool in_arithmetic = false;  // Where << is a shift.
  for (size_t at = 0; at < words.size(); ++at) {
    std::string_view word = words[at];
    if (word.find("((") != std::string_view::npos) in_arithmetic = true;
    if (word.find("))") != std::string_view::npos) in_arithmetic = false;
    word.remove_prefix(std::min(word.find_first_not_of("0123456789"), word.size()));
    if (in_arithmetic || !word.starts_with("<<")) continue;

    Heredoc heredoc{std::string(word)};
    if ((word == "<<" || word == "<<-") && at + 1 < words.size()) heredoc.opener += words[++at];
    const std::string_view opener = heredoc.opener;
    const auto spelling = opener.substr(opener.starts_with("<<-") ? 3 : 2);
    for (const char c : spelling.substr(0, spelling.find_first_of(";|&<>)"))) {
      if (c == '"' || c == '\'' || c == '\\') {
        heredoc.is_quoted = true;
      } else {
        heredoc.name += c;
      }
    }
    if (heredoc.name.empty()) continue;
    if (heredoc.is_quoted || std::ranges::all_of(heredoc.name, is_in_heredoc_name)) {
      heredocs.push_back(std::move(heredoc));
    }
  }
  return heredocs;
}

// False if it never ends.
bool take_body(const Lines& lines, size_t& next, Heredoc& heredoc) {
  while (next < lines.size()) {
    std::string_view line = lines[next++];
    while (heredoc.opener.starts_with("<<-") && line.starts_with('\t')) line.remove_prefix(1);
    if (line == heredoc.name) return true;
    heredoc.body.append(line).push_back('\n');
  }
  return false;
}

}  // namespace

Result<Instructions> read_instructions(std::string_view text) {
  const Lines lines = lines_of(text);
  TRY_LET(escape, find_escape(lines));
  Instructions instructions{escape};
  for (size_t next = 0; next < lines.size();) {
    if (says_nothing(lines[next])) {
      ++next;
      continue;
    }
    const size_t line = next + 1;
    Instruction instruction = cut_up(take_joined_lines(lines, next, escape), line, escape);
    const std::string& keyword = instruction.keyword;
    if (keyword == "RUN" || keyword == "COPY" || keyword == "ADD" || keyword == "ONBUILD") {
      instruction.heredocs = find_heredocs(instruction.text);
    }
    for (Heredoc& heredoc : instruction.heredocs) {
      if (take_body(lines, next, heredoc)) continue;
      return fail(Code::invalid_argument, "line {}: no line that is just {} ends this heredoc",
                  line, printable(heredoc.name, 60));
    }
    if (!keyword.empty()) instructions.all.push_back(std::move(instruction));
  }
  return instructions;
}

}  // namespace airlock::cli
