#include "model/milestone.h"

#include <array>

namespace airlock {
namespace {

struct Kind {
  std::string_view event;
  std::string_view cause;
  std::string_view opening;  // Of its reasons, which are stored as text.
};

constexpr auto kinds = std::to_array<Kind>({
    {"started", "request", "it was created"},
    {"resumed", "request", "it was wanted again"},
    {"resumed", "rollback", "it was rolled back"},
    {"resumed", "recovery", "it was recovered"},
    {"paused", "request", "it was asked to"},
    {"paused", "timeout", "it reached its timeout"},
    {"paused", "idle", "it was idle"},
    {"paused", "rollback", "it is being rolled back"},
    {"paused", "server_stop", "the server was stopped"},
    {"paused", "drain", "its node was drained"},
    {"paused", "key_revoked", "its project's key was revoked"},
    {"crashed", "vm_died", "its VM died"},
    {"crashed", "vm_missing", "its VM is no longer"},
    {"crashed", "node_lost", "its node was lost"},
    {"ended", "request", "it was killed"},
    {"ended", "timeout", "it reached its timeout"},
    {"ended", "retention", "it was paused for longer"},
    {"ended", "vm_died", "its VM died"},
    {"ended", "vm_missing", "its VM is no longer"},
    {"ended", "node_lost", "its node was lost"},
    {"ended", "node_lost", "its node did not answer"},
    {"ended", "server_stop", "the server was stopped"},
    {"ended", "drain", "its node was drained"},
    {"ended", "key_revoked", "its project's key was revoked"},
    {"ended", "abandoned", "the call that created it"},
    {"ended", "finished", "its build had no more use"},
    {"ended", "finished", "the browser was closed"},
    {"ended", "finished", "its sandbox was paused"},
});

Milestone milestone(std::string_view event, const std::string& reason) {
  for (const Kind& kind : kinds) {
    if (kind.event == event && reason.starts_with(kind.opening)) return {event, kind.cause, reason};
  }
  return {event, "other", reason};
}

const char* why_resumed(const Sandbox& before) {
  if (before.rollback_to) return "it was rolled back";
  const bool rests_from_crash = before.crashes.last_at == before.stopped_at;
  return rests_from_crash ? "it was recovered" : "it was wanted again";
}

}  // namespace

std::optional<Milestone> milestone_between(const Sandbox& before, const Sandbox& after) {
  if (after.crashes.total > before.crashes.total) {
    return milestone("crashed", after.crashes.last_reason);
  }
  if (after.state == before.state) return std::nullopt;
  switch (after.state) {
    case SandboxState::starting: break;
    case SandboxState::running:
      return before.state == SandboxState::starting ? milestone("started", "it was created")
                                                    : milestone("resumed", why_resumed(before));
    case SandboxState::paused:
      return milestone("paused",
                       after.rollback_to ? "it is being rolled back" : after.pause.reason);
    case SandboxState::ended: return milestone("ended", after.end_reason);
  }
  return std::nullopt;
}

std::vector<std::vector<std::string_view>> usual_milestones() {
  std::vector<std::vector<std::string_view>> all;
  all.reserve(kinds.size());
  for (const Kind& kind : kinds) all.push_back({kind.event, kind.cause});
  return all;
}

}  // namespace airlock
