#pragma once

#include <functional>

#include "net/client.h"

namespace airlock::api::mcp {

// Gives false once it has had enough.
using BodySink = std::function<bool(std::string_view)>;

// One request to a program in a guest, on a connection of its own. It has no deadline.
Task<Result<net::ResponseHead>> ask_over(net::Stream& connection, uint16_t port,
                                         net::Request request, BodySink take);

}  // namespace airlock::api::mcp
