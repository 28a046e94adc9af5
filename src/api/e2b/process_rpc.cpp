#include <array>

#include "api/e2b/envd_json.h"
#include "api/e2b/envd_requests.h"
#include "api/e2b/rpc.h"
#include "net/bytes_reader.h"

namespace airlock::api {
namespace {

std::string event_frame(std::string_view name, json::object event) {
  json::object message;
  message["event"].emplace_object()[name] = std::move(event);
  return message_frame(message);
}

std::string_view field_of(channel::FrameKind kind) {
  using enum channel::FrameKind;
  return kind == terminal ? "pty" : kind == standard_error ? "stderr" : "stdout";
}

Task<Result<void>> relay(Rpc& rpc, pb::Request request) {
  const bool keeps_timeout = request.has_start_process();
  CO_TRY_LET(process, co_await rpc.guest.follow(std::move(request)));
  CO_TRY(co_await rpc.client.begin_stream(connect_stream_type));
  CO_TRY(co_await rpc.client.write(event_frame("start", {{"pid", process.pid}})));
  while (true) {
    CO_TRY_LET(event, co_await next_event(process, rpc.options.keepalive));
    if (const auto* output = std::get_if<ProcessOutput>(&event)) {
      CO_TRY(co_await rpc.client.write(output_frame(field_of(output->kind), output->bytes)));
    } else if (const auto* ended = std::get_if<pb::ProcessEnded>(&event)) {
      if (keeps_timeout && ended->timed_out()) {
        co_return fail(Code::timeout, "the command was killed at its timeout");
      }
      co_return co_await rpc.client.end_with(event_frame("end", end_json(*ended)) + end_frame());
    } else {
      CO_TRY(co_await rpc.client.write(event_frame("keepalive", {})));
    }
  }
}

Task<Result<void>> start(Rpc& rpc) {
  CO_TRY_LET(message, co_await rpc.read_framed());
  CO_TRY_LET(process, parse_start(message, rpc.options.user));
  process.set_timeout_ms(rpc.options.timeout.value_or(0ms).count());
  pb::Request request;
  *request.mutable_start_process() = std::move(process);
  co_return co_await relay(rpc, std::move(request));
}

Task<Result<void>> attach(Rpc& rpc) {
  CO_TRY_LET(message, co_await rpc.read_framed());
  CO_TRY_LET(selector, parse_selector(message));
  pb::Request request;
  *request.mutable_attach_process() = std::move(selector);
  co_return co_await relay(rpc, std::move(request));
}

Task<Result<void>> list(Rpc& rpc) {
  CO_TRY(co_await rpc.client.read_json());
  pb::Request request;
  request.mutable_list_processes();
  CO_TRY_LET(stream, co_await rpc.guest.call(request));
  ListWriter processes(rpc.client, R"({"processes":[)", "]}");
  while (true) {
    CO_TRY_LET(incoming, co_await await_incoming(*stream, guest_answer_time));
    if (std::holds_alternative<channel::End>(incoming)) co_return co_await processes.finish();
    const auto* reply = std::get_if<pb::Reply>(&incoming);
    if (reply == nullptr || !reply->has_process()) co_return unexpected_answer();
    CO_TRY(co_await processes.add(process_json(reply->process())));
  }
}

// For a method that only needs the guest to say that it is done.
template <auto parse, auto part_of_request>
Task<Result<void>> forward(Rpc& rpc) {
  CO_TRY_LET(message, co_await rpc.client.read_json());
  CO_TRY_LET(part, parse(message));
  pb::Request request;
  *(request.*part_of_request)() = std::move(part);
  CO_TRY(co_await rpc.guest.ask(std::move(request), pb::Reply::kDone));
  co_return co_await rpc.client.respond_json(200, json::object());
}

pb::WriteInput input_target(const pb::ProcessSelector& process, bool to_terminal) {
  pb::WriteInput target;
  *target.mutable_process() = process;
  target.set_to_terminal(to_terminal);
  return target;
}

Task<Result<void>> send_input(Rpc& rpc) {
  CO_TRY_LET(message, co_await rpc.client.read_json(max_input_body_bytes));
  CO_TRY_LET(process, parse_selector(message));
  CO_TRY_LET(input, parse_input(message));
  message.clear();  // It can be large, and the process slow to read.
  net::BytesReader bytes(input.bytes);
  CO_TRY(co_await rpc.guest.write_input(input_target(process, input.to_terminal), bytes));
  co_return co_await rpc.client.respond_json(200, json::object());
}

const json::object* member_object(const json::object& message, std::string_view name) {
  const auto* member = message.if_contains(name);
  return member != nullptr ? member->if_object() : nullptr;
}

// The bytes in the data messages of StreamInput.
class InputStream final : public net::BodyReader {
 public:
  explicit InputStream(FrameReader& frames) : frames_(frames) {}

