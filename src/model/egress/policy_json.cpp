#include "model/egress/policy_json.h"

#include "model/egress/rule_text.h"

namespace airlock::egress {
namespace {

UpstreamProxy read_proxy(Fields fields) {
  fields.reject_all_but(
      {"host", "port", "username", "password", "tls", "serverName", "caCertificate"});
  return {.host = fields.required_string("host"),
          .port = static_cast<uint16_t>(fields.required_integer("port", 1, UINT16_MAX)),
          .username = fields.required_string("username"),
          .password = fields.required_string("password"),
          .tls = fields.boolean("tls").value_or(false),
          .server_name = fields.required_string("serverName"),
          .ca_certificate = fields.required_string("caCertificate")};
}

}  // namespace

json::array to_json(const std::vector<Rule>& rules) {
  json::array list;
  for (const Rule& rule : rules) list.emplace_back(to_text(rule));
  return list;
}

json::array to_json(const std::vector<Cidr>& ranges) {
  json::array list;
  for (const Cidr& range : ranges) list.emplace_back(range.str());
  return list;
}

Result<std::vector<Cidr>> parse_ranges(const std::vector<std::string>& typed) {
  std::vector<Cidr> ranges;
  for (const auto& text : typed) {
    TRY_LET(range, parse_range(text));
    ranges.push_back(range);
  }
  return ranges;
}

json::object to_json(const Policy& policy) {
  json::object object{
      {"open", policy.open}, {"allow", to_json(policy.allow)}, {"deny", to_json(policy.deny)}};
  auto& headers = object["headers"].emplace_object();
  for (const HeaderRule& rule : policy.header_rules) {
    headers[rule.host.str()] = object_of(rule.headers);
  }
  if (const auto& proxy = policy.proxy) {
    object["proxy"] = json::object{{"host", proxy->host},
                                   {"port", proxy->port},
                                   {"username", proxy->username},
                                   {"password", proxy->password},
                                   {"tls", proxy->tls},
                                   {"serverName", proxy->server_name},
                                   {"caCertificate", proxy->ca_certificate}};
  }
  return object;
}

Result<Policy> parse_policy(const json::object& object) {
  Fields fields(object);
  fields.reject_all_but({"open", "allow", "deny", "headers", "proxy"});
  TRY_LET(allow, parse_rules(fields.strings("allow"), {}));
  TRY_LET(deny, parse_ranges(fields.strings("deny")));
  Policy policy{fields.boolean("open").value_or(false), std::move(allow), std::move(deny)};

  Fields headers = fields.object("headers");
  for (const auto& name : headers.names()) {
    TRY_LET(host, parse_host_pattern(name));
    policy.header_rules.push_back({std::move(host), headers.string_map(name)});
  }
  if (fields.has("proxy")) policy.proxy = read_proxy(fields.object("proxy"));
  TRY(fields.check());
  return policy;
}

json::array array_of(const std::vector<std::string>& texts) {
  json::array array(texts.begin(), texts.end());
  return array;
}

}  // namespace airlock::egress
