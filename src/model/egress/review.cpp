#include "model/egress/review.h"

#include <algorithm>

#include "base/text.h"
#include "model/egress/judge.h"
#include "model/egress/policy_json.h"
#include "model/egress/rule_text.h"
#include "model/secrets/names.h"

namespace airlock::egress {
namespace {

using std::ranges::all_of;
using std::ranges::any_of;

constexpr std::string_view rented_suffixes =
    "amazonaws.com s3.amazonaws.com cloudfront.net appspot.com run.app googleapis.com "
    "storage.googleapis.com googleusercontent.com cloudfunctions.net web.app firebaseapp.com "
    "windows.net core.windows.net blob.core.windows.net azurewebsites.net azureedge.net "
    "workers.dev pages.dev r2.dev trycloudflare.com github.io githubusercontent.com gitlab.io "
    "herokuapp.com vercel.app netlify.app fly.dev onrender.com ngrok.io ngrok.app ngrok-free.app "
    "fastly.net akamaized.net digitaloceanspaces.com co.uk";

// The gateway writes these itself, or does not pass them on.
constexpr std::string_view reserved_headers =
    "host content-length transfer-encoding connection upgrade te trailer keep-alive "
    "proxy-connection";

bool is_listed(std::string_view words, std::string_view word) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

bool includes(const HostPattern& outer, const HostPattern& inner) {
  return outer == inner || (outer.beneath && inner.name.is_under(outer.name));
}

Result<void> check_header_rule(const HeaderRule& rule, const Policy& policy) {
  if (rule.headers.size() > max_headers_per_rule) {
    return fail(Code::invalid_argument, "it sets more than {} headers", max_headers_per_rule);
  }
  for (const auto& [name, value] : rule.headers) TRY(check_header(name, value));
  for (const Rule& allowed : policy.allow) {
    const auto* pattern = std::get_if<HostPattern>(&allowed.target);
    if (allowed.pass_through && (includes(*pattern, rule.host) || includes(rule.host, *pattern))) {
      return fail(Code::invalid_argument, "headers cannot be set in TLS that passes through");
    }
  }
  if (std::ranges::count(policy.header_rules, rule.host, &HeaderRule::host) > 1) {
    return fail(Code::invalid_argument, "it is given twice");
  }
  return ok();
}

bool makes_room(const Rule& roof, const Rule& rule) {
  const bool takes_host =
      roof.target.index() == rule.target.index() &&
      (std::holds_alternative<Cidr>(rule.target)
           ? get<Cidr>(roof.target).contains(get<Cidr>(rule.target))
           : includes(get<HostPattern>(roof.target), get<HostPattern>(rule.target)));
  const auto ports = !rule.ports.empty()   ? rule.ports
                     : !roof.ports.empty() ? roof.ports
                                           : std::vector{https_port};
  return takes_host && (roof.pass_through || !rule.pass_through) &&
         any_of(ports,
                [&](uint16_t port) { return roof.covers_port(port) && rule.covers_port(port); });
}

bool has_room(const Policy& ceiling, const Rule& rule) {
  if (any_of(ceiling.allow, [&](const Rule& roof) { return makes_room(roof, rule); })) return true;
  const auto* range = std::get_if<Cidr>(&rule.target);
  return ceiling.open && (range == nullptr || !any_of(ceiling.deny, [&](const Cidr& denied) {
                            return denied.contains(*range);
                          }));
}

}  // namespace

Result<void> check_header(std::string_view name, std::string_view value) {
  const auto lower = to_lower(name);
  const bool is_token =
      !name.empty() &&
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~") ==
          std::string::npos;
  const char* fault = nullptr;
  if (!is_token || is_listed(reserved_headers, lower)) fault = "is not one that can be set";
  if (!all_of(value, [](uint8_t c) { return c >= ' ' && c != 0x7f; }) || trim(value) != value) {
    fault = "holds a control character, or a space at one end";
  }
  if (name.size() + value.size() > max_header_bytes) fault = "is too long";
  const auto rest = fill_references(value, [](const std::string&) { return "-"; });
  if (rest.find("${e2b.") != std::string::npos) {
    fault = "has a ${e2b...} that names no secret; Airlock does not support identity tokens yet";
  }
  if (fault == nullptr) return ok();
  return fail(Code::invalid_argument, "the header \"{}\" {}", printable(name, 64), fault);
}

Result<void> check_policy(const Policy& policy) {
  if (references_of(policy).size() > max_attached_secrets) {
    return fail(Code::invalid_argument, "rules can name {} secrets at most", max_attached_secrets);
  }
  if (policy.deny.size() > max_rules || policy.header_rules.size() > max_header_rules) {
    return fail(Code::invalid_argument,
                "a policy denies at most {} ranges, and sets headers for at most {} hosts",
                max_rules, max_header_rules);
  }
  for (const Rule& rule : policy.allow) {
    if (!policy.open || !rule.limits_requests()) continue;
    return fail(Code::invalid_argument, "\"{}\" limits nothing while all else is allowed",
                to_text(rule));
  }
  for (const HeaderRule& rule : policy.header_rules) {
    if (const auto checked = check_header_rule(rule, policy); !checked) {
      return wrap(checked.error(), "the rule for {}", rule.host.str());
    }
  }
  if (json::serialize(to_json(policy)).size() > max_policy_bytes) {
    return fail(Code::invalid_argument, "the network policy is larger than {}",
                human_size(max_policy_bytes));
  }
  return ok();
}

Result<void> check_within(const Policy& policy, const Policy& ceiling) {
  for (const Rule& rule : policy.allow) {
    if (has_room(ceiling, rule)) continue;
    return fail(Code::forbidden, "the rule \"{}\" is beyond the project's network ceiling",
                to_text(rule));
  }
  if (policy.proxy && !admits_proxy(ceiling, *policy.proxy)) {
    return fail(Code::forbidden, "the proxy {}:{} is beyond the project's network ceiling",
                policy.proxy->host, policy.proxy->port);
  }
  return ok();
}

bool admits_proxy(const Policy& ceiling, const UpstreamProxy& proxy) {
  const auto host = parse_host(proxy.host);
  if (!host) return false;
  const Passage passage = judge_connection({ceiling}, {*host, proxy.port});
  return passage.verdict.allowed && passage.handling == Handling::splice;
}

std::vector<std::string> warnings(const Policy& policy) {
  std::vector<std::string> sentences;
  for (const Rule& rule : policy.allow) {
    const auto* pattern = std::get_if<HostPattern>(&rule.target);
    if (pattern == nullptr || !pattern->beneath) continue;
    const std::string& suffix = pattern->name.str();
    const bool is_top_level = suffix.find('.') == std::string::npos &&
                              !is_listed("test internal local example invalid corp lan", suffix);
    if (!is_top_level && !is_listed(rented_suffixes, suffix)) continue;
    sentences.push_back(fmt::format(
        "{} takes in hosts that anybody can rent, so the sandbox can send data to a stranger",
        pattern->str()));
  }
  return sentences;
}

}  // namespace airlock::egress
