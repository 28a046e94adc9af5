#pragma once

#include "base/json.h"
#include "net/message.h"
#include "vault/kms/logins.h"

// Where a call to AWS KMS goes, and what its answer means. No I/O.
namespace airlock::vault {

// Unlike an id or an alias, it means one key whatever our account and region are.
bool is_key_arn(std::string_view key);

struct AwsPlace {
  std::string region;
  std::string url;
  std::string host;  // As the Host header has it.
};

// `key` is an id, an alias or the ARN of either.
Result<AwsPlace> place_of(std::string_view key, const AwsLogin& login);

// The answer to a call about `key`, or else Code::forbidden if the key is revoked, and
// Code::unavailable for all else. AWS's own words are left out: they can quote a session token.
Result<json::value> read_aws_answer(const net::Response& response, std::string_view key);

// The same for DescribeKey's KeyState. One that is no revocation is left for the next call to show.
Result<void> check_key_state(std::string_view state);

}  // namespace airlock::vault
