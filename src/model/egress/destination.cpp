#include "model/egress/destination.h"

#include "base/text.h"

namespace airlock::egress {

Result<Host> parse_host(std::string_view untrusted) {
  if (const auto address = IpAddress::parse(untrusted)) return *address;
  TRY_LET(name, HostName::parse(untrusted));
  return std::move(name);
}

std::string to_string(const Host& host) {
  return std::visit([](const auto& either) -> std::string { return either.str(); }, host);
}

bool Destination::is_named_by(std::string_view authority) const {
  const size_t colon = authority.find(':');
  if (colon != std::string_view::npos && authority.substr(colon + 1) != std::to_string(port)) {
    return false;
  }
  const auto* name = std::get_if<HostName>(&host);
  if (name != nullptr && name->str() == authority.substr(0, colon)) return true;
  const auto named = parse_host(authority.substr(0, colon));
  return named && *named == host;
}

}  // namespace airlock::egress
