#include "vault/kms/aws_rules.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "vault/kms/call.h"

namespace airlock::vault {
namespace {

constexpr size_t max_key_bytes = 2048;
constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz";

constexpr auto advice = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"ExpiredTokenException", "the login has expired"},
    {"UnrecognizedClientException", "the login is not valid"},
    {"InvalidSignatureException", "check the secret access key, the region and this host's clock"},
    {"InvalidKeyUsageException", "the key must be a symmetric one, for encryption"},
    {"NotFoundException", "the login's account has no such key or alias in this region"},
});

bool has_only(std::string_view text, std::string_view more) {
  return to_lower(text).find_first_not_of(fmt::format("{}{}", letters, more)) == std::string::npos;
}

// arn:PARTITION:kms:REGION:ACCOUNT:RESOURCE, or nothing.
std::vector<std::string_view> parts_of_arn(std::string_view key) {
  auto parts = split(key, ':');
  if (parts.size() < 6 || parts[0] != "arn" || parts[2] != "kms" || parts[3].empty()) parts.clear();
  return parts;
}

// It may have a namespace before it.
std::string type_of(const json::value& answer) {
  const std::string full = text_at(answer, "/__type");
  const std::string type = full.substr(full.rfind('#') + 1);
  return type.size() <= 64 && has_only(type, "") ? type : "";
}

}  // namespace

bool is_key_arn(std::string_view key) {
  const auto parts = parts_of_arn(key);
  return !parts.empty() && parts[5].starts_with("key/");
}

Result<AwsPlace> place_of(std::string_view key, const AwsLogin& login) {
  const auto arn = parts_of_arn(key);
  if (key.empty() || key.size() > max_key_bytes || !has_only(key, "0123456789:/_-") ||
      (key.starts_with("arn:") && arn.empty())) {
    return fail(Code::invalid_argument, "a key is named by its id, its ARN or alias/NAME");
  }
  AwsPlace place{.region = to_lower(arn.empty() ? login.region : arn[3]), .url = login.endpoint};
  if (place.region.empty() || !has_only(place.region, "0123456789-")) {
    return fail(Code::unavailable,
                "it needs a region such as eu-west-1: name the key by its ARN, or set region under "
                "[kms.aws], or AWS_REGION in the server's environment");
  }
  if (place.url.empty()) place.url = storage::s3::endpoint_at_aws("kms", place.region);
  while (place.url.ends_with('/')) place.url.pop_back();
  const auto pieces = split(place.url, '/');
  if (pieces.size() != 3) {
    return fail(Code::unavailable,
                "the endpoint must look like https://host or http://host:port, with no path");
  }
  place.host = pieces[2];
  return place;
}

Result<json::value> read_aws_answer(const net::Response& response, std::string_view key) {
  json::value answer = document_of(response);
  if (response.status == 200 && answer.is_object()) return answer;
  const std::string type = type_of(answer);
  if (type.empty()) {
    return fail(Code::unavailable, "the answer has status {}, and is not in KMS's form",
                response.status);
  }
  // KMS checks the login first and has other types for a bad one. It sends these three with 400.
  if (response.status == 400) {
    if (type == "DisabledException") return fail(Code::forbidden, "the key is disabled");
    if (type == "AccessDeniedException") return fail(Code::forbidden, "access is denied");
    if (type == "NotFoundException" && is_key_arn(key)) {
      return fail(Code::forbidden, "the key does not exist");
    }
  }
  const auto* known = std::ranges::find(advice, type, [](const auto& each) { return each.first; });
  if (known == advice.end()) return fail(Code::unavailable, "{}", type);
  return fail(Code::unavailable, "{}: {}", type, known->second);
}

Result<void> check_key_state(std::string_view state) {
  if (state == "Disabled") return fail(Code::forbidden, "the key is disabled");
  if (state == "PendingDeletion" || state == "PendingReplicaDeletion") {
    return fail(Code::forbidden, "the key is scheduled for deletion");
  }
  if (state == "PendingImport") return fail(Code::forbidden, "the key's material is deleted");
  return ok();
}

}  // namespace airlock::vault
