#include "node/egress/gateway_keeper.h"

#include "base/log.h"
#include "base/on_exit.h"
#include "gateway/limits.h"
#include "node/egress/gateways.h"

namespace airlock::node {
namespace {

// Past it a gateway is ended, with its connections and what it has not reported. A busy host must
// not cause that.
constexpr Duration acknowledging_time = 3s;
constexpr Duration starting_time = 20s;
constexpr Duration first_retry = 50ms;
constexpr Duration longest_retry = 5s;

// A gateway reads what a guest sends, so it may turn hostile, and must not hold up the server.
constexpr size_t max_message_bytes = 1 * MiB;
constexpr double bytes_per_second = 4 * MiB;
constexpr size_t least_bytes_charged = 16 * KiB;

std::string last_words(const Fd& console) {
  std::string printed(512, '\0');
  if (pread(console.get(), printed.data(), printed.size(), 0) < 0) return "";
  std::erase(printed, '\0');
  return printed.empty() ? "" : "; it printed: " + printable(trim(printed));
}

}  // namespace

void GatewayKeeper::start(const Executor& executor, Start how) {
  if (stopped_) return;
  keeping_ = true;
  may_hold_rights_ = how == Start::adopt;
  spawn(executor, keep(shared_from_this(), how));
}

Task<void> GatewayKeeper::keep(std::shared_ptr<GatewayKeeper> self, Start how) {
  for (Duration retry = first_retry; !self->stopped_; how = Start::fresh) {
    const Deadline began = steady_now();
    const auto outcome = co_await self->run_one(how);
    if (self->stopped_) break;
    const auto removed = co_await self->host_.supervisor->remove_gateway(self->vm_);
    if (removed) self->may_hold_rights_ = self->replace_ = false;
    if (how == Start::adopt && outcome.error().code == Code::not_found) continue;

    self->failure_ = outcome.error();
    self->changed_.notify_all();
    if (outcome.error().code == Code::not_found) break;  // The VMM has ended.
    if (steady_now() > began + longest_retry) retry = first_retry;
    for (const auto until = deadline_in(retry); !self->stopped_;) {
      if (!co_await self->changed_.wait_until(until)) break;
    }
    retry = std::min(2 * retry, longest_retry);
    // A gateway is also ended along with its VMM, and that is no news.
    if (self->stopped_ || !co_await self->host_.supervisor->find(self->vm_)) continue;
    log::warn("the gateway of {} is started again: {}",
              self->sandbox_ ? "sandbox " + self->sandbox_->str() : "a warm VM",
              outcome.error().message);
  }
  self->keeping_ = false;
  self->changed_.notify_all();
}

// It always fails in the end, and says why.
Task<Result<void>> GatewayKeeper::run_one(Start how) {
  CO_TRY_LET(jailed, co_await (how == Start::adopt ? host_.supervisor->find_gateway(vm_)
                                                   : host_.supervisor->launch_gateway(vm_)));
  const auto outcome = co_await unless(until_unwanted(), converse());
  co_return fail(Code::internal, "{}{}",
                 outcome ? outcome->error().message : "it did not acknowledge a change in time",
                 last_words(jailed.console));
}

Task<void> GatewayKeeper::until_unwanted() {
  while (!stopped_ && !replace_) co_await changed_.wait();
}

Task<Result<void>> GatewayKeeper::converse() {
  CO_TRY_LET(socket, co_await host_.supervisor->connect_gateway(vm_));
  const Executor executor = co_await this_executor;
  const auto wire = std::make_shared<gateway::Wire>(executor, std::move(socket), max_message_bytes);
  const OnExit hang_up([&] { wire->close(); });
  std::optional<Result<void>> outcome;
  co_await race(store(speak(*wire), outcome), store(listen(wire), outcome));
  co_return *outcome;
}

// However many wishes there have been, only the newest is sent.
Task<Result<void>> GatewayKeeper::speak(gateway::Wire& wire) {
  CO_TRY(co_await wire.send(configure_message(host_.gateways->settings().configuration)));
  const auto& lease = host_.gateways->lease;
  std::optional<Deadline> lease_sent;
  for (int64_t sent = 0;;) {
    while (sent == wished_ && lease_sent == lease) co_await changed_.wait();
    // Before any rights.
    if (lease && std::exchange(lease_sent, lease) != lease) {
      CO_TRY(co_await wire.send(gateway::lease_message(*lease)));
      continue;
    }
    json::object message{{"type", "report"}};
    if (rights_wished_ > sent) {
      message = gateway::enforce_message(*rights_);
      may_hold_rights_ = true;
    }
    sent = rights_wished_ > sent ? rights_wished_ : wished_;
    message["serial"] = sent;
    CO_TRY(co_await wire.send(std::move(message)));
  }
}

Task<Result<void>> GatewayKeeper::listen(WirePtr wire) {
  for (gateway::Pace pace(bytes_per_second);; co_await pace.wait()) {
    CO_TRY_LET(message, co_await wire->receive());
    pace.spend(std::max(wire->last_size(), least_bytes_charged));
    CO_TRY(co_await take(wire, message));
  }
}

Task<Result<void>> GatewayKeeper::take(const WirePtr& wire, const json::object& message) {
  Gateways& gateways = *host_.gateways;
  Fields fields(message);
  const auto type = fields.required_string("type");
  const auto* list = message.if_contains("list");
  if (type == "done") {
    done_ = std::max(done_, fields.required_integer("serial", 0, wished_));
    changed_.notify_all();
  } else if (type == "decisions" && list != nullptr && list->is_array()) {
    for (const auto& line : list->get_array()) {
      if (!line.is_object()) co_return fail(Code::protocol, "a decision is malformed");
      CO_TRY_LET(decision, egress::parse_decision(line.get_object()));
      if (sandbox_) gateways.hold(*sandbox_, std::move(decision));
    }
  } else if (type == "certify") {
    const auto host = fields.required_string("host");
    CO_TRY_LET(pem, gateways.authority().issue(host, fields.required_string("key")));
    json::object reply{{"type", "certificate"}, {"host", host}, {"pem", pem}};
    CO_TRY(co_await wire->send(std::move(reply)));
  } else if (type == "borrow") {
    CO_TRY_LET(request, egress::parse_secret_request(message));
    // Those of a gateway that has been replaced may still be open.
    if (open_loans_ >= 2 * gateway::max_open_loans) {
      co_return fail(Code::protocol, "it asks for too many secrets at once");
    }
    const Executor executor = co_await this_executor;
    ++open_loans_;
    spawn(executor,
          lend(shared_from_this(), wire, fields.required_integer("loan"), std::move(request)));
  } else if (type == "roots") {
    json::object reply{{"type", "roots"}, {"pem", gateways.settings().roots}};
    CO_TRY(co_await wire->send(std::move(reply)));
  } else {
    co_return fail(Code::protocol, "it sent a message that is not known");
  }
  co_return fields.check();
}

Task<void> GatewayKeeper::lend(std::shared_ptr<GatewayKeeper> self, WirePtr wire, int64_t loan,
                               egress::SecretRequest request) {
  const OnExit leave([&] { --self->open_loans_; });
  co_await self->refusals_.wait();
  Listener* lender = self->host_.gateways->lender;
  const auto answer = lender != nullptr && self->sandbox_
                          ? co_await lender->lend_secrets(*self->sandbox_, std::move(request))
                          : egress::secrets_unavailable("the server is restarting");
  if (answer.refusal) self->refusals_.spend(1);
  json::object reply = to_json(answer);
  reply["type"] = "loan";
  reply["loan"] = loan;
  std::ignore = co_await wire->send(std::move(reply));
}

Task<Result<void>> GatewayKeeper::ready() {
  const auto deadline = patient_deadline(starting_time);
  while (done_ == 0 && !failure_ && keeping_ && co_await changed_.wait_until(deadline)) continue;
  if (done_ > 0) co_return ok();
  co_return fail(Code::internal, "start the gateway: {}",
                 failure_ ? failure_->message : "it does not answer");
}

Task<Result<void>> GatewayKeeper::enforce(SandboxId sandbox, egress::Rights rights) {
  sandbox_ = std::move(sandbox);
  if (!rights_ || rights.revision > rights_->revision) {
    rights_ = std::move(rights);
    rights_wished_ = ++wished_;
    changed_.notify_all();
  }
  // One that has no rights yet passes nothing, so a create need not wait for it.
  const auto settled = [this, serial = rights_wished_] {
    return done_ >= serial || !may_hold_rights_ || !keeping_;
  };
  auto deadline = patient_deadline(acknowledging_time);
  while (!settled() && co_await changed_.wait_until(deadline)) continue;
  if (settled()) co_return ok();

  replace_ = true;
  changed_.notify_all();
  deadline = patient_deadline(starting_time);
  while (replace_ && keeping_ && co_await changed_.wait_until(deadline)) continue;
  if (replace_ && keeping_) co_return fail(Code::internal, "the gateway neither answers nor ends");
  co_return ok();
}

Task<void> GatewayKeeper::gather_decisions(Deadline deadline) {
  const int64_t serial = ++wished_;
  changed_.notify_all();
  while (done_ < serial && may_hold_rights_ && keeping_) {
    if (!co_await changed_.wait_until(deadline)) break;
  }
}

Task<void> GatewayKeeper::stop() {
  if (!stopped_) co_await gather_decisions(patient_deadline(acknowledging_time));
  stopped_ = true;
  changed_.notify_all();
  while (keeping_) co_await changed_.wait();
}

}  // namespace airlock::node
