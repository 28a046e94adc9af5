#pragma once

#include "base/json.h"
#include "model/egress/rule_text.h"
#include "model/sandbox.h"

// E2B's spelling of a policy. Unlike elsewhere in E2B's routes, a field that is not known is
// refused, since it may be a restriction.
namespace airlock::api {

enum class Unasked { open, closed };

// Reads `network` and `allow_internet_access` from the body of a create.
Result<egress::Policy> parse_create_network(const json::object& body, const egress::Groups& groups,
                                            Unasked unasked);

// The body of PUT /sandboxes/{id}/network, which replaces the whole policy: `{}` is open.
Result<egress::Policy> parse_network_update(const json::object& body, const egress::Groups& groups);

// parse_network_update() gives the same policy back, but for the proxy's password.
json::object network_json(const egress::Policy& policy);

// Sets `network` and `allowInternetAccess` in a sandbox's detail.
void add_network(json::object& detail, const egress::Policy& policy, const Previews& previews);

}  // namespace airlock::api
