#include "cluster/member.h"

#include "base/log.h"
#include "base/on_exit.h"
#include "cluster/joining.h"
#include "cluster/node_calls.h"
#include "cluster/replica_finder.h"
#include "model/cluster/silence.h"

namespace airlock::cluster {
namespace {

constexpr Duration joining_time = 10s;
constexpr Duration pause_after_failure = 250ms;
// Control places by what it last heard, so a change is not kept for the next renewal.
constexpr Duration news_interval = 500ms;

auto essence_of(const NodeStatus& status) {
  return std::tie(status.unready, status.memory_admitted_mib, status.stock);
}

}  // namespace

Task<Result<void>> Member::join() {
  ReplicaFinder finder(config_.control);
  for (std::string said;; co_await sleep_for(pause_after_failure)) {
    const auto address = co_await finder.next();
    Result<Credentials> given = address.map([](const auto&) { return Credentials(); });
    if (address) {
      given = co_await with_deadline(
          cluster::join(*address, config_.token, config_.id, config_.name, config_.keys),
          patient_deadline(joining_time), "it does not answer");
    }
    if (given) {
      const auto& [authority, certificate, key] = *given;
      CO_TRY_LET(trust, net::TlsTrust::mutual(authority, certificate, key));
      CO_TRY_LET(identity, net::TlsIdentity::mutual(authority, certificate, key));
      identity_ = identity;
      control_ = remote_control(trust, config_.control);
      co_return ok();
    }
    if (given.error().code == Code::unauthenticated)
      co_return wrap(given.error(), "this node cannot join");
    if (said.empty()) log::warn("waiting for a control replica: {}", said = given.error().message);
  }
}

// Gives the time until the next.
Task<Result<Duration>> Member::renew(Lessee& node) {
  Renewal renewal{.address = config_.address,
                  .starting = !port_,
                  .leaving = leaving_,
                  .cleared_for = cleared_for_};
  CO_TRY_LET(status, co_await node.service.status());
  renewal.status = std::move(status);
  if (!port_) renewal.status.unready = "the node is starting";

  const Deadline asked_at = steady_now();
  CO_TRY_LET(grant, co_await control_->renew(renewal, renewal_interval(lease_)));
  if (grant.fence) {
    unready_ = "the node was lost";
    if (!port_) co_return pause_after_failure;
    CO_TRY(co_await node.set_all_aside());
    cleared_for_ = grant.fence;
    co_return Duration();
  }
  lease_ = grant.lease;
  leased_until_ = asked_at + lease_;
  node.extend_lease(leased_until_);
  cleared_for_.reset();
  unready_ = renewal.status.unready;
  drained_ = grant.drained;
  changed_.notify_all();
  co_return leaving_ ? std::min(news_interval, renewal_interval(lease_)) : renewal_interval(lease_);
}

Task<Result<void>> Member::keep_lease(Lessee node) {
  for (bool failing = false;;) {
    has_news_ = false;
    CO_TRY_LET(told, co_await node.service.status());
    const auto wait = co_await renew(node);
    if (!wait && wait.error().code == Code::not_found) co_return Failure(wait.error());
    if (std::exchange(failing, !wait) != failing) {
      wait ? log::info("the lease is renewed again")
           : log::warn("renew the lease: {}", wait.error().message);
    }

    const Deadline next = deadline_in(wait.value_or(pause_after_failure));
    while (!has_news_ && steady_now() < next) {
      co_await changed_.wait_until(std::min(next, deadline_in(news_interval)));
      CO_TRY_LET(now, co_await node.service.status());
      has_news_ |= essence_of(now) != essence_of(told);
    }
  }
}

void Member::renew_soon() {
  has_news_ = true;
  changed_.notify_all();
}

Task<void> Member::serve(node::Service& node) {
  const Confirm confirm = [this](SandboxId id, Epoch epoch) {
    return control_->confirm(std::move(id), epoch);
  };
  const auto answer = [&node, confirm](Caller caller, StreamPtr stream) {
    return answer_control(node, confirm, std::move(caller), std::move(stream));
  };
  const Executor executor = co_await this_executor;
  port_ = std::make_unique<Port>(executor, std::move(config_.listener), identity_,
                                 Port::Handlers{answer});
  renew_soon();
}

Result<void> Member::check_ready() const {
  if (unready_) return fail(Code::unavailable, "{}", *unready_);
  return steady_now() < leased_until_ ? ok() : fail(Code::unavailable, "the node has no lease");
}

Task<Result<void>> Member::leave() {
  leaving_ = true;
  OnExit stay([this] { leaving_ = drained_ = false; });
  renew_soon();
  // Each move and upload has deadlines of its own, and `airlock stop` one for them all.
  for (const Deadline earliest = deadline_in(lease_); !drained_;) {
    if (steady_now() > std::max(earliest, leased_until_)) {
      co_return fail(Code::conflict,
                     "control is out of reach, so nothing can be moved; SIGTERM ends the node and "
                     "leaves its sandboxes running");
    }
    co_await changed_.wait_until(deadline_in(news_interval));
  }
  stay.dismiss();
  co_return ok();
}

Task<void> Member::stop() {
  if (control_) co_await control_->stop();
  if (port_) co_await port_->stop();
}

}  // namespace airlock::cluster
