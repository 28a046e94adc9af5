#pragma once

#include "api/conversation.h"
#include "api/services.h"

namespace airlock::api {

// MCP's streamable HTTP. Each request stands alone, so any replica can serve it.
Task<Result<void>> serve_mcp(Services& services, Conversation& client);

}  // namespace airlock::api
