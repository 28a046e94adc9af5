#include "guest/system/connections.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <vector>

#include "base/fd.h"
#include "model/guest_network.h"

namespace airlock::guest {
namespace {

// Not listeners, nor those that only wait out their close.
constexpr uint32_t live_states = 1U << TCP_ESTABLISHED | 1U << TCP_SYN_SENT | 1U << TCP_FIN_WAIT1 |
                                 1U << TCP_FIN_WAIT2 | 1U << TCP_CLOSE_WAIT;

Result<void> ask(const Fd& kernel, uint16_t type, uint16_t flags, const inet_diag_req_v2& about) {
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{sizeof request, type, static_cast<uint16_t>(NLM_F_REQUEST | flags)}, about};
  if (send(kernel.get(), &request, sizeof request, 0) < 0) return fail_errno("ask about sockets");
  return ok();
}

// The NIC has one address and no IPv6, so all that leaves has that as its source.
bool leads_outside(const inet_diag_msg& socket) {
  const size_t v4 = socket.idiag_family == AF_INET ? 0 : 3;
  const uint32_t own = htonl(guest_network::guest_address);
  const uint32_t peer = socket.id.idiag_dst[v4];
  return socket.id.idiag_src[v4] == own && peer != own && ntohl(peer) >> 24 != IN_LOOPBACKNET;
}

Result<std::vector<inet_diag_sockid>> list_outside(const Fd& kernel, uint8_t family) {
  TRY(ask(kernel, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP,
          {.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = live_states}));
  std::vector<inet_diag_sockid> found;
  alignas(nlmsghdr) std::array<char, 8192> buffer;
  for (;;) {
    // The kernel writes each part of a dump before the read returns.
    ssize_t left = recv(kernel.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (left < 0) return fail_errno("list sockets");
    for (auto* message = reinterpret_cast<nlmsghdr*>(buffer.data()); NLMSG_OK(message, left);
         message = NLMSG_NEXT(message, left)) {
      if (message->nlmsg_type == NLMSG_DONE) return found;
      if (message->nlmsg_type == NLMSG_ERROR) return fail(Code::unsupported, "list sockets");
      inet_diag_msg socket;
      std::memcpy(&socket, NLMSG_DATA(message), sizeof socket);
      if (leads_outside(socket)) found.push_back(socket.id);
    }
  }
}

}  // namespace

Result<void> reset_outside_connections() {
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    const Fd kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
    if (!kernel) return fail_errno("ask about sockets");
    TRY_LET(connections, list_outside(kernel, family));
    for (const auto& id : connections) {
      TRY(ask(kernel, SOCK_DESTROY, 0,
              {.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .id = id}));
    }
  }
  return ok();
}

}  // namespace airlock::guest
