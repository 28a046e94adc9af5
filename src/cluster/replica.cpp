#include "cluster/replica.h"

#include "base/digest.h"
#include "base/log.h"
#include "base/random.h"
#include "cluster/joining.h"
#include "cluster/methods.h"
#include "control/desk.h"
#include "database/database.h"
#include "database/nodes.h"
#include "database/replicas.h"

namespace airlock::cluster {
namespace {

using control::Desk;
using database::Connection;

// What a node may ask besides the Desk's own methods, or in another form than those.
struct Counter {
  Task<Result<Grant>> renew(Renewal renewal) {
    if (renewal.address.starts_with(':')) {
      renewal.address =
          net::Address{host, parse_integer<uint16_t>(renewal.address.substr(1)).value_or(0)}.str();
    }
    return roster.renew(node, std::move(renewal));
  }

  Task<Result<std::string>> gateway_authority() { co_return authority; }

  Task<Result<void>> sandbox_died(node::HeldSandbox sandbox) {
    co_await desk.sandbox_died(std::move(sandbox));
    co_return ok();
  }

  Task<Result<egress::SecretAnswer>> lend_secrets(SandboxId id, egress::SecretRequest request) {
    co_return co_await desk.lend_secrets(std::move(id), std::move(request));
  }

  NodeId node;
  std::string host;
  Roster& roster;
  Desk& desk;
  const std::string& authority;
};

Task<Result<json::value>> dispatch(Counter& counter, const Message& request) {
  const auto& [method, arguments] = request;
  Desk& desk = counter.desk;
  if (method == "renew") return invoke(counter, &Counter::renew, arguments);
  if (method == "gateway_authority") return invoke(counter, &Counter::gateway_authority, arguments);
  if (method == "sandbox_died") return invoke(counter, &Counter::sandbox_died, arguments);
  if (method == "lend_secrets") return invoke(counter, &Counter::lend_secrets, arguments);
  if (method == "confirm") return invoke(desk, &Desk::confirm, arguments);
  if (method == "runtimes_in_use") return invoke(desk, &Desk::runtimes_in_use, arguments);
  if (method == "access") return invoke(desk, &Desk::access, arguments);
  if (method == "is_sound") return invoke(desk, &Desk::is_sound, arguments);
  if (method == "begin") return invoke(desk, &Desk::begin, arguments);
  if (method == "find_chunks") return invoke(desk, &Desk::find_chunks, arguments);
  if (method == "announce_pack") return invoke(desk, &Desk::announce_pack, arguments);
  if (method == "record_pack") return invoke(desk, &Desk::record_pack, arguments);
  if (method == "complete") return invoke(desk, &Desk::complete, arguments);
  if (method == "report_damage") return invoke(desk, &Desk::report_damage, arguments);
  if (method == "list_evictable") return invoke(desk, &Desk::list_evictable, arguments);
  return unknown(method);
}

}  // namespace

Task<Result<void>> Replica::start(ReplicaConfig config) {
  CO_TRY_LET(database, co_await database::Database::open(config.database));
  CO_TRY_LET(for_leases, co_await database::Database::open(config.database));
  database_ = database;
  roster_ = std::make_unique<Roster>(for_leases, config.options.replica.value().id, config.lease,
                                     [this](const NodeId& id, Dialer::Locate locate) {
                                       return remote_node(id, trust_, std::move(locate));
                                     });
  CO_TRY_LET(control, co_await control::Control::open(database_, *roster_, config.options));
  control_ = control;

  CO_TRY_LET(gateways, co_await shared_authority("gateway authority", "Airlock gateway"));
  gateway_authority_ = gateways.to_pem();
  CO_TRY(co_await open_port(std::move(config.listener), std::move(config.token)));
  CO_TRY(co_await roster_->start());
  co_return co_await control_->start();
}

Task<Result<net::CertificateAuthority>> Replica::shared_authority(std::string name,
                                                                  std::string title) {
  const auto keep_or_make = [&](std::optional<std::string> kept) -> Result<std::string> {
    if (kept) return *kept;
    TRY_LET(made, net::CertificateAuthority::create(title + " " + random_name(8)));
    return made.to_pem();
  };
  const auto pem = co_await database_->write(
      [&](Connection& db) { return database::update_shared_value(db, name, keep_or_make); });
  if (!pem) co_return wrap(pem.error(), "read the cluster's certificate authorities");
  co_return net::CertificateAuthority::from_pem(*pem);
}

Task<Result<void>> Replica::open_port(Fd listener, std::string token) {
  // A new token has a new authority, so no certificate outlasts the token that it was got by.
  CO_TRY_LET(authority,
             co_await shared_authority("members " + to_hex(hmac_sha256(token, "authority")),
                                       "Airlock cluster"));
  CO_TRY_LET(keys, net::make_key_pair());
  CO_TRY_LET(certificate, authority.issue_member(control_name, keys.public_key));
  CO_TRY_LET(trust, net::TlsTrust::mutual(authority.certificate(), certificate, keys.private_key));
  CO_TRY_LET(identity,
             net::TlsIdentity::mutual(authority.certificate(), certificate, keys.private_key));
  trust_ = trust;

  const Admit admit = [this](Applicant node) {
    log::info("node {} ({}) is joining", node.name, node.id.str());
    return database_->write([node, now = wall_now()](Connection& db) {
      return database::record_joined(db, node.id, node.name, node.public_key, now);
    });
  };
  const Executor executor = co_await this_executor;
  port_ = std::make_unique<Port>(executor, std::move(listener), identity,
                                 Port::Handlers{[this](Caller caller, StreamPtr stream) {
                                                  return answer_node(std::move(caller),
                                                                     std::move(stream));
                                                },
                                                [token, authority, admit](net::Stream& stranger) {
                                                  return welcome(stranger, token, authority, admit);
                                                }});
  co_return ok();
}

Task<void> Replica::answer_node(Caller caller, StreamPtr stream) {
  if (!caller.name.ends_with(node_suffix)) co_return;
  const auto id = NodeId::parse(caller.name.substr(0, caller.name.size() - node_suffix.size()));
  const auto request = co_await receive_message(*stream);
  if (!id || !request) co_return;
  const auto desk = control_->desk_for(*id);
  Counter counter{*id, caller.host, *roster_, *desk, gateway_authority_};
  auto outcome = co_await dispatch(counter, *request);
  if (co_await send_message(*stream, reply_of(std::move(outcome)))) stream->finish();
}

Task<void> Replica::stop() {
  // First, so that nodes turn to another replica while this one finishes its steps.
  if (port_) co_await port_->stop();
  if (control_) {
    // What is still under way after this is taken over by the others.
    const auto cut_short = [this]() -> Task<void> {
      for (co_await sleep_for(10s);; co_await sleep_for(100ms)) roster_->hang_up();
    };
    co_await race(control_->shutdown(), cut_short());
  }
  if (roster_) co_await roster_->stop();
}

}  // namespace airlock::cluster
