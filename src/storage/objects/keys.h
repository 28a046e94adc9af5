#pragma once

#include <string_view>

#include "base/result.h"

// What every object store asks of its keys.
namespace airlock::storage {

inline constexpr size_t keys_per_page = 1000;

// Not empty, not "." or "..", and all of [a-z0-9._-].
bool is_key_segment(std::string_view text);

Result<void> check_key(std::string_view key);

// Passes whatever a key can start with.
Result<void> check_key_prefix(std::string_view prefix);

}  // namespace airlock::storage
