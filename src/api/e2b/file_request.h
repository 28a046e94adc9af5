#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/sandbox.h"
#include "net/message.h"

// What the head of a request to /files says.
namespace airlock::api {

// A signed URL stands in for the access token, for one operation on one path as one user.
class FileSignature {
 public:
  // Nothing if the request is not signed.
  static Result<std::optional<FileSignature>> of(const net::RequestHead& request);

  bool is_made_with(std::string_view access_token) const;
  bool has_expired(WallTime now) const;

 private:
  std::string signature_;
  std::string signed_prefix_;
  std::optional<int64_t> expiry_;
};

struct ByteRange {
  uint64_t offset = 0;
  uint64_t length = 0;  // 0 if the range lies beyond the file.
  bool operator==(const ByteRange&) const = default;
};

// Nothing if the whole file is to be sent, as HTTP allows for several ranges or a malformed one.
std::optional<ByteRange> parse_range(std::string_view header, uint64_t file_size);

// From the X-Metadata-* headers.
Result<Metadata> parse_file_metadata(const net::Headers& headers);

}  // namespace airlock::api
