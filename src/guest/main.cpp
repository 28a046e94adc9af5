#include <fcntl.h>
#include <termios.h>

#include <csignal>
#include <thread>

#include "base/file.h"
#include "base/log.h"
#include "guest/agent.h"
#include "guest/build/tools.h"
#include "guest/system/activate.h"
#include "guest/system/boot.h"
#include "guest/system/host_link.h"
#include "guest/system/orphans.h"
#include "guest/system/resources.h"
#include "guest/system/trust.h"

namespace airlock::guest {
namespace {

[[noreturn]] void give_up(const Error& error) {
  log::error("airlock-guest: {}", error.message);
  tcdrain(STDERR_FILENO);  // The VM ends with us.
  _exit(1);
}

Task<Result<void>> serve(Machine machine) {
  const auto executor = co_await this_executor;
  co_return co_await serve_host(make_agent(executor, std::move(machine)));
}

// Returns only if it fails.
Result<void> run() {
  std::signal(SIGPIPE, SIG_IGN);
  hold_child_signals();
  TRY(boot());
  TRY_LET(workload, divide_resources());
  TRY_LET(random, open_file("/dev/urandom", O_RDWR));
  CommandCgroups cgroups(workload);
  const Machine machine{
      .activate = [&](const pb::Activate& call) { return activate_kernel(random, call); },
      .trust = [](const pb::Trust& call) { return install_trust("", call.certificate()); },
      .cgroups = &cgroups,
      .environment_socket = "airlock/environment",
  };
  std::thread([&] { give_up(run_loop(serve(machine)).error()); }).detach();
  reap_orphans();
}

}  // namespace
}  // namespace airlock::guest

int main(int argc, char** argv) {
  using namespace airlock;
  if (getpid() == 1) guest::give_up(guest::run().error());
  const auto done = guest::run_build_tool({argv + 1, argv + argc});
  if (!done) std::ignore = write_all(STDERR_FILENO, done.error().message + "\n");
  return done ? 0 : 1;
}
