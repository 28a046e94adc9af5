#include "gateway/inspect/inspect.h"

#include <algorithm>

#include "base/text.h"
#include "gateway/inspect/client_hello.h"
#include "gateway/inspect/relay.h"
#include "gateway/limits.h"

namespace airlock::gateway {
namespace {

constexpr auto http1 = "http/1.1";
constexpr auto http2 = "h2";

Task<Result<std::string>> read_more(net::Stream& stream) {
  std::string bytes(4 * KiB, '\0');
  CO_TRY_LET(count, co_await stream.read_some(bytes));
  if (count == 0) co_return fail(Code::unavailable, "the guest has hung up");
  bytes.resize(count);
  co_return bytes;
}

Task<Result<ClientHello>> read_hello(net::Stream& guest, HelloReader& reader, std::string bytes) {
  for (;;) {
    CO_TRY_LET(hello, reader.take(bytes));
    if (hello) co_return std::move(*hello);
    CO_TRY_LET(more, co_await read_more(guest));
    bytes = std::move(more);
  }
}

bool begins_with_a_method(std::string_view bytes) {
  const size_t end = bytes.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  return end > 0 && end < bytes.size() && bytes[end] == ' ';
}

// A client sends no name when it dials an address.
std::optional<Refusal> check_server_name(const ClientHello& hello, const egress::Host& host) {
  const auto named = egress::parse_host(hello.server_name.value_or(""));
  const bool agrees =
      hello.server_name ? named && *named == host : std::holds_alternative<egress::IpAddress>(host);
  if (agrees) return std::nullopt;
  return Refusal{421, "sni-mismatch",
                 fmt::format("This connection is to {}, and its TLS handshake names \"{}\".",
                             to_string(host), printable(hello.server_name.value_or(""), 256))};
}

Task<Result<net::Secured>> secure_origin(Flow& flow, std::vector<std::string> protocols) {
  CO_TRY_LET(trust, co_await flow.trust());
  CO_TRY_LET(transport, co_await flow.dial());
  auto secured = co_await with_deadline(
      net::connect_tls(std::move(transport), trust, to_string(flow.destination().host),
                       std::move(protocols)),
      patient_deadline(dialling_time), "its TLS handshake took too long");
  if (!secured && secured.error().code == Code::unauthenticated) flow.record("tls", "certificate");
  co_return secured;
}

Task<Result<net::StreamPtr>> secure_http1_origin(Flow& flow) {
  std::vector<std::string> protocols = {http1};
  CO_TRY_LET(secured, co_await secure_origin(flow, std::move(protocols)));
  co_return std::move(secured.stream);
}

Task<void> pass_through(Flow& flow, net::Stream& guest, const std::string& hello) {
  const auto origin = co_await flow.dial();
  if (!origin) co_return;
  flow.record("tls", "allowed");
  if (co_await (*origin)->write_all(hello)) co_await net::splice(guest, **origin);
}

Task<void> terminate(Flow& flow, net::StreamPtr guest, ClientHello hello, std::string raw_hello,
                     std::optional<Refusal> refusal) {
  // For a refusal, it is the name that the client will check.
  const auto identity = co_await flow.identity_for(
      egress::parse_host(hello.server_name.value_or("")).value_or(flow.destination().host));
  if (!identity) co_return;

  const auto offers = [&](auto name) { return std::ranges::count(hello.protocols, name) > 0; };
  std::string protocol = offers(http2) && !offers(http1) ? http2 : http1;
  Origin origin{.refusal = std::move(refusal),
                .connect = [&flow] { return secure_http1_origin(flow); },
                .link = Link::verified};
  // Which version the guest gets is the origin's choice, so where there is one it is asked first.
  if (!origin.refusal && offers(http2)) {
    std::vector<std::string> protocols = {http2};
    if (offers(http1)) protocols.emplace_back(http1);
    auto secured = co_await secure_origin(flow, std::move(protocols));
    if (secured) {
      protocol = secured->protocol == http2 ? http2 : http1;
      origin.stream = std::move(secured->stream);
    } else {
      origin.refusal = refusal_of(secured.error(), flow.destination());
    }
  }

  const auto inner = co_await with_deadline(
      net::accept_tls(std::move(guest), *identity, protocol, std::move(raw_hello)),
      patient_deadline(opening_time), "");
  if (!inner) {
    // Most often a client that pins its certificates.
    if (!origin.refusal) flow.record("tls", "handshake");
  } else if (inner->protocol == http2) {
    co_await relay_http2(flow, *inner->stream, std::move(origin));
  } else {
    co_await relay_http1(flow, *inner->stream, "", std::move(origin));
  }
}

Task<void> inspect_tls(Flow& flow, egress::Handling handling, net::StreamPtr guest,
                       std::string opening, std::optional<Refusal> refusal) {
  HelloReader reader;
  const auto hello = co_await with_deadline(read_hello(*guest, reader, std::move(opening)),
                                            patient_deadline(opening_time), "");
  if (!hello) {
    if (!refusal && hello.error().code == Code::protocol) flow.record("tls", "malformed");
    co_return;
  }
  if (!refusal) {
    refusal = check_server_name(*hello, flow.destination().host);
    if (refusal) flow.record("tls", refusal->reason);
  }
  if (!refusal && handling == egress::Handling::pass_through && !hello->has_ech) {
    co_await pass_through(flow, *guest, reader.raw());
  } else {
    co_await terminate(flow, std::move(guest), *hello, reader.raw(), std::move(refusal));
  }
}

}  // namespace

Task<void> inspect(Flow& flow, egress::Passage passage, net::StreamPtr guest) {
  const uint16_t port = flow.destination().port;
  const bool is_web_port = port == egress::http_port || port == egress::https_port;
  std::optional<Refusal> refusal;
  if (!passage.verdict.allowed) refusal = refusal_of(passage.verdict);

  // In other protocols the server may speak first, and a refusal must not hang them.
  const bool may_be_silent = refusal && !is_web_port;
  auto opening = co_await with_deadline(
      read_more(*guest), patient_deadline(may_be_silent ? sniffing_time : opening_time), "");
  if (!opening) co_return;

  if (is_web_port ? port == egress::https_port : opening->front() == tls_handshake_record) {
    co_await inspect_tls(flow, passage.handling, std::move(guest), std::move(*opening),
                         std::move(refusal));
  } else if (!may_be_silent || begins_with_a_method(*opening)) {
    Origin origin{.refusal = std::move(refusal), .connect = [&flow] { return flow.dial(); }};
    co_await relay_http1(flow, *guest, std::move(*opening), std::move(origin));
  }
}

}  // namespace airlock::gateway
