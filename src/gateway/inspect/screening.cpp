#include "gateway/inspect/screening.h"

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "base/text.h"
#include "model/secrets/names.h"

namespace airlock::gateway {
namespace {

using Names = std::span<const std::string_view>;

constexpr auto host_overrides = std::to_array<std::string_view>(
    {"x-forwarded-host", "x-host", "x-forwarded-server", "forwarded"});
constexpr auto request_overrides =
    std::to_array<std::string_view>({"x-http-method-override", "x-http-method", "x-method-override",
                                     "x-original-url", "x-rewrite-url"});
constexpr auto hop_by_hop = std::to_array<std::string_view>(
    {"connection", "keep-alive", "proxy-connection", "upgrade", "http2-settings"});

// Servers that go by CGI's names cannot tell - from _.
char plain(char c) {
  if (c >= 'A' && c <= 'Z') return static_cast<char>(c - 'A' + 'a');
  return c == '_' ? '-' : c;
}

void remove_all(net::Headers& headers, Names unwanted) {
  headers.remove_if([&](std::string_view name) {
    return std::ranges::any_of(
        unwanted, [&](auto each) { return std::ranges::equal(name, each, {}, plain, plain); });
  });
}

void remove_hop_by_hop(net::Headers& headers) {
  const auto always_is = [](std::string_view name) {
    return std::ranges::any_of(hop_by_hop,
                               [&](auto each) { return net::equals_ignoring_case(name, each); });
  };
  std::set<std::string> listed;
  for (const auto& [name, value] : headers) {
    if (!net::equals_ignoring_case(name, "connection") || always_is(value)) continue;
    for (const auto each : split(value, ',')) listed.insert(to_lower(trim(each)));
  }
  headers.remove_if([&](std::string_view name) {
    return always_is(name) || (!listed.empty() && listed.contains(to_lower(name)));
  });
}

// curl sends UTF-8 in a query as it was typed.
std::string in_ascii(std::string_view target) {
  std::string text;
  for (const char c : target) {
    const auto byte = static_cast<uint8_t>(c);
    if (byte < 0x80) {
      text += c;
    } else {
      text += fmt::format("%{:02X}", byte);
    }
  }
  return text;
}

}  // namespace

Refusal refusal_of(const egress::Verdict& verdict) {
  return {403, std::string(verdict.reason), verdict.explanation};
}

Refusal malformed_request(std::string explanation) {
  return {400, "malformed", "The request is malformed: " + std::move(explanation)};
}

Refusal refusal_of(const Error& error, const egress::Destination& destination) {
  const auto place = fmt::format("{} port {}", to_string(destination.host), destination.port);
  if (error.code == Code::forbidden) {
    return {403, "address", fmt::format("{} is refused. {}", place, error.message)};
  }
  return {502, error.code == Code::unauthenticated ? "certificate" : "unreachable",
          fmt::format("The policy allows {}, but it cannot be reached: {}", place, error.message)};
}

net::Response response_for(const Refusal& refusal) {
  net::Response response{refusal.status,
                         {{"Content-Type", "text/plain; charset=utf-8"},
                          {"X-Content-Type-Options", "nosniff"},
                          {"Cache-Control", "no-store"},
                          {"X-Airlock-Reason", refusal.reason}},
                         fmt::format("Airlock: {}\n", printable(refusal.explanation, 2000))};
  if (refusal.retry_after_seconds > 0) {
    response.headers.add("Retry-After", std::to_string(refusal.retry_after_seconds));
  }
  return response;
}

tl::expected<Request, Refusal> screen(const egress::Rights& rights,
                                      const egress::Destination& destination, Request request) {
  if (request.method == "CONNECT" || !request.target.starts_with('/') ||
      request.authority.find('@') != std::string::npos) {
    return tl::unexpected(
        malformed_request("send it as to the host itself, and not as to a proxy"));
  }
  if (!destination.is_named_by(request.authority)) {
    return tl::unexpected(
        Refusal{421, "host-mismatch",
                fmt::format("This connection is to {} port {}, and the request names \"{}\".",
                            to_string(destination.host), destination.port,
                            printable(request.authority, 256))});
  }
  request.target = in_ascii(request.target);
  const auto judged = judge_request(rights, destination, request.method, request.path());
  if (!judged.verdict.allowed) return tl::unexpected(refusal_of(judged.verdict));

  const auto added = headers_for(rights, destination.host);
  if ((!added.empty() || involves_secrets(rights, destination)) &&
      (net::equals_ignoring_case(request.method, "TRACE") ||
       net::equals_ignoring_case(request.method, "TRACK"))) {
    return tl::unexpected(
        Refusal{403, "trace", "TRACE would show the headers that are set for this host."});
  }

  request.target.replace(0, request.path().size(), judged.path);
  remove_hop_by_hop(request.headers);
  const auto remove_overrides = [&] {
    remove_host_overrides(request.headers);
    if (judged.limited) remove_request_overrides(request.headers);
  };
  remove_overrides();
  for (const auto& [name, value] : added) {
    replace_header(request.headers, name, value);
    if (!references_in(value).empty()) request.headers.remove(name);  // add_secrets() sets it.
  }
  // Whoever writes a sandbox's rules is held to the ceiling as well.
  if (rights.ceiling) remove_overrides();
  return request;
}

void replace_header(net::Headers& headers, const std::string& name, const std::string& value) {
  remove_all(headers, std::array{std::string_view(name)});
  headers.add(name, value);
}

void remove_host_overrides(net::Headers& headers) { remove_all(headers, host_overrides); }

void remove_request_overrides(net::Headers& headers) { remove_all(headers, request_overrides); }

void screen_response(net::Headers& headers) {
  remove_hop_by_hop(headers);
  headers.remove("alt-svc");  // It would send the client to QUIC.
}

}  // namespace airlock::gateway
