#include "api/api.h"
#include "base/file.h"
#include "base/log.h"
#include "base/workers.h"
#include "cli/service/roles.h"
#include "model/account.h"

namespace airlock::cli {
namespace {

class NodeRole {
 public:
  NodeRole(Daemon& daemon, cluster::MemberConfig config)
      : daemon_(daemon), member_(std::move(config)) {}

  Task<Result<void>> run(MachineParts parts) {
    const auto joined = co_await unless(daemon_.until_ended(), join(std::move(parts)));
    std::optional<Result<void>> outcome = joined.value_or(ok());
    if (joined && *joined) {
      node::Node& node = machine_->node();
      // Its sandboxes need the lease while it boots its template.
      const cluster::Lessee lessee{node, [&node](Deadline until) { node.extend_lease(until); },
                                   [&node] { return node.set_all_aside(); }};
      node.extend_lease(Deadline());
      co_await race(store(member_.keep_lease(lessee), outcome), store(serve(), outcome));
    }

    co_await daemon_.stop_serving();
    co_await member_.stop();
    if (machine_) co_await machine_->node().shutdown();
    co_return *outcome;
  }

 private:
  Task<Result<void>> join(MachineParts parts) {
    const std::string key = generate_admin_key();
    CO_TRY(co_await daemon_.publish_access([&key](const Access&) { return only(key); }));
    daemon_.serve_with(api::make_node_handler([this] { return member_.check_ready(); }, key,
                                              [this] { return stop_everything(); }));

    CO_TRY(co_await member_.join());
    CO_TRY_LET(authority, co_await member_.control().gateway_authority());
    CO_TRY(co_await offload([&] {
      return replace_file(daemon_.layout().certificate_authority(), authority, 0600,
                          Durability::survives_power_loss);
    }));
    CO_TRY_LET(machine, co_await Machine::open(std::move(parts)));
    machine_ = std::move(machine);
    co_return ok();
  }

  static Task<Result<Access>> only(std::string admin_key) {
    co_return Access{.admin_key = std::move(admin_key)};
  }

  Task<Result<void>> serve() {
    const auto up =
        co_await unless(daemon_.until_ended(), machine_->node().bring_up(member_.control()));
    if (!up || !*up) co_return up.value_or(ok());
    co_await member_.serve(machine_->node());
    is_up_ = true;
    co_await machine_->print_banner(daemon_);
    co_return co_await machine_->serve(daemon_);
  }

  Task<Result<void>> stop_everything() {
    if (!is_up_) co_return fail(Code::unavailable, "the node is starting");
    log::info("draining, and then stopping");
    CO_TRY(co_await member_.leave());
    co_await member_.stop();
    auto unmounted = co_await machine_->take_down();
    daemon_.end();
    co_return unmounted;
  }

  Daemon& daemon_;
  cluster::Member member_;
  std::unique_ptr<Machine> machine_;
  bool is_up_ = false;
};

Task<Result<void>> run(Daemon& daemon, MachineParts parts, cluster::MemberConfig config) {
  NodeRole role(daemon, std::move(config));
  co_return co_await role.run(std::move(parts));
}

}  // namespace

Result<void> run_node(Front front, MachineParts parts, cluster::MemberConfig config) {
  return run_with_machine(std::move(front), std::move(parts),
                          [&](Daemon& daemon, MachineParts ready) {
                            return run(daemon, std::move(ready), std::move(config));
                          });
}

}  // namespace airlock::cli
