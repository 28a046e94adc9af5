#include <fcntl.h>
#include <termios.h>

#include <csignal>

#include "base/file.h"
#include "base/log.h"
#include "guest/agent.h"
#include "guest/system/activate.h"
#include "guest/system/boot.h"
#include "guest/system/host_link.h"
#include "guest/system/orphans.h"
#include "guest/system/resources.h"

namespace airlock::guest {
namespace {

Task<Result<void>> serve(Machine machine, Fd child_signals) {
  const auto executor = co_await this_executor;
  spawn(executor, reap_orphans(std::move(child_signals)));
  co_return co_await serve_host(make_agent(executor, std::move(machine)));
}

// Returns only if it fails.
Result<void> run() {
  if (getpid() != 1) return fail(Code::invalid_argument, "this runs only as the init of a VM");
  std::signal(SIGPIPE, SIG_IGN);
  TRY(boot());
  TRY_LET(workload, divide_resources());
  TRY_LET(child_signals, open_child_signals());
  TRY_LET(random, open_file("/dev/urandom", O_RDWR));
  CommandCgroups cgroups(workload);
  Machine machine{
      .activate = [&](const pb::Activate& call) { return activate_kernel(random, call); },
      .cgroups = &cgroups,
  };
  return run_loop(serve(std::move(machine), std::move(child_signals)));
}

}  // namespace
}  // namespace airlock::guest

int main() {
  airlock::log::error("airlock-guest: {}", airlock::guest::run().error().message);
  tcdrain(STDERR_FILENO);  // The VM ends with us.
  _exit(1);
}
