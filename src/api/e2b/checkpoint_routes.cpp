#include "api/e2b/routes.h"
#include "api/e2b/sandbox_json.h"
#include "api/input.h"

namespace airlock::api {
namespace {

json::object snapshot_json(const Snapshot& snapshot) {
  json::array names;
  if (snapshot.name) names.emplace_back(fmt::format("airlock/{}:default", *snapshot.name));
  const json::value id =
      names.empty() ? json::value(snapshot.id.str() + ":default") : names.front();
  return {{"snapshotID", id}, {"names", std::move(names)}};
}

Task<Result<void>> fork(ControlCall& call, std::optional<std::chrono::seconds> default_timeout) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.read_body({"count", "timeout", "inheritSecrets", "checkpointID"}));
  Fields fields(body);
  control::ForkSandbox request{
      static_cast<size_t>(fields.integer("count", 1, max_forks_at_once).value_or(1)),
      fields.has("timeout") ? read_duration(fields, "timeout") : default_timeout,
      fields.boolean("inheritSecrets").value_or(false), call.caller.name};
  const auto from = fields.string("checkpointID");
  CO_TRY(fields.check());
  if (from) {
    CO_TRY_LET(checkpoint, checkpoint_id(*from));
    request.from = checkpoint;
  }

  // Nobody would know the ids of children whose client has left.
  CO_TRY_LET(children, co_await call.client.while_present(
                           call.services.sandboxes.fork(call.project(), id, request)));
  json::array list;
  for (const auto& child : children) {
    auto& entry = list.emplace_back(json::object()).get_object();
    if (child) {
      entry["sandbox"] = connection_json(*child, call.services.domain);
    } else {
      entry["error"] = json::object{{"code", status_of(child.error().code)},
                                    {"message", message_of(child.error())}};
    }
  }
  co_return co_await call.client.respond_json(201, std::move(list));
}

}  // namespace

Task<Result<void>> pause_sandbox(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.client.read_json());
  Fields fields(body);
  const control::PauseSandbox request{read_contents(fields, "memory"),
                                      fields.boolean("requireHealthyGuest").value_or(false)};
  CO_TRY(fields.check());
  CO_TRY(co_await call.services.sandboxes.pause(call.project(), id, request));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> set_paused_retention(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.client.read_json());
  Fields fields(body);
  if (!body.contains("pausedRetentionSeconds")) {
    fields.reject("pausedRetentionSeconds", "is required, and null for ever");
  }
  const auto retention = read_retention(fields);
  CO_TRY(fields.check());
  CO_TRY(co_await call.services.sandboxes.set_paused_retention(call.project(), id, retention));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> fork_sandbox(ControlCall& call) { return fork(call, v1_timeout); }
Task<Result<void>> fork_lasting_sandbox(ControlCall& call) { return fork(call, std::nullopt); }

Task<Result<void>> create_snapshot(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.client.read_json());
  Fields fields(body);
  const auto name = fields.string("name");
  const Contents contents = read_contents(fields, "memory");
  CO_TRY(fields.check());
  CO_TRY_LET(snapshot,
             co_await call.services.checkpoints.snapshot(call.project(), id, name, contents));
  co_return co_await call.client.respond_json(201, snapshot_json(snapshot));
}

Task<Result<void>> list_snapshots(ControlCall& call) {
  const net::Query& query = call.query();
  CO_TRY_LET(limit, page_size(query));
  control::ListSnapshots request{.name = std::optional<std::string>(query.get("name")),
                                 .limit = limit,
                                 .page_token = std::string(query.get("nextToken").value_or(""))};
  if (const auto text = query.get("sandboxID")) {
    const auto id = sandbox_id(*text);
    if (!id) co_return co_await call.client.respond_json(200, json::array());
    request.sandbox = *id;
  }
  CO_TRY_LET(page, co_await call.services.checkpoints.list_snapshots(call.project(), request));
  json::array list;
  for (const Snapshot& snapshot : page.snapshots) list.push_back(snapshot_json(snapshot));
  co_return co_await call.client.respond_page(std::move(list), page.next_token);
}

}  // namespace airlock::api
