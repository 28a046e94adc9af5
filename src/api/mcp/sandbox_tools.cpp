#include <algorithm>

#include "api/mcp/tool.h"
#include "base/text.h"
#include "control/secrets/secrets.h"
#include "model/metadata_keys.h"

namespace airlock::api::mcp {
namespace {

using Effect = Tool::Effect;

constexpr std::chrono::seconds paused_retention = std::chrono::days(7);
constexpr size_t max_listed = 50;

Task<Result<control::SandboxPage>> labelled(ToolCall& call, std::optional<SandboxState> state,
                                            size_t limit) {
  control::ListSandboxes request{.limit = limit};
  request.filter.metadata = {{mcp_label_key, call.grant.label}};
  request.filter.state = state;
  return call.services().sandboxes.list(call.project(), std::move(request));
}

Task<Result<void>> check_room(ToolCall& call, size_t count) {
  const size_t most = call.grant.max_sandboxes;
  CO_TRY_LET(page, co_await labelled(call, SandboxState::running, most));
  if (page.sandboxes.size() + count <= most) co_return ok();
  co_return fail(Code::exhausted,
                 "this MCP server may run {} sandboxes at once, and runs {}: use or delete one of "
                 "list_sandboxes",
                 most, page.sandboxes.size());
}

Task<Result<Answer>> create_sandbox(ToolCall& call) {
  const Grant& grant = call.grant;
  const control::CreateSandbox request{
      .template_name = call.fields.string("template").value_or(grant.templates.front()),
      .timeout = idle_time,
      .metadata = {{mcp_label_key, grant.label}},
      .network = grant.network,
      .pause_on_timeout = Contents::full,
      .auto_resume = true,
      .paused_retention = paused_retention,
      .previews = {.is_public = grant.public_previews},
      .secrets = grant.secrets,
      .who = call.control.caller.name};
  // A snapshot is a template too, and holds all that its sandbox knew.
  if (std::ranges::count(grant.templates, request.template_name) == 0) {
    co_return fail(Code::forbidden, "template must be one of those that the user has allowed: {}",
                   join(grant.templates, ", "));
  }
  CO_TRY(co_await check_room(call, 1));
  const auto create = [&] { return call.services().sandboxes.create(call.project(), request); };
  CO_TRY_LET(made, co_await once_prepared(create));
  json::object data{{"sandbox", made.id.str()}, {"network", grant.describe()}};
  const auto warned = co_await call.services().secrets.warnings_for(made.id);
  if (warned && !warned->empty()) data["warnings"] = json::array(warned->begin(), warned->end());
  co_return Answer::of_data(std::move(data));
}

Task<Result<Answer>> list_sandboxes(ToolCall& call) {
  CO_TRY_LET(page, co_await labelled(call, {}, std::max(max_listed, call.grant.max_sandboxes)));
  json::array list;
  for (const SandboxDetail& detail : page.sandboxes) {
    json::object entry{{"sandbox", detail.sandbox.id.str()},
                       {"template", detail.sandbox.template_name},
                       {"state", detail.sandbox.is_paused() ? "paused" : "running"},
                       {"created", to_rfc3339(detail.sandbox.started_at)}};
    if (const auto folder = folder_of(detail); !folder.empty()) entry["workspace"] = folder;
    list.push_back(std::move(entry));
  }
  json::object data{{"sandboxes", std::move(list)}};
  if (!page.next_token.empty()) data["cut"] = "older ones are left out";
  co_return Answer::of_data(std::move(data));
}

Task<Result<Answer>> delete_sandbox(ToolCall& call) {
  CO_TRY_LET(detail, co_await call.reach());
  CO_TRY(co_await call.services().sandboxes.kill(call.project(), detail.sandbox.id));
  co_return Answer::of_data({{"deleted", detail.sandbox.id.str()}});
}

Task<Result<Answer>> checkpoint(ToolCall& call) {
  CO_TRY_LET(detail, co_await call.use());
  CO_TRY_LET(taken, co_await call.services().checkpoints.take(call.project(), detail.sandbox.id,
                                                              Contents::full));
  co_return Answer::of_data({{"checkpoint", taken.id.str()}});
}

Task<Result<Answer>> list_checkpoints(ToolCall& call) {
  CO_TRY_LET(detail, co_await call.reach());
  CO_TRY_LET(all, co_await call.services().checkpoints.list(call.project(), detail.sandbox.id));
  json::array list;
  for (const Checkpoint& each : all) {
    if (list.size() >= max_listed && each.cause != decltype(each.cause)::manual) continue;
    list.push_back(json::object{{"checkpoint", each.id.str()},
                                {"taken", to_rfc3339(each.taken_at)},
                                {"cause", to_string(each.cause)},
                                {"contents", to_string(each.contents)}});
  }
  json::object data;
  if (list.size() < all.size()) data["cut"] = "older automatic ones are left out";
  data["checkpoints"] = std::move(list);
  co_return Answer::of_data(std::move(data));
}

// It does not wait for the sandbox to run, as this is the way out for one that cannot.
Task<Result<Answer>> roll_back(ToolCall& call) {
  CO_TRY_LET(target, CheckpointId::parse(call.fields.required_string("checkpoint")));
  CO_TRY_LET(detail, co_await call.reach());
  CO_TRY_LET(undo, co_await call.services().checkpoints.roll_back(call.project(), detail.sandbox.id,
                                                                  target));
  json::object data{{"checkpoint", target.str()}};
  if (undo) data["undo"] = undo->str();
  co_return Answer::of_data(std::move(data));
}

Task<Result<Answer>> fork(ToolCall& call) {
  control::ForkSandbox request{
      .count = static_cast<size_t>(call.fields.integer("count", 1, max_forks_at_once).value_or(1)),
      .inherit_secrets = true,
      .who = call.control.caller.name};
  CO_TRY_LET(source, co_await call.reach());
  // Children have their source's lifecycle, in which a deadline may kill.
  if (const auto& deadline = source.sandbox.deadline; source.sandbox.lifecycle.pause_on_timeout) {
    request.timeout = idle_time;
  } else if (deadline) {
    request.timeout = std::max(std::chrono::ceil<std::chrono::seconds>(*deadline - wall_now()), 1s);
  }
  CO_TRY(co_await check_room(call, request.count));
  CO_TRY_LET(children,
             co_await call.services().sandboxes.fork(call.project(), source.sandbox.id, request));
  json::array made;
  json::object data;
  for (const auto& child : children) {
    if (child) made.emplace_back(child->id.str());
    if (!child) data["error"] = message_of(child.error());
  }
  if (made.empty()) co_return Failure(children.front().error());
  data["sandboxes"] = std::move(made);
  co_return Answer::of_data(std::move(data));
}

}  // namespace

std::vector<Tool> sandbox_tools() {
  return {
      {"create_sandbox",
       "Start a new Linux virtual machine and return its id. It keeps its files and processes "
       "between calls. When idle it is paused, and wakes on the next call.",
       Effect::adds,
       {{"template", "One of those that the user has allowed. Default: the first"}},
       create_sandbox},
      {"list_sandboxes",
       "List the sandboxes that you can use, newest first. One with a workspace has a copy of the "
       "user's folder there.",
       Effect::reads,
       {},
       list_sandboxes},
      {"delete_sandbox",
       "End a sandbox for good, with its files and checkpoints.",
       Effect::changes,
       {sandbox_parameter},
       delete_sandbox},
      {"checkpoint",
       "Save a sandbox's files, memory and processes, for a later rollback. It runs on.",
       Effect::adds,
       {sandbox_parameter},
       checkpoint},
      {"list_checkpoints",
       "List what a sandbox can be rolled back to, newest first, with those taken automatically. "
       "One whose contents are `disk` restores files but no processes.",
       Effect::reads,
       {sandbox_parameter},
       list_checkpoints},
      {"rollback",
       "Return a sandbox to one of its checkpoints. Rolling back to the returned `undo` reverses "
       "this.",
       Effect::changes,
       {sandbox_parameter, {"checkpoint", "The checkpoint's id", {}, true}},
       roll_back},
      {"fork",
       "Clone a sandbox, with its files, memory and processes, and return the clones' ids. Each "
       "then goes its own way.",
       Effect::adds,
       {sandbox_parameter, {"count", "How many clones. Default: 1", Parameter::Type::integer}},
       fork},
  };
}

}  // namespace airlock::api::mcp
