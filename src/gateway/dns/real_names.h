#pragma once

#include <map>
#include <vector>

#include "model/egress/destination.h"
#include "model/egress/policy.h"

namespace airlock::gateway::dns {

// Which names our own resolvers gave a real address for, while the policy let their answers through
// to the guest. The guest may still use that address after a rule has been set for the name.
class RealNames {
 public:
  void remember(const egress::HostName& name, const egress::IpAddress& address);

  // The same destination by its name, if it is that name which a rule is about. That grants no more
  // than the name's own made-up address would.
  egress::Destination by_name_if_ruled(const egress::Rights& rights,
                                       egress::Destination destination) const;

 private:
  std::map<egress::IpAddress, std::vector<egress::HostName>> names_;  // Newest first.
};

}  // namespace airlock::gateway::dns
