#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace airlock::guest {

// The number after `name` on one of the lines of a file such as /proc/meminfo or memory.events.
std::optional<uint64_t> find_counter(std::string_view text, std::string_view name);

}  // namespace airlock::guest
