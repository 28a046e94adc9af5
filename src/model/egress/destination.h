#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "model/egress/address.h"
#include "model/egress/host_name.h"

namespace airlock::egress {

using Host = std::variant<IpAddress, HostName>;

Result<Host> parse_host(std::string_view untrusted);
std::string to_string(const Host& host);

enum class Transport { tcp, udp };

struct Destination {
  Host host;  // A name if the guest dialled an address that the gateway had made up for it.
  uint16_t port = 0;
  Transport transport = Transport::tcp;

  // Whether a Host header or an :authority, with or without its port, says just this.
  bool is_named_by(std::string_view authority) const;
};

}  // namespace airlock::egress
