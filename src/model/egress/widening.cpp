#include "model/egress/widening.h"

#include "model/egress/rule_text.h"

namespace airlock::egress {

Result<Policy> with_rules(Policy policy, const std::vector<Rule>& rules) {
  for (const Rule& rule : rules) {
    if (rule == Rule{all_of_ipv4()}) {
      return fail(Code::invalid_argument, "{} allows every address: replace the policy instead",
                  to_text(rule));
    }
    if (policy.open && !std::holds_alternative<Cidr>(rule.target)) {
      return fail(Code::conflict, "the sandbox has no allowlist, so \"{}\" would change nothing",
                  to_text(rule));
    }
    if (std::ranges::count(policy.allow, rule) == 0) policy.allow.push_back(rule);
  }
  if (policy.allow.size() > max_rules) {
    return fail(Code::invalid_argument, "there would be more than {} rules", max_rules);
  }
  return policy;
}

}  // namespace airlock::egress
