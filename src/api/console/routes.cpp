#include "api/console/routes.h"

#include <array>

#include "api/airlock/routes.h"
#include "api/console/files.h"
#include "api/input.h"
#include "api/origin.h"
#include "api/routing.h"
#include "control/console_sessions.h"
#include "control/parts.h"
#include "control/policy_changes.h"

namespace airlock::api {
namespace {

// Anybody may send one.
constexpr size_t max_sign_in_bytes = 1 * KiB;

struct ConsoleCall : ControlCall {
  const control::Parts& parts;
  control::ConsoleSessions sessions;
  std::string key;
  ConsoleSession session;  // For a route that takes one.
};

json::object session_json(const ConsoleSession& session) {
  return {{"project", session.project},
          {"seesNodes", session.is_administrators},
          {"expiresAt", to_rfc3339(session.expires_at)}};
}

Task<Result<void>> get_file(ConsoleCall& call) {
  CO_TRY_LET(file, console_file(call.client.request().segments));
  co_return co_await call.client.respond(std::move(file));
}

// For whoever opens the server's URL in a browser.
Task<Result<void>> lead_to_console(ConsoleCall& call) {
  return call.client.respond(net::Response{302, {{"Location", "/console"}}, ""});
}

Task<Result<void>> make_link(ConsoleCall& call) {
  CO_TRY_LET(body, co_await call.read_body({"project"}));
  Fields fields(body);
  const auto named = fields.string("project");
  CO_TRY(fields.check());
  if (named && !call.caller.is_admin()) {
    co_return fail(Code::forbidden, "only the administrator's key can name a project");
  }
  const auto project = call.caller.is_admin() ? named.value_or(std::string(default_account_name))
                                              : call.project().str();
  CO_TRY_LET(link, co_await call.sessions.make_link(call.key, project));
  // A browser sends no fragment, so the token reaches no log and no Referer.
  json::object reply{{"url", fmt::format("{}/console#link={}", origin_of(call.client), link.token)},
                     {"expiresAt", to_rfc3339(link.expires_at)}};
  co_return co_await call.client.respond_json(201, std::move(reply));
}

Task<Result<void>> sign_in(ConsoleCall& call) {
  CO_TRY_LET(body, co_await call.client.read_json(max_sign_in_bytes));
  CO_TRY(check_known_fields(body, {"link"}));
  Fields fields(body);
  const auto link = fields.required_string("link");
  CO_TRY(fields.check());
  CO_TRY_LET(issued, co_await call.sessions.sign_in(link));
  CO_TRY_LET(session, co_await call.sessions.find(issued.token));
  auto reply = session_json(session);
  reply["token"] = issued.token;
  co_return co_await call.client.respond_json(201, std::move(reply));
}

Task<Result<void>> get_session(ConsoleCall& call) {
  return call.client.respond_json(200, session_json(call.session));
}

Task<Result<void>> sign_out(ConsoleCall& call) {
  CO_TRY(co_await call.sessions.sign_out(call.key));
  co_return co_await call.client.respond_no_content();
}

// This is all of the administrator's power that ever reaches a browser.
Task<Result<void>> get_nodes(ConsoleCall& call) {
  if (!call.session.is_administrators) {
    co_return fail(Code::forbidden, "nodes take a link that the administrator's key has made");
  }
  co_return co_await list_nodes(call);
}

Task<Result<void>> allow_destinations(ConsoleCall& call) {
  auto& networks = call.services.networks;
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.read_body({"allowOut"}));
  Fields fields(body);
  const auto typed = fields.strings("allowOut");
  if (typed.empty()) fields.reject("allowOut", "must list a rule");
  CO_TRY(fields.check());
  auto rules = egress::parse_rules(typed, networks.groups());
  if (!rules) co_return wrap(rules.error(), "allowOut is not valid");
  CO_TRY(co_await control::widen_policy(*call.parts.database, networks, call.project(), id,
                                        std::move(*rules), call.parts.options.now()));
  co_return co_await call.client.respond_no_content();
}

enum class Key { none, session, project, either };

struct Route {
  std::string_view method;
  std::string_view path;
  Task<Result<void>> (*answer)(ConsoleCall&);
  Key key;
};

constexpr auto routes = std::to_array<Route>({
    {"GET", "/", lead_to_console, Key::none},
    {"GET", "/console/*", get_file, Key::none},
    {"POST", "/airlock/v1/console/links", make_link, Key::either},
    {"POST", "/airlock/v1/console/sessions", sign_in, Key::none},
    {"GET", "/airlock/v1/console/session", get_session, Key::session},
    {"DELETE", "/airlock/v1/console/session", sign_out, Key::session},
    {"GET", "/airlock/v1/console/nodes", get_nodes, Key::session},
    {"POST", "/airlock/v1/sandboxes/{}/network/allow", allow_destinations, Key::project},
});

Task<Result<void>> admit(ConsoleCall& call, Key needed) {
  if (needed == Key::none) co_return ok();
  if (call.key.empty()) co_return fail(Code::unauthenticated, "the X-API-KEY header is missing");
  CO_TRY_LET(caller, co_await call.services.accounts.authenticate(call.key));
  call.caller = std::move(caller);
  if (needed == Key::project && call.caller.is_admin()) {
    co_return fail(Code::forbidden, "this route takes a project's key, not the administrator's");
  }
  if (needed != Key::session) co_return ok();
  if (!call.key.starts_with(console_token_prefix)) {
    co_return fail(Code::forbidden, "this route takes the token of a console's session, not a key");
  }
  CO_TRY_LET(session, co_await call.sessions.find(call.key));
  call.session = std::move(session);
  co_return ok();
}

Task<Result<void>> dispatch(const control::Parts& parts, Services& services, Conversation& client) {
  const auto& request = client.request();
  std::vector<std::string> allowed;
  for (const auto& route : routes) {
    auto captures = match_path(route.path, request.segments);
    if (!captures) continue;
    allowed.emplace_back(route.method);
    if (route.method != method_of(request)) continue;
    ConsoleCall call{{services, client, {}, std::move(*captures)},
                     parts,
                     {parts.database, parts.options.now},
                     std::string(request.headers.get("X-API-KEY").value_or(""))};
    CO_TRY(co_await admit(call, route.key));
    co_return co_await route.answer(call);
  }
  co_return co_await client.respond(wrong_method(join(allowed, ", ")));
}

}  // namespace

std::optional<std::string_view> console_route_of(const net::RequestHead& request) {
  for (const auto& route : routes) {
    if (match_path(route.path, request.segments)) return route.path;
  }
  return std::nullopt;
}

Task<void> serve_console(control::Control& control, Services& services, Conversation& client) {
  const auto done = co_await dispatch(control.parts(), services, client);
  if (!done) co_await client.refuse(error_response(done.error()));
}

}  // namespace airlock::api
