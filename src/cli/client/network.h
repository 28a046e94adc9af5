#pragma once

#include "cli/client/sandbox.h"

namespace airlock::cli {

// Sets `network` and `allow_internet_access` in the body of a create.
Result<void> add_network(json::object& body, const NetworkOptions& options);

// From the refusals that the audit route gives, oldest first: one line that names the flags which
// would have allowed them, and one for each other cause.
std::vector<std::string> explain_refusals(const json::array& refusals);

// Tells of the sandbox's refusals on stderr, as well as it can.
Task<void> tell_of_refusals(RemoteSandbox sandbox);

}  // namespace airlock::cli
