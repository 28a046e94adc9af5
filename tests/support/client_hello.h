#pragma once

#include <string>
#include <string_view>

namespace airlock::gateway {

inline std::string with_length(size_t length_bytes, std::string_view bytes) {
  std::string text;
  while (length_bytes-- > 0) text += static_cast<char>(bytes.size() >> (8 * length_bytes));
  return text.append(bytes);
}

inline std::string tls_extension(uint16_t type, std::string_view contents) {
  return std::string{static_cast<char>(type >> 8), static_cast<char>(type)} +
         with_length(2, contents);
}

inline std::string server_name_extension(std::string_view name) {
  return tls_extension(0, with_length(2, '\0' + with_length(2, name)));
}

inline std::string hello_records(std::string_view extensions, size_t record_bytes) {
  const std::string body = std::string(34, '\3') + with_length(1, "") + with_length(2, "\x13\x01") +
                           with_length(1, std::string(1, 0)) + with_length(2, extensions);
  const std::string message = '\1' + with_length(3, body);
  std::string records;
  for (size_t at = 0; at < message.size(); at += record_bytes) {
    records += "\x16\x03\x01" + with_length(2, message.substr(at, record_bytes));
  }
  return records;
}

}  // namespace airlock::gateway
