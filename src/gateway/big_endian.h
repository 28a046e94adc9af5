#pragma once

#include <cstdint>
#include <string_view>

namespace airlock::gateway {

// Of at most eight bytes.
inline uint64_t big_endian(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = number << 8U | static_cast<uint8_t>(byte);
  return number;
}

}  // namespace airlock::gateway
