#include "base/random.h"

#include <sys/random.h>

#include <cerrno>
#include <string_view>
#include <system_error>

namespace airlock {

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  for (size_t filled = 0; filled < count;) {
    const ssize_t got = getrandom(bytes.data() + filled, count - filled, 0);
    if (got < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category());
    if (got > 0) filled += got;
  }
  return bytes;
}

std::string random_name(size_t length) {
  constexpr std::string_view alphabet = "abcdefghijkmnpqrstuvwxyz23456789";
  std::string name = random_bytes(length);
  for (char& c : name) c = alphabet[c & 0x1f];
  return name;
}

}  // namespace airlock
