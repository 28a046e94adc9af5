#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "net/message.h"

// The Connect protocol with its JSON codec, as envd speaks it.
namespace airlock::api {

inline constexpr auto connect_stream_type = "application/connect+json";

enum class RpcKind { unary, streaming };

struct RpcOptions {
  std::string user;  // Empty: the default one.
  std::optional<std::chrono::milliseconds> timeout;
  Duration keepalive = 90s;
};

// Code::unsupported for another codec, or for compression.
Result<void> check_codec(const net::Headers& headers, RpcKind kind);
Result<RpcOptions> parse_rpc_options(const net::Headers& headers);

std::string message_frame(const json::object& message);

// {"event":{"data":{field: bytes}}}, written by hand because all of a command's output takes it.
std::string output_frame(std::string_view field, std::string_view bytes);

std::string end_frame();
std::string end_frame(const Error& error);
net::Response unary_error(const Error& error);

// The messages of a streaming request.
class FrameReader {
 public:
  FrameReader(net::BodyReader& body, size_t limit) : body_(body), limit_(limit) {}

  // Nothing at the end of the body.
  Task<Result<std::optional<json::object>>> next();

  // For a request of exactly one message.
  Task<Result<json::object>> only();

 private:
  // Fewer bytes only at the end of the body.
  Task<Result<std::string>> take(size_t count);

  net::BodyReader& body_;
  size_t limit_;
  std::string_view unread_;
};

}  // namespace airlock::api
