#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "model/checkpoint.h"
#include "model/ids.h"
#include "model/machine.h"

namespace airlock {

using Metadata = std::map<std::string, std::string>;
using Environment = std::map<std::string, std::string>;

enum class Wanted { running, paused, gone };

// What a sandbox was last seen to be. While it is `paused`, its head is all of its state.
enum class SandboxState { starting, running, paused, ended };

// A sandbox keeps these for life, but for its retention.
struct Lifecycle {
  std::optional<Contents> pause_on_timeout;  // None: it is killed.
  bool auto_resume = false;
  std::optional<std::chrono::seconds> paused_retention;  // None: for ever.
  bool durable = true;                                   // Schedule, upload, undo and recovery.
  bool operator==(const Lifecycle&) const = default;
};

// How previews reach a sandbox's ports. It keeps these for life.
struct Previews {
  bool is_public = false;  // Or else a request must have the traffic token.
  bool loopback = true;    // What listens only there is reached too.
  std::string host_mask;   // The Host that the guest sees, where "${PORT}" is the port.
  std::vector<uint16_t> https_ports;
  bool operator==(const Previews&) const = default;
};

// How a sandbox is to be paused, or was.
struct Pause {
  Contents contents = Contents::full;  // Also what a resume restores.
  bool needs_healthy_guest = false;
  bool wakes = false;  // On the next access.
  std::string reason;  // "it was idle"
  bool deadline_counts =
      false;  // Nobody asked for it, and the sandbox is to be killed at its deadline.
  bool operator==(const Pause&) const = default;
};

struct Crashes {
  uint32_t total = 0;
  uint32_t in_a_row = 0;
  std::optional<WallTime> last_at;
  std::string last_reason;
  bool operator==(const Crashes&) const = default;
};

// A sandbox's record, without the parts that can be large.
struct Sandbox {
  SandboxId id;
  ProjectId project;
  TemplateId template_id;
  Shape shape;
  std::string access_token;  // Unique, and fixed for life.
  WallTime started_at;
  std::optional<WallTime> deadline;  // While it is paused, only if the pause says so.
  Wanted wanted = Wanted::running;
  SandboxState state = SandboxState::starting;
  Epoch epoch = 1;
  std::string end_reason;  // Set along with Wanted::gone: "it was killed".

  Lifecycle lifecycle;
  Pause pause;
  std::optional<WallTime> expires_at;  // Only while it is paused.
  std::optional<CheckpointId> head;    // The newest checkpoint that its present descends from.
  std::optional<CheckpointId> rollback_to;
  std::optional<CheckpointId> born_from;  // Of a fork, or a sandbox made from a snapshot.
  WallTime stopped_at;                    // When its deadline last ceased to count.
  Crashes crashes;
  std::string trouble;  // Why the last pause, resume or rollback failed, if it did.
  Previews previews;
  std::string template_name;  // Empty if it was made from a snapshot.
  bool is_builder = false;    // It runs the steps of a build, and is not listed.
  // It runs that sandbox's browser. No caller can name it, and it is never checkpointed.
  std::optional<SandboxId> companion_of;
  // Where it may have a VM. One that is running and has none has lost its node.
  std::optional<NodeId> node;

  bool is_running() const {
    return wanted == Wanted::running && state == SandboxState::running && !rollback_to;
  }
  bool is_paused() const { return wanted == Wanted::paused && state == SandboxState::paused; }
  bool operator==(const Sandbox&) const = default;
};

struct SandboxDetail {
  Sandbox sandbox;
  Metadata metadata;
  std::optional<Checkpoint> head;
  std::optional<WallTime> uploaded_state_at;  // When the newest uploaded checkpoint was taken.
};

struct SandboxEvent {
  WallTime at;
  std::string message;
};

enum class ListOrder { newest_first, oldest_first };

// A sandbox must match every part that is given.
struct SandboxFilter {
  Metadata metadata;
  std::optional<TemplateId> template_id;
  std::optional<WallTime> started_after;
  std::optional<SandboxState> state;  // `running` or `paused`. None: both.
};

}  // namespace airlock
