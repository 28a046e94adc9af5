#include "api/api.h"
#include "base/log.h"
#include "cli/service/roles.h"
#include "cli/service/systemd.h"

namespace airlock::cli {
namespace {

Task<Result<Access>> shared_keys(control::Control& control) {
  CO_TRY_LET(keys, co_await control.accounts().bootstrap_shared());
  co_return Access{.api_key = keys.api_key, .admin_key = keys.admin_key};
}

Task<Result<void>> end(Daemon& daemon) {
  daemon.end();
  co_return ok();
}

Task<Result<void>> bring_up(Daemon& daemon, cluster::Replica& replica,
                            cluster::ReplicaConfig config) {
  const ReplicaId id = config.options.replica.value().id;
  CO_TRY(co_await replica.start(std::move(config)));
  control::Control& control = replica.control();
  const auto publish = [&daemon, &control] {
    return daemon.publish_access([&control](const Access&) { return shared_keys(control); });
  };
  CO_TRY(co_await publish());
  daemon.serve_with(
      api::make_handler(control, daemon.domain(), {[&daemon] { return end(daemon); }, publish}));
  log::info("Airlock {} is serving at {}, as control replica {}", AIRLOCK_VERSION, daemon.url(),
            id.str());
  co_return ok();
}

Task<Result<void>> run(Daemon& daemon, cluster::ReplicaConfig config) {
  cluster::Replica replica;
  const auto up =
      co_await unless(daemon.until_ended(), bring_up(daemon, replica, std::move(config)));
  if (up && *up) {
    tell_systemd_ready();
    co_await daemon.until_ended();
    log::info("stopping; sandboxes run on");
  }
  co_await daemon.stop_serving();
  co_await replica.stop();
  co_return up.value_or(ok());
}

}  // namespace

Result<void> run_control(Front front, cluster::ReplicaConfig config) {
  return Daemon::run(std::move(front),
                     [&](Daemon& daemon) { return run(daemon, std::move(config)); });
}

}  // namespace airlock::cli
