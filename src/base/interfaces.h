#pragma once

#include <net/if.h>

#include <cstdint>
#include <string_view>

#include "base/result.h"

// Network interfaces of the caller's namespace. Addresses are IPv4, in host order.
namespace airlock {

ifreq interface_request(std::string_view name);

Result<void> raise_interface(std::string_view name);
Result<void> set_interface_address(std::string_view name, uint32_t address, int prefix_bits);
Result<void> add_default_route(uint32_t gateway);

}  // namespace airlock
