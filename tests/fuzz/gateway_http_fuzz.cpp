// Both relays, between a guest and an origin that say anything. The origin hears only requests that
// the policy allows, and the guest never hears a secret that they were lent.

#include "base/text.h"
#include "fuzz/fuzzing.h"
#include "model/egress/rule_text.h"
#include "net/http1/head.h"
#include "support/http2_frame.h"
#include "support/scripted_flow.h"

using namespace airlock;
using namespace airlock::gateway;
using namespace std::string_view_literals;

namespace {

constexpr std::string_view token = "Zq7Token0fTheFuzzer9xK";
constexpr std::string_view token_begins = token.substr(0, 9);
constexpr std::string_view token_ends = token.substr(9);

// A gzip member up to the end of a stored block's head: the next 22 bytes are its contents.
constexpr std::string_view gzip_begins = "\x1f\x8b\x08\0\0\0\0\0\0\x03\0\x16\0\xe9\xff"sv;

std::string echo_piece(FuzzedDataProvider& input) {
  return compose(input,
                 {token, token_begins, token_ends, gzip_begins, "\x01\x09", "\x80\x0d", "\x81\x7e",
                  "\0\0\0\0\x16"sv, "HTTP/1.1 200 OK\r\n", "Content-Encoding: gzip\r\n",
                  "Content-Type: application/grpc\r\n", "X: ", "\r\n", "9\r\n", "\r\nd\r\n",
                  "HTTP/1.1 101 \r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"},
                 8);
}

std::string http2_echo_piece(FuzzedDataProvider& input) {
  const auto flags = input.PickValueInArray<uint8_t>({4, 5});
  if (input.ConsumeBool()) return http2_frame(0, flags & 1U, 1, echo_piece(input));
  return http2_frame(
      1, flags, 1,
      compose(input,
              {hpack_field(":status", "200"), hpack_field("content-encoding", "gzip"),
               hpack_field("content-type", "application/grpc"), hpack_field("x", token)},
              3));
}

std::string http1_piece(FuzzedDataProvider& input) {
  return compose(
      input,
      {"GET /ok HTTP/1.1\r\nHost: a.test\r\n", "POST /ok/", " HTTP/1.1\r\n", "../", "%2e", "\r\n",
       "\n", "Host: a.test\r\n", "Host: b.test\r\n", "Content-Length: 2\r\n",
       "Transfer-Encoding: chunked\r\n", "2\r\nab\r\n", "0\r\n\r\n",
       "Connection: upgrade\r\nUpgrade: websocket\r\n", "HTTP/1.1 200 OK\r\n", "HTTP/1.1 101 \r\n",
       "HTTP/1.1 100 \r\n", "authorization: Basic YTpi\r\n"},
      8);
}

std::string http2_piece(FuzzedDataProvider& input) {
  const auto type = input.ConsumeIntegralInRange<uint8_t>(0, 9);
  const auto flags = input.PickValueInArray<uint8_t>({0, 1, 4, 5, 0x2c});
  const auto stream = input.PickValueInArray<uint32_t>({0, 1, 3, 5, 2});
  const auto request = hpack_field(":method", "POST") + hpack_field(":scheme", "https") +
                       hpack_field(":path", "/ok");
  return http2_frame(
      type, flags, stream,
      compose(input,
              {request + hpack_field(":authority", "a.test"), request,
               hpack_field("host", "b.test"), hpack_field(":status", "200"),
               hpack_field(":status", "103"), hpack_field("a", "b"), std::string(4, '\0')},
              3));
}

bool mentions(const std::deque<std::string>& pieces, std::string_view word) {
  return to_lower(join({pieces.begin(), pieces.end()}, "")).find(word) != std::string::npos;
}

void check_requests(const ScriptedFlow& flow) {
  using namespace net::http1;
  // After the origin has agreed to a WebSocket, what follows is not HTTP.
  const bool may_have_switched = flow.guest_heard.find("HTTP/1.1 101 ") != std::string::npos;
  for (std::string_view heard = flow.origin_heard; !heard.empty();) {
    const size_t end = heard.find("\r\n\r\n") + 4;
    const auto request = parse_raw_request(heard.substr(0, end));
    require(request.has_value(), "what is forwarded is well formed");
    const auto& [method, target, headers] = request->head;
    require(flow.to.is_named_by(headers.get("Host").value()), "it names the allowed host");
    require((method == "GET" || method == "POST") && target.starts_with("/ok") &&
                target.substr(0, target.find('?')).find("/../") == std::string::npos,
            "it keeps to the rule");
    require(flow.loan.headers.empty() ||
                (headers.count("Authorization") == 1 &&
                 headers.get("Authorization") == flow.loan.headers.at("Authorization")),
            "it has the secret's header, and no copy of the guest's");
    if (may_have_switched && headers.get("Upgrade")) return;
    heard.remove_prefix(end);
    for (BodyDecoder body(request->framing); !body.done() && !heard.empty();) {
      require(body.take(heard).has_value(), "its body is well framed");
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  ScriptedFlow flow;
  flow.given.policy = {.allow = {egress::parse_rule("GET,POST a.test/ok").value()}};
  const bool http2 = input.ConsumeBool();
  const bool lends = input.ConsumeBool();
  if (lends) flow.lend(std::string(token));
  if (http2) {
    flow.origin_says = {http2_frame(4, 0, 0, "")};
    flow.guest_says = {std::string(http2_preface) + flow.origin_says[0]};
  }
  for (int pieces = 0; pieces < 24 && input.remaining_bytes() > 0; ++pieces) {
    auto& says = input.ConsumeBool() ? flow.guest_says : flow.origin_says;
    if (lends && &says == &flow.origin_says && input.ConsumeBool()) {
      says.push_back(http2 ? http2_echo_piece(input) : echo_piece(input));
    } else {
      says.push_back(http2 ? http2_piece(input) : http1_piece(input));
    }
  }

  // Framing that lies can cut an echo in two, and a refusal may quote the guest's own words.
  const bool must_mask = lends && !mentions(flow.origin_says, "websocket") &&
                         !mentions(flow.origin_says, "application/") &&
                         !mentions(flow.guest_says, to_lower(token));

  if (http2) {
    flow.run_http2();
    require(flow.held == 0, "nothing is held once a flow has ended");
  } else {
    flow.run_http1();
    check_requests(flow);
  }
  require(!must_mask || flow.guest_heard.find(token) == std::string::npos, "an echo is masked");
  for (const auto& decision : flow.decisions) {
    require(!decision.starts_with("allowed") || decision.starts_with("allowed GET /ok") ||
                decision.starts_with("allowed POST /ok"),
            "only what the rule names is allowed");
  }
  return 0;
}
