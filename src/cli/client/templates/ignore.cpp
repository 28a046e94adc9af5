#include "cli/client/templates/ignore.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/client/templates/words.h"
#include "cli/typed_text.h"

namespace airlock::cli {
namespace {

using Names = std::vector<std::string>;

constexpr std::string_view any_folders = "**";

enum class Match { no, perhaps_deeper, yes };

// A pattern that matches a folder matches all that is in it. Every way through the pattern is
// followed at once, so that many `**` cost no more than one.
Match match(const Names& pattern, const Names& path) {
  std::set<size_t> places = {0};
  for (const auto& name : path) {
    std::set<size_t> next;
    for (size_t place = 0; place < pattern.size(); ++place) {
      if (!places.contains(place)) continue;
      if (pattern[place] == any_folders) {
        next.insert(place);
        places.insert(place + 1);
      } else if (name_matches(pattern[place], name)) {
        next.insert(place + 1);
      }
    }
    if (next.contains(pattern.size())) return Match::yes;
    if (next.empty()) return Match::no;
    places = std::move(next);
  }
  return Match::perhaps_deeper;
}

bool has_open_bracket(std::string_view name) {
  bool open = false;
  for (size_t at = 0; at < name.size(); ++at) {
    if (name[at] == '\\') {
      ++at;
    } else if (name[at] == '[' || name[at] == ']') {
      open = name[at] == '[';
    }
  }
  return open;
}

// "**.log" is "**/*.log", and "a/**" is what is in "a" but not "a" itself.
Names pattern_of(std::string_view text) {
  Names pattern;
  for (auto& name : names_along(text)) {
    if (name.starts_with(any_folders) && name != any_folders) pattern.emplace_back(any_folders);
    pattern.push_back(std::move(name));
  }
  if (!pattern.empty() && pattern.back() == any_folders) pattern.emplace_back("*");
  return pattern;
}

// On Windows a backslash after a name leads into a folder, and elsewhere it is an escape. Both
// readings count, so that what was meant to stay out does.
std::string as_on_windows(std::string_view text) {
  std::string path(text);
  for (size_t at = 1; at < path.size(); ++at) {
    if (path[at] == '\\' && path[at - 1] != '/') path[at] = '/';
  }
  return path;
}

}  // namespace

Names names_along(std::string_view path) {
  Names names;
  for (const auto name : split(path, '/')) {
    if (name == ".." && !names.empty() && names.back() != "..") {
      names.pop_back();
    } else if (!name.empty() && name != ".") {
      names.emplace_back(name);
    }
  }
  return names;
}

bool name_matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

Result<IgnoreRules> IgnoreRules::parse(std::string_view bytes) {
  TRY_LET(text, decode_text_file(bytes));
  IgnoreRules rules;
  size_t number = 0;
  for (std::string_view line : lines_of(text)) {
    ++number;
    if (line.starts_with('#')) continue;
    line = trim(line);
    if (line == "!") return fail(Code::invalid_argument, "line {}: ! needs a pattern", number);
    const bool restores = line.starts_with('!');
    line = trim(line.substr(restores ? 1 : 0));
    Names pattern = pattern_of(line);
    if (std::ranges::any_of(pattern, has_open_bracket)) {
      return fail(Code::invalid_argument, "line {}: a closing ] is missing", number);
    }
    if (Names other = pattern_of(as_on_windows(line)); other != pattern && !other.empty()) {
      rules.rules_.push_back({std::move(other), restores});
    }
    if (!pattern.empty()) rules.rules_.push_back({std::move(pattern), restores});
  }
  return rules;
}

bool IgnoreRules::excludes(std::string_view path) const {
  const Names names = names_along(path);
  const auto last = std::find_if(rules_.rbegin(), rules_.rend(), [&](const Rule& rule) {
    return match(rule.names, names) == Match::yes;
  });
  return last != rules_.rend() && !last->restores;
}

bool IgnoreRules::may_restore_within(std::string_view folder) const {
  const Names names = names_along(folder);
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    return rule.restores && match(rule.names, names) != Match::no;
  });
}

}  // namespace airlock::cli
