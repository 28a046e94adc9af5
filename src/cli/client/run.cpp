#include "cli/client/commands.h"
#include "cli/client/network.h"
#include "cli/client/output.h"
#include "cli/client/session.h"
#include "cli/client/workspace/send.h"
#include "model/workspace.h"

namespace airlock::cli {
namespace {

// `run` holds its sandbox by a deadline that it keeps moving, so that one whose `run` was killed
// ends by itself.
constexpr std::chrono::seconds lease = 30s;
constexpr Duration renewal_interval = 5s;

// How long a signal waits for a sandbox that is being made, so that it can be removed.
constexpr Duration time_to_finish_create = 3s;
constexpr Duration time_to_remove = 20s;

Task<void> renew_lease(RemoteSandbox sandbox) {
  const json::object renewal{{"timeout", lease.count()}};
  while (true) {
    co_await sleep_for(renewal_interval);
    // The next may succeed where this fails, and if none does the command's stream says so.
    co_await with_deadline(sandbox.server.call("POST", sandbox.e2b_route("/timeout"), renewal),
                           deadline_in(2 * renewal_interval), {});
  }
}

Task<void> remove_sandbox(RemoteSandbox sandbox) {
  const auto removed = co_await with_deadline(sandbox.server.call("DELETE", sandbox.e2b_route()),
                                              patient_deadline(time_to_remove), "no answer came");
  if (removed || removed.error().code == Code::not_found) co_return;
  tell(fmt::format("sandbox {} is left to end by itself: {}", sandbox.id, removed.error().message));
}

Task<void> user_gives_up(Signals& signals) {
  co_await signals.wait_for_ending();
  co_await sleep_for(time_to_finish_create);
}

void start_in_workspace(const RemoteSandbox& sandbox, json::object& request) {
  if (!sandbox.workspace.empty()) request["cwd"] = path_from_workspace(text_of(request, "cwd"));
}

Task<Result<int>> run_in_new(Remote server, SandboxOptions options, json::object request,
                             Afterwards afterwards) {
  CO_TRY_LET(signals, Signals::capture(co_await this_executor));
  if (afterwards == Afterwards::remove) {
    options.timeout_seconds = lease.count();
    options.durability = options.durability.value_or("none");
  }
  const auto made = co_await unless(
      user_gives_up(signals), create_with_workspace(server, options, text_of(request, "user")));
  if (!made && afterwards == Afterwards::keep) tell("a sandbox may yet be made; see `airlock ls`");
  if (!made) co_return 128 + *signals.ending();
  CO_TRY_LET(sandbox, *made);
  if (signals.ending()) {
    co_await remove_sandbox(sandbox);
    co_return 128 + *signals.ending();
  }
  if (afterwards == Afterwards::keep) {
    tell("keeping sandbox " + sandbox.id);
    start_in_workspace(sandbox, request);
    const auto outcome = co_await run_attached(sandbox, std::move(request), signals);
    co_await race(tell_of_refusals(sandbox), user_gives_up(signals));
    if (options.workspace) {
      tell(fmt::format(
          "see what changed with `airlock diff {0}`, and take it with `airlock apply {0}`",
          sandbox.id));
    }
    co_return outcome;
  }
  const auto outcome =
      co_await unless(renew_lease(sandbox), run_attached(sandbox, std::move(request), signals));
  co_await race(remove_sandbox(sandbox), user_gives_up(signals));
  co_await race(tell_of_refusals(sandbox), user_gives_up(signals));
  co_return *outcome;
}

Task<Result<int>> run_in_existing(Remote server, std::string id, json::object request) {
  CO_TRY_LET(signals, Signals::capture(co_await this_executor));
  const auto found = co_await unless(signals.wait_for_ending(), RemoteSandbox::find(server, id));
  if (signals.ending()) co_return 128 + *signals.ending();
  CO_TRY_LET(sandbox, *found);
  start_in_workspace(sandbox, request);
  co_return co_await run_attached(std::move(sandbox), std::move(request), signals);
}

}  // namespace

Result<int> run(const Layout& layout, const SandboxOptions& sandbox, const CommandOptions& command,
                Afterwards afterwards) {
  TRY_LET(request, exec_request(command));
  TRY_LET(server, Remote::for_project(layout));
  return run_loop(run_in_new(std::move(server), sandbox, std::move(request), afterwards));
}

Result<int> exec(const Layout& layout, const std::string& id, const CommandOptions& command) {
  TRY_LET(request, exec_request(command));
  TRY_LET(server, Remote::for_project(layout));
  return run_loop(run_in_existing(std::move(server), id, std::move(request)));
}

Result<int> shell(const Layout& layout, const std::string& id, CommandOptions command) {
  command.argv = {"/bin/sh", "-c", "[ -x /bin/bash ] && exec /bin/bash -l; exec /bin/sh -l"};
  return exec(layout, id, command);
}

}  // namespace airlock::cli
