#pragma once

#include "api/routing.h"
#include "api/services.h"
#include "net/exchange.h"

namespace airlock::api {

// Passes the request to a port of the sandbox, and the answer back.
Task<void> serve_preview(Services& services, net::Exchange& exchange, Destination destination);

}  // namespace airlock::api
