#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/archive.h"
#include "storage/records.h"

namespace airlock::storage {

// An archive's manifest: the checkpoint's own, and where each chunk of each file is.
struct Inventory {
  struct Chunk {
    uint32_t pack = 0;  // Counts from 1 in `packs`; 0 is zeros.
    uint32_t offset = 0;
    uint32_t length = 0;
  };
  struct File {
    uint64_t size = 0;
    std::vector<Chunk> chunks;
  };

  ChunkPlace place_of(const Chunk& chunk) const;
  Chunk refer_to(const ChunkPlace& place);

  Manifest manifest;
  std::map<std::string, File, std::less<>> files;
  std::vector<std::string> packs;
  std::map<std::string, uint32_t> pack_numbers;  // For refer_to().
};

inline constexpr size_t max_inventory_bytes = 64 << 20;

std::string seal_inventory(const ArchiveKeys& keys, const ArchiveName& name,
                           const Inventory& inventory);

// Code::conflict if it is damaged, is another's, or has a later format.
Result<Inventory> open_inventory(const ArchiveKeys& keys, const ArchiveName& name,
                                 std::string_view sealed);

}  // namespace airlock::storage
