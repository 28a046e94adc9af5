#include "api/ports/preview_rules.h"

#include <algorithm>

#include "api/routing.h"
#include "base/digest.h"
#include "base/text.h"

namespace airlock::api {
namespace {

constexpr auto token_header = "E2b-Traffic-Access-Token";
constexpr size_t max_https_ports = 64;

std::string masked_host(std::string mask, uint16_t port) {
  constexpr std::string_view placeholder = "${PORT}";
  for (size_t at = mask.find(placeholder); at != std::string::npos; at = mask.find(placeholder)) {
    mask.replace(at, placeholder.size(), std::to_string(port));
  }
  return mask;
}

std::string read_mask(Fields& fields) {
  std::string mask(trim(fields.string("maskRequestHost").value_or("")));
  if (mask.size() > 255 ||
      to_lower(masked_host(mask, 1))
              .find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:[]") !=
          std::string::npos) {
    fields.reject("maskRequestHost",
                  "must be a host with an optional port, such as localhost:${PORT}");
  }
  return mask;
}

std::vector<uint16_t> read_https_ports(Fields& fields) {
  if (!fields.has("httpsPorts")) return {};
  const auto is_port = [](const json::value& item) {
    return item.is_int64() && item.get_int64() >= 1 && item.get_int64() <= UINT16_MAX &&
           item.get_int64() != envd_port;
  };
  const auto* list = fields.find("httpsPorts")->if_array();
  if (list == nullptr || list->size() > max_https_ports || !std::ranges::all_of(*list, is_port)) {
    fields.reject("httpsPorts", fmt::format("must be a list of up to {} ports, and not {}",
                                            max_https_ports, envd_port));
    return {};
  }
  std::vector<uint16_t> ports;
  for (const auto& item : *list) ports.push_back(static_cast<uint16_t>(item.get_int64()));
  return ports;
}

void remove_all(net::Headers& headers, std::initializer_list<std::string_view> names) {
  for (const auto name : names) headers.remove(name);
}

}  // namespace

Result<Previews> parse_previews(const json::object& body, bool public_by_default) {
  Fields fields(body);
  Fields network = fields.object("network");
  Previews previews{network.boolean("allowPublicTraffic").value_or(public_by_default),
                    network.boolean("exposeLocalhostPorts").value_or(true), read_mask(network),
                    read_https_ports(network)};
  TRY(fields.check());
  return previews;
}

void add_previews(json::object& network, const Previews& previews) {
  const auto& ports = previews.https_ports;
  network["allowPublicTraffic"] = previews.is_public;
  if (!previews.loopback) network["exposeLocalhostPorts"] = false;
  if (!previews.host_mask.empty()) network["maskRequestHost"] = previews.host_mask;
  if (!ports.empty()) network["httpsPorts"] = json::array(ports.begin(), ports.end());
}

std::string traffic_token(const Sandbox& sandbox) {
  return to_hex(hmac_sha256(sandbox.access_token, "traffic"));
}

Result<void> check_visitor(const Sandbox& sandbox, const net::Headers& headers) {
  if (sandbox.previews.is_public) return ok();
  const auto token = headers.get(token_header);
  if (token && secrets_equal(*token, traffic_token(sandbox))) return ok();
  return fail(Code::forbidden, "this sandbox's previews are not public, and the {} header is {}",
              token_header, token ? "wrong" : "missing");
}

bool asks_for_upgrade(const net::Headers& headers) {
  return headers.lists("Connection", "upgrade") && headers.get("Upgrade");
}

net::Headers headers_for_guest(net::Headers headers, const Previews& previews, uint16_t port,
                               bool secure) {
  if (!asks_for_upgrade(headers)) headers.remove("Upgrade");
  remove_all(headers,
             {"Keep-Alive", "TE", "Trailer", "Expect", "Proxy-Authorization", "Proxy-Connection"});
  // These are Airlock's, and a key must never reach a guest.
  remove_all(headers, {"X-API-KEY", token_header, "E2b-Sandbox-Id", "E2b-Sandbox-Port"});
  // A proxy in front knows better.
  if (!headers.get("X-Forwarded-Proto"))
    headers.add("X-Forwarded-Proto", secure ? "https" : "http");
  if (!previews.host_mask.empty()) {
    headers.set("X-Forwarded-Host", std::string(headers.get("Host").value_or("")));
    headers.set("Host", masked_host(previews.host_mask, port));
  }
  return headers;
}

net::Headers headers_for_visitor(net::Headers headers, PreviewOrigin origin) {
  remove_all(headers, {"Keep-Alive", "Trailer"});
  if (origin == PreviewOrigin::own) return headers;
  // Nothing of the guest's may run in that origin, or leave a mark on it.
  remove_all(headers, {"Set-Cookie", "Clear-Site-Data", "Alt-Svc", "Strict-Transport-Security",
                       "NEL", "Report-To", "Reporting-Endpoints"});
  headers.set("Cache-Control", "no-store");
  headers.set("Content-Security-Policy", "sandbox");
  headers.set("Access-Control-Allow-Origin", "*");
  return headers;
}

}  // namespace airlock::api
