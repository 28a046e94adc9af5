#include "base/interfaces.h"

#include <net/route.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <bit>

#include "base/fd.h"

namespace airlock {
namespace {

bool ask_kernel(unsigned long operation, void* argument) {
  const Fd control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ioctl(control.get(), operation, argument) == 0;
}

sockaddr generic(uint32_t address) {
  return std::bit_cast<sockaddr>(sockaddr_in{AF_INET, 0, {htonl(address)}});
}

}  // namespace

ifreq interface_request(std::string_view name) {
  ifreq request{};
  name.copy(request.ifr_name, sizeof request.ifr_name - 1);
  return request;
}

Result<void> raise_interface(std::string_view name) {
  ifreq request = interface_request(name);
  const bool found = ask_kernel(SIOCGIFFLAGS, &request);
  request.ifr_flags |= IFF_UP;
  if (!found || !ask_kernel(SIOCSIFFLAGS, &request)) return fail_errno("bring up {}", name);
  return ok();
}

Result<void> set_interface_address(std::string_view name, uint32_t address, int prefix_bits) {
  ifreq own = interface_request(name);
  ifreq mask = own;
  own.ifr_addr = generic(address);
  mask.ifr_netmask = generic(UINT32_MAX << (32 - prefix_bits));
  if (!ask_kernel(SIOCSIFADDR, &own) || !ask_kernel(SIOCSIFNETMASK, &mask)) {
    return fail_errno("give {} its address", name);
  }
  return ok();
}

Result<void> add_default_route(uint32_t gateway) {
  rtentry route{.rt_dst = generic(0),
                .rt_gateway = generic(gateway),
                .rt_genmask = generic(0),
                .rt_flags = RTF_UP | RTF_GATEWAY};
  if (!ask_kernel(SIOCADDRT, &route)) return fail_errno("add the default route");
  return ok();
}

}  // namespace airlock
