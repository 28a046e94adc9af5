#include "api/control_routes.h"

#include <array>

#include "api/airlock/routes.h"
#include "api/browser/routes.h"
#include "api/e2b/routes.h"
#include "api/input.h"
#include "api/mcp/route.h"
#include "api/monitoring/subject.h"
#include "api/routing.h"
#include "base/log.h"

namespace airlock::api {
namespace {

enum class Key { project, admin, either };

struct Route {
  std::string_view method;
  std::string_view path;
  Task<Result<void>> (*answer)(ControlCall&);
  Key key = Key::project;
};

constexpr auto routes = std::to_array<Route>({
    {"POST", "/sandboxes", create_sandbox_v1},
    {"POST", "/v2/sandboxes", create_sandbox_v2},
    {"GET", "/sandboxes", list_sandboxes_v1},
    {"GET", "/v2/sandboxes", list_sandboxes_v2},
    {"GET", "/sandboxes/{}", get_sandbox},
    {"DELETE", "/sandboxes/{}", kill_sandbox},
    {"POST", "/sandboxes/{}/connect", connect_sandbox_v1},
    {"POST", "/v2/sandboxes/{}/connect", connect_sandbox_v2},
    {"POST", "/sandboxes/{}/timeout", set_sandbox_timeout},
    {"POST", "/sandboxes/{}/refreshes", refresh_sandbox},
    {"PUT", "/sandboxes/{}/network", replace_sandbox_network},
    {"GET", "/sandboxes/{}/metrics", get_sandbox_metrics},
    {"GET", "/sandboxes/{}/logs", get_sandbox_logs_v1},
    {"GET", "/v2/sandboxes/{}/logs", get_sandbox_logs_v2},
    {"POST", "/sandboxes/{}/pause", pause_sandbox},
    {"POST", "/sandboxes/{}/resume", resume_sandbox},
    {"PUT", "/sandboxes/{}/paused-retention", set_paused_retention},
    {"POST", "/sandboxes/{}/fork", fork_sandbox},
    {"POST", "/sandboxes/{}/snapshots", create_snapshot},
    {"GET", "/snapshots", list_snapshots},

    {"POST", "/v3/templates", declare_build},
    {"GET", "/templates/{}/files/{}", get_upload_link},
    {"POST", "/v2/templates/{}/builds/{}", start_build},
    {"GET", "/templates/{}/builds/{}/status", get_build_status},
    {"GET", "/templates", list_templates_v1},
    {"GET", "/v2/templates", list_templates_v2},
    {"GET", "/templates/aliases/{}", get_template_alias},
    {"GET", "/v2/templates/{}", get_template},
    {"PATCH", "/v2/templates/{}", update_template},
    {"GET", "/templates/{}/builds", list_template_builds},
    {"GET", "/templates/{}/tags", list_template_tags},
    {"POST", "/templates/tags", assign_template_tags},
    {"DELETE", "/templates/tags", remove_template_tags},
    {"DELETE", "/templates/{}", delete_template},
    {"DELETE", "/templates/airlock/{}",
     delete_template},  // Old SDKs do not escape a snapshot's id.
    {"DELETE", "/airlock/v1/build-cache", clear_build_cache},

    {"POST", "/secrets", create_secret},
    {"GET", "/secrets", list_project_secrets},
    {"GET", "/secrets/{}", get_project_secret},
    {"POST", "/secrets/{}", update_secret},
    {"DELETE", "/secrets/{}", delete_secret},

    {"GET", "/airlock/v1/status", get_status, Key::either},
    {"POST", "/airlock/v1/sandboxes", create_lasting_sandbox},
    {"POST", "/airlock/v1/sandboxes/{}/exec", exec_command},
    {"POST", "/airlock/v1/sandboxes/{}/processes/{}/signal", signal_command},
    {"GET", "/airlock/v1/sandboxes/{}/ports/{}", open_tunnel},
    {"GET", "/airlock/v1/sandboxes/{}", get_sandbox_state},
    {"POST", "/airlock/v1/sandboxes/{}/resume", resume_lasting_sandbox},
    {"POST", "/airlock/v1/sandboxes/{}/fork", fork_lasting_sandbox},
    {"POST", "/airlock/v1/sandboxes/{}/checkpoints", take_checkpoint},
    {"GET", "/airlock/v1/sandboxes/{}/checkpoints", list_checkpoints},
    {"DELETE", "/airlock/v1/sandboxes/{}/checkpoints/{}", delete_checkpoint},
    {"POST", "/airlock/v1/sandboxes/{}/rollback", roll_back_sandbox},
    {"GET", "/airlock/v1/audit", get_audit},
    {"GET", "/airlock/v1/secrets", list_secrets, Key::either},
    {"PUT", "/airlock/v1/secrets/{}", set_secret, Key::either},
    {"GET", "/airlock/v1/secrets/{}", get_secret, Key::either},
    {"DELETE", "/airlock/v1/secrets/{}", delete_secret, Key::either},
    {"GET", "/airlock/v1/secret-audit", get_secret_audit, Key::either},
    {"GET", "/airlock/v1/sandboxes/{}/secrets", get_attachments},
    {"PUT", "/airlock/v1/sandboxes/{}/secrets", replace_attachments},
    {"POST", "/airlock/v1/sandboxes/{}/browser/{}", drive_browser},
    {"DELETE", "/airlock/v1/sandboxes/{}/browser", close_browser},
    {"GET", "/airlock/v1/kms", list_project_keys, Key::admin},
    {"POST", "/airlock/v1/kms/rotate", rotate_key_file, Key::admin},
    {"PUT", "/airlock/v1/kms/{}", set_project_key, Key::admin},
    {"POST", "/airlock/v1/kms/{}/rotate", rotate_project_key, Key::admin},
    {"POST", "/airlock/v1/kms/{}/revoke", revoke_project_key, Key::admin},
    {"POST", "/airlock/v1/kms/{}/enable", enable_project_key, Key::admin},
    {"POST", "/airlock/v1/kms/{}/check", check_project_key, Key::admin},
    {"POST", "/airlock/v1/stop", stop_server, Key::admin},
    {"GET", "/airlock/v1/projects", list_projects, Key::admin},
    {"POST", "/airlock/v1/projects", create_project, Key::admin},
    {"DELETE", "/airlock/v1/projects/{}", delete_project, Key::admin},
    {"GET", "/airlock/v1/projects/{}/ceiling", get_ceiling, Key::admin},
    {"PUT", "/airlock/v1/projects/{}/ceiling", set_ceiling, Key::admin},
    {"PUT", "/airlock/v1/projects/{}/durability", set_durability, Key::admin},
    {"GET", "/airlock/v1/projects/{}/quota", get_quota, Key::admin},
    {"PUT", "/airlock/v1/projects/{}/quota", set_quota, Key::admin},
    {"GET", "/airlock/v1/nodes", list_nodes, Key::admin},
    {"DELETE", "/airlock/v1/nodes/{}", remove_node, Key::admin},
    {"PUT", "/airlock/v1/nodes/{}/drain", drain_node, Key::admin},
    {"DELETE", "/airlock/v1/nodes/{}/drain", lift_drain, Key::admin},
    {"GET", "/airlock/v1/api-keys", list_api_keys, Key::admin},
    {"POST", "/airlock/v1/api-keys", create_api_key, Key::admin},
    {"DELETE", "/airlock/v1/api-keys/{}", revoke_api_key, Key::admin},
});

// These must not answer 404, which SDKs read as "it is already gone".
constexpr auto unbuilt = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"/sandboxes/metrics", "metrics of several sandboxes in one call"},
    {"/volumes/*", "volumes"},
    {"/teams/*", "teams"},
    {"/templates/*", "this route for templates"},
    {"/v2/templates/*", "this route for templates"},
});

