#pragma once

#include <memory>
#include <vector>

#include "node/instance.h"
#include "node/templates.h"

// What an earlier server left in the data directory, however it ended.
namespace airlock::node {

struct Adopted {
  storage::Tenant tenant;
  std::shared_ptr<Instance> instance;
};

// Destroys the VMs that belong to no sandbox, and gives the records of the rest. A folder whose
// record cannot be read may hold somebody's work, and is set aside.
Task<Result<std::vector<storage::VmRecord>>> clear_unassigned(Host host);

// Does that, and adopts the rest, dead ones too.
Task<Result<std::vector<Adopted>>> adopt_leftovers(Host host);

// Removes the checkpoints and runtimes that neither the template nor an adopted VM has any use for.
Task<Result<void>> collect_unused(Host host, const BootedTemplate& base,
                                  const std::vector<Adopted>& adopted);

}  // namespace airlock::node
