#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "model/ids.h"

// An archive is a checkpoint as the object store holds it. Each file is a tree: data chunks at
// level 0, and above them indexes, which are chunks that list the names of others. A subtree of
// zeros has the empty name. docs/storage.md specifies the bytes.
namespace airlock::storage {

// Small, as a guest's writes to its memory are scattered.
inline constexpr uint64_t chunk_bytes = 16 * KiB;
inline constexpr size_t names_per_index = 64;

using ChunkName = std::string;
enum class ChunkKind : char { data = 'd', index = 'x' };

struct ArchiveKeys {
  std::string installation;
  std::string project;  // Empty for a built-in template.
};

struct ArchivedFile {
  std::string name;
  uint64_t size = 0;
  ChunkName root;

  bool operator==(const ArchivedFile&) const = default;
};

struct ArchiveManifest {
  std::string record;  // The checkpoint's manifest.json.
  std::vector<ArchivedFile> files;
};

// How many bytes of a file one name at this level stands for.
uint64_t span_of(int level);
int root_level(uint64_t file_size);

// `shared` is its name if a built-in template has it, and `own` is the one to store it under.
struct ChunkNames {
  ChunkName shared;
  ChunkName own;
};
ChunkNames name_chunk(const ArchiveKeys& keys, ChunkKind kind, std::string_view bytes);

Result<std::string> seal_chunk(const ArchiveKeys& keys, const ChunkName& name,
                               std::string_view bytes);
// Code::conflict unless it was sealed under this name.
Result<std::string> open_chunk(const ArchiveKeys& keys, const ChunkName& name,
                               std::string_view sealed);

std::string serialize_index(const std::vector<ChunkName>& names);
Result<std::vector<ChunkName>> parse_index(std::string_view text);

Result<std::string> seal_manifest(const ArchiveKeys& keys, const CheckpointId& id,
                                  const ArchiveManifest& manifest);
// Code::conflict unless it was sealed for this checkpoint.
Result<ArchiveManifest> open_manifest(const ArchiveKeys& keys, const CheckpointId& id,
                                      std::string_view sealed);

// No key is used twice, so a removal that comes late can never hit a newer object.
std::string new_pack_key();
std::string new_manifest_key(const CheckpointId& id);

}  // namespace airlock::storage
