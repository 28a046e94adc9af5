#pragma once

#include <functional>
#include <set>

#include "base/condition.h"
#include "model/checkpoint.h"
#include "node/service.h"

namespace airlock::control {

class Jobs;
class Networks;
struct Parts;

// Acts on revoked keys, in an order that loses nothing: cut egress, pause, upload with the cached
// key, see that the store has it all, delete the readable copies, and only then forget the key. It
// tries until that has worked, and resumes the sandboxes when the key is back.
class Lockdown {
 public:
  Lockdown(const Parts& parts, Networks& networks, Jobs& jobs, std::function<void()> notice_uploads)
      : parts_(parts),
        networks_(networks),
        jobs_(jobs),
        notice_uploads_(std::move(notice_uploads)) {}

  // Takes up new revocations, and waits for none.
  void tick(const Executor& executor);
  Task<void> stop();

 private:
  Task<void> see_through(ProjectId project);
  Task<void> while_revoked(const ProjectId& project, uint64_t revocation);
  Task<void> keep_locked(const ProjectId& project, uint64_t revocation);
  Task<Result<void>> stop_sandboxes(const ProjectId& project);
  Task<Result<void>> remove_copies(const ProjectId& project, bool is_locked);
  Task<Result<void>> clear_pool(node::Service& node, const ProjectId& project, bool is_locked);
  Task<Result<bool>> remove_copy(node::Service& node, const Checkpoint& checkpoint, bool is_locked);
  Task<Result<void>> restore(const ProjectId& project);

  const Parts& parts_;
  Networks& networks_;
  Jobs& jobs_;
  std::function<void()> notice_uploads_;
  std::set<ProjectId> in_hand_;
  bool stopped_ = false;
  Condition changed_;
};

}  // namespace airlock::control
