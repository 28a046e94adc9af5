#include "cli/typed_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/text.h"

namespace airlock::cli {
namespace {

std::optional<int> power_of_unit(std::string_view unit) {
  if (unit.empty() || unit == "b") return 0;
  const size_t place = std::string_view("kmgt").find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (place == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "b" && rest != "i" && rest != "ib") return std::nullopt;
  return 10 * static_cast<int>(place + 1);
}

std::optional<double> milliseconds_in(std::string_view unit) {
  constexpr auto units = std::to_array<std::pair<std::string_view, double>>({
      {"ms", 1},
      {"s sec secs second seconds", 1e3},
      {"m min mins minute minutes", 60e3},
      {"h hr hrs hour hours", 3600e3},
      {"d day days", 86400e3},
  });
  for (const auto& [names, length] : units) {
    if (std::ranges::count(split(names, ' '), unit) > 0) return length;
  }
  return std::nullopt;
}

// Takes it off the front of the text.
std::optional<double> take_number(std::string_view& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  double number = 0;
  const char* end = text.data() + digits;
  const auto [stop, error] = std::from_chars(text.data(), end, number);  // NOLINT: has an end
  if (error != std::errc() || stop != end) return std::nullopt;
  text = trim(text.substr(digits));
  return number;
}

void append_utf8(std::string& text, char32_t c) {
  constexpr std::array<char32_t, 4> lead = {0, 0xc0, 0xe0, 0xf0};
  const int more = c < 0x80 ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
  text += static_cast<char>(lead[more] | c >> (6 * more));
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((c >> (6 * i)) & 0x3f));
}

// `high` is the place of each unit's high byte. Broken UTF-16 comes out as broken UTF-8.
std::string from_utf16(std::string_view bytes, size_t high) {
  const auto unit = [&](size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return 0;
    return static_cast<uint8_t>(bytes[at + high]) << 8 | static_cast<uint8_t>(bytes[at + 1 - high]);
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t c = unit(at);
    if ((c & 0xfc00) == 0xd800 && (unit(at + 2) & 0xfc00) == 0xdc00) {
      at += 2;
      c = 0x10000 + ((c & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, c);
  }
  return text;
}

}  // namespace

std::optional<uint64_t> parse_size(std::string_view text) {
  text = trim(text);
  const auto number = take_number(text);
  const auto power = power_of_unit(to_lower(text));
  if (!number || !power) return std::nullopt;
  const double bytes = std::ldexp(*number, *power);
  if (bytes >= 0x1p63) return std::nullopt;
  return static_cast<uint64_t>(bytes);
}

std::optional<std::chrono::milliseconds> parse_period(std::string_view text) {
  const std::string lower = to_lower(trim(text));
  if (lower == "never" || lower == "0") return std::chrono::milliseconds(0);
  std::string_view rest = lower;
  double total = 0;
  do {
    const auto number = take_number(rest);
    const auto unit = rest.substr(0, rest.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
    const auto length = milliseconds_in(unit);
    if (!number || !length) return std::nullopt;
    total += *number * *length;
    rest = trim(rest.substr(unit.size()));
  } while (!rest.empty());
  if (total >= 0x1p53) return std::nullopt;
  return std::chrono::milliseconds(static_cast<int64_t>(total));
}

Result<std::string> decode_text_file(std::string_view bytes) {
  const size_t first_zero = bytes.substr(0, 2).find('\0');
  std::string text = bytes.starts_with("\xff\xfe") || first_zero == 1   ? from_utf16(bytes, 1)
                     : bytes.starts_with("\xfe\xff") || first_zero == 0 ? from_utf16(bytes, 0)
                                                                        : std::string(bytes);
  constexpr std::string_view byte_order_mark = "\ufeff";
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());

  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (line.find('\0') != std::string_view::npos || to_valid_utf8(line) != line) {
      return fail(Code::invalid_argument, "line {} is not UTF-8 text: save the file as UTF-8",
                  number);
    }
  }
  return text;
}

}  // namespace airlock::cli
