#include "control/creation.h"

#include "control/lookups.h"
#include "model/account.h"

namespace airlock::control {

Sandbox new_sandbox(ProjectId project, const Template& source, NodeId node,
                    std::optional<std::chrono::seconds> timeout, WallTime now) {
  return {.id = SandboxId::generate(),
          .project = std::move(project),
          .template_id = source.id,
          .shape = source.shape,
          .access_token = generate_access_token(),
          .started_at = now,
          .deadline = timeout ? std::optional(now + *timeout) : std::nullopt,
          .head = source.checkpoint,
          .born_from = source.checkpoint,
          .template_name = source.name,
          .node = std::move(node)};
}

// The codes that tell a caller about its own request must not come from the node.
Result<Sandbox> started(const Outcome& outcome) {
  if (!outcome) {
    Error error = outcome.error();
    const bool telling = error.code == Code::exhausted || error.code == Code::no_space ||
                         error.code == Code::timeout || error.code == Code::unavailable;
    if (!telling) error.code = Code::internal;
    return wrap(error, "start a sandbox");
  }
  const std::optional<Sandbox>& sandbox = *outcome;
  if (sandbox && sandbox->wanted != Wanted::gone) return *sandbox;
  return fail(Code::unavailable, "the sandbox ended as it started: {}",
              sandbox ? sandbox->end_reason : "its VM failed to start");
}

Task<Result<Sandbox>> start_new(const Parts& parts, const Sandbox& wish,
                                std::function<Result<Sandbox>(database::Connection&)> record) {
  // Nothing suspends between this check and the write, so pause_all() misses no sandbox.
  if (parts.closed) co_return stopping();
  CO_TRY_LET(claim, parts.reconciler->begin_awaiting(wish.id));
  const OnExit leave(
      [reconciler = parts.reconciler, id = wish.id] { reconciler->end_awaiting(id); });
  CO_TRY_LET(recorded,
             co_await parts.database->write([&](database::Connection& db) -> Result<Sandbox> {
               TRY(parts.claims->take(db, claim));
               TRY_LET(sandbox, record(db));
               if (sandbox.id == wish.id) TRY(require_open_node(db, wish.node.value()));
               return std::move(sandbox);
             }));
  if (recorded.id != wish.id) co_return recorded;
  co_return started(co_await parts.reconciler->reconcile(wish.id));
}

}  // namespace airlock::control
