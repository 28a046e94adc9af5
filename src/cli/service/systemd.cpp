#include "cli/service/systemd.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <cstring>

#include "base/fd.h"
#include "base/log.h"

namespace airlock::cli {

void tell_systemd_ready() {
  constexpr std::string_view state = "READY=1";
  const char* variable = std::getenv("NOTIFY_SOCKET");
  const std::string_view path = variable == nullptr ? "" : variable;
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() > sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';
  const Fd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (sendto(sender.get(), state.data(), state.size(), 0, reinterpret_cast<sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + path.size()) < 0) {
    log::warn("notify systemd: {}", std::strerror(errno));
  }
}

}  // namespace airlock::cli
