#pragma once

#include <optional>
#include <string>

#include "base/condition.h"
#include "storage/objects/s3/aws.h"
#include "storage/objects/s3/signature.h"

// Credentials that STS gives in exchange for a token in a file, as on EKS.
namespace airlock::storage::s3 {

struct WebIdentity {
  std::string token_file, role, session_name;
  std::string endpoint;  // STS's.
};

// Nothing unless AWS_WEB_IDENTITY_TOKEN_FILE or AWS_ROLE_ARN is set. `region` may be empty.
Result<std::optional<WebIdentity>> find_web_identity(const Environment& variable,
                                                     const std::string& region);

// Keeps the role's credentials, and renews them when half of their time has passed.
class AssumedRole {
 public:
  // For https, `trust` takes the place of the host's roots.
  AssumedRole(WebIdentity identity, std::optional<net::TlsTrust> trust)
      : identity_(std::move(identity)), trust_(std::move(trust)) {}

  // While a renewal fails, the earlier ones serve until they expire. Then it is Code::unavailable.
  Task<Result<Credentials>> credentials();

  // For when a service has said that these have expired, whatever our clock says.
  void forget(const Credentials& refused);

 private:
  struct Grant {
    Credentials credentials;
    WallTime renew_at, expires_at;
  };

  bool is_good() const { return grant_ && wall_now() < grant_->expires_at; }
  Task<Result<Grant>> ask() const;

  WebIdentity identity_;
  std::optional<net::TlsTrust> trust_;
  std::optional<Grant> grant_;
  Error trouble_;
  Deadline next_try_ = Deadline::min();
  bool is_asking_ = false;
  Condition answered_;
};

}  // namespace airlock::storage::s3
