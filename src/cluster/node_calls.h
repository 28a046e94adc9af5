#pragma once

#include "cluster/link.h"
#include "node/service.h"

namespace airlock::cluster {

// Asks control whether this node is still the one to start that epoch of a sandbox.
using Confirm = std::function<Task<Result<void>>(SandboxId, Epoch)>;

// Answers one call of control's. Nobody else is answered.
Task<void> answer_control(node::Service& node, Confirm confirm, Caller caller, StreamPtr stream);

}  // namespace airlock::cluster
