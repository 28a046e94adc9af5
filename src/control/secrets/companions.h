#pragma once

#include <set>

#include "base/condition.h"
#include "model/sandbox.h"

namespace airlock::control {

class Sizes;
struct Parts;

// A sandbox's companion is the microVM that runs its browser. It has the sandbox's network policy
// without the header rules, and ends when the sandbox's VM does.
class Companions {
 public:
  Companions(const Parts& parts, Sizes& sizes) : parts_(parts), sizes_(sizes) {}

  // Gives it running, and starts it if there is none. Errors are as for Sandboxes::find() and
  // create(). Reach its guest with Sandboxes::open().
  Task<Result<Sandbox>> open(ProjectId project, SandboxId owner);

  // It is no fault if there is none.
  Task<Result<void>> close(ProjectId project, SandboxId owner);

 private:
  Task<Result<Sandbox>> start_for(const Sandbox& owner);

  const Parts& parts_;
  Sizes& sizes_;
  std::set<SandboxId> opening_;
  Condition opened_;
};

}  // namespace airlock::control
