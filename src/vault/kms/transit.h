#pragma once

#include "base/json.h"
#include "net/tls.h"
#include "vault/kms/kms.h"
#include "vault/kms/logins.h"

namespace airlock::vault {

// The transit engine of Vault or OpenBao.
class Transit final : public Kms {
 public:
  Transit(Result<VaultLogin> login, Result<net::TlsTrust> trust)
      : login_(std::move(login)), trust_(std::move(trust)) {}

  Task<Result<std::string>> wrap(std::string key, std::string plain, std::string context) override;
  Task<Result<std::string>> unwrap(std::string key, std::string wrapped,
                                   std::string context) override;

 private:
  Task<Result<json::value>> call(std::string action, std::string key, json::object body);

  Result<VaultLogin> login_;
  Result<net::TlsTrust> trust_;
};

}  // namespace airlock::vault
