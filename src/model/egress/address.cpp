#include "model/egress/address.h"

#include <arpa/inet.h>

#include <cstring>

#include "base/text.h"

namespace airlock::egress {
namespace {

constexpr int v4_offset = 12;
constexpr int v4_prefix_bits = 96;

IpAddress keep_prefix(IpAddress address, int bits) {
  for (uint8_t& byte : address.bytes) {
    if (bits < 8) byte &= bits > 0 ? 0xff << (8 - bits) : 0;
    bits -= 8;
  }
  return address;
}

}  // namespace

Result<IpAddress> IpAddress::parse(std::string_view text) {
  const std::string whole(text);
  if (whole.find('\0') == std::string::npos) {
    in_addr short_form{};
    if (inet_pton(AF_INET, whole.c_str(), &short_form) == 1) {
      return from_v4(ntohl(short_form.s_addr));
    }
    IpAddress address;
    if (inet_pton(AF_INET6, whole.c_str(), address.bytes.data()) == 1) return address;
  }
  return fail(Code::invalid_argument, "\"{}\" is not an IP address", printable(text, 64));
}

IpAddress IpAddress::from_v4(uint32_t host_order) {
  IpAddress address{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
  const uint32_t wire = htonl(host_order);
  std::memcpy(&address.bytes[v4_offset], &wire, sizeof wire);
  return address;
}

bool IpAddress::is_v4() const { return keep_prefix(*this, v4_prefix_bits) == from_v4(0); }

uint32_t IpAddress::v4() const {
  uint32_t wire = 0;
  std::memcpy(&wire, &bytes[v4_offset], sizeof wire);
  return ntohl(wire);
}

std::string IpAddress::str() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return is_v4() ? inet_ntop(AF_INET, &bytes[v4_offset], text.data(), text.size())
                 : inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
}

Result<Cidr> Cidr::parse(std::string_view text) {
  const size_t slash = text.find('/');
  TRY_LET(address, IpAddress::parse(text.substr(0, slash)));
  if (slash == std::string_view::npos) return Cidr{address};

  const int most = text.find(':') < slash ? 128 : 32;
  const auto written = parse_integer<uint8_t>(text.substr(slash + 1));
  if (!written || *written > most) {
    return fail(Code::invalid_argument, "\"{}\" is not a range: after the / goes 0 to {}",
                printable(text, 64), most);
  }
  const auto bits = static_cast<uint8_t>(*written + 128 - most);
  if (*written == 0 && keep_prefix(address, bits) != address) {
    return fail(Code::invalid_argument,
                "\"{}\" would be every address: if that is meant, write 0.0.0.0/0 or ::/0",
                printable(text, 64));
  }
  return Cidr{keep_prefix(address, bits), bits};
}

bool Cidr::contains(const IpAddress& address) const {
  // ::/0 holds the mapped form of every IPv4 address, and nobody who writes it means them.
  return address.is_v4() == first.is_v4() && keep_prefix(address, bits) == first;
}

std::string Cidr::str() const {
  if (bits == 128) return first.str();
  return fmt::format("{}/{}", first.str(), first.is_v4() ? bits - v4_prefix_bits : bits);
}

}  // namespace airlock::egress
