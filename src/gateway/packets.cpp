#include "gateway/packets.h"

#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>

namespace airlock::gateway {
namespace {

constexpr size_t fragment_bytes = 1480;

template <class Header>
std::string bytes_of(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

std::string ip_packet(const Endpoint& from, const Endpoint& to, uint8_t protocol,
                      std::string_view payload, uint16_t id = 0, uint16_t fragment = 0) {
  iphdr header{};
  header.version = 4;
  header.ihl = sizeof header / 4;
  header.tot_len = htons(sizeof header + payload.size());
  header.id = htons(id);
  header.frag_off = htons(fragment);
  header.ttl = IPDEFTTL;
  header.protocol = protocol;
  header.saddr = htonl(from.address.v4());
  header.daddr = htonl(to.address.v4());
  return bytes_of(header).append(payload);
}

// Its checksum is optional, and the link is memory.
std::string udp_header(const Endpoint& from, const Endpoint& to, size_t payload_bytes) {
  udphdr header{};
  header.source = htons(from.port);
  header.dest = htons(to.port);
  header.len = htons(sizeof header + payload_bytes);
  return bytes_of(header);
}

uint16_t checksum(std::string_view even_bytes) {
  uint32_t sum = 0;
  for (size_t at = 0; at < even_bytes.size(); ++at) {
    sum += static_cast<uint8_t>(even_bytes[at]) << (at % 2 == 0 ? 8 : 0);
  }
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16);
  return ~sum;
}

}  // namespace

std::vector<std::string> udp_packets(const Endpoint& from, const Endpoint& guest,
                                     std::string_view payload, uint16_t id) {
  const std::string whole = udp_header(from, guest, payload.size()).append(payload);
  std::vector<std::string> packets;
  for (size_t at = 0; at < whole.size(); at += fragment_bytes) {
    const uint16_t more = at + fragment_bytes < whole.size() ? IP_MF : 0;
    packets.push_back(ip_packet(from, guest, IPPROTO_UDP,
                                std::string_view(whole).substr(at, fragment_bytes), id,
                                more | at / 8));
  }
  return packets;
}

std::string port_unreachable(const Endpoint& from, const Endpoint& guest) {
  const auto quoted = ip_packet(guest, from, IPPROTO_UDP, udp_header(guest, from, 0));
  icmphdr header{.type = ICMP_DEST_UNREACH, .code = ICMP_PORT_UNREACH};
  header.checksum = htons(checksum(bytes_of(header) + quoted));
  return ip_packet(from, guest, IPPROTO_ICMP, bytes_of(header) + quoted);
}

}  // namespace airlock::gateway
