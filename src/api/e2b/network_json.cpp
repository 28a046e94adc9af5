#include "api/e2b/network_json.h"

#include <algorithm>

#include "api/ports/preview_rules.h"
#include "base/text.h"
#include "model/egress/destination.h"
#include "model/egress/policy_json.h"
#include "model/egress/review.h"
#include "net/address.h"
#include "net/tls.h"

namespace airlock::api {
namespace {

using egress::Policy;

constexpr size_t max_login_bytes = 255;

// Keeps a failure as a fault of the field.
template <class T>
T or_reject(Result<T> result, Fields& fields, std::string_view name) {
  if (!result) fields.reject(name, "is not valid: " + result.error().message);
  return std::move(result).value_or(T());
}

Result<std::vector<egress::Cidr>> parse_denied(const std::vector<std::string>& typed) {
  if (typed.size() > egress::max_rules) {
    return fail(Code::invalid_argument, "there are more than {} ranges", egress::max_rules);
  }
  auto ranges = egress::parse_ranges(typed);
  if (ranges) return ranges;
  return fail(Code::invalid_argument, "{}; a name cannot be denied, since a guest can dodge it",
              ranges.error().message);
}

Result<egress::HeaderRule> parse_header_rule(std::string_view name, const json::value& list) {
  TRY_LET(host, egress::parse_host_pattern(name));
  const auto is_object = [](const json::value& item) { return item.is_object(); };
  if (!list.is_array() || !std::ranges::all_of(list.get_array(), is_object)) {
    return fail(Code::invalid_argument, "{} must have a list of rules", host.str());
  }
  egress::HeaderRule rule{std::move(host)};
  for (const auto& item : list.get_array()) {
    Fields fields(item.get_object());
    fields.reject_all_but({"transform"});
    Fields transform = fields.object("transform");
    transform.reject_all_but({"headers"});
    for (auto& [header, value] : transform.string_map("headers")) rule.headers[header] = value;
    TRY(fields.check());
  }
  return rule;
}

Result<std::vector<egress::HeaderRule>> parse_header_rules(const Fields& rules) {
  std::vector<egress::HeaderRule> all;
  for (const auto& name : rules.names()) {
    if (!rules.has(name)) continue;
    TRY_LET(rule, parse_header_rule(name, *rules.find(name)));
    all.push_back(std::move(rule));
    if (all.size() > egress::max_header_rules) break;  // check_policy() says so.
  }
  return all;
}

egress::UpstreamProxy read_proxy(Fields fields) {
  fields.reject_all_but({"address", "username", "password", "tls"});
  Fields tls = fields.object("tls");
  tls.reject_all_but({"enabled", "serverName", "caCert"});
  egress::UpstreamProxy proxy{.username = fields.string("username").value_or(""),
                              .password = fields.string("password").value_or(""),
                              .tls = tls.boolean("enabled").value_or(false),
                              .server_name = tls.string("serverName").value_or(""),
                              .ca_certificate = tls.string("caCert").value_or("")};

  // The address is not quoted, as it may hold a password.
  const auto address = net::Address::parse(trim(fields.required_string("address")));
  const auto host = egress::parse_host(address ? address->host : "");
  if (host && address->port != 0) {
    proxy.host = egress::to_string(*host);
    proxy.port = address->port;
  } else {
    fields.reject("address", "must be a host and a port, such as proxy.example.com:1080");
  }
  if (proxy.username.size() > max_login_bytes) fields.reject("username", "is past 255 bytes");
  if (proxy.password.size() > max_login_bytes) fields.reject("password", "is past 255 bytes");
  if (proxy.username.empty() && !proxy.password.empty())
    fields.reject("password", "needs a username");

  if (!proxy.tls && !(proxy.server_name + proxy.ca_certificate).empty()) {
    tls.reject("enabled", "must be true for serverName or caCert to apply");
  }
  if (!proxy.server_name.empty() && !egress::parse_host(proxy.server_name)) {
    tls.reject("serverName", "must be a host name");
  }
  if (proxy.ca_certificate.size() > 16 * 1024 ||
      (!proxy.ca_certificate.empty() && !net::TlsTrust::from_pem(proxy.ca_certificate))) {
    tls.reject("caCert", "must be certificates in PEM, up to 16 KiB");
  }
  return proxy;
}

Policy read_policy(Fields& fields, const egress::Groups& groups, std::optional<bool> internet,
                   Unasked unasked) {
  Policy policy{
      .allow =
          or_reject(egress::parse_rules(fields.strings("allowOut"), groups), fields, "allowOut"),
      .deny = or_reject(parse_denied(fields.strings("denyOut")), fields, "denyOut"),
      .header_rules = or_reject(parse_header_rules(fields.object("rules")), fields, "rules")};
  if (fields.has("egressProxy")) policy.proxy = read_proxy(fields.object("egressProxy"));
  // The gateway answers DNS sent to any address, so these open nothing.
  or_reject(egress::parse_ranges(fields.strings("dnsServers")), fields, "dnsServers");

  const bool is_denylist = policy.allow.empty() && !policy.deny.empty();
  policy.open = internet.value_or(unasked == Unasked::open || is_denylist) &&
                std::ranges::count(policy.deny, egress::all_of_ipv4()) == 0;
  for (const egress::Rule& rule : policy.allow) {
    if (!policy.open || std::holds_alternative<egress::Cidr>(rule.target)) continue;
    fields.reject("allowOut",
                  fmt::format("names {}, which limits nothing while all else is allowed: add "
                              "0.0.0.0/0 (ALL_TRAFFIC) to denyOut",
                              to_text(rule)));
  }
  // Allowing beats denying, and names must then resolve too.
  if (std::erase(policy.allow, egress::Rule{egress::all_of_ipv4()}) > 0) {
    policy.open = true;
    std::erase_if(policy.deny, [](const egress::Cidr& range) { return range.first.is_v4(); });
  }
  return policy;
}

Result<Policy> checked(Policy policy, const Fields& fields) {
  TRY(fields.check());
  if (const auto fine = check_policy(policy); !fine) return wrap(fine.error(), "network");
  return policy;
}

json::object proxy_json(const egress::UpstreamProxy& proxy) {
  json::object object{{"address", net::Address{proxy.host, proxy.port}.str()}};
  if (!proxy.username.empty()) object["username"] = proxy.username;
  if (!proxy.tls) return object;
  auto& tls = object["tls"].emplace_object();
  tls["enabled"] = true;
  if (!proxy.server_name.empty()) tls["serverName"] = proxy.server_name;
  if (!proxy.ca_certificate.empty()) tls["caCert"] = proxy.ca_certificate;
  return object;
}

}  // namespace

Result<Policy> parse_create_network(const json::object& body, const egress::Groups& groups,
                                    Unasked unasked) {
  Fields fields(body);
  Fields network = fields.object("network");
  network.reject_all_but({"allowOut", "denyOut", "rules", "egressProxy", "dnsServers",
                          "allowPublicTraffic", "exposeLocalhostPorts", "maskRequestHost",
                          "httpsPorts"});
  return checked(read_policy(network, groups, fields.boolean("allow_internet_access"), unasked),
                 fields);
}

Result<Policy> parse_network_update(const json::object& body, const egress::Groups& groups) {
  Fields fields(body);
  fields.reject_all_but(
      {"allowOut", "denyOut", "rules", "egressProxy", "dnsServers", "allow_internet_access"});
  return checked(
      read_policy(fields, groups, fields.boolean("allow_internet_access"), Unasked::open), fields);
}

json::object network_json(const Policy& policy) {
  auto denied = policy.deny;
  if (!policy.open && std::ranges::count(denied, egress::all_of_ipv4()) == 0) {
    denied.push_back(egress::all_of_ipv4());
  }
  json::object network;
  if (!policy.allow.empty()) network["allowOut"] = to_json(policy.allow);
  if (!denied.empty()) network["denyOut"] = to_json(denied);
  json::object rules;
  for (const auto& [host, headers] : policy.header_rules) {
    json::object rule;
    rule["transform"].emplace_object()["headers"] = object_of(headers);
    rules[host.str()].emplace_array().push_back(std::move(rule));
  }
  if (!rules.empty()) network["rules"] = std::move(rules);
  if (policy.proxy) network["egressProxy"] = proxy_json(*policy.proxy);
  return network;
}

void add_network(json::object& detail, const Policy& policy, const Previews& previews) {
  detail["allowInternetAccess"] = policy.open || !policy.allow.empty();
  auto network = network_json(policy);
  add_previews(network, previews);
  detail["network"] = std::move(network);
}

}  // namespace airlock::api
