#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock::guest {

// Goes from the initramfs to the root disk, with all that programs expect to find mounted. It needs
// nothing of that disk but that it is ext4.
Result<void> boot();

// The node in /dev of the first device in a folder of /sys whose `attribute` reads `value`. Waits a
// while for it to appear.
Result<std::string> find_device(const std::string& folder, std::string_view name_prefix,
                                std::string_view attribute, std::string_view value);

}  // namespace airlock::guest
