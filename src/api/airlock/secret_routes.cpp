#include "api/airlock/routes.h"
#include "api/e2b/sandbox_json.h"
#include "api/input.h"
#include "model/secrets/terms.h"

namespace airlock::api {
namespace {

using control::SecretPlace;

constexpr int64_t max_entries_per_page = 10'000;

Result<SecretPlace> place_of(std::optional<std::string_view> organization,
                             std::optional<std::string_view> sandbox) {
  SecretPlace place{std::optional<std::string>(organization)};
  if (!sandbox) return place;
  TRY_LET(id, sandbox_id(*sandbox));
  place.sandbox = id;
  return place;
}

Result<SecretPlace> place_in(const net::Query& query) {
  return place_of(query.get("organization"), query.get("sandbox"));
}

json::object secret_json(const Secret& secret) {
  const SecretOwner& owner = secret.owner;
  json::object object{{"secretID", secret.public_id()},
                      {"name", secret.spelling},
                      {"scope", to_string(owner.scope)},
                      {"version", secret.version}};
  if (owner.scope == Scope::sandbox) object["sandboxID"] = owner.id;
  if (owner.scope == Scope::organization) object["organization"] = owner.id;
  for (const auto& term : to_json(secret.terms)) object[term.key()] = term.value();
  object["createdAt"] = to_rfc3339(secret.created_at);
  object["updatedAt"] = to_rfc3339(secret.updated_at);
  return object;
}

json::object event_json(const SecretEvent& event) {
  json::object object{
      {"kind", "secret"},       {"number", event.number},           {"time", to_rfc3339(event.at)},
      {"action", event.action}, {"allowed", event.refusal.empty()}, {"who", event.who}};
  const auto add = [&](std::string_view name, const auto& value) {
    if (value != std::decay_t<decltype(value)>()) object[name] = value;
  };
  add("reason", event.refusal);
  add("projectID", event.project);
  add("sandboxID", event.sandbox);
  add("secret", event.secret);
  add("secretID", event.secret_id);
  add("scope", event.scope);
  add("version", event.version);
  add("host", event.host);
  add("port", event.port);
  add("method", event.method);
  add("path", event.path);
  return object;
}

Task<Result<void>> export_log(ControlCall& call, SecretEventQuery query) {
  query.order = ListOrder::oldest_first;
  for (;;) {
    CO_TRY_LET(events, co_await call.services.secrets.read_log(query));
    std::string lines;
    for (const SecretEvent& event : events) lines += json::serialize(event_json(event)) + "\n";
    if (!call.client.has_begun()) CO_TRY(co_await call.client.begin_stream("application/jsonl"));
    if (events.size() < query.limit) co_return co_await call.client.end_with(std::move(lines));
    CO_TRY(co_await call.client.write(lines));
    query.past = events.back().number;
  }
}

}  // namespace

Task<Result<void>> list_secrets(ControlCall& call) {
  CO_TRY_LET(place, place_in(call.query()));
  CO_TRY_LET(secrets, co_await call.services.secrets.list_visible(call.caller, place));
  json::array list;
  for (const Secret& secret : secrets) list.push_back(secret_json(secret));
  co_return co_await call.client.respond_json(200, std::move(list));
}

Task<Result<void>> set_secret(ControlCall& call) {
  auto known = term_fields;
  known.insert(known.end(), {"value", "sandbox", "organization"});
  CO_TRY_LET(body, co_await call.read_body(known));
  Fields fields(body);
  auto value = fields.required_string("value");
  const auto organization = fields.string("organization");
  const auto sandbox = fields.string("sandbox");
  CO_TRY(fields.check());
  // As on the other routes, or a secret that was meant for one sandbox would be the project's.
  const bool is_in_body = organization || sandbox;
  CO_TRY_LET(place, is_in_body ? place_of(organization, sandbox) : place_in(call.query()));
  control::SetSecret request{
      .place = place, .name = call.captures[0], .value = std::move(value), .terms = body};
  CO_TRY_LET(secret, co_await call.services.secrets.set(call.caller, std::move(request)));
  co_return co_await call.client.respond_json(200, secret_json(secret));
}

Task<Result<void>> get_secret(ControlCall& call) {
  CO_TRY_LET(place, place_in(call.query()));
  CO_TRY_LET(secret, co_await call.services.secrets.get(call.caller, place, call.captures[0]));
  co_return co_await call.client.respond_json(200, secret_json(secret));
}

Task<Result<void>> delete_secret(ControlCall& call) {
  CO_TRY_LET(place, place_in(call.query()));
  CO_TRY(co_await call.services.secrets.remove(call.caller, place, call.captures[0]));
  co_return co_await call.client.respond_no_content();
}

Task<Result<void>> get_attachments(ControlCall& call) {
  auto& secrets = call.services.secrets;
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(attachments, co_await secrets.attachments_of(call.project(), id));
  CO_TRY_LET(warned, co_await secrets.warnings_for(id));
  json::array typed;
  for (const Attachment& each : attachments) typed.emplace_back(each.typed);
  json::object reply{{"secrets", std::move(typed)},
                     {"warnings", json::array(warned.begin(), warned.end())}};
  co_return co_await call.client.respond_json(200, std::move(reply));
}

Task<Result<void>> replace_attachments(ControlCall& call) {
  CO_TRY_LET(id, sandbox_id(call.captures[0]));
  CO_TRY_LET(body, co_await call.read_body({"secrets"}));
  Fields fields(body);
  if (!fields.has("secrets")) fields.reject("secrets", "is required");
  auto all = read_attachments(fields);
  CO_TRY(fields.check());
  CO_TRY(co_await call.services.secrets.replace_attachments(call.caller, id, std::move(all)));
  co_return co_await get_attachments(call);
}

Task<Result<void>> get_secret_audit(ControlCall& call) {
  const net::Query& given = call.query();
  CO_TRY_LET(place, place_in(given));
  CO_TRY_LET(limit, query_integer(given, "limit", 1, max_entries_per_page));
  CO_TRY_LET(past, query_integer(given, "nextToken", 1));
  CO_TRY_LET(refused, query_choice(given, "refused", {"false", "true"}));
  CO_TRY_LET(format, query_choice(given, "format", {"json", "jsonl"}));
  SecretEventQuery query{.project = call.caller.project,
                         .sandbox = place.sandbox,
                         .only_refusals = refused == 1U,
                         .past = past};
  if (format == 1U) co_return co_await export_log(call, query);

  query.limit = limit.value_or(query.limit);
  CO_TRY_LET(events, co_await call.services.secrets.read_log(query));
  json::array list;
  for (const SecretEvent& event : events) list.push_back(event_json(event));
  const auto next = events.size() == query.limit ? std::to_string(events.back().number) : "";
  co_return co_await call.client.respond_page(std::move(list), next);
}

}  // namespace airlock::api
