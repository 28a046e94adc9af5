#include "api/e2b/network_json.h"
#include "api/e2b/routes.h"
#include "api/e2b/sandbox_json.h"
#include "api/input.h"
#include "api/ports/preview_rules.h"
#include "database/sealing.h"
#include "model/egress/review.h"

namespace airlock::api {
namespace {

std::optional<net::Response> idempotency_refusal(const Error& error) {
  const bool in_progress = error.code == Code::already_exists;
  if (!in_progress && error.code != Code::conflict) return std::nullopt;
  auto response = named_error(
      error, 409, in_progress ? "idempotency_in_progress" : "idempotency_request_mismatch");
  if (in_progress) {
    response.headers.set("Should-Retry", "true");
    response.headers.set("Retry-After", "1");
  }
  return response;
}

Task<Result<void>> create(ControlCall& call, CreateDefaults defaults, Unasked unasked_network) {
  auto& sandboxes = call.services.sandboxes;
  const std::vector<std::string_view> known = {"templateID",
                                               "timeout",
                                               "metadata",
                                               "envVars",
                                               "cpuCount",
                                               "memoryMB",
                                               "allow_internet_access",
                                               "network",
                                               "autoPause",
                                               "autoPauseMemory",
                                               "autoResume",
                                               "pausedRetentionSeconds",
                                               "durability",
                                               "secrets"};
  CO_TRY_LET(body, co_await call.read_body(known));
  CO_TRY_LET(options, parse_create_options(body, defaults));
  CO_TRY_LET(network, parse_create_network(body, call.services.networks.groups(), unasked_network));
  auto warned = egress::warnings(network);
  const bool may_use_secrets = !options.secrets.empty() || !network.header_rules.empty();
  options.who = call.caller.name;
  options.network = std::move(network);
  CO_TRY_LET(previews, parse_previews(body, unasked_network == Unasked::open));
  options.previews = std::move(previews);
  const auto key = call.client.request().headers.get("Idempotency-Key");
  if (key) {
    CO_TRY(check_idempotency_key("Idempotency-Key", *key));
    options.idempotency_key.emplace(*key);
  }

  // Nobody would know the id of a sandbox whose client has left.
  auto created =
      co_await call.client.while_present(sandboxes.create(call.project(), std::move(options)));
  if (key && !created) {
    if (auto refusal = idempotency_refusal(created.error())) {
      co_return co_await call.client.respond(std::move(*refusal));
    }
  }
  if (!created && control::is_being_prepared(created.error())) {
    auto refusal = template_preparing(created.error());
    // An SDK's second try would run into its own timeout, and its user would never see the cause.
    refusal.headers.set("Should-Retry", "false");
    co_return co_await call.client.respond(std::move(refusal));
  }
  CO_TRY_LET(sandbox, std::move(created));
  auto reply = connection_json(sandbox, call.services.domain);
  if (may_use_secrets) {
    const auto more = co_await call.services.secrets.warnings_for(sandbox.id);
    if (more) warned.insert(warned.end(), more->begin(), more->end());
  }
  if (!warned.empty()) reply["warnings"] = json::array(warned.begin(), warned.end());
  co_return co_await call.client.respond_json(201, std::move(reply));
}

enum class Connect { v1, v2, resume, lasting };

Task<Result<void>> connect(ControlCall& call, Connect route) {
  auto& sandboxes = call.services.sandboxes;
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.read_body({"timeout", "memory"}));
  std::optional<std::chrono::seconds> default_timeout;
  if (route == Connect::v2) default_timeout = v2_timeout;
  if (route == Connect::resume) default_timeout = v1_timeout;
  CO_TRY_LET(options, parse_connect_options(body, default_timeout));
  if (route == Connect::v1 && !options.connect.timeout) {
    co_return fail(Code::invalid_argument, "timeout is required");
  }
  options.connect.only_if_paused = route == Connect::resume;
  if (options.size.is_given()) {
    CO_TRY_LET(found, co_await sandboxes.get(call.project(), id));
    CO_TRY(check_size(options.size, found.sandbox.shape));
  }

  const auto connected = co_await sandboxes.connect(call.project(), id, options.connect);
  if (!connected && connected.error().message.ends_with(control::unresponsive_at_pause)) {
    co_return co_await call.client.respond(
        named_error(connected.error(), 409, "sandbox_snapshot_guest_agent_unresponsive"));
  }
  CO_TRY(connected);
  auto reply = connection_json(connected->sandbox, call.services.domain);
  if (route == Connect::lasting) reply["resumed"] = connected->resumed;
  co_return co_await call.client.respond_json(connected->resumed ? 201 : 200, std::move(reply));
}

Task<Result<control::SandboxPage>> find_page(ControlCall& call, ListOptions options) {
  auto& sandboxes = call.services.sandboxes;
  if (options.template_name) {
    auto found = co_await call.services.templates.describe(call.project(), *options.template_name);
    if (!found && found.error().code == Code::not_found) co_return control::SandboxPage{};
    CO_TRY_LET(source, std::move(found));
    options.list.filter.template_id = source.record.id;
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

Task<Result<void>> connect_sandbox_v1(ControlCall& call) { return connect(call, Connect::v1); }
Task<Result<void>> connect_sandbox_v2(ControlCall& call) { return connect(call, Connect::v2); }
Task<Result<void>> resume_sandbox(ControlCall& call) { return connect(call, Connect::resume); }
Task<Result<void>> resume_lasting_sandbox(ControlCall& call) {
  return connect(call, Connect::lasting);
}

Task<Result<void>> list_sandboxes_v1(ControlCall& call) {
  CO_TRY_LET(options, parse_list_options(call.query()));
  options.list.filter.state = SandboxState::running;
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
  co_return co_await call.client.respond_page(std::move(list), page.next_token);
}

Task<Result<void>> get_sandbox(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(detail, co_await call.services.sandboxes.get(call.project(), id));
  const auto policy = co_await call.services.networks.policy_of(call.project(), id);
  auto reply = detail_json(detail, call.services.domain);
  // All the rest is known without the project's key.
  if (policy) {
    add_network(reply, *policy, detail.sandbox.previews);
  } else if (!database::means_key_is_away(policy.error())) {
    co_return Failure(policy.error());
  }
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
  CO_TRY(co_await call.sandbox());
  CO_TRY(co_await call.services.sandboxes.connect(call.project(), id, {duration}));
  co_return co_await call.client.respond_no_content();
}

}  // namespace airlock::api
