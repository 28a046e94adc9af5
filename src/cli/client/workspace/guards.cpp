#include "cli/client/workspace/guards.h"

#include <algorithm>
#include <climits>

#include "base/text.h"

namespace airlock::cli {
namespace {

constexpr size_t max_target_bytes = 1024;

// HFS+ passes over these in a name: the joiners, the marks of direction and shape, and U+FEFF.
bool starts_with_invisible(std::string_view text) {
  const auto first = text.substr(0, 3);
  return first.size() == 3 &&
         ((first >= "\u200c" && first <= "\u200f") || (first >= "\u202a" && first <= "\u202e") ||
          (first >= "\u206a" && first <= "\u206f") || first == "\ufeff");
}

// NTFS reads what follows a colon as a stream's name, and drops final dots and spaces.
std::string folded(std::string_view name) {
  std::string visible;
  for (name = name.substr(0, name.find(':')); !name.empty();) {
    const bool is_invisible = starts_with_invisible(name);
    if (!is_invisible) visible += name[0];
    name.remove_prefix(is_invisible ? 3 : 1);
  }
  return to_lower(visible.substr(0, visible.find_last_not_of(". ") + 1));
}

}  // namespace

bool names_git(std::string_view name) {
  return std::ranges::any_of(split(name, '\\'), [](std::string_view part) {
    const std::string plain = folded(part);
    // The second is its short name on FAT and NTFS.
    return plain == ".git" || (plain.starts_with("git~") && parse_integer<int>(plain.substr(4)));
  });
}

bool is_git_head(std::string_view name, std::string_view start) {
  constexpr size_t hash_length = 40;
  if (folded(name) != "head") return false;
  const auto hash = to_lower(start.substr(0, hash_length));
  return start.starts_with("ref:") || start.starts_with("refs/") ||
         (hash.size() == hash_length &&
          hash.find_first_not_of("0123456789abcdef") == std::string::npos);
}

std::optional<std::string> why_not_name(std::string_view name) {
  if (names_git(name)) return "it is Git's own data";
  if (name.empty() || name == "." || name == ".." || name.size() > NAME_MAX ||
      name.find('/') != std::string_view::npos) {
    return "that is not a file's name";
  }
  // The server puts U+FFFD in place of such bytes.
  if (name.find("\uFFFD") != std::string_view::npos) return "its name is not UTF-8";
  if (printable(name) != name) return "its name has a control character";
  return std::nullopt;
}

// A ".." after a name could climb out of wherever that name leads, so it may only come first.
std::optional<std::string> why_not_link(std::string_view path, std::string_view target) {
  constexpr auto leaves = "it is a link that may lead out of the folder";
  if (target.empty() || target.starts_with('/') || target.size() > max_target_bytes) return leaves;
  auto climbs_left = std::ranges::count(path, '/');
  for (const auto name : split(target, '/')) {
    if (name.empty() || name == ".") continue;
    if (name == ".." && climbs_left-- <= 0) return leaves;
    if (name == "..") continue;
    if (names_git(name)) return "it is a link into Git's own data";
    if (why_not_name(name)) return "it is a link to a name that cannot be trusted";
    climbs_left = 0;
  }
  return std::nullopt;
}

}  // namespace airlock::cli
