#pragma once

#include <set>

#include "base/condition.h"
#include "model/checkpoint.h"

namespace airlock::control {

class Archive;
class Jobs;
class Networks;
struct Parts;

// Acts on revoked keys, in an order that loses nothing: cut egress, pause, upload with the cached
// key, see that the store has it all, delete the readable copies, and only then forget the key. It
// tries until that has worked, and resumes the sandboxes when the key is back.
class Lockdown {
 public:
  Lockdown(const Parts& parts, Networks& networks, Archive& archive, Jobs& jobs)
      : parts_(parts), networks_(networks), archive_(archive), jobs_(jobs) {}

  // Takes up new revocations, and waits for none.
  void tick(const Executor& executor);
  Task<void> stop();

 private:
  Task<void> see_through(ProjectId project);
  Task<void> while_revoked(const ProjectId& project, uint64_t revocation);
  Task<void> keep_locked(const ProjectId& project, uint64_t revocation);
  Task<Result<void>> stop_sandboxes(const ProjectId& project);
  Task<Result<void>> remove_copies(const ProjectId& project, bool is_locked);
  Task<Result<bool>> remove_copy(const Checkpoint& checkpoint, bool is_locked);
  Task<Result<void>> restore(const ProjectId& project);

  const Parts& parts_;
  Networks& networks_;
  Archive& archive_;
  Jobs& jobs_;
  std::set<ProjectId> in_hand_;
  bool stopped_ = false;
  Condition changed_;
};

}  // namespace airlock::control
