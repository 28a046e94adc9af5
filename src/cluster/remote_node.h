#pragma once

#include "cluster/link.h"
#include "node/service.h"

namespace airlock::cluster {

// A node at the other end of links.
class RemoteNode : public node::Service {
 public:
  // Cuts the calls that are under way: for a node that is lost.
  virtual void hang_up() = 0;
  // When a call last failed to reach it.
  virtual Deadline last_miss() const = 0;
};

std::unique_ptr<RemoteNode> remote_node(const NodeId& id, net::TlsTrust trust,
                                        Dialer::Locate locate);

}  // namespace airlock::cluster
