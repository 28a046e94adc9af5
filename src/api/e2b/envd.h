#pragma once

#include "api/conversation.h"
#include "api/routing.h"
#include "api/services.h"

namespace airlock::api {

// Answers a request that is addressed to a sandbox. In E2B that is envd's job, inside the guest;
// here its protocol and its tokens end on the host.
Task<void> serve_sandbox(Services& services, Conversation& client, Destination destination);

}  // namespace airlock::api
