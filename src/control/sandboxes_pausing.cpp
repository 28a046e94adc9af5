// The calls of Sandboxes that move one between running and paused, or move its deadline.

#include "control/lookups.h"
#include "control/parts.h"
#include "control/sandboxes.h"
#include "model/transitions.h"

namespace airlock::control {
namespace {

using database::Connection;

std::string set_deadline(Sandbox& sandbox, std::chrono::seconds timeout, WallTime now) {
  // The deadline of one that is being resumed counts from when it stopped.
  sandbox.deadline = (sandbox.state == SandboxState::paused ? sandbox.stopped_at : now) + timeout;
  return "deadline set to " + to_rfc3339(now + timeout);
}

Result<std::string> connect_to(Sandbox& sandbox, const ConnectSandbox& request, WallTime now) {
  if (sandbox.is_paused()) {
    auto& on_timeout = sandbox.lifecycle.pause_on_timeout;
    if (request.pause_on_timeout == false) on_timeout.reset();
    if (request.pause_on_timeout == true && !on_timeout) on_timeout = Contents::full;
    return wish_running(sandbox, request.contents, request.timeout, now);
  }
  if (request.only_if_paused) {
    return fail(Code::conflict, "sandbox {} is running already", sandbox.id.str());
  }
  if (sandbox.wanted == Wanted::paused) {
    return fail(Code::unavailable, "sandbox {} is being paused", sandbox.id.str());
  }
  if (!request.timeout || !sandbox.deadline) return "";
  Sandbox moved = sandbox;
  auto event = set_deadline(moved, *request.timeout, now);
  sandbox.deadline = std::max(sandbox.deadline, moved.deadline);
  return event;
}

bool changes_nothing(const Sandbox& sandbox, const ConnectSandbox& request, WallTime now) {
  Sandbox after = sandbox;
  return sandbox.is_running() && connect_to(after, request, now) && after == sandbox;
}

}  // namespace

Task<Result<Connected>> Sandboxes::connect(ProjectId project, SandboxId id,
                                           ConnectSandbox request) {
  if (request.timeout) CO_TRY(check_timeout("timeout", *request.timeout));
  CO_TRY_LET(found, co_await parts_.find_at_rest(project, id));
  if (parts_.closed) co_return stopping();
  if (changes_nothing(found, request, parts_.options.now())) co_return Connected{found};
  bool resumes = false;
  CO_TRY_LET(wished,
             co_await parts_.amend(project, id, [&](Connection&, Sandbox& sandbox, WallTime now) {
               resumes = sandbox.is_paused();
               return connect_to(sandbox, request, now);
             }));
  if (wished.is_running()) co_return Connected{wished};
  // With a short timeout, it may be paused again by the time that we look.
  const auto running = co_await parts_.fulfil(wished, [&](const Sandbox& latest) {
    return latest.is_running() || (latest.epoch > wished.epoch && latest.trouble.empty());
  });
  if (!running) co_return wrap(running.error(), "resume sandbox {}", id.str());
  co_return Connected{*running, resumes};
}

Task<Result<Sandbox>> Sandboxes::set_timeout(ProjectId project, SandboxId id,
                                             std::chrono::seconds timeout) {
  CO_TRY(check_timeout("timeout", timeout));
  CO_TRY(co_await find(project, id));
  co_return co_await parts_.amend(
      project, id, [&](Connection&, Sandbox& sandbox, WallTime now) -> Result<std::string> {
        if (sandbox.wanted == Wanted::paused) return paused(sandbox);
        return set_deadline(sandbox, timeout, now);
      });
}

Task<Result<void>> Sandboxes::pause(ProjectId project, SandboxId id, PauseSandbox request) {
  CO_TRY(co_await parts_.find_at_rest(project, id));
  bool was_paused = false;
  const auto wish = [&](Connection&, Sandbox& sandbox, WallTime) {
    const bool wakes = sandbox.lifecycle.auto_resume && request.contents == Contents::full;
    was_paused = sandbox.is_paused();
    // One that only dozed now stays paused, as its caller expects.
    if (was_paused) return confirm_paused(sandbox, wakes);
    if (sandbox.wanted == Wanted::paused) return std::string();
    return wish_paused(sandbox,
                       {request.contents, request.needs_healthy_guest, wakes, "it was asked to"});
  };
  CO_TRY_LET(wished, co_await parts_.amend(project, id, wish));
  if (was_paused) co_return fail(Code::conflict, "sandbox {} is paused already", id.str());

  // Traffic may have woken it again by the time that we look.
  auto done = co_await parts_.fulfil(wished, [&](const Sandbox& latest) {
    return latest.trouble.empty() &&
           (latest.state == SandboxState::paused || latest.epoch > wished.epoch);
  });
  if (done) co_return ok();
  // E2B's clients read a conflict as "paused already".
  if (done.error().code == Code::conflict) done.error().code = Code::unavailable;
  co_return wrap(done.error(), "pause sandbox {}", id.str());
}

Task<Result<void>> Sandboxes::set_paused_retention(ProjectId project, SandboxId id,
                                                   std::optional<std::chrono::seconds> retention) {
  if (retention) CO_TRY(check_paused_retention("pausedRetentionSeconds", *retention));
  CO_TRY(co_await parts_.amend(project, id, [&](Connection&, Sandbox& sandbox, WallTime now) {
    return set_retention(sandbox, retention, now);
  }));
  co_return ok();
}

Task<Result<std::optional<std::string>>> Sandboxes::progress(Sandbox sandbox) {
  if (!sandbox.node) co_return std::nullopt;
  CO_TRY_LET(percent, co_await parts_.fleet.node(*sandbox.node).percent_fetched(sandbox.id));
  if (!percent) co_return std::nullopt;
  co_return fmt::format("fetching its checkpoint: {}%", *percent);
}

Task<Result<Sandbox>> Sandboxes::wake(Sandbox sandbox) { return parts_.wake(std::move(sandbox)); }

}  // namespace airlock::control
