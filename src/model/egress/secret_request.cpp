#include "model/egress/secret_request.h"

#include "model/egress/policy_json.h"

namespace airlock::egress {

SecretAnswer secrets_unavailable(std::string_view why) {
  return {SecretRefusal{503, "secret-unavailable",
                        fmt::format("The secrets for this host cannot be used now: {}.", why), 1}};
}

json::object to_json(const SecretRequest& request) {
  return {{"host", request.host.str()}, {"port", request.port},
          {"secure", request.secure},   {"method", request.method},
          {"path", request.path},       {"presented", array_of(request.presented)},
          {"login", request.login}};
}

Result<SecretRequest> parse_secret_request(const json::object& object) {
  Fields fields(object);
  TRY_LET(host, HostName::parse(fields.required_string("host")));
  SecretRequest request{std::move(host),
                        static_cast<uint16_t>(fields.required_integer("port", 1, UINT16_MAX)),
                        fields.boolean("secure").value_or(false),
                        fields.required_string("method"),
                        fields.required_string("path"),
                        fields.strings("presented"),
                        fields.required_string("login")};
  TRY(fields.check());
  return request;
}

json::object to_json(const SecretAnswer& answer) {
  if (const auto& refusal = answer.refusal) {
    return {{"status", refusal->status},
            {"reason", refusal->reason},
            {"explanation", refusal->explanation},
            {"retryAfter", refusal->retry_after_seconds}};
  }
  return {{"headers", object_of(answer.headers)},
          {"grants", array_of(answer.grants)},
          {"hidden", array_of(answer.hidden)},
          {"limited", answer.limited}};
}

Result<SecretAnswer> parse_secret_answer(const json::object& object) {
  Fields fields(object);
  SecretAnswer answer{.headers = fields.string_map("headers"),
                      .grants = fields.strings("grants"),
                      .hidden = fields.strings("hidden"),
                      .limited = fields.boolean("limited").value_or(false)};
  if (const auto status = fields.integer("status", 400, 599)) {
    answer.refusal = {static_cast<int>(*status), fields.required_string("reason"),
                      fields.required_string("explanation"), fields.required_integer("retryAfter")};
  }
  TRY(fields.check());
  return answer;
}

}  // namespace airlock::egress
