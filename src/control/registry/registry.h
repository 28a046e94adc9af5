#pragma once

#include <memory>

#include "control/options.h"
#include "control/registry/formats.h"
#include "net/client.h"

namespace airlock::control {

// Reads one image from its registry. Credentials stay here, and layers are only passed on.
//
// Any holder of a key can name a registry, and that can name other hosts. So unless the operator
// has named a mirror for it, all of them must speak TLS and be no more private than the gateway
// would allow.
class Registry {
 public:
  Registry(const RegistryOptions& options, ImageReference image,
           std::optional<RegistryLogin> login);

  struct Image {
    std::vector<Blob> layers;
    BuildContext context;
  };
  Task<Result<Image>> describe();

  // The reader fails, in place of ending, unless what came has the blob's size and digest.
  Task<Result<std::unique_ptr<net::BodyReader>>> open(Blob blob);

 private:
  struct Answer {
    net::ResponseHead head;
    std::unique_ptr<net::Call> body;
  };

  Result<net::Client> client_for(const std::string& origin) const;
  Task<Result<Answer>> get(SplitUrl url, std::string authorization) const;
  Task<Result<void>> log_in(Challenge challenge);
  Task<Result<std::unique_ptr<net::Call>>> fetch(std::string path);
  Task<Result<ImageManifest>> fetch_manifest(std::string version);

  const RegistryOptions& options_;
  ImageReference image_;
  std::optional<RegistryLogin> login_;
  bool is_mirrored_;
  std::string url_;
  std::string authorization_;
};

}  // namespace airlock::control
