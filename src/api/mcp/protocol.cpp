#include "api/mcp/protocol.h"

#include <algorithm>
#include <array>

#include "api/input.h"
#include "base/text.h"
#include "net/encoding.h"

namespace airlock::api::mcp {
namespace {

using Kind = Message::Kind;

constexpr std::string_view stateless_version = "2026-07-28";
constexpr std::array<std::string_view, 4> handshake_versions = {"2025-11-25", "2025-06-18",
                                                                "2025-03-26", "2024-11-05"};
constexpr auto version_key = "io.modelcontextprotocol/protocolVersion";
constexpr auto capabilities_key = "io.modelcontextprotocol/clientCapabilities";
constexpr auto version_header = "MCP-Protocol-Version";

constexpr auto methods = std::to_array<std::pair<std::string_view, Kind>>({
    {"initialize", Kind::initialize},
    {"server/discover", Kind::discover},
    {"ping", Kind::ping},
    {"tools/list", Kind::list_tools},
    {"tools/call", Kind::call_tool},
});

bool has_handshake(std::string_view version) {
  return std::ranges::count(handshake_versions, version) > 0;
}

json::array all_versions() {
  json::array versions(handshake_versions.begin(), handshake_versions.end());
  versions.emplace(versions.begin(), stateless_version);
  return versions;
}

json::object server_info() { return {{"name", "airlock"}, {"version", AIRLOCK_VERSION}}; }

Refusal unknown_version(const json::value& id, std::string_view version) {
  return {id, Fault::unknown_version, "this version of the protocol is not supported",
          json::object{{"supported", all_versions()},
                       {"requested", to_valid_utf8(version.substr(0, 64))}}};
}

json::value id_in(const Fields& fields, std::string_view name) {
  const auto* id = fields.find(name);
  return id != nullptr && (id->is_string() || id->is_number()) ? *id : json::value();
}

std::optional<Refusal> read_parameters(Fields& fields, Message& request) {
  Fields parameters = fields.object("params");
  Fields meta = parameters.object("_meta");
  if (request.kind == Kind::initialize) {
    request.offered_version = parameters.required_string("protocolVersion");
  } else {
    request.version = meta.string(version_key);
  }
  if (request.version && request.version != stateless_version) {
    return unknown_version(request.id, *request.version);
  }
  if (request.kind == Kind::discover) meta.required_string(version_key);
  if (request.version && !meta.has(capabilities_key)) meta.reject(capabilities_key, "is required");
  request.progress_token = id_in(meta, "progressToken");
  if (request.kind == Kind::call_tool) {
    request.tool = parameters.required_string("name");
    if (!parameters.object("arguments").names().empty()) {
      request.arguments = parameters.find("arguments")->get_object();
    }
  }
  const auto read = fields.check();
  if (read) return std::nullopt;
  return Refusal{request.id, Fault::bad_parameters, read.error().message};
}

// For a name that a header cannot hold as it is.
std::string in_base64(std::string_view name) {
  return fmt::format("=?base64?{}?=", net::base64_encode(name));
}

}  // namespace

json::object Refusal::reply() const {
  json::object error{{"code", static_cast<int>(fault)}, {"message", to_valid_utf8(message)}};
  if (!data.is_null()) error["data"] = data;
  return {{"jsonrpc", "2.0"}, {"id", id}, {"error", std::move(error)}};
}

tl::expected<Message, Refusal> parse_rpc(std::string_view text) {
  const auto refuse = [](Refusal refusal) { return tl::unexpected(std::move(refusal)); };
  if (trim(text).starts_with('[')) {
    return refuse(
        {{}, Fault::bad_request, "batches are not supported: send one message at a time"});
  }
  const auto object = parse_message(text);
  if (!object) return refuse({{}, Fault::not_json, object.error().message});
  if (object->contains("result") || object->contains("error")) return Message{};

  Fields fields(*object);
  Message message{.id = id_in(fields, "id"), .method = fields.required_string("method")};
  if (fields.string("jsonrpc") != "2.0") fields.reject("jsonrpc", "must be \"2.0\"");
  if (object->contains("id") && message.id.is_null()) {
    fields.reject("id", "must be a string or a number");
  }
  if (const auto read = fields.check(); !read) {
    return refuse({message.id, Fault::bad_request, read.error().message});
  }
  if (message.id.is_null()) {
    if (message.method != "notifications/cancelled") return message;
    return Message{.kind = Kind::cancel, .id = id_in(fields.object("params"), "requestId")};
  }

  for (const auto& [name, kind] : methods) {
    if (name == message.method) message.kind = kind;
  }
  if (auto refusal = read_parameters(fields, message)) return refuse(std::move(*refusal));
  if (message.kind != Kind::ignored) return message;
  // To a client with a handshake, 404 says that its session has ended.
  return refuse({message.id,
                 Fault::unknown_method,
                 "there is no method " + printable(message.method, 128),
                 {},
                 message.version ? 404 : 200});
}

net::Headers headers_for(const Message& request) {
  if (!request.version) return {};
  net::Headers headers{{version_header, *request.version}, {"Mcp-Method", request.method}};
  if (request.kind != Kind::call_tool) return headers;
  const bool is_plain = net::percent_encode(request.tool) == request.tool;
  headers.add("Mcp-Name", is_plain ? request.tool : in_base64(request.tool));
  return headers;
}

std::optional<Refusal> check_headers(const Message& request, const net::Headers& headers) {
  const auto stated = headers.get(version_header);
  if (!request.version && request.kind != Kind::initialize && stated && !has_handshake(*stated)) {
    if (stated != stateless_version) return unknown_version(request.id, *stated);
    return Refusal{request.id, Fault::bad_parameters,
                   fmt::format("params._meta.{} is required", version_key)};
  }
  for (const auto& [name, value] : headers_for(request)) {
    const auto sent = headers.get(name);
    if (sent == value) continue;
    if (name == "Mcp-Name" && (sent == request.tool || sent == in_base64(request.tool))) continue;
    return Refusal{request.id, Fault::header_mismatch,
                   fmt::format("the header {} is missing, or differs from the body", name)};
  }
  return std::nullopt;
}

bool is_own_origin(std::string_view origin, std::string_view domain) {
  const size_t slashes = origin.find("://");
  if (slashes == std::string_view::npos) return false;
  if (!to_lower(origin).starts_with("http")) return true;
  const auto name_of = [](std::string_view host) {
    return to_lower(host.substr(0, host.find(':', host.starts_with('[') ? host.find(']') : 0)));
  };
  const std::string name = name_of(origin.substr(slashes + 3));
  return name == "localhost" || name == "127.0.0.1" || name == "[::1]" || name == name_of(domain);
}

json::object introduction(const Message& request, std::string_view instructions) {
  json::object result{{"instructions", instructions}};
  result["capabilities"].emplace_object()["tools"].emplace_object();
  if (request.kind == Kind::discover) {
    result["supportedVersions"] = all_versions();
    return result;
  }
  const std::string_view offered = request.offered_version;
  result["protocolVersion"] = has_handshake(offered) ? offered : handshake_versions.front();
  result["serverInfo"] = server_info();
  return result;
}

json::object reply_to(const Message& request, json::object result) {
  if (request.version) {
    result["resultType"] = "complete";
    result["_meta"].emplace_object()["io.modelcontextprotocol/serverInfo"] = server_info();
    if (request.kind == Kind::discover || request.kind == Kind::list_tools) {
      result["ttlMs"] = 0;
      result["cacheScope"] = "private";
    }
  }
  return {{"jsonrpc", "2.0"}, {"id", request.id}, {"result", std::move(result)}};
}

json::object progress_of(const Message& request, int64_t seconds) {
  return {
      {"jsonrpc", "2.0"},
      {"method", "notifications/progress"},
      {"params", json::object{{"progressToken", request.progress_token}, {"progress", seconds}}}};
}

}  // namespace airlock::api::mcp
