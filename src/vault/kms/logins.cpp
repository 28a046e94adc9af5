#include "vault/kms/logins.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::vault {
namespace {

Result<std::string> first_given(const std::string& setting, std::string_view setting_name,
                                std::initializer_list<const char*> names,
                                const Environment& variable) {
  if (!setting.empty()) return one_word(setting, setting_name);
  for (const char* name : names) {
    if (const std::string value = variable(name); !value.empty()) return one_word(value, name);
  }
  return "";
}

bool has_credentials(const AwsKmsSettings& settings) {
  return !settings.access_key_id.empty() || !settings.secret_access_key.empty() ||
         !settings.session_token.empty();
}

// All three come from one place: the environment's may be the object store's.
Result<storage::s3::Credentials> find_credentials(const AwsKmsSettings& settings,
                                                  Environment variable) {
  if (has_credentials(settings)) variable = [](const char* /*name*/) { return ""; };
  TRY_LET(id, first_given(settings.access_key_id, "kms.aws.access_key_id", {"AWS_ACCESS_KEY_ID"},
                          variable));
  TRY_LET(secret, first_given(settings.secret_access_key, "kms.aws.secret_access_key",
                              {"AWS_SECRET_ACCESS_KEY"}, variable));
  TRY_LET(token, first_given(settings.session_token, "kms.aws.session_token", {"AWS_SESSION_TOKEN"},
                             variable));
  if (id.empty() || secret.empty()) {
    return fail(Code::unavailable,
                "there is no login: set access_key_id and secret_access_key under [kms.aws], or "
                "in the server's environment AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
                "AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN");
  }
  return storage::s3::Credentials{id, secret, token};
}

}  // namespace

Result<std::string> one_word(std::string_view text, std::string_view what) {
  text = trim(text);
  if (std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; })) {
    return std::string(text);
  }
  return fail(Code::unavailable, "{} must be one word of ASCII", what);
}

Result<AwsLogin> find_aws_login(const AwsKmsSettings& settings, const Environment& variable) {
  TRY_LET(region, first_given(settings.region, "kms.aws.region",
                              {"AWS_REGION", "AWS_DEFAULT_REGION"}, variable));
  TRY_LET(endpoint, first_given(settings.endpoint, "kms.aws.endpoint",
                                {"AWS_ENDPOINT_URL_KMS", "AWS_ENDPOINT_URL"}, variable));
  if (!has_credentials(settings) && variable("AWS_ACCESS_KEY_ID").empty()) {
    const auto identity = storage::s3::find_web_identity(variable, region);
    if (!identity) return fail(Code::unavailable, "{}", identity.error().message);
    if (*identity) return AwsLogin{region, endpoint, {}, *identity};
  }
  TRY_LET(credentials, find_credentials(settings, variable));
  return AwsLogin{region, endpoint, credentials};
}

Result<VaultLogin> find_vault_login(const VaultSettings& settings, const Environment& variable) {
  TRY_LET(address,
          first_given(settings.address, "kms.vault.address", {"BAO_ADDR", "VAULT_ADDR"}, variable));
  if (address.empty()) {
    return fail(Code::unavailable,
                "there is no address: set address under [kms.vault], or VAULT_ADDR or BAO_ADDR in "
                "the server's environment");
  }
  TRY_LET(name_space, first_given(settings.name_space, "kms.vault.namespace",
                                  {"BAO_NAMESPACE", "VAULT_NAMESPACE"}, variable));
  if (!settings.token_file.empty()) return VaultLogin{address, name_space, "", settings.token_file};
  TRY_LET(token,
          first_given(settings.token, "kms.vault.token", {"BAO_TOKEN", "VAULT_TOKEN"}, variable));
  if (token.empty()) {
    return fail(Code::unavailable,
                "there is no login: set token_file or token under [kms.vault], or VAULT_TOKEN or "
                "BAO_TOKEN in the server's environment");
  }
  return VaultLogin{address, name_space, token, ""};
}

}  // namespace airlock::vault
