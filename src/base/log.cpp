#include "base/log.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

namespace airlock::log {

void write(std::string_view level, std::string_view message) {
  const auto line =
      fmt::format("{} {:5} {}\n", to_rfc3339(wall_now()), level, printable(message, 4000));
  // There is nowhere to report a log that cannot be written.
  std::ignore = write_all(STDERR_FILENO, line);
}

}  // namespace airlock::log
