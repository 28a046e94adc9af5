#pragma once

#include <set>

#include "control/build/uploads.h"
#include "control/build/workshop.h"

namespace airlock::control {

// The steps that are being run. A build that comes to the same one waits, and finds it cached.
struct StepClaims {
  std::set<std::string> keys;
  Condition released;
};

// Takes one build from its recipe to its checkpoint. Every layer and step leaves a checkpoint of
// the disk, which is the cache, and the reason why templates share the blocks of what they have in
// common. A VM is booted only for what is not cached.
class Builder {
 public:
  Builder(const Parts& parts, const Uploads& uploads, StepClaims& claims, ProjectId project,
          Build build, BuildLog& log, Workshop& workshop);

  // On success the build is recorded as ready. A failure is the caller's to record.
  Task<Result<void>> run(Recipe recipe);

 private:
  using Input = std::function<Task<Result<std::unique_ptr<net::BodyReader>>>()>;
  struct Foundation {
    BuildContext context;
    Startup startup;
  };
  struct Layer {
    std::string key;
    Input input;
  };

  Task<Result<Foundation>> found(const Recipe& recipe);
  Task<Result<Foundation>> found_on_template(std::string name);
  Task<Result<Foundation>> found_on_image(FromImage image);
  Task<Result<Foundation>> found_on_layers(std::vector<Layer> layers, BuildContext context,
                                           bool force);
  void stand_on(Template source, std::string_view name);
  Task<Result<void>> provision();
  Input upload(std::string key) const;

  Task<Result<bool>> take_from_cache(const std::string& key);
  Task<Result<void>> apply(Action action, bool force, Input input = {});
  Workshop::Record recorder(std::string key) const;
  Task<Result<void>> finalize(const BuildPlan& plan, bool names_user);

  const Parts& parts_;
  const Uploads& uploads_;
  StepClaims& claims_;
  ProjectId project_;
  Build build_;
  BuildLog& log_;
  Workshop& workshop_;

  Template disk_;          // As it stands, in the form that a workshop boots.
  std::string disk_name_;  // What the next step's key is made from.
};

// The build, unless it has ended or its template has been deleted.
Result<Build> require_building(database::Connection& db, const BuildId& id);

}  // namespace airlock::control
