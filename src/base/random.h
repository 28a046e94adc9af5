#pragma once

#include <string>

namespace airlock {

// From the kernel's generator, so fit for keys and tokens.
std::string random_bytes(size_t count);

// Lower-case letters and digits, five bits to each.
std::string random_name(size_t length);

}  // namespace airlock
