#pragma once

#include "model/egress/destination.h"
#include "model/egress/policy.h"
#include "net/stream.h"

namespace airlock::gateway {

// Has a SOCKS5 proxy (RFC 1928 and 1929) connect `stream` onward. It has no deadline of its own.
Task<Result<void>> connect_through(net::Stream& stream, egress::UpstreamProxy proxy,
                                   egress::Host host, uint16_t port);

}  // namespace airlock::gateway
