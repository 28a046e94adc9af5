#include "channel/session.h"

#include <random>

#include "channel/frames.h"
#include "support/testing.h"

namespace airlock::channel {
namespace {

struct Side : Session::Listener {
  explicit Side(Session start) : session(std::move(start)) {}

  Result<void> deliver(std::string_view bytes) override {
    if (bytes == "poison") return fail(Code::protocol, "poison");
    got += bytes;
    return {};
  }
  void restarted() override { earlier.push_back(std::exchange(got, {})); }

  Result<void> receive(std::string_view bytes) { return session.receive(bytes, *this); }
  std::string write(size_t most = SIZE_MAX) {
    std::string wire;
    while (wire.size() < most && session.has_output()) {
      const auto piece = session.output().substr(0, most - wire.size());
      wire += piece;
      session.advance(piece.size());
    }
    return wire;
  }

  Session session;
  std::string got;
  std::vector<std::string> earlier;  // What each earlier session delivered.
};

Side new_guest() { return Side(Session::guest()); }

Side new_host(int number) {
  Side host(Session::host(fmt::format("id{:06}", number)));
  host.session.greet(fmt::format("first{:03}", number));
  return host;
}

void settle(Side& host, Side& guest) {
  while (host.session.has_output() || guest.session.has_output()) {
    must(guest.receive(host.write()));
    must(host.receive(guest.write()));
  }
}

std::string recorded_greeting() { return new_host(99).write(); }

// Strewn with greetings and parts of markers.
std::string awkward_bytes(std::mt19937& random, size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    bytes.append(random() % (size + 1), static_cast<char>(random()));
    bytes += random() % 2 == 0 ? recorded_greeting() : std::string(marker.substr(0, random() % 17));
    bytes += marker.substr(random() % 17);
  }
  return bytes;
}

TEST(Session, AnswersAFirstRequestInOneWriteEachWay) {
  auto host = new_host(1);
  auto guest = new_guest();
  host.session.send("request");
  must(guest.receive(host.session.output()));
  EXPECT_EQ(guest.got, "request");
  guest.session.send("reply");
  must(host.receive(guest.session.output()));
  EXPECT_EQ(host.got, "reply");
  EXPECT_EQ(host.session.peer_version(), protocol_version);
}

// Resets lose a random part of what is on its way. On a port, the rest is read after the reset.
void exchange_with_resets(unsigned seed, bool port) {
  std::mt19937 random(seed);
  auto host = new_host(1);
  auto guest = new_guest();
  const size_t scale = size_t{8} << random() % 15;
  const auto some = [&] { return random() % scale; };
  std::string host_sent, guest_sent, down, up;
  const auto send = [&](Side& side, std::string& sent) {
    if (!side.session.has_room()) return;
    const auto bytes = awkward_bytes(random, some());
    const size_t cut = random() % (bytes.size() + 1);
    side.session.send(bytes.substr(0, cut));
    side.session.send(bytes.substr(cut));
    sent += bytes;
  };
  const auto read = [&](Side& side, std::string& wire) {
    const size_t size = 4 * some();
    must(side.receive(wire.substr(0, size)));
    wire.erase(0, size);
  };
  for (int step = 0; step < 300; ++step) {
    switch (random() % 20) {
      case 0:
        down.resize(port ? random() % (down.size() + 1) : 0);
        up.resize(port ? random() % (up.size() + 1) : 0);
        if (!port) guest.session.await_greeting();
        host.session.greet(fmt::format("tag{:05}", step));
        break;
      case 1: send(host, host_sent); break;
      case 2: send(guest, guest_sent); break;
      default:
        down += host.write(4 * some());
        read(guest, down);
        up += guest.write(4 * some());
        read(host, up);
    }
  }
  must(guest.receive(down));
  must(host.receive(up));
  settle(host, guest);
  EXPECT_TRUE(guest.got == host_sent);
  EXPECT_TRUE(host.got == guest_sent);
  EXPECT_EQ(guest.earlier.size(), 1);
}

TEST(Session, LosesAndRepeatsNothingAcrossResetsOfASocket) {
  for (unsigned seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    exchange_with_resets(seed, false);
  }
}

TEST(Session, LosesAndRepeatsNothingAcrossResetsOfAPortThatKeepsStaleBytes) {
  for (unsigned seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    exchange_with_resets(seed, true);
  }
}

TEST(Session, FindsANewHostWhereverTheOldOneBrokeOff) {
  auto old_host = new_host(1);
  const std::string file = std::string(200, 'a') + recorded_greeting() + std::string(200, 'b');
  old_host.session.send(file);
  const std::string stale = old_host.write();
  for (size_t cut = 0; cut <= stale.size(); ++cut) {
    for (const size_t step : {1, 1000}) {
      auto guest = new_guest();
      auto host = new_host(2);
      host.session.send("new");
      const std::string wire = stale.substr(0, cut) + host.write();
      for (size_t at = 0; at < wire.size(); at += step) must(guest.receive(wire.substr(at, step)));
      ASSERT_EQ(guest.got, "new") << cut;
      ASSERT_LE(guest.earlier.size(), 2) << cut;
      ASSERT_TRUE(file.starts_with(guest.earlier.back())) << cut;
      must(host.receive(guest.write()));
      ASSERT_TRUE(host.session.in_step()) << cut;
    }
  }
}

TEST(Session, FindsNoGreetingInAPayloadEvenAfterLosingItsPlace) {
  const std::string greeting = recorded_greeting();
  for (size_t cut = 0; cut <= greeting.size(); ++cut) {
    auto host = new_host(1);
    host.write();
    host.session.send(greeting.substr(0, cut));
    host.session.send(greeting.substr(cut));
    auto guest = new_guest();
    must(guest.receive(host.write()));
    ASSERT_TRUE(guest.earlier.empty()) << cut;
  }
}

TEST(Session, AHostPassesOverAnswersToEarlierConnections) {
  auto guest = new_guest();
  auto old_host = new_host(1);
  must(guest.receive(old_host.write()));
  guest.session.send("stale");
  const std::string stale = guest.write();
  for (size_t cut = 0; cut <= stale.size(); ++cut) {
    auto host = new_host(static_cast<int>(2 + cut));
    must(guest.receive(host.write()));
    guest.session.send("fresh");
    must(host.receive(stale.substr(0, cut) + guest.write()));
    ASSERT_EQ(host.got, "fresh") << cut;
  }
}

TEST(Session, AGuestRefusesToResumeWhatItDoesNotKnow) {
  auto host = new_host(1);
  auto first = new_guest();
  settle(host, first);
  host.session.send("meant for the first");
  host.session.greet("second--");
  auto second = new_guest();
  must(second.receive(host.write()));
  EXPECT_EQ(second.got, "");
  EXPECT_THAT(host.receive(second.write()), FailsWith(Code::unavailable, "no longer knows"));
}

TEST(Session, AGuestThatGivesUpSaysSoEvenInTheMiddleOfARecord) {
  auto host = new_host(1);
  auto guest = new_guest();
  settle(host, guest);
  guest.session.send(std::string(10'000, 'x'));
  must(host.receive(guest.write(100)));
  host.session.send("poison");
  must(guest.receive(host.write()));
  EXPECT_THAT(host.receive(guest.write()), FailsWith(Code::unavailable, "no longer knows"));
}

TEST(Session, HasNoRoomUntilThePeerAcknowledges) {
  auto host = new_host(1);
  auto guest = new_guest();
  host.session.send(std::string(Outbox::limit, 'x'));
  must(guest.receive(host.write()));
  EXPECT_FALSE(host.session.has_room());
  must(host.receive(guest.write()));
  EXPECT_TRUE(host.session.has_room());
  EXPECT_FALSE(host.session.has_output()) << "an acknowledgement is not acknowledged";
}

TEST(Session, AHostRefusesRecordsThatCannotBeTrue) {
  const std::vector<std::pair<std::string, std::string>> lies = {
      {encode_record("first001", 1, ""), "count of bytes"},
      {encode_record("another-", 0, "x"), "broken record"},
      {encode_header("first001", 0, max_record_payload + 1), "broken record"},
      {encode_greeting("first001", 0, {.session = "id000001", .established = true}), "twice"}};
  for (const auto& [lie, complaint] : lies) {
    auto host = new_host(1);
    auto guest = new_guest();
    settle(host, guest);
    EXPECT_THAT(host.receive(lie), FailsWith(Code::protocol, complaint));
  }
}

// Guests live on in checkpoints, so these bytes may never change.
TEST(Session, KeepsItsWireFormat) {
  auto host = new_host(1);
  host.session.send("hi");
  using namespace std::string_literals;
  EXPECT_EQ(host.write(),
            "\xf7\xa1\xc9\x8e\xd2\xb4\xfb\x93\xe6\x85\xbd\xc0\x9a\xee\xac\xd8"
            "\x15\0\0\0\0\0\0\0\0\0\0\0first001\1\0\0\0id000001\0\0\0\0\0\0\0\0\0first001"
            "\2\0\0\0\0\0\0\0\0\0\0\0first001hifirst001"s);
  EXPECT_EQ(encode_frame_header(FrameKind::standard_error, 258), "\3\2\1\0\0"s);
}

TEST(FrameReader, KeepsMessagesWholeAndKindsApartHoweverTheBytesAreCut) {
  const std::vector<std::pair<FrameKind, std::string>> sent = {{FrameKind::message, "one"},
                                                               {FrameKind::message, ""},
                                                               {FrameKind::standard_output, "out"},
                                                               {FrameKind::standard_error, "err"},
                                                               {FrameKind::message, "two"}};
  std::string wire = encode_frame_header(FrameKind::data, 0);
  for (const auto& [kind, text] : sent) wire += encode_frame_header(kind, text.size()) + text;
  for (size_t step = 1; step <= wire.size(); ++step) {
    FrameReader reader;
    std::vector<std::pair<FrameKind, std::string>> got;
    for (size_t at = 0; at < wire.size(); at += step) {
      must(reader.feed(wire.substr(at, step)));
      while (const auto frame = reader.next()) {
        const bool joins = frame->kind != FrameKind::message && got.back().first == frame->kind;
        if (!joins) got.emplace_back(frame->kind, "");
        got.back().second += frame->payload;
      }
    }
    EXPECT_EQ(got, sent);
    EXPECT_EQ(reader.unread(), 0);
  }
}

}  // namespace
}  // namespace airlock::channel
