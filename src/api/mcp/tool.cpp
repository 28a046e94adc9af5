#include "api/mcp/tool.h"

#include <algorithm>

#include "api/input.h"
#include "base/text.h"
#include "control/build/sizes.h"
#include "control/secrets/secrets.h"
#include "model/workspace.h"
#include "net/encoding.h"

namespace airlock::api::mcp {
namespace {

std::string_view image_type_of(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return "image/png";
  if (bytes.starts_with("\xff\xd8\xff")) return "image/jpeg";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "image/gif";
  if (bytes.starts_with("RIFF") && bytes.find("WEBPVP8") == 8) return "image/webp";
  return {};
}

Task<Result<Holdings>> holdings_of(ToolCall& call, const Sandbox& sandbox) {
  auto& secrets = call.services().secrets;
  CO_TRY_LET(policy, co_await call.services().networks.policy_of(call.project(), sandbox.id));
  CO_TRY_LET(attached, co_await secrets.attachments_of(call.project(), sandbox.id));
  CO_TRY_LET(visible, co_await secrets.list_visible(call.control.caller, {.sandbox = sandbox.id}));
  const auto is_own = [](const Secret& secret) { return secret.owner.scope == Scope::sandbox; };
  co_return Holdings{std::move(policy), std::move(attached), std::ranges::any_of(visible, is_own),
                     sandbox.previews.is_public};
}

}  // namespace

Answer Answer::of_text(std::string_view text) {
  Answer answer;
  answer.add_text(text);
  return answer;
}

Answer Answer::of_data(json::object data) {
  Answer answer = of_text(json::serialize(data));
  answer.data = std::move(data);
  return answer;
}

void Answer::add_text(std::string_view text) {
  content.push_back(json::object{{"type", "text"}, {"text", to_valid_utf8(text)}});
}

bool Answer::add_image(std::string_view bytes) {
  const auto type = image_type_of(bytes);
  if (type.empty() || bytes.size() > max_image_bytes) return false;
  content.push_back(
      json::object{{"type", "image"}, {"mimeType", type}, {"data", net::base64_encode(bytes)}});
  return true;
}

Task<Result<SandboxDetail>> ToolCall::reach() {
  const std::string name = fields.required_string("sandbox");
  CO_TRY(fields.check());
  // One with another label is answered as one that is not there.
  const auto missing = fail(Code::not_found,
                            "there is no sandbox {} here: see list_sandboxes, or call "
                            "create_sandbox",
                            printable(name, 64));
  const auto id = sandbox_id(name);
  if (!id) co_return missing;
  auto found = co_await services().sandboxes.get(project(), *id);
  if (!found) co_return means_no_sandbox(found.error()) ? missing : Failure(found.error());
  const auto label = found->metadata.find(mcp_label_key);
  if (label == found->metadata.end() || label->second != grant.label) co_return missing;

  CO_TRY_LET(holdings, co_await holdings_of(*this, found->sandbox));
  if (const auto excess = excess_of(holdings, grant)) {
    co_return fail(Code::forbidden,
                   "sandbox {} has {}, which this MCP server was not given; only the user can "
                   "change that",
                   name, *excess);
  }
  co_return found;
}

Task<Result<SandboxDetail>> ToolCall::use() {
  CO_TRY_LET(detail, co_await reach());
  // A connect alone would also resume one that is to stay paused.
  CO_TRY_LET(awake, co_await services().sandboxes.find(project(), detail.sandbox.id));
  // One that ends at its deadline was given that by a person.
  if (awake.deadline && awake.lifecycle.pause_on_timeout) {
    CO_TRY(co_await services().sandboxes.connect(project(), awake.id, {idle_time}));
  }
  co_return std::move(detail);
}

Task<Result<Sandbox>> once_prepared(std::function<Task<Result<Sandbox>>()> start) {
  // Clients commonly give up on a call after a minute.
  for (const auto give_up = deadline_in(45s);; co_await sleep_for(1s)) {
    auto started = co_await start();
    if (started || !control::is_being_prepared(started.error())) co_return started;
    if (steady_now() >= give_up) co_return wrap(started.error(), "call again in a minute");
  }
}

std::string folder_of(const SandboxDetail& detail) {
  return detail.metadata.contains(workspace_key) ? workspace_folder : "";
}

std::string path_in(const SandboxDetail& detail, const std::string& path) {
  return detail.metadata.contains(workspace_key) ? path_from_workspace(path) : path;
}

}  // namespace airlock::api::mcp
