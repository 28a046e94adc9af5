#include <rapidcheck.h>

#include "net/address.h"
#include "net/client.h"
#include "net/encoding.h"
#include "net/http1/head.h"
#include "support/testing.h"

namespace airlock::net {
namespace {

using http1::BodyDecoder;
using http1::Framing;
using testing::ElementsAre;

TEST(Base64, MatchesTheExamplesOfRfc4648) {
  const std::pair<std::string, std::string> examples[] = {{"", ""},
                                                          {"f", "Zg=="},
                                                          {"fo", "Zm8="},
                                                          {"foo", "Zm9v"},
                                                          {"foob", "Zm9vYg=="},
                                                          {"fooba", "Zm9vYmE="},
                                                          {"foobar", "Zm9vYmFy"}};
  for (const auto& [bytes, text] : examples) {
    EXPECT_EQ(base64_encode(bytes), text);
    EXPECT_EQ(base64_decode(text), bytes);
  }
}

TEST(Base64, ReadsBothAlphabetsWithOrWithoutPadding) {
  for (const auto* text : {"+/8=", "+/8", "-_8=", "-_8"})
    EXPECT_EQ(base64_decode(text), "\xfb\xff");
}

TEST(Base64, RefusesWhatIsNotBase64) {
  for (const auto* text : {"Z", "Zg=", "Z===", "====", "Zg==Zg==", "Zm 9", "Zm9v\n", "Zm\xff="}) {
    EXPECT_EQ(base64_decode(text), std::nullopt) << text;
  }
}

TEST(Encoding, AnyBytesComeBackTheSame) {
  EXPECT_TRUE(rc::check([](const std::string& bytes) {
    RC_ASSERT(base64_decode(base64_encode(bytes)).value() == bytes);
    RC_ASSERT(percent_decode(percent_encode(bytes)).value() == bytes);
  }));
}

TEST(Percent, EscapesAllThatMeansSomethingInAUrl) {
  EXPECT_EQ(percent_encode("a/b c+d&e=f?%\xff-._~"), "a%2Fb%20c%2Bd%26e%3Df%3F%25%FF-._~");
}

TEST(Percent, RefusesABrokenEscape) {
  for (const auto* text : {"%", "%4", "%4g", "%-1", "%+1", "a% 1"}) {
    EXPECT_EQ(percent_decode(text), std::nullopt) << text;
  }
}

TEST(RequestHead, DecodesSegmentsOnceAndReadsPlusAsSpaceOnlyInTheQuery) {
  const auto head = must(RequestHead::parse("GET", "/a//b%2Fc/d+%2520/?p=x+y%2B&flag&p=1=2"));
  EXPECT_EQ(head.path, "/a//b%2Fc/d+%2520/");
  EXPECT_THAT(head.segments, ElementsAre("a", "b/c", "d+%20"));
  EXPECT_THAT(head.query.all("p"), ElementsAre("x y+", "1=2"));
  EXPECT_EQ(head.query.get("flag"), "");
  EXPECT_EQ(head.query.get("P"), std::nullopt);
}

TEST(Headers, NamesAndListedWordsIgnoreCase) {
  Headers headers{{"Connection", "Keep-Alive, Upgrade"}, {"X-A", "1"}, {"x-a", "2"}};
  EXPECT_TRUE(headers.lists("connection", "upgrade"));
  EXPECT_FALSE(headers.lists("connection", "up"));
  EXPECT_EQ(headers.get("X-a"), "1");
  headers.set("X-A", "3");
  EXPECT_EQ(headers.count("x-a"), 1);
  EXPECT_EQ(headers.get("x-a"), "3");
}

TEST(Head, RefusesARequestThatCouldBeFramedInTwoWays) {
  for (const std::string fields :
       {"Content-Length: 1\r\nContent-Length: 1", "Content-Length: 1, 1", "Content-Length: +1",
        "Content-Length: 99999999999999999999", "Content-Length : 1",
        "Content-Length: 1\r\nTransfer-Encoding: chunked", "Transfer-Encoding: chunked, gzip",
        "Transfer-Encoding: gzip, chunked", "Transfer-Encoding: identity",
        "Transfer-Encoding:\r\n chunked", "A: b\nContent-Length: 1", "Host: again"}) {
    EXPECT_FALSE(http1::parse_request("POST / HTTP/1.1\r\nHost: h\r\n" + fields + "\r\n\r\n"))
        << fields;
  }
  EXPECT_FALSE(http1::parse_request("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"));
  EXPECT_FALSE(http1::parse_request("GET / HTTP/1.1\r\n\r\n"));
  EXPECT_TRUE(http1::parse_request("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\n\r\n"));
}

TEST(Head, NothingGivenCanSplitOrReframeAMessage) {
  const auto format = [](const std::string& name, const std::string& value) {
    return http1::format_response({200, {{name, value}}}, Framing::sized(2),
                                  http1::Reuse::keep_alive);
  };
  EXPECT_FALSE(format("A", "b\r\nC: d"));
  EXPECT_FALSE(format("A", "b\nC: d"));
  EXPECT_FALSE(format("A", std::string("b\0", 2)));
  EXPECT_FALSE(format("A: b", "c"));
  EXPECT_FALSE(format("", "c"));
  EXPECT_EQ(must(format("content-length", "7")), "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n");
  EXPECT_FALSE(http1::format_request("GET", "/ HTTP/1.1\r\nA: b", {}, {}));
}

// Gives the body, then "|" and what follows it.
Result<std::string> dechunk(std::string_view wire, size_t step) {
  BodyDecoder decoder({Framing::Kind::chunked});
  std::string body;
  std::string_view input = wire.substr(0, 0);
  while (true) {
    TRY_LET(piece, decoder.take(input));
    body += piece;
    const size_t at = input.data() - wire.data();
    if (decoder.done()) return body + "|" + std::string(wire.substr(at));
    if (!piece.empty()) continue;
    if (at + input.size() == wire.size()) TRY(decoder.take_end_of_input());
    input = wire.substr(at, input.size() + step);
  }
}

TEST(Chunks, GiveTheSameBodyHoweverTheyArrive) {
  for (size_t step = 1; step < 60; ++step) {
    EXPECT_EQ(must(dechunk("3\r\nabc\r\nA;x=y\r\n0123456789\r\n0\r\nT: v\r\n\r\nnext", step)),
              "abc0123456789|next");
    EXPECT_EQ(must(dechunk("0\r\n\r\n", step)), "|");
  }
}

TEST(Chunks, ThatAreMalformedOrEndlessAreRefused) {
  std::string trailers = "0\r\n";
  for (size_t i = 0; i <= BodyDecoder::max_trailer_lines; ++i) trailers += "a: b\r\n";
  for (const std::string& wire :
       std::vector<std::string>{"1\nx\r\n", "1\r\nxy\r\n", "-1\r\n", "0x1\r\n", " 1\r\n", "\r\n",
                                "1;a\rb\r\n", "10000000000000000\r\n", "0\r\nGET / HTTP/1.1\r\n",
                                trailers, std::string(BodyDecoder::max_line, '0')}) {
    EXPECT_THAT(dechunk(wire, 7), FailsWith(Code::invalid_argument, "malformed")) << wire;
  }
  EXPECT_THAT(dechunk("1\r\nx\r\n", 7), FailsWith(Code::unavailable, "before the body's end"));
}

TEST(Address, NeedsAHostAndAPort) {
  EXPECT_EQ(must(Address::parse("[::1]:80")).host, "::1");
  EXPECT_EQ(must(Address::parse("[::1]:80")).str(), "[::1]:80");
  EXPECT_EQ(must(Address::parse("localhost:0")).str(), "localhost:0");
  for (const auto* text : {"", "80", ":80", "a:", "a:65536", "::1:80", "[::1]", "a b:1", "u@h:1"}) {
    EXPECT_THAT(Address::parse(text), FailsWith(Code::invalid_argument, "a port")) << text;
  }
}

TEST(Client, TakesOnlyHttpAndHttpsUrls) {
  EXPECT_TRUE(Client::for_url("https://localhost"));
  for (const auto* url :
       {"localhost:80", "http://", "http://u:p@localhost", "http://h/?q", "ftp://h"}) {
    EXPECT_THAT(Client::for_url(url), FailsWith(Code::invalid_argument, "http://host:port"));
  }
  EXPECT_TRUE(Client::for_url("http://[::1]"));
}

}  // namespace
}  // namespace airlock::net
