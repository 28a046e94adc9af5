#pragma once

#include <memory>

#include "node/shelf.h"
#include "vmm/vmm.h"

namespace airlock::node {

class Gateways;

// What every VM of a node shares.
struct Host {
  Layout layout;
  std::shared_ptr<supervisor::Client> supervisor;
  DiskRate disk_rate;
  std::shared_ptr<Gateways> gateways;
  std::shared_ptr<Shelf> shelf;

  vmm::Host for_vmm() const { return {layout, supervisor, disk_rate}; }
};

}  // namespace airlock::node
