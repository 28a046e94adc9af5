#pragma once

#include <memory>
#include <set>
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

// The checkpoints in the pool that are built-in templates.
Task<Result<std::set<CheckpointId>>> find_templates(Host host);

// Removes the templates and runtimes that nothing has a use for. Other checkpoints are control's to
// remove, and `runtimes` are theirs.
Task<Result<void>> collect_unused(Host host, const BootedTemplate& base,
                                  const std::vector<Adopted>& adopted,
                                  const std::set<CheckpointId>& templates,
                                  std::vector<RuntimeId> runtimes);

}  // namespace airlock::node
