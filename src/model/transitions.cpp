#include "model/transitions.h"

#include <algorithm>
#include <utility>

namespace airlock {
namespace {

void start_retention(Sandbox& sandbox, WallTime now) {
  sandbox.expires_at.reset();
  const auto retention = sandbox.lifecycle.paused_retention;
  if (!sandbox.is_paused()) return;
  if (retention) sandbox.expires_at = now + *retention;
  if (sandbox.pause.deadline_counts && sandbox.deadline) {
    sandbox.expires_at = std::min(*sandbox.deadline, sandbox.expires_at.value_or(WallTime::max()));
  }
}

void come_to_rest(Sandbox& sandbox, const CheckpointId& head, WallTime now) {
  sandbox.state = SandboxState::paused;
  sandbox.head = head;
  sandbox.stopped_at = now;
  start_retention(sandbox, now);
}

void want(Sandbox& sandbox, Wanted wanted) {
  sandbox.wanted = wanted;
  sandbox.rollback_to.reset();
  sandbox.expires_at.reset();
  sandbox.trouble.clear();
}

void leave_time(Sandbox& sandbox, std::optional<std::chrono::seconds> timeout, WallTime now) {
  if (!sandbox.deadline) return;
  if (std::exchange(sandbox.pause.deadline_counts, false)) {
    sandbox.stopped_at = now;
    sandbox.deadline = std::max(*sandbox.deadline, now + timeout.value_or(0s));
    return;
  }
  sandbox.deadline =
      timeout ? sandbox.stopped_at + *timeout
              : std::max(*sandbox.deadline, sandbox.stopped_at + least_time_after_waking);
}

}  // namespace

std::string wish_paused(Sandbox& sandbox, Pause pause) {
  want(sandbox, Wanted::paused);
  sandbox.pause = std::move(pause);
  start_retention(sandbox, sandbox.stopped_at);
  return "pausing: " + sandbox.pause.reason;
}

std::string confirm_paused(Sandbox& sandbox, bool wakes) {
  sandbox.pause.wakes &= wakes;
  if (std::exchange(sandbox.pause.deadline_counts, false))
    start_retention(sandbox, sandbox.stopped_at);
  return "";
}

std::string wish_running(Sandbox& sandbox, Contents contents,
                         std::optional<std::chrono::seconds> timeout, WallTime now) {
  want(sandbox, Wanted::running);
  sandbox.pause.contents = contents;
  sandbox.crashes.in_a_row = 0;
  leave_time(sandbox, timeout, now);
  return "resuming";
}

std::string wish_rolled_back(Sandbox& sandbox, const CheckpointId& checkpoint, WallTime now) {
  const bool stays_paused = sandbox.is_paused() && !sandbox.pause.wakes;
  if (sandbox.is_paused()) leave_time(sandbox, std::nullopt, now);
  want(sandbox, Wanted::running);
  sandbox.rollback_to = checkpoint;
  sandbox.pause = {.wakes = !stays_paused, .reason = "a rollback failed"};
  sandbox.crashes.in_a_row = 0;
  return "rolling back to checkpoint " + checkpoint.str();
}

// It stays wanted running. The pause is what it is left in if no other node takes it.
std::string wish_moved(Sandbox& sandbox) {
  sandbox.pause = {.wakes = true, .reason = "its node was drained"};
  sandbox.trouble.clear();
  return "moving: its node is being drained";
}

std::string set_retention(Sandbox& sandbox, std::optional<std::chrono::seconds> retention,
                          WallTime now) {
  sandbox.lifecycle.paused_retention = retention;
  start_retention(sandbox, now);
  return retention ? fmt::format("kept for {} s once paused", retention->count())
                   : "kept for ever once paused";
}

std::string record_paused(Sandbox& sandbox, const CheckpointId& head, WallTime now) {
  come_to_rest(sandbox, head, now);
  if (sandbox.rollback_to == head) return "its present is dropped, as its durability is none";
  return fmt::format("{} checkpoint {}",
                     sandbox.rollback_to ? "its present is kept as" : "paused, as", head.str());
}

std::string record_failed_pause(Sandbox& sandbox, const std::string& why) {
  const auto* what = sandbox.rollback_to ? "rollback" : "pause";
  want(sandbox, Wanted::running);
  sandbox.trouble = why;
  return fmt::format("the {} failed: {}", what, why);
}

std::string record_crash(Sandbox& sandbox, const CheckpointId& head, const std::string& reason,
                         WallTime now) {
  Crashes& crashes = sandbox.crashes;
  const bool again = crashes.last_at && now - *crashes.last_at < crash_window;
  crashes = {crashes.total + 1, again ? crashes.in_a_row + 1 : 1, now, reason};

  if (sandbox.wanted == Wanted::paused) {
    sandbox.trouble = "it is paused without its memory, as " + reason;
  } else if (crashes.in_a_row >= max_crashes_in_a_row && !sandbox.rollback_to) {
    sandbox.wanted = Wanted::paused;
    sandbox.pause = {.reason = "it keeps dying"};
  } else {
    sandbox.pause = {.wakes = true, .reason = "it could not be recovered"};
  }
  come_to_rest(sandbox, head, now);
  if (sandbox.wanted == Wanted::running) return reason + "; recovering it";
  return fmt::format("{}; left paused: {}", reason, sandbox.pause.reason);
}

std::string record_resumed(Sandbox& sandbox, const CheckpointId& from, Contents contents,
                           WallTime now) {
  sandbox.state = SandboxState::running;
  sandbox.head = from;
  sandbox.expires_at.reset();
  if (sandbox.rollback_to == from) sandbox.rollback_to.reset();
  if (sandbox.deadline) *sandbox.deadline += std::max(now - sandbox.stopped_at, 0ms);
  return fmt::format("running, {} checkpoint {}",
                     contents == Contents::full ? "restored from" : "booted from the disk of",
                     from.str());
}

std::string record_failed_resume(Sandbox& sandbox, const std::string& why, WallTime now) {
  // After a rollback that failed, the present that was kept for undoing it is still to be tried.
  const auto* what = sandbox.rollback_to ? "rollback" : "resume";
  const bool can_undo =
      sandbox.rollback_to && sandbox.rollback_to != sandbox.head && sandbox.pause.wakes;
  want(sandbox, can_undo ? Wanted::running : Wanted::paused);
  sandbox.trouble = why;
  start_retention(sandbox, now);
  return fmt::format("the {} failed: {}", what, why);
}

}  // namespace airlock
