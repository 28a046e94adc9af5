#include "net/encoding.h"

#include <endian.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "base/text.h"

namespace airlock::net {
namespace {

constexpr std::string_view alphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// Twelve bits to a look-up: all of every command's output comes this way.
constexpr auto digit_pairs = [] {
  std::array<std::array<char, 2>, 4096> pairs{};
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = {alphabet[i >> 6], alphabet[i & 63]};
  return pairs;
}();

constexpr uint8_t not_a_digit = 0x80;
constexpr auto digit_values = [] {
  std::array<uint8_t, 256> values{};
  values.fill(not_a_digit);
  for (uint8_t i = 0; i < 64; ++i) values[static_cast<uint8_t>(alphabet[i])] = i;
  values['-'] = 62;
  values['_'] = 63;
  return values;
}();

uint32_t byte(char c) { return static_cast<uint8_t>(c); }

void encode_group(const char* three, char* four) {
  const uint32_t bits = byte(three[0]) << 16 | byte(three[1]) << 8 | byte(three[2]);
  std::memcpy(four, &digit_pairs[bits >> 12], 2);
  std::memcpy(four + 2, &digit_pairs[bits & 0xfff], 2);
}

// Reads eight bytes, of which it encodes six.
void encode_two_groups(const char* eight, char* digits) {
  uint64_t bits = 0;
  std::memcpy(&bits, eight, sizeof bits);
  bits = be64toh(bits);
  for (size_t pair = 0; pair < 4; ++pair) {
    std::memcpy(digits + 2 * pair, &digit_pairs[bits >> (52 - 12 * pair) & 0xfff], 2);
  }
}

bool decode_group(const char* four, char* three) {
  const uint32_t a = digit_values[byte(four[0])];
  const uint32_t b = digit_values[byte(four[1])];
  const uint32_t c = digit_values[byte(four[2])];
  const uint32_t d = digit_values[byte(four[3])];
  const uint32_t bits = a << 18 | b << 12 | c << 6 | d;
  three[0] = static_cast<char>(bits >> 16);
  three[1] = static_cast<char>(bits >> 8);
  three[2] = static_cast<char>(bits);
  return ((a | b | c | d) & not_a_digit) == 0;
}

bool is_unreserved(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
         c == '.' || c == '_' || c == '~';
}

}  // namespace

std::string percent_encode(std::string_view bytes) {
  constexpr std::string_view hex = "0123456789ABCDEF";
  std::string text;
  for (const char c : bytes) {
    if (is_unreserved(c)) {
      text += c;
    } else {
      text += {'%', hex[byte(c) >> 4], hex[byte(c) & 15]};
    }
  }
  return text;
}

std::optional<std::string> percent_decode(std::string_view text) {
  std::string bytes;
  for (size_t mark = text.find('%'); mark != std::string_view::npos; mark = text.find('%')) {
    const auto digits = text.substr(mark + 1, 2);
    const auto value = parse_integer<uint8_t>(digits, 16);
    if (digits.size() < 2 || !value) return std::nullopt;
    bytes.append(text.substr(0, mark)).push_back(static_cast<char>(*value));
    text.remove_prefix(mark + 3);
  }
  bytes += text;
  return bytes;
}

std::string base64_encode(std::string_view bytes) {
  std::string text;
  append_base64(text, bytes);
  return text;
}

void append_base64(std::string& out, std::string_view bytes) {
  const size_t start = out.size();
  out.resize(start + (bytes.size() + 2) / 3 * 4);
  char* to = out.data() + start;
  for (; bytes.size() >= 8; bytes.remove_prefix(6), to += 8) encode_two_groups(&bytes.front(), to);
  for (; bytes.size() >= 3; bytes.remove_prefix(3), to += 4) encode_group(&bytes.front(), to);
  if (bytes.empty()) return;

  std::array<char, 3> last{};
  bytes.copy(last.data(), last.size());
  encode_group(last.data(), to);
  std::memset(to + bytes.size() + 1, '=', 3 - bytes.size());
}

std::optional<std::string> base64_decode(std::string_view text) {
  if (text.size() % 4 == 0 && text.ends_with('=')) text.remove_suffix(text.ends_with("==") ? 2 : 1);
  if (text.size() % 4 == 1) return std::nullopt;

  const size_t size = text.size() * 3 / 4;
  std::string bytes(size + 3, '\0');
  char* to = bytes.data();
  for (; text.size() >= 4; text.remove_prefix(4), to += 3) {
    if (!decode_group(&text.front(), to)) return std::nullopt;
  }
  std::array last = {'A', 'A', 'A', 'A'};
  text.copy(last.data(), last.size());
  if (!decode_group(last.data(), to)) return std::nullopt;
  bytes.resize(size);
  return bytes;
}

}  // namespace airlock::net
