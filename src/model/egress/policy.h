#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/egress/address.h"
#include "model/egress/host_name.h"

// What a sandbox may reach. docs/network.md explains it.
namespace airlock::egress {

struct Rule {
  std::variant<Cidr, HostPattern> target;
  std::vector<uint16_t> ports;             // Empty: 80 and 443, or all for a plain address.
  std::vector<std::string> methods;        // Empty: all.
  std::vector<std::string> path_prefixes;  // Empty: all.
  bool pass_through = false;               // TLS is not terminated; only SNI is checked.

  bool limits_requests() const { return !methods.empty() || !path_prefixes.empty(); }
  bool covers_port(uint16_t port) const;
  bool operator==(const Rule&) const = default;
};

// Sets headers on requests to a host. It grants no access.
struct HeaderRule {
  HostPattern host;
  std::map<std::string, std::string> headers;
  bool operator==(const HeaderRule&) const = default;
};

// SOCKS5, for the TCP connections that the policy has let through.
struct UpstreamProxy {
  std::string host;  // A name or an address.
  uint16_t port = 0;
  std::string username;
  std::string password;
  bool tls = false;
  std::string server_name;
  std::string ca_certificate;
  bool operator==(const UpstreamProxy&) const = default;
};

// As constructed: no network.
struct Policy {
  bool open = false;  // Whether what no rule names is let through.
  std::vector<Rule> allow;
  std::vector<Cidr> deny;  // `allow` beats it.
  std::vector<HeaderRule> header_rules;
  std::optional<UpstreamProxy> proxy;
  bool operator==(const Policy&) const = default;
};

// All that a gateway enforces for its sandbox: whatever passes, both policies allow.
struct Rights {
  Policy policy;
  std::optional<Policy> ceiling;   // The project's.
  uint64_t revision = 0;           // Rises with each change of any part.
  std::vector<Rule> secret_hosts;  // Of the secrets that are attached to the sandbox.
  // One for each secret that it may use. An exchange is cut when one that it used is taken away.
  std::vector<std::string> grants;
  bool operator==(const Rights&) const = default;
};

inline constexpr uint16_t http_port = 80;
inline constexpr uint16_t https_port = 443;

inline bool Rule::covers_port(uint16_t port) const {
  if (!ports.empty()) return std::ranges::count(ports, port) > 0;
  return port == http_port || port == https_port ||
         (std::holds_alternative<Cidr>(target) && !limits_requests());
}

}  // namespace airlock::egress
