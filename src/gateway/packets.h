#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gateway/messages.h"

// IPv4 packets for the guest, which must seem to come from whichever address it spoke to. The
// kernel fills in the IP checksum.
namespace airlock::gateway {

// In as many fragments as the guest's link needs; they share `id`, which is not 0.
std::vector<std::string> udp_packets(const Endpoint& from, const Endpoint& guest,
                                     std::string_view payload, uint16_t id);

// Makes the guest's next call on its socket fail at once, as when nothing listens.
std::string port_unreachable(const Endpoint& from, const Endpoint& guest);

}  // namespace airlock::gateway
