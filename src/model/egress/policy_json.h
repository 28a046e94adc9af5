#pragma once

#include "base/json.h"
#include "model/egress/policy.h"

// A policy as it is stored and sent to a gateway, with its secrets. A field that is not known is
// refused, since it may be a restriction. docs/storage.md specifies it.
namespace airlock::egress {

json::object to_json(const Policy& policy);
Result<Policy> parse_policy(const json::object& object);

json::array to_json(const std::vector<Rule>& rules);
json::array to_json(const std::vector<Cidr>& ranges);
Result<std::vector<Cidr>> parse_ranges(const std::vector<std::string>& typed);

json::array array_of(const std::vector<std::string>& texts);

}  // namespace airlock::egress
