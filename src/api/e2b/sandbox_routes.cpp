#include "api/e2b/network_json.h"
#include "api/e2b/routes.h"
#include "api/e2b/sandbox_json.h"
#include "api/input.h"
#include "model/egress/review.h"

namespace airlock::api {
namespace {

constexpr std::chrono::seconds v1_timeout = 15s;
constexpr std::chrono::seconds v2_timeout = 300s;

std::optional<net::Response> idempotency_refusal(const Error& error) {
  const bool in_progress = error.code == Code::already_exists;
  if (!in_progress && error.code != Code::conflict) return std::nullopt;
  const auto* name = in_progress ? "idempotency_in_progress" : "idempotency_request_mismatch";
  auto response = json_response(
      409, json::object{{"code", 409}, {"message", message_of(error)}, {"error_code", name}});
  if (in_progress) {
    response.headers.set("Should-Retry", "true");
    response.headers.set("Retry-After", "1");
  }
  return response;
}

Task<Result<void>> create(ControlCall& call, CreateDefaults defaults, Unasked unasked_network) {
  auto& sandboxes = call.services.sandboxes;
  CO_TRY_LET(body, co_await call.client.read_json());
  // E2B's clients may send fields that are newer than we are. People who type them make slips.
  if (call.client.request().segments[0] == "airlock") {
    CO_TRY(check_known_fields(body, {"templateID", "timeout", "metadata", "envVars", "cpuCount",
                                     "memoryMB", "allow_internet_access", "network"}));
  }
  CO_TRY_LET(options, parse_create_options(body, defaults));
  CO_TRY_LET(network, parse_create_network(body, call.services.networks.groups(), unasked_network));
  const auto warned = egress::warnings(network);
  options.sandbox.network = std::move(network);
  const auto key = call.client.request().headers.get("Idempotency-Key");
  if (key) {
    CO_TRY(check_idempotency_key("Idempotency-Key", *key));
    options.sandbox.idempotency_key.emplace(*key);
  }
  if (options.size.is_given()) {
    CO_TRY_LET(source, co_await sandboxes.find_template(options.sandbox.template_name));
    CO_TRY(check_size(options.size, source.shape));
  }

  // Nobody would know the id of a sandbox whose client has left.
  auto created = co_await unless(call.client.client_gone(),
                                 sandboxes.create(call.project(), std::move(options.sandbox)));
  if (!created) co_return fail(Code::unavailable, "the client has left");
  if (key && !*created) {
    if (auto refusal = idempotency_refusal(created->error())) {
      co_return co_await call.client.respond(std::move(*refusal));
    }
  }
  CO_TRY_LET(sandbox, std::move(*created));
  auto reply = connection_json(sandbox, call.services.domain);
  if (!warned.empty()) reply["warnings"] = json::array(warned.begin(), warned.end());
  co_return co_await call.client.respond_json(201, std::move(reply));
}

Task<Result<void>> connect(ControlCall& call, std::optional<std::chrono::seconds> default_timeout) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.client.read_json());
  CO_TRY_LET(options, parse_connect_options(body, default_timeout));
  if (options.size.is_given()) {
    CO_TRY_LET(found, co_await call.sandbox());
    CO_TRY(check_size(options.size, found.shape));
  }
  CO_TRY_LET(sandbox,
             co_await call.services.sandboxes.connect(call.project(), id, options.timeout));
  co_return co_await call.client.respond_json(200, connection_json(sandbox, call.services.domain));
}

Task<Result<control::SandboxPage>> find_page(ControlCall& call, ListOptions options) {
  auto& sandboxes = call.services.sandboxes;
  if (!options.wants_running) co_return control::SandboxPage{};
  if (options.template_name) {
    auto found = co_await sandboxes.find_template(*options.template_name);
    if (!found && found.error().code == Code::not_found) co_return control::SandboxPage{};
    CO_TRY_LET(source, std::move(found));
    options.list.filter.template_id = source.id;
  }
  co_return co_await sandboxes.list(call.project(), std::move(options.list));
}

}  // namespace

Task<Result<void>> create_sandbox_v1(ControlCall& call) {
  return create(call, {.timeout = v1_timeout}, Unasked::open);
}

Task<Result<void>> create_sandbox_v2(ControlCall& call) {
  return create(call, {.timeout = v2_timeout}, Unasked::open);
}

Task<Result<void>> create_lasting_sandbox(ControlCall& call) {
  return create(call, {.template_name = "base"}, Unasked::closed);
}

Task<Result<void>> connect_sandbox_v1(ControlCall& call) { return connect(call, std::nullopt); }
Task<Result<void>> connect_sandbox_v2(ControlCall& call) { return connect(call, v2_timeout); }

Task<Result<void>> list_sandboxes_v1(ControlCall& call) {
  CO_TRY_LET(options, parse_list_options(call.query()));
  ListWriter list(call.client);
  do {
    CO_TRY_LET(page, co_await find_page(call, options));
    for (const auto& sandbox : page.sandboxes) CO_TRY(co_await list.add(listed_json(sandbox)));
    options.list.page_token = page.next_token;
  } while (!options.list.page_token.empty());
  co_return co_await list.finish();
}

Task<Result<void>> list_sandboxes_v2(ControlCall& call) {
  CO_TRY_LET(options, parse_list_options(call.query()));
  CO_TRY_LET(page, co_await find_page(call, std::move(options)));
  json::array list;
  for (const auto& sandbox : page.sandboxes) list.push_back(listed_json(sandbox));
  auto response = json_response(200, std::move(list));
  if (!page.next_token.empty()) response.headers.set("X-Next-Token", page.next_token);
  co_return co_await call.client.respond(std::move(response));
}

Task<Result<void>> get_sandbox(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(detail, co_await call.services.sandboxes.get(call.project(), id));
  CO_TRY_LET(policy, co_await call.services.networks.policy_of(call.project(), id));
  auto reply = detail_json(detail, call.services.domain);
  add_network(reply, policy);
  co_return co_await call.client.respond_json(200, std::move(reply));
}

Task<Result<void>> replace_sandbox_network(ControlCall& call) {
  auto& networks = call.services.networks;
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.client.read_json());
  CO_TRY_LET(policy, parse_network_update(body, networks.groups()));
  CO_TRY(co_await networks.replace_policy(call.project(), id, std::move(policy)));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> kill_sandbox(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY(co_await call.services.sandboxes.kill(call.project(), id));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> set_sandbox_timeout(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.client.read_json());
  CO_TRY_LET(timeout, parse_duration(body, "timeout", std::nullopt));
  CO_TRY(co_await call.services.sandboxes.set_timeout(call.project(), id, timeout));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> refresh_sandbox(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.client.read_json());
  CO_TRY_LET(duration, parse_duration(body, "duration", v1_timeout));
  CO_TRY(co_await call.services.sandboxes.connect(call.project(), id, duration));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> get_template_alias(ControlCall& call) {
  CO_TRY_LET(found, co_await call.services.sandboxes.find_template(call.captures[0]));
  co_return co_await call.client.respond_json(
      200, json::object{{"templateID", found.id.str()}, {"public", true}});
}

}  // namespace airlock::api
