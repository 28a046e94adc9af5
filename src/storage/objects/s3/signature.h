#pragma once

#include <map>
#include <string>

#include "base/clock.h"
#include "net/client.h"

// AWS Signature Version 4, as S3 uses it. Other services agree, while the path needs no escapes.
namespace airlock::storage::s3 {

struct Credentials {
  std::string key_id;
  std::string secret;
  std::string session_token;  // May be empty.
};

struct Unsigned {
  std::string method;
  std::string path;  // Neither this nor the query is percent-encoded.
  std::map<std::string, std::string> query;
  std::map<std::string, std::string> headers;  // With "host". Lower-case names, no stray spaces.
  std::string body_digest;                     // SHA-256, in hex.
};

// The request to send, less its body.
net::Request sign(Unsigned request, const Credentials& credentials, const std::string& region,
                  WallTime now, std::string_view service = "s3");

}  // namespace airlock::storage::s3
