#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

// Plain blocking file work. On an event loop, call it through offload().
namespace airlock {

// Always close-on-exec.
Result<Fd> open_file(const std::string& path, int flags, mode_t mode = 0600);

// Opens a path that somebody less trusted can change: it follows no link and cannot leave `folder`.
Result<Fd> open_beneath(int folder, const std::string& path, int flags);

bool exists(const std::string& path);
Result<uint64_t> file_size(int fd);
Result<uint64_t> free_space(const std::string& folder);

Result<std::string> read_all(int fd, size_t limit);
Result<std::string> read_file(const std::string& path, size_t limit = 1 << 20);
Result<void> write_all(int fd, std::string_view bytes);

// For a file that the kernel provides, such as one of a cgroup.
Result<void> write_existing(const std::string& path, std::string_view bytes);

enum class Durability { survives_process, survives_power_loss };

// Readers see the old contents or the new, never a part.
Result<void> replace_file(const std::string& path, std::string_view bytes, mode_t mode,
                          Durability durability);

// fsync, for a file or a folder.
Result<void> sync_path(const std::string& path);
Result<void> rename_path(const std::string& from, const std::string& to);

// Makes the folder, whose parent must exist, with exactly this mode. It may be there already.
Result<void> make_folder(const std::string& path, mode_t mode);
Result<std::vector<std::string>> list_folder(const std::string& path);

// A path that is missing counts as removed.
Result<void> remove_tree(const std::string& path);

// Removes a folder so that a crash never leaves part of it under its name.
Result<void> discard_folder(const std::string& path);

std::string parent_of(const std::string& path);

// Makes `to` share the blocks of `from`, without copying any. Both are on one filesystem.
Result<void> reflink(const std::string& from, const std::string& to, mode_t mode);

}  // namespace airlock
