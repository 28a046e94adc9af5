#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "model/archive.h"
#include "storage/extents.h"

namespace airlock::storage {

// Small, since a guest's writes to memory are scattered, and each costs its whole chunk.
inline constexpr uint64_t chunk_bytes = 32 * KiB;

inline constexpr std::string_view pack_header = "airlock-pack 1\n";

inline size_t count_chunks(uint64_t size) { return (size + chunk_bytes - 1) / chunk_bytes; }

// Says nothing of the contents to whoever lacks the key. `digest` is their SHA-256.
std::string chunk_name(std::string_view key, std::string_view digest);

// Compresses, then encrypts under a key for this one object. It opens only at the same offset of
// the same object, and only if it comes to at most `limit` bytes.
std::string seal_part(const ArchiveKeys& keys, const std::string& object, uint32_t offset,
                      std::string_view plain);
std::optional<std::string> open_part(const ArchiveKeys& keys, const std::string& object,
                                     uint32_t offset, std::string_view sealed, size_t limit);

// Opens many parts of one object, with one derivation of its key.
class PartOpener {
 public:
  PartOpener(const ArchiveKeys& keys, const std::string& object);
  std::optional<std::string> open(uint32_t offset, std::string_view sealed, size_t limit) const;

 private:
  std::string key_;
};

// For each chunk of two files of this size: whether both have it in the very same blocks, or as a
// hole. Against no extents at all, that finds the holes.
std::vector<bool> find_shared_chunks(const std::vector<Extent>& one,
                                     const std::vector<Extent>& other, uint64_t size);

}  // namespace airlock::storage
