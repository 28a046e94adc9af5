#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace airlock::egress {

// The one form of a path that is both judged and forwarded: needless escapes are undone, and dot
// segments resolved. Other escapes stay as they are, such as the %2f in a scoped npm package.
// Nothing if it is malformed, or if some server could still read a ".." in it.
std::optional<std::string> normal_path(std::string_view path);

// By whole segments: /v1 takes in /v1/users, and not /v10.
bool is_within(std::string_view path, std::string_view prefix);

}  // namespace airlock::egress
