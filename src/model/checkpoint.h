#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "model/machine.h"

namespace airlock {

enum class Contents { full, disk };  // `full` has memory and devices too.

// Why a checkpoint was taken, which decides how long it is kept.
enum class Cause { scheduled, manual, pause, fork, snapshot, rollback, crash, build };

// Only one that is `ready` is ever shown, restored or uploaded.
enum class CheckpointState { taking, ready, deleting };

// As stored, and as the API shows them.
std::string_view to_string(Contents contents);
std::string_view to_string(Cause cause);
std::optional<Contents> parse_contents(std::string_view name);
std::optional<Cause> parse_cause(std::string_view name);

// "full" or "none"
std::string_view durability_name(bool durable);
std::optional<bool> parse_durability(std::string_view name);

struct Checkpoint {
  CheckpointId id;
  ProjectId project;
  SandboxId sandbox;  // That it was taken of. Forks and snapshots let it outlive that.
  Contents contents = Contents::full;
  Cause cause = Cause::manual;
  CheckpointState state = CheckpointState::taking;
  WallTime taken_at;
  uint64_t added_bytes = 0;  // What it shared with no earlier one, when it was taken.
  bool guest_answered = true;
  bool durable = true;  // It is to be uploaded.
  std::optional<WallTime> uploaded_at;
  std::chrono::microseconds stopped_for{};  // How long the guest stood still for it.
  std::optional<uint64_t> uploaded_bytes;   // Only where a caller is shown it.

  bool operator==(const Checkpoint&) const = default;
};

// A checkpoint that serves as a template.
struct Snapshot {
  TemplateId id;
  ProjectId project;
  std::optional<std::string> name;
  CheckpointId checkpoint;
  SandboxId sandbox;
  Shape shape;
  WallTime created_at;
};

}  // namespace airlock
