#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/task.h"
#include "model/sandbox.h"

namespace airlock::control {

struct Parts;

struct ListSnapshots {
  std::optional<SandboxId> sandbox;
  std::optional<std::string> name;
  size_t limit = 100;
  std::string page_token;  // Empty for the first page.
};

struct SnapshotPage {
  std::vector<Snapshot> snapshots;  // Newest first.
  std::string next_token;           // Empty on the last page.
};

// What callers do with checkpoints and snapshots. Errors are as for Sandboxes.
class Checkpoints {
 public:
  explicit Checkpoints(const Parts& parts) : parts_(parts) {}

  // Of a running sandbox, which does not notice. Past its budget or `max_manual_checkpoints`,
  // Code::too_large.
  Task<Result<Checkpoint>> take(ProjectId project, SandboxId id, Contents contents);

  // All that it can be rolled back to, newest first.
  Task<Result<std::vector<Checkpoint>>> list(ProjectId project, SandboxId id);

  // The sandbox's head is Code::conflict.
  Task<Result<void>> remove(ProjectId project, SandboxId id, CheckpointId checkpoint);

  // Leaves the sandbox running, also if it was paused. Gives the checkpoint that undoes it, unless
  // the sandbox is not durable. A checkpoint that cannot be used changes nothing.
  Task<Result<std::optional<CheckpointId>>> roll_back(ProjectId project, SandboxId id,
                                                      CheckpointId checkpoint);

  // Of a running or paused sandbox. A name that is in use keeps its id, and gets the new state.
  Task<Result<Snapshot>> snapshot(ProjectId project, SandboxId id, std::optional<std::string> name,
                                  Contents contents);
  Task<Result<SnapshotPage>> list_snapshots(ProjectId project, ListSnapshots request);

  // By id or name, with or without "NAMESPACE/" and ":default". Sandboxes made from it run on.
  Task<Result<void>> remove_snapshot(ProjectId project, std::string name);

 private:
  const Parts& parts_;
};

}  // namespace airlock::control
