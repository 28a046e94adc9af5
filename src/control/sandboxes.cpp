// The calls of Sandboxes that find one, or end it.

#include "control/sandboxes.h"

#include "control/lookups.h"
#include "control/paging.h"
#include "control/parts.h"
#include "database/checkpoints.h"
#include "database/sandboxes.h"

namespace airlock::control {
namespace {

using database::Connection;

constexpr Duration wait_for_pause = 30s;

Result<database::Listing> listing_of(const ListSandboxes& request) {
  TRY_LET(after, parse_page(request.limit, request.page_token));
  if (request.filter.metadata.size() > max_metadata_filters) {
    return fail(Code::invalid_argument, "metadata can filter by at most {} keys",
                max_metadata_filters);
  }
  TRY(check_metadata("metadata", request.filter.metadata));
  // The extra one shows whether another page follows.
  return database::Listing{request.filter, request.order, after, request.limit + 1};
}

SandboxDetail detail_of(Sandbox sandbox, Metadata metadata,
                        const std::vector<Checkpoint>& checkpoints) {
  SandboxDetail detail{std::move(sandbox), std::move(metadata)};
  for (const Checkpoint& each : checkpoints) {
    if (each.id == detail.sandbox.head) detail.head = each;
    if (each.uploaded_at && !detail.uploaded_state_at) detail.uploaded_state_at = each.taken_at;
  }
  return detail;
}

}  // namespace

Task<Result<SandboxDetail>> Sandboxes::get(ProjectId project, SandboxId id) {
  return parts_.database->read([project, id](Connection& db) -> Result<SandboxDetail> {
    TRY_LET(sandbox, find_own_live(db, project, id));
    TRY_LET(metadata, database::read_metadata(db, id));
    TRY_LET(checkpoints, database::list_restorable(db, sandbox));
    return detail_of(std::move(sandbox), std::move(metadata), checkpoints);
  });
}

Task<Result<SandboxPage>> Sandboxes::list(ProjectId project, ListSandboxes request) {
  return parts_.database->read([project, request](Connection& db) -> Result<SandboxPage> {
    TRY_LET(listing, listing_of(request));
    TRY_LET(found, database::list_sandboxes(db, project, listing));
    SandboxPage page{.next_token = cut_to_page(found, request.limit, &Sandbox::started_at)};
    TRY_LET(metadata, database::read_metadata(db, found));
    TRY_LET(checkpoints, database::list_restorable(db, found));
    for (size_t at = 0; at < found.size(); ++at) {
      page.sandboxes.push_back(
          detail_of(std::move(found[at]), std::move(metadata[at]), checkpoints[at]));
    }
    return page;
  });
}

Task<Result<void>> Sandboxes::kill(ProjectId project, SandboxId id) {
  CO_TRY(co_await parts_.database->write(
      [&, now = parts_.options.now()](Connection& db) -> Result<void> {
        TRY_LET(sandbox, find_own(db, project, id));
        if (sandbox.wanted == Wanted::gone) return ended(sandbox);
        return database::want_gone(db, id, "it was killed", now);
      }));
  std::ignore = co_await parts_.reconciler->reconcile(id, {.wanted_gone = true});
  co_return ok();
}

Task<Result<std::vector<SandboxEvent>>> Sandboxes::events(ProjectId project, SandboxId id) {
  return parts_.database->read([project, id](Connection& db) -> Result<std::vector<SandboxEvent>> {
    TRY(find_own(db, project, id));
    return database::read_events(db, id);
  });
}

Task<Result<Sandbox>> Sandboxes::find(ProjectId project, SandboxId id) {
  return parts_.find_awake(std::move(project), std::move(id));
}

Task<Result<Sandbox>> Sandboxes::find_by_id(SandboxId id) {
  return parts_.database->read([id](Connection& db) -> Result<Sandbox> {
    TRY_LET(sandbox, database::find_sandbox(db, id));
    if (!sandbox || sandbox->companion_of) return missing(id);
    return require_live(std::move(*sandbox));
  });
}

Task<Result<Sandbox>> Sandboxes::find_by_token(std::string access_token) {
  return parts_.database->read([access_token](Connection& db) -> Result<Sandbox> {
    TRY_LET(sandbox, database::find_sandbox_by_token(db, access_token));
    if (!sandbox) return fail(Code::not_found, "the sandbox of this access token was not found");
    return require_live(std::move(*sandbox));
  });
}

Task<Result<Sandbox>> Sandboxes::find_by_token_that(
    std::function<bool(const std::string&)> matches) {
  CO_TRY_LET(all, co_await parts_.database->read(&database::list_unended));
  for (const Sandbox& sandbox : all) {
    if (matches(sandbox.access_token) && require_live(sandbox)) co_return sandbox;
  }
  co_return fail(Code::not_found, "the sandbox of this signature was not found");
}

Task<Result<std::unique_ptr<channel::Stream>>> Sandboxes::open(SandboxId id, node::Use use) {
  std::optional<NodeId> node = local_node();
  if (parts_.options.replica) {
    CO_TRY_LET(record, co_await parts_.steps->read(id));
    node = record ? record->node : std::nullopt;
  }
  auto stream = co_await parts_.open_guest(id, std::move(node), use);
  if (stream || stream.error().code != Code::gone || use == node::Use::report) co_return stream;
  // Its VM has died, or was stopped for a pause or a move, since the caller found it running.
  for (const Deadline deadline = patient_deadline(wait_for_pause);; co_await sleep_for(50ms)) {
    std::ignore = co_await parts_.reconciler->reconcile(id);
    CO_TRY_LET(found, co_await find_by_id(id));
    CO_TRY_LET(running, co_await parts_.wake(std::move(found)));
    stream = co_await parts_.open_guest(id, running.node, use);
    // What another replica is doing to it may not show in the record yet.
    const bool may_be_moving = parts_.options.replica && steady_now() < deadline;
    if (stream || stream.error().code != Code::gone || !may_be_moving) co_return stream;
  }
}

Task<Result<NodeStatus>> Sandboxes::node_status() { return parts_.fleet.status(); }

}  // namespace airlock::control
