#pragma once

#include <map>

#include "gateway/dns/message.h"
#include "gateway/messages.h"
#include "net/stream.h"

namespace airlock::gateway::dns {

// Asks the operator's resolvers. It is the only source of the addresses that names are dialled at.
class Resolver {
 public:
  void use(std::vector<Endpoint> servers) { servers_ = std::move(servers); }

  Task<Result<Reply>> ask(egress::HostName name, uint16_t type);

  // The IPv4 or the IPv6 ones, which may be none.
  Task<Result<std::vector<egress::IpAddress>>> addresses_of(egress::HostName name, Type type);

 private:
  struct Cached {
    std::vector<egress::IpAddress> addresses;
    Deadline until;
  };

  std::vector<Endpoint> servers_;
  size_t preferred_ = 0;  // The last that answered.
  std::map<std::pair<egress::HostName, Type>, Cached> cache_;
};

// Reads one message, as framed() wrote it.
Task<Result<std::string>> read_framed(net::Stream& stream);

}  // namespace airlock::gateway::dns
