#include "gateway/sockets.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include "model/egress/private_addresses.h"
#include "net/address.h"

namespace airlock::gateway {

Endpoint endpoint_of(const sockaddr_in& address) {
  return {egress::IpAddress::from_v4(ntohl(address.sin_addr.s_addr)), ntohs(address.sin_port)};
}

Task<Result<net::StreamPtr>> connect_tcp(Endpoint to) {
  net::Address address{to.address.str(), to.port};
  CO_TRY_LET(socket, co_await net::connect_to(std::move(address)));
  co_return net::socket_stream(co_await this_executor, std::move(socket));
}

Result<Fd> connect_udp(const Endpoint& to) {
  const bool v4 = to.address.is_v4();
  const sockaddr_in short_form{AF_INET, htons(to.port), {htonl(to.address.v4())}};
  sockaddr_in6 long_form{AF_INET6, htons(to.port)};
  std::memcpy(&long_form.sin6_addr, to.address.bytes.data(), to.address.bytes.size());
  const void* address = v4 ? static_cast<const void*>(&short_form) : &long_form;

  Fd udp(socket(v4 ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!udp || connect(udp.get(), static_cast<const sockaddr*>(address),
                      v4 ? sizeof short_form : sizeof long_form) != 0) {
    return fail_errno("make a UDP socket");
  }
  return udp;
}

// No packet is sent. If the kernel cannot be asked, the answer is the one that refuses.
bool is_this_host(const egress::IpAddress& address) {
  if (address.is_v4()) {
    // Unlike bind(), this takes only a local address whatever ip_nonlocal_bind says.
    const Fd probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const in_addr wanted{htonl(address.v4())};
    return setsockopt(probe.get(), IPPROTO_IP, IP_MULTICAST_IF, &wanted, sizeof wanted) == 0 ||
           errno != EADDRNOTAVAIL;
  }
  // The source that is chosen for a local IPv6 address is that address.
  const auto probe = connect_udp({address, dns_port});
  if (!probe) return errno != ENETUNREACH && errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL;
  sockaddr_in6 source{};
  socklen_t size = sizeof source;
  return getsockname(probe->get(), reinterpret_cast<sockaddr*>(&source), &size) != 0 ||
         std::memcmp(&source.sin6_addr, address.bytes.data(), address.bytes.size()) == 0;
}

egress::Verdict vet_dialling(const std::vector<egress::Cidr>& allow_private,
                             const egress::IpAddress& address) {
  return vet_address(allow_private,
                     {address, is_this_host(address) || is_this_host(final_address(address))});
}

Task<Result<Fd>> accept_next(AsyncFd& listener) {
  for (;;) {
    Fd accepted(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (accepted) co_return accepted;
    if (errno == EAGAIN) {
      CO_TRY(co_await listener.wait_readable());
    } else {
      co_await sleep_for(10ms);  // Out of descriptors or memory, for now.
    }
  }
}

}  // namespace airlock::gateway