  // Waits for the first bytes, and says whether they are for a terminal. Nothing if none come.
  Task<Result<std::optional<bool>>> open() {
    CO_TRY(co_await advance());
    handed_out_ = false;
    co_return to_terminal_;
  }

  Task<Result<std::string_view>> read() override {
    if (handed_out_) CO_TRY(co_await advance());
    handed_out_ = true;
    co_return bytes_;
  }

 private:
  Task<Result<void>> advance() {
    bytes_.clear();
    while (bytes_.empty()) {
      CO_TRY_LET(message, co_await frames_.next());
      if (!message) break;
      if (message->contains("keepalive")) continue;
      const auto* data = member_object(*message, "data");
      if (data == nullptr) {
        co_return fail(Code::invalid_argument, "after start, a message must be data or keepalive");
      }
      CO_TRY_LET(input, parse_input(*data));
      if (to_terminal_.value_or(input.to_terminal) != input.to_terminal) {
        co_return fail(Code::invalid_argument, "input cannot change between stdin and pty");
      }
      to_terminal_ = input.to_terminal;
      bytes_ = std::move(input.bytes);
    }
    co_return ok();
  }

  FrameReader& frames_;
  std::optional<bool> to_terminal_;
  std::string bytes_;
  bool handed_out_ = false;
};

// The first bytes may be long in coming, and a wrong pid should not wait for them. Any other
// refusal may only mean that the process has a terminal.
Task<Result<void>> check_exists(Guest& guest, const pb::ProcessSelector& process) {
  net::BytesReader nothing("");
  auto written = co_await guest.write_input(input_target(process, false), nothing);
  co_return !written && means_no_sandbox(written.error()) ? written : ok();
}

Task<Result<void>> stream_input(Rpc& rpc) {
  rpc.client.allow_silent_body();
  FrameReader frames(rpc.client.body(), max_input_body_bytes);
  CO_TRY_LET(first, co_await frames.next());
  const auto* opening = first ? member_object(*first, "start") : nullptr;
  if (opening == nullptr) co_return fail(Code::invalid_argument, "the first message must be start");
  CO_TRY_LET(process, parse_selector(*opening));
  CO_TRY(co_await check_exists(rpc.guest, process));

  InputStream input(frames);
  CO_TRY_LET(to_terminal, co_await input.open());
  if (to_terminal) {
    CO_TRY(co_await rpc.guest.write_input(input_target(process, *to_terminal), input));
  }
  co_return co_await rpc.client.respond(
      {200, {{"Content-Type", connect_stream_type}}, message_frame({}) + end_frame()});
}

constexpr auto methods = std::to_array<RpcMethod>({
    {"Start", RpcKind::streaming, start},
    {"Connect", RpcKind::streaming, attach},
    {"List", RpcKind::unary, list},
    {"SendInput", RpcKind::unary, send_input},
    {"StreamInput", RpcKind::streaming, stream_input},
    {"CloseStdin", RpcKind::unary, forward<parse_selector, &pb::Request::mutable_close_stdin>},
    {"SendSignal", RpcKind::unary, forward<parse_signal, &pb::Request::mutable_signal_process>},
    {"Update", RpcKind::unary, forward<parse_resize, &pb::Request::mutable_resize_terminal>},
});

}  // namespace

std::span<const RpcMethod> process_methods() { return methods; }

}  // namespace airlock::api
