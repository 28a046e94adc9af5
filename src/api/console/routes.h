#pragma once

#include "api/conversation.h"
#include "api/services.h"

// The routes that are there for the web console. For all else it calls those that any client does.
namespace airlock::api {

// The pattern of the route that has this path, if one has.
std::optional<std::string_view> console_route_of(const net::RequestHead& request);

Task<void> serve_console(control::Control& control, Services& services, Conversation& client);

}  // namespace airlock::api
