#include <csignal>

#include "api/airlock/exec_input.h"
#include "api/airlock/routes.h"
#include "api/guest.h"
#include "api/input.h"
#include "net/encoding.h"

namespace airlock::api {
namespace {

// Well within the minute that proxies allow a silent connection.
constexpr Duration keepalive = 15s;

std::string line_of(const json::object& event) { return json::serialize(event) + '\n'; }

std::string line_of(const ProcessOutput& output) {
  using enum channel::FrameKind;
  std::string line = output.kind == terminal         ? R"({"terminal":")"
                     : output.kind == standard_error ? R"({"stderr":")"
                                                     : R"({"stdout":")";
  line.reserve(output.bytes.size() / 3 * 4 + 32);
  net::append_base64(line, output.bytes);
  line += "\"}\n";
  return line;
}

Task<Result<void>> stream_output(Conversation& client, RunningProcess& process) {
  CO_TRY(co_await client.begin_stream("application/x-ndjson"));
  CO_TRY(co_await client.write(line_of(json::object{{"pid", process.pid}})));
  while (true) {
    CO_TRY_LET(event, co_await next_event(process, keepalive));
    if (const auto* ended = std::get_if<pb::ProcessEnded>(&event)) {
      co_return co_await client.end_with(line_of(exec_outcome(*ended)));
    }
    const auto* output = std::get_if<ProcessOutput>(&event);
    CO_TRY(co_await client.write(output != nullptr ? line_of(*output) : "{}\n"));
  }
}

// Past the cap it goes on reading, so that the command runs to its end.
Task<Result<json::object>> collect_output(RunningProcess& process) {
  std::string out;
  std::string err;
  bool truncated = false;
  while (true) {
    CO_TRY_LET(event, co_await next_event(process, keepalive));
    if (const auto* output = std::get_if<ProcessOutput>(&event)) {
      auto& kept = output->kind == channel::FrameKind::standard_error ? err : out;
      const size_t room = max_exec_output_bytes - kept.size();
      truncated |= output->bytes.size() > room;
      kept.append(output->bytes, 0, room);
    } else if (const auto* ended = std::get_if<pb::ProcessEnded>(&event)) {
      auto outcome = exec_outcome(*ended);
      outcome["stdout"] = to_valid_utf8(out);
      outcome["stderr"] = to_valid_utf8(err);
      outcome["truncated"] = truncated;
      co_return outcome;
    }
  }
}

Task<Result<void>> send_output(Conversation& client, RunningProcess& process,
                               const ExecOptions& options) {
  if (options.stream) co_return co_await stream_output(client, process);

  // The guest keeps the timeout. This is for one that does not.
  const std::chrono::milliseconds timeout(options.start.timeout_ms());
  const auto deadline =
      timeout == 0ms ? Deadline::max() : patient_deadline(guest_answer_time) + timeout;
  CO_TRY_LET(outcome, co_await with_deadline(collect_output(process), deadline,
                                             "the sandbox did not end the command at its timeout"));
  co_return co_await client.respond_json(200, std::move(outcome));
}

Task<Result<void>> run(Conversation& client, Guest& guest) {
  auto body = co_await client.read_json(max_input_body_bytes);
  CO_TRY_LET(options, std::move(body).and_then(parse_exec_options));
  pb::Request request;
  *request.mutable_start_process() = options.start;
  auto process = co_await guest.follow(std::move(request));
  if (!process) {
    // On this route 401 is about the key and 404 about the sandbox, not the user or the program.
    auto& code = process.error().code;
    if (code == Code::unauthenticated || code == Code::not_found) code = Code::invalid_argument;
    co_return Failure(std::move(process).error());
  }

  std::optional<Error> lost;
  auto done = co_await unless(store(until_input_is_lost(guest, process->pid, options), lost),
                              send_output(client, *process, options));
  co_return done ? std::move(*done) : Failure(std::move(*lost));
}

}  // namespace

Task<Result<void>> exec_command(ControlCall& call) {
  CO_TRY_LET(sandbox, co_await call.sandbox());
  Guest guest(call.services, sandbox.id);
  auto done = co_await guest.attend(call.client, run(call.client, guest));
  if (done || !call.client.has_begun()) co_return done;
  const json::object error = {{"code", status_of(done.error().code)},
                              {"message", message_of(done.error())}};
  co_await call.client.break_off(line_of(json::object{{"error", error}}));
  co_return ok();
}

Task<Result<void>> signal_command(ControlCall& call) {
  CO_TRY_LET(sandbox, co_await call.sandbox());
  CO_TRY_LET(pid, read_integer("pid", call.captures[1], 1, INT32_MAX));
  CO_TRY_LET(body, co_await call.read_body({"signal"}));
  Fields fields(body);
  pb::Request request;
  auto& signal = *request.mutable_signal_process();
  signal.mutable_process()->set_pid(static_cast<uint32_t>(*pid));
  signal.set_signal(static_cast<int32_t>(fields.required_integer("signal", 1, NSIG - 1)));
  CO_TRY(fields.check());
  CO_TRY(co_await Guest(call.services, sandbox.id).ask(request, pb::Reply::kDone));
  co_return co_await call.client.respond_no_content();
}

}  // namespace airlock::api
