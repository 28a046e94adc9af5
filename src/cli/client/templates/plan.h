#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"
#include "cli/client/commands.h"
#include "cli/client/templates/tar.h"

namespace airlock::cli {

struct Upload {
  std::string hash;
  std::string label;
  uint64_t size = 0;  // Roughly: a tar's headers are not counted.
  std::function<Result<std::unique_ptr<Payload>>()> open;
};

// All that is to be said to the server, so a mistake in the input leaves nothing there.
struct BuildPlan {
  // Reads the Dockerfile and the files that it copies, or the image archive.
  static Result<BuildPlan> make(const BuildOptions& options);

  // What a failure's `reason.step` stands for.
  std::string name_of_step(const std::string& step) const;

  json::object declaration;  // Asks for a build.
  std::vector<Upload> uploads;
  json::object start;  // Starts it.
  std::string base_label;
  std::vector<std::string> step_labels;
  std::vector<std::string> warnings;
};

}  // namespace airlock::cli
