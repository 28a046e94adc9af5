// Everything that the host decodes from a guest. The input is a script: most of its steps are sound
// down to one layer and arbitrary within it, so every layer is reached without a corpus.
#include <fuzzer/FuzzedDataProvider.h>
#include <nghttp2/nghttp2.h>

#include <array>
#include <cstdlib>

#include "base/text.h"
#include "channel/call.h"
#include "channel/multiplexer.h"
#include "support/http2_frame.h"

namespace airlock::channel {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

Task<void> nothing() { co_return; }

struct Discard : Session::Listener {
  Result<void> deliver(std::string_view) override { return {}; }
  void restarted() override {}
};

class Script : Discard {
 public:
  Script(const uint8_t* bytes, size_t size) : input_(bytes, size) {}

  Task<void> run() {
    for (auto& stream : streams_) stream = multiplexer_.open().value();
    connect();
    exchange();
    if (input_.ConsumeIntegral<uint8_t>() != 0xff) {
      guest_.send(http2_frame(NGHTTP2_SETTINGS, 0, 0, ""));
      guest_.send(http2_frame(NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, 0, ""));
      for (const uint32_t id : {1, 3}) {
        guest_.send(http2_frame(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, id, ""));
      }
    }
    while (alive_ && input_.remaining_bytes() > 0) {
      co_await step();
      exchange();
    }
    multiplexer_.cut_all({Code::unavailable, "cut"});
    for (auto& stream : streams_) {
      while (stream && co_await read_one(*stream)) continue;
    }
  }

 private:
  Task<void> step() {
    const auto index = input_.ConsumeIntegralInRange<uint32_t>(0, streams_.size() - 1);
    const uint32_t id = 2 * index + 1;
    auto& stream = streams_[index];
    const auto send_data = [&](const std::string& data) {
      guest_.send(http2_frame(NGHTTP2_DATA, 0, id, data));
    };
    const auto send_frame = [&](FrameKind kind, const std::string& payload) {
      send_data(encode_frame_header(kind, payload.size()) + payload);
    };
    switch (input_.ConsumeIntegralInRange(0, 14)) {
      case 0: send_frame(FrameKind::message, message(5)); break;
      case 1: send_frame(FrameKind::message, bytes()); break;
      case 2: send_frame(static_cast<FrameKind>(below(5)), bytes()); break;
      case 3: send_data(bytes()); break;
      case 4: guest_.send(http2_frame(below(12), below(256), below(8), bytes())); break;
      case 5: guest_.send(bytes()); break;
      case 6: arrive(encode_record(tag_, count(), bytes())); break;
      case 7:
        arrive(encode_greeting(
            tag_, count(), {.session = "session-", .first = count(), .established = below(2) > 0}));
        break;
      case 8: arrive(std::string(marker.substr(0, below(32))) + bytes()); break;
      case 9: connect(); break;
      case 10: stream.reset(); break;
      case 11:
        if (stream) stream->finish();
        break;
      case 12:
        if (stream) co_await unless(nothing(), stream->send(FrameKind::data, bulk_));
        break;
      case 13:
        for (int i = below(8); i > 0; --i) send_frame(FrameKind::data, bulk_);
        break;
      default:
        if (stream) co_await unless(nothing(), read_one(*stream));
    }
  }

  static Task<bool> read_one(Stream& stream) {
    const auto incoming = co_await receive(stream);
    if (incoming) co_return !std::holds_alternative<End>(*incoming);
    const Error& error = incoming.error();
    require(error.code != Code::gone && error.message == printable(error.message, SIZE_MAX));
    co_return error.code != Code::unavailable;
  }

  int below(int limit) { return input_.ConsumeIntegralInRange(0, limit - 1); }
  uint64_t count() { return below(2) > 0 ? below(256) : input_.ConsumeIntegral<uint64_t>(); }
  std::string bytes() { return input_.ConsumeRandomLengthString(1000); }

  // Well-formed protobuf, with any field numbers.
  std::string message(int depth) {
    std::string encoded;
    const auto put = [&](uint64_t number) {
      for (; number >= 0x80; number >>= 7) encoded += static_cast<char>(number | 0x80);
      encoded += static_cast<char>(number);
    };
    for (int fields = below(3); fields > 0; --fields) {
      const int choice = below(3);
      put((1 + below(24)) << 3 | (choice == 0 ? 0 : 2));
      const auto value = choice == 0                 ? ""
                         : choice == 1 || depth == 0 ? bytes()
                                                     : message(depth - 1);
      put(choice == 0 ? count() : value.size());
      encoded += value;
    }
    return encoded;
  }

  void connect() {
    tag_ = fmt::format("{:08}", ++connections_);
    host_.greet(tag_);
    guest_.await_greeting();
  }

  void arrive(std::string_view wire) {
    const size_t cut = std::min<size_t>(below(256), wire.size());
    alive_ = alive_ && host_.receive(wire.substr(0, cut), *this) &&
             host_.receive(wire.substr(cut), *this);
  }

  void exchange() {
    for (bool moved = true; alive_ && moved;) {
      alive_ = multiplexer_.write_to(host_).has_value();
      const std::string down = drain(host_);
      Discard discard;
      require(guest_.receive(down, discard).has_value());
      const std::string up = drain(guest_);
      if (!up.empty()) arrive(up);
      moved = !down.empty() || !up.empty();
    }
  }

  static std::string drain(Session& session) {
    std::string wire;
    while (session.has_output()) {
      const auto piece = session.output();
      wire += piece;
      session.advance(piece.size());
    }
    return wire;
  }

  Result<void> deliver(std::string_view delivered) override {
    return multiplexer_.receive(delivered);
  }

  FuzzedDataProvider input_;
  const std::string bulk_ = std::string(16'000, 'x');
  Condition has_output_;
  Multiplexer multiplexer_{Role::host, has_output_, {}};
  std::array<std::unique_ptr<Stream>, 3> streams_;
  Session host_ = Session::host("session-");
  Session guest_ = Session::guest();
  std::string tag_;
  int connections_ = 0;
  bool alive_ = true;
};

}  // namespace
}  // namespace airlock::channel

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  airlock::channel::Script script(bytes, size);
  airlock::run_loop(script.run());
  return 0;
}
