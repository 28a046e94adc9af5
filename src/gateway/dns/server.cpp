#include "gateway/dns/server.h"

#include "base/on_exit.h"
#include "model/egress/judge.h"

namespace airlock::gateway::dns {
namespace {

void record(Shared& shared, std::string host, std::string_view reason) {
  shared.log.add({.allowed = reason == "allowed",
                  .protocol = "dns",
                  .host = std::move(host),
                  .reason = std::string(reason)});
}

Task<std::string> forward(Shared& shared, Query query, egress::HostName name) {
  if (shared.lookups >= max_lookups) co_return make_reply(query, Status::failed);
  ++shared.lookups;
  const OnExit leave([&] { --shared.lookups; });
  const auto reply = co_await shared.resolver.ask(name, query.type);
  if (!reply) co_return make_reply(query, Status::failed);
  for (const auto& address : reply->addresses) shared.real_names.remember(name, address);
  co_return readdress(*reply, query);
}

Task<std::string> reply_to(Shared& shared, Query query) {
  const auto name = egress::HostName::parse(query.name);
  if (!name) {
    record(shared, query.name, "malformed");
    co_return make_reply(query, Status::no_such_name);
  }
  // The guest has no IPv6, and the others carry the keys for ECH and the way to QUIC.
  if (query.type == aaaa || query.type == svcb || query.type == https) {
    co_return make_reply(query, Status::fine);
  }

  const auto lookup = judge_lookup(shared.rights, *name);
  const bool refused = lookup == egress::Lookup::refuse;
  const auto& ceiling = shared.rights.ceiling;
  const bool by_ceiling =
      refused && ceiling && judge_lookup({*ceiling}, *name) == egress::Lookup::refuse;
  record(shared, name->str(), by_ceiling ? "ceiling" : refused ? "not-listed" : "allowed");
  if (lookup == egress::Lookup::forward) co_return co_await forward(shared, query, *name);
  if (query.type != a) co_return make_reply(query, Status::fine);

  // A refused name gets an address too, so that a request to it can be told why it is refused.
  const auto address = (refused ? shared.refused_names : shared.allowed_names).address_of(*name);
  co_return address ? make_reply(query, Status::fine, *address) : make_reply(query, Status::failed);
}

}  // namespace

Task<std::optional<std::string>> answer(Shared& shared, std::string packet,
                                        egress::Transport transport) {
  shared.lookup_pace.spend(1);
  const auto query = parse_query(packet);
  if (!query) co_return std::nullopt;
  auto reply = co_await reply_to(shared, *query);
  const bool fits = transport == egress::Transport::tcp || reply.size() <= query->udp_limit;
  co_return fits ? std::move(reply) : make_truncated_reply(*query);
}

Task<void> serve_stream(Shared& shared, net::Stream& guest) {
  for (;;) {
    co_await shared.lookup_pace.wait();
    auto packet = co_await with_deadline(read_framed(guest), patient_deadline(linger_time), "");
    if (!packet) break;
    const auto reply = co_await answer(shared, std::move(*packet), egress::Transport::tcp);
    if (!reply || !co_await guest.write_all(framed(*reply))) break;
  }
  std::ignore = co_await guest.finish();
}

}  // namespace airlock::gateway::dns
