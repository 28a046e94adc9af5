#include "cli/client/workspace/gitignore.h"

#include <algorithm>
#include <ranges>
#include <span>

#include "base/text.h"
#include "cli/client/templates/ignore.h"
#include "cli/typed_text.h"

namespace airlock::cli {
namespace {

// Git takes bytes, so a file that is not Unicode is taken as it is. The NULs in one are of UTF-16
// that PowerShell's >> has appended.
std::string text_in(std::string_view bytes) {
  std::string text = decode_text_file(bytes).value_or(std::string(bytes));
  std::erase(text, '\0');
  if (text.starts_with("\ufeff")) text.erase(0, 3);
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  return text;
}

std::string_view without_final_spaces(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  size_t end = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    if (line[at] == ' ') continue;
    if (line[at] == '\\') ++at;
    end = at + 1;
  }
  return line.substr(0, end);
}

bool is_any_folders(std::string_view part) {
  return part.size() >= 2 && part.find_first_not_of('*') == std::string_view::npos;
}

// Every way through the pattern is followed at once, so that many `**` cost no more than one.
bool matches(const std::vector<std::string>& pattern, std::span<const std::string> path) {
  std::vector<bool> reached(path.size() + 1);
  reached[0] = true;
  for (const std::string& part : pattern) {
    const auto first = std::find(reached.begin(), reached.end(), true);
    if (first == reached.end()) return false;
    if (is_any_folders(part)) {
      std::fill(first, reached.end(), true);
      continue;
    }
    for (size_t at = path.size(); at > 0; --at) {
      reached[at] = reached[at - 1] && name_matches(part, path[at - 1]);
    }
    reached[0] = false;
  }
  return reached.back();
}

}  // namespace

void GitIgnore::add(std::string_view bytes) {
  File file{.depth = place_.size()};
  const std::string text = text_in(bytes);
  for (std::string_view line : split(text, '\n')) {
    line = without_final_spaces(line);
    if (line.starts_with('#')) continue;
    Rule rule{.only_folders = line.ends_with('/'), .restores = line.starts_with('!')};
    if (rule.restores) line.remove_prefix(1);
    if (rule.only_folders) line.remove_suffix(1);
    rule.at_any_depth = line.find('/') == std::string_view::npos;
    if (line.starts_with('/')) line.remove_prefix(1);
    if (line.empty()) continue;
    for (const auto part : split(line, '/')) rule.pattern.emplace_back(part);
    // "a/**" is what is in "a", and not "a" itself.
    if (!rule.at_any_depth && is_any_folders(rule.pattern.back())) rule.pattern.emplace_back("*");
    file.rules.push_back(std::move(rule));
  }
  if (!file.rules.empty()) files_.push_back(std::make_shared<const File>(std::move(file)));
}

GitIgnore GitIgnore::inside(std::string name) const {
  GitIgnore inner = *this;
  inner.place_.push_back(std::move(name));
  return inner;
}

bool GitIgnore::ignores(const std::string& name, bool is_folder) const {
  std::vector<std::string> path = place_;
  path.push_back(name);
  for (const auto& file : std::views::reverse(files_)) {
    const auto beneath = std::span(path).subspan(file->depth);
    const auto& rules = file->rules;
    const auto last = std::find_if(rules.rbegin(), rules.rend(), [&](const Rule& rule) {
      if (rule.only_folders && !is_folder) return false;
      return rule.at_any_depth ? name_matches(rule.pattern[0], name)
                               : matches(rule.pattern, beneath);
    });
    if (last != rules.rend()) return !last->restores;
  }
  return false;
}

}  // namespace airlock::cli
