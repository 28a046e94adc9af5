#pragma once

#include <string>
#include <vector>

#include "base/task.h"
#include "model/templates/build.h"

namespace airlock::control {

class Jobs;
struct Parts;

struct TemplateView {
  TemplateRecord record;
  Template::Kind kind = Template::Kind::built;
  std::vector<Tag> tags;
  std::optional<Build> default_build;
  std::optional<Build> newest_build;
};

struct TemplatePage {
  std::vector<TemplateView> templates;  // A project's own, newest first, then the built-in ones.
  std::string next_token;               // Empty on the last page.
};

// What callers do with templates, by id or by name. Built-in ones cannot be changed.
class Templates {
 public:
  Templates(const Parts& parts, Jobs& jobs) : parts_(parts), jobs_(jobs) {}

  // Snapshots too, and templates that have no ready build. A tag that is named must exist.
  Task<Result<TemplateView>> describe(ProjectId project, std::string name);
  Task<Result<TemplatePage>> list(ProjectId project, size_t limit, std::string page_token);

  // Newest first.
  Task<Result<std::vector<Build>>> list_builds(ProjectId project, std::string name);

  // Gives the tags to the build of `target`, which is "name" or "name:tag", and returns that build
  // with them. A build that is left with no tag can no longer be used.
  Task<Result<Build>> assign_tags(ProjectId project, std::string target,
                                  std::vector<std::string> tags);
  Task<Result<void>> remove_tags(ProjectId project, std::string name,
                                 std::vector<std::string> tags);

  // Ends its builds; "name:tag" removes only that tag. Sandboxes that were made from it run on.
  Task<Result<void>> remove(ProjectId project, std::string name);

 private:
  Task<Result<std::vector<TemplateView>>> built_in(ProjectId project);

  const Parts& parts_;
  Jobs& jobs_;
};

}  // namespace airlock::control
