#pragma once

#include <string>

#include "base/json.h"
#include "cli/client/templates/plan.h"

namespace airlock::cli {

// What the user is shown of a build. A failure's reason repeats the end of the log, for clients
// that do not follow it; here each line comes once.
class Transcript {
 public:
  // The lines to print for the next entries of the log. `reason` is null until the build fails.
  std::string take(const json::array& entries, const json::value& reason);

  Error failure(const BuildPlan& plan, const json::value& reason) const;

 private:
  std::string recent_ = "\n";
};

}  // namespace airlock::cli
