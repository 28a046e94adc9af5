#pragma once

#include <map>
#include <memory>

#include "control/build/jobs.h"
#include "model/templates/build.h"

namespace airlock::control {

struct Parts;

// Each size of a template has a checkpoint of its own, which is made on first use. So is one whose
// memory this node can no longer restore.
class Sizes {
 public:
  Sizes(const Parts& parts, Jobs& jobs) : parts_(parts), jobs_(jobs) {}

  // The template in that size, once sandboxes can be made from it. If that takes longer than
  // Options::preparation_wait the work goes on, and this fails as is_being_prepared() knows.
  Task<Result<Template>> provide(ProjectId project, Template source, AskedSize asked);

 private:
  struct Baking {
    std::optional<Result<CheckpointId>> outcome;
    Condition ended;
  };
  using Key = std::pair<BuildId, Size>;

  Task<Result<Template>> provide_built_in(Template source, Deadline deadline);
  Task<Result<Template>> provide_built(ProjectId project, Template source, Deadline deadline);
  Task<void> bake(ProjectId project, Template source, Task<void> interruption);

  const Parts& parts_;
  Jobs& jobs_;
  std::map<Key, std::shared_ptr<Baking>> baking_;
};

bool is_being_prepared(const Error& error);

}  // namespace airlock::control
