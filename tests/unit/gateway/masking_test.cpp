#define ZLIB_CONST
#include <zlib.h>

#include <cstring>

#include "base/text.h"
#include "base/units.h"
#include "gateway/secrets/reply_mask.h"
#include "net/encoding.h"
#include "support/testing.h"

namespace airlock::gateway {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

// URLs and JSON escape parts of it, and its base64 differs between the two alphabets.
constexpr auto value = "sk/\"live\"+?~?>>>~42";
constexpr auto stars = "*******************";

std::string gzipped(std::string_view plain, int format = MAX_WBITS + 16) {
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, format, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(plain.data());
  stream.avail_in = plain.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

ReplyMask mask_for(net::Headers headers) {
  ReplyMask mask({value});
  must(mask.prepare_for_body(headers));
  return mask;
}

ReplyMask websocket_mask() {
  ReplyMask mask({value});
  must(mask.prepare_for_websocket({}));
  return mask;
}

// What the guest has once these bytes have come, `step` at a time.
Result<std::string> passed(ReplyMask& mask, std::string_view bytes, size_t step = SIZE_MAX) {
  std::string out;
  while (!bytes.empty()) {
    auto piece = bytes.substr(0, step);
    bytes.remove_prefix(piece.size());
    while (!piece.empty()) TRY(mask.pass(piece, out));
  }
  return out;
}

std::string websocket_frame(uint8_t first, const std::string& payload) {
  const size_t size = payload.size();
  const int length_bytes = size < 126 ? 0 : size < 64 * KiB ? 2 : 8;
  std::string frame{static_cast<char>(first),
                    static_cast<char>(length_bytes == 0 ? size : 126 + (length_bytes / 8))};
  for (int place = length_bytes; place-- > 0;) frame += static_cast<char>(size >> (8 * place));
  return frame + payload;
}

std::string grpc_message(const std::string& payload) {
  return "\0\0\0\0"s + static_cast<char>(payload.size()) + payload;
}

TEST(Masker, WritesOverEachEchoAndNothingElse) {
  const Masker masker({value, "other"});
  EXPECT_EQ(masker.mask(fmt::format("{0}{0} sk/ other,{0}", value)),
            fmt::format("{0}{0} sk/ *****,{0}", stars));
}

TEST(Masker, KnowsAValueInHexAndAsUrlsAndJsonEscapeIt) {
  for (const std::string& echo : {to_hex(value), "sk%2F%22live%22%2B%3F~%3F%3E%3E%3E~42"s,
                                  R"(sk/\"live\"+?~?>>>~42)"s, R"(sk\/\"live\"+?~?>>>~42)"s}) {
    EXPECT_EQ(Masker({value}).mask("<" + echo + ">"), "<" + std::string(echo.size(), '*') + ">");
  }
}

TEST(Masker, KnowsAValueAnywhereInBase64OfEitherAlphabet) {
  for (const auto* before : {"", "a", "ab", "Bearer "}) {
    const std::string standard = net::base64_encode(before + std::string(value) + " and more");
    std::string for_urls = standard;
    std::ranges::replace(for_urls, '+', '-');
    std::ranges::replace(for_urls, '/', '_');
    ASSERT_NE(standard, for_urls);
    for (const auto& echo : {standard, for_urls}) {
      // A letter at each end is partly its neighbour's.
      const auto masked = Masker({value}).mask(echo);
      EXPECT_GE(std::ranges::count(masked, '*'), (8 * std::strlen(value) / 6) - 1) << masked;
      EXPECT_EQ(masked.size(), echo.size());
    }
  }
}

TEST(Masker, MasksBothOfTwoValuesThatOverlap) {
  EXPECT_EQ(Masker({"abcdef", "defghi"}).mask("-abcdefghi-"), "-*********-");
}

TEST(Masker, LeavesAValueThatWouldTurnUpByChance) {
  EXPECT_EQ(Masker({"the", ""}).mask("the theme"), "the theme");
}

TEST(Masker, GivesTheSameHoweverTheTextIsCutUp) {
  const std::vector<std::string> values = {value, "abcabd", "abdxyz"};
  const auto text = fmt::format("sk{0}abcabcabdxyz {1} sk/", value, net::base64_encode(value));
  const auto whole = Masker(values).mask(text);
  ASSERT_THAT(whole, HasSubstr(stars + "abc*********"s));
  for (size_t first = 0; first < text.size(); ++first) {
    for (const size_t step : {1, 7, 999}) {
      Masker masker(values);
      std::string out;
      masker.add(text.substr(0, first), out);
      for (size_t at = first; at < text.size(); at += step) masker.add(text.substr(at, step), out);
      masker.flush(out);
      ASSERT_EQ(out, whole) << first << " " << step;
    }
  }
}

TEST(Masker, HoldsBackTheSameForARightGuessAsForAWrongOne) {
  std::set<size_t> lengths;
  for (const std::string guess : {"sk/", "sx/", "xxx"}) {
    Masker masker({value});
    std::string out;
    masker.add("data: 1\n\n", out);
    EXPECT_EQ(out, "data: 1\n\n");
    masker.add(guess, out);
    EXPECT_EQ(out, "data: 1\n\n");
    masker.add("\n", out);
    EXPECT_EQ(out, "data: 1\n\n" + guess + "\n");
    out.clear();
    masker.add(std::string(1000, '-') + guess, out);
    lengths.insert(out.size());
  }
  ASSERT_EQ(lengths.size(), 1);
  EXPECT_GT(*lengths.begin(), 900);
}

TEST(ReplyMask, MasksFieldsButNotThoseThatFrameTheReply) {
  net::Headers fields{{":status", "1234"}, {"Content-Length", "1234"}, {"X-1234", "is 1234"}};
  ReplyMask({"1234"}).mask_fields(fields);
  EXPECT_THAT(std::vector(fields.begin(), fields.end()),
              testing::ElementsAre(testing::Pair(":status", "1234"),
                                   testing::Pair("Content-Length", "1234"),
                                   testing::Pair("X-****", "is ****")));
}

TEST(ReplyMask, PassesACompressedBodyOnPlainAndMasked) {
  const std::string text = "you sent "s + value + ".";
  const std::vector<std::pair<std::string, std::string>> bodies = {
      {"GZip", gzipped(text)},
      {"deflate", gzipped(text, MAX_WBITS)},
      {"x-gzip", gzipped(text.substr(0, 15)) + gzipped(text.substr(15))}};
  for (const auto& [coding, body] : bodies) {
    for (const size_t step : {1, 999}) {
      net::Headers headers{{"Content-Encoding", coding}, {"Content-Length", "9"}};
      ReplyMask mask({value});
      must(mask.prepare_for_body(headers));
      EXPECT_EQ(headers.begin(), headers.end());
      EXPECT_TRUE(mask.changes_length());
      auto out = must(passed(mask, body, step));
      must(mask.finish(out));
      EXPECT_EQ(out, "you sent "s + stars + ".");
    }
  }
}

TEST(ReplyMask, TakesABodyThatSwellsALittleAtATime) {
  const auto body = gzipped(std::string(4 * MiB, '\0'));
  auto mask = mask_for({{"Content-Encoding", "gzip"}});
  size_t total = 0;
  for (std::string_view rest = body; !rest.empty();) {
    std::string out;
    must(mask.pass(rest, out));
    ASSERT_LE(out.size(), 512 * KiB);
    total += out.size();
  }
  EXPECT_EQ(total, 4 * MiB);
}

TEST(ReplyMask, FailsOnACompressedBodyThatIsDamagedOrCutShort) {
  auto damaged = mask_for({{"Content-Encoding", "gzip"}});
  EXPECT_THAT(passed(damaged, value), FailsWith(Code::protocol, "damaged"));

  const auto body = gzipped("some text");
  auto cut = mask_for({{"Content-Encoding", "gzip"}});
  auto out = must(passed(cut, body.substr(0, body.size() - 1)));
  EXPECT_THAT(cut.finish(out), FailsWith(Code::protocol, "cut short"));
}

TEST(ReplyMask, RefusesACodingThatItCannotRead) {
  for (net::Headers headers :
       {net::Headers{{"Content-Encoding", "br"}}, net::Headers{{"Content-Encoding", "gzip, gzip"}},
        net::Headers{{"Content-Encoding", "identity"}, {"content-encoding", "gzip"}},
        net::Headers{{"grpc-encoding", "gzip"}}}) {
    EXPECT_THAT(ReplyMask({value}).prepare_for_body(headers),
                FailsWith(Code::protocol, "cannot be masked"));
  }
  EXPECT_THAT(ReplyMask({value}).prepare_for_websocket(
                  {{"Sec-WebSocket-Extensions", "permessage-deflate"}}),
              FailsWith(Code::protocol, "permessage-deflate"));
}

TEST(ReplyMask, MasksAnEchoInAWebSocketsFramesAndKeepsTheirHeads) {
  const auto frames = [](const std::string& echo) {
    return websocket_frame(0x01, "a " + echo.substr(0, 5)) + websocket_frame(0x00, "") +
           websocket_frame(0x80, echo.substr(5)) + websocket_frame(0x89, "") +
           websocket_frame(0x82, std::string(300, 'x') + echo) +
           websocket_frame(0x82, echo + std::string(64 * KiB, 'x'));
  };
  for (const size_t step : {1, 11, 1 << 20}) {
    auto mask = websocket_mask();
    EXPECT_EQ(must(passed(mask, frames(value), step)), frames(stars));
  }
}

TEST(ReplyMask, MasksAnEchoThatAPingComesInTheMiddleOf) {
  const auto message = [](const std::string& echo) {
    return std::pair(websocket_frame(0x01, echo.substr(0, 5)),
                     websocket_frame(0x80, echo.substr(5)));
  };
  const auto ping = websocket_frame(0x89, "ping");
  for (const size_t step : {1, 999}) {
    auto mask = websocket_mask();
    auto out = must(passed(mask, message(value).first + ping + message(value).second, step));
    ASSERT_THAT(out, HasSubstr(ping));
    out.erase(out.find(ping), ping.size());
    EXPECT_EQ(out, message(stars).first + message(stars).second);
  }
}

TEST(ReplyMask, HoldsNothingBackPastTheEndOfAMessage) {
  auto websocket = websocket_mask();
  EXPECT_EQ(must(passed(websocket, websocket_frame(0x81, "sk/"))), websocket_frame(0x81, "sk/"));
  auto grpc = mask_for({{"Content-Type", "application/grpc+proto"}});
  EXPECT_EQ(must(passed(grpc, grpc_message(value) + grpc_message("sk/"), 1)),
            grpc_message(stars) + grpc_message("sk/"));
}

TEST(ReplyMask, MasksABodyThatOnlyClaimsToBeGrpc) {
  auto mask = mask_for({{"Content-Type", "application/grpc"}});
  auto out = must(passed(mask, value + "."s));
  must(mask.finish(out));
  EXPECT_EQ(out, stars + "."s);
}

TEST(ReplyMask, GivesUpOnAWebSocketThatSendsOnlyEmptyFrames) {
  std::string frames = websocket_frame(0x01, "sk/");
  for (int count = 0; count < 5000; ++count) frames += websocket_frame(0x00, "");
  auto mask = websocket_mask();
  EXPECT_THAT(passed(mask, frames), FailsWith(Code::protocol, "empty frames"));
}

}  // namespace
}  // namespace airlock::gateway
