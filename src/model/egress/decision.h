#pragma once

#include <optional>
#include <string>

#include "base/clock.h"
#include "base/json.h"

namespace airlock::egress {

// One line of a sandbox's egress log.
struct Decision {
  WallTime at;
  bool allowed = false;
  std::string protocol;  // dns, tcp, udp, tls or http
  std::string host;      // A name, or else an address.
  uint16_t port = 0;
  std::string method;
  std::string path;    // Without its query.
  std::string reason;  // A stable word, such as "not-listed".
  uint64_t count = 1;  // Repeats are folded into one line.
};

// A guest chose some of its text. Both of these leave only printable ASCII, of bounded length.
json::object to_json(const Decision& decision);
Result<Decision> parse_decision(const json::object& object);

// The rule, as text, that would have let a refused attempt through; nothing if no rule of the
// sandbox's own would. It may hold spaces, so quote it for a shell.
std::optional<std::string> rule_that_allows(const Decision& refusal);

}  // namespace airlock::egress
