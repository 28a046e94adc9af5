#include "model/egress/path.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "base/text.h"

namespace airlock::egress {
namespace {

// More layers of escaping than any real path has.
constexpr int max_escape_depth = 4;

std::optional<uint8_t> escape_at(std::string_view text, size_t at) {
  if (text[at] != '%' || text.size() - at < 3) return std::nullopt;
  return parse_integer<uint8_t>(text.substr(at + 1, 2), 16);
}

bool is_unreserved(uint8_t c) {
  return (c < 0x80 && std::isalnum(c) != 0) || c == '-' || c == '.' || c == '_' || c == '~';
}

std::string unescape(std::string_view text, bool (*wanted)(uint8_t)) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = escape_at(text, at);
    const bool undone = byte && wanted(*byte);
    plain += undone ? static_cast<char>(*byte) : text[at];
    if (undone) at += 2;
  }
  return plain;
}

bool is_well_formed(std::string_view path) {
  for (size_t at = 0; at < path.size(); ++at) {
    if (path[at] <= ' ' || path[at] > '~' || path[at] == '#' || path[at] == '?') return false;
    if (path[at] == '%' && !escape_at(path, at)) return false;
  }
  return path.starts_with('/');
}

std::string without_dot_segments(std::string_view path) {
  const auto segments = split(path.substr(1), '/');
  std::vector<std::string> kept;
  for (const auto segment : segments) {
    if (segment == ".." && !kept.empty()) kept.pop_back();
    if (segment != "." && segment != "..") kept.emplace_back(segment);
  }
  if (segments.back() == "." || segments.back() == "..") kept.emplace_back();
  return "/" + join(kept, "/");
}

// Servers variously unescape twice, take \ for /, and end a segment at ; or a NUL.
bool hides_a_way_up(std::string path) {
  for (int depth = 0;; ++depth) {
    auto plainer = unescape(path, [](uint8_t) { return true; });
    if (plainer == path) break;
    if (depth == max_escape_depth) return true;
    path = std::move(plainer);
  }
  if (to_valid_utf8(path) != path) return true;  // An overlong form of "." is not UTF-8.
  std::ranges::replace(path, '\\', '/');
  return std::ranges::any_of(split(path, '/'), [](std::string_view segment) {
    using namespace std::string_view_literals;
    return trim(segment.substr(0, segment.find_first_of(";?#\0"sv))) == "..";
  });
}

}  // namespace

std::optional<std::string> normal_path(std::string_view path) {
  if (!is_well_formed(path)) return std::nullopt;
  auto normal = without_dot_segments(unescape(path, is_unreserved));
  if (hides_a_way_up(normal)) return std::nullopt;
  return normal;
}

bool is_within(std::string_view path, std::string_view prefix) {
  return path.starts_with(prefix) &&
         (prefix.ends_with('/') || path.size() == prefix.size() || path[prefix.size()] == '/');
}

}  // namespace airlock::egress
