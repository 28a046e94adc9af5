#include "gateway/messages.h"

#include <array>

#include "base/units.h"
#include "model/egress/policy_json.h"
#include "model/egress/rule_text.h"
#include "net/address.h"

namespace airlock::gateway {
namespace {

constexpr double percent = 100;

Result<egress::Policy> policy_in(const json::value* value) {
  if (value == nullptr || !value->is_object()) return fail(Code::protocol, "a policy is missing");
  return egress::parse_policy(value->get_object());
}

}  // namespace

Result<Endpoint> Endpoint::parse(std::string_view text) {
  if (const auto address = egress::IpAddress::parse(text)) return Endpoint{*address, dns_port};
  TRY_LET(parts, net::Address::parse(text));
  TRY_LET(address, egress::IpAddress::parse(parts.host));
  return Endpoint{address, parts.port};
}

json::object configure_message(const Configuration& configuration) {
  const auto& resolvers = configuration.resolvers;
  return {{"type", "configure"},
          {"resolvers", json::array(resolvers.begin(), resolvers.end())},
          {"allowPrivate", egress::to_json(configuration.allow_private)},
          {"bandwidth", configuration.bandwidth},
          {"timeoutPercent", static_cast<int64_t>(configuration.timeout_scale * percent)}};
}

Result<Configuration> parse_configure(const json::object& message) {
  Fields fields(message);
  fields.reject_all_but({"type", "resolvers", "allowPrivate", "bandwidth", "timeoutPercent"});
  TRY_LET(allow_private, egress::parse_ranges(fields.strings("allowPrivate")));
  Configuration configuration{
      fields.strings("resolvers"), std::move(allow_private),
      static_cast<uint64_t>(fields.required_integer("bandwidth", 0)),
      static_cast<double>(fields.required_integer("timeoutPercent", 1)) / percent};
  TRY(fields.check());
  return configuration;
}

json::object enforce_message(const egress::Rights& rights) {
  json::object message{{"type", "enforce"}, {"policy", to_json(rights.policy)}};
  if (rights.ceiling) message["ceiling"] = to_json(*rights.ceiling);
  if (rights.grants.empty()) return message;
  message["secretHosts"] = to_json(rights.secret_hosts);
  message["grants"] = json::array(rights.grants.begin(), rights.grants.end());
  return message;
}

Result<egress::Rights> parse_enforce(const json::object& message) {
  Fields fields(message);
  fields.reject_all_but({"type", "serial", "policy", "ceiling", "secretHosts", "grants"});
  std::vector<egress::Rule> secret_hosts;
  for (const auto& text : fields.strings("secretHosts")) {
    TRY_LET(rule, egress::parse_rule(text));
    secret_hosts.push_back(std::move(rule));
  }
  auto grants = fields.strings("grants");
  TRY(fields.check());
  TRY_LET(policy, policy_in(fields.find("policy")));
  egress::Rights rights{.policy = std::move(policy),
                        .secret_hosts = std::move(secret_hosts),
                        .grants = std::move(grants)};
  if (fields.has("ceiling")) {
    TRY_LET(ceiling, policy_in(fields.find("ceiling")));
    rights.ceiling = std::move(ceiling);
  }
  return rights;
}

json::object lease_message(Deadline until) {
  return {{"type", "lease"}, {"until", until.time_since_epoch() / 1ms}};
}

Result<Deadline> parse_lease(const json::object& message) {
  Fields fields(message);
  const std::chrono::milliseconds until(fields.required_integer("until", 0, INT64_MAX / 1'000'000));
  TRY(fields.check());
  return Deadline(until);
}

Task<Result<void>> Wire::send(json::object message) {
  const std::string line = json::serialize(message) + "\n";
  const auto turn = co_await sending_.lock();
  co_return co_await socket_.write_all(line);
}

Task<Result<json::object>> Wire::receive() {
  std::array<char, 16 * KiB> buffer;
  size_t end = unread_.find('\n');
  while (end == std::string::npos) {
    if (unread_.size() > line_limit_) co_return fail(Code::protocol, "a message is too long");
    CO_TRY_LET(count, co_await socket_.read_some(buffer));
    if (count == 0) co_return fail(Code::unavailable, "it has hung up");
    unread_.append(buffer.data(), count);
    end = unread_.find('\n', unread_.size() - count);
  }
  auto message = parse_json_object(std::string_view(unread_).substr(0, end));
  unread_ = unread_.substr(end + 1);
  last_size_ = end + 1;
  co_return message;
}

}  // namespace airlock::gateway
