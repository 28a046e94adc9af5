#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/egress/policy.h"

// Rules as people write them. Every refusal quotes the rule at fault.
namespace airlock::egress {

inline constexpr size_t max_rules = 1000;  // In each of `allow` and `deny`.
inline constexpr size_t max_rule_bytes = 2048;

using Groups = std::map<std::string, std::vector<Rule>>;

// [METHOD,...] HOST[:PORT,...][/PATH] [/PATH]... [pass-through]
//
//   example.com    *.example.com      db.example.com:5432    GET,HEAD example.com/v1 /v2
//   192.0.2.7      192.0.2.0/24:53    [2001:db8::/32]:443    bank.example pass-through
//   https://example.com/ (the host)   https://example.com/v1 (a path prefix)
Result<Rule> parse_rule(std::string_view typed);

// parse_rule() gives the same rule back.
std::string to_text(const Rule& rule);

// Each is a rule or `@group`. Repeats are dropped.
Result<std::vector<Rule>> parse_rules(const std::vector<std::string>& typed, const Groups& groups);

// A name or `*.suffix` alone, with the same forgiveness.
Result<HostPattern> parse_host_pattern(std::string_view typed);

// An address or a range alone.
Result<Cidr> parse_range(std::string_view typed);

}  // namespace airlock::egress
