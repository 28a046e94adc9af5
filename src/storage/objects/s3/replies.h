#pragma once

#include <string>
#include <string_view>

#include "net/message.h"
#include "storage/objects/object_store.h"
#include "storage/objects/s3/signature.h"

// What an S3 server answers, as types.
namespace airlock::storage::s3 {

enum class Refusal {
  passing,  // Trying again may help.
  no_such_key,
  past_the_end,
  full,
  expired,  // The credentials.
  lasting,
};

struct Refused {
  Refusal kind = Refusal::lasting;
  std::string why;  // One line, with none of the credentials' secrets.
  Duration retry_after{};
};

// For any response that is not a success.
Refused parse_refusal(const net::Response& response, const Credentials& credentials);

struct Listing {
  std::vector<StoredObject> objects;  // With their keys as the bucket has them.
  std::string continuation;           // Empty at the end.
};

// The answer to ListObjectsV2.
Result<Listing> parse_listing(std::string_view xml);

}  // namespace airlock::storage::s3
