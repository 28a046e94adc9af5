#include "vault/kms/transit.h"

#include "base/file.h"
#include "base/text.h"
#include "base/workers.h"
#include "net/encoding.h"
#include "vault/kms/call.h"
#include "vault/kms/transit_rules.h"

namespace airlock::vault {
namespace {

constexpr size_t max_token_bytes = 16 * KiB;

// Read for each call, so that an agent can replace it.
Result<std::string> read_token(const VaultLogin& login) {
  if (login.token_file.empty()) return login.token;
  const auto text = read_file(login.token_file, max_token_bytes);
  // Not wrap(): a file that we may not read is Code::forbidden, and is no revocation.
  if (!text) return fail(Code::unavailable, "kms.vault.token_file: {}", text.error().message);
  TRY_LET(token, one_word(*text, "what kms.vault.token_file holds"));
  if (token.empty()) return fail(Code::unavailable, "kms.vault.token_file is empty");
  return token;
}

net::Headers headers_for(const VaultLogin& login, const std::string& token) {
  net::Headers headers{
      {"Content-Type", "application/json"}, {"X-Vault-Request", "true"}, {"X-Vault-Token", token}};
  if (!login.name_space.empty()) headers.add("X-Vault-Namespace", login.name_space);
  return headers;
}

// A Vault that is too old for associated data only warns, and binds nothing.
bool ignored_the_context(const json::value& answer) {
  const auto* warnings = answer.get_object().if_contains("warnings");
  return warnings != nullptr &&
         json::serialize(*warnings).find("associated_data") != std::string::npos;
}

}  // namespace

Task<Result<json::value>> Transit::call(std::string action, std::string key, json::object body) {
  const Deadline deadline = patient_deadline(key_service_time);
  CO_TRY_LET(target, transit_target(key, action));
  CO_TRY(login_);
  CO_TRY_LET(token, co_await offload([this] { return read_token(*login_); }));
  const net::Request request{"POST", target, headers_for(*login_, token), json::serialize(body)};
  CO_TRY_LET(response, co_await ask(login_->address, trust_, request, deadline));
  if (auto answer = document_of(response); response.status == 200 && answer.is_object()) {
    co_return answer;
  }

  const Refusal refusal = read_transit_refusal(response, {token, text_at(body, "/plaintext")});
  if (refusal.meaning == Meaning::revoked_if_login_is_good) {
    // With the same token, and afterwards: one that is good now was good then.
    const net::Request lookup{"GET", "/v1/auth/token/lookup-self", request.headers};
    CO_TRY_LET(about_us, co_await ask(login_->address, trust_, lookup, deadline));
    if (!shows_good_login(about_us)) {
      co_return fail(Code::unavailable,
                     "the token has expired or is not valid, or may not read "
                     "auth/token/lookup-self (status {})",
                     about_us.status);
    }
  }
  co_return fail(refusal.meaning == Meaning::outage ? Code::unavailable : Code::forbidden, "{}: {}",
                 action, refusal.why);
}

Task<Result<std::string>> Transit::wrap(std::string key, std::string plain, std::string context) {
  json::object body{{"plaintext", net::base64_encode(plain)},
                    {"associated_data", net::base64_encode(context)},
                    {"type", impossible_key_type}};
  const auto answer = co_await call("encrypt", std::move(key), std::move(body));
  if (!answer) co_return airlock::wrap(answer.error(), "Vault");
  if (ignored_the_context(*answer)) {
    co_return fail(Code::unavailable, "Vault: this version has no associated_data; upgrade it");
  }
  auto wrapped = one_word(text_at(*answer, "/data/ciphertext"), "").value_or("");
  if (wrapped.empty()) co_return fail(Code::unavailable, "Vault: the answer has no ciphertext");
  co_return wrapped;
}

Task<Result<std::string>> Transit::unwrap(std::string key, std::string wrapped,
                                          std::string context) {
  json::object body{{"ciphertext", wrapped}, {"associated_data", net::base64_encode(context)}};
  const auto answer = co_await call("decrypt", std::move(key), std::move(body));
  if (!answer) co_return airlock::wrap(answer.error(), "Vault");
  auto plain = net::base64_decode(text_at(*answer, "/data/plaintext")).value_or("");
  if (plain.empty()) co_return fail(Code::unavailable, "Vault: the answer has no plaintext");
  co_return plain;
}

}  // namespace airlock::vault
