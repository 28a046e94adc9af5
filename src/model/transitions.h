#pragma once

#include <string>

#include "model/sandbox.h"

// How a sandbox's record changes between running and paused. Each of these gives the line for its
// log. None is for a sandbox that is starting, or wanted gone.
namespace airlock {

// So many crashes, each soon after the last, leave a sandbox paused.
inline constexpr uint32_t max_crashes_in_a_row = 3;
inline constexpr auto crash_window = std::chrono::minutes(10);

// A sandbox that is resumed with no timeout has at least this long.
inline constexpr auto least_time_after_waking = std::chrono::minutes(5);

// Wishes. The first is for a sandbox that is wanted running, the next two for one that is paused.
std::string wish_paused(Sandbox& sandbox, Pause pause);
std::string confirm_paused(Sandbox& sandbox, bool wakes);
std::string wish_running(Sandbox& sandbox, Contents contents,
                         std::optional<std::chrono::seconds> timeout, WallTime now);
std::string wish_rolled_back(Sandbox& sandbox, const CheckpointId& checkpoint, WallTime now);

std::string wish_moved(Sandbox& sandbox);
std::string set_retention(Sandbox& sandbox, std::optional<std::chrono::seconds> retention,
                          WallTime now);

// How steps ended.
std::string record_paused(Sandbox& sandbox, const CheckpointId& head, WallTime now);
std::string record_failed_pause(Sandbox& sandbox, const std::string& why);
std::string record_crash(Sandbox& sandbox, const CheckpointId& head, const std::string& reason,
                         WallTime now);
std::string record_resumed(Sandbox& sandbox, const CheckpointId& from, Contents contents,
                           WallTime now);
std::string record_failed_resume(Sandbox& sandbox, const std::string& why, WallTime now);

}  // namespace airlock
