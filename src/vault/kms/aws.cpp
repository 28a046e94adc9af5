#include "vault/kms/aws.h"

#include "base/digest.h"
#include "base/text.h"
#include "net/encoding.h"
#include "vault/kms/aws_rules.h"
#include "vault/kms/call.h"

namespace airlock::vault {
namespace {

// The context shows in the customer's CloudTrail, and a key policy can test it.
json::object body_of(const char* field, std::string_view base64, std::string_view context) {
  json::object body;
  body[field] = base64;
  body["EncryptionContext"].emplace_object()["airlock"] = context;
  return body;
}

Failure lacks(std::string_view what) {
  return fail(Code::unavailable, "AWS KMS: the answer has no {}", what);
}

}  // namespace

AwsKms::AwsKms(Result<AwsLogin> login, Result<net::TlsTrust> trust)
    : login_(std::move(login)), trust_(std::move(trust)) {
  if (!login_ || !login_->web_identity) return;
  role_.emplace(*login_->web_identity, trust_ ? std::optional(*trust_) : std::nullopt);
}

Task<Result<json::value>> AwsKms::send(std::string action, std::string key, json::object body,
                                       Deadline deadline) {
  CO_TRY(login_);
  CO_TRY_LET(place, place_of(key, *login_));
  Result<storage::s3::Credentials> credentials = login_->credentials;
  if (role_) credentials = co_await role_->credentials();
  CO_TRY(credentials);
  body["KeyId"] = key;
  std::string text = json::serialize(body);
  auto request = storage::s3::sign({.method = "POST",
                                    .path = "/",
                                    .headers = {{"content-type", "application/x-amz-json-1.1"},
                                                {"host", place.host},
                                                {"x-amz-target", "TrentService." + action}},
                                    .body_digest = to_hex(sha256(text))},
                                   *credentials, place.region, wall_now(), "kms");
  request.body = std::move(text);
  CO_TRY_LET(response, co_await ask(place.url, trust_, std::move(request), deadline));
  if (role_ && text_at(document_of(response), "/__type").ends_with("ExpiredTokenException")) {
    role_->forget(*credentials);
  }
  auto answer = read_aws_answer(response, key);
  if (!answer) co_return airlock::wrap(answer.error(), "{}", action);
  co_return answer;
}

Task<Result<json::value>> AwsKms::call(std::string action, std::string key, json::object body,
                                       Deadline deadline) {
  auto answer = co_await send(std::move(action), std::move(key), std::move(body), deadline);
  if (!answer) co_return airlock::wrap(answer.error(), "AWS KMS");
  co_return answer;
}

// Encrypt and Decrypt have one error for a key that is being deleted and one whose store is down.
Task<Result<std::string>> AwsKms::describe(std::string key, Deadline deadline) {
  CO_TRY_LET(answer, co_await call("DescribeKey", std::move(key), {}, deadline));
  std::string arn = text_at(answer, "/KeyMetadata/Arn");
  if (!is_key_arn(arn)) co_return lacks("ARN");
  const auto usable = check_key_state(text_at(answer, "/KeyMetadata/KeyState"));
  if (!usable) co_return airlock::wrap(usable.error(), "AWS KMS");
  co_return arn;
}

Task<Result<std::string>> AwsKms::wrap(std::string key, std::string plain, std::string context) {
  const Deadline deadline = patient_deadline(key_service_time);
  CO_TRY_LET(arn, co_await describe(key, deadline));
  auto body = body_of("Plaintext", net::base64_encode(plain), context);
  CO_TRY_LET(answer, co_await call("Encrypt", arn, std::move(body), deadline));
  const std::string blob = net::base64_decode(text_at(answer, "/CiphertextBlob")).value_or("");
  if (blob.empty()) co_return lacks("ciphertext");
  co_return arn + "," + net::base64_encode(blob);
}

Task<Result<std::string>> AwsKms::unwrap(std::string key, std::string wrapped,
                                         std::string context) {
  const Deadline deadline = patient_deadline(key_service_time);
  const auto parts = split(wrapped, ',');
  if (parts.size() != 2 || !is_key_arn(parts[0])) {
    co_return fail(Code::unavailable, "this was not wrapped by AWS KMS");
  }
  CO_TRY_LET(arn, co_await describe(is_key_arn(key) ? key : std::string(parts[0]), deadline));
  auto body = body_of("CiphertextBlob", parts[1], context);
  CO_TRY_LET(answer, co_await call("Decrypt", arn, std::move(body), deadline));
  std::string plain = net::base64_decode(text_at(answer, "/Plaintext")).value_or("");
  if (plain.empty()) co_return lacks("plaintext");
  co_return plain;
}

}  // namespace airlock::vault
