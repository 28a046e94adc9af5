#include "model/egress/private_addresses.h"

#include <algorithm>
#include <vector>

namespace airlock::egress {
namespace {

Cidr range(std::string_view text) { return Cidr::parse(text).value(); }

IpAddress v4_at(const IpAddress& address, size_t offset) {
  IpAddress inner = IpAddress::from_v4(0);
  std::copy_n(&address.bytes[offset], 4, &inner.bytes[12]);
  return inner;
}

}  // namespace

IpAddress final_address(const IpAddress& address) {
  static const Cidr nat64 = range("64:ff9b::/96");
  static const Cidr six_to_four = range("2002::/16");
  if (nat64.contains(address)) return v4_at(address, 12);
  return six_to_four.contains(address) ? v4_at(address, 2) : address;
}

bool is_private(const IpAddress& address) {
  static const Cidr global_ipv6 = range("2000::/3");
  static const std::vector<Cidr> special = {
      range("0.0.0.0/8"),     range("10.0.0.0/8"),     range("100.64.0.0/10"),
      range("127.0.0.0/8"),   range("169.254.0.0/16"), range("172.16.0.0/12"),
      range("192.0.0.0/24"),  range("192.88.99.0/24"), range("192.168.0.0/16"),
      range("198.18.0.0/15"), range("224.0.0.0/3"),
      range("168.63.129.16"),  // Azure's platform services, at an address that looks public.
      range("2001::/23"),      // Teredo, among others.
  };
  const IpAddress end = final_address(address);
  if (!end.is_v4() && !global_ipv6.contains(end)) return true;
  return std::ranges::any_of(special, [&](const Cidr& each) { return each.contains(end); });
}

}  // namespace airlock::egress
