#pragma once

#include "gateway/inspect/flow.h"

namespace airlock::gateway {

// Serves a connection that is not simply spliced, to its end. If the passage is a refusal, it only
// explains that to a client that speaks HTTP, and never dials. It may be cancelled.
Task<void> inspect(Flow& flow, egress::Passage passage, net::StreamPtr guest);

}  // namespace airlock::gateway
