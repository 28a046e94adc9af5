#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "net/message.h"

// MCP's JSON-RPC messages, for the revisions with a handshake and for those without. No state is
// kept between two messages of either.
namespace airlock::api::mcp {

enum class Fault {
  not_json = -32700,
  bad_request = -32600,
  unknown_method = -32601,
  bad_parameters = -32602,
  internal = -32603,
  header_mismatch = -32020,
  unknown_version = -32022,
};

struct Refusal {
  json::value id;
  Fault fault = Fault::internal;
  std::string message;
  json::value data;
  int status = 400;  // Over HTTP.

  json::object reply() const;
};

struct Message {
  enum class Kind { initialize, discover, ping, list_tools, call_tool, cancel, ignored };

  Kind kind = Kind::ignored;
  json::value id;  // For `cancel`, of the request that is meant.
  std::string method;
  std::optional<std::string> version;  // Only where each request states its own.
  std::string offered_version;         // Of `initialize`.
  std::string tool;
  json::object arguments;
  json::value progress_token;

  bool wants_reply() const { return kind != Kind::cancel && kind != Kind::ignored; }
};

tl::expected<Message, Refusal> parse_rpc(std::string_view text);

// Over HTTP a request repeats some of its fields in headers, and the two must agree.
net::Headers headers_for(const Message& request);
std::optional<Refusal> check_headers(const Message& request, const net::Headers& headers);

// Whether a request from this origin may be served: it is no web page, or one of the server's own
// machine or domain. A preview is neither.
bool is_own_origin(std::string_view origin, std::string_view domain);

// The result of `initialize` or `server/discover`.
json::object introduction(const Message& request, std::string_view instructions);
json::object reply_to(const Message& request, json::object result);
json::object progress_of(const Message& request, int64_t seconds);

}  // namespace airlock::api::mcp
