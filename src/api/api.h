#pragma once

#include <functional>
#include <string>

#include "control/control.h"
#include "net/exchange.h"

namespace airlock::api {

// What only the server's owner can do.
struct Hooks {
  std::function<Task<Result<void>>()> stop_server;
  std::function<Task<Result<void>>()> keys_revoked;
};

// Answers every route: E2B's control API, envd, and Airlock's own. Sandboxes are also known as
// `<port>-<id>.<domain>`, where the domain may end in a port. The control plane must outlive every
// call of the handler.
net::Handler make_handler(control::Control& control, std::string domain, Hooks hooks);

// All that a node serves over HTTP: /livez, /readyz, and to whoever has the key, the stop.
net::Handler make_node_handler(std::function<Result<void>()> check_ready, std::string admin_key,
                               std::function<Task<Result<void>>()> stop_server);

// Answers every route but /livez with 503, until the handler above can be made.
Task<void> answer_not_ready(net::Exchange& exchange);

}  // namespace airlock::api
