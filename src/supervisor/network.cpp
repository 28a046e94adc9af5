#include "supervisor/network.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <nftables/libnftables.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/file.h"
#include "base/interfaces.h"
#include "base/text.h"
#include "model/egress/address.h"
#include "model/guest_network.h"

namespace airlock::supervisor {
namespace {

using namespace guest_network;

constexpr uint16_t gateway_port = 1;

// The source is checked first: nothing that the guest forges may count as part of a flow.
constexpr auto ruleset = R"(
flush ruleset
table inet airlock {{
  chain prerouting {{
    type filter hook prerouting priority mangle; policy drop;
    meta nfproto != ipv4 drop
    ip saddr != {0} drop
    meta l4proto tcp tproxy ip to :{1} accept
    meta l4proto udp tproxy ip to :{1} accept
  }}
}})";

Result<void> install_rules() {
  const std::unique_ptr<nft_ctx, decltype(&nft_ctx_free)> nft(nft_ctx_new(NFT_CTX_DEFAULT),
                                                              &nft_ctx_free);
  if (!nft) return fail(Code::internal, "nftables cannot be used");
  nft_ctx_buffer_error(nft.get());
  const auto text =
      fmt::format(ruleset, egress::IpAddress::from_v4(guest_address).str(), gateway_port);
  if (nft_run_cmd_from_buffer(nft.get(), text.c_str()) == 0) return ok();
  return fail(Code::internal, "the kernel needs nftables with TPROXY (nft_tproxy): {}",
              split(nft_ctx_get_error_buffer(nft.get()), '\n').front());
}

// `ip route replace local default dev lo`. The route to the guest is narrower, and so still wins.
Result<void> take_every_address() {
  struct {
    nlmsghdr header;
    rtmsg route;
    rtattr attribute;
    uint32_t device;
  } request{
      {sizeof request, RTM_NEWROUTE, NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE},
      {.rtm_family = AF_INET,
       .rtm_table = RT_TABLE_MAIN,
       .rtm_protocol = RTPROT_STATIC,
       .rtm_scope = RT_SCOPE_HOST,
       .rtm_type = RTN_LOCAL},
      {RTA_LENGTH(sizeof(uint32_t)), RTA_OIF},
      if_nametoindex("lo")};
  struct {
    nlmsghdr header;
    nlmsgerr outcome;
  } reply{};
  const Fd kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &reply, sizeof reply, 0) < 0) {
    return fail_errno("add a route");
  }
  if (reply.outcome.error != 0) return wrap(error_from_errno(-reply.outcome.error), "add a route");
  return ok();
}

bool switch_on(const Fd& socket, int level, int option) {
  const int on = 1;
  return setsockopt(socket.get(), level, option, &on, sizeof on) == 0;
}

Result<Fd> transparent_socket(int type) {
  Fd made(socket(AF_INET, type | SOCK_CLOEXEC, 0));
  const sockaddr_in address{AF_INET, htons(gateway_port)};
  const bool ready =
      switch_on(made, SOL_SOCKET, SO_REUSEADDR) && switch_on(made, SOL_IP, IP_TRANSPARENT) &&
      bind(made.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      (type == SOCK_STREAM ? switch_on(made, SOL_TCP, TCP_NODELAY) && listen(made.get(), 1024) == 0
                           : switch_on(made, SOL_IP, IP_RECVORIGDSTADDR));
  if (!ready) return fail_errno("make a transparent socket");
  return made;
}

}  // namespace

Result<Fd> make_tap(uid_t owner) {
  TRY_LET(tap, open_file("/dev/net/tun", O_RDWR));
  ifreq request = interface_request(tap_name);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  if (ioctl(tap.get(), TUNSETIFF, &request) != 0 || ioctl(tap.get(), TUNSETOWNER, owner) != 0 ||
      ioctl(tap.get(), TUNSETPERSIST, 1) != 0) {
    return fail_errno("make a TAP");
  }
  request.ifr_hwaddr.sa_family = ARPHRD_ETHER;
  std::memcpy(request.ifr_hwaddr.sa_data, gateway_mac.data(), gateway_mac.size());
  if (ioctl(tap.get(), SIOCSIFHWADDR, &request) != 0) return fail_errno("set the TAP's address");
  return std::move(tap);
}

Result<void> steer_to_gateway() {
  TRY(install_rules());
  // The rules drop IPv6 in any case. This keeps the kernel from sending its own to the guest.
  std::ignore =
      write_existing(fmt::format("/proc/sys/net/ipv6/conf/{}/disable_ipv6", tap_name), "1");
  TRY(raise_interface("lo"));
  TRY(set_interface_address(tap_name, gateway_address, prefix_bits));
  TRY(take_every_address());
  return raise_interface(tap_name);
}

Result<GuestSockets> make_guest_sockets() {
  TRY_LET(tcp, transparent_socket(SOCK_STREAM));
  TRY_LET(udp, transparent_socket(SOCK_DGRAM));
  Fd raw(socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW));
  if (!raw) return fail_errno("make a raw socket");
  return GuestSockets{std::move(tcp), std::move(udp), std::move(raw)};
}

}  // namespace airlock::supervisor
