#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "model/egress/host_name.h"

// A gateway holds no secret between requests. For each one to a secret's host it asks control,
// which judges it, logs it, and only then answers with the values.
namespace airlock::egress {

struct SecretRequest {
  HostName host;
  uint16_t port = 0;
  bool secure = false;  // The origin's certificate has been verified.
  std::string method;
  std::string path;                    // In its normal form, or empty if it has none.
  std::vector<std::string> presented;  // The secrets whose placeholders are in its headers.
  std::string login;                   // Its Basic "user:password", if either is a placeholder.
};

struct SecretRefusal {
  int status = 403;
  std::string reason;
  std::string explanation;
  int64_t retry_after_seconds = 0;
};

struct SecretAnswer {
  std::optional<SecretRefusal> refusal;
  std::map<std::string, std::string> headers;
  std::vector<std::string> grants;  // Of the secrets in those.
  std::vector<std::string> hidden;  // What the reply must not show.
  bool limited = false;             // A secret was lent for this method or path alone.
};

SecretAnswer secrets_unavailable(std::string_view why);

json::object to_json(const SecretRequest& request);
json::object to_json(const SecretAnswer& answer);
Result<SecretRequest> parse_secret_request(const json::object& object);
Result<SecretAnswer> parse_secret_answer(const json::object& object);

}  // namespace airlock::egress
