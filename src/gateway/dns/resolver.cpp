#include "gateway/dns/resolver.h"

#include "base/random.h"
#include "gateway/big_endian.h"
#include "gateway/sockets.h"

namespace airlock::gateway::dns {
namespace {

constexpr Duration answer_time = 2s;
constexpr size_t rounds = 2;
constexpr size_t max_cached = 256;
constexpr uint32_t max_seconds_cached = 30;

Task<Result<Reply>> ask_by_tcp(Endpoint server, std::string query) {
  CO_TRY_LET(stream, co_await connect_tcp(server));
  CO_TRY(co_await stream->write_all(framed(query)));
  CO_TRY_LET(packet, co_await read_framed(*stream));
  co_return parse_reply(packet, query);
}

// Each question has a port of its own, which the kernel picks at random.
Task<Result<Reply>> ask_server(Endpoint server, std::string query) {
  CO_TRY_LET(udp, connect_udp(server));
  AsyncFd socket(co_await this_executor, std::move(udp));
  CO_TRY(co_await socket.write_some(query));
  for (std::string buffer(4096, '\0');;) {
    CO_TRY_LET(count, co_await socket.read_some(buffer));
    auto reply = parse_reply(std::string_view(buffer).substr(0, count), query);
    if (reply && reply->truncated) co_return co_await ask_by_tcp(server, query);
    if (reply) co_return reply;
  }
}

}  // namespace

Task<Result<std::string>> read_framed(net::Stream& stream) {
  CO_TRY_LET(length, co_await stream.read_exactly(2));
  co_return co_await stream.read_exactly(big_endian(length));
}

Task<Result<Reply>> Resolver::ask(egress::HostName name, uint16_t type) {
  const auto servers = servers_;
  for (size_t attempt = 0, first = preferred_; attempt < rounds * servers.size(); ++attempt) {
    const size_t which = (first + attempt) % servers.size();
    auto reply = co_await with_deadline(
        ask_server(servers[which], make_query(big_endian(random_bytes(2)), name, type)),
        patient_deadline(answer_time), "");
    if (!reply || (reply->status != Status::fine && reply->status != Status::no_such_name))
      continue;
    preferred_ = which;
    co_return reply;
  }
  co_return fail(Code::unavailable, "the server's resolvers gave no answer for {}", name.str());
}

Task<Result<std::vector<egress::IpAddress>>> Resolver::addresses_of(egress::HostName name,
                                                                    Type type) {
  const auto cached = cache_.find({name, type});
  if (cached != cache_.end() && steady_now() < cached->second.until) {
    co_return cached->second.addresses;
  }
  CO_TRY_LET(reply, co_await ask(name, type));
  if (reply.status == Status::no_such_name) {
    co_return fail(Code::not_found, "there is no host named {}", name.str());
  }
  if (cache_.size() >= max_cached) cache_.clear();
  const std::chrono::seconds life(std::min(reply.seconds_to_live, max_seconds_cached));
  if (!reply.addresses.empty()) cache_[{name, type}] = {reply.addresses, deadline_in(life)};
  co_return std::move(reply.addresses);
}

}  // namespace airlock::gateway::dns
