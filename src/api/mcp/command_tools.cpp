#include <algorithm>
#include <array>

#include "api/airlock/exec_input.h"
#include "api/guest.h"
#include "api/mcp/cell.h"
#include "api/mcp/guest_http.h"
#include "api/mcp/tool.h"
#include "api/ports/guest_port.h"

namespace airlock::api::mcp {
namespace {

constexpr uint16_t interpreter_port = 49999;
constexpr Parameter timeout_parameter{
    "timeout", "Seconds until it is stopped, up to 600. Default: 60", Parameter::Type::integer};

struct Language {
  std::string_view name;
  std::string_view command;  // Reads the code from stdin. Empty if only the interpreter has it.
};
constexpr auto languages = std::to_array<Language>({
    {"python", "exec python3 -u -"},
    {"javascript", "exec node -"},
    {"typescript", ""},
    {"bash", "exec bash <(cat)"},
});

int64_t read_timeout(Fields& fields) {
  return fields.integer("timeout", 1, max_run_time.count()).value_or(60);
}

std::string ending_of(const pb::ProcessEnded& ended, int64_t timeout) {
  if (ended.timed_out()) return fmt::format("[killed at its timeout of {} s]", timeout);
  if (ended.out_of_memory()) return "[killed: out of memory]";
  if (ended.signal() != 0) return fmt::format("[killed by signal {}]", ended.signal());
  return fmt::format("[exit code {}]", ended.exit_code());
}

Task<Result<Answer>> collect(RunningProcess& process, size_t limit, int64_t timeout) {
  Excerpt out(limit);
  Excerpt err(limit);
  while (true) {
    CO_TRY_LET(event, co_await next_event(process, max_run_time));
    if (const auto* output = std::get_if<ProcessOutput>(&event)) {
      (output->kind == channel::FrameKind::standard_error ? err : out).add(output->bytes);
    } else if (const auto* ended = std::get_if<pb::ProcessEnded>(&event)) {
      auto answer = Answer::of_text(both_streams(out, err, limit) + ending_of(*ended, timeout));
      answer.is_error = ended->exit_code() != 0 || ended->signal() != 0;
      co_return answer;
    }
  }
}

// `body` is as the exec route takes it.
Task<Result<Answer>> execute(ToolCall& call, SandboxId id, json::object body) {
  CO_TRY_LET(options, parse_exec_options(body));
  const auto timeout = static_cast<int64_t>(options.start.timeout_ms() / 1000);
  pb::Request request;
  *request.mutable_start_process() = options.start;
  Guest guest(call.services(), id);
  CO_TRY_LET(process, co_await guest.follow(std::move(request)));
  call.running.emplace(id, process.pid);

  std::optional<Error> lost;
  auto answer = co_await unless(
      store(until_input_is_lost(guest, process.pid, options), lost),
      with_deadline(collect(process, call.grant.max_output, timeout),
                    patient_deadline(guest_answer_time) + std::chrono::seconds(timeout),
                    "the sandbox did not end the command at its timeout"));
  if (!answer) co_return Failure(std::move(*lost));
  // After a rollback or a crash, the pid may be another's.
  if (*answer || answer->error().code != Code::timeout) call.running.reset();
  co_return std::move(*answer);
}

Task<Result<Answer>> run_command(ToolCall& call) {
  json::object body = call.arguments;
  body.erase("sandbox");
  body["timeout"] = read_timeout(call.fields);
  CO_TRY_LET(detail, co_await call.use());
  body["cwd"] = path_in(detail, call.fields.string("cwd").value_or(""));
  co_return co_await execute(call, detail.sandbox.id, std::move(body));
}

// Closing the connection interrupts the cell.
Task<Result<Answer>> run_cell(ToolCall& call, net::Stream& interpreter, json::object cell,
                              int64_t timeout) {
  CellOutput output(call.grant.max_output);
  const net::Request request{
      "POST", "/execute", {{"Content-Type", "application/json"}}, json::serialize(cell)};
  const BodySink take = [&](std::string_view bytes) { return output.add(bytes), true; };
  const auto head = co_await unless(sleep_for(std::chrono::seconds(timeout)),
                                    ask_over(interpreter, interpreter_port, request, take));
  if (head) CO_TRY(*head);
  if (head && !output.has_ended()) {
    co_return fail(Code::unavailable, "the code interpreter did not finish the cell (status {})",
                   (*head)->status);
  }
  const std::string ending = !head ? fmt::format("[interrupted at its timeout of {} s]", timeout)
                             : output.has_failed() ? "[failed; variables are kept]"
                                                   : "[done; variables are kept]";
  auto answer = Answer::of_text(output.text() + ending);
  answer.is_error = !head || output.has_failed();
  for (const auto& image : output.images()) {
    if (!answer.add_image(image)) answer.add_text("[an image is left out: it is too large]");
  }
  co_return answer;
}

Task<Result<Answer>> run_code(ToolCall& call) {
  const std::string code = call.fields.required_string("code");
  const std::string name = call.fields.string("language").value_or("python");
  const int64_t timeout = read_timeout(call.fields);
  const auto language = std::ranges::find(languages, name, &Language::name);
  if (language == languages.end()) {
    call.fields.reject("language", "must be python, javascript, typescript or bash");
  }
  CO_TRY_LET(detail, co_await call.use());
  const SandboxId& id = detail.sandbox.id;

  const auto kernel = co_await dial_guest(call.services(), id, interpreter_port, Loopback::reached);
  if (kernel) {
    co_return co_await run_cell(call, **kernel, {{"code", code}, {"language", name}}, timeout);
  }
  if (kernel.error().code != Code::not_found) co_return Failure(kernel.error());
  if (language->command.empty()) {
    co_return fail(Code::unsupported, "{} needs a template with the code interpreter", name);
  }
  auto answer = co_await execute(call, id,
                                 {{"command", language->command},
                                  {"stdin", code},
                                  {"cwd", folder_of(detail)},
                                  {"timeout", timeout}});
  if (answer) answer->add_text("[this template has no code interpreter: variables are not kept]");
  co_return answer;
}

}  // namespace

std::vector<Tool> command_tools() {
  return {
      {"run_command",
       "Run a Bash command in a sandbox, and return its output and exit code. Each call has a new "
       "shell. Long output is cut in the middle: send it to a file, and search or read that. Start "
       "a server or a long job as `command >log 2>&1 &`.",
       Tool::Effect::changes,
       {sandbox_parameter,
        {"command", "One or more lines of Bash", {}, true},
        {"cwd", "The folder to start in. Default: the workspace, or else the home folder"},
        {"stdin", "Text for its standard input"},
        {"user", "Such as root. Default: the template's"},
        timeout_parameter},
       run_command},
      {"run_code",
       "Run code in a sandbox, and return what it prints. If the template has the code "
       "interpreter, it runs as a notebook's cell, in the home folder: variables are kept, and the "
       "last value and charts are returned too. Otherwise each call is a new process.",
       Tool::Effect::changes,
       {sandbox_parameter,
        {"code", "The source code", {}, true},
        {"language", "python (the default), javascript, typescript or bash"},
        timeout_parameter},
       run_code},
  };
}

}  // namespace airlock::api::mcp
