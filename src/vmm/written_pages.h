#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "supervisor/client.h"
#include "vmm/working_set.h"

// QEMU maps its origin's memory file, or an empty one, privately. So the pages that its guest has
// written are those of the mapping that no longer belong to the file.
namespace airlock::vmm {

// Where the first `size` bytes of the file at `path` lie, given the text of /proc/PID/maps.
Result<uint64_t> find_mapping(std::string_view maps, std::string_view path, uint64_t size);

// For each page, a digest of what was last copied of it, or 0. A guest that finds a collision
// spoils only its own memory.
using PageDigests = std::vector<uint64_t>;

// Writes those that differ from their digests to `target`, each at its place. They are of one
// instant only if the guest is stopped. Gives all that it has used, written or not. Blocks.
Result<WorkingSet> copy_written_pages(const supervisor::ProcessMemory& memory,
                                      std::string_view path, uint64_t size, const Fd& target,
                                      PageDigests& digests);

}  // namespace airlock::vmm
