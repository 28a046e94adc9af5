#pragma once

#include <cstddef>

#include "base/clock.h"
#include "base/units.h"

namespace airlock::guest {

inline constexpr size_t max_live_commands = 1024;
inline constexpr size_t max_tag_bytes = 256;

// Output that waits for one listener. When it is full, the command waits too.
inline constexpr size_t max_backlog_bytes = 128 * KiB;
// How long a listener with a full backlog may keep the others waiting.
inline constexpr Duration max_listener_stall = 1s;

// An attach still learns how a command ended.
inline constexpr Duration ended_command_retention = 30s;
inline constexpr size_t max_ended_commands = 1024;

inline constexpr size_t max_watches = 128;  // Streamed and polled together.
inline constexpr size_t max_unread_events = 64 * 1024;
inline constexpr size_t max_polled_event_bytes = 2 * MiB;

inline constexpr size_t max_metadata_bytes = 16 * KiB;
// How long a FIFO or a device may hold up a read or a write.
inline constexpr Duration max_device_silence = 30s;

// A reply of entries or events is closed at this size, which keeps it within the channel's limits.
inline constexpr size_t batch_bytes = 64 * KiB;

inline constexpr size_t max_log_lines = 1000;
inline constexpr Duration metrics_interval = 5s;
inline constexpr size_t max_metrics_samples = 1h / metrics_interval;

}  // namespace airlock::guest
