#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

// Text as people type it, and as their editors save it.
namespace airlock::cli {

// "8GiB", "8 GB", "512m", "1.5G", or a number of bytes. Every unit is a power of 1024.
std::optional<uint64_t> parse_size(std::string_view text);

// "90s", "1h30m", "1.5 hours", "10 min", "2d"; or "never" and "0", which give 0.
std::optional<std::chrono::milliseconds> parse_period(std::string_view text);

// UTF-8 or UTF-16, with or without a byte-order mark, as plain UTF-8. An error names the line.
Result<std::string> decode_text_file(std::string_view bytes);

}  // namespace airlock::cli
