#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::egress {

// IPv4 is held in its mapped form, so the two spellings of one address are equal.
struct IpAddress {
  std::array<uint8_t, 16> bytes{};

  // Four decimal numbers, or IPv6. Short, octal and hexadecimal forms are refused.
  static Result<IpAddress> parse(std::string_view text);
  static IpAddress from_v4(uint32_t host_order);

  bool is_v4() const;
  uint32_t v4() const;
  std::string str() const;
  auto operator<=>(const IpAddress&) const = default;
};

struct Cidr {
  IpAddress first;
  uint8_t bits = 128;  // Of the 128: an IPv4 /24 has 120.

  // A lone address is a range of one.
  static Result<Cidr> parse(std::string_view text);

  bool contains(const IpAddress& address) const;
  bool contains(const Cidr& other) const { return bits <= other.bits && contains(other.first); }
  std::string str() const;
  auto operator<=>(const Cidr&) const = default;
};

// 0.0.0.0/0
inline Cidr all_of_ipv4() { return {IpAddress::from_v4(0), 96}; }

}  // namespace airlock::egress
