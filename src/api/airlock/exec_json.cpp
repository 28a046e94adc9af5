#include "api/airlock/exec_json.h"

#include "api/input.h"
#include "api/limits.h"

namespace airlock::api {
namespace {

constexpr int64_t default_timeout_seconds = 60;

void read_command_line(Fields& fields, pb::Command& command) {
  if (fields.has("command") && fields.has("argv")) fields.reject("argv", "cannot go with command");
  if (!fields.has("command") && !fields.has("argv"))
    fields.reject("command", "or argv is required");

  // The shell is the one that E2B's SDKs use, so a line means the same on both routes.
  const auto words = fields.has("argv") ? read_arguments(fields, "argv")
                                        : std::vector<std::string>{
                                              "/bin/bash", "-l", "-c",
                                              read_text(fields, "command", max_argument_bytes)};
  if (words.empty() || words[0].empty()) return fields.reject("argv", "must begin with a program");
  command.set_program(words[0]);
  command.mutable_arguments()->Add(words.begin() + 1, words.end());
}

}  // namespace

Result<ExecOptions> parse_exec_options(const json::object& body) {
  TRY(check_known_fields(body, {"command", "argv", "env", "cwd", "user", "stdin", "timeout",
                                "stream", "openStdin", "terminal"}));
  Fields fields(body);
  ExecOptions options;
  auto& start = options.start;
  read_command_line(fields, *start.mutable_command());
  TRY(read_environment(fields, "env", *start.mutable_command()));
  start.mutable_command()->set_folder(read_text(fields, "cwd", max_path_bytes));
  start.set_user(read_text(fields, "user", max_name_bytes));
  start.set_end_at_exit(true);

  options.stream = fields.boolean("stream").value_or(false);
  const auto timeout = fields.integer("timeout", 0, max_command_timeout.count());
  start.set_timeout_ms(1000 * timeout.value_or(options.stream ? 0 : default_timeout_seconds));

  if (const auto* terminal = fields.find("terminal")) {
    if (!options.stream) fields.reject("terminal", "needs stream: true");
    if (terminal->is_object()) {
      TRY(check_known_fields(terminal->get_object(), {"cols", "rows"}, "terminal."));
    }
    Fields size = fields.object("terminal");
    *start.mutable_terminal() = read_terminal_size(size);
  }

  options.input = fields.string("stdin").value_or("");
  const bool keep_open = fields.boolean("openStdin").value_or(false);
  if (keep_open && !options.stream) fields.reject("openStdin", "needs stream: true");
  start.set_open_stdin(keep_open || !options.input.empty());
  options.close_stdin = start.open_stdin() && !keep_open && !start.has_terminal();
  TRY(fields.check());
  return options;
}

json::object exec_outcome(const pb::ProcessEnded& ended) {
  const int64_t signal = ended.signal();
  json::object outcome = {{"exitCode", signal != 0 ? 128 + signal : ended.exit_code()},
                          {"timedOut", ended.timed_out()},
                          {"outOfMemory", ended.out_of_memory()}};
  if (signal != 0) outcome["signal"] = signal;
  return outcome;
}

}  // namespace airlock::api
