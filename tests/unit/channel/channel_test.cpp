#include <fcntl.h>
#include <sys/resource.h>
#include <termios.h>

#include <random>

#include "channel/multiplexer.h"
#include "rig.h"

// A test with a host and a guest, whose body has them as `rig`.
#define CHANNEL_TEST(name)                 \
  Task<void> name(Rig& rig);               \
  ASYNC_TEST(Channel, name) {              \
    Rig rig(co_await this_executor);       \
    co_await race(name(rig), rig.guest()); \
  }                                        \
  Task<void> name(Rig& rig)

namespace airlock::channel {
namespace {

std::string noise(size_t size, unsigned seed = 1) {
  std::mt19937_64 random(seed);
  std::string bytes;
  while (bytes.size() < size) append_number(bytes, random());
  bytes.resize(size);
  return bytes;
}

Task<void> send_all(Stream& stream, std::string bytes) {
  must(co_await stream.send(FrameKind::data, bytes));
  stream.finish();
}

Task<void> expect_all(Stream& stream, std::string expected, std::function<void()> on_frame = {}) {
  std::string got;
  while (const auto frame = must(co_await stream.receive())) {
    got += frame->payload;
    if (on_frame) on_frame();
  }
  EXPECT_EQ(got.size(), expected.size());
  EXPECT_TRUE(got == expected);
}

// Once it is done, all that either end could send before has arrived.
Task<void> round_trip(Rig& rig) {
  auto [host, guest] = co_await rig.call();
  co_await both(send_all(*host, "ping"), expect_all(*guest, "ping"));
  co_await both(send_all(*guest, "pong"), expect_all(*host, "pong"));
}

Task<void> flood(Stream& stream, size_t& sent) {
  const std::string piece(10'000, 'x');
  while (co_await stream.send(FrameKind::data, piece)) sent += piece.size();
}

Task<void> until_still(Rig& rig, const size_t& count) {
  for (size_t before = SIZE_MAX; std::exchange(before, count) != count;) co_await round_trip(rig);
}

CHANNEL_TEST(CarriesARequestAndItsReplies) {
  auto [host, guest] = co_await rig.call();
  EXPECT_EQ(must(co_await rig.client->greeted()), protocol_version);
  pb::Request request;
  request.mutable_attach_process()->set_pid(7);
  must(co_await send_request(*host, request));
  EXPECT_EQ(must(co_await receive_request(*guest)).attach_process().pid(), 7);

  pb::Reply reply;
  reply.mutable_started()->set_pid(8);
  must(co_await send_reply(*guest, reply));
  must(co_await guest->send(FrameKind::standard_error, "oops"));
  must(co_await send_reply(*guest, reply));
  guest->finish();
  guest.reset();
  EXPECT_EQ(must(co_await receive_reply(*host, pb::Reply::kStarted)).started().pid(), 8);
  const auto output = std::get<Frame>(must(co_await receive(*host)));
  EXPECT_EQ(output.kind, FrameKind::standard_error);
  EXPECT_EQ(output.payload, "oops");
  EXPECT_THAT(co_await receive_reply(*host, pb::Reply::kDone), FailsWith(Code::protocol, "due"));
  EXPECT_TRUE(std::holds_alternative<End>(must(co_await receive(*host))));
}

CHANNEL_TEST(GivesAGuestsFailureAsPlainTextThatCannotClaimTheSandboxIsGone) {
  auto [host, guest] = co_await rig.call();
  must(co_await send_reply(*guest, failure_reply({Code::no_space, "full\x1b[2J"})));
  must(co_await send_reply(*guest, failure_reply({Code::gone, "trust me"})));
  EXPECT_THAT(co_await receive(*host), FailsWith(Code::no_space, "full\\x1b[2J"));
  EXPECT_THAT(co_await receive(*host), FailsWith(Code::internal, "trust me"));
}

CHANNEL_TEST(CarriesTheLargestMessageWholeAndRefusesALargerOne) {
  auto [host, guest] = co_await rig.call();
  const std::string message = noise(max_message_bytes);
  std::optional<Result<void>> sent;
  std::optional<std::string> got;
  co_await both(store(guest->send(FrameKind::message, message), sent),
                store(next_payload(*host), got));
  EXPECT_TRUE(*sent);
  EXPECT_TRUE(got == message);
  EXPECT_THAT(co_await guest->send(FrameKind::message, message + "x"),
              FailsWith(Code::too_large, "longer than"));
}

CHANNEL_TEST(RefusesAReplyOfTooManyFieldsAtBothEnds) {
  std::vector<pb::Reply> replies(7);
  auto& entry = *replies[4].mutable_entries()->add_entries();
  auto& event = *replies[5].mutable_events()->add_events();
  for (size_t i = 0; i < max_message_fields; ++i) {
    replies[0].mutable_environment()->add_variables();
    replies[1].mutable_metrics()->add_samples();
    replies[2].mutable_log()->add_lines();
    replies[3].mutable_process()->mutable_command()->add_arguments();
    entry.add_metadata();
    event.mutable_entry()->add_metadata();
    replies[6].mutable_entry()->add_metadata();
  }
  auto [host, guest] = co_await rig.call();
  for (const auto& reply : replies) {
    EXPECT_THAT(co_await send_reply(*guest, reply), FailsWith(Code::too_large, "fields"));
    must(co_await guest->send(FrameKind::message, reply.SerializeAsString()));
    EXPECT_THAT(co_await receive(*host), FailsWith(Code::protocol, "fields"));
  }
}

CHANNEL_TEST(KeepsCallsWholeAcrossResets) {
  std::mt19937 random(1);
  const auto sometimes_reset = [&] {
    if (random() % 16 == 0) rig.wire.reset();
  };
  auto [host, guest] = co_await rig.call();
  const std::string down = noise(4 * MiB, 1);
  const std::string up = noise(4 * MiB, 2);
  co_await both(both(send_all(*host, down), expect_all(*guest, down, sometimes_reset)),
                both(send_all(*guest, up), expect_all(*host, up, sometimes_reset)));
  EXPECT_GT(rig.wire.dials, 2);
}

CHANNEL_TEST(ANewHostReplacesTheOldOneAndCutsItsCalls) {
  auto [host, guest] = co_await rig.call();
  const Fd still_open = std::move(rig.wire.newest);
  rig.client = Client::start(co_await this_executor, [&rig] { return rig.wire.dial(); });
  EXPECT_THAT(co_await guest->receive(), FailsWith(Code::unavailable, "session has ended"));
  co_await round_trip(rig);
}

CHANNEL_TEST(HoldsASenderToAWindowWithoutStallingOtherStreams) {
  std::vector<Rig::Ends> stalled;
  size_t sent = 0;
  for (int i = 0; i < 20; ++i) {
    stalled.push_back(co_await rig.call());
    for (Stream* end : {stalled.back().host.get(), stalled.back().guest.get()}) {
      sent = 0;
      EXPECT_EQ(co_await race(flood(*end, sent), until_still(rig, sent)), Winner::second);
      EXPECT_GT(sent, 0);
      EXPECT_LE(sent, stream_window);
    }
  }
  auto [host, guest] = co_await rig.call();
  co_await both(send_all(*guest, noise(2 * MiB)), expect_all(*host, noise(2 * MiB)));
}

Task<void> take_at_least(Stream& stream, size_t wanted, size_t& taken) {
  while (taken < wanted) taken += (co_await next_payload(stream)).size();
}

CHANNEL_TEST(WidensTheWindowsOfOnlyAFewStreamsThatHaveCarriedMuch) {
  std::vector<Rig::Ends> stalled;
  for (size_t i = 0; i < max_wide_streams + 3; ++i) {
    if (i == max_wide_streams + 2) stalled.front() = {};
    auto& [host, guest] = stalled.emplace_back(co_await rig.call());
    size_t sent = 0;
    size_t taken = 0;
    co_await race(flood(*guest, sent), take_at_least(*host, stream_window, taken));
    co_await race(flood(*guest, sent), until_still(rig, sent));
    const bool had_room = i < max_wide_streams || i == max_wide_streams + 2;
    EXPECT_EQ(sent - taken > stream_window, had_room) << i;
    EXPECT_LE(sent - taken, wide_window);
  }
}

Task<void> refuse_once_stalled(Rig& rig, StreamPtr guest, const size_t& sent) {
  co_await until_still(rig, sent);
  must(co_await send_reply(*guest, failure_reply({Code::no_space, "the disk is full"})));
  guest->finish();
}

CHANNEL_TEST(FailsAnUploadThatTheGuestLeavesAndStillGivesItsReason) {
  auto [host, guest] = co_await rig.call();
  size_t sent = 0;
  co_await both(flood(*host, sent), refuse_once_stalled(rig, std::move(guest), sent));
  EXPECT_THAT(co_await host->send(FrameKind::data, "x"), FailsWith(Code::unavailable, "left"));
  EXPECT_THAT(co_await receive(*host), FailsWith(Code::no_space, "the disk is full"));
}

CHANNEL_TEST(TellsAHandlerThatOnlySendsWhenTheHostHasLeft) {
  auto [host, guest] = co_await rig.call();
  co_await both(send_all(*host, "request"), expect_all(*guest, "request"));
  EXPECT_EQ(co_await race(guest->abandoned(), round_trip(rig)), Winner::second);
  host.reset();
  co_await guest->abandoned();
  EXPECT_THAT(co_await guest->send(FrameKind::data, "x"), FailsWith(Code::unavailable, "left"));
}

CHANNEL_TEST(NeverPassesOffACutCallAsFinished) {
  auto [host, guest] = co_await rig.call();
  must(co_await host->send(FrameKind::data, "half a file"));
  co_await round_trip(rig);
  host.reset();
  EXPECT_EQ(co_await next_payload(*guest), "half a file");
  EXPECT_THAT(co_await guest->receive(), FailsWith(Code::unavailable, "left"));
}

CHANNEL_TEST(DeliversWhatAStreamSentBeforeItWasFinishedAndDropped) {
  auto host = must(rig.client->open());
  co_await send_all(*host, noise(stream_window / 2));
  host.reset();
  const auto guest = co_await rig.calls.pop();
  co_await guest->abandoned();
  co_await expect_all(*guest, noise(stream_window / 2));
}

CHANNEL_TEST(OutlivesThousandsOfAbandonedCalls) {
  auto [host, guest] = co_await rig.call();
  for (int i = 0; i < 3000; ++i) {
    must(rig.client->open());  // Dropped before the guest hears of it.
    co_await rig.call();
  }
  co_await both(send_all(*host, "still here"), expect_all(*guest, "still here"));
  EXPECT_EQ(rig.wire.dials, 1);
}

CHANNEL_TEST(RefusesACallPastTheLimitUntilOneEnds) {
  std::vector<StreamPtr> streams;
  while (streams.size() < max_streams) streams.push_back(must(rig.client->open()));
  EXPECT_THAT(rig.client->open(), FailsWith(Code::exhausted, "512 calls"));
  while (streams.size() < 2 * max_streams) streams.push_back(co_await rig.calls.pop());
  streams.front().reset();
  co_await streams[max_streams]->abandoned();
  EXPECT_TRUE(rig.client->open());
}

CHANNEL_TEST(FailsEveryCallOnceClosed) {
  auto [host, guest] = co_await rig.call();
  rig.client->close("it was killed");
  EXPECT_THAT(rig.client->open(), FailsWith(Code::gone, "it was killed"));
  EXPECT_THAT(co_await rig.client->greeted(), FailsWith(Code::gone, "it was killed"));
  rig.client.reset();
  EXPECT_THAT(co_await host->receive(), FailsWith(Code::gone, "it was killed"));
  EXPECT_THAT(co_await host->send(FrameKind::data, "x"), FailsWith(Code::gone, "it was killed"));
}

Task<void> open_one(Rig& rig, Rig::Ends& ends) {
  ends = co_await rig.call();
  must(co_await rig.client->greeted());
}

Task<void> expect_cut(Stream& stream, std::string reason) {
  EXPECT_THAT(co_await stream.receive(), FailsWith(Code::unavailable, reason));
}

// Counts the work that this thread does, which the load on the machine does not change.
Task<void> expect_sleep() {
  rusage before{};
  rusage after{};
  co_await sleep_for(20ms);
  getrusage(RUSAGE_THREAD, &before);
  const clock_t busy_before = clock();
  co_await sleep_for(400ms);
  getrusage(RUSAGE_THREAD, &after);
  EXPECT_LE(after.ru_nvcsw - before.ru_nvcsw, 4);
  EXPECT_LT(clock() - busy_before, CLOCKS_PER_SEC / 25);
}

CHANNEL_TEST(DoesNotWakeWhileIdle) {
  const auto open = co_await rig.call();
  co_await round_trip(rig);
  co_await expect_sleep();
}

ASYNC_TEST(Channel, CutsCallsAndStartsAfreshWhenTheGuestHasForgottenTheSession) {
  Rig rig(co_await this_executor);
  Rig::Ends ends;
  co_await race(open_one(rig, ends), rig.guest());
  rig.wire.reset();
  co_await race(expect_cut(*ends.host, "no longer knows"), rig.guest());
  co_await race(round_trip(rig), rig.guest());
}

Task<void> leave_and_see_the_call_cut(Rig& rig) {
  auto [host, guest] = co_await rig.call();
  rig.client.reset();
  co_await expect_cut(*guest, "away for too long");
}

ASYNC_TEST(Channel, CutsAGuestsCallsWhenItsHostStaysAway) {
  Rig rig(co_await this_executor);
  co_await race(leave_and_see_the_call_cut(rig), rig.guest(10ms));
}

// Stands in for a virtio-serial port: a terminal's master also stays open while peers come and go,
// polls HUP when it has none, and keeps what they left behind.
Fd open_port() {
  Fd port(posix_openpt(O_RDWR | O_NOCTTY));
  termios raw{};
  cfmakeraw(&raw);
  EXPECT_EQ(unlockpt(port.get()), 0);
  EXPECT_EQ(tcsetattr(port.get(), TCSANOW, &raw), 0);
  return port;
}

Task<Result<Fd>> dial_port(std::string path) { co_return open_file(path, O_RDWR | O_NOCTTY); }

Task<void> come_and_go(Rig& rig, std::string path) {
  for (int i = 0; i < 3; ++i) {
    const std::string half_a_record = encode_header("stale---", 0, 50'000) + "half";
    must(write_all(must(co_await dial_port(path)).get(), half_a_record));
    rig.client = Client::start(co_await this_executor, [path] { return dial_port(path); });
    auto [host, guest] = co_await rig.call();
    co_await both(send_all(*host, noise(MiB)), expect_all(*guest, noise(MiB)));
    must(co_await guest->send(FrameKind::data, noise(100'000)));  // Left unread.
    rig.client.reset();
    co_await sleep_for(1ms);
  }
}

ASYNC_TEST(Port, ServesOneHostAfterAnotherAmongTheirStaleBytes) {
  Rig rig(co_await this_executor);
  Fd port = open_port();
  const std::string path = ptsname(port.get());
  co_await race(come_and_go(rig, path), serve_port(std::move(port), rig.handler()));
}

ASYNC_TEST(Port, DoesNotSpinWhileNoHostIsThere) {
  Rig rig(co_await this_executor);
  Fd port = open_port();
  must(co_await dial_port(ptsname(port.get())));
  co_await race(expect_sleep(), serve_port(std::move(port), rig.handler()));
}

}  // namespace
}  // namespace airlock::channel
