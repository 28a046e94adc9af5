#include "storage/extents.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include <span>

#include "base/file.h"

namespace airlock::storage {

Result<std::vector<Extent>> list_extents(const Fd& file) {
  constexpr uint32_t at_once = 1024;
  constexpr uint32_t elsewhere = FIEMAP_EXTENT_UNKNOWN | FIEMAP_EXTENT_ENCODED |
                                 FIEMAP_EXTENT_NOT_ALIGNED | FIEMAP_EXTENT_UNWRITTEN;
  std::vector<uint64_t> buffer((sizeof(fiemap) + at_once * sizeof(fiemap_extent)) / 8);
  auto& map = *reinterpret_cast<fiemap*>(buffer.data());
  std::vector<Extent> extents;
  do {
    map.fm_start = extents.empty() ? 0 : extents.back().offset + extents.back().length;
    map.fm_length = FIEMAP_MAX_OFFSET - map.fm_start;
    map.fm_extent_count = at_once;
    if (ioctl(file.get(), FS_IOC_FIEMAP, &map) != 0) return fail_errno("list a file's extents");
    for (const auto& each : std::span(&map.fm_extents[0], map.fm_mapped_extents)) {
      extents.push_back({each.fe_logical, each.fe_length, each.fe_physical,
                         (each.fe_flags & elsewhere) == 0,
                         (each.fe_flags & FIEMAP_EXTENT_SHARED) != 0});
    }
  } while (map.fm_mapped_extents == at_once);
  return extents;
}

Result<uint64_t> unshared_bytes(const std::string& path) {
  TRY_LET(file, open_file(path, O_RDONLY));
  TRY_LET(extents, list_extents(file));
  uint64_t bytes = 0;
  for (const Extent& extent : extents) bytes += extent.shared ? 0 : extent.length;
  return bytes;
}

}  // namespace airlock::storage
