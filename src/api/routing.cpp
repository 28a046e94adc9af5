#include "api/routing.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "net/encoding.h"

namespace airlock::api {
namespace {

using Kind = Destination::Kind;

std::optional<uint16_t> parse_port(std::string_view text) {
  const auto port = parse_integer<uint16_t>(text);
  return port == 0 ? std::nullopt : port;
}

// A proxy in front may change the port, so only names are compared.
std::string name_of(std::string_view host) {
  host = host.substr(0, host.find(':'));
  if (host.ends_with('.')) host.remove_suffix(1);
  return to_lower(host);
}

std::optional<Destination> destination_in_host(std::string_view host, std::string_view domain) {
  const std::string name = name_of(host);
  const size_t dash = name.find('-');
  const size_t dot = name.find('.');
  if (dot == std::string::npos || dash > dot || name.substr(dot + 1) != name_of(domain)) return {};
  const auto port = parse_port(name.substr(0, dash));
  if (!port) return {};
  return Destination{.kind = port == envd_port ? Kind::envd : Kind::preview,
                     .sandbox = name.substr(dash + 1, dot - dash - 1),
                     .port = *port,
                     .by_host = true};
}

bool is_envd_path(const std::vector<std::string>& segments) {
  constexpr std::array<std::string_view, 6> roots = {
      "process.Process", "filesystem.Filesystem", "files", "health", "envs", "metrics"};
  return !segments.empty() && std::ranges::find(roots, segments[0]) != roots.end();
}

Result<Destination> named_by(const net::RequestHead& request, std::string_view domain) {
  const auto& headers = request.headers;
  if (auto named = destination_in_host(headers.get("Host").value_or(""), domain)) return *named;

  // Some SDKs leave a sandbox's routing headers on their control calls.
  const bool for_envd = is_envd_path(request.segments);
  if (!for_envd && headers.get("X-API-KEY")) return Destination{};

  Destination destination;
  if (const auto text = headers.get("E2b-Sandbox-Port")) {
    const auto port = parse_port(*text);
    if (!port) return fail(Code::invalid_argument, "E2b-Sandbox-Port must be from 1 to 65535");
    destination.port = *port;
  }
  if (!for_envd && destination.port == envd_port) return Destination{};
  destination.kind = destination.port == envd_port ? Kind::envd : Kind::preview;
  if (const auto id = headers.get("E2b-Sandbox-Id")) destination.sandbox.emplace(*id);
  return destination;
}

}  // namespace

Result<Destination> destination_of(const net::RequestHead& request, std::string_view domain) {
  TRY_LET(destination, named_by(request, domain));
  if (destination.kind == Kind::preview || net::percent_decode(request.target)) return destination;
  return fail(Code::invalid_argument, "the URL has a % that two hex digits do not follow");
}

std::optional<std::vector<std::string>> match_path(std::string_view pattern,
                                                   const std::vector<std::string>& segments) {
  std::vector<std::string> captures;
  if (pattern == "/" && segments.empty()) return captures;
  auto segment = segments.begin();
  for (const auto expected : split(pattern.substr(1), '/')) {
    if (expected == "*") return captures;
    if (segment == segments.end() || (expected != "{}" && expected != *segment)) return {};
    if (expected == "{}") captures.push_back(*segment);
    ++segment;
  }
  if (segment != segments.end()) return {};
  return captures;
}

std::string_view method_of(const net::RequestHead& request) {
  if (request.method == "HEAD") return "GET";
  return request.method;
}

}  // namespace airlock::api
