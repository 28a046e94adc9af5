#pragma once

#include <vector>

#include "channel/stream.h"
#include "guest/caller.h"
#include "guest/commands/cgroups.h"
#include "guest/commands/child.h"

namespace airlock::guest {

// A command that has just started, and our ends of its pipes or terminal.
struct Launched {
  struct Output {
    channel::FrameKind kind;
    Fd fd;
  };

  Child child;
  CommandCgroups::Lease cgroup;  // Empty if there are no cgroups.
  Fd input;                      // Empty if it reads /dev/null.
  std::vector<Output> outputs;
};

// Blocks. `cgroups` may be null.
Result<Launched> launch(const pb::Identity& identity, const pb::StartProcess& call,
                        CommandCgroups* cgroups);

Result<void> resize_terminal(int terminal, const pb::TerminalSize& size);

}  // namespace airlock::guest
