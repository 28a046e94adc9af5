#include "gateway/inspect/client_hello.h"

#include <set>

#include "gateway/big_endian.h"

namespace airlock::gateway {
namespace {

constexpr size_t record_head_bytes = 5;
constexpr size_t message_head_bytes = 4;
constexpr char client_hello_type = 1;

enum Extension : uint16_t {
  server_name = 0,
  alpn = 16,
  encrypted_client_hello = 0xfe0d,
  encrypted_server_name = 0xffce,
};

Failure malformed() { return fail(Code::protocol, "this is not a well-formed TLS ClientHello"); }

Result<std::string_view> take_bytes(std::string_view& input, size_t count) {
  if (count > input.size()) return malformed();
  const auto taken = input.substr(0, count);
  input.remove_prefix(count);
  return taken;
}

// Bytes that follow their length.
Result<std::string_view> take_vector(std::string_view& input, size_t length_bytes) {
  TRY_LET(length, take_bytes(input, length_bytes));
  return take_bytes(input, big_endian(length));
}

// Exactly one name: of two, the origin might read the other.
Result<std::string> parse_server_name(std::string_view extension) {
  TRY_LET(list, take_vector(extension, 2));
  TRY_LET(kind, take_bytes(list, 1));
  TRY_LET(name, take_vector(list, 2));
  if (kind[0] != 0 || !list.empty() || !extension.empty()) return malformed();
  return std::string(name);
}

Result<std::vector<std::string>> parse_protocols(std::string_view extension) {
  TRY_LET(list, take_vector(extension, 2));
  std::vector<std::string> protocols;
  while (!list.empty()) {
    TRY_LET(protocol, take_vector(list, 1));
    protocols.emplace_back(protocol);
  }
  return protocols;
}

Result<ClientHello> parse_body(std::string_view body) {
  constexpr size_t version_and_random = 34;
  TRY(take_bytes(body, version_and_random));
  TRY(take_vector(body, 1));  // session id
  TRY(take_vector(body, 2));  // cipher suites
  TRY(take_vector(body, 1));  // compression methods
  ClientHello hello;
  if (body.empty()) return hello;
  TRY_LET(extensions, take_vector(body, 2));
  if (!body.empty()) return malformed();

  for (std::set<size_t> seen; !extensions.empty();) {
    TRY_LET(type, take_bytes(extensions, 2).map(big_endian));
    TRY_LET(contents, take_vector(extensions, 2));
    if (!seen.insert(type).second) return malformed();
    hello.has_ech |= type == encrypted_client_hello || type == encrypted_server_name;
    if (type == server_name) {
      TRY_LET(name, parse_server_name(contents));
      hello.server_name = std::move(name);
    } else if (type == alpn) {
      TRY_LET(protocols, parse_protocols(contents));
      hello.protocols = std::move(protocols);
    }
  }
  return hello;
}

}  // namespace

Result<std::optional<ClientHello>> HelloReader::take(std::string_view bytes) {
  raw_ += bytes;
  for (;;) {
    const auto rest = std::string_view(raw_).substr(next_record_);
    if (!rest.empty() && rest[0] != tls_handshake_record) return malformed();
    if (rest.size() < record_head_bytes) return std::nullopt;
    const size_t length = big_endian(rest.substr(3, 2));
    if (length == 0 || message_.size() + length > max_hello_bytes) return malformed();
    if (rest.size() < record_head_bytes + length) return std::nullopt;
    message_ += rest.substr(record_head_bytes, length);
    next_record_ += record_head_bytes + length;

    if (message_[0] != client_hello_type) return malformed();
    if (message_.size() < message_head_bytes) continue;
    const size_t whole = message_head_bytes + big_endian(std::string_view(message_).substr(1, 3));
    if (message_.size() > whole || whole > max_hello_bytes) return malformed();
    if (message_.size() < whole) continue;
    TRY_LET(hello, parse_body(std::string_view(message_).substr(message_head_bytes)));
    return std::move(hello);
  }
}

}  // namespace airlock::gateway
