#pragma once

#include <memory>
#include <string>

#include "net/message.h"

struct z_stream_s;

namespace airlock::api {

// Unpacks a gzip body in small pieces. It gives the end only once the checksum has been verified.
class GzipReader final : public net::BodyReader {
 public:
  explicit GzipReader(net::BodyReader& packed);
  ~GzipReader() override;

  Task<Result<std::string_view>> read() override;

 private:
  net::BodyReader& packed_;
  std::unique_ptr<z_stream_s> zlib_;
  std::string output_;
  bool at_member_end_ = false;
};

}  // namespace airlock::api
