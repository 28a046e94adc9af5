#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace airlock {

// The whole text as a number, or nothing.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);  // NOLINT: has an end
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string to_lower(std::string_view text);
std::string to_hex(std::string_view bytes);

// "1.5 GiB"
std::string human_size(uint64_t bytes);

// The bytes with U+FFFD in place of whatever is not UTF-8: fit for a JSON string.
std::string to_valid_utf8(std::string_view bytes);

// Somebody else's text on one line, with controls and stray bytes escaped: fit for a terminal or a
// log. Longer text is cut at about `limit` bytes and ends in "...".
std::string printable(std::string_view bytes, size_t limit = 1024);

}  // namespace airlock
