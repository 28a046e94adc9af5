#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "supervisor/client.h"

// A restored QEMU maps its origin's memory file privately, so the pages that its guest has written
// are those of the mapping that no longer belong to the file.
namespace airlock::vmm {

// Where the first `size` bytes of the file at `path` lie, given the text of /proc/PID/maps.
Result<uint64_t> find_mapping(std::string_view maps, std::string_view path, uint64_t size);

// Writes them to `target`, each at its place. The guest must be stopped. Blocks.
Result<void> copy_written_pages(const supervisor::ProcessMemory& memory, std::string_view path,
                                uint64_t size, const Fd& target);

}  // namespace airlock::vmm
