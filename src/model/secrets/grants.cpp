#include "model/secrets/grants.h"

#include <algorithm>

#include "base/digest.h"
#include "model/egress/judge.h"
#include "model/egress/path.h"
#include "model/egress/rule_text.h"
#include "model/secrets/names.h"
#include "model/secrets/terms.h"

namespace airlock {
namespace {

using egress::HostPattern;
using egress::Rule;
using egress::SecretRequest;
using std::ranges::any_of;
using Texts = std::vector<std::string>;

bool names_host(const Secret& secret, const egress::HostName& host) {
  return any_of(secret.terms.hosts,
                [&](const Rule& rule) { return get<HostPattern>(rule.target).matches(host); });
}

bool reaches(const Rule& rule, const SecretRequest& request) {
  return get<HostPattern>(rule.target).matches(request.host) && rule.covers_port(request.port);
}

bool admits(const Texts& methods, const Texts& prefixes, const SecretRequest& request) {
  return (methods.empty() || std::ranges::count(methods, request.method) > 0) &&
         (prefixes.empty() || any_of(prefixes, [&](const auto& prefix) {
            return !request.path.empty() && egress::is_within(request.path, prefix);
          }));
}

Denial deny(const Secret& secret, std::string_view reason, std::string_view why) {
  return {secret.name, &secret, reason, fmt::format("the secret {} {}", secret.spelling, why)};
}

std::optional<Denial> judge(const Secret& secret, const SecretRequest& request, WallTime now) {
  const Terms& terms = secret.terms;
  const bool is_anywhere = terms.hosts.empty();
  if (!is_anywhere && !any_of(terms.hosts, [&](const Rule& r) { return reaches(r, request); })) {
    return deny(secret, "secret-host",
                fmt::format("is not for {} port {}", request.host.str(), request.port));
  }
  if (!request.secure) return deny(secret, cleartext_reason, "goes only over HTTPS");
  const auto takes_it = [&](const Rule& rule) {
    return reaches(rule, request) && admits(rule.methods, rule.path_prefixes, request);
  };
  if (!admits(terms.methods, terms.path_prefixes, request) ||
      (!is_anywhere && !any_of(terms.hosts, takes_it))) {
    return deny(secret, "secret-request", "is not for this method or path");
  }
  if (terms.expires_at && *terms.expires_at <= now) {
    return deny(secret, "secret-expired", "expired at " + to_rfc3339(*terms.expires_at));
  }
  return std::nullopt;
}

std::optional<Denial> judge_reference(const Grants& grants, const std::string& reference,
                                      const SecretRequest& request, WallTime now) {
  const auto found = grants.referenced.find(reference);
  if (found == grants.referenced.end()) {
    const auto name = printable(reference, 128);
    return Denial{name, nullptr, request.secure ? "secret-missing" : cleartext_reason,
                  fmt::format("a rule names the secret {}, and there is none", name)};
  }
  const Secret& secret = found->second;
  if (secret.terms.kind == SecretKind::header) return judge(secret, request, now);
  return deny(secret, "secret-kind", "is for a browser, and cannot go in a header");
}

void add_once(std::vector<const Secret*>& list, const Secret& secret) {
  if (!any_of(list, [&](const Secret* each) { return each->id == secret.id; })) {
    list.push_back(&secret);
  }
}

void lend_to_rule(Loan& loan, const Grants& grants, const std::string& header,
                  const std::string& value, const SecretRequest& request, WallTime now) {
  const auto references = references_in(value);
  bool is_whole = !references.empty();
  for (const auto& reference : references) {
    const auto denial = judge_reference(grants, reference, request, now);
    const Secret* secret = denial ? denial->secret : &grants.referenced.at(reference);
    if (secret != nullptr && secret->terms.hosts.empty()) add_once(loan.hidden, *secret);
    if (denial) loan.denials.push_back(*denial);
    is_whole &= !denial;
  }
  if (!is_whole) return;
  loan.rule_headers[header] = value;
  for (const auto& reference : references) add_once(loan.used, grants.referenced.at(reference));
}

// Of those that would set one header, the guest's placeholder picks; or else the narrowest does.
void lend_one_of(Loan& loan, std::vector<const Secret*> rivals, const SecretRequest& request,
                 WallTime now) {
  const auto is_presented = [&](const Secret* secret) {
    return std::ranges::count(request.presented, secret->name) > 0;
  };
  const bool is_asked_for = any_of(rivals, is_presented);
  if (is_asked_for) std::erase_if(rivals, std::not_fn(is_presented));
  std::ranges::sort(rivals, {}, [](const Secret* secret) {
    return std::tuple(-static_cast<int>(secret->owner.scope), !secret->terms.limits_requests(),
                      secret->name);
  });
  std::optional<Denial> telling;
  for (const Secret* secret : rivals) {
    auto denial = judge(*secret, request, now);
    if (!denial) {
      loan.in_own_headers.push_back(secret);
      add_once(loan.used, *secret);
      return;
    }
    if (!telling && (is_asked_for || denial->reason == "secret-expired")) telling = denial;
  }
  if (telling) loan.denials.push_back(*telling);
}

bool may_reach(const egress::Rights& rights, const Rule& host) {
  const auto& pattern = get<HostPattern>(host.target);
  const uint16_t port = host.ports.empty() ? egress::https_port : host.ports.front();
  if (!pattern.beneath) return judge_connection(rights, {pattern.name, port}).verdict.allowed;
  return rights.policy.open || !rights.policy.allow.empty();
}

}  // namespace

std::string grant_of(const Secret& secret) {
  const Terms& terms = secret.terms;
  const Terms reach{terms.kind, terms.hosts, terms.methods, terms.path_prefixes};
  return secret.id.str() + "-" + to_hex(sha256(json::serialize(to_json(reach)))).substr(0, 16);
}

void add_grants(egress::Rights& rights, const Grants& grants) {
  for (const Secret& secret : grants.attached) {
    rights.grants.push_back(grant_of(secret));
    for (const Rule& rule : secret.terms.hosts) {
      rights.secret_hosts.push_back({rule.target, rule.ports});
    }
  }
  for (const auto& [name, secret] : grants.referenced) {
    rights.grants.push_back(grant_of(secret));
  }
}

Loan plan_loan(const egress::Rights& rights, const Grants& grants, const SecretRequest& request,
               WallTime now) {
  Loan loan;
  std::map<std::string, std::vector<const Secret*>> rivals_by_header;
  for (const Secret& secret : grants.attached) {
    if (!names_host(secret, request.host)) continue;
    add_once(loan.hidden, secret);
    rivals_by_header[to_lower(secret.terms.header_name)].push_back(&secret);
  }
  for (const auto& [reference, secret] : grants.referenced) {
    if (secret.terms.kind != SecretKind::header || !names_host(secret, request.host)) continue;
    add_once(loan.hidden, secret);
  }
  for (const auto& [header, value] : headers_for(rights, request.host)) {
    rivals_by_header.erase(to_lower(header));
    lend_to_rule(loan, grants, header, value, request, now);
  }
  for (const auto& [header, rivals] : rivals_by_header) lend_one_of(loan, rivals, request, now);
  // Anybody could be answering, and could test guesses by what is masked.
  if (!request.secure) loan.hidden.clear();
  return loan;
}

std::optional<Denial> judge_fill(const Secret& secret, const SecretRequest& origin, Field field,
                                 WallTime now) {
  const SecretKind kind = secret.terms.kind;
  if (kind == SecretKind::header) {
    return deny(secret, "secret-kind", "is for a header, and cannot be filled in");
  }
  if (auto denial = judge(secret, origin, now)) return denial;
  if (field == Field::password || (field == Field::text && kind == SecretKind::totp)) return {};
  return deny(secret, "secret-field",
              kind == SecretKind::totp ? "goes only in a field for one line of text"
                                       : "goes only in a password field");
}

std::vector<std::string> warnings(const egress::Rights& rights, const Grants& grants) {
  std::vector<std::string> sentences;
  for (const Secret& secret : grants.attached) {
    const auto& hosts = secret.terms.hosts;
    if (any_of(hosts, [&](const Rule& host) { return may_reach(rights, host); })) continue;
    sentences.push_back(
        fmt::format("the secret {} is for {}, which the network policy does not allow",
                    secret.spelling, to_text(Rule{hosts.front().target, hosts.front().ports})));
  }
  for (const auto& reference : references_of(rights.policy)) {
    if (grants.referenced.contains(reference)) continue;
    sentences.push_back(fmt::format("a rule names the secret {}, and there is none yet",
                                    printable(reference, 128)));
  }
  return sentences;
}

}  // namespace airlock
