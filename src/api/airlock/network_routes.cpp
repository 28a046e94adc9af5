#include "api/airlock/routes.h"
#include "api/e2b/network_json.h"
#include "api/input.h"

namespace airlock::api {
namespace {

json::object entry_json(const AuditEntry& entry) {
  json::object object{{"kind", "egress"}, {"sandboxID", entry.sandbox.str()}};
  for (const auto& field : to_json(entry.decision)) object[field.key()] = field.value();
  if (const auto rule = rule_that_allows(entry.decision)) object["allowWith"] = *rule;
  return object;
}

Result<AuditQuery> parse_audit_query(const net::Query& given) {
  AuditQuery query;
  TRY_LET(limit, query_integer(given, "limit", 1, max_decisions_per_sandbox));
  TRY_LET(before, query_integer(given, "nextToken", 1));
  TRY_LET(refused, query_choice(given, "refused", {"false", "true"}));
  query.limit = limit.value_or(query.limit);
  query.before = before.value_or(query.before);
  query.only_refusals = refused == 1U;
  if (const auto text = given.get("sandbox")) {
    TRY_LET(id, sandbox_id(*text));
    query.sandbox = id;
  }
  return query;
}

}  // namespace

Task<Result<void>> get_audit(ControlCall& call) {
  CO_TRY_LET(query, parse_audit_query(call.query()));
  CO_TRY_LET(entries, co_await call.services.networks.audit(call.project(), query));
  json::array list;
  for (const auto& entry : entries) list.push_back(entry_json(entry));
  const auto next = entries.size() == query.limit ? std::to_string(entries.back().number) : "";
  co_return co_await call.client.respond_page(std::move(list), next);
}

Task<Result<void>> get_ceiling(ControlCall& call) {
  CO_TRY_LET(ceiling, co_await call.services.networks.ceiling_of(call.captures[0]));
  co_return co_await call.client.respond_json(200,
                                              ceiling ? network_json(*ceiling) : json::object());
}

Task<Result<void>> set_ceiling(ControlCall& call) {
  auto& networks = call.services.networks;
  CO_TRY_LET(body, co_await call.read_body({"allowOut", "denyOut", "allow_internet_access"}));
  CO_TRY_LET(policy, parse_network_update(body, networks.groups()));
  const bool limits_nothing = policy.open && policy.deny.empty();
  CO_TRY(co_await networks.set_ceiling(call.captures[0],
                                       limits_nothing ? std::nullopt : std::optional(policy)));
  co_return co_await call.client.respond_no_content();
}

}  // namespace airlock::api
