#include "cli/client/session.h"

#include <csignal>

#include "base/condition.h"
#include "cli/client/exec_events.h"
#include "cli/client/output.h"
#include "cli/client/stdin_feed.h"

namespace airlock::cli {
namespace {

// How long a command that should be ending gets before we stop waiting for it.
constexpr Duration grace = 2s;
constexpr Duration signal_time = 10s;

json::object size_of_terminal() {
  const auto [columns, rows] = window_size();
  return {{"cols", columns}, {"rows", rows}};
}

// The code that a shell gives when it cannot start a program, if that is what this error says.
std::optional<int> code_for_failed_start(const Error& error) {
  if (error.code != Code::invalid_argument || !error.message.starts_with("cannot run ")) return {};
  return error.message.ends_with(error_from_errno(ENOENT).message) ? 127 : 126;
}

// As in `exec ID -- 'ls -l'`, which ssh would take.
bool names_a_shell_line(const json::object& request) {
  const auto argv = Fields(request).strings("argv");
  return argv.size() == 1 && argv[0].find(' ') != std::string::npos;
}

// One command, from its start to its exit.
class Session {
 public:
  Session(RemoteSandbox sandbox, json::object request, Signals& signals)
      : sandbox_(std::move(sandbox)), request_(std::move(request)), signals_(signals) {}

  Task<Result<Exited>> run() {
    std::optional<Result<Exited>> outcome;
    co_await race(store(follow(), outcome), pass_signals());
    co_return outcome.value_or(Exited{128 + asked_to_end_});
  }

 private:
  bool on_terminal() const { return request_.contains("terminal"); }

  Task<Result<Exited>> follow() {
    CO_TRY_LET(call,
               co_await sandbox_.server.stream("POST", sandbox_.own_route("/exec"), request_));
    ExecEvents events(*call);
    CO_TRY_LET(first, co_await with_deadline(events.next(), call_deadline(),
                                             "the command did not start in time"));
    const auto* started = std::get_if<Started>(&first);
    if (started == nullptr) co_return fail(Code::protocol, "the server did not give a pid");
    pid_ = started->pid;
    changed_.notify_all();

    std::optional<RawTerminal> raw;
    if (on_terminal()) raw.emplace();
    std::optional<Error> input_failure;
    auto outcome = co_await unless(store(pass_input(), input_failure), pass_output(events));
    if (outcome) co_return std::move(*outcome);

    // It must not take a part of its input for the whole.
    co_await send_signal(SIGKILL);
    co_return Failure(*input_failure);
  }

  // Ends only if input was lost and the command is still running.
  Task<Error> pass_input() {
    auto fed = ok();
    if (on_terminal() || request_.contains("openStdin")) {
      fed =
          co_await feed_stdin(sandbox_.guest, *pid_, on_terminal() ? Input::terminal : Input::pipe);
    }
    co_await sleep_until(fed ? Deadline::max() : patient_deadline(grace));
    co_return fed.error();
  }

  Task<Result<Exited>> pass_output(ExecEvents& events) {
    while (true) {
      CO_TRY_LET(event, co_await events.next());
      if (const auto* exited = std::get_if<Exited>(&event)) co_return *exited;
      auto* printed = std::get_if<Printed>(&event);
      if (printed == nullptr) continue;

      const auto written = co_await unless(patience_runs_out(),
                                           write_output(printed->fd, std::move(printed->bytes)));
      if (written && *written) continue;
      co_await end_unheard(events);
      if (!written) co_return Exited{128 + asked_to_end_};
      if (written->error().code == Code::unavailable) co_return Exited{128 + SIGPIPE};
      co_return Failure(written->error());
    }
  }

  // A reader may hold us up for ever, but not once the user has asked for an end.
  Task<void> patience_runs_out() {
    while (asked_to_end_ == 0) co_await changed_.wait();
    co_await sleep_until(patient_deadline(grace));
  }

