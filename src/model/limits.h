#pragma once

#include <chrono>
#include <string_view>

#include "base/units.h"
#include "model/sandbox.h"

// What a caller may ask of a sandbox. Each check fails with Code::invalid_argument, and its message
// names `field`.
namespace airlock {

inline constexpr size_t max_metadata_pairs = 256;
inline constexpr size_t max_metadata_key_bytes = 1 * KiB;
inline constexpr size_t max_metadata_bytes = 128 * KiB;
inline constexpr size_t max_metadata_filters = 32;

inline constexpr size_t max_environment_variables = 4096;
// Linux starts no program that has a longer NAME=value.
inline constexpr size_t max_variable_bytes = 128 * KiB - 1;
inline constexpr size_t max_environment_bytes = 512 * KiB;

inline constexpr std::chrono::seconds max_sandbox_timeout = std::chrono::days(365);
inline constexpr size_t max_sandboxes_per_page = 100;
inline constexpr size_t max_forks_at_once = 100;
inline constexpr size_t max_manual_checkpoints = 100;
inline constexpr std::chrono::seconds min_paused_retention = std::chrono::hours(1);
inline constexpr std::chrono::seconds max_paused_retention = std::chrono::days(36'500);
inline constexpr size_t max_events_per_sandbox = 100;

Result<void> check_metadata(std::string_view field, const Metadata& metadata);
Result<void> check_environment(std::string_view field, const Environment& environment);
Result<void> check_timeout(std::string_view field, std::chrono::seconds timeout);
Result<void> check_paused_retention(std::string_view field, std::chrono::seconds retention);
Result<void> check_snapshot_name(std::string_view field, std::string_view name);
Result<void> check_idempotency_key(std::string_view field, std::string_view key);

}  // namespace airlock
