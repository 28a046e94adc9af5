#include <nghttp2/nghttp2.h>

#include "base/async_fd.h"
#include "channel/multiplexer.h"
#include "rig.h"
#include "support/http2_frame.h"

namespace airlock::channel {
namespace {

using namespace std::string_literals;

// Keeps to the session's rules, but says in it whatever a test likes.
class BadGuest : Session::Listener {
 public:
  BadGuest(const Executor& executor, Fd fd) : connection_(executor, std::move(fd)) {}

  // Answers the host's first call as far as its HEADERS.
  Task<void> begin() {
    std::array<char, 4096> buffer;
    while (!session_.in_step()) {
      const size_t size = must(co_await connection_.read_some(buffer));
      must(session_.receive({buffer.data(), size}, *this));
    }
    must(co_await say(http2_frame(NGHTTP2_SETTINGS, 0, 0, "") +
                      http2_frame(NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, 0, "") +
                      http2_frame(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, 1, "")));
  }

  Task<Result<void>> say(std::string bytes) {
    for (session_.send(bytes); session_.has_output();) {
      CO_TRY_LET(size, co_await connection_.write_some(session_.output()));
      session_.advance(size);
    }
    co_return ok();
  }

 private:
  Result<void> deliver(std::string_view) override { return {}; }
  void restarted() override {}

  AsyncFd connection_;
  Session session_ = Session::guest();
};

std::string data_frame(std::string_view bytes, uint8_t flags = 0) {
  return http2_frame(NGHTTP2_DATA, flags, 1, bytes);
}

Task<void> expect_new_session_after(std::string bytes, std::string complaint) {
  Rig rig(co_await this_executor);
  const auto stream = must(rig.client->open());
  BadGuest guest(co_await this_executor, co_await rig.wire.incoming.pop());
  co_await guest.begin();
  std::ignore = co_await guest.say(bytes);  // The host may hang up before the end.
  co_await stream->abandoned();
  EXPECT_THAT(co_await stream->send(FrameKind::data, "x"), FailsWith(Code::unavailable, complaint));
  EXPECT_EQ((co_await unless(rig.guest(), rig.call())).has_value(), true);
}

ASYNC_TEST(BadGuest, MayNotPing) {
  co_await expect_new_session_after(http2_frame(NGHTTP2_PING, 0, 0, "12345678"), "type 6");
}

ASYNC_TEST(BadGuest, MayNotKeepSendingSettings) {
  co_await expect_new_session_after(http2_frame(NGHTTP2_SETTINGS, 0, 0, ""), "type 4");
}

ASYNC_TEST(BadGuest, MayNotPush) {
  co_await expect_new_session_after(
      http2_frame(NGHTTP2_PUSH_PROMISE, NGHTTP2_FLAG_END_HEADERS, 1, "\0\0\0\2"s), "broke");
}

ASYNC_TEST(BadGuest, MayNotOpenAStream) {
  co_await expect_new_session_after(http2_frame(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, 2, ""),
                                    "broke");
}

ASYNC_TEST(BadGuest, MayNotSendHeaders) {
  co_await expect_new_session_after(http2_frame(NGHTTP2_HEADERS, 0, 1, "\x88"), "type 1");
}

ASYNC_TEST(BadGuest, MayNotOverrunAWindow) {
  std::string bytes = data_frame(encode_frame_header(FrameKind::data, MiB));
  while (bytes.size() < 2 * stream_window) bytes += data_frame(std::string(16'000, 'x'));
  co_await expect_new_session_after(bytes, "broke");
}

ASYNC_TEST(BadGuest, MayNotSendAFrameThatIsHugeUnknownOrUnfinished) {
  const auto header = encode_frame_header;
  co_await expect_new_session_after(data_frame(header(FrameKind::message, GiB)), "longer than");
  co_await expect_new_session_after(data_frame(header(static_cast<FrameKind>(9), 1)),
                                    "unknown kind 9");
  co_await expect_new_session_after(data_frame(header(FrameKind::data, 1), NGHTTP2_FLAG_END_STREAM),
                                    "within a frame");
}

ASYNC_TEST(BadGuest, FailsOnlyTheOneReceiveWithAMalformedReply) {
  Rig rig(co_await this_executor);
  const auto stream = must(rig.client->open());
  BadGuest guest(co_await this_executor, co_await rig.wire.incoming.pop());
  co_await guest.begin();
  for (const std::string& reply : {"\x12\x7f"s, "\x0b\x0c"s, "\xff"s, "\0\0"s}) {
    must(co_await guest.say(
        data_frame(encode_frame_header(FrameKind::message, reply.size()) + reply)));
    EXPECT_THAT(co_await receive(*stream), FailsWith(Code::protocol, "malformed"));
  }
  EXPECT_EQ(rig.wire.dials, 1);
}

// The bounds below are on what may happen in a span of time, so a slow machine only helps.
ASYNC_TEST(BadGuest, IsDialledEverLessOftenIfItGreetsAndHangsUp) {
  Rig rig(co_await this_executor);
  const Deadline start = steady_now();
  for (int i = 0; i < 9; ++i) {
    BadGuest guest(co_await this_executor, co_await rig.wire.incoming.pop());
    co_await guest.begin();
    rig.wire.reset();
  }
  EXPECT_GE(steady_now() - start, 250ms);
}

ASYNC_TEST(BadGuest, IsListenedToSlowlyIfItSaysNothingOfUse) {
  Rig rig(co_await this_executor);
  const auto stream = must(rig.client->open());
  BadGuest guest(co_await this_executor, co_await rig.wire.incoming.pop());
  co_await guest.begin();
  for (int i = 0; i < 2000; ++i) {
    must(co_await guest.say(data_frame("")));
    co_await sleep_for(1us);
  }
  const Deadline start = steady_now();
  std::string padding;
  while (padding.size() < MiB) padding += http2_frame(0xee, 0, 0, std::string(16'000, 'x'));
  must(co_await guest.say(padding + data_frame("", NGHTTP2_FLAG_END_STREAM)));
  EXPECT_FALSE(must(co_await stream->receive()));
  EXPECT_GE(steady_now() - start, 150ms);
}

}  // namespace
}  // namespace airlock::channel