  // Ends a command whose output has nowhere to go. Its own pipes stay open, so one that ignores
  // SIGPIPE would never notice.
  Task<void> end_unheard(ExecEvents& events) {
    co_await send_signal(SIGPIPE);
    if (co_await race(drop_output(events), sleep_until(patient_deadline(grace))) ==
        Winner::second) {
      co_await send_signal(SIGKILL);
    }
  }

  static Task<void> drop_output(ExecEvents& events) {
    for (auto event = co_await events.next(); event && !std::holds_alternative<Exited>(*event);) {
      event = co_await events.next();
    }
  }

  // Ends only if the user asks for an end and the command cannot be told.
  Task<void> pass_signals() {
    while (true) {
      const int signal = co_await signals_.next();
      if (asks_to_end(signal)) asked_to_end_ = signal;
      changed_.notify_all();
      const auto passed = co_await with_deadline(pass_signal(signal), patient_deadline(signal_time),
                                                 "the sandbox did not answer");
      if (passed || passed.error().code == Code::not_found || !asks_to_end(signal)) continue;
      tell("the command did not get the signal: " + passed.error().message);
      co_return;
    }
  }

  Task<Result<void>> pass_signal(int signal) {
    while (!pid_) co_await changed_.wait();
    if (signal != SIGWINCH) co_return co_await send_signal(signal);
    if (!on_terminal()) co_return ok();
    const json::object update{{"process", json::object{{"pid", *pid_}}},
                              {"pty", json::object{{"size", size_of_terminal()}}}};
    CO_TRY(co_await sandbox_.guest.call("POST", "/process.Process/Update", update));
    co_return ok();
  }

  Task<Result<void>> send_signal(int signal) {
    const auto route = sandbox_.own_route(fmt::format("/processes/{}/signal", *pid_));
    CO_TRY(co_await with_deadline(
        sandbox_.server.call("POST", route, json::object{{"signal", signal}}),
        patient_deadline(signal_time), "the sandbox did not answer"));
    co_return ok();
  }

  RemoteSandbox sandbox_;
  json::object request_;
  Signals& signals_;
  std::optional<int64_t> pid_;
  int asked_to_end_ = 0;  // By this signal.
  Condition changed_;
};

}  // namespace

Result<json::object> exec_request(const CommandOptions& options) {
  if (options.argv.empty()) return fail(Code::invalid_argument, "give a command to run, after --");
  json::array argv;
  for (const auto& word : options.argv) {
    TRY(check_utf8("the argument", word));
    argv.emplace_back(word);
  }
  TRY_LET(variables, parse_variables(options.variables));
  json::object request{{"argv", std::move(argv)}, {"stream", true}};
  if (!options.user.empty()) request["user"] = options.user;
  if (!options.folder.empty()) request["cwd"] = options.folder;
  if (!options.no_terminal && has_terminal()) {
    request["terminal"] = nullptr;
    variables.emplace("TERM", "xterm-256color");  // Ours may be unknown to the guest.
    variables.emplace("LANG", "C.UTF-8");
  } else if (!stdin_is_empty()) {
    request["openStdin"] = true;
  }
  request["env"] = std::move(variables);
  return request;
}

Task<Result<int>> run_attached(RemoteSandbox sandbox, json::object request, Signals& signals) {
  if (auto* terminal = request.if_contains("terminal")) *terminal = size_of_terminal();
  const bool is_shell_line = names_a_shell_line(request);
  Session session(std::move(sandbox), std::move(request), signals);
  const auto exited = co_await session.run();
  if (!exited) {
    const auto code = code_for_failed_start(exited.error());
    if (!code) co_return Failure(exited.error());
    tell(exited.error().message + (is_shell_line ? "; for a shell's line, use sh -c '...'" : ""));
    co_return *code;
  }
  if (exited->out_of_memory) tell("the command was killed because the sandbox ran out of memory");
  co_return exited->exit_code;
}

}  // namespace airlock::cli
