#include "api/airlock/routes.h"
#include "api/e2b/sandbox_json.h"

namespace airlock::api {
namespace {

json::object key_json(const control::ProjectKey& key) {
  return {{"project", key.project},
          {"key", key.key},
          {"state", key.state},
          {"confirmedAt", time_or_null(key.confirmed_at)},
          {"trouble", to_valid_utf8(key.trouble)}};
}

Task<Result<void>> respond_with(ControlCall& call, Task<Result<control::ProjectKey>> work) {
  CO_TRY_LET(key, co_await std::move(work));
  co_return co_await call.client.respond_json(200, key_json(key));
}

}  // namespace

Task<Result<void>> list_project_keys(ControlCall& call) {
  CO_TRY_LET(keys, co_await call.services.keys.list());
  json::array list;
  for (const auto& key : keys) list.push_back(key_json(key));
  co_return co_await call.client.respond_json(200, std::move(list));
}

Task<Result<void>> set_project_key(ControlCall& call) {
  CO_TRY_LET(body, co_await call.read_body({"key"}));
  Fields fields(body);
  const auto key = fields.required_string("key");
  CO_TRY(fields.check());
  co_return co_await respond_with(call,
                                  call.services.keys.rewrap(call.caller, call.captures[0], key));
}

Task<Result<void>> rotate_project_key(ControlCall& call) {
  return respond_with(call, call.services.keys.rewrap(call.caller, call.captures[0], std::nullopt));
}

Task<Result<void>> revoke_project_key(ControlCall& call) {
  return respond_with(call, call.services.keys.set_revoked(call.captures[0], true));
}

Task<Result<void>> enable_project_key(ControlCall& call) {
  return respond_with(call, call.services.keys.set_revoked(call.captures[0], false));
}

Task<Result<void>> check_project_key(ControlCall& call) {
  return respond_with(call, call.services.keys.check(call.captures[0]));
}

Task<Result<void>> rotate_key_file(ControlCall& call) {
  CO_TRY(co_await call.services.keys.rotate_key_file(call.caller));
  co_return co_await call.client.respond_no_content();
}

}  // namespace airlock::api
