#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/egress/destination.h"
#include "model/egress/policy.h"

// Every decision of a gateway, as pure functions.
namespace airlock::egress {

struct Verdict {
  bool allowed = false;
  std::string_view reason;  // For Decision::reason.
  std::string explanation;  // Of a refusal, for the guest: the host, and the rule that it lacks.
};

enum class Lookup {
  forward,  // The question goes to the host's resolvers.
  invent,   // The name gets a made-up address, and is looked up when a connection comes.
  refuse,   // Nothing is looked up, and the name's address leads only to a refusal.
};
Lookup judge_lookup(const Rights& rights, const HostName& name);

// From the least that is checked to the most.
enum class Handling {
  splice,        // Bytes pass untouched.
  pass_through,  // SNI is checked, then bytes pass untouched.
  inspect,       // Each request is judged, inside TLS if there is any.
};
struct Passage {
  Verdict verdict;
  Handling handling = Handling::splice;
};
Passage judge_connection(const Rights& rights, const Destination& destination);

// An address that is about to be dialled: a destination's own, or one that its name resolved to.
struct Dialled {
  IpAddress address;
  bool is_this_host = false;
};

// What the operator allows: the last check before any socket is connected.
Verdict vet_address(const std::vector<Cidr>& allow_private, const Dialled& dialled);

// What the rights allow of the address behind an allowed destination.
Verdict judge_address(const Rights& rights, const Destination& destination,
                      const IpAddress& address);

// Whether the rights allow the destination by its name, whatever address that has.
bool is_allowed_by_name(const Rights& rights, const Destination& destination);

struct RequestVerdict {
  Verdict verdict;
  std::string path;      // To forward: the one that was judged.
  bool limited = false;  // It passed by its method or path, which no header may then override.
};
RequestVerdict judge_request(const Rights& rights, const Destination& destination,
                             std::string_view method, std::string_view path);

// The headers to set on each request to the host.
std::map<std::string, std::string> headers_for(const Rights& rights, const Host& host);

// The secrets that its rules refer to.
std::set<std::string> references_of(const Policy& policy);
// Whether each request there is put to control, which may add secrets to it.
bool involves_secrets(const Rights& rights, const Destination& destination);

// The rule, as text, that allows a destination. With a method and a path, for those alone.
std::string rule_for(const Destination& destination, std::string_view method = "",
                     std::string_view path = "");

}  // namespace airlock::egress
