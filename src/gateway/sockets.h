#pragma once

#include <netinet/in.h>

#include "gateway/messages.h"
#include "model/egress/judge.h"
#include "net/stream.h"

// The gateway's own sockets, on the host's network. Nothing here asks whether it is allowed.
namespace airlock::gateway {

Endpoint endpoint_of(const sockaddr_in& address);

Task<Result<net::StreamPtr>> connect_tcp(Endpoint to);
Result<Fd> connect_udp(const Endpoint& to);

// Asks the kernel, so it holds for an address that the host took on a moment ago.
bool is_this_host(const egress::IpAddress& address);

// What the operator allows, of an address that this host is about to dial.
egress::Verdict vet_dialling(const std::vector<egress::Cidr>& allow_private,
                             const egress::IpAddress& address);

Task<Result<Fd>> accept_next(AsyncFd& listener);

}  // namespace airlock::gateway
