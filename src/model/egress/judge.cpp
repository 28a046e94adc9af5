#include "model/egress/judge.h"

#include <algorithm>

#include "model/egress/path.h"
#include "model/egress/private_addresses.h"
#include "model/secrets/names.h"

namespace airlock::egress {
namespace {

using std::ranges::any_of;

Verdict allowed() { return {true, "allowed"}; }

bool is_web_port(uint16_t port) { return port == http_port || port == https_port; }

bool names(const Rule& rule, const Host& host) {
  if (const auto* name = std::get_if<HostName>(&host)) {
    const auto* pattern = std::get_if<HostPattern>(&rule.target);
    return pattern != nullptr && pattern->matches(*name);
  }
  const auto* range = std::get_if<Cidr>(&rule.target);
  return range != nullptr && range->contains(std::get<IpAddress>(host));
}

bool applies(const Rule& rule, const Destination& to) {
  const bool takes_udp = std::holds_alternative<Cidr>(rule.target) && !rule.limits_requests();
  return names(rule, to.host) && rule.covers_port(to.port) &&
         (to.transport == Transport::tcp || takes_udp);
}

bool has_rule(const Policy& policy, const Destination& to) {
  return any_of(policy.allow, [&](const Rule& rule) { return applies(rule, to); });
}

bool denies(const Policy& policy, const IpAddress& address) {
  return any_of(policy.deny, [&, end = final_address(address)](const Cidr& range) {
    return range.contains(address) || range.contains(end);
  });
}

// An exact name wins, or else the longest suffix.
const HeaderRule* header_rule_for(const Policy& policy, const Host& host) {
  const auto* name = std::get_if<HostName>(&host);
  const HeaderRule* best = nullptr;
  for (const HeaderRule& rule : policy.header_rules) {
    if (name == nullptr || !rule.host.matches(*name)) continue;
    if (best == nullptr || rule.host.name.str().size() > best->host.name.str().size()) best = &rule;
  }
  return best;
}

Lookup lookup_under(const Policy& policy, const HostName& name) {
  if (any_of(policy.allow, [&](const Rule& rule) { return names(rule, name); })) {
    return Lookup::invent;
  }
  if (!policy.open) return Lookup::refuse;
  return header_rule_for(policy, name) != nullptr ? Lookup::invent : Lookup::forward;
}

Handling handling_by(const Rule& rule, uint16_t port) {
  if (rule.limits_requests()) return Handling::inspect;
  if (std::holds_alternative<Cidr>(rule.target) || !is_web_port(port)) return Handling::splice;
  return rule.pass_through && port == https_port ? Handling::pass_through : Handling::inspect;
}

// Rules add up, so the one that allows most decides. Nothing if none lets it through.
std::optional<Handling> handling_under(const Policy& policy, const Destination& to) {
  std::optional<Handling> least;
  for (const Rule& rule : policy.allow) {
    if (!applies(rule, to)) continue;
    least = std::min(handling_by(rule, to.port), least.value_or(Handling::inspect));
  }
  if (least || !policy.open) return least;
  const auto* address = std::get_if<IpAddress>(&to.host);
  if (address != nullptr && denies(policy, *address)) return std::nullopt;
  return Handling::splice;
}

std::string describe(const Destination& to) {
  return fmt::format("{} port {}{}", to_string(to.host), to.port,
                     to.transport == Transport::udp ? " by UDP" : "");
}

Verdict lacks_rule(std::string_view reason, const std::string& what, const std::string& rule) {
  return {false, reason,
          fmt::format("This sandbox's network policy does not allow {}. It lacks the rule \"{}\".",
                      what, rule)};
}

Verdict above_ceiling(const std::string& what, const std::string& rule) {
  return {false, "ceiling",
          fmt::format("The network ceiling of this sandbox's project does not allow {}. It lacks "
                      "the rule \"{}\".",
                      what, rule)};
}

// QUIC would carry requests past the rule, and a proxy takes only TCP.
bool evades_by_udp(const Policy& policy, const Destination& to) {
  return to.transport == Transport::udp &&
         (policy.proxy || (to.port == https_port && std::holds_alternative<HostName>(to.host)));
}

enum class Fit { refused, by_method, by_path, unlimited };

Fit fit_of(const Policy& policy, const Destination& to, std::string_view method,
           const std::optional<std::string>& path) {
  if (!has_rule(policy, to)) return handling_under(policy, to) ? Fit::unlimited : Fit::refused;
  Fit best = Fit::refused;
  for (const Rule& rule : policy.allow) {
    if (!applies(rule, to)) continue;
    if (!rule.limits_requests()) return Fit::unlimited;
    if (!rule.methods.empty() && std::ranges::count(rule.methods, method) == 0) continue;
    if (rule.path_prefixes.empty()) best = Fit::by_method;
    if (best == Fit::refused && path &&
        any_of(rule.path_prefixes, [&](const auto& prefix) { return is_within(*path, prefix); })) {
      best = Fit::by_path;
    }
  }
  return best;
}

}  // namespace

Lookup judge_lookup(const Rights& rights, const HostName& name) {
  const bool has_secret =
      any_of(rights.secret_hosts, [&](const Rule& rule) { return names(rule, name); });
  return std::max({lookup_under(rights.policy, name),
                   rights.ceiling ? lookup_under(*rights.ceiling, name) : Lookup::forward,
                   has_secret ? Lookup::invent : Lookup::forward});
}

Passage judge_connection(const Rights& rights, const Destination& destination) {
  const Policy& policy = rights.policy;
  const auto roof =
      rights.ceiling ? handling_under(*rights.ceiling, destination) : Handling::splice;
  if (!roof) return {above_ceiling(describe(destination), rule_for(destination))};

  const auto own = handling_under(policy, destination);
  if (!own) {
    const auto reason = policy.open ? "denied" : "not-listed";
    return {lacks_rule(reason, describe(destination), rule_for(destination))};
  }
  if (evades_by_udp(policy, destination)) return {{false, "udp", "Only TCP may go there."}};

  const bool sets_headers = destination.transport == Transport::tcp &&
                            is_web_port(destination.port) &&
                            header_rule_for(policy, destination.host) != nullptr;
  const bool must_inspect = sets_headers || involves_secrets(rights, destination);
  return {allowed(), must_inspect ? Handling::inspect : std::max(*own, *roof)};
}

Verdict vet_address(const std::vector<Cidr>& allow_private, const Dialled& dialled) {
  const IpAddress end = final_address(dialled.address);
  if ((!dialled.is_this_host && !is_private(end)) ||
      any_of(allow_private, [&](const Cidr& range) { return range.contains(end); })) {
    return allowed();
  }
  // The address is left out: a guest must not map the operator's network by its names.
  return {false, "private",
          "It has a private address, or one of the server's own. That needs to be in the server's "
          "setting egress.allow_private."};
}

Verdict judge_address(const Rights& rights, const Destination& destination,
                      const IpAddress& address) {
  const Destination behind{address, destination.port, destination.transport};
  const auto passes = [&](const Policy& policy) {
    return has_rule(policy, destination) || handling_under(policy, behind).has_value();
  };
  if (rights.ceiling && !passes(*rights.ceiling)) {
    return above_ceiling(describe(destination), rule_for(destination));
  }
  if (passes(rights.policy)) return allowed();
  return lacks_rule("denied", describe(destination), rule_for(destination));
}

bool is_allowed_by_name(const Rights& rights, const Destination& destination) {
  const auto needs_no_address = [&](const Policy& policy) {
    return has_rule(policy, destination) || (policy.open && policy.deny.empty());
  };
  return std::holds_alternative<HostName>(destination.host) && needs_no_address(rights.policy) &&
         (!rights.ceiling || needs_no_address(*rights.ceiling));
}

RequestVerdict judge_request(const Rights& rights, const Destination& destination,
                             std::string_view method, std::string_view path) {
  if (auto passage = judge_connection(rights, destination); !passage.verdict.allowed) {
    return {std::move(passage.verdict)};
  }
  const auto fits = [&](const std::optional<std::string>& normal) {
    return std::pair(
        fit_of(rights.policy, destination, method, normal),
        rights.ceiling ? fit_of(*rights.ceiling, destination, method, normal) : Fit::unlimited);
  };
  // Most often no rule looks at the path, and then it need not be resolved.
  if (fits(std::nullopt) == std::pair(Fit::unlimited, Fit::unlimited)) {
    return {allowed(), std::string(path)};
  }
  const auto normal = normal_path(path);
  const auto [own, roof] = fits(normal);

  if (!normal && (own == Fit::refused || roof == Fit::refused)) {
    return {{false, "path",
             fmt::format("A path rule applies at {}, and the path {} is malformed or could be read "
                         "in two ways.",
                         describe(destination), path)}};
  }
  if (own == Fit::refused || roof == Fit::refused) {
    const auto what = fmt::format("{} {} at {}", method, path, describe(destination));
    const auto rule = rule_for(destination, method, *normal);
    return {roof == Fit::refused ? above_ceiling(what, rule) : lacks_rule("request", what, rule)};
  }
  // Signatures cover the path, so it changes only where a rule depends on it.
  const bool by_path = own == Fit::by_path || roof == Fit::by_path;
  return {allowed(), by_path ? *normal : std::string(path),
          own != Fit::unlimited || roof != Fit::unlimited};
}

std::map<std::string, std::string> headers_for(const Rights& rights, const Host& host) {
  const HeaderRule* rule = header_rule_for(rights.policy, host);
  return rule != nullptr ? rule->headers : std::map<std::string, std::string>();
}

std::set<std::string> references_of(const Policy& policy) {
  std::set<std::string> references;
  for (const HeaderRule& rule : policy.header_rules) {
    for (const auto& [name, value] : rule.headers) {
      for (auto& each : references_in(value)) references.insert(std::move(each));
    }
  }
  return references;
}

bool involves_secrets(const Rights& rights, const Destination& destination) {
  if (any_of(rights.secret_hosts, [&](const Rule& rule) { return applies(rule, destination); })) {
    return true;
  }
  const HeaderRule* rule = header_rule_for(rights.policy, destination.host);
  return rule != nullptr && destination.transport == Transport::tcp &&
         is_web_port(destination.port) && any_of(rule->headers, [](const auto& header) {
           return !references_in(header.second).empty();
         });
}

std::string rule_for(const Destination& destination, std::string_view method,
                     std::string_view path) {
  const bool implied = is_web_port(destination.port) &&
                       (std::holds_alternative<HostName>(destination.host) || !method.empty());
  return fmt::format("{}{}{}{}{}{}", method, method.empty() ? "" : " ", to_string(destination.host),
                     implied ? "" : fmt::format(":{}", destination.port), path.empty() ? "" : " ",
                     path);
}

}  // namespace airlock::egress
