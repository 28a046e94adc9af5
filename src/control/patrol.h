#pragma once

#include <map>
#include <memory>
#include <set>

#include "control/claims.h"
#include "control/rounds.h"
#include "control/steward.h"

namespace airlock::control {

class Builds;
class Lockdown;

// Finds the work that no caller asks for. It keeps a Steward for each node in this replica's care.
// What concerns no one node, such as deadlines and what a dead replica left half done, is done by
// whichever replica is on duty.
class Patrol {
 public:
  Patrol(const Parts& parts, Networks& networks, Lockdown& lockdown, Builds& builds);

  // Does one round of each kind, then goes on in the background.
  Task<Result<void>> start();
  // Waits for the rounds that are under way.
  Task<void> stop();

  // Checkpoints of that node, or of any, may have come to need an upload.
  void notice_uploads(const std::optional<NodeId>& node);

  // One round of what is on duty: deadlines, and sandboxes that are not as they are wanted.
  Task<Result<void>> look_over_sandboxes();

 private:
  Task<Result<void>> follow_fleet();
  Task<void> dismiss(std::unique_ptr<Steward> steward);
  Task<Result<void>> check_deadlines();
  Task<Result<void>> settle(bool at_once);
  Task<Result<void>> watch_keys();
  Task<Result<void>> prune();
  Task<Result<void>> expire_builds();
  Task<Result<void>> if_on_duty(Task<Result<void>> round) const;

  const Parts& parts_;
  Networks& networks_;
  Lockdown& lockdown_;
  Builds& builds_;

  std::map<NodeId, std::unique_ptr<Steward>> stewards_;
  size_t leaving_ = 0;
  Condition left_;

  Claims::Hold duty_;
  bool on_duty_ = false;
  std::optional<WallTime> last_tick_;
  std::set<SandboxId> unsettled_;  // At the last look.
  Rounds rounds_{"look after sandboxes"};
};

}  // namespace airlock::control
