#pragma once

#include "api/conversation.h"
#include "api/routing.h"
#include "api/services.h"

namespace airlock::api {

// Answers a request that is addressed to a sandbox. In E2B that is envd's job, inside the guest;
// here its protocol and its tokens end on the host.
Task<void> serve_sandbox(Services& services, Conversation& client, Destination destination);

// After these, Code::not_found is about a file, a process or a port, and Code::gone about the
// sandbox.
Result<Sandbox> missing_as_gone(Result<Sandbox> found);
Task<Result<Sandbox>> find_named(Services& services, std::string name);

// SDKs know a dead sandbox by this status and these words.
net::Response sandbox_not_found(const Destination& destination);

}  // namespace airlock::api
