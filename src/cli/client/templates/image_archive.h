#pragma once

#include <string>
#include <vector>

#include "cli/client/templates/tar.h"

namespace airlock::cli {

// An image as `docker save` writes it, or a tar of an OCI layout.
struct ImageArchive {
  struct Layer {
    std::string member;
    std::string hash;  // The SHA-256 of the member, as it is.
    uint64_t size = 0;
  };

  static Result<ImageArchive> read(const std::string& path);

  std::vector<Layer> layers;  // The lowest first.
  std::vector<std::string> variables;
  std::string folder, user;
};

Result<std::unique_ptr<Payload>> open_layer(const std::string& path, const std::string& member);

}  // namespace airlock::cli
