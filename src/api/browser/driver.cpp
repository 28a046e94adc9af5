#include "api/browser/driver.h"

#include "api/browser/replies.h"
#include "net/bytes_reader.h"

namespace airlock::api::browser {
namespace {

// For one answer of Chromium's, after which a page counts as hung.
constexpr Duration chromium_answer_time = 30s;
// For all that an action does besides waiting for its page, and for those before it in line.
constexpr Duration action_time = 2min;

Duration stretched(Duration wait) { return patient_deadline(wait) - steady_now(); }

int64_t in_seconds(Duration wait) { return std::chrono::ceil<std::chrono::seconds>(wait).count(); }

pb::Request start_relay(Duration limit) {
  pb::Request request;
  pb::StartProcess& process = *request.mutable_start_process();
  process.set_user("browser");
  process.set_open_stdin(true);
  process.set_timeout_ms(static_cast<uint64_t>(in_seconds(limit)) * 1000);
  pb::Command& command = *process.mutable_command();
  command.set_program("/usr/bin/socat");
  command.set_folder("/");
  // After a crash of Chromium there is no socket until it has started again.
  for (const char* each : {"-b65536", "STDIO", "UNIX-CONNECT:/run/browser/socket,forever"}) {
    command.add_arguments(each);
  }
  return request;
}

Task<Result<std::string>> read_line(RunningProcess& relay) {
  std::string line;
  while (!line.ends_with('\n')) {
    CO_TRY_LET(event, co_await next_event(relay, guest_answer_time));
    if (const auto* ended = std::get_if<pb::ProcessEnded>(&event)) {
      co_return fail(ended->timed_out() ? Code::timeout : Code::gone, "it gave no answer");
    }
    const auto* output = std::get_if<ProcessOutput>(&event);
    if (output == nullptr || output->kind != channel::FrameKind::standard_output) continue;
    line += output->bytes;
    if (line.size() > max_reply_bytes) co_return fail(Code::too_large, "it said too much");
  }
  co_return line;
}

// In our own words: the guest's could quote a value, and 404 would say that the sandbox has gone.
Failure explain(Code code) {
  switch (code) {
    case Code::timeout: return fail(code, "the browser did not answer in time");
    case Code::too_large: return fail(code, "the page holds more than can be read");
    case Code::exhausted: return fail(code, "the browser has too much to do");
    case Code::gone:
    case Code::not_found:
    case Code::conflict:
    case Code::unavailable:
      return fail(Code::conflict, "the browser has ended; the next action gets a new one");
    default: return fail(Code::protocol, "the browser could not be reached");
  }
}

}  // namespace

Task<Result<std::string>> Driver::exchange(std::string line, Duration limit) {
  CO_TRY_LET(relay, co_await guest_.follow(start_relay(limit)));
  pb::WriteInput target;
  target.mutable_process()->set_pid(relay.pid);
  net::BytesReader input(line);
  CO_TRY(co_await guest_.write_input(target, input));
  co_return co_await read_line(relay);
}

Task<Result<json::object>> Driver::ask(json::object call, std::chrono::seconds load_time) {
  const Duration limit = load_time + stretched(action_time);
  call["patience"] = in_seconds(stretched(chromium_answer_time));
  call["limit"] = in_seconds(limit);
  // The driver keeps that limit. This one is for a driver that does not.
  const Duration last = limit + stretched(guest_answer_time);
  const auto line = co_await with_deadline(exchange(json::serialize(call) + '\n', last),
                                           deadline_in(last), "it gave no answer");
  if (!line) co_return explain(line.error().code);
  co_return parse_reply(*line);
}

}  // namespace airlock::api::browser
