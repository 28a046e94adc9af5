#include "api/e2b/routes.h"
#include "api/input.h"

namespace airlock::api {
namespace {

using Mode = control::SetSecret::Mode;

json::object secret_json(const Secret& secret, bool with_placeholder) {
  json::object object{{"secretID", secret.public_id()},
                      {"name", secret.name},
                      {"currentVersion", secret.version},
                      {"metadata", object_of(secret.metadata)},
                      {"createdAt", to_rfc3339(secret.created_at)},
                      {"updatedAt", to_rfc3339(secret.updated_at)},
                      {"randomizedPlaceholder", !secret.alias.empty()}};
  if (with_placeholder) object["placeholder"] = reference_to(secret.reference());
  return object;
}

Task<Result<void>> store(ControlCall& call, Mode mode) {
  const bool is_new = mode == Mode::create;
  CO_TRY_LET(body, co_await call.client.read_json());
  Fields fields(body);
  control::SetSecret request{.name = is_new ? fields.required_string("name") : call.captures[0],
                             .value = fields.required_string("value"),
                             .mode = mode,
                             .has_alias = fields.boolean("randomizedPlaceholder") == true};
  if (fields.has("metadata")) request.metadata = fields.string_map("metadata");
  CO_TRY(fields.check());
  CO_TRY_LET(secret, co_await call.services.secrets.set(call.caller, std::move(request)));
  co_return co_await call.client.respond_json(is_new ? 201 : 200, secret_json(secret, is_new));
}

}  // namespace

Task<Result<void>> create_secret(ControlCall& call) { return store(call, Mode::create); }
Task<Result<void>> update_secret(ControlCall& call) { return store(call, Mode::update); }

Task<Result<void>> get_project_secret(ControlCall& call) {
  CO_TRY_LET(shown, query_choice(call.query(), "includePlaceholder", {"false", "true"}));
  CO_TRY_LET(secret, co_await call.services.secrets.get(call.caller, {}, call.captures[0]));
  co_return co_await call.client.respond_json(200, secret_json(secret, shown != 0U));
}

Task<Result<void>> list_project_secrets(ControlCall& call) {
  CO_TRY_LET(limit, page_size(call.query()));
  CO_TRY_LET(page,
             co_await call.services.secrets.list_own(
                 call.project(), limit, std::string(call.query().get("nextToken").value_or(""))));
  json::array list;
  for (const Secret& secret : page.secrets) list.push_back(secret_json(secret, true));
  co_return co_await call.client.respond_page(std::move(list), page.next_token);
}

}  // namespace airlock::api
