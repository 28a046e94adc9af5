#include "api/airlock/routes.h"
#include "api/e2b/sandbox_json.h"
#include "api/input.h"

namespace airlock::api {
namespace {

json::object to_json(const Project& project) {
  return {{"id", project.id.str()},
          {"name", project.name},
          {"organization", project.organization},
          {"durability",
           project.durable ? json::value(durability_name(*project.durable)) : json::value()},
          {"createdAt", to_rfc3339(project.created_at)}};
}

json::object to_json(const ApiKey& key) {
  return {{"id", key.id.str()},
          {"project", key.project},
          {"name", key.name},
          {"hint", key.hint},
          {"createdAt", to_rfc3339(key.created_at)}};
}

template <class Item>
json::array to_json(const std::vector<Item>& items) {
  json::array list;
  for (const auto& item : items) list.push_back(to_json(item));
  return list;
}

}  // namespace

Task<Result<void>> get_status(ControlCall& call) {
  CO_TRY_LET(status, co_await call.services.sandboxes.node_status());
  json::object body = {{"version", AIRLOCK_VERSION},
                       {"vmm", to_string(status.backend.backend)},
                       {"isolation", isolation_of(status.backend.backend)},
                       {"vmmReason", to_valid_utf8(status.backend.reason)},
                       {"cgroupLimits", status.cgroup_limits},
                       {"sandboxes", status.sandboxes},
                       {"warmVms", status.warm_vms},
                       {"poolHits", status.pool_hits},
                       {"poolMisses", status.pool_misses},
                       {"memoryCapacityMB", status.memory_capacity_mib},
                       {"memoryAdmittedMB", status.memory_admitted_mib}};
  co_return co_await call.client.respond_json(200, std::move(body));
}

Task<Result<void>> stop_server(ControlCall& call) {
  CO_TRY(co_await call.services.hooks.stop_server());
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> list_projects(ControlCall& call) {
  CO_TRY_LET(projects, co_await call.services.accounts.list_projects());
  co_return co_await call.client.respond_json(200, to_json(projects));
}

Task<Result<void>> create_project(ControlCall& call) {
  CO_TRY_LET(body, co_await call.read_body({"name", "organization"}));
  Fields fields(body);
  const auto name = fields.required_string("name");
  const auto organization = fields.string("organization");
  CO_TRY(fields.check());
  CO_TRY_LET(project, co_await call.services.accounts.create_project(name, organization));
  co_return co_await call.client.respond_json(201, to_json(project));
}

Task<Result<void>> delete_project(ControlCall& call) {
  CO_TRY(co_await call.services.accounts.delete_project(call.captures[0]));
  CO_TRY(co_await call.services.hooks.keys_revoked());
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> set_durability(ControlCall& call) {
  CO_TRY_LET(body, co_await call.read_body({"durability"}));
  Fields fields(body);
  const auto durable = read_durability(fields);
  CO_TRY(fields.check());
  CO_TRY(co_await call.services.accounts.set_durability(call.captures[0], durable));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> list_api_keys(ControlCall& call) {
  const std::optional<std::string> project(call.query().get("project"));
  CO_TRY_LET(keys, co_await call.services.accounts.list_keys(project));
  co_return co_await call.client.respond_json(200, to_json(keys));
}

Task<Result<void>> create_api_key(ControlCall& call) {
  CO_TRY_LET(body, co_await call.read_body({"project", "name"}));
  Fields fields(body);
  const auto project = fields.required_string("project");
  const auto name = fields.string("name").value_or("");
  CO_TRY(fields.check());
  CO_TRY_LET(issued, co_await call.services.accounts.create_key(project, name));
  auto reply = to_json(issued.record);
  reply["key"] = issued.key;
  co_return co_await call.client.respond_json(201, std::move(reply));
}

Task<Result<void>> revoke_api_key(ControlCall& call) {
  // A key is easily given in place of its id, and must not come back in a message.
  const auto id = ApiKeyId::parse(call.captures[0]);
  if (!id) co_return fail(Code::not_found, "there is no API key with that id");
  CO_TRY(co_await call.services.accounts.revoke_key(*id));
  CO_TRY(co_await call.services.hooks.keys_revoked());
  co_return co_await call.client.respond_no_content();
}

}  // namespace airlock::api
