#include "cli/service/machine.h"

#include <cstdlib>

#include "base/log.h"
#include "base/program.h"
#include "base/workers.h"
#include "cli/service/systemd.h"

namespace airlock::cli {
namespace {

node::Config with(std::shared_ptr<supervisor::Client> supervisor, node::Config config) {
  config.host.supervisor = std::move(supervisor);
  return config;
}

}  // namespace

Task<Result<std::unique_ptr<Machine>>> Machine::open(MachineParts parts) {
  const Executor executor = co_await this_executor;
  node::Host& host = parts.node.host;
  CO_TRY_LET(gateways, co_await offload([&] {
               return node::Gateways::open(host.layout, std::move(parts.gateways));
             }));
  host.gateways = gateways;
  co_return std::make_unique<Machine>(executor, std::move(parts.node), std::move(parts.supervisor));
}

Machine::Machine(const Executor& executor, node::Config config, supervisor::Started supervisor)
    : supervisor_(std::make_shared<supervisor::Client>(executor, std::move(supervisor.socket))),
      node_(with(supervisor_, std::move(config))),
      supervisor_process_(executor, std::move(supervisor.process)) {}

Task<void> Machine::print_banner(const Daemon& daemon) {
  const NodeStatus status = (co_await node_.status()).value();
  if (status.unready) {
    co_return log::error("serving the sandboxes that are here at {}, but {}", daemon.url(),
                         *status.unready);
  }
  const auto [backend, reason] = status.backend;
  log::info("Airlock {} is ready at {}, with its data in {}", AIRLOCK_VERSION, daemon.url(),
            daemon.layout().root);
  log::info("sandboxes run in {} (isolation: {}), because {}", to_string(backend),
            isolation_of(backend), reason);
  if (backend == Backend::qemu_emulated) {
    log::warn(
        "QEMU's emulator is slow and is no security boundary, so the jail around it is the only "
        "one; set require_kvm = true to refuse this");
  }
  if (backend == Backend::firecracker && std::getenv("AIRLOCK_LAB_SECCOMP_FILTER") != nullptr) {
    log::warn(
        "Firecracker runs under the lab's seccomp filter, not its own: never do so in "
        "production");
  }
  if (!status.cgroup_limits) {
    log::warn("this host has no cgroup v2 controllers, so VMMs have no CPU or memory limits");
  }
}

Task<Result<void>> Machine::serve(Daemon& daemon) {
  tell_systemd_ready();
  if (co_await race(daemon.until_ended(), until_readable(supervisor_process_)) == Winner::second) {
    co_return fail(Code::internal,
                   "the supervisor has ended; sandboxes run on, so start the server again");
  }
  log::info("stopping{}", daemon.was_told_to_end() ? "" : "; sandboxes run on");
  co_return ok();
}

Task<Result<void>> Machine::take_down() {
  co_await node_.shutdown();
  co_return co_await supervisor_->unmount_pool();
}

Result<void> run_with_machine(Front front, MachineParts parts,
                              std::function<Task<Result<void>>(Daemon&, MachineParts)> body) {
  const Fd supervisor(dup(parts.supervisor.process.get()));
  auto outcome =
      Daemon::run(std::move(front), [&](Daemon& daemon) { return body(daemon, std::move(parts)); });
  // It ends when our socket closes, and whoever waits for us expects nothing to be left.
  wait_for_exit(supervisor, deadline_in(5s));
  return outcome;
}

}  // namespace airlock::cli
