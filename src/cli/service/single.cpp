#include "api/api.h"
#include "base/log.h"
#include "cli/service/roles.h"
#include "cli/service/succession.h"
#include "control/desk.h"
#include "control/fleet.h"
#include "database/database.h"
#include "database/postgres.h"

namespace airlock::cli {
namespace {

class Single {
 public:
  Single(Daemon& daemon, Machine& machine)
      : daemon_(daemon), machine_(machine), fleet_(machine.node()) {}

  Task<Result<void>> run(std::string location, control::Options options) {
    is_on_postgres_ = database::is_postgres_url(location);
    CO_TRY_LET(database, co_await database::Database::open(std::move(location)));
    database_ = database;
    CO_TRY_LET(control, co_await control::Control::open(database, fleet_, std::move(options)));
    control_ = control;
    desk_ = control_->desk_for(local_node());

    const auto up = co_await unless(daemon_.until_ended(), bring_up());
    auto outcome = up.value_or(ok());
    if (up && outcome) outcome = co_await machine_.serve(daemon_);

    co_await daemon_.stop_serving();
    co_await control_->shutdown();
    co_await machine_.node().shutdown();
    co_return outcome;
  }

 private:
  Task<Result<void>> bring_up() {
    CO_TRY_LET(nodes, co_await control_->nodes().list());
    if (!nodes.empty()) {
      co_return fail(Code::conflict,
                     "this database is a cluster's: start with --role control or --role node");
    }
    if (is_on_postgres_) CO_TRY(co_await claim_shared_database(*database_, daemon_.layout()));
    CO_TRY(co_await publish_access());
    CO_TRY(co_await machine_.node().bring_up(*desk_));
    CO_TRY(co_await control_->start());
    daemon_.serve_with(api::make_handler(*control_, daemon_.domain(),
                                         {.stop_server = [this] { return stop_everything(); },
                                          .keys_revoked = [this] { return publish_access(); }}));
    co_await machine_.print_banner(daemon_);
    co_return ok();
  }

  Task<Result<void>> publish_access() {
    CO_TRY(co_await daemon_.publish_access(
        [this](Access known) { return renew_keys(std::move(known)); }));
    const auto stored = co_await store_for_replicas(*database_, daemon_.layout());
    if (!stored)
      log::warn("store the keys for a later move to a cluster: {}", stored.error().message);
    co_return ok();
  }

  Task<Result<Access>> renew_keys(Access known) {
    CO_TRY_LET(keys, co_await control_->accounts().bootstrap({known.api_key, known.admin_key}));
    co_return Access{.api_key = keys.api_key, .admin_key = keys.admin_key};
  }

  Task<Result<void>> stop_everything() {
    CO_TRY(co_await control_->pause_all());
    co_await control_->shutdown();
    auto unmounted = co_await machine_.take_down();
    daemon_.end();
    co_return unmounted;
  }

  Daemon& daemon_;
  Machine& machine_;
  control::OneNode fleet_;
  bool is_on_postgres_ = false;
  std::shared_ptr<database::Database> database_;
  std::shared_ptr<control::Control> control_;
  std::unique_ptr<control::Desk> desk_;
};

Task<Result<void>> run(Daemon& daemon, MachineParts parts, std::string database,
                       control::Options options) {
  CO_TRY_LET(machine, co_await Machine::open(std::move(parts)));
  Single single(daemon, *machine);
  co_return co_await single.run(std::move(database), std::move(options));
}

}  // namespace

Result<void> run_single(Front front, MachineParts parts, std::string database,
                        control::Options options) {
  return run_with_machine(
      std::move(front), std::move(parts), [&](Daemon& daemon, MachineParts ready) {
        return run(daemon, std::move(ready), std::move(database), std::move(options));
      });
}

}  // namespace airlock::cli