Result<void> check_key(Key needed, const Caller& caller) {
  if (needed == Key::admin && !caller.is_admin()) {
    return fail(Code::forbidden, "this route takes the administrator's key, not a project's");
  }
  if (needed == Key::project && caller.is_admin()) {
    return fail(Code::forbidden, "this route takes a project's key, not the administrator's");
  }
  return ok();
}

Task<Result<void>> get_readiness(Services& services, Conversation& client) {
  const auto status = co_await services.sandboxes.node_status();
  if (!status || status->unready) {
    co_return fail(Code::unavailable, "sandboxes cannot be made yet");
  }
  co_return co_await client.respond_json(200, json::object{{"ready", true}});
}

Task<Result<void>> dispatch(Services& services, Conversation& client) {
  const auto& request = client.request();
  if (match_path("/livez", request.segments))
    co_return co_await client.respond_json(200, json::object{{"live", true}});
  if (match_path("/readyz", request.segments)) co_return co_await get_readiness(services, client);

  if (match_path("/mcp", request.segments)) co_return co_await serve_mcp(services, client);

  // The SDKs send no API key for a volume's content, and a 401 would hide the cause.
  if (match_path("/volumecontent/*", request.segments)) {
    co_return fail(Code::unsupported, "Airlock does not support volumes yet");
  }
  // Its URL is all the authority that an upload has.
  if (auto captures = match_path("/airlock/v1/uploads/{}/{}", request.segments)) {
    if (request.method != "PUT") co_return co_await client.respond(wrong_method("PUT"));
    ControlCall call{services, client, {}, std::move(*captures)};
    co_return co_await put_upload(call);
  }
  const std::string key(request.headers.get("X-API-KEY").value_or(""));
  if (key.empty()) co_return fail(Code::unauthenticated, "the X-API-KEY header is missing");
  CO_TRY_LET(caller, co_await services.accounts.authenticate(key));

  std::vector<std::string> allowed;
  // This would pass for the id of a sandbox.
  const bool is_reserved = match_path("/sandboxes/metrics", request.segments).has_value();
  for (const auto& route : routes) {
    auto captures = match_path(route.path, request.segments);
    if (!captures || is_reserved) continue;
    allowed.emplace_back(route.method);
    if (route.method != method_of(request)) continue;
    CO_TRY(check_key(route.key, caller));
    ControlCall call{services, client, caller, std::move(*captures)};
    co_return co_await route.answer(call);
  }
  const bool is_template = match_path("/templates/{}", request.segments).has_value();
  if (!allowed.empty() && !is_template) {
    co_return co_await client.respond(wrong_method(join(allowed, ", ")));
  }

  for (const auto& [path, feature] : unbuilt) {
    if (!match_path(path, request.segments)) continue;
    co_return fail(Code::unsupported, "Airlock does not support {} yet", feature);
  }
  co_return fail(Code::not_found, "there is no route {}", printable(request.path, 256));
}

}  // namespace

Task<Result<Sandbox>> ControlCall::sandbox() const {
  CO_TRY_LET(id, sandbox_id(captures[0]));
  co_return co_await services.sandboxes.find(project(), id);
}

Task<Result<json::object>> ControlCall::read_body(std::vector<std::string_view> known) const {
  CO_TRY_LET(body, co_await client.read_json());
  if (client.request().segments[0] == "airlock") CO_TRY(check_known_fields(body, known));
  co_return std::move(body);
}

std::optional<std::string_view> control_route_of(const net::RequestHead& request) {
  for (const auto& route : routes) {
    if (route.method == method_of(request) && match_path(route.path, request.segments))
      return route.path;
  }
  return std::nullopt;
}

Task<void> serve_control(Services& services, Conversation& client) {
  const auto done = co_await dispatch(services, client);
  if (done) co_return;
  // If it can still be answered, it is logged with its answer.
  if (done.error().code == Code::internal && client.has_begun()) {
    log::error("request {} was cut off: {}",
               client.request().headers.get("X-Request-Id").value_or(""), done.error().message);
  }
  co_await client.refuse(error_response(done.error()));
}

}  // namespace airlock::api
