#pragma once

#include "node/service.h"

namespace airlock::control {

// As node::Service::take_decisions(), and counts them for the metrics: a node gives each only once.
Task<Result<std::vector<node::SandboxDecisions>>> collect_decisions(
    node::Service& node, std::optional<SandboxId> sandbox);

}  // namespace airlock::control
