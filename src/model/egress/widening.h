#pragma once

#include "base/result.h"
#include "model/egress/policy.h"

namespace airlock::egress {

// The policy with those of the rules that it lacks. It stays the same kind of policy.
Result<Policy> with_rules(Policy policy, const std::vector<Rule>& rules);

}  // namespace airlock::egress
