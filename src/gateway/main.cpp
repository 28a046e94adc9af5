// airlock-gateway DATA_DIR UID: all of one sandbox's network. Only the supervisor starts it.

#include <malloc.h>

#include <csignal>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "gateway/gateway.h"
#include "supervisor/gateway_fds.h"
#include "supervisor/gateway_jail.h"

int main(int argc, char** argv) {
  using namespace airlock;
  namespace fd = supervisor::gateway_fd;
  std::signal(SIGPIPE, SIG_IGN);
  // One connection's buffers serve the next, where each would otherwise fault in fresh pages.
  mallopt(M_MMAP_THRESHOLD, 512 * KiB);
  mallopt(M_TRIM_THRESHOLD, 1 * MiB);
  const auto uid = argc == 3 ? parse_integer<uid_t>(argv[2]) : std::nullopt;
  const auto confined =
      uid ? supervisor::confine_gateway({argv[1]}, *uid)
          : fail(Code::invalid_argument, "only `airlock serve` starts this program");
  if (!confined) {
    log::error("{}", confined.error().message);
    return 1;
  }
  run_loop(gateway::serve({Fd(fd::control), Fd(fd::tcp), Fd(fd::udp), Fd(fd::raw), Fd(fd::names)}));
}
