#pragma once

#include <vector>

#include "model/checkpoint.h"

// When checkpoints are taken, and how long they are kept. docs/checkpoints.md states the same.
namespace airlock {

inline constexpr size_t newest_scheduled_kept = 10;  // Of each kind of contents.
inline constexpr auto hourly_kept_for = std::chrono::hours(24);
inline constexpr auto daily_kept_for = std::chrono::days(7);
inline constexpr size_t newest_automatic_kept = 5;  // Of each other cause but `manual`.

// Each sandbox has its own place in the period, so that work is spread over it. The answer is at
// least half a period away.
WallTime next_turn(const SandboxId& sandbox, WallTime after, std::chrono::milliseconds period);

// Which of a sandbox's checkpoints, given newest first, are no longer kept. Past the budget the
// oldest go too, but never a manual one, the head, the newest or the newest uploaded one.
std::vector<CheckpointId> thin_out(const std::vector<Checkpoint>& history,
                                   const std::optional<CheckpointId>& head, uint64_t budget,
                                   WallTime now);

}  // namespace airlock
