#include "cluster/joining.h"

#include <array>

#include "base/digest.h"
#include "base/json.h"
#include "base/log.h"
#include "base/random.h"
#include "base/units.h"

namespace airlock::cluster {
namespace {

constexpr size_t max_bytes = 16 * KiB;
constexpr size_t max_name_length = 253;
constexpr auto wrong_token = "its cluster token is not the one that control has";

std::string proof_of(std::string_view token, std::initializer_list<std::string_view> parts) {
  std::string text;
  for (const auto part : parts) text += fmt::format("{}:{}", part.size(), part);
  return to_hex(hmac_sha256(token, text));
}

// Each side sends one object, and finishes.
Task<Result<void>> send(net::Stream& connection, json::object object) {
  CO_TRY(co_await connection.write_all(json::serialize(object)));
  co_return co_await connection.finish();
}

Task<Result<json::object>> receive(net::Stream& connection) {
  std::array<char, 4 * KiB> buffer{};
  for (std::string text; text.size() < max_bytes;) {
    CO_TRY_LET(count, co_await connection.read_some(buffer));
    if (count == 0) co_return parse_json_object(text);
    text.append(buffer.data(), count);
  }
  co_return fail(Code::protocol, "it sent too much");
}

Task<Result<json::object>> answer(const json::object& request, const std::string& token,
                                  const net::CertificateAuthority& authority, const Admit& admit) {
  Fields fields(request);
  const auto id = fields.required_string("id");
  const auto name = fields.required_string("name");
  const auto key = fields.required_string("key");
  const auto nonce = fields.required_string("nonce");
  const auto proof = fields.required_string("proof");
  CO_TRY(fields.check());
  if (!secrets_equal(proof, proof_of(token, {"join", id, name, key, nonce}))) {
    co_return fail(Code::unauthenticated, wrong_token);
  }
  CO_TRY_LET(node, NodeId::parse(id));
  CO_TRY_LET(certificate, authority.issue_member(id + std::string(node_suffix), key));
  CO_TRY(co_await admit({node, printable(name, max_name_length), key}));
  co_return json::object{
      {"certificate", certificate},
      {"authority", authority.certificate()},
      {"proof", proof_of(token, {"welcome", nonce, certificate, authority.certificate()})}};
}

}  // namespace

Task<Result<Credentials>> join(net::Address replica, std::string token, NodeId id, std::string name,
                               net::KeyPair keys) {
  const Executor executor = co_await this_executor;
  CO_TRY_LET(anyone, net::TlsTrust::of_anyone());
  CO_TRY_LET(socket, co_await net::connect_to(std::move(replica)));
  CO_TRY_LET(secured, co_await net::connect_tls(net::socket_stream(executor, std::move(socket)),
                                                anyone, std::string(control_name)));
  const std::string nonce = random_name(32);
  json::object request{
      {"id", id.str()},
      {"name", name},
      {"key", keys.public_key},
      {"nonce", nonce},
      {"proof", proof_of(token, {"join", id.str(), name, keys.public_key, nonce})}};
  CO_TRY(co_await send(*secured.stream, std::move(request)));
  CO_TRY_LET(reply, co_await receive(*secured.stream));

  Fields fields(reply);
  if (const auto refusal = fields.string("error")) {
    const bool is_final = fields.boolean("final").value_or(false);
    co_return fail(is_final ? Code::unauthenticated : Code::unavailable, "{}", printable(*refusal));
  }
  Credentials given{fields.required_string("authority"), fields.required_string("certificate"),
                    std::move(keys.private_key)};
  const auto proof = fields.required_string("proof");
  CO_TRY(fields.check());
  if (secrets_equal(proof,
                    proof_of(token, {"welcome", nonce, given.certificate, given.authority}))) {
    co_return given;
  }
  co_return fail(Code::unauthenticated, wrong_token);
}

Task<void> welcome(net::Stream& connection, std::string token, net::CertificateAuthority authority,
                   Admit admit) {
  const auto request = co_await receive(connection);
  if (!request || request->empty()) co_return;
  auto reply = co_await answer(*request, token, authority, admit);
  if (!reply) {
    const Error error = reply.error();
    log::warn("a node could not join: {}", error.message);
    reply = json::object{
        {"error", to_valid_utf8(error.message)},
        {"final", error.code == Code::unauthenticated || error.code == Code::forbidden}};
  }
  std::ignore = co_await send(connection, std::move(*reply));
}

}  // namespace airlock::cluster
