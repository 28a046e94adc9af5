#include "api/e2b/connect.h"

#include "api/conversation.h"
#include "api/input.h"
#include "net/encoding.h"

namespace airlock::api {
namespace {

// A frame begins with a byte of flags and four of length.
constexpr size_t prefix_bytes = 5;
constexpr char compressed_flag = 1;
constexpr char end_flag = 2;

// Fills in the prefix, for which the frame has room.
std::string sealed(std::string frame, char flags = 0) {
  const size_t length = frame.size() - prefix_bytes;
  frame[0] = flags;
  for (size_t at = 1; at < prefix_bytes; ++at)
    frame[at] = static_cast<char>(length >> 8 * (4 - at));
  return frame;
}

std::string frame_of(const json::object& message, char flags) {
  return sealed(std::string(prefix_bytes, '\0') + json::serialize(message), flags);
}

struct ConnectCode {
  const char* name;
  int status;
};

ConnectCode connect_code(Code code) {
  switch (code) {
    case Code::too_large:  // SDKs would call resource_exhausted a rate limit.
    case Code::invalid_argument: return {"invalid_argument", 400};
    case Code::conflict: return {"failed_precondition", 400};
    case Code::unauthenticated: return {"unauthenticated", 401};
    case Code::forbidden: return {"permission_denied", 403};
    case Code::not_found: return {"not_found", 404};
    case Code::already_exists: return {"already_exists", 409};
    case Code::exhausted: return {"resource_exhausted", 429};
    case Code::unsupported: return {"unimplemented", 501};
    case Code::gone:
    case Code::unavailable: return {"unavailable", 503};
    case Code::timeout: return {"deadline_exceeded", 504};
    case Code::no_space: return {"internal", 507};
    case Code::protocol:
    case Code::internal: break;
  }
  return {"internal", 500};
}

json::object error_json(const Error& error) {
  return {{"code", connect_code(error.code).name}, {"message", message_of(error)}};
}

// Authorization: Basic base64("user:")
Result<std::string> parse_user(const net::Headers& headers) {
  constexpr std::string_view scheme = "basic ";
  const auto value = headers.get("Authorization").value_or("");
  if (!to_lower(value).starts_with(scheme)) return "";
  auto user = net::base64_decode(trim(value.substr(scheme.size())));
  if (!user) return fail(Code::invalid_argument, "Authorization must hold `user:` in base64");
  user->erase(std::min(user->find(':'), user->size()));
  TRY(check_text("the user in Authorization", *user, max_name_bytes));
  return std::move(*user);
}

Failure cut_short() { return fail(Code::invalid_argument, "the body ends within a Connect frame"); }

}  // namespace

Result<void> check_codec(const net::Headers& headers, RpcKind kind) {
  const auto* expected = kind == RpcKind::unary ? "application/json" : connect_stream_type;
  if (const auto type = media_type_of(headers); type != expected) {
    return fail(Code::unsupported,
                "Content-Type \"{}\" is not supported: this method takes {}, as Airlock has "
                "Connect's JSON codec and not the binary one",
                printable(type, 64), expected);
  }
  for (const auto* name : {"Content-Encoding", "Connect-Content-Encoding"}) {
    const auto encoding = headers.get(name).value_or("identity");
    if (net::equals_ignoring_case(encoding, "identity")) continue;
    return fail(Code::unsupported, "{} \"{}\" is not supported: send the call without compression",
                name, printable(encoding, 64));
  }
  return ok();
}

Result<RpcOptions> parse_rpc_options(const net::Headers& headers) {
  const auto integer = [&](std::string_view name, int64_t most) {
    return read_integer(name, headers.get(name), 0, most);
  };
  const std::chrono::milliseconds longest = max_command_timeout;
  TRY_LET(user, parse_user(headers));
  TRY_LET(timeout, integer("Connect-Timeout-Ms", longest.count()));
  TRY_LET(keepalive, integer("Keepalive-Ping-Interval", max_command_timeout.count()));
  RpcOptions options{.user = std::move(user)};
  if (timeout > 0) options.timeout.emplace(*timeout);
  if (keepalive > 0) options.keepalive = std::chrono::seconds(*keepalive);
  return options;
}

std::string message_frame(const json::object& message) { return frame_of(message, 0); }

std::string output_frame(std::string_view field, std::string_view bytes) {
  std::string frame(prefix_bytes, '\0');
  frame.reserve(bytes.size() / 3 * 4 + 64);
  frame.append(R"({"event":{"data":{")").append(field).append(R"(":")");
  net::append_base64(frame, bytes);
  frame.append(R"("}}})");
  return sealed(std::move(frame));
}

std::string end_frame() { return frame_of({}, end_flag); }

std::string end_frame(const Error& error) {
  return frame_of({{"error", error_json(error)}}, end_flag);
}

net::Response unary_error(const Error& error) {
  return json_response(connect_code(error.code).status, error_json(error));
}

Task<Result<std::string>> FrameReader::take(size_t count) {
  std::string bytes;
  while (bytes.size() < count) {
    if (unread_.empty()) {
      CO_TRY_LET(piece, co_await body_.read());
      if (piece.empty()) break;
      unread_ = piece;
    }
    const auto part = unread_.substr(0, count - bytes.size());
    bytes += part;
    unread_.remove_prefix(part.size());
  }
  co_return bytes;
}

Task<Result<std::optional<json::object>>> FrameReader::next() {
  CO_TRY_LET(prefix, co_await take(prefix_bytes));
  if (prefix.empty()) co_return std::nullopt;
  if (prefix[0] == compressed_flag) {
    co_return fail(Code::unsupported, "compression of Connect frames is not supported");
  }
  if (prefix[0] != 0) {
    co_return fail(Code::invalid_argument, "the body of a streaming call must be Connect frames");
  }
  if (prefix.size() < prefix_bytes) co_return cut_short();
  size_t length = 0;
  for (const char byte : prefix.substr(1)) length = length << 8 | static_cast<uint8_t>(byte);
  if (length > limit_) {
    co_return fail(Code::too_large, "the message is larger than {}", human_size(limit_));
  }
  CO_TRY_LET(text, co_await take(length));
  if (text.size() < length) co_return cut_short();
  CO_TRY_LET(message, parse_message(text));
  co_return std::move(message);
}

Task<Result<json::object>> FrameReader::only() {
  CO_TRY_LET(message, co_await next());
  CO_TRY_LET(more, co_await take(1));
  if (!message || !more.empty()) {
    co_return fail(Code::invalid_argument, "the body must hold exactly one Connect frame");
  }
  co_return std::move(*message);
}

}  // namespace airlock::api
