#pragma once

#include <sys/socket.h>

#include "base/text.h"
#include "support/test_database.h"

namespace airlock::database {

// Has with_postgres.py call a method of its launcher, or run SQL as the superuser.
inline void order(std::string_view what) {
  const char* socket = std::getenv("AIRLOCK_TEST_POSTGRES_SOCKET");
  const int fd = parse_integer<int>(socket != nullptr ? socket : "").value_or(-1);
  char done = 0;
  if (send(fd, what.data(), what.size(), 0) < 0 || recv(fd, &done, 1, 0) != 1) {
    throw std::runtime_error("with_postgres.py did not carry out: " + std::string(what));
  }
}

}  // namespace airlock::database
