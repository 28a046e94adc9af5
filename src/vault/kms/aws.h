#pragma once

#include "base/json.h"
#include "net/tls.h"
#include "vault/kms/kms.h"
#include "vault/kms/logins.h"

namespace airlock::vault {

// AWS KMS. What it wraps names the key's ARN, so it still opens after an alias has been moved.
class AwsKms final : public Kms {
 public:
  AwsKms(Result<AwsLogin> login, Result<net::TlsTrust> trust);

  Task<Result<std::string>> wrap(std::string key, std::string plain, std::string context) override;
  Task<Result<std::string>> unwrap(std::string key, std::string wrapped,
                                   std::string context) override;

 private:
  Task<Result<json::value>> send(std::string action, std::string key, json::object body,
                                 Deadline deadline);
  Task<Result<json::value>> call(std::string action, std::string key, json::object body,
                                 Deadline deadline);
  // Gives the key's ARN, unless it is revoked.
  Task<Result<std::string>> describe(std::string key, Deadline deadline);

  Result<AwsLogin> login_;
  Result<net::TlsTrust> trust_;
  std::optional<storage::s3::AssumedRole> role_;
};

}  // namespace airlock::vault
