#include "database/postgres_text.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::database {
namespace {

constexpr std::string_view hex_mark = "\x02hex:";

bool is_in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// Takes a quoted text, a comment, a word, an argument or else one character from the front.
std::string_view take_token(std::string_view& sql) {
  size_t length = 1;
  if (sql[0] == '\'' || sql.starts_with("--")) {
    length = std::min(sql.find(sql[0] == '\'' ? '\'' : '\n', 1), sql.size() - 1) + 1;
  } else if (sql[0] == '$' || is_in_word(sql[0])) {
    while (length < sql.size() && is_in_word(sql[length])) ++length;
  }
  const auto token = sql.substr(0, length);
  sql.remove_prefix(length);
  return token;
}

}  // namespace

std::string to_stored_text(std::string_view bytes) {
  const bool is_plain = std::ranges::all_of(bytes, [](uint8_t c) { return c > 0 && c < 0x80; }) ||
                        (bytes.find('\0') == bytes.npos && to_valid_utf8(bytes) == bytes);
  if (is_plain && !bytes.starts_with(hex_mark)) return std::string(bytes);
  return std::string(hex_mark) + to_hex(bytes);
}

std::string from_stored_text(std::string_view stored) {
  if (!stored.starts_with(hex_mark)) return std::string(stored);
  std::string bytes;
  for (size_t at = hex_mark.size(); at < stored.size(); at += 2) {
    bytes += static_cast<char>(parse_integer<uint8_t>(stored.substr(at, 2), 16).value_or('?'));
  }
  return bytes;
}

Result<std::string> with_nulls_written(std::string_view sql, const std::vector<Value>& arguments) {
  std::string written;
  for (std::string_view rest = sql; !rest.empty();) {
    const auto token = take_token(rest);
    if (token[0] != '$') {
      written += token;
      continue;
    }
    const size_t number = parse_integer<size_t>(token.substr(1)).value_or(0);
    if (number == 0 || number > arguments.size()) {
      return fail(Code::internal, "an argument is missing for: {}", sql);
    }
    written += std::holds_alternative<Null>(arguments[number - 1]) ? "NULL" : token;
  }
  return written;
}

std::string with_byte_order(std::string_view script) {
  std::string written;
  while (!script.empty()) {
    const auto token = take_token(script);
    const bool is_column_type = token == "TEXT" && !written.ends_with(" AS ");
    written += is_column_type ? "TEXT COLLATE \"C\"" : token;
  }
  return written;
}

}  // namespace airlock::database
