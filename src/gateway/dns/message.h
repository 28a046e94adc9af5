#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/egress/address.h"
#include "model/egress/host_name.h"

// DNS messages. ldns reads them; the few that we write are a header, a question and an address.
namespace airlock::gateway::dns {

enum Type : uint16_t { a = 1, aaaa = 28, svcb = 64, https = 65 };
enum class Status : uint8_t { fine = 0, failed = 2, no_such_name = 3, refused = 5 };

struct Query {
  uint16_t id = 0;
  std::string name;       // With whatever is not plain escaped.
  std::string wire_name;  // As it was spelled, since the reply must repeat it.
  uint16_t type = 0;
  size_t udp_limit = 512;
};

// A plain query with one question, in the class IN.
Result<Query> parse_query(std::string_view packet);

// It holds the name and the type, and nothing else of what a guest sent.
std::string make_query(uint16_t id, const egress::HostName& name, uint16_t type);

std::string make_reply(const Query& query, Status status,
                       std::optional<egress::IpAddress> address = std::nullopt);

// Tells the client to ask again by TCP.
std::string make_truncated_reply(const Query& query);

struct Reply {
  std::string packet;
  Status status = Status::fine;
  bool truncated = false;
  std::vector<egress::IpAddress> addresses;
  uint32_t seconds_to_live = 0;
};

// Refuses one that does not answer `query`, which make_query() made.
Result<Reply> parse_reply(std::string_view packet, std::string_view query);

// A resolver's reply to the same question, as the reply to this query.
std::string readdress(const Reply& reply, const Query& query);

// With its length in front, as TCP carries it.
std::string framed(std::string_view packet);

}  // namespace airlock::gateway::dns
