#pragma once

#include <memory>

#include "control/rounds.h"
#include "node/service.h"

namespace airlock::control {

class Archive;
class Networks;
class Schedule;
struct Parts;

// The background work of one node: its schedule, uploads, decisions and drain, and whatever it and
// the database disagree on. Each round costs what that node holds, however large the cluster is.
class Steward {
 public:
  Steward(const Parts& parts, Networks& networks, NodeId id);

  void start(const Executor& executor);
  Task<void> stop();

  Task<Result<void>> compare();
  Archive& archive() { return *archive_; }

 private:
  Task<Result<void>> handle_stray(node::HeldSandbox stray);
  Task<Result<void>> mend_rights(const std::vector<node::HeldSandbox>& listed);
  Task<Result<void>> drain();

  const Parts& parts_;
  Networks& networks_;
  NodeId id_;
  node::Service& node_;
  std::shared_ptr<Schedule> schedule_;
  std::shared_ptr<Archive> archive_;
  bool has_looked_at_pool_ = false;
  Rounds rounds_;
};

}  // namespace airlock::control
