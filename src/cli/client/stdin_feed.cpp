#include "cli/client/stdin_feed.h"

#include "cli/client/console.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

constexpr auto keepalive_interval = 30s;

// Connect's envelope: a byte of flags, four of length, and the message.
constexpr size_t envelope_bytes = 5;
constexpr char end_of_stream = 2;

std::string enveloped(std::string_view message) {
  std::string frame(1, '\0');
  for (int shift = 24; shift >= 0; shift -= 8) frame += static_cast<char>(message.size() >> shift);
  frame += message;
  return frame;
}

Result<json::value> last_message(std::string_view frames) {
  while (frames.size() >= envelope_bytes) {
    size_t size = 0;
    for (const char byte : frames.substr(1, 4)) size = size << 8 | static_cast<uint8_t>(byte);
    const auto message = frames.substr(envelope_bytes, size);
    if ((frames[0] & end_of_stream) != 0) return parse_reply(message);
    frames.remove_prefix(envelope_bytes + message.size());
  }
  return fail(Code::protocol, "the server's reply has no end");
}

// Our stdin, as the messages of E2B's StreamInput.
class InputMessages final : public net::BodyReader {
 public:
  InputMessages(int64_t pid, Input input) : pid_(pid), input_(input) {}

  Task<Result<std::string_view>> read() override {
    if (frame_.empty())
      co_return frame(fmt::format(R"({{"start":{{"process":{{"pid":{}}}}}}})", pid_));
    CO_TRY_LET(bytes, co_await read_stdin(keepalive_interval));
    if (!bytes) co_return frame(R"({"keepalive":{}})");
    if (bytes->empty()) co_return std::string_view();
    co_return frame(fmt::format(R"({{"data":{{"input":{{"{}":"{}"}}}}}})",
                                input_ == Input::pipe ? "stdin" : "pty",
                                net::base64_encode(*bytes)));
  }

 private:
  std::string_view frame(std::string_view message) { return frame_ = enveloped(message); }

  int64_t pid_;
  Input input_;
  std::string frame_;
};

}  // namespace

Task<Result<void>> feed_stdin(Remote guest, int64_t pid, Input input) {
  InputMessages messages(pid, input);
  CO_TRY_LET(reply,
             co_await guest.upload("/process.Process/StreamInput", "application/connect+json",
                                   messages, Pace::the_commands));
  CO_TRY_LET(end, last_message(reply));
  if (const json::value& error = part_of(end, "error"); !error.is_null()) {
    // In E2B's protocol `internal` is also what a closed stdin gives; only the words differ.
    const std::string message = text_of(error, "message");
    if (text_of(error, "code") == "not_found" ||
        message.find(fmt::format("the stdin of process {}", pid)) != std::string::npos) {
      co_return ok();
    }
    co_return fail(Code::internal, "send stdin: {}", printable(message));
  }
  if (input == Input::terminal) co_return ok();
  const json::object process{{"process", json::object{{"pid", pid}}}};
  const auto closed = co_await guest.call("POST", "/process.Process/CloseStdin", process);
  if (!closed && closed.error().code != Code::not_found)
    co_return wrap(closed.error(), "close stdin");
  co_return ok();
}

}  // namespace airlock::cli
