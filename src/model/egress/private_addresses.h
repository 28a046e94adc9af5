#pragma once

#include "model/egress/address.h"

namespace airlock::egress {

// The IPv4 address that a NAT64 or 6to4 address leads to; any other address as it is.
IpAddress final_address(const IpAddress& address);

// Whatever is not one host on the internet: loopback, private, link-local, multicast, reserved.
bool is_private(const IpAddress& address);

}  // namespace airlock::egress
