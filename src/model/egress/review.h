#pragma once

#include <string>
#include <vector>

#include "model/egress/policy.h"

// What is checked of a policy before it is taken on.
namespace airlock::egress {

inline constexpr size_t max_header_rules = 64;
inline constexpr size_t max_headers_per_rule = 32;
inline constexpr size_t max_header_bytes = 8192;
inline constexpr size_t max_policy_bytes = 256 << 10;  // As it is stored.

// Refuses Host, the headers that frame a message, and whatever could break a head apart.
Result<void> check_header(std::string_view name, std::string_view value);

// Refuses one that is past a limit, or could not be enforced as it is written.
Result<void> check_policy(const Policy& policy);

// Code::forbidden, naming a rule of `policy` that the ceiling has no room for. Being open is no
// fault, and neither are further methods or paths: the ceiling just narrows those.
Result<void> check_within(const Policy& policy, const Policy& ceiling);

// Whether all of a sandbox's TCP may go to the proxy, which could send it anywhere.
bool admits_proxy(const Policy& ceiling, const UpstreamProxy& proxy);

// One sentence for each wildcard that takes in hosts which anybody can rent.
std::vector<std::string> warnings(const Policy& policy);

}  // namespace airlock::egress
