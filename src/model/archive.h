#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/ids.h"

// A checkpoint in the object store is an archive: a manifest, and chunks that lie in packs.
// docs/storage.md specifies them.
namespace airlock {

struct ArchiveName {
  CheckpointId id;
  std::optional<ProjectId> project;  // A built-in template has none.

  std::string folder() const { return project ? "projects/" + project->str() : "templates"; }
  std::string manifest_key() const { return folder() + "/manifests/" + id.str(); }
  std::string new_pack_key() const { return folder() + "/packs/" + random_name(26); }
};

struct ChunkPlace {
  std::string pack;  // Its key in the store. Empty for a chunk of zeros, which is not stored.
  uint32_t offset = 0;
  uint32_t length = 0;
  auto operator<=>(const ChunkPlace&) const = default;
};

struct NamedChunk {
  std::string name;
  ChunkPlace place;
};

struct ArchiveKeys {
  std::string installation;
  std::string project;

  const std::string& of_object(std::string_view key) const {
    return key.starts_with("templates/") ? installation : project;
  }
};

}  // namespace airlock
