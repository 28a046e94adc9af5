#include "gateway/dns/message.h"

// Or ldns would define bool as a char.
#include <cstdbool>
#define HAVE_STDBOOL_H 1
#include <ldns/ldns.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace airlock::gateway::dns {
namespace {

using Packet = std::unique_ptr<ldns_pkt, decltype(&ldns_pkt_free)>;

constexpr size_t header_bytes = 12;
constexpr uint16_t class_in = 1;
constexpr uint16_t recursion_desired = 0x0100;
constexpr uint16_t recursive_reply = 0x8180;
constexpr uint16_t truncated = 0x0200;
constexpr uint16_t name_of_question = 0xc00c;
constexpr uint16_t unfragmented_bytes = 1232;

// Short, since after a change of policy the name may need another address.
constexpr uint16_t invented_seconds_to_live = 5;

std::string words(std::initializer_list<uint16_t> numbers) {
  std::string bytes;
  for (const uint16_t number : numbers) {
    bytes += {static_cast<char>(number >> 8), static_cast<char>(number)};
  }
  return bytes;
}

Result<Packet> parse_packet(std::string_view bytes) {
  ldns_pkt* parsed = nullptr;
  if (bytes.size() < header_bytes ||
      ldns_wire2pkt(&parsed, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()) !=
          LDNS_STATUS_OK) {
    return fail(Code::protocol, "this is not a DNS message");
  }
  return Packet(parsed, &ldns_pkt_free);
}

std::string_view bytes_of(const ldns_rdf* field) {
  return {reinterpret_cast<const char*>(ldns_rdf_data(field)), ldns_rdf_size(field)};
}

std::optional<egress::IpAddress> address_in(const ldns_rr* record) {
  const bool v4 = ldns_rr_get_type(record) == LDNS_RR_TYPE_A;
  if ((!v4 && ldns_rr_get_type(record) != LDNS_RR_TYPE_AAAA) || ldns_rr_rd_count(record) != 1) {
    return std::nullopt;
  }
  const auto bytes = bytes_of(ldns_rr_rdf(record, 0));
  if (bytes.size() != (v4 ? 4 : 16)) return std::nullopt;
  auto address = egress::IpAddress::from_v4(0);
  std::ranges::copy_backward(bytes, address.bytes.end());
  return address;
}

std::string start_reply(const Query& query, uint16_t flags, uint16_t answers) {
  return words({query.id, static_cast<uint16_t>(recursive_reply | flags), 1, answers, 0, 0}) +
         query.wire_name + words({query.type, class_in});
}

}  // namespace

Result<Query> parse_query(std::string_view packet) {
  // Records would cost time to read, and a query needs none but EDNS's.
  constexpr size_t max_query_bytes = 1024;
  TRY_LET(parsed, parse_packet(packet.substr(0, max_query_bytes)));
  const ldns_rr* question = ldns_rr_list_rr(ldns_pkt_question(parsed.get()), 0);
  if (ldns_pkt_qr(parsed.get()) || ldns_pkt_get_opcode(parsed.get()) != LDNS_PACKET_QUERY ||
      ldns_pkt_qdcount(parsed.get()) != 1 || ldns_rr_get_class(question) != LDNS_RR_CLASS_IN) {
    return fail(Code::protocol, "this is not a plain DNS query");
  }
  const std::unique_ptr<char, decltype(&std::free)> name(ldns_rdf2str(ldns_rr_owner(question)),
                                                         &std::free);
  if (!name) return fail(Code::protocol, "the name in a DNS query is malformed");
  return Query{ldns_pkt_id(parsed.get()), name.get(),
               std::string(bytes_of(ldns_rr_owner(question))),
               static_cast<uint16_t>(ldns_rr_get_type(question)),
               std::clamp<size_t>(ldns_pkt_edns_udp_size(parsed.get()), Query().udp_limit,
                                  unfragmented_bytes)};
}

std::string make_query(uint16_t id, const egress::HostName& name, uint16_t type) {
  std::string packet = words({id, recursion_desired, 1, 0, 0, 0});
  for (const auto label : split(name.str(), '.')) {
    packet.append(1, static_cast<char>(label.size())).append(label);
  }
  return packet + '\0' + words({type, class_in});
}

std::string make_reply(const Query& query, Status status,
                       std::optional<egress::IpAddress> address) {
  std::string reply = start_reply(query, static_cast<uint16_t>(status), address ? 1 : 0);
  if (!address) return reply;
  return reply +
         words({name_of_question, a, class_in, 0, invented_seconds_to_live, 4,
                static_cast<uint16_t>(address->v4() >> 16), static_cast<uint16_t>(address->v4())});
}

std::string make_truncated_reply(const Query& query) { return start_reply(query, truncated, 0); }

Result<Reply> parse_reply(std::string_view packet, std::string_view query) {
  TRY_LET(parsed, parse_packet(packet));
  const auto question = query.substr(header_bytes);
  if (!ldns_pkt_qr(parsed.get()) || ldns_pkt_qdcount(parsed.get()) != 1 ||
      packet.substr(0, 2) != query.substr(0, 2) ||
      to_lower(packet.substr(header_bytes, question.size())) != to_lower(question)) {
    return fail(Code::protocol, "the reply is to another question");
  }
  Reply reply{.packet = std::string(packet),
              .status = static_cast<Status>(ldns_pkt_get_rcode(parsed.get())),
              .truncated = ldns_pkt_tc(parsed.get()),
              .seconds_to_live = UINT32_MAX};
  const ldns_rr_list* answers = ldns_pkt_answer(parsed.get());
  for (size_t at = 0; at < ldns_rr_list_rr_count(answers); ++at) {
    const ldns_rr* record = ldns_rr_list_rr(answers, at);
    reply.seconds_to_live = std::min(reply.seconds_to_live, ldns_rr_ttl(record));
    if (const auto address = address_in(record)) reply.addresses.push_back(*address);
  }
  return reply;
}

std::string readdress(const Reply& reply, const Query& query) {
  std::string packet = reply.packet;
  packet.replace(0, 2, words({query.id}));
  return packet.replace(header_bytes, query.wire_name.size(), query.wire_name);
}

std::string framed(std::string_view packet) {
  return words({static_cast<uint16_t>(packet.size())}).append(packet);
}

}  // namespace airlock::gateway::dns
