#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace airlock {

// These return the 32 bytes themselves; to_hex() makes them readable.
std::string sha256(std::string_view bytes);
Result<std::string> sha256_of_file(const std::string& path);

// Takes the same time wherever the two differ.
bool secrets_equal(std::string_view a, std::string_view b);

}  // namespace airlock
