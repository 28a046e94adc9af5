#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "model/ids.h"
#include "model/machine.h"

namespace airlock {

using Metadata = std::map<std::string, std::string>;
using Environment = std::map<std::string, std::string>;

enum class Wanted { running, gone };

// How far a sandbox was last seen to have come. It only moves forward.
enum class SandboxState { starting, running, ended };

// A sandbox's record, without the parts that can be large.
struct Sandbox {
  SandboxId id;
  ProjectId project;
  TemplateId template_id;
  Shape shape;
  std::string access_token;  // Unique, and fixed for life.
  WallTime started_at;
  std::optional<WallTime> deadline;
  Wanted wanted = Wanted::running;
  SandboxState state = SandboxState::starting;
  Epoch epoch = 1;
  std::string end_reason;  // Set along with Wanted::gone: "it was killed".

  bool is_running() const { return wanted == Wanted::running && state == SandboxState::running; }
  bool operator==(const Sandbox&) const = default;
};

struct SandboxDetail {
  Sandbox sandbox;
  Metadata metadata;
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
};

}  // namespace airlock
