#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "model/templates/recipe.h"

// What the OCI distribution and image specifications, and Docker's before them, write down.
namespace airlock::control {

inline constexpr std::string_view docker_hub = "docker.io";

// "python:3.13" is {"docker.io", "library/python", "3.13"}. Each part is safe in a URL.
struct ImageReference {
  static Result<ImageReference> parse(std::string_view text);

  std::string registry;
  std::string repository;
  std::string version;  // A tag or a digest.
  bool operator==(const ImageReference&) const = default;
};

bool is_digest(std::string_view text);

struct Blob {
  std::string digest;  // "sha256:..."
  uint64_t size = 0;
};

// Either an image, or the digest of the one in a list that is for linux/amd64.
struct ImageManifest {
  static Result<ImageManifest> parse(std::string_view text);

  std::optional<std::string> refers_to;
  Blob config;
  std::vector<Blob> layers;
};

Result<BuildContext> parse_image_config(std::string_view text);
// From the object that holds Env, User and WorkingDir.
Result<BuildContext> read_image_context(Fields& config);

// A WWW-Authenticate header. The scheme and the names are in lower case.
struct Challenge {
  static Challenge parse(std::string_view header);

  std::string scheme;
  std::map<std::string, std::string> parameters;
};

// "https://host:port" and "/path?query"
struct SplitUrl {
  // A `text` that is only a path stays at this origin.
  Result<SplitUrl> follow(std::string_view text) const;

  std::string origin;
  std::string target;
};

}  // namespace airlock::control
