#include "net/encoding.h"
#include "support/http2_frame.h"
#include "support/scripted_flow.h"
#include "support/testing.h"

namespace airlock::gateway {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr auto no_content = "HTTP/1.1 204 \r\n\r\n";

// The origin answers once it has heard the request.
void exchange(ScriptedFlow& flow, std::string request, std::deque<std::string> reply) {
  flow.guest_says = {std::move(request), "", "", "", ""};
  flow.origin_says = std::move(reply);
  flow.run_http1();
}

std::string get(std::string_view target = "/", std::string_view fields = "") {
  return fmt::format("GET {} HTTP/1.1\r\nHost: a.test\r\n{}\r\n", target, fields);
}

void exchange_by_http2(ScriptedFlow& flow, const std::string& reply) {
  const auto settings = http2_frame(4, 0, 0, "");
  const auto head = hpack_field(":method", "PUT") + hpack_field(":scheme", "https") +
                    hpack_field(":authority", "a.test") + hpack_field(":path", "/");
  flow.guest_says = {std::string(http2_preface) + settings + http2_frame(1, 4, 1, head) +
                     http2_frame(0, 1, 1, "upload")};
  flow.guest_says.resize(12);
  flow.origin_says = {settings, "", "", "", "", reply, "", ""};
  flow.run_http2();
  EXPECT_EQ(flow.held, 0);
}

struct Injection : testing::Test {
  Injection() { flow.lend("t0ps3cret"); }
  ScriptedFlow flow;
};

TEST_F(Injection, SetsTheHeaderInPlaceOfTheGuestsAndLeavesTheBody) {
  exchange(flow,
           "PATCH /?key=airlock-secret-a HTTP/1.1\r\nHost: a.test\r\nauthorization: mine\r\n"
           "AUTHORIZATION: too\r\nAccept-Encoding: br\r\nContent-Length: 16\r\n\r\n"
           "airlock-secret-a",
           {no_content});
  EXPECT_EQ(flow.origin_heard,
            "PATCH /?key=airlock-secret-a HTTP/1.1\r\nHost: a.test\r\n"
            "Authorization: Bearer t0ps3cret\r\naccept-encoding: identity\r\n"
            "Content-Length: 16\r\n\r\nairlock-secret-a");
}

TEST_F(Injection, AsksAboutEachRequestWithItsNormalPathAndPlaceholders) {
  const auto basic = [](const char* login) {
    return fmt::format("Authorization: bAsic {}\r\n", net::base64_encode(login));
  };
  flow.link = Link::cleartext;
  exchange(flow,
           get("/x/../%6fk?q", basic("me:airlock-secret-a") + "X: (airlock-secret-b)\r\n") +
               get("/..%2f", basic("me:a password of the guest's")),
           {no_content, "", no_content});
  ASSERT_EQ(flow.questions.size(), 2);
  EXPECT_FALSE(flow.questions[0].secure);
  EXPECT_EQ(flow.questions[0].path, "/ok");
  EXPECT_EQ(flow.questions[0].login, "me:airlock-secret-a");
  EXPECT_THAT(flow.questions[0].presented, ElementsAre("a", "b"));
  EXPECT_EQ(flow.questions[1].path, "");
  EXPECT_EQ(flow.questions[1].login, "");
}

TEST_F(Injection, AsksNothingAboutAnotherHost) {
  flow.given.secret_hosts = {{egress::HostPattern{must(egress::HostName::parse("b.test"))}}};
  exchange(flow, get(), {no_content});
  EXPECT_THAT(flow.questions, testing::IsEmpty());
  EXPECT_EQ(flow.origin_heard, get());
}

TEST_F(Injection, ForwardsThePathThatWasJudgedAndNoHeaderThatOverridesIt) {
  flow.loan.limited = true;
  exchange(flow, get("/x/../%6fk?q=/../", "X_Original_URL: /admin\r\n"), {no_content});
  EXPECT_THAT(flow.origin_heard, AllOf(StartsWith("GET /ok?q=/../ "), Not(HasSubstr("admin"))));
}

TEST_F(Injection, RefusesTraceWithoutAsking) {
  exchange(flow, "TRACE / HTTP/1.1\r\nHost: a.test\r\n\r\n", {});
  EXPECT_THAT(flow.guest_heard, StartsWith("HTTP/1.1 403 "));
  EXPECT_THAT(flow.questions, testing::IsEmpty());
}

TEST_F(Injection, PassesARefusalOnWithItsRetryAfter) {
  flow.loan = {egress::SecretRefusal{429, "secret-rate", "Too often.", 7}};
  exchange(flow, get(), {no_content});
  EXPECT_THAT(flow.guest_heard, AllOf(StartsWith("HTTP/1.1 429 "), HasSubstr("Retry-After: 7\r\n"),
                                      EndsWith("Too often.\n")));
  EXPECT_EQ(flow.origin_heard, "");
  EXPECT_THAT(flow.decisions, ElementsAre("secret-rate GET /"));
}

TEST_F(Injection, SendsNothingThatWasRevokedWhileItWasAskedFor) {
  flow.given.grants.clear();
  exchange(flow, get(), {no_content});
  EXPECT_THAT(flow.guest_heard, StartsWith("HTTP/1.1 503 "));
  EXPECT_EQ(flow.origin_heard, "");
}

TEST_F(Injection, MasksEchoesInEveryHeadAndAcrossChunks) {
  exchange(flow, get(),
           {"HTTP/1.1 103 \r\nLink: t0ps3cret\r\n\r\nHTTP/1.1 302 t0ps3cret\r\n"
            "Location: /?t0ps3cret\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n<t0ps\r\n",
            "8\r\n3cret>t0\r\n0\r\nX: t0ps3cret\r\n\r\n"});
  EXPECT_EQ(flow.guest_heard,
            "HTTP/1.1 103 \r\nLink: *********\r\n\r\nHTTP/1.1 302 Found\r\n"
            "Location: /?*********\r\nTransfer-Encoding: chunked\r\n\r\n"
            "d\r\n<*********>t0\r\n0\r\n\r\n");
}

TEST_F(Injection, AnswersForAnOriginWhoseReplyCannotBeMasked) {
  exchange(flow, get(), {"HTTP/1.1 200 \r\nContent-Encoding: br\r\nContent-Length: 2\r\n\r\n??"});
  EXPECT_THAT(flow.guest_heard, AllOf(StartsWith("HTTP/1.1 502 "), HasSubstr("coding \"br\"")));
}

TEST_F(Injection, MasksAWebSocketFromTheBytesThatCameWithItsHead) {
  exchange(
      flow,
      get("/",
          "Connection: upgrade\r\nUpgrade: websocket\r\n"
          "Sec-WebSocket-Extensions: permessage-deflate\r\n"),
      {"HTTP/1.1 101 \r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x09t0ps", "3cret"});
  EXPECT_THAT(flow.origin_heard, AllOf(HasSubstr("Bearer t0ps3cret"), Not(HasSubstr("deflate"))));
  EXPECT_THAT(flow.guest_heard, EndsWith("\r\n\r\n\x81\x09*********"));
}

TEST_F(Injection, KeepsTheBodyOfAnHttp2RequestWhileItAsksAndMasksTheReply) {
  exchange_by_http2(flow, http2_frame(1, 4, 1, hpack_field(":status", "200")) +
                              http2_frame(0, 0, 1, "<t0ps") + http2_frame(0, 1, 1, "3cret>t0"));
  EXPECT_EQ(flow.questions.size(), 1);
  EXPECT_THAT(flow.origin_heard, HasSubstr(http2_frame(0, 1, 1, "upload")));
  EXPECT_THAT(flow.guest_heard, HasSubstr(http2_frame(0, 1, 1, "<*********>t0")));
}

TEST_F(Injection, SendsNothingOfAnHttp2RequestThatIsRefused) {
  flow.loan = {egress::SecretRefusal{403, "secret-expired", "It has expired."}};
  exchange_by_http2(flow, "");
  EXPECT_THAT(flow.guest_heard, HasSubstr("It has expired."));
  EXPECT_THAT(flow.origin_heard, Not(HasSubstr("upload")));
  EXPECT_THAT(flow.decisions, ElementsAre("secret-expired PUT /"));
}

TEST_F(Injection, ResetsAnHttp2ReplyThatCannotBeMasked) {
  const auto head = hpack_field(":status", "200") + hpack_field("content-encoding", "br");
  exchange_by_http2(flow, http2_frame(1, 4, 1, head) + http2_frame(0, 0, 1, "unreadable") +
                              http2_frame(1, 5, 1, hpack_field("x", "y")));
  const auto reset = http2_frame(3, 0, 1, std::string("\0\0\0\2", 4));
  EXPECT_THAT(flow.guest_heard, AllOf(HasSubstr(reset), Not(HasSubstr("unreadable"))));
}

}  // namespace
}  // namespace airlock::gateway
