#pragma once

#include <map>
#include <memory>

#include "control/build/jobs.h"
#include "model/templates/build.h"

namespace airlock::control {

struct Parts;

struct Provided {
  Template from;
  NodeId node;
};

// Each size of a template has a checkpoint of its own, which is made on first use. So is one whose
// memory no node can restore any longer.
class Sizes {
 public:
  Sizes(const Parts& parts, Jobs& jobs) : parts_(parts), jobs_(jobs) {}

  // The template in that size, and a node that can make a sandbox from it. If that takes longer
  // than Options::preparation_wait the work goes on, and this fails as is_being_prepared() knows.
  // It passes over the nodes in `refusers`, and adds one that fails by being full or out of reach.
  Task<Result<Provided>> provide(ProjectId project, Template source, AskedSize asked,
                                 std::vector<NodeId>& refusers);

 private:
  struct Baking {
    std::optional<Result<CheckpointId>> outcome;
    Condition ended;
  };
  using Key = std::pair<BuildId, Size>;

  Task<Result<Provided>> provide_built_in(Template source, Deadline deadline,
                                          std::vector<NodeId>& refusers);
  Task<Result<Provided>> provide_kept(Template source, std::vector<NodeId>& refusers);
  Task<Result<Provided>> provide_built(ProjectId project, Template source, Deadline deadline,
                                       std::vector<NodeId>& refusers);
  Task<void> bake(ProjectId project, Template source, Task<void> interruption);

  const Parts& parts_;
  Jobs& jobs_;
  std::map<Key, std::shared_ptr<Baking>> baking_;
};

bool is_being_prepared(const Error& error);

}  // namespace airlock::control
