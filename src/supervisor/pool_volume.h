#pragma once

#include <cstdint>
#include <optional>

#include "base/file.h"
#include "base/result.h"
#include "base/units.h"
#include "model/layout.h"

// The pool holds disks and checkpoints, and must be able to reflink them. It is a folder if the
// data directory can do that, and otherwise a btrfs image that is mounted there. The image is
// preallocated, so a full host disk cannot turn it read-only.
namespace airlock::supervisor {

// The image grows by this much, whenever less than this is free in it.
inline constexpr uint64_t pool_step = 4 * GiB;

// Makes and mounts what is missing. A size limit needs an image.
Result<void> mount_pool(const Layout& layout, std::optional<uint64_t> max_size);

// Code::no_space if the limit or the host's disk allows no more.
Result<void> grow_pool(const Layout& layout, std::optional<uint64_t> max_size);

// Zeroes the free blocks of an image, where the host can trim, and preallocates it again. That is
// slow, so another process does it. The pipe then gives `wiped_mark`, or else what went wrong.
Result<Fd> begin_wiping_pool(const Layout& layout);
inline constexpr std::string_view wiped_mark = "done";

Result<void> unmount_pool(const Layout& layout);

}  // namespace airlock::supervisor
