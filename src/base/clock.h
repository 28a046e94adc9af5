#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace airlock {

using namespace std::chrono_literals;

using Duration = std::chrono::steady_clock::duration;
using Deadline = std::chrono::steady_clock::time_point;
using WallTime = std::chrono::sys_time<std::chrono::milliseconds>;

inline Deadline steady_now() { return std::chrono::steady_clock::now(); }
inline Deadline deadline_in(Duration wait) { return steady_now() + wait; }

// A deadline for work whose speed is the host's, such as a guest's answer. The `timeout_scale`
// setting stretches it on slow hosts.
Deadline patient_deadline(Duration wait);
void set_timeout_scale(double scale);

WallTime wall_now();
inline int64_t unix_ms(WallTime time) { return time.time_since_epoch().count(); }
inline WallTime from_unix_ms(int64_t ms) { return WallTime(std::chrono::milliseconds(ms)); }

// 2026-01-02T03:04:05.678Z
std::string to_rfc3339(WallTime time);
std::optional<WallTime> parse_rfc3339(std::string_view text);

}  // namespace airlock
