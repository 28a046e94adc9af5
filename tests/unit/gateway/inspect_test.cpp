#include "gateway/inspect/client_hello.h"
#include "gateway/limits.h"
#include "model/egress/rule_text.h"
#include "support/client_hello.h"
#include "support/http2_frame.h"
#include "support/scripted_flow.h"
#include "support/testing.h"

namespace airlock::gateway {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

TEST(ClientHello, ReadsTheSameHoweverItIsCutUp) {
  const auto extensions = server_name_extension("a.test") +
                          tls_extension(16, with_length(2, with_length(1, "h2"))) +
                          tls_extension(0xfe0d, "hidden");
  for (const size_t record_bytes : {1, 3, 9999}) {
    HelloReader reader;
    std::optional<ClientHello> hello;
    for (const char byte : hello_records(extensions, record_bytes)) {
      EXPECT_FALSE(hello);
      hello = must(reader.take({&byte, 1}));
    }
    EXPECT_EQ(hello, (ClientHello{"a.test", {"h2"}, true}));
  }
}

TEST(ClientHello, WithTwoNamesOrPastTheLimitIsRefused) {
  const auto two_in_a_list =
      with_length(2, '\0' + with_length(2, "a") + '\0' + with_length(2, "b"));
  for (const auto& extensions :
       {server_name_extension("a") + server_name_extension("b"), tls_extension(0, two_in_a_list),
        tls_extension(21, std::string(20'000, 'x'))}) {
    EXPECT_FALSE(HelloReader().take(hello_records(extensions, 1000)));
  }
  EXPECT_FALSE(HelloReader().take("G"));
}

TEST(Http1Relay, WritesEachMessageAnew) {
  ScriptedFlow flow;
  flow.guest_says = {
      "POST /a?b=\xc3\xa9 HTTP/1.1\r\nA: 1\r\nhost: A.test:80\r\nConnection: b, host\r\nB: 2\r\n"
      "Transfer-Encoding: chunked\r\n\r\n01;x\r\nz\r\n0\r\nHost: b.test\r\n\r\n",
      ""};
  flow.origin_says = {
      "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 Fine\r\nAlt-Svc: h3\r\nContent-Length: 2\r\n\r\nok"};
  flow.run_http1();
  EXPECT_EQ(flow.origin_heard,
            "POST /a?b=%C3%A9 HTTP/1.1\r\nHost: A.test:80\r\nA: 1\r\n"
            "Transfer-Encoding: chunked\r\n\r\n1\r\nz\r\n0\r\n\r\n");
  EXPECT_EQ(flow.guest_heard,
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok");
  EXPECT_THAT(flow.decisions, testing::ElementsAre("allowed POST /a"));
}

std::string get(std::string_view path) {
  return fmt::format("GET {} HTTP/1.1\r\nHost: a.test\r\n\r\n", path);
}

std::string ok_with(char body) {
  return std::string("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n") + body;
}

TEST(Http1Relay, JudgesEachRequestOfAConnectionInItsTurn) {
  const std::string stranger = "GET /c HTTP/1.1\r\nHost: b.test\r\n\r\n";
  const std::deque<std::string> in_turn = {get("/a"), "", get("/b"), "", stranger, ""};
  const std::deque<std::string> pipelined = {get("/a") + get("/b") + stranger, ""};
  for (const auto& says : {in_turn, pipelined}) {
    ScriptedFlow flow;
    flow.guest_says = says;
    flow.origin_says = {"", ok_with('a'), "", ok_with('b'), "", ok_with('c')};
    flow.run_http1();
    EXPECT_EQ(flow.origin_heard, get("/a") + get("/b"));
    EXPECT_THAT(flow.guest_heard, StartsWith(ok_with('a') + ok_with('b') + "HTTP/1.1 421 "));
  }
}

TEST(Http1Relay, NeverTakesWhatAnOriginSaidUnaskedForTheNextResponse) {
  ScriptedFlow flow;
  flow.guest_says = {get("/a"), "", get("/b"), ""};
  flow.origin_says = {ok_with('a') + ok_with('x')};
  flow.run_http1();
  EXPECT_EQ(flow.origin_heard, get("/a"));
  EXPECT_EQ(flow.guest_heard, ok_with('a'));
}

TEST(Http1Relay, UnchunksForAnOldClient) {
  ScriptedFlow flow;
  flow.guest_says = {"GET / HTTP/1.0\r\n\r\n", ""};
  flow.origin_says = {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"};
  flow.run_http1();
  EXPECT_THAT(flow.origin_heard, HasSubstr("Host: a.test\r\n"));
  EXPECT_THAT(flow.guest_heard, EndsWith("Connection: close\r\n\r\nok"));
}

TEST(Http1Relay, AnswersForAnOriginThatHangsUpOrBabbles) {
  for (const char* says : {"", "SSH-2.0\r\n\r\n", "HTTP/1.1 101 \r\nUpgrade: websocket\r\n\r\n"}) {
    ScriptedFlow flow;
    flow.guest_says = {"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", ""};
    flow.origin_says = {says};
    flow.run_http1();
    EXPECT_THAT(flow.guest_heard, StartsWith("HTTP/1.1 502 "));
  }
}

TEST(Http1Relay, KeepsTraceFromShowingTheHeadersOfARule) {
  ScriptedFlow flow;
  flow.given.policy.header_rules = {{{std::get<egress::HostName>(flow.to.host)}, {{"A", "b"}}}};
  flow.guest_says = {"TRACE / HTTP/1.1\r\nHost: a.test\r\n\r\n"};
  flow.run_http1();
  EXPECT_THAT(flow.guest_heard, StartsWith("HTTP/1.1 403 "));
  EXPECT_EQ(flow.origin_heard, "");
}

TEST(Screening, LetsNoSpellingOfAHeaderOverrideTheCeilingOrARule) {
  const ScriptedFlow flow;
  egress::Rights rights{{.open = true},
                        egress::Policy{.allow = {must(egress::parse_rule("GET a.test/v1"))}}};
  rights.policy.header_rules = {{{std::get<egress::HostName>(flow.to.host)},
                                 {{"X-Original-URL", "/admin"}, {"X-Team", "ours"}}}};
  const auto request =
      screen(rights, flow.to,
             {"GET", "/v1", "a.test", {{"X_HTTP_Method_Override", "PUT"}, {"x_team", "mine"}}});
  EXPECT_THAT(std::vector(request.value().headers.begin(), request->headers.end()),
              testing::ElementsAre(testing::Pair("X-Team", "ours")));
}

TEST(Http2Relay, TakesNoHeadOnceTheGatewayHoldsAllThatItMay) {
  ScriptedFlow flow;
  flow.held = max_bytes_held;
  const auto settings = http2_frame(4, 0, 0, "");
  flow.guest_says = {
      std::string(http2_preface) + settings +
          http2_frame(1, 5, 1,
                      hpack_field(":method", "GET") + hpack_field(":scheme", "https") +
                          hpack_field(":authority", "a.test") + hpack_field(":path", "/")),
      "", ""};
  flow.origin_says = {settings, "", "", ""};
  flow.run_http2();
  EXPECT_THAT(flow.guest_heard, HasSubstr(http2_frame(3, 0, 1, {"\0\0\0\x0b", 4})));
  EXPECT_EQ(flow.held, max_bytes_held);
}

TEST(Http2Relay, JudgesEachStreamAndHoldsNothingAfterwards) {
  const auto request = [](uint32_t stream, const char* host, const char* body) {
    return http2_frame(1, 4, stream,
                       hpack_field(":method", "PUT") + hpack_field(":scheme", "https") +
                           hpack_field(":authority", host) + hpack_field(":path", "/")) +
           http2_frame(0, 1, stream, body);
  };
  const auto settings = http2_frame(4, 0, 0, "");
  ScriptedFlow flow;
  flow.guest_says = {std::string(http2_preface) + settings + request(1, "b.test", "smuggled") +
                         request(3, "a.test", "upload"),
                     "",
                     "",
                     "",
                     "",
                     ""};
  flow.origin_says = {
      settings, "", "", "",
      http2_frame(1, 4, 1, hpack_field(":status", "200")) + http2_frame(0, 1, 1, "download")};
  flow.run_http2();
  EXPECT_THAT(flow.origin_heard, testing::AllOf(HasSubstr("upload"), Not(HasSubstr("smuggled"))));
  EXPECT_THAT(flow.guest_heard, HasSubstr(http2_frame(0, 1, 3, "download")));
  EXPECT_THAT(flow.decisions, testing::ElementsAre("host-mismatch PUT /", "allowed PUT /"));
  EXPECT_EQ(flow.held, 0);
}

}  // namespace
}  // namespace airlock::gateway
