#pragma once

#include <map>
#include <memory>

#include "base/condition.h"
#include "control/options.h"
#include "database/database.h"
#include "model/egress/secret_request.h"
#include "model/ids.h"

namespace airlock::control {

// Answers gateways. No value leaves before its use is on the disk; those that are asked for during
// one write share the next.
class Lender {
 public:
  Lender(std::shared_ptr<database::Database> database, Clock now)
      : database_(std::move(database)), now_(std::move(now)) {}

  static Task<egress::SecretAnswer> lend(std::shared_ptr<Lender> self, SandboxId id,
                                         egress::SecretRequest request);

 private:
  struct Asking {
    SandboxId sandbox;
    egress::SecretRequest request;
    std::optional<egress::SecretAnswer> answer;
  };

  Task<void> answer_waiting();
  Deadline charge(const SandboxId& id, Duration cost);

  std::shared_ptr<database::Database> database_;
  Clock now_;
  std::vector<std::shared_ptr<Asking>> waiting_;  // Each gateway has only so many open.
  Mutex writing_;
  std::map<SandboxId, Deadline> paid_until_;
};

}  // namespace airlock::control
