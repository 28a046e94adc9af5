#pragma once

#include "cluster/link.h"
#include "model/cluster/node_record.h"
#include "node/service.h"

namespace airlock::cluster {

// Control, as a node has it: one replica for as long as that answers, and then another.
class RemoteControl : public node::Listener {
 public:
  virtual Task<Result<Grant>> renew(Renewal renewal, Duration limit) = 0;
  virtual Task<Result<void>> confirm(SandboxId id, Epoch epoch) = 0;
  // What every gateway of the cluster signs with, so that a guest can move between them.
  virtual Task<Result<std::string>> gateway_authority() = 0;

  // Fails every call, now and later, and waits for those that are under way.
  virtual Task<void> stop() = 0;
};

// Each of `addresses` is a host and a port.
std::unique_ptr<RemoteControl> remote_control(net::TlsTrust trust,
                                              std::vector<std::string> addresses);

}  // namespace airlock::cluster
