#pragma once

#include <deque>
#include <memory>

#include "control/build/jobs.h"
#include "control/build/uploads.h"
#include "control/claims.h"
#include "model/templates/build.h"
#include "model/templates/recipe.h"

namespace airlock::control {

class BuildLog;
struct Parts;
struct StepClaims;

inline constexpr size_t max_queued_builds = 1000;

struct DeclareBuild {
  std::string name;  // Perhaps with a tag.
  std::vector<std::string> tags;
  Shape shape;  // A disk of 0 is that of what it is built on.
  std::optional<Size> largest;
  uint32_t spare_disk_mib = 0;
};

struct DeclaredBuild {
  std::string name;
  Build build;
};

struct BuildProgress {
  Build build;
  std::vector<BuildLogLine> log;
};

// What callers do with builds. A template is named by its id or its name.
class Builds {
 public:
  Builds(const Parts& parts, Jobs& jobs);
  ~Builds();

  // Fails those that an earlier process, or a dead replica, left unfinished, and has their
  // sandboxes ended.
  Task<Result<void>> recover();

  // Makes the template too, if its name is new. Nothing runs until start().
  Task<Result<DeclaredBuild>> declare(ProjectId project, DeclareBuild request);

  // Queues it. Code::conflict if it was started before, Code::exhausted if the queue is full.
  Task<Result<void>> start(ProjectId project, std::string template_name, BuildId id, Recipe recipe);

  Task<Result<BuildProgress>> progress(ProjectId project, std::string template_name, BuildId id,
                                       size_t log_offset, size_t log_limit);

  // Forgets the project's cached steps and uploads, and gives the number of steps.
  Task<Result<size_t>> clear_cache(ProjectId project);

  const Uploads& uploads() const { return uploads_; }

 private:
  Task<void> carry_out(ProjectId project, Build build, Recipe recipe, Task<void> interruption);
  Task<void> await_turn(const BuildId& id, BuildLog& log);

  struct Place {
    ProjectId project;
    BuildId build;
    Claims::Hold claim;
    bool is_running = false;
  };
  void let_next_run();

  const Parts& parts_;
  Jobs& jobs_;
  const Uploads& uploads_;
  std::unique_ptr<StepClaims> claims_;
  std::deque<Place> queue_;
  Condition moved_;
};

}  // namespace airlock::control
